"""`select_covariance`, without a fit."""

from dataclasses import replace
from pathlib import Path

import pytest

from commands import invoke_cli
from leastwise import InputError, analyze
from leastwise.covariance.estimator import CovarianceSelection
from leastwise.covariance.selection import COVARIANCE_ESTIMATORS, select_covariance, validate_errors_setting
from leastwise.sample.sampling_design import SamplingDesign
from leastwise.settings import Settings

SERIES = SamplingDesign(time="week", period_count=100)
TIED_SERIES = replace(SERIES, has_tied_times=True)
PANEL = replace(TIED_SERIES, unit="firm", clusters=("firm",))
CLUSTERS = SamplingDesign(clusters=("firm",))
TIME = {"time": "week"}


def select_blocks(reason, block_count, method="cr2"):
    """Return the fields of a selection of `block_count` time blocks."""
    return method, reason, None, False, block_count


CASES = {
    "independent rows": ({}, SamplingDesign(), ("hc3", "independent_rows")),
    "weights alone": ({}, SamplingDesign(weights="w"), ("hc3", "independent_rows")),
    "requested hc1": ({"errors": "HC1"}, SamplingDesign(), ("hc1", "errors_setting")),
    "request overrides time": (TIME | {"errors": "classical"}, SERIES, ("classical", "errors_setting")),
    "one-way clusters": ({"cluster": "firm"}, CLUSTERS, ("cr2", "cluster_setting")),
    "requested cr1": ({"cluster": "firm", "errors": "cr1"}, CLUSTERS, ("cr1", "errors_setting")),
    "clusters override time": (TIME | {"cluster": "firm"}, PANEL, ("cr2", "cluster_setting")),
    "unit without time": ({}, CLUSTERS, ("cr2", "panel_units")),
    "series": (TIME, SERIES, select_blocks("time_order", 9)),
    "short series": (TIME, replace(SERIES, period_count=8), select_blocks("time_order", 3)),
    "tied times": (TIME, TIED_SERIES, select_blocks("time_order", 9)),
    "panel": (TIME, PANEL, select_blocks("panel_units", 9)),
    "short panel": (TIME, replace(PANEL, period_count=8), select_blocks("panel_units", 4)),
    "two periods": (TIME, replace(PANEL, period_count=2), select_blocks("panel_units", 2)),
    "requested cr1 in a panel": (TIME | {"errors": "cr1"}, PANEL, ("cr1", "errors_setting")),
    "requested newey-west": (TIME | {"errors": "newey-west"}, SERIES, ("newey_west", "errors_setting", 4)),
    "newey-west in a panel": (TIME | {"errors": "newey_west"}, PANEL, ("newey_west", "errors_setting", 4)),
    "requested driscoll-kraay": (
        TIME | {"errors": "driscoll-kraay"},
        TIED_SERIES,
        ("driscoll_kraay", "errors_setting", 4),
    ),
    "requested lags": (TIME | {"newey_west_lags": 0}, SERIES, ("newey_west", "lags_setting", 0)),
    "requested lags with Stata's factor": (
        TIME | {"newey_west_lags": 7, "errors": "hc1"},
        TIED_SERIES,
        ("driscoll_kraay", "lags_setting", 7, True),
    ),
}


@pytest.mark.parametrize(("settings", "sampling_design", "expected"), CASES.values(), ids=CASES)
def test_selected_method_reason_and_lags(settings, sampling_design, expected):
    selection = select_covariance(Settings.parse(settings), sampling_design)
    assert selection == CovarianceSelection(*expected)
    assert selection.method in COVARIANCE_ESTIMATORS


@pytest.mark.parametrize(
    ("sampling_design", "expected"),
    [(SERIES, ("newey_west", "time_order", 4)), (PANEL, select_blocks("panel_units", 20))],
)
def test_held_out_losses_use_lags_or_short_blocks(sampling_design, expected):
    selection = select_covariance(Settings.parse(TIME), sampling_design, for_coefficients=False)
    assert selection == CovarianceSelection(*expected)


@pytest.mark.parametrize(
    ("settings", "sampling_design", "message"),
    [
        ({"errors": "cr1"}, SamplingDesign(), "--cluster"),
        ({"errors": "newey-west"}, SamplingDesign(), "--time"),
        ({"errors": "hc3", "cluster": "firm"}, CLUSTERS, "cr2 or cr1"),
        (TIME | {"errors": "cr2", "newey_west_lags": 2}, SERIES, "goes with"),
        (TIME | {"errors": "newey-west"}, TIED_SERIES, "--unit, or give --errors driscoll-kraay"),
    ],
)
def test_errors_without_their_design_name_the_fix(settings, sampling_design, message):
    with pytest.raises(InputError, match=message):
        select_covariance(Settings.parse(settings), sampling_design)


def test_lags_must_be_below_period_count():
    assert select_covariance(Settings.parse({"time": "week", "newey_west_lags": 99}), SERIES).lags == 99
    with pytest.raises(InputError, match="only 100 periods"):
        select_covariance(Settings.parse({"time": "week", "newey_west_lags": 100}), SERIES)


@pytest.mark.parametrize("name", ["hc9", "cr3"])
def test_errors_setting_must_name_an_estimator(name):
    with pytest.raises(InputError, match=f"'{name}'.*one of .*hc3"):
        validate_errors_setting(Settings.parse({"errors": name}))


def test_help_and_manual_name_every_estimator():
    manual = (Path(__file__).parents[2] / "docs" / "methods.md").read_text()
    for name in COVARIANCE_ESTIMATORS:
        assert f"`{name}`" in manual
        assert name.replace("_", "-") in Settings.model_fields["errors"].description


@pytest.mark.parametrize("flags", [[], ["--by", "group"]])
def test_unknown_errors_setting_is_rejected_before_reading(tmp_path, flags):
    (tmp_path / "data.csv").write_bytes(bytes(100))
    process = invoke_cli(
        "run", tmp_path / "data.csv", "--target", "y", "--errors", "hc9", "--out", tmp_path / "out", *flags
    )
    assert (process.returncode, process.stderr.startswith("Error: The setting 'errors' is 'hc9'")) == (2, True)
    with pytest.raises(InputError, match="'hc9'"):
        analyze(tmp_path / "data.csv", target="y", errors="hc9", format="json")
