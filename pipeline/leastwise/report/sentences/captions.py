"""Selects the data-dependent sentences of figure captions, which templates/sentences/figures/ words."""

from leastwise.report.figures.chart import Chart, Curve
from leastwise.report.message import Message
from leastwise.report.numbers import is_finite
from leastwise.results.results import Results


def select_fit_error(results: Results) -> Message:
    """State the residual SD in `results`, or that the fit is exact."""
    return Message("figures/model.exact_fit" if results.ols.perfect_fit else "figures/model.residual_sd")


def select_coefficients_title(chart: Chart, term_count: int) -> Message:
    """State whether `chart` shows all `term_count` coefficients."""
    count = len(chart.subjects)
    return Message("figures/model.all_terms" if count == term_count else "figures/model.largest_terms", count=count)


def select_coefficients_guide(chart: Chart, results: Results) -> Message:
    """State the scale of `chart`, and its intervals if it draws any. Those of an exact fit have no width."""
    has_intervals = chart.interval_counts[0] and not results.ols.perfect_fit
    return Message("figures/model.standardized_intervals" if has_intervals else "figures/model.standardized_scale")


def select_coefficients_finding(chart: Chart, results: Results, significant_count: int) -> Message:
    """State that `significant_count` intervals of `chart` exclude zero, unless they are absent or untrusted."""
    if results.ols.perfect_fit:
        return Message("figures/model.exact_fit")
    if not results.summary.errors_trusted:
        return Message("figures/model.untrusted_intervals")
    return _select_significance(significant_count, len(chart.subjects))


def _select_significance(count: int, total: int) -> Message:
    if total != 1:
        return Message("figures/model.significant_intervals", count=count, total=total)
    return Message("figures/model.excludes_zero" if count else "figures/model.includes_zero")


def select_omitted_levels(chart: Chart, level_count: int) -> Message | None:
    """State how many levels `chart` shows, if fewer than `level_count`."""
    count = len(chart.y.categories or ())
    return (
        Message("figures/model.most_frequent_levels", count=count, total=level_count) if count < level_count else None
    )


def select_curvature(column: str, results: Results) -> Message:
    """State what the curvature check of `results` found for `column`."""
    check = results.checks["curvature"]
    if check.status == "not_checked":
        return Message("figures/residuals.curvature_not_checked")
    if column not in check.subjects or check.finding not in ("curved", "uncertain"):
        return Message("figures/residuals.no_curvature")
    return Message("figures/residuals.curved" if check.finding == "curved" else "figures/residuals.possibly_curved")


def select_ridge_path_title(chart: Chart, results: Results) -> Message:
    """State whether `chart` shows the path of every penalized coefficient in `results`."""
    count, total = len(chart.subjects), len(results.ridge.coefficients) - results.model.design.intercept
    return Message("figures/risk.all_paths" if count >= total else "figures/risk.largest_paths", count=count)


def select_ridge_cv_error(results: Results, is_ols_underdetermined: bool) -> Message:
    """State the cross-validated error of ridge, and that of OLS unless `is_ols_underdetermined` in the folds."""
    if is_ols_underdetermined:
        return Message("figures/risk.ridge_cv_error")
    return Message("figures/risk.both_cv_errors" if is_finite(results.ridge.cv_mse) else "figures/risk.no_cv_error")


def select_aggregation(chart: Chart, row_count: int) -> Message | None:
    """State that the points of the time series `chart` are means, if there are fewer than `row_count`."""
    curve = chart.layers[0]
    return Message("figures/series.aggregated") if isinstance(curve, Curve) and len(curve.x) < row_count else None
