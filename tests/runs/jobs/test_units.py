"""A converted unit and a column of codes, from the first report through `init` to `predict`."""

import tomllib

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from commands import invoke_cli, read_results


@pytest.fixture
def parcels(tmp_path, monkeypatch):
    """The numbers behind parcels.csv, whose weights are mostly in kg and otherwise in g."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"weight": rng.integers(100, 4000, 60) / 1000, "zone_code": rng.choice([2, 10, 31], 60)})
    table["postage"] = 4 * table.weight + table.zone_code % 3 + rng.normal(0, 0.2, 60)
    cells = [f"{1000 * weight:.0f} g" if weight < 1 else f"{weight} kg" for weight in table.weight]
    table.assign(weight=cells).to_csv("parcels.csv", index=False)
    return table


def test_page_one_names_the_treatment_and_predict_repeats_it(parcels, tmp_path):
    output = " ".join(
        invoke_cli("run", "parcels.csv", "--target", "postage", "--format", "json", "--out", "o").stdout.split()
    )
    assert "“weight” is read in kg" in output and "“zone_code” were read as codes" in output
    (tmp_path / "new.csv").write_text("weight,zone_code\n500 g,10\n750 g,2\n2 lb,31\n")
    invoke_cli("predict", "o", "new.csv", "--out", "predicted.csv")
    new_rows = pd.DataFrame({"weight": [0.5, 0.75, 0.90718474], "zone_code": [10, 2, 31]})
    expected = smf.ols("postage ~ weight + C(zone_code)", parcels).fit().predict(new_rows)
    assert pd.read_csv("predicted.csv").prediction.tolist() == pytest.approx(expected.tolist())


def test_job_pins_the_unit(parcels, tmp_path):
    invoke_cli("init", "parcels.csv", "--target", "postage", "--out", "job.toml")
    assert tomllib.loads((tmp_path / "job.toml").read_text())["columns"]["weight"]["written_unit"] == "kg"
    parcels.assign(weight=[f"{1000 * weight:.0f} g" for weight in parcels.weight]).to_csv("parcels.csv", index=False)
    invoke_cli("run", "job.toml", "--format", "json")
    results = read_results(next(tmp_path.glob("reports/*/2*")))
    expected = smf.ols("postage ~ weight + C(zone_code)", parcels).fit().params["weight"]
    assert results["ols"]["coefficients"]["weight"]["estimate"] == pytest.approx(expected)
