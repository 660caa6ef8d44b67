"""Two-stage least squares, its first stage, and the tests of its instruments."""

import math

import numpy as np
import pytest
import statsmodels.formula.api as smf

from designs import measure_rates
from leastwise import InputError

ONE, TWO = "y ~ x + kind | d1 ~ z1 + z2", "y ~ x | firm + year | d1 + d2 ~ z1 + z2 + z3"
CASES = {
    "classical": {"formula": ONE, "errors": "classical"},
    "hc1": {"formula": ONE, "errors": "hc1", "weights": "w"},
    "hc3": {"formula": "y ~ x | d1 ~ z1 + z2"},
    "cr2": {"formula": "y ~ x | d1 ~ z1 + z2", "cluster": "firm"},
    "cr1": {"formula": TWO, "cluster": "firm", "errors": "cr1", "weights": "w"},
    "two_way": {"formula": TWO, "cluster": ["firm", "year"], "errors": "cr1"},
    "driscoll_kraay": {"formula": ONE, "time": "year", "errors": "driscoll-kraay", "newey_west_lags": 2},
}


@pytest.mark.parametrize("case", CASES)
def test_coefficients_equal_r(table, analyze_quickly, assert_equal_to_r, case):
    results = analyze_quickly(table, **CASES[case]).results
    assert results.estimator == "2sls"
    assert_equal_to_r(results.ols.coefficients, case)


def test_first_stage_and_r_squared_equal_r(table, analyze_quickly, r_values):
    weighted, plain = (analyze_quickly(table, **CASES[case]).results for case in ("hc1", "classical"))
    for name, term in weighted.instruments.first_stages["d1"].coefficients.items():
        assert vars(term) == pytest.approx(r_values["first_stage"][name], rel=1e-6, abs=0)
    assert plain.instruments.first_stages["d1"].f_statistic == pytest.approx(r_values["first_stage_f"])
    assert plain.ols.r_squared == pytest.approx(r_values["r_squared"])


def test_least_squares_comparison_equals_the_run_without_instruments(table, analyze_quickly):
    compared = analyze_quickly(table, formula=ONE, cluster="firm").results.instruments.least_squares["d1"]
    expected = analyze_quickly(table, formula="y ~ x + kind + d1", cluster="firm").results.ols.coefficients["d1"]
    assert vars(compared) == pytest.approx(vars(expected))


@pytest.mark.parametrize("instruments", ["z2", "z2 + z3", "z1 + z2 + z3"])
def test_anderson_rubin_limits_are_where_the_statsmodels_test_rejects(table, analyze_quickly, instruments):
    def compute_p_value(slope):
        fit = smf.ols(f"I(y - {slope} * d1) ~ x + {instruments}", table).fit(cov_type="HC3")
        return fit.f_test(instruments.replace(" +", ",")).pvalue

    table["y"] += table.d2  # so that the instruments are valid
    stage = analyze_quickly(table, formula=f"y ~ x | d1 ~ {instruments}").results.instruments.first_stages["d1"]
    (interval,) = stage.anderson_rubin
    assert [compute_p_value(interval.low), compute_p_value(interval.high)] == pytest.approx([0.05, 0.05])
    assert stage.anderson_rubin_p_value == pytest.approx(compute_p_value(0))


def test_irrelevant_instrument_gives_an_unbounded_set_and_no_answer(table, analyze_quickly):
    results = analyze_quickly(table, formula="y ~ x | d1 ~ w").results
    intervals = results.instruments.first_stages["d1"].anderson_rubin
    assert math.isnan(intervals[0].low) and math.isnan(intervals[-1].high)
    assert (results.checks["weak_instruments"].finding, results.summary.interpret.answer) == ("unbounded", "no")
    assert not results.summary.effects


def test_effective_f_of_one_instrument_is_the_robust_f_against_23(table, analyze_quickly):
    stage = analyze_quickly(table, formula="y ~ x | d1 ~ z2", errors="hc1").results.instruments.first_stages["d1"]
    assert stage.effective_f == pytest.approx(smf.ols("d1 ~ x + z2", table).fit(cov_type="HC1").tvalues["z2"] ** 2)
    assert stage.critical_f == pytest.approx(23.109, abs=1e-3)  # Montiel Olea and Pflueger's Table 1


def test_conditional_f_and_over_identification_equal_their_regressions(table, analyze_quickly):
    def fit_two_stage(target, regressors):
        projected = {name: smf.ols(f"{name} ~ x + z1 + z2 + z3", table).fit().fittedvalues for name in regressors}
        second = smf.ols(f"{target} ~ x + {' + '.join(regressors)}", table.assign(**projected)).fit()
        residuals = table.assign(e=table[target] - second.predict(table))
        return smf.ols("e ~ x + z1 + z2 + z3", residuals).fit().f_test("z1, z2, z3").fvalue * 3

    summary = analyze_quickly(table, formula="y ~ x | d1 + d2 ~ z1 + z2 + z3", errors="classical").results.instruments
    assert summary.first_stages["d1"].f_statistic == pytest.approx(fit_two_stage("d1", ["d2"]) / 2)
    assert summary.over_identification.f_statistic == pytest.approx(fit_two_stage("y", ["d1", "d2"]))  # Basmann's


def test_sampling_weights_give_the_linearized_sandwich(table, analyze_quickly):
    settings = {"weights": "w", "weight_type": "sampling", "cluster": "firm"}
    actual = analyze_quickly(table, formula="y ~ 1 | d1 ~ z1", **settings).results.ols.coefficients["d1"]
    x, z = (np.column_stack([np.ones(len(table)), table[name]]) for name in ("d1", "z1"))
    bread = np.linalg.inv(z.T * table.w.to_numpy() @ x)
    residuals = (table.y - x @ bread @ z.T @ (table.w * table.y)) * table.w
    sums = np.array([z[table.firm == firm].T @ residuals[table.firm == firm] for firm in range(1, 37)]) @ bread[1]
    assert actual.robust_std_error == pytest.approx(np.sqrt(36 / 35 * sums @ sums))


def test_interacted_and_categorical_parts_keep_plain_names(table, analyze_quickly):
    results = analyze_quickly(table, formula="y ~ kind | d1 * kind ~ z1 * kind + center(z2)").results
    assert [*results.instruments.first_stages] == ["d1", "d1:kind[T.b]", "d1:kind[T.c]"]
    assert results.model.formula == "y ~ kind | d1 + d1:kind ~ z1 + center(z2) + z1:kind"
    assert results.data.columns["z2"].role == "instrument"


def test_prediction_needs_no_instrument(table, analyze_quickly):
    analysis = analyze_quickly(table, formula=TWO, intervals="classical")
    predicted, rows = analysis.predict(table[["x", "d1", "d2", "firm", "year"]]), analysis.rows()
    for left, right in (("prediction", "fitted"), ("ci_low", "ci_low"), ("pi_high", "pi_high")):
        assert predicted[left].to_numpy() == pytest.approx(rows[right].to_numpy())
    assert rows.cooks_distance.isna().all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"formula": "y ~ x | d1 + d2 ~ z1"}, "Too few instruments.*Add instruments"),
        ({"formula": "y ~ x | d1 ~ x"}, "Too few instruments"),
        ({"formula": "y ~ x | d1 ~ I(2 * x)"}, "Too few instruments"),
        ({"formula": "y ~ x | firm | d1 ~ psu"}, "Too few instruments"),
        ({"formula": "y ~ x | d1 ~ d1"}, "its own instrument"),
        ({"formula": "y ~ x | x ~ z1"}, "no endogenous column"),
        ({"formula": "y ~ x | d1 ~ y"}, "cannot also be a predictor"),
        ({"formula": "y ~ x | firm | psu ~ z1"}, "nothing to instrument"),
        ({"formula": "y ~ x | d1 ~ z1 | firm"}, "a bar too many"),
        ({"formula": "y ~ x | (d1 ~ z1)"}, r"y ~ x \| d ~ z"),
        ({"formula": ONE, "versus": "y ~ x"}, "--versus needs a least-squares fit"),
        ({"formula": "y ~ x + (1 | firm)"}, r"--formula 'y ~ x \| firm'.*--formula 'y ~ x' --cluster firm$"),
        ({"formula": "y ~ (1 + x | stratum/firm) + x"}, r"'y ~ x \| stratum\^firm'.*'y ~ x' --cluster stratum$"),
    ],
)
def test_unidentified_or_unsupported_formula_names_the_fix(table, analyze_quickly, settings, message):
    with pytest.raises(InputError, match=message):
        analyze_quickly(table, **settings)


def test_weak_instruments_are_covered_where_the_wald_interval_is_not():
    rates = measure_rates("instruments, 4 weak", 60)
    assert rates["coverage"] >= 0.92 > 0.8 > rates["Wald coverage"]
    assert measure_rates("instruments, 3 strong", 10)["power"] == 1


def test_invalid_instrument_is_detected():
    assert measure_rates("instruments, 1 of 3 invalid", 10)["instruments disagree"] >= 0.8
