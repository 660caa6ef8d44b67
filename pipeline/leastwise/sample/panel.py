"""Finds the column that names the units of a panel: the coarsest one that occurs only once at each time."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from leastwise.arrays import Floats, hash_to_unit_interval
from leastwise.data.blocks import CleanBlock
from leastwise.data.rows import Rows, hash_labels
from leastwise.data.table import Table
from leastwise.engine.runner import Runner

MAX_HISTORY_ROWS = 200_000
MAX_CANDIDATES = 8
MIN_COMPLETE_FRACTION = 0.99
MIN_CHANCE_PAIRS = 5.0  # of rows that would share a time and a value, if the column were independent of time
MAX_REPEAT_FRACTION = 0.05  # of those


@dataclass(frozen=True)
class HistorySample:
    """The rows with the lowest hashes of some column, and so every time of some of its values."""

    hashes: Floats
    times: Floats
    rows: int  # that it was drawn from

    @classmethod
    def from_hashes(cls, hashes: Floats, times: Floats, rows: int) -> Self:
        """Keep the lowest `hashes` with their `times`, out of `rows` rows."""
        is_full = len(hashes) > MAX_HISTORY_ROWS
        kept = np.argpartition(hashes, MAX_HISTORY_ROWS)[:MAX_HISTORY_ROWS] if is_full else slice(None)
        return cls(hashes[kept], times[kept], rows)

    def merge(self, other: Self) -> HistorySample:
        """Return the lowest hashes of these and of `other`."""
        hashes, times = np.append(self.hashes, other.hashes), np.append(self.times, other.times)
        return HistorySample.from_hashes(hashes, times, self.rows + other.rows)

    @property
    def pairs(self) -> float:
        """The number of pairs of rows with the same value."""
        return _count_equal_pairs(self.hashes)

    @property
    def repeats(self) -> float:
        """The number of pairs of rows with the same value and the same time."""
        return _count_equal_pairs(self.hashes + 1j * self.times)


def _count_equal_pairs(keys: np.ndarray) -> float:
    counts = np.unique(keys, return_counts=True)[1].astype(float)
    return float(counts @ (counts - 1) / 2)


def find_unit(table: Table, time: str, columns: Collection[str], runner: Runner) -> str | None:
    """Return the unit among `columns` of `table`, which may be unused ones, or None if no values of `time` are tied."""
    blocks = table.select_columns([time], [], runner)
    by_time = runner.reduce(partial(_sample_histories, time, [time], []), blocks, "Finding ties")[time]
    if not (ties := by_time.pairs):
        return None
    tie_rate = 2 * ties / len(by_time.hashes) / (by_time.rows - 1)  # the chance that two rows share one
    numbers, labels = _find_candidates(table, time, columns, runner)
    if not (numbers or labels):
        return None
    blocks = table.select_columns([time, *numbers], labels, runner)
    by_column = runner.reduce(partial(_sample_histories, time, numbers, labels), blocks, "Finding units")
    unit_counts = {
        column: len(np.unique(history.hashes)) * history.rows / len(history.hashes)
        for column, history in by_column.items()
        if history.rows >= MIN_COMPLETE_FRACTION * by_time.rows
        and (chance := history.pairs * tie_rate) >= MIN_CHANCE_PAIRS
        and history.repeats <= MAX_REPEAT_FRACTION * chance
    }
    return min(unit_counts, key=unit_counts.__getitem__, default=None)


def _find_candidates(table: Table, time: str, columns: Collection[str], runner: Runner) -> tuple[list[str], list[str]]:
    """Return the integer columns and the label columns that seldom repeat within a time in the first rows."""

    def list_readable(kinds: Collection[str], *, as_labels: bool) -> list[str]:
        matching = (column for column in dict.fromkeys(columns) if table.columns[column].kind in kinds)
        return [column for column in matching if not table.get_selection_error(column, as_labels=as_labels)]

    numbers = list_readable(["number"], as_labels=False)
    labels = list_readable(["category", "identifier", "text"], as_labels=True)
    block, pairs = table.take_first_block().select_columns([time, *numbers], labels, runner)[0], {}
    rows = block.read_rows()
    numbers = [column for column in numbers if not (rows.numbers[column] % 1 > 0).any()]
    for column, history in _sample_histories(time, numbers, labels, block).items():
        if history.repeats <= MAX_REPEAT_FRACTION * history.rows:
            pairs[column] = history.pairs
    best = sorted(pairs, key=lambda column: -pairs[column])[:MAX_CANDIDATES]
    return [column for column in numbers if column in best], [column for column in labels if column in best]


def _sample_histories(time: str, numbers: list[str], labels: list[str], block: CleanBlock) -> dict[str, HistorySample]:
    rows = block.read_rows()
    times = rows.numbers[time]

    def sample_known(hashes: Floats) -> HistorySample:
        known = np.isfinite(hashes + times)
        return HistorySample.from_hashes(hashes[known], times[known], int(known.sum()))

    return {column: sample_known(_hash_column(rows, column, column in labels)) for column in (*labels, *numbers)}


def _hash_column(rows: Rows, column: str, as_labels: bool) -> Floats:
    """A missing value has NaN."""
    if as_labels:
        return np.asarray(np.append(hash_labels(rows.labels[column].levels, 0), np.nan)[rows.labels[column].codes])
    values = rows.numbers[column] + 0.0
    return np.where(np.isnan(values), np.nan, hash_to_unit_interval(values.view(np.int64), 0))
