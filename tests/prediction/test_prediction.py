"""Scoring new rows, from the command line and from Python."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import leastwise
from leastwise import InputError, analyze
from tables import DATA_DIRECTORY, make_random_table


def run_cli(*arguments):
    return subprocess.run([sys.executable, "-m", "leastwise", *map(str, arguments)], capture_output=True, text=True)


def test_predict_command_scores_with_stored_run(tmp_path):
    analyze(DATA_DIRECTORY / "study_hours.csv", target="score", format="json").write(tmp_path / "run")
    new = tmp_path / "new.csv"
    new.write_text("Pupil;HOURS\n=Ann;10\nBo;?\nCy;12,0\nDi;15\nEd;40\n")
    assert run_cli("predict", tmp_path / "run", new, "--out", tmp_path / "out.csv").returncode == 0
    scored = pd.read_csv(tmp_path / "out.csv")
    assert scored.Pupil.tolist() == ["'=Ann", "Bo", "Cy", "Di", "Ed"]
    assert scored.prediction[[0, 2, 3]].tolist() == pytest.approx([69.544, 75.625, 84.745], abs=5e-4)
    assert (np.isnan(scored.prediction[1]), scored.reason[1]) == (True, "missing: hours")
    assert scored.extrapolation.dropna().tolist() == [False, False, False, True]

    rejected = run_cli("predict", tmp_path / "run", new, "--out", new)
    assert (rejected.returncode, new.read_text()[:5]) == (2, "Pupil")


def test_predict_returns_value_or_reason_for_every_row():
    analysis = analyze(
        make_random_table(0, 100, 1, level_count=2).assign(x0=lambda t: t.x0.abs()), formula="y ~ log(x0) + g"
    )
    new = pd.DataFrame(
        {"x0": [5, 5, 5, -1, np.inf], "g": ["level 1", "level 7", None, "level 0", "level 0"]}, index=list("vwxyz")
    )
    scored = analysis.predict(new)
    assert scored.reason.fillna("").to_dict() == {
        "v": "",
        "w": "unseen level: g",
        "x": "missing: g",
        "y": "undefined: log(x0)",
        "z": "infinite: x0",
    }
    assert scored.prediction.notna().tolist() == [True, False, False, False, False]
    assert analysis.predict(new[1:2]).prediction.isna().all()
    with pytest.raises(InputError, match="no column 'g'"):
        analysis.predict(new[["x0"]])


def test_stored_model_matches_in_memory_model(tmp_path):
    table = make_random_table(1, 150, level_count=3)
    analysis = analyze(table, formula="y ~ ns(x0, df=3) * g + poly(x1, 2) + scale(x2)", ridge_lambda=0.1, format="json")
    analysis.write(tmp_path)
    pd.testing.assert_frame_equal(leastwise.predict(tmp_path, table), analysis.predict(table))
    ols, ridge = (leastwise.predict(tmp_path, table, model=model) for model in ("ols", "ridge"))
    assert np.mean((ols.y - ols.prediction) ** 2) == pytest.approx(analysis.results.risk.empirical.squared)
    assert np.mean((ridge.y - ridge.prediction) ** 2) == pytest.approx(analysis.results.ridge.mse)
    assert (ridge.pi_low.isna().all(), ols.extrapolation.any()) == (True, False)


def test_unseen_combination_is_flagged_as_extrapolation():
    table = make_random_table(2, 200).assign(x1=lambda t: t.x0 + t.x1 / 10, total=lambda t: t.x0 + t.x2)
    new = pd.DataFrame({"x0": [5, 3, 5], "x1": [5.5, 8, 5.5], "x2": 5, "total": [10, 8, 11]})
    assert analyze(table, target="y").predict(new).extrapolation.tolist() == [False, True, True]


def test_logged_target_is_back_transformed():
    table = make_random_table(3, 80).assign(y=lambda t: np.exp(t.y / 4))
    scored = analyze(table, formula="log(y) ~ x0").predict(table)
    assert scored[["y_median", "y_pi_high"]].to_numpy() == pytest.approx(
        np.exp(scored[["prediction", "pi_high"]].to_numpy())
    )


def test_predict_inherits_applicable_read_settings(tmp_path):
    old, new = make_random_table(4, 30), make_random_table(5, 40)
    with pd.ExcelWriter(tmp_path / "years.xlsx") as workbook:
        old.to_excel(workbook, sheet_name="2023", index=False)
        new.to_excel(workbook, sheet_name="2024", index=False)
    old.to_excel(tmp_path / "other.xlsx", index=False)
    analysis = analyze(tmp_path / "years.xlsx", target="y", sheet="2024")
    assert [len(analysis.predict(tmp_path / name)) for name in ("years.xlsx", "other.xlsx")] == [40, 30]
