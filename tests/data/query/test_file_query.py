"""A query over files: cleaning, SQL types, row order and errors. pandas and plain Python are the oracles."""

import gzip
import hashlib
import sqlite3
import sys
import tempfile
from collections import Counter
from contextlib import closing
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from leastwise.data.query import read as query_read
from leastwise.data.query import session
from leastwise.data.read import read_table
from leastwise.errors import InputError, MachineError
from leastwise.settings import Settings

SALES = """\
Sales export
day;shop;units;revenue
13.01.2024;007;3;1.200,50
14.01.2024;012;5;980,25
15.01.2024;007;-999;1.100,00
16.01.2024;012;4;1.010,75
17.01.2024;007;6;1.300,00
22.01.2024;012;2;870,50
Total;;;6.462,00
"""
SHOPS = "shop,region,rent\n012,south,$900.50\n007,north,$1200.25\n"
JOIN = "select day, shop, units, revenue, region, rent from sales join shops using (shop)"


@pytest.fixture
def query(read, tmp_path):
    """Run `sql` on `files`, which maps file names to text or to data frames."""

    def run_query(sql, files=frozendict({"sales.csv": SALES, "shops.csv": SHOPS}), **settings):
        for name, content in files.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                path.write_text(content)
            else:
                content.to_parquet(path) if path.suffix == ".parquet" else content.to_csv(path, index=False)
        return read(source=[tmp_path / name for name in files], query=sql, **settings)

    return run_query


def to_epoch_days(*dates):
    return [(date.fromisoformat(text) - date(1970, 1, 1)).days for text in dates]


def test_files_cleaned_before_join(query):
    assert query(JOIN).values == {
        "day": to_epoch_days(*(f"2024-01-{day}" for day in (13, 14, 15, 16, 17, 22))),
        "shop": ["007", "012"] * 3,
        "units": [3, 5, None, 4, 6, 2],
        "revenue": [1200.5, 980.25, 1100, 1010.75, 1300, 870.5],
        "region": ["north", "south"] * 3,
        "rent": [1200.25, 900.5] * 3,
    }


def test_aggregate_omits_total_row_and_missing_code(query):
    values = query(
        "select sum(units) as units, sum(revenue) as revenue, date_trunc('week', day) as week from sales group by week"
    ).values
    assert values["week"] == to_epoch_days("2024-01-08", "2024-01-15", "2024-01-22")
    assert (values["units"], values["revenue"]) == ([8, 10, 2], [2180.75, 3410.75, 870.5])


def test_ledger_and_hashes_cover_every_file(query):
    files = {"sales.csv": SALES, "notes.csv": "a,b\n1,2\n", "shops.csv": SHOPS}
    result = query(JOIN, files)
    expected = [(name, hashlib.sha256(text.encode()).hexdigest()) for name, text in files.items()]
    assert [(record.name, record.sha256) for record in result.table.inputs] == expected
    ledger = [(entry.source, entry.kind, entry.column) for entry in result.table.decisions]
    assert {
        ("sales.csv", "title_rows", None),
        ("sales.csv", "decimal_comma", "revenue"),
        ("sales.csv", "missing_codes", "units"),
        ("shops.csv", "unit", "rent"),
        ("notes.csv", "query_unused", None),
    } <= set(ledger)
    assert result.decision("total_rows").rows == (7,)
    assert [entry.count for entry in result.decisions("query_table")] == [6, 2]
    assert [entry for entry in ledger if not entry[0]] == [(None, "query_result", None)]


def test_ledger_redacts_cells_of_columns_outside_model(query):
    def list_examples(sql):
        decisions = query(sql).table.redact_records(["revenue"], []).decisions
        return [entry.examples for entry in decisions if entry.column == "units"]

    assert list_examples(JOIN) == list_examples("select revenue from (select * from sales)") == []
    assert list_examples("select revenue / units as revenue from sales") == [("-999",)]


def test_result_not_cleaned_again(query):
    frame = pd.DataFrame({"name": [*"abcdef", "all"], "x": [1, 2, 3, 4, 5, 6, 7], "y": [2, 4, 5, 7, 9, 3, 8]})
    sql = "select if(x = 7, 'Total', name) as name, if(x = 7, 21, x) as a, if(x = 7, 30, y) as b, "
    sql += "if(x = 2, -999, x) as c from t"
    values = query(sql, {"t.csv": frame}).values
    assert (values["a"][-1], values["c"][1]) == (21, -999)


def test_sql_types(query):
    text = "n,x,flag,day,at,zip,name,store_id\n" + "".join(
        f"{7 * i % 5},{i}.5,{'true' if i % 2 else 'false'},2024-01-{i + 10},"
        f"2024-01-20 08:{i + 10}:30,0{i + 1000},a{i},{i % 3 + 1}\n"
        for i in range(12)
    )
    columns = text.partition("\n")[0].split(",")
    sql = (
        "select " + ", ".join(f'typeof("{name}") as t{index}' for index, name in enumerate(columns)) + " from t limit 1"
    )
    dtypes = [labels[0] for labels in query(sql, {"t.csv": text}).values.values()]
    assert dtypes == ["BIGINT", "DOUBLE", "BOOLEAN", "DATE", "TIMESTAMP", "VARCHAR", "VARCHAR", "BIGINT"]


@pytest.mark.parametrize(
    "keys",
    [
        ["1", "2", "3", "9999"],
        ["007", "07", "7", "012"],
        [str(2**53 + offset) for offset in range(4)],
        [str(10**24 + offset) for offset in range(4)],
        ["A1", "B2", "3", "4"],
    ],
)
def test_join_keys_keep_their_text(query, keys):
    facts = pd.DataFrame({"store_id": keys * 6, "y": np.arange(24) ** 2 / 4})
    lookup = pd.DataFrame({"store_id": keys[::-1], "size": [40.5, 30.5, 20.5, 10.5]})
    result = query("select * from facts join lookup using (store_id)", {"facts.csv": facts, "lookup.csv": lookup})
    assert result.labels("store_id") == keys * 6
    assert result.numbers("size") == [10.5, 20.5, 30.5, 40.5] * 6


def test_period_codes_keep_text_and_resolution(query):
    frame = pd.DataFrame({"month": [202310, 202311, 202312, 202401, 202402, 202403], "y": [3.5, 1, 4, 1, 5, 9]})
    result = query("select * from t where month >= 202402", {"t.csv": frame})
    assert result.numbers("month") == to_epoch_days("2024-02-01", "2024-03-01")


def test_declared_levels_and_labels_survive(query, read, tmp_path):
    frame = pd.DataFrame({"grade": [2, 1, 3, 1], "y": [1.5, 2, 4, 3]})
    labels = {"grade": {1: "low", 2: "mid", 3: "high"}}
    pyreadstat.write_sav(frame, tmp_path / "t.sav", column_labels=["Pay grade", "Pay"], variable_value_labels=labels)
    column = read(source=tmp_path / "t.sav", query="select grade, y from t").table.columns["grade"]
    assert (column.label, column.levels) == ("Pay grade", ("low", "mid", "high"))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Kolkata", "America/New_York"])
def test_calendar_parts_are_local(query, suffix, zone):
    times = pd.date_range("2024-10-20", "2024-11-10", freq="h", tz=zone)
    files = {f"t.{suffix}": pd.DataFrame({"seen": times, "y": np.arange(len(times)) % 7})}
    counts = query("select seen::date as day, count(*) as n from t group by day", files).numbers("n")
    assert counts == pd.Series(times.date).value_counts().sort_index().tolist()
    instants = query("select * from t", files).numbers("seen")
    np.testing.assert_allclose(np.diff(instants), 1 / 24, rtol=1e-9)


def test_mixed_zones_use_utc_with_ledger_entry(query):
    text = "seen,y\n2024-01-01 00:30+09:00,1\n2024-01-01 00:30+01:00,2\n2024-01-01 00:30-08:00,4\n"
    result = query("select hour(seen) as h from t", {"t.csv": text})
    assert result.numbers("h") == [15, 23, 8]
    assert result.decisions("query_utc")


def test_interval_result_is_days(query):
    sql = "select day::timestamp - timestamp '2024-01-12 12:00' as gap, units from sales limit 2"
    assert query(sql).numbers("gap") == [0.5, 1.5]


def test_faulty_column_stops_only_where_used(query):
    files = {"t.csv": "day,x,y\n01/02/2024,1,5\n03/02/2024,2,4\n02/05/2024,4,9\n07/01/2024,3,1\n"}
    result = query("select * from t", files)
    assert result.numbers("y") == [5, 4, 9, 1]
    with pytest.raises(InputError, match=r"t\.csv.*--date-order"):
        result.numbers("day")
    for sql in ("select month(day) as m from t", "select max(columns('d.*')) from t", "select a from t as u(a, b, c)"):
        with pytest.raises(InputError, match=r"'day' of t\.csv.*--date-order"):
            query(sql, files)
    assert query("select month(day) as m from t", files, date_order="day-first").numbers("m") == [2, 2, 5, 1]


def test_copied_columns_keep_restrictions(query):
    rng = np.random.default_rng(0)
    laps = [f"{index % 40 + 1}:{index % 40 + 10}" for index in range(400)]
    frame = pd.DataFrame({"lap": laps, "x": rng.normal(size=400)}, pd.Index(rng.integers(9, size=400), name="heat"))
    result = query("select * from t where lap <> '1:10'", {"t.parquet": frame})
    assert result.predictors() == ("x",)
    with pytest.raises(InputError, match="durations or times of day"):
        result.labels("lap")


def test_advice_to_exclude_file_row_is_corrected(query):
    with pytest.raises(InputError, match=r"Row 2 .*t\.csv.*delete the row from the file"):
        query("select * from t", {"t.csv": "x,y\n1,2\n3,4,5\n6,7\n8,1\n2,2\n"})


def test_column_settings_reach_file_or_result(query):
    files = {"t.csv": "promo,units,size\nyes,4,1\nno,7,2\nyes,5,2\nno,6,1\n"}
    columns = {"promo": {"type": "number"}, "units": {"missing": [7]}, "t.size": {"type": "category"}}
    sql = "select (promo = 'yes')::int as promo, coalesce(units, 3) + 3 as units, size || 'L' as pack from t"
    assert query(sql, files, columns=columns).values == {
        "promo": [1, 0, 1, 0],
        "units": [7, 6, 8, 9],
        "pack": ["1L", "2L", "2L", "1L"],
    }
    with pytest.raises(InputError, match=r"'unitz' that is in neither.*Did you mean 'units'"):
        query(sql, files, columns={"unitz": {"type": "number"}})


def test_formats_patterns_and_directories(read, tmp_path):
    (tmp_path / "Price List.csv.gz").write_bytes(gzip.compress(b"year,price\n2023,1.5\n2024,2.5\n"))
    pd.DataFrame({"year": [2023, 2024], "tax": [0.25, 0.5]}).to_excel(
        tmp_path / "tax.xlsx", sheet_name="rates", index=False
    )
    pd.DataFrame({"year": [2023, 2024, 2024], "y": [1.5, 2, 7]}).to_parquet(tmp_path / "sales", partition_cols=["year"])
    sql = 'select y * price + tax as v from Sales join "price list" using (year) join tax using (year)'
    result = read(source=[tmp_path / "sales", tmp_path / "*.*"], query=sql, sheet="rates")
    assert result.numbers("v") == [2.5, 5.5, 18]
    assert result.table.inputs[0].name.startswith("sales/year=2023/")


def test_names_that_differ_by_case_or_hold_quotes(query):
    files = {'it\'s a "t".v2.csv': "y,Y,a b\n1,5,2\n2,7,4\n4,6,9\n"}
    assert query('select "Y (2)" + "a b" as v from "it\'s a ""t"".v2"', files).numbers("v") == [7, 11, 15]


def make_join_files(seed, row_count=6000):
    rng = np.random.default_rng(seed)
    facts = pd.DataFrame({"y": rng.normal(size=row_count).round(4), "k": rng.integers(0, 90, row_count)})
    lookup = pd.DataFrame({"k": rng.integers(0, 80, 120), "x": rng.normal(size=120).round(4)})
    return facts, lookup


@pytest.mark.parametrize("how", ["inner", "left"])
@pytest.mark.parametrize("is_reversed", [False, True])
def test_join_has_row_order_of_its_files(query, how, is_reversed):
    left, right = make_join_files(1)[:: -1 if is_reversed else 1]
    result = query(f"select y, x from a {how} join b using (k)", {"a.parquet": left, "b.parquet": right})
    expected = left.reset_index().merge(right.reset_index(), how, "k").sort_values(["index_x", "index_y"])
    for name in "xy":
        np.testing.assert_array_equal(np.array(result.numbers(name), float), expected[name])


def test_order_by_ties_and_limit_follow_file_order(query):
    facts, _ = make_join_files(2)
    result = query("select y from a order by k desc limit 100 -- last keys", {"a.parquet": facts})
    assert result.numbers("y") == facts.sort_values("k", ascending=False, kind="stable").y[:100].tolist()


ORDERED_QUERIES = [
    "select avg(y) as y, k from a group by k",
    "select k, max(x) as x, count(*) as n from a join b using (k) group by all",
    "select distinct k from a",
    "select distinct on (k) k, y from a",
    "with m as (select k, max(y) as top from a group by k) select * from m join b using (k);",
    "select k from a union select k + 50 from b",
    "select y from a semi join b using (k)",
    "select y, x from a full join b using (k) order by all desc",
    "select k, y from a qualify row_number() over (partition by k order by y) = 1",
    "select max(y) as y, k from a group by rollup (k)",
    "pivot (select *, y > 0 as g from a) on k in (0, 1) using max(y)",
    "with recursive r(n) as (select 1 union select n + 1 from r where n < 9) select y, n from a join r on k = n",
    "select y, i from a, range(2) as r(i)",
    "select count(*) as n from a",
    "from a asof join b using (k)",
]


@pytest.mark.parametrize("sql", ORDERED_QUERIES)
def test_order_independent_of_plan_and_rows_unchanged(query, monkeypatch, sql):
    facts, lookup = make_join_files(3, 3000)
    files = {
        "a.parquet": facts,
        "b.parquet": lookup.drop_duplicates("k", ignore_index=True) if "asof" in sql else lookup,
    }
    actual = query(sql, files).values
    with session.duckdb.connect() as connection:
        connection.register("a", facts).register("b", files["b.parquet"])
        expected = connection.execute(sql).fetchall()
    assert Counter(zip(*actual.values(), strict=True)) == Counter(expected)
    other_plan = {"threads": "2", "disabled_optimizers": "join_order,build_side_probe_side,statistics_propagation"}
    monkeypatch.setattr(session, "CONFIGURATION", {**session.CONFIGURATION, **other_plan})
    assert query(sql, files).values == actual


def test_result_independent_of_block_size(query, request):
    facts, lookup = make_join_files(4, 900)
    arguments = "select k, sum(x * y) as s from a join b using (k) group by k", {"a.csv": facts, "b.csv": lookup}
    expected = query(*arguments).values
    request.getfixturevalue("small_blocks")
    assert query(*arguments).values == expected


def test_large_join_spills_and_removes_its_files(query, monkeypatch, tmp_path):
    (spill_directory := tmp_path / "spill").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(spill_directory))
    monkeypatch.setattr(session, "MEMORY_LIMIT", "24MiB")
    spill_files, normalize = [], query_read._normalize_batch
    monkeypatch.setattr(
        query_read,
        "_normalize_batch",
        lambda batch: spill_files.extend(spill_directory.glob("*/*")) or normalize(batch),
    )
    files = {"a.parquet": pd.DataFrame({"x": np.arange(1000) + 0.5})}
    result = query("select a.x * b.x as y from a, a as b", files)
    assert spill_files and not any(spill_directory.iterdir())
    blocks = result.table.select_columns(["y"], [], result.runner)
    actual = np.concatenate([block.read_rows().numbers["y"] for block in blocks])
    np.testing.assert_array_equal(actual, np.outer(files["a.parquet"].x, files["a.parquet"].x).ravel())


def test_step_beyond_memory_limit_names_fix(query, monkeypatch):
    monkeypatch.setattr(session, "MEMORY_LIMIT", "24MiB")
    with pytest.raises(InputError, match=r"needs over 24MiB.*Select fewer"):
        query("select len(list(i + units)) as n from sales, range(3000000) as r(i)")


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("selec * from sales", "cannot be parsed.*Correct the SQL"),
        ("select * from sales where", "cannot be parsed"),
        ("select * from sale", "no table 'sale'.*Did you mean 'sales'"),
        ("select * from sales.csv", r"no table 'sales\.csv'.*Did you mean 'sales'"),
        ("select revenu from sales", "Did you mean 'revenue'"),
        ("select s.revenu from sales s", "Did you mean 'revenue'"),
        ("select * exclude (revenu) from sales", "Did you mean 'revenue'"),
        ("select units from sales join shops using (shopp)", "Did you mean 'shop'"),
        ("select s.rent from sales s, shops", "Only 'shops' has"),
        ('select units from sales where shop = "007"', "single quotes"),
        ("select shop from sales, shops", "Ambiguous.*Correct the query"),
        ("select avg(region) from shops", r"shops\.region as VARCHAR"),
        ("select region::int from shops", r"Could not convert.*shops\.region as VARCHAR"),
        ("select nofunction(units) from sales", "nofunction"),
        ("select * from sales where units > 100", "no rows. Check its WHERE"),
        ("pivot sales on shop using sum(units)", "PIVOT must list its values"),
        ("select random() from sales", r"random\(\).*Write a constant"),
        ("select uuid() from sales", r"uuid\(\)"),
        ("select * from sales where day < now()", r"now\(\)"),
        ("select * from sales where day < CURRENT_DATE", "current_date.*Write a constant"),
        ("select * from sales where day < current_timestamp", "current_timestamp"),
        ("select age(day::timestamp) from sales", r"age\(\)"),
        ("select * from sales using sample 3", "REPEATABLE"),
    ],
)
def test_bad_query_names_fix(query, sql, message):
    with pytest.raises(InputError, match=message):
        query(sql)


def test_error_late_in_stream_is_input_error(query):
    with pytest.raises(InputError, match=r"The query failed: .*late"):
        query("select if(i = 900000, error('late'), i) as i from range(1000000) as r(i) order by all")


def test_seeded_sample_reproduces(query):
    sql, files = "select * from a using sample reservoir (50 rows) repeatable (1)", {"a.csv": make_join_files(5)[0]}
    assert query(sql, files).values == query(sql, files).values


@pytest.mark.parametrize("other", ["2023/sales.csv", "Sales.tsv"])
def test_duplicate_stem_rejected(query, other):
    with pytest.raises(InputError, match=r"both be the table 'sales'.*Rename one"):
        query("from sales", {"sales.csv": SALES, other: SALES})


def test_database_beside_files_rejected(read, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.execute("create table t (x)")
    (tmp_path / "sales.csv").write_text(SALES)
    with pytest.raises(InputError, match=r"shop\.db is a database"):
        read(source=tmp_path / "*.*", query="from sales")


def test_inapplicable_setting_rejected(query):
    with pytest.raises(InputError, match="'sheet' applies only to"):
        query(JOIN, sheet="2")


def test_dask_and_missing_library_rejected(runner, tmp_path, monkeypatch):
    (tmp_path / "sales.csv").write_text(SALES)
    settings = Settings.parse({"source": tmp_path / "sales.csv", "query": "from sales"})
    with pytest.raises(InputError, match="Run without --scheduler"):
        read_table(None, settings, replace(runner, store=None))
    monkeypatch.setitem(sys.modules, "duckdb", None)
    with pytest.raises(MachineError, match=r"pip install 'leastwise\[sql\]'"):
        read_table(None, settings, runner)
