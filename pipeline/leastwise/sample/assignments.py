"""Parses a scenario's assignments into hidden derived columns, which stand in for the model's inputs.

A lag, or any other column derived from an assigned one, gets a stand-in too.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from leastwise.data.rows import Rows
from leastwise.data.table import Table
from leastwise.design.derived import parse_derived
from leastwise.design.evaluation import MS_PER_DAY, parse_date_span
from leastwise.design.expressions import quote_column
from leastwise.design.matrix import list_input_columns, match_levels
from leastwise.design.syntax import ColumnNamespace
from leastwise.design.validation import BOOLEAN_LITERALS, ISO_DATE
from leastwise.errors import InputError, suggest_name
from leastwise.results.derived import Derived
from leastwise.results.model import Design
from leastwise.sample.derived import get_derived_columns

STATEMENT = re.compile(r"""(?:`[^`]*`|"[^"]*"|'[^']*'|[^;])+""")
ASSIGNMENT = re.compile(
    r"\s*(?:`(?P<ticked>[^`]+)`|(?P<bare>[^=`<>!*/+]*[^\s=`<>!*/+-]))\s*=(?!=)(?P<value>.*\S)\s*", re.DOTALL
)
QUOTED = re.compile(r""""([^"]*)"|'([^']*)'|“([^”]*)”""")
CALL, LETTER = re.compile(r"\w+\("), re.compile(r"[^\W\d]")
FORMATTED_NUMBER = re.compile(r"[-+]?(?:[$€£¥]\s*[\d.,]+|[\d.,]+\s*[%$€£¥]|\d+(?:,\d+)+(?:\.\d+)?)")


@dataclass(frozen=True)
class Assignments:
    """The hidden `derived` columns of the scenario `text`, and the one that replaces each input of the model."""

    text: str
    derived: dict[str, Derived]
    numbers: dict[str, str]
    labels: dict[str, str]

    @classmethod
    def from_text(cls, text: str, table: Table, design: Design) -> Self:
        """Parse `text` for the columns of `table`. Each assignment sees those before it, and must change `design`."""
        definitions, derived, stand_ins = get_derived_columns(table), dict[str, Derived](), dict[str, str]()

        def add_column(column: Derived) -> str:
            columns, current = (tuple(map(resolve_column, names)) for names in (column.columns, column.current))
            derived[name := f"\0{column.expression} of {columns}"] = replace(column, columns=columns, current=current)
            return name

        def resolve_column(name: str) -> str:
            if name in stand_ins or not (name in definitions and stand_ins.keys() & _list_ancestors(name, table)):
                return stand_ins.get(name, name)
            return add_column(definitions[name])

        inputs = {name: table.find_column(name) for variable in design.inputs for name in variable.columns}
        assignable = [*dict.fromkeys(name for column in inputs.values() for name in _list_ancestors(column, table))]
        for statement in filter(str.strip, STATEMENT.findall(text)) or [text]:
            column, value = _split_assignment(statement, table, design, assignable)
            stand_ins[column] = add_column(_parse_value(column, value, table, design))
        if not stand_ins:
            raise InputError('The scenario is empty. Write an assignment, as in --scenario "price = price * 1.1".')
        changed = {name: new for name, column in inputs.items() if (new := resolve_column(column)) != column}
        numbers, labels = (
            {name: changed[name] for name in list_input_columns(design.inputs, as_labels=flag) if name in changed}
            for flag in (False, True)
        )
        return cls(text, derived, numbers, labels)

    def apply_values(self, rows: Rows, values: Rows) -> Rows:
        """Return `rows` with the model's inputs replaced by their stand-ins in `values`, which has the same rows."""
        numbers = {name: values.numbers[key] for name, key in self.numbers.items()}
        labels = {name: values.labels[key] for name, key in self.labels.items()}
        return Rows(rows.row_numbers, {**rows.numbers, **numbers}, {**rows.labels, **labels})


def _list_ancestors(name: str, table: Table) -> list[str]:
    """Return `name`, and every column of `table` that it is derived from."""
    definitions, names = get_derived_columns(table), [name]
    for column in names:
        names += (
            [source for source in definitions[column].columns if source not in names] if column in definitions else []
        )
    return names


def _split_assignment(statement: str, table: Table, design: Design, assignable: list[str]) -> tuple[str, str]:
    if not (match := ASSIGNMENT.fullmatch(statement)):
        raise InputError(
            f"Cannot read the scenario {statement.strip()[:200]!r}. Write a column, = and its new value, as in "
            '"price = price * 1.1", and join several assignments with a semicolon.'
        )
    column = table.find_column(match["ticked"] or match["bare"])
    if column in design.absorbed:
        raise InputError(
            f"A scenario cannot move rows between the absorbed effects of {column!r}. Put it before the bar."
        )
    if column not in assignable:
        raise InputError(
            f"The scenario changes {column!r}, which is no predictor of the model. Add it to the model, or change "
            f"one of {', '.join(map(repr, assignable[:8]))}."
        )
    return column, match["value"].strip()


def _parse_value(column: str, value: str, table: Table, design: Design) -> Derived:
    """Return the column that `value` defines: an expression, or a level or a date, with or without quotes."""
    reading, namespace = table.columns[column], ColumnNamespace(table.find_column, table.columns)
    variables = [variable for variable in design.inputs if column in variable.columns]
    levels = next((variable.levels for variable in variables if variable.levels), reading.labels)
    literal = quoted[quoted.lastindex or 0] if (quoted := QUOTED.fullmatch(value)) else value
    truth = BOOLEAN_LITERALS.get(literal.lower(), literal)
    if matches := match_levels(literal, levels) or [
        level for level in levels if BOOLEAN_LITERALS.get(level.lower()) == truth
    ]:
        return Derived(value, "category", (), repr(matches[0]), ())
    if reading.kind not in ("number", "date") and all(variable.levels for variable in variables):
        if quoted or not (value in table.columns or CALL.match(value)):
            raise InputError(
                f"The scenario sets {column!r} to {literal!r}, which no row has. {suggest_name(literal, levels)}"
            )
        return parse_derived(value, namespace, "scenario")
    if reading.kind == "date" and not LETTER.search(literal.replace("T", "")):
        with suppress(ValueError):
            if ISO_DATE.fullmatch(literal):
                return Derived(value, "date", (), repr(parse_date_span(literal)[0] / MS_PER_DAY), ())
        raise InputError(f'Write the date in the scenario as year-month-day, as in {column} = "2024-03-31".')
    if FORMATTED_NUMBER.fullmatch(value):
        scale = ", so 10% is 0.1" if reading.percent == "fraction" else ""
        raise InputError(f"Write {value!r} as a plain number, on the scale that the report has for {column!r}{scale}.")
    expression = value if value in table.columns else BOOLEAN_LITERALS.get(value.lower(), value)
    # The product names the column, so that the value may be a constant.
    return parse_derived(f"({expression}) + 0 * {quote_column(column)}", namespace, "scenario")
