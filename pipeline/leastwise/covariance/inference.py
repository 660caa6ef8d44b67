"""Standard errors, t tests, intervals and Wald tests, from a covariance matrix."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from leastwise.arrays import Floats, Ints, Mask
from leastwise.results.ols import CovarianceRecord

MAX_EXACT_FRACTION = 1e-6  # of a contrast's classical variance that exactly fitted rows may hold, as rounding error


@dataclass(frozen=True)
class TTestResults:
    """A two-sided t test of zero, and a confidence interval, for each of some estimates."""

    estimates: Floats
    std_errors: Floats
    df: Floats
    t_values: Floats
    p_values: Floats
    low: Floats
    high: Floats


class WaldTest(NamedTuple):
    """An F statistic and its denominator degrees of freedom. Both are NaN where there is no test."""

    statistic: float = math.nan
    df: float = math.nan


def compute_critical_t(df: float | Floats, confidence: float | Floats) -> Floats:
    """Return the (1 + `confidence`) / 2 quantile of the t distribution with `df` degrees of freedom."""
    return np.asarray(special.stdtrit(df, (1 + confidence) / 2))


def compute_t_tests(
    estimates: Floats, std_errors: Floats, df: float | Floats, confidence: float, comparisons: int | Ints = 1
) -> TTestResults:
    """Test each of `estimates` by t = estimate / std_error. For m `comparisons`, Šidák's p is 1 - (1 - p)^m."""
    t_values = np.where(std_errors > 0, estimates / std_errors, np.nan)
    half_widths = compute_critical_t(df, confidence ** (1 / comparisons)) * std_errors
    p_values = 2 * special.stdtr(df, -np.abs(t_values))
    p_values = np.where(comparisons > 1, -np.expm1(comparisons * np.log1p(-p_values)), p_values)
    df = np.broadcast_to(df, t_values.shape)
    return TTestResults(estimates, std_errors, df, t_values, p_values, estimates - half_widths, estimates + half_widths)


def compute_variances(matrix: Floats, covariance: Floats) -> Floats:
    """Return l V l′ for each row l of `matrix`, where V is `covariance`."""
    return np.asarray(np.maximum(0, np.vecdot(matrix @ covariance, matrix)))


def find_overlaps(matrix: Floats, rows: Floats) -> Mask:
    """Mark the rows of `matrix` that are not orthogonal to all of `rows`, whose norms are at most 1."""
    projections = matrix @ rows.T
    return np.asarray(np.vecdot(projections, projections) > MAX_EXACT_FRACTION * np.vecdot(matrix, matrix))


@dataclass(frozen=True)
class Inference:
    """Coefficients b and their covariance V. A `matrix` L has a row for each linear combination of b.

    For a linear model, b is in the fit's orthonormal coordinates, where V is well conditioned however collinear X is.
    `exact_rows` are the coordinates in which a row or a cluster is fitted exactly, so that no residual shows its error.
    A variance below `min_variance` · l l′ is rounding error, from scores that cancel.
    """

    record: CovarianceRecord
    coefficients: Floats
    covariance: Floats
    exact_rows: Floats | None = None
    min_variance: float = 0.0

    def find_inestimable(self, matrix: Floats) -> Mask:
        """Mark the rows of `matrix` whose standard errors cannot be estimated."""
        is_zero = compute_variances(matrix, self.covariance) < self.min_variance * np.vecdot(matrix, matrix)
        return np.asarray(is_zero if self.exact_rows is None else is_zero | find_overlaps(matrix, self.exact_rows))

    def compute_std_errors(self, matrix: Floats) -> Floats:
        """Return √(l V l′) for each row l of `matrix`, whether or not it is estimable."""
        return np.sqrt(compute_variances(matrix, self.covariance))

    def compute_df(self, matrix: Floats) -> Floats:
        """Return the degrees of freedom of each row of `matrix`. An estimator whose rows differ overrides this."""
        return np.full(len(matrix), float(self.record.df))

    def compute_wishart_df(self, axes: Floats) -> float:
        """Return the degrees of freedom of the covariance of the orthonormal rows of `axes`, taken together."""
        return self.record.df

    def find_concentrated_axes(self) -> Floats:
        """Return orthonormal axes that few clusters determine, and that have few degrees of freedom."""
        return np.empty((0, len(self.coefficients)))

    def estimate_errors(self, matrix: Floats) -> tuple[Floats, Floats]:
        """Return the standard error and the degrees of freedom of each row of `matrix`, or NaN if it is inestimable."""
        is_estimable = ~self.find_inestimable(matrix)
        std_errors, df = np.full((2, len(matrix)), np.nan)
        std_errors[is_estimable] = self.compute_std_errors(matrix[is_estimable])
        df[is_estimable] = self.compute_df(matrix[is_estimable])
        return std_errors, df

    def test_contrasts(
        self,
        matrix: Floats,
        confidence: float,
        *,
        estimates: Floats | None = None,
        scale: Floats | float = 1.0,
        comparisons: int | Ints = 1,
    ) -> TTestResults:
        """Test `scale` · l b = 0 for each row l of `matrix`, with intervals at `confidence` over all `comparisons`.

        `estimates` replaces `scale` · L b where that is refined or nonlinear. An inestimable row has only its estimate.
        """
        estimates = matrix @ self.coefficients * scale if estimates is None else estimates
        std_errors, df = self.estimate_errors(matrix)
        return compute_t_tests(estimates, std_errors * scale, df, confidence, comparisons)

    def compute_wald_test(self, axes: Floats) -> WaldTest:
        """Return F = (L b)′(L V L′)⁻¹(L b) / q for the q orthonormal rows L of `axes`, unless it is undefined."""
        if len(axes) > self.record.df or self.find_inestimable(axes).any():
            return WaldTest()
        covariance, estimates = axes @ self.covariance @ axes.T, axes @ self.coefficients
        variances = np.linalg.eigvalsh(covariance)
        if not variances[0] > 1e-12 * variances[-1]:
            return WaldTest()
        return WaldTest(float(estimates @ np.linalg.solve(covariance, estimates) / len(axes)), self.record.df)

    def test_joint_hypothesis(self, matrix: Floats, *, is_orthonormal: bool = False) -> tuple[float, float]:
        """Return the F statistic and the p-value of L b = 0, for the independent rows L of `matrix`, or NaN."""
        statistic, df = self.compute_wald_test(matrix if is_orthonormal else np.linalg.qr(matrix.T)[0].T)
        return statistic, float(special.fdtrc(len(matrix), df, statistic))
