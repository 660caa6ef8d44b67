"""Each solver's coefficients and reported digits, against the normal equations in 60-digit arithmetic."""

import mpmath
import numpy as np
import pandas as pd
import pytest

from leastwise import analyze

PENALTY = 1e-3
# The digits required of each solver for least squares, by the scale of the columns' independent components.
MIN_DIGITS = {
    1: {"normal_equations": 13, "qr": 13, "conjugate_gradient": 12, "accelerated_descent": 8, "gradient_descent": 8},
    1e-3: {"normal_equations": 7, "qr": 10, "conjugate_gradient": 9, "accelerated_descent": 4},
    1e-8: {"qr": 5, "conjugate_gradient": 5},
}


@mpmath.workdps(60)
def compute_exact_slopes(x, y, weights, intercept, penalty):
    """Return the slopes in original units, and the columns' weighted SDs."""
    fractions = [mpmath.mpf(w) / mpmath.fsum(weights) for w in weights]
    columns = [[mpmath.mpf(value) for value in column] for column in (*x.T, y)]
    centered = [[value - mpmath.fdot(fractions, column) for value in column] for column in columns]

    def compute_inner_product(a, b):
        return mpmath.fsum(fraction * u * v for fraction, u, v in zip(fractions, a, b, strict=True))

    *predictors, target = centered if intercept else columns
    variances = [compute_inner_product(column, column) for column in centered[:-1]]
    gram = mpmath.matrix(
        [[compute_inner_product(a, b) for a in predictors] for b in predictors]
    ) + penalty * mpmath.diag(variances)
    slopes = mpmath.lu_solve(gram, [compute_inner_product(column, target) for column in predictors])
    return np.array([float(slope) for slope in slopes]), np.sqrt(np.array(variances, dtype=float))


@pytest.mark.parametrize("spread", MIN_DIGITS)
@pytest.mark.parametrize(("intercept", "weighted"), [(True, False), (True, True), (False, True)])
def test_reported_digits_match_mpmath(spread, intercept, weighted):
    rng = np.random.default_rng(0)
    independent = rng.normal(size=(50, 4))
    x = rng.normal(size=(50, 1)) + spread * independent
    y, weights = x[:, 0] + independent[:, 1] + rng.normal(size=50) / 3, rng.uniform(1, 1 + 4 * weighted, 50)
    table = pd.DataFrame(x, columns=list("abcd")).assign(y=y, w=weights)
    formula = f"y ~ {intercept:d} + a + b + c + d"
    results = analyze(
        table, formula=formula, weights="w" if weighted else None, test_size=0, ridge_lambda=PENALTY
    ).results

    required = MIN_DIGITS[spread] | dict.fromkeys(("svd", "statsmodels"), MIN_DIGITS[spread]["qr"])
    exact = {
        kind: compute_exact_slopes(x, y, weights, intercept, PENALTY * (kind == "structural"))
        for kind in ("empirical", "structural")
    }
    for run in results.solvers:
        slopes, sds = exact[run.objective]
        errors = np.array([run.coefficients[name] for name in "abcd"]) - slopes
        digits = -np.log10(np.abs(errors * sds).max() / np.abs(slopes * sds).max() + 1e-16)
        # Standardization rounds the data, which bounds the accuracy of every solver.
        max_digits = 14.5 - np.log10(results.race.condition_numbers[run.objective])
        if run.name == "sgd":
            assert run.status == "converged" or (run.objective == "empirical" and spread < 1)
            assert run.status != "converged" or digits > 1.5
        else:
            assert run.objective == "empirical" or digits > 6
            assert run.objective == "structural" or run.name not in required or digits > required[run.name], run
        if run.status != "failed":
            assert digits > min(run.digits, max_digits) - 0.3 or run.digits == 0, run
        if run.is_accurate:
            assert digits > 7.5, run
        if np.isfinite(run.predicted_digits):
            assert run.digits > run.predicted_digits - 1.5, run
    assert (results.solvers[0].status == "failed") == (spread == 1e-8)
