"""Fixtures shared by all test packages."""

import numpy as np
import pandas as pd
import pytest

from leastwise import analyze


@pytest.fixture(scope="session")
def analyze_quickly():
    """`analyze` without the model search and with one iteration of each gradient solver. Neither affects inference."""
    return lambda source, **settings: analyze(source, sgd_max_iter=1, gd_max_iter=1, search=False, **settings)


@pytest.fixture(scope="session")
def make_panel():
    """The seeded panel generator, `generate_panel`."""
    return generate_panel


def generate_panel(
    seed,
    unit_count,
    period_count,
    *,
    unit_sd=0.0,
    period_sd=0.0,
    autocorrelation=0.0,
    slope=0.0,
    confounding=0.0,
    row_count=None,
    index_columns=("firm", "month"),
):
    """Return a panel with a unit label, a period number, x and y. By default it is balanced and sorted by unit.

    x = a + u and y = `slope` * x + `confounding` * a + b + e, where a and b are independent sums of a unit effect and
    a period shock, and u and e are independent standard normal errors.

    Parameters
    ----------
    seed : An integer, or a NumPy generator from which the caller draws further columns.
    unit_sd, period_sd : Standard deviations of the unit effects and of the period shocks.
    autocorrelation : AR(1) coefficient of u and e within a unit. Requires a balanced panel.
    row_count : If given, the panel is unbalanced: each row's unit and period are drawn at random, with replacement.
    index_columns : Names of the unit and period columns. Unit labels start with the former's initial: f0, f1, ...
    """
    assert not (autocorrelation and row_count), "autocorrelation requires a balanced panel: omit row_count"
    rng, cell_count = np.random.default_rng(seed), unit_count * period_count
    cells = np.arange(cell_count) if row_count is None else rng.integers(cell_count, size=row_count)
    units, periods = np.divmod(cells, period_count)
    effects = np.zeros((2, len(cells)))
    if unit_sd or period_sd:
        effects += unit_sd * rng.normal(size=(2, unit_count))[:, units]
        effects += period_sd * rng.normal(size=(2, period_count))[:, periods]
    noise = rng.normal(size=effects.shape)
    if autocorrelation:
        for period in range(1, period_count):
            previous, current = noise[:, period - 1 :: period_count], noise[:, period::period_count]
            current[:] = autocorrelation * previous + (1 - autocorrelation**2) ** 0.5 * current
    x, y = effects + noise
    y += slope * x + confounding * effects[0]
    unit_column, period_column = index_columns
    labels = [f"{unit_column[0]}{unit}" for unit in units]
    return pd.DataFrame({unit_column: labels, period_column: periods, "x": x, "y": y})
