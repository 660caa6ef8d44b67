"""The risks on all rows that need more than the QR factor: absolute and zero-one loss, and leave-one-out."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.transform import Transform
from leastwise.estimators.ols import LinearFit
from leastwise.estimators.residuals import ResidualBatch


@dataclass(frozen=True)
class LossSums:
    """Mergeable sums of the absolute and zero-one losses."""

    absolute: np.float64  # Σ w |e|
    misses: np.float64  # Σ w [|e| > tolerance]

    @classmethod
    def from_residuals(cls, residuals: Floats, root_weights: Floats, tolerance: float) -> Self:
        """Sum the losses of `residuals`, which are multiplied by `root_weights`. One above `tolerance` is a miss."""
        magnitudes = np.abs(residuals)
        return cls(np.dot(magnitudes, root_weights), np.dot(root_weights**2, magnitudes > tolerance * root_weights))


@dataclass(frozen=True)
class EmpiricalSums:
    """Mergeable sums over all rows, for the empirical and leave-one-out risks."""

    losses: LossSums
    deleted_weight: np.float64  # of the rows that leave-one-out can score
    deleted_squares: np.float64  # Σ (e / (1 - h))²
    deleted_mean_only: np.float64  # the same, for the mean-only model
    smeared: np.float64  # Σ w times the smearing term of a transformed target
    skipped_count: int  # rows of leverage 1


@dataclass(frozen=True)
class EmpiricalLosses:
    """The residual-pass summary of the losses on all rows, in scaled units."""

    tolerance: float
    row_count: int
    mean: float
    transform: Transform
    unit: np.float64

    @classmethod
    def from_fit(cls, fit: LinearFit, tolerance: float | None) -> Self:
        """Return the summary for `fit`. The miss `tolerance` is in the target's units, and defaults to half its SD."""
        qr = fit.factors.unadjusted.full_sample
        scaled = qr.sds[-1] / 2 if tolerance is None else tolerance / fit.full_sample.scaling.unit
        transform = Transform.from_response(fit.full_sample.design.response)
        return cls(float(scaled), qr.row_count, float(qr.means[-1]), transform, fit.full_sample.scaling.unit)

    def __call__(self, rows: ResidualBatch) -> EmpiricalSums:
        roots, is_scored = rows.batch.root_weights, ~rows.has_unit_leverage
        mean = self.mean if rows.batch.offset is None else self.mean - rows.batch.offset
        from_mean = (rows.batch.matrix[:, -1] - mean * roots) / (1 - roots**2 / rows.batch.frequencies / self.row_count)
        deleted = np.where(is_scored, rows.residuals / (1 - rows.leverage), 0)
        smeared = np.float64(np.nan)
        if not self.transform.is_identity:
            smeared = roots**2 @ self.transform.compute_smearing_terms(rows.residuals / roots * self.unit)
        return EmpiricalSums(
            losses=LossSums.from_residuals(rows.residuals, roots, self.tolerance),
            deleted_weight=np.dot(roots**2, is_scored),
            deleted_squares=np.dot(deleted, deleted),
            deleted_mean_only=np.dot(from_mean**2, is_scored),
            smeared=smeared,
            skipped_count=int(rows.has_unit_leverage.sum()),
        )
