"""Empirical, expected and structural risk. Every error is a mean squared error unless named otherwise."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from leastwise.results.number import Number

MIN_MSE_GAIN = 0.01  # the fraction of the mean-only MSE that a model must remove to count as better than the mean


@dataclass(frozen=True)
class Split:
    """How the rows were divided into training folds and a hold-out."""

    kind: Literal["random", "cluster", "time"]
    training_rows: int
    holdout_rows: int  # 0 when test_size is 0, or when too few rows would be left to train on
    folds: int  # the folds scored; 0 when cross-validation is impossible
    # Rows that no score counts, since their training rows lack their level, or their combination of levels.
    unseen_holdout_rows: int = 0  # beside holdout_rows
    unseen_cv_rows: int = 0


@dataclass(frozen=True)
class Losses:
    """The weighted mean of each loss over some rows."""

    squared: Number
    absolute: Number
    zero_one: Number
    log: Number


@dataclass(frozen=True)
class MeanOnly:
    """The same estimates for the model that always predicts the training mean."""

    empirical_mse: Number
    holdout_mse: Number
    cv_mse: Number
    loocv_mse: Number


@dataclass(frozen=True)
class LearningPoint:
    """The errors of a fit on `rows` of the training rows."""

    rows: int
    training_mse: Number
    holdout_mse: Number


@dataclass(frozen=True)
class Segment:
    """Held-out error for one level of a category, or (`variable` None) one fifth of the predictions, "1" to "5"."""

    variable: str | None
    level: str
    rows: int
    rmse: Number
    bias: Number  # mean of observed minus predicted


@dataclass(frozen=True)
class FifthCoverage:
    """The held-out rows in one fifth of the predictions, and how many lie inside their prediction interval."""

    rows: int
    covered: int

    @property
    def rate(self) -> float:
        """The fraction of its rows that are covered."""
        return self.covered / self.rows


@dataclass(frozen=True)
class Accuracy:
    """The median error of the expected values of held-out rows, in the target's units and not its transform's."""

    rows: int  # fewer than the hold-out has, if they are a sample of it
    median_error: Number
    median_relative_error: Number  # of |error| / observed; undefined for a target that is negative, or mostly zero
    lowest_prediction: Number
    highest_prediction: Number


@dataclass(frozen=True)
class Risk:
    """The headline model's errors on fitted rows and on unseen ones."""

    split: Split
    empirical: Losses  # the headline fit, on all rows
    miss_tolerance: Number
    training_mse: Number  # the fit on the training rows, on those rows
    holdout: Losses
    holdout_mse: Number
    holdout_mse_std_error: Number
    holdout_r_squared: Number  # against the mean-only model
    cv_mse: Number
    cv_std_error: Number
    loocv_mse: Number  # undefined with clusters or time order
    loocv_skipped_rows: int  # rows of leverage 1
    mean_only: MeanOnly
    learning_curve: tuple[LearningPoint, ...]  # empty without a hold-out
    segments: tuple[Segment, ...]
    interval_coverage: Number = math.nan  # the fraction of held-out rows inside their prediction interval
    coverage_by_fifth: tuple[FifthCoverage, ...] = ()  # the lowest predictions first; not in formats 1 and 2
    accuracy: Accuracy | None = None  # None with few held-out rows, or a target of two values
    effects_only_holdout_mse: Number = math.nan  # of the fixed effects without the predictors


@dataclass(frozen=True)
class Objective:
    """mse + penalty = structural_risk, on all rows at the chosen λ."""

    mse: Number
    penalty: Number
    structural_risk: Number
    effective_df: Number
    cv_mse: Number
    holdout_mse: Number


@dataclass(frozen=True)
class PathPoint:
    """Ridge's errors and penalty at one λ."""

    ridge_lambda: Annotated[Number, Field(alias="lambda")]
    mse: Number
    penalty: Number
    effective_df: Number
    cv_mse: Number
    cv_std_error: Number
    holdout_mse: Number


@dataclass(frozen=True)
class Ridge(Objective):
    """Ridge at the chosen λ, beside least squares and along the whole path."""

    ridge_lambda: Annotated[Number, Field(alias="lambda")]
    # one_se: λ = 0 won, so ridge is shown at the one-standard-error λ. default: too few rows to cross-validate.
    chosen_by: Literal["user", "cv", "one_se", "default"]
    coefficients: dict[str, Number]
    ols: Objective
    holdout_gain: Number  # OLS's held-out error minus ridge's
    holdout_gain_std_error: Number
    sklearn_ridge_alpha: Number
    sklearn_sgd_alpha: Number
    glmnet_lambda: Number
    path: tuple[PathPoint, ...]  # λ = 0 first
