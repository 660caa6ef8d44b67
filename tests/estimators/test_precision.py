"""The precision of the coefficients against 60-digit arithmetic, and the detection of aliased columns."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from leastwise import analyze
from leastwise.estimators import refinement
from tables import get_coefficient_field, make_random_table


def solve_exactly(columns, y):
    with mpmath.workdps(60):
        x = mpmath.matrix(np.column_stack([np.ones(len(y)), *columns]).tolist())
        return np.array([float(b) for b in mpmath.lu_solve(x.T * x, x.T * mpmath.matrix(list(y)))])


@pytest.mark.parametrize("always_below", [refinement.MAX_ALWAYS_REFINED_CELLS, 0])
def test_polynomial_precision_with_large_residuals(monkeypatch, always_below):
    monkeypatch.setattr(refinement, "MAX_ALWAYS_REFINED_CELLS", always_below)
    x = np.arange(21.0)
    powers = [x**power for power in range(1, 6)]
    basis = np.linalg.qr(np.column_stack([x**0, *powers]), mode="complete")[0]
    y = 1 + sum(powers) + 1e8 * basis[:, 6:] @ np.random.default_rng(0).normal(size=15)
    results = analyze(pd.DataFrame({"x": x, "y": y}), formula="y ~ poly(x, 5, raw=True)").results
    assert_allclose(get_coefficient_field(results, "estimate"), solve_exactly(powers, y), rtol=1e-13)


def test_tenth_degree_polynomial_keeps_every_term():
    rng = np.random.default_rng(1)
    x = rng.uniform(-9, -3, 80)
    y = np.sin(x) + 0.01 * rng.normal(size=80)
    results = analyze(pd.DataFrame({"x": x, "y": y}), formula="y ~ poly(x, 10, raw=True)").results
    assert_allclose(
        get_coefficient_field(results, "estimate"), solve_exactly((x[:, None] ** np.arange(1.0, 11)).T, y), rtol=1e-11
    )


def test_rescaled_epoch_time_is_aliased():
    rng = np.random.default_rng(2)
    ms = 1.7172e12 + np.sort(rng.integers(0, 10**5, 50))
    table = pd.DataFrame({"ms": ms, "s": ms / 1000, "y": (ms - ms[0]) / 1e4 + rng.normal(size=50)})
    results = analyze(table, target="y", features="ms,s").results
    assert results.ols.aliased == ("s",)
    assert_allclose(get_coefficient_field(results, "estimate"), solve_exactly([ms], table.y), rtol=1e-13)


def test_difference_of_large_columns_is_aliased():
    rng = np.random.default_rng(3)
    start, length = 1.7e9 + rng.uniform(0, 1e4, 60), rng.uniform(1, 9, 60)
    table = pd.DataFrame({"start": start, "end": start + length, "length": length, "y": length + rng.normal(size=60)})
    assert analyze(table, target="y", features="start,end,length").results.ols.aliased == ("length",)


def test_columns_after_aliased_column_are_estimated():
    table = make_random_table(4, 60, 4).assign(sum=lambda t: t.x0 + t.x1, zero=0.0, one=1.0, twice=lambda t: 2 * t.x2)
    results = analyze(table, target="y", features="x0,zero,x1,sum,x2,one,twice,x3").results
    assert results.ols.aliased == ("zero", "sum", "one", "twice")
    assert_allclose(
        get_coefficient_field(results, "estimate"),
        solve_exactly(table[["x0", "x1", "x2", "x3"]].to_numpy().T, table.y),
        rtol=1e-13,
    )
    assert results.model.aliases["sum"] == pytest.approx({"x0": 1, "x1": 1})
    assert results.model.aliases["one"] == pytest.approx({"Intercept": 1})


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-9, 1e6), (1e120, 1e120), (1e-150, 1e-100), (1e200, 1), (1, 1e150)])
def test_results_do_not_depend_on_units(x_unit, y_unit):
    table = make_random_table(5, 120, level_count=3)
    unscaled = analyze(table, target="y").results
    scaled = analyze(table.assign(x1=table.x1 * x_unit, y=table.y * y_unit), target="y").results
    units = y_unit / np.array([1, 1, x_unit, 1, 1, 1])
    for name in ("estimate", "std_error", "robust_std_error"):
        assert_allclose(get_coefficient_field(scaled, name) / units, get_coefficient_field(unscaled, name), rtol=1e-10)
    assert scaled.ridge.ridge_lambda == unscaled.ridge.ridge_lambda
    assert_allclose(
        list(scaled.ridge.coefficients.values()) / units, list(unscaled.ridge.coefficients.values()), rtol=1e-10
    )
    assert [run.status for run in scaled.solvers] == ["converged"] * 16
    assert {name: check.status for name, check in scaled.checks.items()} == {
        n: c.status for n, c in unscaled.checks.items()
    }
