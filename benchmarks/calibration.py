"""Measures the checks' false positive rate on well-specified data, and their power against injected faults.

Usage: python benchmarks/calibration.py [RUNS]
"""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from quick_settings import QUICK_SETTINGS

import leastwise

CHECK_SETTINGS = QUICK_SETTINGS | {"search": False}  # The model search does not affect the checks.


def make_linear_table(rng, row_count, numeric_count=3, errors=None):
    """Return a table of `row_count` rows whose y is linear in x0, x1, ... and a three-level g, and its `errors`."""
    x = rng.normal(size=(row_count, numeric_count)) + 0.4 * rng.normal(size=(row_count, 1))
    codes = rng.permutation(row_count) % 3
    errors = rng.normal(size=row_count) if errors is None else errors
    table = pd.DataFrame(x, columns=[f"x{i}" for i in range(numeric_count)]).assign(g=np.array(list("abc"))[codes])
    return table.assign(
        y=20 + x @ rng.uniform(0.5, 1.5, numeric_count) / (numeric_count / 3) ** 0.5 + codes / 2 + errors
    ), errors


def make_ar1_errors(rng, row_count, correlation):
    """Return `row_count` errors of an AR(1) process with coefficient `correlation`."""
    errors = rng.normal(size=row_count)
    for row in range(1, row_count):
        errors[row] += correlation * errors[row - 1]
    return errors


def make_null_case(kind, rng, row_count):
    """Return a well-specified table of the case `kind`, and the settings that declare its sampling design."""
    table, errors = make_linear_table(rng, row_count, 20 if kind == "20 predictors" else 3)
    match kind:
        case "t(30) errors":
            table["y"] += rng.standard_t(30, row_count) - errors
        case "skewed predictor":
            table["x3"] = rng.lognormal(size=row_count)
            table["y"] += table.x3 / 2
        case "rounded values":
            table = table.round(0)
        case "weights":
            weights = rng.uniform(0.2, 5, row_count)
            return table.assign(w=weights, y=table.y - errors + errors / weights**0.5), {"weights": "w"}
        case "clusters of 10":
            firms = np.arange(row_count) // 10
            return table.assign(firm=firms, y=table.y + rng.normal(size=row_count)[firms] / 2), {"cluster": "firm"}
        case "unused labels":
            labels = {"shop": rng.integers(40, size=row_count), "town": rng.choice(list("pqrstu"), row_count)}
            return table.assign(**labels), {"features": "x0,x1,x2,g"}
        case "fixed effects":
            firms = np.arange(row_count) // 10
            return table.assign(firm=firms, y=table.y + rng.normal(size=row_count)[firms]), {"formula": "y ~ . | firm"}
        case "0/1 target":
            probability = rng.uniform(0.05, 0.95, row_count)
            return table.assign(x3=probability, y=1 * (rng.random(row_count) < probability)), {}
        case "time order":
            return table.assign(t=np.arange(row_count)), {"time": "t"}
    return table, {}


def make_fault_case(kind, rng, row_count=300):
    """Return a table with the fault `kind` injected, and the settings to analyze it with."""
    table, errors = make_linear_table(rng, row_count)
    signal, settings = table.y - errors, {}
    match kind:
        case "curve":
            table["y"] += 0.5 * table.x1**2
        case "S-curve":
            table["y"] += 1.5 * np.sin(2 * table.x1)
        case "log of a skewed predictor":
            table["x3"] = rng.lognormal(0, 1.5, row_count)
            table["y"] += np.log(table.x3)
        case "missing interaction":
            table["y"] += table.x0 * table.x1
        case "fan":
            table["y"] = signal + errors * np.exp(0.5 * table.x0)
        case "heavy tails":
            table["y"] = signal + rng.standard_t(3, row_count)
        case "skew":
            table["y"] = signal + rng.exponential(size=row_count)
        case "autocorrelation in file order":
            table["y"] = signal + make_ar1_errors(rng, row_count, 0.5)
        case "autocorrelation in time" | "random walk":
            errors = make_ar1_errors(rng, row_count, 1 if kind == "random walk" else 0.5)
            table, settings = (
                table.assign(t=np.arange(row_count), y=signal + errors).sample(frac=1, random_state=0),
                {"time": "t"},
            )
        case "outlier":
            table.loc[7, "y"] = signal[7] + 8
        case "influential row":
            table.loc[7, "x0"] = 15
        case "collinearity":
            table["x3"] = table.x0 + rng.normal(size=row_count) / 10
        case "few rows per term":
            table = make_linear_table(rng, row_count, 100)[0]
        case "overfitting":
            table = make_linear_table(rng, row_count, 130)[0]
        case "duplicated rows":
            table = pd.concat([table[:240], table[:60]])
        case "leakage":
            table["x3"] = table.y * 1.1 + rng.normal(size=row_count) / 10
        case "logarithm of the target":
            table = table.assign(x3=table.y.round(4), y=np.exp(table.y - 15).round(2))
        case "bands of the target":
            table["x3"] = pd.qcut(table.y, 3, labels=["low", "middle", "high"]).astype(str)
        case "unused firm" | "unused firm code":
            firms = rng.integers(30, size=row_count)
            table["y"] += 0.7 * rng.normal(size=30)[firms]
            table["firm"] = firms if kind.endswith("code") else [f"f{firm}" for firm in firms]
            settings = {"features": "x0,x1,x2,g"}
        case "probabilities beyond 1":
            table["y"] = 1 * (table.y > 20.5)
        case "one treated cluster":
            table, settings = table.assign(firm=table.index // 6, x3=table.index < 6), {"cluster": "firm"}
        case "no signal":
            table["y"] = errors
        case "noisier future":
            table, settings = (
                table.assign(t=np.arange(row_count), y=signal + errors * np.where(table.index < 210, 1, 2)),
                {"time": "t"},
            )
        case "two treated clusters":
            table, settings = table.assign(firm=table.index // 6, x3=table.index < 12), {"cluster": "firm"}
        case "few clusters":
            table, settings = table.assign(firm=rng.choice(4, row_count, p=np.arange(1, 5) / 10)), {"cluster": "firm"}
    return table, settings


NULL_CASES = [
    *(("normal errors", row_count) for row_count in (30, 100, 300, 1_000, 10_000, 100_000)),
    ("t(30) errors", 100_000),
    ("20 predictors", 300),
    ("skewed predictor", 30),
    ("skewed predictor", 300),
    ("rounded values", 1_000),
    ("weights", 300),
    ("clusters of 10", 1_000),
    ("unused labels", 300),
    ("0/1 target", 300),
    ("fixed effects", 300),
    ("time order", 30),
    ("time order", 300),
]
CHECK_BY_FAULT = {
    "curve": "curvature",
    "S-curve": "curvature",
    "log of a skewed predictor": "curvature",
    "missing interaction": "reset",
    "fan": "breusch_pagan",
    "heavy tails": "shapiro",
    "skew": "shapiro",
    "autocorrelation in file order": "durbin_watson",
    "autocorrelation in time": "durbin_watson",
    "random walk": "durbin_watson",
    "outlier": "outliers",
    "influential row": "influence",
    "collinearity": "collinearity",
    "few rows per term": "sample_size",
    "overfitting": "overfitting",
    "duplicated rows": "duplicates",
    "leakage": "leakage",
    "logarithm of the target": "leakage",
    "bands of the target": "leakage",
    "unused firm": "groups",
    "unused firm code": "groups",
    "probabilities beyond 1": "bounds",
    "one treated cluster": "clusters",
    "no signal": "beats_mean",
    "noisier future": "coverage",
    "two treated clusters": "clusters",
    "few clusters": "clusters",
}


def compute_statuses(make_case, kind, row_count, seed):
    """Analyze the table from `make_case`, and return each check's status, the Interpret answer and the remedy."""
    table, settings = make_case(kind, np.random.default_rng([seed, row_count]), row_count)
    results = leastwise.analyze(table, target="y", **settings, **CHECK_SETTINGS).results
    remedy = (
        kind in CHECK_BY_FAULT
        and CHECK_BY_FAULT[kind] in results.checks
        and results.checks[CHECK_BY_FAULT[kind]].remedy
    )
    verdicts = {"interpret": results.summary.interpret.answer, "remedy": remedy.kind if remedy else None}
    return {name: check.status for name, check in results.checks.items()} | verdicts


def main(run_count):
    """Print the false positive and detection rates in Markdown, from up to `run_count` runs per case."""
    with ProcessPoolExecutor() as pool:

        def simulate_reports(make_case, kind, row_count, count):
            return list(
                pool.map(
                    compute_statuses,
                    [make_case] * count,
                    [kind] * count,
                    [row_count] * count,
                    range(count),
                    chunksize=10,
                )
            )

        def format_rate(flags):
            return f"{np.mean(list(flags)):.1%}"

        print("| Flawless data | Rows | Runs | Any problem | Raised by | Interpret: Yes |\n|---|--:|--:|--:|---|--:|")
        for kind, row_count in NULL_CASES:
            reports = simulate_reports(
                make_null_case, kind, row_count, run_count if row_count < 10_000 else run_count // 4
            )
            raised = [[name for name, status in report.items() if status == "problem"] for report in reports]
            names = ", ".join(f"{name} {count}" for name, count in Counter(n for r in raised for n in r).most_common())
            yes_rate = format_rate(report["interpret"] == "yes" for report in reports)
            problem_rate = format_rate(map(bool, raised))
            print(f"| {kind} | {row_count:,} | {len(reports)} | {problem_rate} | {names} | {yes_rate} |", flush=True)
        print("\n| Fault in 300 rows | Check | Runs | Flagged | As a problem | Next step |\n|---|---|--:|--:|--:|---|")
        for kind, check in CHECK_BY_FAULT.items():
            reports = simulate_reports(make_fault_case, kind, 300, run_count // 2)
            flagged = format_rate(report[check] in ("note", "problem") for report in reports)
            problems = format_rate(report[check] == "problem" for report in reports)
            steps = Counter(report["remedy"] for report in reports if report["remedy"]).most_common()
            remedy_counts = ", ".join(f"{step} {count}" for step, count in steps)
            print(f"| {kind} | `{check}` | {len(reports)} | {flagged} | {problems} | {remedy_counts} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 400)
