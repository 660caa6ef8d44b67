"""Times with a zone, against pandas: calendar parts are local, and order and intervals are those of the instants."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from statsmodels.tsa.stattools import acf

from data.sources.support import column
from leastwise import InputError, analyze, run
from tables import get_coefficient_field

ZONES = ["Europe/Berlin", "America/Los_Angeles", "Australia/Sydney", "Europe/Dublin", "Asia/Jerusalem"]
SPELLINGS = [
    "%Y-%m-%dT%H:%M:%S%:z",
    "%Y-%m-%d %H:%M:%S %Z",
    "%Y-%m-%d %H:%M:%S %z %Z",
    "%a %b %d %H:%M:%S %Z %Y",
    "%a %b %d %Y %H:%M:%S GMT%z (Local Time)",
    "%b %d, %Y %I:%M %p (%Z)",
    "%Y-%m-%dT%H:%M%:z[{zone}]",
]


def make_series(times):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"t": times, "x": rng.normal(size=len(times)), "y": rng.normal(size=len(times))})


def count_days(times):
    return ((times - pd.Timestamp("1970", tz=times.tz and "UTC")) / pd.Timedelta(days=1)).tolist()


def find_transition(zone):
    """Return the first instant after clocks in `zone` go back in 2023."""
    hours = pd.date_range("2023", "2024", freq="h", tz=zone)
    return hours[1:][np.diff(hours.tz_localize(None)) == np.timedelta64(0, "s")][0]


def write_source(table, kind, directory):
    if kind == "csv":
        table.to_csv(directory / "a.csv", index=False)
    elif kind == "parquet":
        pl.from_pandas(table).write_parquet(directory / "a.parquet")
    else:
        return table.astype({"t": object}) if kind == "objects" else table
    return directory / f"a.{kind}"


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("zone", ZONES)
def test_spellings_give_instants_across_transition(read, small_blocks, zone, spelling):
    times = pd.date_range(find_transition(zone) - pd.Timedelta(hours=20), periods=40, freq="h")
    cells = [time.to_pydatetime().strftime(spelling.format(zone=zone)) for time in times]
    assert read(column(*cells)).numbers("v") == pytest.approx(count_days(times), abs=1e-9, rel=0)


def test_iana_name_gives_offset_of_its_date(read):
    result = read(column("2024-01-15 12:00 America/New_York", "2024-07-15 12:00 America/New_York"))
    assert result.labels("v") == ["2024-01-15 17:00:00", "2024-07-15 16:00:00"]


def test_ambiguous_abbreviation_raises_only_beside_another(read):
    assert np.diff(read(column("2024-01-15 06:00 IST", "2024-01-15 18:00 IST")).numbers("v")) == [0.5]
    with pytest.raises(InputError, match=r"'v'.*IST.*Write the offsets"):
        read(column("2024-01-15 12:00 IST", "2024-01-15 12:00 EST")).numbers("v")


def test_typed_zone_keeps_daylight_saving_after_2037(read):
    table = make_series(pd.to_datetime(["2040-07-02", "2040-12-03", None]).tz_localize("Europe/Berlin"))
    assert read(table).labels("t") == ["2040-07-02", "2040-12-03", None]


def test_local_midnights_are_dates(read):
    result = read(column("2024-03-31T00:00:00+01:00", "2024-04-01T00:00:00+02:00", "2024-04-01T00:00:00-07:00"))
    assert result.labels("v") == ["2024-03-31", "2024-04-01", "2024-04-01"]


@pytest.mark.parametrize("kind", ["csv", "parquet", "frame", "objects"])
@pytest.mark.parametrize(("zone", "hour"), [("Pacific/Auckland", 0), ("Asia/Kolkata", 3), ("America/Denver", 22)])
def test_calendar_parts_filters_and_daily_lags_are_local(tmp_path, kind, zone, hour):
    table = make_series(pd.bdate_range(f"2024-02-01 {hour}:00", periods=70, tz=zone, normalize=False))
    source, where = write_source(table, kind, tmp_path), "t < '2024-05-01' & weekday(t + 1) != 'Thursday'"
    analysis = analyze(source, formula="y ~ lag(y) + month(t) + I(weekday(t) == 'Mon')", time="t", where=where)
    local = table.t.dt.tz_localize(None)
    table = table.assign(a=table.y.shift(), month=local.dt.month, monday=1 * (local.dt.day_of_week == 0))
    oracle = smf.ols("y ~ a + C(month) + monday", table[(local < "2024-05-01") & (local.dt.day_of_week != 2)]).fit()
    assert sorted(get_coefficient_field(analysis.results, "estimate")) == pytest.approx(sorted(oracle.params))
    assert analysis.predict(source).prediction[oracle.fittedvalues.index].to_numpy() == pytest.approx(
        oracle.fittedvalues
    )


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("step", ["15min", "h"])
def test_lags_and_order_follow_instants_in_repeated_hour(tmp_path, kind, step):
    table = make_series(pd.date_range("2023-10-28 20:00", periods=60, freq=step, tz="Europe/Berlin"))
    source = write_source(table.sample(frac=1, random_state=0), kind, tmp_path)
    results = analyze(source, formula="y ~ lag(y) + x", time="t").results
    oracle = smf.ols("y ~ a + x", table.assign(a=table.y.shift())).fit()
    assert get_coefficient_field(results, "estimate") == pytest.approx(oracle.params.to_numpy())
    check = analyze(source, formula="y ~ x", time="t").results.checks["durbin_watson"]
    assert abs(check.size) == pytest.approx(abs(acf(smf.ols("y ~ x", table).fit().resid)[1]))


def test_shifts_at_fixed_local_hours_keep_their_lags():
    table = make_series(pd.date_range("2024-03-25 06:00", periods=45, freq="8h").tz_localize("Europe/Berlin"))
    assert analyze(table, formula="y ~ lag(y)", time="t").results.data.rows_used == 44


def test_times_in_two_zones_subtract_as_instants_and_compare_locally_with_dates():
    table = make_series(pd.date_range("2024-03-01 01:00", periods=30, freq="D", tz="Asia/Tokyo"))
    table["arrival"] = (table.t + pd.to_timedelta(table.index + 1, "h")).dt.tz_convert("America/Chicago")
    table["day"] = table.t.dt.date
    results = analyze(table, formula="y ~ hours", derive={"hours": "24 * (arrival - t)"}, where="t >= day").results
    oracle = smf.ols("y ~ hours", table.assign(hours=table.index + 1)).fit()
    assert get_coefficient_field(results, "estimate") == pytest.approx(oracle.params.to_numpy())


@pytest.mark.parametrize("settings", [{"formula": "y ~ h", "derive": {"h": "t - day"}}, {"formula": "y ~ I(t - day)"}])
def test_local_date_subtracts_from_local_time(settings):
    days = pd.date_range("2024-03-01", periods=30, tz="Asia/Tokyo")
    table = make_series(days + pd.to_timedelta(np.arange(30) % 23, "h")).assign(day=days)
    oracle = smf.ols("y ~ h", table.assign(h=table.t.dt.hour / 24)).fit()
    estimates = get_coefficient_field(analyze(table, **settings).results, "estimate")
    assert estimates == pytest.approx(oracle.params.to_numpy())


def test_last_period_is_counted_in_local_time(tmp_path):
    table = make_series(pd.date_range("2024-01-01", periods=24 * 10, freq="h", tz="America/Denver"))
    table.to_csv(tmp_path / "a.csv", index=False)
    job = 'source = "a.csv"\nformula = "y ~ x"\ntime = "t"\nformat = ["json"]\n'
    (tmp_path / "a.toml").write_text(f'{job}[gates]\nmin_last_period_share = 0.99\nperiod = "day"\n')
    assert run(tmp_path / "a.toml").exit_code == 0


def test_column_of_format_2_is_read_in_utc(read):
    text = column("2024-03-02T00:00:00+01:00")
    stored = replace(read(text).table.columns["v"], time_basis=None)
    table = read(text, like={"v": stored})
    assert (
        table.numbers("v")
        == table.numbers("\0local v")
        == pytest.approx(count_days(pd.to_datetime(["2024-03-01 23:00"])))
    )
