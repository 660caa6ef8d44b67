"""Solves least squares from a triangular QR factor, dropping each column that earlier columns span."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import lapack

from leastwise.arrays import EPSILON, Floats, Ints
from leastwise.estimators.qr import QRFactor

# The relative error of a stored value. It allows for files that keep only 15 digits.
RELATIVE_ROUNDING_ERROR = 64 * EPSILON
ZERO_EFFECT_TOLERANCE = 1e-9  # In an exact fit, an effect below this many SDs of the target is zero.


@dataclass(frozen=True)
class Solution:
    """A least-squares solution in scaled units. X[:, kept_columns] @ r_inverse has orthonormal columns."""

    kept_columns: Ints
    r_factor: Floats
    r_inverse: Floats
    coefficients: Floats  # one for each column of [1 | X], zero unless kept
    rss: float
    is_exact: bool  # the residuals are within rounding error of zero

    @classmethod
    def from_coefficients(cls, coefficients: Floats, rss: float) -> Self:
        """Return a penalized solution, which predicts from `coefficients` but has no leverage or standard error."""
        return cls(np.empty(0, np.intp), np.empty((0, 0)), np.empty((0, 0)), coefficients, rss, False)

    @property
    def rank(self) -> int:
        """The number of linearly independent columns."""
        return len(self.kept_columns)

    @cached_property
    def whitener(self) -> Floats:
        """R⁻¹, with a row for every column of [1 | X | y]."""
        whitener = np.zeros((len(self.coefficients) + 1, self.rank))
        whitener[self.kept_columns] = self.r_inverse
        return whitener

    @property
    def coordinates(self) -> Floats:
        """The fitted values, in the orthonormal basis."""
        return np.asarray(self.r_factor @ self.coefficients[self.kept_columns])


def invert_triangular(r: Floats) -> Floats:
    """Invert the upper-triangular `r`. A zero pivot is replaced by 1e-150."""
    if not len(r):
        return r
    nonsingular = r.copy()
    np.fill_diagonal(nonsingular, np.where(r.diagonal() == 0, 1e-150, r.diagonal()))
    return np.asarray(lapack.dtrtri(nonsingular)[0])


def estimate_rounding_noise(qr: QRFactor, offsets: Floats) -> Floats:
    """Return the norm of each column's rounding error, from its size in `qr` before `offsets` were subtracted."""
    head, tail = qr.matrix[0], qr.matrix[1:]  # The intercept column is zero below the first row.
    norms = np.hypot(head + head[0] * offsets, np.sqrt(np.einsum("ij,ij->j", tail, tail)))
    return np.asarray(RELATIVE_ROUNDING_ERROR * norms)


def solve_least_squares(qr: QRFactor, columns: Ints, offsets: Floats) -> Solution:
    """Regress the last column of the triangular `qr` on `columns`. `offsets` are as in `estimate_rounding_noise`.

    A column is aliased if its residual on the earlier ones is within the rounding noise of the columns that
    reconstruct it: if noise · |v| ≥ 1 for its column v of R⁻¹.
    """
    noise = estimate_rounding_noise(qr, offsets)

    def restrict_columns(kept: Ints) -> tuple[Floats, Floats]:
        r = qr.factor_columns(kept)
        return r, invert_triangular(r[:-1, :-1])

    kept = columns[noise[columns] > 0]
    r, inverse = restrict_columns(kept)
    is_independent = noise[kept] @ np.abs(inverse) < 1
    if not is_independent.all():
        kept = kept[_select_independent_columns(r[:-1, :-1], inverse, noise[kept], int(is_independent.argmin()))]
        r, inverse = restrict_columns(kept)
    coefficients = np.zeros(len(offsets) - 1)
    if len(kept):
        coefficients[kept] = lapack.dtrtrs(r[:-1, :-1], r[:-1, -1])[0]
    is_exact = bool(abs(r[-1, -1]) <= noise[-1] + noise[:-1] @ np.abs(coefficients))
    return Solution(kept, r[:-1, :-1], inverse, coefficients, 0.0 if is_exact else float(r[-1, -1] ** 2), is_exact)


def _select_independent_columns(r: Floats, inverse: Floats, noise: Floats, start: int) -> list[int]:
    """Continue by Gram-Schmidt from `start`, the first aliased column, whose pivot invalidates the rest of `r`."""
    kept, width = list(range(start)), len(r)
    basis, inverse = np.zeros((width - start, width - start)), np.where(np.arange(width) < start, inverse, 0)
    for column in range(start + 1, width):
        rank = len(kept)
        span, residual = basis[: rank - start], r[start:, column]
        projection = span @ residual
        residual = residual - projection @ span
        residual -= (span @ residual) @ span
        combination = inverse[:rank, :rank] @ np.append(r[:start, column], projection)
        pivot = np.linalg.norm(residual)
        if pivot > noise[column] + noise[kept] @ np.abs(combination):
            basis[rank - start] = residual / pivot
            inverse[: rank + 1, rank] = np.append(-combination, 1) / pivot
            kept.append(column)
    return kept
