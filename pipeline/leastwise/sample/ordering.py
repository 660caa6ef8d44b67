"""The usable rows as blocks: in file order, or sorted by time in bounded memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from leastwise.arrays import Ints
from leastwise.data.blocks import CleanBlock
from leastwise.data.rows import LabelColumn, Rows
from leastwise.data.sources.arrow import combine_chunks, from_numpy, to_numpy
from leastwise.engine.runner import Runner
from leastwise.engine.store import Block, Store
from leastwise.errors import InputError
from leastwise.sample.groupings import GroupIndex
from leastwise.sample.plan import SamplePlan
from leastwise.sample.sorting import sort_rows
from leastwise.sample.statistics import Periods
from leastwise.sample.usable import attach_indices, screen_rows


@dataclass(frozen=True)
class FileOrderBlock:
    """The usable rows of one block of the file."""

    block: CleanBlock
    offset: int  # usable rows before this block
    complete: bool  # every row is usable
    index: GroupIndex
    groups: Block | None = None  # the rows' group numbers, where they can be kept

    def read_usable(self, plan: SamplePlan) -> Rows:
        """Return the rows that `plan` can use, as they were read."""
        rows = self.block.read_rows()
        return rows if self.complete else rows[screen_rows(plan, self.block, rows)[0]]

    def read_rows(self, plan: SamplePlan) -> Rows:
        """Return the rows that `plan` can use, with their positions and level indices."""
        rows = self.read_usable(plan)
        if self.groups:
            stored = zip(plan.groupings, self.groups.read().columns, strict=True)
            codes = {name: to_numpy(combine_chunks(column)) for name, column in stored}
        else:
            columns = {name: rows.labels[name] for name in plan.groupings}
            codes = {name: self.index.index_levels(name, labels)[labels.codes] for name, labels in columns.items()}
        return attach_indices(plan, rows, self.offset, self.index.build_columns(codes))


@dataclass(frozen=True)
class TimeOrderBlock:
    """A stored block of usable rows, sorted by time."""

    block: Block

    def read_rows(self, plan: SamplePlan) -> Rows:
        """Return its rows, which `plan` has already screened."""
        return Rows.from_arrow(self.block.read())


@dataclass(frozen=True)
class MappedBlock:
    """The rows of `block` under its own `plan`, to which `function` adds columns or of which it selects some."""

    block: UsableBlock
    plan: SamplePlan
    function: Callable[[Rows], Rows]

    def read_rows(self, plan: SamplePlan) -> Rows:
        """Return its rows, whatever `plan` is."""
        return self.function(self.block.read_rows(self.plan))


UsableBlock = FileOrderBlock | TimeOrderBlock | MappedBlock
UsedLevels = dict[str, tuple[pa.StringArray, Ints, Ints]]


def sort_by_time(
    plan: SamplePlan, time: str, blocks: Sequence[FileOrderBlock], runner: Runner
) -> tuple[tuple[TimeOrderBlock, ...], int]:
    """Return `blocks` sorted by `time`, and the number of distinct times. Tied rows stay in file order."""
    if runner.store is None:
        raise InputError(
            f"The rows are not in order of {time!r}, and Dask does not move rows between workers. "
            "Sort the files first, or run without --scheduler."
        )

    def get_keys(rows: Rows) -> np.ndarray:
        return np.asarray(rows.numbers[time] + 1j * rows.row_numbers)

    def summarize_times(block: TimeOrderBlock) -> Periods | None:
        return Periods.from_times(block.read_rows(plan).numbers[time])

    sorted_blocks = tuple(map(TimeOrderBlock, sort_rows(lambda block: block.read_rows(plan), blocks, get_keys, runner)))
    periods = runner.reduce(summarize_times, sorted_blocks, "Sorting")
    return sorted_blocks, periods.count if periods else 0


def index_groups(
    plan: SamplePlan, blocks: Sequence[FileOrderBlock], runner: Runner
) -> tuple[tuple[FileOrderBlock, ...], dict[str, pa.StringArray]]:
    """Return `blocks` with their level indices stored, and the label of each level of the absorbed factors."""
    absorbed = plan.specification.absorbed
    if not (absorbed or (plan.groupings and runner.store)):
        return tuple(blocks), {}
    named_levels = {column: np.zeros(len(blocks[0].index.hashes[column]), dtype=bool) for column in absorbed}
    names: dict[str, list[LabelColumn]] = {column: [] for column in absorbed}
    numbered, indexed = [], runner.map(partial(_index_block, plan, runner.store), blocks, "Numbering groups")
    for block, (groups, levels) in zip(blocks, indexed, strict=True):
        numbered.append(replace(block, groups=groups))
        for column, is_named in named_levels.items():
            labels, numbers, indices = levels[column]
            new = np.flatnonzero(~is_named[numbers])
            is_named[numbers[new]] = True
            names[column].append(LabelColumn(numbers[new], labels.take(from_numpy(indices[new]))))
    return tuple(numbered), {column: _sort_labels(parts) for column, parts in names.items()}


def _index_block(plan: SamplePlan, store: Store | None, block: FileOrderBlock) -> tuple[Block | None, UsedLevels]:
    """Return the stored indices and, for each grouping, its labels, with the index and code of those in use."""
    rows, codes, levels = block.read_usable(plan), [], UsedLevels()
    for column in plan.groupings:
        labels = rows.labels[column]
        numbers, used = block.index.index_levels(column, labels), np.flatnonzero(np.bincount(labels.codes))
        codes.append(from_numpy(numbers[labels.codes]))
        levels[column] = labels.levels, numbers[used], used
    return store.add_table(pa.Table.from_arrays(codes, [""] * len(codes))) if store else None, levels


def _sort_labels(parts: Sequence[LabelColumn]) -> pa.StringArray:
    order = np.argsort(np.concatenate([part.codes for part in parts]))
    return pa.concat_arrays([part.levels for part in parts]).take(from_numpy(order))
