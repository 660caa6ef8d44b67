"""Cleans the files of a query, runs it, and types its result."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec

import numpy as np
import pyarrow as pa

from leastwise.data.columns.resolution import ResolvedColumn
from leastwise.data.query import scopes
from leastwise.data.query.columns import TypedTable, find_time_zone, get_read_error
from leastwise.data.query.statement import Node, QueryNames, quote_identifier
from leastwise.data.query.tables import TableSource, list_table_sources, reject_duplicate_names
from leastwise.data.sources import files
from leastwise.data.sources.arrow import from_numpy, to_numpy
from leastwise.data.sources.formats import detect_format, reject_inapplicable_settings
from leastwise.data.sources.frames import build_source_table, flatten_columns
from leastwise.data.sources.names import deduplicate_names, match_names
from leastwise.data.sources.parts import ColumnMetadata, Source, SourceTable, store_batches
from leastwise.data.sources.sources import open_source
from leastwise.data.sources.streams import Stream
from leastwise.data.table import Table
from leastwise.engine.runner import Runner
from leastwise.errors import InputError, MachineError, suggest_name
from leastwise.results.reading import Column, Decision, Input, QueryTables
from leastwise.settings import Settings
lazy from leastwise.data.query.session import QueryError, Session, open_session, translate_errors

type Columns = Mapping[str, Column]
type SourceCleaner = Callable[[Source, Settings, Runner, Columns | None], Table]

RESULT_NAME = "the query's result"
# The fields of a Column that describe how its cells were written
NOTATION_FIELDS = ("decimal", "date_order", "unit", "percent", "latest_year")
MAX_LISTED_TYPES = 12
TYPE_NAMES = frozendict({
    "double": "DOUBLE", "int64": "BIGINT", "bool": "BOOLEAN", "string": "VARCHAR", "date32[day]": "DATE",
    "timestamp[us]": "TIMESTAMP", "timestamp[us, tz=UTC]": "TIMESTAMPTZ",
})  # fmt: skip
INTERVAL = np.dtype([("months", np.int32), ("days", np.int32), ("nanoseconds", np.int64)])
DAYS_PER_MONTH = 30  # as in DuckDB's own comparisons of intervals


@dataclass(frozen=True)
class QueryInput:
    """A cleaned source, and the columns of it that the query can reach."""

    source: TableSource
    table: Table
    typed: TypedTable
    opened: Source

    @property
    def row_count(self) -> int:
        """The number of observations."""
        return sum(len(block.row_numbers) - len(block.non_data_indices) for block in self.table.raw_blocks)

    def list_decisions(self, names: QueryNames, result: Table) -> list[Decision]:
        """Return the file's ledger, for its rows and for the columns that the query names or copies to `result`."""
        subjects = {None, *names.select_named_columns(self.table.columns), *self.typed.dtypes.keys() & result.columns}
        entries = [entry for entry in self.table.decisions if entry.column in subjects]
        entries.insert(0, Decision("query_table", value=self.source.name, count=self.row_count))
        return [replace(entry, source=self.source.path.name) for entry in entries]


@dataclass(frozen=True)
class QueryReader:
    """Reads the result of `settings.query`. `like` and `like_tables` describe an earlier result and its files."""

    settings: Settings
    runner: Runner
    clean_source: SourceCleaner
    like: Columns | None
    like_tables: QueryTables

    def read_table(self) -> Table:
        """Return the typed result, with the hashes and the ledgers of all the files."""
        sources = self._list_sources()
        with open_session() as session:
            tree = session.parse_query(self.settings.query or "", [source.name for source in sources])
            names = QueryNames.from_tree(tree)
            inputs = {source: self._read_input(source, names) for source in sources if source.key in names.tables}
            used = list(inputs.values())
            offsets = {*entry.typed.offsets for entry in used}
            zone = find_time_zone(offsets, session.list_time_zones()) if offsets else "UTC"
            session.lock_configuration(zone or "UTC")
            result = self._run_query(session, tree, names, used)

        table = self._type_result(result, names, used)
        hashes, decisions = list[Input](), list[Decision]()
        for source in sources:
            entry = inputs.get(source)
            unused = Decision("query_unused", source=source.path.name)
            decisions += entry.list_decisions(names, table) if entry else [unused]
            records = entry.table.inputs if entry else files.fingerprint_source(_locate_source(source)) or ()
            prefix = f"{source.name}/" if source.path.is_dir() else ""
            hashes += (replace(record, name=prefix + record.name) for record in records)
        decisions += [] if zone else [Decision("query_utc")]
        decisions += [Decision("query_result", count=table.rows_read), *table.decisions]
        query_tables = {entry.source.key: _describe_columns(entry) for entry in used}
        return replace(table, inputs=tuple(hashes), decisions=tuple(decisions), query_tables=query_tables)

    def _list_sources(self) -> list[TableSource]:
        """Return the query's tables, after the checks that need no row."""
        if self.runner.store is None:
            raise InputError(
                "A query over files runs in this process, so Dask workers cannot read their own parts of its result. "
                "Run without --scheduler: the query spills to disk, so the files need not fit in memory."
            )
        if not find_spec("duckdb"):
            raise MachineError("A query over files needs DuckDB. Install it with: pip install 'leastwise[sql]'")
        sources = list_table_sources(self.settings)
        reject_duplicate_names(sources)
        versions = map(files.FileVersion.from_path, files.find_files(self.settings) or ())
        formats = {version.name: detect_format(Stream.from_file(version)) for version in versions}
        if name := next((name for name, file_format in formats.items() if file_format == "database"), None):
            raise InputError(f"{name} is a database, which a query cannot join to files. Export its tables as files.")
        file_settings = self.settings.model_copy(update={"query": None})
        reject_inapplicable_settings(file_settings, sources[0].path.name, formats.values())
        return sources

    def _read_input(self, source: TableSource, names: QueryNames) -> QueryInput:
        settings, like = scopes.make_file_settings(self.settings, source, names), self.like_tables.get(source.key)
        with _correct_exclusion_advice():
            opened = open_source(None, settings, self.runner, like)
            settings = scopes.select_known_columns(settings, deduplicate_names(opened.tables[0].names))
            table = self.clean_source(opened, settings, self.runner, like)
            named = names.select_named_columns(table.columns)
            reachable = list(table.columns) if names.has_star or not named else named
            # A faulty column that only * selects stops the run only if the model uses it.
            faulty = [name for name in reachable if name not in named and get_read_error(table.readings[name])]
            typed = TypedTable.from_table(table, reachable, faulty, self.runner)
        # Rows to predict may lack the target that the query names.
        absent_names = (like or {}).keys() - table.columns.keys()
        absent_targets = [match for name in self.settings.targets for match in match_names(name, absent_names)]
        target = names.select_named_columns(absent_targets)
        return QueryInput(source, table, replace(typed, absent_names=target), opened)

    def _run_query(self, session: Session, tree: Node, names: QueryNames, inputs: Sequence[QueryInput]) -> SourceTable:
        try:
            with translate_errors():
                for entry in inputs:
                    session.load_table(entry.source.name, entry.typed.iter_blocks(self.runner))
                reader = session.execute_query(tree)
                parts = store_batches((*_normalize_batch(batch) for batch in reader), self.runner.store)
        except QueryError as error:
            raise InputError(f"The query failed: {error}. {_advise_on_error(str(error), names, inputs)}") from None
        if not parts:
            advice = "Check its WHERE clause, and that the join keys are spelled alike in each file."
            raise InputError(f"The query returned no rows. {advice} {_describe_types(names, inputs)}".rstrip())
        return build_source_table(RESULT_NAME, parts[0].block.read().slice(0, 1), parts)

    def _type_result(self, result: SourceTable, names: QueryNames, inputs: Sequence[QueryInput]) -> Table:
        """Type the columns of `result`. One that the query copies from a file keeps that file's record."""
        column_names = deduplicate_names(result.names)
        if self.like is None:
            scopes.reject_unknown_columns(self.settings, column_names, {e.source.name: e.table.columns for e in inputs})
        origins = {name.lower(): (e, e.table.readings[name]) for e in reversed(inputs) for name in e.typed.dtypes}
        pairs = zip(column_names, map(str.lower, result.names), strict=True)
        copied = {name: origins[key] for name, key in pairs if key in origins and key not in names.redefined}
        metadata = {**result.metadata, **{name: _inherit_metadata(*origin) for name, origin in copied.items()}}
        records = {name: reading.column for name, (_, reading) in copied.items()}
        settings = scopes.make_result_settings(self.settings, column_names, records, [*e.table.columns for e in inputs])
        like = self.like and {name: _copy_notation(Column(name, "number", 0), old) for name, old in self.like.items()}
        source = Source(RESULT_NAME, (replace(result, metadata=metadata),), tuple)
        table = self.clean_source(source, settings, self.runner, like)
        readings = {name: _inherit_reading(table.readings[name], *origin) for name, origin in copied.items()}
        decisions = tuple(entry for entry in table.decisions if not _repeats_file_decision(entry, copied))
        return replace(table, readings={**table.readings, **readings}, decisions=decisions)


def _locate_source(source: TableSource) -> Settings:
    return Settings.parse({"source": [str(source.path)]})


def _describe_columns(entry: QueryInput) -> dict[str, Column]:
    """Return the records that read a later version of the file in the same way. They hold none of its values."""
    columns = {name: entry.table.columns[name] for name in entry.typed.dtypes}
    return {name: replace(old.redact_values(), missing_codes=old.missing_codes) for name, old in columns.items()}


def _copy_notation(origin: Column, column: Column) -> Column:
    return replace(column, **{key: getattr(origin, key) for key in NOTATION_FIELDS})


def _inherit_metadata(entry: QueryInput, origin: ResolvedColumn) -> ColumnMetadata:
    """Return the declarations for a copy of `origin`, a column of `entry`. Its value labels are already applied."""
    declared = entry.opened.get_metadata(origin.column.name)
    is_category = origin.column.kind == "category" and not origin.style.is_code  # even if only digits remain
    return replace(declared, is_category=declared.is_category or is_category, value_labels=frozendict())


def _inherit_reading(reading: ResolvedColumn, entry: QueryInput, origin: ResolvedColumn) -> ResolvedColumn:
    """Return `reading` with the notation of `origin`, the column of `entry` that it copies, or with its fault."""
    if origin.column.name in entry.typed.null_names:
        error = f"comes from {entry.source.path.name}, where it {get_read_error(origin)}"
        column = replace(origin.column, name=reading.column.name)
        return replace(reading, column=column, error=error, skip_reason=origin.skip_reason)
    if origin.error:  # Text that SQL can use but no model can, such as times of day
        return replace(reading, error=origin.error, skip_reason=origin.skip_reason)
    is_same_kind = reading.column.kind == origin.column.kind
    return replace(reading, column=_copy_notation(origin.column, reading.column)) if is_same_kind else reading


def _repeats_file_decision(decision: Decision, copied: Mapping[str, tuple[QueryInput, ResolvedColumn]]) -> bool:
    if decision.column is None or decision.column not in copied:
        return False
    key = (decision.kind, decision.column, decision.value)
    return any((entry.kind, entry.column, entry.value) == key for entry in copied[decision.column][0].table.decisions)


def _normalize_batch(batch: pa.RecordBatch) -> list[pa.RecordBatch]:
    """Return `batch` with its structs flattened, and its intervals as days."""
    table = flatten_columns(pa.Table.from_batches([batch]))
    for index, field in enumerate(table.schema):
        if field.type == pa.month_day_nano_interval() and len(table):
            array = table.column(index).chunk(0)
            parts = np.frombuffer(array.buffers()[1], INTERVAL, len(array), array.offset * INTERVAL.itemsize)
            days = parts["months"] * float(DAYS_PER_MONTH) + parts["days"] + parts["nanoseconds"] / 86_400e9
            table = table.set_column(index, field.name, from_numpy(days, to_numpy(array.is_valid())))
    return list(table.to_batches())


@contextmanager
def _correct_exclusion_advice() -> Iterator[None]:
    """Add to an error in a file that advises --exclude: that flag numbers the rows of the result."""
    try:
        yield
    except InputError as error:
        if "--exclude" not in str(error):
            raise
        advice = "With --query, --exclude counts the rows of the result, so delete the row from the file instead"
        raise InputError(f"{error} {advice}, or filter a kept row with WHERE.") from None


def _advise_on_error(message: str, names: QueryNames, inputs: Sequence[QueryInput]) -> str:
    """Return the fix for DuckDB's error `message`."""
    if unknown := re.search(r'[Cc]olumn (?:named )?"(.+?)"(?: not found| does not exist|$| in EXCLUDE)', message):
        columns = [name for entry in inputs for name in entry.table.columns]
        if unknown[1].lower() not in map(str.lower, columns):
            return f"{suggest_name(unknown[1], columns)} Names take double quotes, and text takes single quotes."
        owners = [entry.source.name for entry in inputs if unknown[1].lower() in map(str.lower, entry.table.columns)]
        return f"Only {', '.join(map(repr, owners))} has that column: correct the query."
    return f"Correct the query, whose SQL is DuckDB's. {_describe_types(names, inputs)}".rstrip()


def _describe_types(names: QueryNames, inputs: Sequence[QueryInput]) -> str:
    """Return a sentence with the type of each column that the query names, or an empty string."""
    entries = [
        f"{entry.source.name}.{name if name.isidentifier() else quote_identifier(name)} as {TYPE_NAMES[str(dtype)]}"
        for entry in inputs
        for name, dtype in entry.typed.dtypes.items()
        if name.lower() in names.columns
    ]
    return f"It read {', '.join(entries[:MAX_LISTED_TYPES])}." if entries else ""
