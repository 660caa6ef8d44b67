"""Sensitivity of the estimates to a change of model.

Coefficients depend on base levels and units, and two formulas need not share any. So models are compared by the mean
differences in the target that they predict for the same changes in the predictors.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from leastwise.arrays import Floats, Ints, is_nested
from leastwise.covariance.inference import Inference, TTestResults, compute_t_tests
from leastwise.data.rows import LabelColumn, Rows
from leastwise.design.expressions import is_linear
from leastwise.design.matrix import build_matrix
from leastwise.design.transform import Transform
from leastwise.diagnostics.context import DiagnosticContext, cache_in_context
from leastwise.results.diagnostics import Conclusion, Impact, Revision, Step
from leastwise.results.model import Design
from leastwise.sample.usable import CLUSTER

LEVELS_PAIRED = 5  # The most frequent levels are compared pairwise, and the others with the first.
MAX_LEVELS = 25
CHANGES_CROSSED = 3  # of each column in an interaction
MAX_CELLS = 1_000_000
MAX_ROWS_AVERAGED = 200
MIN_SHIFT = 1.0  # standard errors
MIN_RELATIVE_SHIFT = 0.1  # of the estimate
IMPACTS: tuple[Impact, ...] = ("elsewhere", "holds", "moves", "overturns")

Comparison = tuple[Step, ...]  # one change, or two for an interaction


def revise_estimates(
    before: DiagnosticContext, after: DiagnosticContext, rows: Rows, *, focus_only: bool = True
) -> list[Revision]:
    """Return the revisions of the estimates from `before` to `after`, the most severe first.

    `rows` must hold the columns of both models. `focus_only` limits the estimates to those of focus predictors.
    """
    if before.solution.is_exact or after.solution.is_exact:
        return []
    designs, focus = (before.design, after.design), before.focus
    shared = [c for c in designs[0].predictors if c in designs[1].predictors and c not in find_nested_dummies(before)]
    contrasts = list_contrasts(designs, shared, rows)
    if focus_only:
        contrasts = [item for item in contrasts if before.concerns_focus(change.column for change in item)]
    original_scale = designs[0].response.key != designs[1].response.key
    old, new = (estimate_contrasts(side, contrasts, rows, original_scale=original_scale) for side in (before, after))
    # As in the report, p-values are Bonferroni-adjusted within each categorical predictor.
    has_levels = (any(isinstance(step.start, str) for step in steps) for steps in contrasts)
    families = [tuple(c.column for c in item) if flag else () for item, flag in zip(contrasts, has_levels, strict=True)]
    sizes = Counter(filter(None, families))
    old, new = (replace(t, p_values=t.p_values * [sizes[family] or 1 for family in families]) for t in (old, new))
    alpha, error_sums = 1 - before.model.confidence, old.std_errors + new.std_errors
    indices = np.flatnonzero(np.isfinite(error_sums) & (error_sums != 0)).tolist()
    in_focus = [any(step.column in focus for step in steps) for steps in contrasts]
    revisions = []
    for i, full_index in zip(indices, _find_full_steps(contrasts)[indices].tolist(), strict=True):
        conclusion = _classify_revision(old, new, i, full_index, alpha)
        revisions.append(_build_revision(contrasts[i], old, new, i, conclusion, alpha, in_focus[i]))
    return sorted(revisions, key=_rank_revision)


def _find_full_steps(contrasts: Sequence[Comparison]) -> Ints:
    """Return for each of `contrasts` the index of the one with full numeric steps in place of any halves."""
    first: dict[tuple[object, ...], int] = {}
    keys = (tuple(step if isinstance(step.start, str) else step.column for step in steps) for steps in contrasts)
    return np.array([first.setdefault(key, index) for index, key in enumerate(keys)], dtype=np.intp)


def _classify_revision(old: TTestResults, new: TTestResults, index: int, full_index: int, alpha: float) -> Conclusion:
    """Return how the conclusion changes for the estimate at `index`, which is part of the step at `full_index`.

    Half a step has less power than a full one. It counts only where it shows an effect that the full step hid, or one
    of the opposite sign. An estimate that a model fixes at zero has no error, and is not significant.
    """
    p_before, p_after = (float(np.fmin(tests.p_values[index], 1)) for tests in (old, new))
    conclusion = classify_change(old.estimates[index], p_before, new.estimates[index], p_after, alpha)
    if conclusion == "changes_sign" and max(p_before, p_after) >= alpha:
        conclusion = "loses_significance" if p_before < alpha else "gains_significance"
    is_new = conclusion == "changes_sign" or (
        conclusion == "gains_significance" and not old.p_values[full_index] < alpha
    )
    return conclusion if index == full_index or is_new else "none"


def _rank_revision(item: Revision) -> tuple[float, ...]:
    """Return the sort key that puts the most severe revision first."""
    is_borderline, shift = item.borderline and item.impact != "holds", round(abs(item.shift), 6)
    return -IMPACTS.index(item.impact), is_borderline, item.conclusion == "none", not item.clear, -shift


@cache_in_context
def find_nested_dummies(context: DiagnosticContext) -> list[str]:
    """Return the categorical predictors whose levels are nested in the clusters."""
    rows, clusters = context.sampled_rows, context.inference.record.clusters
    categories = (v.columns[0] for v in context.design.variables.values() if v.kind == "category")
    return [c for c in categories if clusters and is_nested(rows.labels[c].codes, rows.numbers[CLUSTER])]


def list_contrasts(designs: Sequence[Design], columns: Sequence[str], rows: Rows) -> list[Comparison]:
    """Return the contrasts of `columns` over `rows`: each column's steps, and their interactions in `designs`."""
    curved = {c for d in designs for v in d.variables.values() if not is_linear(v) for c in v.columns}
    changes = {column: list(_generate_steps(designs[0], column, rows, column in curved)) for column in columns}
    crossed = (d.get_term_columns(term) for d in designs for term in d.terms if len(term.variables) > 1)
    all_pairs = (pair for names in crossed for pair in itertools.combinations(sorted(names), 2))
    pairs = dict.fromkeys((first, second) for first, second in all_pairs if first in columns and second in columns)
    products = (itertools.product(*(changes[column][:CHANGES_CROSSED] for column in pair)) for pair in pairs)
    return [*((step,) for steps in changes.values() for step in steps), *itertools.chain(*products)]


def _generate_steps(design: Design, column: str, rows: Rows, curved: bool) -> Iterator[Step]:
    """Return pairs of levels, or the step from the 10th to the 90th percentile and, if `curved`, its halves."""
    if column not in rows.numbers or any(v.levels and v.columns == (column,) for v in design.variables.values()):
        counts = rows.labels[column].count_levels()
        levels = sorted(counts, key=lambda level: (-counts[level], level))[:MAX_LEVELS]
        pairs = [*itertools.combinations(levels[:LEVELS_PAIRED], 2), *((levels[0], b) for b in levels[LEVELS_PAIRED:])]
        return (Step(column, *pair) for pair in pairs)
    values = rows.numbers[column]
    low, middle, high = np.nanquantile(values, [0.1, 0.5, 0.9], method="nearest").tolist()
    if low == high:
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
    halves = [(low, middle), (middle, high)] if curved and low < middle < high else []
    return (Step(column, *pair) for pair in [(low, high), *halves] if low < high)


def estimate_contrasts(
    context: DiagnosticContext,
    contrasts: Sequence[Comparison],
    rows: Rows,
    *,
    original_scale: bool = False,
    inference: Inference | None = None,
) -> TTestResults:
    """Return t tests of `contrasts`, each averaged over some of `rows`, by `inference` or else by that of `context`.

    With `original_scale`, a transformed target is back-transformed, and the errors are by the delta method.
    """
    model, design = context.model, context.design
    transform = Transform.from_response(design.response) if original_scale else Transform()
    corners = [(i, sign, values) for i, steps in enumerate(contrasts) for sign, values in _generate_corners(steps)]
    additive = transform.is_identity and all(len(design.get_term_columns(term)) == 1 for term in design.terms)
    max_count = min(MAX_ROWS_AVERAGED, len(rows), MAX_CELLS // ((len(corners) + 1) * len(model.names)))
    count = 1 if additive else max(1, max_count)
    indices = ((np.arange(count) + 0.5) * len(rows) / count).astype(np.intp)
    matrix = build_matrix(design, _assign_values(rows[np.tile(indices, len(corners))], [v for *_, v in corners], count))
    predictions = model.predict(matrix)  # for a group of average fixed effects
    slopes: Floats = np.ones(len(predictions))
    if not transform.is_identity:
        weights = context.subsample.batch.root_weights
        residuals = context.subsample.residuals / weights * model.scaling.unit
        smearing = float(np.average(transform.compute_smearing_terms(residuals), weights=weights**2))
        step = 1e-4 * model.scaling.unit
        shifted, predictions = (transform.predict_mean(y, smearing) for y in (predictions + step, predictions))
        slopes = (shifted - predictions) / step

    def sum_corners(values: Floats) -> Floats:
        means = values.reshape(len(corners), count, values.shape[1]).mean(axis=1)
        totals = np.zeros((len(contrasts), values.shape[1]))
        np.add.at(totals, [i for i, *_ in corners], means * np.array([sign for _, sign, _ in corners])[:, None])
        return np.where(np.abs(totals) > 1e-12 * np.abs(means).max(axis=0, initial=0), totals, 0)

    differences = sum_corners(matrix)
    axes = model.evaluate_contrasts(differences if transform.is_identity else sum_corners(matrix * slopes[:, None]))[1]
    is_aliased = model.find_alias_violations(differences).any(axis=1)
    estimates = np.where(is_aliased, np.nan, sum_corners(predictions[:, None])[:, 0])
    std_errors, df = (inference or context.inference).estimate_errors(axes)
    std_errors = np.where(np.isnan(estimates), np.nan, std_errors * model.scaling.unit)
    return compute_t_tests(estimates, std_errors, df, model.confidence)


def _generate_corners(comparison: Comparison) -> Iterator[tuple[int, dict[str, float | str]]]:
    """Yield the sign of each prediction in a difference, or in a difference of differences, and its values."""
    for ends in itertools.product((False, True), repeat=len(comparison)):
        values = {c.column: c.end if end else c.start for c, end in zip(comparison, ends, strict=True)}
        yield (-1) ** ends.count(False), values


def _assign_values(rows: Rows, assignments: Iterable[dict[str, float | str]], row_count: int) -> Rows:
    """Apply each of `assignments` to the next `row_count` rows. A column may be held as both numbers and labels."""
    numbers = {name: values.copy() for name, values in rows.numbers.items()}
    codes = {name: labels.codes.copy() for name, labels in rows.labels.items()}
    levels = {name: labels.levels.to_pylist() for name, labels in rows.labels.items()}
    for index, values in enumerate(assignments):
        segment = slice(index * row_count, (index + 1) * row_count)
        for column, value in values.items():
            if column in numbers and not isinstance(value, str):
                numbers[column][segment] = value
            elif column in codes:
                codes[column][segment] = levels[column].index(value)
    labels = {name: LabelColumn(codes[name], pa.array(levels[name], pa.string())) for name in codes}
    return replace(rows, numbers=numbers, labels=labels)


def classify_change(before: float, p_before: float, after: float, p_after: float, alpha: float) -> Conclusion:
    """Return how significance at `alpha`, or the sign, changes from the estimate `before` to the estimate `after`."""
    was_significant, is_significant = p_before < alpha, p_after < alpha
    if math.isnan(p_before + p_after) or not (was_significant or is_significant):
        return "none"
    if before * after < 0:
        return "changes_sign"
    if was_significant and is_significant:
        return "none"
    return "gains_significance" if is_significant else "loses_significance"


def _build_revision(
    comparison: Comparison,
    old: TTestResults,
    new: TTestResults,
    index: int,
    changed: Conclusion,
    alpha: float,
    in_focus: bool,
) -> Revision:
    """Return the revision of the estimate at `index`, whose conclusion has `changed`."""
    before, after = float(old.estimates[index]), float(new.estimates[index])
    p_before, p_after = (float(np.fmin(tests.p_values[index], 1)) for tests in (old, new))
    shift = (after - before) / min(float(tests.std_errors[index]) or math.inf for tests in (old, new))
    sizeable = abs(shift) >= MIN_SHIFT and abs(after - before) >= MIN_RELATIVE_SHIFT * max(abs(before), abs(after))
    low, high = sorted((p_before, p_after))
    decisive = sizeable or (changed == "loses_significance" and high > 2 * alpha)
    decisive |= changed != "none" and math.isclose(before, after) and high > 3 * low  # Only the SE changed.
    halves = abs(after - before) > max(abs(before), abs(after)) / 2 and abs(shift) >= MIN_SHIFT * (2 - in_focus)
    impact: Impact = "holds"
    if changed == "changes_sign" or (changed != "none" and decisive and low < alpha / 5 and high > 2 * alpha):
        impact = "overturns"
    elif halves or (decisive and low < alpha) or (changed != "none" and in_focus):
        impact = "moves"
    borderline = changed != "none" and not decisive
    return Revision(comparison, before, after, shift, p_before, p_after, changed, borderline, impact, low < alpha)
