"""From a design to the search's regressors, and from its winner back to a design."""

import ast
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.design.expressions import build_call, format_expression, parse_expression
from leastwise.design.matrix import get_term_spans
from leastwise.results.model import Design, Term, Variable
from leastwise.results.reading import Column
from leastwise.results.suggestion import Refinement
from leastwise.sample.model_matrix import ModelMatrix
from leastwise.search.candidates import FunctionalForm, Power, Regressor, list_powers
from leastwise.search.stepwise import Winner

MIN_LEVEL_ROWS = 4  # in every level of a category that interacts
MAX_INTERACTING_COLUMNS = 12
MAX_KNOT_ROWS = 20_000


def list_target_powers(model_matrix: ModelMatrix) -> tuple[Power, ...]:
    """Return the response transformations to try: only the identity for a transformed response or with an offset.

    The square root is excluded when there is a focus, since effects on that scale are not interpretable.
    """
    response = model_matrix.design.response
    if not response.is_column or model_matrix.design.offsets:
        return ("identity",)
    moments = model_matrix.sample.statistics.moments[response.columns[0]]
    powers = list_powers(moments.low, moments.high)
    return tuple(power for power in powers if not (power == "sqrt" and model_matrix.specification.focus))


def find_regressors(
    model_matrix: ModelMatrix, matrix: Floats, indices: Ints, columns: Mapping[str, Column], nominal: Collection[str]
) -> list[Regressor]:
    """Return a regressor for each term, on rows `indices` of the subsample's unscaled `matrix`.

    A column that several terms read keeps the functional form that the formula gives it. So does a `nominal`
    one, which also joins no interaction.
    """
    design, spans = model_matrix.design, get_term_spans(model_matrix.design)
    reads = [frozenset(design.get_term_columns(term)) for term in design.terms]
    uses = Counter(column for read in reads for column in read)
    blocks = [np.ascontiguousarray(matrix[:, span.start : span.stop].T[:, indices]) for span in spans.values()]
    coded = frozenset(i for i, read in enumerate(reads) if not read.isdisjoint(nominal))
    closed = coded | {i for i, term in enumerate(design.terms) if not _can_interact(design, term, blocks[i])}

    def build_regressor(index: int, term: Term) -> Regressor:
        variable = design.variables[term.variables[0]]
        related = {column for read in reads if read & reads[index] for column in read}
        barred = closed | {other for other, read in enumerate(reads) if index in closed or read & related}
        powers: tuple[Power, ...] = ()
        is_open = index not in coded and all(uses[name] == 1 for name in reads[index])
        if variable.kind == "number" and len(term.variables) == 1 and is_open:
            column = variable.columns[0]
            moments, kind = model_matrix.sample.statistics.moments[column], columns[column].kind
            powers = list_powers(moments.low, moments.high) if variable.is_column and kind != "date" else ("identity",)
        knot_values = matrix[:: -(-len(matrix) // MAX_KNOT_ROWS), spans[term].start] if powers else None
        return Regressor(blocks[index], powers, variable.kind == "category", barred, knot_values)

    return [build_regressor(index, term) for index, term in enumerate(design.terms)]


def _can_interact(design: Design, term: Term, block: Floats) -> bool:
    if len(term.variables) > 1 or not block.any() or len(block) > MAX_INTERACTING_COLUMNS:
        return False
    if design.variables[term.name].kind != "category":
        return True
    return bool(np.append(block.sum(axis=1), block.shape[1] - block.sum()).min() >= MIN_LEVEL_ROWS)


def revise_design(design: Design, winner: Winner) -> Design:
    """Return `design` with the response and terms of `winner`. Spline knots are not yet learned."""
    variables: dict[str, Variable] = {}

    def register_variables(form: FunctionalForm) -> Iterator[str]:
        for name in design.terms[form.regressor].variables:
            variable = _transform_variable(design, design.variables[name], form.power, form.df, form.knots)
            variables[variable.name] = variable
            yield variable.name

    terms = tuple(Term(tuple([*register_variables(form) for form in product])) for product in winner.terms)
    response = _transform_variable(design, design.response, winner.power)
    return replace(design, response=response, variables=variables, terms=terms)


def _transform_variable(
    design: Design, variable: Variable, power: Power, df: int = 1, knots: tuple[float, ...] = ()
) -> Variable:
    if power == "identity" and df == 1:
        return variable
    node = parse_expression(variable.expression)
    node = node if power == "identity" else build_call(power, node)
    size = f"knots={[int(knot) if knot.is_integer() else knot for knot in knots]}" if knots else f"df={df}"
    expression = ast.unparse(node) if df == 1 else f"ns({ast.unparse(node)}, {size})"
    name = format_expression(expression, variable.columns, design.derived)
    return replace(variable, name=name, kind="number" if df == 1 else "basis", expression=expression)


def list_refinements(design: Design, winner: Winner) -> Iterator[Refinement]:
    """Yield each difference between `design` and `winner`."""
    if winner.power != "identity":
        yield Refinement("log_target" if winner.power == "log" else "sqrt_target", (design.response.name,))
    for product in winner.terms:
        subjects, form = tuple(design.terms[form.regressor].name for form in product), product[0]
        if len(product) > 1:
            yield Refinement("interaction", subjects)
        elif form.df > 1:
            yield Refinement("curve", subjects)
        elif form.power != "identity":
            yield Refinement(form.power, subjects)
