"""Groups the recorded effects into statements, and fits them into the room on page one.

The sentences, the tables and the figure of the effects all read these statements, so they cannot disagree.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.results.effects import Contrast
from leastwise.results.results import Results
from leastwise.results.summary import MAX_LEVELS_LISTED, Effect, Moderation
from leastwise.results.transform import ResponseTransform

# Room is counted in lines of text.
FOCUS_LINES, DRIVER_LINES, MONITORING_LINES, DECOMPOSITION_LINES, SCENARIO_LINES, DESIGN_LINES = 17, 13, 8, 4, 3, 4
TABLE_OVERHEAD, MIN_TABLE_ROWS, MIN_FIRST_TABLE_ROWS, MIN_FOCUS_STATEMENTS = 3, 4, 8, 3
MAX_DRIVER_STATEMENTS, MAX_CONTRASTS, MAX_SCENARIOS, MAX_PLOTTED_EFFECTS = 5, 3, 3, 14

# sentences: one for each effect. levels: several against one base. slopes: a table over the values of moderators.
# means: a table of many adjusted means. cells: the table of a difference in differences.
type Kind = Literal["sentences", "levels", "slopes", "means", "cells"]
type Evidence = Literal["clear", "unclear", "unconfirmed", "exact"]


class Estimate(NamedTuple):
    """A number as the report states it. Its limits are NaN where there is no reliable interval."""

    value: float
    low: float
    high: float

    @property
    def width(self) -> float:
        """The width of the interval."""
        return self.high - self.low


def has_one_change(effects: Sequence[Effect]) -> bool:
    """Return whether all `effects` of one predictor are of the same change, so that only their conditions differ."""
    return len({(effect.start, effect.end) for effect in effects if effect.change in ("level", "range")}) <= 1


@dataclass(frozen=True)
class Statement:
    """The `effects` of one predictor that are told together, of which page one has room for those `stated`."""

    kind: Kind
    effects: tuple[Effect, ...]
    stated: tuple[Effect, ...]
    interaction: Effect | None = None  # the difference between two `effects`
    moderation: Moderation | None = None
    inestimable_count: int = 0  # levels or combinations of values that have no effect

    @property
    def column(self) -> str:
        """The predictor."""
        return self.effects[0].column

    @property
    def columns(self) -> tuple[str, ...]:
        """The predictors that it gives an answer about."""
        return (self.interaction if self.kind == "cells" and self.interaction else self.effects[0]).columns

    @property
    def has_table(self) -> bool:
        """Whether its effects are the rows of a table."""
        return self.kind in ("slopes", "means", "cells")

    @property
    def line_count(self) -> int:
        """About how many lines it takes."""
        if self.has_table:
            return TABLE_OVERHEAD + len(self.stated) + (self.kind == "cells")
        return 1 + len(self.stated) // 2 if self.kind == "levels" else len(self.stated) + bool(self.stated[0].shape)

    def limit_rows(self, row_count: int) -> Statement:
        """Return it with at most `row_count` rows: those with the lowest and the highest estimates, in their order."""
        if not self.has_table or len(self.effects) <= row_count:
            return self
        order = np.argsort([effect.estimate for effect in self.effects], kind="stable").tolist()
        kept = sorted(order[: row_count // 2] + order[row_count // 2 - row_count :])
        return replace(self, stated=tuple(self.effects[index] for index in kept))


@dataclass(frozen=True)
class AnswerView:
    """What page one states about the predictors of `results`, and what it leaves out."""

    results: Results

    @cached_property
    def all_statements(self) -> list[Statement]:
        """Every recorded effect, by priority. The second view of an interaction comes last."""
        summary = self.results.summary
        indices = {id(effect): index for index, effect in enumerate(summary.effects)}

        def rank_statement(item: Statement) -> tuple[bool, int]:
            first_index = min(indices[id(effect)] for effect in (*item.effects, item.interaction) if effect)
            return {*item.columns}.isdisjoint(summary.randomized), first_index

        primary: dict[object, Statement] = {}
        secondary = []
        for statement in sorted(self._group_effects(), key=rank_statement):
            key = frozenset((*statement.columns, *statement.effects[0].moderators))
            if primary.setdefault(key, statement) is not statement and primary[key].kind != "cells":
                secondary.append(statement)
        return [*primary.values(), *secondary]

    def _group_effects(self) -> Iterator[Statement]:
        summary = self.results.summary
        groups: dict[tuple[tuple[str, ...], tuple[str, ...]], tuple[Effect, ...]] = {}
        for effect in summary.effects:
            key = effect.columns, effect.moderators
            groups[key] = (*groups.get(key, ()), effect)
        moderations: dict[object, Moderation] = {
            ((item.column,), item.moderators): item for item in summary.moderations
        }
        interactions = {}
        for (columns, _), effects in [*groups.items()]:
            if not columns[1:] or effects[1:]:
                continue
            keys = [key for key in groups if key[1] and {*columns} <= {*key[0], *key[1]}]
            if effects[0].is_difference_in_differences and not any(groups[key][1:] for key in keys):
                groups = {key: group for key, group in groups.items() if key not in keys}  # They only repeat it.
            elif keys:  # The effects that it compares are recorded, and so are stated in its place.
                interactions[columns[:1], columns[1:]] = groups.pop((columns, ()))[0]
        for key, effects in groups.items():
            kind, interaction = self._select_kind(effects), interactions.get(key)
            if interaction and interaction.cell_means and len(effects[0].given) == 1 and len(effects) == 2:
                kind = "cells"
            rows = effects
            if kind == "means":
                order = {level: index for index, level in enumerate(self.results.means[key[0][0]])}
                rows = tuple(sorted((e for e in effects if order[str(e.start)] == 0), key=lambda e: order[str(e.end)]))
            moderation = moderations.get(key)
            inestimable_count = moderation.omitted if moderation else self._count_inestimable_levels(kind, rows)
            yield Statement(kind, rows, rows, interaction, moderation, inestimable_count)

    def _count_inestimable_levels(self, kind: Kind, effects: Sequence[Effect]) -> int:
        """Return how many levels `effects` lack, if they are meant to set every level against the base."""
        first = effects[0]
        is_against_base = kind == "means" or not (first.comparisons > 1 or first.across or first.moderators)
        levels = self.results.data.columns[first.column].levels if isinstance(first.start, str) else None
        return len(levels) - 1 - len(effects) if levels and is_against_base else 0

    def _select_kind(self, effects: Sequence[Effect]) -> Kind:
        first = effects[0]
        if not effects[1:] or first.shape:
            return "sentences"
        if first.moderators or first.across:
            return "slopes"
        if len(self.results.means.get(first.column, ())) > MAX_LEVELS_LISTED:
            base = next(iter(self.results.means[first.column]))
            return "means" if any(effect.start == base for effect in effects) else "sentences"
        return "levels" if all(effect.start == first.start for effect in effects) else "sentences"

    @cached_property
    def statements(self) -> list[Statement]:
        """Those that fit on page one. The first always does, and so does one for each of the first few in focus."""
        focus = self.results.model.focus
        remaining = (FOCUS_LINES if focus else DRIVER_LINES) - self.other_line_count
        chosen: list[Statement] = []
        pending = {statement.column for statement in self.all_statements} & {*focus}
        for statement in self.all_statements[: None if focus else MAX_DRIVER_STATEMENTS]:
            is_pending, reserved = statement.column in pending, 2 * len(pending - {statement.column})
            min_rows = MIN_TABLE_ROWS if chosen else MIN_FIRST_TABLE_ROWS
            fitted = statement.limit_rows(max(min_rows, remaining - reserved - TABLE_OVERHEAD))
            is_required = not chosen or (is_pending and len(chosen) < MIN_FOCUS_STATEMENTS)
            if not is_required and fitted.line_count > remaining - reserved * (not is_pending):
                if focus:
                    continue
                break
            chosen.append(fitted)
            pending -= {*fitted.columns}
            remaining -= fitted.line_count + (fitted.column in self.results.means)
        return chosen

    @property
    def other_line_count(self) -> int:
        """About how many lines the answer takes apart from `statements`."""
        results = self.results
        return (
            DESIGN_LINES * bool(results.design_evidence.answered_columns or results.instruments)
            + MONITORING_LINES * self.is_monitored
            + DECOMPOSITION_LINES * bool(results.decomposition)
            + SCENARIO_LINES * len(self.stated_scenarios)
            + min(len(results.contrasts), MAX_CONTRASTS)
        )

    @property
    def has_question(self) -> bool:
        """Whether the run asks about certain effects: by its settings, its design, or a lone interaction."""
        results, statements = self.results, self.all_statements
        is_lone_interaction = len(statements) == 1 and (
            statements[0].kind == "cells" or statements[0].effects[0].across
        )
        is_asked = results.model.focus or results.contrasts or results.summary.randomized
        return bool(is_asked or results.design_evidence.answered_columns or is_lone_interaction)

    @property
    def is_monitored(self) -> bool:
        """Whether the run has new rows to set against their expected total, so that page one leads with those."""
        return bool(self.results.monitoring and self.results.monitoring.total)

    @property
    def stated_effects(self) -> list[Effect]:
        """The effects of `statements`, with any difference in differences."""
        groups = ((*item.stated, item.interaction if item.kind == "cells" else None) for item in self.statements)
        return [effect for group in groups for effect in group if effect]

    @property
    def plotted_effects(self) -> list[Effect]:
        """Those of `stated_effects` that their figure has room for."""
        return self.stated_effects[:MAX_PLOTTED_EFFECTS]

    @property
    def plots_one_change(self) -> bool:
        """Whether `plotted_effects` are of one change in one predictor, at several values of its moderators."""
        effects = self.plotted_effects
        return (
            len({(effect.columns, effect.moderators) for effect in effects}) == 1
            and has_one_change(effects)
            and bool(effects[0].moderators)
        )

    @property
    def stated_scenarios(self) -> list[str]:
        """The scenarios that page one has room for."""
        return list(self.results.scenarios)[:MAX_SCENARIOS]

    @property
    def stated_columns(self) -> list[str]:
        """The predictors that `statements` are about."""
        return list(dict.fromkeys(column for statement in self.statements for column in statement.columns))

    @property
    def unestimated_columns(self) -> list[str]:
        """The predictors in focus that have no effect, and those that have no coefficient beside fixed effects."""
        recorded = {column for effect in self.results.summary.effects for column in effect.columns}
        recorded |= {*self.results.design_evidence.answered_columns}
        return list(
            dict.fromkeys(c for c in (*self.results.model.focus, *self.absorbed_predictors) if c not in recorded)
        )

    @property
    def omitted_columns(self) -> list[str]:
        """The predictors in question that page one has no room for, the most important first."""
        model, importance = self.results.model, self.results.importance
        mentioned = {*self.stated_columns, *self.unestimated_columns, *model.design.absorbed}
        mentioned |= {*self.results.design_evidence.answered_columns}
        columns = (column for column in model.focus or model.design.predictors if column not in mentioned)
        return sorted(columns, key=lambda column: -importance.get(column, 0))

    @property
    def omitted_effect_count(self) -> int:
        """The number of effects of `stated_columns` in statements that page one has no room for."""
        stated, columns = [statement.effects for statement in self.statements], self.stated_columns
        return sum(len(s.effects) for s in self.all_statements if s.column in columns and s.effects not in stated)

    @property
    def remaining_tables(self) -> list[Statement]:
        """The tables of slopes that page one lacks or cuts."""
        return [item for item in self.all_statements if item.kind == "slopes" and item not in self.statements]

    @cached_property
    def absorbed_predictors(self) -> list[str]:
        """The predictors that have no coefficient, in a model with fixed effects."""
        design, coefficients = self.results.model.design, self.results.ols.coefficients
        terms = (term for term in design.terms if coefficients.keys() & term.names)
        estimated = {column for term in terms for column in design.get_term_columns(term)}
        return [column for column in design.predictors if column not in estimated] if design.absorbed else []

    @property
    def is_probability(self) -> bool:
        """Whether effects are on a probability, and so in percentage points."""
        return bool(self.results.target and self.results.target.is_probability)

    @property
    def transform(self) -> ResponseTransform:
        """The transform from the target to the response."""
        return self.results.summary.mean_transform

    @property
    def mean_column(self) -> str:
        """The column in whose units means and predictions are stated."""
        response = self.results.model.design.response
        return response.name if self.transform.is_identity else response.columns[0]

    def convert_values(self, values: Floats) -> Floats:
        """Return `values` of the response in the target's own units, or a probability in percent."""
        with np.errstate(over="ignore"):
            return self.transform.invert_values(values) * (100 if self.is_probability else 1)

    def convert_mean(self, mean: Contrast) -> Estimate:
        """Return the adjusted `mean` and its limits as `convert_values` does."""
        return Estimate(*self.convert_values(np.array(self.get_estimate(mean))).tolist())

    def get_estimate(self, contrast: Contrast) -> Estimate:
        """Return `contrast` on the scale of the response, with its robust interval if that is reliable."""
        return self._build_estimate(contrast.estimate, contrast.robust_ci_low, contrast.robust_ci_high)

    def convert_effect(self, effect: Effect, *, as_elasticity: bool = False) -> Estimate:
        """Return `effect` as it is stated. With `as_elasticity`, that is the ratio of the changes in the logarithms."""
        values = np.array([effect.estimate, effect.ci_low, effect.ci_high]) * (100 if self.is_probability else 1)
        if as_elasticity:
            with np.errstate(divide="ignore"):
                values = np.log1p(values / 100) / math.log1p(effect.amount / 100)
        return self._build_estimate(*values.tolist())

    def _build_estimate(self, value: float, low: float, high: float) -> Estimate:
        is_reliable = self.results.summary.errors_trusted and math.isfinite(high - low)
        return Estimate(value, low, high) if is_reliable else Estimate(value, math.nan, math.nan)

    def classify_evidence(self, effect: Effect) -> Evidence:
        """Return how far `effect` is shown to differ from zero. Errors that may be too small can only show doubt."""
        if self.results.ols.perfect_fit:
            return "exact"
        if effect.significant:
            return "clear"
        return "unclear" if effect.nominal_p_value >= 1 - self.results.ols.confidence else "unconfirmed"
