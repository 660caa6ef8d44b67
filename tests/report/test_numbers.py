from math import inf, nan

import pytest

from leastwise.report import numbers
from leastwise.report.tables import (
    arrange_columns,
    create_numeric_column,
    create_text_column,
    format_listing,
    iter_rows,
)


@pytest.mark.parametrize(
    ("formatter", "values", "expected"),
    [
        (numbers.format_number, [3.14159], "3.14"),
        (numbers.format_number, [-84087.9], "−84,088"),
        (numbers.format_number, [9.996], "10.0"),
        (numbers.format_number, [0.000123456], "0.000123"),
        (numbers.format_number, [8.881e-8], "8.88e−8"),
        (numbers.format_number, [7.4851e300], "7.49e300"),
        (numbers.format_compact, [0.5], "0.5"),
        (numbers.format_compact, [100.0], "100"),
        (numbers.format_to_precision, [39.142441, 2.83], "39.14"),
        (numbers.format_to_precision, [-46206.2, 108000, 2], "−46,206"),
        (numbers.format_to_precision, [2.5, 0.0], "2.5"),
        (numbers.format_cell_value, [2007.0, 0.8], "2007"),
        (numbers.format_fixed, [-0.001], "0.00"),
        (numbers.format_p_value, [0.0], "<0.001"),
        (numbers.format_p_value, [0.0423], "0.042"),
        (numbers.format_percent, [0.0001], "<1%"),
        (numbers.format_percent, [0.9999], ">99%"),
        (numbers.format_percent, [1.0], "100%"),
        (numbers.format_percent, [1e9], ">10,000%"),
        (numbers.format_percent, [-1e9], "<−10,000%"),
        (numbers.format_proportion, [0.99996], ">0.999"),
        (numbers.format_date, [18262.0], "2020-01-01"),
    ],
)
def test_formatter_output(formatter, values, expected):
    assert formatter(*values) == expected


@pytest.mark.parametrize(
    "formatter",
    [
        numbers.format_number,
        numbers.format_compact,
        numbers.format_cell_value,
        numbers.format_fixed,
        numbers.format_count,
        numbers.format_percent,
        numbers.format_proportion,
        numbers.format_p_value,
        numbers.format_date,
        numbers.format_milliseconds,
    ],
)
@pytest.mark.parametrize("value", [nan, inf])
def test_formatter_renders_undefined_value_as_dash(formatter, value):
    assert formatter(value) == "–"


def test_arrange_columns_aligns_decimal_points():
    cells = [
        cell.text + cell.padding
        for (cell,) in iter_rows(arrange_columns([create_numeric_column("a", ["1,234", "5.67", "0.1"])]))
    ]
    assert [len(cell) - len(integer) for cell, integer in zip(cells, ["1,234", "5", "0"], strict=True)] == [3, 3, 3]


def test_arrange_columns_fills_page_in_proportion_to_content():
    term, short, long = arrange_columns(
        [
            create_text_column("Term", ["x"]),
            None,
            create_numeric_column("a", ["1"]),
            create_numeric_column("b", ["−1,234,567.8"]),
        ]
    )
    assert term.width + short.width + long.width == pytest.approx(100)
    assert long.width > short.width


def test_listing_right_aligns_numbers():
    assert format_listing([create_numeric_column("b", ["1", "100"]), create_text_column("Term", ["x", "y"])]) == [
        "  b  Term",
        "  1  x",
        "100  y",
    ]
