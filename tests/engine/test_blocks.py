"""Results do not depend on how the rows are partitioned into blocks."""

import numpy as np
import pytest

from leastwise import MachineError, analyze
from leastwise.covariance.kernel_sums import BartlettKernelSums
from leastwise.data.sources import parts
from leastwise.diagnostics import scatter
from leastwise.engine import runner, store
from leastwise.engine.summaries import Moments, Totals, merge_all
from leastwise.sample import model_matrix, split
from tables import find_differences, make_design_table

DESIGNS = [
    {"features": "x0,x1,x2,g"},
    {"formula": "y ~ ns(x0, df=3) * g + scale(x1)", "weights": "w"},
    {"features": "x0,x1,g", "cluster": "firm"},
    {"features": "x0,x1,g", "time": "day", "weights": "w"},
    {"features": "x0,x1", "time": "day", "cluster": "firm", "no_intercept": True},
]


@pytest.mark.parametrize("settings", DESIGNS)
@pytest.mark.parametrize("permuted", [True, False])
def test_results_independent_of_blocks_threads_and_spilling(tmp_path, monkeypatch, settings, permuted):
    path = tmp_path / "study.csv"
    make_design_table(0, 900).to_csv(path, index=False)
    if not permuted:
        monkeypatch.setattr(split, "MAX_PERMUTED_ROWS", 0)
    expected = analyze(path, target="y", **settings).to_dict()
    monkeypatch.setattr(parts, "TEXT_BYTES", 2_000)
    monkeypatch.setattr(model_matrix, "get_batch_size", lambda columns: 11)
    monkeypatch.setattr(store, "MEMORY_BUDGET", 5_000)
    monkeypatch.setattr(runner, "get_thread_count", lambda: 3)
    assert find_differences(analyze(path, target="y", **settings).to_dict(), expected) == []
    assert expected["risk"]["split"]["holdout_rows"] == pytest.approx(0.3 * 900, rel=0.15)


def test_density_cells_count_every_row(monkeypatch):
    table = make_design_table(1, 900)
    table.loc[5, "y"] = 400
    points = analyze(table, formula="y ~ x0").plot_data.residuals
    monkeypatch.setattr(scatter, "MAX_POINTS", 100)
    cells = analyze(table, formula="y ~ x0").plot_data.residuals
    assert cells.counts.sum() == len(points.y) > len(cells.y)
    assert cells.y.max() == pytest.approx(points.y.max(), abs=cells.cell[1])
    assert cells.marks[0].row == 6


@pytest.mark.parametrize("seed", range(20))
def test_merged_summaries_equal_full_sample_summary(seed):
    rng = np.random.default_rng(seed)
    times, values, lags = np.sort(rng.integers(0, 25, 60)), rng.normal(size=(60, 2)), int(rng.integers(0, 6))
    blocks = np.split(np.arange(60), np.sort(rng.choice(np.arange(1, 60), rng.integers(1, 40), replace=False)))

    def merge_randomly(summarize):
        summaries = [summarize(block) for block in blocks]
        while len(summaries) > 1:  # in a random grouping
            index = rng.integers(len(summaries) - 1)
            summaries[index : index + 2] = [merge_all(summaries[index : index + 2])]
        return summaries[0]

    period = np.unique(times, return_inverse=True)[1]
    bartlett = np.maximum(0, 1 - np.abs(period[:, None] - period) / (lags + 1))
    assert merge_randomly(
        lambda rows: BartlettKernelSums.from_scores(lags, times[rows], values[rows])
    ).total == pytest.approx(values.T @ bartlett @ values)
    moments = merge_randomly(lambda rows: Moments.from_values(values[rows, 0] * 1e250))
    assert (moments.mean / 1e250, moments.sd / 1e250) == pytest.approx((values[:, 0].mean(), values[:, 0].std()))
    keys, sums = merge_randomly(lambda rows: Totals.from_values(times[rows], values[rows])).consolidate()
    assert sums == pytest.approx((keys[:, None] == times) @ values)


def test_store_reports_full_temporary_disk(tmp_path, monkeypatch):
    path = tmp_path / "study.csv"
    make_design_table(2, 900).to_csv(path, index=False)
    monkeypatch.setattr(store, "MEMORY_BUDGET", 0)
    monkeypatch.setattr(store.tempfile, "TemporaryFile", lambda: open("/dev/full", "w+b"))  # noqa: PTH123, SIM115
    with pytest.raises(MachineError, match=r"No space left.*TMPDIR"):
        analyze(path, target="y")
