"""The input and the output of a solver."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from leastwise.arrays import EPSILON, Floats, Ints
from leastwise.engine.summaries import merge_all
from leastwise.errors import InputError
from leastwise.estimators.qr import QRFactor, compute_r_factor
from leastwise.estimators.refinement import compute_correction, compute_exact_gradient
from leastwise.estimators.triangular_solve import Solution, solve_least_squares
from leastwise.results.solvers import SolverStatus, StopReason
from leastwise.sample.model_matrix import ModelMatrix

SAMPLE_CELLS, SAMPLE_ROWS_PER_COLUMN = 150_000, 4  # the size limits of a problem whose rows are already a subsample
MIN_COEFFICIENT_SCALE = 1e-4  # the floor of the denominator of relative errors, in standardized units
CACHED_CELLS = 2**15  # Extended precision is three times faster on chunks that fit in the processor's cache.


@dataclass(frozen=True)
class Problem:
    """Minimize ‖Xb - y‖²/n + ‖ridge * b‖². X and y are standardized, and multiplied by the root of the weights."""

    x: Floats  # n × k, with the ones first where there is an intercept
    y: Floats
    factor: Floats  # an R factor with the same cross-products as [X | y], used only for the exact solution
    weights: Floats  # of mean 1
    intercept: bool
    penalized: Floats  # 1 for each column with a penalty, else 0
    ridge_lambda: float
    # The original units: a column is means + sds * x, and so is the target, which comes last.
    means: Floats
    sds: Floats

    @property
    def row_count(self) -> int:
        """The number of rows, n."""
        return len(self.y)

    @property
    def column_count(self) -> int:
        """The number of coefficients, k."""
        return len(self.penalized)

    @property
    def ridge(self) -> Floats:
        """√λ for each penalized column, and 0 for the others."""
        return math.sqrt(self.ridge_lambda) * self.penalized

    def stack_matrix(self) -> Floats:
        """Return [X | y], with the penalty as extra rows."""
        return self._append_penalty(np.column_stack([self.x, self.y]))

    def _append_penalty(self, matrix: Floats) -> Floats:
        penalty = np.eye(self.column_count, self.column_count + 1) * (self.row_count**0.5 * self.ridge)[:, None]
        return np.vstack([matrix, penalty]) if self.ridge_lambda else matrix

    @cached_property
    def exact(self) -> Solution:
        """The minimizer, by QR with up to two steps of iterative refinement in extended precision."""
        matrix, offsets = self.stack_matrix(), np.zeros(self.column_count + 1)
        triangle = QRFactor(len(matrix), compute_r_factor(self._append_penalty(self.factor)))
        solution = solve_least_squares(triangle, np.arange(self.column_count), offsets)
        chunks = np.array_split(matrix, min(len(matrix), 1 + matrix.size // CACHED_CELLS))
        for _ in range(2):
            gradient = merge_all(compute_exact_gradient(chunk, offsets, solution.coefficients) for chunk in chunks)
            step = compute_correction(solution, gradient)
            solution = replace(solution, coefficients=solution.coefficients + step)
            if np.abs(step).max() < 1e-11 * np.abs(solution.coefficients).max():
                break
        return solution

    @cached_property
    def eigenvalues(self) -> Floats:
        """The eigenvalues of the Hessian, 2 (X'X/n + diag(ridge²)), in ascending order.

        The intercept's is omitted: it is orthogonal to the centered columns, and starts at its optimum.
        """
        skip = int(self.intercept and self.column_count > 1)
        singular_values: Floats = np.linalg.svdvals(self.exact.r_factor[skip:, skip:])[::-1]
        return 2 * singular_values**2 / self.row_count

    @property
    def condition_number(self) -> float:
        """κ: the largest singular value of the stacked X over the smallest. The Hessian's is κ²."""
        return float(np.sqrt(self.eigenvalues[-1] / self.eigenvalues[0]))

    def estimate_digits(self, *, squared: bool) -> float:
        """Return the digits that rounding allows: -log₁₀ ε (κ + κ² ‖r‖ / (‖X‖ ‖b‖)), where r is the residuals.

        `squared` is for a method that forms X'X, and makes the first term κ².
        """
        kappa = self.condition_number
        norm = max(float(np.linalg.norm(self.exact.coefficients)), MIN_COEFFICIENT_SCALE)
        residual_ratio = np.sqrt(2 * self.exact.rss / self.row_count / self.eigenvalues[-1]) / norm
        return float(-np.log10(EPSILON * (kappa ** (1 + squared) + kappa**2 * residual_ratio)))

    def count_digits(self, coefficients: Floats) -> Floats:
        """Return -log₁₀(largest error / largest exact coefficient), for a vector of `coefficients` or for each row."""
        exact = self.exact.coefficients
        relative_errors = np.abs(coefficients - exact).max(axis=-1) / np.abs(exact).max(initial=MIN_COEFFICIENT_SCALE)
        return np.asarray(np.clip(-np.log10(relative_errors), 0, 16))

    def to_passes(self, operations: float) -> float:
        """Convert a count of `operations` to full gradient evaluations, of 4nk operations each."""
        return operations / (4 * self.x.size)

    @cached_property
    def curvature(self) -> Floats:
        """Half the Hessian: X'X/n + diag(ridge²)."""
        return np.asarray(self.x.T @ self.x / self.row_count + np.diag(self.ridge**2))

    def compute_mse(self, coefficients: Floats) -> float:
        """Return ‖Xb - y‖²/n at b = `coefficients`."""
        return float(np.mean((self.x @ coefficients - self.y) ** 2))

    def compute_gradient(self, coefficients: Floats) -> Floats:
        """Return the gradient of the objective at `coefficients`."""
        residuals = self.x @ coefficients - self.y
        return np.asarray(2 * (residuals @ self.x / self.row_count + self.ridge**2 * coefficients))

    def to_original(self, coefficients: Floats) -> Floats:
        """Convert standardized `coefficients`, a vector or each row of a matrix, to original units."""
        original: Floats = coefficients * (self.sds[-1] / self.sds[:-1])
        if self.intercept:
            original[..., 0] += self.means[-1] - original @ self.means[:-1]
        return original

    def from_original(self, original: Floats) -> Floats:
        """Convert the coefficients `original` to standardized units."""
        coefficients: Floats = original * (self.sds[:-1] / self.sds[-1])
        if self.intercept:
            coefficients[..., 0] += (original @ self.means[:-1] - self.means[-1]) / self.sds[-1]
        return coefficients


@dataclass(frozen=True)
class SolverResult:
    """A solver's standardized coefficients, with its cost and convergence status."""

    coefficients: Floats
    passes: float = np.nan  # see Problem.to_passes
    predicted_digits: float = np.nan
    status: SolverStatus = "converged"
    reason: StopReason = "direct"
    iterations: int = 1
    learning_rate: float = np.nan
    detail: str | None = None
    iterates: dict[int, Floats] = field(default_factory=dict)  # a subset, by iteration
    replay: Callable[[int], Floats] | None = None  # repeats the run for so many iterations, if no iterates are kept
    seconds: float = np.nan


def build_problem(model_matrix: ModelMatrix, columns: Ints, *, identified: bool = True) -> tuple[Problem, Ints]:
    """Return the problem for `columns` of the training subsample of `model_matrix`, and the columns that it retains.

    If `identified`, columns that are aliased in these rows are dropped; otherwise only constant ones are.
    """
    matrix = model_matrix.training_subsample
    if not np.abs(matrix[:, columns]).max(initial=0) > 1e-9:  # The predictors vary only in the hold-out.
        matrix = model_matrix.subsample.matrix
    max_rows = max(SAMPLE_CELLS // len(columns), SAMPLE_ROWS_PER_COLUMN * len(columns))
    if len(model_matrix.subsample.matrix) < model_matrix.row_count and len(matrix) > max_rows:
        matrix = matrix[np.random.default_rng(model_matrix.plan.seed).choice(len(matrix), max_rows, replace=False)]
    matrix = matrix / np.sqrt(np.mean(matrix[:, 0] ** 2))
    triangle = QRFactor(len(matrix), matrix).to_triangular()
    scaling, intercept = model_matrix.scaling, model_matrix.design.intercept
    varies = triangle.sds > 1e-12 * np.abs(triangle.means)
    if identified:
        columns = solve_least_squares(triangle, columns, scaling.offsets).kept_columns
    else:
        columns = columns[varies[columns] | (columns == 0)]
    if not len(columns):
        raise InputError("Every predictor is zero in the training rows. Add an intercept, or set --test-size 0.")
    used = np.append(columns, len(model_matrix.names))
    means, sds = np.where(used > 0, triangle.means[used], 0) * intercept, np.where(varies, triangle.sds, 1)[used]
    standardized, factor = (  # The first column is that of the intercept, or else `means` is zero.
        np.asfortranarray((rows - np.outer(rows[:, 0], means)) / sds)
        for rows in (matrix[:, used], triangle.factor_columns(columns))
    )
    problem = Problem(
        x=standardized[:, :-1],
        y=standardized[:, -1],
        factor=factor,
        weights=matrix[:, 0] ** 2,
        intercept=intercept,
        penalized=varies[columns] * 1.0,
        ridge_lambda=0.0,
        means=means * scaling.scale[used] + scaling.center[used],
        sds=sds * scaling.scale[used],
    )
    return problem, columns
