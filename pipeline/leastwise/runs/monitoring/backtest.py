"""Predicts earlier rows with fits that exclude them. It works on the subsample, and makes no pass over the rows."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from leastwise.arrays import Floats, Ints, Mask
from leastwise.estimators.linear_model import LinearModel
from leastwise.sample.model_matrix import Batch

MAX_SCORED_PERIODS = 60  # more than a year of weeks
MIN_TRAINING_FRACTION = 0.3  # of the earlier rows
MAX_LEVERAGE = 10  # A row beyond it is not estimable from the training rows, as with an unseen level.
RIDGE = 1e-10  # relative; it keeps a singular Gram matrix factorable
SWEEPS = 3  # of alternating projections; they start from the full sample's solution


def compute_backtest_errors(
    model: LinearModel, batch: Batch, periods: Ints, factors: list[tuple[Ints, bool]], *, is_ordered: bool
) -> Floats:
    """Return the out-of-sample error of each row of `batch` in the response's units, or NaN if it is not scored.

    `periods` is each row's period, or -1 for a row that only trains. If `is_ordered`, a period is predicted from the
    rows before it, and otherwise from all others. `factors` has the level codes of each absorbed factor, and whether
    its levels are spans of time, of which an unseen one takes the effect of the latest. The rows must then be in time
    order.
    """
    weights = batch.root_weights**2
    matrix = np.column_stack([model.compute_basis(batch.matrix), batch.matrix[:, -1]])
    errors, is_trained = np.full(len(periods), np.nan), np.ones(len(periods), dtype=bool)
    offset: Floats = np.zeros(len(periods))
    if factors:  # The full sample's effects depend on the new rows too, so they are estimated again.
        columns = (column / batch.root_weights for column in matrix.T)
        within = [column - _fit_effects(column, weights, factors, is_trained)[0] for column in columns]
        offset = _sum_time_effects(model, batch, factors)
        matrix = np.array(within).T * batch.root_weights[:, None]
    ridge = np.diag(RIDGE * np.sum(matrix[:, :-1] ** 2, axis=0) + RIDGE**2)
    for is_tested, is_trained, gram in _iter_splits(matrix, periods, is_ordered):
        factor = linalg.cholesky(gram[:-1, :-1] + ridge, lower=True, check_finite=False)
        coefficients = np.append(-linalg.cho_solve((factor, True), gram[:-1, -1], check_finite=False), 1)
        whitened = linalg.solve_triangular(factor, matrix[is_tested, :-1].T, lower=True, check_finite=False)
        residuals = matrix[is_tested] @ coefficients / batch.root_weights[is_tested]
        if factors:
            all_residuals = matrix @ coefficients / batch.root_weights + offset
            effects, is_known = _fit_effects(all_residuals, weights, factors, is_trained)
            residuals = np.where(is_known, all_residuals - effects, np.nan)[is_tested]
        errors[is_tested] = np.where(np.sum(whitened**2, axis=0) < MAX_LEVERAGE, residuals, np.nan)
    return np.asarray(errors * model.scaling.unit)


def _iter_splits(matrix: Floats, periods: Ints, is_ordered: bool) -> Iterator[tuple[Mask, Mask, Floats]]:
    """Yield the test rows, the training rows and the training Gram matrix of each period, the latest first."""
    gram = matrix.T @ matrix
    for period in np.unique(periods[periods >= 0])[::-1][:MAX_SCORED_PERIODS]:
        is_tested = periods == period
        is_trained = periods < period if is_ordered else ~is_tested
        if is_trained.sum() < max(MIN_TRAINING_FRACTION * len(periods), matrix.shape[1] + 1):
            return
        remaining = gram - matrix[is_tested].T @ matrix[is_tested]
        yield is_tested, is_trained, remaining
        gram = remaining if is_ordered else gram


def _sum_time_effects(model: LinearModel, batch: Batch, factors: list[tuple[Ints, bool]]) -> Floats:
    """Return each row's fitted effects of the factors that are spans of time, which a forecast cannot know."""
    assert model.absorption
    coefficients = np.append(-model.solution.coefficients[1:], 1)
    solved, total = model.absorption.solved, np.zeros(len(batch.rows))
    for index in solved.essential:
        codes, is_time = factors[index]
        total += (coefficients @ solved.effects[index])[codes] * is_time
    return total


def _fit_effects(
    values: Floats, weights: Floats, factors: list[tuple[Ints, bool]], is_trained: Mask
) -> tuple[Floats, Mask]:
    """Return the sum of each row's effects on `values`, as fitted on the rows `is_trained`, and where it is known."""
    weights, is_known = weights * is_trained, np.ones(len(values), dtype=bool)
    totals = [np.bincount(codes, weights) for codes, _ in factors]
    effects = [np.zeros(len(total)) for total in totals]
    residuals = values.copy()
    order = sorted(range(len(factors)), key=lambda index: not factors[index][1])
    for index in order * (SWEEPS if factors[1:] else 1):
        codes = factors[index][0]
        step = np.bincount(codes, weights * residuals) / np.where(totals[index] > 0, totals[index], 1)
        effects[index] += step
        residuals -= step[codes]
    fitted = values - residuals
    for (codes, is_time), total, effect in zip(factors, totals, effects, strict=True):
        is_unseen = total[codes] == 0
        if is_time:
            fitted += is_unseen * effect[codes[np.flatnonzero(is_trained)[-1]]]
        else:
            is_known &= ~is_unseen
    return fitted, is_known
