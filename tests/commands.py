"""Helpers that run the CLI, in-process or in a subprocess, and read its output files."""

import contextlib
import io
import json
import subprocess
import sys
from pathlib import Path
from unittest import mock

from leastwise.cli import main

CLI_COMMAND = [sys.executable, "-m", "leastwise"]


def invoke_cli(*arguments):
    """Run the CLI in this process with `arguments` and return a `CompletedProcess`."""
    stdout, stderr = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    argv = ["leastwise", *map(str, arguments)]
    with mock.patch.object(sys, "argv", argv), contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        try:
            main()
        except SystemExit as system_exit:
            return subprocess.CompletedProcess(
                argv, system_exit.code or 0, stdout.buffer.getvalue().decode(), stderr.getvalue()
            )


def spawn_cli(*arguments, **options):
    """Run the CLI in a subprocess with `arguments`. `options` are passed to `subprocess.run`."""
    command = [*CLI_COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=300, **options)


class JobHarness:
    """A job file, its data file and its archive in `directory`. `extra_toml` is appended to the job file."""

    def __init__(self, directory, table, extra_toml="", format="json"):
        directory.mkdir(parents=True, exist_ok=True)
        self.path, self.data_path = directory / "job.toml", directory / "data.csv"
        self.archive_directory = directory / "reports" / "job"
        self.latest_directory = self.archive_directory / "latest"
        self.path.write_text(
            f'source = "data.csv"\ntarget = "y"\nformat = "{format}"\nsearch = false\n{extra_toml}\n', "utf-8"
        )
        self.write_data(table)

    def write_data(self, table):
        """Overwrite the job's data file with `table` and return `self`."""
        table.to_csv(self.data_path, index=False)
        return self

    def run(self, *flags, expected_exit_code=0):
        """Run the job with `flags`, assert that it exits with `expected_exit_code` and return the process."""
        process = invoke_cli("run", self.path, *flags)
        assert process.returncode == expected_exit_code, process.stderr
        return process

    @property
    def run_directories(self):
        """The archived run directories, oldest first."""
        return sorted(self.archive_directory.glob("2*"))

    @property
    def results(self):
        """The parsed results.json of the latest run."""
        return read_results(self.latest_directory)


def read_results(directory):
    """Return the parsed results.json in `directory`."""
    return json.loads(Path(directory, "results.json").read_bytes())


def read_directory_tree(directory):
    """Return the bytes of every file under `directory`, keyed by relative path."""
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}
