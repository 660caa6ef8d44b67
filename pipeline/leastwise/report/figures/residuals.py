"""Diagnostic figures."""

from collections.abc import Iterator

import numpy as np

from leastwise.report.figures.chart import Axis, Chart, ChartLabels, Curve, Layer, Ribbon, Rule, Scatter
from leastwise.report.figures.model import build_axis
from leastwise.report.figures.style import DASHED, DOTTED, GRAY, TEXT_COLOR
from leastwise.results.estimator import Capability
from leastwise.results.plot_data import PlotData, ScatterData
from leastwise.results.results import Results


def build_charts(results: Results, plot_data: PlotData, labels: ChartLabels) -> Iterator[Chart]:
    """Yield the residual charts that have a finite point. A perfect fit has none: they would show rounding error."""
    if Capability.LEVERAGE not in results.capabilities or results.ols.perfect_fit:
        return
    charts = _plot_residuals(results, plot_data, labels)
    yield from (chart for chart in charts if chart.scatter_data and np.isfinite(chart.scatter_data.y).any())


def _plot_residuals(results: Results, plot_data: PlotData, labels: ChartLabels) -> Iterator[Chart]:
    text, band = labels.text, plot_data.quantile_band
    assert band
    fitted, residual = Axis(text["fitted"]), Axis(text["residual"])
    yield Chart("residuals", fitted, residual, (Rule(0), Scatter(plot_data.residuals)))
    yield Chart("scale_location", fitted, Axis(text["spread"], limits=(0, None)), (Scatter(plot_data.scale_location),))
    normal = (Ribbon(band.x, band.low, band.high, GRAY), Curve(band.x, band.y, GRAY, width=0.7))
    quantiles = (*normal, Scatter(plot_data.quantiles))
    yield Chart("quantiles", Axis(text["normal_quantile"]), Axis(text["studentized"]), quantiles)
    if plot_data.over_time and results.model.time:
        time = build_axis(results, results.model.time, labels)
        yield Chart("over_time", time, residual, (Rule(0), Scatter(plot_data.over_time)), (results.model.time,))
    for partial in plot_data.partial_residuals:
        layers = (Scatter(partial.points), Curve(partial.fit.x, partial.fit.y, TEXT_COLOR, DASHED, width=0.9))
        x = build_axis(results, partial.column, labels)
        yield Chart("partial", x, Axis(text["partial"]), layers, (partial.column,))
    yield _plot_leverage(plot_data.leverage, results, labels)


def _plot_leverage(scatter: ScatterData, results: Results, labels: ChartLabels) -> Chart:
    """Draw two contours of Cook's distance, D = r²h / (k(1 - h))."""
    x_max = min(1.05 * results.influence.max_leverage, 0.9999)
    leverage = np.linspace(x_max / 200, x_max, 100)
    layers: list[Layer] = [Rule(0), Scatter(scatter)]
    levels = _select_cooks_levels(results.influence.max_cooks_distance)
    for distance, dashes in zip(levels, (DASHED, DOTTED), strict=True):
        residual = np.sqrt(distance * len(results.ols.coefficients) * (1 - leverage) / leverage)
        x, y = np.r_[leverage, np.nan, leverage], np.r_[residual, np.nan, -residual]
        label = f"{labels.text['cooks']} {labels.number(distance, 2)}"
        layers.append(Curve(x, y, TEXT_COLOR, dashes, label, width=0.7, is_guide=True))
    x_axis = Axis(labels.text["leverage"], limits=(0, None))
    return Chart("leverage", x_axis, Axis(labels.text["standardised_residual"]), tuple(layers))


def _select_cooks_levels(max_distance: float) -> tuple[float, float]:
    """Return the usual 0.5 and 1 or, where those lie far outside the data, round values near `max_distance`."""
    if not 0 < max_distance < 0.3:
        return 0.5, 1.0
    level = float(f"{max_distance:.0e}")
    return level / 2, level
