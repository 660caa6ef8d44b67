"""The simulated table of tests/reference/generate_designs.R, and R's values for it."""

import json
from pathlib import Path

import pandas as pd
import pytest

REFERENCE = Path(__file__).parents[1] / "reference"


@pytest.fixture
def table():
    """An unbalanced panel of 36 firms, with instruments, a survey design, a treatment and missing values."""
    return pd.read_csv(REFERENCE / "designs.csv")


@pytest.fixture(scope="session")
def r_values():
    """The results of fixest, estimatr, survey and mice, by case."""
    return json.loads((REFERENCE / "designs_values.json").read_bytes())


@pytest.fixture(scope="session")
def assert_equal_to_r(r_values):
    """A function that compares coefficient records, by term, with those of a case in `r_values`."""

    def assert_equal(coefficients, case):
        for term, expected in r_values[case].items():
            actual = {key: getattr(coefficients[term], key) for key in expected}
            assert actual == pytest.approx(expected, rel=1e-6, abs=0), term

    return assert_equal
