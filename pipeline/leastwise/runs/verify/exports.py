"""Compares a run's exported files with those regenerated from its `results.json` and the data."""

import csv
import io
import itertools
import math
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

lazy from python_calamine import CalamineWorkbook

from leastwise.report.render import spool_csv
from leastwise.report.target_comparison import TargetComparison
from leastwise.report.tidy import build_tidy_table
from leastwise.results.estimator import Capability
from leastwise.results.reported import get_reported_coefficients
from leastwise.results.results import Results
from leastwise.results.runs import ReportKey, ReportRecord
from leastwise.runs.analysis import Analysis
from leastwise.runs.archive.history import read_run
from leastwise.runs.archive.manifest import MANIFEST, read_manifest
from leastwise.runs.archive.run_directory import (
    COEFFICIENTS,
    GROUPS,
    LEFT_OUT,
    PDF,
    RESULTS,
    ROW_HASHES,
    RUN,
    TARGETS,
    Content,
)
from leastwise.runs.jobs.overview import build_groups_table, render_target_tables
from leastwise.runs.verify.audit import Audit
from leastwise.runs.verify.differences import RELATIVE_TOLERANCE, SCALE_TOLERANCE
from leastwise.settings import Settings
from leastwise.settings.report import OUTPUTS
lazy from leastwise.report.exports.html_elements import DocumentTable, Paragraph, read_sections

type Lines = Iterator[Sequence[object]]

# The columns that every release must reproduce, by file. None means all columns that both versions have.
STABLE_COLUMNS = frozendict(
    {COEFFICIENTS: None, GROUPS: None, TARGETS: None, "rows.csv": ("row", "fitted", "residual", "leverage")}
)


def check_exports(directory: Path, stored: Results, analysis: Analysis, audit: Audit) -> set[str]:
    """Compare the files in `directory` with those rendered from `stored` and the rows of `analysis`.

    Add the differences to `audit`, and return the names compared. Formats with wording need the same software.
    """
    manifest, settings = read_manifest(directory) or {}, analysis.settings
    files = dict(replace(analysis, results=stored, settings=_select_formats(settings, stored, audit)).render()[0])
    del files[RESULTS]
    if COEFFICIENTS in manifest:
        files[COEFFICIENTS] = spool_csv([build_tidy_table(stored, "coefficients")])
    if LEFT_OUT in manifest:
        files.setdefault(LEFT_OUT, b"")
    for name, content in files.items():
        _check_file(directory / name, content, stored.key.prefix, audit)
    return {*files}


def _select_formats(settings: Settings, stored: Results, audit: Audit) -> Settings:
    """Return `settings` with only the formats that this software can reproduce from `stored`."""
    reproducible = ("numbers", "words") if audit.is_same_software and not stored.settings["templates"] else ("numbers",)
    formats = ("json", *(name for name in settings.format if OUTPUTS[name].content_kind in reproducible))
    return settings.model_copy(update={"format": formats})


def check_run_files(run: Path, reports: Sequence[Results], settings: Settings, audit: Audit) -> set[str]:
    """Compare run.json and the tables of all groups or targets in `run` with `reports`, which have `settings`.

    Add the differences to `audit`, and return the names compared.
    """
    manifest, record, tables = read_manifest(run) or {}, read_run(run), dict[str, Content]()
    if GROUPS in manifest and (run / GROUPS).is_file():
        tables = {GROUPS: spool_csv([build_groups_table(reports, _read_errors(run / GROUPS, "group"))])}
    if TARGETS in manifest and (run / TARGETS).is_file():
        comparison, errors = TargetComparison.from_results(reports), _read_errors(run / TARGETS, "target")
        tables = render_target_tables(comparison, errors, _select_formats(settings, reports[0], audit))
    for name, content in tables.items():
        _check_file(run / name, content, "", audit, in_any_order=name == GROUPS)
    records = {report.key: report for report in record.reports} if record else {}
    for results in reports if RUN in manifest else ():
        if results.key not in records or not _is_consistent(records[results.key], results):
            audit.differences.append(f"{RUN} does not agree with {RESULTS}")
    return {*tables, RUN} & manifest.keys()


def _read_errors(path: Path, kind: str) -> dict[ReportKey, str]:
    """Return the error messages in the CSV file `path`, whose column `kind` has the group or the target."""
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        rows = (row for row in csv.DictReader(file) if row.get("error") and kind in row)
        return {ReportKey(**{kind: row[kind]}): row["error"] for row in rows}


def _is_consistent(record: ReportRecord, results: Results) -> bool:
    """Return whether `record`, from run.json, has the row count, verdicts and coefficients of `results`."""
    rows = get_reported_coefficients(results) if Capability.INFERENCE in results.capabilities else {}
    terms = {term: (row.estimate, row.robust_ci_low, row.robust_ci_high) for term, row in rows.items()}
    statuses = {name: gate.status for name, gate in results.gates.items()}
    expected = results.data.rows_used, statuses, results.summary.predict.answer, results.summary.interpret.answer
    actual = record.rows, {name: gate.status for name, gate in record.gates.items()}, record.predict, record.interpret
    return actual == expected and all(str(terms.get(term)) == str(row) for term, row in record.coefficients.items())


def record_coverage(paths: Iterable[str], compared: Collection[str], audit: Audit) -> None:
    """Record in `audit` which of `paths` are among `compared`, and which were checked only by hash."""
    names = {"figures/" if "figures/" in name else name.rpartition("/")[2] for name in paths} - {RESULTS, MANIFEST}
    if checked := sorted(names.intersection(compared)):
        audit.notes.append(f"Also compared with the results and the data: {', '.join(checked)}.")
    unchecked = sorted(names - {*checked})
    audit.unchecked += (f"the {'printed pages' if name == PDF else 'content'} of {name}" for name in unchecked)
    if any(name.startswith("report.") for name in checked):
        audit.unchecked.append("the pictures of the figures")


def _check_file(path: Path, content: Content, prefix: str, audit: Audit, *, in_any_order: bool = False) -> None:
    is_strict = audit.is_same_software or path.name in STABLE_COLUMNS
    regenerated = io.BytesIO(content) if isinstance(content, bytes) else content
    try:
        with path.open("rb") as file:
            if _has_same_bytes(file, regenerated):
                return
            file.seek(0)
            regenerated.seek(0)
            actual, expected = map(READERS.get(path.suffix, _read_text), (file, regenerated))
            if path.suffix == ".csv" and not audit.is_same_software:
                actual, expected = _select_shared_columns(actual, expected, STABLE_COLUMNS.get(path.name))
            if in_any_order:
                actual, expected = (iter(sorted(lines, key=lambda line: str(line[:2]))) for lines in (actual, expected))
            is_binary = path.name == ROW_HASHES
            fault = "its hashes are not those of the rows" if is_binary else _find_first_difference(actual, expected)
    except FileNotFoundError:
        fault = "it is missing"
    except Exception:  # An edited file can fail in any of its readers.
        fault = "it cannot be read"
    if fault:
        (audit.differences if is_strict else audit.tolerated).append(f"{prefix}{path.name}: {fault}")


def _has_same_bytes(first: IO[bytes], second: IO[bytes]) -> bool:
    second.seek(0)
    while (chunk := first.read(2**20)) == second.read(2**20):
        if not chunk:
            return True
    return False


def _select_shared_columns(actual: Lines, expected: Lines, only: Collection[str] | None) -> tuple[Lines, Lines]:
    headers = list(next(actual, ())), list(next(expected, ()))
    shared = [name for name in headers[0] if name in headers[1] and (only is None or name in only)]

    def project(lines: Lines, header: list[object]) -> Lines:
        indices = [header.index(name) for name in shared]
        return itertools.chain([shared], ([line[index] for index in indices] for line in lines))

    if not shared:
        return iter(headers[:1]), iter(headers[1:])
    return project(actual, headers[0]), project(expected, headers[1])


def _find_first_difference(actual: Lines, expected: Lines) -> str | None:
    """Describe the first differing cell. The tolerance is that of `find_differences`, scaled by the line's maximum."""
    for number, (line, reference) in enumerate(itertools.zip_longest(actual, expected, fillvalue=()), 1):
        scale = max((abs(value) for value in map(_parse_number, reference) if math.isfinite(value)), default=0)
        for cell, other in itertools.zip_longest(line, reference, fillvalue="(nothing)"):
            a, b = _parse_number(cell), _parse_number(other)
            is_p_value = 0 < abs(b) < SCALE_TOLERANCE and a * b > 0
            tolerance = RELATIVE_TOLERANCE * abs(b) + SCALE_TOLERANCE * scale * (not is_p_value)
            if cell != other and not abs(a - b) <= tolerance:
                return f"entry {number:,} has {str(cell)[:200]!r} in the run, and {str(other)[:200]!r} from the data"
    return None


def _parse_number(cell: object) -> float:
    try:
        return float(cell) if isinstance(cell, str | float | int) else math.nan
    except ValueError:
        return math.nan


def _read_text(file: IO[bytes]) -> Lines:
    return ([line.decode(errors="replace").rstrip()] for line in file)


def _read_csv(file: IO[bytes]) -> Lines:
    return csv.reader(line.decode(errors="replace") for line in file)


def _read_html(file: IO[bytes]) -> Lines:
    for passage in itertools.chain(*read_sections(file.read().decode()).values()):
        if isinstance(passage, Paragraph):
            yield [passage.text]
        elif isinstance(passage, DocumentTable):
            yield from ([cell.text for cell in row] for row in passage.rows)


def _read_xlsx(file: IO[bytes]) -> Lines:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(file.read()))
    for name in workbook.sheet_names:
        yield [name]
        yield from workbook.get_sheet_by_name(name, load_merged_cells=False).to_python()


def _read_docx(file: IO[bytes]) -> Lines:
    with zipfile.ZipFile(io.BytesIO(file.read())) as package:
        paragraphs = package.read("word/document.xml").decode().split("</w:p>")
    return ([text] for paragraph in paragraphs if (text := re.sub(r"<[^>]*>", "", paragraph).strip()))


READERS = frozendict({".csv": _read_csv, ".html": _read_html, ".xlsx": _read_xlsx, ".docx": _read_docx})
