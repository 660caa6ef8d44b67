"""CR2, against estimatr and against its definition in n × n matrices."""

import numpy as np
import pandas as pd
import pytest
from lxml import html
from numpy.testing import assert_allclose
from scipy import linalg, stats

from commands import invoke_cli
from leastwise.covariance import cluster_adjustment
from leastwise.sample import model_matrix
from tables import REFERENCE_DIRECTORY

ESTIMATR = pd.read_csv(REFERENCE_DIRECTORY / "estimatr_values.csv").groupby(["formula", "cluster"])


@pytest.fixture
def fit(analyze_quickly):
    """A function that returns the results of `formula` on `table`."""
    return lambda table, formula, **settings: analyze_quickly(table, formula=formula, format="json", **settings).results


def compute_dense_test(x, y, clusters, contrasts):
    """Return the CR2 covariance of `contrasts`, its Wishart degrees of freedom and the Hotelling test's p-value."""
    weights, count = contrasts @ np.linalg.pinv(x), len(contrasts)
    annihilator = np.eye(len(x)) - x @ np.linalg.pinv(x)
    projections = []
    for cluster in np.unique(clusters):
        rows = np.asarray(clusters == cluster)
        values, vectors = np.linalg.eigh(annihilator[np.ix_(rows, rows)])
        adjustment = vectors * np.where(values > 1e-9, values, np.inf) ** -0.5 @ vectors.T
        projections.append(weights[:, rows] @ adjustment @ annihilator[rows])
    scores = np.array(projections) @ np.asarray(y)
    covariance, estimates = scores.T @ scores, weights @ y
    normalized = linalg.inv(linalg.sqrtm(weights @ weights.T)) @ np.array(projections)
    products = np.einsum("gsn,htn->ghst", normalized, normalized)
    variance = np.einsum("ghst,ghts->", products, products) + np.einsum("ghss,ghtt->", products, products)
    df = count * (count + 1) / variance
    statistic = estimates @ np.linalg.solve(covariance, estimates) * (df - count + 1) / df / count
    return covariance, df, stats.f.sf(statistic, count, df - count + 1)


def make_trial(seed, cluster_count, mean_size=8):
    """Return unequal clusters, with an arm for each, a covariate and weights."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(cluster_count), rng.geometric(1 / mean_size, cluster_count))
    x, noise = rng.normal(size=(2, len(site)))
    y = x + noise + rng.normal(size=cluster_count)[site]
    table = pd.DataFrame({"site": site, "arm": np.array([*"abc"])[site % 3], "x": x, "y": y})
    return table.assign(w=rng.uniform(1, 5, len(site))).sample(frac=1, random_state=seed)


def get_inference(coefficient):
    """Return the robust standard error, degrees of freedom and p-value of `coefficient`."""
    return coefficient.robust_std_error, coefficient.robust_df, coefficient.robust_p_value


@pytest.mark.parametrize(("formula", "cluster"), ESTIMATR.groups)
def test_inference_matches_estimatr(formula, cluster, fit):
    ols = fit(REFERENCE_DIRECTORY / "panel.csv", formula, cluster=cluster).ols
    expected = ESTIMATR.get_group((formula, cluster))[["std_error", "df", "p_value"]]
    assert ols.robust.method == "cr2"
    assert_allclose([get_inference(ols.coefficients[term]) for term in "xz"], expected, rtol=1e-7)


@pytest.mark.parametrize(("cluster_count", "mean_size"), [(9, 12), (40, 2), (12, 1.5)])
@pytest.mark.parametrize("weights", [None, "w"])
def test_joint_test_contrast_and_mean_match_definition(cluster_count, mean_size, weights, fit, monkeypatch):
    monkeypatch.setattr(model_matrix, "BATCH_ROWS", (13, 13))
    table = make_trial(cluster_count, cluster_count, mean_size)
    contrast = "arm[T.b] - 2 * x"
    results = fit(table, "y ~ arm + x", cluster="site", weights=weights, focus="arm", contrast=contrast)
    root_weights = np.sqrt(table.w.to_numpy()) if weights else np.ones(len(table))
    x = np.column_stack([np.ones(len(table)), table.arm == "b", table.arm == "c", table.x])

    def compute_expected(*rows):
        return compute_dense_test(x * root_weights[:, None], table.y * root_weights, table.site, np.array(rows))

    assert results.ols.joint_tests["arm"].robust_p_value == pytest.approx(compute_expected(*np.eye(4)[1:3])[2])
    assert results.contrasts[contrast].robust_p_value == pytest.approx(compute_expected([0, 1, 0, -2])[2])
    mean_row = [1, 0, 1, np.average(table.x, weights=root_weights**2)]
    assert results.means["arm"]["c"].robust_p_value == pytest.approx(compute_expected(mean_row)[2])


def test_joint_test_of_more_columns_than_clusters_matches_definition(fit, make_panel):
    table = make_panel(1, 6, 12).assign(arm=np.random.default_rng(1).choice([*"abc"], 72))
    x = pd.get_dummies(table[["x", "arm", "firm", "month"]].astype({"month": str}), drop_first=True, dtype=float)
    x = np.column_stack([x, np.ones(72)])
    expected = compute_dense_test(x, table.y, table.firm, np.eye(x.shape[1])[1:3])[2]
    actual = fit(table, "y ~ x + arm | firm + month").ols.joint_tests["arm"].robust_p_value
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("cluster", ["firm", "month"])
def test_absorbed_effects_match_dummies(seed, cluster, fit, make_panel):
    table = make_panel(seed, 7 + 3 * seed, 11, unit_sd=1, row_count=150)
    table = table.assign(w=1 + table.index % 4, shift=table.index % 3)
    absorbed, dummies = (
        fit(table, formula, cluster=cluster, weights="w").ols.coefficients["x"]
        for formula in ("y ~ x | firm + month + shift", "y ~ x + firm + C(month) + C(shift)")
    )
    assert_allclose(get_inference(absorbed), get_inference(dummies), rtol=1e-8)


def test_series_is_clustered_by_contiguous_blocks(fit, make_panel):
    table = make_panel(2, 1, 120, autocorrelation=0.5).drop(columns="firm").sample(frac=1, random_state=1)
    ols = fit(table, "y ~ x", time="month").ols
    covariance, df, p_value = compute_dense_test(
        np.c_[table.x, np.ones(120)], table.y, table.month // 12, np.eye(2)[:1]
    )
    assert (ols.robust.method, ols.robust.time_blocks, ols.robust.clusters) == ("cr2", 10, None)
    assert_allclose(get_inference(ols.coefficients["x"]), [covariance[0, 0] ** 0.5, df, p_value])


@pytest.mark.parametrize("treated_count", [3, 1500])
def test_many_clusters_are_adjusted_only_where_leverage_matters(treated_count, fit, monkeypatch):
    table = make_trial(3, 3000, 3).assign(treated=lambda df: 1 * (df.site < treated_count))
    screened = fit(table, "y ~ treated", cluster="site").ols
    monkeypatch.setattr(cluster_adjustment, "MAX_CLUSTERS_ALWAYS_ADJUSTED", 3000)
    exact = fit(table, "y ~ treated", cluster="site").ols
    expected = ("cr2", "cluster_setting") if treated_count == 3 else ("cr1", "negligible_leverage")
    assert (screened.robust.method, screened.robust.selection_reason) == expected
    widths = [(term := ols.coefficients["treated"]).robust_ci_high - term.estimate for ols in (screened, exact)]
    assert widths[0] == pytest.approx(widths[1], rel=0.01)


def test_mean_leverage_of_effects_is_exact_in_balanced_panel(fit, make_panel, monkeypatch):
    table = make_panel(4, 12, 20, autocorrelation=0.8)
    exact = fit(table, "y ~ x | firm + month").ols.coefficients["x"]
    monkeypatch.setattr(cluster_adjustment, "MAX_EFFECT_OPERATIONS", 0)
    approximate = fit(table, "y ~ x | firm + month").ols.coefficients["x"]
    assert approximate.robust_std_error == pytest.approx(exact.robust_std_error)
    assert approximate.robust_df == pytest.approx(exact.robust_df, rel=0.03)


@pytest.mark.parametrize("settings", [{}, {"time": "month"}, {"cluster": "firm", "errors": "cr1"}])
@pytest.mark.parametrize("max_operations", [0, 1e10])
def test_single_treated_unit_withholds_only_its_estimate(settings, max_operations, fit, make_panel, monkeypatch):
    monkeypatch.setattr(cluster_adjustment, "MAX_EFFECT_OPERATIONS", max_operations)
    table = make_panel(5, 20, 12, slope=1).assign(d=lambda df: 1 * ((df.firm == "f0") & (df.month > 5)))
    results = fit(table.sample(frac=0.8, random_state=1), "y ~ d + x | firm + month", **settings)
    assert np.isnan(get_inference(results.ols.coefficients["d"])).all()
    assert {effect.column: effect.significant for effect in results.summary.effects} == {"x": True, "d": False}
    assert (results.checks["clusters"].finding, results.checks["clusters"].subjects) == ("one_cluster", ("d",))
    assert results.summary.errors_trusted


@pytest.mark.parametrize("formula", ["y ~ firm * x", "y ~ firm:x | firm", "y ~ firm:x | firm + month"])
def test_slope_of_each_unit_has_interval_from_time_blocks(formula, fit, make_panel):
    table = make_panel(6, 8, 156, unit_sd=1, slope=1)
    results = fit(table, formula, time="month")
    blocks = fit(table.assign(block=table.month * 12 // 156), formula, cluster="block").ols.coefficients
    for term, coefficient in results.ols.coefficients.items():
        assert_allclose(get_inference(coefficient), get_inference(blocks[term]), equal_nan=False)
    assert results.summary.interpret.answer != "no"


@pytest.mark.parametrize(("unit_count", "period_count", "block_count"), [(30, 36, 5), (3, 100, 9)])
def test_panel_variance_adds_excess_of_clustering_with_fewer_df(unit_count, period_count, block_count, fit, make_panel):
    table = make_panel(3, unit_count, period_count, unit_sd=2, period_sd=2)
    x, blocks = np.c_[table.x, np.ones(len(table))], table.month * block_count // period_count
    tests = (compute_dense_test(x, table.y, clusters, np.eye(2)[:1]) for clusters in (table.firm, blocks))
    (second_df, second), (first_df, first) = sorted((df, covariance[0, 0]) for covariance, df, _ in tests)
    scores = np.linalg.pinv(x)[0] * (table.y - x @ np.linalg.lstsq(x, table.y)[0])
    excess = second - (scores.groupby([table.firm, blocks]).sum() ** 2).sum() * len(x) / (len(x) - 2)
    expected_df = (first + excess) ** 2 / (first**2 / first_df + excess**2 / second_df)
    assert excess > 0
    actual = get_inference(fit(table, "y ~ x", time="month").ols.coefficients["x"])
    assert_allclose(actual[:2], [(first + excess) ** 0.5, expected_df])


def test_two_period_difference_in_differences_is_clustered_by_unit(fit, make_panel):
    table = make_panel(7, 60, 2, unit_sd=1).assign(group=lambda df: 1 * (df.index < 60), later=lambda df: df.month)
    by_time, by_unit = (
        fit(table, "y ~ group * later", **settings).ols.coefficients["group:later"]
        for settings in ({"time": "month"}, {"cluster": "firm"})
    )
    assert_allclose(get_inference(by_time), get_inference(by_unit), equal_nan=False)


def test_two_way_errors_depend_on_neither_order_nor_base_level(fit, make_panel):
    table = make_panel(8, 14, 9, unit_sd=1, period_sd=1).assign(arm=np.random.default_rng(1).choice([*"abc"], 126))
    first = fit(table, "y ~ x + arm", cluster=["firm", "month"]).ols
    second = fit(table, "y ~ C(arm, base='c') + x", cluster=["month", "firm"]).ols
    assert_allclose(get_inference(first.coefficients["x"]), get_inference(second.coefficients["x"]), equal_nan=False)
    assert_allclose(*(next(iter(ols.joint_tests.values())).robust_p_value for ols in (first, second)), equal_nan=False)


@pytest.mark.parametrize(
    ("names", "offset", "expected"),
    [
        (("unit", "period"), 0, ("unit",)),
        (("id", "surveyWave"), 0, ("id",)),
        (("a", "b"), 1990, ("a",)),
        (("day_care_id", "year"), 0, ("day_care_id",)),
        (("a", "b"), 0, ("b", "a")),
    ],
)
def test_absorbed_unit_is_the_default_cluster_in_any_order(names, offset, expected, fit, make_panel):
    table = make_panel(9, 5, 12, index_columns=names)
    table[names[1]] += offset
    for factors in (names, names[::-1]):
        assert fit(table, f"y ~ x | {' + '.join(factors)}").ols.robust.cluster_columns == expected


def test_period_or_coarser_factor_is_never_the_default_cluster(fit, make_panel):
    table = make_panel(10, 12, 6).assign(region=lambda df: df.index // 24)
    assert fit(table, "y ~ x | month").ols.robust.method == "hc3"
    assert fit(table, "y ~ x | region + firm + region^month").ols.robust.cluster_columns == ("firm",)


def test_overview_withholds_the_intervals_that_a_group_withholds(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 200)).cumsum(axis=1)
    walk = pd.DataFrame({"site": "walk", "t": np.arange(200), "x": x, "y": y})
    pd.concat([walk, walk.assign(site="related", y=y + 3 * x)]).to_csv(tmp_path / "data.csv", index=False)
    flags = ["--formula", "y ~ x", "--time", "t", "--by", "site", "--format", "json,html", "--out", tmp_path / "out"]
    assert invoke_cli("run", tmp_path / "data.csv", *flags).returncode == 0
    page = html.fromstring((tmp_path / "out" / "index.html").read_bytes())
    cells = [[cell.text_content() for cell in row] for row in page.xpath("//table[@class='forest']/tbody/tr")]
    assert {(site, any(map(str.isdigit, low + high))) for site, _, low, high, _ in cells} == {
        ("related", True),
        ("walk", False),
    }


@pytest.mark.parametrize(
    ("formula", "expected"), [("y ~ arm + x", ("problem", "grouped")), ("y ~ x", ("note", "omitted"))]
)
def test_few_unclustered_groups_need_clustering_if_they_hold_a_predictor(formula, expected, fit):
    check = fit(make_trial(1, 12, 20).assign(site=lambda df: "s" + df.site.astype(str)), formula).checks["groups"]
    assert (check.status, check.finding, check.subjects) == (*expected, ("site",))


@pytest.mark.parametrize(("unit_count", "period_sd"), [(1, 0), (20, 1)])
def test_size_and_power_of_term_within_last_block(unit_count, period_sd, fit, make_panel):
    def count_significant(effect, run_count):
        tables = (
            make_panel(seed, unit_count, 100, autocorrelation=0.5, period_sd=period_sd) for seed in range(run_count)
        )
        tables = (
            table.assign(late=1 * (table.month > 91), y=table.y + effect * (table.month > 91)) for table in tables
        )
        terms = (fit(table, "y ~ late", time="month").ols.coefficients["late"] for table in tables)
        return sum(term.robust_p_value < 0.05 for term in terms)

    assert count_significant(0, 30) <= 3
    assert count_significant(3, 10) >= 9


def test_term_that_starts_in_the_holdout_is_fitted(fit, make_panel):
    table = make_panel(1, 10, 20).assign(late=lambda df: 1 * (df.month > 17))
    expected = table.y[table.late == 1].mean() - table.y[table.late == 0].mean()
    assert fit(table, "y ~ late | firm", time="month").ols.coefficients["late"].estimate == pytest.approx(expected)


@pytest.mark.parametrize("period", ["month", "session"])
def test_large_single_treated_unit_has_no_interval(period, fit, make_panel, monkeypatch):
    monkeypatch.setattr(cluster_adjustment, "MAX_EFFECT_OPERATIONS", 0)
    table = make_panel(2, 12, 30).assign(d=lambda df: 1 * ((df.firm == "f0") & (df.month > 14)))
    table = table.assign(w=np.where(table.firm == "f0", 6, 1)).rename(columns={"month": period})
    assert np.isnan(fit(table, f"y ~ d | firm + {period}", weights="w").ols.coefficients["d"].robust_std_error)


@pytest.mark.parametrize(("state_sd", "expected"), [(0, None), (1, "between_clusters")])
def test_dependence_between_the_clusters_of_a_state_is_reported(state_sd, expected, fit, make_panel):
    table = make_panel(3, 300, 4).assign(state=lambda df: df.index // 40)
    shocks = state_sd * np.random.default_rng(3).normal(size=(30, 4))[table.state, table.month]
    table = table.assign(law=1 * ((table.state < 15) & (table.month > 1)), y=table.y + shocks)
    check = fit(table, "y ~ law | firm + state + month").checks.get("groups")
    assert (check and check.finding) == expected


def test_confidence_limits_of_rows_take_the_degrees_of_freedom_of_their_mean(analyze_quickly, make_panel):
    table = make_panel(4, 30, 10, unit_sd=1).assign(arm=lambda df: np.where(df.index < 20, "treated", "control"))
    analysis = analyze_quickly(table, formula="y ~ arm", cluster="firm", focus="arm", format="json")
    expected = [analysis.results.means["arm"][arm].robust_ci_high for arm in table.arm]
    assert analysis.rows().ci_high.tolist() == pytest.approx(expected, abs=0.01)
    assert analysis.predict(table).ci_high.tolist() == pytest.approx(expected, abs=0.01)
