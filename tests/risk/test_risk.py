"""Empirical, expected and structural risk, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold, train_test_split
from sklearn.preprocessing import StandardScaler

from leastwise import analyze
from tables import make_random_table


def fit_sklearn_ridge(table, penalty):
    """Return the prediction function and the penalty term of scikit-learn's ridge on weighted, standardized columns."""
    x, weights = table.filter(like="x"), table.w / table.w.mean()
    scaler = StandardScaler().fit(x, sample_weight=weights)
    model = Ridge(alpha=penalty * len(x)).fit(scaler.transform(x), table.y, sample_weight=weights)
    return (lambda new: model.predict(scaler.transform(new.filter(like="x")))), penalty * model.coef_ @ model.coef_


def compute_mse(predict, table):
    return np.average((table.y - predict(table)) ** 2, weights=table.w)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("penalty", [0, 0.3])
def test_ridge_and_expected_risk_match_scikit_learn(weighted, penalty):
    table = make_random_table(0, 143).assign(w=np.random.default_rng(0).uniform(1, 9, 143) if weighted else 1.0)
    results = analyze(
        table, formula="y ~ x0 + x1 + x2", weights="w" if weighted else None, ridge_lambda=penalty
    ).results
    training, holdout = train_test_split(table, test_size=0.3, random_state=42)
    predict, penalty_term = fit_sklearn_ridge(table, penalty)
    folds = [(training.iloc[train], training.iloc[test]) for train, test in KFold(10).split(training)]
    cv = np.average(
        [compute_mse(fit_sklearn_ridge(train, penalty)[0], test) for train, test in folds],
        weights=[s.w.sum() for _, s in folds],
    )
    ridge = results.ridge
    assert_allclose(
        [ridge.mse, ridge.penalty, ridge.structural_risk],
        [compute_mse(predict, table), penalty_term, compute_mse(predict, table) + penalty_term],
    )
    assert_allclose(
        [ridge.holdout_mse, ridge.cv_mse],
        [compute_mse(fit_sklearn_ridge(training, penalty)[0], holdout), cv],
        rtol=1e-10,
    )
    assert ridge.structural_risk <= ridge.ols.structural_risk * (1 + 1e-12)
    assert_allclose([results.risk.holdout_mse, results.risk.cv_mse], [ridge.ols.holdout_mse, ridge.ols.cv_mse])
    assert_allclose(
        results.risk.mean_only.holdout_mse, compute_mse(lambda _: np.average(training.y, weights=training.w), holdout)
    )
    loo_losses = [
        (row.y - fit_sklearn_ridge(table.drop(index=index), 0)[0](table.loc[[index]])[0]) ** 2
        for index, row in table.iterrows()
    ]
    assert_allclose(results.risk.loocv_mse, np.average(loo_losses, weights=table.w), rtol=1e-10)


def test_losses_and_segments_match_scikit_learn():
    table = make_random_table(1, 150, level_count=3)
    x = pd.get_dummies(table.drop(columns="y"), drop_first=True)
    risk = analyze(table, target="y", miss_tolerance=1.2).results.risk
    residuals = table.y - LinearRegression().fit(x, table.y).predict(x)
    expected = [
        np.mean(residuals**2),
        residuals.abs().mean(),
        np.mean(residuals.abs() > 1.2),
        -stats.norm(0, residuals.std(ddof=0)).logpdf(residuals).mean(),
    ]
    assert_allclose(list(vars(risk.empirical).values()), expected, rtol=1e-10)

    x_train, x_holdout, y_train, y_holdout = train_test_split(x, table.y, test_size=0.3, random_state=42)
    model = LinearRegression().fit(x_train, y_train)
    holdout, sd = y_holdout - model.predict(x_holdout), (y_train - model.predict(x_train)).std(ddof=0)
    assert_allclose(
        [risk.holdout.absolute, risk.holdout.log], [holdout.abs().mean(), -stats.norm(0, sd).logpdf(holdout).mean()]
    )
    assert_allclose(risk.holdout_mse_std_error, (holdout**2).std(ddof=0) / np.sqrt(len(holdout)))
    by_level = {segment.level: segment.rmse for segment in risk.segments if segment.variable == "g"}
    assert by_level == pytest.approx(((holdout**2).groupby(table.g).mean() ** 0.5).to_dict())


def test_effective_df_equals_hat_matrix_trace():
    table = make_random_table(2, 80)
    z = StandardScaler().fit_transform(table.filter(like="x"))
    trace = np.trace(z @ np.linalg.solve(z.T @ z + 80 * 0.5 * np.eye(3), z.T))
    assert analyze(table, target="y", ridge_lambda=0.5).results.ridge.effective_df == pytest.approx(1 + trace)


def test_lambda_is_independent_of_holdout():
    table = make_random_table(3, 60, 12)
    corrupted = table.copy()
    corrupted.loc[train_test_split(table, test_size=0.3, random_state=42)[1].index, "y"] = np.arange(18) * 50.0
    clean, other = (analyze(t, target="y").results.ridge for t in (table, corrupted))
    assert (clean.chosen_by, clean.ridge_lambda) == ("cv", other.ridge_lambda)
    assert clean.cv_mse == min(point.cv_mse for point in clean.path)


def test_lambda_uses_one_se_rule_when_ols_is_best():
    ridge = next(
        r
        for seed in range(30)
        if (r := analyze(make_random_table(seed, 50), target="y").results.ridge).chosen_by == "one_se"
    )
    best = ridge.path[0]
    assert best.cv_mse == min(point.cv_mse for point in ridge.path)
    assert ridge.ridge_lambda == max(p.ridge_lambda for p in ridge.path if p.cv_mse <= best.cv_mse + best.cv_std_error)


def test_learning_curves_converge():
    risk = analyze(make_random_table(4, 3000, 6), target="y").results.risk
    first, last = risk.learning_curve[0], risk.learning_curve[-1]
    assert first.holdout_mse > 2 * first.training_mse
    assert (last.rows, last.holdout_mse) == (2100, pytest.approx(risk.holdout_mse))
    assert last.training_mse == pytest.approx(last.holdout_mse, rel=0.15)


def test_time_split_uses_latest_holdout_and_expanding_windows():
    ordered = make_random_table(5, 220).assign(t=np.arange(220), w=1.0)
    risk = analyze(
        ordered.sample(frac=1, random_state=0), formula="y ~ x0 + x1 + x2", time="t", test_size=0.25
    ).results.risk
    assert_allclose(risk.holdout_mse, compute_mse(fit_sklearn_ridge(ordered[:165], 0)[0], ordered[165:]))
    assert_allclose(
        risk.cv_mse,
        np.mean(
            [compute_mse(fit_sklearn_ridge(ordered[:end], 0)[0], ordered[end : end + 15]) for end in range(15, 165, 15)]
        ),
    )
    assert np.isnan(risk.loocv_mse)


def test_split_groups_clusters_unless_they_are_predictors():
    rng = np.random.default_rng(6)
    table = make_random_table(6, 800, level_count=40)
    table["y"] += table.g.map(dict(zip(table.g.unique(), rng.normal(size=40) * 20, strict=True)))
    grouped, as_predictor = (
        analyze(table, formula=f"y ~ x0 + x1 + x2{g}", cluster="g").results.risk for g in ("", " + g")
    )
    assert (grouped.split.kind, grouped.split.holdout_rows, grouped.split.folds) == ("cluster", 240, 10)
    assert as_predictor.split.kind == "random" and max(as_predictor.holdout_mse, as_predictor.cv_mse) < 2
    assert min(grouped.holdout_mse, grouped.cv_mse) > 100


def test_risk_is_invariant_to_base_level_with_unseen_levels():
    table = make_random_table(3, 300).assign(
        t=np.arange(300), g=[f"m{row // 30 if row % 2 else 0}" for row in range(300)]
    )
    table["y"] += table.g.str[1].astype(float) * 3
    risks = [
        analyze(table, formula=f"y ~ x0 + C(g, base='{base}')", time="t").results.risk for base in ("m0", "m3", "m9")
    ]
    past, future = table[:210], table[210:].query("g == 'm0'")
    residuals = future.y - smf.ols("y ~ x0 + g", past).fit().predict(future)
    for risk in risks:
        assert (risk.split.holdout_rows, risk.split.unseen_holdout_rows) == (45, 45)
        assert (risk.holdout_mse, risk.holdout.absolute) == pytest.approx(
            ((residuals**2).mean(), residuals.abs().mean())
        )
        assert (risk.cv_mse, risk.split.unseen_cv_rows) == (
            pytest.approx(risks[0].cv_mse),
            risks[0].split.unseen_cv_rows,
        )
    assert risks[0].split.unseen_cv_rows > 0
