"""Converts the factors of one formula to variables."""

import ast
import copy
from dataclasses import replace
from typing import Any

from leastwise.design import expressions
from leastwise.design.bases import parse_basis
from leastwise.design.derived import define_column, mixes_time_bases, needs_derived_column
from leastwise.design.expressions import BASES, LOG_BASES, build_call, find_calls, get_function_name, unwrap_call
from leastwise.design.syntax import ColumnNamespace, Scope
from leastwise.design.validation import ExpressionValidator
from leastwise.errors import InputError
from leastwise.results.model import Variable

INVERTIBLE = ("I", "log1p", "sqrt", *LOG_BASES)


def build_variable(column: str, is_text: bool, vocabulary: ColumnNamespace) -> Variable:
    """Return the variable for `column`: a number or, if `is_text`, a category with its base level in `vocabulary`."""
    if not is_text:
        return Variable(column, "number", (column,))
    base = vocabulary.bases.get(column)
    return Variable(column, "category", (column,), levels=() if base is None else (base,))


class FactorReader(ast.NodeTransformer):
    """Reads factors. Visiting a node replaces its non-arithmetic parts by derived columns, added to the scope."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.checker = scope, ExpressionValidator(scope)

    def read_response(self, node: ast.expr) -> Variable:
        """Read the left side `node` as arithmetic, as R does. A ratio or sum of columns is itself the target."""
        node = node if isinstance(node, ast.Name | ast.Call) else build_call("I", node)
        if get_function_name(node) in (*BASES, "C"):
            raise InputError("The left side of the formula must be a number, such as y, log(y) or after - before.")
        derive_argument = get_function_name(node) in INVERTIBLE and self._joins_columns(node)
        return self._read_number(node, derive_argument=derive_argument)

    def read_variable(self, node: ast.expr, *, shares_columns: bool = True) -> Variable:
        """Read the factor `node`. A logged ratio becomes a derived column, unless `shares_columns`.

        `shares_columns` says that the other factors already determine all the columns of `node`.
        """
        if get_function_name(node) == "C":
            return self._read_category(node)
        if reordered := _swap_lag_and_log(node):
            return replace(self._read_number(reordered, derive_argument=False), name=self.scope.format_node(node))
        if isinstance(node, ast.Name) or needs_derived_column(node):
            column = self.resolve_column(node)
            return build_variable(column, self.checker.is_text(node), self.scope.vocabulary)
        is_ratio = get_function_name(node) in LOG_BASES and self._joins_columns(node)
        return self._read_number(node, derive_argument=is_ratio and not shares_columns)

    def read_absorbed(self, node: ast.expr) -> str:
        """Return the column of the absorbed effect `node`: a column or, for ``a^b``, the interaction of several."""
        factors: list[ast.expr] = []
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
            factors, node = [*factors, node.left], node.right
        factors = [unwrap_call(factor, "C") for factor in (*factors, node)]
        for factor in factors:
            if not isinstance(factor, ast.Name | ast.Call):
                text = self.scope.format_node(factor)
                raise InputError(f"Cannot absorb {text}. Write 'y ~ x | a + b', or 'y ~ x | a^b'.")
        return self.resolve_column(build_call("interaction", *factors) if len(factors) > 1 else factors[0])

    def resolve_column(self, node: ast.expr) -> str:
        """Return the name of the source or derived column that holds the values of `node`."""
        if isinstance(node, ast.Name):
            return self.scope.extract_expression(self.checker.validate_node(node))[1][0]
        column = define_column(node, self.scope)
        name = column.text
        while name in self.scope.vocabulary.columns:
            name = f"({name})"
        self.scope.derived[name] = column
        return name

    def visit(self, node: ast.AST) -> Any:
        """Return `node` with each part that needs a derived column replaced by that column's name."""
        match node:
            case ast.Compare(left, _, [right]) if self.checker.is_text(left) and self.checker.is_text(right):
                return self._replace_with_column(node)
        if isinstance(node, ast.expr) and (needs_derived_column(node) or mixes_time_bases(node, self.checker)):
            return self._replace_with_column(node)
        return self.generic_visit(node)

    def _replace_with_column(self, node: ast.expr) -> ast.Name:
        return ast.Name(self.scope.register_column(self.resolve_column(node)))

    def _joins_columns(self, node: ast.expr) -> bool:
        """Return whether a call's first argument is computed from several columns, or rescales one."""
        match node:
            case ast.Call(args=[ast.BinOp(op=operator) as inner, *_]) if not find_calls(inner, expressions.CENTERING):
                rescales = isinstance(operator, ast.Mult | ast.Div) and get_function_name(node) in LOG_BASES
                return len(self.scope.extract_expression(inner)[1]) > 1 - rescales
            case ast.Call(args=[ast.Call(ast.Name("I")) as inner, *_]):
                return self._joins_columns(inner)
        return False

    def _read_number(self, node: ast.expr, *, derive_argument: bool) -> Variable:
        """Read a numeric or basis factor. With `derive_argument`, its first argument becomes one derived column."""
        if isinstance(node, ast.Name) or needs_derived_column(node):
            return build_variable(self.resolve_column(node), False, self.scope.vocabulary)
        name, node = self.scope.format_node(node), copy.deepcopy(node)
        variable = Variable(name, "number", ())
        if isinstance(node, ast.Call) and node.args and get_function_name(node) in BASES:
            variable = replace(variable, kind="basis", expression=ast.unparse(node))
            parse_basis(variable)
            node.args[0] = self._read_arithmetic(node.args[0])
        else:
            if derive_argument and isinstance(node, ast.Call):
                node.args[0] = self._replace_with_column(unwrap_call(node.args[0], "I"))
            node = self._read_arithmetic(node)
        expression, columns = self.scope.extract_expression(node)
        if not columns:
            raise InputError(f"The formula has {name} where a column belongs. Put arithmetic in I(), as in I(1 / x).")
        return replace(variable, columns=columns, expression=expression)

    def _read_arithmetic(self, node: ast.expr) -> ast.expr:
        return self.checker.validate_node(self.visit(node))

    def _read_category(self, node: ast.expr) -> Variable:
        """Read C(column), with a base level as base='b', Treatment('b') or contr.treatment(base='b')."""
        assert isinstance(node, ast.Call)
        options = [*node.args[1:], *(keyword.value for keyword in node.keywords)]
        base = options[0] if len(options) == 1 else None
        if isinstance(base, ast.Call) and get_function_name(base) in ("Treatment", "contr.treatment"):
            base = next(iter([*base.args, *(keyword.value for keyword in base.keywords)]), None)
        level = _read_level(base)
        if not node.args or (options and level is None):
            raise InputError(f"Cannot read {self.scope.format_node(node)}. Write C(column) or C(column, base='level').")
        column = self.resolve_column(node.args[0])
        variable = build_variable(column, True, self.scope.vocabulary)
        expression = ast.unparse(ast.Call(node.func, [ast.Name("_0"), *node.args[1:]], node.keywords))
        levels = variable.levels if level is None else (level,)
        return replace(variable, expression=expression, levels=levels)


def _read_level(node: ast.expr | None) -> str | None:
    """Return the level that `node` spells as text or as a signed number, or None if it is no literal."""
    match node:
        case ast.Constant() | ast.UnaryOp(ast.USub() | ast.UAdd(), ast.Constant(int() | float())):
            return str(ast.literal_eval(node))
    return None


def _swap_lag_and_log(node: ast.expr) -> ast.expr | None:
    """Turn lag(log(x)) into log(lag(x)), whose effect can be given in percent."""
    match node:
        case ast.Call(ast.Name("lag") as lag, [ast.Call(log, [inner, *base], []) as logged, *periods], keywords):
            if get_function_name(logged) in LOG_BASES and isinstance(inner, ast.Name):
                return ast.Call(log, [ast.Call(lag, [inner, *periods], keywords), *base], [])
    return None
