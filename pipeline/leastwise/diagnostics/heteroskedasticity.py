"""Heteroskedasticity: the studentized Breusch-Pagan test, on the design and on the fitted values."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from leastwise.arrays import Floats
from leastwise.diagnostics.context import DiagnosticContext, SkipReason, rescale_residuals
from leastwise.diagnostics.definition import NEEDS_LEVERAGE, Diagnostic, Evidence, grade_effect
from leastwise.diagnostics.policy import FindingPolicy
from leastwise.diagnostics.remedies import propose_transforms
from leastwise.diagnostics.trial_curves import FittedScale
from leastwise.estimators.ols import LinearFit
from leastwise.estimators.residuals import ResidualBatch
from leastwise.results.diagnostics import Check, Remedy
from leastwise.risk.segments import compute_cut_points
from leastwise.sample.model_matrix import ModelMatrix

SD_RATIOS = (1.3, 2.5)

Finding = StrEnum("Finding", "EVEN BY_CHANCE UNCERTAIN GROWS UNEVEN")


@dataclass(frozen=True)
class VarianceEvidence(Evidence):
    """The Bonferroni-adjusted p-value of the test on the design or on the fitted values."""

    either_p_value: float


@dataclass(frozen=True)
class VarianceGram:
    """Sums the Gram matrix of [basis | 1 | ŷ | ŷ² | e² / σ² - 1], with the basis unweighted and ŷ standardised."""

    fitted: FittedScale
    variance: float
    rows: int
    weighted: bool
    orthonormal: bool  # Without an intercept, whether the basis spans a constant is judged from its products.

    @classmethod
    def from_fit(cls, model_matrix: ModelMatrix, fit: LinearFit) -> Self:
        """Take the scales of the fitted values and of the residuals from `fit`."""
        model, weighted = fit.full_sample, bool(model_matrix.sampling_design.weights)
        variance = model.solution.rss / (model.df if model_matrix.fixed_effects else model.row_count)
        orthonormal = model_matrix.design.intercept and not weighted
        return cls(FittedScale.from_fit(fit), variance, model.row_count, weighted, orthonormal)

    def compute_columns(self, rows: ResidualBatch) -> tuple[Floats, Floats]:
        """Return the basis and the four other columns for `rows`, transposed."""
        basis = rows.basis / rows.batch.root_weights[:, None] if self.weighted else rows.basis
        fitted, squares = self.fitted.standardize(rows), rescale_residuals(rows) ** 2 / self.variance - 1
        others = np.array([np.ones(len(fitted)), fitted, fitted**2, squares])
        kept = ~rows.has_unit_leverage if rows.batch.fixed_effects and rows.has_unit_leverage.any() else slice(None)
        return basis.T[:, kept], others[:, kept]

    def __call__(self, rows: ResidualBatch) -> Floats:
        basis, others = self.compute_columns(rows)
        # If the basis is orthonormal over all rows, each batch adds its fraction of the identity.
        within = basis.shape[1] / self.rows * np.eye(len(basis)) if self.orthonormal else np.dot(basis, basis.T)
        across = np.dot(basis, others.T)
        return np.block([[within, across], [across.T, np.dot(others, others.T)]])


class VarianceRegression(NamedTuple):
    """A regression of the squared residuals on some columns."""

    statistic: float = math.nan  # n R² of the squared residuals
    p_value: float = math.nan
    sd_ratio: float = math.nan  # of the residuals, in the fifths with the highest and lowest predicted variance


def check_heteroskedasticity(context: DiagnosticContext) -> Check:
    """Test for heteroskedasticity. The size is the ratio of residual SDs in the extreme fifths of predicted variance.

    The statistic is on the design. The status rests on that or on the fitted values, with Bonferroni's correction.
    """
    gram = context.get_sums(VarianceGram)
    basis, others = context.get_summary(VarianceGram).compute_columns(context.subsample)
    constant, sampled = len(basis), np.vstack([basis, others[1:]])
    row_count, sums = gram[constant, constant], np.delete(gram[constant], constant)
    gram = np.delete(np.delete(gram, constant, axis=0), constant, axis=1)
    centered = gram - np.outer(sums, sums) / row_count

    def fit_regression(columns: slice) -> VarianceRegression:
        if not centered[-1, -1] > 1e-12 * row_count:
            return VarianceRegression() if np.isnan(centered[-1, -1]) else VarianceRegression(0.0, 1.0, 1.0)
        eigenvalues, axes = np.linalg.eigh(centered[columns, columns])
        is_nonzero = eigenvalues > 1e-10 * gram.diagonal()[columns].max()
        if not is_nonzero.any():
            return VarianceRegression()
        slopes = axes[:, is_nonzero] @ (centered[columns, -1] @ axes[:, is_nonzero] / eigenvalues[is_nonzero])
        statistic = float(row_count * (slopes @ centered[columns, -1]) / centered[-1, -1])
        p_value = float(special.chdtrc(is_nonzero.sum(), statistic))
        return VarianceRegression(statistic, p_value, _compute_sd_ratio(slopes @ sampled[columns], sampled[-1] + 1))

    on_design, on_fitted = fit_regression(slice(0, -3)), fit_regression(slice(-3, -1))
    # With under five rows per column, the design overfits the squared residuals.
    has_rows = row_count >= 5 * len(basis)
    stronger = on_fitted if not has_rows or on_fitted.p_value <= max(on_design.p_value, 1e-6) else on_design
    ratio = max(stronger.sd_ratio, on_design.sd_ratio) if has_rows and on_design.p_value <= 1e-6 else stronger.sd_ratio
    p_value, grows = min(2 * stronger.p_value, 1.0), on_fitted.p_value < 0.01 and centered[-3, -1] > 0
    design_test = on_design.statistic, on_design.p_value
    if math.isnan(p_value) or not context.is_testable:
        return context.skip_check(*design_test)
    if context.target.kind == "binary":
        return Check("not_checked", SkipReason.TWO_VALUES, *design_test)
    status, finding = grade_effect(p_value, ratio, SD_RATIOS, Finding.EVEN, Finding.GROWS if grows else Finding.UNEVEN)
    return Check(status, finding, *design_test, ratio, facts=VarianceEvidence(p_value).to_facts())


def propose_remedies(context: DiagnosticContext, check: Check) -> Iterator[Remedy]:
    """Propose transforms of the target if the variance grows with the fitted values."""
    yield from propose_transforms(context) if check.finding == Finding.GROWS else ()


def _compute_sd_ratio(scores: Floats, squares: Floats) -> float:
    scores = np.round(scores / (np.abs(scores).max() or 1), 9)  # so that rounding error breaks no ties
    is_low, is_high = scores <= compute_cut_points(scores, [0.2]), -scores <= compute_cut_points(-scores, [0.2])
    return float(np.sqrt(squares[is_high].mean() / squares[is_low].mean()))


def _get_policy(context: DiagnosticContext, check: Check) -> FindingPolicy:
    return FindingPolicy(biases_errors=context.inference.record.is_classical)


CHECK = Diagnostic(
    check_heteroskedasticity, Finding, VarianceEvidence, NEEDS_LEVERAGE, propose_remedies, VarianceGram, _get_policy
)
