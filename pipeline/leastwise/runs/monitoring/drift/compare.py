"""Compares a run with an earlier one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np

from leastwise.errors import InputError
from leastwise.results.changes import (
    Changes,
    CoefficientChange,
    DistributionShift,
    ErrorChange,
    Reference,
    RowTurnover,
    StatusChange,
)
from leastwise.results.estimator import Capability
from leastwise.results.monitoring import Monitoring
from leastwise.results.results import Results
from leastwise.runs.archive.manifest import hash_file
from leastwise.runs.archive.run_directory import RESULTS, ROW_HASHES, read_results
from leastwise.runs.monitoring.drift.coefficient_drift import (
    can_test_drift,
    find_comparable_terms,
    has_same_terms,
    measure_drift,
)
from leastwise.runs.monitoring.drift.columns import compare_columns
from leastwise.runs.monitoring.drift.distribution_shift import measure_shifts, sort_shifts
from leastwise.runs.monitoring.drift.new_rows import NewRowSums, infer_new_rows, measure_new_rows
from leastwise.runs.monitoring.drift.rmse import compare_holdout_rmse, compare_new_row_rmse
from leastwise.runs.monitoring.drift.row_hashes import RowDiff, RowHashSample, find_new_rows
from leastwise.runs.monitoring.drift.stored_fit import StoredFit
from leastwise.sample.model_matrix import ModelMatrix
from leastwise.settings import Settings


@dataclass(frozen=True)
class StoredRun:
    """The results and row hashes of a run directory."""

    reference: Reference
    results: Results
    row_hashes: RowHashSample

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Read the run in `directory`, or in the directory of the given results file."""
        results = read_results(directory)
        directory = directory.resolve() if directory.is_dir() else directory.resolve().parent
        try:
            row_hashes = RowHashSample.from_bytes((directory / ROW_HASHES).read_bytes())
            digest = hash_file(directory / RESULTS)
        except OSError, ValueError, KeyError:
            raise InputError(f"{directory} has no readable {ROW_HASHES}. Name a complete run directory.") from None
        name = (directory if results.key.label is None else directory.parent).name
        return cls(Reference(name, results.provenance.created, digest), results, row_hashes)

    def annotate_reference(self, *, is_baseline: bool, damaged: tuple[str, ...] = (), rejected: int = 0) -> Self:
        """Return a copy whose reference records `is_baseline`, and the `damaged` and `rejected` runs skipped."""
        reference = replace(self.reference, is_baseline=is_baseline, damaged=damaged, rejected=rejected)
        return replace(self, reference=reference)


def compare_with_rows(earlier: StoredRun, later: Results, diff: RowDiff, model_matrix: ModelMatrix) -> Changes:
    """Compare `later` with `earlier` during a run, measuring the rows of `model_matrix` that `diff` marks as new."""
    before, after = StoredFit(earlier.results), StoredFit(later)
    new_rows = measure_new_rows(before, after, _select_terms(earlier.results, later), diff, model_matrix)
    return _build_changes(earlier.reference, before, after, diff.turnover, new_rows)


def apply_backtest(changes: Changes, monitoring: Monitoring) -> Changes:
    """Return `changes` with the alarms and the allowances for variation that the signals of `monitoring` give."""
    error, holdout, shifts, signals = changes.new_rows_error, changes.holdout_error, changes.shifts, monitoring.signals
    if error and (signal := signals.get("max_new_rows_rmse_increase")):
        error = replace(error, least_increase=signal.observed - 1, alarm=not signal.is_ordinary)
    if holdout and (signal := signals.get("max_rmse_increase")):
        holdout = replace(holdout, least_increase=holdout.after / holdout.before / signal.observed - 1)
    if signal := signals.get("max_shifted_columns"):
        shifted = {item.column for item in signal.evidence}
        shifts = sort_shifts(replace(shift, alarm=shift.column in shifted) for shift in shifts)
    alarms = _count_alarms(error, changes.moves, shifts)
    return replace(changes, alarms=alarms, new_rows_error=error, holdout_error=holdout, shifts=shifts)


def _count_alarms(
    error: ErrorChange | None, moves: Sequence[CoefficientChange], shifts: Sequence[DistributionShift]
) -> int:
    return bool(error and error.alarm) + sum(move.alarm for move in moves) + sum(shift.alarm for shift in shifts)


def compare_stored(earlier: StoredRun, later: StoredRun) -> Changes:
    """Compare two stored runs from their totals, or reuse the more exact comparison that `later` made on its rows."""
    if (changes := later.results.changes) and changes.against.sha256 == earlier.reference.sha256:
        return changes
    before, after = StoredFit(earlier.results), StoredFit(later.results)
    turnover = find_new_rows(earlier.row_hashes, later.row_hashes).turnover
    is_scorable = _can_express_model(earlier.results, later.results)
    with np.errstate(all="ignore"):
        new_rows = infer_new_rows(before, after, turnover, is_scorable)
        return _build_changes(earlier.reference, before, after, turnover, new_rows)


def _build_changes(
    against: Reference, before: StoredFit, after: StoredFit, turnover: RowTurnover, new_rows: NewRowSums | None
) -> Changes:
    old, new = before.results, after.results
    model = _classify_models(old, new)
    error = compare_new_row_rmse(before, new_rows) if model != "other_target" else None
    moves = measure_drift(before, after, _select_terms(old, new), turnover, new_rows)
    shifts = measure_shifts(old, new, new_rows)
    alarms = _count_alarms(error, moves, shifts)
    scored = round(new_rows.errors.rows) if error and new_rows and new_rows.errors else 0
    holdout_error = compare_holdout_rmse(before, after) if model != "other_target" else None
    statuses = [(name, old.checks[name].status, new.checks[name].status) for name in new.checks if name in old.checks]
    checks = tuple(StatusChange(name, earlier, later) for name, earlier, later in statuses if earlier != later)
    columns, settings, tested = tuple(compare_columns(old, new)), _find_changed_settings(old, new), can_test_drift(old)
    return Changes(
        against, model, alarms, turnover, error, scored, holdout_error, moves, shifts, columns, checks, settings, tested
    )


def _can_express_model(before: Results, after: Results) -> bool:
    """Return whether the design of `after` is that of `before`, but for lost and added levels."""
    has_inference = Capability.INFERENCE in before.capabilities & after.capabilities
    if not has_inference or _classify_models(before, after) != "same" or not _is_least_squares(before, after):
        return False
    if any(name in before.ols.coefficients for name in after.ols.aliased):
        return False
    design = after.model.design
    interacting = {name for term in design.terms if term.variables[1:] for name in term.variables}
    for name, variable in design.variables.items():
        earlier = before.model.design.variables[name]
        has_unseen_base = variable.levels[:1] and variable.levels[0] not in earlier.levels and name not in interacting
        if variable.state != earlier.state or (variable.levels[:1] != earlier.levels[:1] and not has_unseen_base):
            return False
    return True


def _is_least_squares(*runs: Results) -> bool:
    """Return whether the stored triangle and residual variance of each of `runs` describe its rows."""
    return all(Capability.LEAST_SQUARES in run.capabilities and run.model.weight_type != "frequency" for run in runs)


def _find_changed_settings(before: Results, after: Results) -> tuple[str, ...]:
    """Return the keys that differ. Both are normalized first, so a setting that a release added or renamed does not."""
    # A run from before the default gates has no `defaults`, and records each gate that its job did not name as None.
    gates = before.settings.get("gates", {})
    if "defaults" not in gates:
        gates = {name: limit for name, limit in gates.items() if limit is not None}
        gates["defaults"] = after.settings.get("gates", {}).get("defaults", False)
    try:
        old, new = (
            Settings.parse(record).to_record() for record in (before.settings | {"gates": gates}, after.settings)
        )
    except InputError:
        old, new = before.settings, after.settings
    old, new = old | {"exclude": _get_requested_exclusions(before)}, new | {"exclude": _get_requested_exclusions(after)}
    return tuple(key for key, value in new.items() if old.get(key, value) != value)


def _get_requested_exclusions(results: Results) -> set[tuple[str, int | None]]:
    """Return the exclusions as (reason, row) with the job file's row numbers, even if the rows have moved."""
    applied = {(entry["reason"], row) for entry in results.settings["exclude"] for row in entry["rows"]}
    moved = results.exclusions
    return applied - {(entry.reason, entry.now) for entry in moved} | {(entry.reason, entry.was) for entry in moved}


def _classify_models(before: Results, after: Results) -> Literal["same", "other_terms", "other_target"]:
    if before.model.design.response != after.model.design.response:
        return "other_target"
    return "same" if has_same_terms(before, after) else "other_terms"


def _select_terms(before: Results, after: Results) -> list[str]:
    has_inference = Capability.INFERENCE in before.capabilities & after.capabilities
    return find_comparable_terms(before, after) if has_inference and _classify_models(before, after) == "same" else []
