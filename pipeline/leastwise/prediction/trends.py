"""Distinguishes rows that continue a time trend from rows that extrapolate."""

from dataclasses import replace
from typing import Literal

import numpy as np

from leastwise.data.rows import Rows
from leastwise.results.results import Results


def reset_trend_values(results: Results, rows: Rows, statistic: Literal["mean", "maximum"]) -> Rows:
    """Return `rows` with each trend's later values reset to its training `statistic`.

    A value that exceeds the training maximum by more than the training range is unchanged.
    """
    numbers = dict(rows.numbers)
    for column in results.forecast.trends if results.forecast else ():
        if column in numbers and (bounds := results.data.columns[column].distribution):
            lead = numbers[column] - bounds.maximum
            is_near = (lead > 0) & (lead <= bounds.maximum - bounds.minimum)
            numbers[column] = np.where(is_near, getattr(bounds, statistic), numbers[column])
    return replace(rows, numbers=numbers)
