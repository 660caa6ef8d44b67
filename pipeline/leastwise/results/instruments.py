"""The evidence on a model's instruments: the first stage, inference that needs no strength, and their agreement."""

import math
from dataclasses import dataclass

from leastwise.results.number import Number
from leastwise.results.ols import Coefficient


@dataclass(frozen=True)
class Interval:
    """The values from `low` to `high`. An end is undefined where there is no bound."""

    low: Number
    high: Number


@dataclass(frozen=True)
class FirstStageTerm:
    """An instrument's coefficient in the regression of an endogenous column on the instruments and exogenous terms."""

    estimate: Number
    robust_std_error: Number
    robust_p_value: Number


@dataclass(frozen=True)
class FirstStage:
    """How well the instruments predict one endogenous column, beyond what they predict of any others."""

    columns: tuple[str, ...]  # the predictors that its term reads, and no exogenous term does
    coefficients: dict[str, FirstStageTerm]  # by instrument
    partial_r_squared: Number
    f_statistic: Number  # classical; Sanderson and Windmeijer's with several endogenous columns
    robust_f_statistic: Number
    effective_f: Number  # Montiel Olea and Pflueger's
    critical_f: Number  # Below it, a bias above 10% of the worst case cannot be rejected at 5%.
    anderson_rubin: tuple[Interval, ...]  # the confidence set of the column's coefficient, which may be empty
    anderson_rubin_p_value: Number  # of a coefficient of zero

    @property
    def is_bounded(self) -> bool:
        """Whether the Anderson-Rubin set has a limit on both sides."""
        return all(math.isfinite(interval.high - interval.low) for interval in self.anderson_rubin)

    @property
    def is_weak(self) -> bool:
        """Whether the instruments fail the test of strength, so that the Wald interval may be too narrow."""
        return self.effective_f < self.critical_f


@dataclass(frozen=True)
class OverIdentification:
    """The test that all instruments give the same estimates: Hansen's J over its `df`, as an F statistic."""

    df: int
    f_statistic: Number
    p_value: Number


@dataclass(frozen=True)
class InstrumentSummary:
    """The instruments of a two-stage fit, and least squares without them."""

    first_stages: dict[str, FirstStage]  # by endogenous column
    over_identification: OverIdentification | None  # None with only as many instruments as endogenous columns
    least_squares: dict[str, Coefficient]  # the same terms by OLS, with the same covariance

    @property
    def weak_terms(self) -> list[str]:
        """The endogenous columns whose instruments are weak."""
        return [name for name, stage in self.first_stages.items() if stage.is_weak]
