"""Computes columns that look back in time, in bounded memory.

The rows are sorted by unit and time, each sorted block is computed with the end of the one before it, and the results
are sorted back into the blocks of the file. Every row with a time takes part, so no filter makes a gap.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.data.blocks import CleanBlock
from leastwise.data.rows import LabelColumn, Rows, hash_labels
from leastwise.data.table import LOCAL
from leastwise.design.evaluation import PERIOD
from leastwise.engine.runner import Runner
from leastwise.engine.store import Block
from leastwise.engine.summaries import merge_all
from leastwise.errors import InputError
from leastwise.results.derived import Calendar
from leastwise.sample.calendar import DATE_GRAINS, NUMBER_GRAINS, TimeIndex, count_neighbors, find_min_gaps
from leastwise.sample.sorting import copy_rows, sort_rows

UNIT = "\0unit"  # a hash of the unit's label


@dataclass(frozen=True)
class Timeline:
    """The rows that have a time and a unit, in order of unit and then of time."""

    time: str
    unit: str | None
    blocks: Sequence[CleanBlock]
    sorted_blocks: Sequence[Block]
    runner: Runner

    @classmethod
    def from_blocks(
        cls, blocks: Sequence[CleanBlock], time: str, unit: str | None, labels: Collection[str], runner: Runner
    ) -> Timeline:
        """Sort `blocks` by `unit` and `time`. Of the label columns, only `labels` are kept."""

        def read_block(block: CleanBlock) -> Rows:
            rows = block.read_rows()
            units = np.zeros(len(rows))
            if unit:
                units = np.append(hash_labels(rows.labels[unit].levels, 0), np.nan)[rows.labels[unit].codes]
            rows = Rows(rows.row_numbers, {**rows.numbers, UNIT: units}, {name: rows.labels[name] for name in labels})
            rows = rows[np.isfinite(units + rows.numbers[time])]
            rows = rows[np.argsort(get_keys(rows), kind="stable")]
            _reject_ties(rows, np.diff(get_keys(rows)) == 0, time, unit)  # Ties cannot be separated, so stop early.
            return rows

        def get_keys(rows: Rows) -> np.ndarray:
            return np.asarray(rows.numbers[UNIT] + 1j * rows.numbers[time])

        return cls(time, unit, blocks, sort_rows(read_block, blocks, get_keys, runner), runner)

    def find_calendar(self, *, is_date: bool) -> Calendar:
        """Return the grain with the fewest gaps, of dates if `is_date`. Its step is the least gap within a unit."""
        min_gaps = self._reduce(partial(find_min_gaps, DATE_GRAINS if is_date else NUMBER_GRAINS))
        if not (steps := {grain: gap.value for grain, gap in min_gaps.items() if 0 < gap.value < math.inf}):
            self.compute_lags(lambda rows: rows[:0], 1, Calendar(self.time, self.unit, next(iter(min_gaps)), 1))
            subject = f"No unit of {self.unit!r} has" if self.unit else "The data does not have"
            problem = f"{subject} two values of {self.time!r}, so nothing can be lagged."
            raise InputError(f"{problem} Check --time and --unit.")
        neighbor_counts = self._reduce(partial(count_neighbors, steps))
        grain = max(neighbor_counts, key=neighbor_counts.__getitem__)
        return Calendar(self.time, self.unit, grain, float(f"{steps[grain]:.10g}"))

    def compute_lags(self, columns: Callable[[Rows], Rows], max_lag: int, calendar: Calendar) -> list[Block]:
        """Return `columns` of the rows, by block of the file. They may look back `max_lag` periods of `calendar`."""

        def compute_block(pair: tuple[Rows, Block]) -> Rows:
            rows = _join_with_overlap(pair)
            series = self._get_series(rows)
            _reject_ties(rows, series.continues & (series.compute_gaps(calendar.grain) == 0), self.time, self.unit)
            periods = series.number_periods(calendar, max_lag)[: len(rows)]
            return columns(replace(rows, numbers={**rows.numbers, PERIOD: periods}))[len(pair[0]) :]

        cuts = np.array([block.row_span[0] for block in self.blocks[1:]])
        pairs = self._iterate_with_overlap(max_lag)
        return sort_rows(compute_block, pairs, lambda rows: rows.row_numbers, self.runner, cuts)

    def _reduce[S](self, summarize: Callable[[TimeIndex], S]) -> S:
        def summarize_block(pair: tuple[Rows, Block]) -> S:
            return summarize(self._get_series(_join_with_overlap(pair)))

        return merge_all(self.runner.map(summarize_block, self._iterate_with_overlap(1), "Finding periods"))

    def _get_series(self, rows: Rows) -> TimeIndex:
        return TimeIndex(rows.numbers[UNIT], rows.numbers[self.time], rows.numbers[LOCAL + self.time])

    def _iterate_with_overlap(self, overlap: int) -> Iterator[tuple[Rows, Block]]:
        """Yield each sorted block after the `overlap` rows that precede it."""
        before = copy_rows(self.sorted_blocks[0], 0, 0)
        for block in self.sorted_blocks:
            yield before, block
            before = Rows.concatenate([before, copy_rows(block, -overlap)])[-overlap:]


def align_lags(stored: Block, row_numbers: np.ndarray) -> Rows:
    """Return the `stored` lags of a block at `row_numbers`, with missing values for the rows that took no part."""
    rows = Rows.from_arrow(stored.read())
    indices = np.full(len(row_numbers), -1)
    indices[np.searchsorted(row_numbers, rows.row_numbers)] = np.arange(len(rows))
    numbers = {name: np.append(values, np.nan)[indices] for name, values in rows.numbers.items()}
    codes = {name: np.concatenate([labels.codes, [-1]])[indices] for name, labels in rows.labels.items()}
    return Rows(row_numbers, numbers, {name: LabelColumn(codes[name], rows.labels[name].levels) for name in codes})


def _join_with_overlap(pair: tuple[Rows, Block]) -> Rows:
    return Rows.concatenate([pair[0], Rows.from_arrow(pair[1].read())])


def _reject_ties(rows: Rows, is_tied: np.ndarray, time: str, unit: str | None) -> None:
    if is_tied.any():
        first, second = sorted(rows.row_numbers[is_tied.argmax() :][:2])
        fix = "Remove the repeat, or name a finer --unit" if unit else "For a panel, name its units' column with --unit"
        if rows.numbers[time][is_tied.argmax()] % 1:
            fix += ". If clocks went back in that hour, write the times with their UTC offsets"
        same = f" and of the same {unit!r}" if unit else ""
        raise InputError(
            f"Rows {first} and {second} are in the same period of {time!r}{same}, "
            f"so a lag has no single row to look back to. {fix}."
        )
