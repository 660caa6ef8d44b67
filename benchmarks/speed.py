"""Compares Leastwise with baseline.py, as processes with default settings and the full report.

Usage: python benchmarks/speed.py [CASE...]     (no argument: all; the largest needs 10 GB of disk)
EARLIER names the `leastwise` command of an earlier release, which then is interleaved with this one.
"""

import os
import sys

import pandas as pd
from measure import LEASTWISE, SCRIPT_DIRECTORY, WORK_DIRECTORY, ensure_table, measure_command, measure_interleaved

# The table's arguments, and the number of runs to take the median of.
CASES = {
    "small": ((200, 3), 15),
    "million": ((1_000_000, 20), 7),
    "factors": ((1_000_000, 8, "csv", 3), 3),
    "wide": ((50_000, 500, "parquet"), 5),
    "ten-million": ((10_000_000, 20), 3),
    "fifty-million": ((50_000_000, 20, "parquet"), 1),
}
BASELINE_MAX_ROWS = 10_000_000  # It needs 20 GB for these.
GROUP_COUNT = 40


def measure_baseline(path, run_count):
    """Return the median seconds and peak MB of `run_count` runs of baseline.py on `path`."""
    return measure_command(
        [sys.executable, SCRIPT_DIRECTORY / "baseline.py", path, "y", WORK_DIRECTORY / "baseline"], run_count
    )


def measure_releases(path, run_count, *flags):
    """Return the seconds and peak MB of this release on `path` with `flags`, then those of EARLIER if it is set."""
    programs = [LEASTWISE, *([earlier] for earlier in filter(None, [os.environ.get("EARLIER")]))]
    arguments = ["run", path, "--target", "y", *flags, "--out"]
    return measure_interleaved(
        [[*program, *arguments, WORK_DIRECTORY / f"report-{index}"] for index, program in enumerate(programs)],
        run_count,
    )


def print_row(name, releases, baseline=None):
    """Print the Markdown row of the case `name`, from the measurements of `releases` and `baseline`."""
    (seconds, peak), *earlier = releases
    baseline_cells = f"{baseline[0]:.1f} s, {baseline[1]:,.0f} MB | {baseline[0] / seconds:.1f}x" if baseline else " | "
    earlier_cell = "".join(f"{duration:.2f} s, {memory:,.0f} MB" for duration, memory in earlier)
    print(f"| {name} | {seconds:.2f} s, {peak:,.0f} MB | {earlier_cell} | {baseline_cells} |", flush=True)


def main(names):
    """Measure and print the cases in `names`."""
    print("| Case | Leastwise | Earlier | Baseline | Speed-up |\n|---|--:|--:|--:|--:|")
    for name, (shape, run_count) in CASES.items():
        if name in names:
            path = ensure_table(*shape)
            baseline_runs = min(run_count, 10**7 // (shape[0] * shape[1]) + 1)
            baseline = measure_baseline(path, baseline_runs) if shape[0] <= BASELINE_MAX_ROWS else None
            print_row(name, measure_releases(path, run_count), baseline)
    if "api" in names:
        for shape in (CASES["small"][0], CASES["million"][0]):
            source, output = str(ensure_table(*shape)), str(WORK_DIRECTORY / "api")
            script = f"import leastwise; leastwise.analyze({source!r}, target='y').write({output!r})"
            print_row(f"api, {shape[0]:,} rows", [measure_command([sys.executable, "-c", script], 3)])
    if "groups" in names:
        table = pd.read_csv(ensure_table(200 * GROUP_COUNT, 3))
        table.assign(shop=[f"shop {i % GROUP_COUNT}" for i in table.index]).to_csv(
            WORK_DIRECTORY / "groups.csv", index=False
        )
        seconds, peak = measure_baseline(ensure_table(200, 3), 5)
        print_row(
            "groups", measure_releases(WORK_DIRECTORY / "groups.csv", 1, "--by", "shop"), (seconds * GROUP_COUNT, peak)
        )
    if "help" in names:
        for flag in ("--help", "--version"):
            print_row(flag, [measure_command([*LEASTWISE, flag], 9)])


if __name__ == "__main__":
    main(sys.argv[1:] or [*CASES, "api", "groups", "help"])
