"""Whether the units that adopt a treatment followed the other units' trend before they did."""

from dataclasses import dataclass
from enum import StrEnum

from leastwise.diagnostics.context import DiagnosticContext
from leastwise.diagnostics.definition import NEEDS_INFERENCE, Diagnostic, Evidence, grade_assumption
from leastwise.results.diagnostics import Check

Finding = StrEnum("Finding", "PARALLEL DIVERGING UNTESTED")


@dataclass(frozen=True)
class PretrendEvidence(Evidence):
    """The `count` of periods before the start that were tested."""

    count: int


def check_pretrends(context: DiagnosticContext) -> Check | None:
    """Check the joint test of the placebo effects, where a treatment has any. A staggered one should."""
    if not (effect := context.evidence.treatment_effect):
        return None
    if not (status := grade_assumption(effect.pretrend_p_value)):
        return Check("note", Finding.UNTESTED, subjects=effect.columns) if effect.is_staggered else None
    finding, facts = (
        Finding.PARALLEL if status == "ok" else Finding.DIVERGING,
        PretrendEvidence(effect.pretrend_periods),
    )
    return Check(status, finding, p_value=effect.pretrend_p_value, subjects=effect.columns, facts=facts.to_facts())


CHECK = Diagnostic(check_pretrends, Finding, PretrendEvidence, NEEDS_INFERENCE)
