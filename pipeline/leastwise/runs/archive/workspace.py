"""Atomic writes: of one file, or of a run that is built in a hidden staging directory under a lock."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO

from filelock import FileLock, Timeout

from leastwise.errors import InputError, MachineError

LOCK, WORKSPACE = ".leastwise-lock", ".leastwise-partial"
MAX_ATTEMPTS = 100  # to create a directory that concurrent runs remove

log = logging.getLogger(__name__)


@contextmanager
def guard_writes(directory: Path) -> Iterator[None]:
    """Convert an OSError to a MachineError that names `directory`."""
    try:
        yield
    except OSError as error:
        raise MachineError(f"Cannot write to {directory}: {error.strerror or error}.") from None


def write_durably(path: Path, content: bytes | IO[bytes]) -> None:
    """Write `content` to `path` and fsync it, creating parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        if isinstance(content, bytes):
            file.write(content)
        else:
            content.seek(0)
            shutil.copyfileobj(content, file)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that atomically replaces `path` on success. A device or a pipe is written directly."""
    is_device = path.exists() and not path.is_file()
    target = path if is_device else path.resolve()
    partial = path if is_device else target.with_name(f".{path.name}.{os.getpid()}.partial")
    with guard_writes(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                if target.is_file():
                    shutil.copymode(target, partial)
                yield file
            if not is_device:
                partial.replace(target)
        finally:
            if not is_device:
                partial.unlink(missing_ok=True)


@contextmanager
def lock_workspace(directory: Path) -> Iterator[Path]:
    """Lock `directory`, and yield an empty staging directory in it. The OS releases the lock of a killed process."""
    created = [path for path in (directory, *directory.parents) if not os.path.lexists(path)]
    if not (nearest := (directory, *directory.parents)[len(created)]).is_dir() and os.path.lexists(nearest):
        raise InputError(f"{nearest} is not a directory. Choose another output path.")
    staging, lock = directory / WORKSPACE, FileLock(directory / LOCK)
    try:
        with guard_writes(directory):
            _acquire_lock(lock, directory)
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
        yield staging
    finally:
        if lock.is_locked:
            shutil.rmtree(staging, ignore_errors=True)
            with suppress(OSError):  # A process that waits on a deleted lock file creates a new one.
                (directory / LOCK).unlink()
            lock.release()
        with suppress(OSError):  # Remove the created directories if they are still empty.
            for path in created:
                path.rmdir()


def _acquire_lock(lock: FileLock, directory: Path) -> None:
    timeout, attempts = 0, 0
    while not lock.is_locked:
        try:
            directory.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=timeout)
        except Timeout:
            log.info("Waiting for another run in %s.", directory)
            timeout = -1
        except FileNotFoundError, FileExistsError:  # A concurrent run removed its empty directories.
            if (attempts := attempts + 1) == MAX_ATTEMPTS:
                raise
