"""What page one states."""

import math
from dataclasses import dataclass, field
from typing import Literal

from leastwise.results.diagnostics import Verdict
from leastwise.results.number import Number
from leastwise.results.transform import ResponseTransform

MAX_LEVELS_LISTED = 3  # of a category for which every pair of adjusted means is an effect


@dataclass(frozen=True)
class Change:
    """A change in one column.

    `change` is "step" (higher by `amount`), "percent" (higher by `amount` percent, for a logged column), "range"
    (from `start` to `end`, for a curve) or "level" (`end` against `start`, also for a column of two values).
    """

    column: str
    change: Literal["step", "percent", "range", "level"]
    amount: Number
    start: Number | str
    end: Number | str


@dataclass(frozen=True)
class Effect(Change):
    """The difference in the target that goes with a change, with its robust interval.

    With `in_percent`, the target is logged and the estimate is a percentage of it. `given` holds the columns that this
    one interacts with.
    """

    given: dict[str, Number | str]
    in_percent: bool
    estimate: Number
    ci_low: Number
    ci_high: Number
    p_value: Number
    significant: bool  # never claimed when the robust errors cannot be trusted
    shape: Literal["valley", "peak"] | None = None  # The curve turns at `start`.
    across: Change | None = None  # For an interaction: the estimate is how much the effect differs with this change.
    comparisons: int = 1  # that the p-value and the interval are adjusted for
    classical_p_value: Number = math.nan  # the only evidence where there is no robust error
    moderators: tuple[str, ...] = ()  # the columns of `given` that vary between the effects of one moderation
    is_annual_trend: bool = False  # The column is a date or a calendar year, and the step is one year.
    # For a difference in differences: the adjusted means at `start` and `end`, first with `across.start` and then with
    # `across.end`. They are on the scale of the response.
    cell_means: tuple[Number, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        """Its column and, for an interaction, the other one."""
        return (self.column, self.across.column) if self.across else (self.column,)

    @property
    def nominal_p_value(self) -> float:
        """The robust p-value or, where there is none, the classical one."""
        return self.classical_p_value if math.isnan(self.p_value) else self.p_value

    @property
    def is_elasticity(self) -> bool:
        """Whether both the column and the target are logged, so that the effect is one elasticity."""
        return self.change == "percent" and self.in_percent and not self.across

    @property
    def is_difference_in_differences(self) -> bool:
        """Whether it is the only comparison of two levels of one column across two levels of another."""
        return bool(self.across and self.change == self.across.change == "level" and self.comparisons == 1)


@dataclass(frozen=True)
class Moderation:
    """The effects of `column` over the values of `moderators`. `p_value` is of the robust test that they are equal."""

    column: str
    moderators: tuple[str, ...]
    p_value: Number
    omitted: int  # combinations of values at which no effect is recorded, as with an empty cell


@dataclass(frozen=True)
class Summary:
    """The verdicts, the stated effects, and the conclusions on ridge and on the solvers."""

    predict: Verdict
    interpret: Verdict
    errors_trusted: bool  # False with few clusters, near-unit-root residuals or a perfect fit
    effects: tuple[Effect, ...]  # those in focus, or else of the predictors that matter most
    ridge: Literal["helped", "no_clear_difference", "hurt", "unknown"]
    solvers_agree: bool
    solver: str | None = None  # the recommended one
    moderations: tuple[Moderation, ...] = ()
    randomized: tuple[str, ...] = ()  # the predictors that were assigned at random
    mean_transform: ResponseTransform = field(default_factory=ResponseTransform)  # undone in the means that are stated
