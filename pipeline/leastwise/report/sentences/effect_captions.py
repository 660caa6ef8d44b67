"""Selectors for the captions of the figures of effects. They read the chart, so they promise only what it draws."""

from collections.abc import Iterator

from leastwise.report.figures.chart import Chart
from leastwise.report.message import Message, select_all
from leastwise.report.names import DisplayNames
from leastwise.report.sentences.effect_phrases import EffectPhrases
from leastwise.report.view import View


def select_intervals(view: View, chart: Chart) -> Message:
    """State which estimates of `chart` have an interval."""
    drawn_count, total = chart.interval_counts
    absent = "exact_fit" if view.results.ols.perfect_fit else "no_trusted_interval"
    key = absent if not drawn_count else "all_intervals" if drawn_count == total else "some_intervals"
    return Message(f"figures/model.{key}", count=total - drawn_count)


def select_effects_guide(view: View, names: DisplayNames, chart: Chart) -> Iterator[Message]:
    """Yield what the dots of the effects `chart` are, and how many effects it lacks."""
    plotted, stated = view.answer.plotted_effects, view.answer.stated_effects
    conditions = {
        "elasticity_guide": all(effect.is_elasticity for effect in plotted),
        "change_guide": view.answer.plots_one_change,
        "estimate_guide": True,
    }
    yield select_all("figures/model", conditions, change=EffectPhrases(view, names).select_change(plotted[0]))[0]
    yield select_intervals(view, chart)
    if len(plotted) < len(stated):
        yield Message("figures/model.plotted_effects", count=len(plotted), total=len(stated))


def select_curves(view: View, chart: Chart) -> Iterator[Message]:
    """Yield what the colors of `chart` stand for, and how many values of the moderator it lacks."""
    for moderator in chart.subjects[1:]:
        yield Message("figures/model.moderator_colors", column=moderator)
        count = len({getattr(layer, "label", None) for layer in chart.layers} - {None})
        if count < (total := len(view.results.data.columns[moderator].levels or ())):
            yield Message("figures/model.plotted_effects", count=count, total=total)
