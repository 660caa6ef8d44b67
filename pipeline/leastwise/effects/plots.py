"""Effect plots for predictors with nonlinear or interaction terms."""

from collections.abc import Collection

from leastwise.design.expressions import is_linear
from leastwise.effects.contrasts import Contrasts
from leastwise.effects.predictors import Predictor, Value
from leastwise.results.plot_data import Band, EffectPlot

MAX_PLOTS = 4


def build_effect_plots(contrasts: Contrasts, focus: Collection[str] = ()) -> tuple[EffectPlot, ...]:
    """Plot each column that enters through a curve or an interaction, and each interaction from one side only."""
    plots: list[EffectPlot] = []
    for predictor in sorted(contrasts.predictors.values(), key=lambda p: (p.name not in focus, bool(p.levels))):
        curved = not (predictor.levels or all(map(is_linear, predictor.variables)))
        plotted = {plot.column for plot in plots if plot.moderator == predictor.name}
        partners = [contrasts.predictors[name] for name in predictor.partners if name not in plotted]
        if (curved or partners) and len(plots) < MAX_PLOTS:
            plots.append(_build_plot(contrasts, predictor, partners[0] if partners else None))
    return tuple(plots)


def _build_plot(contrasts: Contrasts, predictor: Predictor, moderator: Predictor | None) -> EffectPlot:
    levels, x = predictor.build_axis(80)
    settings: list[Value | None] = list(moderator.moderator_values) if moderator else [None]
    curves = {}
    for setting in settings:
        given = {moderator.name: setting} if moderator and setting is not None else {}
        tests, _ = contrasts.predict_scenarios([given | {predictor.name: value} for value in levels or x.tolist()])
        curves[setting] = Band(x, tests.estimates, tests.low, tests.high)
    return EffectPlot(predictor.name, levels, moderator.name if moderator else None, curves)
