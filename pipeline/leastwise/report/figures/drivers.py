"""The figures of the predictors' importance, and of the decomposition of a change."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leastwise.report.driver_view import Bar, DriverView
from leastwise.report.figures.chart import Axis, Bars, Chart, ChartLabels, Intervals, Layer, Rule
from leastwise.report.figures.style import ACCENT, GRAY, ORANGE, TEXT_COLOR
from leastwise.results.plot_data import PlotData
from leastwise.results.results import Results

FRAME_HEIGHT, BAR_HEIGHT = 34, 12


def build_charts(results: Results, plot_data: PlotData, labels: ChartLabels) -> Iterator[Chart]:
    """Yield the waterfall of any decomposition, and the shares of two or more predictors."""
    view = DriverView(results)
    if results.decomposition:
        yield _plot_waterfall(view, results.decomposition.change, labels)
    if len(shares := view.shares) > 1:
        values = 100 * np.array([bar.value for bar in shares])
        x_axis = Axis(labels.text["variance_share"], limits=(0, None))
        layers = (Bars(np.arange(float(len(shares))), 0 * values, values),)
        chart = Chart("importance", x_axis, Axis(categories=_label_bars(shares, labels)), layers)
        yield replace(chart, height=FRAME_HEIGHT + BAR_HEIGHT * len(shares))


def _label_bars(bars: list[Bar], labels: ChartLabels) -> tuple[str, ...]:
    return tuple(labels.text["other_predictors"] if bar.name is None else labels.driver(bar.name) for bar in bars)


def _plot_waterfall(view: DriverView, change: float, labels: ChartLabels) -> Chart:
    starts, ends, low, high = np.array([*view.list_steps(), (0, view.convert_change(change), np.nan, np.nan)]).T
    names = (*_label_bars(view.contributions, labels), *[labels.text["unexplained"]] * bool(view.unexplained.value))
    positions = np.arange(len(starts), dtype=float)
    is_total = positions == len(names)
    is_rise, has_interval = ends >= starts, np.isfinite(low + high)
    layers: list[Layer] = [Rule(0, vertical=True)]
    for mask, color in ((is_rise & ~is_total, ACCENT), (~is_rise & ~is_total, ORANGE), (is_total, GRAY)):
        layers.append(Bars(positions[mask], starts[mask], ends[mask], color))
    layers.append(replace(Intervals(*np.array([positions, ends, low, high])[:, has_interval]), color=TEXT_COLOR))
    x_axis = Axis(labels.text["change_in_percent" if view.is_in_percent else "change_in_mean"])
    chart = Chart("decomposition", x_axis, Axis(categories=(*names, labels.text["whole_change"])), tuple(layers))
    return replace(chart, height=max(chart.height, FRAME_HEIGHT + BAR_HEIGHT * len(positions)))
