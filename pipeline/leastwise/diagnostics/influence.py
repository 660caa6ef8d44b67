"""Outliers, influential rows, and the refit without them."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

import numpy as np
from scipy import special

from leastwise.arrays import Floats, Ints, Mask
from leastwise.data.rows import Rows
from leastwise.diagnostics.context import DiagnosticContext, SkipReason, cache_in_context
from leastwise.diagnostics.definition import NEEDS_LEVERAGE, PROBLEM_ALPHA, Diagnostic, Evidence
from leastwise.diagnostics.remedies import build_exclusion_remedy, propose_transforms
from leastwise.diagnostics.sensitivity import classify_change, estimate_contrasts, list_contrasts, revise_estimates
from leastwise.errors import InputError
from leastwise.estimators.hypothesis_tests import compute_coefficient_tests
from leastwise.estimators.linear_model import LinearModel, compute_basis_leverage
from leastwise.estimators.ols import LinearFit, OrdinaryLeastSquares
from leastwise.estimators.residuals import ResidualBatch
from leastwise.results.diagnostics import Check, CheckStatus, Influence, NotableRow, Refit, RefitTerm, Remedy
from leastwise.sample.model_matrix import ModelMatrix

EXTREME_ROW_COUNTS = (10, 10, 3, 10)  # by Cook's distance, |t|, leverage and, with fixed effects, slope influence
COOKS_LIMIT = 0.5  # Cook's distance
MAX_REFIT_ROWS = 10
ALWAYS_REFIT_CELLS = 200_000
OUTLIER_FRACTIONS = (0.01, 0.15)  # of the residual sum of squares, for a note and for a problem
GROSS_OUTLIER = 8.0  # the studentized residual that is a note at any sample size
SHIFTS = (1.0, 2.0)  # standard errors for a problem, with a changed conclusion and without

OutlierFinding = StrEnum("OutlierFinding", "NONE HARMLESS OUTLIERS")
Finding = StrEnum("Finding", "STABLE BORDERLINE MOVES_ESTIMATES CHANGES_CONCLUSIONS LEVERAGE_ONE")


@dataclass(frozen=True)
class InfluenceEvidence(Evidence):
    """The `count` of outliers or of rows with unit leverage, and the outliers' `share` of the RSS."""

    count: int
    share: float | None = None


def compute_outlier_limit(fitted: LinearModel) -> float:
    """Return the studentized residual that Bonferroni's test rejects at 5%."""
    return -float(special.stdtrit(fitted.df - 1, 0.025 / fitted.row_count))


def _compute_slope_influence(fit: ResidualBatch) -> Floats:
    """Return the square of the most that each row can move a coefficient, in standard errors.

    That is k times Cook's distance, less the part that only moves fixed effects.
    """
    return np.asarray(fit.standardized**2 * compute_basis_leverage(fit.basis) / (1 - fit.leverage))


def _determines_coefficient(fit: ResidualBatch) -> Mask:
    """Mark the rows of leverage 1, except singletons, which determine only their own fixed effect."""
    determines = fit.has_unit_leverage.copy()
    determines[fit.has_unit_leverage] = compute_basis_leverage(fit.basis[fit.has_unit_leverage]) > 1e-9
    return determines


@dataclass(frozen=True)
class ExtremeRows:
    """The rows with the largest `measures`, mergeable across blocks."""

    rows: Rows
    measures: Floats  # one row for each entry of EXTREME_ROW_COUNTS

    @classmethod
    def from_rows(cls, rows: Rows, fit: ResidualBatch) -> Self:
        """Select the extreme `rows` by their diagnostics in `fit`."""
        # In single precision, values that differ only by rounding tie, and the earlier row wins.
        slope_influence = [_compute_slope_influence(fit)] if fit.batch.fixed_effects else []
        measures = np.array([fit.cooks_distance, np.abs(fit.studentized), fit.leverage, *slope_influence], np.float32)
        return cls._select_extremes(rows, np.fmax(measures, 0, out=measures))

    def merge(self, other: Self) -> ExtremeRows:
        rows = Rows.concatenate([self.rows, other.rows])
        return self._select_extremes(rows, np.hstack([self.measures, other.measures]))

    @classmethod
    def _select_extremes(cls, rows: Rows, measures: Floats) -> Self:
        def find_largest(values: Floats, count: int) -> Ints:
            k = min(count, len(values))
            candidates = np.flatnonzero(values >= np.partition(values, -k)[-k])
            return candidates[np.lexsort((rows.row_numbers[candidates], -values[candidates]))[:count]]

        chosen = np.unique(np.concatenate(list(map(find_largest, measures, EXTREME_ROW_COUNTS, strict=False))))
        return cls(rows[chosen], measures[:, chosen])


@dataclass(frozen=True)
class InfluenceSums:
    """The block summary of `RowInfluence`."""

    worst: ExtremeRows
    outliers: int
    outlier_squares: float  # the fall in the RSS from deleting them, in units of σ²
    outlier_residuals: float  # the sum of their squared residuals
    unit_leverage_count: int  # without singletons


@dataclass(frozen=True)
class RowInfluence:
    """Summarizes the outliers and the extreme rows of each batch."""

    outlier_limit: float

    @classmethod
    def from_fit(cls, model_matrix: ModelMatrix, fit: LinearFit) -> Self:
        """Take the outlier limit from `fit`."""
        return cls(compute_outlier_limit(fit.full_sample))

    def __call__(self, rows: ResidualBatch) -> InfluenceSums:
        is_outlier = np.abs(rows.studentized) > self.outlier_limit
        squares, raw_squares = rows.standardized[is_outlier] ** 2, rows.residuals[is_outlier] ** 2
        extreme, unit_count = ExtremeRows.from_rows(rows.batch.rows, rows), int(_determines_coefficient(rows).sum())
        return InfluenceSums(extreme, len(squares), float(squares.sum()), float(raw_squares.sum()), unit_count)


@cache_in_context
def fit_extreme_rows(context: DiagnosticContext) -> ResidualBatch:
    """Return the fit of the extreme rows, the largest Cook's distance first."""
    worst = context.get_sums(RowInfluence).worst
    rows = worst.rows[np.lexsort((worst.rows.row_numbers, -worst.measures[0]))]
    return ResidualBatch.from_model(context.model, context.model_matrix.encoder.encode_batch(rows))


def describe_influence(context: DiagnosticContext, get_labels: Callable[[list[int]], Mapping[int, str]]) -> Influence:
    """Return the influence record, with the refit. `get_labels` maps row numbers to their labels."""
    summary, refit = measure_influence(context), refit_without_influential_rows(context)
    labels = get_labels([row.row for row in summary.rows])
    rows = tuple(replace(row, label=labels.get(row.row)) for row in summary.rows)
    return replace(summary, rows=rows, refit=_describe_refit(context, refit) if refit else None)


@cache_in_context
def measure_influence(context: DiagnosticContext) -> Influence:
    """Return the influence record, without row labels or the refit."""
    model_matrix, fit = context.model_matrix, fit_extreme_rows(context)
    batch, limit = fit.batch, compute_outlier_limit(context.model)
    observed = batch.unscale_response(batch.matrix[:, -1] / batch.root_weights, model_matrix.scaling)
    influential = (_compute_slope_influence(fit) > COOKS_LIMIT * context.solution.rank).tolist()
    fitted = batch.unscale_response(fit.fitted, model_matrix.scaling)
    table = np.array([observed, fitted, fit.leverage, fit.studentized, fit.cooks_distance])
    records = zip(batch.rows.row_numbers.tolist(), table.T.tolist(), influential, strict=True)
    rows = tuple(
        NotableRow(row, None, y, predicted, h, t, cooks, abs(t) > limit, is_influential)
        for row, (y, predicted, h, t, cooks), is_influential in records
    )
    measured = [row for row in rows if not math.isnan(row.cooks_distance)]
    max_cooks_distance, max_cooks_row = (measured[0].cooks_distance, measured[0].row) if measured else (math.nan, None)
    max_leverage, max_abs_studentized = float(fit.leverage.max()), float(np.fmax.reduce(np.abs(fit.studentized)))
    unit_count = context.get_sums(RowInfluence).unit_leverage_count
    return Influence(max_leverage, max_cooks_distance, max_cooks_row, max_abs_studentized, unit_count, rows, None)


def _get_flagged_rows(context: DiagnosticContext) -> list[NotableRow]:
    """Return the influential rows and, unless the target is binary, the outliers."""
    binary = context.target.kind == "binary"
    return [row for row in measure_influence(context).rows if row.influential or (row.outlier and not binary)]


@cache_in_context
def refit_without_influential_rows(context: DiagnosticContext) -> DiagnosticContext | None:
    """Refit without the flagged rows or, if there is none, the most influential row in each hundred, up to three."""
    extreme, flagged = fit_extreme_rows(context), _get_flagged_rows(context)
    values = _compute_slope_influence(extreme).astype(np.float32).tolist()
    influences = dict(zip(extreme.batch.rows.row_numbers.tolist(), values, strict=True))
    ranked = [row for row in measure_influence(context).rows if influences[row.row] >= 0]
    ranked.sort(key=lambda row: -influences[row.row])
    max_count = min(MAX_REFIT_ROWS, max(0, context.model.df - 2))
    dropped = (flagged or ranked[: min(3, 1 + context.row_count // 100)])[:max_count]
    max_shift = sum(math.sqrt(influences[row.row]) for row in dropped if flagged)
    if not dropped or (context.row_count * context.solution.rank > ALWAYS_REFIT_CELLS and max_shift < 1):
        return None
    row_numbers = tuple(sorted([*context.sample.dropped, *(row.row for row in dropped)]))
    try:
        reduced = context.model_matrix.drop_rows(row_numbers)
        fit = OrdinaryLeastSquares().fit_model(reduced)
        return DiagnosticContext(reduced, fit, None, context.prior_data, (RowInfluence,))
    except InputError:  # Only the dropped rows had predictors that were not zero.
        return None


def _describe_refit(context: DiagnosticContext, refit: DiagnosticContext) -> Refit:
    model, alpha = refit.model, 1 - refit.model.confidence
    old = compute_coefficient_tests(context.model, context.inference, context.model.estimates)
    new = compute_coefficient_tests(model, refit.inference, model.estimates)
    shifts = (new.estimates - old.estimates) / np.where(new.std_errors > 0, new.std_errors, old.std_errors)
    terms = {}
    for i in np.intersect1d(model.solution.kept_columns, context.solution.kept_columns).tolist():
        change = classify_change(old.estimates[i], old.p_values[i], new.estimates[i], new.p_values[i], alpha)
        estimate, std_error, p_value = float(new.estimates[i]), float(new.std_errors[i]), float(new.p_values[i])
        terms[model.names[i]] = RefitTerm(estimate, std_error, p_value, float(shifts[i]), change)
    sd = float(model.sigma * model.scaling.unit)
    return Refit(refit.sample.dropped, model.r_squared, sd * math.sqrt(model.mean_weight), terms, sd)


def _compute_outlier_p_value(context: DiagnosticContext) -> float:
    tail = special.stdtr(context.model.df - 1, -measure_influence(context).max_abs_studentized)
    return min(float(2 * context.row_count * tail), 1.0)


def check_outliers(context: DiagnosticContext) -> Check:
    """Check for outliers.

    The statistic is the largest |t|, and the size is the fall in RSS without them, as a fraction.
    """
    summary, sums = measure_influence(context), context.get_sums(RowInfluence)
    if math.isnan(largest := summary.max_abs_studentized) or not context.is_testable:
        return context.skip_check(largest)
    if context.target.kind == "binary":
        return Check("not_checked", SkipReason.TWO_VALUES, largest)
    p_value, fraction = _compute_outlier_p_value(context), min(1.0, sums.outlier_squares / context.model.df)
    is_notable = sums.outliers and (fraction >= OUTLIER_FRACTIONS[0] or largest >= GROSS_OUTLIER)
    is_severe = p_value < PROBLEM_ALPHA and fraction >= OUTLIER_FRACTIONS[1]
    status: CheckStatus = "problem" if is_severe else "note" if is_notable else "ok"
    rows = tuple(row.row for row in sorted(summary.rows, key=lambda row: -abs(row.studentized)) if row.outlier)
    negligible = OutlierFinding.HARMLESS if sums.outliers else OutlierFinding.NONE
    finding = negligible if status == "ok" else OutlierFinding.OUTLIERS
    facts = InfluenceEvidence(sums.outliers, sums.outlier_residuals / context.solution.rss).to_facts()
    return Check(status, finding, largest, p_value, fraction, rows=rows, facts=facts)


def check_influence(context: DiagnosticContext) -> Check:
    """Check for influential rows. The statistic is the largest Cook's distance, and the subjects are columns.

    The size is the refit's largest shift, in standard errors.
    """
    summary = measure_influence(context)
    if math.isnan(summary.max_cooks_distance) or not context.is_testable:
        return context.skip_check(summary.max_cooks_distance)
    check = Check("ok", Finding.STABLE, summary.max_cooks_distance)
    if refit := refit_without_influential_rows(context):
        check = _grade_refit(context, refit, check)
    if not summary.leverage_one_rows or check.impact not in (None, "holds"):
        return check
    contrasts = list_contrasts([context.design], context.design.predictors, context.sampled_rows)
    tests = estimate_contrasts(context, contrasts, context.sampled_rows)
    has_error = np.isfinite(tests.std_errors)
    undetermined = np.isfinite(tests.estimates) & ~has_error
    singletons = [name for name, counts in context.sample.statistics.levels.items() if 1 in counts.values()]
    columns = sorted({*(contrasts[index][0].column for index in np.flatnonzero(undetermined)), *singletons})
    extreme = fit_extreme_rows(context)
    status: CheckStatus = "problem" if undetermined.any() and not (has_error.any() or context.model.aliases) else "note"
    row_numbers = tuple(sorted(extreme.batch.rows.row_numbers[_determines_coefficient(extreme)].tolist()))
    check = replace(check, status=status, finding=Finding.LEVERAGE_ONE, subjects=tuple(columns[:5]), rows=row_numbers)
    facts = InfluenceEvidence(summary.leverage_one_rows).to_facts()
    return replace(check, facts=facts, impact=None if context.concerns_focus(columns) else "elsewhere", revision=None)


def _grade_refit(context: DiagnosticContext, refit: DiagnosticContext, stable: Check) -> Check:
    revised = revise_estimates(context, refit, context.sampled_rows, focus_only=False)
    terms = _describe_refit(context, refit).coefficients
    sources = {name: context.design.get_term_columns(term) for term in context.design.terms for name in term.names}
    slopes = {name: term for name, term in terms.items() if name in sources} or terms
    shifts = [abs(r.shift) for r in revised]
    shifts += [abs(term.shift) for term in slopes.values()]
    stable = replace(stable, size=float(np.fmax.reduce(shifts, initial=np.nan)), rows=refit.sample.dropped)
    moved = [r for r in revised if r.impact != "holds" and not r.borderline]
    changed = [r for r in moved if r.conclusion != "none"]
    columns = [change.column for r in changed or moved for change in r.changes]
    finding = Finding.CHANGES_CONCLUSIONS if changed else Finding.MOVES_ESTIMATES
    if not moved:
        columns = [change.column for r in revised if r.conclusion != "none" for change in r.changes]
        columns += [c for name, term in slopes.items() if term.change != "none" for c in sources.get(name, ())]
        finding = Finding.BORDERLINE
    if not columns:
        return replace(stable, impact="holds" if revised else None)
    # Dropping the most influential rows always shifts a fit, so a problem also needs a gross outlier.
    has_outlier = any(row.cooks_distance > 1 and abs(row.studentized) > 4 for row in _get_flagged_rows(context))
    has_outlier |= _compute_outlier_p_value(context) < PROBLEM_ALPHA and context.target.kind != "binary"
    is_severe = any(abs(r.shift) >= SHIFTS[r.conclusion == "none"] for r in moved)
    worst = next((r for r in revised if context.concerns_focus(change.column for change in r.changes)), None)
    check = replace(stable, status="problem" if has_outlier and is_severe else "note", finding=finding, revision=worst)
    return replace(check, subjects=tuple(dict.fromkeys(columns))[:5], impact=worst.impact if worst else None)


def propose_exclusion(context: DiagnosticContext, check: Check) -> Iterator[Remedy]:
    """Propose excluding the flagged rows. Rows that are only the most influential are not proposed."""
    is_excludable = check.finding not in (Finding.LEVERAGE_ONE, Finding.BORDERLINE) and _get_flagged_rows(context)
    if is_excludable and (refit := refit_without_influential_rows(context)):
        yield build_exclusion_remedy(context, refit.sample.dropped)


def propose_outlier_remedies(context: DiagnosticContext, check: Check) -> Iterator[Remedy]:
    """Propose a log target if several outliers are all positive, as in a long tail, and then their exclusion."""
    is_positive = [row.studentized > 0 for row in measure_influence(context).rows if row.outlier]
    if len(is_positive) > 1 and all(is_positive):
        yield from propose_transforms(context, logs_only=True)
    yield from propose_exclusion(context, check)


INFLUENCE = Diagnostic(check_influence, Finding, InfluenceEvidence, NEEDS_LEVERAGE, propose_exclusion, RowInfluence)
OUTLIERS = replace(INFLUENCE, run=check_outliers, findings=OutlierFinding, propose_remedies=propose_outlier_remedies)
