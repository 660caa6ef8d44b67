"""Recognizes a 0/1 term that units switch on permanently, in a model with unit and period effects."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from leastwise.arrays import Floats
from leastwise.covariance.clusterings import Clustering
from leastwise.data.rows import Rows
from leastwise.design.matrix import build_matrix
from leastwise.estimators.panel_axes import PanelAxis, find_period_factor, iter_period_orders, rank_factor
from leastwise.results.derived import find_source_columns
from leastwise.results.model import Design, Term
from leastwise.sample.absorbed.units import Likeness
from leastwise.sample.derived import get_derived_columns
from leastwise.sample.ordering import UsableBlock
from leastwise.sample.plan import SamplePlan
from leastwise.sample.sample import EstimationSample


@dataclass(frozen=True)
class EventIndex:
    """Counts each row's periods from the start of its unit. It is sent to workers."""

    units: Clustering
    periods: Clustering  # in time order
    starts: Floats  # by unit: the index of its first treated period, or infinity

    def get_event_times(self, rows: Rows) -> Floats:
        """Return the periods since the start for each of `rows`: negative before it, and -∞ if there is none."""
        return np.asarray(self.periods.get_codes(rows) - self.starts[self.units.get_codes(rows)])


@dataclass(frozen=True)
class Adoption:
    """A `term` that has `treated_value` exactly in the rows whose event time is 0 or more."""

    term: Term
    treated_value: int  # 1, or 0 where the base level is the later state
    units: PanelAxis
    periods: PanelAxis
    event_index: EventIndex
    is_staggered: bool


@dataclass(frozen=True)
class _SwitchBounds:
    """The last untreated and the first treated period of each unit."""

    last_untreated: Floats
    first_treated: Floats
    is_binary: bool

    @classmethod
    def from_rows(cls, design: Design, treated_value: int, units: Clustering, periods: Clustering, rows: Rows) -> Self:
        """Summarize `rows`, which are treated where the only column of `design` has `treated_value`."""
        values, codes, times = build_matrix(design, rows)[:, 1], units.get_codes(rows), 1.0 * periods.get_codes(rows)
        last, first = np.full(units.count, -np.inf), np.full(units.count, np.inf)
        np.maximum.at(last, codes[values != treated_value], times[values != treated_value])
        np.minimum.at(first, codes[values == treated_value], times[values == treated_value])
        return cls(last, first, _is_binary(values))

    def merge(self, other: Self) -> _SwitchBounds:
        """Return the bounds over these rows and the `other` rows."""
        last, first = (
            np.maximum(self.last_untreated, other.last_untreated),
            np.minimum(self.first_treated, other.first_treated),
        )
        return _SwitchBounds(last, first, self.is_binary and other.is_binary)

    @property
    def is_absorbing(self) -> bool:
        """Whether no unit switches off."""
        return self.is_binary and bool((self.last_untreated < self.first_treated).all())


def find_adoption(sample: EstimationSample) -> Adoption | None:
    """Return the first term in focus of the headline model of `sample` that units adopt permanently, or None."""
    design = sample.specification.designs[0]
    factors = _list_factors(design)
    terms = list(_iter_candidates(sample)) if factors[1:] and not design.instruments else []
    ranks = {name: rank_factor(sample, name) for name in factors} if terms else {}
    if not (terms and (period := find_period_factor(sample, ranks))):
        return None
    axes = (PanelAxis.from_factor(sample, name) for name in factors if name != period and ranks[name] < Likeness.PERIOD)
    for term, units in itertools.product(terms, sorted(axes, key=lambda axis: -len(axis.labels))):
        values = _evaluate_term(sample, term)
        for periods, is_certain in iter_period_orders(sample, period, values):
            # In an order that is only a guess, a switch from 1 to 0 may be one from 0 to 1.
            for treated_value in (1, 0) if is_certain else (1,):
                adoption = _find_starts(sample, term, treated_value, units, periods)
                # Only different starts show that a factor which nothing else marks as a period is one.
                if adoption and (adoption.is_staggered or ranks[period] > Likeness.UNIT):
                    return adoption
    return None


def _find_starts(
    sample: EstimationSample, term: Term, treated_value: int, units: PanelAxis, periods: PanelAxis
) -> Adoption | None:
    """Return the adoption of `treated_value` in `term` by `units` over `periods`, unless one reverts or none starts."""
    design = replace(sample.specification.designs[0], terms=(term,))
    summarize = partial(_SwitchBounds.from_rows, design, treated_value, units.clustering, periods.clustering)
    if not summarize(sample.subsample).is_absorbing:
        return None
    bounds = sample.runner.reduce(partial(_summarize_block, summarize, sample.plan), sample.blocks, "Finding starts")
    starts, is_adopter = bounds.first_treated, np.isfinite(bounds.first_treated)
    if not (bounds.is_absorbing and np.isfinite(bounds.last_untreated[is_adopter]).any()):
        return None
    # A unit that lacks the rows around a common start still shares it.
    is_staggered = bool(bounds.last_untreated[is_adopter].max() >= starts.min())
    starts = starts if is_staggered else np.where(is_adopter, starts.min(), np.inf)
    event_index = EventIndex(units.clustering, periods.clustering, starts)
    return Adoption(term, treated_value, units, periods, event_index, is_staggered)


def _summarize_block(summarize: partial[_SwitchBounds], plan: SamplePlan, block: UsableBlock) -> _SwitchBounds:
    return summarize(block.read_rows(plan))


def _evaluate_term(sample: EstimationSample, term: Term) -> Floats:
    """Return the first column of `term` on the subsample of `sample`."""
    return build_matrix(replace(sample.specification.designs[0], terms=(term,)), sample.subsample)[:, 1]


def _is_binary(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def _list_factors(design: Design) -> list[str]:
    """Return the columns that have an effect for each level, absorbed or by dummies."""
    variables = (design.variables[term.name] for term in design.terms if len(term.variables) == 1)
    return list(dict.fromkeys([*design.absorbed, *(variable.columns[0] for variable in variables if variable.levels)]))


def _iter_candidates(sample: EstimationSample) -> Iterator[Term]:
    """Yield the terms in focus that are 0 or 1 on the subsample, and that no other term builds on, as a lag does."""
    design, focus, derived = (
        sample.specification.designs[0],
        sample.specification.focus,
        get_derived_columns(sample.table),
    )
    sources = {term: {*find_source_columns(design.get_term_columns(term), derived)} for term in design.terms}
    for term in design.terms:
        if len(term.names) == 1 and not (focus and {*focus}.isdisjoint(design.get_term_columns(term))):
            is_binary = _is_binary(_evaluate_term(sample, term))
            if is_binary and not any(sources[term] <= sources[other] for other in design.terms if other != term):
                yield term
