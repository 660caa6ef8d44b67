"""Selectors for the sections on diagnostics and influential rows."""

import math

from leastwise.report.message import Message, select_all, select_first
from leastwise.report.view import View


def select_advice(view: View, name: str, advice: str) -> Message | None:
    """Return the remedy of the check `name`, or else its failed remedies and `advice`. A shared remedy appears once."""
    checks, check = view.results.checks, view.results.checks[name]
    if check.remedy:
        with_remedy = (other for other in view.checks_by_severity if checks[other].remedy)
        first = next(other for other in with_remedy if checks[other].next_step == check.next_step)
        return Message("diagnostics.remedy" if first == name else "diagnostics.shared_remedy", name=name, first=first)
    if advice:
        has_attempts = check.remedies_tried or (check.finding == "in_file_order" and check.revision)
        return Message("diagnostics.failed_remedies" if has_attempts else "diagnostics.advice_only", name=name)
    has_attempts = (check.remedies_tried and check.finding != "uncertain") or (check.revision and name != "influence")
    return Message("diagnostics.failed_remedies", name=name) if has_attempts else None


def _is_tested(view: View, term: str) -> bool:
    """Return whether the coefficient `term` has a p-value that can be trusted, both before and after the refit."""
    results, refit = view.results, view.results.influence.refit
    after = refit.coefficients[term].robust_p_value if refit else math.nan
    return results.summary.errors_trusted and math.isfinite(results.ols.coefficients[term].robust_p_value + after)


def select_refit_conclusion(view: View) -> list[Message]:
    """Return whether a conclusion changes in the refit without the influential rows, and how many had no test."""
    check, terms = view.results.checks["influence"], view.refit_terms
    untested_count = sum(not _is_tested(view, term) for term in terms)
    is_stable = check.finding == "stable" and view.predictors and untested_count < len(terms)
    conditions = {
        "changed_conclusion": check.finding in ("changes_conclusions", "borderline"),
        "stable_conclusions": is_stable,
        "untested_terms": untested_count,
    }
    return select_all("diagnostics", conditions, check=check, count=untested_count)


def select_term_change(view: View, term: str, change: str) -> Message | None:
    """Return the label of the `change` of `term` in the refit. Without a test, only a change of sign has one."""
    is_known = _is_tested(view, term) or change == "changes_sign"
    conditions = {"unknown_change": not is_known, "no_change": change == "none", "term_change": True}
    return select_first("diagnostics", conditions, change=change)
