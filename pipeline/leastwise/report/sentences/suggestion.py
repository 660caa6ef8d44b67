"""Selectors for the model search."""

import math
from collections.abc import Iterator

from leastwise.report.message import Message, select_all
from leastwise.report.view import View
from leastwise.results.results import Results
from leastwise.results.suggestion import MIN_SAVING, Suggestion

MAX_REDUCTION_WITH_EXTRA_DIGIT = 0.05  # Errors this close need four digits to differ.
REFINEMENT_ORDER = ("log_target", "sqrt_target", "log", "sqrt", "curve", "interaction")


def select_outcome(results: Results) -> list[Message]:
    """Return the suggested model's hold-out error, or else that of the best next step, or why there is none."""
    if not (suggestion := results.suggestion):
        return [_select_best_remedy(results) or Message("suggestion.no_suggestion")]
    is_mae = suggestion.judged_by == "mae"
    gain = "mae_gain" if is_mae else "adopted_rmse_gain" if suggestion.adopted else "rmse_gain"
    conditions = {"adopted": is_mae and suggestion.adopted, gain: True, "uncertain_gain": not suggestion.is_clear}
    digits = 3 if suggestion.saving > MAX_REDUCTION_WITH_EXTRA_DIGIT else 4
    own = Message("suggestion.error", value=suggestion.holdout_rmse, digits=digits)
    asked = Message("suggestion.error", value=suggestion.asked_holdout_rmse, digits=digits)
    saving = Message("suggestion.reduction", fraction=suggestion.saving)
    return select_all("suggestion", conditions, own=own, asked=asked, saving=saving)


def _select_best_remedy(results: Results) -> Message | None:
    """Return the sentence on the next step whose model saves the most held-out RMSE, if any saves `MIN_SAVING`."""
    remedies = {name: check.remedy for name, check in results.checks.items() if check.remedy}
    outcomes = {name: r.outcome for name, r in remedies.items() if r.outcome and r.kind != "exclude"}
    better = {name: outcome for name, outcome in outcomes.items() if outcome.saving >= MIN_SAVING}
    best = max(better, key=lambda name: better[name].saving, default=None)
    return Message("suggestion.better_remedy", name=best, outcome=better[best]) if best else None


def select_notice(view: View, medium: str) -> list[Message]:
    """Return the notice at the top of page one. It is empty unless a model is suggested or --improve is set."""
    suggestion = view.results.suggestion
    if not (suggestion or (view.results.search and view.settings.improve)):
        return []
    is_adopted = suggestion and suggestion.adopted
    key = "selection_caveat" if is_adopted else "improve_hint" if suggestion else "requested_model_kept"
    return select_outcome(view.results) + select_all("suggestion", {key: key != "improve_hint" or medium == "terminal"})


def select_refinements(suggestion: Suggestion) -> Iterator[Message]:
    """Yield a clause for each kind of difference between `suggestion` and the requested model."""
    for kind in REFINEMENT_ORDER:
        variable_count = 2 if kind == "interaction" else 1
        if terms := [change.subjects[:variable_count] for change in suggestion.refinements if change.kind == kind]:
            yield Message("suggestion.refinement", kind=kind, terms=terms)
    if math.isfinite(suggestion.ridge_lambda):
        yield Message("suggestion.penalty", suggestion=suggestion)


def select_usage(suggestion: Suggestion) -> list[Message]:
    """Return how to adopt `suggestion` or, once it is adopted, what that implies."""
    has_penalty = math.isfinite(suggestion.ridge_lambda)
    adopted = {"selection_caveat": True, "penalized_predictions": has_penalty, "prediction_limits": suggestion.limits}
    proposed = {"usage_with_penalty" if has_penalty else "usage": True}
    return select_all("suggestion", adopted if suggestion.adopted else proposed, suggestion=suggestion)


def select_unconfirmed(results: Results) -> Message | None:
    """Return the sentence on a model that won only on the training rows, unless it is the reported model."""
    model = results.search.unconfirmed if results.search else None
    return Message("suggestion.unconfirmed", model=model) if model and model.formula != results.model.formula else None
