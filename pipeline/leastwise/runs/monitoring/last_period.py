"""The completeness of the last period of the data."""

import math
import statistics
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from leastwise.data.blocks import CleanBlock
from leastwise.data.table import LOCAL
from leastwise.sample.model_matrix import ModelMatrix
from leastwise.sample.ordering import UsableBlock
from leastwise.sample.plan import SamplePlan
from leastwise.settings.runs import Period

EARLIER_PERIODS = 24
FIRST_MONDAY = 4  # days after 1970-01-01
MONTHS = {"month": 1, "quarter": 3, "year": 12}


@dataclass(frozen=True)
class LatestPeriods:
    """The row count of each of the latest periods."""

    row_counts: dict[float, int]

    def merge(self, other: Self) -> LatestPeriods:
        """Add the counts of `other`, and keep the latest periods."""
        row_counts = Counter(self.row_counts) + Counter(other.row_counts)
        return LatestPeriods(dict(sorted(row_counts.items())[-EARLIER_PERIODS - 1 :]))


def measure_last_period(model_matrix: ModelMatrix, time: str, period: Period | None) -> float:
    """Return the row count of the last `period` of the column `time`, over the median of up to 24 before it."""
    sample, key = model_matrix.sample, LOCAL + time if period else time
    pairs = list(zip(sample.file_order, sample.table.select_columns([key], [], sample.runner), strict=True))
    counts = sample.runner.reduce(partial(_count_rows, sample.plan, key, period), pairs, "Counting periods")
    *earlier, last = counts.row_counts.values()
    return last / statistics.median(earlier) if earlier else math.nan


def _count_rows(
    plan: SamplePlan, key: str, period: Period | None, pair: tuple[UsableBlock, CleanBlock]
) -> LatestPeriods:
    """Count by `period` the usable rows of the first block of `pair`. The second has their times, under `key`."""
    usable, rows = pair[0].read_rows(plan), pair[1].read_rows()
    times = rows.numbers[key][np.isin(rows.row_numbers, usable.row_numbers)]
    if period in ("day", "week"):
        times = (times - FIRST_MONDAY) // (7 if period == "week" else 1)
    elif period:
        times = np.floor(times).astype("datetime64[D]").astype("datetime64[M]").astype(float) // MONTHS[period]
    periods, counts = np.unique(times, return_counts=True)
    latest = slice(-EARLIER_PERIODS - 1, None)
    return LatestPeriods(dict(zip(periods[latest].tolist(), counts[latest].tolist(), strict=True)))
