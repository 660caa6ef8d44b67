"""Period codes: a year and the number of a week, month, quarter or half-year, normalized to `100 * year + part`."""

from functools import cache

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.results.reading import Resolution

FIRST_YEAR, LAST_YEAR = 1800, 2100  # of the codes that count as evidence of a time column
MONTHS_PER_PERIOD = frozendict[Resolution, int](month=1, quarter=3, half=6)
WEEKS: tuple[Resolution, ...] = ("week", "epiweek")


def compute_epoch_days(year: Ints, month: Ints, day: Ints) -> Floats:
    """Return the days since 1970-01-01 of each `year`, `month` and `day`, or NaN for an invalid date."""
    months, starts = year * 12 + month - 1, _get_month_starts()
    start, end = starts.take(months, mode="clip"), starts.take(months + 1, mode="clip")
    is_date = (year >= 1000) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    return np.asarray(np.where(is_date, start + day - 1, np.nan))


@cache
def _get_month_starts() -> Ints:
    """Return the first day of each month from the year 0 to 10000. A look-up is far faster than NumPy's calendar."""
    return np.arange("0000-01", "10001-02", dtype="datetime64[M]").astype("datetime64[D]").astype(np.int64)


def normalize_codes(numbers: Floats) -> Floats:
    """Return the code of each of `numbers`, written as 202305, 20232, 2023.05, 052023 or 05.2023, or else NaN."""
    numbers = np.where((numbers > 0) & (numbers < 300_000), numbers, 0)
    parts, last_years = np.divmod(np.round(np.where(numbers < 100, numbers * 10_000, numbers), 6), 10_000)
    is_year_last = (last_years >= 1900) & (last_years < LAST_YEAR) & (parts >= 1) & ((parts <= 12) | (numbers < 100))
    years, quarters = np.divmod(numbers, 10)
    forms = [is_year_last, numbers < 10_000, numbers < 100_000]
    codes = np.round(np.select(forms, [last_years * 100 + parts, numbers * 100, years * 100 + quarters], numbers), 6)
    is_code = (codes >= 100_000) & (codes < 300_000) & (codes % 1 == 0) & (~is_year_last | (last_years % 1 == 0))
    return np.asarray(np.where(is_code, codes, np.nan))


def convert_codes(codes: Floats, resolution: Resolution) -> Floats:
    """Return the first day of each of `codes`, in days since 1970-01-01, or NaN where `resolution` has no such period.

    A week starts on Monday (ISO 8601) and an epiweek on Sunday (MMWR). Each belongs to the year of its fourth day.
    A year is a span such as 2019-20, which stands for its first year.
    """
    year, part = np.divmod(np.nan_to_num(codes).astype(np.int64), 100)
    ones = np.ones_like(year)
    if resolution == "year":
        return np.where(part == (year + 1) % 100, compute_epoch_days(year, ones, ones), np.nan)
    if resolution in WEEKS:
        start, end = compute_epoch_days(year, ones, ones), compute_epoch_days(year + 1, ones, ones)
        fourth_day = start + (-start - (resolution == "epiweek")) % 7 + 7 * (part - 1)  # Day 0 was a Thursday.
        return np.asarray(np.where((part >= 1) & (fourth_day < end), fourth_day - 3, np.nan))
    if resolution != "month":
        part = np.where(part % 10, part, part // 10)  # 2023.2 has the code 202320.
    return compute_epoch_days(year, (part - 1) * MONTHS_PER_PERIOD[resolution] + 1, ones)


def number_periods(codes: Floats, resolution: Resolution) -> Floats:
    """Return an index of each of `codes` that grows by 1 from a period of `resolution` to the next, or NaN."""
    days_per_period = 7 if resolution in WEEKS else 365.2425 / 12 * MONTHS_PER_PERIOD.get(resolution, 12)
    return np.rint(convert_codes(codes, resolution) / days_per_period)
