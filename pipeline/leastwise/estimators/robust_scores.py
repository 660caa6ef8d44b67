"""The inference on a least-squares fit, from the residual pass."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastwise.arrays import EPSILON, Floats
from leastwise.covariance.estimator import CovarianceEstimator, ScoreSums
from leastwise.covariance.inference import Inference
from leastwise.covariance.passes import build_covariance_estimator, make_score_scan
from leastwise.estimators.linear_model import LinearModel, compute_basis_leverage
from leastwise.estimators.residuals import ResidualBatch, run_residual_pass
from leastwise.sample.model_matrix import ModelMatrix

MIN_VARIANCE_RATIO = 1e-16  # to the classical variance; a smaller robust variance is rounding error


@dataclass(frozen=True)
class RobustSums:
    """The sums that `RobustScores` keeps of a batch."""

    scores: ScoreSums
    exact_rows: tuple[Floats, ...]  # the orthonormal coordinates of the rows of leverage 1


@dataclass(frozen=True)
class RobustScores:
    """The summary of the residual pass from which the inference on `model` follows."""

    model: LinearModel
    estimator: CovarianceEstimator

    @classmethod
    def from_model(cls, model_matrix: ModelMatrix, model: LinearModel) -> Self:
        """Prepare the summary for `model` on `model_matrix`."""
        rank, fit, variance = model.solution.rank, model.fit_coordinates, float(model.sigma**2)
        return cls(model, build_covariance_estimator(model_matrix, rank, rank, fit=fit, residual_variance=variance))

    def __call__(self, residuals: ResidualBatch) -> RobustSums:
        exact = residuals.basis[residuals.has_unit_leverage]
        exact = exact[compute_basis_leverage(exact) > EPSILON]  # An absorbed singleton has no part in the slopes.
        return RobustSums(self.estimator.summarize_scores(residuals.scores), (exact,))

    def compute_inference(self, model_matrix: ModelMatrix, sums: RobustSums) -> Inference:
        """Return the inference from the `sums` over all rows of `model_matrix`."""
        model = self.model
        summary = self.estimator.complete_summary(sums.scores, make_score_scan(model_matrix, model.compute_scores))
        inference = self.estimator.compute_inference(summary, model.bread, model.coefficients)
        if inference.record.is_classical:
            return inference
        exact_rows = np.vstack([*sums.exact_rows, *([] if inference.exact_rows is None else [inference.exact_rows])])
        return replace(inference, exact_rows=exact_rows, min_variance=MIN_VARIANCE_RATIO * float(model.sigma**2))


def estimate_inference(model_matrix: ModelMatrix, model: LinearModel) -> Inference:
    """Return the inference on `model`, from a pass over `model_matrix` for this summary alone."""
    scores = RobustScores.from_model(model_matrix, model)
    return scores.compute_inference(model_matrix, run_residual_pass(model_matrix, model, scores)[scores])
