"""Estimates, standard errors and checks, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.stattools import durbin_watson

from leastwise import analyze
from leastwise.covariance import cluster_sums
from leastwise.data.sources import parts
from leastwise.engine import store
from leastwise.sample import model_matrix
from tables import get_coefficient_field, make_random_table


def build_design(table):
    return sm.add_constant(pd.get_dummies(table.filter(regex="^(x|g)"), drop_first=True, dtype=float))


@pytest.fixture
def tiny_batches(monkeypatch):
    monkeypatch.setattr(model_matrix, "get_batch_size", lambda columns: 3)


@pytest.mark.parametrize("seed", range(8))
def test_random_designs_match_statsmodels(seed):
    rng = np.random.default_rng(seed)
    table = make_random_table(seed, int(rng.integers(25, 400)), int(rng.integers(1, 7)), int(rng.choice([0, 2, 5])))
    results, oracle = analyze(table, target="y").results, sm.OLS(table.y, build_design(table)).fit()
    influence = oracle.get_influence()
    assert_allclose(get_coefficient_field(results, "estimate"), oracle.params, rtol=1e-10)
    assert_allclose(get_coefficient_field(results, "std_error"), oracle.bse, rtol=1e-10)
    assert_allclose(get_coefficient_field(results, "ci_low"), oracle.conf_int()[0], rtol=1e-9)
    assert_allclose(get_coefficient_field(results, "robust_std_error"), oracle.HC3_se, rtol=1e-10)
    standardized = oracle.params * build_design(table).std() / table.y.std()
    assert_allclose(get_coefficient_field(results, "standardized")[1:], standardized[1:], rtol=1e-10)
    assert_allclose([results.ols.f_p_value, results.ols.aic], [oracle.f_pvalue, oracle.aic + 2], rtol=1e-9)
    assert_allclose(results.risk.loocv_mse, np.mean(influence.resid_press**2), rtol=1e-10)
    assert results.influence.max_cooks_row == influence.cooks_distance[0].argmax() + 1
    checks = results.checks
    breusch_pagan = checks["breusch_pagan"]
    assert_allclose(
        [breusch_pagan.statistic, breusch_pagan.p_value], het_breuschpagan(oracle.resid, build_design(table))[:2]
    )
    assert_allclose(checks["durbin_watson"].statistic, durbin_watson(oracle.resid), rtol=1e-10)
    assert_allclose(checks["shapiro"].statistic, stats.shapiro(oracle.resid).statistic, rtol=1e-9)


def test_normality_check_uses_jarque_bera_for_large_data():
    table = make_random_table(1, 6000)
    oracle = stats.jarque_bera(sm.OLS(table.y, build_design(table)).fit().resid)
    check = analyze(table, target="y").results.checks["shapiro"]
    assert_allclose([check.statistic, check.p_value], oracle, rtol=1e-8)


def test_hac_covariance_sums_tied_times(tiny_batches):
    table = make_random_table(2, 300).assign(t=np.random.default_rng(0).permutation(300) % 60)
    results = analyze(table, target="y", time="t", errors="driscoll-kraay").results
    ordered = table.sort_values("t")
    options = {"time": ordered.t.to_numpy(), "maxlags": 3, "use_correction": False}
    oracle = sm.OLS(ordered.y, build_design(ordered)).fit(cov_type="hac-groupsum", cov_kwds=options)
    assert (results.ols.robust.lags, results.ols.robust.df) == (3, 59)
    assert_allclose(get_coefficient_field(results, "robust_std_error"), oracle.bse, rtol=1e-10)
    in_file_order = durbin_watson(oracle.resid.sort_index())
    assert_allclose(results.checks["durbin_watson"].statistic, in_file_order, rtol=1e-10)


def test_cluster_covariance_with_partitioned_sums(monkeypatch):
    monkeypatch.setattr(cluster_sums, "CLUSTER_SUM_BYTES", 3000)
    monkeypatch.setattr(parts, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(store, "MEMORY_BUDGET", 4000)
    table = make_random_table(3, 300).assign(firm=np.arange(300) % 100)
    results = analyze(table, target="y", cluster="firm", errors="cr1").results
    oracle = sm.OLS(table.y, build_design(table)).fit(cov_type="cluster", cov_kwds={"groups": table.firm}, use_t=True)
    assert_allclose(get_coefficient_field(results, "robust_std_error"), oracle.bse, rtol=1e-10)
    assert_allclose(get_coefficient_field(results, "robust_p_value"), oracle.pvalues, rtol=1e-8)


def test_influence_refit_excludes_influential_rows():
    table = make_random_table(4, 80)
    table.loc[9, ["x0", "y"]] = 25, -30
    results = analyze(table, target="y").results
    refit, remaining = results.influence.refit, table.drop(index=9)
    oracle = sm.OLS(remaining.y, build_design(remaining)).fit()
    assert refit.rows == (10,)
    assert_allclose([term.estimate for term in refit.coefficients.values()], oracle.params, rtol=1e-10)
    assert_allclose([term.robust_std_error for term in refit.coefficients.values()], oracle.HC3_se, rtol=1e-10)
    assert refit.coefficients["x0"].change == "changes_sign"
