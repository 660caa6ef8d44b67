"""Writes one report into a staging directory."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote

from leastwise.data.table import Table
from leastwise.engine.process_state import override_process_state
from leastwise.engine.runner import Runner, open_runner
from leastwise.errors import InputError
from leastwise.report.document import render_template
from leastwise.report.environment import load_translations
from leastwise.report.names import DisplayNames
from leastwise.report.view import View
from leastwise.results.changes import FollowedExclusion
from leastwise.results.estimator import Capability
from leastwise.results.reported import get_reported_coefficients
from leastwise.results.runs import ReportKey, ReportRecord
from leastwise.runs.analysis import Analysis, analyze_table
from leastwise.runs.archive.run_directory import INDEX, write_files
from leastwise.runs.archive.workspace import guard_writes
from leastwise.runs.jobs.baselines import Baseline
from leastwise.runs.monitoring.drift.compare import StoredRun
from leastwise.runs.monitoring.siblings import SiblingGroups
from leastwise.runs.review import RunContext
from leastwise.settings import Settings

type Exclusions = tuple[FollowedExclusion, ...]
type ReportInput = tuple[Table, ReportTask]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReportTask:
    """The inputs of a report other than its table. It is picklable, for worker processes."""

    settings: Settings
    directory: Path
    destination: Path  # the job directory or `out`, for links and messages
    key: ReportKey = field(default_factory=ReportKey)
    baseline: Baseline = field(default_factory=Baseline)
    input_age_days: float = 0
    exclusions: Exclusions = ()
    siblings: SiblingGroups | None = None


def make_report(read: Callable[[Runner], ReportInput], scheduler: str | None, progress: bool) -> ReportRecord:
    """Analyze the table and task that `read` returns, write the report, and return its record."""
    with override_process_state():  # once, for analysis and rendering
        with open_runner(scheduler, progress=progress) as runner:
            table, task = read(runner)
            context = load_run_context(task.key.group, task.baseline, task.input_age_days, task.exclusions)
            context = replace(context, links=_build_links(task), siblings=task.siblings)
            analysis = analyze_table(table, task.settings, runner, context)
        del table  # Free its blocks before the PDF layout.
        return write_report(analysis, task.directory, task.destination)


def load_run_context(group: str | None, baseline: Baseline, age_days: float, exclusions: Exclusions) -> RunContext:
    """Load `baseline`, and return the context of `group`. An unreadable baseline is an error only if it is pinned."""
    try:
        earlier = StoredRun.from_directory(baseline.directory) if baseline.directory else None
    except InputError as error:
        if baseline.is_pinned:
            raise
        log.warning("Nothing is compared. %s", error)
        earlier, baseline = None, replace(baseline, is_lost=True)
    if earlier:
        is_pinned, rejected_count = baseline.is_pinned, baseline.rejected_count
        earlier = earlier.annotate_reference(is_baseline=is_pinned, damaged=baseline.damaged, rejected=rejected_count)
    return RunContext(group, earlier, age_days, baseline.is_lost, exclusions)


def write_report(analysis: Analysis, directory: Path, destination: Path) -> ReportRecord:
    """Render `analysis` into the staging `directory`, and return its record. Write errors name `destination`."""
    files, notices = analysis.render()
    with guard_writes(destination):
        write_files(directory, files)
    name = "" if analysis.results.key.label is None else directory.name
    return replace(describe_report(analysis), folder=name, files=tuple(files), notices=notices)


def _build_links(task: ReportTask) -> dict[str, str]:
    """Return relative URLs that stay inside the job directory, so that the archive is relocatable."""
    links = {} if task.key.label is None else {"overview": f"../{INDEX}"}
    if not task.settings.out:
        job, earlier = "../" * (1 + len(links)), task.baseline.directory and task.baseline.directory.resolve()
        links["history"] = job + INDEX
        if earlier and earlier.is_relative_to(directory := task.destination.resolve()):
            # The baseline's row in the history outlives its directory, which `prune` deletes.
            links["compared"] = f"{job}{INDEX}#{quote(earlier.relative_to(directory).parts[0])}"
    return links


def describe_report(analysis: Analysis) -> ReportRecord:
    """Return the record of `analysis` for run.json, the history page and the terminal."""
    results, settings, changes = analysis.results, analysis.settings, analysis.results.changes
    terms = get_reported_coefficients(results) if Capability.INFERENCE in results.capabilities else {}
    names = DisplayNames(results, settings.columns, load_translations(settings.lang).gettext)
    labels = {name: names.format_term(name) for name in (*terms, *results.data.columns)}
    in_use = {*terms, *(name for name, column in results.data.columns.items() if column.role != "unused")}
    change_text = render_template("archive/terminal.txt", results, settings, medium="terminal").strip()
    return ReportRecord(
        group=results.group,
        target_column=results.key.target,
        summary=f"{analysis!r}\n{change_text}".strip(),
        rows=results.data.rows_used,
        rmse=View(results, settings).estimates[0].rmse,
        r_squared=results.ols.r_squared,
        predict=results.summary.predict.answer,
        interpret=results.summary.interpret.answer,
        alarms=changes.alarms if changes else None,
        departures=len(results.departures),
        gates=results.gates,
        coefficients={term: (row.estimate, row.robust_ci_low, row.robust_ci_high) for term, row in terms.items()},
        errors_trusted=results.summary.errors_trusted,
        bases={name: entry.levels[0] for name, entry in results.model.design.variables.items() if entry.levels},
        response=results.model.target,
        target=names.format_column(names.target),
        unit=names.get_unit(names.target),
        is_logged=names.target != results.model.target,
        by=names.format_column(settings.by or ""),
        labels={name: label for name, label in labels.items() if label != name and name in in_use},
        pinned_baseline=changes.against.name if changes and changes.against.is_baseline else "",
    )
