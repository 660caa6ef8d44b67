"""Multiple imputation, and the pooling of its fits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from designs import measure_rates
from leastwise import InputError
from leastwise.data.read import read_table
from leastwise.engine.runner import open_runner
from leastwise.estimation import estimate_study, prepare_sample
from leastwise.sample import imputation
from leastwise.settings import Settings

FORMULA = "y ~ x + incomplete + sort"


@pytest.fixture
def incomplete_table(table):
    return table[["y", "x", "incomplete", "sort", "z1", "z2"]]


def test_pooled_fit_agrees_with_mice(incomplete_table, analyze_quickly, r_values):
    results = analyze_quickly(incomplete_table, formula=FORMULA, impute=60, test_size=0).results
    assert results.data.rows_used == len(incomplete_table) and {*results.imputation.auxiliary_columns} == {"z1", "z2"}
    for term, expected in r_values["mice"].items():
        actual, monte_carlo_error = results.ols.coefficients[term], expected["between_sd"] * (1 / 60 + 1 / 400) ** 0.5
        assert actual.estimate == pytest.approx(expected["estimate"], abs=3 * monte_carlo_error), term
        assert actual.std_error == pytest.approx(expected["std_error"], rel=0.1), term


def test_rubins_rules_equal_those_applied_to_statsmodels_fits(incomplete_table, analyze_quickly):
    settings, fits = Settings.parse({"formula": "y ~ x + incomplete", "impute": 5}), []
    with open_runner() as runner:
        imputer = prepare_sample(read_table(incomplete_table, settings, runner), settings, runner).imputer
        for index in range(5):
            (block,) = imputer.draw_table(index).select_columns(["y", "x", "incomplete"], [], runner)
            fits.append(smf.ols("y ~ x + incomplete", pd.DataFrame(block.read_rows().numbers)).fit())
    results = analyze_quickly(incomplete_table, formula="y ~ x + incomplete", impute=5).results
    actual, estimates = results.ols.coefficients["incomplete"], [fit.params["incomplete"] for fit in fits]
    between, df = 1.2 * np.var(estimates, ddof=1), fits[0].df_resid
    classical, robust = (
        np.mean([getattr(fit, key)["incomplete"] ** 2 for fit in fits]) + between for key in ("bse", "HC3_se")
    )
    fraction = between / robust
    pooled_df = 1 / (fraction**2 / 4 + (df + 3) / ((df + 1) * df * (1 - fraction)))
    expected = np.mean(estimates), classical**0.5, robust**0.5, pooled_df
    assert (actual.estimate, actual.std_error, actual.robust_std_error, actual.robust_df) == pytest.approx(expected)
    assert results.imputation.missing_information["incomplete"] == pytest.approx(
        fraction + (1 - fraction) * 2 / (pooled_df + 3)
    )


def test_complete_case_estimates_equal_the_run_without_imputation(incomplete_table, analyze_quickly):
    pooled, plain = (analyze_quickly(incomplete_table, formula=FORMULA, impute=count).results for count in (2, None))
    assert vars(pooled.imputation.complete_case["incomplete"]) == pytest.approx(
        vars(plain.ols.coefficients["incomplete"])
    )
    assert pooled.imputation.complete_rows == plain.data.rows_used


def test_held_out_targets_do_not_reach_the_training_fit(incomplete_table):
    def fit_rows(rows):
        settings = Settings.parse({"formula": FORMULA, "impute": 3})
        with open_runner() as runner:
            sample = prepare_sample(read_table(rows, settings, runner), settings, runner)
            fit = estimate_study(sample).fit
            return fit, sample.splitter.assign_folds(sample.subsample) == sample.splitter.fold_count

    fit, is_held_out = fit_rows(incomplete_table)
    changed, _ = fit_rows(incomplete_table.assign(y=incomplete_table.y.mask(is_held_out, -3 * incomplete_table.y)))
    assert changed.training.estimates == pytest.approx(fit.training.estimates)
    assert changed.full_sample.estimates != pytest.approx(fit.full_sample.estimates, rel=0.1)
    assert fit.factors.holdout.row_count == len(incomplete_table[is_held_out].dropna())


def test_imputed_values_keep_logarithms_defined_and_filtered_rows_out(table, analyze_quickly):
    table["size"] = np.exp(table.incomplete).where(table.index != 0, -1)
    results = analyze_quickly(table, formula="y ~ log(size) * sort", impute=3, where="year < 2010").results
    assert {group.reason for group in results.data.left_out} == {"filtered", "undefined"}
    assert results.data.rows_used == (table.year < 2010).sum() - 1


def test_survey_errors_are_pooled(table, analyze_quickly):
    design = {"weights": "w", "weight_type": "sampling", "strata": "stratum", "cluster": "psu"}
    results = analyze_quickly(table, formula=FORMULA, impute=3, **design).results
    assert results.survey.psus == 36 and results.ols.coefficients["incomplete"].robust_df < results.ols.robust.df == 24
    assert np.isfinite(results.ols.joint_tests["sort"].robust_p_value)


def test_nothing_missing_gives_the_ordinary_run(table, analyze_quickly):
    results = analyze_quickly(table, formula="y ~ x", impute=20).results
    assert results.imputation is None and not results.study_designs


def test_imputation_is_offered_where_the_lost_rows_differ(incomplete_table, analyze_quickly):
    check = analyze_quickly(incomplete_table, formula=FORMULA).results.checks["missing_rows"]
    assert (check.finding, check.next_step, check.remedy.outcome.rows_after) == (
        "differ",
        "--impute 20",
        len(incomplete_table),
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"formula": "y ~ incomplete | firm"}, r"C\(firm\)"),
        ({"formula": "y ~ x | incomplete ~ z1"}, "instruments"),
        ({"formula": FORMULA, "weights": "psu", "weight_type": "frequency"}, "expand the table"),
        ({"formula": FORMULA, "impute": 1}, "impute"),
    ],
)
def test_unsupported_model_names_the_fix(table, analyze_quickly, settings, message):
    with pytest.raises(InputError, match=message):
        analyze_quickly(table, **{"impute": 5} | settings)


def test_table_over_the_limit_is_refused(incomplete_table, analyze_quickly, monkeypatch):
    monkeypatch.setattr(imputation, "MAX_ROWS", 100)
    with pytest.raises(InputError, match="takes up to 100 rows"):
        analyze_quickly(incomplete_table, formula=FORMULA, impute=5)


def test_predictor_missing_at_random_is_covered_and_detected():
    rates = measure_rates("missing, 150 rows", 50)
    assert rates["coverage"] >= 0.92 and rates["power"] > 0.9


def test_imputing_a_few_values_hides_no_fault(table, analyze_quickly):
    table = table.assign(y=table.x + table.x**2 + table.z1 / 2, x=table.x.mask(table.index < 3))
    plain, pooled = (analyze_quickly(table, formula="y ~ x", impute=count).results for count in (None, 2))
    assert pooled.checks["curvature"].finding == "curved"
    assert pooled.summary.interpret.answer == plain.summary.interpret.answer != "yes"


def test_level_without_any_observed_value_is_refused(table, analyze_quickly):
    with pytest.raises(InputError, match="No row where 'kind' is 'c' has a value of 'x'"):
        analyze_quickly(table.assign(x=table.x.mask(table.kind == "c")), formula="y ~ x + kind", impute=2)
