"""Finding the table: among sheets, between a preamble and notes, and under a name that resembles a file signature."""

import bz2

import openpyxl
import pytest

from data.sources.support import CSV, LINES, VALUES, X, Y

ROWS = [["x", "group", "y"], *map(list, zip(*VALUES.values(), strict=True))]
LONG_ROWS = [ROWS[0], *ROWS[1:] * 6]
DESCRIPTIONS = {
    "variables down": [["Variable", "Label", "Decimals"], ["y", "Yield", 0], ["x", "Dose", 2], ["group", "Site", 0]],
    "numbered": [["No.", "Name", "Min", "Max"], [1, "x", 1.5, 7], [2, "group", None, None], [3, "y", 10, 71]],
    "no header": [["y", "Yield", 6], ["x", "Dose", 6], ["group", "Site", 6]],
    "variables across": [ROWS[0], ["Dose", "Site", "Yield"], ["mg", "text", "kg"], [2, 0, 0]],
    "codes under names": [["y", "Yield"], *([code, f"class {code}"] for code in range(30)), ["x", "Dose"], ["group"]],
    "statistics": [[None, "x", "y"], ["mean", 4, 36.8], ["sd", 2.1, 21.7], ["n", 6, 6]],
    "pivot": [["group", "y"], ["north", 87], ["south", 134]],
    "template": [ROWS[0]],
}
PREAMBLE = ["Easting (m):\t412.500", "Northing (m):\t88.250", "Probe:\tQX-4", "", "Tilt: 5 deg. "]
NOTES = [
    *("x: Dose (mg)", "y: Yield, in kg", "Values are provisional; gaps are not filled", "Datum:\t12"),
    *(f"Remark {index} on the readings" for index in range(12)),
    *("", "", "River survey, 2020-2024"),
]


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("settings", [{"target": "y"}, {"formula": "y ~ x"}])
@pytest.mark.parametrize("layout", DESCRIPTIONS)
def test_data_sheet_selected_over_its_description(read, tmp_path, layout, settings):
    path = write_workbook(tmp_path / "a.xlsx", about=DESCRIPTIONS[layout], data=LONG_ROWS)
    assert read(source=path, **settings).numbers("y") == Y * 6


def test_first_of_two_data_sheets_selected(read, tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", first=ROWS, second=LONG_ROWS)
    assert read(source=path, target="y").values == VALUES


@pytest.mark.parametrize("gap", [[], [""]])
@pytest.mark.parametrize("separator", [",", ";", "\t", "|", " "])
def test_short_table_between_preamble_and_notes(read, small_blocks, separator, gap):
    text = "\n".join([*PREAMBLE, *(line.replace(",", separator) for line in LINES), *gap, *NOTES])
    result = read(text, target="y")
    assert (result.values, result.decision("note_rows").count) == (VALUES, 17)


def test_short_table_above_notes_in_sheet(read, tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", data=[["Survey"], [], *ROWS, [], *([note or None] for note in NOTES)])
    assert read(source=path, target="y").values == VALUES


@pytest.mark.parametrize("line", ["east,,", "east,BLQ,3", "east,pending,pending", "east,4"])
def test_last_rows_with_few_values_are_no_notes(read, line):
    text = "group,x,y\nnorth,1,2\nsouth,2,5\n" + "west,3,4\n" * 8 + f"{line}\n" * 4
    assert read(text, target="y").table.rows_read == 14


@pytest.mark.parametrize("name", ["BZh", "BZh9", "$FL2", "PAR1", "ARROW1", "PK", "%PDF", "<table_id>", "<stata_dta>"])
def test_first_name_is_no_file_signature(read, name):
    assert read(name + CSV[1:]).numbers(name) == X
    assert read(bz2.compress((name + CSV[1:]).encode())).numbers(name) == X
