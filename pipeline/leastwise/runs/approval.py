"""Records the approval of a run in the job's journal, and writes approved copies. The run is not modified."""

import hashlib
import itertools
import logging
from dataclasses import replace
from pathlib import Path

from leastwise.errors import InputError
from leastwise.results.runs import Event, get_timestamp
from leastwise.runs.archive.approved_copy import list_report_pdfs, render_approved_copy
from leastwise.runs.archive.history import EXTRA_FILES, History, locate_run
from leastwise.runs.archive.pages import render_history
from leastwise.runs.archive.run_directory import APPROVED, PDF, SIGNED
from leastwise.runs.archive.signing import Signer, sign_report
from leastwise.runs.archive.workspace import guard_writes, lock_workspace, write_durably

MAX_TEXT_LENGTH = 8000  # A signature holds the name and the note in UTF-16, and PDF/A limits a string to 32,767 bytes.

log = logging.getLogger(__name__)


def approve_run(path: Path, name: str, note: str, signer: Signer | None = None) -> tuple[Path, Event]:
    """Record that `name` approves the run at `path`, and write approved copies of its PDFs, which `signer` signs.

    Return the job directory and the new journal event.
    """
    if not (location := locate_run(path)):
        hint = f", such as {path.parent}" if locate_run(path.parent) else ", such as reports/NAME/latest"
        raise InputError(f"{path} is not a run in an archive. Name the directory of a whole run{hint}.")
    for flag, text in (("--name", name), ("--note", note)):
        if text != text.encode(errors="replace").decode():
            raise InputError(f"{flag} has bytes that are not text in this locale. Give it as UTF-8.")
        if signer and len(text) > MAX_TEXT_LENGTH:
            raise InputError(
                f"{flag} has {len(text):,} characters, and a signature holds {MAX_TEXT_LENGTH:,}. Shorten it."
            )
    directory, run = location
    with lock_workspace(directory) as staging, guard_writes(directory):
        history = History(directory)
        if run not in history.list_runs():
            raise InputError(f"The run {run} was pruned, so it cannot be approved.")
        if damage := history.find_damage(run):
            raise InputError(f"The run {run} is damaged, so it cannot be approved: {damage[0]}.")
        entry, certificate = history.journal.runs[run], signer.identity.fingerprint if signer else ""
        event = Event("approval", run, entry.manifest, entry.failed_gates, get_timestamp(), name, note, {}, certificate)
        event = replace(event, files=_write_copies(history, event, staging / EXTRA_FILES, signer))
        history.journal.add_event(event)
        history.save_journal(render_history(history), staging)
    if signer and not signer.identity.has_name(name):
        message = (
            "Warning: the certificate (%s) does not name %r, so verify --trust fails. Approve again under its name."
        )
        log.warning(message, signer.identity.subject, name)
    return directory, event


def _write_copies(history: History, event: Event, staging: Path, signer: Signer | None) -> dict[str, str]:
    """Write the copies for `event` to `staging`, under a new name. Return their hashes by path in the job."""
    run, record = history.directory / event.run, history.get_record(event.run)
    pdf_paths = list_report_pdfs(run)
    if signer and not pdf_paths:
        raise InputError(
            f"The run {event.run} has no {PDF} to sign. Drop --certificate, or add pdf to the job's format."
        )
    if not record:
        raise InputError(f"The run {event.run} has no readable run.json, so it cannot be approved.")
    prefixes = (f"{SIGNED if signer else APPROVED}/{event.run}-{index}" for index in itertools.count(1))
    prefix = next(prefix for prefix in prefixes if not (history.directory / prefix).exists())
    reports, hashes = {Path(report.folder): report for report in record.reports if not report.error}, {}
    subject = signer.identity.subject if signer else None
    for path in pdf_paths:
        copy = render_approved_copy(run / path, reports[Path(path).parent], event, subject)
        if signer:
            copy = sign_report(copy, signer, event.name, event.note)
        write_durably(staging / prefix / path, copy)
        hashes[f"{prefix}/{path}"] = hashlib.sha256(copy).hexdigest()
    return hashes
