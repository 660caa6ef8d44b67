"""The sparse solver of absorbed effects, against dense least squares on the dummies."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from leastwise.errors import InputError
from leastwise.sample.absorbed import equations, sparse_solve
from leastwise.sample.absorbed.cross_table import CrossTable

ROW_COUNT = 2400
UNITS, PERIODS = np.divmod(np.arange(ROW_COUNT), 6)
STEPS = np.random.default_rng(0).integers(60, size=(2, ROW_COUNT))
CHAINS = {
    "two_factors": [UNITS, (UNITS + STEPS[0] % 3) // 2],
    "with_periods": [UNITS, (UNITS + STEPS[0] % 3) // 2, PERIODS],
    "disconnected": [UNITS, (UNITS + STEPS[0] % 3) // 2 + 10 * (UNITS // 200), PERIODS],
    "two_chains": [UNITS, (UNITS + STEPS[0] % 3) // 2, (UNITS + STEPS[1] % 5) // 3, PERIODS],
    "age_period_cohort": [UNITS, UNITS // 2 + PERIODS, PERIODS],
}


@pytest.fixture(autouse=True)
def limit_solvers(monkeypatch):
    """Rule out the dense solver, and allow too few iterations for conjugate gradients alone to cross a chain."""
    monkeypatch.setattr(equations, "MAX_DENSE_LEVELS", 0)
    monkeypatch.setattr(sparse_solve, "MAX_ITERATIONS", 40)
    with threadpool_limits(1):
        yield


def solve_effects(codes, values, weights):
    table = CrossTable(tuple(int(levels.max()) + 1 for levels in codes), tuple(codes), None, weights)
    return equations.solve_effects(table, [np.bincount(levels, values * weights)[None] for levels in codes]).effects


def fit_effects(codes, values, weights):
    return sum(effects[0, levels] for effects, levels in zip(solve_effects(codes, values, weights), codes, strict=True))


@pytest.mark.parametrize("weight_spread", [0, 1])
@pytest.mark.parametrize("codes", CHAINS.values(), ids=CHAINS)
def test_chain_linked_effects_match_dummy_regression(codes, weight_spread):
    rng = np.random.default_rng(1)
    values, weights = rng.normal(size=ROW_COUNT) + UNITS / 100, rng.lognormal(0, weight_spread, ROW_COUNT)
    dummies, roots = np.hstack([np.eye(levels.max() + 1)[levels] for levels in codes]), np.sqrt(weights)
    expected = dummies @ np.linalg.lstsq(dummies * roots[:, None], values * roots)[0]
    assert fit_effects(codes, values, weights) == pytest.approx(expected, abs=1e-8)


def test_factorization_keeps_the_levels_of_disconnected_groups(monkeypatch):
    """The equations leave them free, but stored runs hold those of plain conjugate gradients."""
    problem = CHAINS["disconnected"], np.random.default_rng(3).normal(size=ROW_COUNT), np.ones(ROW_COUNT)
    actual = np.hstack(solve_effects(*problem))
    monkeypatch.setattr(sparse_solve, "MAX_ITERATIONS", 10**4)
    monkeypatch.setattr(sparse_solve, "MIN_BLOCK_LEVELS", ROW_COUNT)
    assert actual == pytest.approx(np.hstack(solve_effects(*problem)), abs=1e-9)


def test_block_with_large_fill_in_is_not_factored(monkeypatch):
    monkeypatch.setattr(sparse_solve, "MAX_FACTOR_ENTRIES", 0)
    rng = np.random.default_rng(2)
    firms = np.where(UNITS < 200, rng.integers(200, size=ROW_COUNT), UNITS - 1 + STEPS[0] % 2)
    with pytest.raises(InputError, match="did not converge"):
        fit_effects([UNITS, firms], rng.normal(size=ROW_COUNT), np.ones(ROW_COUNT))
    monkeypatch.setattr(sparse_solve, "MAX_FACTOR_ENTRIES", 10**6)
    assert np.isfinite(fit_effects([UNITS, firms], rng.normal(size=ROW_COUNT), np.ones(ROW_COUNT))).all()
