import os
import re
import sys
import time

import pytest

from commands import JobHarness, read_directory_tree, spawn_cli
from leastwise.runs.jobs import cache_key
from tables import make_random_table


@pytest.fixture
def job(tmp_path):
    return JobHarness(tmp_path, make_random_table(0))


def test_cron_environment_output_and_archive_location(tmp_path):
    job = JobHarness(
        tmp_path / "job", make_random_table(0).rename(columns={"x0": "größe \x1b[31m名"}), format="html,pdf"
    )
    cron_options = {"cwd": "/", "env": {"LC_ALL": "POSIX", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}}
    process = spawn_cli("run", job.path, **cron_options)
    assert process.returncode == 0, process.stderr
    assert not re.search("[\x1b\r]", process.stdout + process.stderr)
    assert process.stdout.splitlines()[-3:] == [
        str(job.run_directories[0] / name) for name in ("report.html", "report.pdf", "results.json")
    ]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d.]+Z", job.run_directories[0].name)
    quiet = spawn_cli("run", job.path, "--quiet", **cron_options)
    assert (quiet.returncode, quiet.stdout, quiet.stderr, len(job.run_directories)) == (0, "", "", 1)


def test_unchanged_job_imports_no_numerical_library(job):
    first = spawn_cli("run", job.path)
    before = read_directory_tree(job.archive_directory)
    os.utime(job.data_path)
    second = spawn_cli("run", job.path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert second.returncode == 0
    assert second.stdout.startswith("Nothing has changed")
    assert second.stdout.endswith(first.stdout)
    assert read_directory_tree(job.archive_directory) == before
    imported = set(re.findall(r"\| +(\w+)$", second.stderr, re.MULTILINE))
    assert "click" in imported
    assert not imported & {"numpy", "pyarrow", "pandas", "matplotlib", "jinja2"}


def test_cache_key_covers_every_report_input(tmp_path, monkeypatch):
    (tmp_path / "custom").mkdir()
    (tmp_path / "builtin").mkdir()
    monkeypatch.setattr(cache_key, "TEMPLATES", tmp_path / "builtin")
    job = JobHarness(tmp_path, make_random_table(0), 'templates = "custom"\nlogo = "logo.svg"')
    changes = [
        lambda: None,
        lambda: job.data_path.write_text(job.data_path.read_text().replace("1", "2", 9)),
        lambda: job.path.write_text(job.path.read_text() + 'title = "Another"'),
        lambda: (tmp_path / "custom" / "extra.css").write_text("p {}"),
        lambda: (tmp_path / "builtin" / "report.html").write_text("<p>"),
        lambda: (tmp_path / "logo.svg").write_text("<svg/>"),
        lambda: monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000"),
        lambda: monkeypatch.setattr(cache_key, "get_versions", lambda: {"python": sys.version + "+"}),
    ]
    for count, change in enumerate(changes, 1):
        change()
        job.run()
        job.run()
        assert len(job.run_directories) == count
    job.run("--force")
    job.run("--baseline", job.run_directories[0].name)
    assert len(job.run_directories) == len(changes) + 2


def test_unchanged_job_repeats_exit_code(tmp_path):
    job = JobHarness(tmp_path, make_random_table(0), "[gates]\nmin_rows = 201")
    first, second = job.run(expected_exit_code=3), job.run("--quiet", expected_exit_code=3)
    assert first.stderr.startswith(second.stderr)
    assert "min_rows failed. Rows used: 200, under the limit of 201." in second.stderr
    assert (second.stdout, len(job.run_directories)) == ("", 1)


def test_input_age_gate_is_reevaluated_for_unchanged_job(tmp_path):
    job = JobHarness(tmp_path, make_random_table(0), "[gates]\nmax_input_age_days = 8")
    job.run()
    os.utime(job.data_path, (time.time() - 9 * 86_400,) * 2)
    assert "max_input_age_days failed" in job.run(expected_exit_code=3).stderr
    job.run("--force", expected_exit_code=3)
    os.utime(job.data_path)
    job.run()
    assert len(job.run_directories) == 2


def test_pinned_baseline_overrides_previous_run(job):
    job.run()
    job.write_data(make_random_table(1)).run()
    job.write_data(make_random_table(2)).run("--baseline", job.run_directories[0])
    against = job.results["changes"]["against"]
    assert (against["name"], against["is_baseline"]) == (job.run_directories[0].name, True)
    assert "is not a run" in job.run("--baseline", "2001", expected_exit_code=2).stderr

    (job.run_directories[0] / "results.json").write_text("{}")
    assert "is damaged" in job.run("--baseline", job.run_directories[0]).stderr
    assert job.results["changes"]["against"]["name"] == job.run_directories[2].name


def test_archive_contains_no_absolute_path(tmp_path):
    (tmp_path / "custom").mkdir()
    job = JobHarness(tmp_path, make_random_table(0), f'templates = "{tmp_path / "custom"}"', format="html")
    job.run("--format", "json")
    job.run("--baseline", job.run_directories[0])
    assert not [
        name
        for name, content in read_directory_tree(job.archive_directory).items()
        if tmp_path.name.encode() in content
    ]
