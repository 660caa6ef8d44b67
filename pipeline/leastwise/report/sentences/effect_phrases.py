"""The phrases that sentences and tables of effects are made of: changes, conditions, sizes and evidence."""

import math
from dataclasses import dataclass

from leastwise.report.answer_view import Estimate
from leastwise.report.message import Message
from leastwise.report.names import DisplayNames
from leastwise.report.numbers import MAX_PERCENT, format_compact, format_to_interval
from leastwise.report.view import View
from leastwise.results.summary import Change, Effect

MAX_TARGET_NAME_LENGTH = 40


def format_estimate(value: float, width: float, *, signed: bool = False, in_percent: bool = False) -> str:
    """Format `value` to suit an interval of `width`, or to three digits without one. `signed` adds any plus sign.

    With `in_percent`, a `value` above `MAX_PERCENT` is that bound. The caller adds the percent sign.
    """
    if in_percent and value > MAX_PERCENT:
        return f">{MAX_PERCENT:,}"
    text = format_to_interval(value, width) if width > 0 else format_compact(value, 3)
    return f"+{text}" if signed and value > 0 else text


@dataclass(frozen=True)
class EffectPhrases:
    """Selects the phrases for the effects of `view`."""

    view: View
    names: DisplayNames

    @property
    def outcome(self) -> Message:
        """The quantity in which an effect is a difference."""
        return self._select_outcome("effects.outcome")

    @property
    def subject(self) -> Message:
        """The `outcome`, at the start of a sentence."""
        return self._select_outcome("effects.subject")

    def _select_outcome(self, key: str) -> Message:
        target = self.view.results.target
        is_long = len(self.names.format_column(self.names.target)) > MAX_TARGET_NAME_LENGTH
        is_discrete = target and target.kind != "continuous"
        kind = "probability" if self.view.answer.is_probability else "mean" if is_discrete else "value"
        return Message(key, kind=kind, target=Message(f"effects.{'the_target' if is_long else 'target'}"))

    @property
    def unit(self) -> str:
        """The key of the unit of a difference in the target."""
        is_logged = math.isfinite(self.view.results.model.log_base)
        is_share = self.view.answer.is_probability or self.names.get_unit(self.names.target) == "%"
        return "percent" if is_logged else "points" if is_share else "target"

    def select_change(self, change: Change) -> Message:
        """Return the phrase for `change`, such as "for each increase of 1 in x"."""
        is_annual = isinstance(change, Effect) and change.is_annual_trend
        kind: str = "date" if change.change == "step" and self.names.is_date(change.column) else change.change
        kind = "points" if kind == "step" and self.names.get_unit(change.column) == "%" else kind
        key = "annual" if is_annual else "level" if kind == "range" else kind
        return Message(f"effects.{key}_change", change=change, plural_count=1 if change.amount == 1 else 2)

    def select_size(self, estimate: Estimate, *, as_elasticity: bool = False, signed: bool = True) -> Message:
        """Return the value of `estimate` with its unit."""
        unit, signed = "none" if as_elasticity else self.unit, signed and not as_elasticity
        size = format_estimate(estimate.value, estimate.width, signed=signed, in_percent=unit == "percent")
        return Message("effects.quantity", size=size, unit=unit)

    def select_evidence(
        self, estimate: Estimate, p_value: float, *, in_percent: bool, is_short: bool = False
    ) -> Message:
        """Return the interval of `estimate` in brackets or, if it has none, what its nominal `p_value` shows."""
        if math.isfinite(estimate.width):
            low, high = (
                format_estimate(x, estimate.width, in_percent=in_percent) + "%" * in_percent for x in estimate[1:]
            )
            return Message(f"effects.{'short_interval' if is_short else 'interval'}", low=low, high=high)
        if self.view.results.ols.perfect_fit:
            return Message("effects.exact_fit")
        key = "no_test" if math.isnan(p_value) else "overstated" if self.view.is_significant(p_value) else "no_interval"
        return Message(f"effects.{key}", p=select_p_value(p_value))

    def select_parts(
        self, effect: Effect, *, signed: bool, as_elasticity: bool = False, is_short: bool = False
    ) -> dict[str, object]:
        """Return the parameters of a sentence on `effect`. Unless `signed`, a fall has positive numbers."""
        estimate = self.view.answer.convert_effect(effect, as_elasticity=as_elasticity)
        if not signed and estimate.value < 0:
            estimate = Estimate(-estimate.value, -estimate.high, -estimate.low)
        in_percent = effect.in_percent and not as_elasticity
        return {
            "target": self.outcome,
            "column": Message("effects.column_name", column=effect.column),
            "change": self.select_change(effect),
            "size": self.select_size(estimate, as_elasticity=as_elasticity, signed=signed),
            "evidence": self.select_evidence(
                estimate, effect.nominal_p_value, in_percent=in_percent, is_short=is_short
            ),
        }


def select_p_value(value: float) -> Message:
    """Return "p = …", or a bound for a tiny `value`."""
    return Message("checks.p_bound" if value < 0.001 else "checks.p_exact", value=value)
