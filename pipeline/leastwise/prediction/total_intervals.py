"""The intervals of a sum of predictions, which allow for the dependence between its rows' errors."""

import math
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.covariance.inference import compute_critical_t
from leastwise.design.transform import Transform
from leastwise.engine.summaries import Totals
from leastwise.prediction.dependence import sum_autocorrelations
from leastwise.prediction.intervals import INTERVAL_COLUMNS, Intervals
from leastwise.results.calibration import ClusterCorrelation
from leastwise.results.estimator import Capability
from leastwise.results.forecast import Forecast
from leastwise.results.results import Results

MAX_AUTOCORRELATION = 0.95  # Above this lag-1 autocorrelation the errors may be nonstationary, and no interval holds.


@dataclass(frozen=True)
class PeriodSums:
    """Mergeable sums over the rows of one period."""

    row_count: int
    unscored_count: int
    extrapolated_count: int
    total: float
    observed: float  # NaN if a row lacks the target
    bias: float  # the expected error of the total
    noise: float  # the variance of the sum of independent errors, in units of s²
    gradient: Floats  # of the total, in the fit's coordinates
    levels: dict[str, Totals]  # by absorbed column: the gradient of the total in each level's effect
    clusters: dict[str, Totals]  # by cluster column: each cluster's row count, and its sums of error SDs and variances


@dataclass(frozen=True)
class TotalIntervals:
    """The intervals of totals under `results`, whose single rows have `intervals`. Variances are in units of s²."""

    results: Results
    intervals: Intervals

    @property
    def _autocorrelation(self) -> float:
        """The lag-1 autocorrelation of the periods' summed errors, or 0 without a time."""
        return float(np.fmax(self.results.checks["durbin_watson"].size, 0)) if self.results.model.time else 0.0

    def explain_absence(self) -> str | None:
        """Return why totals have no interval, if they have none. Formats 1 and 2 did not measure dependence."""
        model = self.results.model
        if Capability.INFERENCE not in self.results.capabilities:
            return "Only ridge could be fitted, and it has no intervals"
        if model.fixed_effects and not model.calibration:
            return "Its rows share the errors of absorbed effects, for which there is no interval"
        if self._autocorrelation > MAX_AUTOCORRELATION or (model.cluster and not (model.time or model.calibration)):
            return "The errors depend on one another too much for an interval"
        return None

    def compute_limits(self, sums: PeriodSums) -> dict[str, float]:
        """Return `INTERVAL_COLUMNS` for `sums`. Prediction limits reach further on the side of the expected error."""
        results, intervals, clusters = self.results, self.intervals, self.results.model.cluster_correlations
        serial = self._compute_serial_design_effect(math.inf)
        if clusters:  # The classical covariance has no use for the sum of clustered rows.
            intervals = replace(intervals, calibration=results.model.calibration, df=results.ols.robust.df)
        mean_variance = float(intervals.compute_slope_variance(sums.gradient[None])[0])
        mean_variance = mean_variance * (1 if intervals.calibration else serial) + self._compute_effects_variance(sums)
        error_variance = sums.noise * self._compute_serial_design_effect(sums.row_count)
        error_variance += sum(_sum_covariances(cluster, sums, name) for name, cluster in clusters.items())
        margins = compute_critical_t(intervals.df, intervals.model.confidence) * intervals.sd * np.array([-1, 1])
        df = intervals.compute_df(sums.gradient[None], np.array([sums.gradient @ sums.gradient]))
        widening = compute_critical_t(df, intervals.model.confidence).item() * intervals.sd / (margins[1] or 1)
        mean_variance *= widening**2
        confidence_limits = sums.total + margins * math.sqrt(mean_variance)
        support: Floats = np.array([-np.inf, np.inf])
        if self.intervals.calibration:
            transform = Transform.from_response(results.model.design.response)
            support = sums.row_count * transform.invert_values(np.array(intervals.support))
        centers = np.clip(sums.total + np.sort([0, sums.bias]), *support)
        prediction_limits = np.clip(centers + margins * math.sqrt(mean_variance + error_variance), *support)
        return dict(zip(INTERVAL_COLUMNS, (*confidence_limits.tolist(), *prediction_limits.tolist()), strict=True))

    def _compute_serial_design_effect(self, row_count: float) -> float:
        return _compute_design_effect(self.results.forecast, self._autocorrelation, row_count)

    def _compute_effects_variance(self, sums: PeriodSums) -> float:
        """Return the variance that the absorbed effects give to the total of `sums`.

        It is at least that of the grand mean, which has the errors that the levels share through periods or clusters.
        """
        absorption, calibration = self.intervals.model.absorption, self.results.model.calibration
        if not (absorption and calibration):
            return 0.0
        totals, excess = [], 0.0
        for name, weights in zip(absorption.factors, absorption.solved.weights, strict=True):
            levels, gradients = sums.levels[name].consolidate()
            totals.append(np.bincount(levels.astype(np.intp), gradients, len(weights)).astype(float))
            excess += (calibration.design_effects[name] - 1) * float(totals[-1] ** 2 @ (1 / weights))
        design_effect = self._compute_serial_design_effect(math.inf)
        design_effect += sum(cluster.correlation * (cluster.size - 1) for cluster in calibration.clusters.values())
        grand_mean = design_effect * float(totals[0].sum()) ** 2 / self.intervals.model.row_count
        return max(absorption.compute_total_leverage(totals) + excess, grand_mean)


def _sum_covariances(cluster: ClusterCorrelation, sums: PeriodSums, column: str) -> float:
    """Return the sum over s² of the covariances between the rows of `sums` that share a `cluster` of `column`.

    If the new table lacks the column, its rows are taken to come in clusters of the fitted rows' size.
    """
    counts = np.array([min(cluster.size, sums.row_count)])
    products = sums.noise * (counts - 1)
    if column in sums.clusters:
        counts, sds, variances = sums.clusters[column].consolidate()[1].T
        products = sds**2 - variances
    serial = sum_autocorrelations(cluster.serial_correlation, counts) / np.maximum(counts - 1, 1)
    return float(products @ (cluster.correlation + (1 - cluster.correlation) * serial))


def _compute_design_effect(forecast: Forecast | None, correlation: float, row_count: float) -> float:
    """Return the variance of the sum of `row_count` successive errors, relative to that of independent errors.

    A fraction of the variance of one time's sum is AR(1), and the remainder is white noise. That fraction is the
    component common to its rows, and at least √ρ, for the lag-1 `correlation` ρ of those sums.
    """
    rows_per_time = ar_fraction = within = 1.0
    if forecast and (rows_per_time := forecast.rows_per_time) > 1:
        intraclass = min(1, (forecast.design_effect - 1) / (rows_per_time - 1))
        ar_fraction = min(1, max(intraclass * rows_per_time / forecast.design_effect, math.sqrt(correlation)))
        within = 1 + intraclass * (min(row_count, rows_per_time) - 1)
    phi, n = correlation / ar_fraction if ar_fraction else 0, max(1, row_count / rows_per_time)
    return within * (1 + ar_fraction * float(sum_autocorrelations(phi, n)))
