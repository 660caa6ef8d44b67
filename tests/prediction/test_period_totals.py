"""Period totals against statsmodels, and the coverage of their intervals under serial correlation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import signal, stats

import leastwise
from leastwise.engine.runner import open_runner
from leastwise.errors import InputError
from leastwise.prediction.period_totals import compute_period_totals
from leastwise.prediction.scoring import read_new_table
from leastwise.settings import Settings
from tables import make_random_table


def predict_totals(analysis, new_rows, period):
    with open_runner() as runner:
        table = read_new_table(analysis.results, new_rows, Settings.parse({}), runner)
        return compute_period_totals(analysis.results, table, period, runner).to_pandas().set_index("period")


def test_total_interval_matches_statsmodels_for_independent_rows():
    table, new_rows = make_random_table(1, level_count=3), make_random_table(2, 40, level_count=3)
    analysis = leastwise.analyze(table, formula="y ~ x0 + x1", format="json", intervals="classical")
    fit = smf.ols("y ~ x0 + x1", table).fit()
    totals = predict_totals(analysis, new_rows, "g")
    for level, rows in new_rows.groupby("g"):
        test = fit.t_test([len(rows), rows.x0.sum(), rows.x1.sum()])
        half_width = stats.t.ppf(0.975, fit.df_resid) * np.sqrt(test.sd.item() ** 2 + len(rows) * fit.scale)
        expected = [len(rows), test.effect.item(), test.conf_int()[0, 0], test.effect.item() + half_width]
        assert list(totals.loc[level, ["rows", "total", "ci_low", "pi_high"]]) == pytest.approx(expected)


def test_total_is_nan_with_unscored_row():
    analysis, new_rows = leastwise.analyze(make_random_table(1), target="y", format="json"), make_random_table(2, 10)
    new_rows.loc[3, "x0"] = np.nan
    (record,) = predict_totals(analysis, new_rows, "all").itertuples()
    assert np.isnan(record.total) and record.rows == 10 and "1 of its rows" in record.reason
    with pytest.raises(InputError, match="--time"):
        predict_totals(analysis, new_rows, "month")


@pytest.mark.parametrize(("shops", "formula"), [(1, "y ~ x"), (3, "y ~ x"), (1, "log(y) ~ x")])
def test_total_interval_coverage_with_serial_correlation(shops, formula):
    rng, days = np.random.default_rng(0), pd.date_range("1950-01-01", "2009-12-31")
    shocks = np.repeat(signal.lfilter([1], [1, -0.6], rng.normal(size=len(days))), shops)
    x = rng.normal(size=len(shocks))
    y = 30 + x + shocks + (shops > 1) * rng.normal(size=len(x))
    table = pd.DataFrame({"day": np.repeat(days, shops), "x": x, "y": np.exp(y / 5) if "log" in formula else y})
    past, future = table[table.day < "1970"], table[table.day >= "1970"]
    totals = predict_totals(leastwise.analyze(past, formula=formula, time="day", format="json"), future, "month")
    actual = future.groupby(future.day.dt.strftime("%Y-%m-01")).y.sum()
    assert list(totals.index) == list(actual.index)
    assert 0.92 < actual.between(totals.pi_low, totals.pi_high).mean() < 0.98


@pytest.mark.parametrize("factors", [["g"], ["g", "h"], ["h", "g", "k"]], ids=str)
def test_total_interval_with_absorbed_effects_matches_dummy_model(factors):
    rng = np.random.default_rng(3)
    table = make_random_table(3, 120, level_count=12).assign(w=rng.uniform(1, 3, 120))
    table["h"] = [f"h{code}" for code in (table.g.str[6:].astype(int) + rng.integers(0, 3, 120)) // 2]
    table["k"] = rng.choice(["a", "b", "c"], 120)
    formula = f"y ~ x0 | {' + '.join(factors)}"
    analysis = leastwise.analyze(table, formula=formula, weights="w", errors="classical", format="json")
    fit = smf.wls(formula.replace("|", "+"), table, weights=table.w).fit()
    totals = predict_totals(analysis, table.assign(part=np.arange(120) // 7), "part")
    test = fit.t_test(np.add.reduceat(fit.model.exog, range(0, 120, 7)))
    np.testing.assert_allclose(totals[["ci_low", "ci_high"]], test.conf_int(), rtol=1e-9)
