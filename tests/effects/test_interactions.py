"""Slopes of interactions, differences in differences and means of nested factors, against statsmodels."""

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf

from leastwise import InputError

PRODUCTS = list("abcdefgh")
ROBUST = {"cov_type": "HC3", "use_t": True}


def make_sales(row_count=480):
    rng = np.random.default_rng(0)
    index = np.arange(row_count)
    table = pd.DataFrame(
        {
            "product": np.array(PRODUCTS)[index % 8],
            "price": rng.uniform(1, 9, row_count),
            "age": rng.integers(20, 60, row_count),
            "treated": rng.integers(0, 2, row_count),
            "post": rng.integers(0, 2, row_count),
            "shelf": rng.choice(["low", "mid", "top"], row_count),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(3 * index, "D"),
            "w": rng.uniform(1, 3, row_count),
        }
    )
    mean = 6 - (0.5 + index % 8 / 4) * np.log(table.price) + 0.4 * table.treated * table.post + index / 900
    return table.assign(units=np.exp(mean + rng.normal(0, 0.2, row_count)))


SALES = make_sales()


def list_slopes(results, column):
    return [effect for effect in results.summary.effects if effect.column == column and effect.moderators]


def test_every_level_has_its_slope_and_equality_is_tested_jointly(analyze_quickly):
    results = analyze_quickly(SALES, formula="log(units) ~ product * log(price)", focus="price").results
    separate = smf.ols("np.log(units) ~ 0 + product + product:np.log(price)", SALES).fit(**ROBUST)
    slopes = list_slopes(results, "price")
    assert [effect.given["product"] for effect in slopes] == PRODUCTS
    limits = [(effect.ci_low, effect.ci_high) for effect in slopes]
    assert limits == pytest.approx(100 * (1.1 ** separate.conf_int().to_numpy()[8:] - 1))
    noise = SALES.assign(units=SALES.w)
    (moderation,) = analyze_quickly(noise, formula="units ~ product / price", focus="price").results.summary.moderations
    expected = smf.ols("units ~ product * price", noise).fit(**ROBUST).f_test(np.eye(16)[9:]).pvalue
    assert moderation.p_value == pytest.approx(expected)


@pytest.mark.parametrize("at", [(), "age=30,50", {"age": [30, 50]}, ["AGE = 30", "age=50"]])
def test_numeric_moderator_takes_quantiles_or_requested_values(analyze_quickly, at):
    slopes = list_slopes(analyze_quickly(SALES, formula="units ~ price * age", focus="price", at=at).results, "price")
    ages = [30, 50] if at else SALES.age.quantile([0.1, 0.5, 0.9]).tolist()
    expected = smf.ols("units ~ price * age", SALES).fit(**ROBUST).t_test([[0, 1, 0, age] for age in ages])
    assert [effect.given["age"] for effect in slopes] == pytest.approx(ages)
    assert [(effect.ci_low, effect.ci_high) for effect in slopes] == pytest.approx(expected.conf_int())


def test_requested_values_of_a_curve_give_its_derivative(analyze_quickly):
    results = analyze_quickly(SALES, formula="units ~ poly(price, 2)", at="price=2,7").results
    expected = np.polyval(np.polyder(np.polyfit(SALES.price, SALES.units, 2)), [2, 7])
    assert [effect.estimate for effect in list_slopes(results, "price")] == pytest.approx(expected)


def test_difference_in_differences_has_adjusted_cell_means(analyze_quickly):
    results = analyze_quickly(SALES, formula="units ~ post * treated + price", weights="w").results
    oracle = smf.wls("units ~ post * treated + price", SALES, weights=SALES.w).fit(**ROBUST)
    (effect,) = (effect for effect in results.summary.effects if effect.across)
    cells = (SALES.assign(post=post, treated=treated) for treated in (0, 1) for post in (0, 1))
    assert effect.cell_means == pytest.approx([np.average(oracle.predict(cell), weights=SALES.w) for cell in cells])
    assert [effect.ci_low, effect.ci_high] == pytest.approx(oracle.conf_int().loc["post:treated"].tolist())


def test_event_study_has_an_effect_for_every_period_in_order(analyze_quickly, make_panel):
    panel = make_panel(4, 16, 6, unit_sd=1, period_sd=1)
    panel = panel.assign(treated=panel.index // 6 % 2)
    panel["y"] += 9 * panel.treated * (panel.month == panel.month.max())
    results = analyze_quickly(panel, formula="y ~ treated:C(month, base=2) | firm + month").results
    coefficients = [term.estimate for term in results.ols.coefficients.values()]
    assert [effect.estimate for effect in results.summary.effects] == pytest.approx(coefficients)


def test_date_has_trend_per_year(analyze_quickly):
    (effect,) = analyze_quickly(SALES, formula="units ~ day").results.summary.effects
    expected = np.polyfit(3 * SALES.index / 365.25, SALES.units, 1)[0]
    assert (effect.is_annual_trend, effect.estimate) == (True, pytest.approx(expected))


@pytest.mark.parametrize("has_unique_labels", [True, False])
def test_nested_factor_has_adjusted_means(analyze_quickly, has_unique_labels):
    table = SALES[(SALES["product"] != "a") | (SALES.shelf != "top")].rename(columns={"product": "school"})
    table = table.assign(cell=table.school + " / " + table.shelf)
    table["room"] = table.cell if has_unique_labels else table.shelf
    results = analyze_quickly(table, formula="units ~ school / room + price", focus="school,room", weights="w").results
    oracle = smf.wls("units ~ cell + price", table, weights=table.w).fit(**ROBUST)
    matrix = patsy.dmatrix("cell + price", table.assign(price=np.average(table.price, weights=table.w)))
    for column, labels in (("school", table.school), ("room", table.cell)):
        assert list(results.means[column]) == sorted(set(labels))
        for level, mean in results.means[column].items():
            expected = oracle.t_test(np.average(matrix, axis=0, weights=table.w * (labels == level)))
            assert (mean.estimate, mean.robust_std_error) == pytest.approx((expected.effect.item(), expected.sd.item()))
    assert len(results.pairs["room"]) == 1 + 7 * 3  # within each school


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"at": "age"}, "not a column with its values"),
        ({"at": "agee=3"}, "Did you mean"),
        ({"at": "w=3"}, "not a predictor"),
        ({"at": "post=1"}, "no interaction or curve"),
        ({"at": "age=old"}, "not a number"),
        ({"at": "age=nan"}, "not a number"),
        ({"at": "age=-1"}, r"log\(age\) is undefined"),
        ({"at": "shelf=topp"}, "no row used has"),
        ({"at": {"age": list(range(1, 30))}}, "at most 20"),
        ({"randomized": "treated"}, "not a predictor"),
        ({"edition": "short"}, "'full' or 'brief'"),
    ],
)
def test_invalid_answer_settings_raise_input_error(analyze_quickly, settings, message):
    with pytest.raises(InputError, match=message):
        analyze_quickly(SALES, formula="units ~ price * log(age) + price * shelf + post", **settings)
