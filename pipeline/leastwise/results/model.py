"""The model as stored: enough to build the design matrix of new rows and to score them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from leastwise.results.calibration import Calibration, ClusterCorrelation
from leastwise.results.derived import Derived
from leastwise.results.number import Number
from leastwise.settings.study import WeightType


@dataclass(frozen=True)
class Variable:
    """One factor of a formula, such as ``species``, ``log(price)`` or ``bs(age, df=4)``."""

    name: str
    kind: Literal["number", "category", "basis"]
    columns: tuple[str, ...]  # the file's columns, which the expression calls _0, _1, ...
    expression: str = "_0"
    levels: tuple[str, ...] = ()  # the base level first
    state: dict[str, tuple[float, ...]] = field(default_factory=dict)  # means, knots and the like, by call

    @property
    def is_column(self) -> bool:
        """Whether it is a column as it stands, with no transformation."""
        return self.expression == "_0"

    @property
    def key(self) -> tuple[object, ...]:
        """What it computes, whichever design it is in and whatever it has learned."""
        return self.kind, self.columns, self.expression


@dataclass(frozen=True)
class Term:
    """A product of variables. The design columns that it makes are `names`."""

    variables: tuple[str, ...]
    full: tuple[str, ...] = ()  # categories that keep their base level's column here
    names: tuple[str, ...] = ()
    parts: tuple[tuple[str | None, ...], ...] = ()  # for each name, each variable's level or basis function, if any

    @property
    def name(self) -> str:
        """The term as a formula spells it, such as ``x:g``."""
        return ":".join(self.variables)


@dataclass(frozen=True)
class Instruments:
    """The excluded instruments of a design, and the names of the terms that they instrument."""

    endogenous: tuple[str, ...]
    variables: dict[str, Variable]
    terms: tuple[Term, ...]


@dataclass(frozen=True)
class Design:
    """A formula's response and terms, with the levels, means and knots that they have learned."""

    response: Variable
    intercept: bool
    variables: dict[str, Variable]
    terms: tuple[Term, ...]
    absorbed: tuple[str, ...] = ()  # the columns after the bar, whose fixed effects are absorbed
    offsets: tuple[Variable, ...] = ()  # parts of the response whose coefficient is known to be 1
    derived: dict[str, Derived] = field(default_factory=dict)  # the parts of the formula that stand as columns
    instruments: Instruments | None = None

    @property
    def has_constant(self) -> bool:
        """Absorbed effects take the intercept's place."""
        return self.intercept or bool(self.absorbed)

    @property
    def predictors(self) -> tuple[str, ...]:
        """The columns that its terms read."""
        return tuple(dict.fromkeys(column for variable in self.variables.values() for column in variable.columns))

    @property
    def inputs(self) -> tuple[Variable, ...]:
        """The variables that a prediction needs."""
        return (*self.variables.values(), *self.offsets)

    @property
    def endogenous_columns(self) -> tuple[str, ...]:
        """The columns that its endogenous terms read, and no exogenous one does."""
        names = self.instruments.endogenous if self.instruments else ()
        exogenous = {*self.get_term_columns(term) for term in self.terms if term.name not in names}
        return tuple(column for column in self.predictors if column not in exogenous)

    def include_instruments(self) -> Design:
        """Return the design with any instruments as further terms."""
        if not (instruments := self.instruments):
            return self
        variables, terms = self.variables | instruments.variables, self.terms + instruments.terms
        return replace(self, variables=variables, terms=terms, instruments=None)

    def get_term_columns(self, term: Term) -> tuple[str, ...]:
        """Return the data columns that `term` reads."""
        return tuple(dict.fromkeys(column for name in term.variables for column in self.variables[name].columns))

    def find_nesting(self, column: str) -> tuple[list[str], list[str]]:
        """Return the categories that `column` is nested in, the outermost first, and those that are nested in it.

        As in ``school / room``, room is nested in school if every term with room has school, but not conversely.
        """
        categories = [variable.columns[0] for variable in self.variables.values() if variable.kind == "category"]
        terms = [set(self.get_term_columns(term)) for term in self.terms]
        indices = {name: {i for i, columns in enumerate(terms) if name in columns} for name in categories}
        nested = sorted((name for name in indices if indices[name]), key=lambda name: -len(indices[name]))
        if column not in nested:
            return [], []
        return [n for n in nested if indices[n] > indices[column]], [n for n in nested if indices[n] < indices[column]]

    def map_variables(self, function: Callable[[Variable], Variable]) -> Design:
        """Return the design with `function` applied to its response, its variables, its offsets and its instruments."""
        variables = {name: function(variable) for name, variable in self.variables.items()}
        offsets = tuple(map(function, self.offsets))
        if instruments := self.instruments:
            instruments = replace(
                instruments, variables={name: function(v) for name, v in instruments.variables.items()}
            )
        return replace(
            self, response=function(self.response), variables=variables, offsets=offsets, instruments=instruments
        )


@dataclass(frozen=True)
class StoredEffects:
    """The fixed effects of one factor, in the response's units and with a weighted mean of 0."""

    effects: dict[str, float]  # by level; the tuples are in the same order
    weights: tuple[float, ...]  # of the rows with each level, as multiples of the mean weight
    groups: tuple[int, ...]  # the connected group of each level, if there are several
    column_effects: dict[str, tuple[float, ...]]  # the same effects in each design column, unless they are too many


@dataclass(frozen=True)
class StoredCrossTable:
    """The weight in each occupied combination of the levels of two absorbed factors."""

    factors: tuple[str, str]
    cells: tuple[int, ...]  # the first factor's level index times the second's level count, plus its level index
    weights: tuple[float, ...]


@dataclass(frozen=True)
class Model:
    """For a row x of kept design columns, z = (x - centre) / scale and its leverage is ‖z R⁻¹‖²."""

    formula: str
    target: str  # the response's name: a column, or an expression such as log(price)
    design: Design
    weights: str | None
    mean_weight: Number
    cluster: str | None
    time: str | None
    centre: tuple[Number, ...]
    scale: tuple[Number, ...]
    triangle: tuple[tuple[Number, ...], ...]  # each row of R from the diagonal on
    aliases: dict[str, dict[str, Number]]  # each aliased column as a sum of kept ones
    focus: tuple[str, ...] = ()
    second_cluster: str | None = None
    unit: str | None = None  # the column that names the units of a panel
    fixed_effects: dict[str, StoredEffects] = field(default_factory=dict)  # by absorbed column
    means: tuple[Number, ...] = ()  # of [X | y], which the fixed effects are measured from
    log_base: Number = math.nan  # where the response is the logarithm of a column
    smearing: Number = math.nan  # for a transformed target; format 1 has none
    cross_tables: tuple[StoredCrossTable, ...] = ()  # for exact leverages, unless they are balanced or too large
    calibration: Calibration | None = None  # None for ridge alone, and in formats 1 and 2
    weight_type: WeightType = "precision"

    @property
    def cluster_correlations(self) -> dict[str, ClusterCorrelation]:
        """The dependence within each cluster column, where it was measured."""
        return self.calibration.clusters if self.calibration else {}

    @property
    def knows_column_effects(self) -> bool:
        """Whether new rows' columns can be measured from their fixed effects, as the fitted rows' were."""
        return all(factor.column_effects for factor in self.fixed_effects.values())
