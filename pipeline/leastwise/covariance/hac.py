"""Heteroskedasticity- and autocorrelation-consistent (HAC) covariances, for rows in time order."""

from dataclasses import replace

from leastwise.arrays import Floats
from leastwise.covariance.cluster_sums import ClusterSums
from leastwise.covariance.clusterings import Intersections
from leastwise.covariance.estimator import CovarianceEstimator, ScoreBatch, ScoreScan, ScoreSums
from leastwise.covariance.kernel_sums import BartlettKernelSums
from leastwise.engine.summaries import merge_all
from leastwise.results.ols import CovarianceRecord
from leastwise.sample.periods import count_periods


class DriscollKraay(CovarianceEstimator):
    """M = Σ (1 - |j| / (L + 1)) Γ(j) over the lags |j| ≤ L, where Γ(j) sums the products of periods j apart.

    The rows of a period are summed first. A period that the calendar has and the data lacks counts toward j.
    """

    kind = "newey_west"

    @property
    def record(self) -> CovarianceRecord:
        """The description, in which a panel's unit is named but is not counted as clusters."""
        return replace(super().record, clusters=None, has_gaps=self.sampling_design.calendar is not None)

    @property
    def df(self) -> int:
        """n - k, limited by T - 1 where rows share their times."""
        design, df = self.sampling_design, self.dimensions.residual_df
        return min(df, design.period_count - 1) if design.has_tied_times else df

    def summarize_scores(self, batch: ScoreBatch) -> ScoreSums:
        """Return the weighted products within `batch`, with the end periods that pair with its neighbours'."""
        times, calendar = batch.rows.numbers[str(self.sampling_design.time)], self.sampling_design.calendar
        periods, lags = count_periods(times, calendar) if calendar else times, self.selection.lags or 0
        return {"periods": BartlettKernelSums.from_scores(lags, periods, batch.scores, has_gaps=bool(calendar))}

    def compute_meat(self, summary: ScoreSums) -> Floats:
        """Return the weighted products in `summary`, times n / (n - k) on request."""
        meat: Floats = summary["periods"].total
        return meat * self.dimensions.df_correction if self.selection.has_df_correction else meat


class NeweyWest(DriscollKraay):
    """The same sum for one series. For the units of a panel, only the rows of one unit are paired."""

    @property
    def has_mergeable_sums(self) -> bool:
        """Whether there is one series. A panel's rows are in time order, and must be gathered by unit."""
        return not self.structures

    def summarize_scores(self, batch: ScoreBatch) -> ScoreSums:
        """Return the weighted products within `batch`, for one series."""
        return super().summarize_scores(batch) if self.has_mergeable_sums else {}

    def complete_summary(self, summary: ScoreSums, scan: ScoreScan) -> ScoreSums:
        """Return `summary` or, for a panel, the products of the units' series, laid end to end."""
        if self.has_mergeable_sums:
            return summary
        cells = Intersections(*(structure.clustering for structure in self.structures))
        sums, lags = ClusterSums(cells, self.dimensions), self.selection.lags or 0
        parts = (part for part in sums.iter_partitions(scan) if len(part[0]))
        kernels = (BartlettKernelSums.from_scores(lags, 1.0 * codes, scores, has_gaps=True) for codes, scores in parts)
        return {"periods": merge_all(kernels)}
