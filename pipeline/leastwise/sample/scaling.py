"""The centring and scaling of [1 | X | y] that all of the algebra works in."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from leastwise.arrays import Floats


@dataclass(frozen=True)
class Scaling:
    """Any centre near the mean will do, since the ones take up the rest. Scales are powers of two, and so exact."""

    center: Floats
    scale: Floats

    @classmethod
    def from_sample(cls, matrix: Floats, intercept: bool) -> Self:
        """Center each column of `matrix` at a median, with an `intercept`, and scale it by its mean deviation."""
        # A median is a value of the column, so a constant column becomes exactly zero.
        center = np.sort(matrix[:: max(1, len(matrix) // 1000)], axis=0)
        center = center[len(center) // 2] * intercept
        center[0] = 0
        spread = np.abs(matrix - center).mean(axis=0)
        return cls(center, 2.0 ** np.round(np.log2(np.where(spread > 0, spread, 1))))

    @property
    def offsets(self) -> Floats:
        """Each column's center, in its scaled units."""
        return self.center / self.scale

    @property
    def unit(self) -> np.float64:
        """One scaled unit of the target, in its own units."""
        return np.float64(float(self.scale[-1]))

    @property
    def units(self) -> Floats:
        """One scaled unit of each coefficient, in its own units."""
        return self.unit / self.scale[:-1]

    def scale_matrix(self, matrix: Floats) -> Floats:
        """Center and scale `matrix` in place, and return it."""
        matrix -= self.center
        matrix *= 1 / self.scale
        return matrix

    def unscale_response(self, scaled: Floats) -> Floats:
        """Return `scaled` values of the response in its own units."""
        values: Floats = scaled * self.unit + self.center[-1]
        return values

    def to_original(self, scaled: Floats) -> Floats:
        """Return the `scaled` coefficients in original units, with the intercept uncentered."""
        coefficients: Floats = scaled * self.units
        coefficients[0] += self.center[-1] - self.center[:-1] @ coefficients
        return coefficients

    def to_scaled(self, original: Floats) -> Floats:
        """Return the `original` coefficients in scaled units. It inverts `to_original`."""
        scaled: Floats = original / self.units
        scaled[0] += (self.center[:-1] @ original - self.center[-1]) / self.unit
        return scaled
