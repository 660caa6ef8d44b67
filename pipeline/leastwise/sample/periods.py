"""Numbers the periods of regular times, so that a covariance can see their gaps."""

import numpy as np

from leastwise.arrays import Floats
from leastwise.results.derived import Calendar
from leastwise.sample.calendar import DATE_GRAINS, NUMBER_GRAINS, TOLERANCE

MAX_TIMES_EXAMINED = 20_000
MIN_ADJACENT_FRACTION = 0.2  # With fewer, the times are those of events, and their step is only their precision.


def find_calendar_with_gaps(time: str, times: Floats, *, is_date: bool) -> Calendar | None:
    """Return the calendar of the distinct, ascending `times` of the column `time`, if they skip any of its periods."""
    calendar = _find_regular_calendar(time, times[:MAX_TIMES_EXAMINED], is_date=is_date)
    return calendar if calendar and (np.diff(count_periods(times, calendar)) > 1.5).any() else None


def _find_regular_calendar(time: str, times: Floats, *, is_date: bool) -> Calendar | None:
    """Return the calendar with the fewest gaps in which all `times` lie whole steps apart, and many one step apart."""
    best, best_count = None, MIN_ADJACENT_FRACTION * len(times)
    for grain, count_units in (DATE_GRAINS if is_date else NUMBER_GRAINS).items():
        gaps = np.diff(count_units(times))
        if not (len(gaps) and gaps.min() > 0):
            continue
        steps = np.rint(gaps / gaps.min())
        calendar = Calendar(time, None, grain, float(gaps.sum() / steps.sum()))
        is_regular = np.abs(gaps / calendar.step - steps).max() <= TOLERANCE
        if is_regular and (count := int(np.count_nonzero(steps == 1))) > best_count:
            best, best_count = calendar, count
    return best


def count_periods(times: Floats, calendar: Calendar) -> Floats:
    """Return `times` in steps of `calendar`. The difference between two is close to a whole number."""
    return (DATE_GRAINS | NUMBER_GRAINS)[calendar.grain](times) / calendar.step
