"""Inference on terms that lie within one block of time, such as a recent change or a single promotion.

That block's residuals cannot show such a term's error. The other blocks can, if the errors are stationary: their mean
residuals give the long-run variance, which bounds that of the mean over any shorter span.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.covariance.cluster_inference import SatterthwaiteInference
from leastwise.covariance.clusterings import TimeBlocks
from leastwise.covariance.estimator import CovarianceEstimator, ScoreBatch, ScoreScan
from leastwise.covariance.inference import Inference, WaldTest, compute_variances, find_overlaps
from leastwise.covariance.kernel_sums import BartlettKernelSums
from leastwise.covariance.structure import ClusterStructure
from leastwise.engine.level_sums import LevelSums
from leastwise.engine.summaries import merge_all


@dataclass(frozen=True)
class StationaryMeat:
    """M = Ω P + s² (I - P), and its degrees of freedom.

    Ω is the long-run variance, and P the Gram matrix of the part of the regressors that the rows of a period share.
    """

    meat: Floats
    df: float


@dataclass(frozen=True)
class _Sums:
    blocks: LevelSums  # of [Q | e]
    periods: BartlettKernelSums  # of Q
    squares: float  # of e


def estimate_stationary_meat(
    estimator: CovarianceEstimator, structure: ClusterStructure, scan: ScoreScan
) -> StationaryMeat | None:
    """Return the meat from a `scan` of the time blocks of `structure`, or None if the model fits their means."""
    assert isinstance(structure.clustering, TimeBlocks)
    sums, dimensions = merge_all(scan(partial(_sum_batch, structure.clustering))), estimator.dimensions
    row_counts, totals = sums.blocks.consolidate()
    squares, variance = totals**2 / np.maximum(row_counts, 1), sums.squares / dimensions.residual_df
    remainders = np.maximum(0, 1 - squares[:-1].sum(axis=0) - structure.effect_leverage)[row_counts > 0]
    if not ((df := float(remainders.sum())) > 0.999 and squares[-1].sum() > 1e-12 * variance):
        return None
    values, vectors = np.linalg.eigh(sums.periods.total * estimator.sampling_design.period_count / row_counts.sum())
    excess = max(0, squares[-1].sum() / df - variance)
    return StationaryMeat(vectors * (variance + excess * np.maximum(values, 0)) @ vectors.T, df)


def _sum_batch(blocks: TimeBlocks, batch: ScoreBatch) -> _Sums:
    regressors, residuals = np.asarray(batch.regressors), batch.residuals[:, 0]
    by_block = LevelSums.from_rows(blocks.count, blocks.get_codes(batch.rows), np.vstack([regressors.T, residuals]))
    by_period = BartlettKernelSums.from_scores(0, batch.rows.numbers[blocks.time], regressors)
    return _Sums(by_block, by_period, float(residuals @ residuals))


@dataclass(frozen=True, kw_only=True)
class ShortTermInference(Inference):
    """The inference of `blocks`, with a `stationary` covariance for the contrasts that those cannot estimate."""

    blocks: SatterthwaiteInference
    stationary: Floats
    stationary_df: float

    @classmethod
    def from_blocks(cls, blocks: SatterthwaiteInference, stationary: Floats, df: float) -> ShortTermInference:
        """Combine `blocks` and `stationary`. In `covariance`, the latter fills the directions that the former lacks."""
        projection = blocks.leverage.unit_leverage_rows.T @ blocks.leverage.unit_leverage_rows
        covariance = blocks.covariance + projection @ stationary @ projection
        return cls(
            blocks.record, blocks.coefficients, covariance, blocks=blocks, stationary=stationary, stationary_df=df
        )

    def _find_short(self, matrix: Floats) -> Mask:
        return find_overlaps(matrix, self.blocks.leverage.unit_leverage_rows)

    def compute_std_errors(self, matrix: Floats) -> Floats:
        """Return the standard error of each row of `matrix`."""
        stationary = np.sqrt(compute_variances(matrix, self.stationary))
        return np.where(self._find_short(matrix), stationary, self.blocks.compute_std_errors(matrix))

    def compute_df(self, matrix: Floats) -> Floats:
        """Return the degrees of freedom of each row of `matrix`."""
        return np.where(self._find_short(matrix), self.stationary_df, self.blocks.compute_df(matrix))

    def find_concentrated_axes(self) -> Floats:
        """Return those of `blocks`."""
        return self.blocks.find_concentrated_axes()

    def compute_wishart_df(self, axes: Floats) -> float:
        """Return the degrees of freedom of the orthonormal rows of `axes`, taken together."""
        return self.stationary_df if self._find_short(axes).any() else self.blocks.compute_wishart_df(axes)

    def compute_wald_test(self, axes: Floats) -> WaldTest:
        """Return the test of `blocks` or, if they cannot estimate some of `axes`, that of the stationary covariance."""
        if self.find_inestimable(axes).any():
            return WaldTest()
        if not self._find_short(axes).any():
            return self.blocks.compute_wald_test(axes)
        stationary = Inference(replace(self.record, df=len(axes)), self.coefficients, self.stationary)
        return WaldTest(stationary.compute_wald_test(axes).statistic, self.stationary_df)
