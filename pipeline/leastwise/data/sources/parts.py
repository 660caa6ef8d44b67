"""What every loader returns: column names, and parts whose raw cells can be read any number of times."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
import pyarrow as pa

from leastwise.arrays import Ints
from leastwise.data.sources.arrow import from_strings, get_expanded_size, normalize_type, take_rows
from leastwise.engine.store import Block, Store
from leastwise.errors import InputError
from leastwise.results.reading import Decision, Input

BLOCK_BYTES = 44 * 2**20  # Of typed columns in memory
TEXT_BYTES = 16 * 2**20  # Of text in a file
TEXT_LINES = 100_000  # Caps a block of short lines, since scanning allocates scratch arrays per cell.
MAX_COLUMNS = 20_000
MAX_CELL_BYTES = 131_072
UNSUPPORTED_ON_DASK = (
    "With --scheduler, workers read their own parts of the files, which must be Parquet, or CSV that is neither "
    "compressed nor UTF-16. Convert the data, or run without --scheduler."
)


class RowError(Exception):
    """A part cannot be read. The arguments are the row's index within the part, and the end of the message."""


@dataclass(frozen=True)
class RawColumns:
    """Columns in the types that `normalize_type` returns, and the indices of malformed rows by kind."""

    row_count: int
    columns: Sequence[pa.Array]
    flaws: Mapping[str, Ints] = field(default_factory=dict)  # "short", "long", "broken" or "line_breaks"


class Reader(Protocol):
    """One part of a source table, which can be read any number of times."""

    def read(self, positions: Sequence[int]) -> RawColumns:
        """Return the columns at `positions`, in that order."""


@dataclass(frozen=True)
class BlockReader:
    """Reads a table that is already parsed."""

    block: Block

    def read(self, positions: Sequence[int]) -> RawColumns:
        """Return the columns at `positions`, with normalized types."""
        table = self.block.read()
        return RawColumns(len(table), [normalize_type(table.column(position)) for position in positions])


@dataclass(frozen=True)
class ReorderedReader:
    """Reads the columns of another reader in a new order. None stands for an empty column, text for a constant one."""

    reader: Reader
    order: tuple[int | str | None, ...]

    def read(self, positions: Sequence[int]) -> RawColumns:
        """Return the columns that `order` holds at `positions`."""
        inner = [self.order[index] for index in positions]
        raw = self.reader.read([index for index in inner if isinstance(index, int)])
        inner_columns = iter(raw.columns)
        columns = [next(inner_columns) if isinstance(key, int) else _make_constant(key, raw.row_count) for key in inner]
        return RawColumns(raw.row_count, columns, raw.flaws)


def _make_constant(text: str | None, row_count: int) -> pa.Array:
    return take_rows(from_strings([text or ""]), np.full(row_count, -1 if text is None else 0))


@dataclass(frozen=True)
class ColumnMetadata:
    """What a source declares about a column, apart from its cells."""

    label: str | None = None  # a variable label, as in Stata, SPSS and SAS
    levels: tuple[str, ...] = ()  # of a category, in their declared order. The first is the base.
    is_category: bool = False
    is_nominal: bool = False  # by SPSS's measurement level
    value_labels: frozendict[float, str] = frozendict()  # of the labeled codes that occur in a column read as numbers
    is_index: bool = False
    is_duration: bool = False  # whether its numbers are durations that were converted to days
    unusable: str | None = None  # why no model can use it, as the rest of a sentence that names it


@dataclass(frozen=True)
class SourceTable:
    """The table in one file, query or frame. Its names may be blank or repeated."""

    name: str
    names: tuple[str, ...]
    parts: tuple[Reader, ...]
    decisions: tuple[Decision, ...] = ()
    units_rows: int = 0  # directly under the header
    separator: str | None = None
    metadata: Mapping[str, ColumnMetadata] = field(default_factory=dict)  # by name


@dataclass(frozen=True)
class Source:
    """Tables with the same columns in the same order."""

    name: str
    tables: tuple[SourceTable, ...]
    inputs: Callable[[], tuple[Input, ...]]  # waits for files to be hashed
    decisions: tuple[Decision, ...] = ()

    def get_metadata(self, column: str) -> ColumnMetadata:
        """Return the first table's metadata for `column`, with the levels, labels and `unusable` reason of all."""
        entries = [table.metadata.get(column, ColumnMetadata()) for table in self.tables]
        levels = tuple(dict.fromkeys(*entry.levels for entry in entries))
        unusable = next((entry.unusable for entry in entries if entry.unusable), None)
        value_labels = frozendict({**entry.value_labels for entry in entries})
        return replace(entries[0], levels=levels, value_labels=value_labels, unusable=unusable)


def store_table(table: pa.Table, store: Store | None) -> Block:
    """Save `table` in `store`. Raise InputError if there is none, as on a Dask cluster."""
    if store is None:
        raise InputError(UNSUPPORTED_ON_DASK)
    return store.add_table(table)


def store_batches(batches: Iterable[pa.RecordBatch], store: Store | None) -> list[BlockReader]:
    """Save `batches` in `store` as blocks of about BLOCK_BYTES each, and return their readers."""
    return [BlockReader(store_table(table, store)) for table in rebatch_blocks(batches)]


def store_arrays(columns: Sequence[pa.Array], store: Store | None) -> BlockReader:
    """Save `columns` in `store`, and return their reader."""
    return BlockReader(store_table(pa.Table.from_arrays(columns, [""] * len(columns)), store))


def get_block_length(row_count: int, column_count: int, size: int) -> int:
    """Return the block length that splits `row_count` rows of `size` bytes evenly. A cell counts at least 8 bytes."""
    block_count = -(-max(size, 8 * row_count * column_count, 1) // BLOCK_BYTES)
    return max(1, -(-row_count // block_count))


def pack_blocks[T](sized_items: Iterable[tuple[T, int]]) -> Iterator[tuple[T, ...]]:
    """Yield runs of consecutive items that together fit in BLOCK_BYTES. `sized_items` has (item, bytes) pairs."""
    pending, free_bytes = list[T](), BLOCK_BYTES
    for item, size in sized_items:
        if pending and size > free_bytes:
            yield tuple(pending)
            pending, free_bytes = [], BLOCK_BYTES
        pending.append(item)
        free_bytes -= size
    if pending:
        yield tuple(pending)


def rebatch_blocks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Split and join `batches` into tables of about BLOCK_BYTES each."""
    return map(pa.Table.from_batches, pack_blocks(*_split_batch(batch) for batch in batches))


def _split_batch(batch: pa.RecordBatch) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Yield slices of `batch` that fit in a block, with their sizes. It recurses, as long strings may be clustered."""
    size = max(sum(map(get_expanded_size, batch.columns)), 8 * len(batch) * batch.num_columns)
    if size > 1.01 * BLOCK_BYTES and len(batch) > 1:
        step = get_block_length(len(batch), batch.num_columns, size)
        for start in range(0, len(batch), step):
            yield from _split_batch(batch.slice(start, step))
    elif len(batch):
        yield batch, size
