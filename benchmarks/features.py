"""Times each feature of the analysis at a usual size and at ten times that, by the command line and by the API.

Usage: python benchmarks/features.py [FEATURE...]     (no argument: all)
"""

import sys

import numpy as np
import pandas as pd
from measure import LEASTWISE, WORK_DIRECTORY, measure_interleaved
from paths import write_csv

USUAL_ROWS, PERIOD_COUNT = 100_000, 20
TERMS = "x0 + x1 + x2 + x3"
API_SCRIPT = "import sys, leastwise; leastwise.analyze(sys.argv[2:], format='json', **eval(sys.argv[1]))"
# The settings of each feature. Calibrated intervals and importance are part of every run.
FEATURES = {
    "plain": {"formula": f"y ~ {TERMS}"},
    "CR2": {"formula": f"y ~ {TERMS}", "cluster": "region"},
    "backtest": {"formula": f"y ~ {TERMS}", "time": "year", "baseline": str(WORK_DIRECTORY / "features-baseline")},
    "importance": {"formula": f"y ~ {TERMS} + d + z0 + z1 + w + y2 + y3 + treated + C(region)"},
    "scenario": {"formula": f"y ~ {TERMS}", "scenario": "x0 = x0 * 1.1"},
    "join": {"formula": f"y ~ {TERMS} + income", "query": "select * from {table} join regions using (region)"},
    "survey": {
        "formula": f"y ~ {TERMS}",
        "weights": "w",
        "weight_type": "sampling",
        "strata": "region",
        "cluster": "id",
    },
    "instruments": {"formula": f"y ~ {TERMS} | d ~ z0 + z1"},
    "event-study": {"formula": "y ~ treated + x0 | id + year"},
    "imputation": {"formula": f"y ~ {TERMS} + incomplete", "impute": 20},
    "targets": {"formula": f"~ {TERMS}", "target": ["y", "y2", "y3"]},
}


def ensure_study(row_count):
    """Return the path of a panel of `row_count` rows with instruments, weights, a treatment and missing values."""
    path = WORK_DIRECTORY / f"study_{row_count}.csv"
    if not path.exists():
        rng = np.random.default_rng(30)
        unit, year = np.divmod(np.arange(row_count), PERIOD_COUNT)
        names = ["x0", "x1", "x2", "x3", "z0", "z1", "y2", "y3", "incomplete", "u"]
        frame = pd.DataFrame({name: rng.normal(size=row_count) for name in names})
        start, confounder = rng.integers(3, 2 * PERIOD_COUNT, unit[-1] + 1)[unit], frame.pop("u")
        frame["d"], frame["treated"] = frame.z0 / 2 + frame.z1 / 3 + confounder, 1 * (year >= start)
        frame["y"] = frame.x0 + frame.d + frame.incomplete + confounder + frame.treated * (year - start) / 10
        frame["incomplete"] = frame.incomplete.mask(rng.random(row_count) < 0.2)
        frame = frame.assign(w=rng.uniform(1, 50, row_count), id=unit, region=unit % 40, year=2000 + year)
        WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
        write_csv(frame.round(4), path)
        write_csv(pd.DataFrame({"region": range(40), "income": rng.normal(size=40)}), WORK_DIRECTORY / "regions.csv")
    return path


def build_commands(feature, row_count):
    """Return the command line of `feature` on `row_count` rows, and a command that calls the API likewise."""
    path, settings = ensure_study(row_count), dict(FEATURES[feature])
    sources = [path, WORK_DIRECTORY / "regions.csv"] if "query" in settings else [path]
    settings |= {"query": settings["query"].format(table=path.stem)} if "query" in settings else {}
    if baseline := settings.get("baseline"):
        earlier = [
            path,
            "--formula",
            settings["formula"],
            "--time",
            "year",
            "--where",
            "year < 2019",
            "--format",
            "json",
        ]
        measure_interleaved([[*LEASTWISE, "run", *earlier, "--out", baseline]], 1)
    items = ((key, item) for key, value in settings.items() for item in (value if isinstance(value, list) else [value]))
    flags = [word for key, item in items for word in (f"--{key.replace('_', '-')}", str(item))]
    command = [*LEASTWISE, "run", *sources, *flags, "--out", WORK_DIRECTORY / f"features-{feature}"]
    return [command, [sys.executable, "-c", API_SCRIPT, repr(settings), *sources]]


if __name__ == "__main__":
    for name in sys.argv[1:] or FEATURES:
        usual_rows = USUAL_ROWS // (10 if name == "imputation" else 1)
        timings = [*measure_interleaved(build_commands(name, rows), 1) for rows in (usual_rows, 10 * usual_rows)]
        print(f"| {name} | {' | '.join(f'{seconds:.1f} s, {peak:,.0f} MB' for seconds, peak in timings)} |", flush=True)
