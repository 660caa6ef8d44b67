"""Adjusted means, contrasts, Type II tests and the covariance type, against statsmodels."""

import numpy as np
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from leastwise import InputError, analyze
from tables import make_design_table

TABLE = make_design_table(4, 240).dropna().assign(h=lambda df: np.where(df.x2 + df.w > 7.5, "high", "low"))


@pytest.fixture
def fit_formula(analyze_quickly):
    """A function that returns the results of `formula` on `table`."""
    return lambda formula, table=TABLE, **settings: analyze_quickly(table, formula=formula, **settings).results


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("formula", ["y ~ x0 + g", "y ~ x0 * g + h", "y ~ h * g + x1"])
def test_adjusted_means_equal_average_predictions(formula, weights, fit_formula):
    results, w = fit_formula(formula, focus="g", weights=weights), TABLE.w if weights else np.ones(len(TABLE))
    classical, robust = (
        smf.wls(formula, TABLE, weights=w).fit(cov_type=kind, use_t=True) for kind in ("nonrobust", "HC3")
    )
    design_info = patsy.dmatrix(formula.partition("~")[2], TABLE).design_info
    mean_rows = {
        level: np.average(patsy.dmatrix(design_info, TABLE.assign(g=level)), axis=0, weights=w)
        for level in results.means["g"]
    }
    for level, mean in results.means["g"].items():
        expected = (
            classical.t_test(mean_rows[level]).effect.item(),
            classical.t_test(mean_rows[level]).sd.item(),
            robust.t_test(mean_rows[level]).sd.item(),
        )
        assert (mean.estimate, mean.std_error, mean.robust_std_error) == pytest.approx(expected)
    assert list(results.pairs["g"]) == ["level 1 - level 0", "level 2 - level 0", "level 2 - level 1"]
    pair, test = results.pairs["g"]["level 2 - level 1"], classical.t_test(mean_rows["level 2"] - mean_rows["level 1"])
    assert (pair.estimate, pair.p_value) == pytest.approx((test.effect.item(), 1 - (1 - test.pvalue) ** 3))
    assert (pair.ci_low * pair.ci_high > 0) == (pair.p_value < 0.05)


@pytest.mark.parametrize("terms", ["g * h + x0 * g", "x0 * C(g, base='level 2') + h * C(g, base='level 2')"])
def test_type_two_tests_are_invariant_to_base_level_and_term_order(terms, fit_formula):
    oracle = sm.stats.anova_lm(smf.ols("y ~ g * h + x0 * g", TABLE).fit(), typ=2).drop("Residual")
    expected = {frozenset(term.split(":")): (row.df, row.F, row["PR(>F)"]) for term, row in oracle.iterrows()}
    for term, test in fit_formula(f"y ~ {terms}").anova.items():
        assert (test.df, test.f, test.p_value) == pytest.approx(expected[frozenset(term.split(":"))])


@pytest.mark.parametrize("formula", ["y ~ g + top", "y ~ top + g"])
def test_aliased_term_has_zero_degrees_of_freedom(formula, fit_formula):
    table = TABLE.assign(top=(TABLE.g == "level 2") * 1.0)
    anova, full, restricted = (
        fit_formula(formula, table).anova,
        *(smf.ols(f, table).fit() for f in ("y ~ g", "y ~ top")),
    )
    assert (anova["top"].df, anova["g"].df, anova["g"].f) == (0, 1, pytest.approx(full.compare_f_test(restricted)[0]))


def test_joint_test_is_classical_when_term_df_exceeds_residual_df(fit_formula):
    table = TABLE[:12].assign(g=list("aabbccddefgh"))
    assert fit_formula("y ~ g", table).ols.joint_tests["g"].f_statistic == pytest.approx(
        smf.ols("y ~ g", table).fit().fvalue
    )


def test_contrast_has_classical_and_robust_inference(fit_formula):
    expression = "Intercept + 2 * x0 - `g[T.level 1]` = 3"
    contrast, fit = (
        fit_formula("y ~ x0 + g", contrast=expression).contrasts[expression],
        smf.ols("y ~ g + x0", TABLE).fit,
    )
    classical, robust = (fit(cov_type=kind, use_t=True).t_test(([1, -1, 0, 2], 3)) for kind in ("nonrobust", "HC3"))
    assert (contrast.estimate + 3, contrast.std_error) == pytest.approx((classical.effect.item(), classical.sd.item()))
    assert (contrast.p_value, contrast.robust_p_value) == pytest.approx((classical.pvalue.item(), robust.pvalue.item()))


@pytest.mark.parametrize(
    ("settings", "fit_options"),
    [
        ({"errors": "hc1"}, {"cov_type": "HC1"}),
        ({"errors": "classical"}, {}),
        ({"errors": "hc1", "time": "t"}, {"cov_type": "HC1"}),
        ({"time": "t", "newey_west_lags": 7}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 7}}),
        (
            {"time": "t", "newey_west_lags": 2, "errors": "hc1"},
            {"cov_type": "HAC", "cov_kwds": {"maxlags": 2, "use_correction": True}},
        ),
    ],
)
def test_covariance_type_and_confidence_level_follow_settings(settings, fit_options, analyze_quickly):
    table = TABLE.assign(t=np.arange(len(TABLE)))
    analysis = analyze_quickly(table, formula="y ~ x0 + x1", confidence=0.9, **settings)
    slope, fit = analysis.results.ols.coefficients["x0"], smf.ols("y ~ x0 + x1", table).fit
    assert [slope.robust_ci_low, slope.robust_ci_high] == pytest.approx(
        fit(use_t=True, **fit_options).conf_int(0.1).loc["x0"].tolist()
    )
    assert analysis.predict(table, intervals="classical").pi_high.tolist() == pytest.approx(
        fit().get_prediction().conf_int(obs=True, alpha=0.1)[:, 1]
    )
    assert "90% interval" in " ".join(repr(analysis).split())


def test_offset_is_subtracted_from_target_and_added_to_predictions(analyze_quickly):
    analysis, oracle = (
        analyze_quickly(TABLE, formula="y ~ x0 + offset(2 * x1)"),
        smf.ols("I(y - 2 * x1) ~ x0", TABLE).fit(),
    )
    assert analysis.results.ols.coefficients["x0"].estimate == pytest.approx(oracle.params["x0"])
    assert analysis.predict(TABLE).prediction.tolist() == pytest.approx((oracle.fittedvalues + 2 * TABLE.x1).tolist())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"focus": "x2"}, "not a predictor"),
        ({"contrast": "x0 - x11"}, "Did you mean"),
        ({"contrast": "x0", "formula": "y ~ x0 + I(2 * x0)"}, "cannot be estimated"),
        ({"errors": "hc1", "cluster": "firm"}, "clustered"),
        ({"newey_west_lags": 2}, "--time"),
        ({"versus": "x2 ~ x0"}, "same target"),
    ],
)
def test_invalid_inference_settings_raise_input_error(settings, message):
    with pytest.raises(InputError, match=message):
        analyze(TABLE, **{"formula": "y ~ x0 + x1"} | settings)
