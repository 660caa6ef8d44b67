"""The effects of a predictor at each value of its moderators, and the differences between them."""

import itertools
import math
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from leastwise.effects.changes import FEW_LEVELS, Comparison, center_comparison, compare_levels, list_comparisons
from leastwise.effects.contrasts import Contrasts
from leastwise.effects.evaluation import build_scenario, estimate_effects, test_equality
from leastwise.effects.means import compute_mean_rows
from leastwise.effects.predictors import Predictor, Scenario
from leastwise.results.summary import Effect, Moderation
from leastwise.sample.model_matrix import ModelMatrix

MAX_MODERATIONS = 8  # of one predictor
MAX_GRID_SIZE = 4_000  # effects in one moderation
MAX_CANDIDATE_TERMS = 30  # interactions that are estimated, before the clearest are selected


def estimate_moderations(contrasts: Contrasts, predictor: Predictor) -> Iterator[tuple[Moderation, list[Effect]]]:
    """Yield the effects of `predictor` over the values of each set of its moderators, the clearest moderation first.

    Its other partners are held at typical values.
    """
    predictors = contrasts.predictors
    typical = {name: predictors[name].typical for name in predictor.partners}
    moderations = []
    for moderators in _list_moderator_sets(contrasts, predictor):
        axes = [predictors[name].slope_values for name in moderators]
        changes = list(list_comparisons(contrasts, predictor, typical, is_local=predictor.name in moderators))
        grid = ((item, dict(zip(moderators, row, strict=True))) for item in changes for row in itertools.product(*axes))
        items = [
            center_comparison(replace(item, given=typical | values, shape=None))
            for item, values in itertools.islice(grid, MAX_GRID_SIZE)
        ]
        effects, basis = estimate_effects(contrasts, items)
        if effects:
            omitted_count = len(changes) * math.prod(map(len, axes)) - len(effects)
            record = Moderation(predictor.name, moderators, test_equality(contrasts, effects, basis), omitted_count)
            moderations.append((record, [replace(effect, moderators=moderators) for effect in effects]))
    yield from sorted(moderations, key=lambda item: np.nan_to_num(item[0].p_value, nan=1))[:MAX_MODERATIONS]


def _list_moderator_sets(contrasts: Contrasts, predictor: Predictor) -> list[tuple[str, ...]]:
    """Return the other columns of each highest-order term of `predictor`, with every column that `at` sets."""
    design, predictors = contrasts.model.design, contrasts.predictors
    requested = [name for name in predictor.partners if predictors[name].requested_values]
    requested += [predictor.name] * bool(predictor.requested_values and predictor.is_curved)
    terms = (columns for columns in map(design.get_term_columns, design.terms) if predictor.name in columns)
    sets = (dict.fromkeys([*(name for name in columns if name != predictor.name), *requested]) for columns in terms)
    distinct = {frozenset(names): tuple(names) for names in sets if names}
    return [names for key, names in distinct.items() if not any(key < other for other in distinct)][
        :MAX_CANDIDATE_TERMS
    ]


def list_interactions(
    contrasts: Contrasts, focus: Collection[str], randomized: Collection[str]
) -> Iterator[tuple[Predictor, Predictor]]:
    """Yield the columns of each two-way term that is not a nesting, and that concerns any `focus`.

    The first is in `focus` or `randomized`, or else has the fewest discrete values.
    """
    design = contrasts.model.design
    pairs = (design.get_term_columns(term) for term in design.terms if len(term.variables) == 2)
    for pair in list({frozenset(pair): pair for pair in pairs if len(pair) == 2}.values()):
        predictors = (contrasts.predictors[name] for name in pair)
        first, second = sorted(
            predictors, key=lambda p: (p.name not in focus, p.name not in randomized, min(len(p.discrete_values), 3))
        )
        if (not focus or first.name in focus) and not any(
            second.name in names for names in design.find_nesting(first.name)
        ):
            yield first, second


def estimate_interaction(contrasts: Contrasts, first: Predictor, second: Predictor) -> Effect | None:
    """Return the clearest of all changes in `first` crossed with all in `second`, which depends on no base level."""
    given = _get_shared_partner_values(contrasts, first, second)

    def list_changes(predictor: Predictor) -> list[Comparison]:
        level_pairs = itertools.combinations(predictor.get_top_levels(FEW_LEVELS), 2)
        pairs = [compare_levels(predictor, *pair, given) for pair in level_pairs]
        return pairs or list(list_comparisons(contrasts, predictor, given))

    pairs = list(itertools.product(list_changes(first), list_changes(second)))
    items = [_cross_comparisons(a, b, len(pairs)) for a, b in pairs]
    return min(estimate_effects(contrasts, items)[0], key=rank_interaction, default=None)


def estimate_against_base(contrasts: Contrasts, first: Predictor, second: Predictor) -> list[Effect]:
    """Return each change in `first` crossed with each level of `second` against its base, as in an event study."""
    given = _get_shared_partner_values(contrasts, first, second)
    base, *levels = second.levels
    changes = list_comparisons(contrasts, first, given)
    items = [_cross_comparisons(a, compare_levels(second, base, level, given), 1) for a in changes for level in levels]
    return estimate_effects(contrasts, items)[0]


def _get_shared_partner_values(contrasts: Contrasts, first: Predictor, second: Predictor) -> Scenario:
    """Return the typical value of each column that interacts with both `first` and `second`."""
    return {name: contrasts.predictors[name].typical for name in first.partners if name in second.partners}


def _cross_comparisons(first: Comparison, second: Comparison, family_size: int) -> Comparison:
    rank_scale = first.rank_scale * second.rank_scale
    return replace(first, rank_scale=rank_scale, shape=None, across=second.change, family_size=family_size)


def rank_interaction(effect: Effect) -> float:
    """Return minus the estimate over its interval's width: the lower, the clearer."""
    return -abs(effect.estimate) / width if (width := effect.ci_high - effect.ci_low) > 0 else 0


def add_cell_means(model_matrix: ModelMatrix, contrasts: Contrasts, effect: Effect) -> Effect:
    """Return `effect` with its four adjusted means, if it crosses two columns of two values and both have a term."""
    design = contrasts.model.design
    mains = {columns[0] for columns in map(design.get_term_columns, design.terms) if not columns[1:]}
    if not (effect.is_difference_in_differences and {*effect.columns} <= mains):
        return effect
    item = Comparison(effect, 1, effect.given, across=effect.across)
    cells = [build_scenario(item, first, second) for second, first in itertools.product((False, True), repeat=2)]
    rows = compute_mean_rows(model_matrix, contrasts, cells)
    offset, rows[:, -1] = float(rows[0, -1]), 0
    means = tuple(mean.estimate for mean in contrasts.estimate_rows(rows, constant=offset))
    return replace(effect, cell_means=means) if all(map(math.isfinite, means)) else effect
