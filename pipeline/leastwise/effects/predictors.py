"""The columns that a model reads, and synthetic rows that differ from a typical row in a few of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from leastwise.arrays import Floats
from leastwise.data.rows import LabelColumn, Rows
from leastwise.design.expressions import get_log_base, is_linear
from leastwise.results.data import ColumnSummary
from leastwise.results.model import Design, Variable

MAX_LEVELS_PLOTTED, MAX_CURVES = 12, 4

type Value = float | str
type Scenario = dict[str, Value]


@dataclass(frozen=True)
class Predictor:
    """A column of the file, and its part in the model."""

    name: str
    summary: ColumnSummary
    variables: tuple[Variable, ...]
    partners: tuple[str, ...]  # the columns that it shares a term with
    requested_values: tuple[Value, ...] = ()  # by the setting `at`

    @cached_property
    def levels(self) -> dict[str, int]:
        """Rows by level, the base level of this model first."""
        counts = self.summary.levels or {}
        return {level: counts[level] for variable in self.variables for level in variable.levels}

    @cached_property
    def row_count(self) -> int:
        """The number of rows over all levels."""
        return sum(self.levels.values())

    def get_quantile(self, fraction: float) -> float:
        """Return the stored quantile nearest to `fraction`, on a grid of 0.05."""
        assert self.summary.distribution
        return self.summary.distribution.quantiles[round(fraction * 20)]

    @property
    def two_values(self) -> tuple[float, float] | None:
        """Its values, if it is a number that takes only two. Only then does its variance reach (high - m)(m - low)."""
        if self.levels or not (stats := self.summary.distribution) or not stats.sd:
            return None
        bound = (stats.maximum - stats.mean) ** 0.5 * (stats.mean - stats.minimum) ** 0.5
        between = sum(stats.histogram[1:-1]) or stats.sd < bound
        return None if between else (stats.minimum, stats.maximum)

    @cached_property
    def typical(self) -> Value:
        """The most frequent level, or the median. For two values, it is the lower if the median lies between them."""
        if self.levels:
            return self.get_top_levels(1)[0]
        median, two = self.get_quantile(0.5), self.two_values
        return two[0] if two and median not in two else median

    @property
    def is_curved(self) -> bool:
        """Whether it is a number whose effect is constant neither per unit nor per percent."""
        return not (self.discrete_values or has_constant_effect(self.variables))

    @property
    def discrete_values(self) -> list[Value]:
        """Its levels or its two values. Any other number has none."""
        return [*(self.levels or self.two_values or ())]

    @property
    def slope_values(self) -> list[Value]:
        """The values at which another column's slope is stated: those requested, all levels, or three quantiles."""
        if values := self.requested_values or self.discrete_values:
            return [*values]
        quantiles = dict.fromkeys(map(self.get_quantile, (0.1, 0.5, 0.9)))
        return [*(quantiles if len(quantiles) > 1 else dict.fromkeys(map(self.get_quantile, (0, 0.5, 1))))]

    @property
    def moderator_values(self) -> list[Value]:
        """The few of `slope_values` that a plot can show."""
        return [*(self.requested_values or self.get_top_levels(MAX_CURVES) or self.slope_values)]

    def get_top_levels(self, count: int) -> list[str]:
        """Return the `count` most frequent levels, in the model's level order."""
        chosen = sorted(self.levels, key=lambda level: -self.levels[level])[:count]
        return [level for level in self.levels if level in chosen]

    def build_axis(self, point_count: int) -> tuple[tuple[str, ...] | None, Floats]:
        """Return the levels to plot and their indices, or for a number None and `point_count` values over its range."""
        if levels := tuple(self.get_top_levels(MAX_LEVELS_PLOTTED)):
            return levels, np.arange(len(levels), dtype=float)
        return None, np.linspace(self.get_quantile(0), self.get_quantile(1), point_count)


def has_constant_effect(variables: Sequence[Variable]) -> bool:
    """Return whether a column that enters as `variables` has a constant effect, either per unit or per percent."""
    return all(map(is_linear, variables)) or all(map(get_log_base, variables))


def find_predictors(
    design: Design, columns: Mapping[str, ColumnSummary], at: Mapping[str, tuple[Value, ...]] = frozendict()
) -> dict[str, Predictor]:
    """Return a predictor for each column that the terms of `design` read, with any values that `at` requests."""
    variables: dict[str, dict[str, Variable]] = {}
    partners: dict[str, dict[str, None]] = {}
    for term in design.terms:
        term_variables = [design.variables[name] for name in term.variables]
        used = [(column, variable) for variable in term_variables for column in variable.columns]
        for column, variable in used:
            variables.setdefault(column, {})[variable.name] = variable
            partners.setdefault(column, {}).update({other: None for other, _ in used if other != column})
    return {
        name: Predictor(name, columns[name], (*variables[name].values(),), (*partners[name],), at.get(name, ()))
        for name in partners
    }


def make_rows(predictors: Mapping[str, Predictor], scenarios: Sequence[Scenario]) -> Rows:
    """Return a row for each scenario, with typical values in the columns that it does not set."""
    changes: dict[str, dict[int, Value]] = {name: {} for name in predictors}
    for row, scenario in enumerate(scenarios):
        for name, value in scenario.items():
            changes[name][row] = value
    numbers, labels = {}, {}
    for name, predictor in predictors.items():
        values = np.full(len(scenarios), predictor.typical, dtype=object if predictor.levels else float)
        values[list(changes[name])] = list(changes[name].values())
        if predictor.levels:
            code = {level: i for i, level in enumerate(predictor.levels)}
            labels[name] = LabelColumn(np.array([code[level] for level in values]), pa.array(list(code), pa.string()))
        if predictor.summary.distribution:  # A column can be both, as in x + C(x).
            numbers[name] = np.full(len(values), predictor.get_quantile(0.5)) if predictor.levels else values
    return Rows(np.arange(len(scenarios)), numbers, labels)
