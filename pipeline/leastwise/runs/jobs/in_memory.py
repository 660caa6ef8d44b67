"""Runs a job's analysis for the Python API, without an output directory or an archive."""

import warnings
from dataclasses import replace
from functools import partial

from leastwise.covariance.selection import validate_errors_setting
from leastwise.data.read import read_table
from leastwise.data.sources.frames import get_pandas_index
from leastwise.data.table import Table
from leastwise.engine.runner import open_runner
from leastwise.errors import InputError
from leastwise.results.runs import ReportKey
from leastwise.runs.analysis import Analysis, analyze_table
from leastwise.runs.archive.directory_names import get_job_dir
from leastwise.runs.archive.history import History
from leastwise.runs.archive.inputs import get_input_age_days
from leastwise.runs.archive.run_directory import INDEX
from leastwise.runs.exclusions import load_archive_fingerprints, resolve_exclusions
from leastwise.runs.jobs.analysis_sets import GroupedAnalysis, MultiTargetAnalysis
from leastwise.runs.jobs.baselines import Baseline, BaselineFinder
from leastwise.runs.jobs.job_file import get_job_name
from leastwise.runs.jobs.report_set import format_total_failure
from leastwise.runs.jobs.split import count_unlabeled_rows, split_run
from leastwise.runs.jobs.task import load_run_context
from leastwise.sample.derived import NoRowKeptError
from leastwise.settings import Settings

type AnyAnalysis = Analysis | GroupedAnalysis | MultiTargetAnalysis


def analyze_job(settings: Settings) -> AnyAnalysis:
    """Analyze the source in `settings`. The job's archive is only read, for the fingerprints of excluded rows."""
    directory = get_job_dir(settings.archive, get_job_name(settings))
    history = History(directory) if directory.is_dir() else None
    return analyze_source(None, settings.model_copy(update={"keep_data": False}), history)


def analyze_source(frame: object, settings: Settings, history: History | None = None) -> AnyAnalysis:
    """Analyze `frame`, or the source in `settings` if it is None. `history` locates excluded rows that moved."""
    validate_errors_setting(settings)
    if settings.keep_data:
        raise InputError("keep_data copies files into an archive, and analyze() has none. Run a job file instead.")
    baselines = BaselineFinder.from_history(None, settings.baseline) if settings.has_several_reports else None
    age = get_input_age_days(settings)
    with open_runner(settings.scheduler) as runner:
        table = read_table(frame, settings, runner)
        fingerprints = load_archive_fingerprints(history, table, settings, runner) if history else None
        resolved, exclusions, _ = resolve_exclusions(table, settings, runner, fingerprints)

        def analyze_part(key: ReportKey, rows: Table, part_settings: Settings) -> Analysis:
            baseline = baselines.find_baseline(key) if baselines else Baseline(settings.baseline, is_pinned=True)
            context = load_run_context(key.group, baseline, age, exclusions)
            links = {} if key.label is None else {"overview": f"../{INDEX}"}
            analysis = analyze_table(rows, part_settings, runner, replace(context, links=links))
            reanalyze = partial(_reanalyze_with_rows, frame, part_settings, key.group)
            repeat_with_rows = reanalyze if analysis.fitted_rows is None else None
            return replace(analysis, repeat_with_rows=repeat_with_rows, source_index=get_pandas_index(frame))

        if not settings.has_several_reports:
            return analyze_part(ReportKey(), table, resolved)
        parts, analyses, failures, empty_error = split_run(table, resolved, runner), {}, {}, None
        for key, part in parts.items():
            try:
                analyses[str(key.label)] = analyze_part(key, *part)
            except NoRowKeptError as error:
                empty_error = error
            except InputError as error:
                failures[key] = str(error)
    if empty_error and not (analyses or failures):
        raise empty_error
    for key, message in failures.items():
        if not analyses:
            raise InputError(format_total_failure(key, message))
        warnings.warn(f"The {key.kind} {key.label!r} has no analysis. {message}", stacklevel=3)
    if not settings.by:
        return MultiTargetAnalysis(analyses, failures, settings)
    settings = settings.model_copy(update={"by": table.find_column(settings.by)})
    return GroupedAnalysis(analyses, failures, settings, count_unlabeled_rows(parts))


def _reanalyze_with_rows(frame: object, settings: Settings, group: str | None) -> Analysis:
    analysis = analyze_source(frame, settings.model_copy(update={"format": ("rows",)}))
    return analysis if isinstance(analysis, Analysis) else analysis[group]
