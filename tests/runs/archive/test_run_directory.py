import json

import pytest

import leastwise
from commands import JobHarness, invoke_cli, read_directory_tree
from leastwise.errors import InputError
from leastwise.runs.archive.manifest import find_faults
from leastwise.runs.archive.run_directory import write_directory
from tables import make_random_table


def test_write_replaces_only_earlier_report_files(tmp_path):
    write_directory(tmp_path, {"report.pdf": b"old", "results.json": b"old"})
    (tmp_path / "notes.txt").write_text("mine")
    write_directory(tmp_path, {"results.json": b"new"})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["manifest.json", "notes.txt", "results.json"]
    assert (tmp_path / "results.json").read_bytes() == b"new"


@pytest.mark.parametrize("name", ["results.json", "manifest.json"])
def test_write_rejects_unrelated_file(tmp_path, name):
    (tmp_path / name).write_text('{"mine": true}')
    before = read_directory_tree(tmp_path)
    with pytest.raises(InputError, match=f"{name} is not from an earlier report"):
        leastwise.analyze(make_random_table(0), target="y", format="json").write(tmp_path)
    assert read_directory_tree(tmp_path) == before


def test_write_replaces_report_without_manifest(tmp_path):
    analysis = leastwise.analyze(make_random_table(0), target="y", format="json")
    analysis.write(tmp_path)["manifest.json"].unlink()
    analysis.write(tmp_path)
    assert find_faults(tmp_path) == []


def test_write_preserves_input_file(tmp_path):
    table = make_random_table(0)
    source = write_directory(tmp_path, {"left_out_rows.csv": table.to_csv(index=False).encode()})["left_out_rows.csv"]
    before, command = source.read_bytes(), ["run", source, "--target", "y", "--format", "json", "--out", tmp_path]
    process = invoke_cli(*command, "--exclude", "1: a trial")
    assert process.returncode == 2
    assert "would overwrite its input" in process.stderr
    assert invoke_cli(*command).returncode == 0
    assert source.read_bytes() == before


def test_manifest_path_traversal_is_rejected(tmp_path):
    (tmp_path / "unrelated").write_text("mine")
    manifest = write_directory(tmp_path / "out", {"results.json": b""})["manifest.json"]
    edited = json.loads(manifest.read_text())
    edited["sha256"]["../unrelated"] = "0"
    manifest.write_text(json.dumps(edited))
    with pytest.raises(InputError):
        write_directory(tmp_path / "out", {"results.json": b""})
    assert (tmp_path / "unrelated").exists()


def test_write_rejects_archived_run(tmp_path):
    job = JobHarness(tmp_path, make_random_table(0))
    job.run()
    before = read_directory_tree(job.archive_directory)
    assert "never changes" in job.run("--out", job.latest_directory, expected_exit_code=2).stderr
    assert read_directory_tree(job.archive_directory) == before


def test_failed_run_leaves_no_directory(tmp_path):
    job = JobHarness(tmp_path, make_random_table(0))
    job.run("--target", "nothing", expected_exit_code=2)
    job.run("--target", "nothing", "--out", tmp_path / "a" / "b", expected_exit_code=2)
    assert "not a directory" in job.run("--out", job.data_path, expected_exit_code=2).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.csv", "job.toml"]
