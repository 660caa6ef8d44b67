from itertools import product

import pytest

from data.sources.support import CSV, LINES, VALUES, X, Y
from leastwise.errors import InputError

BODY = "\n".join(LINES[1:]) + "\n"
PREAMBLES = {
    "title": "Quarterly yields\n\n",
    "padded title": "Quarterly yields,,\n,,\n",
    "title with commas": "Yields, costs, and staff\n\n",
    "details": "Exported:,2024-01-05\nRows,6\nUser,analyst\n\n",
    "details with no gap": "Exported,2024-01-05,\nVersion,2,\n",
    "comments": "# made by logger 2.1\n# x, y\n",
    "a long preamble": "".join(f"# setting {n}: on\n" for n in range(150)),
    "blank lines": "\n\n",
    "group names": "Inputs,,Outcome\n",
    "repeated group names": "Inputs,Inputs,Outcome\n",
}
MISLEADING_PREAMBLES = {  # Only the name of a column tells these from the table.
    "a preamble longer than the table": "".join(f"Setting {n},{n}\n" for n in range(400)),
    "prose longer than the table": "The y of each plot; weighed dry; see the notes.\n" * 40,
    "a description of the target": "y,Yield in tonnes\n\nFrequency: yearly\n",
    "a look-up box": "x,group,y\n3.0,north,29\n\n",
    "a look-up box on its side": "Look up,x,3.0\nResult,y,29\n\n",
    "a box of summaries": "Statistic,y\nmean,36.8\nmax,71\n\n",
}


@pytest.mark.parametrize(
    ("name", "target"), [*product(PREAMBLES, [None]), *product(PREAMBLES | MISLEADING_PREAMBLES, ["y"])]
)
def test_title_rows_skipped(read, name, target):
    preamble = (PREAMBLES | MISLEADING_PREAMBLES)[name]
    result = read(preamble + CSV, target=target)
    assert (result.values, result.table.rows_read) == (VALUES, 6)
    skipped = sum(decision.count for decision in result.decisions("title_rows"))
    assert skipped == sum(bool(line.strip(",")) for line in preamble.splitlines())


@pytest.mark.parametrize("target", [None, "y"])
@pytest.mark.parametrize(
    "preamble", ["Report,Yields\nYear,2024\nRows,6\nVersion,2\n\n", "Yields\n", "Exported:,today\n"]
)
def test_metadata_above_two_columns_skipped(read, preamble, target):
    rows = "".join(f"{x},{y}\n" for x, y in zip(X, Y, strict=True))
    assert read(f"{preamble}x,y\n{rows}", target=target).values == {"x": X, "y": Y}


@pytest.mark.parametrize("target", [None, "y"])
@pytest.mark.parametrize("units", ["kg,,m/s", "(kg),(name),(000)", "[mm],-,[%]", "tonnes,text,dollars", ",,EUR"])
def test_units_row_excluded(read, units, target):
    result = read(f"{LINES[0]}\n{units}\n{BODY}", target=target)
    assert (result.values, result.left_out, result.table.rows_read) == (VALUES, {"units": [1]}, 7)


def test_first_row_of_missing_values_is_data(read):
    result = read(f"{LINES[0]}\nNA,north,?\n{BODY}")
    assert (result.numbers("y"), result.left_out) == ([None, *Y], {})


def test_group_names_qualify_duplicate_names(read):
    result = read("site,height,,weight,\n,mean,sd,mean,sd\na,1,2,3,4\nb,5,6,7,8\n", target="height mean", header_row=2)
    assert list(result.table.columns) == ["site", "height mean", "height sd", "weight mean", "weight sd"]


def test_numeric_column_names(read):
    assert read("site,2019,2020,2021\na,5,1,9\nb,4,7,2\n").numbers("2020") == [1, 7]
    assert read("410,455,y\n5,1,9\n4,7,2\n", target="y").numbers("455") == [1, 7]


def test_no_header(read):
    result = read(BODY)
    assert result.numbers("column_3") == Y
    assert result.decisions("no_header")
    with pytest.raises(InputError, match="--header-row 1"):
        result.table.find_column("y")


def test_header_row_setting(read):
    assert read("a,b,c\n" + CSV, header_row=2).values == VALUES
    assert read("\n" * 300 + CSV, header_row=301).values == VALUES
    assert read(CSV, header_row=0).numbers("column_1") == [None, *X]
    with pytest.raises(InputError, match="header_row"):
        read(CSV, header_row=50)


def test_names_preserved_and_matched_loosely(read):
    table = read(' Rain (mm) ,class,気温,"floor\narea",Ｙ\n1,2,3,4,5\n6,7,8,9,1\n').table
    assert list(table.columns) == ["Rain (mm)", "class", "気温", "floor area", "Ｙ"]
    assert [table.find_column(name) for name in ("rain (MM)", " class", "Floor_Area", "y")] == [
        "Rain (mm)",
        "class",
        "floor area",
        "Ｙ",
    ]
    with pytest.raises(InputError, match=r"data.csv has no column 'clas'. Did you mean 'class'\?"):
        table.find_column("clas")


def test_names_differing_only_in_case(read):
    table = read("mass,Mass\n1,2\n3,5\n").table
    assert table.find_column("Mass") == "Mass"
    with pytest.raises(InputError, match="could be 'mass' or 'Mass'"):
        table.find_column("MASS")


def test_duplicate_name_rejected_only_on_lookup(read):
    result = read("y,x,y\n1,2,3\n4,5,7\n", target="y")
    assert result.numbers(result.table.find_column("y (2)")) == [3, 7]
    with pytest.raises(InputError, match="duplicate column name, 'y'"):
        result.table.find_column("Y")


@pytest.mark.parametrize("gap", ["", "\n"])
def test_first_repeated_header_selected(read, gap):
    assert read("\n".join(LINES[:3]) + "\n" + gap + CSV, target="y").numbers("y") == [*Y[:2], *Y]


def test_stacked_tables_of_similar_size_rejected(read):
    with pytest.raises(InputError, match=r"second table|another order"):
        read(f"{CSV}\ndose,site,y\n{BODY}9,east,80\n", target="y")


@pytest.mark.parametrize(
    ("text", "row"), [("x,group,y\n3.0,north,29\n" + CSV, 1), (CSV + "x,group,y\n3.0,north,29\n", 8)]
)
def test_lookup_box_without_gap_rejected(read, text, row):
    with pytest.raises(InputError, match=f"--exclude '{row}: look-up box'"):
        read(text, target="y")
    for settings in ({"keep_totals": True}, {"exclude": [f"{row}: look-up box"]}):
        assert read(text, target="y", **settings).table.rows_read == 8
