import json
import re
import shutil

import pytest

import leastwise
from commands import JobHarness, invoke_cli, read_results
from leastwise.runs.archive.manifest import write_manifest
from leastwise.runs.verify.differences import find_differences
from tables import make_random_table

TABLE = make_random_table(0, 80, 1, level_count=2)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    gates = "[gates]\nmin_rows = 10\nmax_input_age_days = 8\nmax_rmse_increase = 1"
    job = JobHarness(tmp_path_factory.mktemp("job"), TABLE[:60], f'exclude = ["2: a trial"]\nseed = 7\n{gates}')
    job.run()
    job.write_data(TABLE).run("--format", "html,pdf")
    return job


@pytest.fixture
def run(job, tmp_path):
    return shutil.copytree(job.latest_directory, tmp_path / "run")


def get_differences(*arguments):
    process = invoke_cli("verify", *arguments)
    assert process.returncode == 3, process.stderr
    return process.stdout


def parse_subjects(output, heading="Difference"):
    return re.findall(rf"^{heading}: (\S+)", output, re.MULTILINE)


def test_intact_run_verifies_from_directory_and_pdf(job, tmp_path):
    pdf, renamed = (
        shutil.copy(job.latest_directory / "report.pdf", tmp_path / "march.pdf"),
        shutil.copy(job.data_path, tmp_path / "x"),
    )
    for arguments in (
        [job.latest_directory],
        [job.latest_directory, "--data", job.data_path],
        [pdf, "--data", renamed],
    ):
        assert invoke_cli("verify", *arguments).returncode == 0
    assert "(give --data)" in invoke_cli("verify", pdf).stdout


def test_edited_missing_and_added_files_are_detected(run):
    for path in sorted(run.iterdir()):
        content = path.read_bytes()
        path.write_bytes(content + b" ")
        assert f"{path.name} was edited" in get_differences(run)
        path.unlink()
        assert f"{path.name} is missing" in get_differences(run)
        path.write_bytes(content)
    (run / "more").mkdir()
    (run / "more" / ".hidden").touch()
    assert get_differences(run) == "Difference: more/.hidden was added\n"


def test_pdf_is_checked_against_sibling_manifest(run):
    (run / "report.pdf").write_bytes((run / "report.pdf").read_bytes()[:5000])
    assert "report.pdf was edited" in get_differences(run / "report.pdf")


def test_edited_and_resealed_results_are_detected(job, run):
    results = read_results(run)
    results["ols"]["coefficients"]["x0"]["estimate"] *= 1 + 1e-7
    results["gates"]["min_rows"]["status"] = "failed"
    (run / "results.json").write_text(json.dumps(results))
    write_manifest(run)
    assert "not the one embedded in report.pdf" in get_differences(run)
    (run / "report.pdf").unlink()
    write_manifest(run)
    assert parse_subjects(get_differences(run, "--data", job.data_path)) == [
        "ols.coefficients.x0.estimate",
        "gates.min_rows.status",
        "run.json",
    ]


def test_changed_data_is_detected(job, tmp_path):
    other = tmp_path / "other.csv"
    TABLE.assign(y=TABLE.y + 0.001 * (TABLE.index == 5)).to_csv(other, index=False)
    output = get_differences(job.latest_directory / "report.pdf", "--data", other, "--all")
    assert "the SHA-256 of the input" in output
    assert "ols.r_squared is" in output
    TABLE.drop(columns="y").to_csv(other, index=False)
    assert "has no column 'y'" in get_differences(job.latest_directory, "--data", other)


def test_find_differences_ignores_rounding_timings_and_versions(job):
    rounded = json.loads(
        (job.latest_directory / "results.json").read_text(), parse_float=lambda text: float(f"{float(text):.12g}")
    )
    rounded["provenance"] = {"created": "2000", "versions": {}}
    rounded["solvers"][0]["seconds"] = 99.0
    assert list(find_differences(rounded, job.results)) == []


def test_data_frame_run_verifies_against_file(tmp_path):
    leastwise.analyze(TABLE, target="y", format="json").write(tmp_path / "run")
    TABLE.to_parquet(tmp_path / "data.parquet", index=False)
    assert invoke_cli("verify", tmp_path / "run", "--data", tmp_path / "data.parquet").returncode == 0


def test_usage_error_exits_2(job):
    for arguments in (
        ["nowhere"],
        [job.data_path],
        [job.archive_directory, "--data", job.data_path],
        [job.path.parent],
        [job.latest_directory, "--data", "nowhere.csv"],
    ):
        assert invoke_cli("verify", *arguments).returncode == 2
