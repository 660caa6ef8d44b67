"""Detection of the panel unit, and panel standard errors."""

import numpy as np
import pandas as pd
import pytest

from leastwise.data.sources import parts
from leastwise.sample import panel


@pytest.fixture
def make_null_panel(make_panel):
    """A factory of panels with firm effects, independent x and y, and columns that could be mistaken for the unit."""

    def make_table(seed, firm_count=40, month_count=36, period_sd=0.0):
        rng = np.random.default_rng(seed)
        table = make_panel(rng, firm_count, month_count, unit_sd=1, period_sd=period_sd)
        sectors = [f"s{index // month_count // 4}" for index in table.index]
        decoys = pd.DataFrame({"sector": sectors, "id": table.index, "staff": rng.integers(500, size=len(table))})
        return decoys.join(table)

    return make_table


@pytest.fixture
def fit_panel(analyze_quickly):
    """A function that returns the results of `formula` on `table`, with month as the time column."""
    return lambda table, formula="y ~ x", **settings: (
        analyze_quickly(table, formula=formula, time="month", **settings).results
    )


@pytest.mark.parametrize("order", ["firm", "month", "x"])
@pytest.mark.parametrize("numbered", [False, True])
def test_unit_is_detected_among_unused_columns_in_any_row_order(
    order, numbered, monkeypatch, tmp_path, make_null_panel, fit_panel
):
    monkeypatch.setattr(parts, "TEXT_BYTES", 6000)
    monkeypatch.setattr(panel, "MAX_HISTORY_ROWS", 500)
    table = make_null_panel(0, 200, 8).sample(frac=0.9, random_state=0).sort_values(order)
    table.assign(firm=table.firm.str[1:] if numbered else table.firm).to_csv(tmp_path / "panel.csv", index=False)
    results = fit_panel(tmp_path / "panel.csv")
    assert (results.model.unit, results.ols.robust.clusters, results.ols.robust.time_blocks) == ("firm", 200, 4)


def test_unit_is_none_without_unit_column(make_null_panel, fit_panel):
    assert fit_panel(make_null_panel(1).drop(columns="firm")).model.unit is None


@pytest.mark.parametrize("dropped", [[], ["firm"]])
def test_false_positive_rate_on_null_panels(dropped, make_null_panel, fit_panel):
    rejections = [
        fit_panel(make_null_panel(seed, 30, 16).drop(columns=dropped)).summary.effects[0].significant
        for seed in range(20)
    ]
    assert sum(rejections) <= 2
