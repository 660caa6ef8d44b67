"""Checks on the instruments: that they are strong, and that they agree with each other."""

from dataclasses import dataclass
from enum import StrEnum

from leastwise.diagnostics.context import DiagnosticContext
from leastwise.diagnostics.definition import NEEDS_INFERENCE, Diagnostic, Evidence, grade_assumption
from leastwise.results.diagnostics import Check

StrengthFinding = StrEnum("StrengthFinding", "STRONG WEAK UNBOUNDED")
AgreementFinding = StrEnum("AgreementFinding", "AGREE DISAGREE")


@dataclass(frozen=True)
class StrengthEvidence(Evidence):
    """The effective F that strong instruments reach."""

    critical_f: float


def check_strength(context: DiagnosticContext) -> Check | None:
    """Check the weakest first stage. The statistic and size are its effective F.

    It is a problem if an Anderson-Rubin set is unbounded, since no size of the effect can then be ruled out.
    """
    if not (summary := context.evidence.instruments):
        return None
    stages = summary.first_stages
    name = min(stages, key=lambda name: stages[name].effective_f / stages[name].critical_f)
    statistic, facts = stages[name].effective_f, StrengthEvidence(stages[name].critical_f).to_facts()
    if not summary.weak_terms:
        is_tested = statistic >= stages[name].critical_f
        check = Check("ok", StrengthFinding.STRONG, statistic, size=statistic, subjects=(name,), facts=facts)
        return check if is_tested else context.skip_check()
    is_bounded = all(stages[term].is_bounded for term in summary.weak_terms)
    subjects = tuple(dict.fromkeys((name, *summary.weak_terms)))
    finding = StrengthFinding.WEAK if is_bounded else StrengthFinding.UNBOUNDED
    return Check(
        "note" if is_bounded else "problem", finding, statistic, size=statistic, subjects=subjects, facts=facts
    )


def check_agreement(context: DiagnosticContext) -> Check | None:
    """Check the over-identifying restrictions, where there are any. The statistic is their F."""
    if not (test := context.evidence.instruments and context.evidence.instruments.over_identification):
        return None
    if not (status := grade_assumption(test.p_value)):
        return context.skip_check()
    return Check(
        status, AgreementFinding.AGREE if status == "ok" else AgreementFinding.DISAGREE, test.f_statistic, test.p_value
    )


STRENGTH = Diagnostic(check_strength, StrengthFinding, StrengthEvidence, NEEDS_INFERENCE)
AGREEMENT = Diagnostic(check_agreement, AgreementFinding, Evidence, NEEDS_INFERENCE)
