"""Filters and derived columns, against pandas and statsmodels."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from leastwise import InputError, analyze
from leastwise.data.read import read_table
from leastwise.design.formula import parse_formula
from leastwise.design.syntax import ColumnNamespace
from leastwise.engine.runner import open_runner
from leastwise.sample.derived import add_model_columns
from leastwise.settings import Settings
from tables import get_coefficient_field, make_random_table

RNG = np.random.default_rng(3)
TABLE = make_random_table(3, 240).assign(
    status=RNG.choice(["Active", "Left", "On leave"], 240),
    age=RNG.integers(14, 70, 240),
    hired=pd.Timestamp("2019-11-20") + pd.to_timedelta(RNG.integers(0, 500 * 24, 240), "h"),
    pay=RNG.uniform(20, 90, 240),
    fte=RNG.choice([0.5, 0.8, 1], 240),
)


def count_left_out_rows(results):
    """Return the number of left-out rows for each (reason, subject)."""
    return {(group.reason, group.subject): group.count for group in results.data.left_out}


@pytest.mark.parametrize(
    ("where", "mask"),
    [
        ('status == "Active" & age >= 18', (TABLE.status == "Active") & (TABLE.age >= 18)),
        ("age < 20 | age > 60 && status != 'Left'", (TABLE.age < 20) | ((TABLE.age > 60) & (TABLE.status != "Left"))),
        ("not status in ['Left', 'on leave']", TABLE.status == "Active"),
        ("!(status %in% c('Left')) AND 18 <= age < 65", (TABLE.status != "Left") & TABLE.age.between(18, 64)),
        ("~(age not in (20, 21, 22, 23, 30, 31, 40))", TABLE.age.isin([20, 21, 22, 23, 30, 31, 40])),
        ("“Left” == status", TABLE.status == "Left"),
        ('hired <= "2020-06-30"', TABLE.hired < "2020-07-01"),
        ('hired > "2020-06" & hired != "2021"', (TABLE.hired >= "2020-07-01") & (TABLE.hired.dt.year != 2021)),
        (
            'weekday(hired) in ["Sat", "sunday"] | month(hired) >= 11',
            (TABLE.hired.dt.day_of_week > 4) | (TABLE.hired.dt.month > 10),
        ),
        ('year(hired) == 2020 & quarter(hired) < "Q3"', TABLE.hired.between("2020-01-01", "2020-06-30 23:59")),
        ("pay / fte > 60\n& log(age, 2) > 5", (TABLE.pay / TABLE.fte > 60) & (TABLE.age > 32)),
    ],
)
def test_filter_matches_prefiltered_table(where, mask):
    results = analyze(TABLE, formula="y ~ center(x0)", where=where).results
    oracle = smf.ols("y ~ center(x0)", TABLE[mask]).fit()
    assert get_coefficient_field(results, "estimate") == pytest.approx(oracle.params.to_numpy())
    assert count_left_out_rows(results) == {("filtered", None): (~mask).sum()}
    assert results.data.rows_lost == 0


def test_filter_uses_three_valued_logic_and_adds_no_model_columns(tmp_path):
    table = TABLE.assign(age=TABLE.age.mask(TABLE.index < 40), y=TABLE.y.mask(TABLE.index >= 200))
    analysis = analyze(table, formula="y ~ x0", where="age > 30 | status == 'Left'", format="html")
    is_left = table.status == "Left"
    assert count_left_out_rows(analysis.results) == {
        ("filter_undefined", None): (table.age.isna() & ~is_left).sum(),
        ("filtered", None): ((table.age <= 30) & ~is_left).sum(),
        ("missing", "y"): (table.y.isna() & ((table.age > 30) | is_left)).sum(),
    }
    files = analysis.write(tmp_path)
    left_out_rows = pd.read_csv(files["left_out_rows.csv"])
    assert (list(left_out_rows), len(left_out_rows)) == (["row", "reason", "x0", "y"], analysis.results.data.rows_lost)
    assert "On leave" not in files["results.json"].read_text()
    assert "The filter is undefined" in files["report.html"].read_text()
    assert analysis.predict(table[["x0"]]).prediction.notna().all()


def test_column_constant_after_filter_is_not_default_predictor():
    results = analyze(TABLE[["y", "age", "status"]], target="y", where="status == 'Left' & age > 18").results
    assert list(results.ols.coefficients) == ["Intercept", "age"]


def test_unmatched_filter_label_is_reported():
    assert analyze(TABLE, formula="y ~ x0", where="status != 'Lfet'").results.data.unmatched_labels == ("Lfet",)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("age > 200", "leaves no row.*Loosen --where"),
        ("status == 'Actve'", "Did you mean 'Active'"),
        ("status == Active", "no column 'Active'.*needs quotes"),
        ("status = 'Active'", "Compare with =="),
        ("hired > 2020-10-10", "date in quotes"),
        ("hired > '10/11/2020'", "year first"),
        ("status > 'Left'", "no such order"),
        ("age == 'old'", "holds numbers"),
        ("age + 1", "not true or false"),
        ("'age' > 18", "backticks"),
        ("month(age) == 1", "needs dates"),
        ("center(age) > 0", "belong in a formula"),
        ("__import__('os').getpid() > age", "Cannot read|Cannot use"),
        ("(" * 5000 + "age", "Cannot read"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_filter_raises_input_error(where, message):
    with pytest.raises(InputError, match=message):
        analyze(TABLE, formula="y ~ x0", where=where)


def test_derived_columns_fill_any_role_and_are_recomputed_in_prediction():
    derive = {"rate": "pay / fte", "adult": "age >= 18 & status != 'Left'", "w": "1 / sqrt(rate)", "m": "month(hired)"}
    analysis = analyze(TABLE, formula="log(rate) ~ adult + m", weights="w", derive=derive, where="rate > 25")
    table = TABLE.assign(
        rate=TABLE.pay / TABLE.fte, adult=1 * ((TABLE.age >= 18) & (TABLE.status != "Left")), m=TABLE.hired.dt.month
    )
    filtered = table[table.rate > 25]
    oracle = smf.wls("np.log(rate) ~ adult + C(m)", filtered, weights=filtered.rate**-0.5).fit()
    assert list(analysis.results.ols.coefficients)[:3] == ["Intercept", "adult", "m[T.February]"]
    assert analysis.results.ols.coefficients["adult"].std_error == pytest.approx(oracle.bse["adult"])
    for new_rows in (TABLE[["age", "status", "hired"]], table[["adult", "hired"]]):
        assert analysis.predict(new_rows).prediction.to_numpy() == pytest.approx(oracle.predict(table).to_numpy())
    assert list(analysis.predict(new_rows))[:3] == ["adult", "hired", "prediction"]
    with pytest.raises(InputError, match="no column 'hired'"):
        analysis.predict(TABLE[["age", "status"]])


def test_inputs_of_derived_target_are_not_default_predictors():
    derive = {"rate": "pay / fte", "rich": "pay > 50", "old": "age > 50"}
    results = analyze(TABLE[["pay", "fte", "age"]], target="rate", derive=derive).results
    assert list(results.ols.coefficients) == ["Intercept", "age", "old"]
    with pytest.raises(InputError, match="does not use"):
        analyze(TABLE, target="y", derive={"Age": "age + 1"})


def test_log_ratio_has_percent_effect_and_back_transformed_prediction():
    table = TABLE.assign(fte=TABLE.fte.mask(TABLE.index == 0).mask(TABLE.index == 1, 0))
    analysis = analyze(table, formula="log(pay / fte) ~ log(age / x0)", where="x0 > 0")
    (effect,) = analysis.results.summary.effects
    assert (effect.column, effect.change, effect.in_percent) == ("age / x0", "percent", True)
    assert {("missing", "fte"), ("undefined", "pay / fte")} <= count_left_out_rows(analysis.results).keys()
    scored = analysis.predict(table[["age", "x0"]].head())
    assert scored["pay / fte_median"].to_numpy() == pytest.approx(np.exp(scored.prediction.to_numpy()))


@pytest.mark.parametrize(
    ("formula", "oracle_formula"),
    [
        ("y ~ I(status == 'Left'):x0 + x0", "y ~ x0 + I((status == 'Left') * x0)"),
        ("y ~ I(age > 30 & not fte == 1) + log(age, 10)", "y ~ I(1 * ((age > 30) & (fte != 1))) + np.log10(age)"),
        ("y ~ quarter(hired) + year(hired)", "y ~ C(hired.dt.quarter) + hired.dt.year"),
        ("y ~ C(weekday(hired), base='Sunday')", "y ~ C(hired.dt.day_of_week, Treatment(6))"),
        ("y ~ sin(2 * pi * month(hired) / 12)", "y ~ np.sin(2 * np.pi * hired.dt.month / 12)"),
        ("y ~ 0 + C(x0 > 3)", "y ~ 0 + I(x0 > 3)"),
        ("y ~ x1:I(x0 > 3)", "y ~ I(x1 * (x0 > 3))"),
        (
            "y ~ ifelse(status == 'Left', 0, pmax(age %% 10, 3))",
            "y ~ np.where(status == 'Left', 0, np.maximum(age % 10, 3))",
        ),
        ("y ~ C(floor(age / 20))", "y ~ C(age // 20)"),
        ("y ~ poly(`pay / fte`, 1, raw=True)", "y ~ I(pay / fte)"),
    ],
)
def test_formula_expressions_fit_predict_and_round_trip(formula, oracle_formula):
    analysis, oracle = analyze(TABLE, formula=formula), smf.ols(oracle_formula, TABLE).fit()
    assert get_coefficient_field(analysis.results, "estimate") == pytest.approx(oracle.params.to_numpy())
    assert analysis.predict(TABLE.drop(columns="y")).prediction.tolist() == pytest.approx(oracle.fittedvalues.tolist())
    refit = analyze(TABLE, formula=analysis.results.model.formula).results
    assert list(refit.ols.coefficients) == list(analysis.results.ols.coefficients)


def test_runner_without_store_supports_filter_and_derive_but_not_lag():
    """A runner with `store=None` behaves like the Dask runner, which pickles its blocks."""

    def select_blocks(formula):
        settings = Settings.parse({"formula": formula, "where": "status != 'Left'", "time": "hired"})
        with open_runner() as runner:
            table = read_table(TABLE, settings, runner)
            design = parse_formula(formula, True, ColumnNamespace(table.find_column, table.columns), list)
            table = add_model_columns(table, settings, [design], "hired", None)
            return table.select_columns(list(design.derived), [], replace(runner, store=None))

    (block,) = select_blocks("y ~ year(hired)")
    assert pickle.loads(pickle.dumps(block.derivation)) == block.derivation
    assert block.read_rows().numbers["year(hired)"].tolist() == TABLE.hired.dt.year.tolist()
    with pytest.raises(InputError, match="without --scheduler"):
        select_blocks("y ~ lag(x0)")


def test_ratio_target_is_comparable_with_its_logarithm():
    results = analyze(TABLE, formula="pay / fte ~ age", versus="log(pay / fte) ~ age").results
    oracle = smf.ols("np.log(pay / fte) ~ age", TABLE).fit()
    assert results.models["log(pay / fte) ~ age"].r_squared == pytest.approx(oracle.rsquared)
