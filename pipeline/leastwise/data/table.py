"""A source whose columns have been typed, from which a model takes the ones it needs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from leastwise.data.blocks import CleanBlock, Conversion, RawBlock
from leastwise.data.cells.labels import LabelCounts, LabelMapping
from leastwise.data.columns.levels import canonicalize_numbers
from leastwise.data.columns.resolution import ResolvedColumn
from leastwise.data.rows import LabelColumn
from leastwise.data.sources.names import match_names
from leastwise.engine.runner import Runner
from leastwise.errors import InputError, suggest_name
from leastwise.results.reading import Column, Decision, Input, QueryTables

NUMERIC_ONLY_KINDS = {"unreadable", "flags", "magnitudes", "formatted_numbers", "converted", "signs", "percent"}
REDACTED_KINDS = {"title_rows"}
LOCAL = "\0local "  # Before a column's name, it selects its times as written, and not in UTC.


@dataclass(frozen=True)
class RedactedRecords:
    """The column records and decisions of a table that may appear in a report."""

    columns: dict[str, Column]
    decisions: tuple[Decision, ...]


@dataclass(frozen=True)
class Table:
    """The blocks of a source, how each column is read, and the ledger of decisions."""

    name: str
    inputs: tuple[Input, ...]
    decisions: tuple[Decision, ...]
    readings: Mapping[str, ResolvedColumn]
    raw_blocks: tuple[RawBlock, ...]
    row_label: str | None = None  # the column that --label names
    query_tables: QueryTables = frozendict()  # empty unless it is the result of a query over files
    psu_counts: Mapping[str, int] = frozendict()  # by stratum, of the whole survey if this is one group of it

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The record of each column, by name."""
        return {name: reading.column for name, reading in self.readings.items()}

    @property
    def rows_read(self) -> int:
        """The number of rows under the header, including those that are not observations."""
        return sum(len(block.row_numbers) for block in self.raw_blocks)

    def find_column(self, name: str) -> str:
        """Return the table's spelling of the column `name`. Raise InputError if it is absent or ambiguous."""
        if name in self.readings:
            return name
        repeated = {decision.value or "": decision for decision in self.decisions if decision.kind == "duplicate_name"}
        candidates = match_names(name, [*self.readings, *repeated])
        if not candidates:
            has_no_header = any(decision.kind == "no_header" for decision in self.decisions)
            hint = " Its first row looks like data. If it holds the names, use --header-row 1." if has_no_header else ""
            raise InputError(f"{self.name} has no column {name!r}. {suggest_name(name, self.readings)}{hint}")
        if candidates[0] in repeated:
            choices, header = " or ".join(map(repr, repeated[candidates[0]].examples)), candidates[0]
            raise InputError(f"{self.name} has a duplicate column name, {header!r}. Rename one, or ask for {choices}.")
        if len(candidates) > 1:
            choices = " or ".join(map(repr, candidates))
            raise InputError(f"In {self.name}, {name!r} could be {choices}. Spell it exactly.")
        return candidates[0]

    def take_first_block(self) -> Table:
        """Return a table of only the first block, with the readings of the full table."""
        return replace(self, raw_blocks=self.raw_blocks[:1])

    def get_selection_error(self, name: str, *, as_labels: bool) -> str | None:
        """Return why column `name` cannot be selected as numbers (or as labels, with `as_labels`), or None."""
        reading = self.readings[name]
        return reading.error or (None if as_labels else reading.numeric_error)

    def select_columns(self, numbers: Sequence[str], labels: Sequence[str], runner: Runner) -> tuple[CleanBlock, ...]:
        """Return blocks with the columns `numbers` and `labels`. Raise InputError if one cannot be read as such."""
        requested = dict.fromkeys([*((name, False) for name in numbers), *((name, True) for name in labels)])
        named = [(key, self._get_conversion(key, as_labels=as_labels)) for key, as_labels in requested]
        conversions = list(dict.fromkeys(conversion for _, conversion in named))
        blocks, store = self.raw_blocks, runner.store
        if store and any(block.filter_expensive(conversions) for block in blocks):
            blocks = tuple(runner.map(lambda block: block.store_conversions(store, conversions), blocks, "Converting"))
        positions = {name: reading.index for name, reading in self.readings.items()}
        renames = {name: mapping for name in labels if (mapping := self.readings[name].renames)}
        codes = {name: self.columns[name.removeprefix(LOCAL)].missing_codes for name in numbers}
        for name in labels:
            reading = self.readings[name]
            if _has_numeric_aliases(reading, blocks):
                counts = runner.reduce(partial(_count_labels, reading), blocks, "Converting")
                renames[name] = LabelMapping.from_dict(canonicalize_numbers(counts.to_dict(), reading.known_levels))
        return tuple(CleanBlock(block, positions, named, renames, codes) for block in blocks)

    def _get_conversion(self, key: str, *, as_labels: bool) -> Conversion:
        name = key.removeprefix(LOCAL)
        if reason := self.get_selection_error(name, as_labels=as_labels):
            raise InputError(f"Column {name!r} of {self.name} {reason}")
        conversion = self.readings[name].get_conversion(as_labels=as_labels)
        style = conversion.style
        return conversion if key == name else conversion._replace(style=replace(style, time=style.time.to_local()))

    def redact_records(
        self, numbers: Collection[str], labels: Collection[str], groups: Collection[str] = ()
    ) -> RedactedRecords:
        """Return the columns and the ledger, with no cell from outside the model's columns, `numbers` and `labels`.

        `groups` are label columns that are not terms, such as clusters. Their lists of labels are withheld too.
        """
        used = {*numbers, *labels, *groups}
        terms = {*numbers, *labels}
        columns = {name: column if name in terms else column.redact_values() for name, column in self.columns.items()}
        decisions = []
        for decision in self.decisions:
            name = decision.column
            if name is None:
                decisions.append(replace(decision, examples=()) if decision.kind in REDACTED_KINDS else decision)
            elif decision.source:  # A file's column that is not in the result has gone into the query's computation.
                decisions += [decision] if name in used or name not in self.columns or not decision.examples else []
            elif (decision.kind, decision.value) == ("codes", "amounts"):
                decisions += [decision] if name in numbers else []
            elif name in used and name not in numbers and self._affects_only_numbers(decision):
                if decision.kind in ("missing_codes", "unreadable"):
                    columns[name] = replace(columns[name], missing=max(0, columns[name].missing - decision.count))
            elif name in used or not decision.examples:
                decisions.append(decision)
        return RedactedRecords(columns, tuple(decisions))

    def _affects_only_numbers(self, decision: Decision) -> bool:
        """Return whether `decision` changes a column's numbers but not its labels."""
        is_number = self.columns[decision.column or ""].kind == "number"
        return decision.kind == "missing_codes" or (is_number and decision.kind in NUMERIC_ONLY_KINDS)


def _has_numeric_aliases(reading: ResolvedColumn, blocks: Sequence[RawBlock]) -> bool:
    """Return whether one number could have several labels, such as 1 and 1.0, in this table or in an earlier one."""
    has_decimals = not reading.style.is_integral and any(reading.index in block.text for block in blocks)
    return reading.style.form == "number" and (has_decimals or bool(reading.known_levels))


def _count_labels(reading: ResolvedColumn, block: RawBlock) -> LabelCounts:
    (labels,) = block.convert_columns([reading.get_conversion(as_labels=True)])
    assert isinstance(labels, LabelColumn)
    return LabelCounts.from_labels(labels)


def select_default_predictors(table: Table, reserved: Collection[str]) -> tuple[tuple[str, ...], tuple[Decision, ...]]:
    """Return the default predictors of `table`, apart from `reserved`, and a decision for each column left out."""
    reasons = {name: reading.skip_reason for name, reading in table.readings.items() if name not in reserved}
    decisions = tuple(Decision("not_predictor", name, reason) for name, reason in reasons.items() if reason)
    return tuple(name for name, reason in reasons.items() if not reason), decisions


def find_row_label_column(table: Table) -> str | None:
    """Return the first identifier column of `table`, to suggest for --label, or None."""
    return next((name for name, reading in table.readings.items() if reading.skip_reason == "identifier"), None)
