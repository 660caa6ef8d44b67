import re
import shutil
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest

from commands import JobHarness, read_results
from leastwise.runs.archive.directory_names import get_job_dir, name_group_dirs
from leastwise.runs.archive.manifest import find_faults
from leastwise.runs.jobs import report_set
from tables import make_random_table

UNSAFE_NAMES = [
    "../x",
    "a/b",
    "a\\b",
    "a_b",
    "a-b",
    "/abs",
    "..",
    ".",
    " ",
    "Sales",
    "sales",
    "SALES",
    "con",
    "index.html",
]
UNSAFE_NAMES += ["é", "e\u0301", "名前", "x" * 300, "x" * 301, "a\nb", "<b>", "a."]


@pytest.fixture
def job(tmp_path):
    job = JobHarness(tmp_path, make_random_table(0))
    job.run()
    return job


def assert_safe_and_unique(names):
    assert len({name.casefold() for name in names}) == len(UNSAFE_NAMES)
    assert all(Path(name).name == name and name[0] != "." and len(name.encode()) < 256 for name in names)


def test_group_directory_names_are_safe_and_unique():
    assert_safe_and_unique(name_group_dirs(UNSAFE_NAMES).values())
    assert name_group_dirs(["North", "New York"]) == {"North": "North", "New York": "New York"}


def test_job_directory_names_are_safe_unique_and_stable(tmp_path):
    directories = []
    for name in UNSAFE_NAMES:
        directories.append(get_job_dir(tmp_path, name))
        directories[-1].mkdir()
    assert {directory.parent for directory in directories} == {tmp_path}
    assert_safe_and_unique([directory.name for directory in directories])
    assert [get_job_dir(tmp_path, name) for name in UNSAFE_NAMES] == directories


def test_jobs_with_unsafe_names_have_separate_histories(job):
    for name in ("../x", "JOB", "<script>alert(1)</script>"):
        job.run("--name", name)
    latest = list(job.archive_directory.parent.glob("*/latest"))
    assert len(latest) == 4
    assert all(read_results(run)["changes"] is None for run in latest)
    assert not any("<script>alert" in run.with_name("index.html").read_text() for run in latest)
    assert sorted(path.name for path in job.path.parent.iterdir()) == ["data.csv", "job.toml", "reports"]


@pytest.mark.parametrize("name", ["results.json", "manifest.json", "run.json", "row_hashes.bin"])
def test_damaged_run_is_reported_preserved_and_skipped(job, name):
    job.write_data(make_random_table(1)).run()
    first, second = job.run_directories
    (second / name).write_bytes(b"{")
    assert f"{second} is damaged" in job.run("--quiet").stderr
    assert job.run_directories[:2] == [first, second]
    against = job.results["changes"]["against"]
    assert (against["name"], against["damaged"]) == (first.name, [second.name])
    job.run("--force")
    assert (job.archive_directory / "index.html").read_text().count("Damaged") == 1


def test_run_names_are_monotonic_after_clock_reset(job):
    future = job.run_directories[0].rename(job.archive_directory / "2999-01-01T000000.000Z")
    job.run("--force")
    assert job.run_directories == [future, job.latest_directory.resolve()]


def test_latest_is_copy_without_symlink_support(job, monkeypatch):
    def raise_permission_error(*_, **__):
        raise PermissionError

    monkeypatch.setattr(Path, "symlink_to", raise_permission_error)
    for seed in (1, 2):
        job.write_data(make_random_table(seed)).run()
    assert not job.latest_directory.is_symlink()
    assert job.results == read_results(job.run_directories[2])
    assert find_faults(job.latest_directory) == []


def test_history_page_does_not_read_old_results(job):
    for day in range(1000):
        shutil.copytree(job.latest_directory, job.archive_directory / f"2001-01-01T000000.{day:03}Z")
    opened, hook_enabled = set(), [True]
    sys.addaudithook(lambda event, arguments: hook_enabled and event == "open" and opened.add(str(arguments[0])))
    job.write_data(make_random_table(1)).run()
    hook_enabled.clear()
    assert len({path for path in opened if path.endswith("results.json")}) == 2  # the baseline and the new run
    assert (job.archive_directory / "index.html").read_text().count("results.json") == 1002 + 1


def test_job_rejects_directory_with_unrelated_index(tmp_path):
    job = JobHarness(tmp_path, make_random_table(0))
    job.archive_directory.mkdir(parents=True)
    (job.archive_directory / "index.html").write_text("mine")
    assert "not the history of a job" in job.run(expected_exit_code=2).stderr
    assert (job.archive_directory / "index.html").read_text() == "mine"


@pytest.mark.parametrize("by", ["", 'by = "g"'])
def test_report_links_and_index_page_labels(tmp_path, monkeypatch, by):
    monkeypatch.setattr(report_set, "MAX_CELLS_SENT", 0)
    labels = '[columns]\ny = { label = "Yield", unit = "kg" }\nx0 = { label = "Rain" }'
    job = JobHarness(tmp_path, make_random_table(0, 60, 1, level_count=2), f"{by}\n{labels}")
    job.run()
    job.write_data(make_random_table(1, 60, 1, level_count=2)).run("--format", "html")
    group, overview = ("level 0", [job.run_directories[1] / "index.html"]) if by else ("", [])
    page = job.latest_directory / group / "report.html"
    links = [(page.parent / unquote(href)).resolve() for href in re.findall(r'href="(\.\./[^"]*)"', page.read_text())]
    history = job.archive_directory / "index.html"
    assert links == [*overview, history, history.with_name(f"index.html#{job.run_directories[0].name}")]
    for index in links[:-1]:
        assert all(text in index.read_text() for text in ("The target is Yield, in kg.", "RMSE (kg)", "<h3>Rain"))
