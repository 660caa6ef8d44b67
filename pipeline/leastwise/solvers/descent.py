"""Batch gradient descent, plain and with Nesterov's momentum.

Both compute their gradients from X'X, which gives the same steps as a pass over the rows at a lower cost.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import InputError
from leastwise.results.solvers import SolverStatus, StopReason
from leastwise.settings import Settings
from leastwise.solvers.problem import Problem, SolverResult

MAX_ITERATIONS = 100_000
WORK_BUDGET = 500_000_000  # iterations times coefficients squared
STRIDES = (16, 256)  # the minimum and maximum number of iterations between convergence checks
DIVERGENCE_FACTOR = 1e6
ACCELERATED_TOLERANCE = 1e-10
ACCELERATED_BUDGET_FACTOR = 4  # times the iterations and the work of plain descent


@dataclass(frozen=True)
class Quadratic:
    """The objective ½ b'Hb - c'b, in raw or standardized units. Its gradient is Hb - c: `hessian @ b - linear`."""

    problem: Problem
    is_raw: bool
    hessian: Floats
    linear: Floats
    eigenvalues: Floats  # of H, the smallest first; the largest is L
    start: Floats

    @classmethod
    def from_standardized(cls, problem: Problem) -> Self:
        """Return the objective of `problem` in standardized units, starting from zero."""
        linear = 2 * problem.y @ problem.x / problem.row_count
        return cls(problem, False, 2 * problem.curvature, linear, problem.eigenvalues, np.zeros(problem.column_count))

    @classmethod
    def from_settings(cls, problem: Problem, settings: Settings) -> Self:
        """Return the objective of `problem` in the units of `settings.gd_columns`, from `settings.gd_start`."""
        count = problem.column_count
        start = np.array(settings.gd_start or np.zeros(count), dtype=float)
        if len(start) != count:
            raise InputError(f"gd_start has {len(start)} numbers, but the solvers fit {count} coefficients.")
        if settings.gd_columns == "standardised":
            start = problem.from_original(start) if settings.gd_start else start
            return replace(cls.from_standardized(problem), start=start)
        matrix = np.column_stack([problem.x, problem.y]) * problem.sds
        matrix += np.outer(np.sqrt(problem.weights), problem.means)
        gram = 2 * matrix.T @ matrix / problem.row_count
        hessian = gram[:-1, :-1] + 2 * np.diag((problem.ridge * problem.sds[:-1]) ** 2)
        eigenvalues = np.sort(np.abs(np.linalg.eigvalsh(hessian))) if np.isfinite(hessian).all() else np.full(1, np.nan)
        return cls(problem, True, hessian, gram[:-1, -1], eigenvalues, start)

    def to_standardized(self, coefficients: Floats) -> Floats:
        """Convert `coefficients` from this objective's units to standardized units."""
        return self.problem.from_original(coefficients) if self.is_raw else coefficients

    def from_standardized_units(self, coefficients: Floats) -> Floats:
        """Convert `coefficients` from standardized units to this objective's units."""
        return self.problem.to_original(coefficients) if self.is_raw else coefficients

    def run_descent(self, rate: float, tolerance: float, limit: int, momentum: float = 0) -> SolverResult:
        """Iterate b ← a - `rate` (Ha - c), with a = b + `momentum` (b - previous b).

        It stops when every gradient component is below `tolerance`, on divergence, or after `limit` iterations.
        """
        size = len(self.start)
        stride = int(np.clip(2**22 // size**2, *STRIDES))
        # A step is one matrix product when the points have a trailing 1, which these weights keep exact.
        step, weights = np.eye(size + 1), np.array([1 - (1 + momentum), 1 + momentum])
        step[:-1] -= rate * np.column_stack([self.hessian, -self.linear])
        history, lookahead = np.tile(np.append(self.start, 1), (stride + 2, 1)), np.empty(size + 1)
        views = [(history[i : i + 2], history[i + 1], history[i + 2]) for i in range(stride)]
        points = history[1:, :-1]
        ceiling = DIVERGENCE_FACTOR * max(np.abs(self.hessian @ self.start - self.linear).max(), tolerance)
        checkpoints = np.unique(np.append(np.arange(60), np.geomspace(60, max(limit, 60), 200).astype(int)))
        iterates, iteration = {}, 0
        while True:
            for last_two, point, next_point in views:
                step.dot(weights.dot(last_two, lookahead) if momentum else point, next_point)
            gradients = np.abs(points @ self.hessian - self.linear).max(axis=1)
            is_at_limit = iteration + np.arange(stride + 1) >= limit
            should_stop = (gradients < tolerance) | ~(gradients < ceiling) | is_at_limit
            last = int(should_stop.argmax()) if should_stop.any() else stride
            for checkpoint in checkpoints[(checkpoints >= iteration) & (checkpoints <= iteration + last)].tolist():
                iterates[checkpoint] = self.to_standardized(points[checkpoint - iteration].copy())
            iteration += last
            if should_stop.any():
                break
            history[:2] = history[-2:]
        final = iterates[iteration] = self.to_standardized(points[last])
        status, reason = self._get_status(gradients[last] < tolerance, rate, limit)
        digits = min(self._predict_digits(rate, momentum, iteration), self.problem.estimate_digits(squared=True))
        return SolverResult(final, max(iteration, 1), digits, status, reason, iteration, rate, iterates=iterates)

    def _predict_digits(self, rate: float, momentum: float, steps: int) -> float:
        """Along the eigenvalue μ, the error shrinks by the larger root of z² = s ((1 + m) z - m), s = 1 - rate μ."""
        s = 1 - rate * self.eigenvalues + 0j
        middle = s * (1 + momentum) / 2
        contraction = (np.abs(middle.real + np.sign(s.real) * np.sqrt(middle**2 - s * momentum))).max()
        double_root = 1 + steps * (1 - contraction) if momentum else 1
        return float(-np.log10(double_root * contraction ** max(steps, 1)))

    def _get_status(self, converged: bool, rate: float, limit: int) -> tuple[SolverStatus, StopReason]:
        if converged:
            return "converged", "tolerance"
        if not rate * self.eigenvalues[-1] <= 2:
            return "diverged", "step_too_large"
        # Even at the step 1/L, each digit takes about 2.3 κ² plain iterations.
        is_slow = self.eigenvalues[-1] > max(1000, limit / 25) * self.eigenvalues[0]
        return "stopped", "ill_conditioned" if is_slow else "iteration_cap"


def solve_gradient_descent(problem: Problem, settings: Settings) -> SolverResult:
    """Solve `problem` by gradient descent. At the step 1/L, each iteration multiplies the error by 1 - 1/κ²."""
    quadratic = Quadratic.from_settings(problem, settings)
    rate = settings.gd_learning_rate or float(1 / quadratic.eigenvalues[-1])
    return quadratic.run_descent(rate, settings.gd_tolerance, settings.gd_max_iter or _get_iteration_budget(problem))


def solve_accelerated_descent(problem: Problem, settings: Settings) -> SolverResult:
    """Solve `problem` by Nesterov's method: step 1/L, momentum (κ - 1) / (κ + 1), and convergence rate 1 - 1/κ.

    κ excludes directions too flat to converge within the budget, since more momentum would make the others oscillate.
    """
    budget, largest = ACCELERATED_BUDGET_FACTOR * _get_iteration_budget(problem), problem.eigenvalues[-1]
    ratios = np.sqrt(largest / problem.eigenvalues)
    kappa = float(ratios[ratios <= budget / 10].max())
    limit = min(budget, int(100 + 40 * kappa))
    quadratic = Quadratic.from_standardized(problem)
    return quadratic.run_descent(float(1 / largest), ACCELERATED_TOLERANCE, limit, (kappa - 1) / (kappa + 1))


def _get_iteration_budget(problem: Problem) -> int:
    return int(np.clip(WORK_BUDGET // problem.column_count**2, STRIDES[1], MAX_ITERATIONS))
