"""Writes and reads the directory of one run."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

from leastwise.errors import InputError
from leastwise.runs.archive.manifest import MANIFEST, list_files, read_manifest, write_manifest
from leastwise.runs.archive.workspace import guard_writes, lock_workspace, write_durably
lazy from leastwise.results.migrations import open_results
lazy from leastwise.results.results import Results

type Content = bytes | IO[bytes]

RESULTS, PDF, HTML, COEFFICIENTS = "results.json", "report.pdf", "report.html", "coefficients.csv"
LEFT_OUT, ROW_HASHES, FINGERPRINTS, RUN = "left_out_rows.csv", "row_hashes.bin", "exclusions.json", "run.json"
INDEX, GROUPS, TARGETS, LATEST = "index.html", "groups.csv", "targets.csv", "latest"
APPROVED, SIGNED = "approved", "signed"  # a job's directories of unsigned and of signed approved copies
REPORT_FILES = (HTML, PDF, RESULTS, COEFFICIENTS, LEFT_OUT, ROW_HASHES)  # recognized as such without a manifest


def write_files(directory: Path, files: Mapping[str, Content]) -> None:
    """Write `files`, by relative path, into the staging `directory`. The write is not atomic."""
    for name, content in files.items():
        write_durably(directory / name, content)


def write_directory(directory: Path, files: Mapping[str, Content], inputs: Collection[Path] = ()) -> dict[str, Path]:
    """Stage `files` and their manifest, then move them into `directory`. Return the paths by file name."""
    with lock_workspace(directory) as staging, guard_writes(directory):
        write_files(staging, files)
        write_manifest(staging)
        replace_report(staging, directory, inputs)
    return {name: directory / name for name in (*files, MANIFEST)}


def replace_report(staged: Path, directory: Path, inputs: Collection[Path]) -> None:
    """Move the sealed report in `staged` into `directory`, replacing only the files of an earlier report.

    Raise InputError if that would overwrite one of `inputs`, an archived run or an unrelated file.
    """
    names, old_names = list_files(staged), _list_report_files(directory)
    if is_archived(directory):
        raise InputError(f"{directory} belongs to an archived run, which never changes. Choose another directory.")
    input_paths = {path.resolve() for path in inputs}
    for name in names:
        path = directory / name
        if path.resolve() in input_paths:
            raise InputError(f"The report would overwrite its input, {path}. Choose another directory.")
        if conflict := _find_conflict(directory, name, old_names):
            raise InputError(f"{conflict} is not from an earlier report. Move it, or choose another directory.")

    # In this order, the manifest lists every report file even if the process is killed at any step.
    for name in old_names.difference(names):
        if (directory / name).resolve() not in input_paths and not _find_conflict(directory, name, old_names):
            (directory / name).unlink(missing_ok=True)
            with suppress(OSError):
                for parent in Path(name).parents[:-1]:
                    (directory / parent).rmdir()
    for name in sorted(names, key=lambda name: name != MANIFEST):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (staged / name).replace(directory / name)


def is_archived(path: Path) -> bool:
    """Return whether `path` is an archived run, or is inside one."""
    resolved = path.resolve()
    return any(RUN in (read_manifest(directory) or ()) for directory in (resolved, *resolved.parents))


def list_group_dirs(run: Path) -> list[str]:
    """Return the names of the directories of the groups or targets of `run`. A run of one report has none."""
    return [name.partition("/")[0] for name in read_manifest(run) or () if name.endswith(f"/{RESULTS}")]


def _list_report_files(directory: Path) -> set[str]:
    if (listed := read_manifest(directory)) is not None:
        return {*listed, MANIFEST}
    with suppress(InputError):
        read_results(directory)
        return {*REPORT_FILES, MANIFEST}
    return set()


def _find_conflict(directory: Path, name: str, report_files: Collection[str]) -> Path | None:
    path = directory / name
    for parent in (directory / part for part in Path(name).parents[:-1]):
        if parent.is_symlink() or parent.is_file():
            return parent
    return path if os.path.lexists(path) and (name not in report_files or path.is_dir()) else None


def read_results(run: Path) -> Results:
    """Return the results of `run`, a report directory or a results.json, migrated to the current format."""
    try:
        results = open_results((run / RESULTS if run.is_dir() else run).read_bytes(), run).results
    except OSError:
        paths = [run / LATEST] if (run / LATEST).is_dir() else sorted(path.parent for path in run.glob(f"*/{RESULTS}"))
        hint = f", such as {paths[0]}" if paths else ""
        raise InputError(f"{run} has no readable results.json. Name the directory of a run or a group{hint}.") from None
    if results.model.design.absorbed and not results.model.fixed_effects:
        raise InputError(f"{run} is the copy from a PDF, which omits the absorbed effects. Name the run's directory.")
    return results
