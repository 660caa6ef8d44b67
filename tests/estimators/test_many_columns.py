"""The factorizations that serve matrices with many columns, against NumPy's QR and least squares."""

import numpy as np
import pytest

from leastwise.estimators import ridge_solve
from leastwise.estimators.qr import MIN_STRUCTURED_WIDTH, QRFactor

WIDTH = ridge_solve.MIN_TRIDIAGONAL_WIDTH + 10
PENALTIES = np.array([1e-12, 1e-6, 0.1, 1e4])


def make_matrix(condition_number):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(height, WIDTH)))[0] for height in (2 * WIDTH, WIDTH))
    return left * np.geomspace(1, 1 / condition_number, WIDTH) @ right


@pytest.mark.parametrize(("condition_number", "uses_svd"), [(10, False), (5e3, False), (1e9, True)])
def test_ridge_matches_augmented_least_squares(condition_number, uses_svd, monkeypatch):
    x = make_matrix(condition_number)
    y, singular = x @ np.random.default_rng(1).normal(size=WIDTH), np.linalg.svdvals(x)
    augmented = (np.vstack([x, penalty**0.5 * np.eye(WIDTH)]) for penalty in PENALTIES)
    expected = [np.linalg.lstsq(matrix, np.append(y, np.zeros(WIDTH)))[0] for matrix in augmented]
    if not uses_svd:
        monkeypatch.delattr(np.linalg, "svd")
    coefficients, traces = ridge_solve.solve_ridge(x, y, PENALTIES)
    assert coefficients == pytest.approx(np.array(expected), abs=1e-14 * min(condition_number, 1e6))
    assert traces == pytest.approx((singular**2 / (singular**2 + PENALTIES[:, None])).sum(axis=1), rel=1e-9)


def test_triangle_is_updated_with_rows_and_without_columns():
    matrix, columns = make_matrix(100), np.arange(3, WIDTH - 1)[np.arange(WIDTH - 4) % 7 > 0]
    assert len(columns) > MIN_STRUCTURED_WIDTH
    first = QRFactor(300, matrix[:300]).to_triangular()
    factor = QRFactor.from_factors([first, QRFactor(len(matrix) - 300, matrix[300:])]).to_triangular()
    for actual, source in (factor.matrix, matrix), (factor.factor_columns(columns), matrix[:, [*columns, -1]]):
        expected = np.linalg.qr(source, mode="r")
        assert actual * np.sign(actual.diagonal() * expected.diagonal())[:, None] == pytest.approx(expected, abs=1e-13)
