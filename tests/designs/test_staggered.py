"""The imputation estimate of a treatment that units adopt for good."""

import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from designs import measure_rates
from leastwise.estimators import counterfactual

FORMULA = "outcome ~ treated + x | firm + year"


def test_effect_equals_fixest_and_names_what_it_leaves_out(table, analyze_quickly, r_values):
    results = analyze_quickly(table, formula=FORMULA, weights="w").results
    effect = results.treatment_effect
    assert effect.estimate == pytest.approx(r_values["treatment_effect"])
    assert (effect.always_treated_units.first, effect.periods_without_controls.first) == (("1", "2"), ("2009", "2010"))
    assert effect.rows + effect.rows_left_out == table.treated.sum()
    assert [*effect.by_event_time] == [str(time) for time in range(-5, 5)]
    assert results.model.focus == ("treated",) and not results.summary.effects
    assert results.checks["reset"].finding == "staggered_treatment"


@pytest.mark.parametrize(
    ("settings", "changes"),
    [
        ({"formula": FORMULA, "time": "year"}, {}),
        ({"formula": "outcome ~ x + treated + C(year) + C(firm)"}, {}),
        ({"formula": "outcome ~ treated + x + C(year) | firm"}, {"treated": lambda rows: rows.treated == 1}),
        (
            {"formula": "outcome ~ treated + x | year + firm"},
            {"year": lambda rows: [f"13/{(y - 2001) * 5 % 12 + 1}/{y}" for y in rows.year]},
        ),
        (
            {"formula": "outcome ~ treated + x | a + b"},
            {"a": lambda rows: rows.year - 1995, "b": lambda rows: rows.firm},
        ),
    ],
)
def test_spelling_of_the_model_changes_nothing(table, analyze_quickly, settings, changes):
    expected = analyze_quickly(table, formula=FORMULA).results.treatment_effect
    actual = analyze_quickly(
        table.assign(**changes).sample(frac=1, random_state=0), **settings
    ).results.treatment_effect
    for key in ("estimate", "robust_std_error", "robust_df", "pretrend_p_value"):
        assert getattr(actual, key) == pytest.approx(getattr(expected, key)), key


def test_chunks_of_event_times_change_nothing(table, analyze_quickly, monkeypatch):
    expected = analyze_quickly(table, formula=FORMULA).results.treatment_effect
    monkeypatch.setattr(counterfactual, "MAX_CELLS", 100)
    for time, actual in analyze_quickly(table, formula=FORMULA).results.treatment_effect.by_event_time.items():
        assert vars(actual) == pytest.approx(vars(expected.by_event_time[time]))


def test_placebos_are_leads_fitted_on_the_untreated_rows(table, analyze_quickly):
    starts = table.firm.map(table[table.treated == 1].groupby("firm").year.min())
    leads = {f"lead{count}": 1.0 * (table.year == starts - count) for count in range(1, 6)}
    fit = smf.ols(
        f"outcome ~ x + C(firm) + C(year) + {' + '.join(leads)}", table.assign(**leads)[table.treated == 0]
    ).fit()
    placebos = analyze_quickly(table, formula=FORMULA).results.treatment_effect.placebos
    assert [placebo.estimate for placebo in placebos[::-1]] == pytest.approx(fit.params[[*leads]].tolist())


def test_two_periods_give_welch_s_test_of_the_changes(analyze_quickly):
    before, after = np.random.default_rng(0).normal(size=(2, 24))
    is_treated = np.arange(24) < 12
    rows = {
        "id": [*range(24)] * 2,
        "year": np.repeat([1, 2], 24),
        "d": [0] * 24 + [*1 * is_treated],
        "y": [*before, *after],
    }
    results = analyze_quickly(pd.DataFrame(rows), formula="y ~ d | id + year").results
    effect, welch = (
        results.treatment_effect,
        stats.ttest_ind((after - before)[:12], (after - before)[12:], equal_var=False),
    )
    assert not effect.is_staggered and effect.estimate == pytest.approx(results.ols.coefficients["d"].estimate)
    assert (effect.estimate / effect.robust_std_error, effect.robust_df) == pytest.approx((welch.statistic, 22))


def test_one_treated_unit_gets_no_interval(table, analyze_quickly):
    effect = analyze_quickly(
        table.assign(treated=table.treated * (table.firm == 3)), formula=FORMULA
    ).results.treatment_effect
    assert math.isfinite(effect.estimate) and math.isnan(effect.robust_ci_low)


def test_long_panel_is_binned(analyze_quickly):
    unit, week = np.indices((8, 100)).reshape(2, -1)
    treated = 1 * (week >= np.array([10, 10, 40, 40, *[200] * 4])[unit])
    rows = pd.DataFrame(
        {"id": unit, "week": week, "d": treated, "y": 2 * treated + np.random.default_rng(0).normal(size=800)}
    )
    effects = analyze_quickly(rows, formula="y ~ d | id + week").results.treatment_effect.effects
    assert [(effect.first, effect.last) for effect in effects] == [(time, time + 2) for time in range(0, 90, 3)]


@pytest.mark.parametrize(
    ("settings", "changes"),
    [
        ({"formula": FORMULA}, {"treated": lambda rows: rows.treated * (rows.year != 2008)}),
        ({"formula": FORMULA}, {"treated": lambda rows: rows.treated * rows.psu}),
        ({"formula": FORMULA, "focus": "x"}, {}),
        ({"formula": "outcome ~ treated * x | firm + year"}, {}),
        ({"formula": "outcome ~ treated + x | firm"}, {}),
    ],
)
def test_other_designs_get_no_treatment_effect(table, analyze_quickly, settings, changes):
    assert analyze_quickly(table.assign(**changes), **settings).results.treatment_effect is None


def test_growing_effects_are_covered_where_the_two_way_coefficient_is_not():
    rates = measure_rates("staggered, 60 units", 40)
    assert rates["coverage"] >= 0.92 > 0.7 > rates["two-way coverage"]
    assert rates["power"] > 0.9 and rates["pre-trend rejected"] <= 0.1


def test_pretrend_is_detected():
    assert measure_rates("staggered, with a pre-trend", 10)["pre-trend rejected"] >= 0.5


MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct"]


@pytest.mark.parametrize(
    ("formula", "changes"),
    [
        (FORMULA, {"treated": lambda rows: np.where(rows.treated, "treated", "untreated")}),
        (FORMULA, {"treated": lambda rows: 1 - rows.treated}),
        (FORMULA, {"year": lambda rows: [f"wave {year - 2000}" for year in rows.year]}),
        (FORMULA, {"year": lambda rows: [MONTHS[year - 2001] for year in rows.year]}),
        ("outcome ~ treated + x | firm + region^year", {"region": "north"}),
    ],
)
def test_labels_of_the_treatment_and_the_periods_change_no_effect(table, analyze_quickly, formula, changes):
    expected = analyze_quickly(table, formula=FORMULA).results.treatment_effect
    actual = analyze_quickly(table.assign(**changes), formula=formula).results.treatment_effect
    assert (actual.estimate, actual.is_staggered) == (pytest.approx(expected.estimate), True)


def test_questions_that_rest_on_the_two_way_coefficient_are_withheld(table, analyze_quickly):
    questions = {"scenario": ["treated = 0", "x = 1"], "explain_from": "year == 2001", "explain_to": "year == 2008"}
    analysis = analyze_quickly(table, formula=FORMULA, **questions)
    assert [*analysis.results.scenarios] == ["x = 1"] and analysis.results.decomposition is None
    assert "No what-if or decomposition that involves treated" in " ".join(repr(analysis).split())
