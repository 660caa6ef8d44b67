"""Verification of a job's archive against its journal."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from commands import JobHarness, invoke_cli, read_directory_tree, spawn_cli
from leastwise.results.runs import get_run_adapter
from leastwise.runs.archive.history import History, read_run
from leastwise.runs.archive.journal import Journal
from leastwise.runs.archive.manifest import write_manifest
from tables import make_random_table


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Four runs, of which the second failed a gate, and the third was approved."""
    job = JobHarness(
        tmp_path_factory.mktemp("job"), make_random_table(0, 60, 1), "keep_data = true\n[gates]\nmin_rows = 50"
    )
    job.run()
    job.write_data(make_random_table(1, 40, 1)).run(expected_exit_code=3)
    job.write_data(make_random_table(2, 45, 1)).run(expected_exit_code=3)
    assert invoke_cli("approve", job.latest_directory, "--name", "Reviewer", "--note", "A short month").returncode == 0
    job.write_data(make_random_table(0, 60, 1)).run()
    return job


@pytest.fixture
def job(original, tmp_path):
    shutil.copytree(original.path.parent, tmp_path, symlinks=True, dirs_exist_ok=True)
    return JobHarness(tmp_path, make_random_table(0, 60, 1), "keep_data = true\n[gates]\nmin_rows = 50")


def get_differences(*arguments):
    process = invoke_cli("verify", *arguments)
    assert process.returncode == 3, process.stdout + process.stderr
    return process.stdout


def test_relocated_archive_verifies(job):
    process = spawn_cli("verify", job.archive_directory, "--recompute")
    assert process.returncode == 0, process.stdout
    assert "with no gap: 4. Recomputed from kept data: 4." in process.stdout
    assert f"{job.run_directories[2].name} was approved by Reviewer" in process.stdout


def test_swapped_runs_are_detected(job):
    first, second = job.run_directories[:2]
    first.rename(temporary := job.archive_directory / "spare")
    second.rename(first)
    temporary.rename(second)
    assert f"{first.name}: its directory holds the run {second.name}" in get_differences(job.archive_directory)
    assert f"its directory holds the run {first.name}" in get_differences(second)
    (job.archive_directory / "journal.jsonl").unlink()
    assert f"{first.name}: its directory holds the run {second.name}" in get_differences(job.archive_directory)


@pytest.mark.parametrize("index", [0, 1, 3])
def test_deleted_run_is_detected_after_later_run(job, index):
    shutil.rmtree(deleted := job.run_directories[index])
    job.run("--force")
    output = get_differences(job.archive_directory)
    assert (f"{deleted.name}: the run is missing" in output, "It had failed min_rows" in output) == (True, index == 1)
    assert "Missing" in (job.archive_directory / "index.html").read_text()


@pytest.mark.parametrize("kind", ["run", "approval"])
def test_rewritten_journal_with_missing_event_is_detected(job, kind):
    old, new = Journal.from_directory(job.archive_directory), Journal()
    runs, (approval,) = list(old.runs.values()), old.approvals[job.run_directories[2].name]
    for event in [runs[0], runs[2], approval, runs[3]] if kind == "run" else runs:
        new.add_event(event)
    if kind == "run":
        shutil.rmtree(job.run_directories[1])
    (job.archive_directory / "journal.jsonl").write_bytes(new.to_bytes())
    assert "before it is gone from journal.jsonl" in get_differences(job.archive_directory)


def test_truncated_journal_is_detected(job):
    assert invoke_cli("approve", job.latest_directory, "--name", "Reviewer").returncode == 0
    journal = job.archive_directory / "journal.jsonl"
    journal.write_text("".join(journal.read_text().splitlines(True)[:-1]))
    assert "the history shows a later one" in get_differences(job.archive_directory)


def test_edited_approval_is_detected_ignored_and_preserved(job):
    journal = job.archive_directory / "journal.jsonl"
    journal.write_text(journal.read_text().replace("Reviewer", "Director"))
    assert f"the approval of {job.run_directories[2].name}, was edited" in get_differences(job.archive_directory)
    assert not History(job.archive_directory).journal.approvals
    job.run("--force")
    assert "Director" in journal.read_text()


def test_edited_and_resealed_run_is_detected(job):
    record = job.run_directories[1] / "run.json"
    record.write_text(record.read_text().replace('"failed"', '"passed"'))
    write_manifest(job.run_directories[1])
    assert f"{job.run_directories[1].name}: its manifest is not the one" in get_differences(job.archive_directory)
    assert invoke_cli("approve", job.run_directories[1], "--name", "Reviewer").returncode == 2


def test_format_1_archive_verifies_and_joins_journal(tmp_path):
    stored = Path(__file__).parents[1] / "archive" / "stored" / "job_of_0.1.0"
    archive = shutil.copytree(stored, tmp_path / "job") / "reports" / "sales"
    before, process = read_directory_tree(archive), invoke_cli("verify", archive)
    assert (
        process.returncode,
        "Not checked: gaps among the 2 runs" in process.stdout,
        read_directory_tree(archive),
    ) == (
        0,
        True,
        before,
    )
    first, second = sorted(archive.glob("2*"))
    first.rename(later := archive / "2999-01-01T000000.000Z")
    shutil.copytree(second, first)
    assert "now contains another run" in get_differences(archive)
    shutil.rmtree(first)
    later.rename(first)
    assert (
        invoke_cli("approve", second, "--name", "Reviewer").returncode == invoke_cli("verify", archive).returncode == 0
    )
    shutil.rmtree(first)
    assert "the run is missing" in get_differences(archive)


class TestPruning:
    def prune_job(self, job, *flags):
        process = invoke_cli("prune", job.archive_directory, "--name", "Keeper", "--note", "Past retention", *flags)
        assert process.returncode == 0, process.stderr
        return process.stdout

    def test_records_event_and_deletes_unused_data(self, job):
        runs = job.run_directories
        assert invoke_cli("prune", job.archive_directory, "--keep", "2", "--dry-run").stdout.count("Would prune") == 2
        assert (invoke_cli("prune", job.archive_directory, "--keep", "2").returncode, job.run_directories) == (2, runs)
        self.prune_job(job, "--keep", "2")
        process = invoke_cli("verify", job.archive_directory, "--recompute")
        assert (job.run_directories, len([*job.archive_directory.glob("data/*")]), process.returncode) == (
            runs[2:],
            2,
            0,
        )
        assert f"{runs[1].name} was pruned by Keeper" in process.stdout
        assert "Past retention. It had failed min_rows." in process.stdout
        assert "Past retention" in (job.archive_directory / "index.html").read_text()

    def test_link_to_baseline_outlives_it(self, job):
        baseline = job.run_directories[2].name
        page, _, anchor = job.results["links"]["compared"].partition("#")
        path, target = job.run_directories[3] / page, f'<span id="{anchor}">'
        assert f'{target}<a href="./{baseline}/' in path.read_text()
        self.prune_job(job, "--keep", "1")
        assert target + baseline in path.read_text().partition("Pruned runs")[2]

    def test_retains_latest_run_and_baseline(self, job):
        job.write_data(make_random_table(5, 40, 1)).run(expected_exit_code=3)
        runs = job.run_directories
        assert self.prune_job(job, "--before", "2999-01-01").count("Kept") == 2
        assert job.run_directories == runs[3:]

    def test_records_manually_deleted_run(self, job):
        shutil.rmtree(deleted := job.run_directories[1])
        self.prune_job(job, "--run", deleted.name)
        process = invoke_cli("verify", job.archive_directory)
        assert (process.returncode, "its directory is missing" in process.stdout) == (0, True)


class TestKeptData:
    def test_each_content_is_stored_once_and_checked(self, job):
        kept = [*job.archive_directory.glob("data/*")]
        assert len(kept) == 3
        job.data_path.unlink()
        assert invoke_cli("verify", job.run_directories[1], "--recompute").returncode == 0
        kept[0].write_text(kept[0].read_text().replace("1", "2"))
        assert f"data/{kept[0].name} was edited" in get_differences(job.archive_directory)

    def test_query_and_partitioned_directory_recompute(self, tmp_path):
        table = make_random_table(0, 60, 1, level_count=2)
        with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
            table.to_sql("sales", database, index=False)
        table.to_parquet(tmp_path / "parts", partition_cols=["g"], index=False)
        flags = ("--target", "y", "--format", "json", "--keep-data", "--archive", tmp_path, "--name", "job")
        query = (f"sqlite:///{tmp_path / 'shop.db'}", "--query", "select * from sales")
        for source in (query, [tmp_path / "parts"]):
            assert invoke_cli("run", *source, *flags).returncode == 0
        process = invoke_cli("verify", tmp_path / "job", "--recompute")
        assert (process.returncode, "Recomputed from kept data: 2" in process.stdout) == (0, True), process.stdout


def test_verify_cost_is_linear_in_run_count(original, tmp_path):
    """Cost is measured in function calls."""
    first, history, call_counts = original.run_directories[0], History(tmp_path), {}
    record = replace(read_run(first), data=())
    for number in range(1, 1001):
        name = f"2001-01-01T000000.{number - 1:03}Z"
        run = shutil.copytree(first, tmp_path / name, ignore=shutil.ignore_patterns("*.bin", "results.json"))
        run_record = replace(record, name=name, follows=history.journal.head)
        (run / "run.json").write_bytes(get_run_adapter().dump_json(run_record))
        write_manifest(run)
        history.add_run(name, run)
        if number in (250, 1000):
            (tmp_path / "journal.jsonl").write_bytes(history.journal.to_bytes())
            calls = [0]
            sys.setprofile(lambda *_, calls=calls: calls.__setitem__(0, calls[0] + 1))
            try:
                process = invoke_cli("verify", tmp_path)
            finally:
                sys.setprofile(None)
            assert f"with no gap: {number:,}." in process.stdout
            call_counts[number] = calls[0]
    assert call_counts[1000] < 4.1 * call_counts[250]
    assert len([json.loads(line) for line in (tmp_path / "journal.jsonl").read_text().splitlines()]) == 1000
