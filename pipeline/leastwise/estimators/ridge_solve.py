"""Solves (X′X + αI) b = X′y for many penalties α, from one decomposition of X."""

from functools import partial

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from leastwise.arrays import Floats

MIN_TRIDIAGONAL_WIDTH = 200  # Below it, the SVD is as fast.
MAX_GRAM_CONDITION = 1e8  # Up to it, one step of refinement restores the digits that X′X loses.


def solve_ridge(x: Floats, y: Floats, penalties: Floats) -> tuple[Floats, Floats]:
    """Return a row of coefficients for each of `penalties`, and the trace of each hat matrix.

    The SVD serves any `x`. A wide, well-conditioned one is solved through X′X, in a quarter of the time.
    """
    if len(x) >= x.shape[1] >= MIN_TRIDIAGONAL_WIDTH and (solved := _solve_tridiagonal(x, y, penalties)):
        return solved
    left, singular, right = np.linalg.svd(x, full_matrices=False)
    shrunk = singular / (singular**2 + penalties[:, None])
    return (shrunk * (y @ left)) @ right, shrunk @ singular


def _solve_tridiagonal(x: Floats, y: Floats, penalties: Floats) -> tuple[Floats, Floats] | None:
    """Solve by X′X = Q T Q′, T being tridiagonal. Return None if the condition of X′X exceeds MAX_GRAM_CONDITION."""
    workspace = {"lwork": 64 * (x.shape[1] + len(penalties) + 65)}
    reflectors, diagonal, subdiagonal, factors, _ = lapack.dsytrd(
        (x.T @ x).T, lower=True, overwrite_a=True, **workspace
    )
    eigenvalues = linalg.eigvalsh_tridiagonal(diagonal, subdiagonal, check_finite=False, lapack_driver="sterf")
    if not eigenvalues[-1] < MAX_GRAM_CONDITION * eigenvalues[0]:
        return None
    # Q leaves the first coordinate as it is.
    multiply_q = partial(lapack.dormqr, "L", a=np.asfortranarray(reflectors[1:, :-1]), tau=factors, **workspace)
    coefficients = np.zeros((x.shape[1], len(penalties)))
    for _ in range(2):
        step = x.T @ (y[:, None] - x @ coefficients) - penalties * coefficients
        step[1:] = multiply_q("T", c=step[1:])[0]
        for column, penalty in zip(step.T, penalties, strict=True):
            column[:] = lapack.dptsv(diagonal + penalty, subdiagonal, column)[2]
        step[1:] = multiply_q("N", c=step[1:])[0]
        coefficients += step
    return coefficients.T, (eigenvalues / (eigenvalues + penalties[:, None])).sum(axis=1)
