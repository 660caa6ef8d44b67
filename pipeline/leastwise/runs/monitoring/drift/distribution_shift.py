"""Distribution shift of the new rows, column by column. Its alarms hold until a backtest replaces them."""

import math
from collections.abc import Iterator

import numpy as np

from leastwise.results.changes import DistributionShift
from leastwise.results.results import Results
from leastwise.runs.monitoring.drift.new_rows import NewRowSums, get_shared_levels, get_shared_numbers
from leastwise.runs.monitoring.limits import TAIL_PROBABILITY
from leastwise.runs.monitoring.priors import Priors


def measure_shifts(before: Results, after: Results, new_rows: NewRowSums | None) -> tuple[DistributionShift, ...]:
    """Return the largest shift of each column between `before` and `new_rows`, as `sort_shifts` orders them."""
    return sort_shifts(_iter_shifts(before, after, new_rows)) if new_rows else ()


def sort_shifts(shifts: Iterator[DistributionShift]) -> tuple[DistributionShift, ...]:
    """Return `shifts` with the alarms first, and then by descending size."""
    return tuple(sorted(shifts, key=lambda shift: (not shift.alarm, -abs(shift.effect_size))))


def _iter_shifts(before: Results, after: Results, new_rows: NewRowSums) -> Iterator[DistributionShift]:
    numbers, categories = get_shared_numbers(before, after), get_shared_levels(before, after)
    priors = Priors(before, np.array([[new_rows.rows * new_rows.efficiency]]))
    probability = TAIL_PROBABILITY / max(1, len(numbers) + sum(map(len, categories.values())))
    mean_margin, share_margin = (
        prior.compute_margin(probability).item() for prior in (priors.mean, priors.for_shares(0))
    )
    for name, earlier in numbers.items():
        size = new_rows.numbers[name] / new_rows.rows
        yield DistributionShift(
            name, "mean", None, earlier.mean, earlier.mean + size * earlier.sd, size, abs(size) > mean_margin
        )
    for name, counts in categories.items():
        shifts = []
        for level in {**counts, **new_rows.levels[name]}:
            old, new = (
                counts.get(level, 0) / before.data.rows_used,
                min(1, new_rows.levels[name].get(level, 0) / new_rows.rows),
            )
            size = 2 * (math.asin(math.sqrt(new)) - math.asin(math.sqrt(old)))  # Cohen's h
            shifts.append(DistributionShift(name, "share", level, old, new, size, abs(size) > share_margin))
        yield max(shifts, key=lambda shift: abs(shift.effect_size))
