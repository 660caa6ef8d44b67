"""Divides time into periods of equal length: those of the new rows, and the earlier ones that are backtested."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.design.evaluation import floor_months
from leastwise.report.numbers import format_date
from leastwise.sample.calendar import NUMBER_GRAINS

YEAR, MONTH, WEEK = 365.25, 365.25 / 12, 7  # in days
CALENDAR_LENGTHS = (YEAR, 3 * MONTH, MONTH, WEEK, 1)
MONTH_TOLERANCE = 3.5  # days by which a whole number of months can differ from its mean length
MIN_PERIOD_COUNT = 14  # in the baseline's rows; longer periods are divided
DEFAULT_PERIOD_COUNT = 18  # at least
MAX_EARLIER_PERIODS = 120
MAX_NEW_PERIODS = 60
CODED_GRAINS: tuple[Literal["yyyymm", "yyyyq"], ...] = ("yyyymm", "yyyyq")
CADENCE_RATIOS = (1.5, 6.5)  # New rows that span this multiple of the baseline's period are divided into such periods.


@dataclass(frozen=True)
class TimeAxis:
    """Maps the values of a time column to evenly spaced coordinates, which are days unless `kind` is "number"."""

    kind: Literal["date", "yyyymm", "yyyyq", "number"]
    step: float = 1  # the usual distance between successive times

    @classmethod
    def from_times(cls, times: Floats, *, is_date: bool) -> Self:
        """Infer the axis from a sample of `times`."""
        distinct = np.unique(times)
        codes = (grain for grain in CODED_GRAINS if np.isfinite(NUMBER_GRAINS[grain](distinct)).all())
        axis = cls("date" if is_date else next(codes, "number"))
        gaps = np.diff(axis.to_coordinates(distinct))
        return cls(axis.kind, float(gaps[gaps < 1.5 * np.median(gaps)].mean())) if len(gaps) else axis

    @property
    def has_dates(self) -> bool:
        """Whether the coordinates are days since 1970."""
        return self.kind != "number"

    def to_coordinates(self, times: Floats) -> Floats:
        """Return the coordinates of `times`. A code such as 202412 becomes the first day of its period."""
        if self.kind in ("date", "number"):
            return times
        months = (NUMBER_GRAINS[self.kind](times) - 1) * (3 if self.kind == "yyyyq" else 1)
        return _get_month_starts(months - 1970 * 12)

    def format_time(self, coordinate: float) -> str:
        """Return `coordinate` as a number or an ISO date, with the time if steps are under a day. NaN gives ""."""
        if not np.isfinite(coordinate):
            return ""
        if not self.has_dates:
            return f"{coordinate:.10g}"
        hours, minutes = divmod(min(round(coordinate % 1 * 1440), 1439), 60)
        return format_date(coordinate) + (f" {hours:02}:{minutes:02}" if self.step < 0.9 else "")

    def compute_season_weights(self, starts: Floats, ends: Floats, earlier_count: int) -> Floats:
        """Return, for each period, its overlap with each of the first `earlier_count` periods whole seasons before.

        `starts` and `ends` are the first and last times. The season is a year or, for periods up to a day, a week.
        """
        if not (self.has_dates and earlier_count):
            return np.zeros((len(starts), earlier_count))
        ends = ends + self.step
        season = WEEK if np.median(ends - starts) < 1.5 else YEAR
        middles = (starts + ends)[:, None] / 2
        shifts = np.maximum(1, np.rint((middles - middles[:earlier_count].T) / season)) * season
        low = np.maximum(starts[:, None] - shifts, starts[:earlier_count])
        high = np.minimum(ends[:, None] - shifts, ends[:earlier_count])
        return np.asarray(
            np.maximum(0, high - low) / (ends - starts)[:, None] * (shifts > 1.5 * (ends - starts)[:, None])
        )


@dataclass(frozen=True)
class PeriodGrid:
    """Periods of one `length`. `edges` are their lower bounds: first the earlier periods', then the new ones'."""

    axis: TimeAxis
    length: float
    edges: Floats
    earlier_count: int

    @classmethod
    def from_range(cls, axis: TimeAxis, first: float, cutoff: float, last: float, cadence: float) -> Self:
        """Divide the times from `first` to `last`, of which those after `cutoff` are new.

        `cadence` is the period length of the baseline, or NaN. Without a history in the file, `first` is `cutoff`.
        """
        new_span, earlier_span = last - cutoff, cutoff - first + axis.step
        length = cadence if not new_span or CADENCE_RATIOS[0] < new_span / cadence < CADENCE_RATIOS[1] else new_span
        if not length > 0 or (
            first < cutoff and earlier_span / length < MIN_PERIOD_COUNT and not length <= 1.2 * cadence
        ):
            length = _select_default_length(axis, earlier_span)
        length = max(length, new_span / MAX_NEW_PERIODS, axis.step)
        month_count = round(length / MONTH)
        is_monthly = axis.has_dates and month_count > 0 and abs(length - month_count * MONTH) <= MONTH_TOLERANCE
        is_monthly &= not 1.5 < axis.step < MONTH - MONTH_TOLERANCE  # Months hold unequal numbers of weeks.
        length = month_count * MONTH if is_monthly else round(length / axis.step) * axis.step
        earlier_count = min(MAX_EARLIER_PERIODS, int(earlier_span / length + 0.2))
        offsets = np.arange(-earlier_count, max(1, round(new_span / length)) if new_span else 0)
        origin = cutoff + min(axis.step, MONTH) / 2
        edges = _add_months(origin, offsets * month_count) if is_monthly else origin + offsets * length
        return cls(axis, length, np.where(offsets == 0, np.nextafter(cutoff, np.inf), edges), earlier_count)

    @property
    def cutoff(self) -> float:
        """The last time of the baseline. There must be new periods."""
        return float(np.nextafter(self.edges[self.earlier_count], -np.inf))

    @property
    def new_count(self) -> int:
        """The number of new periods."""
        return len(self.edges) - self.earlier_count

    def assign_periods(self, coordinates: Floats) -> Ints:
        """Return the index of the period of each of `coordinates`, or -1 before the first."""
        return np.searchsorted(self.edges, coordinates, "right") - 1


def _select_default_length(axis: TimeAxis, span: float) -> float:
    """Return the longest calendar period of which `span` holds DEFAULT_PERIOD_COUNT, or else that fraction of it."""
    longest = span / DEFAULT_PERIOD_COUNT
    return next((length for length in CALENDAR_LENGTHS if axis.has_dates and length <= longest), longest)


def _get_month_starts(months: Floats) -> Floats:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(float)


def _add_months(day: float, offsets: Ints) -> Floats:
    """Return the days at the same fraction of the month as `day`, `offsets` months later."""
    months = floor_months(np.array([day])) + np.append(0, offsets)
    starts = _get_month_starts(months)
    lengths = _get_month_starts(months + 1) - starts
    return np.asarray((starts + (day - starts[0]) / lengths[0] * lengths)[1:])
