"""Opens a text table: detects its encoding, dialect and header, and splits its body into parts."""

import codecs
import io
import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial

import pyarrow as pa

from leastwise.data.sources.dialect import ONE_COLUMN, Dialect, detect_separator, normalize_quotes, parse_separator
from leastwise.data.sources.encodings import detect_encoding, format_decode_error, get_codec_name, make_binary_error
from leastwise.data.sources.fixed_width import FixedWidth, detect_fixed_width
from leastwise.data.sources.layout import HEAD_ROWS, find_header, find_names
from leastwise.data.sources.parts import MAX_CELL_BYTES, SourceTable
from leastwise.data.sources.request import ReadRequest
from leastwise.data.sources.streams import Stream, make_chunk, split_chunks, split_spans
from leastwise.data.sources.text_part import TextPart
from leastwise.errors import InputError
from leastwise.results.reading import Decision

HEAD_BYTES = 2 * 2**20
HEADER_SEARCH_BYTES = 2**17  # Beyond this offset, 12 lines of a wide table suffice to find the header.


def open_text(stream: Stream, declared: str | None) -> tuple[Stream, str | None, str | None]:
    """Return `stream` with ASCII separators, its codec (None while it is ASCII), and the file's original encoding.

    UTF-16 and UTF-32 are transcoded to UTF-8. The encoding is `declared`, or detected if that is None.
    """
    encoding = get_codec_name(declared) if declared else detect_encoding(stream.name, stream.read_head(HEAD_BYTES))
    if encoding and encoding.startswith(("utf-16", "utf-32")):
        return stream.add_filter(partial(_transcode_to_utf8, encoding)), "utf-8", encoding
    encoding = encoding and encoding.removesuffix("-sig")
    return stream, encoding, encoding


def read_delimited(stream: Stream, request: ReadRequest) -> SourceTable:
    """Open the delimited or fixed-width table in `stream`. Its parts are parsed only when they are read."""
    settings, name = request.settings, stream.name
    stream, codec, encoding = open_text(stream, settings.encoding)
    raw_lines, start = _read_first_lines(stream, settings.header_row or 0)
    try:
        lines = [line.decode(codec or "ascii") for line in raw_lines]
    except UnicodeError:
        raise InputError(f"{name} {format_decode_error(encoding)}") from None

    declared = re.fullmatch(r'"?sep=(.)"?\W*', lines[0], re.IGNORECASE) if lines else None
    lines = ["\n", *lines[1:]] if declared else [line.replace("\r\r\n", "\n") for line in lines]
    dialect, fixed_width = _choose_dialect(lines, settings.separator or (declared and declared[1]), request)
    separator = dialect.separator
    if fixed_width:
        lines = [fixed_width.to_tab_separated(line) for line in lines]
    elif dialect.quotes:
        lines = [normalize_quotes(line.encode(), separator).decode() for line in lines]
    records = list(dialect.parse_records(lines))
    if not records and any(len(line) > MAX_CELL_BYTES for line in lines):
        raise InputError(f"{name} starts with a cell of over {MAX_CELL_BYTES:,} characters, so it is not a table.")
    ends, grid = [0, *(end for end, _ in records)], [row for _, row in records]
    index = None if settings.header_row is None else sum(end < settings.header_row for end in ends) - 1
    head_size = start + sum(map(len, raw_lines))
    is_complete = ends[-1] == len(lines) and len(stream.read_head(head_size + 1)) == head_size
    header = find_header(name, grid, index, request.required, is_complete=is_complete)
    notes_offset = start + sum(map(len, raw_lines[: ends[header.end]])) if header.end else math.inf
    is_like_r = separator in "\t " or any(line.startswith('"') for line in lines[ends[header.start] :][:1])
    names, width = _align_names(header.names, grid[header.start : header.end], is_like_r=is_like_r)
    if separator == " " and len(names) > width:
        problem = f"separates fields with spaces, and has {len(names)} names above {width} columns."
        raise InputError(f"{name} {problem} Put quotes around names that hold a space, or save it as CSV.")

    start += sum(map(len, raw_lines[: ends[header.start]]))
    is_padded = separator == " " or any(f'{separator} "' in line for line in lines)
    doubled_returns = any(line.endswith(b"\r\r\n") for line in raw_lines)
    chunks = []
    splits = split_chunks(stream, start, dialect.find_record_end)
    for offset, buffer, size, is_last in request.track_progress(splits, "Opening"):
        codec = codec or (None if buffer.isascii() else detect_encoding(name, bytes(buffer[:size])))
        content_end = _find_content_end(buffer, size) if is_last else size
        for begin, end in split_spans(
            buffer, int(min(content_end, max(0, notes_offset - offset))), dialect.find_record_end
        ):
            chunk_dialect = Dialect(separator, dialect.quotes and buffer.find(b'"', begin, end) >= 0)
            with memoryview(buffer) as view:
                chunks.append((make_chunk(stream, offset + begin, view[begin:end], request.store), chunk_dialect))
    layout = (len(names), width, is_padded, doubled_returns, fixed_width)
    parts = tuple(TextPart(chunk, chunk_dialect, codec, *layout) for chunk, chunk_dialect in chunks)

    decisions = [Decision("encoding", value=encoding or codec)] if encoding or codec else []
    if fixed_width:
        decisions.append(Decision("fixed_width"))
    elif separator not in (",", ONE_COLUMN):
        decisions.append(Decision("separator", value=separator))
    return SourceTable(name, names, parts, (*decisions, *header.decisions), header.units_rows, separator)


def _choose_dialect(lines: list[str], separator: str | None, request: ReadRequest) -> tuple[Dialect, FixedWidth | None]:
    quotes, required = request.settings.quotes, request.required
    dialect = Dialect(parse_separator(separator) if separator else detect_separator(lines, quotes, required), quotes)
    is_spaced = dialect.separator == " " or (dialect.separator == ONE_COLUMN and not separator)
    # Commas in labels or between thousands can pass for separators.
    head = (row for _, row in dialect.parse_records(lines[: HEAD_ROWS // 6]))
    is_doubtful = not separator and required and find_names(list(head), required) is None
    fixed_width = detect_fixed_width(lines, required) if is_spaced or is_doubtful else None
    return Dialect("\t", quotes=False) if fixed_width else dialect, fixed_width


def _transcode_to_utf8(encoding: str, file: object) -> io.BufferedReader:
    return io.BufferedReader(pa.transcoding_input_stream(pa.input_stream(file, compression=None), encoding, "utf-8"))


def _read_first_lines(stream: Stream, header_row: int) -> tuple[list[bytes], int]:
    """Return the first complete lines of `stream`, and the offset at which they start."""
    head = stream.read_head(HEAD_BYTES)
    sample = head[:4096].rstrip(b"\0")
    if len(re.findall(rb"[\x00-\x08\x0e-\x19]", sample)) > len(sample) / 20 + 2:
        raise make_binary_error(stream.name)
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    lines: list[bytes] = []
    for line in re.compile(rb"[^\r\n]*+(?:\r{0,2}\n|\r)|[^\r\n]++").finditer(head, start):
        is_truncated = line.end() == HEAD_BYTES and lines
        line_limit = HEAD_ROWS if line.start() < HEADER_SEARCH_BYTES else 12
        if is_truncated or len(lines) >= header_row + line_limit:
            break
        lines.append(line[0])
    return lines, start


def _align_names(names: tuple[str, ...], body: Sequence[list[str]], *, is_like_r: bool) -> tuple[tuple[str, ...], int]:
    """Return the column names, and the modal field count of `body`, which trailing separators can make different.

    `is_like_r` is whether the table is separated or quoted as R writes it, so that it may have row names.
    """
    rows = [row for row in body if any(row)]
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(names)
    if names[0] == "#" and len(names) > width and names[-1]:  # NumPy writes its header as a comment.
        names = names[1:]
    elif re.match(r"# [a-z_]", names[0]) and not names[0].startswith("# of"):
        names = (names[0][2:], *names[1:])
    has_extra_field = width == len(names) + 1 and all(len(row) == width and row[-1] for row in rows[:-1] or rows)
    if is_like_r and has_extra_field and len({row[0] for row in rows}) == len(rows):
        return ("", *names), width  # R leaves its row names out of the header.
    while len(names) > width and not names[-1]:
        names = names[:-1]
    return names, width


def _find_content_end(buffer: bytearray, size: int) -> int:
    """Return `size` less the blank lines, code fence and end-of-file marks after the last row of `buffer`."""
    tail = buffer[max(0, size - 4096) : size]
    end = size - len(tail) + len(tail.rstrip(b"\r\n \x1a\0").removesuffix(b"\n```").rstrip(b"\r\n"))
    return end and end + len(re.split(rb"(?<=[\r\n])", buffer[end:size], maxsplit=1)[0].rstrip(b"\x1a\0"))
