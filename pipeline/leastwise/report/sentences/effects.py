"""Selectors for the answer on page one: the effects, the contrasts, and their limits."""

import math
import re
from collections.abc import Callable, Iterator

from leastwise.report.answer_view import MAX_CONTRASTS, Statement, has_one_change
from leastwise.report.message import Message, select_all, select_first
from leastwise.report.names import DisplayNames
from leastwise.report.sentences.designs import select_assumption
from leastwise.report.sentences.effect_phrases import EffectPhrases, format_estimate, select_p_value
from leastwise.report.sentences.effect_tables import format_column
from leastwise.report.view import View
from leastwise.results.summary import MAX_LEVELS_LISTED, Effect

MAX_SHARES_STATED = 3


def select_heading(view: View) -> Message | None:
    """Return the heading of the effects, or None if page one has nothing to say about them."""
    answer = view.answer
    conditions = {
        "answer_heading": answer.has_question,
        "drivers_heading": answer.statements or answer.unestimated_columns,
    }
    return select_first("effects", conditions)


def select_shares(view: View) -> Iterator[Message]:
    """Yield R² and the largest shares of it, unless the run asks a narrower question."""
    results = view.results
    if results.importance and results.model.design.has_constant and not view.answer.has_question:
        yield Message("effects.explained_variation")
        if len(shares := list(results.importance.items())) > 1:
            count = len(shares) if len(shares) == MAX_SHARES_STATED + 1 else MAX_SHARES_STATED
            rest = [share for _, share in shares[count:]]
            stated = [Message("effects.share", name=name, fraction=share) for name, share in shares[:count]]
            stated += [Message("effects.other_shares", count=len(rest), fraction=sum(rest))] * bool(rest)
            yield Message("effects.shares", shares=stated)


def select_items(view: View, names: DisplayNames, statement: Statement) -> list[list[Message]]:
    """Return the list items of `statement`, each as its sentences. They stand above any table."""
    phrases, first = EffectPhrases(view, names), statement.effects[0]
    if statement.kind == "levels":
        items = [[_select_levels(phrases, statement.stated)]]
    elif statement.kind == "means":
        largest = next(e for e in view.results.summary.effects if e.columns == first.columns and not e.moderators)
        items = [[_select_effect(phrases, largest), *_select_pair_counts(view, first.column)]]
    elif statement.kind == "cells" and statement.interaction:
        items = [[_select_effect(phrases, statement.interaction, has_table=True)]]
    elif statement.kind == "slopes":
        items = [[_select_range(phrases, statement), *_select_variation(phrases, statement)]]
    elif first.shape:
        turn = Message(f"effects.{first.shape}", effect=first, target=phrases.outcome)
        items = [[turn, *(_select_effect(phrases, effect) for effect in statement.stated)]]
    else:
        items = [[_select_effect(phrases, effect)] for effect in statement.stated]
        if first.comparisons > len(statement.effects):
            items[-1].append(Message("effects.picked_comparison", count=first.comparisons))
    if not (first.given or first.across) and (partners := _list_partners(view, first.column)):
        items[-1].append(Message("effects.averaged", columns=partners, count=len(statement.stated)))
    means = view.results.means.get(first.column, {})
    if 0 < len(means) <= MAX_LEVELS_LISTED and not (first.moderators or first.across):
        estimates = [view.answer.convert_mean(mean) for mean in means.values()]
        sizes = dict(zip(means, format_column(estimates, "value"), strict=True))
        items.append([Message("effects.adjusted_means", column=first.column, sizes=sizes)])
    if statement.inestimable_count and not statement.has_table:
        items[-1].append(Message("effects.inestimable_rows", count=statement.inestimable_count))
    return items


def _select_effect(phrases: EffectPhrases, effect: Effect, *, has_table: bool = False) -> Message:
    """Return the sentence on `effect` alone, with the conditions under which it holds."""
    evidence = phrases.view.answer.classify_evidence(effect)
    qualifier = {"unclear": "unclear_", "unconfirmed": "apparently_"}.get(evidence, "")
    direction = "higher" if effect.estimate > 0 else "lower"
    parts = phrases.select_parts(effect, signed=True, as_elasticity=effect.is_elasticity)
    if effect.across:
        name = "difference_in_differences" if effect.is_difference_in_differences else "interaction"
        meaning = Message(
            f"effects.{name}_meaning", effect=effect, change=parts["change"], other=phrases.select_change(effect.across)
        )
        other = Message("effects.column_name", column=effect.across.column)
        claim = Message(f"effects.{qualifier}{name}", other=other, meaning="" if has_table else meaning, **parts)
    elif effect.is_elasticity:
        meaning = Message(f"effects.{direction}_clause", **phrases.select_parts(effect, signed=False))
        claim = Message(f"effects.{qualifier}elasticity", meaning=meaning, **parts)
    elif effect.is_annual_trend:
        claim = Message(f"effects.{qualifier}trend", **parts)
    elif evidence == "unclear":
        claim = Message("effects.unclear_effect", **parts)
    else:
        parts = phrases.select_parts(effect, signed=False) | {"target": phrases.subject}
        claim = Message(f"effects.{qualifier}{direction}_effect", **parts)
    return Message("effects.conditional", claim=claim, given=effect.given) if effect.given else claim


def _list_partners(view: View, column: str) -> list[str]:
    """Return the columns that share a term with `column`."""
    design = view.results.model.design
    terms = (columns for columns in map(design.get_term_columns, design.terms) if column in columns)
    return list(dict.fromkeys(name for columns in terms for name in columns if name != column))


def _select_levels(phrases: EffectPhrases, effects: tuple[Effect, ...]) -> Message:
    """Return one sentence that sets each level of `effects` against their base."""
    clauses = []
    for index, effect in enumerate(effects):
        evidence = phrases.view.answer.classify_evidence(effect)
        direction = f"{'apparently_' * (evidence == 'unconfirmed')}{'higher' if effect.estimate > 0 else 'lower'}"
        parts = phrases.select_parts(effect, signed=evidence == "unclear", is_short=index > 0)
        level = Message("effects.value", column=effect.column, value=effect.end)
        clauses.append(
            Message(f"effects.{'unclear' if evidence == 'unclear' else direction}_level", level=level, **parts)
        )
    base = Message("effects.value", column=effects[0].column, value=effects[0].start)
    return Message("effects.levels", base=base, clauses=clauses, **phrases.select_parts(effects[0], signed=True))


def _select_pair_counts(view: View, column: str) -> Iterator[Message]:
    """Yield how many pairs of adjusted means of `column` there are, and how many of them differ clearly."""
    pairs = view.results.pairs[column].values()
    yield Message("effects.picked_comparison", count=len(pairs))
    if view.results.summary.errors_trusted and all(math.isfinite(pair.robust_p_value) for pair in pairs):
        yield Message("effects.clear_pairs", count=sum(view.is_significant(pair.robust_p_value) for pair in pairs))


def _select_range(phrases: EffectPhrases, statement: Statement) -> Message:
    """Return the sentence above a table of slopes: what they are and, if they are of one change, their range."""
    first, answer = statement.effects[0], phrases.view.answer
    parts = phrases.select_parts(first, signed=True)
    if first.across:
        other = Message("effects.column_name", column=first.across.column)
        return Message("effects.interaction_table", other=other, **parts)
    if not has_one_change(statement.effects):
        return Message("effects.comparison_table", moderators=first.moderators, **parts)

    estimates = [answer.convert_effect(effect, as_elasticity=first.is_elasticity) for effect in statement.stated]
    sizes = format_column(estimates, "value")

    def select_end(select: Callable[..., int]) -> Message:
        index = select(range(len(estimates)), key=lambda index: estimates[index].value)
        sign = "+" * (estimates[index].value > 0 and not first.is_elasticity)
        size = Message(
            "effects.quantity", size=sign + sizes[index], unit="none" if first.is_elasticity else phrases.unit
        )
        given = statement.stated[index].given
        return Message("effects.size_at", size=size, given={name: given[name] for name in first.moderators})

    key = "elasticity_range" if first.is_elasticity else "trend_range" if first.is_annual_trend else "slope_range"
    return Message(f"effects.{key}", lowest=select_end(min), highest=select_end(max), **parts)


def _select_variation(phrases: EffectPhrases, statement: Statement) -> Iterator[Message]:
    """Yield whether the effects of `statement` really differ."""
    view, moderation, interaction = phrases.view, statement.moderation, statement.interaction
    if interaction and interaction.is_difference_in_differences:
        yield _select_effect(phrases, interaction, has_table=True)
    elif moderation and not view.results.ols.perfect_fit:
        p_value = moderation.p_value
        conditions = {
            "variation_by_chance": p_value >= 1 - view.results.ols.confidence,
            "clear_variation": view.results.summary.errors_trusted and math.isfinite(p_value),
            "untested_variation": True,
        }
        yield select_all("effects", conditions, moderators=moderation.moderators, p=select_p_value(p_value))[0]


def select_table_notes(view: View, statement: Statement) -> list[Message]:
    """Return the notes under the table of `statement`: what is held fixed, what is left out, and what is in doubt."""
    first, columns, stated = statement.effects[0], view.results.data.columns, statement.stated
    held = {name: value for name, value in first.given.items() if name not in first.moderators}
    values = ((name, value) for effect in stated for name, value in effect.given.items() if isinstance(value, float))
    outside = [
        (name, x)
        for name, x in dict.fromkeys(values)
        if (d := columns[name].distribution) and not d.minimum <= x <= d.maximum
    ]
    evidence = {view.answer.classify_evidence(effect) for effect in (*stated, statement.interaction) if effect}
    conditions = {
        "against_base": statement.kind == "means",
        "ratio_of_ratios": statement.kind == "cells" and first.in_percent,
        "held_fixed": held,
        "outside_data": outside,
        "extreme_rows": len(stated) < len(statement.effects),
        "inestimable_rows": statement.inestimable_count,
        "unconfirmed_rows": "unconfirmed" in evidence,
    }
    parameters = {"statement": statement, "given": held, "outside": outside, "count": statement.inestimable_count}
    return select_all("effects", conditions, **parameters) if statement.has_table else []


def select_contrasts(view: View, names: DisplayNames) -> Iterator[Message]:
    """Yield the first `MAX_CONTRASTS` contrasts, on the scale of the response, with their terms by name."""
    phrases, answer = EffectPhrases(view, names), view.answer
    for expression, contrast in list(view.results.contrasts.items())[:MAX_CONTRASTS]:
        estimate = answer.get_estimate(contrast)
        p_value = contrast.p_value if math.isnan(contrast.robust_p_value) else contrast.robust_p_value
        text = re.sub(r"`([^`]*)`", lambda match: names.format_term(match[1]), expression)
        evidence = phrases.select_evidence(estimate, p_value, in_percent=False)
        key = "unclear_contrast" if p_value >= 1 - view.results.ols.confidence else "contrast"
        yield Message(
            f"effects.{key}", text=text, size=format_estimate(estimate.value, estimate.width), evidence=evidence
        )


def select_unestimated(view: View) -> Message | None:
    """Return the sentence on predictors that are in focus but aliased, or that fixed effects absorb."""
    absorbed, columns = view.results.absorbed, view.answer.unestimated_columns
    cause = (
        "absorbed" if absorbed and absorbed.terms and {*columns} <= {*view.answer.absorbed_predictors} else "aliased"
    )
    return Message(f"effects.{cause}_predictors", columns=columns) if columns else None


def select_caveats(view: View) -> list[Message]:
    """Return what the stated effects are adjusted for, whether they are causes, and what page one leaves out."""
    results, answer, focus = view.results, view.answer, view.results.model.focus
    named = {*answer.stated_columns, *focus, *answer.absorbed_predictors}
    named |= {partner for column in answer.stated_columns for partner in _list_partners(view, column)}
    controls = [name for name in view.predictors if focus and name not in named]
    has_others = len({statement.column for statement in answer.statements}) > 1 or {*view.predictors} - named
    randomized = [name for name in answer.stated_columns if name in results.summary.randomized]
    observed = [name for name in view.predictors if name not in results.summary.randomized]
    assumption = select_assumption(results)
    has_observed = any(statement.column not in randomized for statement in answer.statements)
    has_means = any(
        s.kind == "cells" or (s.column in results.means and not s.effects[0].moderators) for s in answer.statements
    )
    conditions = {
        "adjusted_for_controls" if controls else "adjusted_for_predictors": has_others,
        "adjusted_for_fixed_effects": results.absorbed,
        "adjusted_for_comparisons": any(effect.comparisons > 1 for effect in answer.stated_effects),
        "randomized_with_controls" if observed else "randomized": randomized,
        "others_not_causal" if randomized else "not_causal": not assumption and (has_observed or not randomized),
        "omitted_predictors": answer.omitted_columns,
        "omitted_effects": answer.omitted_effect_count,
        "omitted_contrasts": len(results.contrasts) > MAX_CONTRASTS,
    }
    parameters = {
        "controls": controls,
        "randomized": randomized,
        "contrast_count": len(results.contrasts) - MAX_CONTRASTS,
    }
    return [
        *select_mean_scale(view) * has_means,
        *select_all("effects", conditions, **parameters),
        *filter(None, [assumption]),
    ]


def select_mean_scale(view: View) -> list[Message]:
    """Return what kind of mean is stated, if the response is transformed."""
    key = "geometric_means" if math.isfinite(view.results.model.log_base) else "back_transformed_means"
    return select_all("effects", {key: not view.answer.transform.is_identity})


def select_scenario_caveat(view: View) -> Message:
    """Return whether the scenarios are causal, which they are if they change only randomized predictors."""
    changed = {column for scenario in view.results.scenarios.values() for column in scenario.columns}
    is_causal = changed <= {*view.results.summary.randomized}
    return Message("effects.randomized_scenarios" if is_causal else "drivers.association")


def select_omitted_scenarios(view: View) -> Message | None:
    """Return the count of the scenarios that page one has no room for, if there are any."""
    count = len(view.results.scenarios) - len(view.answer.stated_scenarios)
    return Message("effects.omitted_scenarios", count=count) if count else None
