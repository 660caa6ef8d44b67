"""Partitions of the rows into clusters."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.data.rows import Rows
from leastwise.sample.usable import get_group_codes


class Clustering(ABC):
    """An assignment of rows to `count` clusters. It is sent to Dask workers, so it must be picklable."""

    @property
    @abstractmethod
    def count(self) -> int:
        """The number of clusters, of which some may have no rows."""

    @abstractmethod
    def get_codes(self, rows: Rows) -> Ints:
        """Return the index of the cluster of each of `rows`."""


@dataclass(frozen=True)
class ColumnClusters(Clustering):
    """A cluster for each level of `column`."""

    column: str
    level_count: int

    @property
    def count(self) -> int:
        """The number of levels."""
        return self.level_count

    def get_codes(self, rows: Rows) -> Ints:
        """Return the level index of each of `rows`."""
        return get_group_codes(rows, self.column)


@dataclass(frozen=True)
class LevelClusters(Clustering):
    """A cluster for each of the `levels` of `column`, which the model codes by dummies."""

    column: str
    levels: tuple[str, ...]

    @property
    def count(self) -> int:
        """The number of levels."""
        return len(self.levels)

    def get_codes(self, rows: Rows) -> Ints:
        """Return the index in `levels` of each of `rows`."""
        return rows.labels[self.column].get_level_indices(self.levels)


@dataclass(frozen=True)
class OrderedClusters(Clustering):
    """The clusters of `source`, each of which is renumbered to its entry in `ranks`. Some may share one."""

    source: Clustering
    ranks: Ints

    @property
    def count(self) -> int:
        """The number of clusters."""
        return int(self.ranks.max()) + 1

    def get_codes(self, rows: Rows) -> Ints:
        """Return the rank of the cluster of each of `rows`."""
        return self.ranks[self.source.get_codes(rows)]


@dataclass(frozen=True)
class TimeBlocks(Clustering):
    """Contiguous blocks of the column `time`. `starts` holds the first time of each block but the first."""

    time: str
    starts: Floats

    @classmethod
    def from_times(cls, time: str, times: Floats, block_count: int) -> Self:
        """Divide the T distinct, ascending `times` into B = `block_count` blocks: the i-th is in block ⌊i B / T⌋."""
        block_count = min(block_count, len(times))
        return cls(time, times[-(-np.arange(1, block_count) * len(times) // block_count)])

    @property
    def count(self) -> int:
        """The number of blocks."""
        return len(self.starts) + 1

    def get_codes(self, rows: Rows) -> Ints:
        """Return the block index of each of `rows`."""
        return np.searchsorted(self.starts, rows.numbers[self.time], side="right")


@dataclass(frozen=True)
class PeriodClusters(Clustering):
    """A cluster for each period of the column `time`, and `padding` empty ones after them.

    The distinct, ascending `times` have the period `numbers`, which count from 0 and may have gaps.
    """

    time: str
    times: Floats
    numbers: Ints
    padding: int

    @property
    def count(self) -> int:
        """The number of periods, with the gaps and the padding."""
        return int(self.numbers[-1]) + 1 + self.padding

    def get_codes(self, rows: Rows) -> Ints:
        """Return the period number of each of `rows`."""
        return self.numbers[np.searchsorted(self.times[1:], rows.numbers[self.time], side="right")]


@dataclass(frozen=True)
class Intersections(Clustering):
    """A cluster for each pair of a cluster of `first` and a cluster of `second`."""

    first: Clustering
    second: Clustering

    @property
    def count(self) -> int:
        """The number of possible pairs."""
        return self.first.count * self.second.count

    def get_codes(self, rows: Rows) -> Ints:
        """Return the pair index of each of `rows`."""
        return self.first.get_codes(rows) * self.second.count + self.second.get_codes(rows)
