"""The search for a better model, and what it suggests."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from leastwise.arrays import Floats
from leastwise.results.model import Design
from leastwise.results.number import Number

MIN_SAVING = 0.01  # of the held-out RMSE, for a model to count as better

SearchObstacle = Literal[
    "no_holdout", "too_few_rows", "too_wide", "perfect_fit", "no_predictors", "no_intercept", "absorbed"
]


@dataclass(frozen=True)
class Unconfirmed:
    """A model that won on the training rows, which the hold-out did not bear out."""

    formula: str
    holdout_rmse: Number
    asked_holdout_rmse: Number


@dataclass(frozen=True)
class Search:
    """The outcome of the search for a better formula, and its extent."""

    outcome: Literal["found", "not_confirmed", "nothing_better"] | SearchObstacle
    models: int = 0  # that were screened
    training_rows: int = 0  # that it saw
    sampled: bool = False
    unconfirmed: Unconfirmed | None = None


@dataclass(frozen=True)
class Refinement:
    """One way in which the suggested formula differs. Its subjects are variables of the model that was asked for."""

    kind: Literal["log_target", "sqrt_target", "log", "sqrt", "curve", "interaction"]
    subjects: tuple[str, ...]


@dataclass(frozen=True)
class ExpectedLimits:
    """`expected` stays within the target's range, or goes as far beyond it as the model that was asked for does."""

    low: Number
    high: Number
    design: Design
    coefficients: dict[str, Number]


@dataclass(frozen=True)
class Suggestion:
    """Errors are in the target's own units, from fits on the training rows that are scored on the hold-out."""

    formula: str
    target: str  # whose units the errors are in
    asked_formula: str
    refinements: tuple[Refinement, ...]
    coefficients: int
    asked_coefficients: int
    holdout_rows: int
    holdout_rmse: Number
    asked_holdout_rmse: Number
    holdout_gain: Number  # the MSE of the model asked for, minus this one's
    holdout_gain_std_error: Number  # paired
    holdout_mae: Number
    asked_holdout_mae: Number
    judged_by: Literal["rmse", "mae"]  # mae: the RMSEs are too near to tell apart
    is_clear: bool  # the gain in that error is over two standard errors
    adopted: bool  # as the headline model, whose p-values then come after selection
    ridge_lambda: Annotated[Number, Field(alias="lambda")] = math.nan  # where the suggestion has a penalty
    limits: ExpectedLimits | None = None  # only once adopted

    @property
    def saving(self) -> float:
        """The share that it saves of the error that it was judged by."""
        if self.judged_by == "mae":
            return 1 - self.holdout_mae / self.asked_holdout_mae
        return 1 - self.holdout_rmse / self.asked_holdout_rmse


@dataclass(frozen=True)
class SuggestedEffect:
    """The expected target along one column, with the others at typical values. It is drawn, and not stored."""

    column: str
    levels: tuple[str, ...] | None  # for a category, x is the position in these
    moderator: str | None
    x: Floats
    suggested: dict[float | str | None, Floats]  # by the moderator's value
    asked: Floats
