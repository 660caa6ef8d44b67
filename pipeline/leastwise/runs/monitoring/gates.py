"""Evaluates a run against the job's limits. Each is one-sided, so that improvement never fails.

A gate that cannot be evaluated fails. Only a run with no earlier one, or with no new rows, is exempt.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from leastwise.results.gates import Gate, Obstacle
from leastwise.results.monitoring import Evidence
from leastwise.settings.runs import Gates
lazy from leastwise.results.changes import Changes, ErrorChange
lazy from leastwise.results.results import Results

INPUT_AGE_GATE = "max_input_age_days"
NOTHING_TO_COMPARE = ("first_run", "no_new_rows", "not_applicable")
# The gates that read a signal of the monitoring, with the most specific causes first.
SIGNAL_GATES = (
    "max_repeated_rows",
    "max_missing_periods",
    "max_missing_share",
    "max_vanished_groups",
    "max_impossible_rows",
    "max_shifted_columns",
    "max_total_difference",
    "max_spread_increase",
    "max_shifted_groups",
)


@dataclass(frozen=True)
class Measurement:
    """The value that a gate compares with its limit, and the terms or columns responsible."""

    observed: float
    subjects: tuple[str, ...] = ()
    is_ordinary: bool = False  # It is within the job's ordinary variation, and so passes any limit.
    evidence: tuple[Evidence, ...] = ()


def evaluate_gates(
    gates: Gates, results: Results, *, age_days: float, last_period: float, baseline_is_lost: bool
) -> dict[str, Gate]:
    """Return a verdict on `results` for each of `gates` that is set.

    `age_days` is the age of the input, and `last_period` the last period's row count over the usual one.
    """
    obstacle: Obstacle = "baseline_lost" if baseline_is_lost else "first_run"
    signals = results.monitoring.signals if results.monitoring else {}

    def measure_change(measure: Callable[[Changes], Measurement | Obstacle]) -> Measurement | Obstacle:
        return measure(results.changes) if results.changes else obstacle

    def read_signal(name: str) -> Measurement | Obstacle:
        if not (signal := signals.get(name)):
            return measure_change(lambda changes: "not_applicable" if changes.rows.new else "no_new_rows")
        subjects = tuple(dict.fromkeys(item.column for item in signal.evidence if item.column))
        return Measurement(signal.observed, () if signal.is_ordinary else subjects, signal.is_ordinary, signal.evidence)

    def count_changes(*kinds: str) -> Measurement | Obstacle:
        """Without an earlier run, the job's pins say what the columns should be."""
        if not results.changes and (baseline_is_lost or not results.settings["columns"]):
            return obstacle
        columns = results.changes.columns if results.changes else results.departures
        changes = [change for change in columns if change.kind in kinds]
        count = sum(len(change.values) if change.kind.endswith("levels") else 1 for change in changes)
        evidence = tuple(Evidence(change.kind, change.column, labels=change.values) for change in changes)  # type: ignore[arg-type]
        return Measurement(count, tuple(change.column for change in changes), evidence=evidence)

    error_signal = signals.get("max_new_rows_rmse_increase")
    measurements: dict[str, Measurement | Obstacle] = {
        "max_changed_units": count_changes("unit", "converted", "type"),
        **{name: read_signal(name) for name in SIGNAL_GATES},
        "min_rows": Measurement(results.data.rows_used),
        "max_left_out_share": Measurement(results.data.lost_fraction),
        "max_holdout_rmse": _measure_value(math.sqrt(results.risk.holdout_mse), "no_holdout"),
        "min_holdout_r_squared": _measure_value(results.risk.holdout_r_squared, "no_holdout"),
        "max_rmse_increase": measure_change(lambda changes: _measure_increase(changes, changes.holdout_error)),
        "max_new_rows_rmse_increase": measure_change(
            partial(_measure_new_rows, error_signal.evidence if error_signal else ())
        ),
        "max_coefficient_drift": measure_change(partial(_measure_drift, gates.max_coefficient_drift or 0)),
        "max_new_levels": count_changes("new_levels"),
        "max_lost_levels": count_changes("lost_levels"),
        "min_last_period_share": _measure_value(last_period, "too_few_periods"),
    }
    enabled = {name: limit for name in measurements if (limit := getattr(gates, name)) is not None}
    verdicts = {name: _evaluate_gate(name, limit, measurements[name]) for name, limit in enabled.items()}
    for name, limits in (("min_value", gates.min_value), ("max_value", gates.max_value)):
        for column, limit in limits.items():
            gate = _evaluate_gate(name, limit, _measure_extreme(results, column, is_minimum=name == "min_value"))
            verdicts[f"{name}.{column}"] = replace(gate, subjects=(column,))
    if gates.checks:
        verdicts["checks"] = _evaluate_checks(gates.checks, results)
    return verdicts | evaluate_age_gate(gates, age_days)


def evaluate_age_gate(gates: Gates, days: float) -> dict[str, Gate]:
    """Evaluate `max_input_age_days` for an age of `days`: the only verdict that can change while the data does not."""
    limit = gates.max_input_age_days
    measurement = _measure_value(days, "not_measured")
    return {} if limit is None else {INPUT_AGE_GATE: _evaluate_gate(INPUT_AGE_GATE, limit, measurement)}


def _evaluate_gate(name: str, limit: float, measurement: Measurement | Obstacle) -> Gate:
    if isinstance(measurement, str):
        return Gate("not_checked" if measurement in NOTHING_TO_COMPARE else "failed", limit, obstacle=measurement)
    gate = Gate("passed", limit, measurement.observed, measurement.subjects, measurement.observed)
    if (operator.ge if name.startswith("min_") else operator.le)(measurement.observed, limit):
        return gate
    if measurement.is_ordinary:
        return replace(gate, is_ordinary=True)
    return replace(gate, status="failed", evidence=measurement.evidence)


def _measure_value(value: float, obstacle: Obstacle) -> Measurement | Obstacle:
    return obstacle if math.isnan(value) else Measurement(value)


def _measure_increase(changes: Changes, error: ErrorChange | None) -> Measurement | Obstacle:
    if error is None:
        return "other_target" if changes.model == "other_target" else "not_comparable"
    return Measurement(error.after / error.before - 1, is_ordinary=error.least_increase <= 0)


def _measure_new_rows(evidence: tuple[Evidence, ...], changes: Changes) -> Measurement | Obstacle:
    if not changes.rows.new and changes.model != "other_target":
        return "no_new_rows"
    increase = _measure_increase(changes, changes.new_rows_error)
    return increase if isinstance(increase, str) else replace(increase, evidence=evidence)


def _measure_drift(limit: float, changes: Changes) -> Measurement | Obstacle:
    """Drift that raised no alarm is ordinary: among many coefficients, some move far by chance.

    If drift could not be tested, all of it counts.
    """
    if changes.model != "same":
        return changes.model
    if not (moves := [move for move in changes.moves if not math.isnan(move.std_errors)]):
        return "not_comparable"
    beyond = [move for move in moves if abs(move.std_errors) > limit]
    significant = [move for move in beyond if move.alarm or changes.moves_tested is False]
    terms = tuple(move.term for move in significant or beyond)
    return Measurement(max(abs(move.std_errors) for move in moves), terms, is_ordinary=not significant)


def _measure_extreme(results: Results, column: str, *, is_minimum: bool) -> Measurement | Obstacle:
    summary = results.data.columns.get(column)
    if not (summary and summary.distribution and summary.reading.kind == "number"):
        return "not_in_model"
    return Measurement(summary.distribution.minimum if is_minimum else summary.distribution.maximum)


def _evaluate_checks(names: tuple[str, ...], results: Results) -> Gate:
    statuses = {name: results.checks[name].status if name in results.checks else "not_checked" for name in names}
    problems = tuple(name for name, status in statuses.items() if status == "problem")
    if not problems and (skipped := tuple(name for name, status in statuses.items() if status == "not_checked")):
        return Gate("failed", 0, subjects=skipped, obstacle="check_not_made")
    return _evaluate_gate("checks", 0, Measurement(len(problems), subjects=problems))
