"""The numeric fast path changes no result: a file reads as it does under a full scan, whatever later blocks hold."""

import numpy as np
import pytest

from leastwise import InputError
from leastwise.data import numeric_fast_path
from leastwise.data.sources import parts

ROW_COUNT = 800
CELLS = [
    *("", " ", "NA", "nan", "inf", "-Infinity", "1e999", "n/a", "12%", "$5.20", "<0.1", "007", "5.", "+.5", " 2.5 "),
    *('"3,25"', '"1,234"', '"1.234,5"', "1.234", '"4.5"', "20240105", "2024-01-05", "true", "word", "-999", "0x1F"),
]
LINES = ["", ",,,", "a,b,g,y", "1.5,2.5", "1.5,2.5,u,3.5,4.5", '1.5,2.5,"two\nlines",3.5', "Total,1.5,,2.5"]


@pytest.fixture(autouse=True)
def use_ten_blocks(monkeypatch):
    monkeypatch.setattr(parts, "TEXT_BYTES", 2000)


def make_rows(random, decimals=2):
    numbers = random.normal(50, 20, (ROW_COUNT, 3)).round(decimals)
    return [[f"{a}", f"{b}", random.choice(["u", "v"]), f"{y}"] for a, b, y in numbers]


def make_csv(rows):
    return "\n".join(["a,b,g,y", *map(",".join, rows), ""])


def read_outcome(read, content, **settings):
    try:
        result = read(content, **settings)
        return result.table.decisions, result.table.columns, result.left_out, result.values, result.labels("a")
    except InputError as error:
        return str(error)


def get_float_columns(result):
    return [block.float_columns for block in result.table.raw_blocks]


@pytest.mark.parametrize("seed", range(100))
def test_fast_path_matches_full_scan_with_late_anomalies(read, monkeypatch, seed):
    random = np.random.default_rng(seed)
    rows = make_rows(random, random.integers(1, 5))
    for _ in range(random.integers(1, 3)):
        start, column, cell = random.integers(15, ROW_COUNT), random.choice([0, 1, 3]), random.choice(CELLS)
        for row in rows[start : start + random.choice([1, 12, ROW_COUNT])]:
            row[column] = cell
    if random.random() < 0.4:
        rows.insert(random.integers(15, ROW_COUNT), [random.choice(LINES)])
    settings = [{}, {}, {"decimal": ","}, {"columns": {"a": {"missing": ["-999"]}}}][seed % 4]
    actual = read_outcome(read, make_csv(rows), **settings)
    monkeypatch.setattr(numeric_fast_path, "_select_float_columns", lambda first: frozenset())
    assert actual == read_outcome(read, make_csv(rows), **settings)


def test_fast_path_used_after_first_block(read):
    rows = make_rows(np.random.default_rng(0))
    rows[200][1] = ""
    first, *later = get_float_columns(read(make_csv(rows)))
    assert not first and later and all(columns == {0, 1, 3} for columns in later)


def test_fast_path_dropped_for_column_with_words(read):
    rows = make_rows(np.random.default_rng(0))
    rows[60][1] = "NA"
    assert get_float_columns(read(make_csv(rows)))[-1] == {0, 3}


def test_fast_path_with_reordered_file_columns(read, tmp_path):
    rows = make_rows(np.random.default_rng(0))
    (tmp_path / "part-1.csv").write_text(make_csv(rows[:400]))
    (tmp_path / "part-2.csv").write_text(make_csv(row[::-1] for row in rows[400:]).replace("a,b,g,y", "y,g,b,a"))
    result = read(source=tmp_path / "part-*.csv")
    assert get_float_columns(result)[-1] == {0, 1, 3}
    assert result.numbers("a") == [float(row[0]) for row in rows]
