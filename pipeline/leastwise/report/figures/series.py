"""The figures over time: observed and fitted values, and a job's control chart."""

from collections.abc import Iterator

import numpy as np

from leastwise.report.figures.chart import FULL_WIDTH, Axis, Chart, ChartLabels, Curve, Layer, Ribbon, Rule
from leastwise.report.figures.model import build_axis
from leastwise.report.figures.style import DOTTED, GRAY, ORANGE
from leastwise.results.plot_data import PlotData
from leastwise.results.results import Results

MAX_DOTS = 60
CONTROL_HEIGHT = 92  # in points; the chart shares page one with the summary


def build_charts(results: Results, plot_data: PlotData, labels: ChartLabels) -> Iterator[Chart]:
    """Yield the control chart and the time series chart, where they apply."""
    yield from _build_control_chart(results, labels)
    yield from _build_series_chart(results, plot_data, labels)


def _build_control_chart(results: Results, labels: ChartLabels) -> Iterator[Chart]:
    """Yield the chart of observed against expected totals, if earlier periods have limits."""
    if not ((monitoring := results.monitoring) and monitoring.basis != "model" and monitoring.total):
        return
    chart, text = monitoring.control_chart, labels.text
    values, low, high = np.transpose(chart.points)
    has_times = monitoring.basis == "periods"
    times = np.array([period.end for period in chart.periods]) if has_times else np.arange(1.0, len(values) + 1)
    is_new = np.array([period.is_new for period in chart.periods])
    layers = (
        Ribbon(times, low, high, label=text["control_limits"]),
        Rule(0),
        Curve(times, values, GRAY, width=0.7, dots=True, label=text["control_earlier"]),
        Curve(times[is_new], values[is_new], ORANGE, width=0, dots=True, label=text["control_new"]),
    )
    x_label = labels.column(results.model.time) if has_times and results.model.time else text["control_batch"]
    x_axis = Axis(x_label, dates=monitoring.has_dates, integer=not has_times)
    y_axis = Axis(text["control_percent" if chart.is_relative else "control_difference"])
    yield Chart("control", x_axis, y_axis, layers, (monitoring.target,), FULL_WIDTH, CONTROL_HEIGHT)


def _build_series_chart(results: Results, plot_data: PlotData, labels: ChartLabels) -> Iterator[Chart]:
    """Yield the time series chart, if the model has a time column. Hold-out predictions get their own curve."""
    if not ((series := plot_data.series) and (time := results.model.time)):
        return
    times, holdout, text = series.times, series.times >= series.holdout_start, labels.text
    layers: list[Layer] = [
        Curve(times, series.observed, GRAY, label=text["series_observed"], width=0.7, dots=len(times) <= MAX_DOTS),
        Curve(times[~holdout], series.predicted[~holdout], label=text["series_fitted"], width=1),
    ]
    if holdout.any():
        predicted, has_dots = series.predicted[holdout], int(holdout.sum()) < 4
        boundary = (times[~holdout][-1] + times[holdout][0]) / 2
        layers.append(Curve(times[holdout], predicted, ORANGE, label=text["series_predicted"], width=1, dots=has_dots))
        layers.append(Rule(boundary, vertical=True, label=text["series_holdout"], dashes=DOTTED))
    yield Chart("series", build_axis(results, time, labels), Axis(text["target"]), tuple(layers), (time,), FULL_WIDTH)
