"""Changes in columns and levels: against an earlier run, and against what a job pins."""

from collections.abc import Collection, Iterator

from leastwise.data.blocks import CleanBlock
from leastwise.data.cells.numerals import BOOLEAN
from leastwise.data.sources.names import match_names
from leastwise.data.table import Table
from leastwise.engine.runner import Runner
from leastwise.results.changes import ColumnChange
from leastwise.results.reading import Column, Decision
from leastwise.results.results import Results
from leastwise.settings import Settings
from leastwise.settings.cleaning import ColumnSettings


def compare_columns(before: Results, after: Results) -> Iterator[ColumnChange]:
    """Yield the columns that were added or removed, or whose type, levels or unit differ from `before` to `after`."""
    old, new = before.data.columns, after.data.columns
    yield from (ColumnChange(name, "removed") for name in old if name not in new)
    for name, column in new.items():
        if name not in old:
            yield ColumnChange(name, "added")
        elif column.reading.kind != old[name].reading.kind and {column.role, old[name].role} != {"unused"}:
            yield ColumnChange(name, "type", (old[name].reading.kind,))
        elif (earlier := _get_levels(before, name)) and (later := _get_levels(after, name)):
            yield from _compare_levels(name, earlier, later)
        elif (
            column.role != "unused"
            and (conversion := _find_conversion(after, name))
            and not _find_conversion(before, name)
        ):
            yield ColumnChange(name, "converted", (str(conversion.value), *conversion.examples[:1]))
        elif column.role != "unused":
            yield from _compare_units(name, get_cell_unit(old[name].reading), column.reading)


def _find_conversion(results: Results, column: str) -> Decision | None:
    """Return the ledger's entry for the cells of `column` that were converted from another unit, if any were."""
    return next((item for item in results.data.decisions if (item.kind, item.column) == ("converted", column)), None)


def _get_levels(results: Results, column: str) -> Collection[str] | None:
    absorbed = results.model.fixed_effects.get(column)
    return absorbed.effects if absorbed else results.data.columns[column].levels


def find_pin_violations(table: Table, settings: Settings, results: Results) -> Iterator[ColumnChange]:
    """Yield the differences of `table` from the types, units and levels that `settings` pins.

    Lost levels are ignored with groups or several targets, since the rows of one report need not have every level.
    """
    decisions = {(decision.kind, decision.column) for decision in results.data.decisions}
    for key, pinned in _get_pinned_columns(table, settings).items():
        name = table.find_column(key)
        levels = results.data.columns[name].levels
        changes = [*_compare_levels(name, pinned.levels, levels)] if pinned.levels is not None and levels else []
        # A job may deliberately read numbers as labels, or booleans as numbers.
        is_intended = ("booleans", name) in decisions if pinned.type in ("number", "date") else not changes
        if pinned.type and ("type_set", name) in decisions and not is_intended:
            yield ColumnChange(name, "type", (pinned.type,))
        yield from _compare_units(name, pinned.written_unit, table.columns[name])
        yield from (change for change in changes if results.key.label is None or change.kind != "lost_levels")


def unpin_missing_bases(table: Table, settings: Settings, runner: Runner) -> Settings:
    """Return `settings` without each pinned base level that `table` lacks: it is reported as lost, not refused."""
    pins = _get_pinned_columns(table, settings)
    keys = {table.find_column(key): key for key, pin in pins.items() if pin.levels and pin.base in pin.levels}
    if not keys:
        return settings
    columns = dict(settings.columns)
    blocks = table.select_columns([], list(keys), runner)
    for name, levels in runner.reduce(_collect_levels, blocks, "Checking levels").items():
        pinned = columns[keys[name]]
        if str(pinned.base).casefold() not in levels:
            columns[keys[name]] = pinned.model_copy(update={"base": None})
    return settings.model_copy(update={"columns": columns})


def _get_pinned_columns(table: Table, settings: Settings) -> dict[str, ColumnSettings]:
    """Return the settings of the source columns of `table`. Under a query, others may describe only a file's column."""
    pins = {key: pinned for key, pinned in settings.columns.items() if key not in settings.derive}
    return {key: pinned for key, pinned in pins.items() if not table.query_tables or match_names(key, table.columns)}


def _collect_levels(block: CleanBlock) -> dict[str, frozenset[str]]:
    columns = block.read_rows().labels
    return {name: frozenset(map(str.casefold, labels.count_levels())) for name, labels in columns.items()}


def get_cell_unit(column: Column) -> str | None:
    """Return the unit in `column`, such as kg or %: "" for bare numbers and booleans, and None if not numeric."""
    return None if column.kind != "number" else "" if column.unit == BOOLEAN else column.unit or ""


def _compare_units(name: str, before: str | None, column: Column) -> Iterator[ColumnChange]:
    if before is not None and (after := get_cell_unit(column)) is not None and after != before:
        yield ColumnChange(name, "unit", (before, after))


def _compare_levels(name: str, before: Collection[str], after: Collection[str]) -> Iterator[ColumnChange]:
    old, new = set(before), set(after)
    if added := tuple(level for level in after if level not in old):
        yield ColumnChange(name, "new_levels", added)
    if lost := tuple(level for level in before if level not in new):
        yield ColumnChange(name, "lost_levels", lost)
