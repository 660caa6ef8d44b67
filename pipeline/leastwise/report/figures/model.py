"""Figures of the fit and its coefficients."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.report.answer_view import AnswerView, Estimate
from leastwise.report.figures.chart import Axis, Chart, ChartLabels, Curve, Intervals, Layer, Ribbon, Rule, Scatter
from leastwise.report.figures.style import DASHES, GRAY, PALETTE, TEXT_COLOR
from leastwise.results.absorbed import AbsorbedFactor
from leastwise.results.estimator import Capability
from leastwise.results.plot_data import Band, EffectPlot, FittedLine, PlotData, ScatterData
from leastwise.results.results import Results
from leastwise.results.summary import Effect

MAX_TERMS, MAX_LEVELS = 24, 12
MAX_FACTORS, MIN_BINNED_LEVELS = 2, 15
ROW_HEIGHT = 9.5


def build_charts(results: Results, plot_data: PlotData, labels: ChartLabels) -> Iterator[Chart]:
    """Yield the charts of the fit, effects, adjusted means, coefficients and fixed effects."""
    answer = AnswerView(results)
    if line := plot_data.fitted_line:
        yield _plot_fitted_line(
            line, build_axis(results, line.column, labels), _build_response_axis(results, labels, "target"), labels
        )
    if Capability.INFERENCE in results.capabilities:
        yield _plot_observed(results, plot_data.observed, labels)
    if answer.statements and (results.model.focus or not line):
        yield _plot_effects(answer, labels)
    for column, means in list(results.means.items())[:1]:
        if any(math.isfinite(mean.estimate) for mean in means.values()):
            yield _plot_means(answer, column, labels)
    if len(terms := rank_terms(results)) > 1 and not line:
        yield _plot_coefficients(results, terms[:MAX_TERMS], labels)
    for effect in plot_data.effects:
        chart = _plot_effect(answer, effect, build_axis(results, effect.column, labels), labels)
        is_focus = effect is plot_data.effects[0] and effect.column in results.model.focus and not results.means
        yield replace(chart, kind="focus") if is_focus else chart
    for factor in results.absorbed.factors[:MAX_FACTORS] if results.absorbed else ():
        if factor.levels >= MIN_BINNED_LEVELS and factor.maximum > factor.minimum:
            yield _plot_fixed_effects(factor, labels)


def rank_terms(results: Results) -> list[str]:
    """Return the terms that have a finite standardized coefficient, by decreasing absolute value."""
    sizes = {term: abs(coefficient.standardized) for term, coefficient in results.ols.coefficients.items()}
    return sorted((term for term, size in sizes.items() if math.isfinite(size)), key=lambda term: -sizes[term])


def build_axis(results: Results, column: str, labels: ChartLabels) -> Axis:
    """Return the axis for `column`, with date or integer ticks where its values call for them."""
    summary = results.data.columns.get(column)
    if summary is None:  # an expression
        return Axis(labels.column(column))
    low, high = (summary.distribution.minimum, summary.distribution.maximum) if summary.distribution else (0, 0)
    is_integer = low % 1 == high % 1 == 0 and high > low + 1
    return Axis(labels.column(column), dates=summary.reading.kind == "date", integer=is_integer)


def _build_response_axis(results: Results, labels: ChartLabels, key: str) -> Axis:
    """Return the axis with the label `key` for values of the response. A logarithm has ticks in the target's units."""
    is_logged = math.isfinite(results.model.log_base)
    return Axis(labels.text[f"{key}_value"], log_base=results.model.log_base) if is_logged else Axis(labels.text[key])


def _plot_fitted_line(line: FittedLine, x: Axis, y: Axis, labels: ChartLabels) -> Chart:
    mean, prediction = line.confidence, line.prediction
    outer = Ribbon(prediction.x, prediction.low, prediction.high, opacity=0.09, label=labels.text["prediction_band"])
    inner = Ribbon(mean.x, mean.low, mean.high, opacity=0.24, label=labels.text["confidence_band"])
    layers = (outer, inner, Scatter(line.points), Curve(mean.x, mean.y, TEXT_COLOR, width=1))
    return Chart("fitted_line", x, y, layers, (line.column,))


def _plot_observed(results: Results, scatter: ScatterData, labels: ChartLabels) -> Chart:
    limits = np.array([min(scatter.x.min(), scatter.y.min()), max(scatter.x.max(), scatter.y.max())])
    layers = (Scatter(scatter), Curve(limits, limits, GRAY, width=0.8, is_guide=True))
    x_axis, y_axis = (_build_response_axis(results, labels, key) for key in ("predicted", "observed"))
    return Chart("observed", x_axis, y_axis, layers)


def _plot_coefficients(results: Results, terms: list[str], labels: ChartLabels) -> Chart:
    rows = [results.ols.coefficients[term] for term in terms]
    values = np.array([(row.standardized, row.standardized_ci_low, row.standardized_ci_high) for row in rows])
    layers = (Rule(0, vertical=True), Intervals(np.arange(float(len(terms))), values[:, 0], values[:, 1], values[:, 2]))
    x_axis, y_axis = Axis(labels.text["standardised"]), Axis(categories=tuple(map(labels.term, terms)))
    chart = Chart("coefficients", x_axis, y_axis, layers, tuple(terms))
    return replace(chart, height=max(chart.height, round(30 + ROW_HEIGHT * len(terms))))


def _plot_effects(answer: AnswerView, labels: ChartLabels) -> Chart:
    effects = answer.plotted_effects
    is_elasticity = all(effect.is_elasticity for effect in effects)
    intervals = _build_intervals([answer.convert_effect(effect, as_elasticity=is_elasticity) for effect in effects])
    format_effect = (
        _format_conditions if answer.plots_one_change else partial(_format_effect, as_elasticity=is_elasticity)
    )
    names = (format_effect(effect, labels) for effect in effects)
    x_axis = Axis(labels.text["elasticity" if is_elasticity else "difference"])
    chart = Chart("effects", x_axis, Axis(categories=tuple(names)), (Rule(0, vertical=True), intervals))
    return replace(chart, height=max(chart.height, round(30 + ROW_HEIGHT * len(effects))))


def _format_conditions(effect: Effect, labels: ChartLabels) -> str:
    """Return the values of the moderators of `effect`. A number, also as a level, has its column's name."""
    values = ((name, effect.given[name]) for name in effect.moderators)
    return ", ".join(
        f"{labels.column(name)} " * (not isinstance(x, str) or x.isdigit()) + labels.value(name, x)
        for name, x in values
    )


def _format_effect(effect: Effect, labels: ChartLabels, *, as_elasticity: bool) -> str:
    column, format_value = labels.column(effect.column), partial(labels.value, effect.column)
    if effect.across:
        level = f" ({labels.value(effect.across.column, effect.across.end)})" * isinstance(effect.across.end, str)
        return f"{column} × {labels.column(effect.across.column)}{level}"
    condition = f" ({_format_conditions(effect, labels)})" * bool(effect.moderators)
    if as_elasticity:
        return column + condition
    if effect.is_annual_trend:
        return f"{column} {labels.text['one_year']}{condition}"
    if effect.change in ("step", "percent"):
        return f"{column} +{labels.number(effect.amount, 4)}{'%' * (effect.change == 'percent')}{condition}"
    subject = "" if isinstance(effect.end, str) and len(effect.end) > 3 else f"{column}: "
    return f"{subject}{format_value(effect.end)} {labels.text['against']} {format_value(effect.start)}{condition}"


def _plot_means(answer: AnswerView, column: str, labels: ChartLabels) -> Chart:
    means, row_counts = answer.results.means[column], answer.results.data.columns[column].levels or {}
    most_frequent = sorted(means, key=lambda level: -row_counts.get(level, 0))[:MAX_LEVELS]
    plotted = {level: answer.convert_mean(mean) for level, mean in means.items() if level in most_frequent}
    y_axis = Axis(categories=tuple(labels.value(column, level) for level in plotted))
    return Chart(
        "means", Axis(labels.text["adjusted_mean"]), y_axis, (_build_intervals([*plotted.values()]),), (column,)
    )


def _plot_fixed_effects(factor: AbsorbedFactor, labels: ChartLabels) -> Chart:
    edges = np.linspace(factor.minimum, factor.maximum, len(factor.histogram) + 1)
    counts = np.array(factor.histogram) * (factor.levels - factor.singletons or factor.levels)
    x, y = np.repeat(edges, 2)[1:-1], np.repeat(counts, 2)
    bars = Ribbon(x, 0 * y, y, opacity=0.55)
    y_axis = Axis(labels.text["levels"], integer=True, limits=(0, None))
    return Chart("fixed_effects", Axis(labels.text["fixed_effect"]), y_axis, (bars,), (factor.column,))


def _build_intervals(estimates: list[Estimate]) -> Intervals:
    return Intervals(np.arange(float(len(estimates))), *np.transpose(estimates))


def _convert_band(answer: AnswerView, band: Band) -> Band:
    """Return `band` in the target's own units. Its limits are NaN unless the standard errors are trusted."""
    mask = 1 if answer.results.summary.errors_trusted else np.nan
    return Band(band.x, *map(answer.convert_values, (band.y, band.low * mask, band.high * mask)))


def _plot_effect(answer: AnswerView, effect: EffectPlot, column: Axis, labels: ChartLabels) -> Chart:
    curves = [(value, _convert_band(answer, band)) for value, band in effect.curves.items()][: len(PALETTE)]
    moderator = effect.moderator
    legends = [None if moderator is None or value is None else labels.value(moderator, value) for value, _ in curves]
    subjects = (effect.column,) if moderator is None else (effect.column, moderator)
    predicted = Axis(labels.text["predicted_value"])
    layers: list[Layer] = []
    for index, ((_, band), label) in enumerate(zip(curves, legends, strict=True)):
        color = PALETTE[index]
        if effect.levels is None:
            layers += [Ribbon(band.x, band.low, band.high, color), Curve(band.x, band.y, color, DASHES[index], label)]
        else:
            positions = band.x + 0.7 * (index - (len(curves) - 1) / 2) / len(curves)
            layers.append(Intervals(positions, band.y, band.low, band.high, color, label))
    if effect.levels is None:
        return Chart("effect", column, predicted, tuple(layers), subjects)
    y_axis = tuple(labels.value(effect.column, level) for level in effect.levels)
    return Chart("effect", predicted, Axis(column.label, categories=y_axis), tuple(layers), subjects)
