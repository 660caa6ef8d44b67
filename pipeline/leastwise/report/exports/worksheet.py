"""Worksheet output: numbers as numbers, with a suitable format, and text that is never a formula."""

import datetime
import decimal
import math
from collections.abc import Iterable, Sequence
from typing import IO, Any

import pyarrow as pa
import xlsxwriter

from leastwise.errors import InputError
from leastwise.report.tables import measure_text

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_576, 16_384, 32_767  # Excel's limits
MAX_DIGITS = 15  # Excel rounds a longer integer.
TRUNCATION_NOTE = "… [cut to fit a cell: results.json has it all]"
MAX_COLUMN_WIDTH, LINE_HEIGHT, MAX_ROW_HEIGHT = 60, 15, 409
HEADER_STYLE = {"bold": True, "bottom": 1, "valign": "bottom"}
DATE_FORMATS = {datetime.datetime: "yyyy-mm-dd hh:mm:ss", datetime.date: "yyyy-mm-dd", datetime.time: "hh:mm:ss"}


class WorkbookWriter:
    """A workbook writer. Text too long for a cell raises `InputError` or, if `truncate`, is cut with a note."""

    def __init__(self, file: IO[bytes], *, truncate: bool = False, **options: bool) -> None:
        self.workbook = xlsxwriter.Workbook(file, options)
        self._truncate = truncate
        self._formats: dict[tuple[Any, ...], Any] = {}

    def get_format(self, **properties: Any) -> Any:
        """Return the cached XlsxWriter format with `properties`."""
        if (key := tuple(properties.items())) not in self._formats:
            self._formats[key] = self.workbook.add_format(properties)
        return self._formats[key]

    def write_cell(self, sheet: Any, row: int, column: int, value: Any, **properties: Any) -> None:
        """Write `value` by its type to the cell at `row` and `column`. None and NaN leave the cell empty."""
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return
        date_format = next((format_ for kind, format_ in DATE_FORMATS.items() if isinstance(value, kind)), None)
        if isinstance(value, bool):
            sheet.write_boolean(row, column, value, self.get_format(**properties))
        elif _is_number(value):
            sheet.write_number(row, column, value, self.get_format(**properties))
        elif date_format and not getattr(value, "tzinfo", None) and getattr(value, "year", 1900) >= 1900:
            sheet.write_datetime(row, column, value, self.get_format(**properties, num_format=date_format))
        elif (text := self._limit_length(str(value))).startswith("<r>"):  # XlsxWriter would parse it as markup.
            sheet.write_rich_string(row, column, text[0], text[1], text[2:], self.get_format(**properties))
        else:
            sheet.write_string(row, column, text, self.get_format(**properties))

    def _limit_length(self, text: str) -> str:
        """Excel counts UTF-16 code units, of which an emoji has two, and XlsxWriter would truncate silently."""
        encoded = text.encode("utf-16-le")
        if (length := len(encoded) // 2) <= MAX_CHARACTERS:
            return text
        if self._truncate:
            return (
                encoded[: 2 * (MAX_CHARACTERS - len(TRUNCATION_NOTE))].decode("utf-16-le", "ignore") + TRUNCATION_NOTE
            )
        raise InputError(f"A cell has {length:,} characters, and Excel holds {MAX_CHARACTERS:,}. Write CSV instead.")

    def add_tables(self, name: str, tables: Iterable[pa.Table], *, formatted: bool) -> Any:
        """Write `tables`, which have the same columns, as the sheet `name`, with a frozen header and an autofilter."""
        sheet, row = self.workbook.add_worksheet(name), 0
        for table in tables:
            if not row:
                widths = self._add_heading(sheet, table)
            for batch in table.to_batches(4096):
                for values in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    row += 1
                    if formatted:
                        fit_row_height(sheet, row, zip(values, widths, strict=True))
                    for column, value in enumerate(values):
                        self.write_cell(sheet, row, column, value, **(get_cell_style(value) if formatted else {}))
            sheet.autofilter(0, 0, row, table.num_columns - 1)
        return sheet

    def _add_heading(self, sheet: Any, table: pa.Table) -> list[int]:
        """Write the header row, and return the column widths."""
        widths = []
        sheet.freeze_panes(1, 1)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        for index, (name, column) in enumerate(zip(table.column_names, table.slice(0, 1000).columns, strict=True)):
            is_number = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
            texts: Sequence[str] = [] if is_number else [str(value) for value in column.to_pylist()]
            widths.append(min(max(13, len(name) + 4, *(measure_text(text) + 4 for text in texts)), MAX_COLUMN_WIDTH))
            sheet.set_column(index, index, widths[-1])
            self.write_cell(sheet, 0, index, name, **HEADER_STYLE, align="center" if is_number else "left")
        return widths


def fit_row_height(sheet: Any, row: int, cells: Iterable[tuple[Any, float]], padding: int = 0) -> None:
    """Set the height of `row` to fit `cells`, which are (value, width) pairs, plus `padding` points.

    No spreadsheet program does so for merged cells, and some do not for any.
    """
    texts = [(text.splitlines(), width) for text, width in cells if isinstance(text, str)]
    heights = (sum(math.ceil(measure_text(line) / (width - 3)) for line in lines) for lines, width in texts)
    sheet.set_row(row, min(LINE_HEIGHT * max([1, *heights]) + padding, MAX_ROW_HEIGHT))


def get_cell_style(value: Any) -> dict[str, Any]:
    """Return the format properties for `value`. A float gets four decimals, or an exponent outside 0.001 to 1e7."""
    if not isinstance(value, float):
        return {"valign": "top", "text_wrap": True} | ({"align": "left", "indent": 1} if isinstance(value, str) else {})
    return {"valign": "top", "num_format": "#,##0.0000" if value == 0 or 1e-3 <= abs(value) < 1e7 else "0.000E+00"}


def _is_number(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int | decimal.Decimal) and abs(value) < 10**MAX_DIGITS
