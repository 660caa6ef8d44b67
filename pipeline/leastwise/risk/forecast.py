"""The time series of the target, and the held-out errors of the model and of the naive and seasonal naive forecasts."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.data.rows import Rows
from leastwise.design.matrix import evaluate_variable
from leastwise.engine.summaries import Totals, merge
from leastwise.estimators.linear_model import LinearModel
from leastwise.estimators.residuals import ResidualBatch
from leastwise.prediction.row_table import get_observed_values
from leastwise.results.data import DataSummary
from leastwise.results.forecast import Forecast, Season
from leastwise.results.model import Design
from leastwise.results.plot_data import TimeSeries
from leastwise.sample.model_matrix import ModelMatrix

MAX_PLOT_POINTS = 500
TREND_CORRELATION = 0.999
MINUTES_PER_DAY = 1440


class SeasonalCycle(NamedTuple):
    """A seasonal cycle of `phase_count` steps of one `unit` each."""

    season: Season | None
    phase_count: int
    unit: Literal["m", "D", "W", "M", "years"] = "years"  # a NumPy datetime unit, or numeric years

    def compute_phases(self, times: Floats) -> Ints:
        """Return the phase index of each of `times`."""
        if self.season is None:
            return np.zeros(len(times), np.intp)
        if self.unit == "years":
            return np.rint(times % 1 * self.phase_count).astype(np.intp) % self.phase_count
        minutes = np.rint(times * MINUTES_PER_DAY).astype(np.int64).astype("M8[m]")
        steps = minutes.astype(f"M8[{self.unit}]").astype(np.intp)
        return steps % 12 * self.phase_count // 12 if self.unit == "M" else steps % self.phase_count


NO_CYCLE = SeasonalCycle(None, 1)
# Each with the maximum typical step between dates, in days.
DATE_CYCLES = (
    (0.9, SeasonalCycle("day", MINUTES_PER_DAY, "m")),
    (2, SeasonalCycle("week", 7, "D")),
    (10, SeasonalCycle("year", 52, "W")),
    (45, SeasonalCycle("year", 12, "M")),
    (135, SeasonalCycle("year", 4, "M")),
)


def find_cycle(step: float, is_date: bool) -> SeasonalCycle:
    """Return the cycle of times that are `step` apart. Unless `is_date`, only monthly or quarterly steps have one."""
    if is_date:
        return next((cycle for max_step, cycle in DATE_CYCLES if step <= max_step), NO_CYCLE)
    return next((SeasonalCycle("year", count) for count in (4, 12) if abs(step * count - 1) < 0.05), NO_CYCLE)


@dataclass(frozen=True)
class LatestValues:
    """The latest training time at each phase, and the target's mean at that time. Both are NaN for an unseen phase."""

    times: Floats
    values: Floats

    def merge(self, other: Self) -> LatestValues:
        """Return, for each phase, the later entry of `self` and `other`."""
        is_later = (other.times > self.times) | np.isnan(self.times)
        return LatestValues(np.fmax(self.times, other.times), np.where(is_later, other.values, self.values))


@dataclass(frozen=True)
class CompleteTimeSums:
    """Sums over times whose rows are all summed. They determine Σ(y - c)² for any forecast c of each phase."""

    latest: LatestValues
    counts: Floats  # of held-out times, by phase
    sums: Floats
    squares: float
    model_squares: float
    lagged_squares: float
    training_times: int
    training_squares: float  # Σ (Σwe)² / Σw, whose mean is s² where errors are independent
    points: Floats  # for each point of the figure: the count of times, and the sums of t, y and the prediction

    def compute_mse(self, forecasts: Floats) -> float:
        """Return the held-out MSE of `forecasts`, which has one value for each phase."""
        has_times = self.counts > 0
        squares = self.squares + (forecasts * (self.counts * forecasts - 2 * self.sums))[has_times].sum()
        return float(np.maximum(squares, 0) / self.counts.sum())


@dataclass(frozen=True)
class SeriesSums:
    """Sums over consecutive rows. The first and last times may continue in adjacent batches, so they are separate."""

    series: TimeSeriesSummary
    ends: Totals  # by time: Σw, Σwy, Σw·prediction and Σw·lagged y
    inner: CompleteTimeSums | None

    def merge(self, later: Self) -> SeriesSums:
        """Return the sums of these rows and of the `later` rows that follow them."""
        joined = self.series.consolidate(self.ends.merge(later.ends))
        return replace(joined, inner=merge(merge(self.inner, joined.inner), later.inner))


class TargetLag(NamedTuple):
    """A predictor `column` that holds the target of `periods` earlier, and so shows the model held-out targets."""

    periods: int
    column: str


def _find_target_lag(design: Design, data: DataSummary) -> TargetLag | None:
    """Return the shortest lag of the target among the predictors of `design`, if it has one."""
    derived = {name: data.derived[name] for name in design.predictors if name in data.derived}
    calls = {name: column.simple_call for name, column in derived.items() if column.columns == design.response.columns}
    return min((TargetLag(call[1], name) for name, call in calls.items() if call and call[0] == "lag"), default=None)


@dataclass(frozen=True)
class TimeSeriesSummary:
    """The residual-pass summary by time. Values are relative to `center`, in the model's scaled units."""

    time: str
    training: LinearModel
    center: float
    cycle: SeasonalCycle
    holdout_fold: int
    holdout_start: float
    point_starts: Floats
    target_lag: TargetLag | None

    @classmethod
    def from_model(cls, model_matrix: ModelMatrix, training: LinearModel, data: DataSummary) -> Self | None:
        """Return the summary for the `training` model, or None without a time split, as with period effects."""
        if (time := model_matrix.sampling_design.time) is None or model_matrix.sample.splitter.kind != "time":
            return None
        sample, is_date = model_matrix.sample, data.columns[time].reading.kind == "date"
        times, cutoffs = np.unique(sample.subsample.numbers[time]), sample.splitter.cutoffs
        assert cutoffs is not None, "a time split has cutoffs"
        moments = sample.statistics.moments[time]
        # The subsample of a long series skips times, and a gap in the series inflates the mean step.
        step = np.median(np.diff(times)) if len(times) > 1 else np.inf
        mean_step = (moments.high - moments.low) / (sample.sampling_design.period_count - 1)
        cycle = find_cycle(min(float(step), mean_step), is_date)
        starts = np.union1d(times[:: -(-len(times) // MAX_PLOT_POINTS)][1:], cutoffs[-1:])
        center = float(get_observed_values(training, model_matrix.subsample).mean())
        target_lag = _find_target_lag(model_matrix.design, data)
        return cls(time, training, center, cycle, sample.splitter.fold_count, float(cutoffs[-1]), starts, target_lag)

    def __call__(self, rows: ResidualBatch) -> SeriesSums:
        model, batch = self.training, rows.batch.to_training_view()
        observed = (get_observed_values(model, batch) - self.center) / model.scaling.unit
        is_scored = model.can_predict(batch.matrix) & (batch.folds <= self.holdout_fold)
        residuals = np.where(is_scored, model.compute_residuals(batch.matrix) / batch.root_weights, np.nan)
        times, weights = batch.rows.numbers[self.time], batch.root_weights**2
        lagged = (self._evaluate_lagged_response(batch.rows) - self.center) / model.scaling.unit
        sums = np.array([weights, weights * observed, weights * (observed - residuals), weights * lagged])
        starts = np.flatnonzero(np.r_[True, times[1:] != times[:-1]])
        if len(starts) < len(times):
            times, sums = times[starts], np.add.reduceat(sums, starts, axis=1)
        return self.consolidate(Totals(((times, sums.T),)))

    def _evaluate_lagged_response(self, rows: Rows) -> Floats:
        """Return the response of `rows` at `target_lag`, or NaN if the model has none."""
        if not self.target_lag:
            return np.full(len(rows), np.nan)
        response = self.training.design.response
        numbers = {response.columns[0]: rows.numbers[self.target_lag.column]}
        return evaluate_variable(response, replace(rows, numbers=numbers))

    def consolidate(self, by_time: Totals) -> SeriesSums:
        """Return the sums of `by_time`, with its first and last times kept separate."""
        times, sums = by_time.consolidate()
        ends = np.unique([0, len(times) - 1])
        return SeriesSums(self, Totals(((times[ends], sums[ends]),)), self._sum_times(times[1:-1], sums[1:-1]))

    def _sum_times(self, times: Floats, sums: Floats) -> CompleteTimeSums:
        """Return the sums over `times`, which must be sorted, so that the last assignment to a phase is its latest."""
        observed, predicted, lagged = sums[:, 1:].T / sums[:, 0]
        phases, phase_count = self.cycle.compute_phases(times), self.cycle.phase_count
        squares, training = (observed - predicted) ** 2, int(np.searchsorted(times, self.holdout_start))
        latest = LatestValues(np.full(phase_count, np.nan), np.full(phase_count, np.nan))
        latest.times[phases[:training]], latest.values[phases[:training]] = times[:training], observed[:training]
        scored = training + np.flatnonzero(~np.isnan(predicted[training:]))
        counts = np.diff(bounds := np.r_[0, np.searchsorted(times, self.point_starts), len(times)])
        points = np.zeros((4, len(counts)))
        points[0], starts = counts, bounds[:-1][counts > 0]
        points[1:, counts > 0] = [np.add.reduceat(values, starts) for values in (times, observed, predicted)]
        return CompleteTimeSums(
            latest=latest,
            counts=np.bincount(phases[scored], minlength=phase_count).astype(float),
            sums=np.bincount(phases[scored], observed[scored], phase_count).astype(float),
            squares=float(np.sum(observed[scored] ** 2)),
            model_squares=float(squares[scored].sum()),
            lagged_squares=float(np.sum((observed - lagged)[scored] ** 2)),
            training_times=training,
            training_squares=float(sums[:training, 0] @ squares[:training]),
            points=points,
        )

    def build_records(self, model_matrix: ModelMatrix, sums: SeriesSums) -> tuple[Forecast, TimeSeries]:
        """Return the forecast comparison and the plotted series, from the `sums` of all rows of `model_matrix`."""
        total, unit = merge(sums.inner, self._sum_times(*sums.ends.consolidate())), self.training.scaling.unit
        assert total is not None
        latest, scored = total.latest, total.counts.sum()
        last_value = latest.values[np.nanargmax(latest.times)]
        forecast = Forecast(
            times=int(scored),
            rows_per_time=model_matrix.row_count / model_matrix.sampling_design.period_count,
            design_effect=float(np.fmax(1, total.training_squares / total.training_times / self.training.sigma**2)),
            model_rmse=float(np.sqrt(total.model_squares / scored)) * unit,
            naive_rmse=total.compute_mse(np.full(self.cycle.phase_count, last_value)) ** 0.5 * unit,
            season=self.cycle.season,
            seasonal_naive_rmse=total.compute_mse(latest.values) ** 0.5 * unit if self.cycle.season else np.nan,
            trends=self._find_trends(model_matrix),
            target_lag=self.target_lag.periods if self.target_lag else None,
            lagged_naive_rmse=float(np.sqrt(total.lagged_squares / scored)) * unit,
        )
        counts, *totals = total.points[:, total.points[0] > 0]
        times, *means = totals / counts
        observed, predicted = (self.center + unit * values for values in means)
        return forecast, TimeSeries(times, observed, predicted, self.holdout_start)

    def _find_trends(self, model_matrix: ModelMatrix) -> tuple[str, ...]:
        """Return the columns that increase linearly with time, except the inputs of a category or a basis."""
        numbers, variables = model_matrix.sample.subsample.numbers, model_matrix.design.variables.values()
        nonlinear = {column for variable in variables if variable.kind != "number" for column in variable.columns}
        columns = {column for variable in variables for column in variable.columns if column in numbers} - nonlinear
        times = numbers[self.time]
        return tuple(sorted(name for name in columns if np.corrcoef(numbers[name], times)[0, 1] > TREND_CORRELATION))
