"""Why the target differs between two sets of rows, and what the model predicts under a scenario."""

from dataclasses import dataclass, field

from leastwise.results.effects import Contrast
from leastwise.results.number import Number


@dataclass(frozen=True)
class Endpoint:
    """The rows used that meet `condition`, and their weighted mean of the response."""

    condition: str
    rows: int
    mean: Number


@dataclass(frozen=True)
class Decomposition:
    """The `change` in the response's mean from `start` to `end`: the sum of `contributions` and `unexplained`."""

    start: Endpoint
    end: Endpoint
    change: Number
    contributions: dict[str, Contrast]  # by predictor, interaction and absorbed factor, the largest first
    unexplained: Number
    unexplained_test: Contrast
    adjusted: Contrast  # `unexplained`, plus the contributions of `groups`
    groups: tuple[str, ...] = ()  # the predictors that themselves tell the two sets apart


@dataclass(frozen=True, kw_only=True)
class ScenarioEffect(Contrast):
    """The change in the weighted mean prediction over some rows, and in their total, in the target's own units."""

    rows: int
    rows_outside: int  # that the scenario takes beyond the range of the data
    mean_before: Number
    total: Number
    total_robust_ci_low: Number
    total_robust_ci_high: Number


@dataclass(frozen=True, kw_only=True)
class ScenarioResult(ScenarioEffect):
    """A scenario's effect on all rows, and `by` each level of each category in focus."""

    target: str  # its column or, if the response has no inverse, the response
    by: dict[str, dict[str, ScenarioEffect]] = field(default_factory=dict)
    columns: tuple[str, ...] = ()  # the inputs of the model that it changes
