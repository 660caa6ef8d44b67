"""How a finding affects the verdicts and the choice of remedies."""

import math
from dataclasses import dataclass, fields, replace
from typing import Literal

from leastwise.results.diagnostics import CheckStatus, RemedyKind

type Role = Literal["vetoes", "withholds", "decides", "qualifies", "as_problem", "none"]


@dataclass(frozen=True)
class FindingPolicy:
    """The treatment of a finding whose status is "note" or "problem".

    Attributes
    ----------
    predict, interpret : Its role in each verdict. "vetoes" gives No. "decides" gives No as a problem, and With care as
        a note. "qualifies" gives With care, and "as_problem" does so only as a problem. "by_impact" gives With care
        only if a remedy changes the focus estimates. A measured impact moderates the role in `interpret`.
        "withholds" gives Unknown, unless another finding gives No. A fault whose cost the held-out error already
        includes has no role in `predict`.
    invalidates_errors : No significance is claimed, and the impact is ignored.
    biases_errors : The standard errors are wrong as reported, so `interpret` is at best With care.
    is_root_cause : It is listed first, and the impact is ignored.
    is_decisive : It is listed among the findings that decide a verdict.
    is_symptom : Misspecification also causes it. It is listed late, and first tries other checks' remedies.
    is_uncertain, is_borderline : The evidence is weak, or a p-value only just crosses α. It is listed last.
    required_to_predict : If the check is "not_checked", `predict` is Unknown unless it is No.
    remedy_order : Remedies are fitted in this order. If it is finite, they are fitted for uncertain findings too.
    remedy_goal : Selects the criterion that a remedy must meet, in `remedy_evaluation._is_helpful`.
    impact_remedy : The kind of remedy that measures the impact even if it does not help.
    suppresses_remedies : No other check's remedies are fitted.
    """

    predict: Role = "none"
    interpret: Role | Literal["by_impact"] = "by_impact"
    invalidates_errors: bool = False
    biases_errors: bool = False
    is_root_cause: bool = False
    is_decisive: bool = False
    is_symptom: bool = False
    is_uncertain: bool = False
    is_borderline: bool = False
    required_to_predict: bool = False
    remedy_order: float = math.inf
    remedy_goal: Literal["improve_status", "improve_fit", "remove_leak", "recover_rows"] = "improve_status"
    impact_remedy: RemedyKind | None = None
    suppresses_remedies: bool = False

    def apply_override(self, override: FindingPolicy) -> FindingPolicy:
        """Return a copy with those fields of `override` that differ from the class's defaults."""
        changes = {f.name: value for f in fields(self) if (value := getattr(override, f.name)) != f.default}
        return replace(self, **changes)


def get_severity(status: CheckStatus) -> int:
    """Return 2 if `status` is "problem", 1 if it is "note", and otherwise 0."""
    return {"note": 1, "problem": 2}.get(status, 0)
