"""report.xlsx: the tables of results.json at full precision, and the report's summary and ledger."""

import io
import re
from dataclasses import replace
from typing import Any

import pyarrow as pa
from markupsafe import Markup

from leastwise.report.contents import WriterContext
from leastwise.report.document import load_macros
from leastwise.report.exports.html_elements import DocumentElement, DocumentTable, Paragraph, TableCell, read_sections
from leastwise.report.exports.worksheet import HEADER_STYLE, WorkbookWriter, fit_row_height, get_cell_style
from leastwise.report.figures.style import BLUE, GRAY
from leastwise.report.tidy import CLASSICAL_COLUMNS, TABLES, build_tidy_table
from leastwise.report.view import View

FIRST_WIDTH, OTHER_WIDTH, TEXT_COLUMNS = 38, 22, 5  # A paragraph spans TEXT_COLUMNS columns.
REPORTED_COLUMNS = ("robust_std_error", "reported_p_value", "reported_errors")


def render_workbook(contents: WriterContext) -> bytes:
    """Return report.xlsx for `contents`. It has every section, whatever `settings.sections` selects."""
    results, settings, file = contents.results, contents.settings, io.BytesIO()
    unabridged = contents
    if settings.sections is not None or settings.edition != "full":
        unabridged = replace(contents, settings=settings.model_copy(update={"sections": None, "edition": "full"}))
    sections, writer = read_sections(unabridged.html), WorkbookWriter(file, truncate=True, in_memory=True)
    writer.workbook.set_properties({"created": View(results, settings).created})
    accent = settings.accent or BLUE

    summary, row = _add_section(writer, "Summary", sections["summary"], accent)
    for name, value in build_tidy_table(results, "fit").to_pylist()[0].items():
        row += 1
        writer.write_cell(summary, row, 0, name)
        writer.write_cell(summary, row, 1, value, **get_cell_style(value))
    for name in TABLES:
        if name != "fit" and (table := build_tidy_table(results, name)):
            _add_table(writer, name.capitalize(), _add_check_text(table, contents) if name == "checks" else table)
    _add_section(writer, "Risk", sections.get("risk", []), accent)
    _add_section(writer, "Ledger", sections.get("data", []), accent)
    writer.workbook.close()
    return file.getvalue()


def _add_check_text(checks: pa.Table, contents: WriterContext) -> pa.Table:
    sentences = load_macros("sentences/checks.html", contents.results, contents.settings)
    for index, column, macro in ((1, "title", sentences.title), (3, "sentence", sentences.finding)):
        texts = [Markup(macro(name)).striptags() for name in contents.results.checks]
        checks = checks.add_column(index, column, [texts])
    return checks


def _reorder_reported_columns(table: pa.Table) -> pa.Table:
    """Move the columns of `table` that the report rests on to the position of the first test, classical or not."""
    names = table.column_names
    if "reported_p_value" not in names:
        return table
    reported = [name for name in REPORTED_COLUMNS if name in names]
    reported += [name for name in names if name.startswith("robust_") and name not in reported]
    start = min(names.index(name) for name in (*reported, *CLASSICAL_COLUMNS) if name in names)
    return table.select([*names[:start], *reported, *(name for name in names[start:] if name not in reported)])


def _add_table(writer: WorkbookWriter, name: str, table: pa.Table) -> None:
    table = _reorder_reported_columns(table)
    sheet = writer.add_tables(name, [table], formatted=True)
    for index, column in enumerate(table.column_names):
        if column in CLASSICAL_COLUMNS and "reported_p_value" in table.column_names:
            writer.write_cell(sheet, 0, index, column, **HEADER_STYLE, align="center", italic=True, font_color=GRAY)
            sheet.write_comment(0, index, "Classical. The report rests on reported_p_value and the robust_ columns.")


def _add_section(writer: WorkbookWriter, name: str, elements: list[DocumentElement], accent: str) -> tuple[Any, int]:
    """Write `elements`, except figures, as the sheet `name`. Return the sheet and its next row index."""
    sheet, row = writer.workbook.add_worksheet(name), 0
    sheet.hide_gridlines(2)
    sheet.set_column(0, 0, FIRST_WIDTH)
    sheet.set_column(1, 12, OTHER_WIDTH)
    sheet.fit_to_pages(1, 0)
    for element in elements:
        if isinstance(element, DocumentTable):
            for cells in element.rows:
                sized_cells = [(cell.text, OTHER_WIDTH if index else FIRST_WIDTH) for index, cell in enumerate(cells)]
                fit_row_height(sheet, row, sized_cells)
                row_style = HEADER_STYLE if cells is element.rows[0] else {"valign": "top"}
                for column, cell in enumerate(cells):
                    value, properties = _get_value_and_style(cell, column)
                    writer.write_cell(sheet, row, column, value, **row_style, **properties)
                row += 1
            row += 1
        elif isinstance(element, Paragraph) and element.kind != "figcaption":
            is_heading, text = element.kind.startswith("h"), element.text
            row += is_heading and row > 0
            is_bold = is_heading or element.kind == "caption" or all("b" in run.tags for run in element.runs)
            style = {"bold": is_bold} | ({"font_size": 13, "font_color": accent} if is_heading else {})
            fit_row_height(sheet, row, [(text, FIRST_WIDTH + OTHER_WIDTH * (TEXT_COLUMNS - 1))], padding=4 * is_heading)
            sheet.merge_range(row, 0, row, TEXT_COLUMNS - 1, "", writer.get_format())
            writer.write_cell(sheet, row, 0, text, **style, text_wrap=True, valign="top")
            row += 1
    return sheet, row


def _get_value_and_style(cell: TableCell, column: int) -> tuple[str | float, dict[str, Any]]:
    """Return the value to write for `cell` at the index `column`, and its format properties."""
    alignment: dict[str, Any] = {"align": "right"} if cell.is_numeric else {"align": "left", "indent": int(column > 0)}
    if cell.value is None:
        return cell.text, {**alignment, "text_wrap": True}
    return cell.value, {**alignment, "num_format": _get_number_format(cell.text)}


def _get_number_format(text: str) -> str:
    """Return the Excel number format that rounds as `text` does."""
    decimals = re.sub(r"\d", "0", match[0]) if (match := re.search(r"\.\d+", text)) else ""
    if "e" in text or (text.startswith("<") and "%" not in text):
        return f"0{decimals}E+00"
    return f"{'#,##' * (',' in text)}0{decimals}{'%' * text.endswith('%')}"
