"""Newey-West and Driscoll-Kraay errors over times with gaps, against their definition in n × n matrices."""

import numpy as np
import pandas as pd
import pytest

from leastwise.covariance import cluster_sums
from leastwise.sample import model_matrix

CALENDARS = {
    "numbers": lambda periods: 5 * periods,
    "months": lambda periods: pd.date_range("2001-01-31", periods=60, freq="ME")[periods],
    "business days": lambda periods: pd.bdate_range("2024-01-01", periods=60)[periods],
    "fractional years": lambda periods: (1990 + periods / 12).round(2),
}


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.parametrize(("errors", "unit_count"), [("newey-west", 1), ("newey-west", 6), ("driscoll-kraay", 6)])
def test_lags_count_missing_periods(calendar, errors, unit_count, make_panel, analyze_quickly, monkeypatch):
    monkeypatch.setattr(model_matrix, "BATCH_ROWS", (7, 7))
    monkeypatch.setattr(cluster_sums, "CLUSTER_SUM_BYTES", 2000)
    table = make_panel(1, unit_count, 60, autocorrelation=0.7).sample(frac=0.9, random_state=1)
    table = table[~table.month.isin([3, 10, 11, 20, 21, 22, 23, 24, 40])]
    periods, units = table.month.to_numpy(), table.firm.to_numpy()
    x = np.column_stack([table.x, np.ones(len(table))])
    scores = np.linalg.pinv(x)[0] * (table.y - x @ np.linalg.lstsq(x, table.y)[0]).to_numpy()
    kernel = np.maximum(0, 1 - np.abs(periods - periods[:, None]) / 4)
    kernel *= (units == units[:, None]) | (errors == "driscoll-kraay")
    settings = {"formula": "y ~ x", "time": "month", "errors": errors, "newey_west_lags": 3, "format": "json"}
    analysis = analyze_quickly(table.assign(month=CALENDARS[calendar](periods)), **settings)
    assert analysis.results.ols.coefficients["x"].robust_std_error == pytest.approx((scores @ kernel @ scores) ** 0.5)
