"""The cross-table of the groupings: which combinations of their levels occur, and with how many rows."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.csgraph import connected_components

from leastwise.arrays import Floats, Ints, Mask

MAX_SINGLETON_ROUNDS = 50
TRIAL_EDGE_COUNT = 1_000_000


@dataclass(frozen=True)
class CrossTable:
    """Combinations of the groupings' levels, with their row counts and weights. One may be listed more than once."""

    shape: tuple[int, ...]
    codes: tuple[Ints, ...]  # for each grouping
    rows: Floats | None  # None is 1 each
    weights: Floats | None  # None is the same as the rows

    def __len__(self) -> int:
        return len(self.codes[0])

    @property
    def mass(self) -> Floats | None:
        """The weight of each combination, or None if each has 1."""
        return self.rows if self.weights is None else self.weights

    def select_cells(self, mask: Mask, groupings: int | None = None) -> CrossTable:
        """Return the combinations that `mask` selects, in the first `groupings` alone if that is given."""
        rows, weights = (None if values is None else values[mask] for values in (self.rows, self.weights))
        return CrossTable(self.shape[:groupings], tuple(codes[mask] for codes in self.codes[:groupings]), rows, weights)

    def sum_margin(self, grouping: int, values: Floats | None) -> Floats:
        """Return the sum of `values`, or the count if it is None, for each level of `grouping`."""
        return np.bincount(self.codes[grouping], values, self.shape[grouping]).astype(float)

    def to_sparse(self, a: int, b: int) -> Any:
        """Return the weight in each combination of groupings `a` and `b`, as a sparse matrix."""

        height, width = shape = self.shape[a], self.shape[b]
        if self.mass is not None:
            return sparse.csr_array((self.mass, (self.codes[a], self.codes[b])), shape=shape)
        # Single rows need only a sort, which takes a third of the time and memory.
        indices: Ints = self.codes[a].astype(np.int32 if height * width < 2**31 else np.int64)
        indices *= width
        indices += self.codes[b]
        indices.sort()
        starts = np.searchsorted(indices, np.arange(height + 1, dtype=indices.dtype) * width).astype(indices.dtype)
        indices %= width
        matrix = sparse.csr_array((np.ones(len(self)), indices, starts), shape=shape)
        matrix.sum_duplicates()
        return matrix

    def drop_singletons(self, factors: int) -> CrossTable:
        """Drop each row that is alone in its level of one of the first `factors`, until none is."""
        table = self
        for _ in range(MAX_SINGLETON_ROUNDS):
            singletons = [table.sum_margin(factor, table.rows) == 1 for factor in range(factors)]
            if not any(levels.any() for levels in singletons):
                break
            masks = [levels[codes] for levels, codes in zip(singletons, table.codes, strict=False)]
            table = table.select_cells(~np.logical_or.reduce(masks))
        return table


@dataclass(frozen=True)
class CrossTables:
    """Mergeable. It lists rows until they outnumber the possible combinations, and from then on counts them."""

    parts: tuple[CrossTable, ...]

    def merge(self, other: Self) -> CrossTables:
        """Return the parts of both, which are counted by combination once they are long."""
        joined = CrossTables(self.parts + other.parts)
        shape = self.parts[0].shape
        if sum(map(len, joined.parts)) < max(2 * math.prod(shape), 2**20):
            return joined
        table = joined.to_table()
        cells = np.ravel_multi_index(table.codes, shape)
        rows = np.bincount(cells, table.rows).astype(float)
        occupied = np.flatnonzero(rows)
        weights = None if table.weights is None else np.bincount(cells, table.weights)[occupied].astype(float)
        codes = tuple(levels.astype(np.int32) for levels in np.unravel_index(occupied, shape))
        return CrossTables((CrossTable(shape, codes, rows[occupied], weights),))

    def to_table(self) -> CrossTable:
        """Return the parts as one table."""
        parts = self.parts
        codes = tuple(map(np.concatenate, zip(*(part.codes for part in parts), strict=True)))
        rows = None
        if any(part.rows is not None for part in parts):
            rows = np.concatenate([np.ones(len(part)) if part.rows is None else part.rows for part in parts])
        weights = [part.weights for part in parts if part.weights is not None]
        return CrossTable(parts[0].shape, codes, rows, np.concatenate(weights) if weights else None)


def find_connected_groups(cross: Any, present: Any) -> tuple[int, Ints, Ints]:
    """Return the number of connected groups, and the group of each row and each column of the cross-table."""
    first, sizes = cross.indices[np.minimum(cross.indptr[:-1], cross.nnz - 1)], np.diff(cross.indptr)
    # The first edges often connect all levels already.
    for rows in (int(np.searchsorted(cross.indptr, TRIAL_EDGE_COUNT)), len(sizes)):
        heads = np.repeat(first[:rows], sizes[:rows])
        edges = heads, cross.indices[: len(heads)]
        graph = sparse.coo_array((np.ones(len(heads), bool), edges), shape=(cross.shape[1],) * 2)
        groups = connected_components(graph, directed=False)[1]
        if (count := len(np.unique(groups[present]))) == 1 or rows >= len(sizes):
            break
    return count, groups[first], groups
