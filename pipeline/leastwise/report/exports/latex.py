"""coefficients.tex: the regression table of a paper, with a column for each model or for each target."""

from collections.abc import Iterable
from typing import Any

from leastwise.report.contents import WriterContext
from leastwise.report.document import load_macros, render_template
from leastwise.report.exports.latex_text import escape_latex
from leastwise.report.regression_table import RegressionTable, TableLabels
from leastwise.report.tables import measure_text
from leastwise.report.target_comparison import TargetComparison
from leastwise.report.view import View
from leastwise.results.results import Results
from leastwise.settings import Settings

STAR_LEVELS = (0.05, 0.01, 0.001)
MAX_NAME_WIDTH = 32  # characters, beyond which the term column wraps


def _format_stars(p_value: float) -> str:
    stars = "*" * sum(p_value < level for level in STAR_LEVELS)
    return stars and f"$^{{{stars}}}$"


def _has_wide_name(names: Iterable[str]) -> bool:
    return any(measure_text(name) > MAX_NAME_WIDTH for name in names)


def render_latex_table(contents: WriterContext) -> bytes:
    """Return the content of coefficients.tex. An estimator without inference has no rows of coefficients."""
    results, view = contents.results, View(contents.results, contents.settings)
    table = RegressionTable.from_results(results, list(results.ols.coefficients) if view.has_inference else [])
    is_transformed = table.has_mixed_responses or not view.is_target_column
    has_rmse_note = table.comparisons and results.risk.split.holdout_rows and is_transformed
    return _render_table(table, results, contents.settings, has_rmse_note=has_rmse_note, comparison=None)


def render_targets_latex(comparison: TargetComparison, settings: Settings) -> bytes:
    """Return the coefficients.tex of a whole run, with a column for each target of `comparison`."""
    table = RegressionTable.from_targets(comparison.reports)
    scopes = [load_macros("sentences/targets.html", results, settings).scope() for results in comparison.reports]
    values = {"has_rmse_note": False, "comparison": comparison, "scopes": [escape_latex(s.striptags()) for s in scopes]}
    return _render_table(table, comparison.reports[0], settings, **values)


def _render_table(table: RegressionTable, results: Results, settings: Settings, **values: Any) -> bytes:
    values |= {"table": table, "medium": "latex", "labels": TableLabels.from_table(table, settings)}
    values |= {"tex": escape_latex, "format_stars": _format_stars, "has_wide_name": _has_wide_name}
    return render_template("coefficients.tex", results, settings, **values).encode()
