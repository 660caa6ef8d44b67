"""Selectors for the sentences on importance, on a decomposition and on scenarios."""

import math
from collections.abc import Iterator

from leastwise.report.driver_view import Bar
from leastwise.report.message import Message, select_all
from leastwise.report.sentences.effect_phrases import format_estimate
from leastwise.report.view import View
from leastwise.results.drivers import ScenarioEffect

MAX_CONTRIBUTIONS_STATED = 2


def _select_quantity(bar: Bar, *, in_percent: bool = False) -> Message:
    """Return the signed value of `bar`, rounded to suit its interval, with that interval if it has one."""
    width, suffix = bar.high - bar.low, "%" * in_percent
    size, low, high = (
        format_estimate(value, width, signed=True, in_percent=in_percent) + suffix
        for value in (bar.value, bar.low, bar.high)
    )
    return Message("drivers.quantity", size=size, interval=(low, high) if math.isfinite(width) else None)


def select_decomposition(view: View) -> Iterator[Message]:
    """Yield the raw change, its largest contributions, and the change after adjustment."""
    drivers, decomposition = view.drivers, view.results.decomposition
    assert decomposition

    def select_change(bar: Bar) -> Message:
        return _select_quantity(drivers.convert_bar(bar), in_percent=drivers.is_in_percent)

    yield Message("drivers.raw_change", size=select_change(Bar("", decomposition.change)), decomposition=decomposition)
    others = [bar for bar in drivers.contributions if bar.value and bar.name not in decomposition.groups]
    stated = [bar for bar in others if bar.name][:MAX_CONTRIBUTIONS_STATED]
    for bar in stated:
        yield Message("drivers.contribution", name=bar.name, size=select_change(bar))
    if count := sum(bar.part_count for bar in others[len(stated) :]):
        yield Message("drivers.smaller_contributions", count=count)
    if decomposition.groups or decomposition.unexplained:
        key = "drivers.adjusted_change" if decomposition.groups else "drivers.unexplained_change"
        yield Message(key, size=select_change(drivers.to_bar("", decomposition.adjusted)))


def select_scenario(view: View, text: str) -> list[Message]:
    """Return the effect of the scenario `text` on the mean and on the total, and the rows that it extrapolates."""
    scenario = view.results.scenarios[text]
    if not math.isfinite(scenario.estimate):
        return [Message("drivers.inestimable_scenario", text=text)]
    mean, total = map(_select_quantity, list_scenario_bars(view, scenario))
    conditions = {"scenario_change": True, "rows_outside": scenario.rows_outside}
    return select_all("drivers", conditions, text=text, mean=mean, total=total, scenario=scenario)


def list_scenario_bars(view: View, effect: ScenarioEffect) -> tuple[Bar, Bar]:
    """Return the changes in the mean and in the total of `effect`, with the intervals that the report gives."""
    mean = view.drivers.to_bar("", effect)
    total = Bar("", effect.total, effect.total_robust_ci_low, effect.total_robust_ci_high)
    return mean, total if math.isfinite(mean.low) else Bar("", effect.total)


def select_importance_notes(view: View) -> list[Message]:
    """Return what the shares mean, with the treatment of interactions and of absorbed effects where there are any."""
    design = view.results.model.design
    has_interactions = any(design.get_term_columns(term)[1:] for term in design.terms)
    return select_all(
        "drivers", {"shares": True, "shared_interactions": has_interactions, "absorbed_share": design.absorbed}
    )


def select_decomposition_notes(view: View) -> list[Message]:
    """Return how to read the table of contributions."""
    conditions = {
        "contributions": True,
        "compounding": view.drivers.is_in_percent,
        "absorbed_contribution": view.results.absorbed,
    }
    return select_all("drivers", conditions)
