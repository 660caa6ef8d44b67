"""Degenerate models pass through every stage, and report undefined statistics as undefined."""

import json
import math

import numpy as np
import pandas as pd
import pytest

from leastwise import analyze
from tables import make_random_table

RESIDUAL_CHECKS = (
    "curvature",
    "reset",
    "breusch_pagan",
    "shapiro",
    "durbin_watson",
    "outliers",
    "influence",
    "coverage",
)


def find_terms_without_std_error(results):
    return [name for name, term in results.ols.coefficients.items() if math.isnan(term.robust_std_error)]


def test_perfect_fit_skips_residual_checks():
    table = make_random_table(0, 50).assign(y=lambda t: 0.1 + t.x0 / 3 - 0.7 * t.x1 + t.x2)
    results = analyze(table, target="y").results
    assert (results.ols.perfect_fit, results.ols.r_squared, results.ols.sigma) == (True, 1, 0)
    assert {(results.checks[name].status, results.checks[name].finding) for name in RESIDUAL_CHECKS} == {
        ("not_checked", "perfect_fit")
    }
    assert not any(effect.significant for effect in results.summary.effects)
    assert results.summary.ridge != "helped"


@pytest.mark.parametrize(
    ("level", "undefined"), [("z", ["g[T.z]"]), ("a", ["Intercept", "g[T.level 0]", "g[T.level 1]"])]
)
def test_robust_std_error_is_nan_with_unit_leverage(level, undefined):
    table = make_random_table(1, 60, level_count=2)
    table.loc[7, "g"] = level
    results = analyze(table, target="y").results
    reduced = analyze(table.drop(index=7), target="y").results
    assert find_terms_without_std_error(results) == undefined
    assert results.ols.coefficients["x0"].robust_std_error == pytest.approx(
        reduced.ols.coefficients["x0"].robust_std_error
    )
    assert (results.risk.loocv_skipped_rows, results.risk.loocv_mse) == (1, pytest.approx(reduced.risk.loocv_mse))
    assert (results.checks["influence"].finding, results.checks["influence"].rows) == ("leverage_one", (8,))


def test_robust_std_error_is_nan_for_cluster_dummies():
    results = analyze(make_random_table(2, 200, level_count=20), formula="y ~ x0 + g", cluster="g").results
    assert find_terms_without_std_error(results) == [name for name in results.ols.coefficients if name != "x0"]
    assert math.isnan(results.ols.joint_tests["g"].robust_p_value)


def test_fit_with_level_only_in_holdout():
    table = make_random_table(3, 60, level_count=2)
    table.loc[np.random.RandomState(42).permutation(60)[:2], "g"] = "rare"
    results = analyze(table, target="y").results
    assert "g[T.rare]" in results.ols.coefficients
    assert 0.3 < results.risk.holdout_mse < 3
    assert {run.status for run in results.solvers} == {"converged"}


@pytest.mark.parametrize(
    ("row_count", "settings"),
    [
        (5, {"target": "y"}),
        (3, {"formula": "y ~ x0"}),
        (2, {"formula": "y ~ x0 - 1"}),
        (2, {"formula": "y ~ 1"}),
        (40, {"formula": "y ~ 1"}),
        (7, {"target": "y", "test_size": 0.9}),
        (6, {"formula": "y ~ x0", "time": "x1"}),
        (6, {"formula": "y ~ x0", "cluster": "x1", "weights": "x2"}),
        (40, {"formula": "y ~ x0 + I(x1 * 0 + 1) - 1"}),
        (40, {"formula": "y ~ I(x0 > 5)"}),
    ],
)
def test_small_and_degenerate_models_write_valid_json(tmp_path, row_count, settings):
    analysis = analyze(make_random_table(4, row_count), **settings, format="html")
    written = json.loads(analysis.write(tmp_path)["results.json"].read_bytes(), parse_constant=pytest.fail)
    assert written["data"]["rows_used"] == row_count
    assert all(
        term["estimate"] is not None and term["std_error"] > 0 for term in written["ols"]["coefficients"].values()
    )


def test_column_named_intercept_has_separate_coefficient():
    table = make_random_table(5, 40, 1)
    results = analyze(table.rename(columns={"x0": "Intercept"}), target="y").results
    assert results.ols.coefficients["`Intercept`"] == analyze(table, target="y").results.ols.coefficients["x0"]


def test_single_level_category_is_aliased():
    table = pd.DataFrame({"g": ["a"] * 9 + ["b"], "x": [*range(9), None], "y": [1, 3, 2, 5, 4, 7, 9, 8, 12, 3]})
    assert analyze(table, target="y", features="x,g").results.ols.aliased == ("g",)
