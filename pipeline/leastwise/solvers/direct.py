"""The direct solvers, with their textbook operation counts. A singular matrix raises LinAlgError."""

import numpy as np
from scipy import linalg
lazy from statsmodels.regression.linear_model import OLS

from leastwise.estimators.qr import compute_r_factor
from leastwise.settings import Settings
from leastwise.solvers.problem import Problem, SolverResult


def solve_closed_form(problem: Problem, settings: Settings) -> SolverResult | None:
    """Solve a `problem` with one predictor as cov(x, y) / var(x), uncentered without an intercept. Else return None."""
    if problem.column_count - problem.intercept != 1:
        return None
    sqrt_weights, x = np.sqrt(problem.weights), problem.x[:, -1]
    x_mean, y_mean = (problem.intercept * np.mean(sqrt_weights * values) for values in (x, problem.y))
    x, y = x - x_mean * sqrt_weights, problem.y - y_mean * sqrt_weights
    slope = np.mean(x * y) / (np.mean(x * x) + problem.ridge[-1] ** 2)
    coefficients = np.array([y_mean - slope * x_mean, slope] if problem.intercept else [slope])
    return SolverResult(coefficients, 1, problem.estimate_digits(squared=True))


def solve_normal_equations(problem: Problem, settings: Settings) -> SolverResult:
    """Solve `problem` as (X'X + nλI) b = X'y, by Cholesky factorization."""
    n, k = problem.x.shape
    gram = problem.x.T @ problem.x + np.diag(n * problem.ridge**2)
    coefficients = linalg.cho_solve(linalg.cho_factor(gram), problem.y @ problem.x)
    operations = n * k * (k + 3) + (k**3 - k) / 3
    return SolverResult(coefficients, problem.to_passes(operations), problem.estimate_digits(squared=True))


def solve_qr(problem: Problem, settings: Settings) -> SolverResult:
    """Solve `problem` as Rb = Q'y, where X = QR by Householder reflections."""
    matrix, k = problem.stack_matrix(), problem.column_count
    r, operations = compute_r_factor(matrix), 2 * len(matrix) * k * (k + 2) - 2 * k**3 / 3
    coefficients = linalg.solve_triangular(r[:-1, :-1], r[:-1, -1])
    return SolverResult(coefficients, problem.to_passes(operations), problem.estimate_digits(squared=False))


def solve_svd(problem: Problem, settings: Settings) -> SolverResult:
    """Solve `problem` as b = V S⁻¹ U'y, where X = USV'."""
    matrix, k = problem.stack_matrix(), problem.column_count
    coefficients = np.linalg.lstsq(matrix[:, :-1], matrix[:, -1], rcond=0)[0]
    operations = 2 * len(matrix) * k * (k + 2) + 11 * k**3
    return SolverResult(coefficients, problem.to_passes(operations), problem.estimate_digits(squared=False))


def solve_statsmodels(problem: Problem, settings: Settings) -> SolverResult:
    """Solve `problem` with statsmodels' OLS or ridge. Both use an SVD with U formed, and its ridge squares S."""
    (n, k), is_ridge = problem.x.shape, problem.ridge_lambda > 0
    model = OLS(problem.y, problem.x, hasconst=False)  # A search for the constant would cost two more SVDs.
    # One alpha would penalise the intercept too, so each column has its own.
    fitted = model.fit_regularized(alpha=problem.ridge**2, L1_wt=0) if is_ridge else model.fit()
    operations = (6 if is_ridge else 10) * n * k * (k + 1) + 20 * k**3
    return SolverResult(fitted.params, problem.to_passes(operations), problem.estimate_digits(squared=is_ridge))
