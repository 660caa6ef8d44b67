"""A seeded subset of benchmarks/calibration.py, and the findings of each check."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from calibration import CHECK_BY_FAULT, compute_statuses, make_fault_case, make_linear_table, make_null_case


@pytest.fixture
def analyze_fault(analyze_quickly):
    """A function that returns the results for a table with the injected fault `kind`."""

    def compute_results(kind):
        table, settings = make_fault_case(kind, np.random.default_rng(1))
        return analyze_quickly(table, target="y", **settings).results

    return compute_results


@pytest.mark.parametrize(("kind", "check"), CHECK_BY_FAULT.items())
def test_injected_fault_is_flagged(kind, check):
    assert {compute_statuses(make_fault_case, kind, 300, seed)[check] for seed in range(2)} <= {"note", "problem"}


def test_false_positive_rate_on_well_specified_data():
    reports = [
        compute_statuses(make_null_case, "normal errors", row_count, seed)
        for row_count in (30, 300)
        for seed in range(30)
    ]
    assert sum("problem" in report.values() for report in reports) <= 0.05 * len(reports)


def test_significant_but_negligible_deviation_is_ok(analyze_quickly):
    table, _ = make_null_case("t(30) errors", np.random.default_rng(0), 100_000)
    results = analyze_quickly(table.assign(y=table.y + 0.03 * table.x0**2), target="y").results
    assert max(results.checks[name].p_value for name in ("shapiro", "curvature")) < 1e-10
    assert {check.status for check in results.checks.values()} == {"ok"}
    assert (results.summary.predict.answer, results.summary.interpret.answer) == ("yes", "yes")


def test_checks_identify_faulty_columns_and_rows(analyze_fault):
    assert analyze_fault("curve").checks["curvature"].subjects == ("x1",)
    assert set(analyze_fault("collinearity").checks["collinearity"].subjects) == {"x0", "x3"}
    assert analyze_fault("leakage").checks["leakage"].subjects == ("x3",)
    assert analyze_fault("outlier").checks["outliers"].rows == (8,)


def test_autocorrelation_in_file_order_is_note(analyze_quickly):
    table, _ = make_fault_case("random walk", np.random.default_rng(0))
    check = analyze_quickly(table.sort_values("t").drop(columns="t"), target="y").results.checks["durbin_watson"]
    assert (check.status, check.finding, check.next_step) == ("note", "in_file_order", None)


def test_random_walks_are_significant_only_where_differences_agree(analyze_quickly):
    x, y = np.random.default_rng(0).normal(size=(2, 200)).cumsum(axis=1)
    table = pd.DataFrame({"t": np.arange(200), "x": x, "y": y})
    spurious, related = (
        analyze_quickly(table.assign(y=y + slope * x), formula="y ~ x", time="t").results.summary for slope in (0, 3)
    )
    assert (spurious.errors_trusted, spurious.interpret.answer) == (False, "no")
    assert (spurious.effects[0].p_value < 0.05, spurious.effects[0].significant) == (True, False)
    assert (related.errors_trusted, related.effects[0].significant) == (True, True)


def test_strong_effect_is_trusted_without_panel_unit(analyze_quickly):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"day": np.arange(400) // 10, "x": rng.normal(size=400), "e": rng.normal(size=400)})
    analyses = (
        analyze_quickly(table.assign(y=slope * table.x + table.e), formula="y ~ x", time="day") for slope in (2, 0.3)
    )
    assert [analysis.results.summary.errors_trusted for analysis in analyses] == [True, False]


def test_predict_and_interpret_verdicts_are_independent(analyze_fault):
    collinear, noise = analyze_fault("collinearity").summary, analyze_fault("no signal").summary
    assert (collinear.predict.answer, collinear.interpret.answer) == ("yes", "with_care")
    assert (noise.predict.answer, noise.interpret.answer) == ("no", "yes")


def test_structural_collinearity_is_not_flagged(analyze_quickly):
    table, _ = make_linear_table(np.random.default_rng(0), 300)
    results = analyze_quickly(table.assign(x0=table.x0 + 50), formula="y ~ x0 * g + I(x0**2) + x1").results
    assert (results.vif["x0"] > 1000, results.checks["collinearity"].status) == (True, "ok")


def test_curvature_is_detected_in_small_sample_and_reset_matches_wald_test(analyze_quickly):
    table, _ = make_linear_table(np.random.default_rng(0), 30, 1)
    table["y"] += 2 * table.x0**2
    checks = analyze_quickly(table, formula="y ~ x0").results.checks
    oracle = smf.ols("y ~ x0 + I(x0**2) + I(x0**3)", table).fit(cov_type="HC3").f_test(np.eye(4)[2:])
    assert (checks["curvature"].status, checks["reset"].status) == ("problem", "problem")
    assert checks["reset"].facts["robust_p_value"] == pytest.approx(oracle.pvalue, rel=1e-8)


def test_curvature_remedy_offers_log_or_spline(analyze_quickly, analyze_fault):
    assert "log(x3)" in analyze_fault("log of a skewed predictor").checks["curvature"].next_step
    table, _ = make_linear_table(np.random.default_rng(0), 300)
    table["y"] += 3 * np.sin(2 * table.x0)
    check = analyze_quickly(table, formula="y ~ poly(x0, 2) + x1 + x2 + g").results.checks["curvature"]
    assert (check.status, check.subjects) == ("problem", ("x0",))
    assert "ns(x0, df=6)" in check.next_step


def test_two_treated_clusters_give_wide_interval_and_note(analyze_fault):
    results = analyze_fault("two treated clusters")
    check, treated = results.checks["clusters"], results.ols.coefficients["x3"]
    assert (check.status, check.finding, check.subjects) == ("note", "few_clusters", ("x3",))
    assert check.size == pytest.approx(treated.robust_df) and 1 < treated.robust_df < 1.2
    assert results.summary.errors_trusted and np.isfinite(treated.robust_ci_low)


def test_target_equal_to_column_sum_is_flagged_as_leakage(analyze_quickly):
    table, _ = make_linear_table(np.random.default_rng(0), 100)
    results = analyze_quickly(table.assign(y=(table.x0 + table.x1).round(2)), target="y").results
    assert (results.checks["leakage"].finding, results.summary.predict.answer) == ("formula", "with_care")


def test_slope_determined_by_one_row_is_not_interpretable(analyze_quickly):
    table, _ = make_linear_table(np.random.default_rng(0), 11)
    results = analyze_quickly(table.assign(x0=[8] * 10 + [19]), formula="y ~ x0").results
    assert (results.checks["influence"].status, results.summary.interpret.answer) == ("problem", "no")
