"""Pools the inferences of several imputations by Rubin's rules, with Barnard and Rubin's degrees of freedom."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.covariance.inference import Inference, WaldTest, compute_variances


def compute_pooled_df(fraction: Floats, count: int, complete_df: Floats | float) -> Floats:
    """Return Barnard and Rubin's degrees of freedom, where `count` imputations add this `fraction` of a variance."""
    observed_df = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - fraction)
    return np.asarray(1 / (fraction**2 / (count - 1) + 1 / observed_df))


def compute_between_covariance(estimates: Floats) -> Floats:
    """Return (1 + 1/M) B, where B is the covariance of the M rows of `estimates`."""
    return np.asarray((1 + 1 / len(estimates)) * np.atleast_2d(np.cov(estimates, rowvar=False)))


@dataclass(frozen=True, kw_only=True)
class PooledInference(Inference):
    """T = Ū + (1 + 1/M) B. A contrast l is l A in the coordinates of one of `parts`, A being its entry in `maps`."""

    parts: Sequence[Inference]
    maps: Sequence[Floats]
    between: Floats  # (1 + 1/M) B

    @classmethod
    def from_parts(cls, parts: Sequence[Inference], maps: Sequence[Floats]) -> Self:
        """Pool `parts`, whose coefficients `maps` take to common coordinates."""
        estimates = np.array([axes @ part.coefficients for part, axes in zip(parts, maps, strict=True)])
        within = np.mean([axes @ part.covariance @ axes.T for part, axes in zip(parts, maps, strict=True)], axis=0)
        between = compute_between_covariance(estimates)
        return cls(parts[0].record, estimates.mean(axis=0), within + between, parts=parts, maps=maps, between=between)

    def find_inestimable(self, matrix: Floats) -> Mask:
        """Mark the rows of `matrix` that any imputation cannot estimate."""
        masks = [part.find_inestimable(matrix @ axes) for part, axes in zip(self.parts, self.maps, strict=True)]
        return np.asarray(np.logical_or.reduce(masks))

    def compute_std_errors(self, matrix: Floats) -> Floats:
        """Return the root of the total variance of each row of `matrix`."""
        within = [part.compute_std_errors(matrix @ axes) ** 2 for part, axes in zip(self.parts, self.maps, strict=True)]
        return np.asarray(np.sqrt(np.mean(within, axis=0) + compute_variances(matrix, self.between)))

    def _compute_fractions(self, matrix: Floats) -> Floats:
        return np.asarray(compute_variances(matrix, self.between) / self.compute_std_errors(matrix) ** 2)

    def compute_df(self, matrix: Floats) -> Floats:
        """Return the degrees of freedom of each row of `matrix`, from the mean of those with complete data."""
        complete_df = [part.compute_df(matrix @ axes) for part, axes in zip(self.parts, self.maps, strict=True)]
        return compute_pooled_df(self._compute_fractions(matrix), len(self.parts), np.mean(complete_df, axis=0))

    def compute_missing_information(self, matrix: Floats) -> Floats:
        """Return the fraction of missing information of each row of `matrix`."""
        fractions = self._compute_fractions(matrix)
        return np.asarray(fractions + (1 - fractions) * 2 / (self.estimate_errors(matrix)[1] + 3))

    def compute_wald_test(self, axes: Floats) -> WaldTest:
        """Return D₁ of Li, Raghunathan and Rubin, with the small-sample factor of the complete-data test."""
        first_axes = np.linalg.qr((axes @ self.maps[0]).T)[0].T
        complete, unadjusted = (
            self.parts[0].compute_wald_test(first_axes),
            Inference.compute_wald_test(self.parts[0], first_axes),
        )
        if np.isnan(complete.df) or self.find_inestimable(axes).any():
            return WaldTest()
        within = self.covariance - self.between
        increase = np.trace(np.linalg.solve(axes @ within @ axes.T, axes @ self.between @ axes.T)) / len(axes)
        pooled = Inference(replace(self.record, df=len(axes)), self.coefficients, within * (1 + increase))
        df = compute_pooled_df(increase / (1 + increase), len(axes) * (len(self.parts) - 1) + 1, complete.df)
        return WaldTest(pooled.compute_wald_test(axes).statistic * complete.statistic / unadjusted.statistic, float(df))
