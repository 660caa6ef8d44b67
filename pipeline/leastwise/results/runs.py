"""What the archive knows of a run without opening its results: the content of `run.json` and of the journal."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from math import nan
from pathlib import PureWindowsPath
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, Field, TypeAdapter

from leastwise.errors import NOT_PASSED_EXIT_CODE
from leastwise.results.gates import Gate, get_failed_gates
from leastwise.results.number import Number

RUN_NAME = r"\d{4}-\d\d-\d\dT\d{6}\.\d{3}Z"
EXIT_ORDER = (0, NOT_PASSED_EXIT_CODE, 2, 1)  # exit codes, the most severe last


def is_contained_path(name: str) -> bool:
    """Return whether the stored path `name` stays inside its directory, on any system."""
    path = PureWindowsPath(name)  # It knows both kinds of separator, and drives.
    return bool(path.parts) and not path.anchor and ".." not in path.parts and "\0" not in name


def _validate_relative_path(name: str) -> str:
    if name and not is_contained_path(name):
        raise ValueError("the path leaves its directory")
    return name


ContainedPath = Annotated[str, AfterValidator(_validate_relative_path)]


class ReportKey(NamedTuple):
    """Identifies a report in its run: by its `group`, by its `target`, or by neither if it is the only one."""

    group: str | None = None
    target: str | None = None

    @property
    def label(self) -> str | None:
        """The group's value or the target's column, which names the report's directory, or else None."""
        return self.target if self.group is None else self.group

    @property
    def kind(self) -> Literal["group", "target"]:
        """What `label` is, if there is one."""
        return "group" if self.target is None else "target"

    @property
    def prefix(self) -> str:
        """The start of a message about the report, such as ``group 'North': ``. It is empty for a run's only report."""
        return "" if self.label is None else f"{self.kind} {self.label!r}: "


@dataclass(frozen=True)
class ReportRecord:
    """One report in brief, or the reason that a group or a target has none."""

    group: str | None = None
    folder: ContainedPath = ""  # within the run's directory
    error: str | None = None
    error_code: int = 0
    summary: str = ""  # as the terminal showed it
    notices: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    rows: int = 0
    rmse: Number = nan
    r_squared: Number = nan
    predict: str = "unknown"
    interpret: str = "unknown"
    alarms: int | None = None  # None without an earlier run
    departures: int = 0  # from the job's pins
    gates: dict[str, Gate] = field(default_factory=dict)
    coefficients: dict[str, tuple[Number, Number, Number]] = field(default_factory=dict)  # with robust intervals
    errors_trusted: bool = True  # If not, the report withholds those intervals.
    bases: dict[str, str] = field(default_factory=dict)  # the base level of each category
    response: str = ""  # as the formula has it
    target: str = ""  # as the report names it
    unit: str = ""
    is_logged: bool = False  # so that the error and the coefficients are not in that unit
    by: str = ""  # the label of the column that holds the groups
    labels: dict[str, str] = field(default_factory=dict)  # of the terms and columns that the report names otherwise
    pinned_baseline: str = ""  # the name of the run, if the job pins one
    target_column: Annotated[str | None, Field(exclude_if=lambda name: name is None)] = None  # with several targets

    @classmethod
    def from_error(cls, key: ReportKey, error: str, error_code: int) -> ReportRecord:
        """Return the record of the report `key`, which failed with the message `error` and `error_code`."""
        return cls(key.group, error=error, error_code=error_code, target_column=key.target)

    @property
    def key(self) -> ReportKey:
        """The report's identity in its run."""
        return ReportKey(self.group, self.target_column)

    def get_reported_estimate(self, term: str) -> tuple[float, float, float]:
        """Return the estimate of `term` and its interval, with NaN for whatever the report lacks or withholds."""
        estimate, low, high = self.coefficients.get(term, (nan, nan, nan))
        return (estimate, low, high) if self.errors_trusted else (estimate, nan, nan)

    @property
    def failed_gates(self) -> dict[str, Gate]:
        """The gates that failed, by name."""
        return get_failed_gates(self.gates)

    @property
    def exit_code(self) -> int:
        """The code of its error, or `NOT_PASSED` if a gate failed, or else 0."""
        return self.error_code or (NOT_PASSED_EXIT_CODE if self.failed_gates else 0)


def get_worst_exit_code(codes: Iterable[int]) -> int:
    """Return the most severe of the exit `codes`."""
    return max(codes, key=EXIT_ORDER.index)


@dataclass(frozen=True)
class KeptFile:
    """A copy of one input."""

    name: ContainedPath  # as the run knew it
    path: ContainedPath  # in the job's directory
    sha256: str


@dataclass(frozen=True)
class RunRecord:
    """The content of run.json."""

    key: str  # a hash of everything that can change the report
    data_key: str  # and of the data alone
    data_since: float  # when a run first saw this data, in seconds since 1970
    data_size: int  # bytes
    reports: tuple[ReportRecord, ...]
    damaged: tuple[str, ...] = ()  # earlier runs that it passed over
    name: str = ""  # of its directory; empty in runs of 0.1.0, which have no chain
    follows: str = ""  # the hash of the journal's last line when it was made
    data: tuple[KeptFile, ...] = ()


@dataclass(frozen=True)
class Event:
    """One line of a job's journal."""

    kind: Literal["run", "approval", "pruning"]
    run: Annotated[str, Field(pattern=f"^{RUN_NAME}$")]
    manifest: str  # the SHA-256 of the run's manifest, and so of all its files
    failed_gates: tuple[str, ...] = ()
    time: str = ""  # ISO 8601 in UTC; a run's is its name
    name: str = ""  # who approved or pruned
    note: str = ""
    files: dict[ContainedPath, str] = field(default_factory=dict)  # the SHA-256 of kept data, or of signed copies
    certificate: str = ""  # the SHA-256 of the signer's
    damage: str = ""  # what was already wrong with a run when it was pruned
    follows: str = ""  # the hash of the line before


def get_timestamp() -> str:
    """Return the present time, as ISO 8601 in UTC."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@cache
def get_run_adapter() -> TypeAdapter[RunRecord]:
    """Return the validator and serializer of `RunRecord`, which is built on first use."""
    return TypeAdapter(RunRecord)
