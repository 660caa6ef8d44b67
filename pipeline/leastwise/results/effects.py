"""Estimates of linear combinations of the coefficients, and tests of whole terms."""

from dataclasses import dataclass

from leastwise.results.number import Number


@dataclass(frozen=True)
class Contrast:
    """The plain fields are classical, as for a coefficient."""

    estimate: Number
    std_error: Number
    p_value: Number
    ci_low: Number
    ci_high: Number
    robust_std_error: Number
    robust_p_value: Number
    robust_ci_low: Number
    robust_ci_high: Number


@dataclass(frozen=True)
class TermTest:
    """The Type II test of a term: given every other term that does not contain it."""

    df: int
    f: Number
    p_value: Number
    robust_f: Number
    robust_p_value: Number
