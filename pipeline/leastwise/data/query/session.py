"""A DuckDB session that sees only the tables loaded into it, and returns the same rows in the same order each time."""

import copy
import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from leastwise.data.query.statement import NOT_SELECT, Node, get_table_alias, quote_identifier, validate_tree
from leastwise.errors import InputError, MachineError, explain_temp_file_errors

MEMORY_LIMIT = "256MiB"  # It is the same on every machine, since spilling can change the order of a summation.
BATCH_ROWS = 100_000
CONFIGURATION = frozendict(
    threads="1",  # Parallel sums of floats, and first() or list(), vary between runs.
    autoinstall_known_extensions="false",
    autoload_known_extensions="false",
    allow_community_extensions="false",
    allow_persistent_secrets="false",
    python_enable_replacements="false",  # Otherwise a table name could refer to a Python variable.
)


class QueryError(InputError):
    """DuckDB cannot bind or evaluate the query. The message is its own, without advice."""


@dataclass(frozen=True)
class Session:
    """The operations on one in-memory database, in their order of use."""

    connection: duckdb.DuckDBPyConnection

    def parse_query(self, query: str, table_names: Sequence[str]) -> Node:
        """Return the syntax tree of `query`. Raise InputError unless it is one repeatable SELECT on `table_names`."""
        tree = self._serialize(query)
        if tree.get("error_type") == "parser":
            reason = _shorten_message(tree["error_message"])
            advice = "Correct the SQL, which is DuckDB's. Put double quotes around a name that is not a plain word."
            raise InputError(f"The query cannot be parsed: {reason}. {advice}")
        if len(tree.get("statements", ())) != 1:
            is_pivot = re.search(r"\bpivot\b", query, re.IGNORECASE)
            raise InputError(
                NOT_SELECT + (" A PIVOT must list its values, as in ON year IN (2023, 2024)." * bool(is_pivot))
            )
        volatile = (
            "SELECT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE' AND function_name <> 'error'"
        )
        validate_tree(tree, table_names, self._fetch_strings(volatile))
        return tree

    def list_time_zones(self) -> list[str]:
        """Return the names of the time zones that `lock_configuration` accepts."""
        return self._fetch_strings("SELECT name FROM pg_timezone_names()")

    def lock_configuration(self, time_zone: str) -> None:
        """Take calendar parts in `time_zone`, and forbid any further change of a setting."""
        self.connection.execute("SET TimeZone = ?", [time_zone])
        self.connection.execute("SET Calendar = 'gregorian'; SET lock_configuration = true")

    def load_table(self, name: str, blocks: Iterable[pa.Table]) -> None:
        """Create the table `name` from `blocks`, which are at least one and have one schema."""
        for index, block in enumerate(blocks):
            rows = self.connection.from_arrow(block)
            (rows.insert_into if index else rows.create)(quote_identifier(name))

    def execute_query(self, tree: Node) -> pa.RecordBatchReader:
        """Start the query `tree`, with its ties in row order broken, and return the stream of its result."""
        return self.connection.sql(self._complete_order(tree)).to_arrow_reader(BATCH_ROWS)

    def _complete_order(self, tree: Node) -> str:
        """Return the SQL of `tree` with a total row order, which therefore does not depend on the query plan.

        After the query's own ORDER BY come its GROUP BY keys or else the row order of its files, and then every column
        of the result: times, then text, then the rest.
        """
        node = tree["statements"][0]["node"]
        dtypes = [str(dtype) for dtype in self.connection.sql(self._deserialize(tree)).types]
        if any(order["expression"]["class"] == "STAR" for order in _get_orders(copy.deepcopy(node))):  # ORDER BY ALL
            return self._deserialize(tree)
        keys = node.get("group_expressions", [])
        if not keys and node.get("aggregate_handling") == "STANDARD_HANDLING":
            keys = self._parse_expressions(
                f"{quote_identifier(alias)}.rowid" for alias in _list_aliases(node["from_table"])
            )
        ranks = [0 if dtype.startswith(("DATE", "TIME")) else 1 if dtype == "VARCHAR" else 2 for dtype in dtypes]
        positions = sorted(range(1, len(dtypes) + 1), key=lambda position: ranks[position - 1])
        keys = [key for key in keys if self._can_bind(self._append_order(tree, [key]))]
        return self._append_order(tree, [*keys, *self._parse_expressions(map(str, positions))])

    def _append_order(self, tree: Node, keys: Sequence[Node]) -> str:
        ordered = copy.deepcopy(tree)
        orders = ({"type": "ASCENDING", "null_order": "NULLS LAST", "expression": key} for key in keys)
        _get_orders(ordered["statements"][0]["node"]).extend(orders)
        return self._deserialize(ordered)

    def _can_bind(self, query: str) -> bool:
        """A WITH clause, an aggregate and the right side of a semi-join have no `rowid`."""
        try:
            self.connection.sql(query)
        except duckdb.BinderException:
            return False
        return True

    def _parse_expressions(self, expressions: Iterable[str]) -> list[Node]:
        text = ", ".join(expressions)
        return list(self._serialize(f"SELECT {text}")["statements"][0]["node"]["select_list"]) if text else []

    def _serialize(self, query: str) -> Node:
        (text,) = self._fetch_strings("SELECT json_serialize_sql(?)", query)
        return dict(json.loads(text))

    def _deserialize(self, tree: Node) -> str:
        return self._fetch_strings("SELECT json_deserialize_sql(?)", json.dumps(tree))[0]

    def _fetch_strings(self, query: str, *parameters: str) -> list[str]:
        return [value for (value,) in self.connection.execute(query, parameters).fetchall()]


@contextmanager
def open_session() -> Iterator[Session]:
    """Yield a session with no access to files, the network or extensions. It spills to a private directory."""
    with ExitStack() as stack:
        with explain_temp_file_errors():
            directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="leastwise-query-"))
        limits = {"memory_limit": MEMORY_LIMIT, "temp_directory": directory}
        connection = stack.enter_context(duckdb.connect(config={**CONFIGURATION, **limits}))
        connection.execute("SET enable_progress_bar = false; SET enable_external_access = false")
        yield Session(connection)


@contextmanager
def translate_errors() -> Iterator[None]:
    """Convert the errors of DuckDB. One that arises while a result streams arrives as an OSError from Arrow."""
    try:
        yield
    except (duckdb.Error, OSError, RuntimeError, pa.ArrowException) as error:
        message = str(error)
        if re.match("Query interrupted|INTERRUPT", message):
            raise KeyboardInterrupt from None
        if message.startswith("Out of Memory") and "temp_directory" not in message:
            raise InputError(
                f"The query needs over {MEMORY_LIMIT} for a step that cannot spill to disk, such as list(), median() "
                "or string_agg() over many rows. Select fewer rows or columns, or use approx_quantile()."
            ) from None
        if message.startswith(("IO Error", "Out of Memory")):
            advice = "Check the join conditions, or set TMPDIR to a larger disk."
            raise MachineError(f"The query cannot spill to disk: {_shorten_message(message)}. {advice}") from None
        if isinstance(error, RuntimeError):
            raise
        raise QueryError(_shorten_message(message)) from None


def _shorten_message(message: str) -> str:
    """Return the first line of DuckDB's `message`, without the error's class. The rest quotes the rewritten SQL."""
    return re.sub(r"^[\w ]+ Error: ", "", message).partition("\n")[0].rstrip(".! ")[:400]


def _get_orders(node: Node) -> list[Node]:
    """Return the list of ORDER BY keys of the query `node`, after adding an empty clause if it has none."""
    modifiers = node["modifiers"]
    if not any(modifier["type"] == "ORDER_MODIFIER" for modifier in modifiers):
        index = sum(modifier["type"] == "DISTINCT_MODIFIER" for modifier in modifiers)
        modifiers.insert(index, {"type": "ORDER_MODIFIER", "orders": []})
    orders: list[Node] = next(modifier["orders"] for modifier in modifiers if modifier["type"] == "ORDER_MODIFIER")
    return orders


def _list_aliases(table: Node) -> list[str]:
    """Return the aliases of the base tables that the FROM clause `table` joins, from left to right."""
    if table["type"] == "JOIN":
        return [*_list_aliases(table["left"]), *_list_aliases(table["right"])]
    return [get_table_alias(table)] if table["type"] == "BASE_TABLE" else []
