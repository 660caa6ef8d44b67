"""Writes the several reports of one run: small ones in parallel processes, and large ones in turn on all threads."""

import logging
import os
import shutil
from dataclasses import replace
from pathlib import Path

from leastwise.engine.cores import get_process_count
from leastwise.engine.worker import map_in_processes
from leastwise.errors import InputError, LeastwiseError, MachineError
from leastwise.report.pdf.archival import share_fonts
from leastwise.results.runs import ReportKey, ReportRecord
from leastwise.runs.archive.manifest import write_manifest
from leastwise.runs.archive.workspace import guard_writes
from leastwise.runs.jobs.task import ReportInput, ReportTask, make_report
from leastwise.sample.derived import NoRowKeptError

MAX_CELLS_SENT = 1_000_000  # A worker gets a copy of its report's cells.

log = logging.getLogger(__name__)


def make_reports(inputs: list[ReportInput], scheduler: str | None) -> tuple[ReportRecord, ...]:
    """Write a report for each of `inputs`, and return their records. Large tables use the Dask `scheduler`, if any.

    A report that fails gets a record with the reason. It raises only on a `MachineError`, or if every report fails.
    """
    small = [(table, task) for table, task in inputs if table.rows_read * len(table.columns) <= MAX_CELLS_SENT]
    pool_size = min(get_process_count(), len(small))
    with share_fonts():
        pooled = map_in_processes(_try_report, small, _record_killed, pool_size, share_fonts) if pool_size > 1 else ()
        finished = {record.key: record for record in pooled}
        records = tuple(finished.get(task.key) or _try_report((table, task), scheduler) for table, task in inputs)
    # A group that --where empties is omitted.
    kept = tuple(record for record in records if record.error_code or not record.error)
    records = kept or (replace(records[0], error_code=InputError.exit_code),)
    if all(record.error for record in records):
        error_type = InputError if records[0].error_code == InputError.exit_code else LeastwiseError
        raise error_type(format_total_failure(records[0].key, str(records[0].error)))
    return records


def format_total_failure(key: ReportKey, reason: str) -> str:
    """Return the error message of a run in which every report failed, that of `key` for `reason`."""
    return f"No {key.kind} has a report. For {key.label!r}: {reason}"


def _try_report(report_input: ReportInput, scheduler: str | None = None) -> ReportRecord:
    task = report_input[1]
    try:
        record = make_report(lambda _: report_input, scheduler, progress=False)
    except MachineError:
        raise
    except InputError as error:
        return _record_failure(task, str(error), 0 if isinstance(error, NoRowKeptError) else error.exit_code)
    except Exception as error:
        log.exception("The %s %r failed.", task.key.kind, task.key.label)
        return _record_failure(task, f"The program failed with {type(error).__name__}.")
    with guard_writes(task.destination):
        write_manifest(task.directory)
    return record


def _record_failure(task: ReportTask, reason: str, exit_code: int = LeastwiseError.exit_code) -> ReportRecord:
    """Remove the output of `task` and return its error record. `reason` is stored, so directories are stripped."""
    shutil.rmtree(task.directory, ignore_errors=True)
    for path in filter(None, (task.settings.templates, task.settings.logo, task.baseline.directory)):
        for directory in (path.resolve().parent, path.parent):
            reason = reason.replace(f"{directory}{os.sep}", "") if directory != Path() else reason
    return ReportRecord.from_error(task.key, reason, exit_code)


def _record_killed(report_input: ReportInput) -> ReportRecord:
    return _record_failure(report_input[1], "Its process was killed, possibly because memory ran out.")
