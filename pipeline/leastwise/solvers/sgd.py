"""Stochastic gradient descent, by scikit-learn."""

from dataclasses import replace
from typing import Any

import numpy as np
lazy from sklearn.linear_model import SGDRegressor

from leastwise.arrays import Floats
from leastwise.settings import Settings
from leastwise.solvers.problem import Problem, SolverResult

MAX_EPOCHS = 5_000  # of the schedule
WORK_BUDGET = 200_000_000  # epochs times cells
ROW_CELLS = 20  # Shuffling and visiting a row costs as much as this many cells.
NO_CHANGE_ROWS = 2_000  # the rows visited without progress before stopping, since an epoch of few rows is noisy
TIME_CONSTANTS = (2, 8)  # the minimum that is useful, and enough for 3.5 digits


def solve_sgd(problem: Problem, settings: Settings) -> SolverResult:
    """Solve `problem` by SGD: at a constant step until the flattest direction converges, then on the schedule."""
    sqrt_weights = np.sqrt(problem.weights)
    x = np.ascontiguousarray(problem.x[:, int(problem.intercept) :] / sqrt_weights[:, None])
    data = x if x.size else np.zeros((problem.row_count, 1)), problem.y / sqrt_weights
    # One step must not overshoot on a typical row, nor the penalty on any. These are the squared row norms.
    norms = (problem.x**2).sum(axis=1)
    rate = settings.sgd_eta0 or float(min(0.05, 0.25 / (norms.mean() + problem.ridge_lambda), 2 / norms.max()))
    steady = _count_steady_epochs(problem, settings, rate)
    limit = settings.sgd_max_iter or steady + int(np.clip(WORK_BUDGET // problem.x.size, 100, MAX_EPOCHS))
    options: dict[str, Any] = {
        "penalty": "l2",
        "alpha": problem.ridge_lambda or (1e-12 if settings.sgd_schedule == "optimal" else 0),
        "fit_intercept": problem.intercept,
        "eta0": rate,
        "power_t": settings.sgd_power_t,
        "n_iter_no_change": settings.sgd_n_iter_no_change or max(3, NO_CHANGE_ROWS // problem.row_count),
        "shuffle": settings.sgd_shuffle,
        "average": settings.sgd_average,
        "early_stopping": settings.sgd_early_stopping,
        "validation_fraction": settings.sgd_validation_fraction,
        "random_state": settings.seed,
    }

    def run_epochs(epoch_cap: int) -> tuple[Floats, int]:
        model, epoch_count = SGDRegressor(warm_start=True, **options), 0
        steady_phase = "constant", None, min(epoch_cap, steady)
        for schedule, tolerance, epochs in steady_phase, (settings.sgd_schedule, settings.sgd_tol, epoch_cap - steady):
            if epochs > 0:
                model.set_params(learning_rate=schedule, tol=tolerance, max_iter=epochs)
                epoch_count += model.fit(*data, sample_weight=problem.weights).n_iter_
        return np.append(model.intercept_[: int(problem.intercept)], model.coef_[: x.shape[1]]), epoch_count

    try:
        coefficients, epochs = run_epochs(limit)
    except ValueError as error:
        if "overflow" not in str(error):
            raise
        coefficients, epochs = np.full(problem.column_count, np.nan), 0
    result = SolverResult(coefficients, epochs, reason="no_progress", iterations=epochs, learning_rate=rate)
    if not problem.compute_mse(coefficients) < 10 * problem.compute_mse(np.zeros(problem.column_count)) + 1e-9:
        return replace(result, status="diverged", reason="step_too_large")
    result = replace(result, replay=lambda epochs: run_epochs(epochs)[0])
    return replace(result, status="stopped", reason="iteration_cap") if epochs >= limit else result


def _count_steady_epochs(problem: Problem, settings: Settings, rate: float) -> int:
    """Return the number of epochs at the constant step `rate`, or 0 if the budget allows too few to be useful.

    Along the flattest direction the error falls by a factor of e in 2 / (rate n μ) epochs, for the smallest eigenvalue
    μ. That gain is smaller than the noise of the other directions, so the adaptive schedule would stop early.
    """
    if settings.sgd_steady_epochs is not None or settings.sgd_schedule != "adaptive":
        return settings.sgd_steady_epochs or 0
    minimum, sufficient = np.multiply(TIME_CONSTANTS, 2 / (rate * problem.row_count * problem.eigenvalues[0]))
    epoch_cost = problem.x.size + ROW_CELLS * problem.row_count
    budget = settings.sgd_max_iter // 2 if settings.sgd_max_iter else WORK_BUDGET // epoch_cost
    return int(min(sufficient, budget)) if minimum <= budget else 0
