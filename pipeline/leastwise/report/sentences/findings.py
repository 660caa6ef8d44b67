"""Selectors for the wording of checks.

A check's macro in findings.html maps each finding to its sentences. Where a number or the design also selects a
sentence, a function in `VARIANT_SELECTORS` supplies that choice as a parameter. Other checks need no selector.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from leastwise.report.message import Message
from leastwise.report.sentences.prediction import select_amount
from leastwise.report.view import View
from leastwise.results.diagnostics import Check

type Variants = dict[str, Any]

P_VALUE_LABELS = frozendict(beats_mean="f_test_p", curvature="adjusted_p", codes="adjusted_p", segments="adjusted_p")


def _select_serial_correlation(view: View, check: Check) -> Variants:
    robust, has_time = view.results.ols.robust, view.results.model.time
    order = "periods" if check.facts.get("tied") else "time" if has_time else "file"
    counts = {"clusters": robust.clusters, "blocks": robust.time_blocks, "lags": robust.lags}
    covered = [name for name, count in counts.items() if count is not None]
    return {"order": order, "covariance": "_".join(covered) or "independent"}


def _select_unequal_variance(view: View, check: Check) -> Variants:
    without_robust, with_robust = (
        ("intervals", "both") if view.results.has_calibrated_intervals else ("neither", "errors")
    )
    allowance = without_robust if view.results.ols.robust.is_classical else with_robust
    return {"has_ratio": check.size < 1000, "allowance": allowance}


def _select_normality(view: View, check: Check) -> Variants:
    is_cautious = check.facts.get("kurtosis", 0) <= -1 and not view.results.has_calibrated_intervals
    return {"is_right": check.size > 0, "is_light": is_cautious}


def _select_influence(view: View, check: Check) -> Variants:
    stability = "conclusions" if check.size < 1 or not view.predictors else "conclusions_and_sizes"
    is_measured = check.rows and math.isfinite(check.size)
    return {"is_measured": is_measured, "stability": stability if view.results.summary.errors_trusted else "untested"}


def _select_clusters(view: View, check: Check) -> Variants:
    robust = view.results.ols.robust
    design = "blocks" if not robust.clusters else "named" if view.results.settings.get("cluster") else "units"
    return {"design": design}


def _select_overfitting(view: View, check: Check) -> Variants:
    risk = view.results.risk
    estimate = "latest" if risk.split.kind == "time" else "loocv" if math.isfinite(risk.loocv_mse) else "cv"
    return {"estimate": estimate, "is_worse": check.size > 1}


def _select_gain(view: View, check: Check) -> Variants:
    risk = view.results.risk
    is_latest = risk.split.kind == "time" and risk.split.holdout_rows
    is_available = {"latest": is_latest, "loocv": math.isfinite(risk.loocv_mse), "cv": math.isfinite(risk.cv_mse)}
    estimate = next(filter(is_available.get, is_available), "holdout")
    holdout_gain, cv_gain = check.facts.get("holdout_gain", 0), check.facts.get("cv_gain", 0)
    gains = {"gain": check.size, "holdout_gain": holdout_gain, "cv_gain": cv_gain}
    texts = {name: Message("findings.gain" if x > 0 else "findings.no_gain", fraction=x) for name, x in gains.items()}
    return {"estimate": estimate, "shows_saving": view.estimates[0].has_gain, **texts}


def _select_worst_segment(view: View, check: Check) -> Variants:
    if not (facts := check.facts).get("failed"):
        return {"worst": "", "other_count": 0}
    low, high = (check.subjects[1],) * 2 if check.subjects[1:] else (facts.get("low"), facts.get("high"))
    bounds = "equal" if low == high else "below" if low is None else "above" if high is None else "between"
    where = Message(f"findings.segment_{bounds}", check=check, low=low, high=high)
    if check.finding == "biased":
        key, size = "too_low" if facts["bias"] > 0 else "too_high", select_amount(abs(facts["bias"]))
    else:
        key = "imprecise"
        size = select_amount(facts["median_error"], facts.get("median_relative_error", math.nan))
    return {
        "worst": Message(f"findings.segment_{key}", where=where, size=size),
        "other_count": int(facts["failed"]) - 1,
    }


VARIANT_SELECTORS: frozendict[str, Callable[[View, Check], Variants]] = frozendict(
    curvature=lambda view, check: {"is_confirmed": check.p_value < 0.02},
    breusch_pagan=_select_unequal_variance,
    shapiro=_select_normality,
    durbin_watson=_select_serial_correlation,
    influence=_select_influence,
    collinearity=lambda view, check: {"is_single": len(view.predictors) == 1},
    # Two digits would round 9.96 up to the limit of 10.
    sample_size=lambda view, check: {"digits": 4 if 9.5 <= check.size < 10 else 2},
    clusters=_select_clusters,
    overfitting=_select_overfitting,
    beats_mean=_select_gain,
    segments=_select_worst_segment,
)


def _build_message(macro: str, view: View, name: str, **parameters: Any) -> Message:
    """Missing `facts` are NaN, because a macro formats the sentences of all its findings before it picks one."""
    check = view.results.checks[name]
    variants = VARIANT_SELECTORS[name](view, check) if name in VARIANT_SELECTORS else {}
    facts = defaultdict(lambda: math.nan, check.facts)
    return Message(f"findings.{macro}", name=name, check=check, facts=facts, **variants, **parameters)


def select_finding(view: View, name: str, say: Callable[..., str]) -> Message:
    """Return the message of the check `name`, which calls `say` with its observation, meaning and advice."""
    is_skipped = view.results.checks[name].status == "not_checked"
    return _build_message("not_checked" if is_skipped else name, view, name, say=say)


def select_headline(view: View, name: str) -> Message:
    """Return page one's sentence on the fault that the check `name` found."""
    return _build_message(f"{name}_headline", view, name)


def select_statistics(name: str, check: Check, label: str | None) -> Iterator[Message]:
    """Yield the lines of the evidence column for `check`, whose statistic is shown if it has a `label`."""

    def select_p(value: float) -> Message:
        return Message("checks.p_bound" if value < 0.001 else "checks.p_exact", value=value)

    facts, is_run = defaultdict(lambda: math.nan, check.facts), check.status != "not_checked"
    if is_run and label and math.isfinite(check.statistic):
        key = "moment_test" if check.facts.get("moment_test") else "r_squared" if name == "leakage" else "statistic"
        yield Message(f"checks.{key}", label=label, value=check.statistic)
    if is_run and math.isfinite(check.p_value):
        p, test = select_p(check.p_value), P_VALUE_LABELS.get(name)
        yield Message(f"checks.{test}", p=p) if test else p
    if math.isfinite(facts["robust_p_value"]):
        yield Message("checks.robust_p", p=select_p(facts["robust_p_value"]))
    if facts["either_p_value"] < 0.05 <= check.p_value:
        yield Message("checks.fitted_p", p=select_p(facts["either_p_value"]))
    if math.isfinite(facts["condition_number"]):
        yield Message("checks.condition_number", value=facts["condition_number"])
