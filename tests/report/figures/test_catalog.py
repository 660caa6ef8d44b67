import numpy as np
import pytest

import leastwise
from leastwise.report.document import build_figures
from report.reports import analyze_penguins, make_table


def get_charts(analysis):
    return build_figures(analysis.results, analysis.plot_data, analysis.settings)


def test_list_figures_kinds_and_axis_labels():
    charts = get_charts(analyze_penguins())
    assert {chart.kind for chart in charts} == {
        "suggested_effect",
        *(
            "observed",
            "effects",
            "importance",
            "coefficients",
            "learning_curve",
            "coverage",
            "ridge_path",
            "ridge_risks",
            "accuracy",
            "descent",
            "rates",
        ),
        *("residuals", "scale_location", "quantiles", "partial", "leverage"),
    }
    assert all(chart.x.label and (chart.y.label or chart.y.categories) for chart in charts)


def test_list_figures_with_one_predictor_and_no_holdout():
    kinds = [chart.kind for chart in get_charts(leastwise.analyze(make_table(), formula="y ~ x", test_size=0))]
    assert kinds[:2] == ["fitted_line", "observed"] and "learning_curve" not in kinds


def test_cooks_contours_match_max_cooks_distance():
    chart = next(chart for chart in get_charts(analyze_penguins()) if chart.kind == "leverage")
    mark, contour = chart.scatter_data.marks[0], chart.layers[-1]
    upper = slice(len(contour.x) // 2)
    on_contour = np.interp(mark.x, contour.x[upper], contour.y[upper])
    distance = float(contour.label.split()[-1]) * (mark.y / on_contour) ** 2
    assert distance == pytest.approx(analyze_penguins().results.influence.max_cooks_distance, rel=1e-3)


def test_descent_contours_have_constant_risk():
    descent = analyze_penguins().plot_data.solvers.path
    contour = next(chart for chart in get_charts(analyze_penguins()) if chart.kind == "descent").layers[3]
    offsets = np.column_stack([contour.x, contour.y]) - descent.optimum
    risks = np.einsum("ij,jk,ik->i", offsets, descent.curvature, offsets)
    assert risks == pytest.approx(risks[0]) and risks[0] > 0
