"""Times the workloads that have a peer in R or Python: the full report, interleaved with the peer.

Usage: python benchmarks/peers.py [CASE...]     (no argument: all)
EARLIER is the command of an earlier release, RSCRIPT names an R that has fixest and data.table, and RUNS is the number
of runs to take the median of. PROGRAMS selects among leastwise, earlier and peer. The case PostgreSQL runs only if
POSTGRESQL is the URL of a database whose table sales holds the rows of the case CSV.
"""

import os
import shlex
import sys

import numpy as np
import pandas as pd
from features import FEATURES, ensure_study
from measure import LEASTWISE, SCRIPT_DIRECTORY, WORK_DIRECTORY, ensure_table, measure_interleaved
from panels import FIXEST, FORMULA, SIZES, ensure_large_panel
from paths import MODEL, ensure_source, write_csv

R_SETUP = "suppressMessages({library(fixest); library(data.table)}); setFixest_nthreads(0); setDTthreads(0)"
CHAIN_FORMULA = "y ~ x | u + f + t"
CHAIN_FIXEST = f"""{R_SETUP}
print(coeftable(feols({CHAIN_FORMULA}, fread(commandArgs(TRUE)[1]))), digits = 12)"""
INSTRUMENTS_FORMULA = FEATURES["instruments"]["formula"]
INSTRUMENTS_FIXEST = f"""{R_SETUP}
print(coeftable(feols({INSTRUMENTS_FORMULA}, fread(commandArgs(TRUE)[1]), vcov = "hetero")), digits = 12)"""
DUMMIES_LM = "print(coef(summary(lm(y ~ x + group, read.csv(commandArgs(TRUE)[1]))))[2, ], digits = 12)"
PERIOD_COUNT = 10


def ensure_chain(row_count):
    """Return the path of a panel of `row_count` rows in which each unit u shares firms f only with its neighbours."""
    path = WORK_DIRECTORY / f"chain-{row_count}.csv"
    if not path.exists():
        rng = np.random.default_rng(3)
        u, t = np.divmod(np.arange(row_count), PERIOD_COUNT)
        f = u + rng.integers(2, size=row_count)
        effects = sum(rng.normal(size=codes.max() + 1)[codes] for codes in (u, f, t))
        x = rng.normal(size=row_count) + effects / 2
        frame = pd.DataFrame({"u": u, "f": f, "t": t, "x": x, "y": x + effects + rng.normal(size=row_count)})
        WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
        write_csv(frame.round(4), path)
    return path


def ensure_dummies(row_count, level_count):
    """Return the path of a table of `row_count` rows with a number x and a category group of `level_count` levels."""
    path = WORK_DIRECTORY / f"dummies-{row_count}-{level_count}.csv"
    if not path.exists():
        rng = np.random.default_rng(4)
        codes, x = rng.permutation(row_count) % level_count, rng.normal(size=row_count)
        y = x + rng.normal(size=level_count)[codes] + rng.normal(size=row_count)
        WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
        write_csv(pd.DataFrame({"group": [f"G{code:04}" for code in codes], "x": x, "y": y}).round(4), path)
    return path


def make_r_case(path, script, *flags):
    """Return Leastwise's arguments for `path` with `flags`, and the command that runs the R `script` on it."""
    return [path, *flags], [os.environ.get("RSCRIPT"), "-e", script, path]


def make_baseline_case(*shape):
    """Return Leastwise's arguments for the table of `shape`, and the command that runs baseline.py on it."""
    path = ensure_table(*shape)
    baseline = [sys.executable, SCRIPT_DIRECTORY / "baseline.py", path, "y", WORK_DIRECTORY / "baseline"]
    return [path, "--target", "y"], baseline


def make_source_case(source, *flags):
    """Return Leastwise's arguments for the sales in `source` with `flags`. They have no peer."""
    return [source, *flags, *MODEL], [None]


CASES = {
    "chain-small": lambda: make_r_case(ensure_chain(20_000), CHAIN_FIXEST, "--formula", CHAIN_FORMULA),
    "chain": lambda: make_r_case(ensure_chain(200_000), CHAIN_FIXEST, "--formula", CHAIN_FORMULA),
    "dummies": lambda: make_r_case(ensure_dummies(3_500, 1_450), DUMMIES_LM, "--formula", "y ~ x + C(group)"),
    "CSV": lambda: make_source_case(ensure_source(2_000_000)),
    "Stata": lambda: make_source_case(ensure_source(2_000_000, "dta")),
    "SPSS": lambda: make_source_case(ensure_source(2_000_000, "sav")),
    "SQLite": lambda: make_source_case(f"sqlite:///{ensure_source(2_000_000, 'db')}", "--query", "select * from sales"),
    "PostgreSQL": lambda: make_source_case(os.environ["POSTGRESQL"], "--query", "select * from sales"),
    "million": lambda: make_baseline_case(1_000_000, 20),
    "ten-million": lambda: make_baseline_case(10_000_000, 20),
    "wide": lambda: make_baseline_case(50_000, 500, "parquet"),
    "instruments": lambda: make_r_case(ensure_study(10_000_000), INSTRUMENTS_FIXEST, "--formula", INSTRUMENTS_FORMULA),
    "panel": lambda: make_r_case(
        ensure_large_panel(*SIZES["ten-million"]), FIXEST, "--formula", FORMULA, "--cluster", "shop"
    ),
}


def print_timings(name):
    """Print the time and peak memory of each available program on the case `name`."""
    arguments, peer = CASES[name]()
    releases = {"leastwise": LEASTWISE, "earlier": shlex.split(os.environ.get("EARLIER", "")) or [None]}
    commands = {
        release: [*command, "run", *arguments, "--out", WORK_DIRECTORY / f"report-{release}"]
        for release, command in releases.items()
    } | {"peer": peer}
    programs = [
        program for program in os.environ.get("PROGRAMS", ",".join(commands)).split(",") if commands[program][0]
    ]
    measurements = measure_interleaved([commands[program] for program in programs], int(os.environ.get("RUNS", "1")))
    for program, (seconds, peak) in zip(programs, measurements, strict=True):
        print(f"| {name} | {program} | {seconds:.1f} s, {peak:,.0f} MB |", flush=True)


if __name__ == "__main__":
    for case in sys.argv[1:] or (name for name in CASES if name != "PostgreSQL" or "POSTGRESQL" in os.environ):
        print_timings(case)
