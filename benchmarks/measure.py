"""Measures the wall time of a process, and the peak resident memory of its process tree."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

SCRIPT_DIRECTORY = Path(__file__).parent
LEASTWISE = [sys.executable, "-m", "leastwise"]
WORK_DIRECTORY = Path(os.environ.get("BENCHMARK_DIR", Path(tempfile.gettempdir(), "leastwise-benchmarks")))
ENVIRONMENT = {key: value for key, value in os.environ.items() if key not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}


def measure_command(command, run_count=1):
    """Return the median seconds of `run_count` runs of `command`, and the peak summed resident size in MB."""
    return measure_interleaved([command], run_count)[0]


def measure_interleaved(commands, run_count):
    """Return the median seconds and peak MB of each of `commands`, interleaved so that all run under the same load."""
    rounds = [[_measure_once(command) for command in commands] for _ in range(run_count)]
    return [
        (sorted(s for s, _ in samples)[run_count // 2], max(p for _, p in samples) / 1e6)
        for samples in zip(*rounds, strict=True)
    ]


def _measure_once(command):
    peak, done, started = 0, threading.Event(), time.perf_counter()
    process = psutil.Popen(list(map(str, command)), env=ENVIRONMENT, stdout=subprocess.DEVNULL)

    def poll_memory():
        nonlocal peak
        while not done.wait(0.1):
            with suppress(psutil.Error):
                peak = max(
                    peak, sum(member.memory_info().rss for member in [process, *process.children(recursive=True)])
                )

    threading.Thread(target=poll_memory).start()
    exit_code, seconds = process.wait(), time.perf_counter() - started
    done.set()
    if exit_code:
        raise SystemExit(f"Exit {exit_code}: {command}")
    return seconds, peak


def ensure_table(row_count, numeric_count, suffix="csv", categorical_count=0, seed=1):
    """Return the path of a table from make_data.py with `row_count` rows, generating it if it does not exist."""
    path = WORK_DIRECTORY / f"{row_count}x{numeric_count}+{categorical_count}-{seed}.{suffix}"
    if not path.exists():
        WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
        partial_path = path.with_name(f"partial-{path.name}")
        arguments = [
            sys.executable,
            SCRIPT_DIRECTORY / "make_data.py",
            row_count,
            numeric_count,
            partial_path,
            seed,
            categorical_count,
        ]
        subprocess.run(list(map(str, arguments)), check=True)
        partial_path.rename(path)
        os.sync()  # so that disk writes do not overlap the first measurement
    return path
