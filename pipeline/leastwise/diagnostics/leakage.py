"""Target leakage: predictors that are copies or functions of the target."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum

import numpy as np
from scipy import special

from leastwise.arrays import Floats, Ints
from leastwise.design.matrix import evaluate_variable
from leastwise.diagnostics.collinearity import TermFamily, compute_r_squared, get_unique_axes, measure_collinearity
from leastwise.diagnostics.context import DiagnosticContext, cache_in_context
from leastwise.diagnostics.definition import NEEDS_LEAST_SQUARES, PROBLEM_ALPHA, Diagnostic, Evidence
from leastwise.diagnostics.policy import FindingPolicy
from leastwise.diagnostics.remedies import propose_drop
from leastwise.results.derived import find_source_columns
from leastwise.results.diagnostics import Check, Remedy
from leastwise.results.model import Variable

LEAK_R_SQUARED = (0.98, 0.999)  # for a note, and for a problem without further evidence
TRANSFORMED_R_SQUARED = 0.998  # stricter, as several transforms are tried and physical laws fit them well
FORMULA_ERROR = 1e-4  # of the mean-only error
MAX_ROWS = 2_000
MIN_ROWS = 20
MIN_NON_MODAL = 10  # rows that differ from a column's mode, for its order to be evidence
POWERS = (np.positive, np.log, np.log1p, np.sqrt, np.reciprocal)

Finding = StrEnum("Finding", "NONE SOLE_PREDICTOR NEAR_COPY TRANSFORMED_COPY LOCKSTEP FORMULA")


def check_leakage(context: DiagnosticContext) -> Check:
    """Check for leakage. The statistic and size are the R² of the target on the subjects alone.

    A sole predictor that nearly gives the target is the aim of a calibration, so it is a fault only as an exact copy.
    """
    measures, known = measure_collinearity(context), _find_known_in_advance(context)
    aliased = () if context.model_matrix.fixed_effects else measures.aliased_families
    families = [family for family in (*measures.families, *aliased) if not {*family.sources} <= known]
    leak = max(families, key=lambda family: (round(family.r_squared, 9), family.name), default=None)
    if leak is None or context.model.df < 3:
        return context.skip_check(leak.r_squared if leak else math.nan)
    size, has_others = leak.r_squared, len(context.design.predictors) - len(measures.constructed) > 1
    if not has_others and size >= LEAK_R_SQUARED[0] and not context.solution.is_exact:
        return Check("ok", Finding.SOLE_PREDICTOR, size, size=size, subjects=(leak.name,))
    copy = _find_transformed_copy(context) if size < LEAK_R_SQUARED[1] else None
    if copy and (has_others or copy.status == "problem"):
        return replace(copy, status=copy.status if has_others else "note")
    if size < LEAK_R_SQUARED[0] or len(leak.sources) > 1:
        total = context.model.row_count * context.fit.factors.full_sample.sds[-1] ** 2
        if context.solution.rss < FORMULA_ERROR * total and not find_target_lags(context):
            return _find_formula(context)
        return Check("ok", Finding.NONE, size, size=size, subjects=(leak.name,))
    # In a leak, the other predictors explain the target well, but add almost nothing to this one.
    is_problem = has_others and (size >= LEAK_R_SQUARED[1] or _is_explained_without(context, leak))
    return Check("problem" if is_problem else "note", Finding.NEAR_COPY, size, size=size, subjects=(leak.name,))


def _find_formula(context: DiagnosticContext) -> Check:
    """Return the finding FORMULA, with the fewest predictors that give the target, in order of their contribution."""
    triangle, coordinates = context.fit.factors.full_sample.matrix, context.solution.coordinates
    families = measure_collinearity(context).families
    ranked = sorted(
        families, key=lambda family: -np.float32(np.sum((coordinates @ get_unique_axes(context, family)) ** 2))
    )

    def compute_prefix_r_squared(count: int) -> float:
        return compute_r_squared(triangle, [column for family in ranked[:count] for column in family.columns])

    count = bisect_right(range(len(ranked)), 1 - FORMULA_ERROR, lo=1, key=compute_prefix_r_squared)
    size, subjects = (
        compute_prefix_r_squared(count),
        tuple(name for family in ranked[:count] for name in family.sources),
    )
    return Check("note", Finding.FORMULA, size, size=size, subjects=subjects)


@cache_in_context
def find_target_lags(context: DiagnosticContext) -> set[str]:
    """Return the predictors that are lags of the target, and so are known at prediction time."""
    design, derived = context.design, context.design.derived
    target = set(find_source_columns(design.response.columns, derived))
    shared = {name: target & {*find_source_columns([name], derived)} for name in design.predictors}
    return {name for name in shared if shared[name] - {*find_source_columns([name], derived, current=True)}}


def _find_known_in_advance(context: DiagnosticContext) -> set[str]:
    """Return the predictors that cannot leak: lags of the target, and the time column."""
    return find_target_lags(context) | {*filter(None, [context.sample.sampling_design.time])}


def _is_explained_without(context: DiagnosticContext, suspect: TermFamily) -> bool:
    """Return whether the predictors other than `suspect` have an R² over 0.1, with a significant F test."""
    solution, target = context.solution, context.fit.factors.full_sample.matrix[1:, -1]
    reduced_rss = solution.rss + np.sum((solution.coordinates @ get_unique_axes(context, suspect)) ** 2)
    explained = max(0.0, float(1 - reduced_rss / (target @ target)))
    other_count = solution.rank - context.design.intercept - len(suspect.columns)
    df = context.model.df + len(suspect.columns)
    is_explained = other_count and explained > 0.1
    return bool(is_explained and special.betainc(df / 2, other_count / 2, 1 - explained) < PROBLEM_ALPHA)


def _find_transformed_copy(context: DiagnosticContext) -> Check | None:
    """Find a predictor that is a logarithm, power, rank or binning of the target, or the reverse."""
    design, rows = context.design, context.sampled_rows
    rows = rows[:: -(-len(rows) // MAX_ROWS)]
    if len(rows) < MIN_ROWS:
        return None
    y = evaluate_variable(design.response, rows)
    order = np.argsort(y, kind="stable")
    y, checks = y[order], []
    ranks = _compute_ranks(y)
    for variable in (v for v in design.variables.values() if _find_known_in_advance(context).isdisjoint(v.columns)):
        if variable.kind == "category":
            codes = np.unique(rows.labels[variable.columns[0]].codes[order], return_inverse=True)[1]
            x: Floats = (np.bincount(codes, ranks) / np.bincount(codes))[codes]
        else:
            x = evaluate_variable(variable, rows)[order]
        # Extreme rows can hide a copy from the correlation, but not from a comparison of the two halves.
        low, high = np.array_split(x, 2)
        if not 0.1 < np.mean(low[: len(high)] < high) < 0.9:
            checks.append(_grade_copy(x, y, ranks, variable))
    return max(filter(None, checks), key=lambda check: (check.status == "problem", check.subjects), default=None)


def _grade_copy(x: Floats, y: Floats, ranks: Floats, variable: Variable) -> Check | None:
    x_counts, y_counts = (np.unique(values, return_counts=True)[1] for values in (x, y))
    if len(x) - max(x_counts.max(), y_counts.max()) < MIN_NON_MODAL:
        return None
    name, linear_r2 = " × ".join(variable.columns), _compute_r_squared(x, y)
    if variable.kind != "category" and min(len(x_counts), len(y_counts)) > MIN_NON_MODAL:
        pairs = [*((f(x), y) for f in POWERS), *((x, f(y)) for f in POWERS), (np.log(x), np.log(y)), (x, ranks)]
        best = max(_compute_r_squared(*pair) for pair in pairs)
        if best >= TRANSFORMED_R_SQUARED and 1 - best < (1 - linear_r2) / 10:
            is_exact = 1 - best < FORMULA_ERROR
            return Check("problem" if is_exact else "note", Finding.TRANSFORMED_COPY, best, size=best, subjects=(name,))
    is_function = len(np.unique(x + 1j * y)) == max(len(x_counts), len(y_counts))  # of x in y, or y in x
    if linear_r2 >= LEAK_R_SQUARED[0] or not is_function:
        return None
    # Two trends are also monotone in each other, but only a binned copy has far fewer distinct values.
    is_binned = min(len(x_counts), len(y_counts)) * 4 <= max(len(x_counts), len(y_counts))
    check = Check("problem" if is_binned else "note", Finding.LOCKSTEP, linear_r2, size=linear_r2, subjects=(name,))
    return check if any((np.diff(signed[np.lexsort((signed, y))]) >= 0).all() for signed in (x, -x)) else None


def is_recoded_target(codes: Ints, target: Floats, *, ordered: bool) -> bool:
    """Return whether the group `codes` are `target` in other units or in bins, so that they group any residuals.

    `ordered` codes rank the values of a number. Bins have disjoint ranges, and unlike groups that merely differ, they
    leave no wider gaps between them than there are within them.
    """
    order = np.lexsort((codes, target))
    gaps, is_boundary = np.diff(target[order]), np.diff(codes[order]) != 0
    is_disjoint = np.count_nonzero(is_boundary) == codes.max()
    if is_disjoint and np.median(gaps[is_boundary]) <= gaps[~is_boundary].max(initial=0):
        return True
    return ordered and _compute_r_squared(_compute_ranks(codes), _compute_ranks(target)) >= LEAK_R_SQUARED[0]


def _compute_ranks(values: Floats | Ints) -> Floats:
    """Return twice the midrank of each of `values`."""
    ascending = np.sort(values)
    return np.asarray(np.searchsorted(ascending, values) + np.searchsorted(ascending, values, "right"), dtype=float)


def _compute_r_squared(x: Floats, y: Floats) -> float:
    x, y = (values / np.abs(values).max() for values in (x - x.mean(), y - y.mean()))
    return float(np.nan_to_num((x @ y) ** 2 / ((x @ x) * (y @ y))))


def propose_remedies(context: DiagnosticContext, check: Check) -> Iterator[Remedy]:
    """Propose dropping the subject of `check`. Nothing tells which term of a formula is the leak."""
    if check.finding != Finding.FORMULA:
        yield from propose_drop(context, [name for name in check.subjects if name in context.design.predictors])


def _get_policy(context: DiagnosticContext, check: Check) -> FindingPolicy:
    """Fit no other check's remedies while a near-exact copy of the target is in the model."""
    return FindingPolicy(suppresses_remedies=check.status == "problem" and check.size >= LEAK_R_SQUARED[1])


CHECK = Diagnostic(check_leakage, Finding, Evidence, NEEDS_LEAST_SQUARES, propose_remedies, override_policy=_get_policy)
