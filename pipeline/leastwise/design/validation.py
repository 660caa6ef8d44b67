"""Validates an expression against the allow-list, and rewrites it to the normal form that is evaluated.

In that form each comparison has two operands, lags have an explicit number of periods, and text is wrapped in C().
"""

import ast
import itertools
import math
import re
from contextlib import suppress
from dataclasses import replace

from leastwise.data.cells.times import format_period_start
from leastwise.data.sources.names import match_names
from leastwise.design import expressions
from leastwise.design.evaluation import parse_date_span
from leastwise.design.expressions import ARITHMETIC, EXPRESSION_TOKEN, SEASONS, build_call, get_function_name
from leastwise.design.syntax import MAX_CHARACTERS, Scope
from leastwise.errors import InputError, suggest_name
from leastwise.results.reading import Column

MAX_LAG = 10_000
ONE_ARGUMENT = (*expressions.UNARY, *expressions.CENTERING, *expressions.DATE_PARTS, "missing")
SECOND_ARGUMENT = frozendict(log=("base",), lag=("k", "n"), diff=("k", "lag"))  # its accepted keywords
FUNCTIONS = (*ONE_ARGUMENT, *expressions.BINARY, *expressions.LAGS, "ifelse", "interaction", *expressions.BASES, "C")
MIRRORED = frozendict({ast.Lt: ast.Gt(), ast.LtE: ast.GtE(), ast.Gt: ast.Lt(), ast.GtE: ast.LtE()})
ISO_DATE = re.compile(r"\d{4}(-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d)?)?)?)?")
DAY_COUNTS = range(2_200, 100_000)  # Numbers that can only mean days since 1970, not a year or a date's digits
BOOLEAN_LITERALS = frozendict(true="1", false="0", yes="1", no="0")
NUMBER, DATE = Column("", "number", 0), Column("", "date", 0)

type Value = str | float


class ExpressionValidator:
    """Validates and normalizes the expressions of one scope."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.unmatched: list[str] = []  # labels that no row has
        self._step_count = 0

    def validate_node(self, node: ast.expr) -> ast.expr:
        """Return the normal form of `node`. Raise `InputError` for anything outside the allow-list."""
        self._step_count += 1
        if self._step_count > MAX_CHARACTERS:  # Chained comparisons repeat their middle, and could be nested.
            raise InputError(f"An expression has more than the limit of {MAX_CHARACTERS:,} parts.")
        match node:
            case ast.Name(name) if EXPRESSION_TOKEN.fullmatch(name):
                return node
            case ast.Constant(int() | float() as value) if abs(value) < 1e308:
                return node
            case ast.BinOp(left, operator, right) if type(operator) in ARITHMETIC:
                self._reject_digit_arithmetic(node)
                return ast.BinOp(self.validate_node(left), operator, self.validate_node(right))
            case ast.UnaryOp(op, operand) if type(op) in (*ARITHMETIC, ast.Not):
                return ast.UnaryOp(op, self.validate_node(operand))
            case ast.BoolOp(operator, operands):
                return ast.BoolOp(operator, [self.validate_node(operand) for operand in operands])
            case ast.Compare(left, comparisons, others):
                sides = zip(itertools.pairwise([left, *others]), comparisons, strict=True)
                return _join_conditions(ast.And(), [self._check_comparison(node, a, op, b) for (a, b), op in sides])
            case ast.Call():
                return self._check_call(node)
            case ast.Constant(str()):
                advice = "Text in quotes can only be compared with a column. Put `backticks` around a name."
                raise self._make_error(node, advice)
        raise self._make_error(node, "An expression holds only columns, numbers, operators and a list of functions.")

    def infer_column(self, node: ast.expr) -> Column:
        """Return a column that describes the type and the labels of the values of `node`."""
        match get_function_name(node), node:
            case _, ast.Name(name) as column if EXPRESSION_TOKEN.fullmatch(name):
                return self.scope.get_column(column)
            case "I" | "lag" | "minimum" | "maximum", ast.Call(args=[inner, *_]):
                return self.infer_column(inner)
            case "C", ast.Call(args=[inner]):
                return replace(self.infer_column(inner), kind="category")
            case str(name), _ if name in (*SEASONS, "interaction"):
                return Column("", "category", 0, labels=SEASONS.get(name, ()), levels=SEASONS.get(name, ()))
            case _, ast.BinOp(left, ast.Add() | ast.Sub(), right) if self.infer_column(right).kind != "date":
                return DATE if self.infer_column(left).kind == "date" else NUMBER
        return NUMBER

    def is_text(self, node: ast.expr) -> bool:
        """Return whether `node` evaluates to labels."""
        return self.infer_column(node).kind not in ("number", "date")

    def _reject_digit_arithmetic(self, node: ast.BinOp) -> None:
        """Raise `InputError` for `code % 100` or `code - 202300`: a column of period codes counts days."""
        operand = _get_literal(node.right)
        is_division = isinstance(node.op, ast.Div | ast.FloorDiv | ast.Mod) and operand in (10, 100)
        if (is_division or (isinstance(operand, int) and operand >= 100_000)) and self.infer_column(
            node.left
        ).resolution:
            advice = 'Period codes are read as dates. Use year(), quarter() or month(), or set the type to "number".'
            raise self._make_error(node, advice)

    def _check_call(self, node: ast.Call) -> ast.expr:
        name = str(get_function_name(node))
        if name not in FUNCTIONS:
            raise self._make_error(node, suggest_name(name, FUNCTIONS))
        if name in (*expressions.BASES, "C"):
            advice = f"{name}() can only be a term of a formula, and cannot stand inside an expression."
            raise self._make_error(node, advice)
        arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
        is_known = all(keyword.arg in SECOND_ARGUMENT.get(name, ()) for keyword in node.keywords)
        match name, arguments if is_known else []:
            case "lag" | "diff", [inner, *others] if len(others) < 2:
                periods = _get_literal(others[0]) if others else 1
                if not (isinstance(periods, int) and (name == "diff") <= periods <= MAX_LAG):
                    advice = f"{name}() looks back a whole number of periods, from 1 to {MAX_LAG:,}."
                    raise self._make_error(node, advice)
                return build_call(name, self.validate_node(inner), ast.Constant(periods))
            case "log", [inner, argument]:
                base = _get_literal(argument)
                if not (isinstance(base, int | float) and 1 < base < 1e308):
                    raise self._make_error(node, "The base of a logarithm must be a number above 1, as in log(x, 10).")
                return build_call(name, self.validate_node(inner), ast.Constant(base))
            case ("ifelse", [_, _, _]) | ("interaction", [_, _, *_]):
                return build_call(name, *map(self.validate_node, arguments))
            case "ifelse", _:
                raise self._make_error(node, "Write ifelse(condition, number if true, number if false).")
            case "missing", [inner]:
                return build_call(name, self._wrap_text(inner) if self.is_text(inner) else self.validate_node(inner))
            case _, [inner] if name in expressions.DATE_PARTS and self.infer_column(inner).kind != "date":
                advice = f'{name}() needs dates. If these are, set the type to "date" in a job file.'
                raise self._make_error(node, advice)
            case _, [_] if name in ONE_ARGUMENT:
                return ast.Call(node.func, [self.validate_node(arguments[0])], [])
            case _, [_, _] if name in expressions.BINARY:
                return ast.Call(node.func, list(map(self.validate_node, arguments)), [])
        count = "one argument" if name in ONE_ARGUMENT and name != "log" else "two arguments"
        raise self._make_error(node, f"{name}() takes {count}{', or one' if name in SECOND_ARGUMENT else ''}.")

    def _check_comparison(self, parent: ast.expr, left: ast.expr, op: ast.cmpop, right: ast.expr) -> ast.expr:
        if isinstance(op, ast.In | ast.NotIn):
            items = right.args if isinstance(right, ast.Call) and get_function_name(right) == "c" else [right]
            listed = right.elts if isinstance(right, ast.List | ast.Tuple | ast.Set) else items
            values = [value for item in listed if (value := _get_literal(item)) is not None]
            if not values or len(values) < len(listed):
                raise self._make_error(parent, 'After "in", list numbers or quoted text, as in ["north", "south"].')
            return self._check_membership(parent, left, op, values)
        if type(op) not in expressions.COMPARISONS:
            raise self._make_error(parent, "Compare with ==, !=, <, <=, > or >=, or ask missing(x).")
        if _get_literal(left) is not None and _get_literal(right) is None:
            return self._check_comparison(parent, right, MIRRORED.get(type(op), op), left)
        column, value, is_equality = self.infer_column(left), _get_literal(right), isinstance(op, ast.Eq | ast.NotEq)
        if column.kind == "date":
            if column.resolution and value is not None:
                value = format_period_start(str(value), column.resolution) or value
            if isinstance(value, str):
                return ast.Compare(self.validate_node(left), [op], [ast.Constant(self._check_date(parent, value))])
            if not (self.scope.extract_expression(right)[1] or value in DAY_COUNTS):
                advice = 'Put a date in quotes, as in "2024-03-31", or compare year(date) with a number.'
                raise self._make_error(parent, advice)
        elif isinstance(value, str):
            if is_equality:
                membership = ast.In() if isinstance(op, ast.Eq) else ast.NotIn()
                return self._check_membership(parent, left, membership, [value])
            return self._check_ordering(parent, left, op, value)
        elif is_equality and self.is_text(left) and self.is_text(right):
            return ast.Compare(self._wrap_text(left), [op], [self._wrap_text(right)])
        return ast.Compare(self.validate_node(left), [op], [self.validate_node(right)])

    def _check_membership(self, parent: ast.expr, left: ast.expr, op: ast.cmpop, values: list[Value]) -> ast.expr:
        column = self.infer_column(left)
        if column.kind == "date":
            operator, join = (ast.Eq(), ast.Or()) if isinstance(op, ast.In) else (ast.NotEq(), ast.And())
            conditions = [self._check_comparison(parent, left, operator, ast.Constant(value)) for value in values]
            return _join_conditions(join, conditions)
        if column.kind == "number" or not any(isinstance(value, str) for value in values):
            numbers = [self._parse_number(parent, value) for value in values]
            return ast.Compare(self.validate_node(left), [op], [ast.List([ast.Constant(number) for number in numbers])])
        labels = [label for value in values for label in self._match_labels(parent, column, str(value))]
        return ast.Compare(self._wrap_text(left), [op], [ast.List([ast.Constant(label) for label in labels])])

    def _check_ordering(self, parent: ast.expr, left: ast.expr, op: ast.cmpop, text: str) -> ast.expr:
        """Normalize < or > against `text`, which must be a number or one of a column's ordered levels."""
        column = self.infer_column(left)
        if column.kind == "number":
            return ast.Compare(self.validate_node(left), [op], [ast.Constant(self._parse_number(parent, text))])
        if not column.levels or (level := self._match_labels(parent, column, text)[0]) not in column.levels:
            advice = 'These labels have no such order. Use ==, != or "in", or make the column a date.'
            raise self._make_error(parent, advice)
        compare, rank = expressions.COMPARISONS[type(op)], column.levels.index(level)
        levels: list[Value] = [label for index, label in enumerate(column.levels) if compare(index, rank)]
        return self._check_membership(parent, left, ast.In(), levels)

    def _match_labels(self, parent: ast.expr, column: Column, text: str) -> list[str]:
        """Return the label of `column` that equals `text`, or else those that differ only in case or spacing."""
        if column.levels in SEASONS.values():
            if labels := [level for level in column.levels if text.title() in (level, level[:3])]:
                return labels
            raise self._make_error(parent, suggest_name(text, column.levels))
        labels = match_names(text, column.labels)
        if column.labels and not labels:
            self.unmatched.append(text)
        return labels or [text]

    def _parse_number(self, parent: ast.expr, value: Value) -> float:
        with suppress(ValueError, OverflowError):
            number = float(BOOLEAN_LITERALS.get(value.casefold(), value) if isinstance(value, str) else value)
            if math.isfinite(number):
                return number
        advice = f"The column holds numbers, and {value!r} is not one. To find blanks, ask missing(x)."
        raise self._make_error(parent, advice)

    def _check_date(self, parent: ast.expr, text: str) -> str:
        with suppress(ValueError):
            if ISO_DATE.fullmatch(text) and parse_date_span(text):
                return text
        advice = 'Write a date with its year first: "2024-03-31", "2024-03" or "2024-03-31 14:00".'
        raise self._make_error(parent, advice)

    def _wrap_text(self, node: ast.expr) -> ast.expr:
        return build_call("C", self.validate_node(node))

    def _make_error(self, node: ast.expr, advice: str) -> InputError:
        return InputError(f"Cannot use {self.scope.format_node(node)[:200]}. {advice}")


def _get_literal(node: ast.expr) -> Value | None:
    match node:
        case ast.Constant(str() | int() | float() as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
            return -value
    return None


def _join_conditions(operator: ast.boolop, conditions: list[ast.expr]) -> ast.expr:
    return ast.BoolOp(operator, conditions) if len(conditions) > 1 else conditions[0]
