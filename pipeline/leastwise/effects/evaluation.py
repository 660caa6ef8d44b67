"""Estimates comparisons as `Effect` records, on the scale of the response."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.matrix import get_term_spans
from leastwise.effects.changes import Comparison
from leastwise.effects.contrasts import Contrasts
from leastwise.effects.predictors import Scenario
from leastwise.estimators.triangular_solve import ZERO_EFFECT_TOLERANCE
from leastwise.results.effects import Contrast
from leastwise.results.summary import Effect
from leastwise.results.transform import compute_percent_changes

RANK_TOLERANCE = 1e-8  # of a singular value, relative to the largest


def estimate_effects(contrasts: Contrasts, items: Sequence[Comparison]) -> tuple[list[Effect], Floats]:
    """Return the effects of those `items` that are estimable, in order, and their rows in the fit's coordinates."""
    model, design = contrasts.model, contrasts.model.design
    if not items:
        return [], np.empty((0, model.solution.rank))
    gaps = np.zeros((len(items), len(model.names) + 1))
    # A difference of differences takes four rows. Without an interaction, the last two are not needed.
    for first_end, second_end, sign in ((True, True, 1), (False, True, -1), (True, False, -1), (False, False, 1)):
        if indices := [i for i, item in enumerate(items) if second_end or item.across]:
            rows = [build_scenario(items[i], first_end, second_end) for i in indices]
            gaps[indices] += sign * contrasts.build_scenario_matrix(rows)
    crossed = [i for i, item in enumerate(items) if item.across]
    mains = [*span for term, span in get_term_spans(design).items() if len(design.get_term_columns(term)) == 1]
    gaps[np.ix_(crossed, mains)] = 0  # They cancel, but for rounding.
    family_sizes = np.array([item.family_size for item in items])
    tests, basis = contrasts.test_differences(gaps, [[item.change.column] for item in items], family_sizes)
    strengths = np.abs([test.estimate * item.rank_scale for test, item in zip(tests, items, strict=True)])
    is_rounding_error = model.solution.is_exact & (strengths < ZERO_EFFECT_TOLERANCE * model.scaling.unit)
    kept = np.flatnonzero(np.isfinite(strengths) & ~is_rounding_error)
    return [build_effect(items[i], tests[i]) for i in kept.tolist()], basis[kept]


def build_scenario(item: Comparison, first_end: bool, second_end: bool) -> Scenario:
    """Set `item.change` to its end if `first_end`, else to its start, and `item.across` likewise by `second_end`."""
    sides = (item.change, first_end), (item.across, second_end)
    return item.given | {change.column: change.end if use_end else change.start for change, use_end in sides if change}


def build_effect(item: Comparison, test: Contrast) -> Effect:
    """Return the record of `item`, whose estimate and robust interval are those of `test`."""
    return Effect(
        **vars(item.change),
        given=item.given,
        in_percent=False,
        estimate=test.estimate,
        ci_low=test.robust_ci_low,
        ci_high=test.robust_ci_high,
        p_value=test.robust_p_value,
        significant=False,
        shape=item.shape,
        across=item.across,
        comparisons=item.family_size,
        classical_p_value=test.p_value,
        is_annual_trend=item.is_annual_trend,
    )


def test_equality(contrasts: Contrasts, effects: Sequence[Effect], basis: Floats) -> float:
    """Return the robust p-value that `effects` of the same change are equal. `basis` has a row for each."""
    first_indices: dict[object, int] = {}
    references = [
        first_indices.setdefault(effect.change in ("level", "range") and (effect.start, effect.end), index)
        for index, effect in enumerate(effects)
    ]
    _, singular_values, axes = np.linalg.svd(basis - basis[references], full_matrices=False)
    axes = axes[singular_values > RANK_TOLERANCE * np.linalg.norm(basis, axis=1).max()]
    return contrasts.inference.test_joint_hypothesis(axes)[1] if len(axes) else math.nan


def convert_to_percent(effect: Effect, base: float) -> Effect:
    """Return `effect`, a difference in the logarithm to `base`, as a percentage of the target."""
    differences = np.array([effect.estimate, effect.ci_low, effect.ci_high])
    estimate, low, high = compute_percent_changes(differences, base).tolist()
    return replace(effect, in_percent=True, estimate=estimate, ci_low=low, ci_high=high)
