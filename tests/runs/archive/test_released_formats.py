"""Runs and jobs that released versions wrote must verify, predict, compare and continue. Never regenerate them.

The `*_of_0.2.0` directories were written by commit 6c50852 from synthetic data, and `v2` by an earlier commit.
"""

import hashlib
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import leastwise
from commands import invoke_cli, read_directory_tree, read_results
from leastwise.runs.archive.manifest import write_manifest

STORED = Path(__file__).with_name("stored")
DIRECTORY_HASHES = frozendict(
    {
        "v1": "ef788b0d28df59f8c52ad8abc61d76e60f9469f09b18113c471a88081e764d58",
        "job_of_0.1.0": "f772bde40b2883cfa9f59c3ec46a4513ad1fda9b224772a2779f0f69531c9333",
        "v2": "fcdc5404238da5bc9868abc3a05fc5c46bf58d220f4f24991e7adb03c2364efa",
        "absorbed_of_0.2.0": "9e2806df33f836db175ac90283388acffa1f7ee3187fe4bf0619760b1f959174",
        "ridge_of_0.2.0": "cc944f176f7f7ea8606a05f3df1ccd6e568d1aa5dabae9f2891a594439347858",
        "job_of_0.2.0": "52209f4fc11f2ee7f47bacc519b63753add73b872313cf54ebd4ad6e86dfad34",
    }
)
SINGLE_RUNS = ("v1", "v2", "absorbed_of_0.2.0", "ridge_of_0.2.0")
JOBS = ("job_of_0.1.0", "job_of_0.2.0")


def hash_directory(directory):
    """Return one SHA-256 of the relative paths and the contents of all files in `directory`."""
    hashes = {
        path.as_posix(): hashlib.sha256(content).hexdigest() for path, content in read_directory_tree(directory).items()
    }
    return hashlib.sha256(json.dumps(hashes, sort_keys=True).encode()).hexdigest()


def run_command(*arguments):
    """Run the command, assert that it exits 0, and return its standard output."""
    process = invoke_cli(*arguments)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def copy_job(name, tmp_path):
    """Copy the stored job `name`, and return its directory, its archive and its runs, the oldest first."""
    directory = shutil.copytree(STORED / name, tmp_path / "job", symlinks=True)
    archive = directory / "reports" / "sales"
    return directory, archive, sorted(archive.glob("2*"))


@pytest.mark.parametrize("name", DIRECTORY_HASHES)
def test_stored_files_are_unchanged(name):
    assert hash_directory(STORED / name) == DIRECTORY_HASHES[name]


@pytest.mark.parametrize("name", SINGLE_RUNS)
class TestSingleRun:
    def test_verifies_against_data(self, name):
        output = run_command("verify", STORED / name / "run", "--data", STORED / name / "data.csv")
        assert "The estimates match those recomputed from the data." in output

    def test_predictions_reproduce_stored_mse(self, name):
        results = read_results(STORED / name / "run")
        model, expected = (
            ("ols", results["risk"]["empirical"]["squared"]) if results["ols"] else ("ridge", results["ridge"]["mse"])
        )
        scored = leastwise.predict(STORED / name / "run", STORED / name / "data.csv", model=model)
        residuals = scored[results["model"]["target"]].astype(float) - scored["prediction"]
        assert (residuals**2).mean(skipna=False) == pytest.approx(expected, rel=1e-9)

    def test_compares_with_new_run(self, name, tmp_path):
        stored, settings = STORED / name / "run", read_results(STORED / name / "run")["settings"]
        keys = ("formula", "target", "cluster", "lambda")
        options = {key: settings[key] for key in keys if settings.get(key)}
        leastwise.analyze(STORED / name / "data.csv", format="json", **options).write(tmp_path)
        changes = json.loads(run_command("compare", stored, tmp_path, "--json"))
        assert (changes["model"], changes["rows"]["new"], changes["rows"]["dropped"]) == ("same", 0, 0)


def test_export_wording_of_another_release_is_not_a_difference(tmp_path):
    stored = STORED / "absorbed_of_0.2.0"
    run = shutil.copytree(stored / "run", tmp_path / "run")
    for name in ("coefficients.tex", "report.html"):
        content = (run / name).read_bytes()
        assert b"clustered" in content
        (run / name).write_bytes(content.replace(b"clustered", b"grouped"))
    write_manifest(run)
    assert "Difference:" not in run_command("verify", run, "--data", stored / "data.csv", "--all")


@pytest.mark.parametrize("name", JOBS)
class TestJob:
    def test_archive_and_latest_run_verify(self, name, tmp_path):
        directory, archive, runs = copy_job(name, tmp_path)
        assert "with no gap: 2." in run_command("verify", archive)
        assert "The estimates match" in run_command("verify", runs[-1], "--data", directory / "sales.csv")

    @pytest.mark.filterwarnings("ignore:The model of 'south' failed a gate")
    def test_predicts_every_row(self, name, tmp_path):
        directory, _, runs = copy_job(name, tmp_path)
        assert leastwise.predict(runs[-1], directory / "sales.csv")["prediction"].notna().all()


class TestGroupedJobOfFormat2:
    """Two regions of 8 shops, over 8 and then 10 months. The second run failed a gate in `south`, and was approved."""

    def test_recomputes_from_kept_data(self, tmp_path):
        _, archive, runs = copy_job("job_of_0.2.0", tmp_path)
        output = run_command("verify", archive, "--recompute")
        assert "Recomputed from kept data: 2." in output
        assert f"{runs[1].name} was approved by Finance" in output

    def test_predictions_reproduce_stored_mse_by_group(self, tmp_path):
        directory, _, runs = copy_job("job_of_0.2.0", tmp_path)
        with pytest.warns(UserWarning, match="'south' failed a gate.*Finance approved"):
            scored = leastwise.predict(runs[1], directory / "sales.csv")
        squared_errors = (scored["sales"].astype(float) - scored["prediction"]) ** 2
        expected = {
            group: read_results(runs[1] / group)["risk"]["empirical"]["squared"] for group in ("north", "south")
        }
        assert squared_errors.groupby(scored["region"]).mean().to_dict() == pytest.approx(expected, rel=1e-9)

    def test_stored_runs_compare(self, tmp_path):
        _, _, runs = copy_job("job_of_0.2.0", tmp_path)
        changes = json.loads(run_command("compare", runs[0] / "south", runs[1] / "south", "--json"))
        assert (changes["model"], changes["rows"]["new"], changes["rows"]["dropped"]) == ("same", 16, 0)

    def test_continues_from_approved_baseline(self, tmp_path):
        directory, archive, runs = copy_job("job_of_0.2.0", tmp_path)
        assert read_results(runs[1] / "south")["gates"]["max_value.price"]["status"] == "failed"
        files_before, journal_before = (
            [read_directory_tree(run) for run in runs],
            (archive / "journal.jsonl").read_bytes(),
        )
        table = pd.read_csv(directory / "sales.csv")
        pd.concat([table, table[table.month == 1].assign(month=11)]).to_csv(directory / "sales.csv", index=False)
        job_file = directory / "sales.toml"
        job_file.write_text(job_file.read_text().replace("price = 20", "price = 25"))
        run_command("run", job_file)

        for group in ("north", "south"):
            changes = read_results(archive / "latest" / group)["changes"]
            assert changes["against"]["name"] == runs[1].name
            assert (changes["model"], changes["rows"]["new"], changes["rows"]["dropped"]) == ("same", 8, 0)
        assert [read_directory_tree(run) for run in runs] == files_before
        assert (archive / "journal.jsonl").read_bytes().startswith(journal_before)
        assert "with no gap: 3." in run_command("verify", archive)
        assert "Finance" in (archive / "index.html").read_text()
