"""The command, run as a subprocess."""

import json
import os
import pty
import signal
import subprocess
import sys

import psutil
import pytest

import leastwise
from tables import DATA_DIRECTORY, find_differences, make_random_table

COMMAND = [sys.executable, "-m", "leastwise"]


def run_command(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def test_command_and_api_results_are_equal(tmp_path):
    flags = ["--target", "body_mass_g", "--lambda", "0.1", "--no-sgd-shuffle", "--exclude", "1,2: Test"]
    completed = run_command("run", DATA_DIRECTORY / "penguins.csv", *flags, "--out", tmp_path)
    assert (completed.returncode, completed.stderr) == (0, "")
    assert (tmp_path / "report.pdf").read_bytes().startswith(b"%PDF")
    written = json.loads((tmp_path / "results.json").read_bytes(), parse_constant=pytest.fail)
    settings = {"ridge_lambda": 0.1, "sgd_shuffle": False, "exclude": [{"rows": [1, 2], "reason": "Test"}]}
    returned = leastwise.analyze(DATA_DIRECTORY / "penguins.csv", target="body_mass_g", **settings).to_dict()
    assert find_differences(written, returned, tolerance=0) == []
    assert (written["settings"], written["data"]["rows_used"]) == (returned["settings"], 331)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv", "--target", "y"], "File not found: absent.csv"),
        ([DATA_DIRECTORY / "penguins.csv", "--target", "body_mass"], "Did you mean 'body_mass_g'"),
        ([DATA_DIRECTORY / "penguins.csv", "--target", "species"], "'species'"),
        (["flat.csv", "--target", "y"], "constant"),
        (["flat.csv", "--target", "x", "--formula", "x ~ a + I(a**2) + I(a**3)"], "Too few rows"),
        (["flat.csv", "--target", "x", "--test-size", "a third"], "test_size"),
    ],
)
def test_bad_input_gives_one_line_error_and_no_files(tmp_path, arguments, message):
    (tmp_path / "flat.csv").write_text("a,x,y\n3,1.5,7\n9,2.5,7\n4,0.5,7\n5,8.5,7\n")
    completed = run_command("run", *arguments, cwd=tmp_path)
    assert (completed.returncode, len(completed.stderr.splitlines())) == (2, 1)
    assert message in completed.stderr
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["flat.csv"]


@pytest.mark.parametrize("arguments", [["--version"], ["--help"], ["run", "--help"]])
def test_help_loads_no_numerical_library(arguments):
    completed = run_command(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.split("|")[-1].strip() for line in completed.stderr.splitlines()}
    assert (completed.returncode, "click" in loaded, {"numpy", "pyarrow", "jinja2"} & loaded) == (0, True, set())


def test_sigint_during_progress_leaves_no_files_or_processes(tmp_path):
    make_random_table(0, 20_000).to_csv(tmp_path / "big.csv", index=False)
    (spill_directory := tmp_path / "spill").mkdir()
    slowed_script = (
        "import time; from leastwise.data.sources import parts; from leastwise.engine import store;"
        "parts.TEXT_BYTES = 4000;"
        "store.MEMORY_BUDGET = 0; keep = store.Store.add_table;"
        "store.Store.add_table = lambda *arguments: time.sleep(0.2) or keep(*arguments);"
        "from leastwise.cli import main; main()"
    )
    master_fd, slave_fd = pty.openpty()
    command = [sys.executable, "-c", slowed_script, "run", "big.csv", "--target", "y"]
    environment = os.environ | {"TMPDIR": str(spill_directory), "TQDM_NCOLS": "80", "TQDM_NROWS": "24"}
    with psutil.Popen(command, cwd=tmp_path, stderr=slave_fd, env=environment) as process:
        os.close(slave_fd)
        output = b""
        while b"Reading" not in output:
            output += os.read(master_fd, 1000)
        children = process.children()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    os.close(master_fd)
    assert not any(child.is_running() for child in children)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["big.csv"]
