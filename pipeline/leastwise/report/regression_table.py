"""Several models' coefficients side by side, as in a paper."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from leastwise.report.environment import load_translations
from leastwise.report.names import DisplayNames
from leastwise.results.estimator import Capability
from leastwise.results.model import Design
from leastwise.results.model_comparison import ComparisonModel
from leastwise.results.ols import Coefficient, Ols
from leastwise.results.results import Results
from leastwise.settings import Settings


@dataclass(frozen=True)
class ModelColumn:
    """One model of a `RegressionTable`."""

    number: int  # 1 is the headline model
    formula: str
    design: Design
    fit: Ols | ComparisonModel
    holdout_rmse: float
    cells: tuple[Coefficient | None, ...]  # for the table's terms
    results: Results  # of the report that it is from

    @classmethod
    def from_headline(cls, number: int, results: Results, terms: Sequence[str]) -> Self:
        """Return the column `number`, with the `terms` of the headline model of `results`."""
        model, cells = results.model, tuple(map(results.ols.coefficients.get, terms))
        return cls(number, model.formula, model.design, results.ols, get_headline_rmse(results), cells, results)

    @property
    def nested_df(self) -> float:
        """The df of the F test against the headline model, or NaN if the models are not nested."""
        return self.fit.nested_df if isinstance(self.fit, ComparisonModel) and self.fit.nesting != "none" else math.nan


@dataclass(frozen=True)
class RegressionTable:
    """The displayed `terms`, out of `term_count`, for each model of one report or for each target of a run."""

    terms: tuple[str, ...]
    term_count: int
    headline: ModelColumn
    comparisons: tuple[ModelColumn, ...]

    @classmethod
    def from_results(cls, results: Results, headline_terms: Sequence[str], limit: int | None = None) -> Self:
        """Return the table of `headline_terms`, and of up to `limit` terms that only comparison models have."""
        ols, models = results.ols, results.models
        all_terms = dict.fromkeys(term for model in models.values() for term in model.coefficients)
        extra_terms = [term for term in all_terms if term not in ols.coefficients]
        terms = (*headline_terms, *extra_terms[:limit])
        headline = ModelColumn.from_headline(1, results, terms)
        comparisons = (
            ModelColumn(
                number, formula, fit.design, fit, fit.holdout_rmse, tuple(map(fit.coefficients.get, terms)), results
            )
            for number, (formula, fit) in enumerate(models.items(), 2)
        )
        return cls(terms, len(ols.coefficients) + len(extra_terms), headline, tuple(comparisons))

    @classmethod
    def from_targets(cls, reports: Sequence[Results]) -> Self:
        """Return the table of the headline model of each of `reports`, with every term that any of them tests."""
        tested = (results for results in reports if Capability.INFERENCE in results.capabilities)
        terms = tuple(dict.fromkeys(term for results in tested for term in results.ols.coefficients))
        first, *others = (ModelColumn.from_headline(n, results, terms) for n, results in enumerate(reports, 1))
        return cls(terms, len(terms), first, tuple(others))

    @property
    def models(self) -> tuple[ModelColumn, ...]:
        """Every model, with the headline model first."""
        return self.headline, *self.comparisons

    @property
    def absorbed(self) -> list[str]:
        """The columns whose fixed effects any of the models absorbs."""
        return list(dict.fromkeys(column for model in self.models for column in model.design.absorbed))

    @property
    def has_mixed_responses(self) -> bool:
        """Whether the models differ in their left side."""
        return len({model.design.response.name for model in self.models}) > 1


@dataclass(frozen=True)
class TableLabels:
    """The display names of the `terms` of a `RegressionTable`, and of each model's response with its unit."""

    terms: tuple[str, ...]
    responses: tuple[str, ...]

    @classmethod
    def from_table(cls, table: RegressionTable, settings: Settings) -> Self:
        """Name each term of `table` as does the report of the first model that has it."""
        gettext = load_translations(settings.lang).gettext
        named = [(model, DisplayNames(model.results, settings.columns, gettext)) for model in table.models]
        terms = (
            next(names for model, names in named if model.cells[index]).format_term(term)
            for index, term in enumerate(table.terms)
        )
        return cls(tuple(terms), tuple(names.format_with_unit(model.design.response.name) for model, names in named))


def get_headline_rmse(results: Results) -> float:
    """Return the headline model's hold-out RMSE: with comparison models, on their common rows in the target's unit."""
    rmses = (model.headline_holdout_rmse for model in results.models.values())
    return next(rmses, math.sqrt(results.risk.holdout_mse))
