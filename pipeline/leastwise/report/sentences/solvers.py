"""Selectors for the solver benchmark."""

import math

from leastwise.report.message import Message, select_all
from leastwise.report.solver_view import SolverRow, SolverView
from leastwise.report.view import View
from leastwise.results.solvers import MIN_DIGITS, SolverRun

MIN_ILL_CONDITIONED = 30  # From this condition number on, gradient descent needs thousands of steps for each digit.
MAX_CONDITION_RATIO = 0.95  # with the penalty to without, for the penalty to count as an improvement
FIRST_ORDER_SOLVERS = ("gradient_descent", "accelerated_descent", "conjugate_gradient")  # most sensitive first


def select_headline(solvers: SolverView) -> list[Message]:
    """Return page one's sentences: the recommended solver, and those that did not converge."""
    recommendation = "cheapest_accurate" if solvers.is_accurate else "most_stable"
    convergence = "some_unconverged" if solvers.unconverged else "all_converged"
    return select_all("solvers", {recommendation: solvers.best, convergence: True}, solvers=solvers)


def select_recommendation(solvers: SolverView, best: SolverRow) -> list[Message]:
    """Return why `best` is recommended."""
    predicted_digits = solvers.rows["normal_equations"].runs[0].predicted_digits
    conditions = {
        "recommendation": True,
        "both_objectives": len(best.runs) > 1,
        "none_cheaper" if solvers.is_accurate else "none_accurate": True,
        "qr_cost": best.name != "qr",
        "squared_condition_number": best.name == "qr" and predicted_digits < MIN_DIGITS,
        "statsmodels_agreement": not solvers.rows["statsmodels"].unconverged_runs,
    }
    return select_all("solvers", conditions, solvers=solvers, required_digits=MIN_DIGITS, digits=predicted_digits)


def select_conditioning(solvers: SolverView) -> list[Message]:
    """Return the penalty's effect on the condition number, and on the first untuned solver that it speeds up."""
    is_improved = solvers.condition_numbers[-1] < MAX_CONDITION_RATIO * solvers.condition_numbers[0]
    rows = (solvers.rows[name] for name in FIRST_ORDER_SOLVERS[solvers.is_descent_tuned :])
    faster = [row for row in rows if not row.unconverged_runs and row.runs[-1].iterations < row.runs[0].iterations]
    improved = {"improved_conditioning": True, "fewer_steps": bool(faster)}
    conditions = improved if is_improved else {"unchanged_conditioning": solvers.has_both_objectives}
    conditions["raw_columns"] = solvers.settings.gd_columns == "raw"
    return select_all("solvers", conditions, solvers=solvers, row=next(iter(faster), None))


def select_stop_reason(solvers: SolverView, row: SolverRow, run: SolverRun) -> list[Message]:
    """Return why `run` ended, and its objective if the other run of `row` ended differently."""
    is_first_descent = run is solvers.rows["gradient_descent"].runs[0]  # It may have had the raw columns.
    kappa = solvers.race.condition_number if is_first_descent else solvers.race.condition_numbers[run.objective]
    is_ill_conditioned = run.reason in ("stalled", "iteration_cap", "ill_conditioned") and kappa >= MIN_ILL_CONDITIONED
    stalled = "stalled" if math.isfinite(run.std_errors_off) else "stalled_digits"
    step_too_large = "above_stable_rate" if is_first_descent else "step_too_large"
    variants = {"ill_conditioned": "iteration_cap", "stalled": stalled, "step_too_large": step_too_large}
    conditions = {
        f"{run.objective}_objective": any(other.reason != run.reason for other in row.runs),
        variants.get(run.reason, run.reason): run.reason != "direct",
        "ill_conditioned": is_ill_conditioned,
        "sgd_stopping_hint": (run.name, run.reason) == ("sgd", "stalled") and not is_ill_conditioned,
    }
    return select_all("solvers", conditions, run=run, kappa=kappa)


def select_footnotes(view: View) -> list[Message]:
    """Return how the solvers' rows and columns differ from those of the reported fit."""
    results = view.results
    is_subset = results.race.sampled or results.risk.split.holdout_rows
    conditions = {
        "absorbed_effects": results.model.design.absorbed,
        "sampled_rows" if results.race.sampled else "training_rows": is_subset,
        "lower_rank": view.has_inference and view.solvers.coefficient_count < len(results.ols.coefficients),
        "subset_risk": view.has_inference and is_subset and not results.ols.perfect_fit,
    }
    return select_all("solvers", conditions, solvers=view.solvers)
