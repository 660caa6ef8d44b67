"""Compares each solver's result with the exact minimiser, and recommends one solver."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.results.solvers import SolverRun
from leastwise.solvers.problem import Problem, SolverResult

MIN_DIRECT_DIGITS = 4  # A direct solver with fewer has failed.
MAX_STD_ERRORS_OFF = 0.5  # An iterative solver has converged within this distance, or with MIN_ITERATIVE_DIGITS.
MIN_ITERATIVE_DIGITS = 2.5


def compute_std_errors(problem: Problem) -> Floats:
    """Return σ √diag((X'X)⁻¹) of `problem` in original units, with any penalty as extra rows. NaN for an exact fit."""
    exact, row_count = problem.exact, problem.row_count + problem.column_count * (problem.ridge_lambda > 0)
    axes = problem.to_original(exact.whitener[:-1].T) - problem.to_original(np.zeros(problem.column_count))
    sigma = np.sqrt((exact.rss or np.nan) / (row_count - exact.rank or np.nan))
    return np.asarray(sigma * np.hypot.reduce(axes, axis=0))


def correct_status(result: SolverResult, digits: float, std_errors_off: float) -> SolverResult:
    """Return `result` with its status corrected by its accuracy, in `digits` and in `std_errors_off`."""
    if result.status != "converged":
        return result
    if result.reason == "direct":
        return result if digits >= MIN_DIRECT_DIGITS else replace(result, status="failed", reason="lost_precision")
    is_close = std_errors_off <= MAX_STD_ERRORS_OFF or digits >= MIN_ITERATIVE_DIGITS
    return result if is_close else replace(result, status="stopped", reason="stalled")


def recommend_solver(runs: Sequence[SolverRun]) -> str:
    """Return the name of the solver in `runs` that is accurate on every objective in the fewest passes.

    If none is accurate, return QR, which loses the fewest digits to rounding. Timings are not used.
    """
    passes: dict[str, float] = {}
    for run in runs:
        passes[run.name] = passes.get(run.name, 0) + (run.passes if run.is_accurate else np.inf)
    cheapest = min(passes, key=passes.__getitem__)
    return cheapest if passes[cheapest] < np.inf else "qr"
