"""Number formats. An undefined value is a dash, and a bound replaces a false 0, 0% or 100%."""

import math
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import wraps
from typing import Any

DASH = "–"
MAX_DIGITS = 9
MAX_PERCENT = 10_000


class FormattedNumber(str):
    """A number as text, with its unrounded `value` for sorting and for spreadsheets."""

    value: float | None = None


def _attach_value(formatter: Callable[..., str]) -> Callable[..., str]:
    @wraps(formatter)
    def wrapper(value: float | None, *args: Any, **kwargs: Any) -> str:
        text = FormattedNumber(formatter(value, *args, **kwargs))
        text.value = float(value) if value is not None and math.isfinite(value) else None
        return text

    return wrapper


def is_finite(value: float | None) -> bool:
    """Return whether `value` is neither None, NaN nor infinite."""
    return value is not None and math.isfinite(value)


@_attach_value
def format_number(value: float | None, digits: int = 3) -> str:
    """Format `value` to `digits` significant digits. Its integer part is whole, unless an exponent is needed."""
    if value is None or not math.isfinite(value):
        return DASH
    if value == 0:
        return "0"
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    is_positional = -5 < int(exponent) < min(9, 3 * digits + 1)
    text = f"{value:,.{max(0, digits - 1 - int(exponent))}f}" if is_positional else f"{mantissa}e{int(exponent)}"
    return text.replace("-", "−")


@_attach_value
def format_compact(value: float | None, digits: int = 4) -> str:
    """Format `value` to `digits` significant digits without trailing zeros: 0.5 rather than 0.5000."""
    return _strip_zeros(format_number(value, digits))


@_attach_value
def format_cell_value(value: float, spread: float = math.nan) -> str:
    """Format a cell `value` to the precision of `spread`. It may be a year, so four digits take no comma."""
    text = _strip_zeros(format_to_precision(value, spread) if is_finite(spread) else format_number(value, 4))
    return text.replace(",", "") if abs(value) < 10_000 else text


def _strip_zeros(text: str) -> str:
    mantissa, separator, exponent = text.partition("e")
    return (mantissa.rstrip("0").rstrip(".") if "." in mantissa else mantissa) + separator + exponent


@_attach_value
def format_to_precision(value: float, spread: float, digits: int = 3) -> str:
    """Format `value` to the decimal place of significant digit `digits` of `spread`, such as its standard error."""
    if not (is_finite(value) and is_finite(spread) and value and spread):
        return format_compact(value, 6)
    extra_digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(abs(spread)))
    return format_number(value, min(max(digits + extra_digits, 3 if abs(value) >= 100 else 1), MAX_DIGITS))


@_attach_value
def format_fixed(value: float | None, places: int = 2) -> str:
    """Format `value` with `places` decimals, or to three significant digits if it is very large."""
    if value is None or not math.isfinite(value) or abs(value) >= 10 ** (7 - places):
        return format_number(value)
    return f"{value:z,.{places}f}".replace("-", "−")


@_attach_value
def format_count(value: float | None) -> str:
    """Format `value` as an integer with thousands separators."""
    return DASH if value is None or not math.isfinite(value) else f"{value:,.0f}"


@_attach_value
def format_percent(fraction: float, places: int = 0) -> str:
    """Format `fraction` as a percentage with `places` decimals, or as a bound if it would round to 0% or 100%.

    A fraction beyond `MAX_PERCENT`, as of a change from nearly zero, is a bound too.
    """
    if not is_finite(fraction):
        return DASH
    if abs(100 * fraction) > MAX_PERCENT:
        return f">{MAX_PERCENT:,}%" if fraction > 0 else f"<−{MAX_PERCENT:,}%"
    step = 10.0**-places
    if 0 < 100 * fraction < step / 2 + 1e-12:
        return f"<{step:.{places}f}%"
    if 100 - step / 2 <= 100 * fraction < 100:
        return f">{100 - step:.{places}f}%"
    return f"{format_fixed(100 * fraction, places)}%"


@_attach_value
def format_proportion(value: float) -> str:
    """Format a `value` that cannot exceed 1, such as R²."""
    return ">0.999" if 0.9995 <= value < 1 else format_fixed(value, 3)


@_attach_value
def format_p_value(value: float) -> str:
    """Format the p-value `value` with three decimals, or as <0.001."""
    return "<0.001" if value < 0.001 else format_fixed(value, 3)


def format_milliseconds(seconds: float) -> str:
    """Format `seconds` in milliseconds, to two significant digits."""
    return format_number(1000 * seconds, 2)


def format_date(days: float) -> str:
    """Format `days` since 1970-01-01 as an ISO date, or as a number if it is out of range."""
    try:
        return (datetime(1970, 1, 1) + timedelta(days=days)).date().isoformat()
    except OverflowError, ValueError:
        return format_number(days)


def format_to_interval(value: float, width: float) -> str:
    """Format an estimate or a bound to the second digit of its standard error, taken as the interval's `width` / 4."""
    if not (0 < width < 1e9 and abs(value) < 1e6 * width) or width < 1e-4:
        return format_to_precision(value, width, 2)
    places = 1 - math.floor(math.log10(width / 4))
    rounded = round(value, places)
    return f"{rounded:,.{max(0, places)}f}".replace("-", "−") if rounded else format_to_precision(value, width, 2)
