"""Parses one chunk of a text table into columns, and accounts for the rows that are not well formed."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from leastwise.arrays import Ints
from leastwise.data.sources.arrow import combine_chunks, from_strings, get_string_buffers, take_rows, to_numpy
from leastwise.data.sources.dialect import Dialect, normalize_quotes
from leastwise.data.sources.encodings import format_decode_error
from leastwise.data.sources.fixed_width import FixedWidth
from leastwise.data.sources.layout import VALUE
from leastwise.data.sources.parts import MAX_CELL_BYTES, RawColumns, Reader, ReorderedReader, RowError
from leastwise.data.sources.streams import Chunk

UNCLOSED_QUOTE = "opens a quote that is never closed. Close it, or use --no-quotes if quotes are ordinary text here."
TOO_LONG = f"has a cell of more than {MAX_CELL_BYTES:,} bytes. Shorten it, or remove its column."
type RaggedRows = dict[int, str]  # the text of each row, by index
NOTE_WORDS = "(data )?sources?|(foot)?notes?|quelle|fuente|fonte|(资料|数据)?来源|注"
NOTE = re.compile(rf"(?i)\W*({NOTE_WORDS}) ?[:：]|©|copyright ")


@dataclass(frozen=True)
class TextPart:
    """A reader of one chunk of a text table."""

    chunk: Chunk
    dialect: Dialect  # with quotes only if the chunk holds any
    codec: str | None  # None for ASCII
    name_count: int  # columns in the header
    width: int  # fields in most rows
    is_padded: bool
    doubled_returns: bool
    fixed_width: FixedWidth | None  # whose fields are converted to tab-separated ones before parsing
    floats: Collection[int] = ()  # columns to try as numbers first

    def read(self, positions: Sequence[int]) -> RawColumns:
        """Parse the chunk and return the columns at `positions`. Raise RowError for a row that cannot be read."""
        data = self._read_utf8()
        table, ragged = self._parse_with_floats(data) or self._parse_csv(data)
        row_count = len(table) + len(ragged)
        flaws: dict[str, Ints] = {}
        columns = [combine_chunks(column) for column in table.columns]
        columns += [pa.nulls(len(table), pa.string())] * (self.name_count - self.width)
        spans_lines = self.dialect.quotes and _count_lines(data) > row_count
        if spans_lines or (self.dialect.quotes and _get_last_line(data).count(b'"') % 2):  # May be a stray quote
            end = self.dialect.find_well_quoted_end(data, len(data))
            if end < len(data):
                raise RowError(self._count_records(data[:end]), UNCLOSED_QUOTE)
        if row_count - 1 in ragged and not data.endswith((b"\n", b"\r")):
            self._check_ending(row_count - 1, ragged, columns[0])
        if ragged or self.width != self.name_count:
            columns, flaws = self._restore_ragged(columns, ragged)
        texts = [column for column in columns if column.type == pa.string()]
        if spans_lines:
            breaks = [to_numpy(pc.match_substring_regex(column, r"[\r\n]")) for column in texts]
            flaws["line_breaks"] = np.flatnonzero(np.any(breaks, axis=0))
        for column in (column for column in texts if column.nbytes > MAX_CELL_BYTES):
            if (lengths := np.diff(get_string_buffers(column)[0])).max() > MAX_CELL_BYTES:
                raise RowError(int(lengths.argmax()), TOO_LONG)
        return RawColumns(row_count, [columns[position] for position in positions], flaws)

    def _read_utf8(self) -> bytes:
        data = self.chunk.read()
        if self.codec and not data.isascii():
            try:
                data = data.decode(self.codec).encode()
            except UnicodeDecodeError as error:
                row = self._count_records(data[: error.start] + b"?") - 1
                raise RowError(row, format_decode_error(self.codec)) from None
        if self.doubled_returns:
            data = data.replace(b"\r\r\n", b"\n")
        if self.fixed_width:
            return self.fixed_width.to_tab_separated(data.decode()).encode()
        if self.dialect.quotes:
            data = normalize_quotes(data, self.dialect.separator)
        return self.dialect.strip_padding(data) if self.is_padded else data

    def _parse_with_floats(self, data: bytes) -> tuple[pa.Table, RaggedRows] | None:
        """Parse `floats` as numbers. Return None if a row is ragged, or such a cell is neither finite nor empty."""
        if self.floats and self.width == self.name_count:
            with suppress(pa.ArrowInvalid):
                table, ragged = self._parse_csv(data, self.floats)
                columns = (to_numpy(combine_chunks(table.column(i))) for i in self.floats)
                if not ragged and all(np.isfinite(column).all() for column in columns):
                    return table, ragged
        return None

    def _parse_csv(self, data: bytes, floats: Collection[int] = ()) -> tuple[pa.Table, RaggedRows]:
        """Return the rows of `data` that have `width` fields, and the text of the others by row index."""
        ragged: RaggedRows = {}

        def collect_row(row: csv.InvalidRow) -> str:
            ragged[row.number - 1] = row.text
            return "skip"

        names = [str(position) for position in range(self.width)]
        types = {name: pa.float64() if i in floats else pa.string() for i, name in enumerate(names)}
        read_options = csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names)
        quote_char = self.dialect.quotes and '"'
        row_options = {"newlines_in_values": True, "ignore_empty_lines": False, "invalid_row_handler": collect_row}
        parse_options = csv.ParseOptions(delimiter=self.dialect.separator, quote_char=quote_char, **row_options)
        options = csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True, check_utf8=False)
        return csv.read_csv(pa.BufferReader(data), read_options, parse_options, options), ragged

    def _count_records(self, data: bytes) -> int:
        return sum(map(len, self._parse_csv(data.decode(errors="replace").encode()))) if data else 0

    def _restore_ragged(self, columns: list[pa.Array], ragged: RaggedRows) -> tuple[list[pa.Array], dict[str, Ints]]:
        """Insert the `ragged` rows into `columns`. An unreadable row keeps its text, in brackets, in its first cell."""
        regular_count = len(columns[0])
        is_regular = np.ones(regular_count + len(ragged), np.bool_)
        is_regular[list(ragged)] = False
        indices = np.flatnonzero(is_regular)
        trailing = columns[self.name_count - 1 :]
        is_filled = [to_numpy(pc.utf8_length(pc.utf8_trim_whitespace(column))) > 0 for column in trailing]
        flaws = {"long": indices[np.any(is_filled[1:], axis=0)].tolist() if is_filled[1:] else [], "broken": []}
        flaws["short"] = indices[to_numpy(columns[0].is_valid())].tolist() if self.width < self.name_count else []

        # A short row has lost its last cells only if the last column is often blank. Otherwise any could be lost.
        often_blank = np.count_nonzero(~is_filled[0]) + len(ragged) > max(2, regular_count / 10)
        omits_blanks = often_blank and self.dialect.separator != " "
        padded_rows = []
        for index, text in ragged.items():
            cells = self._split_fields(index, text)
            has_values, is_note = _count_values(cells) > 0, self._is_note(text, cells)
            is_long = any(map(str.strip, cells[self.name_count :]))
            is_short = len(cells) < self.name_count and any(map(str.strip, cells))
            if is_long or (is_short and has_values and (is_note or not omits_blanks)):
                flaws["long" if is_long and has_values and not is_note else "broken"].append(index)
                cells = [f"[{text}]"]
            elif is_short:
                flaws["short"].append(index)
            padded_rows.append([*cells, *[""] * (self.name_count - len(cells))][: self.name_count])

        order = np.cumsum(is_regular) - 1
        order[~is_regular] = regular_count + np.arange(len(ragged))
        if padded_rows:
            added = map(from_strings, zip(*padded_rows, strict=True))
            columns = [take_rows(pa.concat_arrays([*pair]), order) for pair in zip(columns, added, strict=False)]
        return columns[: self.name_count], {flaw: np.array(sorted(rows), np.int64) for flaw, rows in flaws.items()}

    def _split_fields(self, row: int, text: str) -> list[str]:
        for _, fields in self.dialect.parse_records([text]):
            return fields
        raise RowError(row, TOO_LONG)

    def _is_note(self, text: str, cells: Sequence[str]) -> bool:
        """Return whether the line `text` is marked as a note, or is mostly words with a space after each separator."""
        if len(cells) < 2:
            return False
        is_spaced = " " in cells[0] and text.count(f"{self.dialect.separator} ") == len(cells) - 1
        return bool(NOTE.match(text)) or (is_spaced and 2 * _count_values(cells) <= len(cells))

    def _check_ending(self, row: int, ragged: RaggedRows, first_column: pa.Array) -> None:
        """Raise RowError if the last line has too few fields, unless it is a note or other lines are ragged too."""
        cells = self._split_fields(row, ragged[row])
        is_data = _count_values(cells) or (cells and pc.starts_with(first_column, cells[0]).true_count)
        is_short = len(cells) < min(self.width, self.name_count) and len(ragged) <= 2
        if is_data and is_short and not self._is_note(ragged[row], cells):
            problem = f"ends after {len(cells)} of its {self.name_count} fields, so the file looks truncated."
            raise RowError(row, f"{problem} Export it again, or end it with a line break if it is complete.")


def enable_float_parsing(reader: Reader, floats: Collection[int]) -> Reader:
    """Return a `reader` that parses the text columns in `floats` as floats, where only their formatting is lost."""
    if isinstance(reader, ReorderedReader):
        inner = {position for index in floats if isinstance(position := reader.order[index], int)}
        return replace(reader, reader=enable_float_parsing(reader.reader, inner))
    return replace(reader, floats=floats) if isinstance(reader, TextPart) else reader


def _count_values(cells: Sequence[str]) -> int:
    return sum(bool(VALUE.fullmatch(cell.strip())) for cell in cells)


def _count_lines(data: bytes) -> int:
    codes = np.frombuffer(data, np.uint8)
    count = np.count_nonzero(codes == 10) + (not data.endswith((b"\n", b"\r")))
    if b"\r" in data:
        count += np.count_nonzero(codes[np.flatnonzero(codes[:-1] == 13) + 1] != 10) + data.endswith(b"\r")
    return int(count)


def _get_last_line(data: bytes) -> bytes:
    tail = data[-4 * MAX_CELL_BYTES :]
    return tail[max(tail.rfind(b"\n", 0, -2), tail.rfind(b"\r", 0, -2)) + 1 :]
