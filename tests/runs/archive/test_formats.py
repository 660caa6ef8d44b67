"""After a change to the records, run tests/runs/archive/store_run.py."""

import json
import shutil
from pathlib import Path

import jsonschema
import pytest

import leastwise
from commands import JobHarness, invoke_cli, read_directory_tree, read_results
from leastwise.results.migrations import open_results
from leastwise.results.results import SCHEMA_VERSION
from leastwise.results.schema import build_results_schema
from leastwise.runs.archive import run_directory
from leastwise.runs.archive.manifest import write_manifest
from tables import DATA_DIRECTORY, make_random_table

SCHEMA = json.loads((Path(__file__).parents[3] / "docs" / "results.schema.json").read_text())
STORED = [Path(__file__).with_name("stored") / f"v{version}" for version in range(1, SCHEMA_VERSION + 1)]


def test_published_schema_is_current():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    assert build_results_schema() == SCHEMA


def test_schema_accepts_results_and_rejects_wrong_type(tmp_path):
    job = JobHarness(tmp_path, make_random_table(0, level_count=3), "test_size = 0\n[gates]\nmax_rmse_increase = 9")
    job.run()
    job.write_data(make_random_table(1, level_count=4)).run(expected_exit_code=3)  # for the new level
    results = job.results
    jsonschema.validate(results, SCHEMA)
    results["ols"]["r_squared"] = "high"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(results, SCHEMA)


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
class TestStoredRun:
    def test_verifies(self, stored):
        process = invoke_cli("verify", stored / "run", "--data", stored / "data.csv")
        assert process.returncode == 0, process.stdout

    def test_predicts(self, stored):
        scored = leastwise.predict(stored / "run", stored / "data.csv")
        mse = ((scored["sales"].astype(float) - scored["prediction"]) ** 2).mean()
        assert mse == pytest.approx(read_results(stored / "run")["risk"]["empirical"]["squared"], rel=1e-12)

    def test_serves_as_baseline_with_row_matching(self, stored, tmp_path):
        shutil.copytree(stored / "run", tmp_path / "data" / "2020-01-01T000000.000Z")
        flags = ["--formula", "sales ~ shop + discount", "--format", "json", "--exclude", "1: a trial"]
        assert invoke_cli("run", stored / "data.csv", *flags, "--archive", tmp_path).returncode == 0
        rows = read_results(tmp_path / "data" / "latest")["changes"]["rows"]
        assert (rows["new"], rows["dropped"]) == (0, 1)


def test_later_format_version_is_reported(tmp_path):
    (tmp_path / "results.json").write_text('{"schema_version": 99, "ols": "reshaped"}')
    write_manifest(tmp_path)
    for command in (["predict", tmp_path, STORED[0] / "data.csv"], ["verify", tmp_path], ["compare", *[tmp_path] * 2]):
        process = invoke_cli(*command)
        assert (process.returncode, "format version 99" in process.stderr, "damaged" in process.stderr) == (
            2,
            True,
            False,
        )


@pytest.mark.parametrize("content", ["", "[]", "{}", '{"schema_version": 0}', '{"schema_version": 1}', "[" * 10**5])
def test_malformed_results_are_reported_as_damaged(content):
    with pytest.raises(leastwise.InputError, match="damaged"):
        open_results(content.encode(), "run")


class TestJobOfFormat1:
    """Leastwise 0.1.0 wrote the job file and both runs, from the first 99 and 129 rows of weekly_sales.csv."""

    @pytest.fixture
    def directory(self, tmp_path):
        return shutil.copytree(STORED[0].with_name("job_of_0.1.0"), tmp_path / "job")

    def test_continues_in_existing_archive(self, directory):
        archive = directory / "reports" / "sales"
        first, second = sorted(archive.glob("2*"))
        before = read_directory_tree(second)
        assert invoke_cli("verify", second, "--data", directory / "sales.csv").returncode == 0
        (directory / "sales.csv").write_text(
            "".join((DATA_DIRECTORY / "weekly_sales.csv").read_text().splitlines(True)[:160])
        )
        assert invoke_cli("run", directory / "sales.toml").returncode == 0

        changes = read_results(archive / "latest")["changes"]
        assert (changes["against"]["name"], changes["rows"]["new"], changes["rows"]["dropped"]) == (second.name, 30, 0)
        assert changes["settings"] == []
        assert json.loads(invoke_cli("compare", first, archive / "latest", "--json").stdout)["rows"]["new"] == 60
        assert (
            "159 of 159 rows"
            in invoke_cli("predict", second, directory / "sales.csv", "--out", directory / "y.csv").stdout
        )
        assert invoke_cli("verify", archive / "latest", "--data", directory / "sales.csv").returncode == 0
        assert all(run.name in (archive / "index.html").read_text() for run in archive.glob("2*"))
        assert read_directory_tree(second) == before

    def test_migration_adds_observed_gate_values(self, directory):
        results = run_directory.read_results(max(directory.glob("reports/sales/2*")))
        error, gate = results.changes.holdout_error, results.gates["max_rmse_increase"]
        assert gate.observed == error.after / error.before - 1 > gate.value
        assert results.gates["min_rows"].observed == 128
