"""Absorbed effects against the dummy-variable fit of statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.model_selection import train_test_split

from commands import invoke_cli
from leastwise import InputError, analyze, predict
from leastwise.covariance import cluster_sums
from leastwise.data.sources import parts
from leastwise.estimators import absorbed_effects
from leastwise.sample import model_matrix
from leastwise.sample.absorbed import equations
from report.reports import extract_text, render_html

SLOPES = ["x", "z"]


@pytest.fixture
def make_shop_panel(make_panel):
    """A factory of unbalanced, heteroskedastic panels with weights w, a predictor z near 1e6 and two more factors.

    team is crossed with shop and week, and shop is nested in area.
    """

    def make_table(seed, row_count=400, shop_count=25, week_count=8):
        rng = np.random.default_rng(seed)
        options = {"unit_sd": 1, "period_sd": 1, "slope": 2, "confounding": 3, "index_columns": ("shop", "week")}
        table = make_panel(rng, shop_count, week_count, row_count=row_count, **options)
        teams, z = rng.integers(4, size=row_count), rng.normal(size=row_count)
        table["y"] += teams - z + 3**0.5 * (table.x > 0) * rng.normal(size=row_count)
        areas, weights = table.shop.str[1:].astype(int) // 3, rng.uniform(1, 4, row_count)
        return table.assign(team=[f"t{team}" for team in teams], area=areas, z=1e6 + z, w=weights)

    return make_table


def fit_dummy_model(table, factors, weights=None, **options):
    formula = "y ~ x + I(z - 1e6) + " + " + ".join(f"C({factor})" for factor in factors)
    return smf.wls(formula, table, weights=table[weights] if weights else 1.0).fit(**options)


def get_slopes(results, field):
    return [getattr(results.ols.coefficients[name], field) for name in SLOPES]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("factors", [["shop"], ["shop", "week"], ["week", "team", "shop"]])
@pytest.mark.parametrize("small_blocks", [False, True])
def test_absorbed_fit_matches_dummy_variable_fit(
    factors, weights, small_blocks, monkeypatch, tmp_path, analyze_quickly, make_shop_panel
):
    table = make_shop_panel(len(factors))
    table.to_csv(tmp_path / "panel.csv", index=False)
    if small_blocks:
        monkeypatch.setattr(parts, "TEXT_BYTES", 4000)
        monkeypatch.setattr(model_matrix, "BATCH_ROWS", (17, 17))
    results = analyze_quickly(
        tmp_path / "panel.csv", formula=f"y ~ x + z | {' + '.join(factors)}", weights=weights, errors="hc3"
    ).results
    classical, robust = (
        fit_dummy_model(table, factors, weights),
        fit_dummy_model(table, factors, weights, cov_type="HC3"),
    )
    assert list(results.ols.coefficients) == SLOPES
    assert get_slopes(results, "estimate") == pytest.approx(classical.params[-2:].tolist(), rel=1e-9)
    assert get_slopes(results, "std_error") == pytest.approx(classical.bse[-2:].tolist(), rel=1e-9)
    assert get_slopes(results, "robust_std_error") == pytest.approx(robust.bse[-2:].tolist(), rel=1e-8)
    ols, w = results.ols, table[weights] if weights else np.ones(len(table))
    assert (ols.df_residual, ols.r_squared, ols.adj_r_squared, ols.log_likelihood) == pytest.approx(
        (classical.df_resid, classical.rsquared, classical.rsquared_adj, classical.llf)
    )
    effects_only = smf.wls("y ~ " + " + ".join(f"C({factor})" for factor in factors), table, weights=w).fit()
    assert ols.within_r_squared == pytest.approx(1 - classical.ssr / effects_only.ssr)

    training, holdout = train_test_split(table.assign(weight=w), test_size=0.3, random_state=42)
    residuals, deviations = (
        holdout.y - fit_dummy_model(training, factors, weights).predict(holdout),
        holdout.y - np.average(training.y, weights=training.weight),
    )
    assert results.risk.holdout_mse == pytest.approx(np.average(residuals**2, weights=holdout.weight))
    assert results.risk.holdout.absolute == pytest.approx(np.average(residuals.abs(), weights=holdout.weight))
    assert results.risk.mean_only.holdout_mse == pytest.approx(np.average(deviations**2, weights=holdout.weight))


@pytest.mark.parametrize("shape", [(400, 25, 8), (600, 280, 40)])
def test_conjugate_gradients_match_direct_solver(shape, monkeypatch, analyze_quickly, make_shop_panel):
    table, formula = make_shop_panel(5, *shape), "y ~ x + z | shop + week + area"
    direct = analyze_quickly(table, formula=formula).results
    monkeypatch.setattr(equations, "MAX_DENSE_LEVELS", 0)
    iterated = analyze_quickly(table, formula=formula).results
    assert (direct.absorbed.exact_leverage, iterated.absorbed.exact_leverage) == (True, False)
    for field in ("estimate", "std_error"):
        assert get_slopes(iterated, field) == pytest.approx(get_slopes(direct, field), rel=1e-9)
    assert iterated.risk.holdout_mse == pytest.approx(direct.risk.holdout_mse, rel=1e-8)


@pytest.mark.parametrize("budget", [2**25, 200])
@pytest.mark.parametrize(("clusters", "parameters"), [(["shop"], 2 + 8), (["area"], 2 + 8), (["shop", "week"], 2 + 1)])
def test_cluster_correction_excludes_nested_effects(
    clusters, parameters, budget, monkeypatch, analyze_quickly, make_shop_panel
):
    monkeypatch.setattr(cluster_sums, "CLUSTER_SUM_BYTES", budget)
    table = make_shop_panel(7)
    results = analyze_quickly(table, formula="y ~ x + z | shop + week", cluster=clusters, errors="cr1").results
    groups = np.column_stack([pd.factorize(table[column])[0] for column in clusters]).squeeze()
    oracle = fit_dummy_model(
        table, ["shop", "week"], cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False}
    )
    count = min(table[column].nunique() for column in clusters)
    factor = count / (count - 1) * (len(table) - 1) / (len(table) - parameters)
    assert get_slopes(results, "robust_std_error") == pytest.approx((np.diag(oracle.cov_params())[-2:] * factor) ** 0.5)
    assert results.ols.robust.df == count - 1


def test_singletons_are_reported_and_preserve_std_errors(analyze_quickly, make_shop_panel):
    table = make_shop_panel(8)
    extended = pd.concat([table, table[:2].assign(shop=["lone", "pair"]), table[2:3].assign(shop="pair", week=99)])
    with_singletons, baseline = (
        analyze_quickly(rows, formula="y ~ x + z | shop + week", cluster="shop") for rows in (extended, table)
    )
    assert get_slopes(with_singletons.results, "robust_std_error") == pytest.approx(
        get_slopes(baseline.results, "robust_std_error")
    )
    assert with_singletons.results.absorbed.singleton_rows == 3
    assert "Levels of shop with one row: lone." in extract_text(render_html(with_singletons))


@pytest.mark.parametrize("dense", [1000, 0])
def test_disconnected_groups_and_absorbed_predictors_are_reported(dense, monkeypatch, analyze_quickly, make_shop_panel):
    monkeypatch.setattr(equations, "MAX_DENSE_LEVELS", dense)
    table = make_shop_panel(9).assign(week=lambda t: t.week + 10 * (t.area > 3), age=lambda t: 1e3 * t.area - t.week)
    analysis = analyze_quickly(table, formula="y ~ x + z + age | shop + week")
    absorbed = analysis.results.absorbed
    rank = np.linalg.matrix_rank(pd.get_dummies(table[["shop", "week"]].astype(str), dtype=float))
    assert (absorbed.connected_groups, absorbed.terms, absorbed.parameters) == (2, ("age",), rank)
    assert "fall into 2 groups" in extract_text(render_html(analysis))
    scored = analysis.predict(table[table.area == 0][:3].assign(shop=["s0", "s0", "new"], week=[1, 11, 1], age=-1))
    assert scored.reason.fillna("").tolist() == ["", "unconnected levels", "unseen level: shop"]
    assert not scored.extrapolation[:1].any()
    with pytest.raises(InputError, match="'age' does not vary"):
        analyze(table, formula="y ~ age | shop + week")


def test_stored_run_supports_predict_and_verify(tmp_path, monkeypatch, analyze_quickly, make_shop_panel):
    table = make_shop_panel(10)
    table.to_csv(tmp_path / "panel.csv", index=False)
    flags = ["--formula", "y ~ x + z | shop", "--format", "json", "--archive", tmp_path]
    assert invoke_cli("run", tmp_path / "panel.csv", *flags).returncode == 0
    run, oracle = (
        tmp_path / "panel" / "latest",
        fit_dummy_model(table, ["shop"]).get_prediction(table, weights=1).summary_frame(),
    )
    scored = predict(run, table, intervals="classical")
    assert scored[["prediction", "ci_low", "pi_high"]].to_numpy() == pytest.approx(
        oracle[["mean", "mean_ci_lower", "obs_ci_upper"]].to_numpy(), rel=1e-9
    )
    assert invoke_cli("verify", run, "--data", tmp_path / "panel.csv").returncode == 0

    pd.concat([table, make_shop_panel(10, 500)[400:]]).to_csv(tmp_path / "panel.csv", index=False)
    assert "100 new" in invoke_cli("run", tmp_path / "panel.csv", *flags).stdout
    monkeypatch.setattr(absorbed_effects, "MAX_COLUMN_EFFECTS", 0)
    without_column_effects = analyze_quickly(table, formula="y ~ x + z | shop").predict(table)
    assert without_column_effects.prediction.tolist() == pytest.approx(scored.prediction.tolist(), rel=1e-12)


def test_ridge_penalizes_only_slopes(analyze_quickly, make_shop_panel):
    table = make_shop_panel(11)
    analysis = analyze_quickly(table, formula="y ~ x + z | shop", ridge_lambda=0.5)
    near_zero = table.assign(z=table.z - 1e6)[[*SLOPES, "y"]]
    within = near_zero - near_zero.groupby(table.shop).transform("mean")
    x, penalty = within[SLOPES].to_numpy(), np.diag(0.5 * len(table) * within[SLOPES].var(ddof=0))
    expected = np.linalg.solve(x.T @ x + penalty, x.T @ within.y)
    assert list(analysis.results.ridge.coefficients.values()) == pytest.approx(expected)
    assert analysis.predict(table, model="ridge").prediction.tolist() == pytest.approx(
        (table.y - within.y + x @ expected).tolist(), rel=1e-9
    )


def test_model_comparison_f_test_for_absorbed_effects(analyze_quickly, make_shop_panel):
    table = make_shop_panel(12)
    (comparison,) = analyze_quickly(table, formula="y ~ x + z | shop", versus="y ~ x + z").results.models.values()
    expected = fit_dummy_model(table, ["shop"]).compare_f_test(smf.ols("y ~ x + I(z - 1e6)", table).fit())
    assert (comparison.nesting, comparison.nested_f, comparison.nested_df) == (
        "smaller",
        pytest.approx(expected[0]),
        expected[2],
    )


def test_too_many_dummies_error_suggests_absorbing_formula(make_shop_panel):
    with pytest.raises(InputError, match=r"--formula 'y ~ x \| shop'"):
        analyze(make_shop_panel(13, 12_000, 3_000), formula="y ~ x + shop")


def test_absorbed_time_splits_randomly_and_absorbed_focus_is_uninterpretable(analyze_quickly, make_shop_panel):
    table = make_shop_panel(14).drop_duplicates(["shop", "week"])
    analysis = analyze_quickly(table, formula="y ~ x + area | shop + week", time="week", focus="area")
    assert (analysis.results.risk.split.kind, analysis.results.summary.interpret.answer) == ("random", "no")
    assert "area has no estimate" in extract_text(render_html(analysis))


def test_absorbed_target_is_rejected(make_shop_panel):
    with pytest.raises(InputError, match="'area' does not vary within shop"):
        analyze(make_shop_panel(15), formula="area ~ x | shop")
