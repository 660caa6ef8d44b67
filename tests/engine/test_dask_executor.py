"""Dask, with a real scheduler and two worker processes on loopback."""

import os
import signal
import socket
import threading
import time

import pandas as pd
import pytest
from distributed import Client, LocalCluster

from commands import invoke_cli
from leastwise import InputError, MachineError, analyze
from leastwise.data import groups
from leastwise.data.groups import split_table
from leastwise.data.read import read_table
from leastwise.data.sources import parts
from leastwise.engine.runner import open_runner
from leastwise.runs.jobs import report_set
from leastwise.settings import Settings
from tables import find_differences, make_design_table

ADOPTION = {"year": "day // 100", "late": "year >= 3 + 3 * (firm == 'firm 1') + 9 * (firm in ['firm 2', 'firm 3'])"}
DRIVERS = {"explain_from": "x1 < 5", "explain_to": "x1 >= 5", "scenario": "x0 = x0 + 1"}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "worker_dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as dask_client:
        yield dask_client


@pytest.fixture
def files(tmp_path, monkeypatch, client):
    client.run(exec, "from leastwise.data.sources import parts; parts.TEXT_BYTES = parts.BLOCK_BYTES = 40_000", {})
    monkeypatch.setattr(parts, "TEXT_BYTES", 40_000)
    monkeypatch.setattr(parts, "BLOCK_BYTES", 40_000)
    monkeypatch.chdir(tmp_path)  # The workers have a different working directory.
    table = make_design_table(0, 3000).sort_values("day")
    table.to_parquet("study.parquet", index=False, row_group_size=500)
    table[:1000].to_csv("part-1.csv", index=False)
    table[1000:].to_csv("part-2.csv", index=False)


@pytest.mark.parametrize(
    ("source", "settings"),
    [
        ("study.parquet", {"formula": "y ~ bs(x0, df=4) + x1 * g", "weights": "w", "cluster": "firm"}),
        ("part-*.csv", {"formula": "y ~ x0 + x1 + g", "time": "day"}),
        ("study.parquet", {"formula": "y ~ x0 + x1 | firm + g", "weights": "w", "time": "day", "unit": "firm"}),
        ("part-*.csv", {"formula": "y ~ x0 + x1 | firm + g", "cluster": "firm", "versus": ["y ~ x0 | firm + g"]}),
        ("study.parquet", {"formula": "y ~ x0 + x1 * g", "weights": "w", "focus": "g", **DRIVERS}),
        ("part-*.csv", {"formula": "y ~ x0 + x1 | firm", **DRIVERS}),
        ("part-*.csv", {"formula": "y ~ 1 | firm | x0 ~ I(x0 + w) + x1"}),
        (
            "study.parquet",
            {"formula": "y ~ x0", "weights": "w", "weight_type": "sampling", "strata": "g", "cluster": "firm"},
        ),
        ("study.parquet", {"formula": "y ~ late + x0 | firm + year", "derive": ADOPTION}),
    ],
)
def test_dask_results_equal_local_results(client, files, source, settings):
    remote = analyze(source, **settings, scheduler=client.scheduler.address)
    assert find_differences(remote.to_dict(), analyze(source, **settings).to_dict()) == []
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize("max_cells_sent", [0, report_set.MAX_CELLS_SENT])
def test_dask_reports_several_targets_as_local_threads_do(client, files, monkeypatch, max_cells_sent):
    monkeypatch.setattr(report_set, "MAX_CELLS_SENT", max_cells_sent)
    command = ["run", "part-*.csv", "--target", "y", "--target", "x1", "--features", "x0,g", "--format", "json"]
    for flags in (["--out", "local"], ["--out", "dask", "--scheduler", client.scheduler.address]):
        assert invoke_cli(*command, "--no-search", *flags).returncode == 0
    pd.testing.assert_frame_equal(pd.read_csv("dask/targets.csv"), pd.read_csv("local/targets.csv"), rtol=1e-9)


def test_dask_results_unchanged_after_worker_is_killed(client, files):
    def count_executed_tasks():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    worker_pid, initial_count, kill_times = next(iter(client.run(os.getpid).values())), count_executed_tasks(), []

    def kill_worker():
        while count_executed_tasks() < initial_count + 10:
            time.sleep(0.005)
        os.kill(worker_pid, signal.SIGKILL)
        kill_times.append(time.monotonic())

    threading.Thread(target=kill_worker, daemon=True).start()
    remote = analyze("part-*.csv", target="y", scheduler=client.scheduler.address)
    assert kill_times, "the worker was killed before the run ended"
    assert find_differences(remote.to_dict(), analyze("part-*.csv", target="y").to_dict()) == []


def test_dask_rejects_rows_out_of_time_order(client, files):
    with pytest.raises(InputError, match="Sort the files first"):
        analyze("study.parquet", formula="y ~ x0", time="w", scheduler=client.scheduler.address)


@pytest.mark.parametrize("source", ["study.csv.gz", "study.jsonl", "frame"])
def test_dask_rejects_unsplittable_source(client, files, source):
    table = make_design_table(0, 50)
    table.to_csv("study.csv.gz")
    table.to_json("study.jsonl", orient="records", lines=True)
    with pytest.raises(InputError, match="must be Parquet, or CSV"):
        analyze(table if source == "frame" else source, target="y", scheduler=client.scheduler.address)


def test_dask_gathers_groups_up_to_cell_limit(client, files, monkeypatch):
    def count_group_rows(scheduler):
        with open_runner(scheduler) as runner:
            table = read_table(None, Settings.parse({"source": "part-*.csv", "by": "g"}), runner)
            return {label: group.rows_read for label, group in split_table(table, "g", runner).items()}

    assert count_group_rows(client.scheduler.address) == count_group_rows(None)
    monkeypatch.setattr(groups, "MAX_GATHERED_CELLS", 1000)
    with pytest.raises(InputError, match="--by would gather"):
        count_group_rows(client.scheduler.address)


def test_unreachable_scheduler_raises_machine_error(files):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        with pytest.raises(MachineError, match="Cannot reach the Dask scheduler"):
            analyze("study.parquet", target="y", scheduler=f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}")
