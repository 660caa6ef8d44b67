"""Renders a job's history page, and the overview page of a run's groups or targets."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2
from pydantic import TypeAdapter

from leastwise.errors import InputError
from leastwise.report.environment import create_environment
from leastwise.report.text import format_inline
from leastwise.results.gates import Gate
from leastwise.results.monitoring import Monitoring
from leastwise.results.runs import Event, ReportRecord
from leastwise.runs.archive.history import History
from leastwise.runs.archive.run_directory import RESULTS
from leastwise.runs.archive.sparklines import (
    ControlPlot,
    IntervalBar,
    Sparkline,
    build_control_plot,
    build_interval_bars,
    build_sparkline,
)
from leastwise.settings import Settings
lazy from leastwise.report.regression_table import RegressionTable
lazy from leastwise.report.target_comparison import TargetComparison, TargetEstimate

MAX_TREND_RUNS = 104
MAX_GROUP_TRENDS = 48
MAX_COMPARED_TERMS = 60


@dataclass(frozen=True)
class RecordedNames:
    """The labels of terms and columns in run.json. It substitutes for `Names`, so that no results.json is read."""

    labels: Mapping[str, str]

    def format_term(self, name: str) -> str:
        """Return the label of the term or column `name`, or `name` itself, formatted inline."""
        return self.labels.get(name) or format_inline(name)

    format_column = format_term


@dataclass(frozen=True)
class HistoryRow:
    """One run in the history."""

    number: int  # counted from the job's first run
    name: str
    reports: Sequence[ReportRecord]  # empty if the run is damaged or missing
    is_missing: bool
    approvals: Sequence[Event]

    @property
    def time(self) -> str:
        """The run's UTC time, as YYYY-MM-DD HH:MM:SS."""
        return f"{self.name[:10]} {self.name[11:13]}:{self.name[13:15]}:{self.name[15:17]}"

    @property
    def single_report(self) -> ReportRecord | None:
        """The run's only report, or None if the run has several or is unreadable."""
        return self.reports[0] if self.reports and self.reports[0].key.label is None else None

    @property
    def row_count(self) -> float:
        """The rows used in all groups, or the most that a target uses. NaN if there are none."""
        counts = [report.rows for report in self.reports]
        return (max(counts) if self.has_targets else sum(counts)) or math.nan

    @property
    def has_targets(self) -> bool:
        """Whether the run has a report for each of several targets."""
        return any(report.target_column for report in self.reports)

    @property
    def alarm_count(self) -> int | None:
        """The alarms in all reports, or None if no report had a baseline."""
        counts = [report.alarms for report in self.reports if report.alarms is not None]
        return sum(counts) if counts else None

    @property
    def gates(self) -> dict[str, Gate]:
        """Each gate's worst verdict in any group."""
        verdicts = (pair for report in self.reports for pair in report.gates.items())
        severity = ("not_checked", "passed", "inconclusive", "failed")
        return dict(sorted(verdicts, key=lambda pair: severity.index(pair[1].status)))

    @property
    def has_failed(self) -> bool:
        """Whether any report failed a gate."""
        return any(report.failed_gates for report in self.reports)

    @property
    def failed_group_count(self) -> int:
        """The number of groups or targets without a report."""
        return sum(bool(report.error) for report in self.reports)

    def get_worst_answer(self, question: str) -> str:
        """Return the worst answer of any report to `question`, which is "predict" or "interpret"."""
        answers = {getattr(report, question) for report in self.reports if not report.error}
        return next((answer for answer in ("no", "with_care", "unknown", "yes") if answer in answers), "unknown")


def render_history(history: History, settings: Settings | None = None) -> bytes:
    """Return the HTML of the history page. `settings` defaults to those of the latest report.

    Only runs already recorded as damaged are rehashed, so the cost is one run.json per run.
    """
    journal, settings = history.journal, settings or _read_latest_settings(history)
    runs = {name: history.get_record(name) for name in history.list_runs()}
    suspects = {name for run in runs.values() if run for name in run.damaged if name in runs}
    runs |= dict.fromkeys(filter(history.find_damage, suspects))
    numbers = {name: number for number, name in enumerate(sorted(journal.runs), 1)}
    entries = []
    for name, run in runs.items():
        reports, is_missing = run.reports if run else (), not (run or (history.directory / name).exists())
        entries.append(HistoryRow(numbers[name], name, reports, is_missing, journal.approvals.get(name, ())))
    recent = [entry for entry in entries if entry.reports][:MAX_TREND_RUNS][::-1]
    by_key = [{report.key: report for report in entry.reports} for entry in recent]
    latest = [report for entry in recent[-1:] for report in entry.reports if not report.error]

    def build_trend(last: ReportRecord, term: str | None) -> Sparkline:
        """Return the sparkline of `term`, or of the RMSE if it is None. A run with another target leaves a gap."""
        reports = (run_reports.get(last.key) for run_reports in by_key)
        rows = (report if report and report.response in ("", last.response) else ReportRecord() for report in reports)
        estimates = [row.get_reported_estimate(term) if term else (row.rmse, math.nan, math.nan) for row in rows]
        return build_sparkline(estimates)

    charted = latest[:MAX_GROUP_TRENDS]
    trends = {
        last.key.label: {term: build_trend(last, term) for term in (None, *last.coefficients)} for last in charted
    }
    pruned = [journal.pruned[name] for name in sorted(journal.pruned, reverse=True)]
    values = {"entries": entries, "recent": recent, "trends": trends, "pruned": pruned, "journal": journal}
    values["monitored"] = dict(_iter_monitoring(history.get_run_directory(recent[-1].name), charted) if recent else ())
    return _render_page("index", settings, latest, job=settings.name or history.directory.name, **values)


def _iter_monitoring(
    run: Path, reports: Sequence[ReportRecord]
) -> Iterator[tuple[str | None, tuple[Monitoring, ControlPlot | None]]]:
    """Yield the monitoring of each of the `reports` of `run` that has a total, with its plot if it has a backtest."""
    adapter: TypeAdapter[Monitoring | None] = TypeAdapter(Monitoring | None)
    for report in reports:
        with suppress(OSError, ValueError, AttributeError):  # Damage is reported elsewhere on the page.
            stored = json.loads((run / report.folder / RESULTS).read_bytes())
            if (monitoring := adapter.validate_python(stored.get("monitoring"))) and monitoring.total:
                plot = None if monitoring.basis == "model" else build_control_plot(monitoring.control_chart)
                yield report.key.label, (monitoring, plot)


def _read_latest_settings(history: History) -> Settings:
    """Return the display settings of the newest readable report, for use without the job file."""
    for name in history.list_runs():
        for report in record.reports if (record := history.get_record(name)) else ():
            with suppress(OSError, ValueError, LookupError, InputError):
                stored = json.loads((history.directory / name / report.folder / RESULTS).read_bytes())["settings"]
                keys = ("name", "title", "lang", "accent", "confidence")
                return Settings.parse({key: stored[key] for key in keys if key in stored})
    return Settings.parse({})


@dataclass(frozen=True)
class TermByGroup:
    """One coefficient in every group that has it."""

    term: str
    rows: list[tuple[ReportRecord, IntervalBar]]


def render_groups_overview(
    settings: Settings, reports: Sequence[ReportRecord], unlabeled: int, lost: Sequence[str]
) -> bytes:
    """Return the HTML that compares `reports`, one for each value of the column `settings.by`.

    `unlabeled` rows are in no group, and `lost` are the previous run's groups that have no rows now.
    """
    terms = Counter(term for report in reports for term in report.coefficients)
    comparisons = []
    for term in list(terms)[:MAX_COMPARED_TERMS]:
        with_term = [report for report in reports if term in report.coefficients]
        bars = build_interval_bars([report.get_reported_estimate(term) for report in with_term])
        comparisons.append(TermByGroup(term, list(zip(with_term, bars, strict=True))))
    values = {"comparisons": comparisons, "terms": terms, "gone": lost, "unlabelled": unlabeled}
    return _render_overview("groups", settings, reports, by=settings.by, **values)


@dataclass(frozen=True)
class TermByTarget:
    """One term in focus, in every target that has it. The bars share an axis in standard deviations of the target."""

    term: str
    rows: list[tuple[ReportRecord, TargetEstimate, IntervalBar]]
    test_count: int  # the p-values that Holm's method adjusts


def render_targets_overview(
    settings: Settings, reports: Sequence[ReportRecord], comparison: TargetComparison, files: Sequence[str]
) -> bytes:
    """Return the HTML that compares `reports`, one for each target of `comparison`. It links to the run's `files`."""
    records, forests = {report.target_column: report for report in reports}, []
    for term, family in islice(comparison.families.items(), MAX_COMPARED_TERMS):
        bars = build_interval_bars([row.in_target_sds for row in family.values()], includes_zero=True)
        rows = [(records[target], row, bar) for (target, row), bar in zip(family.items(), bars, strict=True)]
        forests.append(TermByTarget(term, rows, sum(math.isfinite(row.p_value) for row in family.values())))
    table = RegressionTable.from_targets(comparison.reports)
    values = {"comparisons": forests, "terms": comparison.families, "table": table, "files": files}
    return _render_overview("targets", settings, reports, max_terms=MAX_COMPARED_TERMS, **values)


def _render_overview(page: str, settings: Settings, reports: Sequence[ReportRecord], **values: Any) -> bytes:
    """Render `page`, which extends overview.html, with the columns whose base level differs among `reports`."""
    bases = {pair for report in reports for pair in report.bases.items()}
    mixed = sorted(name for name, count in Counter(name for name, _ in bases).items() if count > 1)
    fitted = [report for report in reports if not report.error]
    return _render_page(
        page, settings, fitted, reports=reports, mixed_bases=mixed, in_archive=not settings.out, **values
    )


def format_gate(settings: Settings, report: ReportRecord, name: str, gate: Gate) -> str:
    """Return the verdict of the gate `name` as plain text, in the wording of page one."""
    template = _create_environment(settings, [report]).get_template("archive/gate.txt")
    return template.render(name=name, gate=gate).strip()


def _render_page(page: str, settings: Settings, fitted: Sequence[ReportRecord], **values: Any) -> bytes:
    template = _create_environment(settings, fitted).get_template(f"archive/{page}.html")
    return template.render(values, made=fitted).encode()


def _create_environment(settings: Settings, reports: Sequence[ReportRecord]) -> jinja2.Environment:
    """Return a Jinja environment without the user's templates, which are written for reports."""
    env = create_environment(settings.lang)
    level, accent = f"{100 * settings.confidence:g}%", settings.accent or env.globals["accent"]
    names = RecordedNames({name: label for report in reports for name, label in report.labels.items()})
    env.globals.update(level=level, settings=settings, names=names, accent=accent)
    return env
