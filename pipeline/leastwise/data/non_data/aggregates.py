"""Summary statistics that appear in total rows, and the test of whether a row holds one."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from leastwise.arrays import Floats


@dataclass(frozen=True, eq=False)
class ColumnSums:
    """The count, sum, sum of squares, minimum and maximum of each column over a range of rows."""

    counts: Floats
    sums: Floats
    squares: Floats
    low: Floats
    high: Floats

    @classmethod
    def from_columns(cls, columns: Sequence[Floats | None], start: int, end: int) -> Self:
        """Summarize the finite values in rows `start` to `end` (exclusive) of `columns`, where None is non-numeric."""
        summaries = [_summarize_values(None if values is None else values[start:end]) for values in columns]
        return cls(*np.array(summaries).T)

    @classmethod
    def from_row(cls, values: Floats) -> Self:
        """Summarize the single row `values`."""
        is_finite = np.isfinite(values)
        sums, extremes = np.where(is_finite, values, 0), np.where(is_finite, values, np.nan)
        return cls(is_finite.astype(np.float64), sums, sums**2, extremes, extremes)

    def merge(self, other: Self) -> ColumnSums:
        """Return the sums over the rows of both `self` and `other`."""
        low, high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        return ColumnSums(self.counts + other.counts, self.sums + other.sums, self.squares + other.squares, low, high)

    @property
    def has_rows(self) -> bool:
        """Whether any column has a finite value."""
        return bool(self.counts.any())

    @property
    def mean(self) -> Floats:
        """The mean of each column."""
        return self.sums / self.counts

    @property
    def sd_variants(self) -> list[Floats]:
        """The sample and population standard deviations of each column."""
        return [self.compute_sd(), self.compute_sd(0)]

    def compute_sd(self, ddof: int = 1) -> Floats:
        """Return each column's standard deviation, with divisor n - `ddof`."""
        return np.sqrt(np.maximum(self.squares - self.sums * self.mean, 0) / (self.counts - ddof))


@dataclass(frozen=True)
class Statistic:
    """A summary statistic: the labels that name it, and its alternative formulas."""

    names: str  # a regular expression
    formulas: Callable[[ColumnSums], list[Floats]] | None  # None if the sums do not determine it


SUM = Statistic(r"sum|total", lambda group: [group.sums])
MEAN = Statistic(r"(.+ )?(mean|average|avg)|overall|mittelwert|moyenne|media|平均值?", lambda group: [group.mean])
SD = Statistic(r"s\.?d|std|st(an)?d?(ard)?[. _]*dev(iation)?(\.?[sp])?|标准差", lambda group: group.sd_variants)
MINIMUM = Statistic(r"min(imum)?|最小值?", lambda group: [group.low])
MAXIMUM = Statistic(r"max(imum)?|最大值?", lambda group: [group.high])
STATISTICS = (
    *(SUM, MEAN, SD, MINIMUM, MAXIMUM),
    Statistic(r"var(iance)?(\.?[sp])?|方差", lambda group: [sd**2 for sd in group.sd_variants]),
    Statistic(r"s\.?e\.?m?|st(an)?d?(ard)?[. _]*err(or)?", lambda group: [group.compute_sd() / np.sqrt(group.counts)]),
    Statistic(r"%? ?(cv|rsd) ?(%|\(%\))?", lambda group: [unit * group.compute_sd() / group.mean for unit in (1, 100)]),
    Statistic(r"range", lambda group: [group.high - group.low]),
    Statistic(r"count|n", lambda group: [group.counts]),
    Statistic(r"median|mode|iqr|skew(ness)?|kurt(osis)?|中位数", None),
)
STATISTIC_LABEL = rf"(?i)^({'|'.join(statistic.names for statistic in STATISTICS)})[.:]?$"


def find_statistic(label: str) -> Statistic | None:
    """Return the statistic that `label` names, or None."""
    return next((entry for entry in STATISTICS if re.fullmatch(rf"(?i)({entry.names})[.:]?", label.strip())), None)


def estimate_chance(
    values: Floats, tolerance: Floats, statistic: Statistic, group: ColumnSums, *, exactly: bool
) -> float | None:
    """Return the approximate probability that an observation matches `statistic` of `group` as well as `values` does.

    Each matching cell contributes 2 max(error, `tolerance`) / scale, where scale is the column's SD or the sum's size.
    Cells equal to 0 or a column extreme, as observations often are, contribute nothing. Unless `exactly` is true, the
    data may be rounded too, and a total may hold rates beside its sums. Return None if `values` does not match.
    """
    if statistic.formulas is None:
        return 1.0
    error = np.fmin.reduce([np.abs(values - expected) for expected in statistic.formulas(group)])
    is_exact = exactly or statistic in (MINIMUM, MAXIMUM) or group.counts.max() == 1
    drift = tolerance * (2 * np.sqrt(group.counts) if statistic is SUM else 1)  # from rounding in the data
    agrees = error <= tolerance + (0 if is_exact else np.fmin(drift, 0.01 * np.abs(values)))
    match_count, mismatch_count = np.count_nonzero(agrees), np.count_nonzero(np.isfinite(values) & ~agrees)
    if not match_count or (mismatch_count and (is_exact or (statistic is not SUM and mismatch_count >= match_count))):
        return None
    scale = np.fmax(np.abs(values), group.high - group.low) if statistic is SUM else group.compute_sd()
    is_informative = agrees & (values != group.low) & (values != group.high) & (values != 0)
    resolution = np.fmax(error, np.fmax(tolerance, _compute_half_step(values, group)))
    chance = float(np.fmin(2 * resolution / scale, 1)[is_informative].prod()) * (10 if mismatch_count else 1)
    return chance if chance < 1 or not mismatch_count else None


def _compute_half_step(values: Floats, group: ColumnSums) -> Floats:
    """Return half the step of columns in round tens, hundreds and so on, whose cells match by chance more often."""
    steps = 10.0 ** np.arange(1, 7)[:, None]
    is_round = (values % steps == 0) & (group.low % steps == 0) & (group.high % steps == 0)
    return np.asarray((is_round * steps).max(axis=0) / 2)


def compute_tolerance(values: Floats) -> Floats:
    """Return the rounding tolerance of `values`: half a unit in the last decimal place of each."""
    tolerance = np.zeros(len(values))
    for decimals in range(6, -1, -1):
        tolerance[np.round(values, decimals) == values] = 0.501 * 10.0**-decimals
    return np.fmax(tolerance, 1e-7 * np.abs(values))


def _summarize_values(values: Floats | None) -> tuple[float, float, float, float, float]:
    if values is not None and not np.isfinite(total := values.sum()):
        values = values[np.isfinite(values)]
        total = values.sum()
    if values is None or not len(values):
        return 0, 0, 0, np.nan, np.nan
    return len(values), float(total), float(np.dot(values, values)), float(values.min()), float(values.max())
