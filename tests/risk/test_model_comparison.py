"""The comparison models of --versus, against statsmodels."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from sklearn.model_selection import train_test_split

from leastwise import analyze
from report.reports import extract_text, render_html
from tables import make_design_table

TABLE = make_design_table(2, 400).assign(y=lambda t: np.exp(t.y / 4))
COMPLETE = TABLE.dropna()
TRAINING, HOLDOUT = train_test_split(COMPLETE, test_size=0.3, random_state=42)
COMPARISON_FORMULAS = [
    "y ~ x0 + g + x1",
    "y ~ x0",
    "y ~ poly(x0, 2) + g",
    "y ~ x2",
    "log(y) ~ x0 + g",
    "y ~ g + I(x0 / 2)",
]


@pytest.fixture(scope="module")
def analysis():
    return analyze(TABLE, formula="y ~ x0 + g", versus=COMPARISON_FORMULAS)


def test_compared_models_share_complete_rows(analysis):
    results = analysis.results
    assert (results.data.rows_used, results.data.left_out[0].subject) == (len(COMPLETE), "x1")
    assert results.models["y ~ x2"].r_squared == pytest.approx(smf.ols("y ~ x2", COMPLETE).fit().rsquared)


def test_nesting_is_detected_by_column_span(analysis):
    models, fit = analysis.results.models, lambda formula: smf.ols(formula, COMPLETE).fit()
    assert [model.nesting for model in models.values()] == ["larger", "smaller", "larger", "none", "none", "same"]
    pairs = [("y ~ x0 + g + x1", "y ~ x0 + g"), ("y ~ x0 + g", "y ~ x0"), ("y ~ x0 + I(x0**2) + g", "y ~ x0 + g")]
    for model, (large, small) in zip(models.values(), pairs, strict=False):
        assert (model.nested_f, model.nested_p_value, model.nested_df) == pytest.approx(
            fit(large).compare_f_test(fit(small))
        )
    robust = smf.ols(pairs[0][0], COMPLETE).fit(cov_type="HC3")
    assert models[COMPARISON_FORMULAS[0]].robust_nested_f == pytest.approx(robust.tvalues["x1"] ** 2)


def test_holdout_losses_are_paired_in_target_units(analysis):
    linear, logged = (smf.ols(f"{y} ~ x0 + g", TRAINING).fit() for y in ("y", "np.log(y)"))
    headline_losses, comparison_losses = (
        (HOLDOUT.y - linear.predict(HOLDOUT)) ** 2,
        (HOLDOUT.y - np.exp(logged.predict(HOLDOUT)) * np.exp(logged.resid).mean()) ** 2,
    )
    comparison = analysis.results.models["log(y) ~ x0 + g"]
    assert (comparison.headline_holdout_rmse, comparison.holdout_rmse) == pytest.approx(
        (headline_losses.mean() ** 0.5, comparison_losses.mean() ** 0.5)
    )
    assert comparison.holdout_gain_std_error == pytest.approx(
        (headline_losses - comparison_losses).std(ddof=0) / len(HOLDOUT) ** 0.5
    )


def test_report_tabulates_compared_models(analysis):
    text = extract_text(render_html(analysis))
    assert "Model 7 y ~ g + I(x0 / 2)" in text and "Contains model 1" in text


@pytest.mark.parametrize(("response", "inverse"), [("log", np.exp), ("log1p", np.expm1), ("sqrt", np.square)])
def test_expected_value_matches_duan_smearing_estimate(response, inverse):
    fit = smf.ols(f"np.{response}(y) ~ x0", TABLE).fit()
    expected = inverse(fit.fittedvalues.to_numpy()[:5, None] + fit.resid.to_numpy()).mean(axis=1)
    assert analyze(TABLE, formula=f"{response}(y) ~ x0").predict(TABLE[:5]).expected.tolist() == pytest.approx(expected)
