"""Sentinel numbers and dates that conventionally stand for a missing value."""

import math
import re
from datetime import date

import numpy as np

from leastwise.data.cells.numerals import PERCENT
from leastwise.data.cells.style import ParseStyle

SENTINEL = re.compile(
    r"-9{2,}\.9+|-999\.25|-[67]999|-([1-9])\1{5,}|-666666688"  # The last is -666666666 in 32 bits.
    r"|-3276[78]|-214748364[78]|2147483647|4294967295|-?9\.22337e\+18|1\.84467e\+19"  # Integer limits
    r"|-?3\.40?2?8?2?e\+38|-?1\.79769e\+308|9\.96921e\+36|-?1e\+(20|3\d|99)|-9\.99e\+33"  # Float fill values
)
CONVENTIONAL_CODE = re.compile(r"-?(9+[789]|9{2,}\.9+|7{2,}|8{2,})|-[789]|32767|65535")
SENTINEL_DAYS, PLACEHOLDER_DAYS = (
    frozenset((date.fromisoformat(day) - date(1970, 1, 1)).days for day in days.split())
    for days in (
        "0001-01-01 1753-01-01 2999-12-31 4712-12-31 9999-01-01 9999-09-09 9999-12-30 9999-12-31",
        "1800-01-01 1899-12-30 1899-12-31 1900-01-01 2099-12-31",
    )
)


def unscale_percent(value: float, style: ParseStyle) -> float:
    """Undo the percent scaling that `style` applied to `value`, so that the cell -999% gives -999."""
    return float(f"{100 * value:.12g}") if style.unit == PERCENT and not style.points else value


def format_code(value: float) -> str:
    """Format `value` so that a code such as -999.9 has the same text after float32 rounding."""
    if value % 1 == 0 and abs(value) < 1e15:
        return f"{value:.0f}"
    rounded = f"{value:.6g}"
    is_float32 = "." in rounded and abs(value) < 1e15 and math.isclose(np.float32(rounded), value, rel_tol=1e-8)
    return rounded if is_float32 or abs(value) >= 1e15 else repr(value)


def is_possible_code(value: float, style: ParseStyle) -> bool:
    """Return whether `value`, a number or a date according to `style`, is a conventional missing-value code."""
    if style.form == "date":
        return value // 1 in SENTINEL_DAYS | PLACEHOLDER_DAYS
    return is_sentinel(value, style) or bool(CONVENTIONAL_CODE.fullmatch(format_code(value)))


def is_sentinel(value: float, style: ParseStyle) -> bool:
    """Return whether `value` is a sentinel that is implausible as data, such as -2147483648 or 9999-12-31."""
    return value // 1 in SENTINEL_DAYS if style.form == "date" else bool(SENTINEL.fullmatch(format_code(value)))
