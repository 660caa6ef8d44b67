"""The figures that apply to a run."""

from dataclasses import replace

from leastwise.report.figures import designs, drivers, model, residuals, risk, series, solvers, suggestion
from leastwise.report.figures.chart import Chart, ChartLabels, Layer, Scatter
from leastwise.results.diagnostics import Influence
from leastwise.results.plot_data import PlotData
from leastwise.results.results import Results

TOPICS = (model, designs, drivers, suggestion, risk, series, solvers, residuals)
MARKED_INFLUENTIAL_ROWS = 3


def list_charts(results: Results, plot_data: PlotData, labels: ChartLabels, accent: str) -> tuple[Chart, ...]:
    """Return the charts that apply to `results`, in report order, with the accent color `accent`."""
    rows = set() if results.ols.perfect_fit else _select_marked_rows(results.influence)
    return tuple(
        replace(chart, accent=accent, layers=tuple(_filter_marks(rows, layer) for layer in chart.layers))
        for topic in TOPICS
        for chart in topic.build_charts(results, plot_data, labels)
    )


def _select_marked_rows(influence: Influence) -> set[int]:
    """Return the numbers of the flagged rows, and of those with the largest influence, residual and leverage."""
    flagged = [row for row in influence.rows if row.outlier or row.influential]
    worst_fit = [row for row in influence.rows if abs(row.studentized) == influence.max_abs_studentized]
    top_leverage = [row for row in influence.rows if row.leverage == influence.max_leverage]
    return {row.row for row in (*flagged, *influence.rows[:MARKED_INFLUENTIAL_ROWS], *worst_fit[:1], *top_leverage[:1])}


def _filter_marks(rows: set[int], layer: Layer) -> Layer:
    """Keep only the marks of `rows`. A density or sampled scatter keeps all, since it may not show them otherwise."""
    if not isinstance(layer, Scatter) or layer.data.counts is not None or layer.data.sampled:
        return layer
    return Scatter(replace(layer.data, marks=tuple(mark for mark in layer.data.marks if mark.row in rows)))
