"""Measures panel models: size and power, and the full report's time against the fits of fixest and pyfixest.

Usage: python benchmarks/panels.py [null] [million] [ten-million] [few-movers]     (no argument: all)
RSCRIPT names an R that has fixest and data.table, and PYFIXEST a Python that has pyfixest.
"""

import os
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from measure import LEASTWISE, WORK_DIRECTORY, measure_interleaved
from quick_settings import QUICK_SETTINGS

import leastwise

FORMULA = "y ~ x0 + x1 + x2 + x3 + x4 | shop + week"
FIXEST = f"""suppressMessages({{library(fixest); library(data.table)}}); setFixest_nthreads(0); setDTthreads(0)
print(coeftable(feols({FORMULA}, fread(commandArgs(TRUE)[1]), cluster = ~shop)))"""
PYFIXEST = f"""import sys, pandas, pyfixest
print(pyfixest.feols({FORMULA!r}, pandas.read_csv(sys.argv[1], engine="pyarrow"), vcov={{"CRV1": "shop"}}).tidy())"""
# Rows, the levels of each factor, and the fraction of rows whose second factor is drawn independently of the shop.
SIZES = {
    "million": (1_000_000, 50_000, 100, 1.0),
    "ten-million": (10_000_000, 500_000, 100, 1.0),
    "few-movers": (1_000_000, 100_000, 10_000, 0.02),
}
TWO_WAY, TIME_SETTINGS = "y ~ x | firm + month", {"time": "month"}
# Units, periods, the components of x and y besides noise, the formula, and other settings.
NULL_CASES = {
    "40 × 36, lasting differences": (40, 36, {"units"}, "y ~ x", TIME_SETTINGS),
    "40 × 36, shared shocks": (40, 36, {"periods"}, "y ~ x", TIME_SETTINGS),
    "40 × 36, both": (40, 36, {"units", "periods"}, "y ~ x", TIME_SETTINGS),
    "300 × 3, both": (300, 3, {"units", "periods"}, "y ~ x", TIME_SETTINGS),
    "6 × 100, lasting differences": (6, 100, {"units"}, "y ~ x", TIME_SETTINGS),
    "40 × 36, random walks, two-way effects": (40, 36, {"walks"}, TWO_WAY, TIME_SETTINGS),
    "300 × 4, both, two-way effects": (300, 4, {"units", "periods"}, TWO_WAY, TIME_SETTINGS),
    "10 × 30, carry-over, two-way effects": (10, 30, {"carry"}, TWO_WAY, TIME_SETTINGS),
    "6 × 20, carry-over, two-way effects": (6, 20, {"carry"}, TWO_WAY, TIME_SETTINGS),
    "3 × 156, carry-over, unit effects": (3, 156, {"carry"}, "y ~ x | firm", TIME_SETTINGS),
    "3 × 30, carry-over, unit effects": (3, 30, {"carry"}, "y ~ x | firm", TIME_SETTINGS),
    "40 × 12, carry-over, two-way effects, no `--time`": (40, 12, {"carry"}, TWO_WAY, {}),
    "12 × 30, carry-over, two-way effects, no `--time`": (12, 30, {"carry"}, TWO_WAY, {}),
    "30 × 12, carry-over, one unit treated, no `--time`": (30, 12, {"carry", "treated"}, TWO_WAY, {}),
}
AUTOCORRELATION = 0.8
NULL_TRIAL_COUNT, POWER_TRIAL_COUNT = 200, 100
POWER_SLOPE = 2.8  # standard deviations of the estimate: 80% power, if that deviation were known


def make_null_panel(seed, unit_count, period_count, components):
    """Return a panel of `unit_count` × `period_count` rows whose x and y are independent and have `components`."""
    rng = np.random.default_rng(seed)
    firm, month = np.divmod(np.arange(unit_count * period_count), period_count)

    def draw_series():
        values = rng.normal(size=(unit_count, period_count))
        values = values.cumsum(axis=1) if "walks" in components else values
        for period in range(1, period_count) if "carry" in components else ():
            values[:, period] = (
                AUTOCORRELATION * values[:, period - 1] + (1 - AUTOCORRELATION**2) ** 0.5 * values[:, period]
            )
        values += rng.normal(size=(unit_count, 1)) * ("units" in components)
        return (values + rng.normal(size=period_count) * ("periods" in components)).ravel()

    x = 1 * ((firm == 0) & (month >= period_count // 2)) if "treated" in components else draw_series()
    return pd.DataFrame({"firm": [f"F{i}" for i in firm], "month": month + 1, "x": x, "y": draw_series()})


def run_trials(case, slope, trial_count):
    """Return the estimates of a true `slope` in `trial_count` trials of `case`, and the fraction significant."""
    *shape, formula, settings = case
    estimates, significant_count = [], 0
    for seed in range(trial_count):
        table = make_null_panel(seed, *shape).assign(y=lambda table: table.y + slope * table.x)
        results = leastwise.analyze(
            table, formula=formula, format="json", search=False, **settings, **QUICK_SETTINGS
        ).results
        estimates.append(results.ols.coefficients["x"].estimate)
        significant_count += any(effect.significant for effect in results.summary.effects)
    return estimates, significant_count / trial_count


def print_size_and_power():
    """Print how often each case reports an effect, with a slope of zero and with one of `POWER_SLOPE`."""
    print("| Units × periods | Null effect | Real effect |\n|---|--:|--:|")
    for name, case in NULL_CASES.items():
        estimates, size = run_trials(case, 0, NULL_TRIAL_COUNT)
        power = run_trials(case, POWER_SLOPE * np.std(estimates), POWER_TRIAL_COUNT)[1]
        print(f"| {name} | {size:.1%} | {power:.0%} |", flush=True)


def ensure_large_panel(row_count, shop_count, week_count, mover_fraction):
    """Return the path of a CSV panel with `row_count` rows and two fixed effects, generating it if necessary."""
    path = WORK_DIRECTORY / f"panel-{row_count}-{shop_count}-{week_count}.csv"
    if not path.exists():
        rng = np.random.default_rng(2)
        shop = rng.integers(shop_count, size=row_count)
        week = np.where(
            rng.random(row_count) < mover_fraction, rng.integers(week_count, size=row_count), shop % week_count
        )
        fixed_effects = rng.normal(size=shop_count)[shop] + rng.normal(size=week_count)[week]
        x = {f"x{i}": (rng.normal(size=row_count) + fixed_effects / 2).round(4) for i in range(5)}
        y = (x["x0"] - x["x1"] / 2 + 2 * x["x4"] + 2 * fixed_effects + rng.normal(size=row_count)).round(4)
        labels = {
            name: pa.array([f"{name[0].upper()}{i:06}" for i in range(codes.max() + 1)]).take(codes)
            for name, codes in (("shop", shop), ("week", week))
        }
        WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
        pyarrow.csv.write_csv(pa.table({**labels, **x, "y": y}), path)
    return path


def print_timings(name):
    """Print the time and peak memory of each available program on the panel size `name`."""
    path = ensure_large_panel(*SIZES[name])
    commands = {
        "Leastwise": [
            *LEASTWISE,
            "run",
            path,
            "--formula",
            FORMULA,
            "--cluster",
            "shop",
            "--out",
            WORK_DIRECTORY / "panel",
        ],
        "fixest": [os.environ.get("RSCRIPT"), "-e", FIXEST, path],
        "pyfixest": [os.environ.get("PYFIXEST"), "-c", PYFIXEST, path],
    }
    commands = {program: command for program, command in commands.items() if command[0]}
    measurements = measure_interleaved(commands.values(), int(os.environ.get("RUNS", "3")))
    for program, (seconds, peak) in zip(commands, measurements, strict=True):
        print(f"| {name} | {program} | {seconds:.1f} s, {peak:,.0f} MB |", flush=True)


if __name__ == "__main__":
    for case in sys.argv[1:] or ["null", *SIZES]:
        print_size_and_power() if case == "null" else print_timings(case)
