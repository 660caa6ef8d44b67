"""Expands some rows by their frequency weights, for the quantiles that no sum can give."""

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.data.rows import Rows

MAX_EXPANDED_ROWS = 200_000


def draw_systematic_sample(weights: Floats, count: int) -> Ints:
    """Return `count` evenly spaced indices in proportion to `weights`. At their sum, each has exactly its weight."""
    return np.searchsorted(weights.cumsum(), (np.arange(count) + 0.5) / count * weights.sum())


def expand_rows(rows: Rows, column: str | None) -> Rows:
    """Return `rows` repeated by the frequencies in `column`, if any, or a systematic sample of too many copies."""
    if not column:
        return rows
    return rows[draw_systematic_sample(rows.numbers[column], min(MAX_EXPANDED_ROWS, round(rows.numbers[column].sum())))]
