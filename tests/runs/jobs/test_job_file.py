import sqlite3
from contextlib import closing

import pytest

from commands import JobHarness, invoke_cli, read_results
from leastwise.data.sources.files import find_hashable_files
from leastwise.errors import InputError
from leastwise.runs.jobs.job_file import get_job_name, read_job
from leastwise.settings import Settings
from tables import DATA_DIRECTORY, make_random_table


@pytest.mark.parametrize("path", sorted(DATA_DIRECTORY.glob("*.toml")), ids=lambda path: path.stem)
def test_example_jobs_run(path, tmp_path):
    assert invoke_cli("run", path, "--format", "json", "--out", tmp_path).returncode == 0


def test_flags_override_job_keys(tmp_path):
    job = JobHarness(tmp_path, make_random_table(0), 'features = ["x0"]\nlambda = 0.5\nseed = 1')
    job.run("--formula", "y ~ x1", "--seed", "2")
    results = job.results
    assert list(results["ols"]["coefficients"]) == ["Intercept", "x1"]
    assert (results["ridge"]["lambda"], results["settings"]["seed"]) == (0.5, 2)
    job = JobHarness(tmp_path, make_random_table(0), 'formula = "y ~ x1"')
    assert read_job(job.path, {"features": "x2"}).formula is None


def test_job_paths_resolve_against_job_file_and_flags_against_cwd(tmp_path):
    directory = tmp_path / "odd [name]"
    job = JobHarness(directory, make_random_table(0), 'logo = "logo.png"\nout = "here"')
    job.path.write_text(job.path.read_text().replace("data.csv", "*.csv"))
    settings = read_job(job.path, {"archive": "elsewhere"})
    assert find_hashable_files(settings) == (job.data_path,)
    assert (settings.logo, str(settings.archive), settings.out) == (directory / "logo.png", "elsewhere", None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('source = "a.csv"\nmin_rows = 5', "'min_rows' is a gate. Move it below"),
        ('source = "a.csv"\n[gates]\nkeep_data = true', "'keep_data' is under .gates., but is no gate"),
        ('source = "a.csv"\ntarge = "y"', "Unknown setting 'targe'. Did you mean 'target'"),
        ('source = "a.csv"\n[gates]\nmin_row = 1', "Did you mean 'min_rows'"),
        ('source = "a.csv"\ntest_size = 2', "Bad setting 'test_size'"),
        ("source = ", "not valid TOML.*line 1|end of document"),
        ('target = "y"', "names no data"),
    ],
)
def test_invalid_job_file_error_message(tmp_path, text, message):
    (tmp_path / "job.toml").write_text(text)
    with pytest.raises(InputError, match=message) as error_info:
        read_job(tmp_path / "job.toml", {})
    assert "job.toml" in str(error_info.value)


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("a/Sales.csv", "Sales"),
        ("s.v2.csv.gz", "s.v2"),
        ("part-*.parquet", "part"),
        ("-", "data"),
        ("postgresql://me:secret@host/db", "database"),
    ],
)
def test_default_job_name_from_source(source, name):
    assert get_job_name(Settings.parse({"source": source})) == name


def test_failed_job_does_not_stop_other_jobs(tmp_path):
    bad = JobHarness(tmp_path / "bad", make_random_table(0).drop(columns="y"))
    gated = JobHarness(tmp_path / "gated", make_random_table(0), "[gates]\nmin_rows = 999")
    good = JobHarness(tmp_path / "good", make_random_table(0))
    process = invoke_cli("run", bad.path, gated.path, good.path, "--quiet")
    assert (process.returncode, process.stdout) == (2, "")
    assert [line.partition(": ")[0] for line in process.stderr.splitlines()] == [str(bad.path), str(gated.path)]
    assert len(gated.run_directories) == len(good.run_directories) == 1
    assert invoke_cli("run", gated.path, good.path).returncode == 3
    assert invoke_cli("run", gated.path, good.path, "--out", tmp_path / "out").returncode == 2
    assert invoke_cli("run", good.path, good.data_path).returncode == 2


def test_database_job_is_cached_until_rows_change(tmp_path):
    def fill_database(row_count):
        with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
            make_random_table(0)[:row_count].to_sql("sales", database, index=False, if_exists="replace")

    job = tmp_path / "job.toml"
    job.write_text('source = "sqlite:///shop.db"\nquery = "select * from sales"\ntarget = "y"\nformat = "json"')
    fill_database(100)
    assert invoke_cli("run", job).returncode == 0
    assert "Nothing has changed" in invoke_cli("run", job).stdout
    fill_database(130)
    assert invoke_cli("run", job).returncode == 0
    assert read_results(tmp_path / "reports/job/latest")["changes"]["rows"]["new"] == 30
