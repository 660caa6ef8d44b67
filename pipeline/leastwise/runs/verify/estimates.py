"""The numbers that every later release must reproduce from the same data, for each format of `results.json`.

All else belongs to a release: checks, verdicts, gates, iterative solvers and the choice of a default method.
"""

from collections.abc import Collection
from dataclasses import dataclass

from leastwise.runs.verify.differences import Difference


@dataclass(frozen=True)
class Estimates:
    """Paths in `results.json`, as patterns for `Difference.matches_path`."""

    patterns: tuple[str, ...]
    method: tuple[str, ...] = ()  # They are comparable only while both releases agree on these.
    needs_residuals: bool = True  # In a perfect fit they are rounding error.


POINT_ESTIMATES = (
    "data.rows_used",
    "ols.aliased|df_model|df_residual|r_squared|adj_r_squared",
    "ols.coefficients.*.estimate|standardized",
    "risk.mean_only.empirical_mse",
)
RESIDUAL_STATISTICS = (
    "ols.sigma|f_statistic|f_p_value|aic|bic|log_likelihood",
    "ols.coefficients.*.std_error|t_value|p_value|ci_low|ci_high",
    "ols.joint_tests.*.df|f_statistic|p_value",
    "risk.empirical.squared|absolute|log",
    "influence.max_leverage|max_cooks_distance|max_abs_studentized",
)
ROBUST_INFERENCE = (
    "ols.coefficients.*.robust_std_error|robust_p_value|robust_ci_low|robust_ci_high",
    "ols.coefficients.*.standardized_ci_low|standardized_ci_high",
    "ols.joint_tests.*.robust_f_statistic|robust_p_value",
)
HOLDOUT_RISK = ("risk.training_mse|holdout_mse|holdout_r_squared|cv_mse|loocv_mse", "risk.holdout.squared|absolute")

FORMAT_1 = (
    Estimates(POINT_ESTIMATES, needs_residuals=False),
    Estimates(RESIDUAL_STATISTICS),
    Estimates(ROBUST_INFERENCE, method=("ols.robust.kind|df|clusters|second_clusters|lags|has_gaps",)),
    Estimates(HOLDOUT_RISK, method=("risk.split",)),
    Estimates(("ridge.coefficients|mse|penalty|structural_risk|effective_df",), method=("ridge.lambda",)),
)
FORMAT_2 = (
    *FORMAT_1,
    Estimates(("anova.*.df|f|p_value", "contrasts.*.estimate|std_error", "means|pairs.*.*.estimate|std_error")),
    Estimates(("model.fixed_effects.*.effects",), needs_residuals=False),
    Estimates(("models.*.r_squared", "models.*.coefficients.*.estimate|std_error"), method=("model.formula",)),
)
FORMAT_3 = (
    *FORMAT_2,
    Estimates(("decomposition.change|unexplained", "decomposition.contributions.*.estimate|std_error")),
    Estimates(("treatment_effect.estimate", "instruments.first_stages.*.coefficients.*.estimate")),
    Estimates(("scenarios.*.estimate|std_error|total",)),
    Estimates(("ols.coefficients.*.robust_df",), method=("ols.robust.method|lags|time_blocks",)),
)
ESTIMATES = frozendict({1: FORMAT_1, 2: FORMAT_2, 3: FORMAT_3})

# Where the same bytes show that they were read differently.
READING = (
    "data.rows_read|rows_used|left_out",
    "data.columns.*.role|levels|distribution",
    "data.columns.*.reading.kind|missing|decimal|date_order|percent",
)


def list_estimate_patterns(version: int, differences: Collection[Difference], *, perfect_fit: bool) -> list[str]:
    """Return the patterns of the estimates that two releases with these `differences` computed by one method."""
    groups = (group for group in ESTIMATES[version] if not (perfect_fit and group.needs_residuals))
    return [*group.patterns for group in groups if not any(diff.matches_path(group.method) for diff in differences)]
