"""Helpers for dependence within absorbed levels, and the check of a lagged target in a panel."""

from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import islice

import numpy as np

from leastwise.arrays import Ints
from leastwise.design.matrix import evaluate_variable, get_term_spans
from leastwise.diagnostics.context import DiagnosticContext, cache_in_context
from leastwise.diagnostics.definition import NEEDS_LEAST_SQUARES, Diagnostic, Evidence
from leastwise.diagnostics.leakage import find_target_lags
from leastwise.results.diagnostics import Check
from leastwise.sample.usable import get_group_codes

MAX_COLUMNS = 30
BIASES = (0.02, 0.1)  # of the lagged target's coefficient, for a note and for a problem

Finding = StrEnum("Finding", "LONG_PANEL SLIGHT_BIAS SHORT_PANEL")


@dataclass(frozen=True)
class LagEvidence(Evidence):
    """The mean number of periods in a unit."""

    periods: float


@cache_in_context
def get_focus_columns(context: DiagnosticContext) -> dict[int, tuple[str, ...]]:
    """Return the predictors of each estimated design column that is in focus, by index."""
    design, kept = context.design, set(context.solution.kept_columns.tolist())
    pairs = ((i, tuple(design.get_term_columns(term))) for term, span in get_term_spans(design).items() for i in span)
    in_focus = ((i, sources) for i, sources in pairs if i in kept and context.concerns_focus(sources))
    return dict(islice(in_focus, MAX_COLUMNS))


def pair_neighbors(context: DiagnosticContext, codes: Ints) -> tuple[Ints, Ints]:
    """Return the indices of consecutive subsample rows within each level of `codes`, in time or else file order."""
    time = context.sampling_design.time
    order = np.lexsort((context.subsample.batch.rows.numbers[time], codes) if time else (codes,))
    is_pair = np.diff(codes[order]) == 0
    return order[:-1][is_pair], order[1:][is_pair]


def _find_stored_lags(context: DiagnosticContext, units: Ints) -> set[str]:
    """Return the file's columns that hold the target's previous value within `units`."""
    (earlier, later), design, rows = pair_neighbors(context, units), context.design, context.subsample.batch.rows
    previous = evaluate_variable(design.response, rows)[earlier]
    numbers = (v for v in design.variables.values() if v.kind == "number" and len(np.unique(previous)) > 10)
    lags = (v for v in numbers if np.isclose(evaluate_variable(v, rows)[later], previous).mean() > 0.5)
    return {*variable.columns for variable in lags}


def check_lagged_target(context: DiagnosticContext) -> Check | None:
    """Check a lagged target with unit effects. The size is Nickell's bias, (1 + ρ) / T, in its coefficient ρ."""
    plan, sample, unit = context.model_matrix.plan, context.sample, context.sampling_design.unit
    design, rows = context.design, context.subsample.batch.rows
    if not (plan.sampling_design.time and unit and plan.specification.has_effects_of(unit)):
        return None
    is_grouping = unit in plan.groupings
    codes = get_group_codes(rows, unit) if is_grouping else rows.labels[unit].codes
    if not (lags := find_target_lags(context) or _find_stored_lags(context, codes)):
        return None
    unit_count = sample.count_levels(unit) if is_grouping else len(sample.statistics.levels[unit])
    spans = (span for term, span in get_term_spans(design).items() if lags.issuperset(design.get_term_columns(term)))
    rho = np.clip(sum(context.model.estimates[span].sum() for span in spans), 0, 1)
    periods = sample.row_count / unit_count
    bias = float((1 + rho) / periods)
    check = Check("ok", Finding.LONG_PANEL, size=bias, subjects=(*sorted(lags),), facts=LagEvidence(periods).to_facts())
    if bias >= BIASES[1] and context.concerns_focus(lags):
        return replace(check, status="problem", finding=Finding.SHORT_PANEL)
    return replace(check, status="note", finding=Finding.SLIGHT_BIAS) if bias >= BIASES[0] else check


CHECK = Diagnostic(check_lagged_target, Finding, LagEvidence, NEEDS_LEAST_SQUARES)
