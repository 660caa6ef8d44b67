"""Checks the structure of a SAS transport file, version 5 or 8, which ReadStat reads to its end without checking."""

import re

from leastwise.data.sources.streams import Stream
from leastwise.errors import InputError

RECORD_BYTES = 80
CHUNK_BYTES = 2**14 * RECORD_BYTES
HEADER = re.compile(rb"HEADER RECORD\*{7}(MEMBER |MEMBV8 |OBS    |OBSV8  ) HEADER RECORD!{7}(.{15})", re.DOTALL)


def check_transport_file(stream: Stream, row_bytes: int) -> None:
    """Raise InputError unless `stream` holds exactly one member, whose rows of `row_bytes` bytes are complete.

    A file is whole records of 80 bytes, and only blanks follow its last row. Version 8 also states the row count.
    """
    size, member_count, data_start, declared_rows, tail = 0, 0, None, 0, b""
    with stream.open() as file:
        while chunk := file.read(CHUNK_BYTES):
            for header in (match for match in HEADER.finditer(chunk) if not match.start() % RECORD_BYTES):
                if header[1].startswith(b"MEMB"):
                    member_count += 1
                else:
                    data_start = size + header.start() + RECORD_BYTES
                    declared_rows = int(header[2]) if header[2].strip().isdigit() else 0
            size, tail = size + len(chunk), (tail + chunk[-RECORD_BYTES:])[-RECORD_BYTES:]
    if member_count > 1:
        raise InputError(f"{stream.name} holds {member_count} data sets (members). Export the one to read by itself.")
    row_count, padding = divmod(size - (data_start or 0), max(1, row_bytes))
    ends_in_row = padding > RECORD_BYTES or tail[len(tail) - padding :].strip(b" \0")
    if data_start is None or size % RECORD_BYTES or ends_in_row or row_count < declared_rows:
        raise InputError(f"{stream.name} is truncated: it ends before its last row does. Export it again.")
