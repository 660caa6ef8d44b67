"""The progress of the iterative solvers, for the figures. It is not stored."""

from dataclasses import dataclass

from leastwise.arrays import Floats


@dataclass(frozen=True)
class AccuracyTrace:
    """A solver's correct digits against its passes over the rows."""

    passes: Floats
    digits: Floats


@dataclass(frozen=True)
class RateTrial:
    """The progress of gradient descent at one learning rate."""

    rate: float
    iterations: Floats
    excess_risk: Floats  # above the minimum, and relative to the target's variance


@dataclass(frozen=True)
class DescentPath:
    """Two coefficients, in the units that descent works in.

    With the others at their best, the risk at b exceeds its minimum by (b - optimum)' curvature (b - optimum).
    """

    terms: tuple[str, str]
    optimum: Floats
    curvature: Floats
    points: Floats  # a row for each iterate


@dataclass(frozen=True)
class SolverTraces:
    """All that the solver figures draw."""

    accuracy: dict[str, AccuracyTrace]  # by solver, on the first objective
    path: DescentPath | None
    rates: dict[str, RateTrial]  # too_small, right and divergent
