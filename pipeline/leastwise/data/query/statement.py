"""Validates and inspects the syntax tree of a query, in the JSON form that DuckDB's `json_serialize_sql` returns."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from leastwise.errors import InputError, suggest_name

type Node = dict[str, Any]

NOT_SELECT = "The query must be a single SELECT statement, since Leastwise only reads from the files."
# DESCRIBE, or a statement such as DELETE within a WITH clause
OTHER_STATEMENT = r"SHOW_REF|(?!(SELECT|SET_OPERATION|(RECURSIVE_)?CTE)_NODE)\w+_NODE"
GENERATORS = ("range", "generate_series", "unnest")  # The other table functions read files or change the session.
# Functions of the clock or the session that DuckDB does not mark as volatile
SESSION_FUNCTION = re.compile(r"now|today|ago|(get_)?current_\w+|\w*transaction_timestamp|txid_current|pg_\w+_time")
DUPLICATE_SUFFIX = r" \(\d+\)$"  # as in y (2)
CLOCK_KEYWORDS = ("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp")


@dataclass(frozen=True)
class QueryNames:
    """The identifiers in a query, in lowercase."""

    tables: frozenset[str]  # other than those that its WITH clauses define
    row_values: frozenset[str]  # table aliases that stand alone, for a whole row or for a column of that name
    columns: frozenset[str]
    redefined: frozenset[str]  # aliases of anything but a column of that name
    has_star: bool
    has_implicit_columns: bool  # whether it can compute on a column without naming it, as COLUMNS() does

    @classmethod
    def from_tree(cls, tree: Node) -> Self:
        """Collect the identifiers of `tree`."""
        nodes = list(walk_nodes(tree))
        tables = [node for node in nodes if node.get("type") == "BASE_TABLE"]
        paths = [[*map(str.lower, node["column_names"])] for node in nodes if node.get("class") == "COLUMN_REF"]
        columns = [*(path[-1] for path in paths), *(name for node in nodes for name in node.get("using_columns", ()))]
        expressions = [node for node in nodes if "class" in node and node.get("alias")]
        redefined = [node["alias"] for node in expressions if not _is_column(node, node["alias"])]
        redefined += [entry["key"] for node in nodes for entry in node.get("replace_list", ())]
        return cls(
            tables=frozenset(name.lower() for name in _list_free_tables(tree, frozenset())),
            row_values=frozenset(alias for node in tables if [alias := get_table_alias(node).lower()] in paths),
            columns=frozenset(re.sub(DUPLICATE_SUFFIX, "", name.lower()) for name in columns),
            redefined=frozenset(map(str.lower, redefined)),
            has_star=any(node.get("class") == "STAR" for node in nodes),
            has_implicit_columns=any(map(_uses_implicit_columns, nodes)),
        )

    def select_named_columns(self, column_names: Collection[str]) -> list[str]:
        """Return those of a file's `column_names` on which the query may compute."""
        uses_all = self.has_implicit_columns or self.row_values - {*map(str.lower, column_names)}
        return [name for name in column_names if uses_all or re.sub(DUPLICATE_SUFFIX, "", name.lower()) in self.columns]


def walk_nodes(value: object) -> Iterator[Node]:
    """Yield every JSON object within `value`, outermost first."""
    if isinstance(value, dict):
        yield value
    for child in _list_children(value):
        yield from walk_nodes(child)


def get_table_alias(table: Node) -> str:
    """Return the name by which the query's expressions refer to the base table node `table`."""
    return str(table.get("alias") or table["table_name"])


def validate_tree(tree: Node, table_names: Sequence[str], volatile_functions: Collection[str]) -> None:
    """Raise InputError if `tree` reads anything but `table_names`, or if its result could differ between runs."""
    for node in walk_nodes(tree):
        if isinstance(kind := node.get("type"), str) and re.fullmatch(OTHER_STATEMENT, kind):
            raise InputError(NOT_SELECT)
        if node.get("type") == "TABLE_FUNCTION" and (name := node["function"].get("function_name")) not in GENERATORS:
            raise InputError(
                f"The query cannot call {name}(): it sees only the files that are given as sources. Give each file as "
                f"a source, and select from its stem, as in FROM {quote_identifier(table_names[0])}."
            )
        if name := _find_unrepeatable_call(node, volatile_functions):
            raise InputError(
                f"The query uses {name}, whose value does not follow from the files, so the run could not be verified "
                "or cached. Write a constant, or compute it from the data, as in (SELECT max(day) FROM sales)."
            )
        if (sample := node.get("sample")) and sample["seed"] < 0:
            raise InputError("The query's sample would differ between runs. Give it a seed, as in REPEATABLE (1).")
    known = {name.lower() for name in table_names}
    for name in _list_free_tables(tree, frozenset()):
        if name.lower() not in known:
            raise InputError(
                f"The query has no table {name!r}. Each source file is a table named by its stem, in double quotes "
                f"unless it is a plain word. {suggest_name(name, table_names)}"
            )


def quote_identifier(name: str) -> str:
    """Return `name` as a quoted SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def _list_children(value: object) -> Collection[object]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _list_free_tables(value: object, defined: frozenset[str]) -> Iterator[str]:
    """Yield the dotted names of the tables in `value`, except those in `defined` or in an enclosing WITH clause."""
    children = _list_children(value)
    if isinstance(value, dict):
        if value.get("type") == "BASE_TABLE":
            name = ".".join(value["qualified_name"]["path"])
            yield from () if name.lower() in defined else (name,)
        defined |= {value.get("cte_name", "").lower()}  # A recursive definition refers to itself.
        for entry in value.get("cte_map", {}).get("map", ()):
            yield from _list_free_tables(entry["value"], defined)
            defined |= {entry["key"].lower()}
        children = [child for key, child in value.items() if key != "cte_map"]
    for child in children:
        yield from _list_free_tables(child, defined)


def _is_column(node: Node, name: str) -> bool:
    return bool(node["class"] == "COLUMN_REF" and node["column_names"][-1].lower() == name.lower())


def _uses_implicit_columns(node: Node) -> bool:
    is_positional = node.get("class") == "POSITIONAL_REFERENCE"
    is_pattern = node.get("class") == "STAR" and (node.get("columns") or node.get("rename_list"))
    is_renamed = node.get("column_name_alias") or node.get("aliases")
    is_keyed = node.get("ref_type") == "NATURAL" or node.get("type") == "PIVOT"
    return bool(is_positional or is_pattern or is_renamed or is_keyed)


def _find_unrepeatable_call(node: Node, volatile_functions: Collection[str]) -> str | None:
    """Return the function or keyword that `node` calls, if its value depends on the clock, the session or chance."""
    if node.get("class") == "COLUMN_REF":
        keyword = ".".join(node["column_names"]).lower()
        return keyword if keyword in CLOCK_KEYWORDS else None
    name = node.get("function_name", "").lower()
    is_age_today = name == "age" and len(node.get("arguments", ())) == 1
    return f"{name}()" if name in volatile_functions or SESSION_FUNCTION.fullmatch(name) or is_age_today else None
