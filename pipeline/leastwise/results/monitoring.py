"""A run's new rows against the job's own history."""

from dataclasses import dataclass, field
from math import nan
from typing import Literal

from leastwise.results.number import Number

MAX_CHARTED_PERIODS = 36

Cause = Literal[
    "total",
    "spread",
    "zeros",
    "misaligned",
    "changed_predictor",
    "revised_rows",
    "out_of_range",
    "outlier",
    "repeated_rows",
    "repeated_times",
    "gap",
    "truncated",
    "few_rows",
    "left_out_rows",
    "shifted_mean",
    "shifted_share",
    "vanished_group",
    "stopped_group",
    "shifted_group",
    "new_levels",
    "lost_levels",
    "type",
    "unit",
    "converted",
]


@dataclass(frozen=True)
class Evidence:
    """Where to look after a gate has failed. `cause` determines which other fields are set."""

    cause: Cause
    column: str = ""
    level: str = ""
    first: str = ""  # the range of times, formatted; empty without a time column
    last: str = ""
    rows: tuple[int, ...] = ()  # the first few row numbers
    count: int = 0
    observed: Number = nan
    low: Number = nan  # the ordinary range of `observed`
    high: Number = nan
    labels: tuple[str, ...] = ()  # `ColumnChange.values`, the `LeftOut.reason`, or the changed predictor


@dataclass(frozen=True)
class Signal:
    """The measurement behind one gate. It is `is_ordinary` if it stays within the control limits."""

    observed: Number
    is_ordinary: bool
    evidence: tuple[Evidence, ...] = ()

    def __post_init__(self) -> None:
        """Convert NumPy's scalars, which cannot be serialized."""
        object.__setattr__(self, "observed", float(self.observed))
        object.__setattr__(self, "is_ordinary", bool(self.is_ordinary))


@dataclass(frozen=True)
class Period:
    """The rows of one period, or one held-out batch, as scored by a model that was fitted without them.

    Totals are over the `scored_rows`, in the target's units. Errors are on the scale of the model's response.
    """

    start: Number  # the first and last time; dates count days from 1970-01-01
    end: Number
    rows: Number
    scored_rows: Number
    observed: Number
    predicted: Number  # the model's own total
    rmse: Number
    spread: Number  # the SD of the errors
    rows_per_time: Number
    longest_gap: Number  # between successive times
    means: dict[str, Number]  # of the numeric predictors
    is_new: bool = False
    expected: Number = nan  # `predicted`, adjusted by the level of the earlier periods' errors
    low: Number = nan  # the control limits of `observed`
    high: Number = nan

    @property
    def is_outside(self) -> bool:
        """Whether the observed total is outside its control limits."""
        return self.observed < self.low or self.observed > self.high


@dataclass(frozen=True)
class Total:
    """The sums of the fields of the new periods. `first` and `last` are their range of times, formatted."""

    first: str
    last: str
    rows: int
    observed: Number
    predicted: Number
    expected: Number
    low: Number
    high: Number

    @property
    def relative_difference(self) -> float:
        """`observed` minus `expected`, as a fraction of the magnitude of `expected`."""
        return (self.observed - self.expected) / abs(self.expected) if self.expected else nan


@dataclass(frozen=True)
class ControlChart:
    """The observed total and the limits of each of `periods`, less its expected total: in percent, or else per row."""

    periods: list[Period]
    points: list[tuple[float, float, float]]
    is_relative: bool


@dataclass(frozen=True)
class Monitoring:
    """The backtest, the new periods, and the signal of each gate that rests on them."""

    # What the limits rest on. model: there are too few earlier periods, so they follow from the residual SD.
    basis: Literal["periods", "batches", "model"]
    target: str  # the column or expression that the totals add up
    periods: tuple[Period, ...]  # the oldest first
    period_length: Number = nan
    has_dates: bool = False
    total: Total | None = None  # of the latest new rows that a baseline could score
    signals: dict[str, Signal] = field(default_factory=dict)  # by gate
    accepted: tuple[Evidence, ...] = ()  # levels that stood out in this run or an earlier one, for the next to expect
    is_stale: bool = False  # Other groups of `by` have later times.

    @property
    def control_chart(self) -> ControlChart:
        """The latest periods that have limits, as differences from their expected totals."""
        periods = [period for period in self.periods if period.low < period.high][-MAX_CHARTED_PERIODS:]
        is_relative = all(period.low > 0 for period in periods)
        points = []
        for period in periods:
            unit = period.expected / 100 if is_relative else period.scored_rows
            points.append(
                (*((total - period.expected) / unit for total in (period.observed, period.low, period.high)),)
            )
        return ControlChart(periods, points, is_relative)  # type: ignore[arg-type]
