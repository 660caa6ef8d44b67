import json
import math
from dataclasses import replace
from unittest.mock import ANY

import numpy as np
import pandas as pd
import pytest

import leastwise
from commands import JobHarness, invoke_cli
from leastwise.runs.monitoring.drift import row_hashes
from leastwise.runs.monitoring.drift.compare import StoredRun, compare_stored
from tables import make_random_table

TABLE = make_random_table(0, 600, level_count=3)
FILES = {"grown": (0, 400), "rolled": (60, 360), "fresh": (300, 600), "shrunk": (0, 250)}


@pytest.fixture
def compare(tmp_path):
    def compare_runs(first, second, later=(), **settings):
        """Return the changes measured during the second run, and those inferred from the two run directories."""
        settings = {"target": "y", "format": "json", "search": False, **settings}
        leastwise.analyze(first, **settings).write(tmp_path / "a")
        leastwise.analyze(second, baseline=tmp_path / "a", **settings | dict(later)).write(tmp_path / "b")
        before, after = StoredRun.from_directory(tmp_path / "a"), StoredRun.from_directory(tmp_path / "b")
        without_changes = replace(after, results=replace(after.results, changes=None))
        return after.results.changes, compare_stored(before, without_changes)

    return compare_runs


def build_design(table):
    return np.column_stack([np.ones(len(table)), table[["x0", "x1", "x2"]], table.g == "level 1", table.g == "level 2"])


def get_alarms(changes):
    return {change.term for change in changes.moves if change.alarm} | {
        change.column for change in changes.shifts if change.alarm
    }


@pytest.mark.parametrize("file", ["grown", "rolled", "fresh"])
@pytest.mark.parametrize("weighted", [False, True])
def test_new_row_rmse_matches_lstsq(compare, file, weighted):
    start, end = FILES[file]
    table = TABLE.assign(w=np.linspace(1, 5, 600) if weighted else 1.0)
    later = table[start:end].sample(frac=1, random_state=0).iloc[:, ::-1]
    settings = {"weights": "w"} if weighted else {}
    changes, _ = compare(table[:300], later, **settings)
    roots, new = np.sqrt(table.w.to_numpy()), slice(300, end)
    fitted = np.linalg.lstsq(build_design(table[:300]) * roots[:300, None], (table.y * roots)[:300])[0]
    squares = ((table.y - build_design(table) @ fitted) * roots)[new] ** 2 / table.w[:300].mean()
    assert (changes.rows.new, changes.rows.dropped, changes.new_rows_scored) == (end - 300, start, end - 300)
    assert changes.new_rows_error.after == pytest.approx(math.sqrt(squares.mean()), rel=1e-9)
    assert {change.column: change.after for change in changes.shifts}["x1"] == pytest.approx(
        table.x1[new].mean(), rel=1e-9
    )


@pytest.mark.parametrize("file", ["grown", "fresh"])
def test_compare_stored_matches_compare_with_rows(compare, file):
    table = TABLE.assign(w=np.linspace(1, 5, 600))
    measured, inferred = compare(table[:300], table[slice(*FILES[file])], weights="w")
    assert inferred.new_rows_error.after == pytest.approx(measured.new_rows_error.after, rel=1e-9)
    assert inferred.moves == measured.moves
    means = [
        {change.column: change.after for change in changes.shifts if change.measure == "mean"}
        for changes in (measured, inferred)
    ]
    assert means[0] == pytest.approx({column: means[1][column] for column in means[0]}, rel=1e-9)


@pytest.mark.parametrize("file", FILES)
def test_drift_uses_std_error_of_difference(compare, file):
    """Each estimate is a weighted sum of y, so the difference's variance is known row by row."""
    rows, weights, sigmas = slice(*FILES[file]), np.zeros(600), []
    for sign, part in ((-1, slice(300)), (1, rows)):
        weights[part] += sign * np.linalg.pinv(build_design(TABLE[part]))[1]
        sigmas.append(leastwise.analyze(TABLE[part], target="y").results.ols.sigma)
    low, high = sorted(abs(weights @ TABLE.y) / np.linalg.norm(weights) / sigma for sigma in sigmas)
    measured, inferred = (
        abs(next(change.std_errors for change in changes.moves if change.term == "x0"))
        for changes in compare(TABLE[:300], TABLE[rows])
    )
    assert low * (1 - 1e-9) <= measured <= high * (1 + 1e-9)
    assert inferred <= measured * (1 + 1e-9)


def test_compare_ignores_row_order(compare):
    for changes in compare(TABLE, TABLE[::-1]):
        assert (changes.rows.new, changes.rows.dropped, changes.alarms, changes.new_rows_error) == (0, 0, 0, None)


def test_drift_detected_in_few_new_rows(compare):
    later = TABLE.copy()
    later.loc[570:, "y"] += 2 * (later.x0[570:] - 5)
    for changes in compare(TABLE[:570], later):
        assert changes.new_rows_error.alarm
        assert changes.moves[0].term == "x0"
        assert changes.moves[0].alarm


@pytest.mark.parametrize("settings", [{}, {"time": "week"}, {"cluster": "week"}])
def test_shifts_in_mean_and_levels_raise_alarms(compare, settings):
    table = TABLE.assign(week=np.arange(600) // 3) if settings else TABLE
    later = table.copy()
    later.loc[500:, "x0"] += 12
    later.loc[500:, "g"] = "level 1"
    shifts = compare(table[:500], later, **settings)[0].shifts
    assert {change.column for change in shifts if change.alarm} - {"y"} == {"x0", "g"}


@pytest.mark.parametrize("level", ["a first level", "z last level"])
def test_compare_stored_scores_new_rows_despite_an_unseen_level(compare, level):
    later = TABLE.copy()
    later.loc[[400, 500], ["g", "y"]] = level, 14.0
    later.loc[500, ["x0", "x1", "x2"]] = later.loc[400, ["x0", "x1", "x2"]]
    measured, inferred = compare(TABLE[:300], later)
    assert inferred.new_rows_scored == measured.new_rows_scored == 298
    assert inferred.new_rows_error.after == pytest.approx(measured.new_rows_error.after, rel=0.002)


def test_drift_excludes_recoded_terms(compare):
    changes, _ = compare(TABLE[:300], TABLE.replace("level 0", "z"), formula="y ~ x0 + bs(x1, df=4) + g * x2")
    assert [change.term for change in changes.moves] == ["x0"]
    assert {(change.kind, change.values) for change in changes.columns} == {
        ("new_levels", ("z",)),
        ("lost_levels", ("level 0",)),
    }


@pytest.mark.parametrize(("value", "compared"), [(0, {"Intercept", "x0", "x1"}), (1, {"x0", "x1"})])
def test_comparable_terms_with_constant_column(compare, value, compared):
    flagged = TABLE[["x0", "x1", "y"]].assign(flag=(TABLE.index % 30 == 0).astype(int))
    later = flagged[300:].assign(flag=value, y=flagged.y + 2 * flagged.x0)
    for changes in compare(flagged[:300], later, formula="y ~ x0 + x1 + flag"):
        assert {change.term for change in changes.moves} == compared
        assert "x0" in get_alarms(changes)


def test_compare_reports_unit_change(compare):
    def add_unit(unit):
        return TABLE.assign(x1=TABLE.x1.round(2).astype(str) + unit)

    for changes in compare(add_unit(" kg"), add_unit(" lb")):
        assert [(change.column, change.kind, change.values) for change in changes.columns] == [
            ("x1", "unit", ("kg", "lbs"))
        ]


def test_compare_only_rmse_with_added_terms(compare):
    changes, inferred = compare(TABLE[:300], TABLE, {"features": ["x0", "x1"]}, features=["x0"])
    assert (changes.model, changes.moves, changes.new_rows_scored) == ("other_terms", (), 300)
    assert changes.settings == ("features",)
    assert (inferred.rows.recognised, inferred.new_rows_error) == ("unknown", None)


def test_compare_skips_different_target(compare):
    for changes in compare(TABLE[:300], TABLE, {"target": "x0"}):
        assert (changes.model, changes.moves) == ("other_target", ())
        assert changes.new_rows_error is changes.holdout_error is None


def test_perfect_fit_alarms_only_on_change(compare):
    line = TABLE[["x0", "x1"]].assign(y=2 * TABLE.x0)
    assert [changes.alarms for changes in compare(line[:300], line)] == [0, 0]
    assert "x0" in get_alarms(compare(line[:300], line[300:].assign(y=2.001 * line.x0))[0])


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_compare_is_scale_invariant(compare, scale):
    table = TABLE.drop(columns="g")
    unscaled, scaled = (compare(frame[:300], frame[100:])[0] for frame in (table, table * scale))
    assert scaled.new_rows_error.after / scale == pytest.approx(unscaled.new_rows_error.after, rel=1e-9)
    assert [change.std_errors for change in scaled.moves] == pytest.approx(
        [change.std_errors for change in unscaled.moves], rel=1e-9
    )


def test_turnover_counts_duplicate_rows(compare):
    table = TABLE[["x0", "y"]].round()
    grown, _ = compare(table[:300], table)
    assert (grown.rows.recognised, grown.rows.new, grown.new_rows_scored) == ("exactly", 300, 300)
    assert compare(table[:300], table[300:])[0].rows.recognised == "unknown"


def test_row_hash_sample_size_is_bounded(compare, monkeypatch, tmp_path):
    monkeypatch.setattr(row_hashes, "MAX_STORED_HASHES", 1000)
    table = make_random_table(0, 12_000)
    changes, _ = compare(table[:10_000], table)
    assert (changes.rows.recognised, changes.rows.new, changes.rows.dropped) == ("sampled", 2000, 0)
    assert 120 < changes.new_rows_scored < 220
    assert changes.alarms == 0
    assert (tmp_path / "b" / "row_hashes.bin").stat().st_size < 9000


def test_report_and_compare_command_describe_changes(tmp_path):
    table = TABLE.rename(columns={"x0": "<x0>"})
    job = JobHarness(tmp_path, table[:300])
    job.run()
    job.write_data(pd.concat([table[:300], table[300:].assign(y=table.y + table["<x0>"] - 5)])).run(
        "--format", "html", expected_exit_code=3
    )
    page = (job.latest_directory / "report.html").read_text()
    assert "Coefficients moved: &lt;x0&gt;" in page.partition('id="changes"')[0]
    assert "On 300 rows that it has not seen" in page.partition('id="changes"')[2]

    job.data_path.unlink()
    assert "Coefficients moved: <x0>" in invoke_cli("compare", *job.run_directories).stdout
    assert json.loads(invoke_cli("compare", *job.run_directories, "--json").stdout) == job.results["changes"]
    assert "0 new and 300 gone" in invoke_cli("compare", *job.run_directories[::-1]).stdout
    assert invoke_cli("compare", job.run_directories[0], tmp_path).returncode == 2


@pytest.mark.parametrize("file", ["grown", "fresh"])
def test_compare_absorbed_effects_matches_dummies(compare, file):
    table = TABLE.assign(shop=[f"shop {row % 12}" for row in range(600)], y=TABLE.y + np.arange(600) % 12)
    table.loc[399, "shop"] = "a new one"
    later = table[slice(*FILES[file])][::-1]
    absorbed, inferred = compare(table[:300], later, formula="y ~ x0 + x1 | shop", errors="classical")
    dummies, _ = compare(table[:300], later, formula="y ~ x0 + x1 + shop", errors="classical")
    assert absorbed.new_rows_scored == dummies.new_rows_scored == absorbed.rows.new - 1
    assert vars(absorbed.new_rows_error) == pytest.approx(vars(dummies.new_rows_error) | {"least_increase": ANY})
    expected = {move.term: move.std_errors for move in dummies.moves if move.term in ("x0", "x1")}
    assert {move.term: move.std_errors for move in absorbed.moves} == pytest.approx(expected)
    assert absorbed.columns == dummies.columns != ()
    assert (inferred.new_rows_error, len(inferred.moves)) == (None, 2)


def test_compare_with_different_absorbed_effects(compare):
    changes, _ = compare(TABLE[:300], TABLE, {"formula": "y ~ x0"}, formula="y ~ x0 | g")
    assert (changes.model, changes.moves, changes.new_rows_error) == ("other_terms", (), None)


def test_new_row_rmse_includes_offset(compare):
    with_offset, _ = compare(TABLE[:300], TABLE, formula="y ~ x0 + offset(x1)")
    subtracted, _ = compare(TABLE[:300], TABLE, formula="I(y - x1) ~ x0")
    assert with_offset.new_rows_error.after == pytest.approx(subtracted.new_rows_error.after)
