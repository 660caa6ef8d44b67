"""Reads one sheet of an Excel or OpenDocument workbook, with each cell as a spreadsheet displays it."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError
from zipfile import ZipFile

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from leastwise.data.sources.arrow import format_value, from_python, pad_decimals
from leastwise.data.sources.files import wrap_read_errors
from leastwise.data.sources.layout import HEAD_ROWS, find_header
from leastwise.data.sources.names import deduplicate_names, fold_words, match_names, shorten_text
from leastwise.data.sources.parts import ColumnMetadata, SourceTable, get_block_length, store_arrays
from leastwise.data.sources.request import ReadRequest
from leastwise.data.sources.sheet_markup import MergedRange, SheetMarkup, read_excel_markup, read_open_document_markup
from leastwise.data.sources.sheet_selection import SheetPreview, select_sheet
from leastwise.data.sources.streams import Stream
from leastwise.errors import InputError, suggest_name
from leastwise.results.reading import MAX_EXAMPLES, Decision

ISO_DURATION = re.compile(r"(-?)PT(\d+)H(\d+)M([\d.]+)S")  # how calamine gives 24 hours or more from ODS
type SheetOpener = Callable[[str], Worksheet]  # by title
UNCALCULATED = (
    "holds formulas with no stored result, as when a program writes a workbook. "
    "Open the file in Excel or LibreOffice, recalculate it and save it."
)


class Worksheet(NamedTuple):
    """The cells of a sheet from calamine, and its markup from the XML."""

    cells: CalamineSheet
    markup: SheetMarkup


def read_workbook(stream: Stream, request: ReadRequest) -> SourceTable:
    """Read one sheet of the workbook in `stream` into `request.store`."""
    data = stream.read_head()
    with wrap_read_errors(stream.name, CalamineError, ExpatError, ParseError, KeyError, ValueError, StopIteration):
        archive = ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
        is_ods = archive is not None and "content.xml" in archive.namelist()
        markups = read_open_document_markup(stream.name, archive) if archive and is_ods else {}
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:

            def open_sheet(title: str) -> Worksheet:
                markup = read_excel_markup(archive, title) if archive and not is_ods else SheetMarkup()
                markup.check_size(f"Sheet {shorten_text(title)!r} of {stream.name}")
                cells = book.get_sheet_by_name(title, load_merged_cells=not is_ods)
                for (top, left), (bottom, right) in () if is_ods else cells.merged_cell_ranges:
                    markup.merged.append(MergedRange(left, range(top, bottom + 1), right - left + 1))
                return Worksheet(cells, markups.get(title, markup))

            sheet = _choose_sheet(stream.name, book, open_sheet, request)
            other_titles = [shorten_text(name) for name in book.sheet_names if name != sheet.cells.name]
    title = shorten_text(sheet.cells.name)
    decisions = [Decision("sheet", value=title, examples=tuple(other_titles[:MAX_EXAMPLES]))] if other_titles else []
    name = f"{stream.name} (sheet {title!r})" if other_titles else stream.name
    return _read_sheet(name, sheet, request, decisions)


def _choose_sheet(name: str, book: CalamineWorkbook, open_sheet: SheetOpener, request: ReadRequest) -> Worksheet:
    """Return the sheet that the settings name, or else the visible one that holds the observations."""
    if requested := request.settings.sheet:
        if titles := match_names(requested, book.sheet_names):
            return open_sheet(titles[0])
        if requested.isdecimal() and 1 <= int(requested) <= len(book.sheet_names):
            return open_sheet(book.sheet_names[int(requested) - 1])
        raise InputError(f"{name} has no sheet {requested!r}. {suggest_name(requested, book.sheet_names)}")
    worksheets = [entry for entry in book.sheets_metadata if entry.typ == SheetTypeEnum.WorkSheet]
    visible = [entry for entry in worksheets if entry.visible == SheetVisibleEnum.Visible]

    def iter_previews() -> Iterator[SheetPreview[Worksheet]]:
        for entry in visible or worksheets:
            sheet = open_sheet(entry.name)
            with suppress(InputError):  # An empty sheet
                yield _preview_sheet(name, sheet, request)

    if (selected := select_sheet(iter_previews(), is_fit=not request.references)) is None:
        raise InputError(f"{name} is empty. Export the data again.")
    return selected


def _preview_sheet(name: str, sheet: Worksheet, request: ReadRequest) -> SheetPreview[Worksheet]:
    cells, header_row = sheet.cells, request.settings.header_row
    count = HEAD_ROWS + max(header_row or 0, cells.start[0] if cells.start else 0)
    rows = [[format_value(cell) for cell in row] for row in cells.to_python(skip_empty_area=False, nrows=count)]
    index, is_complete = None if header_row is None else header_row - 1, not cells.end or cells.end[0] < len(rows)
    header = find_header(name, rows, index, request.required, is_complete=is_complete)
    return SheetPreview(sheet, cells.height * cells.width, rows, header, request.required)


def _read_sheet(name: str, sheet: Worksheet, request: ReadRequest, decisions: Sequence[Decision]) -> SourceTable:
    header, markup = _preview_sheet(name, sheet, request).header, sheet.markup
    rows: list[list[Any]] = sheet.cells.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    rows = rows[: header.end]
    while len(rows) > header.start and all(cell in (None, "") for cell in rows[-1]):
        rows.pop()
    body, names = range(header.start, len(rows)), deduplicate_names(header.names)

    def iter_body_cells(marked: dict[int, list[int]]) -> Iterator[tuple[int, int]]:
        return ((row, column) for column in marked if column < len(names) for row in marked[column] if row in body)

    formulas = list(iter_body_cells(markup.uncalculated))
    for row, column in formulas:
        rows[row][column] = None
    # A formula in a row with no stored number is a total, which takes nothing from its column.
    unusable = {column for row, column in formulas if any(isinstance(cell, int | float | date) for cell in rows[row])}
    unusable |= {i for i in {column for _, column in formulas} if all(rows[row][i] is None for row in body)}
    in_body = (merge for merge in markup.merged if merge.rows[0] in body and merge.column < len(names))
    merged = [(merge, rows[merge.rows[0]][merge.column]) for merge in in_body]
    across = [merge for merge, cell in merged if merge.width > 1 and isinstance(cell, int | float | date)]
    down = [merge for merge, cell in merged if merge.width == 1 and cell not in (None, "")]
    for row, column in iter_body_cells(markup.percents):
        rows[row][column] = _format_percent(rows[row][column])
    for column, span, _ in down:
        for cells in rows[span.start : span.stop]:
            cells[column] = rows[span.start][column]

    kinds, by_column = (request.kinds.get(fold_words(name)) for name in names), zip(*rows[body.start :], strict=True)
    columns = [_convert_column(cells, kind) for kind, cells in zip(kinds, by_column, strict=False)]
    step = get_block_length(len(body), len(names), sum(column.nbytes for column in columns))
    parts = [store_arrays([c.slice(i, step) for c in columns], request.store) for i in range(0, len(body), step)]
    hidden = [*range(max(span.start, body.start), min(span.stop, body.stop)) for span in markup.hidden_rows]
    across_rows = sorted(merge.rows[0] - body.start + 1 for merge in across)
    unusable_names = tuple(names[column] for column in sorted(unusable))
    counted = [
        Decision("merged_cells", count=len(down)),
        Decision("merged_cells", value="across", count=len(across), rows=tuple(across_rows[:MAX_EXAMPLES])),
        Decision("hidden_rows", count=len(hidden), rows=tuple(row - body.start + 1 for row in hidden[:MAX_EXAMPLES])),
        Decision("uncalculated", count=len(formulas), examples=unusable_names[:MAX_EXAMPLES]),
    ]
    decisions = (*decisions, *header.decisions, *(decision for decision in counted if decision.count))
    metadata = dict.fromkeys(unusable_names, ColumnMetadata(unusable=UNCALCULATED))
    return SourceTable(name, header.names, tuple(parts), decisions, header.units_rows, metadata=metadata)


def _format_percent(cell: object) -> object:
    """Format a numeric `cell` of 0.125 as 12.5%, as the sheet displays it and a CSV export has it."""
    return f"{pad_decimals(format(Decimal(repr(cell)).scaleb(2), 'f'))}%" if type(cell) in (int, float) else cell


def _convert_column(cells: Sequence[Any], kind: str | None) -> pa.Array:
    if set(map(type, cells)) <= {int, float, type(None)}:
        return from_python(cells)
    cells = [cell.value if isinstance(cell, CellError) else None if cell == "" else cell for cell in cells]
    return from_python(list(map(_to_duration, cells)) if _has_durations(cells, is_number=kind == "number") else cells)


def _has_durations(cells: Sequence[Any], *, is_number: bool) -> bool:
    """Return whether `cells` are durations. In h:mm, 25:30 reads as 01:30 on day 1 of the epoch, 1:30 as a time."""
    types = set(map(type, cells))
    if str in types and any(type(cell) is str and "PT" in cell and ISO_DURATION.fullmatch(cell) for cell in cells):
        return True
    has_real_dates = any(cell.year not in (1899, 1900, 1904) for cell in cells if isinstance(cell, date))
    has_times = not has_real_dates and bool(types & {time, datetime})
    return has_times and (is_number or bool(types & {date, datetime, timedelta}))


def _to_duration(cell: object) -> object:
    if isinstance(cell, time):
        return datetime.combine(date.min, cell) - datetime.min
    if isinstance(cell, date):
        moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
        # Serial numbers count from 1904, or else from 1900, which Excel treats as a leap year.
        epoch = datetime(1904, 1, 1) if cell.year == 1904 else datetime(1899, 12, 30 + (moment < datetime(1900, 3, 1)))
        return moment - epoch
    if isinstance(cell, str) and (match := ISO_DURATION.fullmatch(cell)):
        sign, hours, minutes, seconds = match.groups()
        return timedelta(hours=int(hours), minutes=int(minutes), seconds=float(seconds)) * (-1 if sign else 1)
    return cell
