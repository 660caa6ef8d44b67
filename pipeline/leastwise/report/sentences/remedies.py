"""Selectors for the measured effect of a remedy."""

import math
from collections.abc import Iterator

from leastwise.report.message import Message
from leastwise.report.numbers import format_fixed, format_number, format_percent
from leastwise.report.view import View
from leastwise.results.diagnostics import Check, Outcome, Revision

MAX_EXPONENT = 700  # prevents overflow


def _format_difference(view: View, value: float) -> str:
    """Format the difference `value` in the response: in percent of the target, if the response is its logarithm."""
    if not math.isfinite(base := view.results.model.log_base):
        return format_number(value)
    fraction = math.expm1(min(value * math.log(base), MAX_EXPONENT))
    return format_percent(fraction, 1 if abs(fraction) >= 0.01 else 2)


def select_condition(name: str, check: Check) -> Message:
    """Return the phrase that says which change of the model or of the rows gave the revision of the check `name`."""
    if remedy := check.revised_by:
        return Message("remedies.condition", kind=remedy.kind, columns=remedy.columns)
    kind = "exclude" if name == "influence" else "file_order" if check.finding == "in_file_order" else "unrecorded"
    return Message("remedies.condition", kind=kind, columns=())


def select_revision(view: View, revision: Revision, condition: Message | None = None) -> Iterator[Message]:
    """Yield the sentences on how the estimate in `revision` changes, as far as the printed digits show it.

    With `condition`, they are page one's, which begin with that phrase.
    """
    before, after = _format_difference(view, revision.before), _format_difference(view, revision.after)
    shift = format_fixed(abs(revision.shift), 1)
    if revision.impact != "holds":
        key = "estimate_stays" if before == after else "estimate_moves"
    elif (shift == "0.0" or before == after) and revision.conclusion == "none":
        key = "unchanged"
    else:
        key = "insignificant" if not revision.clear else "borderline" if revision.borderline else "holds"
    difference = (
        "difference"
        if view.is_target_column or math.isfinite(view.results.model.log_base)
        else "transformed_difference"
    )
    kind = "interaction" if revision.changes[1:] else difference
    what = Message(f"remedies.{kind}", steps=revision.changes)
    values = {"what": what, "steps": revision.changes, "before": before, "after": after, "shift": shift}
    yield Message(f"{'verdicts' if condition else 'remedies'}.{key}", condition=condition, **values)
    is_reported = revision.impact != "holds" and view.results.summary.errors_trusted
    if is_reported and revision.conclusion in ("gains_significance", "loses_significance"):
        yield Message(f"remedies.{revision.conclusion}")
    if is_reported and revision.borderline:
        yield Message("remedies.narrowly")


def select_outcome(view: View, outcome: Outcome) -> Iterator[Message]:
    """Yield the sentences on the rows that a remedy gains, and on its hold-out RMSE, from its `outcome`."""
    if outcome.rows_after > outcome.rows_before:
        key = "more_sampled_rows" if outcome.sampled else "more_rows"
        yield Message(f"remedies.{key}", outcome=outcome, gain=outcome.rows_after / outcome.rows_before - 1)
    if math.isfinite(outcome.holdout_rmse_after):
        scale = "plain" if view.is_target_column else "transformed"
        before = "≈ 0" if view.results.ols.perfect_fit else format_number(outcome.holdout_rmse_before)
        variant = "fewer_rows" if outcome.rows_after < outcome.rows_before else scale
        yield Message("remedies.rmse", variant=variant, before=before, rmse=outcome.holdout_rmse_after)


def select_failure(name: str, check: Check) -> Message:
    """Return the sentence on the remedies that were fitted for `check`, none of which is advised."""
    if check.revision and name != "influence":  # Its revision comes from the refit, and not from a remedy.
        kind = check.revised_by.kind if check.revised_by else check.finding
        return Message("remedies.impact_only", kind=kind, check=check)
    return Message("remedies.drop_failed" if name == "collinearity" else "remedies.all_failed", check=check)
