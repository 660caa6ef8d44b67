"""What reading and cleaning found and decided."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from leastwise.results.sources import SourceDecisionKind

Kind = Literal["number", "category", "date", "identifier", "text", "empty"]
Role = Literal["target", "predictor", "weights", "cluster", "time", "by", "row_label", "unused"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["day-first", "month-first"]
Percent = Literal["fraction", "points"]
TimeBasis = Literal["local", "instant", "duration"]
Resolution = Literal["week", "epiweek", "month", "quarter", "half", "year"]

DecisionKind = Literal[
    SourceDecisionKind,
    # Names
    "unnamed_column",
    "duplicate_name",
    # Rows
    "short_rows",
    "broken_rows",
    "line_breaks",
    "blank_rows",
    "units_rows",
    "header_rows",
    "total_rows",
    "total_kept",
    "no_group",
    # Cells
    "decimal_comma",
    "mixed_decimals",
    "decimal_assumed",
    "formatted_numbers",
    "unit",
    "converted",
    "signs",
    "percent",
    "booleans",
    "missing_markers",
    "unreadable",
    "missing_codes",
    "nonresponse",
    "sentinel",  # Only in format 1, which kept such codes as numbers
    "flags",
    "magnitudes",
    "dates",
    "date_order",
    "mixed_dates",
    "short_years",
    "codes",
    "na_label",
    "labels_merged",
    "labels_similar",
    "type_set",
    # Default predictors
    "not_predictor",
]

MAX_EXAMPLES = 5  # How many rows and examples a decision keeps.


@dataclass(frozen=True)
class Input:
    """One source, named without its directory or password."""

    name: str
    sha256: str | None
    size: int | None  # bytes


@dataclass(frozen=True)
class Extent:
    """The least and the greatest of some values."""

    low: float
    high: float

    def merge(self, other: Extent) -> Extent:
        """Return the extent of both sets of values."""
        return Extent(min(self.low, other.low), max(self.high, other.high))


@dataclass(frozen=True)
class Column:
    """How a column is read. It holds enough to read a later file in the same way."""

    name: str
    kind: Kind
    missing: int  # among the rows read that are observations
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    unit: str | None = None  # that its numbers carry or were converted to, such as $, kg, % or CR/DR
    percent: Percent | None = None
    labels: tuple[str, ...] = ()  # the spellings of a category that the model may use
    label: str | None = None  # the variable label that its source declares
    levels: tuple[str, ...] = ()  # in the order that its source declares, with the base first
    extent: Extent | None = None  # of its finite values
    missing_codes: tuple[float, ...] = ()  # numbers that were taken as missing
    latest_year: int | None = None  # that two digits stand for, if any could be in the future
    # Whether its days count local time, UTC or a duration. Dates in formats 1 and 2 have None, and are wholly in UTC.
    time_basis: TimeBasis | None = None
    resolution: Resolution | None = None  # the period that a code such as 202305 stands for
    single_precision: bool = False  # whether its numbers were stored as float32

    def redact_values(self) -> Column:
        """Return the column without the fields that reveal its values."""
        return replace(self, labels=(), levels=(), extent=None, missing_codes=())


type QueryTables = Mapping[str, Mapping[str, Column]]  # the file columns that a query reads, by lowercase table name


@dataclass(frozen=True)
class Decision:
    """One entry in the ledger. The templates word it by its `kind`."""

    kind: DecisionKind
    column: str | None = None
    value: str | None = None
    count: int = 0
    rows: tuple[int, ...] = ()  # the first few
    examples: tuple[str, ...] = ()
    source: str | None = None  # the file of a query that it concerns, in which `column` and `rows` are located


@dataclass(frozen=True)
class CleaningCounts:
    """What a ledger dropped or recoded. Blank cells and markers such as NA were missing already, and do not count."""

    rows_dropped: int  # totals, units and repeated headers
    cells_dropped: int  # missing-value codes and unreadable cells
    cells_recoded: int  # merged spellings, and numbers with a flag or a suffix
    rows_suspect: int  # labelled as totals, but kept

    @classmethod
    def from_decisions(cls, decisions: Iterable[Decision]) -> CleaningCounts:
        """Add up the rows and cells that `decisions` dropped or recoded."""
        ledger = tuple(decisions)

        def sum_counts(*kinds: DecisionKind) -> int:
            return sum(decision.count for decision in ledger if decision.kind in kinds)

        return cls(
            rows_dropped=sum_counts("total_rows", "units_rows", "header_rows"),
            cells_dropped=sum_counts("missing_codes", "nonresponse", "unreadable"),
            cells_recoded=sum_counts("labels_merged", "flags", "magnitudes"),
            rows_suspect=sum_counts("total_kept"),
        )
