"""Verification of exports that were edited and then given a new manifest."""

import io
import re
import shutil
import zipfile

import pytest

from commands import JobHarness, invoke_cli, read_results, spawn_cli
from leastwise.runs.archive.manifest import write_manifest
from tables import make_random_table

TABLE = make_random_table(0, 60, 1, level_count=2)
TABLE.loc[3, "x0"] = None


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    job = JobHarness(tmp_path_factory.mktemp("job"), TABLE, format="html,xlsx,docx,tex,svg,rows")
    job.run()
    return job


@pytest.fixture
def run(job, tmp_path):
    return shutil.copytree(job.latest_directory, tmp_path / "run")


def edit_file(path, old, new):
    if not zipfile.is_zipfile(path):
        assert old in path.read_bytes()
        path.write_bytes(path.read_bytes().replace(old, new))
        return
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as source, zipfile.ZipFile(path, "w") as edited:
        for name in source.namelist():
            part = source.read(name)
            edited.writestr(
                name, re.sub(rb"(?<=>)(-|\xe2\x88\x92)?" + re.escape(old), new, part) if name.endswith(".xml") else part
            )


def test_verify_lists_compared_and_unchecked_files(job):
    process = spawn_cli("verify", job.latest_directory, "--data", job.data_path)
    assert process.returncode == 0, process.stdout
    compared = "coefficients.csv, coefficients.tex, left_out_rows.csv, report.docx, report.html, report.xlsx"
    assert f"{compared}, row_hashes.bin, rows.csv, run.json." in process.stdout
    assert "Not checked: the content of figures/." in process.stdout


@pytest.mark.parametrize("name", ["coefficients.csv", "coefficients.tex", "report.html", "report.docx", "report.xlsx"])
def test_edited_estimate_is_detected_in_every_format(job, run, name):
    digits = str(abs(read_results(run)["ols"]["coefficients"]["x0"]["estimate"]))[:3]
    edit_file(run / name, digits.encode(), b"9.9")
    write_manifest(run)
    process = invoke_cli("verify", run, "--data", job.data_path)
    assert (process.returncode, f"Difference: {name}: entry" in process.stdout) == (3, True), process.stdout


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("rows.csv", b"\n7,", b"\n7,1"), ("left_out_rows.csv", b"\n4,", b"\n5,"), ("row_hashes.bin", b"59", b"58")],
)
def test_edited_row_table_is_detected(job, run, name, old, new):
    edit_file(run / name, old, new)
    write_manifest(run)
    assert f"Difference: {name}" in invoke_cli("verify", run, "--data", job.data_path).stdout


def test_coefficients_csv_is_checked_across_releases(job, run):
    edit_file(run / "results.json", b'"scipy": "', b'"scipy": "0.')
    write_manifest(run)
    process = invoke_cli("verify", run, "--data", job.data_path)
    assert (process.returncode, "Not checked: the content of report.html" in process.stdout) == (0, True)
    edit_file(run / "coefficients.csv", b'"x0",', b'"x0",1')
    write_manifest(run)
    assert "Difference: coefficients.csv" in invoke_cli("verify", run, "--data", job.data_path).stdout


def test_edited_groups_csv_is_detected(tmp_path):
    job = JobHarness(tmp_path, TABLE, 'by = "g"')
    job.run("--out", run := tmp_path / "run")
    edit_file(run / "groups.csv", b'"x0",', b'"x0",1')
    write_manifest(run)
    assert "Difference: groups.csv" in invoke_cli("verify", run, "--data", job.data_path).stdout
