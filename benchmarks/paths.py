"""Measures each input format, option and command at a typical size and at ten times that, with the full report.

Usage: python benchmarks/paths.py [PATH...]     (no argument: all)
"""

import shutil
import sqlite3
import sys
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyreadstat
from measure import LEASTWISE, WORK_DIRECTORY, measure_command

MODEL = ["--target", "sales", "--features", "price,visits,rain,age,region"]
PANEL = ["--time", "visit", "--unit", "shop"]
OUTPUT_FLAGS = ["--out", WORK_DIRECTORY / "report"]


def make_sales_table(row_count):
    """Return `row_count` shop sales with missing values, skew, a category, clusters of ten and unsorted times."""
    rng = np.random.default_rng(row_count)
    frame = pd.DataFrame(
        {
            "price": rng.lognormal(3, 0.4, row_count).round(2),
            "visits": rng.poisson(2000, row_count),
            "rain": np.where(rng.random(row_count) < 0.01, np.nan, rng.gamma(2, 3, row_count).round(1)),
            "age": rng.uniform(0, 40, row_count).round(1),
            "region": rng.choice(["north", "south", "east", "west", "coast"], row_count),
            "shop": "S" + pd.Series(rng.integers(0, row_count // 10, row_count)).astype(str),
            "seen": pd.to_datetime(1.6e9 + rng.integers(0, 10**8, row_count), unit="s"),
            "weight": rng.uniform(1, 5, row_count).round(2),
        }
    )
    noise = rng.normal(0, 300, row_count)
    frame = frame.assign(visit=frame.groupby("shop").cumcount())
    return frame.assign(sales=(2 * frame.visits - 20 * frame.price + 90 * np.sqrt(frame.age) + noise).round(2))


def write_csv(frame, path):
    """Write `frame` to `path` as unquoted CSV, compressed according to the suffix."""
    with pa.output_stream(path) as file:
        pyarrow.csv.write_csv(pa.Table.from_pandas(frame), file, pyarrow.csv.WriteOptions(quoting_style="none"))


def write_dirty(frame, path):
    """Write `frame` to `path` as CSV with one non-numeric price."""
    price = frame.price.astype(str)
    price[len(price) * 2 // 3] = "?"
    write_csv(frame.assign(price=price), path)


def write_formatted(frame, path):
    """Write `frame` to `path` as CSV with currency symbols and thousands separators."""
    frame.assign(sales=frame.sales.map("${:,.2f}".format), visits=frame.visits.map("{:,}".format)).to_csv(
        path, index=False
    )


def write_sqlite(frame, path):
    """Write `frame` as the table `sales` of the SQLite database at `path`."""
    with closing(sqlite3.connect(path)) as connection:
        frame.to_sql("sales", connection, index=False)


WRITERS = {
    "csv": write_csv,
    "csv.gz": write_csv,
    "dirty.csv": write_dirty,
    "formatted.csv": write_formatted,
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "db": write_sqlite,
    "dta": lambda frame, path: frame.to_stata(path, write_index=False),
    "sav": pyreadstat.write_sav,
    "parquet": lambda frame, path: frame.to_parquet(path),
}


def ensure_source(row_count, suffix="csv"):
    """Return the path of a sales table of `row_count` rows in the format `suffix`, generating it if necessary."""
    path = WORK_DIRECTORY / f"sales-{row_count}.{suffix}"
    if not path.exists():
        WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
        WRITERS[suffix](make_sales_table(row_count), path)
    return path


def make_run_command(*arguments):
    """Return the `leastwise run` command with `arguments`."""
    return [*LEASTWISE, "run", *arguments, *OUTPUT_FLAGS]


def prepare_followup(row_count, *command):
    """Write a report on `row_count` rows, and return the Leastwise `command` that reads it."""
    measure_command(make_run_command(ensure_source(row_count), *MODEL))
    return [*LEASTWISE, *command]


def make_join_command(row_count):
    """Return a command that joins `row_count` sales to a CSV of their shops, which are a tenth as many."""
    sales, shops = ensure_source(row_count), WORK_DIRECTORY / f"shops-{row_count}.csv"
    if not shops.exists():
        areas = np.random.default_rng(0).uniform(50, 900, row_count // 10).round(1)
        write_csv(pd.DataFrame({"shop": [f"S{index}" for index in range(len(areas))], "area": areas}), shops)
    columns = f"sales, {MODEL[-1]}, area"
    query = f'select {columns} from "{sales.stem}" join "{shops.stem}" using (shop)'
    return make_run_command(sales, shops, "--query", query, *MODEL[:2])


def make_api_command(row_count):
    """Return a command that analyzes a DataFrame of `row_count` rows through the Python API."""
    script = (
        f"import pandas, leastwise; frame = pandas.read_parquet({str(ensure_source(row_count, 'parquet'))!r}); "
        f"leastwise.analyze(frame, target='sales', features={MODEL[-1]!r}).write({str(OUTPUT_FLAGS[1])!r})"
    )
    return [sys.executable, "-c", script]


def prepare_archive(run_count):
    """Create an archive of `run_count` copies of one run, and return the command that adds another."""
    archive = WORK_DIRECTORY / "archive"
    shutil.rmtree(archive, ignore_errors=True)
    command = [*LEASTWISE, "run", ensure_source(1000), *MODEL, "--name", "weekly", "--archive", archive, "--force"]
    measure_command(command)
    (first,) = (archive / "weekly").glob("2*")
    for offset in range(1, run_count):
        shutil.copytree(first, first.with_name(f"{2020 - offset:04}{first.name[4:]}"))
    return command


# The typical size, and a function from a size to the command.
PATHS = {
    "CSV": (200_000, lambda n: make_run_command(ensure_source(n), *MODEL)),
    "gzip": (200_000, lambda n: make_run_command(ensure_source(n, "csv.gz"), *MODEL)),
    "dirty-cell": (200_000, lambda n: make_run_command(ensure_source(n, "dirty.csv"), *MODEL)),
    "currency": (200_000, lambda n: make_run_command(ensure_source(n, "formatted.csv"), *MODEL)),
    "Excel": (20_000, lambda n: make_run_command(ensure_source(n, "xlsx"), *MODEL)),
    "SQLite": (
        200_000,
        lambda n: make_run_command(f"sqlite:///{ensure_source(n, 'db')}", "--query", "select * from sales", *MODEL),
    ),
    "join": (1_000_000, make_join_command),
    "Stata": (200_000, lambda n: make_run_command(ensure_source(n, "dta"), *MODEL)),
    "SPSS": (200_000, lambda n: make_run_command(ensure_source(n, "sav"), *MODEL)),
    "DataFrame": (200_000, make_api_command),
    "splines": (
        200_000,
        lambda n: make_run_command(
            ensure_source(n), "--formula", "sales ~ ns(age, df=5) * region + log(price) * visits"
        ),
    ),
    "weights": (200_000, lambda n: make_run_command(ensure_source(n), *MODEL, "--weights", "weight")),
    "clusters": (200_000, lambda n: make_run_command(ensure_source(n), *MODEL, "--cluster", "shop")),
    "time": (200_000, lambda n: make_run_command(ensure_source(n), *MODEL, "--time", "seen")),
    "filter": (200_000, lambda n: make_run_command(ensure_source(n), *MODEL, "--where", 'region != "east" & age > 5')),
    "lags": (200_000, lambda n: make_run_command(ensure_source(n), "--formula", "sales ~ lag(price) + visits", *PANEL)),
    "focus": (200_000, lambda n: make_run_command(ensure_source(n), *MODEL, "--focus", "region")),
    "rival": (
        200_000,
        lambda n: make_run_command(ensure_source(n), *MODEL, "--versus", "sales ~ price + visits + sqrt(age)"),
    ),
    "improve": (200_000, lambda n: make_run_command(ensure_source(n), *MODEL, "--improve")),
    "absorbed": (
        200_000,
        lambda n: make_run_command(ensure_source(n), "--formula", "sales ~ price + visits | shop + region"),
    ),
    "exports": (
        200_000,
        lambda n: make_run_command(ensure_source(n), *MODEL, "--format", "html,pdf,xlsx,docx,tex,svg"),
    ),
    "rows": (200_000, lambda n: make_run_command(ensure_source(n), *MODEL, "--format", "html,pdf,rows")),
    "predict": (
        200_000,
        lambda n: prepare_followup(
            n, "predict", OUTPUT_FLAGS[1], ensure_source(n), "--out", WORK_DIRECTORY / "scored.csv"
        ),
    ),
    "verify": (200_000, lambda n: prepare_followup(n, "verify", OUTPUT_FLAGS[1], "--data", ensure_source(n))),
    "archive": (100, prepare_archive),
}

if __name__ == "__main__":
    print("| Path | Usual size | Time, memory | At ten times that |\n|---|--:|--:|--:|")
    for name in sys.argv[1:] or PATHS:
        size, command = PATHS[name]
        cells = ("{:.1f} s, {:,.0f} MB".format(*measure_command(command(n))) for n in (size, 10 * size))
        print(f"| {name} | {size:,} | {' | '.join(cells)} |", flush=True)
