"""Paired comparison of several models on the same held-out rows, in the target's units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, Self

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.covariance.estimator import ScoreBatch
from leastwise.covariance.passes import build_covariance_estimator, summarize_all_rows, summarize_in_memory
from leastwise.data.rows import Rows
from leastwise.design.transform import Transform
from leastwise.estimators.linear_model import LinearModel
from leastwise.sample.model_matrix import Batch, ModelMatrix

MIN_HOLDOUT_ROWS = 5  # to compare two models on
SIMILARITY_TOLERANCE = 0.1  # a relative difference in MSE, which is about 5% in RMSE


@dataclass(frozen=True)
class PairedLoss:
    """Two models' weighted mean losses on the same rows, and the standard error of their difference."""

    before: float = math.nan
    after: float = math.nan
    std_error: float = math.nan

    @property
    def verdict(self) -> Literal["better", "worse", "alike", "uncertain", "unknown"]:
        """How `after` compares with `before`. Within two standard errors, it is "alike" or else "uncertain"."""
        difference = abs(self.before - self.after)
        if math.isnan(difference + self.std_error):
            return "unknown"
        if difference > max(2 * self.std_error, 1e-9 * self.before):
            return "better" if self.after < self.before else "worse"
        return "alike" if difference <= SIMILARITY_TOLERANCE * self.before else "uncertain"

    @classmethod
    def from_losses(cls, model_matrix: ModelMatrix, rows: Rows, weights: Floats, before: Floats, after: Floats) -> Self:
        """Compare the losses `before` and `after` on `rows` with `weights`, as `model_matrix` was sampled."""
        if len(rows) < 2:
            return cls()
        fractions = weights / weights.sum()
        first, second = float(fractions @ before), float(fractions @ after)
        scores = fractions * (before - after - (first - second)) / (first or 1)
        covariance = build_covariance_estimator(model_matrix, 1, 1)
        variance = covariance.compute_meat(summarize_in_memory(covariance, ScoreBatch(rows, 1.0, scores[:, None])))
        return cls(first, second, first * float(np.sqrt(variance[0, 0])))


@dataclass(frozen=True)
class PairedMses:
    """The held-out MSEs of several models on the same rows."""

    row_count: int  # the held-out rows that every model can predict
    mses: Floats  # one for each model
    difference_std_errors: Floats  # the standard error of each MSE minus the first, allowing for clusters or time order


def compute_paired_mses(model_matrix: ModelMatrix, models: Sequence[LinearModel]) -> PairedMses:
    """Score `models`, which were fitted on the training rows of `model_matrix` and share its untransformed target.

    For ridge, replace a model's `solution.coefficients`.
    """
    fold, smearing = model_matrix.sample.splitter.fold_count, np.ones(len(models))
    if not all(Transform.from_response(model.design.response).is_identity for model in models):
        smeared = model_matrix.reduce(partial(_sum_smearing_terms, models, fold), "Smearing")
        smearing = smeared[1:] / smeared[0]
    squares = partial(_compute_squared_errors, models, smearing, fold)
    row_count, weight, *sums = model_matrix.reduce(partial(_sum_squared_errors, squares), "Comparing models")
    mses = np.array(sums) / weight
    covariance = build_covariance_estimator(model_matrix, 1, len(models))
    differences = partial(_center_differences, squares, mses)
    summary = summarize_all_rows(covariance, model_matrix, differences, "Comparing models")
    variances = covariance.compute_meat(summary).diagonal()
    return PairedMses(int(row_count), mses, np.sqrt(variances) / weight if row_count > 1 else mses * np.nan)


def _predict_rows(model: LinearModel, batch: Batch, mask: Mask) -> tuple[Floats, Floats, Mask]:
    """Return the response of the rows of `batch` in `mask`, its prediction, and whether that is estimable."""
    rows = batch.rows[mask]
    matrix, shift = model.build_adjusted_matrix(rows)
    has_effects = model.absorption.has_effects(rows) if model.absorption else True
    estimable = ~model.find_alias_violations(matrix).any(axis=1) & has_effects
    return matrix[:, -1] + shift, model.predict(matrix) + shift, np.asarray(estimable)


def _sum_smearing_terms(models: Sequence[LinearModel], fold: int, batch: Batch) -> Floats:
    training = batch.folds < fold
    weights, sums = batch.root_weights[training] ** 2, []
    for model in models:
        observed, predicted, _ = _predict_rows(model, batch, training)
        transform = Transform.from_response(model.design.response)
        sums.append(weights @ transform.compute_smearing_terms(observed - predicted))
    return np.array([weights.sum(), *sums])


def _compute_squared_errors(
    models: Sequence[LinearModel], smearing: Floats, fold: int, batch: Batch
) -> tuple[Floats, Floats]:
    """Return each row's weight, 0 unless it is scored, and a column of weighted squared errors for each model."""
    is_holdout = batch.folds == fold
    scored, squares = is_holdout.copy(), np.zeros((len(is_holdout), len(models)))
    for i, model in enumerate(models):
        observed, predicted, estimable = _predict_rows(model, batch, is_holdout)
        transform = Transform.from_response(model.design.response)
        errors = transform.invert_values(observed) - transform.predict_mean(predicted, smearing[i])
        squares[is_holdout, i] = errors**2
        scored[is_holdout] &= estimable
    weights = batch.root_weights**2 * scored
    return weights, np.where(scored[:, None], squares * weights[:, None], 0)


def _sum_squared_errors(squares: partial[tuple[Floats, Floats]], batch: Batch) -> Floats:
    weights, losses = squares(batch)
    return np.array([np.count_nonzero(weights), weights.sum(), *losses.sum(axis=0)])


def _center_differences(squares: partial[tuple[Floats, Floats]], mses: Floats, batch: Batch) -> ScoreBatch:
    weights, losses = squares(batch)
    return ScoreBatch(batch.rows, 1.0, losses - losses[:, :1] - np.outer(weights, mses - mses[0]))
