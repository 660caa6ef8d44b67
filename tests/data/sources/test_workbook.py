import re
from datetime import date, datetime
from decimal import Decimal
from io import BytesIO
from zipfile import ZipFile

import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import Table, TableCell, TableRow

from data.sources.support import FILES, VALUES, X, Y
from leastwise.errors import InputError

ROWS = [list(VALUES), *map(list, zip(*VALUES.values(), strict=True))]
NOTES = [["Variable", "Meaning"], ["x", "the dose"], ["y", "the yield"], *[["note", "more words"]] * 20]


@pytest.fixture
def workbook(tmp_path):
    def write(merge=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write


@pytest.mark.parametrize(("engine", "member"), [("openpyxl", "xl/workbook.xml"), ("odf", "content.xml")])
def test_pandas_workbooks(read, tmp_path, engine, member):
    with (tmp_path / "book").open("wb") as file:
        pd.DataFrame(VALUES).to_excel(file, index=False, engine=engine)
    assert member in ZipFile(tmp_path / "book").namelist()
    assert read(source=tmp_path / "book").values == VALUES


@pytest.mark.parametrize(
    ("kind", "mark"), [("xlsx", b"xl/workbook.xml"), ("ods", b"opendocument"), ("xls", b"\xd0\xcf")]
)
def test_libreoffice_workbooks(read, kind, mark):
    assert mark in (FILES / f"trial.{kind}").read_bytes()
    result = read(source=FILES / f"trial.{kind}")
    assert result.numbers("oven") == [180, 180, 220, 220]
    assert result.numbers("shift") == [7.5 / 24, 1, 25.5 / 24, 2.5]
    assert (result.numbers("ratio"), result.numbers("day")) == ([None, 6, 3, 2], [1, 2, 3, 4])
    assert result.decision("missing_markers").examples == ("#DIV/0!",)
    assert (result.decision("title_rows").count, result.decision("title_rows").examples) == (1, ())
    if kind != "xls":
        assert result.numbers("loss pct") == [7, 12.5, 1.234, 100]
        assert result.decision("hidden_rows").rows == (3,)


@pytest.mark.parametrize("name", ["share", "share (%)"])
@pytest.mark.parametrize(
    ("style", "scale"), [("0%", 100), ("0.000 %;[Red]-0.0%", 100), ('0.0"%"', None), (r"0\%", None)]
)
def test_percent_cells_match_csv(read, tmp_path, name, style, scale):
    displayed = ["7", "-12.5", "0.001", "110"]
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", name)
        sheet.write_column(
            "A2", [float(Decimal(value) / (scale or 1)) for value in displayed], book.add_format({"num_format": style})
        )
    text = "\n".join([name, *(value + "%" * bool(scale) for value in displayed)])
    assert read(source=tmp_path / "book.xlsx").values == read(text, features=[name]).values


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_uncalculated_formula_column_unusable(read, tmp_path, engine):
    areas = [f"=A{row}*2" for row in range(2, 8)]
    pd.DataFrame({"x": X, "area": areas, "y": Y}).to_excel(tmp_path / "book.xlsx", index=False, engine=engine)
    result = read(source=tmp_path / "book.xlsx")
    assert (result.numbers("y"), result.decision("uncalculated").count) == (Y, 6)
    with pytest.raises(InputError, match=r"'area' .* formulas with no stored result"):
        result.numbers("area")


def test_uncalculated_total_keeps_column_usable(read, workbook):
    result = read(source=workbook(data=[*ROWS, ["=SUM(A2:A7)", "Total", "=SUM(C2:C7)"]]))
    assert result.numbers("y")[:6] == Y


def test_cached_zero_formula_result_kept(read, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["x", "y"])
        for row, value in enumerate([0, 2, 4], 1):
            sheet.write(row, 0, row)
            sheet.write_formula(row, 1, "=A1", None, value)
    assert read(source=tmp_path / "book.xlsx").numbers("y") == [0, 2, 4]


def test_cells_without_addresses_and_prefixed_tags(read, tmp_path):
    book = openpyxl.Workbook()
    for row in [["x", "pct"], [1, 0.25], [2, 0.5]]:
        book.active.append(row)
        book.active.cell(book.active.max_row, 2).number_format = "0%"
    book.save(tmp_path / "book.xlsx")

    def strip_addresses(xml):
        return re.sub(rb"<(/?)", rb"<\1x:", re.sub(rb' r="\w+"', b"", xml)).replace(b"xmlns=", b"xmlns:x=")

    assert read(rewrite_sheets(tmp_path / "book.xlsx", strip_addresses)).values == {"x": [1, 2], "pct": [25, 50]}


def rewrite_sheets(path, change):
    with ZipFile(path) as old, ZipFile(buffer := BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if "worksheets/" in name else old.read(name))
    return buffer.getvalue()


def test_xlsb_workbook(read):
    assert "xl/workbook.bin" in ZipFile(FILES / "plain.xlsb").namelist()
    assert read(source=FILES / "plain.xlsb").values == {"x": [1.5, 4], "site": ["north", "south"]}


def test_title_units_blank_and_total_rows(read, workbook):
    rows = [[], ["Yields"], [], ROWS[0], ["kg", None, "t"], *ROWS[1:4], [], *ROWS[4:], [sum(X), "Total", sum(Y)]]
    result = read(source=workbook(data=[[None, *row] for row in rows]))
    assert result.values == VALUES
    assert result.left_out == {"units": [1], "blank": [5], "total": [9]}


def test_sheet_with_target_selected(read, workbook):
    result = read(source=workbook(empty=[], notes=NOTES, data=ROWS), target="y")
    assert result.values == VALUES
    assert (result.decision("sheet").value, result.decision("sheet").examples) == ("data", ("empty", "notes"))


@pytest.mark.parametrize("sheet", ["Second", 2])
def test_sheet_setting(read, workbook, sheet):
    assert read(source=workbook(first=ROWS[:3], second=ROWS), sheet=sheet, target="y").values == VALUES


def test_invalid_sheet_messages(read, workbook):
    with pytest.raises(InputError, match=r"no sheet 'dat'. Did you mean 'data'"):
        read(source=workbook(data=ROWS), sheet="dat")
    with pytest.raises(InputError, match="is empty"):
        read(source=workbook(data=[]))
    with pytest.raises(InputError, match="no rows"):
        read(source=workbook(data=ROWS[:1]))


@pytest.mark.parametrize("corner", ["CU1000000", "XFD1048576"])
@pytest.mark.parametrize("declared", [None, b"A1:B2"])
def test_sparse_xlsx_extent_rejected(read, tmp_path, corner, declared):
    book = openpyxl.Workbook()
    book.active["A1"], book.active[corner] = "y", 1
    book.save(tmp_path / "book.xlsx")
    data = rewrite_sheets(tmp_path / "book.xlsx", lambda xml: re.sub(rb"A1:\w+", declared or rb"\g<0>", xml))
    with pytest.raises(InputError, match=f"reaches to cell {corner}"):
        read(data)


def test_sparse_ods_extent_rejected(read, tmp_path):
    book, table, near, far = OpenDocumentSpreadsheet(), Table(name="data"), TableRow(), TableRow()
    near.addElement(TableCell(valuetype="float", value=1))
    far.addElement(TableCell(numbercolumnsrepeated=98))
    far.addElement(TableCell(valuetype="float", value=1))
    for row in (near, TableRow(numberrowsrepeated=999_998), far):
        table.addElement(row)
    book.spreadsheet.addElement(table)
    book.save(tmp_path / "book.ods")
    with pytest.raises(InputError, match="reaches to cell CU1000000"):
        read(source=tmp_path / "book.ods")


def test_format_only_cell_ignored_in_extent(read, workbook):
    book = openpyxl.load_workbook(path := workbook(data=ROWS))
    book.active["XFD1048576"].number_format = "0.00"
    book.save(path)
    assert read(source=path).values == VALUES


def test_typed_cells_among_text_keep_values(read, workbook):
    rows = [["amount", "when"], [1.234, date(1970, 1, 2)], ["1.104,5", "1970-01-13"], ["n/a", datetime(1970, 1, 3, 6)]]
    assert read(source=workbook(data=rows)).values == {"amount": [1.234, 1104.5, None], "when": [1, 12, 2.25]}


def test_ambiguous_thousands_text_rejected(read, workbook):
    path = workbook(data=[["staff", "sales"], [3, "80.023"], [5, "102.417"]])
    with pytest.raises(InputError, match="--decimal"):
        read(source=path).numbers("sales")
    assert read(source=path, decimal=",").numbers("sales") == [80023, 102417]


def test_vertical_merge_fills_rows(read, workbook):
    rows = [["site", "y"], ["a", 1], [None, 5], [None, 2], ["b", 4]]
    assert read(source=workbook(data=rows, merge="A2:A4")).labels("site") == ["a", "a", "a", "b"]


def test_horizontal_merge_recorded_in_ledger(read, workbook):
    result = read(source=workbook(data=[["x", "z", "y"], [1, 4, 2], [3, None, 5], [2, 8, 9]], merge="A3:B3"))
    assert (result.numbers("x"), result.numbers("z")) == ([1, 3, 2], [4, None, 8])
    assert (result.decision("merged_cells").value, result.decision("merged_cells").rows) == ("across", (2,))
