"""Selectors for the fits with other losses."""

import math
from collections.abc import Collection

from leastwise.report.message import Message, select_all, select_first
from leastwise.results.other_fits import LossComparison, LossName, MarginalEffect
from leastwise.results.results import Results


def select_motivation(losses: Collection[LossName]) -> Message | None:
    """Return the reason why `losses` were fitted."""
    conditions = {"binary_target": "logit" in losses, "count_target": "poisson" in losses, "outliers": True}
    return select_first("other_fits", conditions)


def select_conclusion(loss: LossName, results: Results) -> Message:
    """Return how the effects under `loss` compare with least squares: by size alone if the errors are untrusted."""
    fit = results.loss_rivals[loss]
    subject = "conclusion" if results.summary.errors_trusted else "estimate"
    comparison = f"different_{subject}" if fit.changed else f"same_{subject}" if fit.effects else "no_effects"
    key = comparison if fit.outcome == "converged" else fit.outcome
    key = f"{key}_in_part" if key.startswith("same") and fit.omitted_effects else key
    return Message(f"other_fits.{key}", method=Message("other_fits.method_name", name=loss), fit=fit)


def select_change_label(effect: MarginalEffect) -> Message:
    """Return the label of the change in `effect`. Without a p-value, only its size was compared."""
    is_untested = effect.change == "none" and math.isnan(effect.p_value)
    return Message("other_fits.change_label", kind="similar" if is_untested else effect.change)


def select_holdout_loss(loss: LossName, fit: LossComparison) -> list[Message]:
    """Return the sentences that compare the hold-out `loss` of `fit` with that of least squares."""
    conditions = {"holdout_loss": fit.predicts != "unknown", "within_noise": fit.predicts in ("alike", "uncertain")}
    return select_all("other_fits", conditions, loss=loss, fit=fit)
