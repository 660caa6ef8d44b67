"""Checks for the problems that remain after absorbing fixed effects, and their effect on significance."""

import numpy as np
import pandas as pd
import pytest

from leastwise import InputError

TWO_WAY_FORMULA = "y ~ x | firm + month"


@pytest.fixture
def analyze_panel(analyze_quickly):
    """A function that returns the analysis of `formula` on `table`, with HTML output."""
    return lambda table, formula=TWO_WAY_FORMULA, **settings: analyze_quickly(
        table, formula=formula, format="html", **settings
    )


def has_significant_effect(analysis):
    """Return whether the summary of `analysis` reports any effect as significant."""
    return any(effect.significant for effect in analysis.results.summary.effects)


@pytest.mark.parametrize("settings", [{}, {"time": "month"}])
def test_size_and_power_with_serial_correlation_and_few_units(settings, make_panel, analyze_panel):
    def count_significant(slope, run_count):
        tables = (make_panel(seed, 10, 30, autocorrelation=0.8, slope=slope) for seed in range(run_count))
        return sum(has_significant_effect(analyze_panel(table, **settings)) for table in tables)

    assert count_significant(0, 40) <= 4
    assert count_significant(0.5, 10) >= 8


@pytest.mark.parametrize("order", ["firm", "month"])
def test_serial_correlation_downgrades_verdict_and_suggests_clustering(order, make_panel, analyze_panel):
    analysis = analyze_panel(make_panel(1, 12, 30, autocorrelation=0.8).sort_values(order, kind="stable"), errors="hc3")
    check = analysis.results.checks["groups"]
    assert (check.status, check.finding, check.next_step) == ("problem", "lasting", "--errors= --cluster firm")
    assert analysis.results.summary.interpret.answer != "yes"
    assert b"Within each firm, neighbouring residuals" in analysis.render()[0]["report.html"]


@pytest.mark.parametrize("order", [["firm", "month"], ["firm", "y"], ["y"]])
def test_independent_errors_are_not_flagged_in_any_row_order(order, make_panel, analyze_panel):
    for seed in range(8):
        table = make_panel(seed, 30, 5, slope=1).sort_values(order)
        check = analyze_panel(table, errors="hc3").results.checks.get("groups")
        assert not check or check.finding != "lasting"


def test_ten_absorbed_units_are_clustered_and_detect_true_effect(make_panel, analyze_panel):
    table = make_panel(2, 10, 30, autocorrelation=0.5, slope=1)
    analysis = analyze_panel(table, time="month")
    assert (analysis.results.ols.robust.kind, analysis.results.ols.robust.df) == ("cluster", 9)
    assert has_significant_effect(analysis)


def test_single_treated_unit_is_not_significant_by_default(make_panel, analyze_panel):
    table = make_panel(5, 30, 8).assign(
        x=lambda df: 1 * ((df.firm == "f0") & (df.month > 3)), y=lambda df: df.y + 9 * df.x
    )
    analysis = analyze_panel(table)
    assert (analysis.results.checks["clusters"].finding, has_significant_effect(analysis)) == ("one_cluster", False)
    assert "An effect of x rests on a single cluster" in " ".join(repr(analysis).split())
    assert b"One alone decides an estimate for x" in analysis.render()[0]["report.html"]


@pytest.mark.parametrize(("month_count", "status"), [(5, "problem"), (30, "note"), (120, "ok")])
def test_lagged_target_check_estimates_nickell_bias(month_count, status, make_panel, analyze_panel):
    analysis = analyze_panel(make_panel(6, 24_000 // month_count, month_count), "y ~ lag(y) | firm", time="month")
    check, (term,) = analysis.results.checks["lagged_target"], analysis.results.ols.coefficients.values()
    assert check.status == status
    assert term.estimate == pytest.approx(-check.size, abs=0.02)
    assert status != "problem" or not has_significant_effect(analysis)
    assert b"Nickell" in analysis.render()[0]["report.html"]


def test_lagged_target_check_is_skipped_without_unit_effects(make_panel, analyze_panel):
    assert "lagged_target" not in analyze_panel(make_panel(6, 50, 5), "y ~ lag(y)", time="month").results.checks


def test_absorbed_interaction_can_be_panel_unit(make_panel, analyze_panel):
    table = make_panel(7, 48, 20).assign(store=lambda df: df.index // 160, product=lambda df: df.index // 20 % 8)
    analysis = analyze_panel(table.drop(columns="firm"), "y ~ x | store^product", time="month")
    assert analysis.results.ols.robust.clusters == 48
    assert "follow each store × product over time" in " ".join(repr(analysis).split())
    with pytest.raises(InputError, match=r"interaction\(store, product\)"):
        analyze_panel(table, cluster="store^product")


def test_explicit_hc3_skips_cluster_check_with_two_periods(make_panel, analyze_panel):
    table = make_panel(8, 200, 2).drop(columns="firm").assign(x=lambda df: 1 * (df.x > 0), later=lambda df: df.month)
    by_period = analyze_panel(table, "y ~ x * later", time="month").results
    assert np.isnan(by_period.ols.coefficients["x"].robust_std_error)  # The score sum is exactly 0.
    assert "clusters" not in analyze_panel(table, "y ~ x * later", time="month", errors="hc3").results.checks


def test_degrees_of_freedom_follow_weights(make_panel, analyze_panel):
    table = make_panel(9, 60, 6).assign(size=lambda df: np.where(df.firm.isin(["f0", "f1", "f2"]), 1000, 1))
    check = analyze_panel(table, "y ~ x", cluster="firm", weights="size").results.checks["clusters"]
    assert (check.finding, check.size) == ("few_clusters", pytest.approx(3 - 1, abs=0.2))


def test_effects_are_ranked_within_largest_connected_group(make_panel, analyze_panel):
    first, second = (
        make_panel(10, 20, 6),
        make_panel(11, 8, 6).assign(firm=lambda df: "g" + df.firm, y=lambda df: df.y + 50),
    )
    analysis = analyze_panel(pd.concat([first, second.assign(month=second.month + 6)], ignore_index=True))
    firm_effects = analysis.results.absorbed.factors[0]
    assert all(effect.level.startswith("f") for effect in (*firm_effects.highest, *firm_effects.lowest))


def test_two_treated_units_with_serial_correlation_have_few_degrees_of_freedom(make_panel, analyze_panel):
    table = make_panel(13, 30, 12, autocorrelation=0.8).assign(
        x=lambda df: 1 * (df.firm.isin(["f0", "f1"]) & (df.month > 5))
    )
    assert analyze_panel(table).results.ols.coefficients["x"].robust_df < 1.2


def test_five_balanced_units_detect_true_effect(make_panel, analyze_panel):
    assert has_significant_effect(analyze_panel(make_panel(14, 5, 100, slope=1), "y ~ x | firm", time="month"))


def test_cross_section_with_dominant_region_detects_true_effect(make_panel, analyze_panel):
    table = make_panel(15, 40, 30).assign(region=lambda df: np.maximum(df.index // 30, 33), y=lambda df: df.x + df.y)
    table["treated"] = (table.region == 33) * np.random.default_rng(1).integers(2, size=len(table))
    analysis = analyze_panel(table.drop(columns=["firm", "month"]), "y ~ x + treated | region")
    assert has_significant_effect(analysis) and analysis.results.checks["clusters"].subjects == ("treated",)


def test_sorting_by_nonlinear_predictor_is_not_serial_correlation(make_panel, analyze_panel):
    table = make_panel(16, 6, 100).assign(y=lambda df: df.x**2 + df.y).sort_values("x").drop(columns="month")
    check = analyze_panel(table, "y ~ x | firm", errors="hc3").results.checks.get("groups")
    assert not check or check.finding != "lasting"


def test_precomputed_lag_column_is_detected(make_panel, analyze_panel):
    table = make_panel(17, 100, 5, autocorrelation=0.8).assign(before=lambda df: df.groupby("firm").y.shift())
    check = analyze_panel(table, "y ~ x + before | firm", time="month").results.checks["lagged_target"]
    assert (check.finding, check.subjects) == ("short_panel", ("before",))


def test_many_units_treated_in_one_period_detect_true_effect(make_panel, analyze_panel):
    table = make_panel(18, 60, 2).assign(
        x=lambda df: 1 * ((df.index < 60) & (df.month == 1)), y=lambda df: df.y + 2 * df.x
    )
    assert has_significant_effect(analyze_panel(table))
