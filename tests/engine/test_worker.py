"""The worker process changes no result, and its failure loses no work."""

import operator
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from leastwise.engine import worker
from leastwise.engine.worker import Argument, delegate_call, map_in_processes
from tables import DATA_DIRECTORY


@pytest.fixture(autouse=True)
def running_worker(monkeypatch):
    monkeypatch.setattr(worker, "get_core_count", lambda: 2)
    worker.stop_worker()
    worker.start_worker()
    yield
    worker.stop_worker()


def call_in_worker(function, *arguments, deferred=None):
    with delegate_call(function, *arguments) as get_result:
        return get_result(deferred)


def test_worker_is_reused_and_follows_working_directory(tmp_path, monkeypatch):
    pid = call_in_worker(os.getpid)
    monkeypatch.chdir(tmp_path)
    assert call_in_worker(Path.cwd) == tmp_path.resolve()
    assert call_in_worker(os.getpid) == pid != os.getpid()


def test_deferred_value_reaches_only_its_own_call():
    assert call_in_worker(callable, Argument.DEFERRED, deferred="unread")
    assert call_in_worker(operator.call, Argument.DEFERRED, deferred="read") == "read"


def test_worker_exception_propagates_to_caller():
    with pytest.raises(ValueError, match="invalid literal"):
        call_in_worker(int, "one")


def test_delegate_runs_locally_when_worker_is_busy_or_dead():
    pid = call_in_worker(os.getpid)
    with delegate_call(os.getpid) as get_outer_result:
        assert call_in_worker(os.getpid) == os.getpid()
        assert get_outer_result() == pid
    psutil.Process(pid).kill()
    assert call_in_worker(os.getpid) == os.getpid()


def test_delegate_stops_worker_on_early_exit():
    pid = call_in_worker(os.getpid)
    with delegate_call(time.sleep, 600):
        pass
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize("processes", [2, 4])
def test_map_in_processes_runs_each_task_once(processes):
    assert sorted(map_in_processes(abs, range(-50, 0), str, processes)) == list(range(1, 51))


SCRIPT = """
import sys
import leastwise
from leastwise.engine import worker

worker.get_core_count = lambda: int(sys.argv[1])
leastwise.analyze(sys.argv[2], target="score").write(sys.argv[1])
print("weasyprint" in sys.modules)
"""


def test_pdf_identical_with_and_without_worker(tmp_path):
    def write_pdf(cores):
        command = [sys.executable, "-c", SCRIPT, cores, DATA_DIRECTORY / "study_hours.csv"]
        environment = os.environ | {"SOURCE_DATE_EPOCH": "0", "TMPDIR": str(tmp_path)}
        completed = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
        return completed.stdout.strip(), completed.stderr, (tmp_path / cores / "report.pdf").read_bytes()

    local, delegated = write_pdf("1"), write_pdf("2")
    assert (local[:2], delegated[:2]) == (("True", ""), ("False", ""))
    assert local[2] == delegated[2]
    assert not list(tmp_path.glob("weasyprint-*"))
