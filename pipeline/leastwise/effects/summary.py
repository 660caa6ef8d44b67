"""Builds the summary on the report's first page."""

import math
from typing import Literal

from leastwise.effects.stated import StatedEffects
from leastwise.results.diagnostics import Verdicts
from leastwise.results.risk import Ridge
from leastwise.results.solvers import SolverComparison
from leastwise.results.summary import Summary
from leastwise.risk.paired_loss import MIN_HOLDOUT_ROWS

MIN_RIDGE_GAIN = 0.005  # of OLS's held-out error


def build_summary(
    stated: StatedEffects, ridge: Ridge, holdout_rows: int, solvers: SolverComparison, verdicts: Verdicts
) -> Summary:
    """Combine the `stated` effects and `verdicts` with the outcomes of the `ridge` and `solvers` comparisons."""
    gain, noise = ridge.holdout_gain, max(2 * ridge.holdout_gain_std_error, MIN_RIDGE_GAIN * ridge.ols.holdout_mse)
    outcome: Literal["helped", "hurt", "no_clear_difference", "unknown"] = "unknown"
    if holdout_rows >= MIN_HOLDOUT_ROWS and not math.isnan(gain + noise):
        outcome = "helped" if gain > noise else "hurt" if gain < -noise else "no_clear_difference"
    agree, solver = all(run.status == "converged" for run in solvers.runs), solvers.race.recommended
    return Summary(**vars(verdicts), **vars(stated), ridge=outcome, solvers_agree=agree, solver=solver)
