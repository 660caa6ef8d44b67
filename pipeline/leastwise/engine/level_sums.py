"""Sums by level code, for up to millions of levels, without sorting."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from leastwise.arrays import Floats, Ints


@dataclass(frozen=True)
class LevelSums:
    """Per-level sums. Rows are buffered until they outnumber the levels, so merging many summaries stays linear."""

    level_count: int
    total: Floats | None  # the row count and then each column's sum, by level
    pending: tuple[tuple[Ints, Floats], ...]  # level codes, and a row of values for each column

    @classmethod
    def from_rows(cls, level_count: int, codes: Ints, values: Floats) -> LevelSums:
        """Return the sums of `values` (columns × rows) by `codes`, which lie in [0, `level_count`)."""
        return cls(level_count, None, ((codes, values),))._flush_if_due()

    def merge(self, other: Self) -> LevelSums:
        """Return the sums over the rows of this summary and `other`."""
        totals = [total for total in (self.total, other.total) if total is not None]
        total = sum(totals[1:], totals[0]) if totals else None
        return LevelSums(self.level_count, total, self.pending + other.pending)._flush_if_due()

    def consolidate(self) -> tuple[Floats, Floats]:
        """Return the row count of each level, and a row of per-level sums for each column."""
        total = self._compute_total()
        return total[0], total[1:]

    def _flush_if_due(self) -> LevelSums:
        is_due = sum(len(codes) for codes, _ in self.pending) >= self.level_count
        return LevelSums(self.level_count, self._compute_total(), ()) if is_due else self

    def _compute_total(self) -> Floats:
        if not self.pending:
            assert self.total is not None
            return self.total
        codes = np.concatenate([codes for codes, _ in self.pending])
        columns = zip(*(values for _, values in self.pending), strict=True)
        total = np.empty((1 + len(self.pending[0][1]), self.level_count))
        total[0] = np.bincount(codes, minlength=self.level_count)
        for sums, parts in zip(total[1:], columns, strict=True):
            sums[:] = np.bincount(codes, parts[0] if len(parts) == 1 else np.concatenate(parts), self.level_count)
        if self.total is not None:
            total += self.total
        return total
