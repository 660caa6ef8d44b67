"""Finds the files that the settings name, and hashes them."""

import glob
import hashlib
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from typing import Self

from leastwise.data.sources.datasets import NOT_DATA, get_partition_directories, list_dataset_files
from leastwise.data.sources.urls import is_database_url
from leastwise.errors import InputError, suggest_name
from leastwise.results.reading import Input
from leastwise.settings import Settings

SQLITE_START = b"SQLite format 3\0"
HASH_CHUNK_BYTES = 2**25  # Large, because the hashing thread must reacquire the GIL between chunks.


def find_files(settings: Settings) -> tuple[Path, ...] | None:
    """Return the files of `settings.source` in reading order, or None if it is a URL, a pipe or not given."""
    sources = settings.source
    if not sources or settings.source_env or "-" in sources or any(map(is_database_url, sources)):
        return None
    expanded = [*_expand_source(source) for source in sources]
    paths = {path.resolve(): path.absolute() for path in expanded}  # Each file counts once.
    return tuple(paths.values()) if all(path.is_file() for path in paths.values()) else None


def find_hashable_files(settings: Settings) -> tuple[Path, ...] | None:
    """Return the files of `settings.source`, or None unless they hold all the data, as with SQLite in WAL mode."""
    paths = find_files(settings)
    return None if paths and settings.query and any(map(_has_write_ahead_log, paths)) else paths


def _has_write_ahead_log(path: Path) -> bool:
    with wrap_read_errors(path.name), path.open("rb") as file:
        head = file.read(20)
    return head.startswith(SQLITE_START) and head.endswith(b"\2\2")


@dataclass(frozen=True)
class FileVersion:
    """A file's size and modification time when the run began. Its hash and its rows must come from that version."""

    path: Path
    size: int
    modified: int
    name: str  # prefixed with the partition directories, if it is part of a dataset

    @classmethod
    def from_path(cls, path: Path, directories: Sequence[str] = ()) -> Self:
        """Return the current version of `path`, named with its partition `directories`."""
        with wrap_read_errors(path.name):
            status = path.stat()
        return cls(path, status.st_size, status.st_mtime_ns, "/".join([*directories, path.name]))

    @contextmanager
    def guard_version(self) -> Iterator[None]:
        """Raise InputError on exit if the file has changed, whether or not the body failed."""
        try:
            yield
        finally:
            if replace(FileVersion.from_path(self.path), name=self.name) != self:
                raise make_modified_error(self.name)


def get_file_versions(settings: Settings, paths: Sequence[Path]) -> list[FileVersion]:
    """Return the version of each of `paths`. A file that `settings.source` names directly has no partitions."""
    is_single_file = Path(settings.source[0]).expanduser().is_file() and len(paths) == 1
    return [FileVersion.from_path(path, () if is_single_file else get_partition_directories(path)) for path in paths]


def make_modified_error(name: str) -> InputError:
    """Return the error for the file `name`, which was modified during the run."""
    return InputError(f"{name} changed while it was being read. Run again once it is complete.")


def fingerprint_source(settings: Settings) -> tuple[Input, ...] | None:
    """Return the name, hash and size of each file of `settings.source`, or None if it does not consist of files."""
    paths = find_hashable_files(settings)
    return None if paths is None else tuple(map(fingerprint_file, get_file_versions(settings, paths)))


def fingerprint_file(version: FileVersion, canceled: Event | None = None) -> Input:
    """Return the name, SHA-256 and size of the file `version`. Raise CancelledError once `canceled` is set."""
    path, hasher = version.path, hashlib.sha256()
    with version.guard_version(), wrap_read_errors(path.name), path.open("rb") as file:
        buffer = memoryview(bytearray(min(version.size + 1, HASH_CHUNK_BYTES)))
        while count := file.readinto(buffer):
            if canceled and canceled.is_set():
                raise CancelledError
            hasher.update(buffer[:count])
        return Input(version.name, hasher.hexdigest(), file.tell())


@contextmanager
def wrap_read_errors(name: str, *error_types: type[Exception]) -> Iterator[None]:
    """Convert OSError, EOFError and `error_types` into an InputError that names the file `name`."""
    expected: tuple[type[Exception], ...] = (OSError, EOFError, *error_types)
    try:
        yield
    except InputError:
        raise
    except expected as error:
        reason = (getattr(error, "strerror", None) or str(error) or type(error).__name__).splitlines()[0].rstrip(".")
        advice = "" if isinstance(error, PermissionError) else " It may be truncated or damaged: export it again."
        raise InputError(f"Cannot read {name}: {reason[:200]}.{advice}") from None


def _expand_source(source: str) -> list[Path]:
    path = Path(source).expanduser()
    if path.is_dir():
        with wrap_read_errors(source):
            return sorted(list_dataset_files(path), key=_make_sort_key)
    if path.exists():
        return [path]
    matches = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    if files := [match for match in matches if match.is_file() and not NOT_DATA.match(match.name)]:
        return sorted(files, key=_make_sort_key)
    if re.search(r"[*?\[]", source):
        raise InputError(f"No file matches {source}.")
    siblings = sorted(other.name for other in path.parent.glob("*") if other.suffix == path.suffix)
    advice = suggest_name(path.name, siblings) if siblings else "Check the path."
    raise InputError(f"File not found: {source}. {advice}")


def _make_sort_key(path: Path) -> list[str]:
    """Return a natural sort key for `path`, which orders part-2 before part-10."""
    return [token.zfill(20) if token.isdigit() else token for token in re.split(r"(\d+)", str(path))]
