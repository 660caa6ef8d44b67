"""Table columns, and their widths. Computing widths here avoids a slow automatic layout in the PDF."""

import html
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from operator import attrgetter
from typing import Any

from jinja2 import Environment, pass_environment

# Widths are in digits.
PAGE_WIDTH, CELL_PADDING, TEXT_WIDTH = 114, 2, 22
MAX_SHORT_ROWS, MAX_SHORT_CHARACTERS = 8, 249
FIGURE_SPACE, POINT_SPACE = "\u2007", "\u00a0"  # as wide as a digit, and about as wide as a decimal point
TAG = re.compile(r"<[^>]*>")


@dataclass(frozen=True)
class TableColumn:
    """A column of formatted `cells`."""

    heading: str
    cells: Sequence[str]
    numeric: bool = False
    width: float = 1  # a relative weight before `arrange_columns`, and a percentage of the table after it
    padding: Sequence[str] = ()  # the space after each number that aligns the decimal points

    @property
    def is_short(self) -> bool:
        """Whether a table with this first column is kept on one page."""
        return len(self.cells) <= MAX_SHORT_ROWS and sum(len(str(cell)) for cell in self.cells) <= MAX_SHORT_CHARACTERS


@dataclass(frozen=True)
class TableCell:
    """A formatted cell, with the `padding` that aligns its decimal point."""

    text: str
    numeric: bool
    padding: str

    @property
    def value(self) -> float | None:
        """The unrounded value, if `text` is a `FormattedNumber`."""
        return getattr(self.text, "value", None)

    @property
    def padding_digits(self) -> str:
        """The width of `padding`, in the CSS unit ch."""
        return f"{len(self.padding) - 0.55 * (POINT_SPACE in self.padding):g}"

    @property
    def ascii_text(self) -> str:
        """The text with an ASCII minus, which spreadsheets can parse."""
        return self.text.replace("−", "-")


def create_text_column(heading: str, cells: Iterable[str], weight: float = 1) -> TableColumn:
    """Return a text column of relative width `weight`. A `weight` of 0 fits the column to its `cells`."""
    return TableColumn(heading, list(cells), width=weight)


def create_numeric_column(heading: str, cells: Iterable[str]) -> TableColumn:
    """Return a numeric column that is fitted to its `cells`."""
    return TableColumn(heading, list(cells), numeric=True, width=0)


@pass_environment
def format_rows(
    env: Environment, rows: Iterable[Any], formatter: str | Callable[..., str], *attributes: str, **options: Any
) -> list[str]:
    """Apply `formatter`, a filter name or a callable, to each of `rows` or to its `attributes`."""
    function: Callable[..., str] = env.filters[formatter] if isinstance(formatter, str) else formatter
    getters = [attrgetter(name) for name in attributes]
    return [function(*([get(row) for get in getters] or [row]), **options) for row in rows]


def look_up_keys(keys: Iterable[str], records: Mapping[str, Any]) -> list[Any]:
    """Return the values of `keys` in `records`."""
    return [records[key] for key in keys]


def arrange_columns(columns: Iterable[TableColumn | None]) -> list[TableColumn]:
    """Return the truthy `columns` with their widths. As space requires, headings wrap and then alignment is dropped."""
    unpadded = [column for column in columns if column]
    padded = [replace(column, padding=_compute_padding(column)) for column in unpadded]
    weights = [column.width for column in unpadded]
    if weights[0] and not all(weights):  # Long names in the first column get more of the page.
        weights[0] *= min(max([1, *(measure_text(_strip_markup(cell)) / TEXT_WIDTH for cell in padded[0].cells)]), 2.2)
    for layout, wrap_heading in ((padded, False), (padded, True), (unpadded, True)):
        minima = [0 if column.width else _measure_column(column, wrap_heading) for column in layout]
        if sum(minima) <= PAGE_WIDTH - TEXT_WIDTH * min(sum(weights), 1.5):
            break
    spare = max(PAGE_WIDTH - sum(minima), 0.6 * TEXT_WIDTH)
    flexible = min(spare, 1.7 * TEXT_WIDTH * sum(weights)) if any(minima) else spare
    extra = (PAGE_WIDTH - flexible - sum(minima)) / (weights.count(0) or 1)
    pairs = zip(minima, weights, strict=True)
    widths = [minimum + extra if minimum else weight * flexible / sum(weights) for minimum, weight in pairs]
    return [replace(column, width=100 * width / PAGE_WIDTH) for column, width in zip(layout, widths, strict=True)]


def _compute_padding(column: TableColumn) -> list[str]:
    decimals = [None if "e" in text else len(text.partition(".")[2]) for text in column.cells if column.numeric]
    max_decimals = max(filter(None, decimals), default=0)
    return [
        "" if count is None or not max_decimals else POINT_SPACE * (not count) + FIGURE_SPACE * (max_decimals - count)
        for count in decimals
    ]


def _build_cells(column: TableColumn) -> list[TableCell]:
    pairs = zip_longest(column.cells, column.padding, fillvalue="")
    return [TableCell(text, column.numeric, padding) for text, padding in pairs]


def format_listing(columns: Iterable[TableColumn | None]) -> list[str]:
    """Return `columns` as fixed-width lines, the heading first. All but the last column are right-aligned."""
    *aligned, last = ([column.heading, *column.cells] for column in columns if column)
    widths = [max(map(measure_text, cells)) for cells in aligned]
    pairs = zip(aligned, widths, strict=True)
    padded = ([" " * (width - measure_text(cell)) + cell for cell in cells] for cells, width in pairs)
    return ["  ".join(cells) for cells in zip(*padded, last, strict=True)]


def format_plain_table(columns: Iterable[TableColumn]) -> list[str]:
    """Return `columns` as lines of plain text, the heading first, with numbers aligned right and text aligned left."""

    def align_cells(column: TableColumn) -> list[str]:
        cells = [_strip_markup(cell) for cell in (column.heading, *column.cells)]
        gaps = [" " * (max(map(measure_text, cells)) - measure_text(cell)) for cell in cells]
        return [gap + cell if column.numeric else cell + gap for gap, cell in zip(gaps, cells, strict=True)]

    return ["  ".join(cells).rstrip() for cells in zip(*map(align_cells, columns), strict=True)]


def _measure_column(column: TableColumn, wrap_heading: bool) -> float:
    heading = column.heading
    heading_width = min(max(map(measure_text, heading.split())), 10) if wrap_heading else 0.88 * measure_text(heading)
    number_widths = (len(cell.text) + len(cell.padding) for cell in _build_cells(column))
    cell_widths = number_widths if column.numeric else (1 + measure_text(_strip_markup(cell)) for cell in column.cells)
    return CELL_PADDING + max([(1 if column.numeric else 3) + heading_width, *cell_widths])


def _strip_markup(cell: str) -> str:
    return html.unescape(TAG.sub("", cell))


def measure_text(text: str) -> int:
    """Return the width of `text` in characters. East Asian wide characters count twice."""
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def iter_rows(columns: Sequence[TableColumn]) -> Iterable[tuple[TableCell, ...]]:
    """Return the cells of `columns`, row by row."""
    return zip(*map(_build_cells, columns), strict=True)
