"""Formulas, weights, robust errors and predictions, against the values that reference/generate.R stored."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from leastwise import analyze
from tables import REFERENCE_DIRECTORY, get_coefficient_field

DATA_PATH = REFERENCE_DIRECTORY / "study.csv"
R_VALUES = {
    key: group.to_numpy()
    for key, group in pd.read_csv(REFERENCE_DIRECTORY / "r_values.csv").groupby(["model", "name"])["value"]
}
MODELS = sorted({model for model, _ in R_VALUES} - {"joint"})
NEW_ROWS = pd.DataFrame(
    {"x": [4, 11, 30], "z": [1, 3, 20], "g": list("abc"), "h": ["yes", "no", "yes"], "w": [1, 4, 8]}
)


def analyze_model(model, **settings):
    formula, _, weighted = model.partition(" | ")
    return analyze(DATA_PATH, formula=formula, weights="w" if weighted else None, **settings)


@pytest.mark.parametrize("model", MODELS)
def test_fit_and_predictions_match_r(model):
    analysis = analyze_model(model)
    results, ols = analysis.results, analysis.results.ols
    for name in ("estimate", "std_error", "p_value"):
        assert_allclose(get_coefficient_field(results, name), R_VALUES[model, name], rtol=1e-8)
    assert_allclose(get_coefficient_field(results, "robust_std_error"), R_VALUES[model, "hc3"], rtol=1e-8)
    summary = [ols.r_squared, ols.adj_r_squared, ols.sigma, ols.f_statistic, ols.aic, ols.bic, ols.log_likelihood]
    assert_allclose(summary, R_VALUES[model, "summary"], rtol=1e-10)
    influence = results.influence
    assert_allclose(
        [influence.max_leverage, influence.max_cooks_distance, influence.max_abs_studentized],
        R_VALUES[model, "influence"],
        rtol=1e-9,
    )
    if (model, "reset") in R_VALUES:
        assert_allclose(results.checks["reset"].statistic, R_VALUES[model, "reset"], rtol=1e-7)
    scored = analysis.predict(NEW_ROWS, intervals="classical")[["prediction", "ci_low", "ci_high", "pi_low", "pi_high"]]
    assert_allclose(scored.to_numpy().T.ravel(), R_VALUES[model, "predictions"], rtol=1e-8)


@pytest.mark.parametrize("model", MODELS[::3])
def test_cluster_and_newey_west_std_errors_match_r(model):
    assert_allclose(
        get_coefficient_field(analyze_model(model, cluster="firm", errors="cr1").results, "robust_std_error"),
        R_VALUES[model, "cluster"],
        rtol=1e-8,
    )
    assert_allclose(
        get_coefficient_field(analyze_model(model, time="t", errors="newey-west").results, "robust_std_error"),
        R_VALUES[model, "newey_west"],
        rtol=1e-8,
    )


def test_joint_tests_and_gvif_match_r():
    results = analyze_model("y ~ x + z + g | weighted").results
    joint = results.ols.joint_tests["g"]
    assert_allclose([joint.f_statistic, joint.p_value], R_VALUES["joint", "classical"], rtol=1e-9)
    assert_allclose([joint.robust_f_statistic, joint.robust_p_value], R_VALUES["joint", "robust"], rtol=1e-9)
    assert_allclose(np.array(list(results.vif.values())), R_VALUES["joint", "gvif"], rtol=1e-10)
