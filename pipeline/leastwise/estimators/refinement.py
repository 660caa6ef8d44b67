"""Iterative refinement of the coefficients in double-double arithmetic, to the precision of their input."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from leastwise.arrays import EPSILON, Floats
from leastwise.design.matrix import build_matrix
from leastwise.estimators.triangular_solve import Solution
from leastwise.sample.model_matrix import Batch, Encoder, ModelMatrix
from leastwise.sample.scaling import Scaling

MAX_ALWAYS_REFINED_CELLS = 100_000
MAX_RELATIVE_ERROR = 1e-10  # Larger data is refined only if the coefficients' error bound exceeds this.


@dataclass(frozen=True)
class DoubleDouble:
    """Double-double numbers: each is the unevaluated sum `high` + `low`."""

    high: Floats
    low: Floats

    @classmethod
    def from_sum(cls, a: Floats, b: Floats) -> Self:
        """Return `a` + `b` without rounding error (Knuth's TwoSum)."""
        total = a + b
        from_b = total - a
        return cls(total, (a - (total - from_b)) + (b - from_b))

    @classmethod
    def from_product(cls, a: Floats, b: Floats) -> Self:
        """Return `a` × `b` without rounding error (Dekker's TwoProduct)."""
        (a_high, a_low), (b_high, b_low), product = _split_mantissa(a), _split_mantissa(b), a * b
        return cls(product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low)

    def multiply_by(self, other: Self) -> DoubleDouble:
        """Return the elementwise product with `other`."""
        product = DoubleDouble.from_product(self.high, other.high)
        return DoubleDouble(product.high, product.low + (self.high * other.low + self.low * other.high))

    def merge(self, other: Self) -> DoubleDouble:
        """Return the elementwise sum with `other`."""
        total = DoubleDouble.from_sum(self.high, other.high)
        return DoubleDouble(total.high, total.low + (self.low + other.low))

    def sum_rows(self) -> DoubleDouble:
        """Sum along the first axis. The leading parts are rounded to a coarse grid, on which they add exactly."""
        grid = 2.0 ** np.ceil(np.log2(np.abs(self.high).max(axis=0) * (len(self.high) + 2)))
        leading = (self.high + grid) - grid
        return DoubleDouble.from_sum(leading.sum(axis=0), (self.high - leading).sum(axis=0) + self.low.sum(axis=0))


def _split_mantissa(a: Floats) -> tuple[Floats, Floats]:
    scaled = a * (2.0**27 + 1)
    high = scaled - (scaled - a)
    return high, a - high


def compute_exact_gradient(
    matrix: Floats, offsets: Floats, coefficients: Floats, weights: Floats | None = None
) -> DoubleDouble:
    """Return (`matrix` - `offsets`)′ W r, for `matrix` = [X | y], r = y - X `coefficients` and W = diag(`weights`)."""
    residuals = DoubleDouble.from_product(matrix.T, np.append(-coefficients, 1)[:, None]).sum_rows()
    if weights is not None:
        residuals = residuals.multiply_by(DoubleDouble(weights, np.zeros_like(weights)))
    column = DoubleDouble(residuals.high[:, None], residuals.low[:, None])
    return DoubleDouble.from_sum(matrix, -offsets).multiply_by(column).sum_rows()


def compute_correction(solution: Solution, gradient: DoubleDouble) -> Floats:
    """Return the Newton step (R′R)⁻¹ `gradient` for the coefficients of `solution`."""
    step, kept = np.zeros_like(solution.coefficients), solution.kept_columns
    step[kept] = solution.r_inverse @ ((gradient.high + gradient.low)[kept] @ solution.r_inverse)
    return step


def refine_coefficients(model_matrix: ModelMatrix, solution: Solution) -> Floats:
    """Return the coefficients of `solution` in original units, refined against the uncentered `model_matrix`."""
    scaling = model_matrix.scaling
    coefficients = scaling.to_original(solution.coefficients)
    if model_matrix.fixed_effects:  # Demeaned columns are already rounded, so there are no exact values.
        return coefficients
    is_small = model_matrix.row_count * solution.rank <= MAX_ALWAYS_REFINED_CELLS
    error = _bound_relative_error(scaling, solution)
    for _ in range(2 if is_small or error > MAX_RELATIVE_ERROR**0.5 else int(error > MAX_RELATIVE_ERROR)):
        summarize = partial(_compute_batch_gradient, model_matrix.encoder, coefficients / scaling.units)
        step = compute_correction(solution, model_matrix.reduce(summarize, "Refining")) * scaling.units
        step[0] -= scaling.center[:-1] @ step
        if np.isfinite(step).all():
            coefficients = coefficients + step
    return coefficients


def _compute_batch_gradient(encoder: Encoder, coefficients: Floats, batch: Batch) -> DoubleDouble:
    uncentered = build_matrix(encoder.design, batch.rows) / encoder.scaling.scale
    if batch.offset is not None:
        uncentered[:, -1] -= batch.offset
    return compute_exact_gradient(uncentered, encoder.scaling.offsets, coefficients, encoder.get_weights(batch.rows))


def _bound_relative_error(scaling: Scaling, solution: Solution) -> float:
    """Bound the relative error from conditioning, from large residuals, and from cancellation in the intercept."""
    norms = np.linalg.norm(solution.r_factor, axis=0)
    condition = np.linalg.norm(solution.r_inverse * norms[:, None], axis=1).max()
    fitted = np.linalg.norm(solution.coordinates)
    terms = np.append(-scaling.offsets[:-1] * solution.coefficients, [scaling.offsets[-1], solution.coefficients[0]])
    cancellation = np.abs(terms).sum() / max(abs(terms.sum()), solution.rss**0.5 / norms[0] ** 2, EPSILON)
    return float(EPSILON * (condition + condition**2 * solution.rss**0.5 / fitted + cancellation))
