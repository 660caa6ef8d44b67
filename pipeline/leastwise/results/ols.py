"""The headline fit and its inference."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Literal, Self

from leastwise.results.number import Number
from leastwise.settings.inference import DEFAULT_CONFIDENCE

SelectionReason = Literal[
    "independent_rows",  # the default, with neither clusters nor a time
    "errors_setting",
    "cluster_setting",
    "lags_setting",
    "sampling_weights",
    "time_order",
    "panel_units",  # clustered by a unit that is named, detected or absorbed
    "negligible_leverage",  # CR1 in place of CR2, since no cluster's leverage matters
    "few_units",  # only in runs of format 2: a panel of two to four units
    "no_inference",
]


@dataclass(frozen=True)
class Coefficient:
    """One coefficient, with its classical inference and, in the robust fields, that of `Ols.robust`."""

    estimate: Number
    std_error: Number
    t_value: Number
    p_value: Number
    ci_low: Number
    ci_high: Number
    robust_std_error: Number  # undefined where one row or one cluster alone determines the term
    robust_p_value: Number
    robust_ci_low: Number
    robust_ci_high: Number
    robust_df: Number  # behind robust_p_value
    standardized: Number  # SDs of the target for each SD of the column; undefined for the intercept
    standardized_ci_low: Number  # robust
    standardized_ci_high: Number


@dataclass(frozen=True)
class JointTest:
    """The F test that all of a term's coefficients are zero."""

    df: int
    f_statistic: Number
    p_value: Number
    robust_f_statistic: Number
    robust_p_value: Number


@dataclass(frozen=True, kw_only=True)
class CovarianceRecord:
    """The covariance behind every robust field. Checks, templates and exports read `method`, and derive nothing."""

    method: str  # in a new run, a key of `COVARIANCE_ESTIMATORS`, or "none" where there is no inference
    selection_reason: SelectionReason
    kind: str  # the method's family: hc3, hc1, classical, cluster, newey_west or survey
    df: int
    cluster_columns: tuple[str, ...] = ()
    clusters: int | None = None
    lags: int | None = None  # of Newey-West and Driscoll-Kraay errors
    has_gaps: bool = False  # Those lags count periods that have no rows.
    time_blocks: int | None = None  # the contiguous blocks of time that serve as clusters
    second_clusters: int | None = None
    has_df_correction: bool = False  # n / (n - k) was requested for a method that does not always apply it
    strata: int | None = None  # of a survey's errors

    @property
    def label(self) -> str:
        """The name in coefficients.csv: `kind`, except that Driscoll-Kraay errors are not called Newey-West."""
        return self.method if self.kind == "newey_west" else self.kind

    @property
    def is_classical(self) -> bool:
        """Whether the errors assume independent rows of equal variance."""
        return self.method == "classical"

    @property
    def allows_for_time(self) -> bool:
        """Whether the errors allow for dependence between rows that are close in time."""
        return self.lags is not None or self.time_blocks is not None

    @property
    def assumes_independence(self) -> bool:
        """Whether the errors allow for neither clusters, strata nor time."""
        return self.clusters is None and self.strata is None and not self.allows_for_time


@dataclass(frozen=True)
class Ols:
    """The headline model, under any estimator. Without inference, only its estimates are defined."""

    coefficients: dict[str, Coefficient]
    aliased: tuple[str, ...]
    joint_tests: dict[str, JointTest]  # terms with several columns
    robust: CovarianceRecord
    perfect_fit: bool
    df_model: int
    df_residual: int
    r_squared: Number
    adj_r_squared: Number
    sigma: Number
    f_statistic: Number
    f_p_value: Number
    aic: Number
    bic: Number
    log_likelihood: Number
    within_r_squared: Number = math.nan  # of the variation that absorbed effects leave
    confidence: Number = DEFAULT_CONFIDENCE  # the level of every interval in the results

    @classmethod
    def from_estimates(cls, estimates: Mapping[str, float], confidence: float) -> Self:
        """Return the record of a fit that has `estimates` by term and no inference, in a run at level `confidence`."""
        undefined = [math.nan] * (len(fields(Coefficient)) - 1)
        coefficients = {term: Coefficient(estimate, *undefined) for term, estimate in estimates.items()}
        robust = CovarianceRecord(method="none", selection_reason="no_inference", kind="none", df=0)
        return replace(cls(coefficients, (), {}, robust, False, 0, 0, *undefined[:8]), confidence=confidence)
