"""The ridge penalty in other libraries' parameterizations, and its description in the report."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge, SGDRegressor

from leastwise import analyze
from leastwise.report.ridge_view import RidgeView
from report.reports import extract_text, render_html
from tables import DATA_DIRECTORY, make_random_table

# glmnet 5.0, on the penguins' complete rows:
# glmnet(cbind(flipper_length_mm, bill_length_mm), body_mass_g, weights = bill_depth_mm or NULL, intercept = ...,
#        alpha = 0, lambda = 2000, thresh = 1e-24, maxit = 1e8)
GLMNET = {
    (True, None): [12.83706657, 18.79019118],
    (True, "bill_depth_mm"): [12.59243529, 17.21649632],
    (False, None): [16.51307760, 20.57870069],
    (False, "bill_depth_mm"): [16.76873976, 18.81530433],
}


@pytest.mark.parametrize(("intercept", "weights"), GLMNET)
def test_glmnet_lambda_reproduces_coefficients(intercept, weights):
    def fit_ridge(penalty):
        formula = f"body_mass_g ~ {intercept:d} + flipper_length_mm + bill_length_mm"
        return analyze(
            DATA_DIRECTORY / "penguins.csv", formula=formula, weights=weights, ridge_lambda=penalty
        ).results.ridge

    actual = fit_ridge(2000 / fit_ridge(1).glmnet_lambda)
    assert actual.glmnet_lambda == pytest.approx(2000)
    assert list(actual.coefficients.values())[-2:] == pytest.approx(GLMNET[intercept, weights], rel=1e-7)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_sklearn_alphas_reproduce_coefficients(intercept, weighted):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(0.5, [1, 3], size=(80, 2)), rng.uniform(1, 1 + 8 * weighted, 80)
    y = 1 + x @ [2, 1] + rng.normal(size=80)
    table, formula = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y, "w": weights}), f"y ~ {intercept:d} + a + b"
    ridge = analyze(table, formula=formula, weights="w" if weighted else None, ridge_lambda=0.3).results.ridge
    sds = np.sqrt(np.cov(x.T, aweights=weights, ddof=0).diagonal())
    sgd_options = {"learning_rate": "adaptive", "eta0": 0.003, "tol": 1e-9, "n_iter_no_change": 100, "max_iter": 10**5}
    for model, tolerance in (
        (Ridge(ridge.sklearn_ridge_alpha, fit_intercept=intercept), 1e-10),
        (SGDRegressor(alpha=ridge.sklearn_sgd_alpha, fit_intercept=intercept, random_state=0, **sgd_options), 2e-3),
    ):
        slopes = model.fit(x / sds, y, sample_weight=weights).coef_ / sds
        assert slopes == pytest.approx([ridge.coefficients["a"], ridge.coefficients["b"]], rel=tolerance)


@cache
def get_baseline_results():
    return analyze(make_random_table(0), target="y", ridge_lambda=0.1).results


@pytest.mark.parametrize(
    ("outcome", "held_out", "std_error", "cv", "finding"),
    [
        ("helped", 0.3, 0.1, (1, 0.95), "far_better"),
        ("helped", 0.3, 0.1, (1, 1.1), "better"),
        ("helped", 0.9, 0.01, (1, 0.5), "better"),
        ("hurt", 1.5, 0.1, (1, 1.5), "worse"),
        ("no_clear_difference", 0.14, 0.5, (1, 0.3), "far_better"),
        ("no_clear_difference", 0.14, 0.5, (np.nan, 0.3), "far_better"),
        ("no_clear_difference", 0.14, 0.5, (1, 0.95), "maybe_better"),
        ("no_clear_difference", 1.5, 0.5, (1, 1), "maybe_worse"),
        ("no_clear_difference", 0.99, 0.01, (1, 1), "small"),
        ("no_clear_difference", 0.99, 0.2, (1, 1), "unsettled"),
        ("unknown", np.nan, np.nan, (1, 0.3), "far_better_in_cv"),
        ("unknown", np.nan, np.nan, (1, 0.9), "untested"),
    ],
)
def test_ridge_finding_distinguishes_small_from_uncertain(outcome, held_out, std_error, cv, finding):
    results = get_baseline_results()
    ols = replace(results.ridge.ols, holdout_mse=1, cv_mse=cv[0])
    ridge = replace(results.ridge, ols=ols, holdout_mse=held_out, holdout_gain_std_error=std_error, cv_mse=cv[1])
    assert RidgeView(replace(results, ridge=ridge, summary=replace(results.summary, ridge=outcome))).finding == finding


def test_report_notes_large_ridge_gain():
    analysis = analyze(DATA_DIRECTORY / "gas_sensors.csv", target="ethanol")
    ridge, text = analysis.results.ridge, " ".join(extract_text(render_html(analysis)).split())
    before, after = np.sqrt([ridge.ols.holdout_mse, ridge.holdout_mse])
    assert text.count(f"far better: the RMSE on held-out rows falls from {before:.2f} to {after:.2f}") == 2
    assert f"the mean squared error rises by {ridge.mse / ridge.ols.mse - 1:.0%}" in text
    assert "lower structural risk by construction" in text


def test_ridge_view_flags_no_gain_over_mean():
    table = pd.DataFrame(np.random.default_rng(3).normal(size=(60, 31))).add_prefix("x")
    view = RidgeView(analyze(table, target="x0", ridge_lambda=1000).results)
    assert (view.finding, view.is_no_better_than_mean) == ("far_better", True)
