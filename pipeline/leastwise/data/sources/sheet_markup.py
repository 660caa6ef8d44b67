"""Reads from a workbook's XML what calamine does not give: formats, hidden rows, bare formulas and true extents."""

import posixpath
import re
import struct
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from typing import NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

from leastwise.errors import InputError

MAX_CELLS = 100_000_000
UNCHECKED_CELLS = 2_000_000  # A larger sheet must have a value in at least one cell of every MAX_SPARSITY.
MAX_SPARSITY = 20
BUILT_IN_PERCENTS = {"9", "10"}
LITERALS = re.compile(r'"[^"]*"|[\\_*].')  # of a number format. A % among them does not scale the number.


class MergedRange(NamedTuple):
    """A cell that spans several rows or columns. Its value is in the first of each."""

    column: int
    rows: range
    width: int


@dataclass
class SheetMarkup:
    """The formats, hidden rows, merged ranges and extent of one sheet. Rows and columns are indexed from 0."""

    percents: defaultdict[int, list[int]] = field(default_factory=lambda: defaultdict(list))  # rows, by column
    uncalculated: defaultdict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    hidden_rows: list[range] = field(default_factory=list)
    merged: list[MergedRange] = field(default_factory=list)
    height: int = 0  # to the farthest values
    width: int = 0
    filled: int = 0  # cells

    def check_size(self, name: str) -> None:
        """Raise InputError if the sheet `name` is too large or sparse: calamine allocates its full grid."""
        if self.height * self.width > min(max(UNCHECKED_CELLS, MAX_SPARSITY * self.filled), MAX_CELLS):
            raise InputError(
                f"{name} reaches to cell {_format_column(self.width)}{self.height}, which makes "
                f"{self.height * self.width:,} cells: too many, or nearly all empty. Delete the rows and columns "
                "outside the table, save the table as CSV, or name another sheet with --sheet."
            )


def read_excel_markup(archive: ZipFile, sheet: str) -> SheetMarkup:
    """Read the markup of `sheet` from an XLSX `archive`, or only the extent from an XLSB one."""
    parts = {posixpath.basename(name).lower(): name for name in archive.namelist()}
    if "workbook.xml" not in parts:
        return _read_xlsb_extent(archive)
    book = ElementTree.fromstring(archive.read(parts["workbook.xml"]))
    entries = (entry for entry in book.iterfind("{*}sheets/{*}sheet") if entry.get("name") == sheet)
    link = next(value for entry in entries for key, value in entry.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read(parts["workbook.xml.rels"]))
    target = next(entry.attrib["Target"] for entry in links if entry.get("Id") == link)
    xml = archive.read(parts[posixpath.basename(target).lower()])
    percents = _find_percent_styles(archive.read(parts["styles.xml"])) if "styles.xml" in parts else set()
    if not percents and b"f>" not in xml and b"hidden=" not in xml and _is_compact(xml):  # "f>" closes a formula.
        return SheetMarkup()
    awaits_calculation = any(calc.get("fullCalcOnLoad") in ("1", "true") for calc in book.iterfind("{*}calcPr"))
    return _scan_excel(xml, percents, awaits_calculation=awaits_calculation)


def _is_compact(xml: bytes) -> bool:
    """Return whether the cell addresses in `xml` span no more cells than its length could hold."""
    last = re.match(rb'.* r="[A-Z]+(\d+)"', xml, re.DOTALL)
    width = max((_parse_column(name.decode()) for name in set(re.findall(rb' r="([A-Z]+)', xml))), default=0) + 1
    return last is not None and int(last[1]) * width <= min(max(UNCHECKED_CELLS, len(xml) // 20), MAX_CELLS)


def _find_percent_styles(xml: bytes) -> set[str]:
    styles = ElementTree.fromstring(xml)
    codes = {node.get("numFmtId"): node.get("formatCode", "") for node in styles.iterfind("{*}numFmts/{*}numFmt")}
    percents = BUILT_IN_PERCENTS | {number for number, code in codes.items() if "%" in LITERALS.sub("", code)}
    return {str(i) for i, node in enumerate(styles.iterfind("{*}cellXfs/{*}xf")) if node.get("numFmtId") in percents}


def _scan_excel(xml: bytes, percent_styles: set[str], *, awaits_calculation: bool) -> SheetMarkup:
    markup, parser = SheetMarkup(), expat.ParserCreate()
    row = column = -1
    cell: dict[str, str] = {}
    results: dict[tuple[int, int], list[str]] = {}  # of formulas, as fragments of text
    parse_column = cache(_parse_column)

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, cell
        tag, parser.CharacterDataHandler = tag.rpartition(":")[2], None
        if tag == "c":
            cell, letters = attributes, attributes.get("r", "").rstrip("0123456789")
            column = parse_column(letters) if letters else column + 1
        elif tag in ("v", "is"):
            markup.height, markup.width = max(markup.height, row + 1), max(markup.width, column + 1)
            markup.filled += 1
            if cell.get("s") in percent_styles:
                markup.percents[column].append(row)
            if (result := results.get((row, column))) is not None:
                parser.CharacterDataHandler = result.append
                result += ["text"] * (cell.get("t") == "str")  # An empty text is a result too.
        elif tag == "f" and cell:
            results[row, column] = []
        elif tag == "row":
            row, column = int(attributes.get("r", row + 2)) - 1, -1
            if attributes.get("hidden") in ("1", "true"):
                markup.hidden_rows.append(range(row, row + 1))
        elif tag == "extLst":  # Its rules have formulas of their own.
            cell = {}

    parser.StartElementHandler = start_element
    parser.Parse(xml, True)
    stored = {address: "".join(result).strip() for address, result in results.items()}
    # XlsxWriter stores 0 for every formula, and asks for the workbook to be calculated when it is opened.
    placeholders = {"", "0"} if awaits_calculation and set(stored.values()) <= {"", "0"} else {""}
    for (row, column), value in stored.items():
        if value in placeholders:
            markup.uncalculated[column].append(row)
    return markup


def _read_xlsb_extent(archive: ZipFile) -> SheetMarkup:
    """Return the extent of the sparsest sheet, from its BrtWsDim record. A cell takes at least 10 bytes."""
    extents = [SheetMarkup()]
    for member in archive.infolist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.bin", member.filename):
            with archive.open(member) as sheet:
                record = re.search(rb"\x94\x01\x10(.{16})", sheet.read(4096), re.DOTALL)
            _, bottom, _, right = struct.unpack("<4I", record[1]) if record else (0, 0, 0, 0)
            extents.append(SheetMarkup(height=bottom + 1, width=right + 1, filled=member.file_size // 10))
    return max(extents, key=lambda extent: extent.height * extent.width - MAX_SPARSITY * extent.filled)


def read_open_document_markup(name: str, archive: ZipFile) -> dict[str, SheetMarkup]:
    """Read the markup of each sheet in the ODS `archive`, by title. One element may encode repeated rows or cells."""
    sheets: dict[str, SheetMarkup] = {}
    # LibreOffice always calculates, and gives no type to a result that is empty.
    meta = archive.read("meta.xml") if "meta.xml" in archive.namelist() else b""
    is_uncalculated = b"Office" not in meta.partition(b"generator>")[2][:20]
    markup, rows, columns = SheetMarkup(), range(0), range(0)

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal markup, rows, columns
        if tag in ("table:table-cell", "table:covered-table-cell"):
            columns = range(columns.stop, columns.stop + int(attributes.get("table:number-columns-repeated", 1)))
            kind, is_formula = attributes.get("office:value-type"), "table:formula" in attributes
            if kind is None and not is_formula:
                return
            markup.height, markup.width = rows.stop, max(markup.width, columns.stop)
            markup.filled += min(len(rows) * len(columns), 1000)  # Real tables repeat little.
            markup.check_size(f"A sheet of {name}")
            if kind == "percentage" or (kind is None and is_uncalculated):
                for row, column in product(rows, columns):
                    (markup.percents if kind else markup.uncalculated)[column].append(row)
            height, width = (int(attributes.get(f"table:number-{axis}-spanned", 1)) for axis in ("rows", "columns"))
            if height > 1 or width > 1:
                markup.merged.append(MergedRange(columns.start, range(rows.start, rows.start + height), width))
        elif tag == "table:table-row":
            rows, columns = range(rows.stop, rows.stop + int(attributes.get("table:number-rows-repeated", 1))), range(0)
            if attributes.get("table:visibility", "visible") != "visible":
                markup.hidden_rows.append(rows)
        elif tag == "table:table":
            markup, rows = sheets.setdefault(attributes.get("table:name", ""), SheetMarkup()), range(0)

    parser = expat.ParserCreate()
    parser.StartElementHandler = start_element
    with archive.open("content.xml") as content:
        parser.ParseFile(content)
    return sheets


def _parse_column(letters: str) -> int:
    return int(sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters)))) - 1


def _format_column(number: int) -> str:
    return _format_column((number - 1) // 26) + chr(65 + (number - 1) % 26) if number else ""
