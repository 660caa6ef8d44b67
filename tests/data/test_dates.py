from datetime import date

import pytest

from data.sources.support import column
from leastwise.errors import InputError

DAY = (date(2024, 3, 25) - date(1970, 1, 1)).days
DATE_FORMATS = [
    *(
        "2024-03-25",
        "2024/3/25",
        "2024.03.25",
        "2024年3月25日",
        "２０２４-０３-２５",
        "25/03/2024",
        "3/25/2024",
        "25-03-24",
    ),
    *("25.03.2024", "25. 3. 2024", "25 Mar 2024", "25-MAR-24", "25Mar2024", "25th March 2024", "March 25, 2024"),
    *("Mon, 25 Mar 2024", "Monday, March 25th, 2024", "25. März 2024", "25 de marzo de 2024", "2024-Mar-25"),
]
NOON_FORMATS = [
    *("2024-03-25 12:00", "2024-03-25T12:00:00.000Z", "2024-03-25T14:30:00+02:30", "2024-03-25 07:00:00 -0500"),
    *("3/25/2024 12:00 PM", "25.03.2024 12:00:00", "20240325T120000", "2024-03-25 12:00:00 UTC"),
]


@pytest.mark.parametrize("text", DATE_FORMATS)
def test_date_formats_parse(read, text):
    result = read(column(text, ""))
    assert (result.table.columns["v"].kind, result.numbers("v")) == ("date", [DAY, None])
    assert result.labels("v") == ["2024-03-25", None]


@pytest.mark.parametrize("text", NOON_FORMATS)
def test_times_are_fractions_of_a_day(read, text):
    result = read(column(text))
    assert (result.numbers("v"), result.labels("v")) == ([DAY + 0.5], ["2024-03-25 12:00:00"])


@pytest.mark.parametrize("text", ["2024-03", "Mar 2024", "03/2024", "2024年3月"])
def test_month_formats_parse_to_first_day(read, text):
    assert read(column(text)).numbers("v") == [DAY - 24]


def test_compact_dates_and_serial_numbers(read):
    assert read(column(*range(20240325, 20240331))).values["v"] == list(range(DAY, DAY + 6))
    assert read(column(*range(20240329, 20240335))).table.columns["v"].kind == "number"
    assert read(column(45376, DAY * 86_400), columns={"v": {"type": "date"}}).numbers("v") == [DAY, DAY]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Order date", DAY),
        ("shipDate", DAY),
        ("Week ending", DAY),
        ("per_week", 45376),
        ("pay_to_date", 45376),
        ("v", 45376),
    ],
)
def test_serial_date_inference_uses_column_name(read, name, expected):
    assert read(column(45376, 45377, name=name)).numbers(name) == [expected, expected + 1]


def test_quarters_are_labels_unless_time_column(read):
    text = column("2024-Q1", "2024-Q2", "2024-Q1")
    assert read(text).table.columns["v"].kind == "category"
    assert read(text, time="v").labels("v") == ["2024-01-01", "2024-04-01", "2024-01-01"]


@pytest.mark.parametrize(
    "cells", [("1.2.10", "1.3.11"), ("2019-20", "2020-21"), ("12:30", "13:45"), ("5 cats 12",) * 2]
)
def test_date_like_text_stays_labels(read, cells):
    assert read(column(*cells)).values["v"] == list(cells)


def test_invalid_date_is_reported(read):
    result = read(column("2023-02-28", "2023-02-29", "2024-02-29", "2024-03-01"))
    assert result.labels("v") == ["2023-02-28", None, "2024-02-29", "2024-03-01"]
    assert result.decision("unreadable").examples == ("2023-02-29",)


@pytest.mark.parametrize(("last_cell", "expected"), [("25/03/2024", "2024-02-01"), ("03/25/2024", "2024-01-02")])
def test_date_order_uses_all_blocks(read, small_blocks, last_cell, expected):
    assert read(column(*["01/02/2024"] * 200, last_cell)).labels("v") == [*[expected] * 200, "2024-03-25"]


def test_ambiguous_date_order_raises_only_on_use(read):
    text = column("01/02/2024", "01/03/2024")
    assert read(text).predictors() == ("other",)
    with pytest.raises(InputError, match=r"'v' of data.csv holds dates like '01/02/2024'.*--date-order"):
        read(text).numbers("v")
    assert read(text, date_order="day-first").labels("v") == ["2024-02-01", "2024-03-01"]
    assert read(text, columns={"v": {"date_order": "month-first"}}).labels("v") == ["2024-01-02", "2024-01-03"]


def test_date_order_from_dots_symmetry_or_other_column(read):
    assert read(column("01.02.2024")).labels("v") == ["2024-02-01"]
    assert read(column("01/01/2023", "02/02/2024")).labels("v") == ["2023-01-01", "2024-02-02"]
    assert read("v,w,y\n01/02/2024,01/31/2024,1\n").labels("v") == ["2024-01-02"]


def test_mixed_orders_with_ambiguous_date_raise(read):
    with pytest.raises(InputError, match="holds '25/03/2024' and '03/25/2024'"):
        read(column("25/03/2024", "03/25/2024", "01/02/2024")).numbers("v")


def test_possible_leading_two_digit_year_raises(read):
    with pytest.raises(InputError, match="the year could come first"):
        read(column(*(f"24/03/{day:02}" for day in range(1, 20)))).numbers("v")


def test_iso_weeks_parse(read):
    result = read(column("2020-W01", "2020W53", "2021-W01-3", "2021-W53", "2015-W01"), time="v")
    assert result.labels("v") == ["2019-12-30", "2020-12-28", "2021-01-06", None, "2014-12-29"]
