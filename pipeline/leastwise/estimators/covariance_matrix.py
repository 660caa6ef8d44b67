"""The covariance matrix of the coefficients, in original units."""

import numpy as np

from leastwise.arrays import Floats
from leastwise.covariance.inference import Inference, compute_variances
from leastwise.estimators.linear_model import LinearModel


def compute_covariance_matrix(model: LinearModel, inference: Inference | None) -> Floats:
    """Return A V A′, where A maps orthonormal coordinates to coefficients, and V is that of `inference`, or else s²I.

    A coefficient of `model` that has no robust standard error has NaN in its row and column.
    """
    kept = model.solution.kept_columns
    axes = (model.coefficient_axes * model.scaling.units[:, None])[kept]
    if inference is None:
        return np.asarray(model.sigma**2 * axes @ axes.T)
    # Two clusterings are combined for each coefficient, so the matrix gives only the correlations.
    roots = np.sqrt(compute_variances(axes, inference.covariance))
    axes *= (inference.estimate_errors(axes)[0] / np.where(roots > 0, roots, 1))[:, None]
    return np.asarray(axes @ inference.covariance @ axes.T)
