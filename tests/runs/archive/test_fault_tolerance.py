"""Real processes that are killed, run out of disk space, or run concurrently."""

import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from commands import CLI_COMMAND, JobHarness, invoke_cli, read_directory_tree, spawn_cli
from leastwise.runs.archive.manifest import find_faults
from leastwise.runs.archive.workspace import lock_workspace
from tables import make_random_table

RUN = ("run", "{}/job.toml", "--quiet")
FAULTS = pytest.mark.parametrize(("fault", "code"), [("kill", -signal.SIGKILL), ("full", 1)])


@pytest.fixture
def job(tmp_path):
    return JobHarness(tmp_path / "job", make_random_table(0, 40, 1))


def inject_faults(fault, job, *flags):
    """Run the command `flags` with `fault` at each step. Return the directory of each attempt, and their stderr."""
    script = Path(__file__).with_name("fault_injection.py")
    result = subprocess.run([sys.executable, script, fault, job.path.parent, *flags], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return sorted(job.path.parent.parent.glob("job-*")), result.stderr


@FAULTS
def test_run_is_atomic_and_recovers_after_fault(job, fault, code):
    job.run()
    first = read_directory_tree(job.run_directories[0])
    attempts, stderr = inject_faults(fault, job.write_data(make_random_table(1, 40, 1)), *RUN)

    assert len(attempts) > 10
    assert {int((directory / "exit").read_text()) for directory in attempts[:-1]} == {code}
    assert "Traceback" not in stderr
    assert ("No space left on device" in stderr) == (fault == "full")
    for directory in attempts:
        archive = directory / "reports" / "job"
        assert read_directory_tree(archive / job.run_directories[0].name) == first
        assert not any(find_faults(run) for run in archive.glob("[!.]*") if run.is_dir())
        assert invoke_cli("verify", archive).returncode == 0

        assert invoke_cli("run", directory / "job.toml").returncode == 0
        older, newer, *other_names = sorted(path.name for path in archive.iterdir())
        assert (older, other_names) == (job.run_directories[0].name, ["index.html", "journal.jsonl", "latest"])
        assert (archive / "latest").resolve().name == newer
        assert newer in (archive / "index.html").read_text()


def test_run_recovers_after_kill_during_report_replacement(job):
    job.run("--out", job.path.with_name("out"))
    table = make_random_table(1, 40, 1)
    table.loc[3, "y"] = None  # This report has a file that the earlier one lacks.
    attempts, _ = inject_faults("kill", job.write_data(table), *RUN, "--out", "{}/out")
    assert len(attempts) > 10
    for directory in attempts:
        assert invoke_cli("run", directory / "job.toml", "--out", directory / "out").returncode == 0
        assert find_faults(directory / "out") == []


def test_file_size_limit_error_message(job):
    job.run()
    before = read_directory_tree(job.archive_directory)
    result = spawn_cli(
        "run", job.path, "--force", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    )
    assert (result.returncode, result.stderr) == (
        1,
        f"Error: Cannot write to {job.archive_directory}: File too large.\n",
    )
    assert read_directory_tree(job.archive_directory) == before


def test_workspace_retries_concurrently_removed_directory(tmp_path, monkeypatch):
    failures, mkdir = [FileNotFoundError(), FileExistsError()], Path.mkdir

    def flaky_mkdir(path, *arguments, **options):
        if failures:
            raise failures.pop()
        mkdir(path, *arguments, **options)

    monkeypatch.setattr(Path, "mkdir", flaky_mkdir)
    with lock_workspace(tmp_path / "reports" / "job") as staging:
        assert staging.is_dir()


@pytest.mark.parametrize(("flags", "run_count"), [([], 1), (["--force"], 3)])
def test_concurrent_runs_are_serialized(job, flags, run_count):
    with lock_workspace(job.archive_directory):
        command = [*CLI_COMMAND, "run", job.path, *flags]
        processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) for _ in range(3)]
        assert all(b"Waiting for another run" in process.stderr.readline() for process in processes)
    for process in processes:
        process.communicate()
    assert [process.returncode for process in processes] == [0, 0, 0]
    assert len(job.run_directories) == run_count
    assert not any(map(find_faults, job.run_directories))
    assert job.latest_directory.resolve() == job.run_directories[-1]
    assert all(run.name in (job.archive_directory / "index.html").read_text() for run in job.run_directories)
    assert invoke_cli("verify", job.archive_directory).returncode == 0


@FAULTS
def test_approval_is_atomic_under_fault(job, fault, code):
    job.run()
    assert invoke_cli("approve", job.latest_directory, "--name", "First").returncode == 0
    run = read_directory_tree(job.run_directories[0])
    approve = ("approve", "{}/reports/job/latest", "--name", "Second")
    attempts, stderr = inject_faults(fault, job, *approve)

    assert len(attempts) > 4
    assert ({int((directory / "exit").read_text()) for directory in attempts[:-1]}, "Traceback" in stderr) == (
        {code},
        False,
    )
    for directory in attempts:
        archive = directory / "reports" / "job"
        result = invoke_cli("verify", archive)
        assert (result.returncode, "approved by First" in result.stdout, read_directory_tree(archive / "latest")) == (
            0,
            True,
            run,
        )
        assert invoke_cli("run", directory / "job.toml").returncode == 0
        assert ("Second" in (archive / "index.html").read_text()) == ("approved by Second" in result.stdout)
        assert invoke_cli(*(argument.format(directory) for argument in approve)).returncode == 0
        assert "approved by Second" in invoke_cli("verify", archive).stdout


@FAULTS
def test_pruning_records_before_deleting_under_fault(job, fault, code):
    for seed in range(3):
        job.write_data(make_random_table(seed, 40, 1)).run("--keep-data")
    runs = {run.name: read_directory_tree(run) for run in job.run_directories}
    prune = ("prune", "{}/reports/job", "--keep", "1", "--name", "Keeper")
    attempts, stderr = inject_faults(fault, job, *prune)

    assert len(attempts) > 4
    assert ({int((directory / "exit").read_text()) for directory in attempts[:-1]}, "Traceback" in stderr) == (
        {code},
        False,
    )
    for directory in attempts:
        archive = directory / "reports" / "job"
        result = invoke_cli("verify", archive)
        assert result.returncode == 0, result.stdout
        assert all(
            f"{name} was pruned" in result.stdout or read_directory_tree(archive / name) == runs[name] for name in runs
        )
        assert invoke_cli(*(argument.format(directory) for argument in prune)).returncode == 0
        assert ([run.name for run in archive.glob("2*")], len([*archive.glob("data/*")])) == ([max(runs)], 1)


def test_concurrent_run_approvals_and_pruning_are_all_recorded(job):
    for seed in range(3):
        job.write_data(make_random_table(seed, 40, 1)).run()
    first, _, last = job.run_directories
    commands = [
        ["run", job.path, "--force"],
        ["approve", last, "--name", "First"],
        ["approve", last, "--name", "Second"],
        ["prune", job.archive_directory, "--run", first.name, "--name", "Keeper"],
    ]
    with lock_workspace(job.archive_directory):
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        processes = [subprocess.Popen([*CLI_COMMAND, *command], **pipes) for command in commands]
        assert all(b"Waiting for another run" in process.stderr.readline() for process in processes)
    for process in processes:
        process.communicate()
    result = invoke_cli("verify", job.archive_directory)
    assert ([process.returncode for process in processes], result.returncode, len(job.run_directories)) == (
        [0] * 4,
        0,
        3,
    )
    assert all(f"by {name}" in result.stdout for name in ("First", "Second", "Keeper"))
