"""Rules for single rows: the range that a column can take, and the number of repeats that chance explains."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import special

from leastwise.diagnostics.duplicates import Hashes
from leastwise.results.data import Distribution
from leastwise.runs.monitoring.drift.row_hashes import MAX_HASH_VALUE, RowHashSample
from leastwise.runs.monitoring.limits import TAIL_PROBABILITY

TAIL_MULTIPLE = 4  # of the distance from the 5% or 95% quantile to the extreme
EXTREME_RATE = 10  # The range widens once the new rows are over a tenth of the earlier ones.
MIN_TAIL_ROWS = 10  # The spread of fewer rows is too variable to show that a column stops at 0.


def compute_possible_range(earlier: Distribution, earlier_count: int, new_count: int) -> tuple[float, float]:
    """Return bounds for `new_count` new rows of a column whose `earlier_count` rows had the distribution `earlier`.

    Each lies a whole range beyond the extreme, or further for a long tail. A column that stops at 0 stays there.
    """
    growth, width = math.sqrt(max(1, EXTREME_RATE * new_count / earlier_count)), earlier.maximum - earlier.minimum
    lower_tail = TAIL_MULTIPLE * (earlier.quantiles[1] - earlier.minimum)
    upper_tail = TAIL_MULTIPLE * (earlier.maximum - earlier.quantiles[-2])
    low = earlier.minimum - growth * max(width, lower_tail)
    if earlier.minimum >= 0:
        tail_index = math.ceil((len(earlier.quantiles) - 1) * min(0.5, MIN_TAIL_ROWS / earlier_count))
        tail = TAIL_MULTIPLE * (earlier.quantiles[tail_index] - earlier.minimum)
        low = max(low, min(0, earlier.minimum - growth * tail))
    return low, earlier.maximum + growth * max(width, upper_tail)


@dataclass(frozen=True)
class Repeats:
    """The `hashes` over `columns` that a run repeats more often than its baseline did."""

    columns: tuple[str, ...] = ()
    hashes: Hashes = field(default_factory=lambda: np.zeros(0, np.uint64))
    count: int = 0  # of rows; an estimate if the hashes are sampled
    is_ordinary: bool = True

    @classmethod
    def from_hashes(cls, before: RowHashSample, after: RowHashSample, new_count: int, *, has_time: bool) -> Self:
        """Count the repeats among the `new_count` new rows of `after`, against the Good-Turing rate of `before`.

        Without a time column, rows can agree by chance although none of `before` did.
        """
        if (before.columns, before.seed) != (after.columns, after.seed):
            return cls()
        limit = min(before.limit, after.limit)
        hashes, counts = np.unique(after.hashes[after.hashes <= limit], return_counts=True)
        earlier_counts = np.searchsorted(before.hashes, hashes, "right") - np.searchsorted(before.hashes, hashes)
        repeats, fraction = np.maximum(0, counts - np.maximum(1, earlier_counts)), limit / MAX_HASH_VALUE
        copies = np.unique(before.hashes, return_counts=True)[1]
        rate = (copies[copies > 1].sum() + (not has_time)) / max(1, len(before.hashes))
        rate *= 1 if has_time else 1 + new_count / before.row_count
        is_ordinary = bool(repeats.sum() <= compute_poisson_limit(new_count * fraction * rate))
        return cls(after.columns, hashes[repeats > 0], round(repeats.sum() / (fraction or 1)), is_ordinary)


def compute_poisson_limit(mean: float) -> int:
    """Return the count that a Poisson variable with `mean` exceeds with TAIL_PROBABILITY at most."""
    return max(0, math.ceil(special.pdtrik(1 - TAIL_PROBABILITY, mean))) if mean > 0 else 0
