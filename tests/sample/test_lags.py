"""Lags, against a join on the period in pandas."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from leastwise import InputError, analyze
from leastwise.data.sources import parts
from leastwise.engine import store
from tables import get_coefficient_field

PERIOD_COUNT = 40
MONTHS = pd.date_range("2019-01-01", periods=PERIOD_COUNT, freq="MS")
TIMES = {
    ("year", 1): pd.date_range("1950", periods=PERIOD_COUNT, freq="YE"),
    ("quarter", 1): pd.date_range("1965", periods=PERIOD_COUNT, freq="QS"),
    ("month", 1): pd.date_range("2019", periods=PERIOD_COUNT, freq="BME"),
    ("month", 2): pd.date_range("2019", periods=PERIOD_COUNT, freq="2MS"),
    ("week", 1): pd.date_range("2019-12-01", periods=PERIOD_COUNT, freq="W"),
    ("day", 1): pd.date_range("2020-02-10", periods=PERIOD_COUNT),
    ("day", 10): pd.date_range("2020-02-10", periods=PERIOD_COUNT, freq="10D"),
    ("business_day", 1): pd.bdate_range("2020-02-10", periods=PERIOD_COUNT),
    ("sunday_to_thursday", 1): pd.bdate_range("2020-02-10", periods=PERIOD_COUNT) - pd.Timedelta(days=1),
    ("time", 900): pd.date_range("2020-02-10 20:00", periods=PERIOD_COUNT, freq="15min"),
    ("number", 5): np.arange(PERIOD_COUNT) * 5 + 1800,
    ("number", 0.08): np.round(1990 + np.arange(PERIOD_COUNT) / 12, 2),
    ("yyyymm", 1): (MONTHS.year + 543) * 100 + MONTHS.month,  # Buddhist years
}


@pytest.fixture
def make_gapped_panel(make_panel):
    """A factory of shuffled panels with 10% of rows and 3% of x missing, a category g and times t from `times`."""

    def make_table(times, unit_count=1):
        rng = np.random.default_rng(0)
        table = make_panel(rng, unit_count, PERIOD_COUNT, index_columns=("shop", "period"))
        table = table.sample(frac=0.9, random_state=0, ignore_index=True)
        x = table.x.mask(rng.random(len(table)) < 0.03)
        return table.assign(t=times[table.period.to_numpy()], x=x, g=rng.choice([*"ab"], len(table)))

    return make_table


def compute_lag(table, column, lag):
    """Return `column` of the same shop `lag` periods earlier, or NaN where that row is absent."""
    lagged_index = pd.MultiIndex.from_arrays([table.shop, table.period - lag])
    return table.set_index(["shop", "period"])[column].reindex(lagged_index).to_numpy()


@pytest.mark.parametrize("calendar", TIMES, ids=str)
def test_lag_is_missing_across_gap_in_every_calendar(calendar, make_gapped_panel):
    table = make_gapped_panel(TIMES[calendar])
    results = analyze(table.drop(columns="period"), formula="y ~ lag(x) + lag(y, 3)", time="t").results
    oracle = smf.ols("y ~ a + b", table.assign(a=compute_lag(table, "x", 1), b=compute_lag(table, "y", 3))).fit()
    assert get_coefficient_field(results, "estimate") == pytest.approx(oracle.params.to_numpy())
    assert (results.data.calendar.grain, results.data.calendar.step) == calendar


@pytest.mark.parametrize("block_bytes", [300, 3_000, 10**7])
def test_panel_lags_with_filter_and_prediction_at_any_block_size(tmp_path, monkeypatch, block_bytes, make_gapped_panel):
    monkeypatch.setattr(parts, "TEXT_BYTES", block_bytes)
    monkeypatch.setattr(store, "MEMORY_BUDGET", 5_000)
    table = make_gapped_panel(TIMES["month", 1], unit_count=6)
    table.assign(t=table.t.mask(table.index == 5)).to_csv(path := tmp_path / "panel.csv", index=False)
    table.loc[5, "period"] = -100
    formula = "diff(y) ~ lag(g) + lag(change, 11) + center(diff(diff(x)))"
    analysis = analyze(path, formula=formula, derive={"change": "diff(x)"}, time="t", unit="shop", where="g == 'a'")

    table = table.assign(dy=table.y - compute_lag(table, "y", 1), dx=table.x - compute_lag(table, "x", 1))
    table = table.assign(
        a=compute_lag(table, "g", 1), b=compute_lag(table, "dx", 11), c=table.dx - compute_lag(table, "dx", 1)
    )
    oracle = smf.ols("dy ~ a + b + center(c)", table[table.g == "a"].dropna()).fit()
    assert get_coefficient_field(analysis.results, "estimate") == pytest.approx(oracle.params.to_numpy())
    complete = table.dropna(subset=[*"abc"])
    scored = analysis.predict(path)
    assert scored.prediction.dropna().to_dict() == pytest.approx(oracle.predict(complete).to_dict())
    assert scored.reason[5] == "missing: t"


def test_prediction_uses_fitted_calendar(make_gapped_panel):
    table = make_gapped_panel(TIMES["month", 1])
    analysis = analyze(table, formula="y ~ lag(y)", time="t")
    new_rows = pd.DataFrame({"t": ["2030-01-31", "2030-03-29", "2030-04-30"], "y": [1, 2, None]})
    scored = analysis.predict(new_rows)
    assert scored.reason[:2].tolist() == ["no lag: lag(y)"] * 2
    assert scored.prediction[2] == pytest.approx(get_coefficient_field(analysis.results, "estimate") @ [1, 2])


@pytest.mark.parametrize(
    ("formula", "settings", "message"),
    [
        ("y ~ lag(x)", {}, "needs a time order.*--time"),
        ("y ~ lag(x)", {"time": "t", "unit": "g"}, "same period of 't' and of the same 'g'"),
        ("y ~ lag(x)", {"time": "t", "unit": "y"}, "No unit of 'y' has two values"),
        ("y ~ lag(x, -1)", {"time": "t"}, "whole number of periods"),
        ("y ~ lag(x, 100)", {"time": "t", "unit": "shop"}, "Too few rows.*no lag"),
        ("y ~ diff(y)", {"time": "t"}, "cannot also be a predictor"),
        ("y ~ x", {"time": "u", "derive": {"u": "lag(t)"}}, "cannot themselves be lagged"),
    ],
)
def test_invalid_lag_raises_input_error(formula, settings, message, make_gapped_panel):
    with pytest.raises(InputError, match=message):
        analyze(make_gapped_panel(TIMES["day", 1], unit_count=3), formula=formula, **settings)


def test_tied_times_require_unit(make_gapped_panel):
    table = make_gapped_panel(TIMES["day", 1], unit_count=3).drop(columns=["shop", "x"])
    with pytest.raises(InputError, match="--unit"):
        analyze(table.assign(y=table.y.round()), formula="y ~ lag(y)", time="t")


def test_differenced_target_is_optional_in_prediction(make_gapped_panel):
    table = make_gapped_panel(TIMES["day", 1])
    analysis = analyze(table, formula="diff(y) ~ x", time="t")
    assert analysis.predict(table[["x"]]).prediction.equals(analysis.predict(table).prediction)


def test_lagged_logarithm_has_percent_effect(make_gapped_panel):
    table = make_gapped_panel(TIMES["day", 1]).assign(x=lambda df: np.exp(df.x))
    results = analyze(table, formula="y ~ lag(log(x), 2)", time="t").results
    oracle = smf.ols("y ~ np.log(a)", table.assign(a=compute_lag(table, "x", 2))).fit()
    assert results.ols.coefficients["lag(log(x), 2)"].estimate == pytest.approx(oracle.params.iloc[1])
    assert [(effect.column, effect.change) for effect in results.summary.effects] == [("lag(x, 2)", "percent")]
