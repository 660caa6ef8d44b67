"""Size and power of the range that a column's new rows can take."""

import numpy as np
import pytest

from leastwise.results.data import Distribution
from leastwise.runs.monitoring.row_rules import compute_possible_range

TRIAL_COUNT = 1000


def compute_lower_bound(values, new_count):
    quantiles = tuple(np.quantile(values, np.linspace(0, 1, 21)))
    earlier = Distribution(values.mean(), values.std(), values.min(), values.max(), quantiles, ())
    return compute_possible_range(earlier, len(values), new_count)[0]


@pytest.mark.parametrize("row_count", [30, 100, 400])
def test_negative_tail_of_a_normal_column_is_possible(row_count):
    rng, new_count = np.random.default_rng(0), row_count // 10
    columns = rng.normal(2, size=(TRIAL_COUNT, row_count + new_count))
    alarms = [column[row_count:].min() < compute_lower_bound(column[:row_count], new_count) for column in columns]
    assert np.mean(alarms) <= 0.002


@pytest.mark.parametrize("row_count", [100, 400])
def test_negative_value_is_impossible_in_a_column_that_stops_at_zero(row_count):
    columns = np.random.default_rng(0).exponential(size=(TRIAL_COUNT, row_count))
    assert np.mean([compute_lower_bound(column, row_count // 10) > -1 for column in columns]) >= 0.99
