"""The coverage of prediction intervals on held-out rows, overall and in each fifth of the predictions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from scipy import special

from leastwise.diagnostics.context import DiagnosticContext, SkipReason, cache_in_context
from leastwise.diagnostics.definition import NEEDS_LEVERAGE, NOTE_ALPHA, Diagnostic, Evidence, grade_effect
from leastwise.diagnostics.remedies import propose_transforms
from leastwise.prediction.calibration import Calibrator
from leastwise.results.diagnostics import Check, Remedy
from leastwise.results.risk import FifthCoverage

SHORTFALLS = (0.02, 0.05)  # from the nominal coverage, for a note and for a problem
FIFTH_SHORTFALLS = (0.07, 0.15)
MIN_ROWS, MIN_ROWS_BY_FIFTH = 10, 25  # held out
ROWS_PER_DF = 1.5  # A normal interval's coverage varies as a proportion of this many rows for each df of its s.

Finding = StrEnum("Finding", "COVERS BY_CHANCE UNCERTAIN TOO_NARROW TOO_WIDE UNEVEN")


@dataclass(frozen=True)
class CoverageEvidence(Evidence):
    """The count of held-out `rows`, and the fifth of the predictions, from 1 to 5, that has the lowest coverage."""

    rows: int
    worst_fifth: int | None = None
    worst_coverage: float | None = None


class Coverage(NamedTuple):
    """The counts of held-out rows and of those inside their interval, and the design effect of the latter."""

    row_count: int = 0
    covered_count: int = 0
    fifths: tuple[FifthCoverage, ...] = ()
    design_effect: float = 1.0

    @property
    def rate(self) -> float:
        """The fraction of rows that are covered, or NaN without rows."""
        return self.covered_count / self.row_count if self.row_count else math.nan


@cache_in_context
def measure_coverage(context: DiagnosticContext) -> Coverage:
    """Score the subsample's held-out rows with the run's intervals, fitted and calibrated on the training rows."""
    if not (context.fit.factors.holdout.row_count and context.fit.training.sigma > 0):
        return Coverage()
    calibrator = Calibrator(context.model_matrix, context.fit, is_training=True)
    is_covered = calibrator.score_holdout(is_classical=context.settings.intervals == "classical")
    parts = np.array_split(is_covered, 5) if len(is_covered) >= MIN_ROWS_BY_FIFTH else []
    fifths = tuple(FifthCoverage(len(part), int(part.sum())) for part in parts)
    return Coverage(len(is_covered), int(is_covered.sum()), fifths, calibrator.miss_design_effect)


def check_coverage(context: DiagnosticContext) -> Check:
    """Check the prediction intervals. The statistic and size are the fraction of held-out rows inside them."""
    if context.solution.is_exact:
        return context.skip_check()
    coverage, level = measure_coverage(context), context.model.confidence
    rate, row_count = coverage.rate, coverage.row_count
    if context.target.kind == "binary":
        return Check("not_checked", SkipReason.TWO_VALUES, rate)
    if row_count < MIN_ROWS:
        reason = SkipReason.TOO_FEW_ROWS if row_count or context.settings.test_size else SkipReason.NO_HOLDOUT
        return Check("not_checked", reason, rate)
    df = max(1, context.fit.training.df)
    p_narrow, p_wide = _test_misses(row_count, coverage.covered_count, level, df, coverage.design_effect)
    status, finding = grade_effect(p_narrow, level - rate, SHORTFALLS, Finding.COVERS, Finding.TOO_NARROW)
    if finding == Finding.UNCERTAIN and level - rate < 3 * SHORTFALLS[1]:  # common in a few dozen rows
        status, finding = "ok", Finding.BY_CHANCE
    if p_wide < NOTE_ALPHA and 1 - rate <= 0.3 * (1 - level):
        status, finding = "note", Finding.TOO_WIDE
    p_value, evidence = min(1.0, 2 * min(p_narrow, p_wide)), CoverageEvidence(row_count)
    if coverage.fifths:
        index, worst = min(enumerate(coverage.fifths, 1), key=lambda item: item[1].rate)
        evidence = CoverageEvidence(row_count, index, worst.rate)
        p_worst = 5 * _test_misses(worst.rows, worst.covered, level, df / 5, coverage.design_effect)[0]  # Bonferroni
        grade = grade_effect(p_worst, level - worst.rate, FIFTH_SHORTFALLS, Finding.COVERS, Finding.UNEVEN)
        if grade.finding == Finding.UNEVEN and finding != Finding.TOO_NARROW:
            (status, finding), p_value = grade, p_worst
    return Check(status, finding, rate, p_value, rate, facts=evidence.to_facts())


def _test_misses(
    row_count: int, covered_count: int, level: float, df: float, design_effect: float
) -> tuple[float, float]:
    """Return the probabilities of at most and of at least `covered_count` of `row_count` rows, at coverage `level`.

    The intervals share a scale estimated on `df`, and the rows have a `design_effect`, so the count is beta-binomial.
    """
    concentration = 1 / (design_effect / (ROWS_PER_DF * df) + (design_effect - 1) / row_count)
    a, b, k = level * concentration, (1 - level) * concentration, np.arange(row_count + 1)
    mass = special.softmax(special.betaln(k + a, row_count - k + b) - special.betaln(k + 1, row_count - k + 1))
    return float(mass[: covered_count + 1].sum()), float(mass[covered_count:].sum())


def propose_log_target(context: DiagnosticContext, check: Check) -> Iterator[Remedy]:
    """Propose a log target."""
    return propose_transforms(context, logs_only=True)


CHECK = Diagnostic(check_coverage, Finding, CoverageEvidence, NEEDS_LEVERAGE, propose_log_target)
