"""The held-out rows, scored by the fits on the training rows."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from leastwise.arrays import Floats
from leastwise.covariance.estimator import CovarianceEstimator, ScoreBatch, ScoreSums
from leastwise.covariance.passes import build_covariance_estimator, make_score_scan
from leastwise.estimators.linear_model import LinearModel
from leastwise.estimators.ols import LinearFit
from leastwise.estimators.residuals import ResidualBatch
from leastwise.estimators.ridge import RidgeTuning
from leastwise.risk.losses import LossSums
from leastwise.risk.segments import Segments, SegmentSums
from leastwise.sample.model_matrix import Batch, ModelMatrix


class HoldoutStdErrors(NamedTuple):
    """Standard errors, in the target's squared units, of the held-out MSE and its differences from two others."""

    mse: float
    gap_to_ridge: float
    gap_to_mean: float


@dataclass(frozen=True)
class HoldoutSums:
    """Mergeable sums over held-out rows."""

    losses: LossSums
    log_weights: float
    segments: SegmentSums
    scores: ScoreSums


@dataclass(frozen=True)
class HoldoutLosses:
    """The residual-pass summary of the held-out rows, in scaled units."""

    fold: int
    tolerance: float
    training: LinearModel
    coefficients: Floats  # a row for each of least squares, ridge and the mean-only model
    mses: Floats  # the held-out MSE of each of those models
    segments: Segments
    covariance: CovarianceEstimator

    @property
    def has_precision_weights(self) -> bool:
        """Whether any weights are inverse variances, and so part of the log loss."""
        return self.covariance.sampling_design.weight_type == "precision"

    @classmethod
    def from_fit(cls, model_matrix: ModelMatrix, fit: LinearFit, ridge: RidgeTuning, tolerance: float) -> Self:
        """Return the summary for the training models of `fit` and `ridge`. An error above `tolerance` is a miss."""
        training, response = fit.training, fit.factors.unadjusted
        ols, rank = training.solution.coefficients, fit.full_sample.solution.rank
        fits = np.array([ols, ridge.training.coefficients[ridge.chosen_index], 0 * ols])
        fits[-1, 0] = response.training.means[-1]
        mean_only_mse = response.holdout.compute_mse(response.training.fit_mean_only())
        mses = np.append(fit.factors.holdout.compute_mse(fits[:-1]), mean_only_mse)
        covariance = build_covariance_estimator(model_matrix, rank, len(fits))
        segments = Segments.from_model(model_matrix, training)
        return cls(model_matrix.sample.splitter.fold_count, tolerance, training, fits, mses, segments, covariance)

    def __call__(self, rows: ResidualBatch) -> HoldoutSums:
        model, batch = self.training, rows.batch
        holdout = batch.take_rows(np.flatnonzero(batch.folds == self.fold)).to_training_view()
        if model.aliases:
            holdout = holdout.take_rows(np.flatnonzero(model.can_predict(holdout.matrix)))
        residuals = model.compute_residuals(holdout.matrix)
        losses = LossSums.from_residuals(residuals, holdout.root_weights, self.tolerance)
        log_weights = float(2 * np.log(holdout.root_weights).sum()) if self.has_precision_weights else 0.0
        score_batch = ScoreBatch(holdout.rows, 1.0, self._compute_scores(holdout))
        scores = self.covariance.summarize_scores(score_batch) if len(holdout.rows) else {}
        segments = self.segments.summarize_batch(holdout, residuals)
        return HoldoutSums(losses, log_weights, segments, scores)

    def compute_std_errors(self, model_matrix: ModelMatrix, fit: LinearFit, sums: HoldoutSums) -> HoldoutStdErrors:
        """Return the standard errors from `sums`, allowing for clusters or time order. One row or cluster gives NaN."""
        holdout, variances = fit.factors.holdout, np.full(len(self.mses), np.nan)
        if holdout.row_count:
            summary = self.covariance.complete_summary(sums.scores, make_score_scan(model_matrix, self._score_batch))
            variances = self.covariance.compute_meat(summary).diagonal()
        is_defined = np.inf > variances[0] > 1e-20 * (self.mses[0] * holdout.weight) ** 2
        scaled = np.where(is_defined, np.sqrt(variances) / holdout.weight, np.nan)
        return HoldoutStdErrors(*(scaled * model_matrix.scaling.unit * model_matrix.scaling.unit).tolist())

    def _score_batch(self, batch: Batch) -> ScoreBatch:
        batch = batch.to_training_view()
        scored = (batch.folds == self.fold) & self.training.can_predict(batch.matrix)
        return ScoreBatch(batch.rows, 1.0, np.where(scored[:, None], self._compute_scores(batch), 0))

    def _compute_scores(self, batch: Batch) -> Floats:
        """Return the centered squared error of each row of `batch`, and its differences from the other models'."""
        residuals = self.coefficients @ batch.matrix[:, :-1].T - batch.matrix[:, -1]
        if batch.offset is not None:
            residuals[-1] -= batch.offset * batch.root_weights
        losses: Floats = residuals**2 - np.outer(self.mses, batch.root_weights**2)
        losses[1:] = losses[0] - losses[1:]
        return losses.T
