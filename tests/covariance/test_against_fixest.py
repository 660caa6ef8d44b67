"""Slopes, standard errors and p-values, against the values that reference/generate_fixest.R stored."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from leastwise import analyze
from tables import REFERENCE_DIRECTORY

EXPECTED = pd.read_csv(REFERENCE_DIRECTORY / "fixest_values.csv").groupby(["formula", "weighted", "covariance"])
COVARIANCES = {
    "classical": ("classical", {"errors": "classical"}),
    "hc1": ("hc1", {"errors": "hc1"}),
    "firm": ("cr1", {"cluster": "firm", "errors": "cr1"}),
    "industry": ("cr1", {"cluster": "industry", "errors": "cr1"}),
    "firm_year": ("cr1", {"cluster": ["firm", "year"], "errors": "cr1"}),
    "driscoll_kraay": ("driscoll_kraay", {"time": "year", "newey_west_lags": 3}),
    "newey_west": ("newey_west", {"time": "year", "newey_west_lags": 3, "errors": "newey-west"}),
}


@pytest.mark.parametrize(("formula", "weighted", "covariance"), EXPECTED.groups)
def test_inference_matches_fixest(formula, weighted, covariance):
    expected, (method, settings) = EXPECTED.get_group((formula, weighted, covariance)), COVARIANCES[covariance]
    weights = "w" if weighted else None
    ols = analyze(
        REFERENCE_DIRECTORY / "panel.csv", formula=formula, weights=weights, format="json", **settings
    ).results.ols
    actual = [
        (slope.estimate, slope.robust_std_error, slope.robust_p_value) for slope in map(ols.coefficients.get, "xz")
    ]
    assert ols.robust.method == method
    assert_allclose(actual, expected[["estimate", "std_error", "p_value"]], rtol=1e-6)
