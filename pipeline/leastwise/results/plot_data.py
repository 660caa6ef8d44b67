"""The points and curves that figures draw. Their size does not grow with the rows, and they are not stored."""

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.results.solver_traces import SolverTraces
from leastwise.results.suggestion import SuggestedEffect


@dataclass(frozen=True)
class Line:
    """A curve through the points (`x`, `y`)."""

    x: Floats
    y: Floats


@dataclass(frozen=True)
class Band(Line):
    """A curve with an interval from `low` to `high` at each point."""

    low: Floats
    high: Floats


@dataclass(frozen=True)
class Mark:
    """A row worth naming. It is one of `Influence.rows`."""

    row: int
    x: float
    y: float


@dataclass(frozen=True)
class ScatterData:
    """A scatter: one point for each row or, on large data, the centre of each occupied cell of a fine grid."""

    x: Floats
    y: Floats
    counts: Ints | None = None  # rows in each cell
    cell: tuple[float, float] | None = None  # width and height
    marks: tuple[Mark, ...] = ()
    trend: Line | None = None  # a smoother
    sampled: bool = False  # only the seeded sample and the marks are here


@dataclass(frozen=True)
class FittedLine:
    """The data and the fit, for a model of one numeric column."""

    column: str
    points: ScatterData
    confidence: Band
    prediction: Band


@dataclass(frozen=True)
class PartialResiduals:
    """The residuals plus one column's part of the fit, against that column."""

    column: str
    points: ScatterData
    fit: Line


@dataclass(frozen=True)
class EffectPlot:
    """The predicted target along one column, with the others at typical values, and robust bands."""

    column: str
    levels: tuple[str, ...] | None  # for a category, x is the position in these
    moderator: str | None
    curves: dict[float | str | None, Band]  # by the moderator's value


@dataclass(frozen=True)
class TimeSeries:
    """Means for each time or, on a long series, each stretch of times. The predictions are from the training rows."""

    times: Floats
    observed: Floats
    predicted: Floats
    holdout_start: float


NO_POINTS = ScatterData(np.empty(0), np.empty(0))
NO_TRACES = SolverTraces({}, None, {})


@dataclass(frozen=True)
class PlotData:
    """Where only ridge is fitted, the scatters have no points."""

    ridge_path: dict[str, Floats]  # standardised coefficients at each of `Ridge.path`
    solvers: SolverTraces = NO_TRACES
    observed: ScatterData = NO_POINTS  # against fitted
    residuals: ScatterData = NO_POINTS  # times √weight, against fitted
    scale_location: ScatterData = NO_POINTS  # √|standardised residual| against fitted
    leverage: ScatterData = NO_POINTS  # standardised residual against leverage
    quantiles: ScatterData = NO_POINTS  # studentized residuals against normal quantiles, always as points
    quantile_band: Band | None = None  # pointwise
    over_time: ScatterData | None = None  # residuals against the time column
    fitted_line: FittedLine | None = None
    partial_residuals: tuple[PartialResiduals, ...] = ()  # the most curved first
    effects: tuple[EffectPlot, ...] = ()
    series: TimeSeries | None = None
    suggested_effects: tuple[SuggestedEffect, ...] = ()
