"""The files at the top of a run with several reports: the overview page, and the tables of all groups or targets."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from leastwise.report.exports.latex import render_targets_latex
from leastwise.report.render import spool_csv
from leastwise.report.target_comparison import TargetComparison
from leastwise.report.tidy import build_tidy_table
from leastwise.results.gates import get_failed_gates
from leastwise.results.results import Results
from leastwise.results.runs import ReportKey, ReportRecord
from leastwise.runs.archive.pages import render_groups_overview, render_targets_overview
from leastwise.runs.archive.run_directory import GROUPS, INDEX, TARGETS, Content, read_results, write_files
from leastwise.settings import Settings
from leastwise.settings.report import OUTPUTS
lazy from leastwise.report.exports.targets_workbook import render_targets_workbook

type Errors = Mapping[ReportKey, str]  # why each report that failed did so


def write_overview(
    directory: Path, settings: Settings, records: Sequence[ReportRecord], unlabeled: int = 0, lost: Sequence[str] = ()
) -> None:
    """Write the index page and the tables of the reports in `records` to the run's `directory`.

    `unlabeled` rows belong to no group, and the groups in `lost` no longer have rows.
    """
    reports = (_read_without_effects(directory / record.folder) for record in records if not record.error)
    errors = {record.key: record.error for record in records if record.error}
    if settings.by:
        files: dict[str, Content] = {GROUPS: spool_csv([build_groups_table(reports, errors)])}
        files[INDEX] = render_groups_overview(settings, records, unlabeled, lost)
    else:
        comparison = TargetComparison.from_results(reports)
        files = render_target_tables(comparison, errors, settings)
        files[INDEX] = render_targets_overview(settings, records, comparison, [*files])
    write_files(directory, files)


def render_target_tables(comparison: TargetComparison, errors: Errors, settings: Settings) -> dict[str, Content]:
    """Return the table of all targets by file name: as CSV, and in LaTeX and Excel if `settings.format` has them."""
    table = build_targets_table(comparison, errors)
    files: dict[str, Content] = {TARGETS: spool_csv([table])}
    if "tex" in settings.format:
        files[OUTPUTS["tex"].name] = render_targets_latex(comparison, settings)
    if "xlsx" in settings.format:
        files[OUTPUTS["xlsx"].name] = render_targets_workbook(comparison, table, settings)
    return files


def build_groups_table(reports: Iterable[Results], errors: Errors) -> pa.Table:
    """Return a row per group and term of `reports`, with the fit statistics, and one row per group in `errors`."""
    terms = ((results, build_tidy_table(results, "coefficients").to_pylist()) for results in reports)
    return _stack_tables("group", terms, errors)


def build_targets_table(comparison: TargetComparison, errors: Errors) -> pa.Table:
    """Return the like of `build_groups_table` for the targets of `comparison`, with the adjusted p-values."""
    terms = ((results, comparison.list_term_rows(results)) for results in comparison.reports)
    return _stack_tables("target", terms, errors)


def _stack_tables(kind: str, reports: Iterable[tuple[Results, list[dict[str, object]]]], errors: Errors) -> pa.Table:
    tables = []
    for results, terms in reports:
        fit = {
            "rows_used": results.data.rows_used,
            "r_squared": results.ols.r_squared,
            "holdout_rmse": math.sqrt(results.risk.holdout_mse),
            "predict": results.summary.predict.answer,
            "interpret": results.summary.interpret.answer,
            "failed_gates": " ".join(get_failed_gates(results.gates)),
        }
        tables.append(pa.Table.from_pylist([{kind: results.key.label, **term, **fit} for term in terms]))
    labels, messages = pa.array([key.label for key in errors], pa.string()), pa.array([*errors.values()], pa.string())
    return pa.concat_tables([*tables, pa.table({kind: labels, "error": messages})], promote_options="permissive")


def _read_without_effects(directory: Path) -> Results:
    """Return the results in `directory` without the effect of each absorbed level, of which there may be millions."""
    results = read_results(directory)
    return replace(results, model=replace(results.model, fixed_effects={}, cross_tables=()))
