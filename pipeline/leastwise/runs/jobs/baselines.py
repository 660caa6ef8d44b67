"""Finds the run that a new report is compared with: the pinned one, or the last that passed or was approved."""

import logging
from dataclasses import dataclass
from pathlib import Path

from leastwise.errors import InputError
from leastwise.results.runs import ReportKey, ReportRecord
from leastwise.runs.archive.directory_names import find_group_dir
from leastwise.runs.archive.history import History, locate_run
from leastwise.runs.archive.latest import resolve_latest
from leastwise.runs.archive.manifest import MANIFEST, find_damage
from leastwise.runs.archive.run_directory import RESULTS, read_results

MAX_LOOKBACK_RUNS = 10  # limit of the search for a group or a target that recent runs lack

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Baseline:
    """The earlier report that one report is compared with."""

    directory: Path | None = None
    is_pinned: bool = False
    is_lost: bool = False  # A baseline should exist, but none is usable.
    damaged: tuple[str, ...] = ()  # runs skipped as damaged
    rejected_count: int = 0  # number of runs skipped for a failed gate


@dataclass(frozen=True)
class BaselineFinder:
    """Selects the baseline of each report in a run, from the `pinned` run or else the `history`."""

    history: History | None
    pinned: Path | None  # undamaged
    damaged_pin: tuple[str, ...] = ()

    @classmethod
    def from_history(cls, history: History | None, pinned: Path | None) -> BaselineFinder:
        """Resolve `pinned`, a run directory or the name of a run in `history`. A damaged one is logged and skipped."""
        if pinned is None:
            return cls(history, None)
        candidates = map(resolve_latest, [pinned, *([history.directory / pinned.name] if history else [])])
        run = next((path for path in candidates if (path / MANIFEST).exists() or (path / RESULTS).exists()), None)
        if run is None:
            raise InputError(f"The baseline {pinned} is not a run. Give a run's directory, or its name in the archive.")
        run = Path(*locate_run(run) or (run,))  # A copy named `latest` is recorded under its run's name.
        if damage := find_damage(run):
            log.warning("The baseline %s is damaged, and is skipped: %s.", run, damage[0])
            return cls(history, None, (run.resolve().name,))
        return cls(history, run)

    @property
    def damaged(self) -> tuple[str, ...]:
        """The names of the damaged runs skipped so far."""
        return tuple(dict.fromkeys((*self.damaged_pin, *(self.history.damaged_runs if self.history else ()))))

    def list_latest_groups(self) -> list[str]:
        """Return the group labels of the latest undamaged run."""
        latest = next(self.history.iter_intact_runs(), None) if self.history else None
        return [report.group for report in latest[1].reports if report.group is not None] if latest else []

    def list_sibling_groups(self, baseline: Baseline) -> list[str]:
        """Return the group labels of the archived run that contains `baseline`."""
        run = self.history and baseline.directory and self.history.get_record(baseline.directory.resolve().parent.name)
        return [report.group for report in run.reports if report.group is not None] if run else []

    def find_baseline(self, key: ReportKey) -> Baseline:
        """Return the baseline of the report `key`. That of a target may be an earlier run on that target alone."""
        if self.pinned and (directory := _find_report(self.pinned, key)):
            return Baseline(directory, is_pinned=True, damaged=self.damaged)
        history, miss_count, rejected = self.history, 0, 0
        is_lost = self.pinned is not None and not _is_new(key, is_single_report=(self.pinned / RESULTS).exists())
        for name in history.list_runs() if history else ():
            assert history
            record = history.get_record(name)
            report = next((entry for entry in record.reports if _matches_key(entry, key)), None) if record else None
            if record and report is None:
                is_lost |= not _is_new(key, is_single_report=record.reports[0].key.label is None)
                if (miss_count := miss_count + 1) == MAX_LOOKBACK_RUNS:
                    break
            elif report and not history.is_accepted(name, report):
                rejected += bool(report.failed_gates)
            elif history.is_intact(name) and report:
                return Baseline(history.directory / name / report.folder, damaged=self.damaged, rejected_count=rejected)
        return Baseline(is_lost=is_lost or bool(self.damaged), damaged=self.damaged, rejected_count=rejected)


def _is_new(key: ReportKey, *, is_single_report: bool) -> bool:
    """Return whether the report `key`, which an earlier run lacks, is a new one. If not, the grouping has changed."""
    return key.target is not None or (key.group is not None and not is_single_report)


def _matches_key(report: ReportRecord, key: ReportKey) -> bool:
    return report.key == key or (report.key.label is None and report.response == key.target)


def _find_report(run: Path, key: ReportKey) -> Path | None:
    if key.target is not None and (run / RESULTS).exists():
        return run if read_results(run).model.target == key.target else None
    directory = run if key.label is None else find_group_dir(run, key.label)
    return directory if directory and (directory / RESULTS).exists() else None
