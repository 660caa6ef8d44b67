"""With mixed conventions there is no majority vote: every cell is parsed correctly, or reading raises an error."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pytest

from data.sources.support import column
from leastwise.errors import InputError

DECIMAL_SETTINGS = [{}, {"columns": {"v": {"type": "number", "decimal": "."}}}, {"decimal": "."}]
DATE_SETTINGS = [{}, {"columns": {"v": {"type": "date", "date_order": "day-first"}}}, {"date_order": "day-first"}]
DAYS = [date(2023, 1, 1) + timedelta(days) for days in range(430)]
YEAR = date.today().year


@pytest.mark.parametrize("settings", DECIMAL_SETTINGS)
@pytest.mark.parametrize("last_cells", [("62,060", "5,25"), ("5,25", "62,060")])
def test_decimal_commas_in_later_block_raise(read, small_blocks, settings, last_cells):
    with pytest.raises(InputError, match=r"holds '10\.5' and '5,25', so '62,060'.* one decimal mark"):
        read(column(*["10.5"] * 400, *last_cells), **settings).numbers("v")


@pytest.mark.parametrize("settings", DECIMAL_SETTINGS[:2])
def test_both_marks_before_three_digits_raise(read, small_blocks, settings):
    text = column(*["10.5"] * 200, "60.643", *["10.5"] * 200, "62,060")
    with pytest.raises(InputError, match="may mix decimal points and decimal commas"):
        read(text, **settings).numbers("v")
    assert read(text, decimal=".").numbers("v")[-1] == 62060


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("v;w\n" + "10.5;1.5\n" * 50 + "62,060;2,5\n", {}),
        ("v;w\n62,060;2,5\n", {"columns": {"v": {"decimal": "."}, "w": {"decimal": "."}}}),
    ],
)
def test_mixed_marks_in_other_column_raise(read, text, settings):
    assert read(text, **settings).numbers("w")[-1] == 2.5
    with pytest.raises(InputError, match="may mix"):
        read(text, **settings).numbers("v")


def test_mark_conflicting_with_reference_raises(read):
    like = read("v;w\n10.5;1.5\n").table.columns
    with pytest.raises(InputError, match="--decimal"):
        read("v;w\n62,060;2,5\n", like=like).numbers("v")


def test_thousands_beyond_training_range_raise(read):
    small, large = (read(column("0.5", maximum)).table.columns for maximum in ("75.871", "75871.5"))
    with pytest.raises(InputError, match="far beyond"):
        read(column("53,200"), like=small).numbers("v")
    assert read(column("53,200"), like=small, decimal=",").numbers("v") == [53.2]
    assert read(column("53,200"), like=large).numbers("v") == [53_200]


def test_mistyped_mark_with_three_decimals_requires_setting(read):
    text = column("0.5", "12.345", "2,5")
    with pytest.raises(InputError, match=r"use --decimal \. if none groups thousands"):
        read(text).numbers("v")
    assert read(text, decimal=".").numbers("v") == [0.5, 12.345, 2.5]


@pytest.mark.parametrize("seed", range(30))
def test_mixed_marks_parse_exactly_or_raise(read, small_blocks, seed):
    rng = np.random.default_rng(seed)
    decimals, start = rng.integers(1, 5), rng.integers(1, 300)
    values = rng.uniform(0, 90, 300).round(decimals).tolist()
    cells = [f"{value:.{decimals}f}" if seed % 2 else str(value) for value in values]
    result = read(
        column(*cells[:start], *(cell.replace(".", ",") for cell in cells[start:])), **DECIMAL_SETTINGS[seed % 4 // 2]
    )
    if decimals in (1, 2) or not result.table.get_selection_error("v", as_labels=False):
        assert result.numbers("v") == values


@pytest.mark.parametrize("settings", DATE_SETTINGS)
def test_month_first_dates_in_later_block_raise(read, small_blocks, settings):
    cells = [f"{day:%d/%m/%Y}" if index < 415 else f"{day:%m/%d/%Y}" for index, day in enumerate(DAYS)]
    with pytest.raises(InputError, match=r"holds '13/01/2023' and '02/20/2024'.* one order"):
        read(column(*cells), **settings).numbers("v")


def test_mixed_orders_parse_without_ambiguous_dates(read):
    result = read(column("25/03/2024", "03/26/2024"))
    assert (result.labels("v"), result.decision("mixed_dates").column) == (["2024-03-25", "2024-03-26"], "v")


@pytest.mark.parametrize("settings", DATE_SETTINGS)
@pytest.mark.parametrize("format_date", [date.isoformat, lambda day: (day - date(1899, 12, 30)).days])
def test_partially_converted_spreadsheet_dates_raise(read, small_blocks, settings, format_date):
    cells = [
        f"{day:%d/%m/%Y}" if day.day > 12 else format_date(date(day.year, day.day, day.month)) for day in DAYS[:365]
    ]
    with pytest.raises(InputError, match="swapped day and month"):
        read(column(*cells), **settings).numbers("v")


def test_alternating_date_formats_parse(read):
    cells = [f"{day:%d/%m/%Y}" if index % 2 else day for index, day in enumerate(DAYS)]
    assert read(column(*cells)).labels("v") == [str(day) for day in DAYS]


@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("date_of_birth", [1945, 1961, 1968]),
        ("DOB", [YEAR - 98, 1950, 1999, 2015]),
        ("hired", [1955, 1966, 1971, 2020]),
        ("due", [1998, YEAR, YEAR + 2, YEAR + 8]),
        ("sold", [1975, 2020]),
    ],
)
def test_two_digit_year_century_inference(read, small_blocks, name, years):
    cells = [f"25/03/{year % 100:02}" for year in years for _ in range(40)]
    result = read(column(*cells, name=name))
    assert result.labels(name)[::40] == [f"{year}-03-25" for year in years]
    assert read(column(cells[0], name=name), like=result.table.columns).labels(name) == [f"{years[0]}-03-25"]


@pytest.mark.parametrize(
    ("name", "years"),
    [("v", [1952, 1957]), ("start", range(YEAR - 98, YEAR - 78)), ("D.O.B.", range(YEAR - 107, YEAR - 82))],
)
def test_ambiguous_century_requires_latest_year(read, name, years):
    text = column(*(f"25/03/{year % 100}" for year in years), name=name)
    with pytest.raises(InputError, match=r"past or in the future.*latest_year"):
        read(text).numbers(name)
    assert read(text, columns={name: {"latest_year": 1999}}).labels(name) == [f"{year}-03-25" for year in years]


@pytest.mark.parametrize(
    "text", ["v,w\n" + '"8,037",1\n' * 50 + '"2,75",1\n' * 9, "v;w\n" + "8.037;1,5\n" * 50 + "2.75;1,5\n" * 9]
)
def test_minority_mark_conflicting_with_file_raises(read, text):
    with pytest.raises(InputError, match="--decimal"):
        read(text).numbers("v")


def make_csv_with_decimal_points(*cells):
    return "v,w\n" + "".join(f'"{cell}",{index}.25\n' for index, cell in enumerate(cells))


@pytest.mark.parametrize(
    "answers", [("1,3", "2", "1,2", "3"), ("1,2,3", "2", "3,1", "1"), ("1;3", "2", "4", "1"), ("1", "2,10", "3", "4")]
)
def test_multiple_choice_lists_are_labels(read, small_blocks, answers):
    result = read(make_csv_with_decimal_points(*answers * 30))
    assert (result.values["v"], result.decision("codes").value) == (list(answers * 30), "lists")
    with pytest.raises(InputError, match="could list several choices"):
        read(make_csv_with_decimal_points(*answers * 30), columns={"v": {"type": "number"}}).numbers("v")


def test_list_versus_decimal_comma_resolution(read):
    text = column("1,3", "2", "1,2", "3")
    with pytest.raises(InputError, match=r"C\(\).*--decimal ,"):
        read(text).numbers("v")
    assert read(text).labels("v") == ["1,3", "2", "1,2", "3"]
    assert read(text, decimal=",").numbers("v") == [1.3, 2, 1.2, 3]
    assert read(column("1,3", "2", "1,2", "3", separator=";")).numbers("v") == [1.3, 2, 1.2, 3]
    assert read("v;w\n" + "1,3;2.4\n2;0.5\n" * 3).values["v"] == ["1,3", "2"] * 3
    assert read(make_csv_with_decimal_points("1,5", "2", "2,5")).numbers("v") == [1.5, 2, 2.5]
    assert read(make_csv_with_decimal_points("1,3", "2,0", "7,25")).numbers("v") == [1.3, 2, 7.25]


def test_typed_numbers_ignore_decimal_convention(read):
    assert read(pa.table({"v": [1.234, 62.06], "w": ["1.5", "2,5"]})).numbers("v") == [1.234, 62.06]


@pytest.mark.parametrize(("mark", "other"), [".,", ",."])
def test_thousands_false_rejects_other_mark(read, mark, other):
    columns = {"v": {"decimal": mark, "thousands": False}}
    assert read(column(f"53{mark}200"), columns=columns).numbers("v") == [53.2]
    with pytest.raises(InputError, match=f'set decimal = "{other}"'):
        read(column(f"53{other}200"), columns=columns).numbers("v")
    assert read(column(f"53{other}200"), columns={"v": {"decimal": mark}}).numbers("v") == [53_200]
