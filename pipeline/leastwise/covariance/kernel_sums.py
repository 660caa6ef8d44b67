"""Bartlett-weighted sums of the products of scores that are close in time."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from leastwise.arrays import Floats


@dataclass(frozen=True)
class BartlettKernelSums:
    """The Bartlett-weighted sum of s s' over pairs of periods up to `lags` apart. Rows of one time are one period.

    With `has_gaps`, the times are period numbers, and a period without rows has a score of zero. Otherwise each
    distinct time is the next period.
    """

    lags: int
    has_gaps: bool
    total: Floats
    first_time: float
    last_time: float
    head: Floats  # the first and last periods: those that pair with a neighbour's, and one more to absorb a tie
    tail: Floats

    @classmethod
    def from_scores(cls, lags: int, times: Floats, scores: Floats, *, has_gaps: bool = False) -> Self:
        """Return the sums for `scores`, a row for each of the ascending `times`, over `lags` periods."""
        is_new = np.append(True, times[1:] != times[:-1])
        periods = scores if is_new.all() else np.add.reduceat(scores, np.flatnonzero(is_new))
        if has_gaps and (steps := _count_steps(np.diff(times[is_new]), lags)).max(initial=1) > 1:
            indices, sums = np.append(0, steps.cumsum()).astype(np.intp), periods
            periods = np.zeros((indices[-1] + 1, sums.shape[1]))
            periods[indices] = sums
        # Bartlett's weights are what moving sums over lags + 1 periods give each pair.
        moving_sums = _compute_moving_sums(periods, lags)
        ends = periods[: lags + 2].copy(), periods[-lags - 2 :].copy()
        return cls(lags, has_gaps, np.dot(moving_sums.T, moving_sums) / (lags + 1), times[0], times[-1], *ends)

    def merge(self, other: Self) -> BartlettKernelSums:
        """Return the sums over these rows and the `other` rows, which follow them in time."""
        distance = other.first_time - self.last_time
        step = int(_count_steps(distance, self.lags)) if self.has_gaps and distance else int(distance != 0)
        distances = np.arange(len(self.tail))[::-1, None] + np.arange(len(other.head)) + step
        cross_products = self.tail.T @ np.maximum(0, 1 - distances / (self.lags + 1)) @ other.head

        def join_periods(earlier: Floats, later: Floats) -> Floats:
            if not step:
                return np.vstack([earlier[:-1], earlier[-1] + later[0], later[1:]])
            return np.vstack([earlier, np.zeros((step - 1, earlier.shape[1])), later])

        end_count = self.lags + 2
        head = self.head if len(self.head) == end_count else join_periods(self.head, other.head)[:end_count]
        tail = other.tail if len(other.tail) == end_count else join_periods(self.tail, other.tail)[-end_count:]
        total = self.total + other.total + cross_products + cross_products.T
        return BartlettKernelSums(self.lags, self.has_gaps, total, self.first_time, other.last_time, head, tail)


def _count_steps(distances: Floats | float, lags: int) -> Floats:
    """Round `distances` to whole periods, from 1 to `lags` + 1, at which the weight is zero."""
    return np.asarray(np.fmax(1, np.fmin(np.rint(distances), lags + 1)))


def _compute_moving_sums(periods: Floats, lags: int) -> Floats:
    if not lags:
        return periods
    running = np.zeros((len(periods) + 2 * lags + 1, periods.shape[1]), order="F")
    running[lags + 1 : lags + 1 + len(periods)] = periods
    if lags == 1:
        return running[2:] + running[1:-1]
    np.cumsum(running, axis=0, out=running)
    return running[lags + 1 :] - running[: -lags - 1]
