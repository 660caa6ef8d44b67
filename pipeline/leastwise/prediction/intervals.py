"""Confidence and prediction limits of rows, by the classical or the calibrated method."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from leastwise.arrays import Floats
from leastwise.covariance.inference import compute_critical_t
from leastwise.data.rows import Rows
from leastwise.design.matrix import build_matrix
from leastwise.errors import InputError
from leastwise.estimators.linear_model import LinearModel, compute_basis_leverage
from leastwise.estimators.serialization import get_axis_signs, unpack_triangle
from leastwise.prediction.dependence import compute_excess_leverage
from leastwise.prediction.error_model import LOG_WEIGHT, PREDICTION, evaluate_error_model
from leastwise.results.calibration import Calibration
from leastwise.results.estimator import Capability
from leastwise.results.results import Results
from leastwise.settings import Settings

INTERVAL_COLUMNS = ("ci_low", "ci_high", "pi_low", "pi_high")


def apply_interval_setting(results: Results, settings: Settings) -> Results:
    """Return `results` with the `intervals` of `settings`, if that was given. Raise `InputError` if it cannot apply."""
    if "intervals" not in settings.model_fields_set:
        return results
    is_uncalibrated = Capability.INFERENCE in results.capabilities and not results.model.calibration
    if settings.intervals == "calibrated" and is_uncalibrated:
        raise InputError("This run predates calibrated intervals. Run it again, or drop --intervals.")
    return replace(results, settings=results.settings | {"intervals": settings.intervals})


def build_error_variables(
    model: LinearModel, names: Collection[str], rows: Rows, predictions: Floats, weights: Floats
) -> dict[str, Floats]:
    """Return the error model's variables `names`, for `rows` with these `predictions` of `model` and `weights`."""
    variables = {PREDICTION: predictions, LOG_WEIGHT: np.log(weights)}
    if not variables.keys() >= set(names):
        variables |= zip(model.names, build_matrix(model.design, rows).T, strict=False)
    return {name: variables[name] for name in names}


@dataclass(frozen=True)
class Intervals:
    """The intervals of `model`, which are classical without a `calibration`.

    Weights are multiples of the mean weight. A basis and a leverage h are those of a row of mean weight.
    """

    model: LinearModel
    calibration: Calibration | None
    df: float  # of the confidence intervals, at most

    @classmethod
    def from_results(cls, results: Results, model: LinearModel) -> Self:
        """Return the intervals that `results` select, for their fitted or restored `model`."""
        if results.has_calibrated_intervals:
            return cls(model, results.model.calibration, results.ols.robust.df)
        return cls(model, None, model.df)

    @property
    def sd(self) -> float:
        """The residual SD s, in the response's units."""
        return float(self.model.sigma * self.model.scaling.unit)

    @property
    def support(self) -> tuple[float, float]:
        """The limits of the response, which are infinite where none applies."""
        limits = (self.calibration.minimum, self.calibration.maximum) if self.calibration else (np.nan, np.nan)
        return float(np.fmax(limits[0], -np.inf)), float(np.fmin(limits[1], np.inf))

    @cached_property
    def _covariance(self) -> Floats:
        assert self.calibration
        upper, signs = unpack_triangle(self.calibration.covariance), get_axis_signs(self.model)
        return np.asarray((upper + np.triu(upper, 1).T) * np.outer(signs, signs))

    def compute_slope_variance(self, basis: Floats) -> Floats:
        """Return the variance, over s², that the coefficients give to each row of coordinates in `basis`."""
        if not self.calibration:
            return compute_basis_leverage(basis)
        return np.asarray(np.maximum(np.einsum("ij,ij->i", basis @ self._covariance, basis), 0))

    def compute_df(self, basis: Floats, leverage: Floats) -> Floats | float:
        """Return the degrees of freedom of each row of `basis`, whose classical variance over s² is `leverage`.

        Satterthwaite's rule combines those of the concentrated axes, by their fractions of that variance.
        """
        if not (self.calibration and self.calibration.concentrated_df):
            return self.df
        axes = np.array(self.calibration.concentrated_axes) * get_axis_signs(self.model)
        fractions = (basis @ axes.T) ** 2 / np.where(leverage > 0, leverage, np.inf)[:, None]
        inverse = fractions**2 @ (1 / np.array(self.calibration.concentrated_df))
        return np.asarray(1 / np.maximum(inverse + (1 - fractions.sum(axis=1)) ** 2 / self.df, 1 / self.df))

    def compute_limits(
        self, rows: Rows, predictions: Floats, basis: Floats, leverage: Floats, weights: Floats
    ) -> dict[str, Floats]:
        """Return `INTERVAL_COLUMNS` for `rows`. Classical confidence limits are x′b ± t s √h."""
        variance = leverage
        if self.calibration:
            variance = self.compute_slope_variance(basis)
            if absorption := self.model.absorption:
                variance = variance + absorption.compute_leverage(rows) + self._compute_excess_leverage(rows)
        margin = (
            compute_critical_t(self.compute_df(basis, leverage), self.model.confidence) * self.sd * np.sqrt(variance)
        )
        prediction_limits = self.compute_prediction_limits(rows, predictions, leverage, weights)
        return dict(
            zip(INTERVAL_COLUMNS, (predictions - margin, predictions + margin, *prediction_limits), strict=True)
        )

    def compute_prediction_limits(
        self, rows: Rows, predictions: Floats, leverage: Floats, weights: Floats
    ) -> tuple[Floats, Floats]:
        """Return the prediction limits of `rows`. Classical ones are x′b ± t s √(h + 1/w).

        Calibrated ones include the prediction, as far as the response can take that value.
        """
        low, high = compute_critical_t(self.model.df, self.model.confidence) * np.array([-1, 1])
        if errors := self.calibration and self.calibration.errors:
            low, high = errors.low / errors.sd, errors.high / errors.sd
        bias, sd = self.describe_errors(rows, predictions, weights)
        # Dependence within a level adds to the variance of its effect, and hides as much from the residuals.
        leverage = leverage + 2 * self._compute_excess_leverage(rows)
        center, inflation = (
            np.clip(predictions + bias, *self.support),
            np.sqrt(leverage + 1 / self.model.get_precisions(weights)),
        )
        miss = np.abs(predictions + bias - center)  # A prediction beyond the support is wrong by at least this much.
        lower = np.minimum(center + low * sd * inflation - miss, predictions)
        upper = np.maximum(center + high * sd * inflation + miss, predictions)
        return np.clip(lower, *self.support), np.clip(upper, *self.support)

    def _compute_excess_leverage(self, rows: Rows) -> Floats:
        if not (self.calibration and self.model.absorption):
            return np.zeros(len(rows))
        return compute_excess_leverage(self.model.absorption, self.calibration.design_effects, rows)

    def describe_errors(self, rows: Rows, predictions: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Return the mean error of each of `rows`, and its SD at mean weight, in the response's units."""
        if not (errors := self.calibration and self.calibration.errors):
            return np.zeros(len(rows)), np.full(len(rows), self.sd)
        variables = build_error_variables(self.model, errors.curves, rows, predictions, weights)
        bias, scale = evaluate_error_model(errors, variables)
        return bias, scale * errors.sd
