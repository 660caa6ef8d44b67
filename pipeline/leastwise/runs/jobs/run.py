"""Runs one job: into its archive, unless nothing has changed, or directly into an output directory."""

import time
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from leastwise.data.sources.files import fingerprint_source
from leastwise.errors import InputError, LeastwiseError
from leastwise.report.pdf import start_layout_worker
from leastwise.results.gates import Gate
from leastwise.results.reading import Input
from leastwise.results.runs import Event, ReportRecord, RunRecord, get_run_adapter, get_worst_exit_code
from leastwise.runs.archive.directory_names import get_job_dir
from leastwise.runs.archive.history import EXTRA_FILES, History
from leastwise.runs.archive.inputs import get_input_age_days, list_input_files
from leastwise.runs.archive.manifest import write_manifest
from leastwise.runs.archive.run_directory import RUN, replace_report
from leastwise.runs.archive.workspace import guard_writes, lock_workspace, write_durably
from leastwise.runs.jobs.baselines import BaselineFinder
from leastwise.runs.jobs.cache_key import hash_json, hash_setup
from leastwise.runs.jobs.job_file import get_job_name
from leastwise.runs.monitoring.gates import INPUT_AGE_GATE, evaluate_age_gate
from leastwise.settings import Settings
lazy from leastwise.data.table import Table
lazy from leastwise.engine.runner import Runner
lazy from leastwise.runs.archive.kept_data import keep_data
lazy from leastwise.runs.archive.pages import render_history
lazy from leastwise.runs.jobs.build import OnRead, RunBuilder

MAX_TRENDS = 24  # coefficients that run.json keeps for the index


@dataclass(frozen=True)
class JobOutcome:
    """A run of a job. `reports` has one record, or one for each group or target."""

    folder: Path
    reports: tuple[ReportRecord, ...]
    is_new: bool = True  # False if nothing had changed, and `folder` is the latest run
    approval: Event | None = None

    def failed_gates(self, report: ReportRecord) -> dict[str, Gate]:
        """Return the failed gates of `report`. An approval waives all but the input age, which keeps increasing."""
        return {name: gate for name, gate in report.failed_gates.items() if not self.approval or name == INPUT_AGE_GATE}

    @property
    def exit_code(self) -> int:
        """The command's exit code: 3 for a failed gate, 2 or 1 for a report that failed, and otherwise 0."""
        reports = (replace(report, gates=self.failed_gates(report)) for report in self.reports)
        return get_worst_exit_code(report.exit_code for report in reports)


class _RunUnchanged(Exception):
    """The latest run has the same cache key."""


def run_job(settings: Settings, *, force: bool = False, progress: bool = False) -> JobOutcome:
    """Run the job in `settings`. An unchanged job reuses its latest run, unless `force` is set."""
    if settings.keep_data and (settings.out or "-" in settings.source):
        raise InputError("keep_data copies files into the archive, so it works with neither `out` nor standard input.")
    if settings.out:
        return _run_in_directory(settings.out, settings, progress)
    directory = get_job_dir(settings.archive, get_job_name(settings))
    with lock_workspace(directory) as staging:
        history = History(directory)
        history.check_index_owner()
        return _run_in_archive(history, staging, settings, force, progress)


def _run_in_directory(out: Path, settings: Settings, progress: bool) -> JobOutcome:
    baselines = BaselineFinder.from_history(None, settings.baseline)
    with lock_workspace(out) as staging:
        reports = _build_reports(settings, staging, out, baselines, lambda *_: get_input_age_days(settings), progress)
        with guard_writes(out):
            write_manifest(staging)
            replace_report(staging, out, list_input_files(settings))
    return JobOutcome(out, reports)


def _run_in_archive(history: History, staging: Path, settings: Settings, force: bool, progress: bool) -> JobOutcome:
    baselines = BaselineFinder.from_history(history, settings.baseline)
    setup = hash_setup(settings, baselines.pinned)
    latest = next(history.iter_intact_runs(), None)
    reusable = latest if latest and not force and _is_reusable(history, *latest) else None
    run = RunRecord("", "", 0, 0, ())

    def identify_run(inputs: tuple[Input, ...]) -> None:
        nonlocal run
        data = hash_json([vars(source) for source in inputs])
        since = latest[1].data_since if latest and latest[1].data_key == data else time.time()
        run = RunRecord(hash_json([setup, data]), data, since, sum(source.size or 0 for source in inputs), ())
        if reusable and reusable[1].key == run.key:
            raise _RunUnchanged

    def on_read(table: Table, runner: Runner) -> float:
        nonlocal run
        identify_run(table.inputs)
        if settings.keep_data:
            run = replace(run, data=keep_data(table, settings, runner, history.directory, staging / EXTRA_FILES))
        return get_input_age_days(settings, run.data_since)

    try:
        if reusable and _is_worth_hashing(settings, reusable[1]) and (inputs := fingerprint_source(settings)):
            identify_run(inputs)
        with guard_writes(history.directory):
            (staged := staging / "run").mkdir()
        reports = _build_reports(settings, staged, history.directory, baselines, on_read, progress)
    except _RunUnchanged:
        assert reusable
        return _reuse_run(history, *reusable, staging, settings)

    records = [replace(item, coefficients=dict(islice(item.coefficients.items(), MAX_TRENDS))) for item in reports]
    name, head = history.make_run_name(), history.journal.head
    run = replace(run, reports=tuple(records), damaged=baselines.damaged, name=name, follows=head)
    with guard_writes(history.directory):
        write_durably(staged / RUN, get_run_adapter().dump_json(run, indent=1) + b"\n")
        write_manifest(staged)
        history.add_run(run.name, staged)
        return JobOutcome(history.publish_run(staged, run.name, _render_history(history, settings), staging), reports)


def _build_reports(
    settings: Settings, staging: Path, destination: Path, baselines: BaselineFinder, on_read: OnRead, progress: bool
) -> tuple[ReportRecord, ...]:
    """Start the PDF layout worker first, so that it loads its libraries while `RunBuilder` loads the numerical ones."""
    if not settings.has_several_reports:
        start_layout_worker(settings.format)
    return RunBuilder(settings, staging, destination, baselines, on_read).build_reports(progress=progress)


def _is_reusable(history: History, directory: Path, run: RunRecord) -> bool:
    """Return False after damage, a group's crash, lost data, or an approval that may change a failed run's baseline."""
    journal = history.journal
    is_rejected = any(report.failed_gates for report in run.reports) and directory.name not in journal.approvals
    has_crashed = any(report.error_code == LeastwiseError.exit_code for report in run.reports)
    lacks_data = not all((history.directory / file.path).is_file() for file in run.data)
    is_stale = is_rejected and journal.last_approval_follows == directory.name
    return not (history.damaged_runs or has_crashed or lacks_data or is_stale)


def _is_worth_hashing(settings: Settings, latest: RunRecord) -> bool:
    return sum(path.stat().st_size for path in list_input_files(settings)) == latest.data_size


def _reuse_run(history: History, directory: Path, run: RunRecord, staging: Path, settings: Settings) -> JobOutcome:
    if not history.is_published(directory):  # The last update of the archive was interrupted.
        with guard_writes(history.directory):
            history.publish_run(directory, directory.name, _render_history(history, settings), staging)
    gate = evaluate_age_gate(settings.gates, get_input_age_days(settings, run.data_since))
    reports = tuple(report if report.error else replace(report, gates=report.gates | gate) for report in run.reports)
    return JobOutcome(directory, reports, False, history.journal.approvals.get(directory.name, [None])[-1])


def _render_history(history: History, settings: Settings) -> bytes:
    return render_history(history, settings.model_copy(update={"name": get_job_name(settings)}))
