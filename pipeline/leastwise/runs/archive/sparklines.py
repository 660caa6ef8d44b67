"""Coordinates, from 0 to 100, of the inline SVG charts on the archive's pages."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from leastwise.results.monitoring import ControlChart

type Estimate = tuple[float, float, float]  # value, lower bound, upper bound

MARGIN = 4
MAX_TICKS = 8


@dataclass(frozen=True)
class Sparkline:
    """The coordinates of one estimate and its interval over successive runs."""

    line: str  # SVG points
    band: str
    dots: dict[int, tuple[float, float]]  # by index in the series
    ticks: dict[int, float]  # the runs to label, which always include the last
    lowest: float
    highest: float
    estimates: Sequence[Estimate]


@dataclass(frozen=True)
class ControlPlot:
    """A control `chart` as a `sparkline` whose band is the limits. `zero` is the y coordinate of the expected total."""

    chart: ControlChart
    sparkline: Sparkline
    zero: float


@dataclass(frozen=True)
class IntervalBar:
    """An estimate and its interval, with their x coordinates. `zero` is that of 0, if it is in range."""

    estimate: float
    low: float
    high: float
    positions: Estimate
    zero: float | None


def build_sparkline(estimates: Sequence[Estimate]) -> Sparkline:
    """Return the sparkline of `estimates`, evenly spaced with the oldest first."""
    to_y, lowest, highest = _create_scale(estimates)
    last = len(estimates) - 1
    to_x = _create_scale([(0, 0, last)])[0]
    dots, low, high = (
        {index: (to_x(index), round(100 - to_y(y), 1)) for index, y in enumerate(values) if math.isfinite(y)}
        for values in zip(*estimates, strict=True)
    )
    paths = dots.values(), [*low.values(), *reversed(high.values())]
    line, band = (" ".join(f"{x},{y}" for x, y in points) for points in paths)
    ticks = {index: to_x(index) for index in range(last, -1, -math.ceil(len(estimates) / MAX_TICKS))}
    return Sparkline(line, band, dots, ticks, lowest, highest, estimates)


def build_control_plot(chart: ControlChart) -> ControlPlot:
    """Return the coordinates of `chart`, which must have a period."""
    sparkline = build_sparkline(chart.points)
    return ControlPlot(chart, sparkline, round(100 - _create_scale(chart.points)[0](0), 1))


def build_interval_bars(estimates: Sequence[Estimate], *, includes_zero: bool = False) -> list[IntervalBar]:
    """Return a bar for each of `estimates`, on a common scale that, with `includes_zero`, extends to 0."""
    to_x, lowest, highest = _create_scale([*estimates, (0, 0, 0)] if includes_zero else estimates)
    zero = to_x(0) if includes_zero or lowest < 0 < highest else None
    return [IntervalBar(value, low, high, (to_x(value), to_x(low), to_x(high)), zero) for value, low, high in estimates]


def _create_scale(estimates: Sequence[Estimate]) -> tuple[Callable[[float], float], float, float]:
    finite = [value for estimate in estimates for value in estimate if math.isfinite(value)]
    lowest, highest = min(finite, default=math.nan), max(finite, default=math.nan)

    def to_position(value: float) -> float:
        return round(MARGIN + (100 - 2 * MARGIN) * (value - lowest) / (highest - lowest), 1) if highest > lowest else 50

    return to_position, lowest, highest
