"""Reads pandas, polars and Arrow tables."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pyarrow as pa
lazy import pandas as pd

from leastwise.data.sources.arrow import from_python, normalize_type
from leastwise.data.sources.names import normalize_text
from leastwise.data.sources.parts import BlockReader, ColumnMetadata, Reader, SourceTable, rebatch_blocks
from leastwise.engine.store import InMemoryBlock
from leastwise.errors import InputError

FRAME_NAME = "the table"


def read_frame(frame: Any) -> SourceTable:
    """Convert `frame`, a pandas, polars or Arrow table or a dict of columns, into in-memory parts."""
    indexes: list[str] = []
    if get_pandas_index(frame) is not None:
        table, indexes = _convert_pandas(frame)
    elif hasattr(frame, "__arrow_c_stream__") or isinstance(frame, dict):
        try:
            table = pa.table(frame)
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise InputError(f"Cannot read this {type(frame).__name__} as a table: {error}.") from None
    else:
        raise InputError(f"Expected a path or a pandas, polars or Arrow table, not {type(frame).__name__}.")
    readers = [BlockReader(InMemoryBlock(block)) for block in rebatch_blocks(flatten_columns(table).to_batches())]
    return build_source_table(FRAME_NAME, table.slice(0, 1), readers, *indexes)


def get_pandas_index(frame: Any) -> pd.Index | None:
    """Return the index of `frame` if it is a pandas DataFrame, without importing pandas."""
    return frame.index if hasattr(frame, "iloc") and hasattr(frame, "columns") else None


def build_source_table(name: str, sample: pa.Table, parts: Iterable[Reader], *indexes: str) -> SourceTable:
    """Return the table of `parts`, with the metadata that its first rows, `sample`, declare. `indexes` are names."""
    schema, plain = sample.schema, flatten_columns(sample)
    index_keys = [*indexes, *(schema.pandas_metadata or {}).get("index_columns", ())]
    categories = {key for key, info in _get_pandas_metadata(schema).items() if info.get("pandas_type") == "categorical"}
    metadata = {}
    for key, column in zip(plain.column_names, plain.columns, strict=True):
        is_category = pa.types.is_dictionary(column.type) or key in categories
        levels = _get_ordered_levels(column)
        metadata[normalize_text(key)] = ColumnMetadata(None, levels, is_category, is_index=key in index_keys)
    return SourceTable(name, tuple(map(normalize_text, plain.column_names)), tuple(parts), metadata=metadata)


def _get_ordered_levels(column: pa.ChunkedArray) -> tuple[str, ...]:
    if not (pa.types.is_dictionary(column.type) and column.type.ordered and column.num_chunks):
        return ()
    levels = normalize_type(column.chunk(0).dictionary).cast(pa.string()).to_pylist()
    return tuple(normalize_text(str(level)) for level in levels)


def is_flat_schema(schema: pa.Schema) -> bool:
    """Return whether `schema` has no struct, period or interval column, so that `flatten_columns` changes nothing."""
    return not _get_extension_dtypes(schema) and not any(pa.types.is_struct(field.type) for field in schema)


def flatten_columns(table: pa.Table) -> pa.Table:
    """Convert pandas' periods and intervals in `table` to text, and structs to columns such as address.city."""
    for name, dtype in _get_extension_dtypes(table.schema).items():
        values = pd.Series(pd.api.types.pandas_dtype(dtype).__from_arrow__(table[name]))
        table = table.set_column(table.schema.get_field_index(name), name, _convert_series(values).cast(pa.string()))
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _get_pandas_metadata(schema: pa.Schema) -> dict[str, dict[str, Any]]:
    """Return the metadata that pandas saved in `schema`, by column name."""
    entries = (schema.pandas_metadata or {}).get("columns", ())
    return {entry.get("field_name", entry["name"]): entry for entry in entries}


def _get_extension_dtypes(schema: pa.Schema) -> dict[str, str]:
    dtypes = {name: str(entry.get("numpy_type")) for name, entry in _get_pandas_metadata(schema).items()}
    return {k: dtype for k, dtype in dtypes.items() if dtype.startswith(("period[", "interval[")) and k in schema.names}


def _convert_pandas(frame: Any) -> tuple[pa.Table, list[str]]:
    """Return `frame` as an Arrow table, and the names of its index columns. An unnamed integer index is dropped."""
    levels = [frame.index.get_level_values(index) for index in range(frame.index.nlevels)]
    levels = [level for level in levels if level.name is not None or level.dtype.kind not in "iu"]
    indexes = {_format_name(key): level for level in levels if (key := level.name or "index") not in frame.columns}
    named = [*indexes.items(), *((_format_name(key), series) for key, series in frame.items())]
    arrays = [_convert_series(series) for _, series in named]
    return pa.Table.from_arrays(arrays, [name for name, _ in named]), list(indexes)


def _format_name(key: object) -> str:
    return " ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def _convert_series(series: Any) -> pa.Array:
    if series.dtype.kind == "f" and hasattr(series.dtype, "char"):
        return pa.array(series.to_numpy())  # NaN stays NaN, so nothing is copied.
    values = getattr(series.dtype, "categories", series)  # Arrow would take periods and intervals apart.
    if values is not series and values.dtype.name.startswith(("period", "interval")):
        return pa.array(series.cat.rename_categories(str), from_pandas=True)
    if not values.dtype.name.startswith(("object", "period", "interval")):
        with suppress(pa.ArrowException):  # Such as complex numbers
            return pa.array(series, from_pandas=True)
    return from_python([None if is_null else value for value, is_null in zip(series, series.isna(), strict=True)])
