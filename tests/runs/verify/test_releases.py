"""Verification of a run from another release, or from other library versions."""

import json
import re
from functools import reduce
from operator import getitem

import pytest

from commands import JobHarness, invoke_cli, read_results
from leastwise.runs.archive.manifest import write_manifest
from tables import make_random_table

NON_ESTIMATES = [("checks", "shapiro", "p_value"), ("solvers", -1, "iterations"), ("risk", "cv_std_error")]
ESTIMATES = [
    ("ols", "coefficients", "x0", "estimate"),
    ("ols", "coefficients", "x0", "robust_std_error"),
    ("risk", "holdout_mse"),
    ("ridge", "coefficients", "x0"),
    ("data", "rows_used"),
]


@pytest.fixture
def job(tmp_path):
    job = JobHarness(tmp_path, make_random_table(0, 60, 2))
    job.run("--out", tmp_path / "run")
    return job


def verify_modified(job, *key_paths, release=None, edit=lambda results: None):
    """Add 1 to the values at `key_paths`, apply `edit`, set the versions in `release`, reseal the run and verify it."""
    run = job.path.with_name("run")
    results = read_results(run)
    for *path, key in key_paths:
        reduce(getitem, path, results)[key] += 1
    results["provenance"]["versions"] |= release or {}
    edit(results)
    (run / "results.json").write_text(json.dumps(results))
    write_manifest(run)
    return invoke_cli("verify", run, "--data", job.data_path, "--all")


def test_same_release_compares_every_number(job):
    process = verify_modified(job, *NON_ESTIMATES)
    assert (process.returncode, process.stdout.count("Difference:")) == (3, len(NON_ESTIMATES))


@pytest.mark.parametrize("library", ["leastwise", "scipy"])
def test_other_release_lists_non_estimates_separately(job, library):
    process = verify_modified(
        job, *NON_ESTIMATES, release={library: "0.0.1"}, edit=lambda results: results["checks"].popitem()
    )
    assert (process.returncode, process.stdout.count("Not an estimate:")) == (0, len(NON_ESTIMATES) + 1)
    assert f"{library} 0.0.1 then" in process.stdout


def test_other_release_compares_estimates(job):
    process = verify_modified(job, *ESTIMATES, release={"leastwise": "0.0.1"})
    assert process.returncode == 3
    assert set(re.findall(r"Difference: (\S+)", process.stdout)) == {".".join(path) for path in ESTIMATES}


def test_changed_default_covariance_is_tolerated(job):
    def set_cluster_covariance(results):
        results["ols"]["robust"]["kind"] = "cluster"

    process = verify_modified(job, ESTIMATES[1], release={"leastwise": "0.0.1"}, edit=set_cluster_covariance)
    assert (process.returncode, "ols.robust.kind is 'cluster'" in process.stdout) == (0, True)


def test_changed_parsing_is_reported_as_cause(job):
    assert "The cause" not in verify_modified(job, ESTIMATES[0], release={"leastwise": "0.0.1"}).stdout
    process = verify_modified(job, ("data", "columns", "x0", "distribution", "minimum"))
    assert process.returncode == 3
    assert "this release reads it differently (data.columns.x0.distribution.minimum" in process.stdout
    assert "verify it with Leastwise 0.0.1" in process.stdout
