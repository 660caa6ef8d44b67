"""Measures the processor time that the backtest and the default gates add to a job's second run.

python benchmarks/monitoring_cost.py [ROWS...]

The data has three years of dates and ten predictors, and its last month is new. The run writes the default formats.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import leastwise
from leastwise.runs import review

DAY_COUNT, NEW_DAY_COUNT = 1126, 30


def measure_cost(row_count: int) -> tuple[float, float]:
    """Return this process's seconds in monitoring, and in the whole second run, on `row_count` rows."""
    rng, seconds = np.random.default_rng(0), []
    days = np.arange(row_count) * DAY_COUNT // row_count
    dates = np.datetime64("2021-01-01") + days.astype("timedelta64[D]")
    table = pd.DataFrame(rng.normal(size=(row_count, 10)).round(4)).add_prefix("x")
    table = table.assign(y=50 + table.sum(axis=1) + rng.normal(size=row_count), date=dates)

    def time_calls[**P, R](function: Callable[P, R]) -> Callable[P, R]:
        def call_timed(*arguments: P.args, **options: P.kwargs) -> R:
            start = time.process_time()
            result = function(*arguments, **options)
            seconds.append(time.process_time() - start)
            return result

        return call_timed

    with tempfile.TemporaryDirectory() as directory:
        source, job = Path(directory, "data.parquet"), Path(directory, "job.toml")
        job.write_text('source = "data.parquet"\ntarget = "y"\ntime = "date"\n')
        table[days < DAY_COUNT - NEW_DAY_COUNT].to_parquet(source)
        leastwise.run(job, format=["json"], search=False)
        table.to_parquet(source)
        timed = {name: time_calls(getattr(review, name)) for name in ("observe_run", "monitor_run")}
        with patch.multiple(review, **timed):
            exit_code = time_calls(leastwise.run)(job).exit_code
    assert exit_code == 0
    return sum(seconds[:-1]), seconds[-1]


if __name__ == "__main__":
    print("| Rows | Monitoring | Whole run | Share |\n|--:|--:|--:|--:|")
    for count in map(int, sys.argv[1:] or (DAY_COUNT, 100_000, 1_000_000)):
        monitoring, whole = measure_cost(count)
        print(f"| {count:,} | {monitoring:.2f} s | {whole:.1f} s | {monitoring / whole:.1%} |", flush=True)
