import csv
import io

import pyarrow as pa
import pytest

from leastwise.report.csv import write_csv


def round_trip_csv(*tables):
    file = io.BytesIO()
    write_csv(map(pa.table, tables), file)
    return list(csv.reader(io.StringIO(file.getvalue().decode(), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "-1+2", " =1", "\t=1", "＝1", "\u200b=1"])
def test_write_csv_escapes_formula_prefix(text):
    cells = pa.array([text])
    assert round_trip_csv({text: cells, "coded": cells.dictionary_encode()}) == [
        [f"'{text}", "coded"],
        [f"'{text}"] * 2,
    ]


def test_write_csv_escapes_formula_after_semicolon():
    assert round_trip_csv({"note": ["a;=1+1"]})[1] == ["a;'=1+1"]


@pytest.mark.parametrize("text", ["-1.5", "+3", "-1e-5", "-1.234,5", "-$4", "-5%", "-inf", "a-b", 'say "hi",\nthen go'])
def test_write_csv_preserves_numbers_and_plain_text(text):
    assert round_trip_csv({"v": [text]})[1] == [text]


def test_write_csv_writes_one_header_at_full_precision():
    rows = round_trip_csv({"v": [-0.1 - 0.2, float("nan")], "n": [-1, None]}, {"v": ["?"], "n": [2]})
    assert rows == [["v", "n"], ["-0.30000000000000004", "-1"], ["", ""], ["?", "2"]]
