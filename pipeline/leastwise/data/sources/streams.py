"""Byte streams: opens and decompresses a file, and splits it into chunks that can be read again."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from leastwise.data.sources import parts
from leastwise.data.sources.arrow import combine_chunks, from_numpy, to_numpy
from leastwise.data.sources.files import FileVersion, wrap_read_errors
from leastwise.engine.store import Block, Store
from leastwise.errors import InputError

DECOMPRESSION_ERRORS = (zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile, pa.ArrowException)
DECOMPRESSORS: tuple[tuple[bytes, Callable[[IO[bytes]], Any]], ...] = (
    (rb"\x1f\x8b", gzip.open),
    (rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", bz2.open),  # and the start of a block, or the end of the stream
    (rb"\xfd7zXZ\0", lzma.open),
    (rb"\x28\xb5\x2f\xfd", zstd.open),
    (rb"\x04\x22\x4d\x18", partial(pa.CompressedInputStream, compression="lz4")),
)


@dataclass(frozen=True)
class Stream:
    """A byte stream that can be reopened. `file` is set when its bytes are exactly those of a file."""

    name: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    file: FileVersion | None = None

    @classmethod
    def from_file(cls, file: FileVersion) -> Stream:
        """Return the stream of the bytes of `file`."""
        return cls(file.name, lambda: file.path.open("rb"), file)

    def read_head(self, size: int = -1) -> bytes:
        """Return the first `size` bytes, or all of them if `size` is negative."""
        with self.open() as file:
            return file.read(size) if size >= 0 else file.read()

    def add_filter(self, wrap: Callable[[IO[bytes]], Any]) -> Stream:
        """Return a stream that reads this one through `wrap`, such as a decompressor."""

        @contextmanager
        def open_wrapped() -> Iterator[IO[bytes]]:
            with self.open() as file, wrap(file) as wrapped:
                yield wrapped

        return replace(self, open=open_wrapped, file=None)


def decompress_stream(stream: Stream) -> Stream:
    """Return the content of `stream` if it is compressed or a zip archive of one file, and otherwise `stream`."""
    head = stream.read_head(16)
    for magic, decompress in DECOMPRESSORS:
        if re.match(magic, head):
            return stream.add_filter(decompress)
    if not head.startswith(b"PK\x03\x04"):
        return stream
    with stream.open() as file, zipfile.ZipFile(file) as archive:
        members = [member.filename for member in archive.infolist() if not member.is_dir()]
        is_encrypted = any(member.flag_bits & 1 for member in archive.infolist())
    if {"[Content_Types].xml", "mimetype"}.intersection(members):  # A workbook
        return stream
    members = [name for name in members if not PurePosixPath(name).name.startswith(".")]
    if len(members) != 1 or is_encrypted:
        raise InputError(f"{stream.name} must hold one file, with no password. Unzip it, and name the files to read.")
    return stream.add_filter(lambda file: zipfile.ZipFile(file).open(members[0]))


type Chunk = FileRange | StoredBytes  # A run of complete records, which can be read any number of times


@dataclass(frozen=True)
class FileRange:
    """A chunk that is `size` bytes of `file`, from the offset `start`."""

    file: FileVersion
    start: int
    size: int

    def read(self) -> bytes:
        """Return the bytes. Raise InputError if the file has changed."""
        with self.file.guard_version(), wrap_read_errors(self.file.path.name), self.file.path.open("rb") as opened:
            opened.seek(self.start)
            return opened.read(self.size)


@dataclass(frozen=True)
class StoredBytes:
    """A chunk that is saved in the store."""

    block: Block

    def read(self) -> bytes:
        """Return the stored bytes."""
        return to_numpy(combine_chunks(self.block.read().column(0))).tobytes()


class RecordBuffer(NamedTuple):
    """Complete records in the first `size` bytes of a `buffer` that is reused for the next ones."""

    offset: int  # in the stream
    buffer: bytearray
    size: int
    is_last: bool


def split_chunks(stream: Stream, start: int, find_end: Callable[[bytearray], int]) -> Iterator[RecordBuffer]:
    """Split `stream` from the offset `start`, at the record boundaries that `find_end` returns.

    The first chunk is short, because its scan must finish before the others start.
    """
    buffer, filled = bytearray(parts.TEXT_BYTES // 8), 0
    with stream.open() as file:
        file.read(start)
        while True:
            with memoryview(buffer) as view:
                while filled < len(buffer) and (count := file.readinto(view[filled:])):  # type: ignore[attr-defined]
                    filled += count
            if filled < len(buffer):
                del buffer[filled:]
                yield RecordBuffer(start, buffer, filled, is_last=True)
                return
            if end := find_end(buffer):
                yield RecordBuffer(start, buffer, end, is_last=False)
            elif len(buffer) == parts.TEXT_BYTES:
                raise InputError(f"{stream.name} has a line of more than {len(buffer):,} bytes, so it is not a table.")
            head = buffer[: min(end, 2**16)]
            line_count = max(head.count(b"\n"), head.count(b"\r"))
            size = min(parts.TEXT_LINES * len(head) // line_count, parts.TEXT_BYTES) if line_count else parts.TEXT_BYTES
            start, filled = start + end, filled - end
            buffer[:filled] = buffer[end:]
            buffer += bytes(max(0, size - len(buffer)))


def split_spans(buffer: bytearray, size: int, find_end: Callable[[bytearray], int]) -> Iterator[tuple[int, int]]:
    """Yield (start, end) spans of `buffer[:size]`: several if it has far more lines than TEXT_LINES, otherwise one."""
    max_bytes, stride, begin = 8 * parts.TEXT_LINES, 251, 0
    sample = buffer[:size:stride]
    if stride * max(sample.count(b"\n"), sample.count(b"\r")) > max_bytes:
        while size - begin > max_bytes and (end := find_end(buffer[begin : begin + max_bytes])):
            yield begin, begin + end
            begin += end
    if begin < size:
        yield begin, size


def make_chunk(stream: Stream, offset: int, data: memoryview, store: Store | None) -> Chunk:
    """Return a chunk for `data` at `offset` in `stream`: a file range if possible, otherwise a copy in `store`."""
    if stream.file:
        return FileRange(stream.file, offset, len(data))
    return StoredBytes(parts.store_table(pa.table({"bytes": from_numpy(np.array(data))}), store))
