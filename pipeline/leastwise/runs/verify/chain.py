"""Checks a job's runs and kept data against its journal."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from leastwise.results.runs import Event
from leastwise.runs.archive.approved_copy import ApprovalRecord
from leastwise.runs.archive.history import History
from leastwise.runs.archive.journal import JOURNAL, Journal
from leastwise.runs.archive.latest import is_dropped_link, read_link_target
from leastwise.runs.archive.manifest import find_faults, find_file_fault, hash_manifest
from leastwise.runs.archive.run_directory import INDEX, LATEST
from leastwise.runs.verify.audit import Audit


def check_order(history: History, audit: Audit) -> None:
    """Add to `audit` the faults of the journal, the run order and `latest`, and a note for each pruned run."""
    journal, latest = history.journal, history.directory / LATEST
    audit.differences += journal.faults
    for earlier, later in itertools.pairwise(journal.runs):
        if later < earlier:
            audit.differences.append(f"the run {later} is out of order: it joined the archive after {earlier}")
    head = _read_indexed_head(history.directory)  # The journal is reread next, as a run may just have ended.
    if head and head not in journal.to_bytes() + Journal.from_directory(history.directory).to_bytes():
        audit.differences.append(f"{JOURNAL} has lost or changed lines: the history shows a later one")
    hashes = {journal.runs[name].manifest for name in history.list_runs()}
    target = read_link_target(latest)
    if target and not latest.is_dir():  # a dangling link, or a file that replaces a link
        if target not in journal.runs:
            audit.differences.append(f"the run {target} is missing, although {LATEST} points to it")
    elif not is_dropped_link(latest) and (hash_manifest(latest) not in hashes or (not target and find_faults(latest))):
        audit.differences.append(f"{LATEST} is not one of the job's runs")
    for name, event in journal.pruned.items():
        failed = f" It had failed {', '.join(event.failed_gates)}." if event.failed_gates else ""
        damage = f" It was damaged by then: {event.damage}." if event.damage else ""
        audit.notes.append(f"{name} was pruned {describe_event(event)}{failed}{damage}")


def _read_indexed_head(directory: Path) -> bytes | None:
    """Return the journal hash in the index page. The page is written last, so the journal must contain that hash."""
    match = (directory / INDEX).is_file() and re.search(rb'data-journal="(\w+)"', (directory / INDEX).read_bytes())
    return match[1] if match else None


def check_link(history: History, name: str) -> Iterator[str]:
    """Yield a message if the run `name` does not match its journal line, or the line before it has changed."""
    event, record = history.journal.runs[name], history.get_record(name)
    if (digest := hash_manifest(history.directory / name)) != event.manifest:
        other = next((entry.run for entry in history.journal.runs.values() if entry.manifest == digest), None)
        yield f"its directory holds the run {other}" if other else f"its manifest is not the one that {JOURNAL} records"
    elif record and record.name not in ("", name):
        yield f"its directory holds the run {record.name}"
    elif record and record.name and record.follows != event.follows:
        yield f"a run, an approval or a pruning before it is gone from {JOURNAL}, or was changed"


def check_kept_data(history: History, names: Sequence[str], audit: Audit) -> None:
    """Check the hashes of the data that the runs `names` keep, and add the outcome to `audit`."""
    files = {path: digest for name in names for path, digest in history.journal.runs[name].files.items()}
    faults = [fault for path, digest in files.items() if (fault := find_file_fault(history.directory, path, digest))]
    audit.differences += map(str, faults)
    if files and not faults:
        audit.notes.append(f"Kept data: {len(files):,} of {len(files):,} files match their hashes.")


def describe_event(event: Event | ApprovalRecord) -> str:
    """Return who caused `event`, when and why, as the end of a sentence."""
    note = f": {' '.join(event.note.split()).rstrip('.。')}" if event.note.strip() else ""
    return f"by {' '.join(event.name.split())} at {event.time}{note}."
