"""A seeded subset of benchmarks/consistency.py, on synthetic tables with several simultaneous faults."""

import numpy as np
import pandas as pd
import pytest
from calibration import make_linear_table
from consistency import find_contradictions, find_inconsistencies
from statements import Report


def make_faulty_table(seed):
    """Return a table with several faults and its settings. `seed` also selects the target type and the model."""
    rng = np.random.default_rng(seed)
    row_count = int(rng.choice([25, 60, 250]))
    table, _ = make_linear_table(rng, row_count)
    table["x3"] = rng.lognormal(size=row_count)
    table["kind"] = rng.choice(list("pqrst"), row_count, p=[0.5, 0.25, 0.15, 0.08, 0.02])
    y = table.y - 20 + rng.choice([0, 0.6]) * table.x1**2 + rng.choice([0, 1]) * rng.standard_t(2, row_count)
    targets = (y, np.exp(y / 3), 1 * (y > 0), rng.poisson(np.exp(y.clip(-9, 9) / 4)), y.clip(-2, 2).round())
    table["y"] = targets[seed % 5] if seed % 7 else rng.normal(size=row_count)
    table.loc[rng.random(row_count) < rng.choice([0, 0.2]), "x2"] = np.nan
    designs = ({}, {"focus": "g"}, {"formula": "y ~ x0 * g + x1 + kind"}, {"focus": "x0", "features": "x0,x1,x3"})
    return table, {"target": "y"} | designs[seed % 4]


@pytest.mark.parametrize("seed", range(16))
def test_report_is_consistent_and_invariant_to_presentation(seed):
    assert find_inconsistencies(*make_faulty_table(seed))[1] == []


def test_contradiction_detector_reports_injected_contradiction(analyze_quickly):
    analysis = analyze_quickly(make_faulty_table(7)[0], target="y")
    object.__setattr__(analysis.results.summary.predict, "answer", "yes")
    assert "Predict: Yes, with a held-out error no better than the mean's" in find_contradictions(
        Report.from_analysis(analysis)
    )


def test_partial_residual_caption_matches_curvature_check(analyze_quickly):
    table, _ = make_linear_table(np.random.default_rng(0), 300)
    text = Report.from_analysis(analyze_quickly(table.assign(y=table.y + table.x1**2), target="y")).text
    captions = [part[:2] for part in text.split("Partial residuals of ")[1:] if "Here they bend" in part[:140]]
    assert captions == ["x1"]


def test_binary_target_skips_normal_error_checks(analyze_quickly):
    table, _ = make_linear_table(np.random.default_rng(0), 300)
    checks = analyze_quickly(table.assign(y=1 * (table.y > 24)), target="y").results.checks
    assert {checks[name].finding for name in ("shapiro", "breusch_pagan", "outliers", "coverage")} == {"two_values"}
    assert checks["bounds"].finding == "outside"


def test_large_uncertain_overfitting_is_not_ok(analyze_quickly):
    rng = np.random.default_rng(0)
    table, _ = make_linear_table(rng, 200)
    table = table.assign(firm=np.arange(200) // 5, x0=np.where(np.arange(200) == 9, 3e4, table.x0))
    check = analyze_quickly(table, target="y", cluster="firm").results.checks["overfitting"]
    assert check.size > 1000 and check.status != "ok"


@pytest.mark.parametrize(("identified", "finding"), [(True, "told_apart"), (False, "duplicated")])
def test_duplicates_check_uses_unused_identifier_columns(identified, finding, analyze_quickly):
    table, _ = make_linear_table(np.random.default_rng(0), 100)
    table = pd.concat([table, table[:40]]).assign(employee_id=np.arange(140) % (140 if identified else 100) + 5000)
    assert analyze_quickly(table, target="y", features="x0,x1,g").results.checks["duplicates"].finding == finding


def test_deterministic_pay_scale_passes_duplicates_check(analyze_quickly):
    rng = np.random.default_rng(0)
    grade, years = rng.integers(6, size=500), rng.integers(10, size=500)
    pay = 30_000 + 4_000 * grade + 500 * years + rng.integers(900, size=(6, 10))[grade, years]
    check = analyze_quickly(pd.DataFrame({"grade": grade, "years": years, "y": pay}), target="y").results.checks[
        "duplicates"
    ]
    assert (check.status, check.size > 0.8) == ("ok", True)


def test_lagged_target_is_not_leakage(analyze_quickly):
    random_walk = np.random.default_rng(0).normal(size=2000).cumsum() + np.arange(2000)
    table = pd.DataFrame({"t": np.arange(2000), "y": random_walk, "x": np.random.default_rng(1).normal(size=2000)})
    assert analyze_quickly(table, formula="y ~ lag(y) + x", time="t").results.checks["leakage"].status == "ok"


def test_omitted_numeric_predictor_is_not_grouping_column(analyze_quickly):
    rng = np.random.default_rng(0)
    table, _ = make_linear_table(rng, 1000)
    age = rng.integers(20, 60, 1000)
    results = analyze_quickly(table.assign(age=age, y=table.y + age / 10), target="y", features="x0,x1,x2,g").results
    assert results.checks["groups"].status == "ok"
