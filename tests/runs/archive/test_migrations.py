"""What each migration derives from an older results.json."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest

from leastwise.results.migrations import open_results

STORED = Path(__file__).with_name("stored")
FORMAT_3_COVARIANCE_KEYS = ("method", "selection_reason", "cluster_columns", "has_df_correction")


@pytest.mark.parametrize(("before", "after", "expected"), [(2.0, 3.0, 0.5), (2.0, 0.0, -1.0), (0.0, 3.0, 0.25)])
def test_format_1_observed_rise_is_defined_for_zero_errors(before, after, expected):
    stored = json.loads(max(STORED.glob("job_of_0.1.0/reports/sales/2*/results.json")).read_bytes())
    stored["changes"]["holdout_error"] |= {"before": before, "after": after}
    stored["gates"]["max_rmse_increase"]["value"] = 0.25
    assert open_results(json.dumps(stored).encode(), "run").results.gates["max_rmse_increase"].observed == expected


@pytest.mark.parametrize(
    ("unit_count", "settings", "errors", "lags", "expected"),
    [
        (20, {}, None, None, ("hc3", "independent_rows")),
        (20, {"errors": "classical"}, "classical", None, ("classical", "errors_setting")),
        (20, {"cluster": "firm"}, "cr1", None, ("cr1", "cluster_setting")),
        (20, {"unit": "firm"}, "cr1", None, ("cr1", "panel_units")),
        (20, {"cluster": ["firm", "month"]}, "cr1", None, ("cr1", "cluster_setting")),
        (20, {"time": "month"}, "cr1", 3, ("cr1_driscoll_kraay", "panel_units")),
        (20, {"time": "month", "newey_west_lags": 2, "errors": "hc1"}, "hc1", 2, ("driscoll_kraay", "lags_setting")),
        (3, {"time": "month", "unit": "firm"}, "driscoll-kraay", 6, ("driscoll_kraay", "few_units")),
        (1, {"time": "month"}, "newey-west", 3, ("newey_west", "time_order")),
    ],
)
def test_format_2_migration_recovers_covariance_record(
    make_panel, analyze_quickly, unit_count, settings, errors, lags, expected
):
    """Format 2 chose `errors`, with `lags`, under `settings`."""
    analysis = analyze_quickly(make_panel(0, unit_count, 30), formula="y ~ x", **settings | {"errors": errors})
    stored = analysis.to_dict() | {"schema_version": 2}
    stored["settings"]["errors"], stored["ols"]["robust"]["lags"] = settings.get("errors"), lags
    for key in FORMAT_3_COVARIANCE_KEYS:
        del stored["ols"]["robust"][key]
    del stored["estimator"], stored["ols"]["coefficients"]["x"]["robust_df"]
    migrated = open_results(json.dumps(stored).encode(), "run").results
    recovered = {"method": expected[0], "selection_reason": expected[1], "lags": lags}
    assert (migrated.estimator, asdict(migrated.ols.robust)) == ("ols", asdict(analysis.results.ols.robust) | recovered)
    assert migrated.ols.coefficients["x"].robust_df == analysis.results.ols.coefficients["x"].robust_df


def test_format_2_ridge_run_gains_its_estimates():
    results = open_results(next(STORED.glob("ridge_of_0.2.0/**/results.json")).read_bytes(), "run").results
    assert (results.estimator, results.capabilities) == ("ridge", frozenset())
    assert {term: row.estimate for term, row in results.ols.coefficients.items()} == results.ridge.coefficients
