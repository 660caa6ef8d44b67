"""Selectors for the table of contents, and for the notes under tables and figures."""

import math

from leastwise.report.figures.chart import Chart
from leastwise.report.message import Message, select_all, select_first
from leastwise.report.view import View
from leastwise.results.data import ColumnSummary
from leastwise.results.estimator import Capability

REQUIRED_CAPABILITIES = frozendict(
    diagnostics=Capability.INFERENCE, influence=Capability.LEVERAGE, appendix=Capability.INFERENCE
)


def select_sections(view: View) -> dict[str, str]:
    """Return the title key of each section, by anchor: those that are chosen, have content and suit the estimator."""
    results, settings = view.results, view.settings
    has_changes = results.changes or results.departures
    contents = {
        "summary": True,
        "notes": settings.notes,
        "caveats": settings.edition == "brief",
        "changes": has_changes or results.gates,
        "data": True,
        "design": results.study_designs or results.treatment_effect,
        "drivers": results.importance or results.decomposition or results.scenarios,
        "coefficients": True,
        "models": results.models,
        "suggestion": results.search,
        "risk": True,
        "forecast": results.forecast,
        "solvers": results.solvers,
        **dict.fromkeys(("diagnostics", "influence", "methods", "provenance"), True),
        "sign-off": settings.sign_off,
        "glossary": settings.edition == "brief",  # The full edition has it among the methods.
        "appendix": view.has_appendix,
    }
    unsupported = {name for name, capability in REQUIRED_CAPABILITIES.items() if capability not in results.capabilities}
    names = settings.select_sections(name for name in contents if contents[name] and name not in unsupported)
    return {name: "gates" if name == "changes" and not has_changes else name for name in names}


def select_column_values(column: ColumnSummary) -> Message | None:
    """Return the summary of the values of `column`: its most frequent levels, or its range."""
    range_key = "date_range" if column.reading.kind == "date" else "numeric_range"
    conditions = {"frequent_levels": column.levels, range_key: column.distribution}
    return select_first("tables", conditions, levels=column.levels, distribution=column.distribution)


def select_coefficient_footnotes(view: View) -> list[Message]:
    """Return the notes under the coefficient table."""
    ols = view.results.ols
    has_undefined_error = not all(math.isfinite(term.robust_std_error) for term in ols.coefficients.values())
    effect = "within_standardized_effect" if view.results.absorbed else "standardized_effect"
    return select_all("tables", {effect: True, "undefined_robust_error": has_undefined_error and not ols.perfect_fit})


def select_fit_caption(view: View) -> Message | None:
    """Return the caption of the fit statistics, which names the baseline of R² and F."""
    conditions = {"within_fit": view.results.absorbed, "centered_fit": view.results.model.design.intercept}
    return select_first("tables", conditions | {"uncentered_fit": True})


def select_figure_notes(view: View, chart: Chart) -> list[Message]:
    """Return the notes on sampling and density that end the caption of `chart`."""
    cloud = chart.scatter_data
    density = "density_with_trend" if cloud and cloud.trend else "density"
    notes = {"sampled_points": cloud.sampled, density: cloud.counts is not None} if cloud else {}
    return select_all("tables", notes | {"sampled_learning_curve": chart.kind == "learning_curve" and view.is_sampled})
