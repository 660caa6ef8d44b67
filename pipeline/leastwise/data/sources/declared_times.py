"""Converts the numbers of a Stata, SPSS or SAS variable to dates, times or durations, by its declared format."""

import re
from dataclasses import dataclass
from datetime import datetime
from importlib.resources import files
from typing import Literal

import numpy as np
import pyarrow as pa

from leastwise.arrays import Floats
from leastwise.data.sources.arrow import from_numpy, from_strings, to_numpy
from leastwise.results.reading import Column

SECONDS_PER_DAY = 86_400
MAX_CLOCK_DAYS = 1000  # A greater value under a time-of-day format is a datetime, of which only the time is shown.
MIN_SECONDS, MAX_SECONDS = np.array(["0001-01-01", "9999-12-31T23:59:59"], "M8[s]").astype(np.int64).tolist()


@dataclass(frozen=True)
class TimeFormat:
    """What the numbers under a display format count."""

    meaning: Literal["date", "datetime", "duration", "clock"]  # A clock is a duration or a datetime, by its magnitude.
    step: int  # of `unit`
    unit: Literal["ms", "leap_ms", "week", "month"] = "ms"
    epoch: str = "1960-01-01"

    def is_duration(self, max_count: float) -> bool:
        """Return whether a variable whose greatest absolute value is `max_count` holds durations."""
        is_short = max_count * self.step < MAX_CLOCK_DAYS * SECONDS_PER_DAY * 1000
        return self.meaning == "duration" or (self.meaning == "clock" and is_short)

    def convert_times(self, column: pa.Array) -> pa.Array:
        """Return the counts in `column` as dates or timestamps. A time outside the years 1 to 9999 is null."""
        counts = to_counts(column)
        seconds = self._count_seconds(np.floor(counts) if self.meaning == "date" and self.step != 1000 else counts)
        is_valid = (seconds >= MIN_SECONDS) & (seconds <= MAX_SECONDS)
        seconds = np.where(is_valid, seconds, 0)
        if self.meaning == "date":
            return from_numpy((seconds // SECONDS_PER_DAY).astype(np.int32), is_valid).cast(pa.date32())
        unit, ticks = ("us", 10**6) if (seconds % 1).any() else ("s", 1)
        return from_numpy(np.rint(seconds * ticks).astype(np.int64), is_valid).cast(pa.timestamp(unit))

    def convert_durations(self, column: pa.Array) -> pa.Array:
        """Return the counts in `column` as days."""
        return from_numpy(to_counts(column) / (SECONDS_PER_DAY * 1000 / self.step))

    def format_durations(self, column: pa.Array) -> pa.Array:
        """Return the counts in `column` as labels such as 26:30:00."""
        coded = column.dictionary_encode()
        return from_strings(map(_format_duration, to_counts(coded.dictionary) * self.step / 1000)).take(coded.indices)

    def _count_seconds(self, counts: Floats) -> Floats:
        """Convert `counts` to seconds since 1970-01-01."""
        if self.unit in ("week", "month"):
            # Every Stata year has 52 weeks, and the first starts on 1 January.
            months, days = (counts // 52 * 12, counts % 52 * 7) if self.unit == "week" else (counts * self.step, 0)
            is_valid = np.abs(months) < 1e6
            starts = np.datetime64(self.epoch, "M") + np.where(is_valid, months, 0).astype("m8[M]")
            return np.where(is_valid, starts.astype("M8[s]").astype(np.int64) + days * SECONDS_PER_DAY, np.nan)
        seconds = np.asarray(counts * self.step / 1000 + np.datetime64(self.epoch, "s").astype(np.int64))
        if self.unit == "leap_ms":
            leaps = _load_leap_seconds()
            return np.asarray(seconds - np.searchsorted(leaps + np.arange(len(leaps)), seconds, side="right"))
        return seconds


DAYS, SPSS_EPOCH = TimeFormat("date", SECONDS_PER_DAY * 1000), "1582-10-14"
SAS_DATES = (
    "DATE|DAY|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|YYQZ|YYMON|MONYY|MONNAME|MONTH|QTRR?|YEAR|DOWNAME"
    "|JULDAY|JULIAN|PDJUL[GI]|WEEKDA(TE|TX|Y)|WORDDAT[EX]|(YY)?WEEK[UVW]|(B|E|IS|ND)8601DA|NLDATE[A-Z]*"
    "|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)|J?NENGO[A-Z]*|MINGUO|H(EB)?DATE|JDATE[A-Z]+"
)
SAS_DATETIMES = (
    "DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC|WEEKV)|(B|E|IS|ND)8601(D[NTXZ]|LX)|NLDATM[A-Z]*"
    "|[A-Z]{3}DFDT|JDATEYT[A-Z]*"
)
SAS_CLOCKS = "TOD|TIMEAMPM|NLTIME|NLTIMAP|(B|E|IS|ND)8601(T[MXZ]|LZ)"
WIDTH = r"\d*\.?\d*"
# By pyreadstat's name for the file type. The first pattern that matches a whole format applies.
SAS_FORMATS = (
    (f"(?i:{SAS_DATETIMES}){WIDTH}", TimeFormat("datetime", 1000)),
    (f"(?i:{SAS_DATES}){WIDTH}", DAYS),
    (f"(?i:TIME|HHMM|HOUR|MMSS){WIDTH}", TimeFormat("duration", 1000)),
    (f"(?i:{SAS_CLOCKS}){WIDTH}", TimeFormat("clock", 1000)),
)
SPSS_FORMATS = (
    (f"(DATETIME|YMDHMS){WIDTH}", TimeFormat("datetime", 1000, epoch=SPSS_EPOCH)),
    (f"([AEJS]?DATE|QYR|MOYR|WKYR){WIDTH}", TimeFormat("date", 1000, epoch=SPSS_EPOCH)),
    (f"[DM]?TIME{WIDTH}", TimeFormat("duration", 1000)),
)
STATA_FORMATS = (
    (r"%-?t[cC]([Hh]{2}|MM|mm|SS|ss|\.s+|[AaPp]\.?[Mm]\.?|!.|[-:._+ ])+", TimeFormat("clock", 1)),
    ("%-?tc.*", TimeFormat("datetime", 1)),
    ("%-?tC.*", TimeFormat("datetime", 1, "leap_ms")),
    ("%-?t?d.*", DAYS),
    ("%-?tw.*", TimeFormat("date", 1, "week")),
    ("%-?tm.*", TimeFormat("date", 1, "month")),
    ("%-?tq.*", TimeFormat("date", 3, "month")),
    ("%-?th.*", TimeFormat("date", 6, "month")),
)
FORMATS = frozendict(dta=STATA_FORMATS, sav=SPSS_FORMATS, por=SPSS_FORMATS, sas7bdat=SAS_FORMATS, xport=SAS_FORMATS)
# The runs that are stored in formats 1 and 2 were fitted on the raw numbers under every other format.
ALWAYS_CONVERTED = re.compile(
    r"%-?t.*|%d|([AEJS]?DATE|(DDMMYY|MMDDYY)[BCDNPS]?|YYMMDD[BDNPS]?|WEEKDAT[EX]|DTDATE|(B|E|IS)8601(DA|DT|TM)|B8601DN"
    rf"|DATETIME|YMDHMS|(DATE|MDY|TIME)AMPM|D?TIME|HHMM|TOD){WIDTH}"
)


def find_time_format(extension: str, declared: str, reference: Column | None) -> TimeFormat | None:
    """Return the meaning of the format `declared` in a file of type `extension`, or None if it is not for times.

    It is also None if `reference`, the same column of a fitted model, holds the raw numbers.
    """
    is_unconverted = reference and reference.kind in ("number", "date") and reference.time_basis is None
    if is_unconverted and not ALWAYS_CONVERTED.fullmatch(declared):
        return None
    return next((meaning for pattern, meaning in FORMATS[extension] if re.fullmatch(pattern, declared)), None)


def to_counts(column: pa.Array) -> Floats:
    """Return the numbers in `column` as floats, with NaN for null."""
    return to_numpy(column.cast(pa.float64(), safe=False), np.nan)


def _format_duration(seconds: float) -> str:
    whole, microseconds = divmod(round(abs(seconds) * 10**6), 10**6)
    text = f"{'-' * bool(seconds < 0)}{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}"
    return f"{text}.{microseconds:06}" if microseconds else text


def _load_leap_seconds() -> Floats:
    """Return the Unix time of the midnight after each leap second."""
    lines = files("tzdata.zoneinfo").joinpath("leapseconds").read_text().splitlines()
    days = [datetime.strptime(" ".join(line.split()[1:4]), "%Y %b %d") for line in lines if line.startswith("Leap")]
    return np.asarray(np.array(days, "M8[s]").astype(float) + SECONDS_PER_DAY)
