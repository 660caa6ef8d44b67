"""Year-week, year-month and year-quarter codes, against the standard library's calendar."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from data.sources.support import column
from leastwise import InputError, analyze

EPOCH = date(1970, 1, 1)
MONDAYS = [date(2020, 9, 7) + timedelta(weeks=index) for index in range(80)]  # 2020 has 53 weeks, and 2021 has 52.
MONTHS = [date(2021 + index // 12, index % 12 + 1, 1) for index in range(5, 45)]
QUARTERS = [date(2012 + index // 4, index % 4 * 3 + 1, 1) for index in range(1, 41)]
HALVES = [date(2000 + index // 2, index % 2 * 6 + 1, 1) for index in range(1, 41)]
SHARED = ("{y}{p:02}", "{y}-{p:02}", "{y}/{p:02}", "{y}_{p:02}", "{y}-{p}", "{y}.{p:02}", "{p}/{y}", "{p:02}-{y}")
SPELLINGS = {
    "week": (
        *SHARED,
        "{y}-W{p:02}",
        "{y}w{p}",
        "W{p:02} {y}",
        "Week {p}, {y}",
        "KW {p}/{y}",
        "{y} {p:02}",
        "{p:02}.{y}",
        "{y} wk {p}",
    ),
    "month": (*SHARED, "{y}M{p:02}", "{y}m{p}", "{y} M{p:02}", "{y}:{p}", "{y}年{p}月", "{p:02}{y}", "{p:02}.{y}"),
    "quarter": ("{y}{p}", "{y}.{p}", "{y}-{p}", "{y}:{p}", "{y}Q{p}", "Q{p} {y}", "{p}Q{y}", "{y} Qtr {p}", "{y}-T{p}"),
    "half": ("{y}H{p}", "{y}-S{p}", "H{p} {y}"),
}
PERIODS = {
    "week": {day: day.isocalendar()[:2] for day in MONDAYS},
    "month": {day: (day.year, day.month) for day in MONTHS},
    "quarter": {day: (day.year, day.month // 3 + 1) for day in QUARTERS},
    "half": {day: (day.year, day.month // 6 + 1) for day in HALVES},
}


def spell_codes(resolution, spelling):
    return [spelling.format(y=year, p=part) for year, part in PERIODS[resolution].values()]


def count_days(dates):
    return [(day - EPOCH).days for day in dates]


def make_series(codes):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"t": codes, "x": rng.normal(size=len(codes)), "y": rng.normal(size=len(codes))})


@pytest.mark.parametrize(("resolution", "spelling"), [(key, form) for key in SPELLINGS for form in SPELLINGS[key]])
def test_code_is_first_day_of_period_in_every_block(read, small_blocks, resolution, spelling):
    result = read(column(*spell_codes(resolution, spelling)), time="v")
    assert result.numbers("v") == count_days(PERIODS[resolution])
    assert result.table.columns["v"].resolution == resolution


@pytest.mark.parametrize("resolution", ["week", "month"])
@pytest.mark.parametrize("spelling", ["{y}{p:02}", "{y}-{p:02}"])
def test_codes_are_no_default_predictor(read, resolution, spelling):
    assert read(column(*spell_codes(resolution, spelling))).passed_over() == {"v": "date"}


@pytest.mark.parametrize(
    "cells",
    [
        range(200_001, 200_041),
        [201_010, 203_005, 199_012, 205_001, 198_007, 202_003, 204_011],
        [20_001, 20_002, 20_003, 20_004, 20_011],
        [1990.25, 1990.5, 1990.75, 1991],
        range(1990, 2020),
    ],
    ids=["sequence", "amounts", "postal codes", "decimal years", "years"],
)
def test_other_numbers_stay_numbers(read, cells):
    assert read(column(*cells)).numbers("v") == list(cells)


@pytest.mark.parametrize("name", ["monthly_pay", "pay per week", "lap time"])
def test_round_amounts_under_period_name_stay_numbers(read, name):
    amounts = list(range(185_000, 205_000, 2_500))
    assert read(column(*amounts, name=name)).values[name] == amounts


@pytest.mark.parametrize("frequency", ["W", "M", "Q", "D"])
def test_pandas_periods_keep_their_lags(frequency):
    table = make_series(pd.period_range("2020-10-01", periods=30, freq=frequency))
    assert analyze(table, formula="y ~ lag(y)", time="t").results.data.rows_used == 29


def test_semesters_stay_a_default_predictor(read):
    assert read(column(*spell_codes("half", "{y}-{p}")[:6] * 5, name="semester")).predictors("other") == ("semester",)


def test_spans_of_two_years_are_not_months(read):
    spans = [f"{year}-{(year + 1) % 100:02}" for year in range(2003, 2014)]
    assert read(column(*spans)).values["v"] == spans
    assert read(column(*spans), time="v").numbers("v") == count_days(date(year, 1, 1) for year in range(2003, 2014))


def test_week_53_of_mmwr_year_starts_on_sunday(read):
    result = read(column(201451, 201452, 201453, 201501), time="v")
    assert result.numbers("v") == count_days(date(2014, 12, 14) + timedelta(weeks=index) for index in range(4))


def test_name_decides_between_weeks_and_months(read):
    text = column(*range(202301, 202311), name="year_week")
    assert read(text).numbers("year_week") == count_days(date.fromisocalendar(2023, week, 1) for week in range(1, 11))


@pytest.mark.parametrize(
    ("parts", "message"),
    [(range(53), "no week 0"), (range(1, 54), "no week 53"), (range(1, 14), "run to 13"), (range(1, 5), "run to 4")],
)
def test_ambiguous_codes_raise(read, parts, message):
    text = column(*(100 * year + part for year in (2021, 2022, 2023) for part in parts))
    with pytest.raises(InputError, match=f"'v'.*{message}.*resolution"):
        read(text, time="v").numbers("v")


def test_resolution_setting_decides(read):
    result = read(column(202103, 202104, 202201), columns={"v": {"resolution": "quarter"}})
    assert result.numbers("v") == count_days([date(2021, 7, 1), date(2021, 10, 1), date(2022, 1, 1)])


@pytest.mark.parametrize("columns", [{}, {"t": {"type": "number"}}], ids=["date", "number"])
@pytest.mark.parametrize(("absent", "lost_count"), [(0, 1), (202053, 2), (202152, 2)])
def test_lag_crosses_years_of_52_and_53_weeks(columns, absent, lost_count):
    table = make_series([int(code) for code in spell_codes("week", "{y}{p:02}")]).query("t != @absent")
    results = analyze(table, formula="y ~ lag(y)", time="t", columns=columns).results
    assert results.data.rows_used == len(table) - lost_count


@pytest.mark.parametrize("resolution", ["week", "month"])
def test_lag_crosses_two_digit_years(resolution):
    table = make_series([int(code[2:]) for code in spell_codes(resolution, "{y}{p:02}")])
    assert analyze(table, formula="y ~ lag(y)", time="t").results.data.rows_used == len(table) - 1


@pytest.mark.parametrize("where", ["t >= 202105", "t >= '2021-05'", "t > '2021-W04'", "t >= '2021-02-01'"])
def test_filter_takes_codes(where):
    table = make_series([int(code) for code in spell_codes("week", "{y}{p:02}")])
    assert analyze(table, formula="y ~ x", where=where).results.data.rows_used == (table.t >= 202105).sum()


def test_labels_and_new_rows_keep_the_codes():
    table = make_series([int(code) for code in spell_codes("week", "{y}{p:02}")] * 2)
    assert "t[T.202053]" in analyze(table, formula="y ~ C(t)").results.ols.coefficients
    analysis = analyze(table, formula="y ~ t")
    first_weeks = table[table.t.between(202101, 202104)]  # Alone, these would be months.
    assert (
        analysis.predict(first_weeks).prediction.tolist()
        == analysis.predict(table).prediction[first_weeks.index].tolist()
    )


def test_arithmetic_on_digits_raises():
    table = make_series([int(code) for code in spell_codes("month", "{y}{p:02}")])
    with pytest.raises(InputError, match=r"month\(\)"):
        analyze(table, formula="y ~ x + m", derive={"m": "t % 100"})


def test_four_iso_months_in_each_year_could_be_quarters(read):
    cells = spell_codes("quarter", "{y}-{p:02}")
    with pytest.raises(InputError, match="run to 4 in each year"):
        read(column(*cells), time="v").numbers("v")
    assert read(column(*cells, name="quarter"), time="quarter").numbers("quarter") == count_days(QUARTERS)
    assert read(column(*cells, name="month"), time="month").table.columns["month"].resolution == "month"
    assert read(column("2024-01", "2024-02", "2024-03"), time="v").numbers("v") == [19723, 19754, 19783]
