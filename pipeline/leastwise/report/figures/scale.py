"""One axis: its range, its ticks, and the position of a value on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from leastwise.arrays import Floats
from leastwise.report.figures.chart import Axis

PADDING = 0.05
MAX_OVERSHOOT = 1e3  # in axis lengths: Agg cannot draw much further out


@dataclass(frozen=True)
class Scale:
    """The range of `axis`, from `low` to `high`."""

    axis: Axis
    low: float  # on a log axis, these are exponents
    high: float

    @classmethod
    def from_data(cls, axis: Axis, data: Sequence[ArrayLike]) -> Scale:
        """Return the scale that covers the finite values in `data` with padding, or the fixed limits of `axis`."""
        if axis.categories is not None:
            return cls(axis, -0.6, len(axis.categories) - 0.4)
        values = _transform_values(axis, np.concatenate([np.empty(0), *map(np.ravel, data)]))
        values = values[np.isfinite(values)]
        low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)
        floor, ceiling = (None if limit is None else float(_transform_values(axis, limit)) for limit in axis.limits)
        low, high = low if floor is None else floor, high if ceiling is None else ceiling
        varies = high - low > 1e-13 * max(abs(low), abs(high))
        pad = PADDING * (high - low) if varies else 0.1 * abs(low) or 1
        return cls(axis, low - pad * (floor is None), max(low, high) + pad * (ceiling is None or not varies))

    def normalize_values(self, values: ArrayLike) -> Floats:
        """Map `values` to fractions of the axis length: 0 at `low` and 1 at `high`."""
        fractions = (_transform_values(self.axis, values) - self.low) / (self.high - self.low)
        return np.clip(fractions, -MAX_OVERSHOOT, MAX_OVERSHOOT)

    def compute_ticks(self, max_ticks: int) -> dict[float, str]:
        """Return tick labels by value, for about `max_ticks` ticks."""
        if self.axis.categories is not None:
            return dict(enumerate(self.axis.categories))
        if self.axis.log:
            return _compute_log_ticks(max(self.low, -300), min(self.high, 300), max_ticks)
        if base := self.axis.log_base:
            low, high = np.clip(np.array([self.low, self.high]) * math.log10(base), -300, 300).tolist()
            return {math.log(tick, base): label for tick, label in _compute_log_ticks(low, high, max_ticks).items()}
        if self.axis.dates and self.low > -7e5 and self.high < 2.9e6:  # the years 1 to 9999
            return _compute_date_ticks(self.low, self.high, max_ticks)
        return _label_ticks(_locate_ticks(self.low, self.high, max_ticks, self.axis.integer))


def _transform_values(axis: Axis, values: ArrayLike) -> Floats:
    numbers = np.asarray(values, dtype=float)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log10(numbers) if axis.log else numbers


def _locate_ticks(low: float, high: float, max_ticks: int, integer: bool = False) -> list[float]:
    values = MaxNLocator(max_ticks, steps=[1, 2, 5, 10], integer=integer).tick_values(low, high)
    return [float(value) for value in values if low <= value <= high]


def _label_ticks(values: list[float]) -> dict[float, str]:
    """Format each value with just enough digits to distinguish it from its neighbors."""
    if len(values) < 2:
        return {value: f"{value:g}".replace("-", "−") for value in values}
    step, largest = (math.floor(math.log10(size) + 0.01) for size in (values[1] - values[0], max(map(abs, values))))
    spec = f"{',' * (largest > 3)}.{max(0, -step)}f" if -5 < largest < 8 else f".{max(0, largest - step)}e"
    return {value: _normalize_label(format(value, spec)) if abs(value) > 10.0**step / 2 else "0" for value in values}


def _normalize_label(label: str) -> str:
    mantissa, _, exponent = label.partition("e")
    return (f"{mantissa}e{int(exponent)}" if exponent else mantissa).replace("-", "−")


def _compute_log_ticks(low: float, high: float, max_ticks: int) -> dict[float, str]:
    if high - low < 0.8:
        return _label_ticks(_locate_ticks(10**low, 10**high, max_ticks))
    if high - low < 2.4:
        powers = range(math.floor(low), math.ceil(high) + 1)
        values = [m * 10.0**power for power in powers for m in (1, 2, 5) if low <= power + math.log10(m) <= high]
    else:
        values = [10.0**power for power in _locate_ticks(low, high, max_ticks, integer=True)]
    is_fixed_point = all(1e-4 <= value <= 1e6 for value in values)
    return {tick: f"{tick:,.7g}" if is_fixed_point or tick == 1 else _normalize_label(f"{tick:.0e}") for tick in values}


def _compute_date_ticks(low: float, high: float, max_ticks: int) -> dict[float, str]:
    epoch = datetime(1970, 1, 1)
    if high - low < 90:
        spec = "%Y-%m-%d" if high - low > 3 else "%m-%d %H:%M"
        days = _locate_ticks(low, high, max_ticks - 1, integer=high - low > 3)
        return {day: f"{epoch + timedelta(days=day):{spec}}" for day in days}
    first, last = (moment.year * 12 + moment.month - 1 for moment in (epoch + timedelta(day) for day in (low, high)))
    steps = (1, 2, 3, 6, *(12 * m * 10**power for power in range(4) for m in (1, 2, 5)))
    step = next(months for months in steps if (last - first) / months <= max_ticks)
    starts = [date(month // 12, month % 12 + 1, 1) for month in range(first + 1, last + 1) if month % step == 0]
    return {(start - epoch.date()).days: f"{start:%Y}" if step >= 12 else f"{start:%Y-%m}" for start in starts}
