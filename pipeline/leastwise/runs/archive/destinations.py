"""Validates the output path of predictions, so that no other file is overwritten."""

import csv
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

lazy from pyarrow.parquet import read_schema
lazy from python_calamine import CalamineWorkbook

from leastwise.errors import InputError
from leastwise.runs.archive.history import is_job_dir
from leastwise.runs.archive.journal import JOURNAL
from leastwise.runs.archive.manifest import MANIFEST, read_manifest
from leastwise.runs.archive.run_directory import APPROVED, INDEX, LATEST, RESULTS, SIGNED, is_archived

UNSUPPORTED_SUFFIXES = (
    "xls xlsm xlsb ods json jsonl ndjson feather arrow dta sav sas7bdat db sqlite gz bz2 xz zst zip html pdf docx toml"
)


def check_destination(out: Path, input_paths: Collection[Path], *, force: bool) -> None:
    """Raise InputError if `out` is in a stored run, is one of `input_paths`, or has an unsupported extension.

    Without `force`, an existing file is also rejected unless it is empty or contains only predictions.
    """
    if out.is_dir():
        raise InputError(f"--out names a directory, {out}. Name a CSV, XLSX or Parquet file.")
    if out.exists() and any(map(out.samefile, input_paths)):
        raise InputError(f"--out names the input, {out}. Choose another file.")
    if _is_run_file(out.resolve()):
        raise InputError(f"{out} belongs to a stored run, which must not change. Choose a path outside it.")
    if out.suffix[1:].lower() in UNSUPPORTED_SUFFIXES.split():
        raise InputError(f"Predictions are written as CSV, XLSX or Parquet, not {out.suffix}. Choose another name.")
    if out.is_file() and not (force or _is_replaceable(out)):
        raise InputError(f"{out} exists, and holds more than predictions. Choose another file, or add --force.")


def _is_run_file(path: Path) -> bool:
    """Return whether `path` belongs to a run or an archive. A `run --out` directory may also contain user files."""
    if is_archived(path) or (path.name in (RESULTS, MANIFEST) and path.exists()):
        return True
    for directory in path.parents:
        name = path.relative_to(directory).as_posix()
        is_reserved = name.partition("/")[0] in (INDEX, JOURNAL, LATEST, "data", APPROVED, SIGNED)
        is_archive_file = is_reserved and (directory / INDEX).exists() and is_job_dir(directory)
        if is_archive_file or name in (read_manifest(directory) or ()):
            return True
    return False


def _is_replaceable(path: Path) -> bool:
    """Return whether `path` is empty, or a predictions file with no column or sheet appended."""
    with suppress(Exception):  # An unreadable file is not a predictions file.
        if not path.stat().st_size:
            return True
        *names, last = _read_column_names(path)
        return str(last).endswith("reason") and f"{str(last).removesuffix('reason')}pi_low" in names
    return False


def _read_column_names(path: Path) -> Sequence[object]:
    if path.suffix.lower() == ".parquet":
        return list(read_schema(path).names)
    if path.suffix.lower() == ".xlsx":
        with CalamineWorkbook.from_path(path) as workbook:
            (sheet,) = workbook.sheet_names
            return workbook.get_sheet_by_name(sheet, load_merged_cells=False).to_python(nrows=1)[0]
    with path.open(encoding="utf-8", newline="") as file:
        return next(csv.reader(file))
