"""Selectors for the sentences on a study's design: its weights, instruments, treatment and imputation."""

import math
from collections.abc import Iterator

from leastwise.report.message import Message, select_all, select_first
from leastwise.report.numbers import format_compact, format_to_interval
from leastwise.report.response_scale import ResponseScale
from leastwise.report.sentences.effect_phrases import format_estimate
from leastwise.report.view import View
from leastwise.results.instruments import FirstStage
from leastwise.results.results import Results
from leastwise.results.treatment import TreatmentEffect

MAX_STATED_STAGES = 2


def select_weights(results: Results) -> Message | None:
    """Return the sentence on which kind of weights the rows have, if any."""
    model = results.model
    count = round(results.data.rows_used * model.mean_weight)
    return Message(f"designs.{model.weight_type}_weights", column=model.weights, count=count) if model.weights else None


def select_scope(results: Results) -> list[Message]:
    """Return the sentences on the design that end the report's opening."""
    effect = results.treatment_effect if "staggered_treatment" in results.study_designs else None
    survey = None if effect else results.survey  # The effect's errors rest on its own clusters alone.
    conditions = {
        "effect_clusters": effect,
        "survey_strata": survey and survey.strata_column,
        "survey_psus": survey and results.model.cluster,
        "single_psu_strata": survey and survey.single_psu_strata,
        "two_stage": results.instruments,
        "pooled": results.imputation,
    }
    return [*filter(None, [select_weights(results)]), *select_all("designs", conditions, survey=survey, effect=effect)]


def select_table_notes(view: View) -> list[Message]:
    """Return the design's notes under an exported table, with any answer that its coefficients would misstate."""
    return [*select_scope(view.results), *(message for statement in select_answers(view) for message in statement)]


def select_answers(view: View) -> Iterator[list[Message]]:
    """Yield page one's statements from the design's own records. They replace those of its `answered_columns`."""
    results = view.results
    if (effect := results.treatment_effect) and effect.is_staggered:
        yield [*select_treatment_effect(view, effect), *select_omissions(effect)]
        yield select_two_way_comparison(view, effect)
    weak_terms = results.instruments.weak_terms if results.instruments else []
    yield from (select_first_stage(view, name) for name in weak_terms[:MAX_STATED_STAGES])
    if len(view.settings.scenario) > len(results.scenarios) or (
        view.settings.explain_from and not results.decomposition
    ):
        yield [Message("designs.unanswered_questions", columns=results.design_evidence.answered_columns)]


def select_strong_stages(view: View) -> Iterator[list[Message]]:
    """Yield the statements on strong instruments, which follow their effects, and count the stages left unstated."""
    if summary := view.results.instruments:
        strong = [name for name in summary.first_stages if name not in summary.weak_terms]
        yield from (
            select_first_stage(view, name) for name in strong[: max(0, MAX_STATED_STAGES - len(summary.weak_terms))]
        )
        if (omitted_count := len(summary.first_stages) - MAX_STATED_STAGES) > 0:
            yield [Message("designs.more_stages", count=omitted_count)]


def select_assumption(results: Results) -> Message | None:
    """Return what a causal reading of the design's answer rests on, in place of "associations, not causes"."""
    effect = results.treatment_effect
    return select_first(
        "designs", {"exclusion": results.instruments, "parallel_trends": effect and effect.is_staggered}
    )


def _select_quantity(view: View, estimate: float, low: float = math.nan, high: float = math.nan) -> Message:
    """Return a difference in the response on its stated scale, with its interval from `low` to `high` if it has one."""
    scale = ResponseScale(view.results)
    values = scale.convert_values([estimate, low, high]).tolist()
    width = values[2] - values[1]
    texts = [format_estimate(value, width, in_percent=scale.unit == "percent") for value in values]
    size = Message("designs.quantity", size=texts[0], unit=scale.unit)
    key = "with_interval" if math.isfinite(width) else "bare"
    return Message(f"designs.{key}", size=size, low=texts[1], high=texts[2] + "%" * (scale.unit == "percent"))


def select_treatment_effect(view: View, effect: TreatmentEffect) -> list[Message]:
    """Return the mean `effect`, and whether it is clear of zero."""
    size = _select_quantity(view, effect.estimate, effect.robust_ci_low, effect.robust_ci_high)
    has_interval = math.isfinite(effect.robust_std_error)
    conditions = {
        "treatment_effect": True,
        "unclear_effect": has_interval and not view.is_significant(effect.robust_p_value),
        "one_treated_cluster": not has_interval,
    }
    switch = Message("designs.switches_on" if effect.treated_value else "designs.switches_off", name=effect.term)
    return select_all("designs", conditions, effect=effect, size=size, switch=switch)


def select_omissions(effect: TreatmentEffect) -> list[Message]:
    """Return the sentences on the treated rows that `effect` leaves out."""
    conditions = {
        "rows_left_out": effect.rows_left_out,
        "always_treated": effect.always_treated_units.count,
        "periods_without_controls": effect.periods_without_controls.count,
    }
    return select_all("designs", conditions, effect=effect)


def select_two_way_comparison(view: View, effect: TreatmentEffect) -> list[Message]:
    """Return the two-way fixed-effects coefficient of the term of `effect`, and why it can differ."""
    if not (term := view.results.ols.coefficients.get(effect.term)):
        return [Message("designs.no_two_way")]
    is_inside = effect.robust_ci_low <= effect.sign * term.estimate <= effect.robust_ci_high
    reason = "common_start" if not effect.is_staggered else "two_way_close" if is_inside else "two_way_differs"
    return [
        Message("designs.two_way", size=_select_quantity(view, effect.sign * term.estimate)),
        Message(f"designs.{reason}"),
    ]


def select_first_stage(view: View, name: str) -> list[Message]:
    """Return the strength of the instruments of the column `name`, with OLS beside its estimate.

    If they are weak, its Anderson-Rubin set comes first.
    """
    results = view.results
    assert results.instruments
    stage, term = results.instruments.first_stages[name], results.ols.coefficients[name]
    least_squares = results.instruments.least_squares[name].estimate
    is_exact = stage.partial_r_squared == 1
    is_empty, is_rated = not stage.anderson_rubin, math.isfinite(stage.effective_f)
    conditions = {
        "empty_set" if is_empty else "weak_answer": stage.is_weak,
        "set_needs_others" if len(results.instruments.weak_terms) > 1 else "set_holds": stage.is_weak and not is_empty,
        "set_in_percent": stage.is_weak and stage.is_bounded and not is_empty and _is_semi_logarithmic(results, name),
        "unbounded_set": stage.is_weak and not stage.is_bounded,
        "set_holds_zero": stage.is_weak and not is_empty and not view.is_significant(stage.anderson_rubin_p_value),
        "beside_least_squares": True,
        "weak_stage" if stage.is_weak else "exact_stage" if is_exact else "strong_stage": is_rated or is_exact,
        "set_beside_interval": is_rated and not (stage.is_weak or is_exact or is_empty),
    }
    ends = [stage.anderson_rubin[0].low, stage.anderson_rubin[-1].high] if stage.anderson_rubin else []
    values = {
        "estimate": term.estimate,
        "least_squares": least_squares,
        "percents": ResponseScale(results).convert_values(ends),
    }
    return select_all("designs", conditions, name=name, stage=stage, confidence_set=select_set(stage), **values)


def _is_semi_logarithmic(results: Results, name: str) -> bool:
    """Return whether the target is logged, and the coefficient `name` is that of a plain column or a level."""
    design = results.model.design
    variables = next(term.variables for term in design.terms if name in term.names)
    variable = design.variables[variables[0]]
    return math.isfinite(results.model.log_base) and not variables[1:] and (variable.is_column or bool(variable.levels))


def select_set(stage: FirstStage) -> Message:
    """Return the Anderson-Rubin set of `stage` in words."""
    parts = []
    for interval in stage.anderson_rubin:
        has_low, has_high = math.isfinite(interval.low), math.isfinite(interval.high)
        width = interval.high - interval.low
        texts = [
            format_to_interval(end, width) if has_low and has_high else format_compact(end, 3)
            for end in (interval.low, interval.high)
        ]
        key = "between" if has_low and has_high else "at_least" if has_low else "at_most" if has_high else "any_value"
        parts.append(Message(f"designs.{key}", low=texts[0], high=texts[1]))
    return Message("designs.union" if parts else "designs.no_value", parts=parts)


def select_survey_notes(results: Results) -> list[Message]:
    """Return the description of a survey's design and of its degrees of freedom."""
    survey = results.survey
    assert survey
    conditions = {
        "survey_counts": True,
        "domain": survey.design_psus > survey.psus,
        "design_df" if results.ols.robust.df == survey.design_df else "residual_df": True,
        "single_psu_strata": survey.single_psu_strata,
    }
    return select_all("designs", conditions, survey=survey)


def select_limits(results: Results) -> list[Message]:
    """Return, for each study design of `results`, what the report omits under it and why."""
    return [Message(f"designs.{design}_limits") for design in results.study_designs]
