"""The headline model's terms, fitted with another penalty or another loss."""

import math
from dataclasses import dataclass
from typing import Literal

from leastwise.results.number import Number

LossName = Literal["median", "huber", "logit", "poisson"]


@dataclass(frozen=True)
class PenaltyComparison:
    """It minimises MSE / 2 + α (ρ‖w‖₁ + (1 - ρ)‖w‖² / 2), with the columns and the target standardised."""

    alpha: Number
    l1_ratio: Number  # ρ
    converged: bool
    coefficients: dict[str, Number]  # on all rows, in the data's units
    holdout_mse: Number  # of the fit on the training rows

    @property
    def dropped(self) -> list[str]:
        """The terms whose coefficients are exactly zero."""
        return [term for term, estimate in self.coefficients.items() if not estimate]

    @property
    def kept(self) -> int:
        """The number of coefficients that are not zero."""
        return len(self.coefficients) - len(self.dropped)

    @property
    def holdout_rmse(self) -> float:
        """The root of `holdout_mse`."""
        return math.sqrt(self.holdout_mse)


@dataclass(frozen=True)
class MarginalEffect:
    """The mean, over the rows, of the slope along a column or of the difference between two of its values."""

    column: str
    start: float | str | None  # None for a slope
    end: float | str | None
    estimate: Number
    std_error: Number
    p_value: Number
    least_squares: Number
    least_squares_std_error: Number
    least_squares_p_value: Number
    change: Literal["none", "size", "significance", "sign"]


@dataclass(frozen=True)
class LossComparison:
    """A fit by another loss, beside least squares on the same rows. It has numbers only if it converged."""

    outcome: Literal["converged", "not_converged", "separated"]
    rows: int
    sampled: bool
    effects: tuple[MarginalEffect, ...] = ()  # those that changed first
    holdout_loss: Number = math.nan  # the loss that it minimises, from its fit on the training rows
    least_squares_holdout_loss: Number = math.nan
    predicts: Literal["better", "worse", "alike", "uncertain", "unknown"] = "unknown"
    omitted_effects: int = 0  # that have no standard error, or are beyond the limit on their number

    @property
    def changed(self) -> list[MarginalEffect]:
        """The effects whose size, significance or sign differs from that of least squares."""
        return [effect for effect in self.effects if effect.change != "none"]
