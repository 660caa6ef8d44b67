"""Effect curves that show where the suggested model differs from the requested one."""

import numpy as np

from leastwise.effects.predictors import Predictor, Value, find_predictors, make_rows
from leastwise.estimators.subsample import SmearedModel
from leastwise.results.data import DataSummary
from leastwise.results.suggestion import SuggestedEffect

MAX_PLOTS = 2
MAX_COMPARED = 16
POINTS = 60


def compare_effects(requested: SmearedModel, suggested: SmearedModel, data: DataSummary) -> list[SuggestedEffect]:
    """Return curves for the columns along which `requested` and `suggested` differ most, each interaction once."""
    predictors = find_predictors(suggested.model.design, data.columns)
    before = find_predictors(requested.model.design, data.columns)
    offset_columns = (name for offset in suggested.model.design.offsets for name in offset.columns)
    inputs = {name: Predictor(name, data.columns[name], (), ()) for name in offset_columns} | predictors

    def build_effect(predictor: Predictor) -> SuggestedEffect:
        levels, x = predictor.build_axis(POINTS)
        moderator = next((predictors[name] for name in predictor.partners), None)
        settings: list[Value | None] = list(moderator.moderator_values) if moderator else [None]
        along = [{predictor.name: value} for value in levels or x.tolist()]
        given = [{moderator.name: value} if moderator and value is not None else {} for value in settings]
        curves = suggested.predict_mean(make_rows(inputs, [fixed | step for fixed in given for step in along]))
        by_setting = dict(zip(settings, curves.reshape(len(settings), -1), strict=True))
        baseline = requested.predict_mean(make_rows(inputs, along))
        return SuggestedEffect(predictor.name, levels, moderator.name if moderator else None, x, by_setting, baseline)

    def has_changed(predictor: Predictor) -> bool:
        old = before[predictor.name]
        return (predictor.variables, predictor.partners) != (old.variables, old.partners)

    def rank_effect(effect: SuggestedEffect) -> tuple[bool, float]:
        return len(effect.x) < POINTS or bool(predictors[effect.column].two_values), -_measure_difference(effect)

    numbers_first = sorted(predictors.values(), key=lambda predictor: bool(predictor.levels or predictor.two_values))
    compared = (list(filter(has_changed, numbers_first)) or numbers_first)[:MAX_COMPARED]
    effects = [effect for effect in map(build_effect, compared) if _measure_difference(effect) > 0]
    chosen: list[SuggestedEffect] = []
    for effect in sorted(effects, key=rank_effect):
        if not any((other.column, other.moderator) == (effect.moderator, effect.column) for other in chosen):
            chosen.append(effect)
    return chosen[:MAX_PLOTS]


def _measure_difference(effect: SuggestedEffect) -> float:
    """Return the mean SD of the differences between the curves, or NaN if one is undefined."""
    return float(np.std([curve - effect.asked for curve in effect.suggested.values()], axis=1).mean())
