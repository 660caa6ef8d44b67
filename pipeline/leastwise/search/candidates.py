"""The terms that the search may use, and their columns on the training rows.

Every matrix here has a row for each design column, so that a term is a contiguous block.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import lapack

from leastwise.arrays import Floats, Ints

Power = Literal["identity", "sqrt", "log"]
POWERS: frozendict[str, Callable[[Floats], Floats]] = frozendict(identity=np.positive, sqrt=np.sqrt, log=np.log)

SPLINE_DFS = (2, 3, 5, 8, 12)
MAX_TIED_DF = 5
ROWS_PER_DF = 8
KNOT_MARGIN = 0.015  # Knots stay distinct if their quantiles move by this much, as they may on other rows.
MIN_RATIO = 1.5  # Over a narrower range than this, a logarithm is nearly linear.
SKEWED = 0.5
FEW_VALUES = 5


def list_powers(low: float, high: float) -> tuple[Power, ...]:
    """Return the transformations that are defined on [`low`, `high`] and noticeably nonlinear there."""
    if low < 0 or high < MIN_RATIO * low:
        return ("identity",)
    return ("identity", "sqrt", "log") if low > 0 else ("identity", "sqrt")


@dataclass(frozen=True)
class Regressor:
    """One term of the requested model, and the transformations and interactions that the search may apply to it."""

    columns: Floats
    powers: tuple[Power, ...] = ()  # none, unless it is a number whose shape is open
    is_category: bool = False
    barred: frozenset[int] = frozenset()  # the regressors that it may not be multiplied by
    knot_values: Floats | None = None  # a number on the held-out rows too, since a formula takes its knots from all

    @cached_property
    def order(self) -> Ints:
        """The row indices that sort the first column."""
        return np.argsort(self.columns[0], kind="stable")

    def get_quantiles(self, fractions: Floats) -> Floats:
        """Return the linearly interpolated quantiles of the first column at `fractions`."""
        ranks = fractions * (len(self.order) - 1)
        return np.asarray(np.interp(ranks, np.arange(len(self.order)), self.columns[0][self.order]))

    @cached_property
    def distinct(self) -> Floats:
        """The sorted distinct values of the first column."""
        values = self.columns[0][self.order]
        return np.asarray(values[np.append(True, values[1:] > values[:-1])])

    @cached_property
    def is_open(self) -> bool:
        """Whether its functional form may change, which requires more than two distinct values."""
        return bool(self.powers) and len(self.distinct) > 2

    def get_start_power(self, power: Power) -> Power:
        """Return `power` if a starting model may apply it to this regressor, else "identity"."""
        return power if power in self.powers and len(self.distinct) > FEW_VALUES else "identity"

    @cached_property
    def symmetric_power(self) -> Power:
        """The transformation that minimizes absolute skewness."""
        if len(self.powers) < 2 or not self.is_open or _compute_skewness(self.columns[0]) < SKEWED:
            return "identity"
        best = min(self.powers, key=lambda power: _compute_skewness(POWERS[power](self.columns[0])))
        return self.get_start_power(best)

    def list_splines(self) -> Iterator[tuple[Power, int, tuple[float, ...]]]:
        """Yield each spline's power, df and knots. Knots are named only where ties would make ns() repeat its own."""
        values = np.sort(self.columns[0] if self.knot_values is None else self.knot_values)
        margin = KNOT_MARGIN * len(values)
        for df in (df for df in SPLINE_DFS if df < len(self.distinct) and ROWS_PER_DF * df <= len(self.order)):
            fractions = np.arange(df + 1) / df
            ranks = fractions * (len(values) - 1)
            if (values[np.ceil(ranks[:-1] + margin).astype(int)] < values[(ranks[1:] - margin).astype(int)]).all():
                yield self.symmetric_power, df, ()
            elif df <= MAX_TIED_DF:
                knots = self.distinct[np.rint(fractions[1:-1] * (len(self.distinct) - 1)).astype(int)]
                yield "identity", df, tuple(knots.tolist())


class FunctionalForm(NamedTuple):
    """A regressor as it is, transformed, or as a natural spline of `df` columns."""

    regressor: int
    power: Power = "identity"
    df: int = 1
    knots: tuple[float, ...] = ()  # the inner ones, where they are not at quantiles

    @property
    def straight(self) -> FunctionalForm:
        """The same transformation, without a spline."""
        return FunctionalForm(self.regressor, self.power)


type Product = tuple[FunctionalForm, ...]  # a term: one form, or the interaction of two


class Candidates:
    """Builds each term's columns once. Forms are centered and scaled, which changes no model's span."""

    def __init__(self, regressors: Sequence[Regressor], root_weights: Floats) -> None:
        self.regressors, self.root_weights = regressors, root_weights
        self._choices: dict[int, list[FunctionalForm]] = {}
        self._forms: dict[FunctionalForm, Floats] = {}
        self._terms: dict[Product, Floats] = {}

    def list_forms(self, index: int) -> list[FunctionalForm]:
        """Return the transformations and splines available to regressor `index`."""
        if index not in self._choices:
            regressor = self.regressors[index]
            self._choices[index] = [FunctionalForm(index, power) for power in regressor.powers]
            self._choices[index] += [FunctionalForm(index, *spline) for spline in regressor.list_splines()]
        return self._choices[index]

    def count_columns(self, term: Product) -> int:
        """Return the number of design columns of `term`."""
        return math.prod([form.df * len(self.regressors[form.regressor].columns) for form in term])

    def get_columns(self, term: Product) -> Floats:
        """Return the columns of `term`, multiplied by the root weights."""
        if term not in self._terms:
            block = self.root_weights[None]
            for form in term:
                block = (block[:, None] * self.get_basis(form)).reshape(-1, block.shape[1])
            self._terms[term] = block
        return self._terms[term]

    def get_basis(self, form: FunctionalForm) -> Floats:
        """Return the standardized, unweighted columns of `form`. Spline columns are also orthogonalized."""
        if form not in self._forms:
            regressor, transform = self.regressors[form.regressor], POWERS[form.power]
            block = transform(regressor.columns)
            if form.df > 1:
                knots = regressor.get_quantiles(np.arange(form.df + 1) / form.df)
                knots[1:-1] = form.knots or knots[1:-1]
                block = build_natural_spline(block[0], transform(knots))
            block = _standardize(block)
            self._forms[form] = compute_whitener(block) @ block * np.sqrt(block.shape[1]) if form.df > 1 else block
        return self._forms[form]


def build_natural_spline(x: Floats, knots: Floats) -> Floats:
    """Return a truncated power basis of ns(): x and dₖ - d₋₂, with dₖ = ((x - ξₖ)₊³ - (x - ξ₋₁)₊³) / (ξ₋₁ - ξₖ)."""
    x, knots = ((values - knots[0]) / (knots[-1] - knots[0]) for values in (x, knots))
    excess = np.maximum(x - knots[:, None], 0)
    cubes = excess * excess * excess
    d = (cubes[:-1] - cubes[-1]) / np.maximum(1 - knots[:-1, None], 1e-12)
    return np.vstack([x, d[:-1] - d[-1]])


def compute_whitener(block: Floats) -> Floats:
    """Return the L⁻¹ that orthonormalizes `block`. A small ridge term keeps it finite for aliased columns."""
    gram = block @ block.T
    gram.flat[:: len(gram) + 1] += 1e-11 * (gram.diagonal() + block.shape[1])
    return np.asarray(lapack.dtrtri(np.linalg.cholesky(gram), lower=1)[0])


def _standardize(block: Floats) -> Floats:
    centered = block - block.mean(axis=1, keepdims=True)
    largest = np.abs(centered).max(axis=1, keepdims=True)  # first, so that no square overflows
    centered /= np.where(largest > 0, largest, 1)
    sds = np.sqrt(np.einsum("ij,ij->i", centered, centered) / block.shape[1])
    return np.asarray(centered / np.where(sds > 0, sds, 1)[:, None])


def _compute_skewness(values: Floats) -> float:
    z = _standardize(values[None])[0]
    return abs(float(z * z @ z)) / len(z)
