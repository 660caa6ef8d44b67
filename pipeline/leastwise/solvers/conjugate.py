"""Conjugate gradients, in the form of SciPy's LSQR, which does not form X'X."""

from dataclasses import replace
from typing import Any

import numpy as np
lazy from scipy.sparse.linalg import LinearOperator, lsqr

from leastwise.arrays import Floats
from leastwise.settings import Settings
from leastwise.solvers.problem import Problem, SolverResult

TOLERANCE = 1e-14  # on ‖X'r‖ / (‖X‖ ‖r‖), r being the residuals
STEPS_PER_COLUMN = 50  # Exact arithmetic needs one. Rounding destroys conjugacy, which requires more.
WORK_BUDGET = 2_000_000_000  # iterations times cells
MAX_SMALL_OUTLIERS = 32
ITERATION_LIMIT_CODE = 7  # LSQR's `istop`


def solve_conjugate_gradient(problem: Problem, settings: Settings) -> SolverResult:
    """Solve `problem` by LSQR. Step t minimizes the objective over the span of the first t gradients."""
    (n, k), x, penalty = problem.x.shape, problem.x, problem.row_count**0.5 * problem.ridge
    # LSQR's own damping would penalise the intercept too.
    stacked = LinearOperator(
        (n + k, k), lambda b: np.concatenate([x @ b, penalty * b]), lambda r: r[:n] @ x + penalty * r[n:], dtype=float
    )
    target = np.append(problem.y, np.zeros(k))

    def run_lsqr(steps: int) -> Any:
        return lsqr(stacked, target, atol=TOLERANCE, btol=TOLERANCE, conlim=0, iter_lim=steps)

    coefficients, stop_code, steps, *_ = run_lsqr(min(STEPS_PER_COLUMN * k, max(100, WORK_BUDGET // x.size)))
    digits = min(_predict_digits(problem.eigenvalues, steps), problem.estimate_digits(squared=False))
    result = SolverResult(coefficients, max(steps, 1), digits, reason="tolerance", iterations=steps)
    result = replace(result, replay=lambda steps: run_lsqr(steps)[0])
    return replace(result, status="stopped", reason="ill_conditioned") if stop_code == ITERATION_LIMIT_CODE else result


def _predict_digits(eigenvalues: Floats, steps: int) -> float:
    """Return the digits after `steps` from the error bound 2 ((κ - 1) / (κ + 1))ᵗ, deflating outlying `eigenvalues`.

    Each outlier costs one step, and κ² is the ratio of the largest to the smallest remaining eigenvalue. A small
    outlier μ also multiplies the bound by largest / μ.
    """
    distinct = eigenvalues[np.diff(eigenvalues, prepend=0) > 1e-12 * eigenvalues]
    small, large = np.ogrid[: min(len(distinct), MAX_SMALL_OUTLIERS), : len(distinct)]
    largest, remaining = distinct[::-1], steps - small - large
    kappa = np.sqrt(largest / distinct[small])
    lost_digits = small * np.log10(largest) - np.append(0, np.cumsum(np.log10(distinct)))[small]
    digits = remaining * np.log10((kappa + 1) / (kappa - 1)) - np.log10(2) - lost_digits
    return float(digits[(remaining > 0) & (kappa >= 1)].max(initial=0))
