"""Serial correlation of the residuals, in file order and in time order."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import Self

import numpy as np
from scipy import special

from leastwise.arrays import Floats
from leastwise.covariance.inference import compute_t_tests, find_overlaps
from leastwise.covariance.kernel_sums import BartlettKernelSums
from leastwise.design.expressions import quote_column
from leastwise.design.matrix import evaluate_variable
from leastwise.diagnostics.context import DiagnosticContext, SkipReason
from leastwise.diagnostics.definition import NEEDS_LEVERAGE, Diagnostic, Evidence, grade_effect
from leastwise.diagnostics.leakage import find_target_lags
from leastwise.diagnostics.policy import FindingPolicy
from leastwise.diagnostics.remedies import edit_formula, spell_variable
from leastwise.diagnostics.sensitivity import revise_estimates
from leastwise.diagnostics.within_levels import get_focus_columns
from leastwise.estimators.linear_model import LinearModel
from leastwise.estimators.ols import LinearFit
from leastwise.estimators.residuals import ResidualBatch
from leastwise.results.diagnostics import Check, Remedy, Revision
from leastwise.sample.model_matrix import Batch, ModelMatrix
from leastwise.sample.usable import POSITION

CORRELATIONS = (0.2, 0.6)
NEAR_UNIT_ROOT = 0.8

Finding = StrEnum(
    "Finding",
    "INDEPENDENT BY_CHANCE UNCERTAIN WITHIN_CLUSTERS WITHIN_EFFECTS SORTED_BY_TARGET IN_FILE_ORDER "
    "IN_TIME_ORDER NEAR_UNIT_ROOT",
)


@dataclass(frozen=True)
class TiesEvidence(Evidence):
    """`tied` is 1 where rows share times, so that the correlation is between period means."""

    tied: int | None = None


@dataclass(frozen=True)
class LagProducts:
    """Bartlett kernel sums of the residuals at bandwidths 0 and 1."""

    lag_zero: BartlettKernelSums
    lag_one: BartlettKernelSums

    @classmethod
    def from_residuals(cls, times: Floats, residuals: Floats) -> Self:
        """Sum the products of `residuals`, a column or a matrix, pooled by their `times`."""
        matrix = residuals.reshape(len(times), -1)
        return cls(*(BartlettKernelSums.from_scores(bandwidth, times, matrix) for bandwidth in (0, 1)))

    @property
    def correlation(self) -> float:
        """The lag-1 autocorrelation."""
        return float(self.lag_one.total[0, 0] / self.lag_zero.total[0, 0] - 1)

    @property
    def durbin_watson(self) -> float:
        """The Durbin-Watson statistic."""
        return float(self.difference_gram[0, 0] / self.lag_zero.total[0, 0])

    @property
    def difference_gram(self) -> Floats:
        """Σ d d′ over the differences d between successive periods."""
        ends = np.array([self.lag_zero.head[0], self.lag_zero.tail[-1]])
        return np.asarray(4 * self.lag_zero.total - 2 * self.lag_one.total - ends.T @ ends)


@dataclass(frozen=True)
class LagOne:
    """Sums the lag-1 products of rows and, with a time, of periods, in the order of the pass."""

    keys: tuple[str, ...]

    @classmethod
    def from_fit(cls, model_matrix: ModelMatrix, fit: LinearFit) -> Self:
        """Select the orderings that the pass over `model_matrix` follows."""
        in_file_order = model_matrix.sample.blocks is model_matrix.sample.file_order
        return cls(tuple(filter(None, [POSITION * in_file_order, model_matrix.sampling_design.time])))

    def __call__(self, rows: ResidualBatch) -> dict[str, LagProducts]:
        return {key: LagProducts.from_residuals(rows.batch.rows.numbers[key], rows.residuals) for key in self.keys}


def _sum_file_order(fitted: LinearModel, batch: Batch) -> LagProducts:
    residuals = fitted.compute_residuals(batch.matrix) * (not fitted.solution.is_exact)
    return LagProducts.from_residuals(batch.rows.numbers[POSITION], residuals)


def check_autocorrelation(context: DiagnosticContext) -> Check:
    """Test for serial correlation. The statistic is Durbin-Watson's in file order.

    The size is the lag-1 correlation, in time order if there is a time column.
    """
    model_matrix, time = context.model_matrix, context.sampling_design.time
    sums, sum_batch = context.get_sums(LagOne), partial(_sum_file_order, context.model)
    file_sums = sums.get(POSITION) or model_matrix.reduce(sum_batch, "Reading in file order", in_file_order=True)
    ordered_sums = sums[time or POSITION]
    statistic, correlation = file_sums.durbin_watson, ordered_sums.correlation
    period_count = model_matrix.sampling_design.period_count if time else model_matrix.row_count
    if not context.is_testable or period_count < 8:
        reason = SkipReason.PERFECT_FIT if context.solution.is_exact else SkipReason.TOO_FEW_ROWS
        return Check("not_checked", reason, statistic)
    if not ordered_sums.lag_zero.total[0, 0] > 1e-12 * context.solution.rss:
        return Check("not_checked", SkipReason.PERIODS_FITTED, statistic)
    p_value = float(special.erfc(abs(correlation + 1 / period_count) * math.sqrt(period_count / 2)))
    status, finding = grade_effect(p_value, abs(correlation), CORRELATIONS, Finding.INDEPENDENT, Finding.IN_TIME_ORDER)
    if finding == Finding.IN_TIME_ORDER and not time:
        differences = np.diff(evaluate_variable(model_matrix.design.response, model_matrix.subsample.rows))
        if model_matrix.sampling_design.cluster:
            status, finding = "ok", Finding.WITHIN_CLUSTERS
        elif model_matrix.fixed_effects and correlation < 0:
            status, finding = "ok", Finding.WITHIN_EFFECTS
        elif (differences >= 0).all() or (differences <= 0).all():
            status, finding = "ok", Finding.SORTED_BY_TARGET
        else:
            revision = _revise_for_file_order(context) if abs(correlation) < CORRELATIONS[1] else None
            check = Check("note", Finding.IN_FILE_ORDER, statistic, p_value, correlation)
            return replace(check, impact=revision.impact, revision=revision) if revision else check
    elif status == "problem" and correlation < 0:
        status = "note"
    # In a short series, the correlation of a random walk's residuals falls short of 1 by up to about 20 / n.
    elif status == "problem" and correlation >= min(NEAR_UNIT_ROOT, 1 - 20 / period_count):
        finding = finding if _holds_in_differences(context) else Finding.NEAR_UNIT_ROOT
    facts = TiesEvidence(1 if period_count < model_matrix.row_count else None).to_facts()
    return Check(status, finding, statistic, p_value, correlation, facts=facts)


def _sum_time_order(fitted: LinearModel, time: str, batch: Batch) -> LagProducts:
    matrix = np.column_stack([fitted.compute_basis(batch.matrix), fitted.compute_residuals(batch.matrix)])
    return LagProducts.from_residuals(batch.rows.numbers[time], matrix)


def _holds_in_differences(context: DiagnosticContext) -> bool:
    """Return whether each significant focus coefficient is also significant, with its sign, in first differences.

    No covariance is valid for random walks, and a short series cannot tell them from persistent stationary errors.
    Differences have valid classical errors in the first case, and conservative ones in the second. This makes a pass.
    """
    model, design = context.model, context.sampling_design
    axes = model.coefficient_axes[list(get_focus_columns(context))]
    levels = context.inference.test_contrasts(axes, model.confidence)
    if not (is_significant := levels.p_values < 1 - model.confidence).any():
        return True
    gram = context.model_matrix.reduce(
        partial(_sum_time_order, model, str(design.time)), "Differencing"
    ).difference_gram
    values, vectors = np.linalg.eigh(gram[:-1, :-1])
    is_kept = values > 1e-12 * max(values[-1], 1)  # Differences remove what is constant over time.
    whitener, df = vectors[:, is_kept] / np.sqrt(values[is_kept]), design.period_count - 1 - int(is_kept.sum())
    gains, axes = gram[-1, :-1] @ whitener, axes[is_significant]
    std_errors = np.linalg.norm(axes @ whitener, axis=1) * np.sqrt((gram[-1, -1] - gains @ gains) / df)
    std_errors[find_overlaps(axes, vectors[:, ~is_kept].T)] = np.nan
    tests = compute_t_tests(axes @ (model.coefficients + whitener @ gains), std_errors, df, model.confidence)
    return bool((np.where(levels.estimates[is_significant] > 0, tests.low, -tests.high) > 0).all())


def _revise_for_file_order(context: DiagnosticContext) -> Revision | None:
    """Return the largest revision of a focus estimate under Newey-West errors in file order. This makes a pass."""
    model_matrix = context.model_matrix
    if model_matrix.row_count > len(model_matrix.subsample.rows):
        return None
    sampling_design = replace(model_matrix.sampling_design, time=POSITION, period_count=model_matrix.row_count)
    plan = replace(model_matrix.plan, sampling_design=sampling_design)
    settings = context.settings.model_copy(update={"errors": "newey-west"})
    sample = replace(model_matrix.sample, plan=plan, settings=settings)
    ordered = replace(context, model_matrix=replace(model_matrix, sample=sample), prior_evaluation=None)
    return next(iter(revise_estimates(context, ordered, model_matrix.subsample.rows)), None)


def propose_remedies(context: DiagnosticContext, check: Check) -> Iterator[Remedy]:
    """Propose a time column or, if there is one, a trend, seasonal dummies and the lagged target."""
    design, time, columns = context.design, context.sampling_design.time, context.table.columns
    if not time:
        dates = sorted(name for name, column in columns.items() if column.kind == "date")
        cleared = {"errors": ""} if context.settings.errors else {}
        yield from (Remedy("time", {**cleared, "time": name}, (name,)) for name in dates[:1])
        return
    if time not in design.absorbed and time not in design.predictors:
        yield edit_formula(context, "trend", [time], add=quote_column(time))
    if time not in design.absorbed and columns[time].kind == "date":
        yield edit_formula(context, "season", [time], add=f"C(month({quote_column(time)}))")
    if not design.absorbed and not find_target_lags(context):
        target = spell_variable(context, design.response.name)
        yield edit_formula(context, "lag", design.response.columns, add=f"lag({target}, 1)")


def _get_policy(context: DiagnosticContext, check: Check) -> FindingPolicy:
    """Correlation that blocks of time allow for only qualifies the verdict."""
    if check.finding == Finding.IN_TIME_ORDER and context.inference.record.time_blocks:
        return FindingPolicy(interpret="as_problem")
    return FindingPolicy(biases_errors=check.status == "problem")


CHECK = Diagnostic(check_autocorrelation, Finding, TiesEvidence, NEEDS_LEVERAGE, propose_remedies, LagOne, _get_policy)
