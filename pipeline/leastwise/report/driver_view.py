"""The importance, the decomposition and the scenarios, in the units in which the report states them."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from leastwise.results.effects import Contrast
from leastwise.results.results import Results

MAX_BARS = 12


class Bar(NamedTuple):
    """A named quantity and its interval. The `name` is None for the sum of `part_count` smaller ones."""

    name: str | None
    value: float
    low: float = math.nan
    high: float = math.nan
    part_count: int = 1


@dataclass(frozen=True)
class DriverView:
    """Derived values of `results` for the drivers section."""

    results: Results

    @property
    def is_in_percent(self) -> bool:
        """Whether the decomposition is of a logarithm, and so is stated in percent."""
        return math.isfinite(self.results.model.log_base)

    @property
    def shares(self) -> list[Bar]:
        """The shares of the target's variance, the largest first."""
        return _limit_bars([Bar(name, share) for name, share in self.results.importance.items()])

    @cached_property
    def contributions(self) -> list[Bar]:
        """The contributions to the change, on the response's scale, the largest first."""
        assert self.results.decomposition
        return _limit_bars([self.to_bar(*item) for item in self.results.decomposition.contributions.items()])

    @property
    def unexplained(self) -> Bar:
        """The unexplained part of the change, on the response's scale."""
        decomposition = self.results.decomposition
        assert decomposition
        return self.to_bar("", decomposition.unexplained_test)

    def to_bar(self, name: str, contrast: Contrast) -> Bar:
        """Return `contrast` under `name`, with its interval only if that is trusted and has a width."""
        has_interval = self.results.summary.errors_trusted and contrast.robust_std_error > 0
        bar = Bar(name, contrast.estimate)
        return bar._replace(low=contrast.robust_ci_low, high=contrast.robust_ci_high) if has_interval else bar

    def convert_change(self, change: float) -> float:
        """Return a `change` in the response as the report states it: in percent for a logarithm."""
        return (
            100 * math.expm1(min(change * math.log(self.results.model.log_base), 700)) if self.is_in_percent else change
        )

    def convert_bar(self, bar: Bar) -> Bar:
        """Return `bar` with `convert_change` applied to its value and limits."""
        value, low, high = map(self.convert_change, (bar.value, bar.low, bar.high))
        return bar._replace(value=value, low=low, high=high)

    def list_steps(self) -> list[tuple[float, float, float, float]]:
        """Return the start, end and limits of each bar of the waterfall, with any unexplained part last."""
        bars = [*self.contributions, *[self.unexplained] * bool(self.unexplained.value)]
        pairs = zip(accumulate((bar.value for bar in bars), initial=0.0), bars, strict=False)
        convert = self.convert_change
        return [(convert(x), convert(x + bar.value), convert(x + bar.low), convert(x + bar.high)) for x, bar in pairs]


def _limit_bars(bars: list[Bar]) -> list[Bar]:
    """Return at most `MAX_BARS` of `bars`, the last being the sum of those left out."""
    if len(bars) <= MAX_BARS:
        return bars
    others = bars[MAX_BARS - 1 :]
    return [*bars[: MAX_BARS - 1], Bar(None, sum(bar.value for bar in others), part_count=len(others))]
