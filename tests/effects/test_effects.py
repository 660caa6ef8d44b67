"""Effect statements in the summary, against statsmodels and NumPy."""

import math

import numpy as np
import pytest
import statsmodels.formula.api as smf

from leastwise import analyze
from report.reports import extract_text, render_html
from tables import make_random_table

TABLE = make_random_table(0, 400, level_count=2).assign(x0=lambda df: np.exp(df.x0 / 4), y=lambda df: np.exp(df.y / 5))


def compute_effects(formula, column, table=TABLE):
    """Return the summary effects of `column` when `formula` is fitted to `table`."""
    return [effect for effect in analyze(table, formula=formula).results.summary.effects if effect.column == column]


def test_log_terms_have_percent_effects():
    oracle = smf.ols("np.log(y) ~ np.log(x0) + g", TABLE).fit(cov_type="HC3", use_t=True)
    (log_effect,), (level_effect,) = (compute_effects("log(y) ~ log(x0) + g", column) for column in ("x0", "g"))
    assert (log_effect.change, log_effect.amount, log_effect.in_percent) == ("percent", 10, True)
    assert [log_effect.ci_low, log_effect.ci_high] == pytest.approx(
        100 * (1.1 ** oracle.conf_int().loc["np.log(x0)"] - 1)
    )
    assert (level_effect.start, level_effect.end) == ("level 0", "level 1")
    assert level_effect.estimate == pytest.approx(100 * math.expm1(oracle.params["g[T.level 1]"]))


def test_interaction_has_one_slope_per_level():
    *simple_effects, interaction = compute_effects("y ~ x1 * g", "x1")
    assert not interaction.significant
    slopes = {effect.given["g"]: effect.estimate for effect in simple_effects}
    assert (interaction.across.end, interaction.estimate) == (
        "level 1",
        pytest.approx(slopes["level 1"] - slopes["level 0"]),
    )
    assert slopes == pytest.approx({level: np.polyfit(rows.x1, rows.y, 1)[0] for level, rows in TABLE.groupby("g")})
    (plot,) = analyze(TABLE, formula="y ~ x1 * g").plot_data.effects
    assert (plot.column, list(plot.curves)) == ("x1", ["level 0", "level 1"])


def test_polynomial_effect_spans_interquartile_range():
    (effect,) = compute_effects("y ~ poly(x1, 2)", "x1")
    low, high = np.polyval(np.polyfit(TABLE.x1, TABLE.y, 2), TABLE.x1.quantile([0.25, 0.75]))
    assert (effect.change, effect.estimate) == ("range", pytest.approx(high - low))


def test_effect_step_scales_with_column():
    (unscaled,), (scaled,) = (compute_effects("y ~ x1", "x1", TABLE.assign(x1=TABLE.x1 * scale)) for scale in (1, 1e4))
    assert (unscaled.amount, scaled.amount, scaled.estimate) == (1, 1e4, pytest.approx(unscaled.estimate))


def test_ridge_verdict_depends_on_dimension_and_penalty():
    rng = np.random.default_rng(0)
    wide_table = make_random_table(1, 160, 90).assign(y=lambda df: df.x0 + rng.normal(size=160) * 4)
    assert analyze(wide_table, target="y").results.summary.ridge == "helped"
    assert analyze(make_random_table(1, 2000), target="y").results.summary.ridge == "no_clear_difference"
    assert analyze(make_random_table(1, 2000), target="y", ridge_lambda=5).results.summary.ridge == "hurt"


@pytest.mark.parametrize("absent", ["level 0", "level 1"])
def test_unobserved_level_combination_has_no_effect(absent):
    table = TABLE.assign(h=np.where((TABLE.x2 > 5) & (TABLE.g != absent), "v", "u"))
    assert [effect.given["g"] for effect in compute_effects("y ~ g * h", "h", table)] == [
        *{"level 0", "level 1"} - {absent}
    ]


def test_threshold_outside_quartiles_uses_full_range():
    (effect,) = compute_effects("y ~ I(x1 > 8)", "x1")
    assert effect.estimate == pytest.approx(TABLE.y.groupby(TABLE.x1 > 8).mean().diff().iloc[-1])


def test_nonmonotonic_effect_is_split_at_turning_point():
    table = TABLE.assign(y=(TABLE.x1 - 5.5) ** 2 + TABLE.y / 10)
    a, b, _ = np.polyfit(table.x1, table.y, 2)
    left, right = compute_effects("y ~ poly(x1, 2)", "x1", table)
    assert (left.shape, left.start) == ("valley", pytest.approx(-b / 2 / a, abs=0.03))
    assert left.end < left.start < right.end and min(left.estimate, right.estimate) > 0
    assert "The fitted curve is a U" in repr(analyze(table, formula="y ~ poly(x1, 2)"))


def test_binary_columns_are_worded_as_levels_and_probabilities():
    table = TABLE.assign(d=(TABLE.x1 > 5) * 1, y=(TABLE.y > TABLE.y.median()) * 1)
    difference = 100 * table.y.groupby(table.d).mean().diff().iloc[-1]
    summary_text = " ".join(repr(analyze(table, formula="y ~ d")).split())
    assert (
        f"The probability of y is {difference:.1f} percentage points higher where d is 1 rather than 0" in summary_text
    )


def test_focus_is_reported_even_if_insignificant():
    table = TABLE.assign(noise=np.random.default_rng(1).normal(size=400), twin=2 * TABLE.x1)
    analysis = analyze(table, formula="y ~ x1 + x2 + twin + noise", focus="noise,twin")
    assert [(effect.column, effect.significant) for effect in analysis.results.summary.effects] == [("noise", False)]
    assert "twin has no estimate" in repr(analysis)


@pytest.mark.parametrize("base", ["a", "b", "c"])
def test_largest_interaction_contrast_is_independent_of_base_level(base):
    table = TABLE.assign(h=np.array(list("abc"))[np.arange(400) % 3])
    table["y"] += (table.g == "level 1") * table.h.map({"a": 0, "b": -4, "c": 4})
    effect = analyze(table, formula=f"y ~ g * C(h, base='{base}')", focus="h").results.summary.effects[0]
    assert ({effect.start, effect.end}, effect.across.column, effect.comparisons, effect.significant) == (
        {"b", "c"},
        "g",
        3,
        True,
    )


def test_many_levels_give_one_lowest_to_highest_effect():
    table = TABLE.assign(h=[f"h{row % 10}" for row in range(400)])
    (effect,), means = compute_effects("y ~ h", "h", table), table.y.groupby(table.h).mean()
    assert (effect.start, effect.end, effect.comparisons) == (means.idxmin(), means.idxmax(), 45)


def test_exact_fit_omits_rounding_error_effects():
    assert compute_effects("y ~ x1 + x2", "x2", TABLE.assign(y=TABLE.x1 / 3)) == []


def test_summary_page_states_contrast_and_describes_lags():
    analysis = analyze(
        TABLE.assign(t=range(400)),
        formula="y ~ x1 + lag(x1, 2) + x2",
        time="t",
        focus="x1",
        contrast="x1 + `lag(x1, 2)`",
    )
    summary_text = extract_text(render_html(analysis)).partition("Can I predict")[0]
    assert "The contrast x1 + lag(x1, 2) is" in summary_text and "increase of 1 in x1 2 periods earlier" in summary_text
    assert "Adjusted for x2." in summary_text
