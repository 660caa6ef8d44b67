"""Codes the terms of a design with R's treatment contrasts, and builds its matrix."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.data.columns.levels import sort_levels
from leastwise.data.rows import Rows
from leastwise.design.bases import evaluate_basis, parse_basis
from leastwise.design.evaluation import evaluate_expression
from leastwise.design.expressions import get_numeric_node
from leastwise.errors import InputError, suggest_name
from leastwise.results.model import Design, Term, Variable
from leastwise.results.reading import Column

INTERCEPT = "Intercept"
MAX_COLUMNS = 4_000


def order_levels(variable: Variable, present: Iterable[str], column: Column) -> tuple[str, ...]:
    """Sort the `present` levels of `column`, with the base level of `variable`, if it has one, first."""
    levels = sort_levels(column, [*present])
    if not variable.levels:
        return tuple(levels)
    base = variable.levels[0]
    if len(matches := match_levels(base, levels)) != 1:
        suggestion = suggest_name(base, levels)
        raise InputError(f"No usable row of {variable.name!r} has the base level {base!r}. {suggestion}")
    return (matches[0], *(level for level in levels if level != matches[0]))


def match_levels(label: str, levels: Sequence[str]) -> list[str]:
    """Return `label` if it is among `levels`, or else those that spell the same number or differ only in case."""
    return [label] if label in levels else [level for level in levels if _parse_level(level) == _parse_level(label)]


def _parse_level(level: str) -> float | str:
    """Return the number that `level` spells, so that -1 equals -1.0, or else its text in one case."""
    try:
        return float(level)
    except ValueError:
        return level.casefold()


def code_terms(design: Design) -> Design:
    """Name the columns of each term of `design`. A category drops its base level if its marginal term is present."""
    if instruments := design.instruments:  # They are coded beside the exogenous terms, as in the first stage.
        exogenous = tuple(term for term in design.terms if term.name not in instruments.endogenous)
        first_stage = code_terms(replace(design, terms=exogenous).include_instruments())
        design = replace(design, instruments=replace(instruments, terms=first_stage.terms[len(exogenous) :]))
    covered: set[frozenset[str]] = {frozenset()} if design.has_constant else set()
    used_names, terms, width = {INTERCEPT}, [], 0
    for term in design.terms:
        members = frozenset(term.variables)
        categories = [name for name in term.variables if design.variables[name].kind == "category"]
        full = tuple(name for name in categories if members - {name} not in covered)
        covered |= {members, *(members - {name} for name in full)}
        choices = [_list_parts(design.variables[name], name in full) for name in term.variables]
        width += math.prod(map(len, choices))
        if width > MAX_COLUMNS:
            raise InputError(
                f"With {term.name!r}, the model passes the limit of {MAX_COLUMNS:,} design columns. "
                "Name fewer features, or group the levels of large categories."
            )
        names, parts = [], []
        for combination in itertools.product(*reversed(choices)):
            part, name_parts = zip(*reversed(combination), strict=True)
            parts.append(part)
            name = ":".join(name_parts)
            while name in used_names:
                name = f"`{name}`"
            used_names.add(name)
            names.append(name)
        terms.append(Term(term.variables, full, tuple(names), tuple(parts)))
    return replace(design, terms=tuple(terms))


def drop_base_level(design: Design, term: Term, name: str) -> Term:
    """Return the coded `term` of `design` without the columns of the base level of its category `name`."""
    index, base = term.variables.index(name), design.variables[name].levels[0]
    kept = {column: part for column, part in zip(term.names, term.parts, strict=True) if part[index] != base}
    return Term(term.variables, tuple(other for other in term.full if other != name), (*kept,), (*kept.values(),))


def _list_parts(variable: Variable, full: bool) -> list[tuple[str | None, str]]:
    """Return the level or basis function behind each of a variable's columns, and the column's name."""
    if variable.kind == "category":
        return [(level, f"{variable.name}[T.{level}]") for level in variable.levels[0 if full else 1 :]]
    if variable.kind == "basis":
        return [(str(j), f"{variable.name}[{j}]") for j in range(1, parse_basis(variable).width + 1)]
    return [(None, variable.name)]


def get_column_names(design: Design) -> tuple[str, ...]:
    """Return the names of the matrix columns of `design`, including the intercept and excluding the response."""
    return (INTERCEPT, *(name for term in design.terms for name in term.names))


def get_term_spans(design: Design) -> dict[Term, range]:
    """Return the range of matrix columns of each term of `design`. Column 0 is the intercept."""
    ends = list(itertools.accumulate((len(term.names) for term in design.terms), initial=1))
    return {term: range(start, end) for term, start, end in zip(design.terms, ends, ends[1:], strict=False)}


def evaluate_variable(variable: Variable, rows: Rows) -> Floats:
    """Evaluate a numeric `variable`, or the argument of a basis, on `rows`."""
    return evaluate_expression(get_numeric_node(variable), variable, rows)


def sum_offsets(design: Design, rows: Rows) -> Floats:
    """Return the sum of the offsets of `design` on `rows`, or zeros if it has none."""
    return sum((evaluate_variable(offset, rows) for offset in design.offsets), np.zeros(len(rows)))


def build_matrix(design: Design, rows: Rows) -> Floats:
    """Return [1 | X | y] of `design` on `rows`, in column-major order.

    The column of ones is present even without an intercept, and y is 0 if `rows` lacks the response.
    """
    matrix = np.empty((2 + sum(len(term.names) for term in design.terms), len(rows)))
    matrix[0] = 1
    matrix[-1] = evaluate_variable(design.response, rows) if {*design.response.columns} <= rows.numbers.keys() else 0
    start = 1
    for term in design.terms:
        product, *others = (encode_variable(design.variables[v], v in term.full, rows) for v in term.variables)
        for other in others:
            product = (other[:, None] * product[None]).reshape(len(other) * len(product), len(rows))
        matrix[start : start + len(product)] = product
        start += len(product)
    return matrix.T


def encode_variable(variable: Variable, full: bool, rows: Rows) -> Floats:
    """Return a row for each column of `variable` on `rows`. A category has its base level only if `full`."""
    if variable.kind == "category":
        indices = rows.labels[variable.columns[0]].get_level_indices(variable.levels)
        return np.asarray(indices == np.arange(0 if full else 1, len(variable.levels))[:, None])
    values = evaluate_variable(variable, rows)
    return evaluate_basis(variable, values).T if variable.kind == "basis" else values[None]


def list_input_columns(variables: Iterable[Variable], *, as_labels: bool) -> list[str]:
    """Return the distinct columns that `variables` read as labels if `as_labels` is true, and otherwise as numbers."""
    return list(dict.fromkeys(c for v in variables if (v.kind == "category") == as_labels for c in v.columns))
