"""Parses the expressions that become derived columns: named columns, the filter, and some parts of formulas.

A lag, a date part or a condition on text is a predictor with its own range and effect. A formula therefore adds it to
the table as a derived column, which the rest of the pipeline treats as an ordinary column.
"""

import ast
from collections.abc import Iterator
from typing import Any

from leastwise.design import expressions
from leastwise.design.evaluation import LOCAL_CALL
from leastwise.design.expressions import find_calls, get_function_name, parse_expression, unwrap_call
from leastwise.design.syntax import PARSE_ERRORS, TOKEN, ColumnNamespace, Scope, check_length
from leastwise.design.validation import ExpressionValidator
from leastwise.errors import InputError
from leastwise.results.derived import Derived


def parse_derived(text: str, vocabulary: ColumnNamespace, description: str) -> Derived:
    """Parse `text`, a filter or a named column, with the columns of `vocabulary`. Errors cite `description`."""
    check_length(text, description)
    scope = Scope(vocabulary)
    try:
        translated = scope.translate_text(TOKEN.sub(lambda token: "!" if token[0] == "~" else token[0], text))
    except InputError as error:
        raise InputError(f'In the {description}: {error} Text needs quotes, as in region == "north".') from None
    try:
        return define_column(parse_expression(translated), scope)
    except InputError as error:
        raise InputError(f"In the {description}: {error}") from None
    except PARSE_ERRORS:
        raise InputError(
            f"Cannot read the {description}, {text[:200]!r}. Compare with ==, put quotes around text and dates, "
            'and `backticks` around names that hold spaces, as in: `job status` == "Active" & age >= 18'
        ) from None


def define_column(node: ast.expr, scope: Scope) -> Derived:
    """Validate `node` in `scope`, and return the derived column that it defines."""
    text, checker = scope.format_node(node), ExpressionValidator(scope)
    checked = checker.validate_node(unwrap_call(node, "C"))
    if find_calls(checked, expressions.CENTERING):
        raise InputError(f"Cannot use {text[:200]}. center() and scale() belong in a formula, as in center(lag(x)).")
    checked = _TimeLocalizer(checker).visit(checked)
    expression, columns = scope.extract_expression(checked)
    if not columns:
        raise InputError(f"Cannot use {text[:200]}, which names no column. Put `backticks`, not quotes, around a name.")
    unlagged = tuple(dict.fromkeys(scope.names[int(name.id[1:])] for name in _iter_unlagged_columns(checked)))
    values = checker.infer_column(node)
    kind = values.kind if values.kind in ("number", "date") else "category"
    max_lag = _compute_max_lag(checked)
    return Derived(text, kind, columns, expression, unlagged, max_lag, values.levels, tuple(checker.unmatched))


def mixes_time_bases(node: ast.AST, checker: ExpressionValidator) -> bool:
    """Return whether `node` compares or subtracts a column of instants and a column of local times."""
    match node:
        case ast.Compare(left, _, [right]) | ast.BinOp(left, ast.Sub(), right):
            sides = [checker.infer_column(side) for side in (left, right)]
            return {side.time_basis for side in sides if side.kind == "date"} == {"local", "instant"}
    return False


class _TimeLocalizer(ast.NodeTransformer):
    """Rewrites a normal form so that instants are read as local times wherever they meet a column of those."""

    def __init__(self, checker: ExpressionValidator) -> None:
        self.checker = checker

    def visit(self, node: ast.AST) -> Any:
        """Return `node`, with `LOCAL_CALL` around both sides of each operation that mixes time bases."""
        if not mixes_time_bases(node, self.checker):
            return self.generic_visit(node)
        assert isinstance(node, ast.Compare | ast.BinOp)
        sides = (node.left, node.right if isinstance(node, ast.BinOp) else node.comparators[0])
        left, right = (expressions.build_call(LOCAL_CALL, side) for side in sides)
        return ast.BinOp(left, node.op, right) if isinstance(node, ast.BinOp) else ast.Compare(left, node.ops, [right])


def needs_derived_column(node: ast.expr) -> bool:
    """Return whether `node` needs a derived column, because it is more than arithmetic on the numbers of one row."""
    match node:
        case ast.Compare(left, [sign], [right]) if not isinstance(sign, ast.In | ast.NotIn):
            return any(isinstance(side, ast.Constant) and isinstance(side.value, str) for side in (left, right))
        case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()):
            return True
    return get_function_name(node) in (*expressions.LAGS, *expressions.DATE_PARTS, "missing", "ifelse", "interaction")


def find_constant_columns(condition: Derived) -> list[str]:
    """Return the columns that are constant in the rows where `condition` holds."""

    def iter_constants(node: ast.expr) -> Iterator[str]:
        match node:
            case ast.BoolOp(ast.And(), operands):
                for operand in operands:
                    yield from iter_constants(operand)
            case ast.Compare(left, [ast.Eq() | ast.In()], [ast.Constant(int() | float()) | ast.List([_])]):
                if isinstance(column := unwrap_call(left, "C"), ast.Name):
                    yield condition.columns[int(column.id[1:])]

    return list(iter_constants(parse_expression(condition.expression)))


def _get_operands(node: ast.AST) -> list[ast.AST]:
    return list(node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node))


def _get_lag(node: ast.AST) -> int:
    return (
        int(ast.literal_eval(node.args[1]))
        if isinstance(node, ast.Call) and get_function_name(node) in expressions.LAGS
        else 0
    )


def _compute_max_lag(node: ast.AST) -> int:
    return _get_lag(node) + max(map(_compute_max_lag, _get_operands(node)), default=0)


def _iter_unlagged_columns(node: ast.AST) -> Iterator[ast.Name]:
    if isinstance(node, ast.Name):
        yield node
    elif not (get_function_name(node) == "lag" and _get_lag(node)):
        for operand in _get_operands(node):
            yield from _iter_unlagged_columns(operand)
