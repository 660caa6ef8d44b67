"""Terminal output, failures of standard output, and repeated flags."""

import os
import pty
import re
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pytest

from commands import CLI_COMMAND, JobHarness, invoke_cli, read_results
from tables import make_random_table

RED = "\x1b[31m\x9b"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    job = JobHarness(tmp_path_factory.mktemp("job"), make_random_table(0, 3000, 2).assign(note=f"a{RED}b"))
    job.run()
    return job


def test_error_messages_omit_escape_codes_and_passwords(job):
    url = "postgresql://me:secret@host/db"
    for arguments in (["run", f"{RED}.csv"], ["run", f"--{RED}"], ["verify", RED], ["compare", "a", "b", url]):
        completed = invoke_cli(*arguments)
        assert completed.returncode == 2
        assert not any(text in completed.stderr for text in ("\x1b", "\x9b", "secret"))


def test_predict_escapes_control_characters_only_on_terminal(job):
    master_fd, slave_fd = pty.openpty()
    output = b""
    with subprocess.Popen(
        [*CLI_COMMAND, "predict", job.latest_directory, job.data_path], stdout=slave_fd, stderr=subprocess.DEVNULL
    ):
        os.close(slave_fd)
        with suppress(OSError):
            while chunk := os.read(master_fd, 2**16):
                output += chunk
    os.close(master_fd)
    assert (output.count(rb"a\x1b[31m\x9bb"), b"\x1b" in output) == (3000, False)
    assert invoke_cli("predict", job.latest_directory, job.data_path).stdout.count(RED) == 3000


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="the system has no full device")
@pytest.mark.parametrize("command", ["run", "predict", "--help"])
def test_full_standard_output_gives_one_line_error(job, command):
    arguments = {"run": [job.path], "predict": [job.latest_directory, job.data_path]}.get(command, [])
    with Path("/dev/full").open("wb") as full_device:
        completed = subprocess.run(
            [*CLI_COMMAND, command, *arguments], stdout=full_device, stderr=subprocess.PIPE, text=True
        )
    assert completed.returncode == 1
    assert re.fullmatch(r"Error: (Cannot write to standard output: )?No space left on device.\n", completed.stderr)


def test_broken_pipe_and_closed_standard_output_exit_zero(job):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*CLI_COMMAND, "predict", job.latest_directory, job.data_path], **pipes) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
    completed = subprocess.run([*CLI_COMMAND, "run", job.path], stderr=subprocess.PIPE, preexec_fn=lambda: os.close(1))
    assert (completed.returncode, completed.stderr) == (0, b"")


@pytest.mark.parametrize("flags", [("--weights", "y", "--weights", "x0"), ("--sgd-shuffle", "--no-sgd-shuffle")])
def test_conflicting_repeated_flag_is_rejected(job, flags):
    completed = invoke_cli("run", job.path, *flags)
    assert (completed.returncode, f"{flags[0]} is given more than once" in completed.stderr) == (2, True)


def test_repeated_list_flags_accumulate(job, tmp_path):
    flags = ("--features", "x0", "--features", "x1", "--contrast", "x0 - x1", "--contrast", "x0", *["--seed", "1"] * 2)
    job.run(*flags, "--out", tmp_path)
    settings = read_results(tmp_path)["settings"]
    assert (settings["features"], settings["contrast"]) == (["x0", "x1"], ["x0 - x1", "x0"])


def test_blank_flag_value_clears_earlier_values(job, tmp_path):
    flags = ("--features", "x0", "--features=", "--formula", "y ~ x0", "--formula=", "--formula", "y ~ x1")
    job.run(*flags, "--contrast", "x0", "--contrast=", "--out", tmp_path)
    assert (read_results(tmp_path)["model"]["formula"], read_results(tmp_path)["contrasts"]) == ("y ~ x1", {})


def test_sqlite_write_ahead_log_rows_trigger_new_run(tmp_path):
    flags = ("--query", "select * from t", "--target", "y", "--format", "json", "--archive", tmp_path)
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.execute("pragma journal_mode = wal")
        for row_count in (40, 80):
            make_random_table(row_count, 40).to_sql("t", database, index=False, if_exists="append")
            assert invoke_cli("run", tmp_path / "shop.db", *flags).returncode == 0
            assert read_results(tmp_path / "shop" / "latest")["data"]["rows_used"] == row_count
