"""An exclusion follows its row when the file changes."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import leastwise
from commands import JobHarness, invoke_cli, read_results, spawn_cli
from leastwise.runs.jobs import report_set
from tables import DATA_DIRECTORY, make_random_table

TABLE = make_random_table(0, 120, 2, level_count=2).round(3).assign(order=[f"A{row:03}" for row in range(120)])
TYPO = 'features = ["x0", "x1", "g"]\n[[exclude]]\nrows = [20]\nreason = "a typo"'


def get_excluded_rows(results):
    return [row for group in results["data"]["left_out"] if group["reason"] == "excluded" for row in group["rows"]]


@pytest.mark.parametrize("flags", [(), ("--out", "out")])
def test_exclusion_follows_row_in_rolling_window(tmp_path, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    job = JobHarness(tmp_path, TABLE, TYPO)
    run = Path("out") if flags else job.latest_directory
    for start, rows in ((0, [20]), (10, [10]), (30, []), (40, []), (5, [15])):
        process = job.write_data(TABLE[start : start + 60]).run(*flags)
        assert get_excluded_rows(read_results(run)) == rows
        assert ("has left the data" in " ".join(process.stdout.split())) == (not rows)
        assert invoke_cli("verify", run, "--data", job.data_path).returncode == 0


def test_fingerprint_ignores_other_columns_order_and_format(tmp_path):
    job = JobHarness(tmp_path, TABLE.assign(day=pd.date_range("2024-01-01", periods=120)), f'time = "day"\n{TYPO}')
    job.run()
    later = pd.read_csv(job.data_path, parse_dates=["day"])[::-1].assign(order=range(120))
    later.to_csv(job.data_path, index=False, sep=";", decimal=",", float_format="%.5f", date_format="%d.%m.%Y")
    assert spawn_cli("run", job.path).returncode == 0
    assert (get_excluded_rows(job.results), job.results["changes"]["settings"]) == ([101], [])
    assert get_excluded_rows(leastwise.analyze(job.path).to_dict()) == [101]


def test_exclusion_fails_on_ambiguous_duplicate(tmp_path):
    duplicated = pd.concat([TABLE[:60], TABLE[19:20], TABLE[60:]])
    job = JobHarness(tmp_path, duplicated, TYPO)
    job.run()
    job.write_data(duplicated[5:]).run()
    assert get_excluded_rows(job.results) == [15]
    assert "cannot be told from others" in job.write_data(duplicated[30:]).run(expected_exit_code=2).stderr


def test_match_key_needs_no_history_and_is_not_stored():
    exclude = [{"match": {"order": "A019"}, "reason": "a typo"}, {"match": {"order": "none"}, "reason": "old"}]
    analysis = leastwise.analyze(TABLE[10:], target="y", features="x0", exclude=exclude, search=False)
    assert (get_excluded_rows(analysis.to_dict()), b"A019" in analysis.results.to_json()) == ([10], False)
    assert [exclusion.reason for exclusion in analysis.results.exclusions] == ["old"]


def test_init_stores_row_fingerprint(tmp_path):
    job = JobHarness(tmp_path, TABLE)
    flags = ("--target", "y", "--format", "json", "--exclude", "20,21: a typo", "--name", "job")
    assert invoke_cli("init", job.data_path, *flags, "--out", job.path, "--force").returncode == 0
    job.write_data(TABLE[10:]).run()
    assert get_excluded_rows(job.results) == [10, 11]


def test_exclusion_follows_row_in_grouped_job(tmp_path, monkeypatch):
    monkeypatch.setattr(report_set, "MAX_CELLS_SENT", 0)
    job = JobHarness(tmp_path, TABLE, 'by = "g"\n' + TYPO.replace(', "g"', ""))
    job.run()
    job.write_data(TABLE[10:]).run()
    assert get_excluded_rows(read_results(job.latest_directory / TABLE.g[19])) == [10]


def test_fingerprints_rebuilt_from_format_1_archive(tmp_path):
    directory = shutil.copytree(Path(__file__).parent / "archive" / "stored" / "job_of_0.1.0", tmp_path / "job")
    pd.read_csv(DATA_DIRECTORY / "weekly_sales.csv")[3:150].to_csv(directory / "sales.csv", index=False)
    assert invoke_cli("run", directory / "sales.toml").returncode == 0
    assert get_excluded_rows(read_results(directory / "reports" / "sales" / "latest")) == [2]


def test_removed_malformed_row_excludes_no_other_row(tmp_path):
    job = JobHarness(tmp_path, TABLE, TYPO)
    lines = job.data_path.read_text().splitlines()
    job.data_path.write_text("\n".join([*lines[:20], "1,2,3,4,5,6,7", *lines[20:]]))
    job.run()
    job.write_data(TABLE[30:]).run()
    assert (get_excluded_rows(job.results), job.results["data"]["rows_used"]) == ([], 90)
