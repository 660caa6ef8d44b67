"""Finds the period of a series, and numbers its rows by it."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.data.cells.periods import compute_epoch_days, normalize_codes, number_periods
from leastwise.design.evaluation import extract_date_part, floor_days, floor_months
from leastwise.results.derived import Calendar, Grain
from leastwise.results.reading import Resolution

TOLERANCE = 0.15  # of a step: months written as 1990.08 and 1990.17 are one step apart


def _count_business_days(days: Floats) -> Floats:
    weekday = extract_date_part("weekday", days)
    return np.where(weekday <= 5, (floor_days(days) + 3) // 7 * 5 + weekday, np.nan)


def _count_weeks_of_year(days: Floats, week_count: int) -> Floats:
    """Count weeks that start on 1 January and every 7 days after it: 52 a year in Stata, and 53 in SPSS."""
    counts, is_date = np.full(len(days), np.nan), days == np.floor(days)
    years = np.nan_to_num(extract_date_part("year", days[is_date])).astype(np.int64)
    weeks = (days[is_date] - compute_epoch_days(years, np.ones_like(years), np.ones_like(years))) / 7
    counts[is_date] = np.where((weeks % 1 == 0) & (weeks < week_count), years * week_count + weeks, np.nan)
    return counts


def _count_coded_periods(times: Floats, resolution: Resolution) -> Floats:
    """Count the periods in codes such as 202412, or 2412 with a two-digit year."""
    codes = np.where(times < 10_000, times + 200_000, times)
    return number_periods(np.where(normalize_codes(codes) == codes, codes, np.nan), resolution)


def _count_seconds(days: Floats) -> Floats:
    return np.round(days * 86_400, 3)


# Each counts time in its own unit, and gives NaN for a time that it cannot represent. The first wins a tie.
DATE_GRAINS: dict[Grain, Callable[[Floats], Floats]] = {
    "year": lambda days: floor_months(days) // 12,
    "quarter": lambda days: floor_months(days) // 3,
    "month": floor_months,
    "week": lambda days: (floor_days(days) + 3) // 7,
    "week_of_52": partial(_count_weeks_of_year, week_count=52),
    "week_of_53": partial(_count_weeks_of_year, week_count=53),
    "day": floor_days,
    "business_day": _count_business_days,
    "sunday_to_thursday": lambda days: _count_business_days(days + 1),
    "time": _count_seconds,  # the only grain of instants; the others count local time
    "local_time": _count_seconds,
}
NUMBER_GRAINS: dict[Grain, Callable[[Floats], Floats]] = {
    "number": lambda times: times,
    "yyyyq": lambda times: number_periods(normalize_codes(np.where(times < 1e5, times, np.nan)), "quarter"),
    "yyyymm": partial(_count_coded_periods, resolution="month"),
    "yyyyww": partial(_count_coded_periods, resolution="week"),
}


@dataclass(frozen=True)
class TimeIndex:
    """Times in order within each unit."""

    units: Floats
    times: Floats
    local_times: Floats  # as written; they differ from `times` only where those have a zone

    @property
    def continues(self) -> Mask:
        """Whether each row but the first has the unit of the row before it."""
        return np.equal(self.units[1:], self.units[:-1])

    def compute_gaps(self, grain: Grain) -> Floats:
        """Return the difference between successive times, in units of `grain`."""
        return np.diff((DATE_GRAINS | NUMBER_GRAINS)[grain](self.times if grain == "time" else self.local_times))

    def number_periods(self, calendar: Calendar, max_lag: int) -> Floats:
        """Number the rows by `calendar` period. A new unit, or a time between periods, is over `max_lag` further on."""
        steps = _count_steps(self.compute_gaps(calendar.grain), calendar.step)
        return np.cumsum(np.append(0.0, np.where(self.continues & (steps <= max_lag), steps, max_lag + 1)))


@dataclass(frozen=True)
class _Minimum:
    value: float

    def merge(self, other: Self) -> _Minimum:
        """Return the lesser of this and `other`, or NaN if either is."""
        return _Minimum(float(np.minimum(self.value, other.value)))


def find_min_gaps(grains: Iterable[Grain], series: TimeIndex) -> dict[Grain, _Minimum]:
    """Return the least gap between two rows of a unit of `series`, in each of `grains`."""
    gaps = ((grain, series.compute_gaps(grain)[series.continues]) for grain in grains)
    return {grain: _Minimum(float(values.min(initial=math.inf))) for grain, values in gaps}


def count_neighbors(steps: Mapping[Grain, float], series: TimeIndex) -> dict[Grain, int]:
    """Count the rows of `series` that follow another of their unit by one step, for each grain in `steps`."""
    counts = ((grain, _count_steps(series.compute_gaps(grain), step)) for grain, step in steps.items())
    return {grain: int((series.continues & (step_counts == 1)).sum()) for grain, step_counts in counts}


def _count_steps(gaps: Floats, step: float) -> Floats:
    steps = np.rint(gaps / step)
    return np.where((steps > 0) & (np.abs(gaps / step - steps) <= TOLERANCE), steps, np.nan)
