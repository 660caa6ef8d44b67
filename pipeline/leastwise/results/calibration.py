"""What calibrated intervals need beyond the model: the distribution and dependence of its errors."""

import math
from dataclasses import dataclass, field

from leastwise.results.number import Number


@dataclass(frozen=True)
class ErrorCurve:
    """One variable's terms of an `ErrorModel`. Each is linear between the `knots`, and constant beyond them."""

    knots: tuple[Number, ...]
    bias: tuple[Number, ...]
    log_scale: tuple[Number, ...]


@dataclass(frozen=True)
class ErrorModel:
    """An error is Σ bias + exp(Σ log_scale) · √(h + 1/w) · u, in the response's units, for a standardized error u."""

    curves: dict[str, ErrorCurve]  # by design column, or "(prediction)" or "(log weight)"
    low: Number  # the quantiles of u that bound an interval at the run's level
    high: Number
    sd: Number  # the root mean square of u


@dataclass(frozen=True)
class ClusterCorrelation:
    """The dependence between the errors of rows that share a cluster."""

    correlation: Number  # the mean over all pairs
    serial_correlation: Number  # of successive rows, about their cluster's mean
    size: Number  # the mean over rows of their cluster's row count


@dataclass(frozen=True)
class Calibration:
    """The stored part of calibrated intervals."""

    errors: ErrorModel | None  # None for an exact fit
    # The reported covariance over s², in the coordinates z R⁻¹ of `Model`: each row from the diagonal on.
    covariance: tuple[tuple[Number, ...], ...]
    minimum: Number = math.nan  # of the values that the response can take, if it has one
    maximum: Number = math.nan
    clusters: dict[str, ClusterCorrelation] = field(default_factory=dict)  # by cluster column
    # By absorbed column: the variance of a level's mean error, over s² / n for its n rows.
    design_effects: dict[str, Number] = field(default_factory=dict)
    # Orthonormal axes, in the coordinates of `covariance`, that few clusters determine, and their degrees of freedom.
    concentrated_axes: tuple[tuple[Number, ...], ...] = ()
    concentrated_df: tuple[Number, ...] = ()
