"""Output for a terminal or a log that is safe in any encoding and for any characters in the user's data."""

import io
import logging
import os
import re
import sys
from collections.abc import Buffer, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, TextIO, cast

from leastwise.data.sources.urls import redact_passwords
from leastwise.errors import MachineError

CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e]")

write_errors: list[OSError] = []  # errors from writing to standard output, which do not stop the command


def print_lines(*lines: object, err: bool = False) -> None:
    """Print `lines` with control characters escaped: to standard output, or if `err` to standard error.

    All messages pass through here. Passwords in URLs are masked on standard error.
    """
    stream: TextIO | None = sys.stderr if err else sys.stdout
    if stream is None:  # It was closed before the program started.
        return
    with _handle_write_errors(stream):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
        for line in map(str, lines):
            print(_escape_controls(redact_passwords(line) if err else line), file=stream, flush=True)


def flush_streams() -> None:
    """Flush both standard streams, so that a write error is raised now and not at interpreter shutdown."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with _handle_write_errors(stream):
            stream.flush()


@contextmanager
def open_standard_output() -> Iterator[BinaryIO]:
    """Yield standard output as a binary file for UTF-8 data. Control characters are escaped only on a terminal."""
    if sys.stdout is None:
        raise MachineError("Standard output is closed. Name a file with --out.")
    with _handle_write_errors(sys.stdout):
        yield cast(BinaryIO, _TerminalWriter()) if sys.stdout.isatty() else sys.stdout.buffer
        sys.stdout.flush()


class _TerminalWriter(io.RawIOBase):
    def writable(self) -> bool:
        return True

    def write(self, content: Buffer) -> int:
        sys.stdout.write(_escape_controls(bytes(content).decode(errors="backslashreplace")))
        return len(bytes(content))


def _escape_controls(text: str) -> str:
    return CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


@contextmanager
def _handle_write_errors(stream: TextIO) -> Iterator[None]:
    """Redirect `stream` to the null device on a write error. A broken pipe, as from `head`, is not recorded."""
    try:
        yield
    except OSError as error:
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            write_errors.append(error)
        with suppress(OSError), open(os.devnull, "wb") as null_device:  # noqa: PTH123
            os.dup2(null_device.fileno(), stream.fileno())


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_lines(self.format(record), err=True)


def configure_logging(*, quiet: bool = False) -> None:
    """Send the package's log to standard error, from level INFO or, if `quiet`, from WARNING."""
    logger = logging.getLogger("leastwise")
    logger.handlers, logger.propagate = [_StderrHandler()], False
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
