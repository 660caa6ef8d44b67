"""Measures the worker and client time per block when, as on Dask, nothing is cached between passes.

Usage: python benchmarks/cluster_cost.py
"""

import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from measure import ensure_table
from threadpoolctl import threadpool_limits

from leastwise.data.read import read_table
from leastwise.engine import runner as engine
from leastwise.settings import Settings
from leastwise.stages import run_stages

ROW_COUNT, WORKER_COUNT, PROJECTED_ROW_COUNT = 1_000_000, 32, 10**9


class MeteredExecutor(ThreadPoolExecutor):
    """Counts the processor time of its tasks, and the bytes that their results would send."""

    seconds = sent = 0

    def submit(self, function, *arguments):
        """Schedule `function` with `arguments`, and add its processor time and pickled result size to the totals."""

        def run_timed():
            started = time.thread_time()
            result = function(*arguments)
            self.sent += len(pickle.dumps(result))
            self.seconds += time.thread_time() - started
            return result

        return super().submit(run_timed)


def measure_cost(path):
    """Analyze `path`, and return the block count, the worker's and the client's seconds, and the bytes sent."""
    settings, started = Settings.parse({"source": path, "target": "y"}), time.thread_time()
    with MeteredExecutor(1) as executor, threadpool_limits(1), np.errstate(all="ignore"):
        runner = engine.Runner(executor, 3, None)
        block_count = len(run_stages(read_table(None, settings, runner), settings, runner).model_matrix.sample.blocks)
    return block_count, executor.seconds, time.thread_time() - started, executor.sent


if __name__ == "__main__":
    engine.MIN_TASKS = 1  # so that a task merges several blocks, as it does on large data
    measure_cost(ensure_table(200, 3))  # loads the libraries
    print("| Format | Rows a block | Worker, a block | Client, a block | Sent, a block | Projected |")
    print("|---|--:|--:|--:|--:|--:|")
    for suffix in ("csv", "parquet"):
        block_count, worker_seconds, client_seconds, sent = measure_cost(ensure_table(ROW_COUNT, 20, suffix))
        minutes = (worker_seconds / WORKER_COUNT + client_seconds) * PROJECTED_ROW_COUNT / ROW_COUNT / 60
        cells = f"{worker_seconds / block_count:.2f} s | {client_seconds / block_count:.3f} s"
        megabytes = sent / block_count / 1e6
        print(f"| {suffix} | {ROW_COUNT // block_count:,} | {cells} | {megabytes:.1f} MB | {minutes:.1f} min |")
