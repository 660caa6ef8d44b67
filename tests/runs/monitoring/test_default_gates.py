"""The default gates of a job, on seeded series with injected faults."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from alarms import FAULTS, GROUP_FAULTS, SERIES, SERIES_FAULTS, run_job

import leastwise
from commands import JobHarness, invoke_cli, read_results
from leastwise.engine.runner import open_runner
from leastwise.results.gates import get_failed_gates
from leastwise.runs.jobs import report_set
from leastwise.sample import statistics
from leastwise.settings.runs import DEFAULT_GATES

DAILY, PANEL, TWO_WAY, BATCHES = (
    SERIES[name](np.random.default_rng(1)) for name in ("daily", "panel", "two-way panel", "no time")
)
STORED_DIRECTORY = Path(__file__).parents[1] / "archive" / "stored"
DAILY_JOB = 'formula = "y ~ x + weekday(date)"\ntime = "date"\n'


@pytest.fixture(scope="module")
def runner():
    with open_runner() as opened:
        yield opened


@pytest.fixture(scope="module")
def run_next_period(runner):
    baselines = {}

    def run_period(series, fault=pd.DataFrame.copy, first_period=0):
        """Return the results of periods `first_period` to 36 of `series`, with `fault` in the last."""
        table = series.table
        if id(series) not in baselines:
            baselines[id(series)] = run_job(table[table.period < 36], series, runner)
        rows = pd.concat([table[table.period.between(first_period, 35)], fault(table[table.period == 36])])
        return run_job(rows, series, runner, baselines[id(series)]).results

    return run_period


def select_periods(series, stop, start=0):
    return series.table[series.table.period.between(start, stop - 1)].drop(columns="period")


def read_text(page):
    return " ".join(re.sub(r"<[^>]*>", "", page.read_text()).split())


@pytest.mark.parametrize("first_period", [0, 1, 36], ids=["grown", "rolling", "replaced"])
@pytest.mark.parametrize("series", [DAILY, PANEL, TWO_WAY, BATCHES], ids=["daily", "panel", "two_way", "no_time"])
def test_sound_period_passes_and_halved_target_fails(run_next_period, series, first_period):
    if "|" in series.settings["formula"]:
        first_period = min(first_period, 34)  # One period's rows cannot identify a unit's effect.
    assert not get_failed_gates(run_next_period(series, first_period=first_period).gates)
    assert (
        run_next_period(series, FAULTS["target halved"], first_period).gates["max_total_difference"].status == "failed"
    )


@pytest.mark.parametrize(
    ("fault", "gate", "cause", "first"),
    [
        (FAULTS["one row times ten"], "max_impossible_rows", "out_of_range", "2023-01-11"),
        (FAULTS["a quarter of zeros"], "max_spread_increase", "zeros", "2023-01-01"),
        (FAULTS["loaded twice"], "max_repeated_rows", "repeated_rows", "2023-01-01"),
        (lambda rows: pd.concat([rows, rows[3:4].assign(x=30.0)]), "max_repeated_rows", "repeated_times", "2023-01-04"),
        (FAULTS["predictor in another unit"], "max_shifted_columns", "shifted_mean", "2023-01-01"),
        (SERIES_FAULTS["shifted by a row"], "max_spread_increase", "misaligned", ""),
        (SERIES_FAULTS["a third missing"], "max_missing_periods", "gap", "2023-01-10"),
        (lambda rows: rows[5:], "max_missing_periods", "gap", "2022-12-31"),
        (lambda rows: rows.assign(y=np.nan), "max_missing_share", "left_out_rows", ""),
    ],
)
def test_fault_fails_its_gate_with_evidence(run_next_period, fault, gate, cause, first):
    verdict = run_next_period(DAILY, fault).gates[gate]
    assert (verdict.status, verdict.evidence[-1].cause, verdict.evidence[-1].first) == ("failed", cause, first)


@pytest.mark.parametrize("series", [PANEL, TWO_WAY, BATCHES], ids=["panel", "two_way", "no_time"])
@pytest.mark.parametrize(
    ("fault", "gate"), [("one group halved", "max_shifted_groups"), ("one group missing", "max_vanished_groups")]
)
def test_group_fault_names_the_level(run_next_period, series, fault, gate):
    verdict = run_next_period(series, GROUP_FAULTS[fault]).gates[gate]
    level = series.table[series.table.period == 36].group.iloc[0]
    assert (verdict.status, verdict.evidence[0].column, verdict.evidence[0].level) == ("failed", "group", level)


@pytest.mark.parametrize("offset", [0, -55], ids=["positive", "both_signs"])
def test_zeros_in_a_predictor_fail(runner, offset):
    series = replace(DAILY, table=DAILY.table.assign(x=(DAILY.table.x + offset).round(1)))
    table = series.table[series.table.period < 40]
    baseline = run_job(table[table.period < 39], series, runner)
    assert not get_failed_gates(run_job(table, series, runner, baseline).results.gates)
    corrupted = table.assign(x=table.x.mask(table.date.between("2023-04-03", "2023-04-14"), 0))
    (evidence,) = run_job(corrupted, series, runner, baseline).results.gates["max_impossible_rows"].evidence
    zero_count = (corrupted.x[corrupted.period == 39] == 0).sum()
    assert (evidence.cause, evidence.column, evidence.first, evidence.count) == ("zeros", "x", "2023-04-03", zero_count)


def test_seasonal_zeros_in_a_predictor_pass(runner):
    series = replace(DAILY, table=DAILY.table.assign(x=(55 - DAILY.table.x).clip(lower=0)))
    table = series.table[series.table.period < 43]
    assert (table.x[table.period == 42] == 0).all()
    results = run_job(table, series, runner, run_job(table[table.period < 42], series, runner)).results
    assert results.gates["max_impossible_rows"].status == "passed"


@pytest.mark.parametrize(
    ("fault", "expected_sentences"),
    [
        (FAULTS["predictor in another unit"], ["This may follow from the change in x"]),
        (GROUP_FAULTS["one group halved"], ["typical error in log(y) at"]),
        (FAULTS["a quarter of zeros"], ["log(y) is undefined", "No row with group “shop 0” is used at"]),
        (lambda rows: rows.assign(x=rows.x.mask(rows.group < "shop 2")), ["empty or unreadable cells in x"]),
    ],
)
def test_failure_states_its_likely_cause(tmp_path, fault, expected_sentences):
    job = JobHarness(tmp_path, select_periods(PANEL, 36), 'formula = "log(y) ~ x | group"\ntime = "date"\n')
    job.run()
    job.write_data(pd.concat([select_periods(PANEL, 36), fault(select_periods(PANEL, 37, 36))]))
    stderr = job.run("--quiet", expected_exit_code=3).stderr
    assert all(sentence in stderr for sentence in expected_sentences), stderr
    assert "export is partial" not in stderr
    assert "export may be incomplete" not in stderr


def test_backtest_matches_refits_by_lstsq(run_next_period):
    table, monitoring = DAILY.table, run_next_period(DAILY).monitoring
    matrix = np.column_stack([table.x, pd.get_dummies(table.date.dt.day_of_week)]).astype(float)
    for period, record in list(enumerate(monitoring.periods))[12:]:
        trained, tested = table.period < period, table.period == period
        predicted = matrix[tested] @ np.linalg.lstsq(matrix[trained], table.y[trained])[0]
        expected = table.y[tested].sum(), predicted.sum(), np.std(table.y[tested] - predicted, ddof=1)
        assert (record.observed, record.predicted, record.spread) == pytest.approx(expected, rel=1e-7)
    assert [period.is_new for period in monitoring.periods] == [False] * 36 + [True]


def test_backtest_of_absorbed_effects_ignores_corrupted_new_rows(run_next_period):
    sound, corrupted = (
        run_next_period(PANEL, fault) for fault in (pd.DataFrame.copy, GROUP_FAULTS["one group halved"])
    )
    spreads = [[period.spread for period in results.monitoring.periods[12:36]] for results in (sound, corrupted)]
    assert spreads[0] == pytest.approx(spreads[1], rel=1e-6)


def test_total_covers_all_new_rows_when_the_backtest_is_sampled(runner, monkeypatch):
    monkeypatch.setattr(statistics, "SUBSAMPLE_ROWS", (600, 600))
    table = PANEL.table
    run = run_job(table[table.period < 37], PANEL, runner, run_job(table[table.period < 36], PANEL, runner))
    assert run.results.data.sample_rows == 600
    assert run.results.monitoring.total.observed == pytest.approx(table.y[table.period == 36].sum())
    assert not get_failed_gates(run.results.gates)


@pytest.mark.parametrize("window", [99, 36, 1], ids=["grown", "rolling", "replaced"])
@pytest.mark.parametrize("series", [DAILY, BATCHES], ids=["daily", "no_time"])
def test_lasting_change_fails_once(runner, series, window):
    table = series.table.assign(y=series.table.y * np.where(series.table.period >= 36, 1.4, 1))
    run, failures = run_job(table[table.period < 36], series, runner), []
    for period in range(36, 41):
        run = run_job(table[table.period.between(period - window + 1, period)], series, runner, run)
        failures.append(get_failed_gates(run.results.gates))
    assert failures[0]
    assert failures[1:] == [{}] * 4
    table.loc[table.period == 41, "y"] *= 0.4
    assert get_failed_gates(run_job(table[table.period.between(42 - window, 41)], series, runner, run).results.gates)


@pytest.mark.parametrize("fault", GROUP_FAULTS)
@pytest.mark.parametrize("series", [PANEL, BATCHES], ids=["panel", "no_time"])
def test_lasting_change_of_one_group_fails_once(runner, series, fault):
    later = GROUP_FAULTS[fault](series.table[series.table.period >= 36])
    table = pd.concat([series.table[series.table.period < 36], later])
    run, failures = run_job(table[table.period < 36], series, runner), []
    for period in range(36, 39):
        run = run_job(table[table.period <= period], series, runner, run)
        failures.append(bool(get_failed_gates(run.results.gates)))
    assert failures == [True, False, False]


def test_return_after_an_approved_exception_passes(runner):
    table = DAILY.table.assign(y=DAILY.table.y * np.where(DAILY.table.period == 36, 0.5, 1))
    approved = run_job(table[table.period < 37], DAILY, runner)
    assert not get_failed_gates(run_job(table[table.period < 38], DAILY, runner, approved).results.gates)


def test_corrupted_month_is_not_diluted_by_later_ones(runner):
    table = DAILY.table.assign(y=DAILY.table.y * np.where(DAILY.table.period == 36, 0.8, 1))
    baseline = run_job(table[table.period < 36], DAILY, runner)
    gate = run_job(table[table.period < 40], DAILY, runner, baseline).results.gates["max_total_difference"]
    assert (gate.status, gate.evidence[0].first, gate.evidence[0].last) == ("failed", "2023-01-01", "2023-01-31")


def test_older_export_fails(runner):
    run = run_job(
        DAILY.table[DAILY.table.period < 35],
        DAILY,
        runner,
        run_job(DAILY.table[DAILY.table.period < 36], DAILY, runner),
    )
    gate = run.results.gates["max_missing_periods"]
    assert (gate.status, gate.observed, gate.evidence[0].last) == ("failed", 31, "2022-12-31")


def test_unit_outside_the_model_is_monitored(runner):
    series = replace(PANEL, settings={"formula": "log(y) ~ x", "time": "date"})
    table = series.table[series.table.period < 37]
    baseline = run_job(table[table.period < 36], series, runner)
    assert not get_failed_gates(run_job(table, series, runner, baseline).results.gates)
    gate = run_job(table[:-1], series, runner, baseline).results.gates["max_vanished_groups"]
    assert [(item.column, item.level) for item in gate.evidence] == [("group", "shop 29")]


def test_total_counts_only_the_new_copies_of_duplicate_rows(runner):
    series = replace(BATCHES, settings={"formula": "y ~ x"})
    table = BATCHES.table[:3100].round({"x": -1, "y": -1})
    results = run_job(table, series, runner, run_job(table[:3000], series, runner)).results
    assert (results.monitoring.total.rows, results.monitoring.total.observed) == pytest.approx(
        (100, table.y[3000:].sum())
    )
    assert not get_failed_gates(results.gates)


@pytest.mark.parametrize(("release", "time"), [("0.1.0", "week"), ("0.2.0", "month")])
@pytest.mark.parametrize(("factor", "is_failed"), [(1, False), (0.4, True)])
def test_baseline_of_earlier_release_is_monitored(tmp_path, release, time, factor, is_failed):
    directory = shutil.copytree(STORED_DIRECTORY / f"job_of_{release}", tmp_path / "job", symlinks=True)
    table = pd.read_csv(directory / "sales.csv")
    new_rows = table[table[time] == table[time].max()]
    next_time = (
        new_rows.month + 1 if time == "month" else (pd.to_datetime(new_rows.week) + pd.Timedelta(7, "D")).dt.date
    )
    new_rows = new_rows.assign(**{time: next_time}, sales=new_rows.sales * factor)
    pd.concat([table, new_rows]).to_csv(directory / "sales.csv", index=False)
    process = invoke_cli("run", directory / "sales.toml", "--format", "json")
    assert process.returncode in (0, 3), process.stderr
    assert any(f"{name} failed" in process.stderr for name in DEFAULT_GATES) == is_failed
    assert ("max_total_difference failed" in process.stderr) == is_failed
    (latest,) = directory.rglob("latest")
    changes = [read_results(path.parent)["changes"] for path in latest.resolve().rglob("results.json")]
    assert {"gates" in item["settings"] for item in changes} == {False}


def test_term_that_is_absent_from_the_new_rows_raises_no_alarm(runner):
    table = BATCHES.table[:3100].assign(event=lambda rows: 1.0 * (rows.index % 100 == 0) * (rows.index < 3000))
    table.loc[3000:, "y"] += 25
    series = replace(BATCHES, settings={"formula": "y ~ x + event"})
    moves = run_job(table, series, runner, run_job(table[:3000], series, runner)).results.changes.moves
    (move,) = (move for move in moves if move.term == "event")
    assert abs(move.std_errors) > 5
    assert not move.alarm


def test_overwritten_history_fails(runner):
    table = DAILY.table[DAILY.table.period < 37]
    baseline = run_job(table[table.period < 36], DAILY, runner)
    run = run_job(table.assign(y=table.y * np.where(table.period == 20, 0.5, 1)), DAILY, runner, baseline)
    assert run.results.gates["max_spread_increase"].evidence[0].cause == "revised_rows"


def test_init_lists_defaults_and_ad_hoc_run_has_none(tmp_path):
    select_periods(DAILY, 12).to_csv(source := tmp_path / "data.csv", index=False)
    assert invoke_cli("init", source, "--target", "y", "--out", tmp_path / "job.toml").returncode == 0
    lines = (tmp_path / "job.toml").read_text().splitlines()
    assert all(any(line.startswith(f"{name} = {limit} ") for line in lines) for name, limit in DEFAULT_GATES.items())
    results = leastwise.analyze(source, target="y", search=False).results
    assert (results.gates, results.monitoring) == ({}, None)


@pytest.mark.parametrize(
    ("gates", "exit_code"),
    [("", 3), ("max_total_difference = 0.4", 0), ("max_total_difference = false", 0), ("defaults = false", 0)],
)
def test_default_gate_can_be_loosened_or_switched_off(tmp_path, gates, exit_code):
    job = JobHarness(tmp_path, select_periods(DAILY, 36), f"{DAILY_JOB}[gates]\n{gates}")
    job.run()
    new_rows = select_periods(DAILY, 37, 36)
    job.write_data(pd.concat([select_periods(DAILY, 36), new_rows.assign(y=new_rows.y - 300)]))
    job.run(expected_exit_code=exit_code)


def test_true_is_rejected_for_a_gate_without_default():
    with pytest.raises(leastwise.InputError, match="min_rows has no default"):
        leastwise.analyze(DAILY.table, target="y", gates={"min_rows": True})


def test_failure_is_explained_in_terminal_report_and_history(tmp_path):
    job = JobHarness(tmp_path, select_periods(DAILY, 36), DAILY_JOB, format="html")
    job.run()
    new_rows = FAULTS["target halved"](select_periods(DAILY, 37, 36))
    process = job.write_data(pd.concat([select_periods(DAILY, 36), new_rows])).run("--quiet", expected_exit_code=3)
    pages = job.latest_directory / "report.html", job.archive_directory / "index.html"
    assert "The gate max_total_difference failed" in process.stderr
    for text in (process.stderr, *map(read_text, pages)):
        assert "The total of y from 2023-01-01 to 2023-01-31 is" in text
    assert 'data-kind="control"' in pages[0].read_text().partition("</section>")[0]
    assert 'class="trend control"' in pages[1].read_text()
    assert invoke_cli("verify", job.latest_directory, "--data", job.data_path).returncode == 0


@pytest.mark.parametrize("keeps_history", [True, False])
def test_group_of_by_that_stops_fails_once(tmp_path, monkeypatch, keeps_history):
    monkeypatch.setattr(report_set, "MAX_CELLS_SENT", 0)

    def build_table(stop, stop_of_b):
        parts = select_periods(DAILY, stop).assign(site="a"), select_periods(DAILY, stop_of_b).assign(site="b")
        return pd.concat(parts)

    job = JobHarness(tmp_path, build_table(36, 36), f'{DAILY_JOB}by = "site"')
    job.run()
    process = job.write_data(build_table(37, 36 * keeps_history)).run(expected_exit_code=3)
    assert "site “b”" in process.stderr
    assert (
        read_results(job.latest_directory / "ab"[keeps_history])["gates"]["max_vanished_groups"]["status"] == "failed"
    )
    assert invoke_cli("approve", job.latest_directory, "--name", "Reviewer").returncode == 0
    job.write_data(build_table(38, 36 * keeps_history)).run()
