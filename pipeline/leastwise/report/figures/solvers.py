"""Figures of the solvers."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from leastwise.report.figures import style
from leastwise.report.figures.chart import FULL_WIDTH, Axis, Chart, ChartLabels, Curve, Layer, Rule
from leastwise.results.plot_data import PlotData
from leastwise.results.results import Results
from leastwise.results.solver_traces import AccuracyTrace, DescentPath, RateTrial
from leastwise.results.solvers import MIN_DIGITS, SolverRun

STYLES = {
    "closed_form": (style.GRAY, style.SOLID),
    "normal_equations": (style.TEXT_COLOR, style.SOLID),
    "qr": (style.AMBER, style.SOLID),
    "svd": (style.SKY, style.SOLID),
    "statsmodels": ("#8c510a", style.SOLID),
    "conjugate_gradient": (style.GREEN, style.SOLID),
    "accelerated_descent": (style.PURPLE, style.DASHES[3]),
    "gradient_descent": (style.ACCENT, style.DASHES[4]),
    "sgd": (style.ORANGE, style.DASHED),
    "too_small": (style.GREEN, style.DASHED),
    "right": (style.ACCENT, style.SOLID),
    "divergent": (style.ORANGE, style.DOTTED),
}
MIN_EXCESS_RISK, MAX_GROWTH = 1e-16, 1e4  # rounding error, and the plotted growth of a diverging run


def build_charts(results: Results, plot_data: PlotData, labels: ChartLabels) -> Iterator[Chart]:
    """Yield the charts of solver accuracy, the descent path and the learning rates."""
    if not results.solvers:
        return
    traces = plot_data.solvers
    yield _plot_accuracy(traces.accuracy, results.solvers, labels)
    if traces.path:
        yield _plot_descent(traces.path, labels)
    yield _plot_rates(traces.rates, labels)


def _plot_accuracy(traces: Mapping[str, AccuracyTrace], runs: Sequence[SolverRun], labels: ChartLabels) -> Chart:
    """Plot a direct solver as a point and an iterative one as a line, with a segment to the predicted digits."""
    layers: list[Layer] = [Rule(MIN_DIGITS, dashes=style.DOTTED)]
    predicted = {run.name: run.predicted_digits for run in runs if run.objective == runs[0].objective}
    for name, trace in traces.items():
        (color, dashes), label = STYLES.get(name, (style.GRAY, style.DOTTED)), labels.text.get(name, name)
        layers.append(Curve(trace.passes[[-1, -1]], np.array([trace.digits[-1], predicted[name]]), color, width=0.6))
        if is_line := len(trace.passes) > 1:
            layers.append(Curve(trace.passes, trace.digits, color, dashes, label))
        point_label = None if is_line else label
        layers.append(Curve(trace.passes[-1:], trace.digits[-1:], color, label=point_label, width=0, dots=True))
    x, y = Axis(labels.text["passes"], log=True), Axis(labels.text["digits"], integer=True, limits=(-0.5, 17))
    return Chart("accuracy", x, y, tuple(layers), tuple(traces), width=FULL_WIDTH)


def _plot_rates(trials: Mapping[str, RateTrial], labels: ChartLabels) -> Chart:
    layers = []
    for kind, trial in trials.items():
        risk = np.maximum(trial.excess_risk, MIN_EXCESS_RISK)
        label = f"{labels.text[kind]} {labels.number(trial.rate, 2)}"
        layers.append(Curve(trial.iterations, risk, *STYLES[kind], label, dots=len(trial.iterations) < 4))
    y_max = MAX_GROWTH * max(MIN_EXCESS_RISK, *(float(layer.y[0]) for layer in layers))
    exceeds_limit = any(np.any(layer.y > y_max) for layer in layers)
    y = Axis(labels.text["excess_risk"], log=True, limits=(None, y_max if exceeds_limit else None))
    return Chart("rates", Axis(labels.text["iterations"], integer=True), y, tuple(layers))


def _plot_descent(descent: DescentPath, labels: ChartLabels) -> Chart:
    """Draw the path over the ellipses on which the risk is constant."""
    optimum, (path_x, path_y) = descent.optimum, descent.points.T
    offsets = descent.points - optimum
    eigenvalues, eigenvectors = np.linalg.eigh(descent.curvature)
    eigenvalues = np.maximum(eigenvalues, 1e-12 * eigenvalues[-1])
    radii = np.sqrt((offsets @ eigenvectors) ** 2 @ eigenvalues)
    start = float(radii[0]) or 1.0
    near = radii <= 3 * start
    drawn = near | np.r_[False, near[:-1]]  # includes the step on which a diverging path leaves the plot
    angles = np.linspace(0, 2 * np.pi, 241)
    unit_contour = eigenvectors @ (np.array([np.cos(angles), np.sin(angles)]) / np.sqrt(eigenvalues)[:, None])
    layers: list[Layer] = []
    for fraction in (0.01, 0.03, 0.08, 0.16, 0.3, 0.5, 0.75, 1, 1.35, 1.8, 2.4, 3):
        x, y = optimum[:, None] + fraction * start * unit_contour
        layers.append(Curve(x, y, style.GRAY, width=0.35, is_guide=True))
    layers.append(Curve(path_x[drawn], path_y[drawn], label=labels.text["path"], width=0.9, dots=True))
    layers.append(Curve(path_x[:1], path_y[:1], style.TEXT_COLOR, label=labels.text["start"], width=0, dots=True))
    layers.append(Curve(optimum[:1], optimum[1:], style.ORANGE, label=labels.text["minimum"], width=0, dots=True))
    axes = []
    half_widths = start / np.sqrt(np.diag(descent.curvature))  # of the first contour, along each axis
    for term, center, visible, half_width in zip(descent.terms, optimum, offsets[near].T, half_widths, strict=True):
        low, high = float(np.min(visible, initial=0)), float(np.max(visible, initial=0))
        pad = max(0.3 * (high - low), 0.6 * half_width - (high - low) / 2)
        axes.append(Axis(labels.term(term), limits=(center + low - pad, center + high + pad)))
    return Chart("descent", axes[0], axes[1], tuple(layers), descent.terms)
