"""Reads Parquet and Feather files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice, product

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import FileMetaData, ParquetFile

from leastwise.data.sources import parts
from leastwise.data.sources.arrow import get_expanded_size, normalize_type
from leastwise.data.sources.files import FileVersion, wrap_read_errors
from leastwise.data.sources.frames import build_source_table, flatten_columns, is_flat_schema
from leastwise.data.sources.parts import BlockReader, RawColumns, Reader, SourceTable, get_block_length, store_table
from leastwise.data.sources.request import ReadRequest
from leastwise.data.sources.streams import Stream
from leastwise.engine.store import MEMORY_BUDGET, Block, Store

COLUMN_BATCH_SIZE = 32
LONG_TEXT_BYTES = 64  # Shorter strings may repeat without making a block much larger than the file's metadata says.
PROBED_ROWS = 4096


@dataclass(frozen=True)
class RowGroupReader:
    """Some row groups of a Parquet file, or one slice of a row group that is too large for a block."""

    file: FileVersion
    groups: tuple[int, ...]
    metadata: FileMetaData | None  # Avoids parsing the footer again. None if it would be sent to a worker.
    repeated: tuple[str, ...]  # columns whose long texts are decoded once each
    slice_rows: int = 0
    slice_index: int = 0

    def read(self, positions: Sequence[int]) -> RawColumns:
        """Return the columns at `positions`. Raise InputError if the file has changed."""
        path, error_context = self.file.path, wrap_read_errors(self.file.path.name, pa.ArrowException)
        with self.file.guard_version(), error_context, _open_file(path, self.metadata, self.repeated) as file:
            names = _get_column_names(file, positions)
            if self.slice_rows:
                batches = file.iter_batches(self.slice_rows, self.groups, names, use_threads=False)
                table = pa.table(next(islice(batches, self.slice_index, None)))
            else:
                table = file.read_row_groups(self.groups, names, use_threads=False)
        table = table if names else flatten_columns(table)
        return RawColumns(len(table), [normalize_type(table.column(key)) for key in names or positions])


@dataclass(frozen=True)
class JoinedColumns:
    """Blocks with the same rows and different columns."""

    blocks: tuple[Block, ...]

    def read(self) -> pa.Table:
        """Return the columns of all the blocks as one table."""
        columns = [column for block in self.blocks for column in block.read().columns]
        return pa.Table.from_arrays(columns, [""] * len(columns))


def read_parquet(stream: Stream, request: ReadRequest) -> SourceTable:
    """Open the Parquet `stream`. A large file is read again in each pass; a small or unseekable one is stored."""
    store = request.store
    source = stream.file.path if stream.file else pa.py_buffer(stream.read_head())
    repeated, text_bytes = _find_repeated_texts(source)
    with _open_file(source, repeated=repeated) as file:
        metadata, column_count = file.metadata, len(file.schema)
        groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
        sizes = [max(group.total_byte_size * 4 // 5, 8 * column_count * group.num_rows) for group in groups]
        sizes = [size + text_bytes[i] for i, size in enumerate(sizes)]
        readers: list[Reader] = []
        for run in parts.pack_blocks(enumerate(sizes)):
            row_count, size = sum(groups[i].num_rows for i in run), sum(sizes[i] for i in run)
            step = get_block_length(row_count, column_count, size)
            if stream.file is None or (store and (step < row_count or sum(sizes) * request.file_count < MEMORY_BUDGET)):
                readers += _store_row_groups(file, run, step, store)
            else:
                footer, slice_rows = metadata if store else None, step * (step < row_count)
                slices = range(-(-row_count // step))
                readers += [RowGroupReader(stream.file, run, footer, repeated, slice_rows, i) for i in slices]
    with _open_file(source, metadata) as file:
        schema = file.schema_arrow
        has_levels = any(pa.types.is_dictionary(field.type) and field.type.ordered for field in schema)
        first_batch = list(islice(file.iter_batches(1), 1)) if has_levels else []
        return build_source_table(stream.name, pa.Table.from_batches(first_batch, schema), readers)


def read_feather(stream: Stream, request: ReadRequest) -> SourceTable:
    """Read the Arrow IPC file or stream in `stream` into `request.store`."""
    with pa.OSFile(str(stream.file.path)) if stream.file else pa.BufferReader(stream.read_head()) as source:
        if stream.read_head(6) == b"ARROW1":
            file = pa.ipc.open_file(source)
            batches = map(file.get_batch, range(file.num_record_batches))
        else:
            batches = file = pa.ipc.open_stream(source)
        first_batch = list(islice(batches, 1))
        plain = (*flatten_columns(pa.table(batch)).to_batches() for batch in chain(first_batch, batches))
        readers = parts.store_batches(plain, request.store)
        return build_source_table(stream.name, pa.Table.from_batches(first_batch, file.schema).slice(0, 1), readers)


def _get_column_names(file: ParquetFile, positions: Sequence[int]) -> list[str] | None:
    """Return the names of the columns at `positions`, or None if all columns must be read together."""
    names = file.schema_arrow.names
    is_flat = len(set(names)) == len(names) == len(file.schema) and is_flat_schema(file.schema_arrow)
    return [names[position] for position in positions] if is_flat and positions else None


def _store_row_groups(file: ParquetFile, groups: Sequence[int], row_count: int, store: Store | None) -> list[Reader]:
    """Store `groups` as blocks of `row_count` rows. Open columns cost memory, so few are decoded at a time."""
    positions = range(len(file.schema_arrow))
    names = _get_column_names(file, positions)
    subsets = [names[i : i + COLUMN_BATCH_SIZE] for i in positions[::COLUMN_BATCH_SIZE]] if names else [None]
    batches = (file.iter_batches(row_count, groups, subset) for subset in subsets)
    column_blocks = [[store_table(flatten_columns(pa.table(batch)), store) for batch in subset] for subset in batches]
    return [BlockReader(JoinedColumns(blocks)) for blocks in zip(*column_blocks, strict=True)]


def _find_repeated_texts(source: object) -> tuple[tuple[str, ...], Counter[int]]:
    """Return the columns whose dictionary holds long, repeated strings, and their decoded size in each row group."""
    with _open_file(source) as file:
        metadata = file.metadata
    texts = {i: column.path for i, column in enumerate(metadata.schema) if column.physical_type == "BYTE_ARRAY"}
    repeated, sizes = set(), Counter[int]()
    with _open_file(source, metadata, list(texts.values())) as file:
        for group_index, (i, path) in product(range(metadata.num_row_groups), texts.items()):
            group = metadata.row_group(group_index)
            if not group.num_rows or not group.column(i).has_dictionary_page:
                continue
            batches = map(_get_leaf, file.iter_batches(PROBED_ROWS, [group_index], [path], use_threads=False))
            first = next(batches)  # It includes the full dictionary.
            is_encoded = pa.types.is_dictionary(first.type)
            if not is_encoded or (pc.max(pc.binary_length(first.dictionary)).as_py() or 0) <= LONG_TEXT_BYTES:
                continue
            row_bytes = max(map(get_expanded_size, chain([first], batches))) // min(group.num_rows, PROBED_ROWS)
            if row_bytes * group.num_rows > 2 * group.column(i).total_uncompressed_size:
                repeated.add(path)
                sizes[group_index] += row_bytes * group.num_rows
    return tuple(sorted(repeated)), sizes


def _get_leaf(batch: pa.RecordBatch) -> pa.Array:
    column = batch.column(0)
    while pa.types.is_nested(column.type):
        column = column.field(0) if pa.types.is_struct(column.type) else column.values
    return column


def _open_file(source: object, metadata: FileMetaData | None = None, repeated: Sequence[str] = ()) -> ParquetFile:
    """Open `source`. INT96 times are read in microseconds, as nanoseconds overflow outside the years 1678 to 2262."""
    options = {"coerce_int96_timestamp_unit": "us", "pre_buffer": False, "buffer_size": 2**18}
    return ParquetFile(source, metadata=metadata, read_dictionary=repeated, **options)
