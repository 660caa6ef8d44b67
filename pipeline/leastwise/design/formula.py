"""Parses a formula or a feature list into a design whose levels, means and knots are not yet learned."""

import ast
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

lazy from formulaic import Formula
lazy from formulaic.errors import FormulaicError
lazy from formulaic.parser import DefaultFormulaParser

from leastwise.design.expressions import format_expression, get_function_name, parse_expression, quote_column
from leastwise.design.factors import FactorReader, build_variable
from leastwise.design.formula_parts import INSTRUMENT_SYNTAX, split_formula
from leastwise.design.syntax import PARSE_ERRORS, ColumnNamespace, Scope, check_length
from leastwise.errors import InputError
from leastwise.results.model import Design, Instruments, Term, Variable

MAX_TERMS = 10_000
_PARSER_ERRORS = (AttributeError, TypeError, ValueError, StopIteration, *PARSE_ERRORS)

type VariablesAndTerms = tuple[dict[str, Variable], tuple[Term, ...]]


def build_feature_design(target: str, features: Sequence[str], intercept: bool, vocabulary: ColumnNamespace) -> Design:
    """Return the design that regresses `target` on `features`, whose types come from `vocabulary`."""
    is_text = {column: vocabulary.columns[column].kind not in ("number", "date") for column in features}
    variables = {column: build_variable(column, is_text[column], vocabulary) for column in features}
    return Design(Variable(target, "number", (target,)), intercept, variables, tuple(Term((v,)) for v in variables))


def parse_formula(
    text: str,
    intercept: bool,
    vocabulary: ColumnNamespace,
    get_dot_columns: Callable[[Sequence[str]], Sequence[str]],
    target: str | None = None,
) -> Design:
    """Parse the formula `text` with the columns of `vocabulary`. A false `intercept` removes the intercept.

    `get_dot_columns` maps the columns in other roles to those that a dot stands for. `target` is the default left side.
    """
    check_length(text, "formula")
    parts = split_formula(text)
    if not (left := parts.response or (quote_column(target) if target else "")):
        raise InputError(f"Cannot read the formula {text[:200]!r}. Write it as 'y ~ a + b', or name a --target.")
    scope = Scope(vocabulary)
    reader = FactorReader(scope)
    try:
        response = reader.read_response(parse_expression(scope.translate_text(left)))
        absorbed = () if parts.absorbed is None else _read_absorbed(scope.translate_text(parts.absorbed), reader)
        endogenous, excluded = (_expand_instrument_part(part, scope) for part in (parts.endogenous, parts.instruments))
        reserved = [name for name in scope.names if name not in scope.derived]
        expanded = _expand_terms(scope.translate_text(parts.exogenous, lambda: get_dot_columns(reserved)), scope.names)
        intercept = intercept and ["1"] in expanded and not absorbed
        offsets = [term for term in expanded if "offset" in map(get_function_name, map(parse_expression, term))]
        if any(len(term) > 1 for term in offsets):
            raise InputError("An offset cannot be part of an interaction. Write it as 'y ~ a + offset(b)'.")
        products = [term for term in expanded if term != ["1"] and term not in offsets]
        factors = _read_factors([*products, *endogenous, *excluded], reader)
        offset_variables = tuple(reader.read_variable(parse_expression(term[0])) for term in offsets)
    except PARSE_ERRORS:
        raise InputError(f"Cannot read the formula {text[:200]!r}. Check its brackets and operators.") from None
    design = Design(response, intercept, *_collect_terms(products, factors), absorbed, offset_variables, scope.derived)
    if parts.endogenous is not None:
        design = _add_instruments(design, _collect_terms(endogenous, factors), _collect_terms(excluded, factors))
    _reject_absorbed_predictors(design)
    return design


def _expand_instrument_part(text: str | None, scope: Scope) -> list[list[str]]:
    """Return the terms of `text`, which lists endogenous columns or instruments, without an intercept."""
    return [term for term in _expand_terms(scope.translate_text(text), scope.names) if term != ["1"]] if text else []


def _collect_terms(products: Sequence[Sequence[str]], factors: Mapping[str, Variable]) -> VariablesAndTerms:
    variables = {factors[factor].name: factors[factor] for term in products for factor in term}
    return variables, tuple(dict.fromkeys(Term(tuple(factors[factor].name for factor in term)) for term in products))


def _add_instruments(design: Design, endogenous: VariablesAndTerms, excluded: VariablesAndTerms) -> Design:
    """Return `design` with the `endogenous` terms and the `excluded` instruments.

    A term of either that is also exogenous, as `x` is in ``y ~ x | d * x ~ z * x``, stays exogenous.
    """
    exogenous = {frozenset(term.variables) for term in design.terms}
    terms, instruments = (
        tuple(t for t in part[1] if {*t.variables} not in exogenous) for part in (endogenous, excluded)
    )
    if not terms:
        raise InputError(f"The formula names no endogenous column that is not also before the bar. {INSTRUMENT_SYNTAX}")
    if not instruments:
        raise InputError(
            f"Too few instruments: the formula has none that is not also before the bar. {INSTRUMENT_SYNTAX}"
        )
    instrument_sets = [{*other.variables} for other in instruments]
    if repeated := [term.name for term in terms if {*term.variables} in instrument_sets]:
        raise InputError(f"{repeated[0]!r} cannot be its own instrument. If it is exogenous, move it before the bar.")
    record = Instruments(tuple(term.name for term in terms), excluded[0], instruments)
    return replace(design, variables=design.variables | endogenous[0], terms=design.terms + terms, instruments=record)


def _reject_absorbed_predictors(design: Design) -> None:
    """Raise `InputError` if `design` absorbs one of its predictors, as a formula for R's ivreg would.

    The main effect that ``x * g | g`` implies is allowed, since its interaction can be estimated.
    """
    crossed = {name for term in design.terms if term.variables[1:] for name in term.variables}
    for name, variable in design.variables.items():
        column = variable.columns[0] if variable.kind == "category" else name
        if column in design.absorbed and name not in crossed:
            raise InputError(
                f"The formula has {name!r} on both sides of the bar. What follows | is absorbed as fixed effects, and "
                f"is not a list of instruments as in R's ivreg. For fixed effects, remove {name!r} from one side. "
                f"{INSTRUMENT_SYNTAX}"
            )


def _read_absorbed(bar: str, reader: FactorReader) -> tuple[str, ...]:
    node, factors = parse_expression(bar.replace(":", "**")), list[ast.expr]()
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        factors, node = [node.right, *factors], node.left
    return tuple(dict.fromkeys(map(reader.read_absorbed, (node, *factors))))


def _read_factors(terms: Sequence[Sequence[str]], reader: FactorReader) -> dict[str, Variable]:
    nodes = {factor: parse_expression(factor) for term in terms for factor in term}
    columns = {factor: reader.scope.extract_expression(node)[1] for factor, node in nodes.items()}
    use_counts = Counter(column for names in columns.values() for column in names)

    is_shared = {factor: len(names) < 2 or all(use_counts[c] > 1 for c in names) for factor, names in columns.items()}
    factors = {factor: reader.read_variable(node, shares_columns=is_shared[factor]) for factor, node in nodes.items()}
    # C(x) is named x, unless x is also a factor.
    used_names = {variable.name for variable in factors.values() if variable.is_column}
    for factor, variable in factors.items():
        if variable.name in used_names and not variable.is_column:
            factors[factor] = replace(variable, name=_format_variable(variable, reader.scope.derived))
    return factors


def _expand_terms(right: str, columns: Sequence[str]) -> list[list[str]]:
    """Expand the operators in `right` to terms. Formulaic only parses here, and evaluates nothing."""
    try:
        _count_terms(DefaultFormulaParser().get_ast(right), columns)
        return [[factor.expr for factor in term.factors] for term in Formula(f"y ~ {right}").rhs]
    except InputError:
        raise
    except (FormulaicError, *_PARSER_ERRORS):
        text = format_expression(right.strip(), columns)[:200]
        raise InputError(
            f"Cannot read the formula's right side, {text!r}. Write it as 'a + b', "
            "with arithmetic and comparisons in I(), and `backticks` around names that hold spaces or symbols."
        ) from None


def _count_terms(tree: Any, columns: Sequence[str]) -> int:
    """Return an upper bound on the number of terms in `tree`. Raise `InputError` beyond `MAX_TERMS`."""
    total, pending = 0, [tree]
    while pending:  # Sums can be thousands deep, so they are not recursed into.
        node = pending.pop()
        symbol = getattr(getattr(node, "operator", None), "symbol", None)
        if symbol is None:
            total += 1
        elif symbol == "**":
            count, power = _count_terms(node.args[0], columns), str(node.args[1])
            if count == 1:
                base = format_expression(str(node.args[0]), columns)
                raise InputError(f"In a formula, ^ crosses terms. For a power, write I({base}**{power}).")
            total += count ** min(int(power), 20)
        elif symbol in ("*", ":"):
            a, b = (_count_terms(side, columns) for side in node.args)
            total += a * b + (a + b) * (symbol == "*")
        else:
            pending += node.args
        if total > MAX_TERMS:
            raise InputError(f"The formula expands to more than the limit of {MAX_TERMS:,} terms.")
    return total


def _format_variable(variable: Variable, derived: Mapping[str, object]) -> str:
    if variable.is_column or variable.kind == "category":
        return format_expression(variable.expression, variable.columns, derived)
    return variable.name


def format_formula(design: Design, replacements: Mapping[str, str] | None = None) -> str:
    """Return the formula of `design`, with each variable named in `replacements` replaced by its text there."""
    variables = design.response, *design.include_instruments().variables.values()
    spellings = {variable.name: _format_variable(variable, design.derived) for variable in variables}
    spellings |= replacements or {}

    def format_terms(terms: Iterable[Term]) -> str:
        return " + ".join(":".join(spellings[name] for name in term.variables) for term in terms)

    endogenous = [term for term in design.terms if design.instruments and term.name in design.instruments.endogenous]
    terms = format_terms(term for term in design.terms if term not in endogenous) or "1"
    right = " + ".join([terms, *(offset.name for offset in design.offsets)]) + ("" if design.has_constant else " - 1")
    absorbed = " + ".join(name if name in design.derived else quote_column(name) for name in design.absorbed)
    first_stage = f"{format_terms(endogenous)} ~ {format_terms(design.instruments.terms)}" if design.instruments else ""
    return f"{spellings[design.response.name]} ~ {' | '.join(filter(None, (right, absorbed, first_stage)))}"
