"""Checks, influential rows and the verdicts that rest on them."""

from dataclasses import dataclass, field
from math import nan
from typing import Literal

from leastwise.results.number import Number

CheckStatus = Literal["ok", "note", "problem", "not_checked"]
Conclusion = Literal["none", "gains_significance", "loses_significance", "changes_sign"]
# The effect of a fault on the focus estimates. With "elsewhere", it affects only other terms.
Impact = Literal["elsewhere", "holds", "moves", "overturns"]
RemedyKind = Literal[
    "curve",
    "category",
    "interaction",
    "transform",
    "trend",
    "season",
    "lag",
    "add",
    "drop",
    "fewer_predictors",
    "ridge",
    "exclude",
    "cluster",
    "absorb",
    "period_effects",
    "time",
    "impute",
]


@dataclass(frozen=True)
class Step:
    """A column going from one value, or level, to another."""

    column: str
    start: Number | str
    end: Number | str


@dataclass(frozen=True)
class Revision:
    """An estimate before and after a remedy: the mean difference in the target that goes with a change.

    With two changes it is their interaction: how much the second alters the difference that the first makes.
    """

    changes: tuple[Step, ...]
    before: Number
    after: Number
    shift: Number  # in the smaller of the two robust standard errors
    p_before: Number  # for a pair of levels, times the number of pairs compared
    p_after: Number
    conclusion: Conclusion
    borderline: bool  # the conclusion changes only because a p-value crosses α
    impact: Impact
    clear: bool = True  # significant before or after


@dataclass(frozen=True)
class Outcome:
    """The measured effect of a remedy."""

    status: CheckStatus  # of the check that offered it
    rows_before: int
    rows_after: int
    sampled: bool  # both models were fitted on a sample of the rows
    holdout_rmse_before: Number = nan  # on the same rows, in the target's own units; undefined if predictions stay
    holdout_rmse_after: Number = nan
    revision: Revision | None = None  # the most severe among the focus estimates

    @property
    def saving(self) -> float:
        """The fraction of the held-out RMSE that the remedy removes, or NaN where that is undefined."""
        return 1 - self.holdout_rmse_after / self.holdout_rmse_before if self.holdout_rmse_before > 0 else nan


@dataclass(frozen=True)
class Remedy:
    """A change of settings that may correct a fault. With an `outcome`, it has been fitted and found to help."""

    kind: RemedyKind
    settings: dict[str, str | tuple[str, ...]]  # by job key; an empty text clears a setting
    columns: tuple[str, ...] = ()  # those that it adds, changes or drops
    outcome: Outcome | None = None


@dataclass(frozen=True)
class Check:
    """The result of one check. The report selects its wording by the check's name and its `finding`."""

    status: CheckStatus
    finding: str  # a member of the check's enum of findings, or a SkipReason
    statistic: Number = nan
    p_value: Number = nan
    size: Number = nan  # how large the effect is, in the check's own measure
    subjects: tuple[str, ...] = ()  # the columns or terms involved
    rows: tuple[int, ...] = ()
    facts: dict[str, Number] = field(default_factory=dict)  # the check's evidence record
    next_step: str | None = None  # the remedy as flags, quoted for a shell
    remedy: Remedy | None = None
    remedies_tried: int = 0
    impact: Impact | None = None  # None where it was not measured
    revision: Revision | None = None  # the estimate that `impact` rests on
    revised_by: Remedy | None = None  # the remedy behind `revision`, advised or not; None for the check's own refit


@dataclass(frozen=True)
class NotableRow:
    """One of the rows with the largest leverage, residual or Cook's distance."""

    row: int
    label: str | None  # from the file's identifier column
    observed: Number
    fitted: Number
    leverage: Number
    studentized: Number  # external
    cooks_distance: Number
    outlier: bool  # by Bonferroni's test at 5%
    influential: bool


@dataclass(frozen=True)
class RefitTerm:
    """One coefficient of the refit, and how it differs from the headline one."""

    estimate: Number
    robust_std_error: Number
    robust_p_value: Number
    shift: Number  # from the headline estimate, in the refit's standard errors
    change: Conclusion


@dataclass(frozen=True)
class Refit:
    """The same model without the most influential rows."""

    rows: tuple[int, ...]
    r_squared: Number  # within the groups, with fixed effects
    sigma: Number  # for a weight of 1
    coefficients: dict[str, RefitTerm]
    residual_sd: Number = nan  # for a row of mean weight


@dataclass(frozen=True)
class Influence:
    """The extremes of leverage and influence, the notable rows, and the refit without them."""

    max_leverage: Number
    max_cooks_distance: Number
    max_cooks_row: int | None
    max_abs_studentized: Number
    leverage_one_rows: int
    rows: tuple[NotableRow, ...]  # the largest Cook's distance first
    refit: Refit | None  # None when no row could move the fit


@dataclass(frozen=True)
class Verdict:
    """The answer to one question, with the checks behind it."""

    answer: Literal["yes", "with_care", "no", "unknown"]
    checks: tuple[str, ...]  # the checks that determine it, the most severe first
    withstood: tuple[str, ...] = ()  # faults that do not change the focus estimates


@dataclass(frozen=True)
class Verdicts:
    """Whether the model can predict, and whether its estimates can be interpreted."""

    predict: Verdict
    interpret: Verdict
    errors_trusted: bool  # False with few clusters, near-unit-root residuals or a perfect fit
