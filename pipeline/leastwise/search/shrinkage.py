"""Decides whether a suggestion carries a ridge penalty."""

import math
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Mask
from leastwise.design.transform import Transform
from leastwise.estimators.ridge import compute_ridge_path
from leastwise.estimators.subsample import SmearedModel, factor_rows, get_training_mask, iter_cv_splits
from leastwise.sample.model_matrix import ModelMatrix

LAMBDAS = np.append(0, 10.0 ** (np.arange(-40, 9) / 4))
ROWS_PER_COLUMN = 10  # With more, the variance of least squares is too small for a penalty to gain enough.
MIN_GAIN = 0.25  # of the cross-validated MSE
FOLDS = 10


class Shrinkage(NamedTuple):
    """A ridge penalty and its error."""

    ridge_lambda: float  # to two digits, or 0
    error: float  # its cross-validated sum of squares, in the target's own units


def choose_shrinkage(model_matrix: ModelMatrix) -> Shrinkage:
    """Return the cross-validated λ, or 0 unless it lowers the training rows' error by `MIN_GAIN`."""
    indices = np.flatnonzero(get_training_mask(model_matrix))
    columns, batch = np.arange(len(model_matrix.names)), model_matrix.subsample
    if len(indices) >= ROWS_PER_COLUMN * len(columns):
        return Shrinkage(0, math.nan)
    errors, transform = np.zeros(len(LAMBDAS)), Transform.from_response(model_matrix.design.response)
    for fitted, scored in iter_cv_splits(model_matrix, batch.folds[indices], FOLDS):
        path = compute_ridge_path(factor_rows(model_matrix, indices[fitted]), columns, model_matrix.magnitudes, LAMBDAS)
        holdout = batch.take_rows(indices[scored])
        scaled = np.vstack([holdout.matrix[:, -1], path.coefficients @ holdout.matrix[:, :-1].T]) / holdout.root_weights
        values = transform.invert_values(holdout.unscale_response(scaled, model_matrix.scaling))
        errors += (values[1:] - values[0]) ** 2 @ holdout.root_weights**2
    best = int(errors.argmin()) if errors.min() < (1 - MIN_GAIN) * errors[0] else 0
    return Shrinkage(float(f"{LAMBDAS[best]:.2g}"), float(errors[best]))


def fit_penalized(model_matrix: ModelMatrix, mask: Mask, ridge_lambda: float) -> SmearedModel:
    """Fit the rows in `mask` with penalty `ridge_lambda`, or by least squares if it is 0."""
    fit = SmearedModel.from_subsample(model_matrix, mask)
    if not ridge_lambda:
        return fit
    qr, columns = factor_rows(model_matrix, mask), fit.model.solution.kept_columns
    path = compute_ridge_path(qr, columns, model_matrix.magnitudes, np.array([ridge_lambda]))
    return fit.replace_coefficients(path.coefficients[0])
