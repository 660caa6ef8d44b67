"""How a run differs from an earlier one, and from what its job pins."""

from dataclasses import dataclass
from typing import Literal

from leastwise.results.diagnostics import CheckStatus
from leastwise.results.number import Number


@dataclass(frozen=True)
class ColumnChange:
    """A difference in a column's presence, type, unit or levels."""

    column: str
    kind: Literal["new_levels", "lost_levels", "type", "unit", "converted", "added", "removed"]
    # The levels, the type that the column should have, its old and new units, or its unit and a converted cell.
    values: tuple[str, ...] = ()


@dataclass(frozen=True)
class FollowedExclusion:
    """An excluded row that is no longer where the job says."""

    reason: str
    was: int | None  # None if the job knows it by a key alone
    now: int | None  # None if the data no longer has it


@dataclass(frozen=True)
class RowTurnover:
    """The rows used, recognised by their content."""

    # sampled: the counts are estimates. unknown: rows cannot be told apart, and all count as new.
    recognised: Literal["exactly", "sampled", "unknown"]
    before: int
    after: int
    new: int
    dropped: int


@dataclass(frozen=True)
class ErrorChange:
    """Two root mean squared errors."""

    before: Number
    after: Number
    least_increase: Number  # the rise beyond the job's ordinary variation, as a share; at most 0 within it
    alarm: bool


@dataclass(frozen=True)
class CoefficientChange:
    """The change in one coefficient between two runs."""

    term: str
    before: Number
    after: Number
    std_errors: Number  # of the difference, allowing for the rows that the runs share
    alarm: bool


@dataclass(frozen=True)
class DistributionShift:
    """The new rows against the earlier run's rows, in one column."""

    column: str
    # share: that of `level`. outside, before format 3: the share beyond the earlier 5% and 95% quantiles.
    measure: Literal["mean", "outside", "share"]
    level: str | None
    before: Number
    after: Number
    effect_size: Number  # Cohen's d for a mean, and h for a share
    alarm: bool


@dataclass(frozen=True)
class StatusChange:
    """The change in one check's status between two runs."""

    check: str
    before: CheckStatus
    after: CheckStatus


@dataclass(frozen=True)
class Reference:
    """The run compared with."""

    name: str
    created: str
    sha256: str  # of its results.json
    is_baseline: bool = False
    damaged: tuple[str, ...] = ()  # runs that were passed over
    rejected: int = 0  # later runs that were passed over, since they failed a gate and were not approved


@dataclass(frozen=True)
class Changes:
    """Every difference from the run that `against` names."""

    against: Reference
    model: Literal["same", "other_terms", "other_target"]
    alarms: int
    rows: RowTurnover
    new_rows_error: ErrorChange | None  # of the earlier model: what was expected of it, and what it scored
    new_rows_scored: int
    holdout_error: ErrorChange | None  # of each run's own model; it never raises an alarm
    moves: tuple[CoefficientChange, ...]  # the largest first
    shifts: tuple[DistributionShift, ...]  # alarms first, then the largest; one for each column
    columns: tuple[ColumnChange, ...]
    checks: tuple[StatusChange, ...]
    settings: tuple[str, ...]  # the keys that differ
    moves_tested: bool | None = None  # False if the earlier errors cannot be trusted, so that no move raises an alarm
