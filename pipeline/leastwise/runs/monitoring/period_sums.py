"""Mergeable sums by period: of the times of all rows, and of the errors and predictors of scored rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.data.rows import Rows
from leastwise.design.matrix import evaluate_variable
from leastwise.design.transform import Transform
from leastwise.prediction.period_totals import evaluate_target
from leastwise.results.data import Distribution
from leastwise.results.model import Variable
from leastwise.sample.usable import get_group_codes

MAX_LISTED_ROWS = 5


@dataclass(frozen=True)
class RowSet:
    """The count, the first row numbers and the range of times of some rows, with the value of the first."""

    count: int = 0
    rows: tuple[int, ...] = ()
    first: float = np.nan
    last: float = np.nan
    value: float = np.nan

    @classmethod
    def from_indices(cls, indices: Ints, rows: Rows, times: Floats, values: Floats | None = None) -> Self:
        """Summarize the `indices` of `rows`, which have `times` and `values`."""
        if not len(indices):
            return cls()
        numbers, value = rows.row_numbers[indices[:MAX_LISTED_ROWS]], np.nan if values is None else values[indices[0]]
        return cls(
            len(indices),
            tuple(numbers.tolist()),
            float(times[indices].min()),
            float(times[indices].max()),
            float(value),
        )

    def merge(self, other: Self) -> RowSet:
        """Return the union of these rows and the later ones of `other`."""
        first, last = np.fmin(self.first, other.first), np.fmax(self.last, other.last)
        rows, value = (self.rows + other.rows)[:MAX_LISTED_ROWS], self.value if self.count else other.value
        return RowSet(self.count + other.count, rows, first, last, value)


@dataclass(frozen=True, order=True)
class LargestError:
    """The row with the largest error `magnitude`, in residual SDs, with its time and its values of the target."""

    magnitude: float = 0
    row: int = 0
    time: float = np.nan
    observed: float = np.nan
    predicted: float = np.nan

    def merge(self, other: Self) -> LargestError:
        """Return the larger of this error and `other`."""
        return max(self, other)


@dataclass(frozen=True)
class TimeSums:
    """For each period, the counts of rows and distinct times, the range of times, and the longest gap before one."""

    row_counts: Floats
    time_counts: Floats
    first: Floats
    last: Floats
    longest_gap: Floats
    gap_end: Floats  # the time that follows the longest gap

    @classmethod
    def from_times(cls, times: Floats, periods: Ints, period_count: int) -> Self:
        """Summarize the ascending `times`, which lie in `periods`."""
        gaps, bounds = np.diff(times, prepend=np.nan), np.searchsorted(periods, np.arange(period_count + 1))
        sums = np.full((6, period_count), np.nan)
        sums[:2] = 0
        for period in np.flatnonzero(np.diff(bounds)):
            span = slice(bounds[period], bounds[period + 1])
            inside, longest = times[span], int(np.nan_to_num(gaps[span]).argmax())
            distinct_count = np.count_nonzero(gaps[span])
            sums[:, period] = len(inside), distinct_count, inside[0], inside[-1], gaps[span][longest], inside[longest]
        return cls(*sums)

    def merge(self, other: Self) -> TimeSums:
        """Return the sums of these times and the later ones of `other`, with the gap between the two."""
        boundary = np.full(len(self.first), np.nan)
        if self.row_counts.any() and other.row_counts.any():
            index = np.flatnonzero(other.row_counts)[0]
            boundary[index] = other.first[index] - np.nanmax(self.last)
        gaps = np.array([self.longest_gap, boundary, other.longest_gap])
        longest = np.nan_to_num(gaps, nan=-1).argmax(axis=0)
        return TimeSums(
            self.row_counts + other.row_counts,
            self.time_counts + other.time_counts - (boundary == 0),
            np.fmin(self.first, other.first),
            np.fmax(self.last, other.last),
            np.choose(longest, gaps),
            np.choose(longest, [self.gap_end, other.first, other.gap_end]),
        )


@dataclass(frozen=True)
class GroupSums:
    """By period and level: the counts of all rows and of the scored ones, and the sum of the errors."""

    row_counts: Floats
    scored_counts: Floats
    errors: Floats


@dataclass(frozen=True)
class ErrorSums:
    """Sums by period. Errors are weighted and in residual SDs, and totals are in the target's units."""

    row_counts: Floats
    scored_counts: Floats
    observed: Floats
    predicted: Floats
    errors: Floats
    squares: Floats
    lagged_squares: Floats  # of the errors against the prediction of the row before, and of the row after
    scores: Floats  # of each numeric predictor, standardized
    zero_counts: Floats  # of each numeric predictor
    groups: dict[str, GroupSums]
    largest_error: LargestError


@dataclass(frozen=True)
class ScoredRows:
    """Rows with their prediction errors in the response's units, which are NaN where a row cannot be scored."""

    rows: Rows
    errors: Floats
    weights: Floats  # as multiples of the mean weight
    times: Floats
    periods: Ints
    counts: Floats  # 1, or a fraction for duplicates of which only some are new


@dataclass(frozen=True)
class ErrorSummarizer:
    """Sums the prediction errors of `response`, the `predictors`, and the errors of each level of the `groups`."""

    response: Variable
    sigma: float
    smearing: float
    predictors: dict[str, Distribution]
    groups: dict[str, tuple[str, ...]]  # the levels, by column

    def get_level_codes(self, rows: Rows, column: str) -> Ints:
        """Return the index of each of `rows` among the levels of the group `column`."""
        if column not in rows.labels:
            return get_group_codes(rows, column)
        return rows.labels[column].get_level_indices(self.groups[column])

    def summarize_rows(self, scored: ScoredRows, period_count: int) -> ErrorSums:
        """Sum the rows of `scored` in each of `period_count` periods."""
        rows, periods, is_scored = scored.rows, scored.periods, np.isfinite(scored.errors)
        fitted, observed = evaluate_variable(self.response, rows) - scored.errors, evaluate_target(self.response, rows)
        predicted = Transform.from_response(self.response).predict_mean(fitted, self.smearing)
        errors = np.where(is_scored, scored.errors / self.sigma * np.sqrt(scored.weights), 0)

        def sum_by_period(*columns: Floats | Mask | float) -> Floats:
            sums = [np.bincount(periods, values * scored.counts, period_count) for values in columns]
            return np.reshape(sums, (len(columns), period_count))

        def sum_by_level(column: str) -> GroupSums:
            shape = period_count, len(self.groups[column])
            cells = periods * shape[1] + self.get_level_codes(rows, column)
            columns = scored.counts, is_scored * scored.counts, errors * scored.counts
            return GroupSums(
                *(np.reshape(1.0 * np.bincount(cells, values, shape[0] * shape[1]), shape) for values in columns)
            )

        totals = (np.where(is_scored, values, 0) for values in (observed, predicted))
        sums = sum_by_period(1, is_scored, *totals, errors, errors**2)
        steps = np.nan_to_num(np.diff(fitted, prepend=np.nan, append=np.nan) / self.sigma)
        lagged = sum_by_period((errors + steps[:-1]) ** 2, (errors - steps[1:]) ** 2)
        scores = ((rows.numbers[name] - column.mean) / column.sd for name, column in self.predictors.items())
        zero_counts = sum_by_period(*(rows.numbers[name] == 0 for name in self.predictors))
        largest = LargestError()
        if is_scored.any():
            index = int(np.abs(errors).argmax())
            values = scored.times[index], observed[index], predicted[index]
            largest = LargestError(abs(errors[index]), int(rows.row_numbers[index]), *values)
        groups = {column: sum_by_level(column) for column in self.groups}
        return ErrorSums(*sums, lagged.T, sum_by_period(*scores).T, zero_counts.T, groups, largest)  # type: ignore[call-arg]
