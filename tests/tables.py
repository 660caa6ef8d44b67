"""Seeded test tables and a recursive comparison of results."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
REFERENCE_DIRECTORY = Path(__file__).parent / "reference"


def make_random_table(seed, row_count=200, numeric_count=3, level_count=0):
    """Return a correctly specified linear model: y on x0, x1, ... and, if `level_count` > 0, on a category g."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, numeric_count)) + 0.4 * rng.normal(size=(row_count, 1))
    table = pd.DataFrame(x * 2 + 5, columns=[f"x{i}" for i in range(numeric_count)])
    y = 3 + x @ rng.uniform(0.5, 1.5, numeric_count) + rng.normal(size=row_count)
    if level_count:
        codes = rng.permutation(row_count) % level_count
        table["g"] = [f"level {code}" for code in codes]
        y += codes * 0.5
    return table.assign(y=y)


def get_coefficient_field(results, name):
    """Return the attribute `name` of every OLS coefficient in `results` as an array."""
    return np.array([getattr(term, name) for term in results.ols.coefficients.values()])


def find_differences(actual, expected, tolerance=1e-9, path=""):
    """List the paths at which `actual` differs from `expected`, with relative `tolerance` for floats.

    Provenance, settings, timings and solver rounding diagnostics are ignored.
    """
    if isinstance(expected, dict):
        ignored_keys = {"provenance", "settings", "seconds", "digits", "std_errors_off", "gradient_norm"}
        ignored_keys |= {"iterations", "passes", "predicted_digits"}
        if actual.keys() != expected.keys():
            return [f"{path}: keys differ"]
        return [
            difference
            for key in expected.keys() - ignored_keys
            for difference in find_differences(actual[key], expected[key], tolerance, f"{path}/{key}")
        ]
    if isinstance(expected, list) and len(actual) == len(expected):
        return [
            difference
            for index, pair in enumerate(zip(actual, expected, strict=True))
            for difference in find_differences(*pair, tolerance, f"{path}/{index}")
        ]
    are_floats = isinstance(expected, float) and isinstance(actual, float)
    if are_floats and math.isclose(actual, expected, rel_tol=tolerance, abs_tol=1e-11):
        return []
    return [] if actual == expected else [f"{path}: {actual!r} is not {expected!r}"]


def make_design_table(seed, row_count):
    """Return a random table with missing x1 values, weights w, clusters firm and unsorted, tied times day."""
    rng = np.random.default_rng(seed)
    table = make_random_table(seed, row_count, level_count=3).assign(
        w=rng.uniform(1, 4, row_count),
        firm=[f"firm {code}" for code in rng.integers(0, 60, row_count)],
        day=rng.integers(0, row_count // 3, row_count),
    )
    table.loc[rng.choice(row_count, row_count // 50), "x1"] = np.nan
    return table
