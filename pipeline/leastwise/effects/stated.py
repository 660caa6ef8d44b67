"""The effects that page one may state, in the data's own units: those in focus, or else those that matter most."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from leastwise.design.expressions import get_log_base
from leastwise.design.matrix import code_terms
from leastwise.design.transform import Transform
from leastwise.effects import interactions
from leastwise.effects.changes import Comparison, list_comparisons
from leastwise.effects.contrasts import Contrasts
from leastwise.effects.evaluation import build_effect, convert_to_percent, estimate_effects
from leastwise.effects.means import AdjustedMeans, compute_adjusted_means
from leastwise.results.model import Design
from leastwise.results.summary import MAX_LEVELS_LISTED, Change, Effect, Moderation
from leastwise.results.transform import ResponseTransform
from leastwise.sample.model_matrix import ModelMatrix

MAX_PREDICTORS = 6  # without a focus
MAX_INTERACTIONS = 3


@dataclass(frozen=True)
class StatedEffects:
    """The fields of the summary that describe effects."""

    effects: tuple[Effect, ...] = ()
    moderations: tuple[Moderation, ...] = ()
    randomized: tuple[str, ...] = ()
    mean_transform: ResponseTransform = field(default_factory=ResponseTransform)

    def drop_columns(self, columns: Collection[str]) -> StatedEffects:
        """Return these effects without those of `columns`."""
        effects = tuple(effect for effect in self.effects if effect.column not in columns)
        return replace(
            self, effects=effects, moderations=tuple(item for item in self.moderations if item.column not in columns)
        )


def select_stated_effects(
    model_matrix: ModelMatrix,
    contrasts: Contrasts,
    means: Mapping[str, AdjustedMeans],
    importance: Mapping[str, float],
    randomized: Sequence[str],
    errors_trusted: bool,
) -> StatedEffects:
    """Return every effect of the predictors in focus, or else of those that are `randomized` or of most `importance`.

    The predictors whose slopes `at` asks for are always included. Interactions lead if they are significant.
    """
    focus, design = model_matrix.specification.focus, contrasts.model.design
    confounded = _find_confounded_columns(design)
    requested = list(dict.fromkeys([*(focus or randomized), *_list_moderated_columns(contrasts, focus)]))
    ranked = sorted(contrasts.predictors, key=lambda name: -round(importance.get(name, 0), 9))
    effects: list[Effect] = []
    moderations: list[Moderation] = []
    for name in dict.fromkeys(requested if focus else requested + ranked):
        if name not in requested and len({effect.column for effect in effects}) >= MAX_PREDICTORS:
            break
        if name in confounded:
            continue
        predictor, is_nested = contrasts.predictors[name], any(design.find_nesting(name))
        if name in means or is_nested:
            adjusted = means.get(name) or compute_adjusted_means(model_matrix, contrasts, name)
            effects += _list_pair_effects(name, adjusted, is_focus=name in means)
        moderated = [] if is_nested else list(interactions.estimate_moderations(contrasts, predictor))
        moderations += [moderation for moderation, _ in moderated]
        effects += [*group for _, group in moderated]
        if not (name in means or is_nested or predictor.partners or moderated):
            effects += estimate_effects(contrasts, list(list_comparisons(contrasts, predictor, {})))[0]
    crossed = _select_interactions(model_matrix, contrasts, randomized, {effect.column for effect in effects})
    alpha, base = 1 - contrasts.model.confidence, get_log_base(design.response)
    stated = [replace(effect, significant=errors_trusted and effect.p_value < alpha) for effect in crossed + effects]
    leading = {effect.columns for effect in stated if effect.significant}
    ordered = sorted(stated, key=lambda effect: bool(effect.across) and effect.columns not in leading)
    converted = tuple(convert_to_percent(effect, base) if base else effect for effect in ordered)
    transform = ResponseTransform(**vars(Transform.from_response(design.response)))
    return StatedEffects(converted, tuple(moderations), tuple(randomized), transform)


def _list_moderated_columns(contrasts: Contrasts, focus: Sequence[str]) -> list[str]:
    """Return the predictors whose slopes depend on a column that `at` sets, unless one of them is in `focus`."""
    moderators = (predictor for predictor in contrasts.predictors.values() if predictor.requested_values)
    groups = ([*moderator.partners, *[moderator.name] * moderator.is_curved] for moderator in moderators)
    return [*names for names in groups if {*names}.isdisjoint(focus)]


def _find_confounded_columns(design: Design) -> set[str]:
    """Return the columns whose own effect the coefficients omit, so that only their interactions can be stated.

    They are absorbed, or they form the margin of a term that lost its base level because that margin is spanned.
    """
    columns = set(design.absorbed)
    for term, default in zip(design.terms, code_terms(design).terms, strict=True):
        for reduced in {*default.full} - {*term.full}:
            columns.update(*(design.variables[name].columns for name in term.variables if name != reduced))
    return columns


def _select_interactions(
    model_matrix: ModelMatrix, contrasts: Contrasts, randomized: Sequence[str], estimable: set[str]
) -> list[Effect]:
    """Return the clearest interactions. One has an effect for every level, if neither column is `estimable` alone."""
    pairs = interactions.list_interactions(contrasts, model_matrix.specification.focus, randomized)
    estimated = (
        interactions.estimate_interaction(contrasts, *pair)
        for pair in itertools.islice(pairs, interactions.MAX_CANDIDATE_TERMS)
    )
    effects = []
    for effect in sorted(filter(None, estimated), key=interactions.rank_interaction)[:MAX_INTERACTIONS]:
        first, second = (contrasts.predictors[name] for name in effect.columns)
        if estimable.isdisjoint(effect.columns) and len(second.levels) > 2:
            effects += interactions.estimate_against_base(contrasts, first, second) or [effect]
        else:
            effects.append(interactions.add_cell_means(model_matrix, contrasts, effect))
    return effects


def _list_pair_effects(column: str, adjusted: AdjustedMeans, *, is_focus: bool) -> list[Effect]:
    """Return the differences between adjusted means: all, if they are few or those of a nested factor.

    Of many, it is the largest that has an interval and, if `is_focus`, then each level against the base.
    """
    effects = []
    for (later, earlier), pair in adjusted.pairs.items():
        given = {name: value for name, value in adjusted.cells[later].items() if name != column}
        change = Change(column, "level", math.nan, adjusted.cells[earlier][column], adjusted.cells[later][column])
        effect = build_effect(Comparison(change, 1, given, family_size=len(adjusted.pairs)), pair)
        effects += [replace(effect, moderators=tuple(given))] * math.isfinite(pair.estimate)
    if not effects or effects[0].moderators:
        return effects
    largest, *others = sorted(effects, key=lambda effect: (math.isnan(effect.p_value), -abs(effect.estimate)))
    if len(adjusted.means) <= MAX_LEVELS_LISTED:
        return [largest, *others]
    base = next(iter(adjusted.means))
    return [largest, *(effect for effect in effects if is_focus and effect.start == base and effect is not largest)]
