"""Deletes old runs, and leaves a record of each in the job's journal."""

import shutil
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from leastwise.errors import InputError
from leastwise.results.runs import Event, get_timestamp
from leastwise.runs.archive.history import History, is_job_dir
from leastwise.runs.archive.pages import render_history
from leastwise.runs.archive.run_directory import APPROVED
from leastwise.runs.archive.workspace import guard_writes, lock_workspace
from leastwise.runs.jobs.baselines import BaselineFinder


@dataclass(frozen=True)
class RetentionPolicy:
    """The runs to prune: those in `runs`, and those that satisfy all of `keep` and `before` that are given."""

    runs: Collection[str] = ()
    keep: int | None = None  # number of newest runs to retain
    before: date | None = None

    def select_runs(self, history: History) -> list[str]:
        """Return the names of the runs in `history` to prune, the oldest first."""
        if unknown := set(self.runs) - history.journal.runs.keys():
            raise InputError(f"{history.directory} has no run {min(unknown)!r}. Give the name of a run's directory.")
        has_limit = self.keep is not None or self.before is not None
        cutoff = str(self.before or date.max)
        expired = {name for name in history.list_runs()[self.keep :] if has_limit and name < cutoff}
        return [name for name in reversed(history.list_runs()) if name in expired or name in self.runs]


def prune_runs(
    directory: Path, retention: RetentionPolicy, name: str, note: str, *, dry_run: bool
) -> tuple[list[str], list[str]]:
    """Prune the job in `directory`. Return the pruned runs, and the selected runs that the job still requires.

    The journal is saved before any deletion, so the next call completes an interrupted one. `name` and `note` are
    recorded in it. With `dry_run`, nothing is modified.
    """
    if not is_job_dir(directory):
        raise InputError(f"{directory} is not the directory of a job. Name one, such as reports/NAME.")
    with lock_workspace(directory) as staging, guard_writes(directory):
        history = History(directory)
        selected, required = retention.select_runs(history), _find_required_runs(history)
        pruned, spared = [run for run in selected if run not in required], [run for run in selected if run in required]
        if dry_run:
            return pruned, spared
        for run in pruned:
            entry, damage = history.journal.runs[run], next(iter(history.find_damage(run)), "")
            time = get_timestamp()
            event = Event("pruning", run, entry.manifest, entry.failed_gates, time, name, note, damage=damage)
            history.journal.add_event(event)
        if history.journal.pruned:
            history.save_journal(render_history(history), staging)
            _delete_pruned_runs(history, staging)
    return pruned, spared


def _find_required_runs(history: History) -> set[str]:
    """Return the names of the latest run, its pinned baselines, and the baselines of the next run."""
    if not (latest := next(history.iter_intact_runs(), None)):
        return set()
    directory, run = latest
    baselines = (BaselineFinder(history, None).find_baseline(report.key).directory for report in run.reports)
    next_baselines = {path.relative_to(history.directory).parts[0] for path in baselines if path}
    return {directory.name, *next_baselines, *(report.pinned_baseline for report in run.reports)}


def _delete_pruned_runs(history: History, staging: Path) -> None:
    """Delete each pruned run atomically, its unsigned copies, and the data that only pruned runs used."""
    journal = history.journal
    for run in journal.pruned:
        for path in (history.directory / run, *history.directory.glob(f"{APPROVED}/{run}-*")):
            if path.exists():
                shutil.rmtree(path.rename(staging / path.name), ignore_errors=True)
    used_files = {file for name in history.list_runs() for file in journal.runs[name].files}
    kept_files = {file for event in journal.runs.values() for file in event.files if file.startswith("data/")}
    for file in kept_files - used_files:
        (history.directory / file).unlink(missing_ok=True)
