"""Checks on a model with absorbed effects agree with those on the equivalent dummy-variable model."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def make_shop_panel(make_panel):
    """A factory of panels with slope 1, shop effects that confound x, a noise column z and no period column."""

    def make_table(seed, shop_count=60, week_count=8, singleton_count=0):
        rng = np.random.default_rng(seed)
        options = {"unit_sd": 2, "slope": 1, "confounding": 3, "index_columns": ("shop", "week")}
        table = make_panel(rng, shop_count, week_count, **options)
        if singleton_count:
            singletons = make_panel(rng, singleton_count, 1, **options)
            table = pd.concat([table, singletons.assign(shop="single " + singletons.shop)], ignore_index=True)
        return table.drop(columns="week").assign(z=rng.normal(size=len(table)))

    return make_table


@pytest.fixture
def run_checks(analyze_quickly):
    """A function that returns the checks of `formula` on `table`."""
    return lambda table, formula, **settings: analyze_quickly(table, formula=formula, **settings).results.checks


def test_curvature_size_matches_dummy_model_and_remedy_keeps_absorbed_effects(make_shop_panel, run_checks):
    table = make_shop_panel(0).assign(y=lambda df: df.y + 0.15 * df.x**2)
    absorbed, dummies = (
        run_checks(table, formula)["curvature"] for formula in ("y ~ x + z | shop", "y ~ x + z + shop")
    )
    assert (absorbed.status, absorbed.subjects) == ("problem", ("x",))
    assert absorbed.size == pytest.approx(dummies.size, rel=0.15)
    assert absorbed.next_step.endswith("| shop'")


@pytest.mark.parametrize(("week_count", "singleton_count"), [(2, 0), (8, 0), (8, 300)])
def test_short_groups_and_singletons_pass_checks(week_count, singleton_count, make_shop_panel, run_checks):
    checks = run_checks(make_shop_panel(1, 150, week_count, singleton_count), "y ~ x + z | shop")
    names = ("curvature", "breusch_pagan", "shapiro", "durbin_watson", "sample_size", "duplicates", "collinearity")
    assert [name for name in names if checks[name].status != "ok"] == []
    assert checks["influence"].finding in ("stable", "borderline")


def test_absorbed_focus_is_not_interpretable(analyze_quickly, make_shop_panel):
    table = make_shop_panel(0).assign(size=lambda df: df.groupby("shop").z.transform("mean"))
    summary = analyze_quickly(table, formula="y ~ x + size | shop", focus="x,size").results.summary
    assert (summary.interpret.answer, summary.interpret.checks[0]) == ("no", "collinearity")


def test_period_shocks_in_short_panel_downgrade_verdict(analyze_quickly, make_shop_panel):
    table = make_shop_panel(5, week_count=4).assign(week=lambda df: df.index % 4)
    results = analyze_quickly(
        table.assign(y=table.y + table.week % 2), formula="y ~ x | shop", time="week", cluster="shop"
    ).results
    assert results.checks["groups"].next_step.endswith("| shop + week'")
    assert results.summary.interpret.answer == "with_care"


def test_influence_refit_uses_scale_of_weighted_fit(analyze_quickly, make_shop_panel):
    table = make_shop_panel(2).assign(w=1e6)
    results = analyze_quickly(table, formula="y ~ x | shop", weights="w").results
    refit = results.influence.refit
    assert (refit.residual_sd, refit.r_squared) == pytest.approx(
        (results.residual_sd, results.ols.within_r_squared), rel=0.05
    )


def test_serial_correlation_within_absorbed_units_suggests_clustering(make_shop_panel, run_checks):
    table, steps = make_shop_panel(6, week_count=20), np.random.default_rng(6).normal(size=(2, 60, 20))
    table["x"], table["y"] = steps.cumsum(axis=2).reshape(2, -1)
    check = run_checks(table.sample(frac=1, random_state=0), "y ~ x | shop", errors="hc3")["groups"]
    assert (check.status, check.finding, check.next_step) == ("problem", "within_absorbed", "--errors= --cluster shop")


def test_influence_check_detects_high_leverage_row(make_shop_panel, run_checks):
    table = make_shop_panel(2)
    table.loc[5, "x"] += 25
    check = run_checks(table, "y ~ x + z | shop")["influence"]
    assert (check.status, check.rows, check.subjects[0]) == ("problem", (6,), "x")


@pytest.mark.parametrize(("errors", "expected"), [("cr1", "cr1_wide"), (None, "enough")])
def test_dummies_nested_in_clusters_widen_only_cr1(errors, expected, make_shop_panel, run_checks):
    check = run_checks(make_shop_panel(3, week_count=2), "y ~ x + z + shop", cluster="shop", errors=errors)["clusters"]
    assert check.finding == expected


def test_cr1_with_few_treated_clusters_is_a_problem(make_shop_panel, run_checks):
    table = make_shop_panel(4).assign(treated=lambda df: 1 * df.shop.isin(df.shop.unique()[:3]))
    check = run_checks(table, "y ~ x + treated", cluster="shop", errors="cr1")["clusters"]
    assert (check.status, check.finding, check.subjects) == ("problem", "cr1_narrow", ("treated",))


@pytest.mark.parametrize("formula", ["y ~ x + treated", "y ~ x + treated | shop"])
def test_single_treated_cluster_is_reported(formula, make_shop_panel, run_checks):
    table = make_shop_panel(4).assign(treated=lambda df: 1 * df.index.isin([4, 5, 6, 7]))
    check = run_checks(table, formula, cluster="shop", focus="treated")["clusters"]
    assert (check.status, check.finding, check.subjects) == ("problem", "one_cluster", ("treated",))
