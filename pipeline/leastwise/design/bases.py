"""Polynomial and spline bases, which match R's poly(), bs() and ns()."""

import ast
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.interpolate import BSpline

from leastwise.arrays import Floats
from leastwise.design.expressions import get_function_name, parse_expression
from leastwise.errors import InputError
from leastwise.results.model import Variable

MAX_DEGREE = 20
MAX_SPLINE_COLUMNS = 200
PARAMETERS = frozendict(poly=("degree", "raw"), bs=("df", "knots", "degree"), ns=("df", "knots"), cr=("df", "knots"))


@dataclass(frozen=True)
class Basis:
    """The arguments of a call to poly(), bs(), ns() or cr()."""

    function: str
    degree: int = 3
    df: int | None = None
    knots: tuple[float, ...] | None = None
    raw: bool = False

    @property
    def min_width(self) -> int:
        """The number of columns without interior knots."""
        return self.degree if self.function in ("poly", "bs") else 1

    @property
    def width(self) -> int:
        """The number of design columns."""
        if self.knots is not None or self.df is None:
            return self.min_width + len(self.knots or ())
        return self.df - (self.function == "cr")  # cr() counts the constant among its degrees of freedom.


def parse_basis(variable: Variable) -> Basis:
    """Parse the basis call of `variable`. Raise `InputError` if its arguments are invalid."""
    call = parse_expression(variable.expression)
    assert isinstance(call, ast.Call)
    function = str(get_function_name(call))
    names = PARAMETERS[function]
    try:
        nodes = dict(zip(names[: len(call.args) - 1], call.args[1:], strict=True))
        nodes = dict(**nodes, **{str(keyword.arg): keyword.value for keyword in call.keywords})
        arguments: dict[str, Any] = {name: _parse_literal(node) for name, node in nodes.items()}
        if "knots" in arguments:
            arguments["knots"] = tuple(sorted(map(float, np.atleast_1d(arguments["knots"]))))
        if function == "poly":
            arguments.setdefault("degree", 1)
        basis = Basis(function, **arguments)
        is_integral = type(basis.degree) is int and type(basis.width) is int
        is_in_range = 1 <= basis.degree <= MAX_DEGREE and basis.min_width <= basis.width <= MAX_SPLINE_COLUMNS
        if is_integral and is_in_range and arguments.keys() <= set(names):
            return basis
    except TypeError, ValueError:
        pass
    raise InputError(
        f"Cannot read {variable.name}. {function}() takes one column, then {', '.join(names)}: "
        f"a degree from 1 to {MAX_DEGREE}, and a df from the degree to {MAX_SPLINE_COLUMNS}."
    )


def _parse_literal(node: ast.expr) -> Any:
    """Parse a constant or a list of constants, which may be R's c(...)."""
    literal = ast.List(node.args) if isinstance(node, ast.Call) and get_function_name(node) == "c" else node
    return ast.literal_eval(literal)


def learn_basis(variable: Variable, sample: Floats, span: tuple[float, float], row_count: int) -> tuple[float, ...]:
    """Return the state of the basis `variable`: recurrence coefficients, or knots including both boundary knots.

    `sample` holds values of its argument, whose range over all `row_count` rows is `span`.
    """
    basis = parse_basis(variable)
    if len(np.unique(sample)) <= basis.width:
        raise InputError(f"{variable.name} needs more than {basis.width} distinct values. Ask for a smaller basis.")
    if basis.function == "poly":
        return () if basis.raw else _learn_recurrence(sample, basis.degree, row_count)
    interior = basis.knots
    if interior is None:
        interior = tuple(np.quantile(sample, np.linspace(0, 1, basis.width - basis.min_width + 2)[1:-1]).tolist())
    if not (np.diff([span[0], *interior, span[1]]) > 0).all():
        raise InputError(
            f"The knots of {variable.name} must be distinct and inside the data's range, {span[0]:g} to {span[1]:g}. "
            "Ask for fewer, or place them with knots=[...]."
        )
    return (span[0], *interior, span[1])


def _learn_recurrence(sample: Floats, degree: int, row_count: int) -> tuple[float, ...]:
    state = [row_count**-0.5]
    previous, current, norm = np.zeros_like(sample), np.ones_like(sample), 0.0
    for _ in range(degree):
        shift = float(np.mean(sample * current**2))
        following = (sample - shift) * current - norm * previous
        norm = float(np.sqrt(np.mean(following**2)))
        previous, current = current, following / norm
        state += [shift, norm]
    return tuple(state)


def evaluate_basis(variable: Variable, x: Floats) -> Floats:
    """Evaluate the learned basis of `variable` at `x`, with one column per basis function."""
    basis, state = parse_basis(variable), variable.state["basis"]
    if basis.function != "poly":
        return _evaluate_spline(basis, state, x)
    if basis.raw:
        return np.asarray(x[:, None] ** np.arange(1.0, basis.degree + 1))
    columns, norm = [np.zeros_like(x), np.full_like(x, state[0])], 0.0
    for shift, next_norm in zip(state[1::2], state[2::2], strict=True):
        columns.append(((x - shift) * columns[-1] - norm * columns[-2]) / next_norm)
        norm = next_norm
    return np.array(columns[2:]).T


def _evaluate_spline(basis: Basis, knots: tuple[float, ...], x: Floats) -> Floats:
    boundary = knots[0], knots[-1]
    padded = np.pad(knots, basis.degree, mode="edge")
    coefficients = np.eye(len(padded) - basis.degree - 1)[:, 1:]
    if basis.function == "bs":
        return np.asarray(BSpline(padded, coefficients, basis.degree)(x))
    # A natural spline has zero second derivative at the boundary, and is linear beyond it.
    curvature = BSpline(padded, coefficients, 3)(boundary, nu=2)
    spline = BSpline(padded, coefficients @ np.linalg.qr(curvature.T, mode="complete")[0][:, 2:], 3)
    clipped = np.clip(x, *boundary)
    values: Floats = spline(clipped)
    outside = np.flatnonzero(x != clipped)
    values[outside] += (x - clipped)[outside, None] * spline(clipped[outside], nu=1)
    return values
