"""Writes a stream of tables as one CSV, Excel or Parquet file, in constant memory."""

from collections.abc import Iterable, Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
lazy import pyarrow.parquet as pq

from leastwise.engine.spool import SpooledTables
from leastwise.errors import InputError, explain_temp_file_errors
from leastwise.report.csv import write_csv
lazy from leastwise.report.exports.worksheet import MAX_COLUMNS, MAX_ROWS, WorkbookWriter

# Text that converts to a number without loss: no leading zero, and no more digits than a double has.
INTEGER_PATTERN = r"^(0|-?[1-9]\d{0,14})$"
DECIMAL_PATTERN = r"^(0|-?[1-9]\d{0,14}|-?(0|[1-9]\d*)(\.\d+(e[-+]\d\d)?|e[-+]\d\d))$"


def write_parquet(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    """Write `tables` to `file` as Parquet, under one schema."""
    spooled = SpooledTables(tables)
    schema = _infer_schema(spooled)
    with pq.ParquetWriter(file, schema) as writer:
        for table in _cast_tables(spooled, schema):
            writer.write_table(table)


def write_xlsx(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    """Write `tables` to `file` as one worksheet. Raise `InputError` beyond Excel's row or column limit."""

    def check_limits() -> Iterator[pa.Table]:
        row_count = 0
        for table in tables:
            if (row_count := row_count + len(table)) >= MAX_ROWS or table.num_columns > MAX_COLUMNS:
                limits = f"An Excel sheet holds {MAX_ROWS - 1:,} rows and {MAX_COLUMNS:,} columns"
                raise InputError(f"{limits}, and this table has more. Name a .csv or .parquet file instead.")
            yield table

    spooled, writer = SpooledTables(check_limits()), WorkbookWriter(file, constant_memory=True, use_zip64=True)
    with explain_temp_file_errors(), writer.workbook:
        writer.add_tables("Predictions", _cast_tables(spooled, _infer_schema(spooled)), formatted=False)


TABLE_WRITERS = {".csv": write_csv, ".xlsx": write_xlsx, ".parquet": write_parquet}


def write_table(tables: Iterable[pa.Table], file: IO[bytes], suffix: str) -> None:
    """Write `tables`, which have the same column names, in the format of `suffix`. An unknown suffix gets CSV."""
    TABLE_WRITERS.get(suffix.lower(), write_csv)(tables, file)


def _infer_schema(tables: Iterable[pa.Table]) -> pa.Schema:
    """Return one type per column that holds all its cells. The blocks of a text file are parsed independently.

    Trailing zeros are a format if all fractions have one length. Otherwise they distinguish codes, as 1.10 from 1.1.
    """
    types: dict[str, set[pa.DataType]] = {}
    fraction_lengths, padded = dict[str, set[int]](), set[str]()
    for table in tables:
        for name, column in zip(table.column_names, table.columns, strict=True):
            types.setdefault(name, set()).add(data_type := _infer_type(column))
            if data_type == pa.float64() and not pa.types.is_floating(column.type):
                matches = pc.extract_regex(column.cast(pa.string()), r"\.(?P<digits>\d+)$").drop_null()
                fractions = pc.struct_field(matches, "digits")
                fraction_lengths.setdefault(name, set()).update(pc.utf8_length(fractions).unique().to_pylist())
                if pc.any(pc.match_substring_regex(fractions, r"\d0$")).as_py():
                    padded.add(name)
    types |= {name: {pa.string()} for name in padded if len(fraction_lengths[name]) > 1}
    return pa.schema({name: _unify_types(candidates - {pa.null()}) for name, candidates in types.items()})


def _infer_type(column: pa.ChunkedArray) -> pa.DataType:
    data_type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if data_type != pa.string():
        return data_type
    if not len(texts := _nullify_blanks(column).drop_null()):
        return pa.null()
    patterns = ((INTEGER_PATTERN, pa.int64()), (DECIMAL_PATTERN, pa.float64()))
    matches = (numeric for pattern, numeric in patterns if pc.all(pc.match_substring_regex(texts, pattern)).as_py())
    return next(matches, data_type)


def _unify_types(types: set[pa.DataType]) -> pa.DataType:
    if types == {pa.int64(), pa.float64()}:
        return pa.float64()
    return types.pop() if len(types) == 1 else pa.string()


def _nullify_blanks(column: pa.ChunkedArray) -> pa.ChunkedArray:
    texts = column.cast(pa.string())
    return pc.if_else(pc.equal(texts, ""), None, texts)


def _cast_tables(tables: Iterable[pa.Table], schema: pa.Schema) -> Iterator[pa.Table]:
    for table in tables:
        pairs = zip(table.columns, schema.types, strict=True)
        columns = [(_nullify_blanks(data) if data.type == pa.string() else data).cast(dtype) for data, dtype in pairs]
        yield pa.Table.from_arrays(columns, schema=schema)
