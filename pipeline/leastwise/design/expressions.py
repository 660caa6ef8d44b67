"""The operators and functions allowed in factors, filters and derived columns, and utilities for their syntax trees.

An expression is stored in Python syntax, with its columns named _0, _1, ... It is interpreted, never executed.
"""

import ast
import math
import re
from collections.abc import Callable, Container, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from leastwise.results.model import Variable

type _Table[K] = frozendict[K, Callable[..., Any]]
_UFUNCS = ("log", "log2", "log10", "log1p", "exp", "sqrt", "square", "abs", "sin", "cos", "tanh", "floor", "ceil")
UNARY: _Table[str] = frozendict(I=np.positive, offset=np.positive, **{name: getattr(np, name) for name in _UFUNCS})
BINARY: _Table[str] = frozendict(minimum=np.minimum, maximum=np.maximum, power=np.power)
ARITHMETIC: _Table[type[ast.AST]] = frozendict(
    {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power}
    | {ast.FloorDiv: np.floor_divide, ast.Mod: np.mod, ast.USub: np.negative, ast.UAdd: np.positive}
)
COMPARISONS: _Table[type[ast.AST]] = frozendict(
    {ast.Gt: np.greater, ast.GtE: np.greater_equal, ast.Lt: np.less, ast.LtE: np.less_equal}
    | {ast.Eq: np.equal, ast.NotEq: np.not_equal}
)
LOG_BASES = frozendict[str | None, float]({"log": math.e, "log2": 2.0, "log10": 10.0})
CENTERING = ("center", "scale")
BASES = ("poly", "bs", "ns", "cr")
LAGS = ("lag", "diff")
SEASONS: frozendict[str, tuple[str, ...]] = frozendict(  # Each is a category, and in arithmetic a number from 1.
    quarter=("Q1", "Q2", "Q3", "Q4"),
    month=(
        *("January", "February", "March", "April", "May", "June"),
        *("July", "August", "September", "October", "November", "December"),
    ),
    week=tuple(f"W{number:02}" for number in range(1, 54)),
    weekday=("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"),
)
DATE_PARTS = (*SEASONS, "year")
EXPRESSION_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\b_(?P<column>\d+)\b|\b(?:and|or)\b""")


@lru_cache(maxsize=4096)
def parse_expression(expression: str) -> ast.expr:
    """Parse `expression`. The returned tree is cached, and must not be mutated."""
    return ast.parse(expression.strip(), mode="eval").body


def build_call(function: str, *arguments: ast.expr) -> ast.Call:
    """Build the node of a call to `function` with `arguments`."""
    return ast.Call(ast.Name(function), list(arguments), [])


def get_function_name(node: ast.AST) -> str | None:
    """Return the name of the function that `node` calls, without a NumPy prefix, or None if it is not a call."""
    match node:
        case ast.Call(func=ast.Attribute(ast.Name("np" | "numpy"), name)):
            return name
    return ast.unparse(node.func) if isinstance(node, ast.Call) else None


def find_calls(node: ast.AST, functions: Container[str | None]) -> list[ast.Call]:
    """Return the calls to any of `functions` within `node`, outermost first."""
    return [part for part in ast.walk(node) if isinstance(part, ast.Call) and get_function_name(part) in functions]


def unwrap_call(node: ast.expr, function: str) -> ast.expr:
    """Return x if `node` is `function`(x), and otherwise `node`."""
    match node:
        case ast.Call(args=[inner], keywords=[]) if get_function_name(node) == function:
            return inner
    return node


def is_condition(node: ast.expr) -> bool:
    """Return whether `node` has a boolean value."""
    match node:
        case ast.Call(args=[inner, *_]) if get_function_name(node) in ("I", "lag"):
            return is_condition(inner)
        case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()):
            return True
    return get_function_name(node) == "missing"


def rename_columns(expression: str, get_name: Callable[[int], str]) -> str:
    """Replace each column _i in `expression` by `get_name(i)`."""
    return EXPRESSION_TOKEN.sub(lambda match: get_name(int(index)) if (index := match[1]) else match[0], expression)


def quote_column(column: str) -> str:
    """Return the name `column`, quoted if a formula requires it."""
    if column.isidentifier() and column not in ("True", "False", "TRUE", "FALSE"):
        return column
    return f"Q({column!r})" if "`" in column else f"`{column}`"


def format_expression(expression: str, columns: Sequence[str], unquoted: Container[str] = ()) -> str:
    """Format `expression` in formula syntax, with _i as `columns[i]`, quoted unless it is in `unquoted`."""
    expression = EXPRESSION_TOKEN.sub(lambda token: {"and": "&", "or": "|"}.get(token[0], token[0]), expression)
    return rename_columns(expression, lambda i: columns[i] if columns[i] in unquoted else quote_column(columns[i]))


def get_numeric_node(variable: Variable) -> ast.expr:
    """Return the expression of a numeric `variable`, or the argument of a basis."""
    node = parse_expression(variable.expression)
    return node.args[0] if variable.kind == "basis" and isinstance(node, ast.Call) else node


def get_log_base(variable: Variable) -> float | None:
    """Return b if `variable` is log_b(column), and otherwise None."""
    match parse_expression(variable.expression):
        case ast.Call(args=[ast.Name()]) as node:
            return LOG_BASES.get(get_function_name(node))
        case ast.Call(args=[ast.Name(), ast.Constant(int() | float() as base)]) as node:
            return float(base) if get_function_name(node) == "log" else None
    return None


def is_bare_column(variable: Variable) -> bool:
    """Return whether `variable` is a column, or I(column)."""
    return isinstance(unwrap_call(parse_expression(variable.expression), "I"), ast.Name)


def is_linear(variable: Variable) -> bool:
    """Return whether `variable` is a column, at most centered and scaled."""
    match parse_expression(variable.expression):
        case ast.Call(args=[ast.Name()]) as node:
            return get_function_name(node) in ("I", *CENTERING)
    return variable.is_column


def iter_unlearned_calls(variable: Variable) -> Iterator[ast.Call]:
    """Yield the calls to center() and scale() in `variable` whose mean is not yet learned, innermost first."""
    centering = [] if variable.is_column else find_calls(parse_expression(variable.expression), CENTERING)
    return (node for node in reversed(centering) if ast.unparse(node) not in variable.state)
