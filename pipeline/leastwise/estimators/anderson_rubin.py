"""Inverts the Anderson-Rubin test, whose size does not depend on the strength of the instruments."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from leastwise.arrays import Floats


@dataclass(frozen=True)
class AndersonRubin:
    """The statistic g′V⁻¹g of a shift t in one coefficient, where g = `mean` - t `slope` and V = V₀ - t V₁ + t² V₂.

    g holds the instruments' coefficients in the regression of the residuals at that shift, and V is their covariance.
    """

    mean: Floats
    slope: Floats
    covariances: tuple[Floats, Floats, Floats]

    def compute_statistic(self, shift: float) -> float:
        """Return the Wald statistic, not divided by its degrees of freedom, at `shift`."""
        constant, linear, quadratic = self.covariances
        moments = self.mean - shift * self.slope
        return float(moments @ np.linalg.lstsq(constant - shift * linear + shift**2 * quadratic, moments)[0])

    def find_accepted_shifts(self, critical_value: float) -> list[tuple[float, float]]:
        """Return the intervals of shifts whose statistic is at most `critical_value`. An end may be infinite.

        The ends solve det(c V - g g′) = 0, a quadratic eigenvalue problem, so no grid is searched.
        """
        mean, slope, (zero, identity) = self.mean, self.slope, np.multiply.outer([0, 1], np.eye(len(self.mean)))
        products = np.outer(mean, mean), np.outer(mean, slope) + np.outer(slope, mean), np.outer(slope, slope)
        terms = [
            critical_value * covariance - product
            for covariance, product in zip(self.covariances, products, strict=True)
        ]
        constant, linear, quadratic = terms / np.abs(terms).max()
        roots = linalg.eigvals(
            np.block([[zero, identity], [-constant, linear]]), linalg.block_diag(identity, quadratic)
        )
        ends = np.unique(roots.real[np.isfinite(roots) & (roots.imag == 0)])
        margin = 1 + 2 * np.abs(ends).max(initial=0)
        intervals: list[tuple[float, float]] = []
        for low, high in itertools.pairwise([-np.inf, *ends.tolist(), np.inf]):
            if self.compute_statistic((max(low, -margin) + min(high, margin)) / 2) <= critical_value:
                intervals.append((intervals.pop()[0] if intervals and intervals[-1][1] == low else low, high))
        return intervals
