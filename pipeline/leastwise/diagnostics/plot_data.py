"""Gathers the points and curves that the figures draw."""

import math

import numpy as np
from scipy import special
lazy from statsmodels.nonparametric.smoothers_lowess import lowess

from leastwise.arrays import Floats
from leastwise.covariance.inference import compute_t_tests
from leastwise.design.matrix import get_term_spans
from leastwise.diagnostics import scatter
from leastwise.diagnostics.context import DiagnosticContext
from leastwise.diagnostics.curvature import measure_curvature
from leastwise.diagnostics.influence import fit_extreme_rows
from leastwise.diagnostics.trial_curves import TrialCurves
from leastwise.effects.contrasts import Contrasts
from leastwise.effects.plots import build_effect_plots
from leastwise.estimators.residuals import ResidualBatch
from leastwise.results.estimator import Capability
from leastwise.results.plot_data import Band, FittedLine, Line, Mark, PartialResiduals, PlotData, ScatterData
from leastwise.sample.model_matrix import Batch

MAX_PARTIAL_PLOTS = 4
MIN_SMOOTHED_ROWS = 15
MAX_SMOOTHED_ROWS = 10_000


def gather_plot_data(context: DiagnosticContext, contrasts: Contrasts) -> PlotData:
    """Return the data of every diagnostic and effect figure, from `context` and its `contrasts`."""
    model_matrix, has_leverage = context.model_matrix, Capability.LEVERAGE in context.model.capabilities
    no_rows = model_matrix.encoder.encode_batch(context.sampled_rows[:0])
    extreme = fit_extreme_rows(context) if has_leverage else ResidualBatch.from_model(context.model, no_rows)
    ridge, factor = context.evaluation.ridge_tuning, context.fit.factors.full_sample
    sampled, marked = (scatter.compute_coordinates(model_matrix.encoder, rows) for rows in (context.subsample, extreme))

    def build_scatter(name: str, smoothed: bool = False) -> ScatterData:
        x, y = scatter.select_finite(*sampled[name])
        marks, trend = _build_marks(extreme.batch, *marked[name]), _fit_trend(x, y) if smoothed else None
        if not (sums := context.get_sums(scatter.ScatterGrids)):
            return ScatterData(x, y, marks=marks, trend=trend)
        grid = context.get_summary(scatter.ScatterGrids).grids[name]
        x, y, counts = grid.get_centers(sums.cells[name])
        return ScatterData(x, y, marks=marks, trend=trend, counts=counts, cell=grid.cell)

    ridge_path = ridge.standardize_slopes(model_matrix, factor, context.solution.kept_columns)
    if not has_leverage:  # The other figures read each residual as one error of known variance.
        focus = [column for column in context.focus if column not in context.evidence.answered_columns]
        return PlotData(
            ridge_path if Capability.LEAST_SQUARES in context.model.capabilities else {},
            observed=build_scatter("observed"),
            effects=build_effect_plots(contrasts, tuple(focus)),
        )
    quantiles, quantile_band = _build_qq_plot(context, extreme)
    fitted_line = None
    if (column := scatter.get_sole_column(model_matrix.encoder)) is not None:
        fitted_line = FittedLine(column, build_scatter("fitted_line"), *_compute_bands(contrasts, column))
    return PlotData(
        observed=build_scatter("observed"),
        residuals=build_scatter("residuals", smoothed=True),
        scale_location=build_scatter("scale_location", smoothed=True),
        leverage=build_scatter("leverage"),
        quantiles=quantiles,
        quantile_band=quantile_band,
        over_time=build_scatter("over_time", smoothed=True) if model_matrix.sampling_design.time else None,
        fitted_line=fitted_line,
        partial_residuals=() if fitted_line else _build_partial_plots(context, extreme),
        effects=() if fitted_line else build_effect_plots(contrasts, context.focus),
        ridge_path=ridge_path,
    )


def _build_marks(extreme: Batch, x: Floats, y: Floats) -> tuple[Mark, ...]:
    marks = map(Mark, extreme.rows.row_numbers.tolist(), x.tolist(), y.tolist(), strict=True)
    return tuple(mark for mark in marks if math.isfinite(mark.x) and math.isfinite(mark.y))


def _fit_trend(x: Floats, y: Floats) -> Line | None:
    step = -(-len(x) // MAX_SMOOTHED_ROWS) or 1
    x, y = x[::step], y[::step]
    if len(x) < MIN_SMOOTHED_ROWS or not np.ptp(x) or len(np.unique(np.round((x - x.min()) / np.ptp(x), 9))) < 6:
        return None
    # Local regression is unstable at the boundaries, so the curve spans the 1st to the 99th percentile.
    low, high = np.quantile(x, [0.01, 0.99])
    if low == high:
        return None
    grid = np.linspace(0, 1, 30)
    smooth = lowess(y, (x - low) / (high - low), frac=2 / 3 if len(x) < 200 else 0.4, it=0, xvals=grid)
    return Line(*scatter.select_finite(low + grid * (high - low), smooth))


def _build_qq_plot(context: DiagnosticContext, extreme: ResidualBatch) -> tuple[ScatterData, Band]:
    if sums := context.get_sums(scatter.ScatterGrids):
        steps, counts = sums.studentized.consolidate()
        values = steps.astype(float) * scatter.QUANTILE_STEP
    else:
        values = np.sort(context.subsample.studentized[np.isfinite(context.subsample.studentized)])
        counts = np.ones(len(values))
    row_count = counts.sum()
    x = special.ndtri((np.cumsum(counts) - counts / 2) / row_count)
    t = extreme.studentized
    marks = _build_marks(extreme.batch, np.interp(t, values, x), t) if row_count else ()
    # The k-th of n uniform values follows a beta distribution.
    levels = special.ndtr(np.linspace(x[0], x[-1], 40)) if row_count else x
    ranks = np.clip(levels * row_count + 0.5, 1, max(row_count, 1))
    tails = 0.5 + context.model.confidence * np.array([[-0.5], [0.5]])
    low, high = special.stdtrit(context.model.df - 1, special.betaincinv(ranks, row_count + 1 - ranks, tails))
    return ScatterData(x, values, marks=marks), Band(special.ndtri(levels), special.ndtri(levels), low, high)


def _compute_bands(contrasts: Contrasts, column: str) -> tuple[Band, Band]:
    """Return the classical confidence and prediction bands."""
    predictor, fitted = contrasts.predictors[column], contrasts.model
    x = np.linspace(predictor.get_quantile(0), predictor.get_quantile(1), 120)
    tests, h = contrasts.predict_scenarios([{column: value} for value in x.tolist()])
    estimates, sigma = tests.estimates, fitted.sigma * fitted.scaling.unit
    intervals = (compute_t_tests(estimates, sigma * np.sqrt(h + new), fitted.df, fitted.confidence) for new in (0, 1))
    confidence, prediction = (Band(x, estimates, interval.low, interval.high) for interval in intervals)
    return confidence, prediction


def _build_partial_plots(context: DiagnosticContext, extreme: ResidualBatch) -> tuple[PartialResiduals, ...]:
    scaling, means = context.model_matrix.scaling, context.fit.factors.full_sample.means
    columns = {term.name: span for term, span in get_term_spans(context.design).items()}
    step = -(-len(context.sampled_rows) // scatter.MAX_POINTS)

    def build_plot(name: str) -> PartialResiduals:
        column = columns[name][0]
        slope = context.solution.coefficients[column] * scaling.unit

        def compute_points(batch: Batch, rows: ResidualBatch) -> tuple[Floats, Floats, Floats]:
            x = batch.matrix[:, column] / batch.root_weights
            component = (x - means[column]) * slope
            y = component + rows.residuals / batch.root_weights * scaling.unit
            return x * scaling.scale[column] + scaling.center[column], y, component

        x, y, component = compute_points(context.model_matrix.subsample, context.subsample)
        marks, ends = _build_marks(extreme.batch, *compute_points(extreme.batch, extreme)[:2]), [x.argmin(), x.argmax()]
        is_sampled = context.row_count > scatter.MAX_POINTS
        points = ScatterData(x[::step], y[::step], marks=marks, trend=_fit_trend(x, y), sampled=is_sampled)
        return PartialResiduals(name, points, Line(x[ends], component[ends]))

    tests, curved = measure_curvature(context).by_predictor, context.get_summary(TrialCurves).curved
    excluded = (*curved, *context.evaluation.ols.aliased)
    linear = (name for name in tests if len(columns.get(name, ())) == 1 and name not in excluded)
    by_curvature = sorted(linear, key=lambda name: -round(tests[name].fraction, 9))
    return tuple(map(build_plot, by_curvature[:MAX_PARTIAL_PLOTS]))
