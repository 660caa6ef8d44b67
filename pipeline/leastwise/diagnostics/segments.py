"""Segments of the held-out rows for which the stated error does not hold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from scipy import special

from leastwise.arrays import Floats, Mask
from leastwise.design.matrix import get_term_spans
from leastwise.diagnostics.context import DiagnosticContext, SkipReason
from leastwise.diagnostics.definition import NEEDS_INFERENCE, NOTE_ALPHA, Diagnostic, Evidence
from leastwise.diagnostics.holdout_errors import MIN_ROWS, PredictedRows, compute_z_scores, predict_subsample
from leastwise.results.diagnostics import Check
from leastwise.risk.segments import compute_cut_points

MAX_COLUMNS = 12
MAX_LEVELS = 10  # of one column
MIN_BIAS = 0.5  # a segment's mean error, over the RMSE of all held-out rows
MIN_ERROR_RATIO = 2.0  # a segment's median error, over that of all held-out rows

Finding = StrEnum("Finding", "EVEN BIASED IMPRECISE")


@dataclass(frozen=True)
class SegmentEvidence(Evidence):
    """The count of `segments` tested and of those that `failed`, and the bounds and errors of the worst.

    `low` and `high` are None for a level, and at the open end of a range. `bias` is observed minus predicted.
    """

    segments: int
    failed: int = 0
    low: float | None = None
    high: float | None = None
    bias: float | None = None
    median_error: float | None = None
    median_relative_error: float | None = None


class Segment(NamedTuple):
    """The rows in `mask`. `subjects` is (column, level), (column,) for a range, or () for predictions."""

    mask: Mask
    subjects: tuple[str, ...]
    low: float | None = None
    high: float | None = None


def _iter_quintiles(values: Floats, is_held_out: Mask, subjects: tuple[str, ...]) -> Iterator[Segment]:
    """Split `values` at their held-out quintiles. Each part is bounded by its own extremes, and ties stay together."""
    quintiles = np.searchsorted(compute_cut_points(values[is_held_out], [0.2, 0.4, 0.6, 0.8]), values)
    for quintile in np.unique(quintiles):
        members = values[mask := quintiles == quintile]
        is_open = members.min() < members.max()
        low = None if is_open and quintile == quintiles.min() else float(members.min())
        high = None if is_open and quintile == quintiles.max() else float(members.max())
        yield Segment(mask, subjects, low, high)


def _iter_segments(context: DiagnosticContext, scored: PredictedRows) -> Iterator[Segment]:
    """Yield the quintiles of the predictions, and the quintiles or commonest levels of the strongest predictors."""
    design, rows, batch = context.design, scored.rows, context.model_matrix.subsample
    strengths = dict.fromkeys(sorted(design.predictors), 0.0)
    for term, span in get_term_spans(design).items():
        component = batch.matrix[:, span] @ context.solution.coefficients[span]
        for column in design.get_term_columns(term):
            strengths[column] += float(np.float32(component.var()))
    yield from _iter_quintiles(scored.predicted, scored.is_held_out, ())
    for column in sorted(strengths, key=lambda name: -strengths[name])[:MAX_COLUMNS]:
        if column in rows.numbers:
            yield from _iter_quintiles(rows.numbers[column], scored.is_held_out, (column,))
            continue
        counts = rows.labels[column].count_levels()
        levels = sorted(counts, key=lambda level: (-counts[level], level))
        codes = rows.labels[column].get_level_indices(tuple(levels))
        yield from (Segment(codes == index, (column, level)) for index, level in enumerate(levels[:MAX_LEVELS]))


def check_segments(context: DiagnosticContext) -> Check:
    """Check each segment of the held-out rows for a bias, and for errors above the median of all.

    The subjects name the worst segment, as in `Segment`. The size is its bias over the RMSE, or its ratio of medians.
    Sizes are measured on the held-out rows. The tests add the training rows, without which they have little power.
    """
    if context.solution.is_exact:
        return context.skip_check()
    if not (scored := predict_subsample(context)):
        return Check("not_checked", SkipReason.TOO_FEW_ROWS if context.settings.test_size else SkipReason.NO_HOLDOUT)
    holdout, is_held_out = scored.select_holdout(), scored.is_held_out
    errors, weights = holdout.errors, holdout.weights
    segments = [s for s in _iter_segments(context, scored) if MIN_ROWS <= s.mask[is_held_out].sum() < len(errors)]
    if not segments:
        return Check("not_checked", SkipReason.TOO_FEW_ROWS if context.design.terms else SkipReason.NOTHING_TO_TEST)
    masks, overall = np.column_stack([segment.mask for segment in segments]), holdout.compute_medians()
    rmse = np.sqrt(np.average(errors**2, weights=weights))
    biases = (weights * errors) @ masks[is_held_out] / (weights @ masks[is_held_out])
    medians = np.array([holdout.compute_medians(mask) for mask in masks[is_held_out].T])
    bias_p = 2 * special.ndtr(-np.sign(biases) * compute_z_scores(context, scored, masks, scored.errors / rmse))
    signs = np.sign(np.abs(scored.errors) - scored.compute_medians()[0])
    sign_p = special.ndtr(-compute_z_scores(context, scored, masks, signs))
    p_values = np.minimum(1, 2 * len(segments) * np.array([bias_p, sign_p]))  # Bonferroni
    # The stated error holds in a segment if it does so either in units or in percent.
    ratios = np.fmin(*(medians / overall).T) * (context.target.kind != "binary")
    sizes, limits = np.array([np.abs(biases) / rmse, ratios]), np.array([[MIN_BIAS], [MIN_ERROR_RATIO]])
    is_failed = (p_values < NOTE_ALPHA) & (sizes >= limits)
    evidence = SegmentEvidence(len(segments), int(is_failed.any(axis=0).sum()))
    if not evidence.failed:
        return Check("ok", Finding.EVEN, facts=evidence.to_facts())
    test = int(is_failed.any(axis=1).argmax())
    index = int(np.where(is_failed[test], sizes[test], 0).astype(np.float32).argmax())
    worst, (median, relative) = segments[index], medians[index].tolist()
    evidence = replace(evidence, low=worst.low, high=worst.high, bias=float(biases[index]), median_error=median)
    facts = replace(evidence, median_relative_error=relative if math.isfinite(relative) else None).to_facts()
    finding, p_value = (Finding.BIASED, Finding.IMPRECISE)[test], float(p_values[test, index])
    return Check("note", finding, p_value=p_value, size=float(sizes[test, index]), subjects=worst.subjects, facts=facts)


CHECK = Diagnostic(check_segments, Finding, SegmentEvidence, NEEDS_INFERENCE)
