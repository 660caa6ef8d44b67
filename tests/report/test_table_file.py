import io
from datetime import datetime, time

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from leastwise import InputError
from leastwise.report.exports.table_file import write_table
from leastwise.report.exports.worksheet import TRUNCATION_NOTE, WorkbookWriter


def test_write_table_keeps_numerically_equal_codes_as_text():
    file = io.BytesIO()
    write_table([pa.table({"code": ["1.1", "1.10", "1.1"], "price": ["1.10", "2.25", "1.10"]})], file, ".parquet")
    assert pyarrow.parquet.read_table(file).to_pydict() == {"code": ["1.1", "1.10", "1.1"], "price": [1.1, 2.25, 1.1]}


def test_write_table_keeps_codes_as_text_across_blocks():
    file, blocks = io.BytesIO(), ({"code": ["1.1", "1.2"], "x": ["5.0", "3"]}, {"code": ["1.10"], "x": ["2.25"]})
    write_table(map(pa.table, blocks), file, ".parquet")
    assert pyarrow.parquet.read_table(file).to_pydict() == {"code": ["1.1", "1.2", "1.10"], "x": [5, 3, 2.25]}


def test_xlsx_writes_nanosecond_times_as_times():
    file, values = io.BytesIO(), (datetime(2024, 3, 1, 12, 30), time(8, 15))
    columns = {"at": pa.array(values[:1], pa.timestamp("ns")), "clock": pa.array(values[1:], pa.time64("ns"))}
    write_table([pa.table(columns)], file, ".xlsx")
    assert [*openpyxl.load_workbook(file).active.values][1] == values


def test_xlsx_counts_cell_length_in_utf16_units():
    text, file = "\N{GRINNING FACE}" * 20_000, io.BytesIO()
    with pytest.raises(InputError, match="40,000 characters"):
        write_table([pa.table({"note": [text]})], io.BytesIO(), ".xlsx")
    writer = WorkbookWriter(file, truncate=True, in_memory=True)
    with writer.workbook:
        writer.write_cell(writer.workbook.add_worksheet(), 0, 0, text)
    assert openpyxl.load_workbook(file).active["A1"].value.endswith(TRUNCATION_NOTE)
