"""The declaration of a check, and the grading of effects by significance and size."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from leastwise.diagnostics.context import CheckSummary, DiagnosticContext
from leastwise.diagnostics.policy import FindingPolicy
from leastwise.results.diagnostics import Check, CheckStatus, Remedy
from leastwise.results.estimator import Capability

PROBLEM_ALPHA = 0.002  # for a problem, so that a dozen checks rarely give a false positive
NOTE_ALPHA = 0.02  # for a note
ASSUMPTION_ALPHA = 0.05
NEEDS_INFERENCE = frozenset({Capability.INFERENCE})
NEEDS_LEAST_SQUARES = NEEDS_INFERENCE | {Capability.LEAST_SQUARES}
NEEDS_REFITS = NEEDS_INFERENCE | {Capability.REFITS}
NEEDS_LEVERAGE = NEEDS_INFERENCE | {Capability.LEVERAGE}

Inconclusive = StrEnum("Inconclusive", "BY_CHANCE UNCERTAIN")  # findings of any check that calls `grade_effect`


@dataclass(frozen=True)
class Evidence:
    """Base of the typed records that hold a check's numbers beyond its statistic, p-value and size."""

    def to_facts(self) -> dict[str, float]:
        """Return the fields that are not None, as `Check.facts` stores them."""
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class Diagnostic:
    """The declaration of a check, which its module exports and `registry.CHECKS` lists.

    Attributes
    ----------
    run : Runs the check. It returns None where the check does not apply to the design.
    findings, evidence : The enum of its findings, and the record of its `facts`.
    requires : The capabilities that the fitted model must have.
    propose_remedies : Yields the remedies to fit, the most promising first.
    summary : Its summary of the residual pass, if it reads every row.
    override_policy : Returns the policy fields that depend on the fit or on the result, beyond its finding.
    """

    run: Callable[[DiagnosticContext], Check | None]
    findings: type[StrEnum]
    evidence: type[Evidence]
    requires: frozenset[Capability]
    propose_remedies: Callable[[DiagnosticContext, Check], Iterable[Remedy]] | None = None
    summary: type[CheckSummary[Any]] | None = None
    override_policy: Callable[[DiagnosticContext, Check], FindingPolicy] | None = None


class Grade(NamedTuple):
    """A status and the finding behind it."""

    status: CheckStatus
    finding: str


def grade_effect(
    p_value: float, size: float, thresholds: tuple[float, float], negligible: StrEnum, detected: StrEnum
) -> Grade:
    """Grade an effect by `p_value` and `size`. `thresholds` are the minimum sizes for a note and for a problem.

    The finding is `negligible` under the first and `detected` if significant. Otherwise it is `Inconclusive`.
    """
    if not size >= thresholds[0]:
        return Grade("ok", negligible)
    if p_value < NOTE_ALPHA:
        return Grade("problem" if p_value < PROBLEM_ALPHA and size >= thresholds[1] else "note", detected)
    return Grade("note", Inconclusive.UNCERTAIN) if size >= thresholds[1] else Grade("ok", Inconclusive.BY_CHANCE)


def grade_assumption(p_value: float) -> CheckStatus | None:
    """Grade the `p_value` of a test of an assumption that the whole answer rests on, or return None if it is NaN.

    Such a test has no scale on which a violation is small, and is given its conventional level.
    """
    if math.isnan(p_value):
        return None
    return "problem" if p_value < PROBLEM_ALPHA else "note" if p_value < ASSUMPTION_ALPHA else "ok"
