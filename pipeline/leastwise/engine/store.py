"""Blocks, and the store for parsed ones: in memory up to `MEMORY_BUDGET` bytes, and on disk beyond that."""

import mmap
import os
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Protocol

import pyarrow as pa

from leastwise.errors import explain_temp_file_errors

MEMORY_BUDGET = 64 * 2**20


class Block(Protocol):
    """Rows that can be read any number of times, on any thread."""

    def read(self) -> pa.Table:
        """Return the block's rows."""


@dataclass(frozen=True)
class InMemoryBlock:
    """A block that is held in memory."""

    table: pa.Table

    def read(self) -> pa.Table:
        """Return the block's rows."""
        return self.table


@dataclass(frozen=True)
class SpilledBlock:
    """A block that is stored as an Arrow stream of `size` bytes at `offset` in `file`."""

    file: IO[bytes]
    offset: int
    size: int

    def read(self) -> pa.Table:
        """Return the block's rows, memory-mapped."""
        view = mmap.mmap(self.file.fileno(), self.size, offset=self.offset, access=mmap.ACCESS_READ)
        return pa.ipc.open_stream(pa.py_buffer(view)).read_all()


class Store:
    """Stores tables for later passes. Spill files are anonymous, so none remains however the process ends."""

    def __init__(self) -> None:
        self._free_bytes = MEMORY_BUDGET
        self._lock = threading.Lock()
        self._files: dict[int, IO[bytes]] = {}

    def add_table(self, table: pa.Table) -> Block:
        """Store `table` and return its block. Thread-safe."""
        with self._lock:
            self._free_bytes -= table.nbytes
            if self._free_bytes >= 0:
                return InMemoryBlock(table)
        with explain_temp_file_errors():
            return self._spill(table)

    def _spill(self, table: pa.Table) -> SpilledBlock:
        thread_id = threading.get_ident()  # A file for each thread, so that writes need no lock.
        if thread_id not in self._files:
            self._files[thread_id] = tempfile.TemporaryFile()  # noqa: SIM115
        file = self._files[thread_id]
        offset = file.seek(-file.seek(0, os.SEEK_END) % mmap.ALLOCATIONGRANULARITY, os.SEEK_END)
        with pa.ipc.new_stream(file, table.schema) as writer:
            writer.write_table(table)
        file.flush()
        return SpilledBlock(file, offset, file.tell() - offset)

    def close(self) -> None:
        """Close the spill files on a background thread, since freeing gigabytes can take a second or more."""
        if self._files:
            threading.Thread(target=self._close_files).start()

    def _close_files(self) -> None:
        for file in self._files.values():
            with suppress(OSError):  # On a full disk, closing retries the write of data that is no longer needed.
                file.close()
