"""How a text table separates and quotes its fields."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np

from leastwise.data.sources.layout import HEAD_ROWS, VALUE, find_names, find_notes
from leastwise.data.sources.names import fold_words
from leastwise.data.sources.parts import MAX_CELL_BYTES
from leastwise.errors import InputError

ONE_COLUMN = "\x1f"  # A separator that no file uses
SEPARATORS = ("\t", ";", "|", ",", " ", ONE_COLUMN)
SEPARATOR_NAMES = frozendict({"\\t": "\t"}, tab="\t", space=" ", comma=",", semicolon=";", bar="|", pipe="|")


@dataclass(frozen=True)
class Dialect:
    """A field `separator`, and whether double quotes delimit fields."""

    separator: str
    quotes: bool = True

    def parse_records(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        """Yield (lines consumed, fields) for each record in `lines`. Stop at a record that is too long."""
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
        reader = csv.reader(lines, delimiter=self.separator, quoting=quoting, skipinitialspace=True)
        with suppress(csv.Error):
            for row in reader:
                yield reader.line_num, row

    def strip_padding(self, data: bytes) -> bytes:
        """Remove from `data` the padding that `parse_records` ignores and pyarrow would keep."""
        if self.separator == " ":
            return _collapse_spaces(data, self.quotes)
        separator = self.separator.encode()
        return re.sub(re.escape(separator) + b' +"', separator + b'"', data)

    def find_record_end(self, data: bytearray) -> int:
        """Return the end offset of the last complete record in `data`, which must start at a record boundary."""
        end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
        if not self.quotes or b'"' not in data or np.count_nonzero(np.frombuffer(data, np.uint8, end) == 34) % 2 == 0:
            return end
        exact = self.find_well_quoted_end(data, end)
        return exact if exact and end - exact <= 4 * MAX_CELL_BYTES else end  # Otherwise the parser reports the quote.

    def find_well_quoted_end(self, data: bytes | bytearray, end: int) -> int:
        """Return where the well-quoted records of `data[:end]` end. A multiline quote must close at a field's end."""
        sep = re.escape(self.separator.encode())
        unquoted = rb"[^%b\r\n]*+" % sep
        on_one_line, spanning = rb'"(?:[^"\r\n]++|"")*+"' + unquoted, rb'"(?:[^"]++|"")*+"[ \t]*?(?=[%b\r\n]|\Z)' % sep
        padding = b"" if self.separator == " " else b" *+"
        field = rb'%b(?:%b|%b|(?!")%b)' % (padding, on_one_line, spanning, unquoted)
        records = re.compile(rb'(?:(?:[^"\r\n]*+|%b(?:%b%b)*+)(?:\r\n?|\n|\Z))*+' % (field, sep, field))
        match = records.match(data, 0, end)
        return match.end() if match else 0


def normalize_quotes(data: bytes, separator: str) -> bytes:
    """Rewrite \\" in `data` as "", if its quoting is well formed only with backslash escapes, as in MySQL's exports."""
    if b"\\" not in data or b'\\"' not in data:  # One byte is far quicker to look for than two.
        return data

    sep = re.escape(separator.encode())
    plain, escaped = rb'[^"\\%b\r\n]*+' % sep, rb'(?:[^"\\]++|\\.)*+'

    def is_well_formed(quoted: bytes, bare: bytes) -> bool:
        field = rb' *+"%b" *+|%b' % (quoted, bare)
        return re.fullmatch(rb"(?s)(?:(?:%b)[%b\r\n])*+(?:%b)" % (field, sep, field), data) is not None

    is_standard = is_well_formed(rb'(?:[^"]++|"")*+', rb'[^"%b\r\n]*+' % sep)
    if is_standard or not is_well_formed(escaped, rb"%b(?:\\.%b)*+" % (plain, plain)):
        return data

    def rewrite_field(field: re.Match[bytes]) -> bytes:
        text = re.sub(rb'\\(["\\%b\r\n])' % sep, rb"\1", field[2] or field[1])
        return b'"%b"' % text.replace(b'"', b'""')

    quoted, bare = rb'(?<![^%b\r\n ])"(%b)"' % (sep, escaped), rb"(?<![^%b\r\n])(%b(?:\\.%b)++)" % (sep, plain, plain)
    return re.sub(rb"(?s)%b|%b" % (quoted, bare), rewrite_field, data)


def _collapse_spaces(data: bytes, quotes: bool) -> bytes:
    """Outside quotes, collapse each run of spaces and tabs to one space, and remove those at the ends of lines."""
    codes = np.frombuffer(data, np.uint8).copy()
    is_gap = (codes == ord(" ")) | (codes == ord("\t"))
    if quotes and b'"' in data:
        is_gap &= ~np.logical_xor.accumulate(codes == ord('"'))
    np.putmask(codes, is_gap, ord(" "))
    is_gap[1:] &= is_gap[:-1] | (codes[:-1] == ord("\n")) | (codes[:-1] == ord("\r"))
    return bytes(codes[~is_gap]).removesuffix(b" ").replace(b" \r", b"\r").replace(b" \n", b"\n")


def parse_separator(text: str) -> str:
    """Return the character that the setting `text` is or names. Raise InputError if it cannot be a separator."""
    separator = SEPARATOR_NAMES.get(text.lower(), text)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise InputError(f"The separator must be one ASCII character, 'tab' or 'space', not {text!r}.")
    return separator


def detect_separator(lines: Sequence[str], quotes: bool, required: Collection[str]) -> str:
    """Return the separator that reveals a `required` column in `lines`, or else gives the most regular rows."""

    def score_separator(separator: str) -> tuple[bool, bool, float]:
        rows = [row for _, row in Dialect(separator, quotes).parse_records(lines)]
        if separator != ONE_COLUMN and (header := find_names(rows, required)) is not None:
            rows = rows[header : find_notes(rows, header)]
        rows = [row for row in rows if any(row)]
        if separator != ONE_COLUMN:
            rows = rows[next((i for i, row in enumerate(rows) if len(row) > 1), len(rows)) :]
        if not rows:
            return False, False, 0
        width, mode_count = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0]
        is_split = sum(len(row) > 1 for row in rows) >= mode_count
        is_table = is_split if width > 1 else separator == ONE_COLUMN
        headers = (row for row in rows[: HEAD_ROWS // 2] if len(row) > 1 or separator == ONE_COLUMN)
        words = (cell for row in headers for cell in row if len(cell) < 200 and not VALUE.fullmatch(cell))
        has_required = is_table and bool(required) and any(fold_words(word) in required for word in words)
        cells = [cell.strip() for row in rows[len(rows) // 2 :: len(rows) // 20 + 1] for cell in row[:200]]
        value_fraction = sum(len(cell) for cell in cells if VALUE.fullmatch(cell)) / (sum(map(len, cells)) or 1)
        regularity = sum(len(row) == width for row in rows) / len(rows)
        is_standard = is_table and separator not in (" ", ONE_COLUMN)
        score = is_table * (regularity + value_fraction * (separator != ONE_COLUMN))
        return has_required and (is_standard or regularity > 0.8), is_standard, score

    present = [sep for sep in SEPARATORS if sep == ONE_COLUMN or any(sep in line for line in lines)]
    return max(present, key=score_separator)
