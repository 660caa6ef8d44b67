"""A table with derived columns and a filter."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from leastwise.data.blocks import CleanBlock
from leastwise.data.sources.names import match_names
from leastwise.data.table import Table
from leastwise.design.derived import find_constant_columns, parse_derived
from leastwise.design.expressions import is_condition, parse_expression
from leastwise.design.syntax import ColumnNamespace
from leastwise.engine.runner import Runner
from leastwise.engine.store import Block
from leastwise.errors import InputError, suggest_name
from leastwise.results.data import NON_OBSERVATION_REASONS
from leastwise.results.derived import Calendar, Derived, find_source_columns
from leastwise.results.model import Design
from leastwise.results.results import Results
from leastwise.sample.derivation import WHERE, ColumnRead, DerivationPlan, DerivedBlock, get_time_keys
from leastwise.sample.lags import Timeline
from leastwise.settings import Settings

MAX_DERIVED_COLUMNS = 200


class NoRowKeptError(InputError):
    """The filter leaves no row of a table, which may be one group of a file."""


@dataclass(frozen=True)
class DerivedTable(Table):
    """A table whose readings include derived columns, with an optional filter."""

    _: KW_ONLY
    derived: Mapping[str, Derived] = field(default_factory=dict)
    where: Derived | None = None
    time: str | None = None
    unit: str | None = None
    calendar: Calendar | None = None  # of a stored model; otherwise it is found from the rows

    @cached_property
    def _definitions(self) -> dict[str, Derived]:
        return {**self.derived, **({WHERE: self.where} if self.where else {})}

    def select_columns(self, numbers: Sequence[str], labels: Sequence[str], runner: Runner) -> tuple[CleanBlock, ...]:
        """Return blocks of the columns `numbers` and `labels`, which compute the derived ones and the filter."""
        requested = [
            *(ColumnRead.from_key(key, False) for key in numbers),
            *(ColumnRead(name, True) for name in labels),
        ]
        requested += [ColumnRead(WHERE, False)] if self.where else []
        recipe = DerivationPlan.from_columns(requested, self._definitions)
        lagged: Sequence[Block | None] = [None] * len(self.raw_blocks)
        calendar = None
        if lags := [read for read, column in recipe.steps.items() if column.reach]:
            lagged, calendar = self._compute_lags(lags, runner)
            keys = get_time_keys(calendar.time, calendar.unit)
            recipe = DerivationPlan.from_columns(requested, self._definitions, also=keys)
        pairs = zip(self._select_blocks(recipe, runner), lagged, strict=True)
        return tuple(replace(block, lagged=lags_block, calendar=calendar) for block, lags_block in pairs)

    def _select_blocks(self, recipe: DerivationPlan, runner: Runner) -> list[DerivedBlock]:
        numbers, labels = recipe.list_sources(as_labels=False), recipe.list_sources(as_labels=True)
        stored = {name: reading for name, reading in self.readings.items() if name not in self.derived}
        blocks = Table.select_columns(replace(self, readings=stored), numbers, labels, runner)
        return [DerivedBlock(**_get_fields(block), derivation=recipe, lagged=None, calendar=None) for block in blocks]

    def _compute_lags(self, lags: Sequence[ColumnRead], runner: Runner) -> tuple[list[Block], Calendar]:
        first = self._definitions[lags[0].column].text
        if self.time is None:
            raise InputError(f"{first} needs a time order. Name the column of dates or periods with --time.")
        if runner.store is None:
            raise InputError(
                f"{first} needs rows from other blocks, and Dask does not move rows between workers. "
                "Run without --scheduler, or add the lagged column to the files."
            )
        keys, recipe = get_time_keys(self.time, self.unit), DerivationPlan.from_columns(lags, self._definitions)
        local_time = ColumnRead(self.time, False, is_local=True)
        ordering = DerivationPlan.from_columns([*keys, local_time, *recipe.sources], self._definitions)
        labels = recipe.list_sources(as_labels=True)
        timeline = Timeline.from_blocks(self._select_blocks(ordering, runner), self.time, self.unit, labels, runner)
        calendar = self.calendar or timeline.find_calendar(is_date=self.columns[self.time].kind == "date")
        max_lags: dict[ColumnRead, int] = {}
        for read, column in recipe.steps.items():
            max_lags[read] = column.reach + max(max_lags.get(need, 0) for need in recipe.needs[read])
        calendar = replace(calendar, time=self.time, unit=self.unit)
        return timeline.compute_lags(recipe.compute_columns, max(max_lags.values()), calendar), calendar


def add_named_columns(table: Table, settings: Settings) -> Table:
    """Return `table` with the columns that `settings` derive. One that the filter fixes is no default predictor."""
    if len(settings.derive) > MAX_DERIVED_COLUMNS:
        raise InputError(f"There are more derived columns than the limit of {MAX_DERIVED_COLUMNS}.")
    for name, text in settings.derive.items():
        if not name.strip() or match_names(name, table.columns):
            raise InputError(f"Cannot derive a column called {name!r}. Give it a name that {table.name} does not use.")
        column = parse_derived(text, ColumnNamespace(table.find_column, table.columns), f"derived column {name!r}")
        table = extend_table(table, {name: column})
    if isinstance(table, DerivedTable):
        keys = [ColumnRead(table.find_column(name), True) for name in (settings.time, settings.unit) if name]
        if any(column.reach for column in DerivationPlan.from_columns(keys, table.derived).steps.values()):
            raise InputError("The time and the unit cannot themselves be lagged. Name other columns.")
    pinned = find_constant_columns(where) if (where := _read_filter(table, settings)) else []
    readings = table.readings
    constant = {name: replace(readings[name], skip_reason=readings[name].skip_reason or "constant") for name in pinned}
    return replace(table, readings={**readings, **constant}) if constant else table


def add_model_columns(
    table: Table, settings: Settings, designs: Sequence[Design], time: str | None, unit: str | None
) -> Table:
    """Return `table` with the filter, and the columns that `designs` derive. Lags follow `time` within each `unit`."""
    where = _read_filter(table, settings)
    derived = {name: column for design in designs for name, column in design.derived.items()}
    if not (where or derived or isinstance(table, DerivedTable)):
        return table
    return replace(extend_table(table, derived), where=where, time=time, unit=unit)


def add_stored_columns(table: Table, results: Results) -> Table:
    """Return `table` with the columns that the model of `results` derives, unless it has them. No filter applies."""
    data, model, derived = results.data, results.model, dict[str, Derived]()
    calendars: list[Calendar] = []

    def resolve_column(name: str) -> str:
        if name not in data.derived or name in table.columns:
            return table.find_column(name)
        if name not in derived:
            column = data.derived[name]
            sources = {source: resolve_column(source) for source in column.columns}
            if column.reach and (stored := data.calendar):
                time, unit = resolve_column(stored.time), stored.unit and resolve_column(stored.unit)
                calendars.append(replace(stored, time=time, unit=unit))
            current = tuple(sources[source] for source in column.current)
            derived[name] = replace(column, columns=tuple(sources.values()), current=current)
        return name

    for name in (*(column for variable in model.design.inputs for column in variable.columns), *model.design.absorbed):
        resolve_column(name)
    for name in filter(None, (*model.design.response.columns, model.weights, model.time)):
        with suppress(InputError):  # New rows can do without these.
            resolve_column(name)
    if not calendars:
        return extend_table(table, derived) if derived else table
    calendar, unit = calendars[0], calendars[0].unit
    # Each group was its own series.
    if results.group is not None and (by := match_names(results.settings["by"], table.columns)):
        if unit:
            keys, name = (by[0], unit), f"{unit} in {by[0]}"
            derived[name] = Derived(name, "category", keys, "interaction(_0, _1)", keys)
        unit = name if unit else by[0]
    return replace(extend_table(table, derived), time=calendar.time, unit=unit, calendar=calendar)


def find_file_columns(table: Table, names: Iterable[str]) -> list[str]:
    """Return `names`, with each derived column of `table` replaced by the file's columns that it is computed from."""
    return find_source_columns(names, get_derived_columns(table))


def get_derived_columns(table: Table) -> Mapping[str, Derived]:
    """Return the definitions of the derived columns of `table`, by name."""
    return table.derived if isinstance(table, DerivedTable) else {}


def find_related_columns(table: Table, names: Collection[str]) -> set[str]:
    """Return `names`, their sources in `table`, and every other column derived from those in the same row."""
    derived = get_derived_columns(table)
    sources = set(find_source_columns(names, derived, current=True))
    siblings = (name for name in derived if sources & {*find_source_columns([name], derived, current=True)})
    return {*names, *sources, *siblings}


def require_rows_kept(table: Table, reasons: Collection[str]) -> None:
    """Raise `NoRowKeptError` if the filter of `table` keeps no row. `reasons` are why all rows were left out."""
    where = table.where if isinstance(table, DerivedTable) else None
    if where and set(reasons) <= {*NON_OBSERVATION_REASONS, "filter_undefined"}:
        cause = "It is undefined where a value is missing. " if "filter_undefined" in reasons else ""
        if where.unmatched:
            labels = [label for name in where.columns for label in table.columns[name].labels]
            cause = f"No row has the label {where.unmatched[0]!r}. {suggest_name(where.unmatched[0], labels)} "
        raise NoRowKeptError(
            f"The filter {where.text[:200]} leaves no row of {table.name}. "
            f"{cause}Loosen --where, or check its values against the file."
        )


def parse_condition(table: Table, text: str, description: str) -> Derived:
    """Parse `text`, which must be true or false in each row of `table`. Errors cite `description`."""
    condition = parse_derived(text, ColumnNamespace(table.find_column, table.columns), description)
    if not (condition.expression == "_0" or is_condition(parse_expression(condition.expression))):
        raise InputError(f"The {description} {condition.text[:200]} is not true or false. Compare it, as in x > 0.")
    return condition


def _read_filter(table: Table, settings: Settings) -> Derived | None:
    return parse_condition(table, str(settings.where), "--where filter") if (settings.where or "").strip() else None


def extend_table(table: Table, derived: Mapping[str, Derived]) -> DerivedTable:
    """Return `table` with the `derived` columns added."""
    base = table if isinstance(table, DerivedTable) else DerivedTable(**_get_fields(table))
    blank = replace(next(iter(table.readings.values())), renames=None, error=None, numeric_error=None)
    readings = dict(table.readings)
    for name, column in derived.items():
        is_date = column.kind == "date"
        readings[name] = replace(blank, column=column.to_column(name), skip_reason="date" if is_date else None)
    return replace(base, readings=readings, derived={**base.derived, **derived})


def _get_fields(record: Table | CleanBlock) -> dict[str, Any]:
    return {member.name: getattr(record, member.name) for member in fields(record)}
