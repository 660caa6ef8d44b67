"""The solver benchmark: runs every solver on both objectives, concurrently with the later stages."""

import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module

import numpy as np

from leastwise.arrays import Ints
from leastwise.engine.memory import release_unused_memory
from leastwise.estimators.qr import FoldQRFactors
from leastwise.results.plot_data import NO_TRACES
from leastwise.results.solver_traces import SolverTraces
from leastwise.results.solvers import RiskKind, SolverBenchmark, SolverComparison, SolverRun
from leastwise.sample.model_matrix import ModelMatrix
from leastwise.settings import Settings, get_source_date
from leastwise.solvers import conjugate, descent, direct, sgd
from leastwise.solvers.accuracy import compute_std_errors, correct_status, recommend_solver
from leastwise.solvers.problem import Problem, SolverResult, build_problem
from leastwise.solvers.traces import trace_solvers

LIBRARIES = ("sklearn.linear_model", "statsmodels.regression.linear_model")
STATUS_WARNINGS = "Maximum number of iteration|Objective did not converge|The design matrix is rank-deficient"
# By their names in results.json. A solver returns None for a problem that it does not apply to.
SOLVERS: Mapping[str, Callable[[Problem, Settings], SolverResult | None]] = frozendict(
    closed_form=direct.solve_closed_form,
    normal_equations=direct.solve_normal_equations,
    qr=direct.solve_qr,
    svd=direct.solve_svd,
    statsmodels=direct.solve_statsmodels,
    conjugate_gradient=conjugate.solve_conjugate_gradient,
    accelerated_descent=descent.solve_accelerated_descent,
    gradient_descent=descent.solve_gradient_descent,
    sgd=sgd.solve_sgd,
)

type SolverTasks = Mapping[RiskKind, tuple[Problem, Future[dict[str, SolverResult]]]]


@contextmanager
def start_solver_benchmark(
    model_matrix: ModelMatrix,
    factors: FoldQRFactors,
    columns: Ints,
    ridge_lambda: float,
    settings: Settings,
    *,
    ridge_only: bool = False,
) -> Iterator[Callable[[], tuple[SolverComparison, SolverTraces]]]:
    """Start the solvers on `columns` of `model_matrix`, a thread per objective, and yield a function that waits.

    `factors` scores the hold-out rows, and `ridge_lambda` is the penalty. `ridge_only` omits least squares.
    """
    for library in LIBRARIES:  # now, so that no timing includes an import and no two threads import at once
        import_module(library)
    warnings.filterwarnings("ignore", STATUS_WARNINGS)  # Results report these. The runner restores the filters.
    release_unused_memory()
    ols_problem, columns = build_problem(model_matrix, columns, identified=not ridge_only)
    problems: dict[RiskKind, Problem] = {} if ridge_only else {"empirical": ols_problem}
    problems["structural"] = replace(ols_problem, ridge_lambda=ridge_lambda)
    with ThreadPoolExecutor(len(problems)) as threads:
        tasks = {kind: (problem, threads.submit(run_solvers, problem, settings)) for kind, problem in problems.items()}
        yield lambda: _compare_solvers(model_matrix, factors, columns, tasks, settings)
    release_unused_memory()


def get_empty_benchmark() -> tuple[SolverComparison, SolverTraces]:
    """Return the benchmark of a headline model that is not the minimizer of either objective."""
    benchmark = SolverBenchmark(rows=0, sampled=False, condition_number=np.nan, largest_stable_rate=np.nan)
    return SolverComparison(benchmark, ()), NO_TRACES


@np.errstate(all="ignore")
def run_solvers(problem: Problem, settings: Settings) -> dict[str, SolverResult]:
    """Return the timed result of each solver that applies to `problem`, by name. A failure becomes a status."""
    results, undefined = {}, np.full(problem.column_count, np.nan)
    problem.estimate_digits(squared=False)  # caches the exact solution before any timing starts
    for name, solver in SOLVERS.items():
        start_time = time.thread_time()
        try:
            result = solver(problem, settings)
        except np.linalg.LinAlgError:
            result = SolverResult(undefined, status="failed", reason="singular")
        except ValueError as error:
            detail = str(error).splitlines()[0]
            result = SolverResult(undefined, status="failed", reason="error", iterations=0, detail=detail)
        if result:
            results[name] = replace(result, seconds=time.thread_time() - start_time)
    return results


def _compare_solvers(
    model_matrix: ModelMatrix, factors: FoldQRFactors, columns: Ints, tasks: SolverTasks, settings: Settings
) -> tuple[SolverComparison, SolverTraces]:
    problems = {kind: problem for kind, (problem, _) in tasks.items()}
    results = {kind: future.result() for kind, (_, future) in tasks.items()}
    first, terms = next(iter(problems.values())), [model_matrix.names[column] for column in columns]
    std_errors, variance = compute_std_errors(first), first.sds[-1] ** 2
    penalty, scaling = problems["structural"].ridge ** 2, model_matrix.scaling

    def summarize_run(kind: RiskKind, name: str, result: SolverResult) -> SolverRun:
        problem, standardized = problems[kind], result.coefficients
        original, design_coefficients = problem.to_original(standardized), np.zeros(len(model_matrix.names))
        design_coefficients[columns] = original
        digits, mse = float(problem.count_digits(standardized)), problem.compute_mse(standardized)
        distance = float((np.abs(original - problem.to_original(problem.exact.coefficients)) / std_errors).max())
        result = correct_status(result, digits, distance)
        return SolverRun(
            name=name,
            objective=kind,
            status=result.status,
            reason=result.reason,
            detail=result.detail,
            iterations=result.iterations,
            learning_rate=result.learning_rate,
            seconds=np.nan if get_source_date() else result.seconds,
            empirical_risk=float(mse * variance),
            structural_risk=float((mse + penalty @ standardized**2) * variance),
            test_mse=float(factors.holdout.compute_mse(scaling.to_scaled(design_coefficients)) * scaling.unit**2),
            gradient_norm=float(np.linalg.norm(problem.compute_gradient(standardized))),
            digits=digits,
            std_errors_off=distance,
            coefficients=dict(zip(terms, original.tolist(), strict=True)),
            passes=float(result.passes),
            predicted_digits=float(np.clip(result.predicted_digits, 0, 16).round(1)),
        )

    runs = tuple(summarize_run(kind, *run) for kind in problems for run in results[kind].items())
    quadratic = descent.Quadratic.from_settings(first, settings)
    smallest, largest = quadratic.eigenvalues[[0, -1]]
    benchmark = SolverBenchmark(
        rows=first.row_count,
        sampled=first.row_count < factors.training.row_count,
        condition_number=float(np.sqrt(largest / smallest)),
        largest_stable_rate=float(2 / largest),
        condition_numbers={kind: problem.condition_number for kind, problem in problems.items()},
        recommended=recommend_solver(runs),
    )
    return SolverComparison(benchmark, runs), trace_solvers(quadratic, terms, next(iter(results.values())))
