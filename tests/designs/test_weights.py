"""Sampling weights against R's survey, and frequency weights against the expanded table."""

import numpy as np
import pytest

from designs import measure_rates
from leastwise import InputError
from tables import find_differences

SAMPLING = {"weights": "w", "weight_type": "sampling"}
NESTED = SAMPLING | {"strata": "stratum", "cluster": "psu"}
SURVEYS = {
    "survey_nested": NESTED | {"formula": "y ~ x + kind"},
    "survey_domain": NESTED | {"formula": "y ~ x + incomplete", "where": "kind == 'a' and year > 2005"},
    "survey_stratified": SAMPLING | {"formula": "y ~ x", "strata": "stratum", "where": "z1 > 0"},
    "survey_unstratified": SAMPLING | {"formula": "y ~ x", "cluster": "firm"},
}


@pytest.mark.parametrize("case", SURVEYS)
def test_survey_equals_svyglm(table, analyze_quickly, assert_equal_to_r, case):
    results = analyze_quickly(table, **SURVEYS[case]).results
    assert results.ols.robust.method == "survey"
    assert_equal_to_r(results.ols.coefficients, case)


def test_survey_record_counts_the_design(table, analyze_quickly, r_values):
    results = analyze_quickly(table, **SURVEYS["survey_nested"]).results
    survey = results.survey
    assert (survey.strata, survey.psus, survey.single_psu_strata, survey.first_single_psu_strata) == (8, 36, 1, ("s8",))
    assert results.ols.joint_tests["kind"].robust_p_value == pytest.approx(r_values["survey_joint_p_value"])
    assert results.checks["shapiro"].finding == "sampling_weights"


def test_group_of_by_is_a_domain_of_the_whole_survey(table, analyze_quickly):
    table["band"] = np.where((table.kind == "a") & (table.year > 2005), "in", "out")
    grouped = analyze_quickly(table, formula="y ~ x", by="band", **NESTED)["in"].results.ols.coefficients["x"]
    filtered = analyze_quickly(table, formula="y ~ x", where="band == 'in'", **NESTED).results.ols.coefficients["x"]
    assert vars(grouped) == pytest.approx(vars(filtered))


def test_design_effect_is_one_for_a_simple_random_sample_and_two_for_pairs(table, analyze_quickly):
    table = table.assign(w=7.5, pair=range(len(table)))
    simple = analyze_quickly(table, formula="y ~ x", **SAMPLING).results.survey
    paired = analyze_quickly(
        table.loc[table.index.repeat(2)], formula="y ~ x", cluster="pair", **SAMPLING
    ).results.survey
    assert simple.design_effects["x"] == pytest.approx(1)
    assert paired.design_effects["x"] == pytest.approx(2, rel=0.002)


@pytest.mark.parametrize("intervals", ["calibrated", "classical"])
def test_prediction_interval_does_not_narrow_with_a_sampling_weight(table, analyze_quickly, intervals):
    analysis = analyze_quickly(table, formula="y ~ x", intervals=intervals, **NESTED)
    predicted = analysis.predict(table.head(2).assign(x=0, w=[1, 1000]))
    assert predicted.pi_high[0] == pytest.approx(predicted.pi_high[1])
    rows = analysis.rows()
    assert 0.92 < np.average(rows.observed.between(rows.pi_low, rows.pi_high), weights=table.w) < 0.98


@pytest.mark.parametrize(
    "settings",
    [
        {"formula": "y ~ x + kind"},
        {"formula": "y ~ x + kind", "errors": "hc1"},
        {"formula": "y ~ x + kind", "cluster": "firm"},
        {"formula": "y ~ x | firm + year", "errors": "cr1"},
        {"formula": "y ~ x | firm", "errors": "hc3"},
        {"formula": "y ~ x", "time": "year", "errors": "driscoll-kraay"},
        {"formula": "y ~ x | d1 ~ z1 + z2"},
        {"formula": "y ~ scale(x) + bs(d1, df=4) + poly(d2, 2)", "scenario": "x = 1", "focus": "d1"},
    ],
)
def test_frequency_weights_equal_the_expanded_table(table, analyze_quickly, settings):
    table["n"] = np.random.default_rng(0).integers(0, 6, len(table))
    table = table[(table.firm > 1) | (table.year == table.year[0])].assign(n=lambda rows: rows.n + (rows.firm == 1) * 2)
    weighted = analyze_quickly(table, weights="n", weight_type="frequency", intervals="classical", **settings)
    expanded = analyze_quickly(table.loc[table.index.repeat(table.n)], intervals="classical", **settings)
    actual, expected = (analysis.to_dict() for analysis in (weighted, expanded))
    for term, coefficient in expected["ols"].pop("coefficients").items():
        assert actual["ols"]["coefficients"][term] == pytest.approx(coefficient)
    scalars = {key: value for key, value in expected["ols"].items() if isinstance(value, int | float)}
    assert {key: actual["ols"][key] for key in scalars} == pytest.approx(scalars)
    for key in ("scenarios", "summary"):
        assert (
            find_differences(*(results[key].get("effects", results[key]) for results in (actual, expected)), 1e-6) == []
        )
    assert actual["risk"]["empirical"] == pytest.approx(expected["risk"]["empirical"])
    assert actual["risk"]["loocv_mse"] == pytest.approx(expected["risk"]["loocv_mse"])
    limits = (analysis.predict(table.head(5))[["ci_low", "pi_high"]].to_numpy() for analysis in (weighted, expanded))
    assert next(limits) == pytest.approx(next(limits))


def test_frequency_weights_of_billions_are_not_expanded(table, analyze_quickly):
    ols = analyze_quickly(table.assign(n=10**9), formula="y ~ x", weights="n", weight_type="frequency").results.ols
    assert ols.df_residual == len(table) * 10**9 - 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weights": "w", "weight_type": "frequency"}, "whole numbers. Give --weight-type sampling"),
        ({"weights": "w", "strata": "stratum"}, "give --weight-type sampling"),
        ({"strata": "stratum"}, "--weights"),
        ({"weight_type": "sampling"}, "--weights"),
        ({"errors": "survey"}, "--weight-type sampling"),
        (SAMPLING | {"errors": "classical"}, "drop --errors"),
        (NESTED | {"errors": "cr2"}, "drop --errors"),
        (SAMPLING | {"cluster": ["firm", "year"]}, "only the column of the PSUs"),
    ],
)
def test_inconsistent_design_names_the_fix(table, analyze_quickly, settings, message):
    with pytest.raises(InputError, match=message):
        analyze_quickly(table, formula="y ~ x", **settings)


def test_informative_weights_are_covered_where_the_unweighted_fit_is_not():
    rates = measure_rates("survey, 10 strata of 8 PSUs", 40)
    assert rates["coverage"] >= 0.92 > 0.5 > rates["unweighted coverage"]
    assert rates["power"] > 0.8
