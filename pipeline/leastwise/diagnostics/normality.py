"""Whether the errors are normal: Shapiro-Wilk or, on large data, Jarque-Bera."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np
lazy from scipy.stats import shapiro

from leastwise.arrays import Floats
from leastwise.diagnostics.context import DiagnosticContext, SkipReason, rescale_residuals
from leastwise.diagnostics.definition import NEEDS_LEVERAGE, Diagnostic, Evidence, grade_effect
from leastwise.diagnostics.policy import get_severity
from leastwise.diagnostics.remedies import propose_transforms
from leastwise.estimators.ols import LinearFit
from leastwise.estimators.residuals import ResidualBatch
from leastwise.results.diagnostics import Check, Remedy
from leastwise.sample.model_matrix import ModelMatrix

MAX_SHAPIRO_ROWS = 5_000
SKEWNESS = (0.5, 1.5)
KURTOSIS = (1.0, 6.0)

Finding = StrEnum("Finding", "NORMAL BY_CHANCE UNCERTAIN SKEWED HEAVY_TAILS COUNTS")


@dataclass(frozen=True)
class NormalityEvidence(Evidence):
    """The residuals' skewness and excess kurtosis, and 1 if the test is Jarque-Bera's."""

    skewness: float
    kurtosis: float
    moment_test: float


@dataclass(frozen=True)
class ResidualPowers:
    """Sums the powers of e / σ, from 0 to 4."""

    sigma: float

    @classmethod
    def from_fit(cls, model_matrix: ModelMatrix, fit: LinearFit) -> Self:
        """Take σ from `fit`."""
        return cls(fit.full_sample.sigma)

    def __call__(self, rows: ResidualBatch) -> Floats:
        scaled = _drop_nan(rescale_residuals(rows)) / self.sigma
        squared = scaled * scaled
        return np.array([len(scaled), scaled.sum(), squared.sum(), squared @ scaled, squared @ squared])


@dataclass(frozen=True)
class NormalityTest:
    """A normality test, with the residuals' third and fourth moments."""

    statistic: float = math.nan
    p_value: float = math.nan
    skewness: float = math.nan
    kurtosis: float = math.nan  # excess


def _drop_nan(values: Floats) -> Floats:
    return values[~np.isnan(values)] if np.isnan(values).any() else values


def measure_normality(context: DiagnosticContext) -> NormalityTest:
    """Return the moments of the residuals, with Shapiro-Wilk's test or, beyond MAX_SHAPIRO_ROWS, Jarque-Bera's."""
    fitted = context.model
    if fitted.solution.is_exact or fitted.row_count < 3:
        return NormalityTest()
    row_count, *powers = context.get_sums(ResidualPowers)
    mean, second, third, fourth = np.array(powers) / row_count
    variance = second - mean**2
    skewness = float((third - 3 * mean * second + 2 * mean**3) / variance**1.5)
    kurtosis = float((fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3)
    if fitted.row_count > MAX_SHAPIRO_ROWS:
        statistic = float(row_count) * (skewness**2 / 6 + kurtosis**2 / 24)
        return NormalityTest(statistic, math.exp(-statistic / 2), skewness, kurtosis)
    if not variance > 1e-20 or row_count < 3:
        return NormalityTest()
    test = shapiro(_drop_nan(rescale_residuals(context.subsample)) / fitted.sigma)
    return NormalityTest(float(test.statistic), float(test.pvalue), skewness, kurtosis)


def check_normality(context: DiagnosticContext) -> Check:
    """Check the residuals' normality.

    The size is the skewness for SKEWED and COUNTS, and otherwise the excess kurtosis.
    """
    test = measure_normality(context)
    if math.isnan(test.p_value) or not context.is_testable:
        return context.skip_check(test.statistic, test.p_value)
    facts = NormalityEvidence(test.skewness, test.kurtosis, float(context.row_count > MAX_SHAPIRO_ROWS)).to_facts()
    if context.target.values:
        reason = SkipReason.TWO_VALUES if context.target.kind == "binary" else SkipReason.FEW_VALUES
        return Check("not_checked", reason, test.statistic, test.p_value, facts=facts)
    by_skew = grade_effect(test.p_value, abs(test.skewness), SKEWNESS, Finding.NORMAL, Finding.SKEWED)
    by_tails = grade_effect(test.p_value, test.kurtosis, KURTOSIS, Finding.NORMAL, Finding.HEAVY_TAILS)
    status, finding = max(by_skew, by_tails, key=lambda g: (get_severity(g.status), g.finding != Finding.NORMAL))
    if finding in (Finding.SKEWED, Finding.HEAVY_TAILS):
        # Skewness implies kurtosis: a gamma distribution's is 1.5 times its squared skewness.
        is_skewed = by_skew.finding == Finding.SKEWED and test.kurtosis < 3 * test.skewness**2 + 1
        finding = Finding.SKEWED if is_skewed else Finding.HEAVY_TAILS
    size = test.skewness if finding == Finding.SKEWED else test.kurtosis
    if finding == Finding.SKEWED and size > 0 and context.target.kind == "count":
        status, finding = "note", Finding.COUNTS
    return Check(status, finding, test.statistic, test.p_value, size, facts=facts)


def propose_remedies(context: DiagnosticContext, check: Check) -> Iterator[Remedy]:
    """Propose transforms of a right-skewed target. Trimming a tail would only hide it, so that is not proposed."""
    yield from propose_transforms(context) if NormalityEvidence(**check.facts).skewness > 0 else ()


CHECK = Diagnostic(check_normality, Finding, NormalityEvidence, NEEDS_LEVERAGE, propose_remedies, ResidualPowers)
