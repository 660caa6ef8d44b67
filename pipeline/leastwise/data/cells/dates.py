"""Parses dates and times to days since 1970-01-01, in local time as written, with their offsets from UTC."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
lazy from babel.dates import get_month_names

from leastwise.arrays import Floats, Ints, Mask
from leastwise.data.cells.patterns import DigitPattern, DualParse
from leastwise.data.cells.periods import FIRST_YEAR, LAST_YEAR, compute_epoch_days, convert_codes
from leastwise.data.cells.zones import compute_zone_offsets
from leastwise.results.reading import Resolution

SERIAL_OF_1970 = 25_569  # Spreadsheets count days from the end of 1899.
LAST_SERIAL, LAST_COMPACT = 2_958_465, 99_991_231  # 9999-12-31
LATEST_YEAR = 2068  # the default end of the 100-year window for two-digit years
LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl")

WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
CLOCK = r"(?P<hour>99?)(?::|(?=9999))(?P<minute>99)(?::?(?P<second>99)(?:[.,](?P<fraction>9{1,9}))?)?"
OFFSET = r"(?P<east>[-+])(?P<zone_hour>99?)(?::?(?P<zone_minute>99)(?::99)?)?"
ZONE_NAME = r"(?P<zone>[a-z]+/[-a-z_/]+|[a-z]{1,4}t|ms[kd]|mes?z|wi(?:b|ta))"
ZONE = rf" ?(?P<utc>z|utc|gmt)?(?:{OFFSET})?(?: ?[(\[]?{ZONE_NAME}[)\]]?| ?[(\[][^9]+[)\]]| utc| [-+]9+)?"
TIME = rf"(?:(?:t|,? (?:at )?|:){CLOCK}(?: ?(?P<half>[ap])\.?m\.?(?![a-z]+/))?{ZONE})?"
NAME, YEAR, DAY = r"(?P<name>[^\W\d_]{3,10})\.?", r"(?P<year>9999|99)", r"(?P<day>99?)(?:st|nd|rd|th|er|\.)?"
FULL_DATES = (
    r"(?P<year>9999)[-/. 年년] ?(?P<month>99?)[-/. 月월] ?(?P<day>99?)[日일]?",
    r"(?P<year>9999)(?P<month>99)(?P<day>99)(?=[t ]99)",
    rf"(?P<either>99?)(?P<mark>[-/])(?P<other>99?)(?P=mark){YEAR}",
    r"(?P<either>99?)\. ?(?P<other>99?)\. ?(?P<year>9999|(?<=99\.99\.)99)",
    rf"{DAY}[- /]?(?:of |de )?{NAME}[-, /]*(?:de )?{YEAR}",
    rf"{NAME}[- /]{DAY}(?:,? |[-/,]){YEAR}",
    rf"(?P<year>9999)[- /]{NAME}[- /]{DAY}",
)
C_TIME = rf"{NAME} {DAY} {CLOCK}{ZONE} (?P<year>9999)"  # as Unix's date and Java print it
NAMED_MONTHS = (rf"{NAME}[-, /]*(?P<year>9999)", rf"(?P<year>9999)[- /]?{NAME}")
SHORT_MONTH = rf"{NAME}[- ](?P<year>99)"
DATE_SPAN = r"(?P<year>9999)-(?P<month>99)-(?P<day>99)/9999-99-99"  # as pandas writes a week
# A period code is a year and a part. A marker between them states the resolution.
MARKERS: frozendict[Resolution, str] = frozendict(
    {"week": "w|wk|week|[kc]w", "month": "m|月", "quarter": "q|qtr|quarter|t|季度", "half": "h|s"}
)
MARKER, GAP = rf"(?P<marker>{'|'.join(MARKERS.values())})", "[-/_:., ]{0,3}"
CODES = (
    rf"(?P<year>9999){GAP}{MARKER}[-. ]?(?P<part>99?)(?:-(?P<weekday>9))?",
    rf"{MARKER}[-. ]?(?P<part>99?){GAP}(?P<year>9999)",
    rf"(?P<part>9)(?P<marker>[qh]){GAP}(?P<year>9999|99)",
    r"(?P<marker>q)(?P<part>9)[-/ ']{1,2}(?P<year>99)",
    rf"(?P<year>9999)[年년] ?第?(?P<part>99?){MARKER}",
    r"(?P<year>9999)[-/_: 年](?P<part>99?)",
    r"(?P<part>99?)[-/](?P<year>9999)",
)
BARE_MONTH = re.compile("9999[-/年]99|99?/9999")  # the codes with no marker that are months by default


@dataclass(frozen=True)
class ParsedDates:
    """Tokens parsed as local dates and times. The first reading is day-first, and the second is month-first."""

    values: DualParse
    is_period: Mask  # such as 2024-Q1 and Jan-24, which are labels unless dates are requested
    short_ends: frozenset[tuple[int, int]]  # the first and last numbers of dates like 24/01/05
    short_years: frozenset[int]  # the years written with two digits
    is_zoned: Mask
    offsets: Floats  # from UTC, in days, where they are written as numbers; otherwise 0
    zones: Mapping[str, Sequence[Ints]]  # the indices of the tokens that have only a zone's name, by that name
    codes: Floats  # of the tokens that could be period codes; otherwise NaN
    is_padded: Mask  # whether a code's part has two digits
    resolutions: frozenset[Resolution]  # that the codes' markers state

    def compute_offsets(self, local_days: Floats, abbreviations: Mapping[str, float]) -> Floats:
        """Return each token's offset from UTC in days, at `local_days`. `abbreviations` has those of names like CET."""
        offsets = self.offsets.copy()
        for name, groups in self.zones.items():
            cells = np.concatenate(groups)
            offsets[cells] = (
                compute_zone_offsets(name, local_days[cells]) if "/" in name else abbreviations.get(name, 0)
            )
        return offsets


def match_date(pattern: str) -> re.Match[str] | None:
    """Return the match of the first date grammar that accepts the digit `pattern`, or None."""
    if pattern.count("9") < 2:
        return None
    return next((match for grammar in _compile_grammars() if (match := grammar.fullmatch(pattern))), None)


def parse_dates(patterns: Iterable[DigitPattern], token_count: int, latest_year: int) -> ParsedDates:
    """Parse the `token_count` tokens in `patterns`. Two-digit years fall in the 100 years up to `latest_year`."""
    values, periods = DualParse.create_empty(token_count), np.zeros(token_count, np.bool_)
    short_ends, short_years = set[tuple[int, int]](), set[int]()
    is_zoned, offsets, zones = np.zeros(token_count, np.bool_), np.zeros(token_count), dict[str, list[Ints]]()
    codes, is_padded, resolutions = np.full(token_count, np.nan), np.zeros(token_count, np.bool_), set[Resolution]()
    for pattern in patterns:
        if not (match := match_date(pattern.text)):
            continue
        groups = match.groupdict()
        fields = {name: pattern.extract_field(match, name) for name, text in groups.items() if text and text[0] == "9"}
        year, ones = fields["year"], np.ones(len(pattern.cells), np.int64)
        if len(groups["year"]) == 2:
            if "either" in fields:
                short_ends.update(divmod(ends, 100) for ends in np.unique(fields["either"] * 100 + year).tolist())
            short_years.update(np.unique(year).tolist())
            year = latest_year - (latest_year - year) % 100
        if "either" in fields:
            first = compute_epoch_days(year, fields["other"], fields["either"])
            second = compute_epoch_days(year, fields["either"], fields["other"])
        elif "part" in fields:
            stated = _get_resolution(groups.get("marker"))
            resolution = stated or ("month" if BARE_MONTH.fullmatch(pattern.text) else None)
            code, weekday = 100.0 * year + fields["part"], fields.get("weekday", ones)
            starts = convert_codes(code, resolution) if resolution else np.nan
            first = second = np.where((weekday >= 1) & (weekday <= 7), starts + weekday - 1, np.nan)
            if "weekday" not in fields:
                codes[pattern.cells] = np.where((year >= FIRST_YEAR) & (year < LAST_YEAR), code, np.nan)
                is_padded[pattern.cells] = len(groups["part"]) == 2
                resolutions.update(filter(None, [stated]))
            periods[pattern.cells] = stated in ("quarter", "half") or pattern.text.lower().endswith("m9")
        else:
            month = ones * _get_month_number(groups["name"]) if "name" in groups else fields["month"]
            first = second = compute_epoch_days(year, month, fields.get("day", ones))
            periods[pattern.cells] = match.re.pattern in (SHORT_MONTH, DATE_SPAN)
        time = _compute_day_fraction(fields, groups)
        values.first[pattern.cells], values.second[pattern.cells] = first + time, second + time
        is_zoned[pattern.cells] = any(map(groups.get, ("east", "utc", "zone")))
        if groups.get("east"):
            minutes = fields["zone_hour"] * 60 + fields.get("zone_minute", 0)
            offsets[pattern.cells] = minutes / (-1440 if groups["east"] == "-" else 1440)
        elif name := groups.get("zone") or (groups.get("utc") or "").upper().replace("Z", "UTC"):
            zones.setdefault(name if "/" in name else name.upper(), []).append(pattern.cells)
    short = frozenset(short_ends), frozenset(short_years)
    return ParsedDates(values, periods, *short, is_zoned, offsets, zones, codes, is_padded, frozenset(resolutions))


def _get_resolution(marker: str | None) -> Resolution | None:
    for resolution, pattern in MARKERS.items():
        if re.fullmatch(pattern, (marker or "").lower()):
            return resolution
    return None


def extract_day_and_month(days: Floats) -> tuple[Ints, Ints]:
    """Return the day of the month and the month, both from 1, of `days` since 1970-01-01."""
    dates = np.floor(days).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    return (dates - months).astype(np.int64) + 1, months.astype(np.int64) % 12 + 1


def parse_compact_dates(numbers: Floats) -> Floats:
    """Convert YYYYMMDD `numbers` such as 20240105 to days since 1970-01-01, or NaN where invalid."""
    is_in_range = ((numbers > 19_000_000) & (numbers < 21_000_000) & (numbers % 1 == 0)) | (numbers == LAST_COMPACT)
    digits = np.where(is_in_range, numbers, 0).astype(np.int64)
    return compute_epoch_days(digits // 10_000, digits // 100 % 100, digits % 100)


def parse_numeric_dates(numbers: Floats) -> Floats:
    """Convert `numbers` to days, as spreadsheet serials, Unix seconds, Unix milliseconds or YYYYMMDD by magnitude."""
    ranges = [(numbers >= low) & (numbers < high) for low, high in ((1e4, 1e5), (1e8, 1e10), (1e11, 1e13))]
    ranges[0] |= numbers == LAST_SERIAL
    days = [numbers - SERIAL_OF_1970, numbers / 86_400, numbers / 86_400_000]
    return np.select(ranges, days, parse_compact_dates(numbers))


def _compute_day_fraction(fields: dict[str, Ints], groups: dict[str, str]) -> Floats | float:
    if "hour" not in fields:
        return 0.0
    hour, minute, second = fields["hour"], fields["minute"], fields.get("second", 0)
    half = groups.get("half")
    is_time = (hour <= (12 if half else 24)) & (minute < 60) & (second <= 60)
    if half:
        hour = hour % 12 + (12 if half.lower() == "p" else 0)
    fraction = fields.get("fraction", 0) / 10 ** len(groups["fraction"] or "")
    return np.asarray(np.where(is_time, ((hour * 60 + minute) * 60 + second + fraction) / 86_400, np.nan))


@functools.cache
def _compile_grammars() -> list[re.Pattern[str]]:
    forms = (*(WEEKDAY + date + TIME for date in FULL_DATES), WEEKDAY + C_TIME, *NAMED_MONTHS, SHORT_MONTH, DATE_SPAN)
    return [re.compile(form, re.IGNORECASE) for form in (*CODES, *forms)]


def _get_month_number(name: str) -> int:
    return next((number for language in LANGUAGES if (number := _load_month_names(language).get(name.lower()))), 0)


@functools.cache
def _load_month_names(language: str) -> dict[str, int]:
    names = {name.lower(): number for number, name in get_month_names("wide", locale=language).items()}
    return {name[:length]: number for name, number in names.items() for length in (3, 4, None)}
