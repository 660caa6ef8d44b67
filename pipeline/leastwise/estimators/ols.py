"""Ordinary least squares on the full sample and on the training rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.covariance.inference import Inference
from leastwise.errors import InputError
from leastwise.estimators.base import Estimator, ModelFit
from leastwise.estimators.linear_model import LinearModel
from leastwise.estimators.qr import FoldQRFactors, QRFactor, compute_fold_factors
from leastwise.estimators.triangular_solve import Solution, solve_least_squares
from leastwise.sample.model_matrix import Batch, ModelMatrix


@dataclass(frozen=True)
class LinearFit(ModelFit[LinearModel]):
    """The fits of a linear model, with the QR factors behind them and the design `columns` that have estimates."""

    factors: FoldQRFactors  # of the hold-out, only the rows that the training fit can predict
    columns: Ints
    inference: Inference | None = field(default=None, kw_only=True)  # where the rows' scores do not give it


class OrdinaryLeastSquares(Estimator):
    """Minimizes Σ w (y - x′b)², by tall-skinny QR."""

    def fit_model(self, model_matrix: ModelMatrix) -> LinearFit:
        """Fit all rows of `model_matrix` and its training rows, without the columns that earlier ones span."""
        factors = compute_fold_factors(model_matrix)
        model = fit_factor(model_matrix, factors.full_sample, model_matrix.columns)
        if not model.solution.rank and model_matrix.fixed_effects:
            design = model_matrix.design
            raise InputError(
                f"The fixed effects of {' and '.join(map(repr, design.absorbed))} absorb every predictor: "
                f"{design.terms[0].name!r} does not vary within them. Absorb fewer factors, or add a predictor that "
                "does vary."
            )
        if model.df < 1:
            raise InputError(
                f"Too few rows: the fixed effects and slopes number {model.row_count - model.df:,}, and "
                f"there are {model.row_count:,} rows. Absorb fewer factors, or ones with fewer levels."
            )
        if not model.solution.rank:
            raise InputError("Every predictor is zero, and there is no intercept, so there is nothing to fit.")
        training = model
        if factors.training.row_count < factors.full_sample.row_count:
            training = fit_factor(model_matrix, factors.training, model.solution.kept_columns)
            factors = restrict_holdout(model_matrix, factors, training)
        return LinearFit(model, training, factors, model.solution.kept_columns)


def restrict_holdout(model_matrix: ModelMatrix, factors: FoldQRFactors, training: LinearModel) -> FoldQRFactors:
    """Return `factors` with only those held-out rows of `model_matrix` that the `training` model can predict."""
    if not training.aliases:
        return factors
    fold = model_matrix.sample.splitter.fold_count
    return replace(factors, holdout=factor_estimable_rows(model_matrix, {fold: training})[fold])


def factor_estimable_rows(model_matrix: ModelMatrix, models: Mapping[int, LinearModel]) -> dict[int, QRFactor]:
    """Return the QR factor of each fold's rows that its entry in `models` can predict.

    A row of an unseen level is excluded, because it would be scored as the base level.
    """
    return model_matrix.reduce(partial(_factor_estimable, models), "Finding unseen levels")


def _factor_estimable(models: Mapping[int, LinearModel], batch: Batch) -> dict[int, QRFactor]:
    matrix = batch.to_training_view().matrix
    by_fold = {fold: matrix[batch.folds == fold] for fold in models}
    by_fold = {fold: scaled[models[fold].can_predict(scaled)] for fold, scaled in by_fold.items()}
    return {fold: QRFactor.from_matrix(len(scaled), scaled) for fold, scaled in by_fold.items()}


def fit_factor(model_matrix: ModelMatrix, factor: QRFactor, columns: Ints) -> LinearModel:
    """Fit `columns` on the triangular `factor` of all rows of `model_matrix`, or of some of its training rows."""
    solution = solve_least_squares(factor, columns, model_matrix.magnitudes)
    return build_linear_model(model_matrix, factor, solution, columns)


def build_linear_model(model_matrix: ModelMatrix, factor: QRFactor, solution: Solution, columns: Ints) -> LinearModel:
    """Return the `LinearModel` of `solution`, fitted on `factor`. Those of `columns` that it dropped become aliases."""
    absorption = None
    if effects := model_matrix.fixed_effects:
        absorption = effects.full_sample if factor.row_count == model_matrix.row_count else effects.training
    design, scaling, mean_weight = model_matrix.design, model_matrix.scaling, model_matrix.sample.mean_weight
    confidence = model_matrix.specification.confidence
    row_count = (
        round(factor.weight * mean_weight) if model_matrix.sampling_design.frequency_column else factor.row_count
    )
    model = LinearModel(design, scaling, solution, row_count, {}, mean_weight, confidence, absorption)
    model = replace(model, study_designs=model_matrix.sample.study_designs)
    aliased = np.setdiff1d(columns, solution.kept_columns)
    return replace(model, aliases=_compute_alias_relations(factor, model, aliased)) if len(aliased) else model


def _compute_alias_relations(factor: QRFactor, model: LinearModel, aliased: Ints) -> dict[int, Floats]:
    """Regress each aliased column on the kept ones, and return that relation in original units."""
    solution, scaling = model.solution, model.scaling
    weights = solution.whitener @ (solution.whitener.T @ (factor.matrix.T @ factor.matrix[:, aliased]))
    weights[aliased, np.arange(len(aliased))] = -1
    # A relation among float32 columns holds only to their precision, which gives other columns weights of that size.
    tolerance = np.maximum(1e-9, 10 * np.linalg.norm(factor.matrix @ weights, axis=0) / np.sqrt(factor.weight))
    weights[0] -= model.center / scaling.scale @ weights
    weights = np.where(np.abs(weights) > tolerance, weights, 0) * scaling.scale[aliased] / scaling.scale[:, None]
    return dict(zip(aliased.tolist(), weights.T, strict=True))
