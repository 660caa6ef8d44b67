"""Size and power of the control limits, and the merge of the sums behind them."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.signal import lfilter

from leastwise.engine.summaries import merge_all
from leastwise.runs.monitoring.grid import MONTH, PeriodGrid, TimeAxis
from leastwise.runs.monitoring.limits import History, Prior, compute_batch_limits, compute_series_limits
from leastwise.runs.monitoring.period_sums import TimeSums

PERIOD_COUNT, TRIAL_COUNT = 24, 400


def measure_alarm_rates(compute_limits, autocorrelation):
    """Return the rates at which a sound value, and one shifted by 8 innovation SDs, are outside the limits."""
    rng, alarms = np.random.default_rng(0), []
    for _ in range(TRIAL_COUNT):
        values = lfilter([1], [1, -autocorrelation], rng.normal(size=PERIOD_COUNT + 1))[:, None]
        with np.errstate(all="ignore"):
            limits = compute_limits(History(values[:-1], np.ones((PERIOD_COUNT + 1, 1))))
        alarms.append([abs(limits.measure_excess(values + shift)[-1, 0]) > 1 for shift in (0, 8)])
    return np.mean(alarms, axis=0)


@pytest.mark.parametrize("autocorrelation", [0, 0.7, 1])
def test_series_limits_size_and_power(autocorrelation):
    seasons = np.zeros((PERIOD_COUNT + 1, PERIOD_COUNT))
    size, power = measure_alarm_rates(
        lambda history: compute_series_limits(history, Prior(0, 9), seasons), autocorrelation
    )
    assert size <= 0.015
    assert power >= 0.95


def test_batch_limits_size_and_power():
    size, power = measure_alarm_rates(
        lambda history: compute_batch_limits(history, Prior(0, 9), np.array([np.nan]), 24), 0
    )
    assert size <= 0.01
    assert power >= 0.99


@pytest.mark.parametrize("seed", range(5))
def test_time_sums_merge_like_one_block(seed):
    rng = np.random.default_rng(seed)
    times = np.sort(rng.integers(0, 200, 150)).astype(float)
    periods, cuts = (times // 20 - 1).astype(int), [0, *np.sort(rng.choice(range(1, 150), 6, replace=False)), 150]
    merged = merge_all(TimeSums.from_times(times[a:b], periods[a:b], 9) for a, b in pairwise(cuts))
    for name, expected in vars(TimeSums.from_times(times, periods, 9)).items():
        np.testing.assert_array_equal(getattr(merged, name), expected, name)


def test_monthly_grid_follows_the_calendar():
    days = np.arange("2020-01-01", "2023-03-01", dtype="datetime64[D]")
    times = days.astype(float)
    grid = PeriodGrid.from_range(TimeAxis.from_times(times, is_date=True), times[0], times[-29], times[-1], np.nan)
    months = days.astype("datetime64[M]").astype(int)
    np.testing.assert_array_equal(grid.assign_periods(times), months - months[0])
    assert (grid.length, grid.new_count) == (MONTH, 1)


def test_month_codes_are_evenly_spaced():
    codes = np.array([year * 100 + month for year in range(2020, 2023) for month in range(1, 13)], float)
    axis = TimeAxis.from_times(codes, is_date=False)
    times = axis.to_coordinates(codes)
    grid = PeriodGrid.from_range(axis, times[0], times[-2], times[-1], np.nan)
    np.testing.assert_array_equal(grid.assign_periods(times), np.arange(36))
