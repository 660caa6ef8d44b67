"""Splits a table by the labels of one column, in one pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from leastwise.arrays import Floats, Ints
from leastwise.data.blocks import CleanBlock, RawBlock
from leastwise.data.columns.levels import sort_levels
from leastwise.data.columns.resolution import ResolvedColumn, get_skip_reason
from leastwise.data.columns.values import RowNote
from leastwise.data.rows import LabelColumn
from leastwise.data.sources.arrow import combine_chunks, take_rows
from leastwise.data.sources.parts import BlockReader, RawColumns, get_block_length
from leastwise.data.table import Table
from leastwise.engine.runner import Runner
from leastwise.engine.store import Block, InMemoryBlock, Store
from leastwise.engine.summaries import merge_all
from leastwise.errors import InputError

MAX_GROUPS = 1000
MAX_GATHERED_CELLS = 20_000_000  # from a cluster, where the client has to hold them
type SlicesByLabel = dict[str, GroupSlice]


@dataclass(frozen=True)
class GroupSlice:
    """One group's rows in a block that is sorted by group."""

    block: Block
    schema: pa.Schema
    start: int
    row_numbers: Ints
    size: int  # bytes

    def read(self, positions: Sequence[int]) -> list[pa.Array]:
        """Return the slice's rows of the columns at `positions`."""
        table = self.block.read().select(list(positions)).slice(self.start, len(self.row_numbers))
        return list(map(combine_chunks, table.columns))


@dataclass(frozen=True)
class GroupReader:
    """Reads slices from several blocks as one. A pickle holds just those rows."""

    slices: tuple[GroupSlice, ...]

    def read(self, positions: Sequence[int]) -> RawColumns:
        """Return the columns at `positions`, concatenated over the slices."""
        by_column = zip(*(part.read(positions) for part in self.slices), strict=True)
        columns = [pa.concat_arrays(list(arrays)) for arrays in by_column]
        return RawColumns(sum(len(part.row_numbers) for part in self.slices), columns)

    def __reduce__(self) -> tuple[Any, ...]:
        schema = self.slices[0].schema
        return BlockReader, (InMemoryBlock(pa.Table.from_arrays(self.read(range(len(schema))).columns, schema=schema)),)


@dataclass(frozen=True)
class ColumnVariation:
    """The count of a column's missing cells, and its minimum and maximum in each block."""

    missing: int
    values: frozenset[object]


def split_table(table: Table, column: str, runner: Runner) -> dict[str, Table]:
    """Return a table for each label of `column`, in sorted order, with the row numbers and readings of `table`.

    Non-data rows are in no group. Nor are rows without a label: each table's `no_group` decision counts them.
    """
    width = max(reading.index for reading in table.readings.values()) + 1
    if runner.store is None and table.rows_read * width > MAX_GATHERED_CELLS:
        problem = f"would gather the rows of {table.name} from the cluster, and the limit is {MAX_GATHERED_CELLS:,}"
        advice = "Run without --scheduler, or save each group in files of its own and run them one by one."
        raise InputError(f"--by {problem} cells. {advice}")
    slices: dict[str, list[GroupSlice]] = {}
    unlabeled = RowNote()
    blocks = table.select_columns((), [column], runner)
    for block_slices, missing in runner.map(partial(_sort_block, column, width, runner.store), blocks, "Grouping"):
        unlabeled = unlabeled.merge(missing)
        for label, part in block_slices.items():
            slices.setdefault(label, []).append(part)
        _check_group_count(len(slices), column)
    if not slices:
        raise InputError(f"Column {column!r} of {table.name} has no values to group by. Choose another column.")

    decisions = (*table.decisions, *unlabeled.to_decisions("no_group", column))
    groups = {}
    for label in sort_levels(table.columns[column], slices):
        name = f"{table.name} where {column} is {label!r}"
        groups[label] = replace(table, name=name, decisions=decisions, raw_blocks=tuple(_join_slices(slices[label])))
    group_blocks = [*_select_all_columns(group) for group in groups.values()]
    variations = runner.map(_summarize_block, group_blocks, "Grouping")
    for label, group in groups.items():
        merged, row_count = merge_all(next(variations) for _ in group.raw_blocks), group.rows_read
        readings = {name: _restrict_reading(old, merged[name], row_count) for name, old in table.readings.items()}
        groups[label] = replace(group, readings=readings)
    return groups


def _check_group_count(group_count: int, column: str) -> None:
    if group_count > MAX_GROUPS:
        raise InputError(f"Column {column!r} makes more than {MAX_GROUPS:,} groups. Group by one with fewer values.")


def _sort_block(column: str, width: int, store: Store | None, block: CleanBlock) -> tuple[SlicesByLabel, RowNote]:
    rows = block.read_rows()
    labels = rows.labels[column]
    counts = np.bincount(labels.codes + 1, minlength=len(labels.levels) + 1)
    _check_group_count(int(np.count_nonzero(counts[1:])), column)
    order = np.argsort(labels.codes, kind="stable")
    columns = [take_rows(cells, order) for cells in block.raw_block.reader.read(range(width)).columns]
    cells = pa.Table.from_arrays(columns, [""] * width)
    stored = store.add_table(cells) if store else InMemoryBlock(cells)
    ends, numbers = np.cumsum(counts).tolist(), rows.row_numbers[order]
    slices = {
        label: GroupSlice(stored, cells.schema, start, numbers[start:end], cells.nbytes * (end - start) // len(cells))
        for label, start, end in zip(labels.levels.to_pylist(), ends, ends[1:], strict=False)
        if end > start
    }
    non_data = rows.row_numbers[block.raw_block.non_data_indices]
    return slices, RowNote.from_rows(np.setdiff1d(numbers[: ends[0]], non_data))


def _join_slices(slices: Sequence[GroupSlice]) -> Iterator[RawBlock]:
    """Join a group's `slices` into blocks of about BLOCK_BYTES each."""
    for schema, same_types in groupby(slices, lambda part: part.schema):
        run = list(same_types)
        sizes = np.array([len(part.row_numbers) for part in run])
        step = get_block_length(int(sizes.sum()), len(schema), 2 * sum(part.size for part in run))
        text = frozenset(i for i, dtype in enumerate(schema.types) if dtype == pa.string())
        for _, numbered in groupby(zip((np.cumsum(sizes) - sizes) // step, run, strict=True), lambda pair: pair[0]):
            joined = tuple(part for _, part in numbered)
            yield RawBlock(GroupReader(joined), np.concatenate([part.row_numbers for part in joined]), text=text)


def _select_all_columns(group: Table) -> list[CleanBlock]:
    readings = group.readings.items()
    conversions = [(name, column.get_conversion(as_labels=column.style.form == "label")) for name, column in readings]
    renames = {name: reading.renames for name, reading in readings if reading.renames}
    codes = {name: column.missing_codes for name, column in group.columns.items()}
    return [CleanBlock(block, {}, conversions, renames, codes) for block in group.raw_blocks]


def _summarize_block(block: CleanBlock) -> dict[str, ColumnVariation]:
    rows = block.read_rows()
    columns: dict[str, Floats | LabelColumn] = {**rows.numbers, **rows.labels}
    return {name: _summarize_column(column) for name, column in columns.items()}


def _summarize_column(column: Floats | LabelColumn) -> ColumnVariation:
    values = column.codes if isinstance(column, LabelColumn) else column
    present = values[values >= 0 if isinstance(column, LabelColumn) else ~np.isnan(values)]
    extremes = [present.min().item(), present.max().item()] if len(present) else []
    distinct = [column.levels[code].as_py() for code in extremes] if isinstance(column, LabelColumn) else extremes
    return ColumnVariation(len(values) - len(present), frozenset(distinct))


def _restrict_reading(reading: ResolvedColumn, variation: ColumnVariation, row_count: int) -> ResolvedColumn:
    """Return `reading` for one group, within which the column may be empty or constant."""
    column = replace(reading.column, missing=variation.missing)
    reason = reading.skip_reason or get_skip_reason(column, row_count, varies=len(variation.values) > 1)
    return replace(reading, column=column, skip_reason=reason)
