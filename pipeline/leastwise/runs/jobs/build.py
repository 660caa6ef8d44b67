"""Writes a run's reports into a staging directory. Importing this module loads the numerical libraries."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from leastwise.covariance.selection import validate_errors_setting
from leastwise.data.read import read_table
from leastwise.data.table import Table
from leastwise.engine.runner import Runner, open_runner
from leastwise.results.runs import ReportKey, ReportRecord
from leastwise.runs import exclusions
from leastwise.runs.archive.directory_names import name_group_dirs
from leastwise.runs.archive.run_directory import FINGERPRINTS, write_files
from leastwise.runs.archive.workspace import guard_writes
from leastwise.runs.jobs.baselines import Baseline, BaselineFinder
from leastwise.runs.jobs.overview import write_overview
from leastwise.runs.jobs.report_set import make_reports
from leastwise.runs.jobs.split import count_unlabeled_rows, split_run
from leastwise.runs.jobs.task import ReportInput, ReportTask, make_report
from leastwise.runs.monitoring.siblings import SiblingGroups
from leastwise.settings import Settings

type OnRead = Callable[[Table, Runner], float]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunBuilder:
    """Builds one run in `staging`. `on_read` is called with the table before analysis, and returns its age in days."""

    settings: Settings
    staging: Path
    destination: Path
    baselines: BaselineFinder
    on_read: OnRead

    def build_reports(self, *, progress: bool) -> tuple[ReportRecord, ...]:
        """Write the report, or one for each group or target and their overview, and return the records."""
        validate_errors_setting(settings := self.settings)
        if not settings.has_several_reports:
            return (make_report(self._read_input, settings.scheduler, progress),)
        with open_runner(settings.scheduler, progress=progress) as runner:
            table, shared = self._read_input(runner)
            parts = split_run(table, shared.settings, runner)
            by = table.find_column(settings.by) if settings.by else None
            siblings = SiblingGroups.from_table(table, by, settings, runner) if by else None
            names, inputs = name_group_dirs([str(key.label) for key in parts]), []
            for key, (rows, report_settings) in parts.items():
                task = replace(
                    shared, settings=report_settings, directory=self.staging / names[str(key.label)], key=key
                )
                inputs.append((rows, self._add_baseline(task, siblings, parts)))
            records = make_reports(inputs, settings.scheduler)
        if lost := _find_lost_groups(self.baselines.list_latest_groups(), parts) if by else ():
            log.warning("Groups of the previous run that have no rows now: %s.", ", ".join(map(repr, lost)))
        with guard_writes(self.destination):
            write_overview(
                self.staging, settings.model_copy(update={"by": by}), records, count_unlabeled_rows(parts), lost
            )
        return records

    def _add_baseline(
        self, task: ReportTask, siblings: SiblingGroups | None, keys: Collection[ReportKey]
    ) -> ReportTask:
        """A lost group has no report, so the gates count it in the reports of the remaining `keys`."""
        baseline = self.baselines.find_baseline(task.key)
        if siblings:
            siblings = replace(siblings, lost=_find_lost_groups(self.baselines.list_sibling_groups(baseline), keys))
        return replace(task, baseline=baseline, siblings=siblings)

    def _read_input(self, runner: Runner) -> ReportInput:
        table = read_table(None, self.settings, runner)
        age = self.on_read(table, runner)
        stored = self._read_fingerprints(table, runner)
        settings, moved, fingerprints = exclusions.resolve_exclusions(table, self.settings, runner, stored)
        if fingerprints:
            with guard_writes(self.destination):
                write_files(self.staging, {FINGERPRINTS: exclusions.serialize_fingerprints(fingerprints)})
        baseline = Baseline() if settings.has_several_reports else self.baselines.find_baseline(ReportKey())
        return table, ReportTask(settings, self.staging, self.destination, ReportKey(), baseline, age, moved)

    def _read_fingerprints(self, table: Table, runner: Runner) -> Sequence[exclusions.RowFingerprint] | None:
        """An `out` directory may contain a report on unrelated data, so only a named job reads fingerprints there."""
        if self.baselines.history:
            return exclusions.load_archive_fingerprints(self.baselines.history, table, self.settings, runner)
        return exclusions.read_fingerprints(self.destination) if self.settings.name else None


def _find_lost_groups(earlier_labels: Sequence[str], keys: Collection[ReportKey]) -> tuple[str, ...]:
    return tuple(label for label in earlier_labels if ReportKey(group=label) not in keys)
