"""Recomputes a stored run's results from the data, and classifies the differences."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from leastwise.data.query.tables import sort_sources
from leastwise.data.read import read_table
from leastwise.data.sources.files import find_files
from leastwise.data.sources.formats import reset_inapplicable_settings
from leastwise.data.table import Table
from leastwise.engine.runner import Runner, open_runner
from leastwise.errors import InputError
from leastwise.report.redaction import SOURCE_HASH_KEY, redact_results
from leastwise.results.migrations import StoredResults
from leastwise.results.reading import Input
from leastwise.results.results import Provenance, Results
from leastwise.results.software import compute_code_hash, get_versions
from leastwise.runs.analysis import Analysis, analyze_table
from leastwise.runs.archive.manifest import read_manifest
from leastwise.runs.archive.run_directory import PDF, ROW_HASHES
from leastwise.runs.jobs.job_file import get_suggested_settings
from leastwise.runs.monitoring.drift.row_hashes import RowHashSample
from leastwise.runs.review import RunContext
from leastwise.runs.verify.audit import Audit
from leastwise.runs.verify.differences import ABSENT, Difference, find_differences
from leastwise.runs.verify.estimates import READING, list_estimate_patterns
from leastwise.runs.verify.exports import check_exports, check_run_files, record_coverage
from leastwise.sample.strata import split_domains
from leastwise.settings import Settings

type Diffs = list[Difference]

# An earlier release chose these where CR2 is now the default. They are requested, so that their errors are compared.
FORMER_DEFAULTS = ("hc3", "cr1", "newey_west", "driscoll_kraay")


def recompute_run(run: Path, reports: Mapping[Path, StoredResults], data: tuple[str, ...], audit: Audit) -> None:
    """Refit `reports`, the stored results of `run` by directory or PDF, on `data`, and add the outcome to `audit`."""
    find_files(Settings.parse({"source": data}))  # A missing file is a usage error, not a difference.
    first = next(iter(reports.values())).results
    initial_count, upgrades, misread, compared = len(audit.differences), _describe_upgrades(first.provenance), [], set()
    audit.is_same_software = not upgrades
    with open_runner(progress=True) as runner:
        try:
            settings = _restore_settings(first, data)
            table = read_table(None, settings, runner)
            groups = split_domains(table, settings, runner) if settings.by else {}
        except InputError as error:
            audit.differences.append(f"the data cannot be read as the run read it: {error}")
            if upgrades:
                audit.notes.append(f"If the data is the run's own, the cause is another release: {upgrades}.")
            return
        input_diffs = [*_compare_inputs(first.provenance.inputs, table.inputs)]
        audit.differences += input_diffs
        for directory, stored in reports.items():
            group, prefix = stored.results.group, stored.results.key.prefix
            try:
                subset = table if group is None else groups.get(group)
                analysis = _refit_report(stored.results, directory, subset, data, runner)
            except InputError as error:
                audit.differences.append(f"{prefix}the data cannot be fitted as the run fitted it: {error}")
                misread.append(audit.differences[-1])
                continue
            diffs = _compare_results(stored, analysis, is_pdf=directory.is_file())
            if _is_file(first.provenance.inputs[0]) != _is_file(table.inputs[0]):
                # Reading decisions are specific to the source type.
                diffs = [diff for diff in diffs if not diff.matches_path(["data.decisions"])]
            errors, tolerated = _partition_differences(stored, analysis.results, diffs) if upgrades else (diffs, [])
            audit.differences += (f"{prefix}{diff}" for diff in errors)
            audit.tolerated += (f"{prefix}{diff}" for diff in tolerated)
            if any(not diff.matches_path(READING) for diff in errors):
                stored_diffs = (diff for diff in diffs if diff.stored is not ABSENT)
                misread += (f"{prefix}{diff}" for diff in stored_diffs if diff.matches_path(READING))
            if directory.is_dir() and not errors:  # Exports would only repeat the differences in the results.
                compared |= check_exports(directory, stored.results, analysis, audit)

    compared |= check_run_files(run, [report.results for report in reports.values()], settings, audit)
    if len(audit.differences) == initial_count:
        audit.notes.append(f"The {'estimates' if upgrades else 'results'} match those recomputed from the data.")
        record_coverage(read_manifest(run) or [PDF], compared, audit)
    if upgrades:
        audit.notes.append(f"The run was made with other software, so only its estimates must agree: {upgrades}.")
    if upgrades and misread and not input_diffs:
        cause = f"the data is unchanged, but this release reads it differently ({misread[0].rstrip('.')})"
        version = first.provenance.versions.get("leastwise")
        audit.notes.append(f"The cause: {cause}. To reproduce the run, verify it with Leastwise {version}.")
    if first.changes:
        audit.unchecked.append("what changed, which depends on an earlier run")
    audit.unchecked.append("the solvers' times and the measures of their own rounding")


def _compare_results(stored: StoredResults, analysis: Analysis, *, is_pdf: bool) -> Diffs:
    """Return the differences between `stored` and `analysis`, which is first redacted if `stored` was."""
    content = dict(stored.content)
    if is_pdf and content.pop(SOURCE_HASH_KEY, None):
        analysis = replace(analysis, results=redact_results(analysis.results, analysis.settings))
    return [*find_differences(content, analysis.to_dict())]


def _is_file(source: Input) -> bool:
    return source.size is not None


def _describe_upgrades(provenance: Provenance) -> str:
    """Describe the versions that differ between `provenance` and this installation, or return ""."""
    old, new = provenance.versions, get_versions()
    changed = [f"{name} {old.get(name)} then, {new[name]} now" for name in new if old.get(name) != new[name]]
    if old.get("leastwise") == new["leastwise"] and provenance.code_sha256 != compute_code_hash():
        changed.append(f"another build of leastwise {new['leastwise']}")
    return "; ".join(changed)


def _partition_differences(stored: StoredResults, results: Results, diffs: Diffs) -> tuple[Diffs, Diffs]:
    """Return the `diffs` between two releases that are in estimates, and the others. Empty new fields are dropped."""
    nonempty = [diff for diff in diffs if diff.stored is not ABSENT or diff.recomputed]
    patterns = list_estimate_patterns(stored.version, nonempty, perfect_fit=results.ols.perfect_fit)

    def is_estimate(diff: Difference) -> bool:
        """A stored null is not an estimate, even if it is now a number."""
        is_new = diff.stored is None and isinstance(diff.recomputed, float)
        return diff.matches_path(patterns) and not is_new and not diff.is_solver_error

    return [*filter(is_estimate, diffs)], [diff for diff in nonempty if not is_estimate(diff)]


def _restore_settings(results: Results, data: tuple[str, ...]) -> Settings:
    """Return the settings of `results`, reading from `data` and never from a path that the run stores."""
    overrides: dict[str, object] = {
        "source": data,
        "source_env": None,
        "logo": None,
        "templates": None,
        "embed_data": False,
    }
    robust, has_lags = results.ols.robust, results.settings.get("newey_west_lags") is not None
    is_default = robust.selection_reason == "negligible_leverage" or (robust.method == "hc3" and not results.absorbed)
    if _describe_upgrades(results.provenance) and robust.method in FORMER_DEFAULTS and not (has_lags or is_default):
        overrides["errors"] = robust.method
    if results.suggestion and results.suggestion.adopted and _describe_upgrades(results.provenance):
        # The search may change between releases, so refit the model that it selected.
        overrides |= {"improve": False, "features": None, **get_suggested_settings(results.suggestion)}
    settings = Settings.parse(results.settings | overrides)
    if results.data.query_tables:  # The query finds its files by name, so they may be given in any order.
        return sort_sources(settings, [decision.source for decision in results.data.decisions])
    return reset_inapplicable_settings(settings)


def _compare_inputs(stored: Sequence[Input], given: Sequence[Input]) -> Iterator[str]:
    """Yield the mismatches in count or hash. Names are ignored, and an in-memory table is not compared with a file."""
    if len(stored) != len(given):
        yield f"the run read {len(stored)} files, and the data has {len(given)}"
        return
    for old, new in zip(stored, given, strict=True):
        if _is_file(old) == _is_file(new) and old.sha256 != new.sha256:
            yield f"the SHA-256 of the input {new.name} is {old.sha256} in the run, and {new.sha256} from the data"


def _refit_report(
    stored: Results, directory: Path, table: Table | None, data: tuple[str, ...], runner: Runner
) -> Analysis:
    """Refit `stored` on `table`. The changes and the input age are taken as stored, and the gates are reevaluated."""
    if table is None:
        raise InputError("It has no such group.")
    context = RunContext.from_results(stored)
    with suppress(OSError, ValueError, LookupError, TypeError):  # `check_exports` reports a damaged file.
        hashes = RowHashSample.from_bytes((directory / ROW_HASHES).read_bytes())
        context = replace(context, hashed_columns=hashes.columns)
    return analyze_table(table, _restore_settings(stored, data), runner, context)
