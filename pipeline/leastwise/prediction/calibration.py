"""Calibrates intervals on the subsample's out-of-sample errors, with no pass over the rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from leastwise.arrays import Floats, Ints, Mask
from leastwise.covariance.inference import Inference
from leastwise.estimators.linear_model import LinearModel, compute_basis_leverage
from leastwise.estimators.ols import LinearFit, fit_factor
from leastwise.estimators.qr import QRFactor
from leastwise.estimators.serialization import get_axis_signs, pack_triangle
from leastwise.estimators.subsample import get_training_mask, iter_cv_splits, sample_indices
from leastwise.prediction.dependence import ErrorDependence, compute_excess_leverage
from leastwise.prediction.error_model import LOG_WEIGHT, PREDICTION, ErrorSample, fit_error_model
from leastwise.prediction.intervals import Intervals, build_error_variables
from leastwise.prediction.row_table import get_observed_values, unscale_residuals
from leastwise.prediction.support import find_support
from leastwise.results.calibration import Calibration, ErrorModel
from leastwise.results.estimator import Capability
from leastwise.sample.frequencies import draw_systematic_sample
from leastwise.sample.model_matrix import MIN_WIDE_COLUMNS, Batch, ModelMatrix
from leastwise.sample.statistics import compute_sort_keys

MAX_ROWS = 10_000  # They determine a coverage of 95% to 0.2 points.
MAX_COLUMNS = 30  # of the design, in the error model
FOLD_COUNT = 10
WIDE_FOLD_COUNT = 2  # for a wide design, each of whose fits is costly
NULL_VARIANCE = 1e-8  # of the classical variance, under which a direction of the covariance counts as unobserved


@dataclass(frozen=True)
class Calibrator:
    """Calibrates the full-sample model of `fit` or, with `is_training`, its training model on the training rows."""

    model_matrix: ModelMatrix
    fit: LinearFit
    is_training: bool = False

    @property
    def model(self) -> LinearModel:
        """The model that is calibrated."""
        return self.fit.training if self.is_training else self.fit.full_sample

    def calibrate_predictions(self) -> Calibration:
        """Return the calibration of prediction intervals alone. It has no covariance."""
        sd = float(self.model.residual_sd * self.model.scaling.unit)
        minimum, maximum = find_support(self.model_matrix, self._fitted[self._is_known], sd)
        return Calibration(self._fit_errors(), (), minimum, maximum, self._dependence.clusters, self._design_effects)

    def calibrate_intervals(self, inference: Inference) -> Calibration:
        """Return the whole calibration, whose confidence intervals use the covariance of `inference`.

        A sandwich has no variance along the mean of a row or a cluster with its own coefficient, since those residuals
        sum to zero. Such directions get the classical variance, times the design effect of a cluster's mean.
        """
        model, dependence = self.model, self._dependence
        signs = get_axis_signs(model)
        covariance = np.nan_to_num(inference.covariance / model.sigma**2 * np.outer(signs, signs), posinf=0, neginf=0)
        null_space = linalg.eigh(covariance, subset_by_value=(-np.inf, NULL_VARIANCE))[1]
        design_effect = max(map(dependence.compute_level_design_effect, dependence.clusters), default=1.0)
        covariance += design_effect * null_space @ null_space.T
        concentrated = inference.find_concentrated_axes()
        df = inference.estimate_errors(concentrated)[1]
        concentrated = concentrated[np.isfinite(df)] * signs
        concentrated *= np.copysign(1, concentrated.sum(axis=1, keepdims=True))  # An eigenvector has either sign.
        return replace(
            self.calibrate_predictions(),
            covariance=pack_triangle(covariance),
            concentrated_axes=tuple(map(tuple, concentrated.tolist())),
            concentrated_df=tuple(df[np.isfinite(df)].tolist()),
        )

    def score_holdout(self, *, is_classical: bool) -> Mask:
        """Return whether each held-out row of the subsample is inside its prediction interval, in order of prediction.

        Equal predictions are in a seeded order, since the file's may follow the target.
        """
        model, batch = self.model, self._batch
        is_scored = (batch.folds == self.model_matrix.sample.splitter.fold_count) & model.can_predict(batch.matrix)
        rows, predicted, weights = batch.rows[is_scored], self._fitted[is_scored], batch.root_weights[is_scored] ** 2
        leverage = model.compute_leverage(rows, model.compute_basis(batch.matrix[is_scored]), weights) / weights
        intervals = Intervals(model, None if is_classical else self.calibrate_predictions(), model.df)
        low, high = intervals.compute_prediction_limits(rows, predicted, leverage, weights)
        observed = get_observed_values(model, batch)[is_scored]
        keys = compute_sort_keys(rows, self.model_matrix.plan.seed)
        order = np.lexsort((keys, np.round(predicted / intervals.sd, 6)))
        return ((low <= observed) & (observed <= high))[order]

    @property
    def miss_design_effect(self) -> float:
        """The variance of a count of misses in the subsample, over that of independent rows. It is that of e²."""
        return self._dependence.compute_variance_design_effect(int(self._is_known.sum()))

    @cached_property
    def _batch(self) -> Batch:
        return self.model_matrix.subsample.to_training_view() if self.is_training else self.model_matrix.subsample

    @cached_property
    def _is_known(self) -> Mask:
        """Marks the rows that the model was fitted on."""
        return get_training_mask(self.model_matrix) | (not self.is_training)

    @cached_property
    def _residuals(self) -> Floats:
        return self.model.compute_residuals(self._batch.matrix)

    @cached_property
    def _fitted(self) -> Floats:
        scaled = self._batch.matrix[:, :-1] @ self.model.solution.coefficients / self._batch.root_weights
        return self._batch.unscale_response(scaled, self.model.scaling)

    @cached_property
    def _dependence(self) -> ErrorDependence:
        rows, residuals = self._batch.rows[self._is_known], self._residuals[self._is_known]
        return ErrorDependence(self.model_matrix.sampling_design, rows, residuals, self.model.row_count)

    @cached_property
    def _design_effects(self) -> dict[str, float]:
        return {column: self._dependence.compute_level_design_effect(column) for column in self.model.design.absorbed}

    def _fit_errors(self) -> ErrorModel | None:
        model, batch, kind = self.model, self._batch, self.model_matrix.sample.splitter.kind
        if not model.sigma > 0:
            return None
        has_folds = Capability.LEAST_SQUARES in model.capabilities
        errors = self._compute_fold_errors() if kind != "random" and has_folds else self._studentize_residuals()
        indices = sample_indices(self.model_matrix, np.isfinite(errors) & self._is_known, MAX_ROWS)
        if len(indices) < 2 or not errors[indices].any():
            return None
        rows, roots, folds = batch.rows[indices], batch.root_weights[indices], batch.folds[indices]
        if kind == "random":
            folds = np.argsort(np.argsort(compute_sort_keys(rows, self.model_matrix.plan.seed))) % FOLD_COUNT
        design_effect = self._dependence.compute_variance_design_effect(len(indices))
        if self.model_matrix.sampling_design.weight_type != "precision":
            drawn, duplication = self._resample_population(roots**2)
            indices, rows, folds, design_effect = indices[drawn], rows[drawn], folds[drawn], design_effect * duplication
            roots = np.sqrt(model.get_precisions(roots[drawn] ** 2))
        variables = build_error_variables(model, self._select_variables(), rows, self._fitted[indices], roots**2)
        errors = unscale_residuals(model, batch, errors)[indices]
        sample = ErrorSample(errors, roots, variables, folds, min(design_effect, len(indices) / 2))
        # The bias of earlier fits on later rows says nothing about that of the last fit.
        return fit_error_model(sample, model.confidence, model.df, has_bias=kind != "time")

    def _resample_population(self, weights: Floats) -> tuple[Ints, float]:
        """Return row indices drawn systematically in proportion to `weights`, and the draws per independent row."""
        is_counted = bool(self.model_matrix.sampling_design.frequency_column)
        count = min(MAX_ROWS, round(weights.sum() * self.model.mean_weight)) if is_counted else len(weights)
        drawn = draw_systematic_sample(weights, count)
        return drawn, 1.0 if is_counted else float(np.sum(np.bincount(drawn) ** 2) / count)

    def _select_variables(self) -> list[str]:
        """Return the error model's variables. Of a wide design, the columns with the largest standardized slopes."""
        model, columns = self.model, np.setdiff1d(self.model.solution.kept_columns, [0])
        effects = np.abs(model.solution.coefficients[columns]) * self.fit.factors.training.sds[columns]
        strongest = np.sort(columns[np.argsort(-effects, kind="stable")[:MAX_COLUMNS]])
        design = self.model_matrix.sampling_design
        weights = [LOG_WEIGHT] if design.weights and design.weight_type == "precision" else []
        return [PREDICTION, *weights, *(model.names[column] for column in strongest)]

    def _studentize_residuals(self) -> Floats:
        """Return e / √(1 - h): each row's leave-one-out error over the factor by which estimation inflates it."""
        _, residuals, leverage, has_unit_leverage = self.model.compute_row_terms(self._batch)
        return np.where(has_unit_leverage, np.nan, residuals / np.sqrt(1 - leverage))

    def _compute_fold_errors(self) -> Floats:
        """Return e / √(1 + h) for each row under the fit without its clusters, or before its time. NaN is no error.

        Absorbed effects are those of all training rows, so they shrink a training row's error and inflate the others.
        """
        batch = self.model_matrix.subsample.to_training_view()
        errors, effects = np.full(len(batch.folds), np.nan), np.zeros(len(batch.folds))
        if absorption := self.fit.training.absorption:
            leverage = absorption.compute_leverage(batch.rows)
            excess = compute_excess_leverage(absorption, self._design_effects, batch.rows)
            effects = np.where(get_training_mask(self.model_matrix), -leverage, leverage + 2 * excess)
            effects *= batch.root_weights**2
        for folds, model in self._iter_fold_models():
            indices: Ints = np.flatnonzero(np.isin(batch.folds, folds))
            indices = indices[model.can_predict(batch.matrix[indices]) & (effects[indices] > model.leverage_error - 1)]
            matrix = batch.matrix[indices]
            variance = 1 + effects[indices] + compute_basis_leverage(model.compute_basis(matrix))
            errors[indices] = model.compute_residuals(matrix) / np.sqrt(variance)
        return errors

    def _iter_fold_models(self) -> Iterator[tuple[Ints, LinearModel]]:
        """Yield some folds, and last the hold-out, with the fit on the other folds or, in time order, the earlier."""
        factors, columns = self.fit.factors.folds, self.fit.columns
        folds, limit = np.array(list(factors)), FOLD_COUNT if len(columns) <= MIN_WIDE_COLUMNS else WIDE_FOLD_COUNT
        for is_fitted, is_scored in iter_cv_splits(self.model_matrix, folds, limit):
            factor = QRFactor.from_factors([factors[fold] for fold in folds[is_fitted]])
            if factor.row_count > len(columns):
                yield folds[is_scored], fit_factor(self.model_matrix, factor.to_triangular(), columns)
        yield np.array([self.model_matrix.sample.splitter.fold_count]), self.fit.training
