"""Evaluates a completed analysis against its job: the column pins, the baseline run and the gates."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from leastwise.data.table import Table
from leastwise.diagnostics.registry import CHECKS
from leastwise.errors import InputError, suggest_name
from leastwise.results.changes import Changes, ColumnChange, FollowedExclusion
from leastwise.results.monitoring import Monitoring
from leastwise.results.results import Results
from leastwise.runs.monitoring.drift.columns import find_pin_violations
from leastwise.runs.monitoring.drift.compare import StoredRun, apply_backtest, compare_with_rows
from leastwise.runs.monitoring.drift.row_hashes import RowHashSample, find_new_rows
from leastwise.runs.monitoring.drift.stored_fit import StoredFit
from leastwise.runs.monitoring.gates import INPUT_AGE_GATE, evaluate_gates
from leastwise.runs.monitoring.last_period import measure_last_period
from leastwise.runs.monitoring.monitor import monitor_run
from leastwise.runs.monitoring.observations import observe_run
from leastwise.runs.monitoring.row_rules import Repeats
from leastwise.runs.monitoring.siblings import SiblingGroups, monitor_siblings
from leastwise.runs.recent_change import decompose_periods, select_recent_periods
from leastwise.sample.model_matrix import ModelMatrix
from leastwise.settings import Settings
from leastwise.settings.runs import Gates
from leastwise.stages import PipelineOutput


@dataclass(frozen=True)
class RunContext:
    """The inputs of a run other than its data and its settings."""

    group: str | None = None
    baseline: StoredRun | None = None
    input_age_days: float = math.nan
    baseline_is_lost: bool = False  # A baseline run should exist, but cannot be read.
    exclusions: tuple[FollowedExclusion, ...] = ()
    links: dict[str, str] = field(default_factory=dict)
    changes: Changes | None = None  # a precomputed comparison, used instead of `baseline`
    monitoring: Monitoring | None = None  # likewise
    siblings: SiblingGroups | None = None
    periods: tuple[str, ...] = ()  # the conditions of a decomposition, used instead of those that `baseline` gives
    hashed_columns: tuple[str, ...] = ()  # of stored row hashes, used instead of those of `baseline`

    @classmethod
    def from_results(cls, results: Results) -> Self:
        """Return the context that the stored `results` were computed in."""
        age_days = results.gates[INPUT_AGE_GATE].value if INPUT_AGE_GATE in results.gates else math.nan
        is_lost = any(gate.obstacle == "baseline_lost" for gate in results.gates.values())
        monitoring = results.monitoring if results.changes or results.group is not None else None
        context = cls(
            results.group, None, age_days, is_lost, results.exclusions, results.links, results.changes, monitoring
        )
        sides = (results.decomposition.start, results.decomposition.end) if results.decomposition else ()
        return replace(context, periods=tuple(side.condition for side in sides))


def review_analysis(
    output: PipelineOutput, table: Table, settings: Settings, context: RunContext
) -> tuple[Results, RowHashSample]:
    """Return the results of `output` with departures, changes and gate verdicts added, and the run's row hashes."""
    model_matrix, gates = output.model_matrix, _resolve_gate_names(settings, table, output.results)
    results = replace(output.results, group=context.group, exclusions=context.exclusions, links=context.links)
    departures = tuple(find_pin_violations(table, settings, results))
    results = replace(results, departures=departures, changes=context.changes, monitoring=context.monitoring)
    periods = select_recent_periods(model_matrix.sample, context.baseline.results) if context.baseline else ()
    results = replace(results, decomposition=decompose_periods(output, context.periods or periods))
    hashed_columns = context.baseline.row_hashes.columns if context.baseline else context.hashed_columns
    hashes = RowHashSample.from_chunks(model_matrix, output.row_hashes).align_columns(hashed_columns, model_matrix)
    if context.baseline or (gates.needs_backtest and not context.monitoring):
        with np.errstate(all="ignore"):  # An undefined statistic is NaN, and is not judged.
            results = _compare_with_baseline(output, results, hashes, context)
    period = _measure_last_period(model_matrix, results, gates)
    age, is_lost = context.input_age_days, context.baseline_is_lost
    verdicts = evaluate_gates(gates, results, age_days=age, last_period=period, baseline_is_lost=is_lost)
    return replace(results, gates=verdicts), hashes


def _compare_with_baseline(
    output: PipelineOutput, results: Results, hashes: RowHashSample, context: RunContext
) -> Results:
    """Return `results` with its monitoring and, if `context` has a baseline, with its changes."""
    model_matrix, baseline = output.model_matrix, context.baseline
    before, diff, repeats = None, None, Repeats()
    if baseline:
        hashes, before = hashes.rehash_columns(baseline.row_hashes.columns, model_matrix), StoredFit(baseline.results)
        diff = find_new_rows(baseline.row_hashes, hashes)
        repeats = Repeats.from_hashes(baseline.row_hashes, hashes, diff.turnover.new, has_time=bool(results.model.time))
    observations = observe_run(model_matrix, StoredFit(results), output.fit.full_sample, before, diff, repeats)
    monitoring = monitor_run(observations, results, baseline.results if baseline else None, diff)
    if context.siblings:
        monitoring = monitor_siblings(monitoring, results, baseline.results if baseline else None, context.siblings)
    if not (baseline and diff):
        return replace(results, monitoring=monitoring)
    changes = apply_backtest(compare_with_rows(baseline, results, diff, model_matrix), monitoring)
    if context.siblings and context.siblings.lost:
        lost = ColumnChange(context.siblings.column, "lost_levels", context.siblings.lost)
        changes = replace(changes, columns=(lost, *changes.columns))
    return replace(results, changes=changes, monitoring=monitoring)


def _resolve_gate_names(settings: Settings, table: Table, results: Results) -> Gates:
    """Return the gates with column names as `table` spells them. Raise InputError for an unknown check or column.

    A limit on another target of the run is left to that target's report, unless the model of `results` reads it too.
    """
    gates, derived = settings.gates, settings.derive
    used = {name for name, column in results.data.columns.items() if column.role not in ("unused", "auxiliary")}
    other_targets = {*settings.all_targets} - used
    for name in gates.checks:
        if name not in CHECKS:
            raise InputError(f"The gates name an unknown check, {name!r}. {suggest_name(name, CHECKS)}")
    ranges = {"min_value": gates.min_value, "max_value": gates.max_value}
    for key, limits in ranges.items():
        resolved = {name if name in derived else table.find_column(name): limit for name, limit in limits.items()}
        ranges[key] = {name: limit for name, limit in resolved.items() if name not in other_targets}
    return gates.model_copy(update=ranges)


def _measure_last_period(model_matrix: ModelMatrix, results: Results, gates: Gates) -> float:
    if gates.min_last_period_share is None:
        return math.nan
    if not (time := model_matrix.sampling_design.time):
        raise InputError("The gate min_last_period_share needs the column that holds the periods. Name it in `time`.")
    if gates.period and results.data.columns[time].reading.kind != "date":
        raise InputError(f"The gates' period {gates.period!r} needs dates, and {time!r} holds none. Remove it.")
    return measure_last_period(model_matrix, time, gates.period)
