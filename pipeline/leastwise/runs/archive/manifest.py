"""Writes the manifest of a directory's file hashes, and checks the directory against it."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from leastwise.results.runs import is_contained_path
from leastwise.runs.archive.workspace import write_durably

MANIFEST = "manifest.json"
FORMAT = "leastwise-manifest-1"


@dataclass(frozen=True)
class FileFault:
    """A file that does not match the manifest."""

    name: str
    kind: Literal["edited", "missing", "added"]

    def __str__(self) -> str:
        return f"{self.name} {'is' if self.kind == 'missing' else 'was'} {self.kind}"


def hash_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_manifest(directory: Path) -> str:
    """Return the SHA-256 of the manifest in `directory`, which covers all its files, or "" if there is none."""
    return hash_file(directory / MANIFEST) if (directory / MANIFEST).is_file() else ""


def list_files(directory: Path) -> list[str]:
    """Return the sorted relative paths of the files and symbolic links under `directory`. Links are not followed."""
    paths = (Path(parent, name) for parent, subdirs, files in os.walk(directory) for name in (*subdirs, *files))
    return sorted(path.relative_to(directory).as_posix() for path in paths if path.is_symlink() or not path.is_dir())


def write_manifest(directory: Path) -> None:
    """Write the manifest of all files in `directory`."""
    hashes = {name: hash_file(directory / name) for name in list_files(directory) if name != MANIFEST}
    write_durably(directory / MANIFEST, _dump_manifest(hashes))


def read_manifest(directory: Path) -> dict[str, str] | None:
    """Return the hashes by relative path, or None if `directory` has no valid Leastwise manifest."""
    with suppress(OSError, ValueError):
        match json.loads((directory / MANIFEST).read_bytes()):
            case {"format": name, "sha256": dict(hashes)} if name == FORMAT and all(map(is_contained_path, hashes)):
                return hashes
    return None


def find_faults(directory: Path) -> list[FileFault]:
    """Return the files in `directory` that were edited, removed or added since its manifest was written."""
    if (hashes := read_manifest(directory)) is None:
        return [FileFault(MANIFEST, "edited" if (directory / MANIFEST).exists() else "missing")]
    faults = [] if (directory / MANIFEST).read_bytes() == _dump_manifest(hashes) else [FileFault(MANIFEST, "edited")]
    faults += filter(None, (find_file_fault(directory, name, expected) for name, expected in hashes.items()))
    listed = {MANIFEST, *hashes}
    return faults + [FileFault(name, "added") for name in list_files(directory) if name not in listed]


def find_damage(directory: Path) -> list[FileFault]:
    """Return the edited and missing files in `directory`. An added file does not damage a run."""
    return [fault for fault in find_faults(directory) if fault.kind != "added"]


def find_file_fault(directory: Path, name: str, expected: str) -> FileFault | None:
    """Return the fault of the file `name` in `directory`, or None if its SHA-256 is `expected`."""
    path = directory / name
    with suppress(OSError):
        if path.is_file():
            return None if hash_file(path) == expected else FileFault(name, "edited")
    return FileFault(name, "missing")


def _dump_manifest(hashes: Mapping[str, str]) -> bytes:
    return json.dumps({"format": FORMAT, "sha256": hashes}, indent=1).encode() + b"\n"
