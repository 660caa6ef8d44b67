"""A query over files through `run`, `init`, `verify`, `predict` and the API, against pandas and NumPy."""

import contextlib
import io
import shutil

import numpy as np
import pandas as pd
import pytest

import leastwise
from commands import invoke_cli, read_results

QUERY = """
select week, shop, sum(revenue) as revenue, avg(price) as price
from sales join prices using (shop)
where date_trunc('week', day) = week
group by week, shop
"""
FLAGS = ["--query", QUERY, "--target", "revenue", "--format", "json", "--no-search"]


def make_daily_table(start, week_count):
    rng, weeks = np.random.default_rng(0), pd.date_range(start, periods=week_count, freq="7D")
    table = pd.MultiIndex.from_product([weeks, ["007", "012"]], names=["week", "shop"]).to_frame(index=False)
    table = table.assign(price=rng.uniform(3, 6, len(table)).round(2)).merge(pd.Series(range(5), name="d"), "cross")
    revenue = (200 - 15 * table.price + rng.normal(0, 12, len(table))).round(2)
    return table.assign(day=table.week + pd.to_timedelta(table.d, "D"), revenue=revenue)


def write_files(directory, daily):
    """Write `daily` as sales.csv, in German notation with a total row if it has revenue, and as prices.csv."""
    directory.mkdir(exist_ok=True)
    text = daily.filter(["day", "shop", "revenue"]).to_csv(sep=";", decimal=",", index=False, date_format="%d/%m/%Y")
    total = f"Total;;{daily.revenue.sum():.2f}\n".replace(".", ",") if "revenue" in daily else ""
    (directory / "sales.csv").write_text(text + total)
    daily[["week", "shop", "price"]].drop_duplicates().to_csv(directory / "prices.csv", index=False)
    return [directory / "sales.csv", directory / "prices.csv"]


def aggregate_weeks(daily):
    return daily.groupby(["week", "shop"], as_index=False).agg({"revenue": "sum", "price": "mean"})


def build_matrix(weekly):
    return np.column_stack([np.ones(len(weekly)), weekly.shop == "012", weekly.price])


DAILY = make_daily_table("2023-01-02", 30)
COEFFICIENTS = np.linalg.lstsq(build_matrix(WEEKLY := aggregate_weeks(DAILY)), WEEKLY.revenue)[0]
FUTURE = make_daily_table("2024-04-01", 2)  # Every date could also be read with the month first.


def invoke_successfully(*arguments):
    process = invoke_cli(*arguments)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("query")
    invoke_successfully("run", *write_files(directory, DAILY), *FLAGS, "--out", directory / "out")
    return directory / "out"


def test_run_and_api_match_oracle(run_directory, analyze_quickly, tmp_path):
    stored = [entry["estimate"] for entry in read_results(run_directory)["ols"]["coefficients"].values()]
    analysis = analyze_quickly(str(run_directory.parent / "*.csv"), query=QUERY, target="revenue", format="html")
    np.testing.assert_allclose(stored, COEFFICIENTS, rtol=1e-10)
    assert [entry.estimate for entry in analysis.results.ols.coefficients.values()] == stored
    analysis.write(tmp_path)
    assert "sales.csv: 1 row is a total" in " ".join((tmp_path / "report.html").read_text().split())


def test_verify_accepts_any_file_order_and_detects_change(run_directory, tmp_path):
    sales, prices = write_files(tmp_path, DAILY)
    arguments = ["verify", run_directory, "--data", prices, "--data", sales]
    assert "results match" in invoke_successfully(*arguments)
    prices.write_text(prices.read_text() + "2030-01-07,007,4.5\n")  # The join drops this row.
    process = invoke_cli(*arguments)
    assert process.returncode == 3
    assert "SHA-256 of the input prices.csv" in process.stdout + process.stderr


@pytest.mark.parametrize("has_target", [True, False])
def test_predict_reuses_query_and_file_readings(run_directory, tmp_path, has_target):
    paths = write_files(tmp_path, FUTURE if has_target else FUTURE.drop(columns="revenue"))
    scored = pd.read_csv(io.StringIO(invoke_successfully("predict", run_directory, *paths)))
    np.testing.assert_allclose(scored.prediction, build_matrix(aggregate_weeks(FUTURE)) @ COEFFICIENTS)
    assert scored.residual.notna().all() == has_target
    np.testing.assert_allclose(leastwise.predict(run_directory, paths).prediction, scored.prediction)


def test_predict_on_finished_table_or_own_query(run_directory, tmp_path):
    weekly, path = aggregate_weeks(FUTURE), tmp_path / "sales.csv"
    weekly.to_csv(path, index=False)
    for source, options in [(path, {}), (weekly, {}), (path, {"query": "select shop, price from sales"})]:
        scored = leastwise.predict(run_directory, source, **options)
        np.testing.assert_allclose(scored.prediction, build_matrix(weekly) @ COEFFICIENTS)
    process = invoke_cli("predict", run_directory, path, shutil.copy(path, tmp_path / "price.csv"))
    assert (process.returncode, "no table 'prices'" in process.stderr) == (2, True)
    invoke_successfully("predict", run_directory, path, tmp_path / "price.csv", "--query", "")


def test_drafted_job_caches_and_verifies_from_kept_data(tmp_path):
    write_files(tmp_path, DAILY)
    DAILY[["week", "shop", "price"]].drop_duplicates().assign(year=2023).to_parquet(
        tmp_path / "prices", partition_cols=["year"]
    )
    with contextlib.chdir(tmp_path):
        invoke_successfully("init", "sales.csv", "prices", *FLAGS, "--keep-data", "--name", "job")
    (job,) = tmp_path.glob("*.toml")
    job.write_text(job.read_text() + '[columns.day]\ndate_order = "day-first"\n')
    for _ in range(2):
        invoke_successfully("run", job)
    (first,) = (tmp_path / "reports" / "job").glob("2*")
    assert "results match" in invoke_successfully("verify", first, "--recompute")
    write_files(tmp_path, DAILY[:-10])
    invoke_successfully("run", job)
    assert read_results(first.with_name("latest"))["data"]["rows_used"] == len(WEEKLY) - 2


def test_bad_query_exits_2(run_directory):
    process = invoke_cli(
        "run",
        run_directory.parent / "sales.csv",
        "--query",
        "from sale",
        "--target",
        "revenue",
        "--out",
        run_directory.parent / "bad",
    )
    assert (process.returncode, "Did you mean 'sales'?" in process.stderr) == (2, True)
