"""Reads the results in a run directory or a PDF, and checks its files against the manifest."""

import hashlib
import json
import logging
from pathlib import Path

lazy from pypdf import PdfReader
lazy from pypdf.errors import PyPdfError

from leastwise.errors import InputError
from leastwise.report.redaction import SOURCE_HASH_KEY
from leastwise.results.migrations import StoredResults, open_results
from leastwise.runs.archive.manifest import MANIFEST, find_faults, find_file_fault, list_files, read_manifest
from leastwise.runs.archive.run_directory import INDEX, PDF, RESULTS
from leastwise.runs.verify.audit import Audit

type StoredReports = dict[Path, StoredResults]


def inspect_run(path: Path) -> tuple[Audit, StoredReports]:
    """Return the audit of the files at `path`, and the readable results by their report directory or PDF."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Name the directory of a job or a run, or a report.pdf.")
    audit, reports = Audit(), {}
    for name, content in (_inspect_directory if path.is_dir() else _inspect_pdf)(path, audit).items():
        try:
            reports[(path / name).parent if path.is_dir() else path] = open_results(content, path)
        except InputError:
            if not audit.differences:
                raise
            audit.differences.append(f"{name} cannot be read")
    return audit, reports


def _inspect_directory(directory: Path, audit: Audit) -> dict[str, bytes]:
    has_groups = (directory / INDEX).exists() and any(directory.glob(f"*/{MANIFEST}"))
    if not (has_groups or any((directory / name).exists() for name in (MANIFEST, RESULTS, PDF))):
        raise InputError(f"{directory} is neither a run nor a job. Name the directory of one.")
    manifest, results = read_manifest(directory), {}
    audit.differences += map(str, find_faults(directory))
    for name in list_files(directory) if manifest is None else manifest:
        if (path := directory / name).name == RESULTS and path.is_file():
            try:
                results[name] = path.read_bytes()
            except OSError as error:
                raise InputError(f"Cannot read {path}: {error.strerror}.") from None
            # Edited results can be given a new manifest, but the PDF embeds an independent copy.
            if (pdf := path.with_name(PDF)).is_file() and not _embeds_results(pdf, results[name]):
                audit.differences.append(f"{name} is not the one embedded in {PDF}")
    if manifest and not audit.differences:
        audit.notes.append(f"All {len(manifest)} files match the manifest.")
    return results


def _inspect_pdf(path: Path, audit: Audit) -> dict[str, bytes]:
    expected, embedded = (read_manifest(path.parent) or {}).get(path.name), _read_embedded_results(path)
    if expected and (fault := find_file_fault(path.parent, path.name, expected)):
        audit.differences.append(str(fault))
    elif embedded is None:
        raise InputError(f"{path} is not a PDF with a results.json in it. Name a report.pdf or a run directory.")
    elif expected:
        audit.notes.append("The PDF matches its manifest.")
    else:
        audit.notes.append("The PDF holds readable results, but has no manifest beside it.")
    return {RESULTS: embedded} if embedded else {}


def _embeds_results(pdf: Path, content: bytes) -> bool:
    """Return whether `pdf` embeds the results.json `content`, or a copy that was redacted from it."""
    embedded, digest = _read_embedded_results(pdf), hashlib.sha256(content).hexdigest()
    try:
        return embedded == content or json.loads(embedded or b"")[SOURCE_HASH_KEY] == digest
    except ValueError, LookupError, TypeError:
        return False


def _read_embedded_results(path: Path) -> bytes | None:
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        return PdfReader(path).attachments[RESULTS][0]
    except PyPdfError, OSError, LookupError, ValueError, TypeError, AttributeError:  # All mean a broken PDF.
        return None
