"""Selectors for the comparison of ridge with least squares."""

import math

from leastwise.report.message import Message, select_all
from leastwise.report.numbers import format_percent
from leastwise.report.view import View

MAX_FRACTION_WITH_DECIMAL = 0.1


def _format_change(change: float) -> str:
    return format_percent(abs(change), 1 if abs(change) < MAX_FRACTION_WITH_DECIMAL else 0)


def select_headline(view: View) -> list[Message]:
    """Return whether ridge predicts better. The sentences are for page one, so they name no λ."""
    ridge, finding = view.ridge, view.ridge.finding
    direction = "gain" if ridge.holdout.rmse_change < 0 else "loss"
    variants = {name: f"{name}_{direction}" for name in ("small", "unsettled")}
    variants["untested"] = "small_holdout" if view.results.risk.split.holdout_rows else "no_holdout"
    is_advised = finding == "far_better" and not ridge.is_no_better_than_mean
    conditions = {"finding": True, "no_better_than_mean": ridge.is_no_better_than_mean, "recommendation": is_advised}
    mses = ridge.cross_validated if finding == "far_better_in_cv" else ridge.holdout
    size = _format_change(ridge.holdout.rmse_change)
    return select_all("ridge", conditions, name=variants.get(finding, finding), size=size, rmses=mses.rmses)


def select_tradeoff(view: View) -> list[Message]:
    """Return the penalty's cost on the fitted rows and its effect in cross-validation, then the headline."""
    ridge, cv = view.ridge, view.ridge.cross_validated
    cv_key = "cv_gain" if cv.rmse_change < 0 else "cv_loss"
    cv_costs = {cv_key: math.isfinite(cv.rmse_change), "cv_underdetermined": ridge.is_ols_underdetermined}
    costs = {"effective_df": True, "training_cost": True, **cv_costs}
    advice = {"command": not ridge.is_no_better_than_mean, "confirmed_by_cv": view.results.summary.ridge != "helped"}
    sizes = {"training_size": _format_change(ridge.fitted.mse_change), "cv_size": _format_change(cv.mse_change)}
    messages = select_all("ridge", costs if ridge.has_two_fits else {}, **sizes) + select_headline(view)
    return messages + select_all("ridge", advice if ridge.finding == "far_better" else {})
