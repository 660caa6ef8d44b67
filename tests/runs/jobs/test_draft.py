import re
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import leastwise
from commands import invoke_cli, read_results
from leastwise.runs.jobs.draft import _describe_source
from leastwise.settings import Settings
from tables import make_random_table

TABLE = make_random_table(0, level_count=3)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init_job(table, *flags, **options):
    table.to_csv("sales.csv", index=False, **options)
    process = invoke_cli("init", "sales.csv", "--format", "json", *flags)
    assert process.returncode == 0, process.stderr
    return tomllib.loads(Path("sales.toml").read_text("utf-8"))


def run_job(table, expected_exit_code=0, **options):
    table.to_csv("sales.csv", index=False, **options)
    process = invoke_cli("run", "sales.toml")
    assert process.returncode == expected_exit_code, process.stderr
    return read_results("reports/sales/latest"), " ".join(process.stdout.split())


@pytest.mark.parametrize(
    "flags",
    [
        ["--target", "y", "--exclude", "3,4: a trial", "--lambda", "0.1"],
        ["--formula", "log(y + 20) ~ . + bs(x0, df=4) + x1:g - 1"],
        ["--formula", "y ~ x0 + C(year) + paid", "--weights", "x1", "--time", "day"],
        ["--target", "y", "--cluster", "year", "--no-intercept"],
    ],
)
def test_drafted_job_fits_same_model_as_flags(flags):
    days = pd.date_range("2024-01-01", periods=200).strftime("%d/%m/%Y")
    table = TABLE.assign(x1=TABLE.x1.abs(), year=[2001 + row % 20 for row in range(200)], day=days, paid=TABLE.x2 > 5)
    table['say "hi" # \\'] = ["a'b", 'c"d', "e\\f", "名"] * 50
    init_job(table, *flags)
    results, _ = run_job(table)
    invoke_cli("run", "sales.csv", "--format", "json", "--out", "bare", *flags)
    assert results["ols"] == read_results("bare")["ols"]
    assert results["departures"] == []


def test_pinned_formats_resolve_ambiguous_file():
    days = pd.date_range("2024-01-01", periods=200)
    table = TABLE.assign(day=days.strftime("%d/%m/%Y"))
    job = init_job(table, "--target", "y", "--time", "day", sep=";", decimal=",")
    assert job["columns"]["day"] == {"type": "date", "date_order": "day-first"}
    assert job["columns"]["x0"] == {"type": "number", "decimal": ",", "thousands": False, "written_unit": ""}
    later = table[days.day <= 12].round(3)
    results, _ = run_job(later, sep=";", decimal=",", float_format="%.3f")
    assert results["data"]["columns"]["x0"]["distribution"]["mean"] == pytest.approx(later.x0.mean(), rel=1e-12)


def test_new_level_and_column_keep_base_level_and_features():
    init_job(TABLE, "--target", "y")
    results, stdout = run_job(TABLE.assign(extra=TABLE.x0**2).replace("level 2", "a new one"))
    assert list(results["ols"]["coefficients"]) == ["Intercept", "x0", "x1", "x2", "g[T.a new one]", "g[T.level 1]"]
    assert "New levels of g: a new one. Lost levels of g: level 2." in stdout


def test_lost_base_level_is_reported():
    init_job(TABLE, "--target", "y")
    results, _ = run_job(TABLE[TABLE.g != "level 0"])
    assert results["departures"] == [{"column": "g", "kind": "lost_levels", "values": ["level 0"]}]


def test_changed_type_is_reported():
    init_job(TABLE, "--target", "y")
    results, stdout = run_job(TABLE.assign(x1=["low"] * 120 + list(TABLE.x1[120:]), g=TABLE.g.str[-1]), 3)
    assert [change["column"] for change in results["departures"] if change["kind"] == "type"] == ["x1", "g"]
    assert "x1 do not look like the type “number”" in stdout


@pytest.mark.parametrize(("before", "after", "message"), [("", "%", "no unit to %"), ("kg", "g", ""), ("kg", "kg", "")])
def test_changed_unit_is_reported(before, after, message):
    init_job(TABLE.assign(x1=TABLE.x1.round(2).astype(str) + before), "--target", "y")
    results, stdout = run_job(TABLE.assign(x1=TABLE.x1.round(2).astype(str) + after), 3 if message else 0)
    assert results["departures"] == [{"column": "x1", "kind": "unit", "values": [before, after]}] * bool(message)
    assert (f"x1 went from {message}" in stdout) == bool(message)


def test_newly_converted_unit_fails_once():
    kilograms, pounds = (
        TABLE.assign(x1=(TABLE.x1 * factor).round(3).astype(str) + unit)
        for factor, unit in ((1, " kg"), (2.20462, " lb"))
    )
    init_job(kilograms[:150], "--target", "y")
    run_job(kilograms[:150])
    results, stdout = run_job(pounds[:180], 3)
    assert results["gates"]["max_changed_units"]["subjects"] == ["x1"]
    assert "lb, which are converted to kg" in stdout
    assert invoke_cli("approve", "reports/sales/latest", "--name", "Reviewer").returncode == 0
    run_job(pounds)


def test_missing_column_is_input_error():
    init_job(TABLE, "--target", "y")
    TABLE.drop(columns="x1").to_csv("sales.csv", index=False)
    process = invoke_cli("run", "sales.toml")
    assert process.returncode == 2
    assert "'x1'" in process.stderr
    assert not Path("reports").exists()


def test_draft_lists_exactly_the_known_gates():
    init_job(TABLE, "--target", "y")
    gates = tomllib.loads(re.sub(r"(?m)^# (?=\w+ = )", "", Path("sales.toml").read_text().partition("[gates]")[2]))
    assert gates.keys() | {"defaults"} == Settings.parse({"gates": gates}).gates.model_dump().keys()


def test_init_preserves_existing_file_and_writes_relative_source():
    init_job(TABLE, "--target", "y")
    assert invoke_cli("init", "sales.csv", "--target", "x0").returncode == 2
    assert invoke_cli("init", Path("sales.csv").resolve(), "--target", "y", "--out", "jobs/a.toml").returncode == 0
    assert tomllib.loads(Path("jobs/a.toml").read_text())["source"] == "../sales.csv"


@pytest.mark.parametrize("url", ["postgresql://me:secret@host/db", "sqlite:///shop.db?password=secret"])
def test_draft_omits_database_url(url):
    source, advice = _describe_source(Settings.parse({"source": url}), Path())
    assert list(source) == ["source_env"]
    assert "secret" not in f"{source}{advice}"


def test_group_may_lack_pinned_base_level():
    init_job(TABLE.assign(part=["first", "second"] * 100).query("part == 'first' or g != 'level 0'"), "--target", "y")
    assert invoke_cli("run", "sales.toml", "--by", "part", "--out", "out").returncode == 0
    assert "different base levels of g" in Path("out/index.html").read_text()


def test_draft_pins_searched_model():
    init_job(TABLE.assign(y=TABLE.y + 3 * (TABLE.x0 - 5) ** 2), "--target", "y", "--improve")
    job = tomllib.loads(Path("sales.toml").read_text())
    searched = leastwise.analyze("sales.csv", target="y", improve=True).results
    assert (job["formula"], {"improve", "features"} & job.keys()) == (searched.suggestion.formula, set())
    assert run_job(pd.read_csv("sales.csv"))[0]["ols"]["r_squared"] == pytest.approx(searched.ols.r_squared)


def test_draft_pins_exclusion_with_filter_and_lag():
    flags = ("--formula", "y ~ lag(x0)", "--time", "t", "--where", "x1 > -99", "--exclude", "3: a trial")
    init_job(TABLE.assign(t=TABLE.index), *flags)
    assert run_job(TABLE.assign(t=TABLE.index)[1:])[0]["settings"]["exclude"] == [{"rows": [2], "reason": "a trial"}]


def test_rename_maps_column_to_pinned_name():
    init_job(TABLE, "--target", "y")
    before, _ = run_job(TABLE)
    Path("sales.toml").write_text(Path("sales.toml").read_text() + '[rename]\n"new x1" = "x1"\n')
    after, _ = run_job(TABLE.rename(columns={"x1": "new x1"}))
    assert (after["ols"], after["changes"]["model"], after["changes"]["rows"]["new"]) == (before["ols"], "same", 0)
    assert leastwise.predict("reports/sales/latest", "sales.csv").prediction.notna().all()


@pytest.mark.parametrize("url", ["jdbc:postgresql://me:secret@host/db", " postgresql://me:secret@host/db"])
def test_init_hides_password_of_malformed_url(url):
    process = invoke_cli("init", url, "--query", "select 1", "--target", "y")
    assert (process.returncode, "secret" in process.stdout + process.stderr, [*Path().iterdir()]) == (2, False, [])


def test_absorbed_levels_are_not_pinned():
    init_job(TABLE, "--formula", "y ~ x0 | g")
    job = tomllib.loads(Path("sales.toml").read_text())
    assert (job["formula"], "levels" in job["columns"]["g"]) == ("y ~ x0 | g", False)
    assert run_job(TABLE)[0]["departures"] == []
