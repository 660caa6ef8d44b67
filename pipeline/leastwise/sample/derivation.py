"""Blocks that compute derived columns and a filter as they are read."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.data.blocks import CleanBlock
from leastwise.data.rows import LabelColumn, Rows
from leastwise.data.table import LOCAL
from leastwise.design.evaluation import compute_derived, list_inputs
from leastwise.engine.store import Block
from leastwise.results.data import Reason
from leastwise.results.derived import Calendar, Derived
from leastwise.sample.lags import align_lags

WHERE = "\0where"  # the filter, as a derived column


class ColumnRead(NamedTuple):
    """A request for one column, as numbers or as labels."""

    column: str
    as_labels: bool
    is_local: bool = False  # whether its times are read as written, and not in UTC

    @classmethod
    def from_key(cls, key: str, as_labels: bool) -> ColumnRead:
        """Return the request whose values `Rows` hold under `key`."""
        return cls(key.removeprefix(LOCAL), as_labels, key.startswith(LOCAL))

    @property
    def key(self) -> str:
        """The name under which `Rows` hold its values."""
        return LOCAL * self.is_local + self.column


@dataclass(frozen=True)
class DerivationPlan:
    """The steps that compute the `requested` columns from the file's columns."""

    requested: tuple[ColumnRead, ...]
    steps: Mapping[ColumnRead, Derived]  # each after those that it reads
    needs: Mapping[ColumnRead, Sequence[ColumnRead]]  # of each step
    sources: tuple[ColumnRead, ...]  # the file's own

    @classmethod
    def from_columns(
        cls, requested: Sequence[ColumnRead], derived: Mapping[str, Derived], also: Sequence[ColumnRead] = ()
    ) -> DerivationPlan:
        """Plan the `requested` columns from the `derived` definitions. Those in `also` are read, and not returned."""
        needs: dict[ColumnRead, list[ColumnRead]] = {}

        def visit_column(read: ColumnRead) -> None:
            if read.column in derived and read not in needs:
                inputs = list_inputs(derived[read.column], as_labels=read.as_labels, is_local=read.is_local)
                direct = [ColumnRead.from_key(*pair) for pair in inputs]
                for need in direct:
                    visit_column(need)
                needs[read] = direct

        for read in (*requested, *also):
            visit_column(read)
        reads = dict.fromkeys((*requested, *also, *(need for direct in needs.values() for need in direct)))
        steps = {read: derived[read.column] for read in needs}
        return cls(tuple(requested), steps, needs, tuple(read for read in reads if read not in steps))

    @property
    def derived(self) -> dict[str, Derived]:
        """The definition of each column that it computes, by name."""
        return {read.column: column for read, column in self.steps.items()}

    def list_sources(self, *, as_labels: bool) -> list[str]:
        """Return the keys of the file's columns that it reads as labels or as numbers, according to `as_labels`."""
        return [read.key for read in self.sources if read.as_labels == as_labels]

    def restrict_columns(self, columns: Collection[str]) -> DerivationPlan:
        """Return the plan for those of the requested columns that are among `columns`."""
        return DerivationPlan.from_columns([read for read in self.requested if read.column in columns], self.derived)

    def extend_rows(self, rows: Rows) -> Rows:
        """Add the derived columns that `rows` lack."""
        for read, column in self.steps.items():
            if read.key not in _get_columns(rows, read):
                values = compute_derived(column, rows, as_labels=read.as_labels, is_local=read.is_local)
                rows = _add_columns(rows, {read: values})
        return rows

    def compute_columns(self, rows: Rows) -> Rows:
        """Return the requested columns, computed from `rows`."""
        return _select_columns(self.extend_rows(rows), self.requested)


@dataclass(frozen=True)
class DerivedBlock(CleanBlock):
    """A block that computes the columns of `derivation` when it is read."""

    _: KW_ONLY
    derivation: DerivationPlan
    lagged: Block | None  # the columns that look back in time, which are computed beforehand
    calendar: Calendar | None

    def read_rows(self) -> Rows:
        """Return the requested columns, with the cause of each missing derived value and the filter's result."""
        rows = super().read_rows()
        if self.lagged:
            lagged = align_lags(self.lagged, rows.row_numbers)
            rows = Rows(rows.row_numbers, {**rows.numbers, **lagged.numbers}, {**rows.labels, **lagged.labels})
        rows = self.derivation.extend_rows(rows)
        requested = [read for read in self.derivation.requested if read.column != WHERE]
        faults = {read.column: self._explain_missing(rows, read) for read in requested if read in self.derivation.steps}
        if (is_kept := rows.numbers.get(WHERE)) is not None:
            faults[WHERE] = {("filtered", None): is_kept == 0, ("filter_undefined", None): np.isnan(is_kept)}
        return replace(_select_columns(rows, requested), missing_reasons=faults)

    def count_missing(self, rows: Rows) -> dict[str, int]:
        """Count the observations among the block's `rows` that lack a value of each derived column."""
        observed = ~np.isin(rows.row_numbers, np.concatenate([[], *self.get_non_data_rows().values()]))
        derived = [read for read in self.derivation.requested if read in self.derivation.steps and read.column != WHERE]
        return {read.column: int((_is_missing(rows, read) & observed).sum()) for read in derived}

    def _explain_missing(self, rows: Rows, read: ColumnRead) -> dict[tuple[Reason, str | None], Mask]:
        """Give each missing value of a derived column its first cause."""
        explained: dict[tuple[Reason, str | None], Mask] = {}
        unexplained = _is_missing(rows, read)
        for cause, applies in self._find_causes(rows, read) if unexplained.any() else ():
            explained[cause] = explained.get(cause, False) | (applies & unexplained)
            unexplained = unexplained & ~applies
        return explained

    def _find_causes(self, rows: Rows, read: ColumnRead) -> Iterator[tuple[tuple[Reason, str | None], Mask]]:
        """Yield what can explain a missing value, the most basic cause first."""
        column, is_missing = self.derivation.steps.get(read), _is_missing(rows, read)
        if column is None:
            yield ("missing", read.column), is_missing
            return
        if column.reach and self.calendar:
            for key in get_time_keys(self.calendar.time, self.calendar.unit):
                yield ("missing", key.column), _is_missing(rows, key) & is_missing
        for need in self.derivation.needs[read]:
            if need.column in column.current:
                yield from ((cause, applies & is_missing) for cause, applies in self._find_causes(rows, need))
        yield ("no_lag" if column.reach else "undefined", read.column), is_missing


def get_time_keys(time: str, unit: str | None) -> list[ColumnRead]:
    """Return the reads of the `time` and `unit` columns, by which lags are ordered."""
    return [ColumnRead(time, False), *([ColumnRead(unit, True)] if unit else [])]


def _get_columns(rows: Rows, read: ColumnRead) -> Mapping[str, Floats | LabelColumn]:
    return rows.labels if read.as_labels else rows.numbers


def _is_missing(rows: Rows, read: ColumnRead) -> Mask:
    return rows.labels[read.column].codes < 0 if read.as_labels else np.isnan(rows.numbers[read.key])


def _add_columns(rows: Rows, columns: Mapping[ColumnRead, Floats | LabelColumn]) -> Rows:
    numbers = {read.key: values for read, values in columns.items() if not isinstance(values, LabelColumn)}
    labels = {read.column: values for read, values in columns.items() if isinstance(values, LabelColumn)}
    return Rows(rows.row_numbers, {**rows.numbers, **numbers}, {**rows.labels, **labels})


def _select_columns(rows: Rows, reads: Sequence[ColumnRead]) -> Rows:
    return _add_columns(Rows(rows.row_numbers, {}, {}), {read: _get_columns(rows, read)[read.key] for read in reads})
