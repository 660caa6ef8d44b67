"""The comparisons of other losses and penalties, against statsmodels and scikit-learn on the whole table."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import ElasticNet

import leastwise
from leastwise.estimators import glm, m_estimators
from leastwise.search.other_losses import _classify_change
from tables import make_random_table

FORMULA = "y ~ x0 + x1 + g"


def compute_results(table, **settings):
    return leastwise.analyze(table, **{"formula": FORMULA, "format": "json", "sgd_max_iter": 1} | settings).results


def make_table(draw):
    table = make_random_table(2, 400, numeric_count=2, level_count=2)
    return table.assign(y=draw(np.random.default_rng(0), (table.y - 3.5) / 3), firm=table.index // 8)


def make_binary_table():
    return make_table(lambda rng, eta: 1 * (rng.logistic(size=400) < 2 * eta))


def make_count_table():
    return make_table(lambda rng, eta: rng.poisson(np.exp(eta)))


@pytest.mark.parametrize(
    ("name", "table", "model"),
    [("logit", make_binary_table(), smf.logit), ("poisson", make_count_table(), smf.poisson)],
)
@pytest.mark.parametrize("cluster", [None, "firm"])
def test_marginal_effects_and_std_errors_match_statsmodels(name, table, model, cluster):
    comparisons = compute_results(table, cluster=cluster, errors="cr1" if cluster else "hc1").loss_rivals
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": table.firm}} if cluster else {"cov_type": "HC0"}
    margins = model(FORMULA, table).fit(disp=False, **robust).get_margeff(dummy=True)
    effects = sorted(comparisons[name].effects, key=lambda effect: effect.column)
    factor = 1 if cluster else np.sqrt(400 / 396)
    assert list(comparisons) == [name]
    assert [effect.estimate for effect in effects] == pytest.approx(margins.margeff, rel=1e-5)
    assert [effect.std_error for effect in effects] == pytest.approx(margins.margeff_se * factor, rel=1e-4)
    assert [effect.least_squares for effect in effects] == pytest.approx(smf.ols(FORMULA, table).fit().params.iloc[1:])


def test_robust_fits_recover_slope_reversed_by_outliers():
    table = make_random_table(2, 400, numeric_count=2, level_count=2)
    table.loc[table.x0.nlargest(12).index, "y"] -= 60
    comparisons = compute_results(table).loss_rivals
    oracles = {
        "median": smf.quantreg(FORMULA, table).fit(),
        "huber": smf.rlm(FORMULA, table, M=sm.robust.norms.HuberT()).fit(),
    }
    for name, oracle in oracles.items():
        first = comparisons[name].effects[0]
        assert (first.column, first.change) == ("x0", "sign")
        assert first.estimate == pytest.approx(oracle.params["x0"], abs=0.05 * oracle.bse["x0"])
        assert comparisons[name].holdout_loss < comparisons[name].least_squares_holdout_loss


def test_robust_std_errors_match_statsmodels_when_homoskedastic():
    table = make_random_table(2, 3_000, numeric_count=2, level_count=2)
    table["y"] += np.random.default_rng(0).standard_t(2, 3_000)
    results = compute_results(table)
    for name, model in ("median", smf.quantreg), ("huber", smf.rlm):
        effect = next(effect for effect in results.loss_rivals[name].effects if effect.column == "x0")
        assert effect.std_error == pytest.approx(model(FORMULA, table).fit().bse["x0"], rel=0.15)  # other estimators
        assert effect.least_squares_std_error == pytest.approx(results.ols.coefficients["x0"].robust_std_error)
        assert effect.change == "none"


@pytest.mark.parametrize(
    ("estimates", "p_values", "change"),
    [
        ((2.0, 2.1), (0.06, 0.04), "none"),
        ((1.2, 1.3), (0.2, 0.0001), "significance"),
        ((9.0, 5.0), (1e-9, 1e-9), "size"),
        ((3.0, -1.0), (0.003, 0.3), "sign"),
        ((3.0, 1.5), (np.nan, np.nan), "none"),
        ((9.0, 5.0), (np.nan, np.nan), "size"),
    ],
)
def test_change_classification(estimates, p_values, change):
    assert _classify_change(np.array(estimates), 1.0, np.array(p_values), 0.05) == change


def test_no_other_loss_selected_for_normal_residuals():
    assert compute_results(make_random_table(2, 400, numeric_count=2, level_count=2)).loss_rivals == {}


@pytest.mark.parametrize(
    "table",
    [
        make_binary_table().assign(y=lambda df: 1 * (df.x0 > 5)),
        make_binary_table().assign(y=lambda df: df.y * (df.g == "level 0")),
        make_count_table().assign(y=lambda df: df.y * (df.g == "level 0")),
    ],
)
def test_separation_is_an_outcome(table):
    analysis = leastwise.analyze(table, formula=FORMULA, format="json")
    assert [(comparison.outcome, comparison.effects) for comparison in analysis.results.loss_rivals.values()] == [
        ("separated", ())
    ]
    assert "no finite estimates" in " ".join(repr(analysis).split())


def test_failure_to_converge_is_an_outcome(monkeypatch):
    monkeypatch.setattr(m_estimators, "MAX_ITERATIONS", 4)
    monkeypatch.setattr(glm, "MAX_ITERATIONS", 4)
    monkeypatch.setattr(m_estimators, "MAX_MEDIAN_WORK", 4 * 1_600)
    table = make_random_table(2, 400, numeric_count=2, level_count=2)
    table.loc[table.x0.nlargest(12).index, "y"] -= 60
    assert [comparison.outcome for comparison in compute_results(table).loss_rivals.values()] == ["not_converged"] * 2


@pytest.mark.parametrize("weighted", [False, True])
def test_lasso_and_elastic_net(weighted):
    rng = np.random.default_rng(0)
    table = make_random_table(1, 90, numeric_count=15).assign(y=lambda df: df.x0 - df.x1 + rng.normal(0, 2, 90))
    x, weights = table.drop(columns="y"), rng.uniform(1, 3, 90) if weighted else np.ones(90)
    penalties = compute_results(table.assign(w=weights), formula=None, target="y", weights="w").penalties
    means = np.average(table, axis=0, weights=weights)
    sds = np.sqrt(np.average((table - means) ** 2, axis=0, weights=weights))
    z = ((table - means) / sds).to_numpy()
    for comparison in penalties.values():
        oracle = ElasticNet(comparison.alpha, l1_ratio=comparison.l1_ratio, tol=1e-10).fit(z[:, :-1], z[:, -1], weights)
        slopes = oracle.coef_ * sds[-1] / sds[:-1]
        assert list(comparison.coefficients.values()) == pytest.approx(
            [means[-1] - means[:-1] @ slopes, *slopes], abs=1e-3
        )
        assert comparison.dropped == list(x.columns[slopes == 0]) != []
    assert list(penalties) == ["lasso", "elastic_net"]


def test_robust_effects_are_in_response_units_for_count_target_with_offset():
    table = make_random_table(2, 400, numeric_count=2, level_count=2)
    table["y"] = np.random.default_rng(0).poisson(table.x0.abs() + table.x1.abs())
    table.loc[::25, "y"] += 60
    results = compute_results(table, formula="y ~ x0 + g + offset(x1)")
    assert results.target.kind == "count"
    for name, model in ("median", smf.quantreg), ("huber", smf.rlm):
        expected = model("I(y - x1) ~ x0 + g", table).fit()
        effect = next(effect for effect in results.loss_rivals[name].effects if effect.column == "x0")
        assert effect.estimate == pytest.approx(expected.params["x0"], abs=0.1 * expected.bse["x0"])
