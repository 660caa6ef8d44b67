"""The iterates of the iterative solvers, for the figures."""

from collections.abc import Mapping, Sequence

import numpy as np

from leastwise.results.solver_traces import AccuracyTrace, DescentPath, RateTrial, SolverTraces
from leastwise.solvers.descent import Quadratic
from leastwise.solvers.problem import Problem, SolverResult

TRIAL_ITERATIONS = 59
TRIAL_STEPS = frozendict(too_small=0.02, right=1.0, divergent=2.2)  # in units of 1/L; descent is stable under 2
REPLAYS, REPLAY_CELLS = 5, 1_500_000  # the replays per solver, and the limit on iterations times cells in one replay


def trace_solvers(quadratic: Quadratic, terms: Sequence[str], results: Mapping[str, SolverResult]) -> SolverTraces:
    """Return the accuracy traces of `results`, the descent path in two of `terms`, and trials of three step sizes."""
    problem = quadratic.problem
    accuracy = {name: _trace_accuracy(problem, result) for name, result in results.items() if result.passes > 0}
    trials = {kind: _try_rate(quadratic, float(step / quadratic.eigenvalues[-1])) for kind, step in TRIAL_STEPS.items()}
    return SolverTraces(accuracy, _trace_descent(quadratic, terms, results["gradient_descent"]), trials)


def _trace_accuracy(problem: Problem, result: SolverResult) -> AccuracyTrace:
    iterates = {step: iterate for step, iterate in result.iterates.items() if 0 < step < result.iterations}
    if result.replay and result.iterations > 1:
        max_steps = max(1, min(result.iterations * 2 // 3, REPLAY_CELLS // problem.x.size))
        steps = np.unique(np.geomspace(1, max_steps, REPLAYS).round().astype(int)).tolist()
        iterates = {step: result.replay(step) for step in steps}
    passes = np.array([*iterates, result.passes], dtype=float)
    return AccuracyTrace(passes, problem.count_digits(np.array([*iterates.values(), result.coefficients])))


def _try_rate(quadratic: Quadratic, rate: float) -> RateTrial:
    problem, iterates = quadratic.problem, quadratic.run_descent(rate, 0, TRIAL_ITERATIONS).iterates
    gaps = np.array(list(iterates.values())) - problem.exact.coefficients
    return RateTrial(rate, np.array(list(iterates), dtype=float), np.einsum("ij,ij->i", gaps @ problem.curvature, gaps))


def _trace_descent(quadratic: Quadratic, terms: Sequence[str], descent: SolverResult) -> DescentPath | None:
    """Return the path of `descent` in the two coefficients that start furthest from the exact solution."""
    exact = quadratic.problem.exact.coefficients
    if len(exact) < 2 or not descent.iterates or not np.isfinite(quadratic.eigenvalues).all():
        return None
    distance = np.abs(exact - quadratic.to_standardized(quadratic.start))
    pair = np.sort(np.argsort(-distance, kind="stable")[:2])
    try:
        curvature = np.linalg.inv(np.linalg.solve(quadratic.hessian / 2, np.eye(len(exact))[:, pair])[pair])
    except np.linalg.LinAlgError:
        return None
    points = quadratic.from_standardized_units(np.array(list(descent.iterates.values())))[:, pair]
    minimum = quadratic.from_standardized_units(exact)[pair]
    return DescentPath((terms[pair[0]], terms[pair[1]]), minimum, curvature, points)
