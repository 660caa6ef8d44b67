"""Inference under CR2, in which each contrast has its own degrees of freedom: one-way and two-way."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.covariance.cluster_leverage import ClusterLeverage
from leastwise.covariance.inference import Inference, WaldTest, compute_variances, find_overlaps


@dataclass(frozen=True, kw_only=True)
class SatterthwaiteInference(Inference):
    """Inference from one clustering, with the degrees of freedom that its `leverage` gives."""

    leverage: ClusterLeverage

    def compute_df(self, matrix: Floats) -> Floats:
        """Return Satterthwaite's degrees of freedom for each row of `matrix`, or the record's if it is zero or NaN."""
        norms, df = np.linalg.norm(matrix, axis=1), super().compute_df(matrix)
        df[norms > 0] = self.leverage.compute_df((matrix[norms > 0] / norms[norms > 0, None])[:, None])
        return df

    def find_concentrated_axes(self) -> Floats:
        """Return the axes along which a few clusters hold most of the leverage."""
        return self.leverage.find_concentrated_axes()

    def compute_wishart_df(self, axes: Floats) -> float:
        """Return η for the orthonormal rows of `axes`."""
        return float(self.leverage.compute_df(axes[None])[0])

    def compute_wald_test(self, axes: Floats) -> WaldTest:
        """Return the approximate Hotelling test: F (η - q + 1) / η, on η - q + 1 degrees of freedom."""
        statistic = super().compute_wald_test(axes).statistic
        if np.isnan(statistic) or (wishart_df := self.compute_wishart_df(axes)) <= len(axes) - 1:
            return WaldTest()
        df = wishart_df - len(axes) + 1
        return WaldTest(statistic * df / wishart_df, df)


class Dimension(NamedTuple):
    """The inference from one of two clusterings, and orthonormal axes of the terms that compare its clusters.

    Such terms ask about those clusters themselves, so the other clustering alone gives their errors.
    """

    inference: Inference
    own_axes: Floats


def combine_variances(variances: Floats, df: Floats, shared: Floats) -> tuple[Floats, Floats]:
    """Return V = V₁ + max(0, V₂ - `shared`) and its Satterthwaite degrees of freedom.

    `variances` and `df` have a row for V₁ and a row for V₂, which is NaN where it cannot be estimated.
    """
    excess = np.fmax(0, variances[1] - shared)
    total = variances[0] + excess
    fraction = np.divide(excess, total, out=np.zeros_like(total), where=total > 0)
    return total, 1 / ((1 - fraction) ** 2 / df[0] + np.fmax(0, fraction**2 / df[1]))


@dataclass(frozen=True, kw_only=True)
class TwoWayInference(Inference):
    """Inference from two clusterings, combined for each contrast, so that no result depends on a basis.

    The clustering with more degrees of freedom gives V₁. The other adds any excess of its variance V₂ over that of the
    `intersections`, which V₁ already counts. `covariance` is the same combination of whole matrices.
    """

    dimensions: tuple[Dimension, Dimension]
    intersections: Floats

    def find_inestimable(self, matrix: Floats) -> Mask:
        """Mark the rows that neither clustering can estimate, or that one cannot although they are not its terms."""
        masks = [dimension.inference.find_inestimable(matrix) for dimension in self.dimensions]
        pairs = zip(masks, self.dimensions, strict=True)
        first, second = (mask & ~find_overlaps(matrix, dimension.own_axes) for mask, dimension in pairs)
        return np.asarray(first | second | (masks[0] & masks[1]) | super().find_inestimable(matrix))

    def compute_std_errors(self, matrix: Floats) -> Floats:
        """Return the combined standard error of each row of `matrix`."""
        return np.sqrt(self._combine_dimensions(matrix)[0])

    def compute_df(self, matrix: Floats) -> Floats:
        """Return the combined degrees of freedom of each row of `matrix`."""
        return self._combine_dimensions(matrix)[1]

    def find_concentrated_axes(self) -> Floats:
        """Return those of the first clustering or, if it has none, of the second."""
        first, second = (dimension.inference.find_concentrated_axes() for dimension in self.dimensions)
        return first if len(first) else second

    def _combine_dimensions(self, matrix: Floats) -> tuple[Floats, Floats]:
        std_errors, df = np.swapaxes(
            [dimension.inference.estimate_errors(matrix) for dimension in self.dimensions], 0, 1
        )
        order = np.argsort(-df.round(6), axis=0, kind="stable")  # NaN is last.
        variances, df = (np.take_along_axis(values, order, axis=0) for values in (std_errors**2, df))
        return combine_variances(variances, df, compute_variances(matrix, self.intersections))

    def compute_wald_test(self, axes: Floats) -> WaldTest:
        """Return the test of the clustering with more degrees of freedom, over the mean design effect of the other.

        That is Rao and Scott's first-order correction.
        """
        tests = [(dimension.inference.compute_wald_test(axes), dimension.inference) for dimension in self.dimensions]
        (test, first), (_, second) = sorted(tests, key=lambda pair: -np.nan_to_num(round(pair[0].df, 6)))
        if np.isnan(test.df) or self.find_inestimable(axes).any():
            return WaldTest()
        variances = np.array([compute_variances(axes, part.covariance).sum(keepdims=True) for part in (first, second)])
        variances[1] *= np.nan if second.find_inestimable(axes).any() else 1
        shared = compute_variances(axes, self.intersections).sum(keepdims=True)
        total, df = combine_variances(variances, np.array([[test.df], [second.compute_wishart_df(axes)]]), shared)
        return WaldTest(test.statistic * (variances[0] / total).item(), df.item())
