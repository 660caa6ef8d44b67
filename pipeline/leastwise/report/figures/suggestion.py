"""Figures of the suggested model beside the requested one."""

from collections.abc import Iterator

import numpy as np

from leastwise.report.figures.chart import Axis, Chart, ChartLabels, Curve, Intervals, Layer
from leastwise.report.figures.model import build_axis
from leastwise.report.figures.style import DASHES, GRAY, PALETTE
from leastwise.results.plot_data import PlotData
from leastwise.results.results import Results


def build_charts(results: Results, plot_data: PlotData, labels: ChartLabels) -> Iterator[Chart]:
    """Yield one chart for each effect that the suggested model changes."""
    for effect in plot_data.suggested_effects:
        moderator, x = effect.moderator, effect.x
        lines = [(effect.asked, GRAY, DASHES[2], labels.text["as_asked"])]
        for index, (value, curve) in enumerate(effect.suggested.items()):
            label = labels.text["suggested"] if moderator is None or value is None else labels.value(moderator, value)
            lines.append((curve, PALETTE[index], DASHES[index + (index > 1)], label))
        column, expected = build_axis(results, effect.column, labels), Axis(labels.text["expected"])
        subjects = (effect.column,) if moderator is None else (effect.column, moderator)
        layers: list[Layer] = []
        for index, (y, color, dashes, label) in enumerate(lines):
            positions, no_interval = x + 0.7 * (index - (len(lines) - 1) / 2) / len(lines), np.full(len(x), np.nan)
            points = Intervals(positions, y, no_interval, no_interval, color, label)
            layers.append(points if effect.levels else Curve(x, y, color, dashes, label))
        if effect.levels:
            levels = tuple(labels.value(effect.column, level) for level in effect.levels)
            yield Chart("suggested_effect", expected, Axis(column.label, categories=levels), tuple(layers), subjects)
        else:
            yield Chart("suggested_effect", column, expected, tuple(layers), subjects)
