"""The interface of a covariance estimator, and the values that it works on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.covariance.inference import Inference
from leastwise.covariance.structure import ClusterStructure, FitCoordinates
from leastwise.data.rows import Rows
from leastwise.results.ols import CovarianceRecord, SelectionReason
from leastwise.sample.sampling_design import SamplingDesign


@dataclass(frozen=True)
class ScoreBatch:
    """The estimating equations of some rows. A row's score is its `regressors` times its `residuals`.

    Both have a row for each of `rows`, and broadcast against each other. `leverage` is shaped like `residuals`.
    """

    rows: Rows
    regressors: Floats | float
    residuals: Floats
    leverage: Floats | float = 0.0

    @classmethod
    def from_fit(cls, rows: Rows, regressors: Floats, residuals: Floats, leverage: Floats, is_exact: Mask) -> Self:
        """Return the scores of fitted rows. Those that `is_exact` marks have leverage 1, and contribute nothing."""
        residuals, leverage = (np.where(is_exact, 0, values).reshape(len(rows), -1) for values in (residuals, leverage))
        return cls(rows, regressors, residuals, leverage)

    @cached_property
    def scores(self) -> Floats:
        """The score of each row, with no correction for its leverage."""
        return self.regressors * self.residuals


@dataclass(frozen=True)
class CovarianceSelection:
    """The result of `select_covariance`. A method allows for dependence over time by `lags` or by `time_blocks`."""

    method: str
    reason: SelectionReason
    lags: int | None = None
    has_df_correction: bool = False  # n / (n - k), for a method that does not always apply it
    time_blocks: int | None = None


@dataclass(frozen=True)
class ScoreDimensions:
    """The counts behind degrees of freedom and small-sample factors, and the size of a score."""

    row_count: int  # n, without the singletons of absorbed effects
    residual_df: int  # n - k, where k counts the absorbed effects
    cluster_residual_df: int  # the same, where k omits the effects that are nested in the clusters
    cluster_counts: tuple[int, ...]  # for each cluster column, without singletons
    score_count: int  # the length of one row's score
    residual_variance: float | None = None  # s², for least squares on all rows

    @property
    def df_correction(self) -> np.float64:
        """The small-sample factor n / (n - k)."""
        return self.row_count / np.float64(self.residual_df)


type ScoreSums = dict[object, Any]  # Each value merges, as `engine.summaries.merge` defines.
type ScoreScan = Callable[[Callable[[ScoreBatch], Any]], Iterable[Any]]  # maps a function over all rows, in batches


@dataclass(frozen=True)
class CovarianceEstimator(ABC):
    """A sandwich estimator B M B, where B is the bread and M, the meat, is the covariance of the summed scores.

    A subclass implements `summarize_scores` and `compute_meat`, and is listed in `selection.COVARIANCE_ESTIMATORS`.
    It is sent to Dask workers, so it must be picklable.
    """

    kind: ClassVar[str] = ""  # `ols.robust.kind`, where that differs from the method's name

    selection: CovarianceSelection
    sampling_design: SamplingDesign
    dimensions: ScoreDimensions
    structures: tuple[ClusterStructure, ...] = ()  # of each cluster column, and then of the time
    fit: FitCoordinates | None = None  # None unless the scores are those of a fit's coefficients

    @abstractmethod
    def summarize_scores(self, batch: ScoreBatch) -> ScoreSums:
        """Return the sums over `batch`. Those of all batches are merged, in time order where there is one."""

    @abstractmethod
    def compute_meat(self, summary: ScoreSums) -> Floats:
        """Return M from the merged `summary`, with any small-sample factor."""

    def complete_summary(self, summary: ScoreSums, scan: ScoreScan) -> ScoreSums:
        """Add to `summary` any sums that are too large to merge in memory. Each call of `scan` is a pass."""
        return summary

    @property
    def has_mergeable_sums(self) -> bool:
        """Whether `summarize_scores` returns anything. If not, `complete_summary` does all the work."""
        return True

    @property
    def df(self) -> int:
        """The degrees of freedom of t and F tests."""
        return self.dimensions.residual_df

    @property
    def record(self) -> CovarianceRecord:
        """The description that results.json stores, and that checks and templates read."""
        method, counts = self.selection.method, (*self.dimensions.cluster_counts, None, None)
        return CovarianceRecord(
            method=method,
            selection_reason=self.selection.reason,
            kind=self.kind or method,
            df=self.df,
            cluster_columns=self.sampling_design.clusters,
            clusters=counts[0],
            second_clusters=counts[1],
            lags=self.selection.lags,
            time_blocks=self.selection.time_blocks,
            has_df_correction=self.selection.has_df_correction,
        )

    def compute_inference(self, summary: ScoreSums, bread: Floats | None, coefficients: Floats) -> Inference:
        """Return the inference on `coefficients` from a complete `summary` and `bread`."""
        return Inference(self.record, coefficients, apply_bread(self.compute_meat(summary), bread))


def apply_bread(meat: Floats, bread: Floats | None) -> Floats:
    """Return the sandwich B M B of `bread` and `meat`. A `bread` of None is the identity."""
    return meat if bread is None else bread @ meat @ bread
