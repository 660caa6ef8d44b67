"""The error of each held-out row in the target's own units, its median, and tests of its mean."""

import math
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.covariance.estimator import ScoreBatch
from leastwise.covariance.passes import build_covariance_estimator, summarize_in_memory
from leastwise.data.rows import Rows
from leastwise.design.transform import Transform
from leastwise.diagnostics.context import DiagnosticContext, cache_in_context
from leastwise.estimators.subsample import get_training_mask, sample_indices
from leastwise.prediction.row_table import get_observed_values, unscale_residuals
from leastwise.results.risk import Accuracy

MIN_ROWS = 10  # for a median
MAX_ROWS = 5_000


class PredictedRows(NamedTuple):
    """Some `rows`, with the target and its expected value from the training fit, in the target's own units."""

    rows: Rows
    weights: Floats
    observed: Floats
    predicted: Floats
    is_held_out: Mask

    @property
    def errors(self) -> Floats:
        """Observed minus predicted."""
        return self.observed - self.predicted

    def select_holdout(self) -> PredictedRows:
        """Return the held-out rows."""
        mask = self.is_held_out
        return PredictedRows(self.rows[mask], self.weights[mask], self.observed[mask], self.predicted[mask], mask[mask])

    def compute_medians(self, mask: Mask | slice = slice(None)) -> tuple[float, float]:
        """Return the weighted medians of |error| and |error| / observed in `mask`.

        The second is NaN if any target is negative, or if half of those in `mask` are zero.
        """
        absolute, observed = np.abs(self.errors[mask]), self.observed[mask]
        relative = np.divide(absolute, observed, out=np.full(len(observed), np.inf), where=observed > 0)
        medians = np.quantile([absolute, relative], 0.5, axis=1, weights=self.weights[mask], method="inverted_cdf")
        has_ratio = self.observed.min() >= 0 and math.isfinite(medians[1])
        return float(medians[0]), float(medians[1]) if has_ratio else math.nan


@cache_in_context
def predict_subsample(context: DiagnosticContext) -> PredictedRows | None:
    """Predict up to `MAX_ROWS` held-out rows, and as many training rows. Return None under `MIN_ROWS` held out."""
    model_matrix, model = context.model_matrix, context.fit.training
    batch, transform = model_matrix.subsample.to_training_view(), Transform.from_response(context.design.response)
    is_scored = (batch.folds == context.sample.splitter.fold_count) & model.can_predict(batch.matrix)
    if is_scored.sum() < MIN_ROWS:
        return None
    residuals, weights = unscale_residuals(model, batch, model.compute_residuals(batch.matrix)), batch.root_weights**2
    training, response = get_training_mask(model_matrix), get_observed_values(model, batch)
    smearing = float(np.average(transform.compute_smearing_terms(residuals[training]), weights=weights[training]))
    indices = np.union1d(*(sample_indices(model_matrix, mask, MAX_ROWS) for mask in (training, is_scored)))
    observed = transform.invert_values(response[indices])
    predicted = transform.predict_mean((response - residuals)[indices], smearing)
    return PredictedRows(batch.rows[indices], weights[indices], observed, predicted, is_scored[indices])


def measure_accuracy(context: DiagnosticContext) -> Accuracy | None:
    """Return the median held-out error, or None where the rows are too few or the target has two values."""
    if context.target.kind == "binary" or not (rows := predict_subsample(context)):
        return None
    holdout = rows.select_holdout()
    predicted = holdout.predicted
    return Accuracy(len(predicted), *holdout.compute_medians(), float(predicted.min()), float(predicted.max()))


def compute_z_scores(context: DiagnosticContext, scored: PredictedRows, masks: Mask, values: Floats) -> Floats:
    """Return the z statistic of the weighted sum of `values` in each column of `masks`, for a mean of zero.

    The variance is taken under that hypothesis, so a segment within a few clusters cannot be significant.
    """
    scores = masks * (scored.weights * values)[:, None]
    covariance = build_covariance_estimator(context.model_matrix, 1, masks.shape[1])
    meat = covariance.compute_meat(summarize_in_memory(covariance, ScoreBatch(scored.rows, 1.0, scores)))
    return np.asarray(np.nan_to_num(scores.sum(axis=0) / np.sqrt(meat.diagonal()), posinf=0, neginf=0))
