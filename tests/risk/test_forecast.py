"""The naive forecasts and the series, against pandas."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import leastwise
from leastwise.sample import model_matrix
from report.reports import extract_text, render_html


def make_series(frequency, periods, shops=1):
    times = np.repeat(pd.date_range("2015-01-01", periods=periods, freq=frequency), shops)
    rng = np.random.default_rng(periods)
    x = rng.normal(size=len(times))
    y = 1000 + 3 * x + np.sin(np.arange(len(times)) / shops) + rng.normal(size=len(times))
    return pd.DataFrame({"when": times, "x": x, "y": y}).sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    ("frequency", "periods", "shops", "season", "length"),
    [("h", 200, 1, "day", 24), ("D", 90, 3, "week", 7), ("B", 90, 1, "week", 5), ("W", 200, 2, "year", 52),
     ("ME", 60, 1, "year", 12), ("QS", 40, 9, "year", 4)],
)  # fmt: skip
def test_forecast_rmse_matches_pandas(monkeypatch, frequency, periods, shops, season, length):
    monkeypatch.setattr(model_matrix, "BATCH_ROWS", (7, 7))  # so that times are split between batches
    table = make_series(frequency, periods, shops)
    analysis = leastwise.analyze(table, formula="y ~ x", time="when", format="json")
    is_holdout = (analysis.rows().fold == "holdout").to_numpy()
    table["predicted"] = smf.ols("y ~ x", table[~is_holdout]).fit().predict(table)
    training, holdout = (part.groupby("when").mean() for part in (table[~is_holdout], table[is_holdout]))
    forecasts = {
        "model": holdout.predicted,
        "naive": training.y.iloc[-1],
        season: np.resize(training.y.iloc[-length:], len(holdout)),
    }
    forecast = analysis.results.forecast
    assert forecast.errors == pytest.approx(
        {name: ((holdout.y - values) ** 2).mean() ** 0.5 for name, values in forecasts.items()}
    )
    assert (forecast.times, forecast.averaged) == (len(holdout), shops > 1)
    plotted, means = analysis.plot_data.series, table.groupby("when").mean()
    np.testing.assert_allclose([plotted.observed, plotted.predicted], [means.y, means.predicted])
    assert (plotted.times >= plotted.holdout_start).sum() == len(holdout)


def test_report_notes_better_naive_forecast_and_incomplete_season():
    table = make_series("ME", 14).sort_values("when").assign(y=lambda t: t.y + 50 * np.arange(14))
    text = extract_text(render_html(leastwise.analyze(table, formula="y ~ x", time="when", format="html")))
    assert "A naive forecast does at least as well" in text and "do not cover a whole season" in text


def test_no_holdout_keeps_figure_and_omits_forecast_comparison():
    analysis = leastwise.analyze(make_series("YS", 30), formula="y ~ x", time="when", test_size=0, format="html")
    assert analysis.results.forecast.errors == {}
    assert 'data-kind="series"' in render_html(analysis) and 'id="forecasts"' not in render_html(analysis)


def test_long_series_is_downsampled():
    analysis = leastwise.analyze(make_series("h", 5000), formula="y ~ x", time="when", format="json")
    assert 400 < len(analysis.plot_data.series.times) <= 502


@pytest.mark.parametrize("trend", ["when", "step"])
def test_trend_continuation_is_not_extrapolation(trend):
    table = make_series("ME", 150).sort_values("when").assign(step=range(150), x=lambda t: np.arange(150) % 3)
    table.loc[table.step == 65, "x"] = 9
    flagged = (
        leastwise.analyze(table[:60], formula=f"y ~ x + {trend}", time="when", format="json")
        .predict(table[60:])
        .extrapolation
    )
    assert [step for step in table.step[60:][flagged] if step != 118] == [65, *range(119, 150)]  # 118 is the horizon


@pytest.mark.parametrize(("formula", "lag"), [("y ~ lag(y)", 1), ("log(y) ~ x + lag(log(y), 3) + lag(y, 2)", 2)])
def test_model_with_lagged_target_is_compared_with_that_lag(analyze_quickly, formula, lag):
    table = make_series("D", 120).sort_index()
    table["y"] = 1000 + (table.x.shift(7, fill_value=0) + 0.2).cumsum()
    analysis = analyze_quickly(table, formula=formula, time="when")
    rows, forecast = analysis.rows(), analysis.results.forecast
    expected = rows.observed.diff(lag)[rows.fold == "holdout"]
    assert forecast.errors["lagged"] == pytest.approx((expected**2).mean() ** 0.5)
    assert f"the target at lag {lag}" in extract_text(render_html(analysis))
