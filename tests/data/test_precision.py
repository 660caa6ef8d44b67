"""Numbers that were stored as float32, from every kind of source."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from leastwise.data.cells.precision import count_precision, restore_decimals

DOSES = [0.05, 0.1, 0.2, 0.4, 12345.67, 9.5e-4]
WRITERS = {
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "a.feather": lambda frame, path: frame.to_feather(path),
    "a.dta": lambda frame, path: frame.to_stata(path, write_index=False),
    "shortest.csv": lambda frame, path: frame.to_csv(path, index=False),
    "widened.csv": lambda frame, path: frame.astype(float).to_csv(path, index=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_decimals_are_restored(read, small_blocks, tmp_path, name):
    WRITERS[name](pd.DataFrame({"dose": DOSES * 50, "n": range(300)}, dtype=np.float32), tmp_path / name)
    assert read(source=tmp_path / name).numbers("dose") == DOSES * 50


def test_short_decimals_survive_float32():
    rng = np.random.default_rng(0)
    decimals = np.array(
        [
            float(f"{m}e{e}")
            for m, e in zip(rng.integers(-999_999, 999_999, 5000), rng.integers(-15, 0, 5000), strict=True)
        ]
    )
    assert (restore_decimals(decimals.astype(np.float32).astype(float)) == decimals).all()


@pytest.mark.parametrize(
    "values", [np.random.default_rng(0).normal(size=99), np.arange(99) / 1024 + 100, np.arange(99) / 10]
)
def test_other_numbers_are_not_single_precision(values):
    assert not count_precision(values).is_single


def test_levels_are_decimals_unless_a_stored_run_widened_them(read):
    frame = pd.DataFrame({"dose": np.float32([0.1, 0.2])})
    assert read(frame).labels("dose") == ["0.1", "0.2"]
    widened = ("0.10000000149011612", "0.20000000298023224")
    like = {"dose": replace(read(frame).table.columns["dose"], labels=widened, single_precision=False)}
    assert read(frame, like=like).labels("dose") == list(widened)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("absorbed", ["", " | g"])
def test_shares_that_sum_to_one_are_aliased(analyze_quickly, tmp_path, name, absorbed):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.dirichlet([2, 3, 4], 200), columns=[*"abc"]).assign(x=rng.normal(50, 9, 200))
    frame = frame.assign(g=np.arange(200) % 4, y=3 * frame.a + frame.x + rng.normal(size=200)).astype(np.float32)
    WRITERS[name](frame, tmp_path / name)
    results = analyze_quickly(tmp_path / name, formula=f"y ~ a + b + c + x{absorbed}").results
    expected = smf.ols("y ~ a + b + x" + (" + C(g)" if absorbed else ""), frame.astype(float)).fit().params
    assert results.ols.aliased == ("c",)
    assert results.ols.coefficients["a"].estimate == pytest.approx(expected["a"], rel=1e-4)
    assert "x" not in results.model.aliases["c"]
