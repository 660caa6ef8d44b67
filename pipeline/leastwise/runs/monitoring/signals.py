"""Compares the new periods with their control limits, and returns the signal behind each gate."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.transform import Transform
from leastwise.results.monitoring import Cause, Evidence, Period, Signal
from leastwise.results.results import Results
from leastwise.runs.monitoring.limits import History, Limits, Prior, compute_batch_limits, compute_series_limits
from leastwise.runs.monitoring.observations import NewRows, Observations
from leastwise.runs.monitoring.period_sums import RowSet
from leastwise.runs.monitoring.priors import CHI_POWER, Priors

MIN_RELATIVE_LEVEL = 0.4  # of a period's predicted mean to the overall one
MIN_GAP_RATIO = 1.5
MIN_ROW_RATIO = 1.05
MAX_REVISED_RATIO = 2.5  # of the RMSE of revised rows to the residual SD
MISALIGNED_FRACTION = 0.5  # of the squared errors that remain after a shift by one row


@dataclass(frozen=True)
class PeriodComparison:
    """The `earlier` and the `new` periods of a job, as the `baseline` expects them."""

    observations: Observations
    baseline: Results
    earlier: Sequence[Period]
    new: Sequence[Period]

    @property
    def sigma(self) -> float:
        """The residual SD of the baseline."""
        return self.observations.summarizer.sigma

    @cached_property
    def transform(self) -> Transform:
        """The transformation of the target."""
        return Transform.from_response(self.observations.summarizer.response)

    @property
    def periods(self) -> list[Period]:
        """The earlier periods, followed by the new ones."""
        return [*self.earlier, *self.new]

    @cached_property
    def priors(self) -> Priors:
        """What is expected of each period if there is no history to measure it."""
        return Priors(self.baseline, np.array([[period.rows] for period in self.periods]))

    @cached_property
    def _seasons(self) -> Floats:
        assert self.observations.grid
        starts, ends = np.reshape([(period.start, period.end) for period in self.periods], (-1, 2)).T
        return self.observations.grid.axis.compute_season_weights(starts, ends, len(self.earlier))

    def compute_limits(
        self, history: History, prior: Prior, accepted: Floats | None = None, recurrences: int = 2
    ) -> Limits:
        """Return the control limits of `history`. The other arguments are those of the functions in `limits`."""
        if self.observations.grid:
            return compute_series_limits(history, prior, self._seasons, recurrences=recurrences)
        accepted = np.full(history.values.shape[1], np.nan) if accepted is None else accepted
        return compute_batch_limits(history, prior, accepted, self.baseline.data.rows_used)

    def control_statistic(
        self, measure: Callable[[Period], Sequence[float]], prior: Prior, *, is_mean: bool = True, recurrences: int = 2
    ) -> tuple[Floats, Limits]:
        """Return the values of `measure` in every period, and their limits. Those of a mean widen with fewer rows."""
        values = np.array([measure(period) for period in self.periods], float)
        sizes = np.array([[period.scored_rows or period.rows if is_mean else 1] for period in self.periods])
        stored = self.baseline.monitoring.periods if self.baseline.monitoring else ()
        accepted = next((np.array(measure(period)) for period in stored if period.is_new), None)
        return values, self.compute_limits(History(values[: len(self.earlier)], sizes), prior, accepted, recurrences)

    def find_worst(self, excess: Floats) -> tuple[int, Period]:
        """Return the index among all periods, and the record, of the new period with the largest `excess`."""
        index = len(self.earlier) + int(excess[len(self.earlier) :].argmax())
        return index, self.periods[index]

    def describe_span(self, cause: Cause, first: float, last: float, **fields: object) -> Evidence:
        """Return evidence of `cause` between the times `first` and `last`, with `fields`."""
        grid = self.observations.grid
        times = [grid.axis.format_time(time) if grid else "" for time in (first, last)]
        return replace(Evidence(cause, first=times[0], last=times[1]), **fields)  # type: ignore[arg-type]

    def describe_rows(self, cause: Cause, rows: RowSet, **fields: object) -> Evidence:
        """Return evidence of `cause` in `rows`, with `fields`."""
        return self.describe_span(
            cause, rows.first, rows.last, rows=tuple(sorted(rows.rows)), count=rows.count, **fields
        )

    @cached_property
    def _typical_mean(self) -> float | None:
        """The baseline's mean target if it is positive and far from 0 in every period, so that errors are relative."""
        summary = self.baseline.data.columns.get(self.target)
        if not (summary and (target := summary.distribution) and target.minimum >= 0 and target.mean > 0):
            return None
        means = (period.predicted / period.scored_rows for period in self.periods if period.scored_rows)
        return target.mean if min(means, default=0) > MIN_RELATIVE_LEVEL * target.mean else None

    def _to_response_scale(self, period: Period, total: float) -> np.float64:
        """Return the mean of `total` over the rows of `period`, on the scale on which its errors are compared."""
        mean = np.float64(total) / period.scored_rows
        if base := self.transform.base:
            return np.float64(np.log(mean + self.transform.shift) / np.log(base))
        return np.float64(np.sqrt(mean)) if self.transform.is_root else mean

    def _get_error_unit(self, period: Period) -> np.float64:
        """Return the residual SD, in proportion to the level of `period` if errors are relative."""
        if self.transform.is_identity and self._typical_mean:
            return self.sigma * self._to_response_scale(period, period.predicted) / self._typical_mean
        return np.float64(self.sigma)

    def _measure_level(self, period: Period) -> list[float]:
        """Return the mean error of `period` in its error unit. Under a logarithm it is the totals' log ratio."""
        observed, predicted = (self._to_response_scale(period, total) for total in (period.observed, period.predicted))
        return [float((observed - predicted) / self._get_error_unit(period))]

    def _to_total(self, period: Period, level: float) -> float:
        """Return the total of `period` at which `_measure_level` gives `level`."""
        mean = self._to_response_scale(period, period.predicted) + level * self._get_error_unit(period)
        return float(period.scored_rows * self.transform.invert_values(np.asarray(mean)))

    @cached_property
    def level_limits(self) -> Limits:
        """The limits of the mean error."""
        return self.control_statistic(self._measure_level, self.priors.level)[1]

    @cached_property
    def controlled_periods(self) -> list[Period]:
        """Every period with its expected total and the limits of its observed one."""
        limits = self.level_limits
        levels = np.hstack([limits.center, limits.low, limits.high]).tolist()
        totals = (
            [self._to_total(period, level) for level in row] for period, row in zip(self.periods, levels, strict=True)
        )
        pairs = zip(self.periods, totals, strict=True)
        return [replace(period, expected=expected, low=low, high=high) for period, (expected, low, high) in pairs]

    def _control_sd(self, field: str) -> tuple[Floats, Limits]:
        """Return the values and the limits of the RMSE or the spread, in the response's units."""
        prior = self.priors.rmse
        values, limits = self.control_statistic(
            lambda period: [(getattr(period, field) / self.sigma) ** CHI_POWER], prior
        )
        arrays = (
            np.maximum(0, array) ** (1 / CHI_POWER) * self.sigma
            for array in (values, limits.center, limits.low, limits.high)
        )
        values, center, low, high = arrays
        return values, Limits(center, low, high, limits.has_history)

    @cached_property
    def rmse_limits(self) -> tuple[Floats, Limits]:
        """The RMSE of each period, and its limits."""
        return self._control_sd("rmse")

    @cached_property
    def level_excess(self) -> Floats:
        """The mean error of each period as a multiple of its limit, or -1 if no row is scored."""
        values = np.array([self._measure_level(period) for period in self.periods])
        return np.where(np.isnan(values), -1, self.level_limits.measure_excess(values))

    def measure_total(self) -> Signal | None:
        """Return the largest relative difference of a new period's total from its expected value."""
        if (excess := self.level_excess)[len(self.earlier) :].max() < 0:
            return None
        index = self.find_worst(excess)[0]
        period = self.controlled_periods[index]
        outside = [other for other in self.controlled_periods[len(self.earlier) :] if other.is_outside] or [period]
        fields = {"observed": period.observed, "low": period.low, "high": period.high, "count": len(outside)}
        evidence = self.describe_span("total", period.start, period.end, column=self.target, **fields)
        difference = abs(np.float64(period.observed - period.expected) / period.expected)
        return Signal(float(np.fmin(difference, 1e9)), excess[index, 0] <= 1, (evidence, *self._explain_errors(index)))

    def measure_spread(self, new_rows: NewRows) -> Signal | None:
        """Return the largest rise in the SD of a new period's errors, or in the RMSE of the revised rows."""
        signals = []
        values, limits = self._control_sd("spread") if self.new else (np.zeros((0, 1)), None)
        if limits and np.isfinite(values[len(self.earlier) :]).any():
            index, period = self.find_worst(np.where(np.isnan(values), -np.inf, values / limits.high))
            spread, center, high = (float(array[index, 0]) for array in (values, limits.center, limits.high))
            fields = {"column": self.response_name, "observed": spread, "low": center, "high": high}
            evidence = self.describe_span("spread", period.start, period.end, **fields)
            signals.append(Signal(spread / center - 1, spread <= high, (evidence, *self._explain_errors(index))))
        if count := new_rows.sums.scored_counts[-1]:
            rmse = math.sqrt(new_rows.sums.squares[-1] / count)
            # A few revised rows may be the baseline's own largest residuals.
            high = max(MAX_REVISED_RATIO, 2 * self.largest_residual / math.sqrt(count))
            evidence = Evidence(
                "revised_rows", self.response_name, count=round(count), observed=rmse * self.sigma, low=self.sigma
            )
            signals.append(Signal(rmse - 1, rmse <= high, (evidence,)))
        return max(signals, key=lambda signal: (not signal.is_ordinary, signal.observed), default=None)

    @property
    def largest_residual(self) -> float:
        """The largest error that the baseline or the backtest has had, in residual SDs."""
        largest = self.observations.earlier.largest_error.magnitude
        return float(np.nanmax([largest, self.baseline.influence.max_abs_studentized, 4]))

    @property
    def target(self) -> str:
        """The column or expression that the totals add up."""
        response = self.observations.summarizer.response
        return response.name if self.transform.is_identity else response.columns[0]

    @property
    def response_name(self) -> str:
        """The expression on whose scale the errors are, such as log(y)."""
        return self.observations.summarizer.response.name

    def _explain_errors(self, index: int) -> list[Evidence]:
        """Return the patterns that may explain the errors of the period at `index`: zeros, or a shift by one row."""
        new_rows, period = self.observations.new, self.periods[index]
        assert new_rows
        summary, evidence = self.baseline.data.columns.get(self.target), []
        if new_rows.target_zeros.count and summary and summary.distribution and summary.distribution.quantiles[1] > 0:
            evidence.append(self.describe_rows("zeros", new_rows.target_zeros, column=self.target))
        sums = new_rows.sums
        if (
            period.rows_per_time == 1
            and sums.lagged_squares[:-1].sum(axis=0).min() < MISALIGNED_FRACTION * sums.squares[:-1].sum()
        ):
            evidence.append(Evidence("misaligned", self.target))
        return evidence

    def measure_shifts(self) -> list[Evidence]:
        """Return the evidence of each numeric predictor whose mean in a new period is outside its limits."""
        columns = self.observations.summarizer.predictors
        if not columns:
            return []

        def standardize_means(period: Period) -> list[float]:
            return [(period.means.get(name, math.nan) - column.mean) / column.sd for name, column in columns.items()]

        values, limits = self.control_statistic(standardize_means, self.priors.mean, recurrences=1)
        excess, evidence = limits.measure_excess(values), []
        for position, (name, column) in enumerate(columns.items()):
            index, period = self.find_worst(excess[:, position])
            low, high = (column.mean + column.sd * array[index, position] for array in (limits.low, limits.high))
            # An indicator of events, such as a holiday, may be set for a whole period.
            is_event = column.quantiles[5] == column.quantiles[-6] and bool(self.observations.grid)
            if excess[index, position] > 1 and not (
                is_event and column.minimum <= period.means[name] <= column.maximum
            ):
                fields = {"column": name, "observed": period.means[name], "low": low, "high": high}
                evidence.append(self.describe_span("shifted_mean", period.start, period.end, **fields))
        return evidence

    def measure_gaps(self) -> Signal | None:
        """Return the number of times that are missing from the longest gap, if it is longer than usual."""
        grid, times = self.observations.grid, self.observations.times
        if not (grid and times and self.new):
            return None
        step = grid.axis.step
        prior = Prior(0, 0, math.log(max(MIN_GAP_RATIO, 5.5 / step if grid.axis.has_dates and step < 1.5 else 0)))
        prior = replace(prior, min_margin=prior.min_margin if len(self.earlier) <= 6 else math.log(MIN_GAP_RATIO))
        values, limits = self.control_statistic(
            lambda period: [np.log(period.longest_gap / step)], prior, is_mean=False
        )
        index, period = self.find_worst(np.nan_to_num(values - limits.high, nan=-np.inf))
        if not values[index, 0] > limits.high[index, 0]:
            return Signal(0, True)
        end = float(np.nan_to_num(times.gap_end[grid.assign_periods(np.array([period.start]))[0]], nan=period.start))
        end = end if times.longest_gap[grid.assign_periods(np.array([end]))[0]] == period.longest_gap else period.start
        count = max(1, round(period.longest_gap / step) - 1)
        return Signal(count, False, (self.describe_span("gap", end - period.longest_gap, end, count=count),))

    def measure_missing_rows(self) -> Signal | None:
        """Return the largest fraction by which a new period falls short of the usual number of rows per time."""
        if not (self.observations.grid and self.new):
            return None
        forecast = self.baseline.forecast
        prior = Prior(math.log(forecast.rows_per_time if forecast else 1), 0.2, math.log(MIN_ROW_RATIO))
        values, limits = self.control_statistic(lambda period: [math.log(period.rows_per_time)], prior, is_mean=False)
        index, period = self.find_worst(limits.low - values)
        usual = math.exp(limits.center[index, 0])
        evidence = self.describe_span("few_rows", period.start, period.end, observed=period.rows_per_time, low=usual)
        return Signal(max(0, 1 - period.rows_per_time / usual), values[index, 0] >= limits.low[index, 0], (evidence,))
