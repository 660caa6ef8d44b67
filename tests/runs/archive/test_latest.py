"""A job that was copied without its symbolic link verifies, and continues to run."""

import shutil
import subprocess
from pathlib import Path

import pytest

import leastwise
from commands import JobHarness, invoke_cli
from tables import make_random_table


def clone_with_git(source, destination):
    if not shutil.which("git"):
        pytest.skip("Git is not installed")
    repository = shutil.copytree(source, destination.with_name("repository"), symlinks=True)
    git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Add the job"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    subprocess.run([*git, "clone", "-c", "core.symlinks=false", ".", destination], check=True, capture_output=True)


def copy_through_zip(source, destination):
    shutil.unpack_archive(shutil.make_archive(destination, "zip", source), destination)


def copy_skipping_links(source, destination):
    shutil.copytree(source, destination, ignore=shutil.ignore_patterns("latest"))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    job = JobHarness(tmp_path_factory.mktemp("job"), make_random_table(0, 60, 1))
    job.run()
    job.run("--force")
    return job


@pytest.fixture(params=[clone_with_git, copy_through_zip, shutil.copytree, copy_skipping_links])
def job(original, tmp_path, request):
    request.param(original.path.parent, tmp_path / "copy")
    job = JobHarness(tmp_path / "copy", make_random_table(0, 60, 1))
    assert not job.latest_directory.is_symlink()
    return job


def test_commands_accept_latest(job):
    for arguments in (
        ["verify", job.archive_directory],
        ["verify", job.latest_directory],
        ["predict", job.latest_directory, job.data_path],
        ["compare", job.run_directories[0], job.latest_directory],
        ["approve", job.latest_directory, "--name", "Reviewer"],
    ):
        process = invoke_cli(*arguments)
        assert process.returncode == 0, process.stdout + process.stderr
    assert job.run_directories[1].name in process.stdout
    assert len(leastwise.predict(job.latest_directory, job.data_path)) == 60


@pytest.mark.parametrize("has_symlinks", [True, False])
def test_job_continues(job, has_symlinks, monkeypatch):
    def raise_permission_error(*_, **__):
        raise PermissionError

    if not has_symlinks:
        monkeypatch.setattr(Path, "symlink_to", raise_permission_error)
    job.run("--force", "--baseline", job.latest_directory)
    assert job.results["changes"]["against"]["name"] == job.run_directories[1].name
    assert invoke_cli("verify", job.archive_directory).returncode == 0


@pytest.mark.parametrize("content", ["2001-01-01T000000.000Z", "other text"])
def test_link_file_without_valid_target_is_detected(original, tmp_path, content):
    copy_skipping_links(original.archive_directory, tmp_path / "job")
    (tmp_path / "job" / "latest").write_text(content)
    process = invoke_cli("verify", tmp_path / "job")
    assert (process.returncode, "latest" in process.stdout) == (3, True)
