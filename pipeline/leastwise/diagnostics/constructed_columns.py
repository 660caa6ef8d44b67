"""Finds the numeric columns that were computed from others, such as a square or a product stored in the file."""

import itertools
from collections.abc import Mapping

import numpy as np

from leastwise.arrays import Floats

MAX_ROWS = 300
MAX_COLUMNS = 40
MIN_ROWS = 8
MAX_RESIDUAL_RATIO = 1e-3  # of 1 - R² on the formula, to that on the formula's nearest source; it allows for rounding
FUNCTIONS = (np.log, np.sqrt, np.reciprocal)


def find_constructed_columns(columns: Mapping[str, Floats]) -> dict[str, tuple[str, ...]]:
    """Return the sources of each of `columns` that is linear in a product of two others, or a function of one.

    A square is a product. Of two columns that are functions of each other, either may be returned. Only the first
    `MAX_COLUMNS` of `columns` are compared.
    """
    names = list(columns)[:MAX_COLUMNS]
    values = [columns[name][:: -(-len(columns[name]) // MAX_ROWS)] for name in names]
    if len(names) < 2 or len(values[0]) < MIN_ROWS:
        return {}
    pairs = list(itertools.combinations_with_replacement(range(len(names)), 2))
    formulas = [values[i] * values[j] for i, j in pairs] + [function(x) for function in FUNCTIONS for x in values]
    sources = np.array(pairs + [(i, i) for i in range(len(names))] * len(FUNCTIONS))
    normalized = _normalize_rows(np.array(values))
    candidates = _normalize_rows(np.array(formulas))
    linear, curved = (1 - (other @ normalized.T) ** 2 for other in (normalized, candidates))
    # A column is linear in itself and in its copies, up to rounding error, so no formula of those can match it.
    is_match = np.maximum(curved, 1e-15) < MAX_RESIDUAL_RATIO * linear[sources].min(axis=1)
    constructed: dict[str, tuple[str, ...]] = {}
    for formula, target in zip(*np.nonzero(is_match), strict=True):
        inputs = tuple(dict.fromkeys(names[index] for index in sources[formula]))
        if not any(names[target] in constructed.get(name, ()) for name in inputs):
            constructed.setdefault(names[target], inputs)
    return constructed


def _normalize_rows(rows: Floats) -> Floats:
    """Center each of `rows` and scale it to unit length. One that is constant or undefined becomes zero."""
    centered = rows - rows.mean(axis=1, keepdims=True)
    scaled: Floats = centered / np.linalg.norm(centered, axis=1, keepdims=True)
    return np.where(np.isfinite(scaled), scaled, 0)
