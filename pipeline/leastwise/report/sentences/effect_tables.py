"""The tables of effects: slopes over a moderator, adjusted means against a base, and a difference in differences."""

import math
import statistics
from collections.abc import Iterator, Sequence

import numpy as np

from leastwise.report.answer_view import Estimate, Statement, has_one_change
from leastwise.report.message import Message, MessageColumn
from leastwise.report.names import DisplayNames
from leastwise.report.numbers import FormattedNumber, format_number, format_p_value, format_to_interval
from leastwise.report.sentences.effect_phrases import EffectPhrases
from leastwise.report.view import View
from leastwise.results.summary import Effect


def select_columns(view: View, names: DisplayNames, statement: Statement) -> list[MessageColumn]:
    """Return the table of the stated effects of `statement`, which is empty if it has none."""
    if not statement.has_table:
        return []
    phrases, effects = EffectPhrases(view, names), statement.stated
    if statement.kind == "cells" and statement.interaction:
        return [
            *_select_cells(view, statement.interaction),
            *_select_estimates(phrases, [*effects, statement.interaction]),
        ]
    if statement.kind == "means":
        return [*_select_means(view, effects), *_select_estimates(phrases, [None, *effects])]
    return [*_select_labels(statement), *_select_estimates(phrases, effects)]


def select_converted_means(view: View, column: str, levels: Sequence[str]) -> list[MessageColumn]:
    """Return the table of the adjusted means of `levels` of `column`, in the target's own units."""
    estimates = [view.answer.convert_mean(view.results.means[column][level]) for level in levels]
    labels = [Message("effects.value", column=column, value=level) for level in levels]
    return [MessageColumn(_name_column(column), labels), *_select_numbers(Message("effects.mean_heading"), estimates)]


def select_percent_pairs(view: View, column: str, pairs: Sequence[str]) -> list[MessageColumn]:
    """Return the table of `pairs` of adjusted means of `column`, in percent of a logged target."""
    tests = [view.results.pairs[column][pair] for pair in pairs]
    estimates = [Estimate(*map(view.drivers.convert_change, view.answer.get_estimate(test))) for test in tests]
    return [
        MessageColumn(Message("effects.pair_heading"), [Message("effects.text", text=pair) for pair in pairs]),
        *_select_numbers(Message("effects.difference_heading", unit="percent"), estimates),
        MessageColumn(
            Message("effects.p_value_heading"), numbers=[format_p_value(test.robust_p_value) for test in tests]
        ),
    ]


def _name_column(column: str) -> Message:
    return Message("effects.plain_name", column=column)


def _select_labels(statement: Statement) -> Iterator[MessageColumn]:
    """Yield a column for whatever differs between the rows of `statement`."""
    first, effects = statement.effects[0], statement.stated
    if not has_one_change(statement.effects):
        yield MessageColumn(_name_column(first.column), [Message("effects.pair", change=effect) for effect in effects])
    for name in first.moderators:
        values = [Message("effects.value", column=name, value=effect.given[name]) for effect in effects]
        yield MessageColumn(_name_column(name), values)
    if first.across:
        pairs = [Message("effects.pair", change=effect.across) for effect in effects]
        yield MessageColumn(_name_column(first.across.column), pairs)


def _select_means(view: View, effects: Sequence[Effect]) -> Iterator[MessageColumn]:
    """Yield the levels of `effects`, after their base, and the adjusted mean of each."""
    column, levels = effects[0].column, [str(effects[0].start), *(str(effect.end) for effect in effects)]
    yield from select_converted_means(view, column, levels)[:2]


def _select_cells(view: View, interaction: Effect) -> Iterator[MessageColumn]:
    """Yield the row labels and the two columns of means of the difference in differences `interaction`."""
    across = interaction.across
    assert across
    labels = [Message("effects.condition", pair=(across.column, value)) for value in (across.start, across.end)]
    yield MessageColumn(Message("effects.mean_heading"), [*labels, Message("effects.difference_in_differences_label")])
    means = view.answer.convert_values(np.array(interaction.cell_means)).tolist()
    width = min(max(means) - min(means), max(map(abs, means)) / 4)
    for index, value in enumerate((interaction.start, interaction.end)):
        cells = format_column([Estimate(mean, 0, width) for mean in means[index::2]], "value")
        yield MessageColumn(Message("effects.condition", pair=(interaction.column, value)), numbers=[*cells, ""])


def _select_estimates(phrases: EffectPhrases, effects: Sequence[Effect | None]) -> Iterator[MessageColumn]:
    """Yield the estimates of `effects`, their limits if any has them, and their evidence. None is a blank row."""
    answer, present = phrases.view.answer, [effect for effect in effects if effect]
    is_elasticity = all(effect.is_elasticity for effect in present)
    estimates = [answer.convert_effect(effect, as_elasticity=is_elasticity) if effect else None for effect in effects]
    difference = Message("effects.difference_heading", unit=phrases.unit)
    heading = Message("effects.elasticity_heading") if is_elasticity else difference
    yield from _select_numbers(heading, estimates)
    if is_elasticity:
        changes = format_column([answer.convert_effect(effect) if effect else None for effect in effects], "value")
        yield MessageColumn(Message("effects.percent_heading", change=present[0]), numbers=changes)
    if not phrases.view.results.ols.perfect_fit:
        words = [
            Message("effects.evidence_word", kind=answer.classify_evidence(effect)) if effect else None
            for effect in effects
        ]
        yield MessageColumn(Message("effects.evidence_heading"), words)


def _select_numbers(heading: Message, estimates: Sequence[Estimate | None]) -> Iterator[MessageColumn]:
    """Yield the values of `estimates` under `heading`, and their limits if any has them."""
    yield MessageColumn(heading, numbers=format_column(estimates, "value"))
    if any(estimate and math.isfinite(estimate.width) for estimate in estimates):
        yield MessageColumn(Message("effects.low_heading"), numbers=format_column(estimates, "low"))
        yield MessageColumn(Message("effects.high_heading"), numbers=format_column(estimates, "high"))


def format_column(estimates: Sequence[Estimate | None], field: str) -> list[str]:
    """Format `field` of each of `estimates`, to suit their median interval."""
    widths = [estimate.width for estimate in estimates if estimate and estimate.width > 0]

    def format_cell(value: float) -> str:
        is_rounded = widths and math.isfinite(value)
        cell = FormattedNumber(
            format_to_interval(value, statistics.median(widths)) if is_rounded else format_number(value)
        )
        cell.value = value if math.isfinite(value) else None
        return cell

    return [format_cell(getattr(estimate, field)) if estimate else "" for estimate in estimates]
