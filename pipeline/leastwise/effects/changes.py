"""The change in a predictor that its effect is stated for."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.expressions import get_log_base, is_linear
from leastwise.effects.contrasts import Contrasts
from leastwise.effects.predictors import Predictor, Scenario, Value
from leastwise.results.summary import Change

PERCENT = 10
FEW_LEVELS = 6
MIN_LEVEL_ROWS = 5
DAYS_PER_YEAR = 365.25
YEAR_COLUMN = re.compile(r"(fiscal|calendar)?[ _.]?(year|yr)|year\(.*\)|年[份度]?", re.IGNORECASE)
MIN_TURN = 0.1  # A curve turns when its lesser side moves by this fraction of the greater one.


@dataclass(frozen=True)
class Comparison:
    """A change in one predictor, with other predictors fixed at `given`, optionally crossed with `across`."""

    change: Change
    rank_scale: float  # turns its effect into that of a change of about two SDs, so that effects can be ranked
    given: Scenario = field(default_factory=dict)
    shape: Literal["valley", "peak"] | None = None
    across: Change | None = None
    family_size: int = 1  # the comparisons that it was picked from
    is_annual_trend: bool = False


def list_comparisons(
    contrasts: Contrasts, predictor: Predictor, given: Scenario, *, is_local: bool = False
) -> Iterator[Comparison]:
    """Yield the comparisons that describe the effect of `predictor`, with other predictors fixed at `given`.

    With `is_local`, a curve is described by one step, as a straight line is.
    """
    name, stats = predictor.name, predictor.summary.distribution
    if predictor.levels:
        yield from _list_level_pairs(contrasts, predictor, given)
        return
    if not (stats and stats.sd):
        return
    median, low, high = map(predictor.get_quantile, (0.5, 0.25, 0.75))
    if low == high:
        low, high = stats.minimum, stats.maximum
    if two := predictor.two_values:
        yield Comparison(Change(name, "level", math.nan, *two), 2 * stats.sd / (two[1] - two[0]), given)
    elif is_local or all(map(is_linear, predictor.variables)):
        span, is_date = stats.maximum - stats.minimum, predictor.summary.reading.kind == "date"
        year = DAYS_PER_YEAR if is_date else 1.0 if YEAR_COLUMN.fullmatch(name) else math.inf
        is_unit_step = 0.25 <= stats.sd < 50 and span > 1
        step = year if span >= year else 1.0 if is_unit_step else 10.0 ** math.floor(math.log10(2 * stats.sd))
        change = Change(name, "step", step, median, median + step)
        yield Comparison(change, 2 * stats.sd / step, given, is_annual_trend=span >= year)
    elif all(map(get_log_base, predictor.variables)):
        growth = 1 + PERCENT / 100
        rank_scale = 1.5 * math.log(high / low) / math.log(growth)
        yield Comparison(Change(name, "percent", PERCENT, median, median * growth), rank_scale, given)
    else:
        yield from _list_curve_changes(contrasts, predictor, given, low, high)


def center_comparison(item: Comparison) -> Comparison:
    """Center the step of `item` on the value that it is given for its own column, if it is given one."""
    center, half_step = item.given.get(item.change.column), item.change.amount / 2
    if not isinstance(center, float):
        return item
    return replace(item, change=replace(item.change, start=center - half_step, end=center + half_step))


def compare_levels(predictor: Predictor, start: str, end: str, given: Scenario, family_size: int = 1) -> Comparison:
    """Return the comparison of levels `start` and `end`, one of `family_size` for the multiplicity adjustment."""
    counts = predictor.levels
    rank_scale = 2 * math.sqrt(counts[start] * counts[end] / (counts[start] + counts[end]) / predictor.row_count)
    return Comparison(Change(predictor.name, "level", math.nan, start, end), rank_scale, given, family_size=family_size)


def _list_level_pairs(contrasts: Contrasts, predictor: Predictor, given: Scenario) -> list[Comparison]:
    """Compare each of a few levels with the base; of many, the highest with the lowest, ignoring rare levels."""
    base, *others = counts = predictor.levels
    if len(counts) <= FEW_LEVELS:
        return [compare_levels(predictor, base, level, given) for level in others]
    min_count = min(MIN_LEVEL_ROWS, sorted(counts.values())[-2])
    levels = [level for level in counts if counts[level] >= min_count]
    means = _predict_values(contrasts, predictor.name, levels, given)
    return [compare_levels(predictor, levels[means.argmin()], levels[means.argmax()], given, math.comb(len(levels), 2))]


def _list_curve_changes(
    contrasts: Contrasts, predictor: Predictor, given: Scenario, low: float, high: float
) -> Iterator[Comparison]:
    """Compare the quartiles or, if the curve has an extremum in the middle 90% of rows, that with either end."""
    name, ends = predictor.name, (predictor.get_quantile(0.05), predictor.get_quantile(0.95))
    x = [*np.linspace(*ends, 181).tolist(), low, high]
    *curve, y_low, y_high = _predict_values(contrasts, name, x, given)
    turns: dict[Literal["valley", "peak"], int] = {"valley": int(np.argmin(curve)), "peak": int(np.argmax(curve))}
    sides = {shape: min(abs(curve[end] - curve[i]) for end in (0, -1)) for shape, i in turns.items()}
    shape = max(sides, key=sides.__getitem__)
    if sides[shape] > MIN_TURN * np.ptp(curve):
        decimals = 2 - math.floor(math.log10(ends[1] - ends[0]))
        turn, *outer = (round(value, decimals) for value in (x[turns[shape]], *ends))
        yield from (Comparison(Change(name, "range", math.nan, turn, end), 1, given, shape) for end in outer)
    elif y_low != y_high:
        yield Comparison(Change(name, "range", math.nan, low, high), 1.5, given)
    else:  # as with I(x > 9)
        yield Comparison(Change(name, "range", math.nan, *map(predictor.get_quantile, (0, 1))), 1, given)


def _predict_values(contrasts: Contrasts, column: str, values: Sequence[Value], given: Scenario) -> Floats:
    return contrasts.model.predict(contrasts.build_scenario_matrix([given | {column: value} for value in values]))
