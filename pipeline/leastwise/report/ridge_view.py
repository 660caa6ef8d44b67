"""Classifies the effect of the ridge penalty. The size of a difference and the evidence for it are judged apart."""

import math
from dataclasses import dataclass
from typing import Literal

from leastwise.results.estimator import Capability
from leastwise.results.results import Results

# Fractions of the least-squares RMSE.
SMALL_CHANGE = 0.05
LARGE_CHANGE = 0.2

type SingleFitFinding = Literal["ridge_only", "no_predictors", "exact_fit", "no_penalty"]
type HoldoutFinding = Literal["far_better", "better", "worse", "maybe_better", "maybe_worse", "small", "unsettled"]


@dataclass(frozen=True)
class PenaltyEffect:
    """A mean squared error `before` the penalty is applied, and `after`."""

    before: float
    after: float

    @property
    def rmses(self) -> tuple[float, float]:
        """The RMSE without the penalty, and with it."""
        return math.sqrt(self.before), math.sqrt(self.after)

    @property
    def mse_change(self) -> float:
        """The relative change in the MSE, or NaN unless `before` is positive."""
        return self.after / self.before - 1 if self.before > 0 else math.nan

    @property
    def rmse_change(self) -> float:
        """The relative change in the RMSE."""
        return math.sqrt(self.after / self.before) - 1 if self.before > 0 else math.nan


@dataclass(frozen=True)
class RidgeView:
    """The comparison of ridge with least squares."""

    results: Results

    @property
    def fitted(self) -> PenaltyEffect:
        """The effect on the fitted rows."""
        return PenaltyEffect(self.results.ridge.ols.mse, self.results.ridge.mse)

    @property
    def holdout(self) -> PenaltyEffect:
        """The effect on the hold-out."""
        return PenaltyEffect(self.results.ridge.ols.holdout_mse, self.results.ridge.holdout_mse)

    @property
    def cross_validated(self) -> PenaltyEffect:
        """The effect in cross-validation."""
        return PenaltyEffect(self.results.ridge.ols.cv_mse, self.results.ridge.cv_mse)

    @property
    def is_ols_underdetermined(self) -> bool:
        """Whether the folds, on which ridge was fitted, have too few rows for least squares."""
        return math.isnan(self.cross_validated.before) and math.isfinite(self.cross_validated.after)

    @property
    def has_two_fits(self) -> bool:
        """Whether ridge and least squares both exist and differ."""
        return self.finding not in ("ridge_only", "no_predictors", "exact_fit", "no_penalty")

    @property
    def is_no_better_than_mean(self) -> bool:
        """Whether ridge beats least squares, but the mean-only model by less than `SMALL_CHANGE`."""
        ridge, mean_only = self.results.ridge, self.results.risk.mean_only
        if self.finding == "far_better_in_cv":
            return PenaltyEffect(mean_only.cv_mse, ridge.cv_mse).rmse_change > -SMALL_CHANGE
        is_better = self.finding in ("far_better", "better")
        return is_better and PenaltyEffect(mean_only.holdout_mse, ridge.holdout_mse).rmse_change > -SMALL_CHANGE

    @property
    def finding(self) -> SingleFitFinding | HoldoutFinding | Literal["far_better_in_cv", "untested"]:
        """The outcome of the comparison.

        - ridge_only: least squares cannot be fitted.
        - far_better: by `LARGE_CHANGE` on the hold-out, and significant there or confirmed by cross-validation.
        - better, worse: significantly.
        - maybe_better, maybe_worse: by more than `SMALL_CHANGE`, but not significantly.
        - small: within `SMALL_CHANGE`, even at two standard errors.
        - unsettled: within `SMALL_CHANGE` as measured, but not at two standard errors.
        - far_better_in_cv, untested: with too few hold-out rows, or none.
        """
        ols, ridge, outcome = self.results.ols, self.results.ridge, self.results.summary.ridge
        change, cv_change = self.holdout.rmse_change, self.cross_validated.rmse_change
        if Capability.INFERENCE not in self.results.capabilities:
            return "ridge_only"
        if len(ols.coefficients) <= self.results.model.design.intercept:
            return "no_predictors"
        if ols.perfect_fit:
            return "exact_fit"
        if ridge.ridge_lambda == 0:
            return "no_penalty"
        if outcome == "unknown":
            return "far_better_in_cv" if cv_change <= -LARGE_CHANGE else "untested"
        is_significant = outcome == "helped" and not cv_change > 0
        if change <= -LARGE_CHANGE and (cv_change <= -LARGE_CHANGE or self.is_ols_underdetermined or is_significant):
            return "far_better"
        if outcome != "no_clear_difference":
            return "better" if outcome == "helped" else "worse"
        if abs(change) > SMALL_CHANGE:
            return "maybe_better" if change < 0 else "maybe_worse"
        margin = ridge.holdout_gain_std_error / ridge.ols.holdout_mse  # two relative standard errors of the RMSE
        return "small" if abs(change) + margin <= SMALL_CHANGE else "unsettled"
