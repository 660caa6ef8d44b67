"""How many clusters, or blocks of time, the intervals rest on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import compress

import numpy as np

from leastwise.arrays import Mask
from leastwise.covariance.cluster import CR1Inference
from leastwise.covariance.inference import Inference, compute_critical_t
from leastwise.diagnostics.context import DiagnosticContext
from leastwise.diagnostics.definition import NEEDS_INFERENCE, Diagnostic, Evidence
from leastwise.diagnostics.sensitivity import Comparison, estimate_contrasts, find_nested_dummies, list_contrasts
from leastwise.results.diagnostics import Check

MIN_DF = 4  # Below this, Tipton found CR2's error rate less certain, and intervals are over 40% wider than for large G.
WIDTH_RATIOS = (1.1, 1.5)  # between the intervals of CR1 and CR2, for a note and for a problem
MAX_SUBJECTS = 5

Finding = StrEnum("Finding", "ENOUGH FEW_CLUSTERS ONE_CLUSTER CR1_NARROW CR1_WIDE UNKNOWN_UNIT POSSIBLE_UNIT")


@dataclass(frozen=True)
class ClusterEvidence(Evidence):
    """The `count` of clusters, time blocks or periods, and the `ratio` of CR1's width to CR2's, where that matters."""

    count: int
    ratio: float | None = None


def check_cluster_count(context: DiagnosticContext) -> Check | None:
    """Check what the clusters can show. The statistic and size are the fewest degrees of freedom of a focus effect.

    No finding withholds an interval that can be estimated: few clusters only make it wide.
    """
    record, unknown_unit = context.inference.record, context.sample.unknown_unit
    periods = ClusterEvidence(context.sampling_design.period_count).to_facts()
    if unknown_unit == "likely" and not _is_robust_to_units(context):
        return Check("problem", Finding.UNKNOWN_UNIT, facts=periods)
    count = record.clusters or record.time_blocks
    check = _check_contrasts(context, count) if count and not context.solution.is_exact else None
    if unknown_unit and not (check and check.finding == Finding.ONE_CLUSTER):
        return Check("note", Finding.POSSIBLE_UNIT, facts=periods)
    return check


def _check_contrasts(context: DiagnosticContext, count: int) -> Check | None:
    """Grade the contrasts of each predictor. The dummies of the clusters themselves count only if they are in focus."""
    controls = set(find_nested_dummies(context)) - set(context.focus)
    controls |= set(context.evidence.answered_columns)  # Their own records have their degrees of freedom.
    columns = [column for column in context.design.predictors if column not in controls]
    if not (contrasts := list_contrasts([context.design], columns, context.sampled_rows)):
        return None
    tests = estimate_contrasts(context, contrasts, context.sampled_rows)
    in_focus = np.array([context.concerns_focus(step.column for step in steps) for steps in contrasts])
    has_interval = in_focus & (tests.std_errors > 0)
    df = float(tests.df[has_interval].min()) if has_interval.any() else math.nan
    check = Check("ok", Finding.ENOUGH, df, size=df, facts=ClusterEvidence(count).to_facts())

    is_withheld = np.isfinite(tests.estimates) & np.isnan(tests.std_errors)
    if (is_withheld & in_focus).any():
        check = replace(check, finding=Finding.ONE_CLUSTER, subjects=_list_subjects(contrasts, is_withheld & in_focus))
        return replace(check, status="note" if has_interval.any() else "problem")
    if isinstance(context.inference, CR1Inference) and has_interval.any():
        default = estimate_contrasts(context, contrasts, context.sampled_rows, inference=context.inference.default)
        ratios = np.where(has_interval, (tests.high - tests.low) / (default.high - default.low), 1)
        for finding, factors in ((Finding.CR1_NARROW, 1 / ratios), (Finding.CR1_WIDE, ratios)):
            if factors.max() >= WIDTH_RATIOS[0]:
                facts = ClusterEvidence(count, float(ratios[factors.argmax()])).to_facts()
                subjects = _list_subjects(contrasts, factors >= WIDTH_RATIOS[0])
                is_severe = finding == Finding.CR1_NARROW and factors.max() >= WIDTH_RATIOS[1]
                return Check("problem" if is_severe else "note", finding, df, size=df, subjects=subjects, facts=facts)
    if df < MIN_DF:
        subjects = _list_subjects(contrasts, has_interval & (tests.df < MIN_DF))
        return replace(check, status="note", finding=Finding.FEW_CLUSTERS, subjects=subjects)
    if is_withheld.any():
        subjects = _list_subjects(contrasts, is_withheld)
        return replace(check, status="note", finding=Finding.ONE_CLUSTER, subjects=subjects, impact="elsewhere")
    return check if has_interval.any() else None


def _list_subjects(contrasts: Sequence[Comparison], mask: Mask) -> tuple[str, ...]:
    """Return the first columns, by name, that the `contrasts` in `mask` change."""
    return tuple(sorted({step.column for steps in compress(contrasts, mask) for step in steps})[:MAX_SUBJECTS])


def _is_robust_to_units(context: DiagnosticContext) -> bool:
    """Return whether all significant effects remain so with errors √T times as large, as for identical periods."""
    design, rows, alpha = context.design, context.sampled_rows, 1 - context.model.confidence
    contrasts = list_contrasts([design], design.predictors, rows)
    is_significant = estimate_contrasts(context, contrasts, rows).p_values < alpha
    model, period_count = context.model, context.sampling_design.period_count
    independent = Inference(context.inference.record, model.coefficients, model.sigma**2 * np.eye(model.solution.rank))
    classical = estimate_contrasts(context, contrasts, rows, inference=independent)
    limit = compute_critical_t(period_count - 1, model.confidence) * math.sqrt(period_count)
    return bool((np.abs(classical.t_values[is_significant]) > limit).all())


CHECK = Diagnostic(check_cluster_count, Finding, ClusterEvidence, NEEDS_INFERENCE)
