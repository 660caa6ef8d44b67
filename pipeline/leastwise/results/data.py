"""The record of every row and column: which were used, and why the others were not."""

from dataclasses import dataclass, field
from typing import Literal

from leastwise.results.derived import Calendar, Derived
from leastwise.results.number import Number
from leastwise.results.reading import Column, Decision, Role

Reason = Literal[
    "blank",
    "total",
    "units",
    "header",
    "excluded",
    "missing",
    "infinite",
    "undefined",
    "zero_weight",
    "filtered",
    "filter_undefined",
    "no_lag",
]
# A source is used only through a derived column, and an auxiliary column only to impute missing values.
ColumnRole = Role | Literal["source", "filter", "absorbed", "unit", "strata", "instrument", "auxiliary"]
NON_OBSERVATION_REASONS = ("blank", "total", "units", "header", "filtered")  # Leaving these out loses nothing.
LOSSLESS_REASONS = (*NON_OBSERVATION_REASONS, "no_lag")  # The first periods have no past, in any sample.
UNLISTED_REASONS: tuple[Reason, ...] = ("blank", "filtered")  # Such rows are only counted.
NOTABLE_LOST_FRACTION = 0.1  # of the observations


@dataclass(frozen=True)
class LeftOut:
    """Rows left out for one reason. A row counts under the first reason that applies."""

    reason: Reason
    subject: str | None  # the column, the undefined expression, or the analyst's reason for excluding
    count: int
    rows: tuple[int, ...]  # the first few


@dataclass(frozen=True)
class Distribution:
    """A numeric column over the rows used. Quantiles and shares come from the sample; dates count days."""

    mean: Number
    sd: Number
    minimum: Number
    maximum: Number
    quantiles: tuple[Number, ...]  # 0%, 5%, ... 100%
    histogram: tuple[Number, ...]  # shares of rows in equal bins from minimum to maximum


@dataclass(frozen=True)
class ColumnSummary:
    """How a column was read, its role in the model, and its values in the rows used."""

    reading: Column
    role: ColumnRole
    distribution: Distribution | None  # for numbers and dates that the model uses
    levels: dict[str, int] | None  # rows used, for categories that the model uses


@dataclass(frozen=True)
class AttritionGap:
    """How the rows left out differ from the rows used in one column, or in the share of one of its levels."""

    column: str
    level: str | None
    used: Number
    left_out: Number
    effect_size: Number  # the gap in SDs of the rows used


@dataclass(frozen=True)
class DataSummary:
    """The rows read, used and left out, each column's summary, and the ledger of decisions."""

    rows_read: int
    rows_used: int
    sample_rows: int  # the seeded sample behind whatever is labelled as sampled; equal to rows_used on small data
    left_out: tuple[LeftOut, ...]
    left_out_differs: tuple[AttritionGap, ...]  # only clear and sizeable gaps, the largest first
    columns: dict[str, ColumnSummary]
    decisions: tuple[Decision, ...]
    where: Derived | None = None
    derived: dict[str, Derived] = field(default_factory=dict)  # those that are used, each after what it rests on
    calendar: Calendar | None = None  # of the lags
    # How the files of a query were read: their columns, by lowercase table name
    query_tables: dict[str, dict[str, Column]] = field(default_factory=dict)

    @property
    def rows_filtered(self) -> int:
        """The number of rows that the `where` filter removed."""
        return sum(group.count for group in self.left_out if group.reason == "filtered")

    @property
    def lists_left_out(self) -> bool:
        """Whether left_out_rows.csv has any row."""
        return any(group.reason not in UNLISTED_REASONS for group in self.left_out)

    @property
    def named_columns(self) -> dict[str, Derived]:
        """The derived columns whose names do not already say what they are."""
        return {name: column for name, column in self.derived.items() if name != column.text}

    @property
    def unmatched_labels(self) -> tuple[str, ...]:
        """The labels that an expression names, and that no row has."""
        columns = filter(None, (self.where, *self.derived.values()))
        return tuple(dict.fromkeys(label for column in columns for label in column.unmatched))

    @property
    def lost(self) -> tuple[LeftOut, ...]:
        """The groups of real observations that were left out."""
        return tuple(group for group in self.left_out if group.reason not in LOSSLESS_REASONS)

    @property
    def rows_lost(self) -> int:
        """The number of observations that were left out."""
        return sum(group.count for group in self.lost)

    @property
    def lost_fraction(self) -> float:
        """`rows_lost` as a fraction of all observations."""
        return self.rows_lost / (self.rows_lost + self.rows_used)
