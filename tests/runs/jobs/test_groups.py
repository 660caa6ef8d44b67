import re
import signal
import subprocess
import time
from urllib.parse import unquote

import pandas as pd
import psutil
import pytest

import leastwise
from commands import CLI_COMMAND, JobHarness, invoke_cli, read_results
from leastwise.engine.cores import get_core_count
from leastwise.runs.jobs import report_set
from tables import make_random_table

needs_workers = pytest.mark.skipif(get_core_count() < 2, reason="one core needs no worker processes")


def make_shop_table(names, row_count=40):
    return pd.concat(
        [make_random_table(seed, row_count=60)[:row_count].assign(shop=name) for seed, name in enumerate(names)]
    )


def find_group_directories(run):
    return {read_results(path.parent)["group"]: path.parent for path in run.glob("*/results.json")}


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr(report_set, "MAX_CELLS_SENT", 0)


def test_groups_are_fitted_separately_and_failures_are_isolated(tmp_path):
    names = ["../x", "a/b", "North", "north", "<i>#?%"]
    table = pd.concat([make_shop_table(names), make_shop_table(["tiny"], row_count=2)])
    job = JobHarness(tmp_path, table, 'by = "shop"\ncolumns.shop.merge_labels = "none"')
    assert "Group 'tiny': Error: Too few rows" in job.run(expected_exit_code=2).stderr

    directories = find_group_directories(job.latest_directory)
    assert directories.keys() == set(names)
    for name, directory in directories.items():
        expected = leastwise.analyze(table[table.shop == name].drop(columns="shop"), target="y").results
        assert read_results(directory)["ols"]["r_squared"] == pytest.approx(expected.ols.r_squared, rel=1e-12)
    overview = (job.latest_directory / "index.html").read_text()
    assert {job.latest_directory / unquote(link) for link in re.findall(r'href="(\./[^"]*/.*?)"', overview)} == {
        directory / "results.json" for directory in directories.values()
    }
    assert "tiny has no report" in overview
    assert "<i>" not in overview
    assert invoke_cli("verify", job.latest_directory, "--data", job.data_path).returncode == 0
    assert invoke_cli("verify", directories["a/b"], "--data", job.data_path).returncode == 0
    assert "Nothing has changed" in job.run(expected_exit_code=2).stdout


def test_each_group_is_compared_with_its_own_baseline(tmp_path, in_process):
    job = JobHarness(tmp_path, make_shop_table("ab"), 'by = "shop"\n[gates]\ndefaults = false')
    job.run()
    job.write_data(make_shop_table("a", 45)).run()
    job.write_data(make_shop_table("abc", 60)).run()
    changes = {
        name: read_results(directory)["changes"]
        for name, directory in find_group_directories(job.latest_directory).items()
    }
    assert (changes["a"]["rows"]["new"], changes["b"]["rows"]["new"], changes["c"]) == (15, 20, None)
    comparison = invoke_cli("compare", job.run_directories[0], job.run_directories[2])
    assert comparison.stdout.count("20 new and 0 gone") == 2
    assert "has the group 'c'" in comparison.stderr


def test_out_removes_directories_of_lost_groups(tmp_path, in_process):
    job, output_directory = JobHarness(tmp_path, make_shop_table("ab"), 'by = "shop"'), tmp_path / "out"
    job.run("--out", output_directory)
    job.write_data(make_shop_table("ac")).run("--out", output_directory)
    assert sorted(path.name for path in output_directory.iterdir()) == [
        "a",
        "c",
        "groups.csv",
        "index.html",
        "manifest.json",
    ]


def test_overview_warns_of_different_base_levels_and_unlabeled_rows(tmp_path, in_process):
    table = make_shop_table(["a", "b", None]).assign(size=["large", "small"] * 20 + ["medium", "small"] * 40)
    job = JobHarness(tmp_path, table, 'by = "shop"')
    job.run()
    overview = (job.latest_directory / "index.html").read_text()
    assert "different base levels of size" in overview
    assert "for want of a value in shop: 40" in overview


def test_run_not_archived_when_every_group_fails(tmp_path, in_process):
    job = JobHarness(tmp_path, make_shop_table("ab", 2), 'by = "shop"')
    assert "No group has a report" in job.run(expected_exit_code=2).stderr
    assert not job.archive_directory.exists()


def start_job(job):
    """Start `job`, and return its process and its workers as soon as it has one."""
    process = subprocess.Popen([*CLI_COMMAND, "run", job.path, "--quiet"], stderr=subprocess.PIPE, text=True)
    while process.poll() is None:
        children = psutil.Process(process.pid).children()
        if workers := [child for child in children if "leastwise.engine.worker" in " ".join(child.cmdline())]:
            return process, workers
        time.sleep(0.02)
    raise AssertionError(process.stderr.read())


@needs_workers
def test_killed_worker_fails_one_group_and_next_run_retries(tmp_path, in_process):
    job = JobHarness(tmp_path, make_shop_table("abcdef"), 'by = "shop"')
    process, workers = start_job(job)
    workers[0].kill()
    assert process.communicate()[1].count("Its process was killed") == 1
    assert (process.returncode, len(find_group_directories(job.latest_directory))) == (1, 5)
    job.run()
    assert len(find_group_directories(job.latest_directory)) == 6


@needs_workers
@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_workers_exit_with_parent(tmp_path, signal_number):
    job = JobHarness(tmp_path, make_shop_table("abcdef"), 'by = "shop"')
    process, _ = start_job(job)
    process.send_signal(signal_number)
    process.communicate(timeout=120)  # The workers hold the pipe open for as long as they live.
    assert process.returncode == {signal.SIGKILL: -signal.SIGKILL, signal.SIGINT: 130}[signal_number]
    assert job.run_directories == []


def test_lost_group_fails_lost_levels_gate_until_approved(tmp_path, in_process):
    job = JobHarness(
        tmp_path, make_shop_table(["a", "b", "c"]), 'by = "shop"\n[gates]\nmax_lost_levels = 0', format="html"
    )
    job.run()
    assert "Lost levels: 1 (shop)" in job.write_data(make_shop_table(["a", "b"])).run(expected_exit_code=3).stderr
    job.run("--title", "Another", expected_exit_code=3)
    assert "Lost levels of shop: c." in (job.latest_directory / "a" / "report.html").read_text()
    assert invoke_cli("verify", job.latest_directory, "--data", job.data_path).returncode == 0
    assert invoke_cli("approve", job.latest_directory, "--name", "Reviewer").returncode == 0
    job.run("--force")


def test_lost_group_is_named_in_log_and_overview(tmp_path, in_process):
    job = JobHarness(tmp_path, make_shop_table(["a", "b", "c"]), 'by = "shop"')
    assert "no rows now" not in job.run().stderr
    assert "no rows now: 'c'." in job.write_data(make_shop_table(["a", "b"])).run(expected_exit_code=3).stderr
    assert "no rows now" in (job.latest_directory / "index.html").read_text()
