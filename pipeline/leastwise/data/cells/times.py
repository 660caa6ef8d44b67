"""The model of a time column: local times or instants, with a resolution if its cells are period codes."""

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.data.cells.dates import LATEST_YEAR, ParsedDates, match_date, parse_dates, parse_numeric_dates
from leastwise.data.cells.patterns import PatternIndex
from leastwise.data.cells.periods import convert_codes, normalize_codes
from leastwise.data.sources.arrow import from_strings
from leastwise.results.reading import Resolution

MICROSECONDS_PER_DAY = 86_400 * 10**6


@dataclass(frozen=True)
class TimeStyle:
    """How the cells of a time column become days since 1970-01-01."""

    is_utc: bool = False  # whether times with a zone are moved to UTC; otherwise they are local times, as written
    resolution: Resolution | None = None  # of its period codes
    zone_offsets: frozendict[str, float] = frozendict()  # in days, by abbreviation
    keeps_text: bool = False  # whether its labels are the codes as written, and not ISO dates
    has_calendar: bool = True  # false for a column of a run in format 1 or 2, whose calendar parts are in UTC too

    def to_local(self) -> TimeStyle:
        """Return the style that gives the times from which calendar parts and periods are taken."""
        return TimeStyle(resolution=self.resolution) if self.is_utc and self.has_calendar else self

    def convert_numbers(self, numbers: Floats) -> Floats:
        """Convert plain `numbers` to days: as period codes, or else as serials, Unix times or YYYYMMDD."""
        return (
            convert_codes(normalize_codes(numbers), self.resolution)
            if self.resolution
            else parse_numeric_dates(numbers)
        )

    def convert_tokens(self, dates: ParsedDates, *, month_first: bool) -> Floats:
        """Convert the parsed `dates` to days."""
        days = dates.values.select_values(month_first)
        if self.resolution:
            days = np.where(np.isnan(dates.codes), days, convert_codes(dates.codes, self.resolution))
        if not (self.is_utc and (offsets := dates.compute_offsets(days, self.zone_offsets)).any()):
            return days
        # Rounding the time of day to microseconds makes one instant the same float in every zone.
        whole, fraction = np.divmod(days, 1)
        carry, ticks = np.divmod(np.rint((fraction - offsets) * MICROSECONDS_PER_DAY), MICROSECONDS_PER_DAY)
        return np.asarray(whole + carry + ticks / MICROSECONDS_PER_DAY)


@dataclass(frozen=True, slots=True)
class TimeEvidence:
    """The mergeable evidence from which a column's `TimeStyle` is chosen."""

    zoned_count: int = 0  # times with an offset or a zone name
    daytime_count: int = 0  # dates whose local time is not midnight; typed ones are counted only if they have a zone
    abbreviations: frozenset[str] = frozenset()  # such as CEST
    code_count: int = 0  # cells that could be period codes
    padded_count: int = 0  # codes whose part has two digits
    codes: frozenset[float] = frozenset()
    resolutions: frozenset[Resolution] = frozenset()  # that letters in the cells state, as in 2023-W05


def format_period_start(code: str, resolution: Resolution) -> str | None:
    """Return the ISO date on which the period `code` of `resolution` starts, or None if it is no such code."""
    if code.replace(".", "", 1).isdecimal():
        codes = normalize_codes(np.array([float(code)]))
    else:
        dates = parse_dates(PatternIndex.from_tokens(from_strings([code])).iter_patterns(match_date), 1, LATEST_YEAR)
        codes = dates.codes if dates.resolutions <= {"week" if resolution == "epiweek" else resolution} else np.zeros(1)
    (day,) = convert_codes(codes, resolution)
    return None if np.isnan(day) else str(np.datetime64(int(day), "D"))
