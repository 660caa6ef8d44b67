"""A job directory: its runs in order, its journal, the link to the latest run, and the index page."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import ValidationError

from leastwise.errors import InputError
from leastwise.results.runs import RUN_NAME, Event, ReportRecord, RunRecord, get_run_adapter
from leastwise.runs.archive.journal import JOURNAL, Journal
from leastwise.runs.archive.latest import publish_latest, stage_latest
from leastwise.runs.archive.manifest import MANIFEST, find_damage, hash_manifest, list_files
from leastwise.runs.archive.run_directory import INDEX, LATEST, RUN
from leastwise.runs.archive.workspace import write_durably

GENERATOR = b'<meta name="generator" content="Leastwise'
EXTRA_FILES = "beside"  # workspace subdirectory of new files for the job directory, such as kept data

log = logging.getLogger(__name__)


def read_run(directory: Path) -> RunRecord | None:
    """Return the run.json in `directory`, or None if it is missing or invalid."""
    try:
        return get_run_adapter().validate_json((directory / RUN).read_bytes())
    except OSError, ValidationError:
        return None


def is_job_dir(directory: Path) -> bool:
    """Return whether `directory` has a journal or a run, and is not itself a report."""
    paths = directory.iterdir() if directory.is_dir() and not (directory / MANIFEST).exists() else ()
    return any(path.name == JOURNAL or re.fullmatch(RUN_NAME, path.name) for path in paths)


def locate_run(path: Path) -> tuple[Path, str] | None:
    """Return the job directory and the run name if `path` is an archived run or a job's `latest`, and else None."""
    run = path.resolve()
    if run.name == LATEST and (digest := hash_manifest(run)):  # a copy, on a file system without symbolic links
        siblings = (other for other in sorted(run.parent.iterdir(), reverse=True) if other != run)
        run = next((other for other in siblings if hash_manifest(other) == digest), run)
    return (run.parent, run.name) if re.fullmatch(RUN_NAME, run.name) and run.is_dir() else None


class History:
    """The runs and the journal of one job. Modify it only while holding the directory's workspace lock.

    A run is published before its journal line, and runs of Leastwise 0.1.0 have no line. A missing line depends only
    on the run, so every reader derives the same one, and the next writer saves it.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        run_names = sorted(path.name for path in directory.iterdir() if re.fullmatch(RUN_NAME, path.name))
        self.journal = Journal.from_directory(directory)
        self._records: dict[str, RunRecord | None] = {}
        self._intact: dict[str, bool] = {}
        self._added: dict[str, Path] = {}
        for name in run_names:
            if name not in self.journal.runs:
                self.add_run(name, directory / name)

    def check_index_owner(self) -> None:
        """Raise InputError if the directory has no runs and an index.html that Leastwise did not write."""
        index = self.directory / INDEX
        if index.is_file() and not self.journal.runs and GENERATOR not in index.read_bytes():
            raise InputError(f"{index} is not the history of a job. Choose another name or archive.")

    def add_run(self, name: str, run: Path) -> None:
        """Add the sealed directory `run` to the in-memory journal under `name`."""
        record, self._added[name] = read_run(run), run
        self._records[name] = record
        failed = dict.fromkeys(gate for report in (record.reports if record else ()) for gate in report.failed_gates)
        files = {file.path: file.sha256 for file in record.data} if record else {}
        self.journal.add_event(Event("run", name, hash_manifest(run), failed_gates=tuple(failed), files=files))

    def get_run_directory(self, name: str) -> Path:
        """Return the directory of the run `name`, which is the staging one if it was added and is not yet published."""
        return staged if (staged := self._added.get(name)) and staged.is_dir() else self.directory / name

    def list_runs(self) -> list[str]:
        """Return the names of the unpruned runs in the journal, the newest first."""
        return sorted(self.journal.runs.keys() - self.journal.pruned.keys(), reverse=True)

    def get_record(self, name: str) -> RunRecord | None:
        """Return the cached run.json of the run `name`, or None if it cannot be read."""
        if name not in self._records:
            self._records[name] = read_run(self.directory / name)
        return self._records[name]

    def is_accepted(self, name: str, report: ReportRecord) -> bool:
        """Return whether `report` of the run `name` can be a baseline: it failed no gate, or the run was approved."""
        return not report.error and (not report.failed_gates or name in self.journal.approvals)

    def find_damage(self, name: str) -> list[str]:
        """Return a message for each way in which the run `name` differs from its manifest or its journal line."""
        run = self.directory / name
        if not run.is_dir():
            return ["its directory is missing"]
        is_recorded = hash_manifest(run) == self.journal.runs[name].manifest
        return [*map(str, find_damage(run))] or ([] if is_recorded else [f"it is not the run that {JOURNAL} records"])

    @property
    def damaged_runs(self) -> tuple[str, ...]:
        """The names of the runs that `is_intact` has rejected so far."""
        return tuple(name for name, is_intact in self._intact.items() if not is_intact)

    def is_intact(self, name: str) -> bool:
        """Return whether the run `name` is undamaged. The result is cached, and damage is logged once."""
        if name not in self._intact:
            self._intact[name] = not (damage := self.find_damage(name))
            if damage:
                log.warning("The run %s is damaged, and is skipped: %s.", self.directory / name, damage[0])
        return self._intact[name]

    def iter_intact_runs(self) -> Iterator[tuple[Path, RunRecord]]:
        """Yield the directory and record of each undamaged run, the newest first. Runs are checked lazily."""
        for name in self.list_runs():
            if self.is_intact(name) and (run := self.get_record(name)):
                yield self.directory / name, run

    def make_run_name(self) -> str:
        """Return a UTC timestamp that sorts after every run's name, even if the clock was set back."""
        timestamp = datetime.now(UTC)
        with suppress(ValueError):
            last = datetime.strptime(max(self.journal.runs), "%Y-%m-%dT%H%M%S.%f%z")
            timestamp = max(timestamp, last + timedelta(milliseconds=1))
        return f"{timestamp:%Y-%m-%dT%H%M%S}.{timestamp.microsecond // 1000:03}Z"

    def is_published(self, run: Path) -> bool:
        """Return whether `run` is the latest, the journal is saved, and the index page shows the journal's head."""
        index = self.directory / INDEX
        is_stored = self.journal.saved_count == len(self.journal.lines)
        is_indexed = index.is_file() and self.journal.head.encode() in index.read_bytes()
        return is_stored and is_indexed and hash_manifest(self.directory / LATEST) == hash_manifest(run)

    def publish_run(self, run: Path, name: str, index: bytes, staging: Path) -> Path:
        """Move `run` into the archive as `name`, point `latest` to it, and return its new path.

        All disk space is allocated in `staging` before any change becomes visible.
        """
        stage_latest(run, name, staging)
        self.save_journal(index, staging, (run, self.directory / name))
        publish_latest(self.directory, staging)
        return self.directory / name

    def save_journal(self, index: bytes, staging: Path, *moves: tuple[Path, Path]) -> None:
        """Save the journal and the page `index`, after the staged files and `moves` that the journal refers to."""
        write_durably(staging / JOURNAL, self.journal.to_bytes())
        write_durably(staging / INDEX, index)
        extra_dir = staging / EXTRA_FILES
        extra_files = [(extra_dir / name, self.directory / name) for name in list_files(extra_dir)]
        pages = [(staging / name, self.directory / name) for name in (JOURNAL, INDEX)]
        for staged, target in (*extra_files, *moves, *pages):
            target.parent.mkdir(parents=True, exist_ok=True)
            staged.replace(target)
