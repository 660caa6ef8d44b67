"""The median held-out error, the check of its segments, and the sentences of the prediction verdict."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from calibration import make_linear_table

from report.reports import extract_text, render_html


def split_rows(analysis, table):
    is_held_out = (analysis.rows()["fold"] == "holdout").to_numpy()
    return table[~is_held_out], table[is_held_out]


def extract_verdict(analysis):
    return extract_text(render_html(analysis)).split("Can I predict with it?")[1][:700]


@pytest.mark.parametrize("response", ["y", "log(y)"])
def test_median_errors_match_statsmodels_in_target_units(response, analyze_quickly):
    table, _ = make_linear_table(np.random.default_rng(0), 250)
    analysis = analyze_quickly(table, formula=f"{response} ~ x0 + x1 + g")
    training, holdout = split_rows(analysis, table)
    fit = smf.ols(f"{response.replace('log', 'np.log')} ~ x0 + x1 + g", training).fit()
    predicted = fit.predict(holdout) if response == "y" else np.exp(fit.predict(holdout)) * np.exp(fit.resid).mean()
    errors, accuracy = (holdout.y - predicted).abs(), analysis.results.risk.accuracy
    expected = [errors.median(), (errors / holdout.y).median(), predicted.min(), predicted.max()]
    assert accuracy.rows == 75
    assert list(vars(accuracy).values())[1:] == pytest.approx(expected, rel=1e-9)
    assert f"median error is {expected[0]:#.3g}, or {expected[1]:.0%} of the observed" in extract_verdict(analysis)
    assert ("less than always guessing" in extract_verdict(analysis)) == (response == "y")


def test_target_with_negative_values_has_no_error_in_percent(analyze_quickly):
    table, _ = make_linear_table(np.random.default_rng(0), 200)
    assert "of the observed value" not in extract_verdict(analyze_quickly(table.assign(y=table.y - 20), target="y"))


def test_effects_only_error_is_that_of_the_training_means(analyze_quickly):
    table, _ = make_linear_table(np.random.default_rng(0), 300)
    analysis = analyze_quickly(table, formula="y ~ x0 + x1 | g", errors="hc3")
    training, holdout = split_rows(analysis, table)
    expected = ((holdout.y - holdout.g.map(training.groupby("g").y.mean())) ** 2).mean()
    assert analysis.results.risk.effects_only_holdout_mse == pytest.approx(expected, rel=1e-9)
    assert f"The fixed effects alone give {expected**0.5:.2f}." in extract_verdict(analysis)


def test_biased_segment_is_named_with_its_mean_error(analyze_quickly):
    table, _ = make_linear_table(np.random.default_rng(0), 1500)
    table["y"] += 1.5 * table.x1**2
    analysis = analyze_quickly(table, target="y")
    check, (training, holdout) = analysis.results.checks["segments"], split_rows(analysis, table)
    errors = holdout.y - smf.ols("y ~ x0 + x1 + x2 + g", training).fit().predict(holdout)
    is_inside = holdout.x1.between(check.facts.get("low", -np.inf), check.facts.get("high", np.inf))
    assert (check.finding, check.subjects, analysis.results.summary.predict.answer) == ("biased", ("x1",), "with_care")
    assert check.facts["bias"] == pytest.approx(errors[is_inside].mean(), rel=1e-9)
    direction = "low" if errors[is_inside].mean() > 0 else "high"
    assert f"it predicts too {direction}, by {abs(errors[is_inside].mean()):.2f}" in extract_verdict(analysis)


def test_imprecise_level_is_named(analyze_quickly):
    table, errors = make_linear_table(np.random.default_rng(0), 1500)
    analysis = analyze_quickly(table.assign(y=table.y + 10 + 3 * errors * (table.g == "c")), target="y")
    assert "Where g is c, its median error is" in extract_verdict(analysis)


def test_heavy_tails_alone_do_not_qualify_predictions(analyze_quickly):
    rng = np.random.default_rng(0)
    results = analyze_quickly(make_linear_table(rng, 1500, errors=rng.standard_t(3, 1500) / 2)[0], target="y").results
    assert (results.checks["shapiro"].status, results.summary.predict.answer) == ("problem", "yes")


def test_cluster_effects_are_not_segment_bias(analyze_quickly):
    rng = np.random.default_rng(0)
    firm = np.arange(1500) // 50
    x = rng.normal(size=30)[firm]
    table = pd.DataFrame({"firm": firm, "x": x, "y": 2 * x + rng.normal(size=30)[firm] + rng.normal(size=1500) / 4})
    assert analyze_quickly(table, formula="y ~ x", cluster="firm").results.checks["segments"].finding == "even"


def test_gain_from_a_few_large_values_is_qualified(analyze_quickly):
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    results = analyze_quickly(
        pd.DataFrame({"x": x, "y": np.exp(0.6 * x + 1.1 * rng.normal(size=3000))}), target="y"
    ).results
    assert (results.checks["beats_mean"].finding, results.summary.predict.answer) == ("median_better", "with_care")
