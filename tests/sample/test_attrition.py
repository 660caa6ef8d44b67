"""Accounting for left-out rows, and input errors in sample selection."""

import numpy as np
import pandas as pd
import pytest

from leastwise import InputError, analyze
from tables import get_coefficient_field, make_random_table


def test_left_out_rows_are_grouped_by_reason(tmp_path):
    table = make_random_table(0, 50).assign(w=1.0, name=[f"=unit {i}" for i in range(50)])
    table.loc[[2, 3], "x0"], table.loc[[3, 4], "y"], table.loc[5, "x1"], table.loc[6, "w"] = np.nan, np.nan, np.inf, 0
    exclude = [{"rows": [10, 11], "reason": "Sensor fault"}]
    analysis = analyze(table, target="y", weights="w", exclude=exclude, label="name", format="json")
    data = analysis.results.data
    assert {(group.reason, group.subject): group.rows for group in data.left_out} == {
        ("missing", "y"): (4, 5),
        ("missing", "x0"): (3,),
        ("infinite", "x1"): (6,),
        ("zero_weight", "w"): (7,),
        ("excluded", "Sensor fault"): (10, 11),
    }
    assert (data.rows_read, data.rows_used) == (50, 43)
    expected = analyze(table.drop(index=[2, 3, 4, 5, 6, 9, 10]), target="y", weights="w").results
    assert get_coefficient_field(analysis.results, "estimate") == pytest.approx(
        get_coefficient_field(expected, "estimate")
    )
    assert analysis.results.risk.holdout_mse == pytest.approx(expected.risk.holdout_mse)
    assert all(row.label == f"=unit {row.row - 1}" for row in analysis.results.influence.rows)
    left_out_rows = pd.read_csv(analysis.write(tmp_path)["left_out_rows.csv"])
    assert left_out_rows.row.tolist() == [3, 4, 5, 6, 7, 10, 11]
    assert left_out_rows.iloc[-1][["reason", "name"]].tolist() == ["excluded: Sensor fault", "'=unit 10"]


def test_left_out_rows_file_omits_unused_columns(tmp_path):
    table = make_random_table(0, 50).assign(salary=range(50_000, 100_000, 1000), diagnosis=["flu", "gout"] * 25)
    table.loc[3, "x0"] = np.nan
    files = analyze(table, target="y", features="x0,x1", format="json").write(tmp_path)
    assert list(pd.read_csv(files["left_out_rows.csv"])) == ["row", "reason", "x0", "x1", "y"]


def test_outputs_omit_values_of_unused_columns(tmp_path):
    table = make_random_table(0, 50).assign(name=[f"secret {n}" for n in range(50)], age=[*range(49), "secret"])
    table.loc[3, "x0"] = np.nan
    (tmp_path / "pay.csv").write_text("Secret review\n\n" + table.assign(team=["secret a", "secret b"] * 25).to_csv())
    files = analyze(tmp_path / "pay.csv", target="y", format="html,json", features="x0").write(tmp_path / "out")
    assert [name for name, path in files.items() if b"secret" in path.read_bytes().lower()] == []


def test_blank_rows_are_counted_but_not_listed(tmp_path):
    (tmp_path / "gaps.csv").write_text(make_random_table(0, 50, 1).to_csv(index=False) + ",\n" * 500 + "1,\n")
    analysis = analyze(tmp_path / "gaps.csv", target="y", format="json")
    assert {group.reason: group.count for group in analysis.results.data.left_out} == {"blank": 500, "missing": 1}
    assert pd.read_csv(analysis.write(tmp_path / "out")["left_out_rows.csv"]).row.tolist() == [551]


def test_missing_rows_check_detects_selection_on_target():
    table = make_random_table(1, 400)
    at_random = analyze(table.assign(x0=table.x0.mask(table.index % 20 == 0)), target="y").results
    by_target = analyze(table.assign(x0=table.x0.mask(table.y > table.y.quantile(0.95))), target="y").results
    assert (at_random.data.left_out_differs, at_random.checks["missing_rows"].status) == ((), "ok")
    assert (by_target.data.left_out_differs[0].column, by_target.checks["missing_rows"].finding) == ("y", "differ")


def test_subsample_includes_all_rows_when_few_are_usable():
    table = make_random_table(2, 200_000, 1)
    results = analyze(table.assign(y=table.y.where(table.index % 100 == 0)), target="y").results
    assert results.data.sample_rows == results.data.rows_used == 2000


def test_feature_name_may_contain_comma():
    table = make_random_table(3, 30).rename(columns={"x1": "rain, mm"})
    assert list(analyze(table, target="y", features="rain, mm,x0").results.ols.coefficients)[1:] == ["rain, mm", "x0"]


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"y": 4.0}, {}, "'y' is constant"),
        ({"y": ["low", "high"] * 10}, {}, "'y'"),
        ({}, {"target": "yy"}, "Did you mean 'y'"),
        ({}, {"target": None}, "--target"),
        ({}, {"features": "x0,y"}, "cannot also be a predictor"),
        (
            {"x0": [1.0, 2.0, 4.0] + [None] * 17},
            {"features": "x0,x1"},
            "Too few rows.*17 rows were left out as missing in 'x0'",
        ),
        ({"w": [1.0] * 19 + [-1.0]}, {"weights": "w"}, "Row 20 has a negative weight"),
        ({"firm": "a"}, {"cluster": "firm"}, "single value"),
        ({"t": 1.0}, {"time": "t"}, "single value"),
        ({}, {"exclude": ["99: typo"]}, "Cannot exclude row 99"),
        ({}, {"exclude": ["3"]}, "reason"),
        ({}, {"tset_size": 0.2}, "Did you mean 'test_size'"),
        ({}, {"test_size": 1}, "test_size"),
    ],
)
def test_invalid_sample_raises_input_error(columns, settings, message):
    with pytest.raises(InputError, match=message):
        analyze(make_random_table(4, 20).assign(**columns), **{"target": "y"} | settings)
