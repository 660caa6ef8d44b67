"""Temporary storage for bytes and tables: in memory while small, and in an anonymous file beyond that."""

import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from leastwise.errors import explain_temp_file_errors

MAX_BYTES_IN_MEMORY = 16 * 2**20
MAX_ROWS_PER_READ = 65_536


def slice_tables(tables: Iterable[pa.Table], max_rows: int) -> Iterator[pa.Table]:
    """Yield slices of `tables` of at most `max_rows` rows. An empty table is kept, for its column names."""
    return (table.slice(start, max_rows) for table in tables for start in range(0, len(table) or 1, max_rows))


class Spool(tempfile.SpooledTemporaryFile[bytes]):
    """A spooled temporary file that is picklable, and closed when it is garbage-collected."""

    def __init__(self, content: bytes = b"") -> None:
        super().__init__(MAX_BYTES_IN_MEMORY)
        self.write(content)

    def __reduce__(self) -> tuple[Any, ...]:
        self.seek(0)
        return Spool, (self.read(),)

    def __del__(self) -> None:
        self.close()


class SpooledTables:
    """Tables that can be iterated repeatedly, one slice at a time. Their schemas may differ."""

    def __init__(self, tables: Iterable[pa.Table]) -> None:
        self._file, self._spans, self.row_count = Spool(), [], 0
        for table in slice_tables(tables, MAX_ROWS_PER_READ):
            start = self._file.tell()
            with explain_temp_file_errors(), pa.ipc.new_stream(self._file, table.schema) as writer:
                writer.write_table(table)
            self._spans.append((start, self._file.tell() - start))
            self.row_count += len(table)

    def __iter__(self) -> Iterator[pa.Table]:
        for start, size in self._spans:
            self._file.seek(start)
            yield pa.ipc.open_stream(self._file.read(size)).read_all()
