"""The two verdicts: whether the model can predict, and whether the focus estimates can be interpreted."""

from collections.abc import Callable, Mapping
from typing import Literal

from leastwise.diagnostics.context import DiagnosticContext
from leastwise.diagnostics.policy import FindingPolicy, get_severity
from leastwise.diagnostics.registry import CHECKS
from leastwise.results.diagnostics import Check, Verdict, Verdicts

# One check's contribution to a verdict. "withstood" is a fault that does not change the focus estimates.
type Vote = Literal["no", "with_care", "withstood"] | None
VOTES = ("no", "with_care", "withstood")


def compute_verdicts(context: DiagnosticContext, checks: Mapping[str, Check]) -> Verdicts:
    """Return the verdicts on the model in `context`, from its `checks` and their policies in `CHECKS`."""
    policies = {name: CHECKS[name].resolve_policy(context, check) for name, check in checks.items()}
    return reduce_verdicts(checks, policies, is_exact_fit=context.solution.is_exact)


def reduce_verdicts(
    checks: Mapping[str, Check], policies: Mapping[str, FindingPolicy], *, is_exact_fit: bool
) -> Verdicts:
    """Reduce `checks` to verdicts under their `policies`. Each answer is the worst vote of a note or a problem.

    Checks of equal rank keep their order. With `is_exact_fit`, no standard error is trusted.
    """
    raised = [name for name, check in checks.items() if get_severity(check.status)]
    raised.sort(key=lambda name: _rank_check(checks[name], policies[name]))

    def count_votes(get_vote: Callable[[Check, FindingPolicy], Vote]) -> Verdict:
        votes = {name: get_vote(checks[name], policies[name]) for name in raised}
        no, with_care, withstood = (tuple(name for name in raised if votes[name] == vote) for vote in VOTES)
        return Verdict("no" if no else "with_care" if with_care else "yes", no + with_care, withstood)

    predict = count_votes(lambda check, policy: _get_role_vote(check, policy.predict))
    interpret = count_votes(_get_interpretation_vote)
    skipped = [name for name in checks if policies[name].required_to_predict and checks[name].status == "not_checked"]
    undecided = (*skipped, *(name for name in raised if policies[name].predict == "withholds"))
    if undecided and predict.answer != "no":
        predict = Verdict("unknown", (*undecided, *predict.checks))
    if is_exact_fit and interpret.answer != "no":
        interpret = Verdict("unknown", interpret.checks)
    return Verdicts(predict, interpret, not (is_exact_fit or any(policies[name].invalidates_errors for name in raised)))


def _get_role_vote(check: Check, role: str) -> Vote:
    """Return the vote that `role` gives at the status of `check`, before any impact is considered."""
    is_problem = check.status == "problem"
    if role == "vetoes" or (role == "decides" and is_problem):
        return "no"
    return "with_care" if role in ("decides", "qualifies") or (role == "as_problem" and is_problem) else None


def _get_interpretation_vote(check: Check, policy: FindingPolicy) -> Vote:
    """Moderate the role's vote by `check.impact`, the effect of a remedy on the focus estimates, if it was measured."""
    vote = _get_role_vote(check, policy.interpret)
    if policy.interpret == "vetoes" or policy.is_root_cause or policy.invalidates_errors:
        return vote or "with_care"
    if policy.interpret == "none":
        return None
    if vote == "no" and check.impact in (None, "overturns"):
        return "no"
    if policy.biases_errors:
        return "with_care"
    if check.impact in ("holds", "elsewhere"):
        return "withstood" if vote else None
    return "with_care" if vote or (check.impact and check.revision) else None


def _rank_check(check: Check, policy: FindingPolicy) -> tuple[int, ...]:
    """Return the sort key of `check` within a verdict. The report's first page states only the first check."""
    is_decisive = policy.is_decisive or policy.invalidates_errors
    is_decisive |= policy.predict in ("decides", "vetoes") or policy.interpret == "vetoes"
    is_tentative, is_stable = policy.is_uncertain or policy.is_borderline, check.impact != "overturns"
    severity = get_severity(check.status)
    return not policy.is_root_cause, is_tentative, not is_decisive, policy.is_symptom, is_stable, -severity
