"""Figures of expected and structural risk."""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from leastwise.report.figures.chart import Axis, Chart, ChartLabels, Curve, Intervals, Layer, Ribbon, Rule
from leastwise.report.figures.style import DASHED, DASHES, DOTTED, GRAY, GREEN, ORANGE, PALETTE, TEXT_COLOR
from leastwise.results.plot_data import PlotData
from leastwise.results.results import Results

MAX_PATHS, LABELED_PATHS = 40, 4


def build_charts(results: Results, plot_data: PlotData, labels: ChartLabels) -> Iterator[Chart]:
    """Yield the learning curve, the coverage and, if several penalties were fitted, the ridge path and risks."""
    if len(results.risk.learning_curve) > 1 and not results.ols.perfect_fit:
        yield _plot_learning_curve(results, labels)
    if results.risk.coverage_by_fifth and results.checks["coverage"].status != "not_checked":
        yield _plot_coverage(results, labels)
    if plot_data.ridge_path and sum(point.ridge_lambda > 0 for point in results.ridge.path) > 1:
        yield _plot_ridge_path(results, plot_data, labels)
        yield _plot_ridge_risks(results, labels)


def _plot_learning_curve(results: Results, labels: ChartLabels) -> Chart:
    points = results.risk.learning_curve
    row_counts, training, holdout = np.array([(p.rows, p.training_mse, p.holdout_mse) for p in points]).T
    training_curve = Curve(row_counts, training, dashes=DASHED, label=labels.text["training"], dots=True)
    holdout_curve = Curve(row_counts, holdout, ORANGE, label=labels.text["holdout"], dots=True)
    x = Axis(labels.text["training_rows"], log=bool(row_counts[-1] > 30 * row_counts[0]), integer=True)
    is_log = bool(np.any(holdout > 10 * holdout[-1]))
    y = Axis(labels.text["mse"], log=is_log, limits=(None if is_log else 0, None))
    return Chart("learning_curve", x, y, (training_curve, holdout_curve))


def _plot_coverage(results: Results, labels: ChartLabels) -> Chart:
    """Draw the coverage in each fifth of the predictions, in percent, with its Wilson interval."""
    level = results.ols.confidence
    counts, rates = np.array([(fifth.rows, fifth.rate) for fifth in results.risk.coverage_by_fifth]).T
    pull = NormalDist().inv_cdf((1 + level) / 2) ** 2 / counts
    centers = (rates + pull / 2) / (1 + pull)
    margins = np.sqrt(pull * rates * (1 - rates) + pull**2 / 4) / (1 + pull)
    fifths = Intervals(np.arange(5.0), *100 * np.array([rates, centers - margins, centers + margins]))
    x = Axis(labels.text["coverage"], limits=(min(100 * level - 15, float(fifths.low.min()) - 2), 101))
    y = Axis(labels.text["fifth"], categories=tuple(labels.text[f"fifth_{number}"] for number in range(1, 6)))
    return Chart("coverage", x, y, (Rule(100 * level, vertical=True, dashes=DASHED), fifths))


def _mark_selected_lambda(results: Results, labels: ChartLabels) -> list[Layer]:
    penalty = results.ridge.ridge_lambda
    return [Rule(penalty, vertical=True, label=labels.text["chosen"], dashes=DOTTED)] if penalty > 0 else []


def _plot_ridge_path(results: Results, plot_data: PlotData, labels: ChartLabels) -> Chart:
    lambdas = np.array([point.ridge_lambda for point in results.ridge.path])
    positive, paths = lambdas > 0, plot_data.ridge_path
    terms = sorted(paths, key=lambda term: -np.abs(paths[term]).max())[:MAX_PATHS]
    layers: list[Layer] = [Rule(0)]
    layers += [Curve(lambdas[positive], paths[term][positive], GRAY, width=0.4) for term in terms[LABELED_PATHS:]]
    for term, color, dashes in zip(terms[:LABELED_PATHS], PALETTE, DASHES, strict=False):
        layers.append(Curve(lambdas[positive], paths[term][positive], color, dashes, labels.term(term)))
    x, y = Axis(labels.text["lambda"], log=True), Axis(labels.text["ridge_coefficient"])
    return Chart("ridge_path", x, y, (*layers, *_mark_selected_lambda(results, labels)), tuple(terms))


def _plot_ridge_risks(results: Results, labels: ChartLabels) -> Chart:
    path = [point for point in results.ridge.path if point.ridge_lambda > 0]
    table = [(p.ridge_lambda, p.mse, p.penalty, p.cv_mse, p.cv_std_error, p.holdout_mse) for p in path]
    lambdas, empirical, penalty, cv, cv_std_error, holdout = np.array(table).T
    curves = (
        Curve(lambdas, empirical, dashes=DASHED, label=labels.text["empirical"]),
        Curve(lambdas, empirical + penalty, TEXT_COLOR, DASHES[3], labels.text["structural"], width=0.9),
        Curve(lambdas, cv, GREEN, label=labels.text["cross_validated"]),
        Curve(lambdas, holdout, ORANGE, DASHES[5], labels.text["holdout"]),
    )
    finite_curves = [curve for curve in curves if np.isfinite(curve.y).any()]
    band = Ribbon(lambdas, np.maximum(cv - cv_std_error, cv / 10), cv + cv_std_error, GREEN)
    layers = (band, *finite_curves, *_mark_selected_lambda(results, labels))
    y = Axis(labels.text["mse"], log=bool(empirical[-1] > 4 * empirical[0] > 0))
    return Chart("ridge_risks", Axis(labels.text["lambda"], log=True), y, layers)
