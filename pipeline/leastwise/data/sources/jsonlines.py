"""Reads JSON Lines, or one JSON array of objects. Nested objects become columns such as address.city."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.json

from leastwise.data.sources.arrow import from_python
from leastwise.data.sources.delimited import open_text
from leastwise.data.sources.frames import flatten_columns
from leastwise.data.sources.names import normalize_text
from leastwise.data.sources.parts import MAX_COLUMNS, ReorderedReader, SourceTable, store_batches
from leastwise.data.sources.request import ReadRequest
from leastwise.data.sources.streams import Stream, split_chunks
from leastwise.errors import InputError

KEY = re.compile(r'"([^"]*)"\s*:')
UNCHECKED_CELLS = 2_000_000  # A larger table may have at most CELLS_PER_BYTE. More would mean that keys seldom repeat.
CELLS_PER_BYTE = 10
NO_RECORD = re.compile(r"\s*(#|//|```|$)")


def read_json(stream: Stream, request: ReadRequest) -> SourceTable:
    """Parse the JSON records in `stream` into `request.store`. A key that a record lacks is null."""
    blocks = [
        ({key: i for i, key in enumerate(table.column_names)}, reader)
        for table in _read_tables(stream, request.settings.encoding)
        for reader in store_batches(table.to_batches(), request.store)
    ]
    names = list(dict.fromkeys(*positions for positions, _ in blocks))
    parts = tuple(ReorderedReader(reader, tuple(map(positions.get, names))) for positions, reader in blocks)
    return SourceTable(stream.name, tuple(map(normalize_text, names)), parts)


def _read_tables(stream: Stream, encoding: str | None) -> Iterator[pa.Table]:
    stream, codec, _ = open_text(stream, encoding)
    start = len(codecs.BOM_UTF8) if stream.read_head(3) == codecs.BOM_UTF8 else 0
    if stream.read_head(4096)[start:].lstrip().startswith(b"["):
        text = stream.read_head()[start:].decode(codec or "utf-8")
        yield _convert_records(stream.name, _parse_json(stream.name, text, 1), len(text))
        return
    line, keys, schema = 1, set[str](), None
    for chunk in split_chunks(stream, start, lambda data: data.rfind(b"\n") + 1):
        text = chunk.buffer[: chunk.size].decode(codec or "utf-8")
        next_line = line + text.count("\n")
        table = _parse_lines(text, schema) if schema else None
        if table is None:
            keys.update(KEY.findall(text))  # Before the parser allocates a column for each key
            _check_key_count(stream.name, len(keys), next_line - 1, chunk.offset + chunk.size)
            table = _parse_lines(text, None)
        schema = None if table is None else table.schema
        if table is None:  # A key has mixed types, or there is a syntax error, which `json` reports better.
            numbered = enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), line)
            records = [_parse_json(stream.name, row, i) for i, row in numbered if not NO_RECORD.match(row)]
            table = _convert_records(stream.name, records, len(text))
        yield flatten_columns(table)
        line = next_line


def _parse_lines(text: str, schema: pa.Schema | None) -> pa.Table | None:
    """Parse `text` with pyarrow. Return None if its lines do not fit `schema` or, given none, any single schema."""
    options = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error" if schema else "infer")
    read_options = pyarrow.json.ReadOptions(block_size=2**21)
    try:
        return pyarrow.json.read_json(pa.BufferReader(text.encode()), read_options, options)
    except pa.ArrowException:
        return None


def _parse_json(name: str, text: str, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        location = f"Line {line + error.lineno - 1} of {name}"
        raise InputError(f"{location} is not valid JSON, or is truncated: {error.msg}. Export it again.") from None


def _convert_records(name: str, records: list[Any], size: int) -> pa.Table:
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{name} is not a table: each JSON record must be an object of column names and values.")
    rows = [dict(_flatten_record(record)) for record in records]
    keys = list(dict.fromkeys(key for row in rows for key in row))
    _check_key_count(name, len(keys), len(rows), size)
    return pa.Table.from_arrays([from_python([row.get(key) for row in rows]) for key in keys], keys)


def _check_key_count(name: str, key_count: int, row_count: int, size: int) -> None:
    if key_count > MAX_COLUMNS or key_count * row_count > max(UNCHECKED_CELLS, CELLS_PER_BYTE * size):
        problem = f"has {key_count:,} different keys in {row_count:,} records, which is too many or too sparse"
        advice = "Export it with the same keys in each record, and with identifiers as values."
        raise InputError(f"{name} {problem} for the columns of a table. {advice}")


def _flatten_record(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_record(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
