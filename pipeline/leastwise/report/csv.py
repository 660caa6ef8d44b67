"""Writes CSV files that are safe to open in a spreadsheet."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from leastwise.engine.cores import get_thread_count
from leastwise.engine.runner import Runner
from leastwise.engine.spool import slice_tables

# A spreadsheet may split a cell again at these delimiters, so a formula can also start after one.
FORMULA_START = r"(^|[;\t\r\n])([\s\p{Z}\p{C}\"]*[=+\-@＝＋－＠])"
SIGNED_NUMBER = r"^ *[-+]([$€£¥]? ?[\d.,][\d.,' ]*([eE][-+]?\d+)? ?[%€]?|(?i:inf|infinity))? *$"
CHUNK_ROWS = 16_384  # serialized by one thread


def write_csv(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    """Write `tables`, which share their column names, to `file` as UTF-8. Their column types may differ."""
    chunks = slice_tables(tables, CHUNK_ROWS)
    with ThreadPoolExecutor(worker_count := get_thread_count()) as threads:
        for buffer in Runner(threads, worker_count + 1, None).map(_serialize_chunk, enumerate(chunks), "Writing"):
            remaining = memoryview(buffer)
            while remaining:  # Unbuffered standard output may write only a part, and raise at the next write.
                remaining = remaining[file.write(remaining) :]


def _serialize_chunk(indexed_chunk: tuple[int, pa.Table]) -> pa.Buffer:
    (index, table), buffer = indexed_chunk, pa.BufferOutputStream()
    names = _escape_formulas(pa.array(table.column_names, pa.string())).to_pylist()
    safe = pa.Table.from_arrays([_escape_formulas(column) for column in table.columns], names)
    pyarrow.csv.write_csv(safe, buffer, pyarrow.csv.WriteOptions(include_header=index == 0, batch_size=8192))
    return buffer.getvalue()


def _escape_formulas(cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Prefix an apostrophe to text in `cells` that a spreadsheet would evaluate, and replace NaN by null."""
    if pa.types.is_floating(cells.type):
        return pc.if_else(pc.is_nan(cells), None, cells)
    if pa.types.is_primitive(cells.type):
        return cells
    text = cells.cast(pa.string())
    if not pc.any(pc.match_substring_regex(text, "[=+\\-@＝＋－＠]")).as_py():
        return text
    is_number = pc.match_substring_regex(text, SIGNED_NUMBER)
    escaped = pc.replace_substring_regex(pc.if_else(is_number, None, text), FORMULA_START, r"\1'\2")
    return pc.coalesce(escaped, text)
