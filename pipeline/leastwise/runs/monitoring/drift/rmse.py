"""The RMSE of an earlier model on new rows, and of two models on their own hold-outs."""

import math

import numpy as np

from leastwise.results.changes import ErrorChange
from leastwise.runs.monitoring.drift.new_rows import NewRowSums
from leastwise.runs.monitoring.drift.stored_fit import StoredFit
from leastwise.runs.monitoring.limits import TAIL_PROBABILITY
from leastwise.runs.monitoring.priors import CHI_POWER, Priors


def compare_new_row_rmse(before: StoredFit, new_rows: NewRowSums | None) -> ErrorChange | None:
    """Compare the RMSE of `before` on `new_rows` with its expected value. Return None if no new row was scored."""
    if not (new_rows and (sums := new_rows.errors) and sums.rows and before.sigma > 0):
        return None
    expected, scored = (before.sigma * math.sqrt(total / sums.rows) for total in (sums.expected_squares, sums.squares))
    least_increase = scored / expected / _compute_prior_ratio(before, sums.rows * new_rows.efficiency) - 1
    return ErrorChange(expected, scored, least_increase, least_increase > 0)


def compare_holdout_rmse(before: StoredFit, after: StoredFit) -> ErrorChange | None:
    """Compare the hold-out RMSE of `before` and `after` or, for a run without a hold-out, the cross-validated one."""
    errors = []
    for fit in (before, after):
        risk = fit.results.risk
        mse = risk.holdout_mse if risk.split.holdout_rows else risk.cv_mse
        errors.append(max(math.sqrt(mse), fit.sigma if fit.results.ols.perfect_fit else 0))
    if not (errors[0] > 0 and math.isfinite(sum(errors))):
        return None
    row_count = after.results.risk.split.holdout_rows or after.results.data.rows_used
    return ErrorChange(errors[0], errors[1], errors[1] / errors[0] / _compute_prior_ratio(before, row_count) - 1, False)


def _compute_prior_ratio(before: StoredFit, row_count: float) -> float:
    """Return the factor by which an RMSE over `row_count` rows may exceed that of `before`, without a backtest."""
    margin = Priors(before.results, np.array([[row_count]])).rmse.compute_margin(TAIL_PROBABILITY)
    return float((1 + margin.item()) ** (1 / CHI_POWER))
