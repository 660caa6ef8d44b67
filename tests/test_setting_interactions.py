"""Combinations of data and settings that each once gave a wrong result or a traceback."""

import numpy as np
import pandas as pd
import pytest

from commands import invoke_cli, read_results
from leastwise import InputError, analyze
from tables import DATA_DIRECTORY, make_random_table

PENGUINS = DATA_DIRECTORY / "penguins.csv"


def test_exclusion_in_groups_uses_row_numbers_of_the_file(analyze_quickly, tmp_path):
    settings = {"formula": "body_mass_g ~ flipper_length_mm", "by": "species"}
    groups = analyze_quickly(PENGUINS, exclude="200: fault", **settings)
    excluded = {
        name: [entry.rows for entry in group.results.data.left_out if entry.reason == "excluded"]
        for name, group in groups.items()
    }
    assert excluded == {"Adelie": [], "Chinstrap": [], "Gentoo": [(200,)]}
    with pytest.raises(InputError, match=r"^Cannot exclude row 345"):
        analyze_quickly(PENGUINS, exclude="345: fault", **settings)
    flags = ("--target", "body_mass_g", "--by", "species", "--exclude", "200: fault", "--format", "json", "--no-search")
    draft = invoke_cli("init", PENGUINS, *flags[:2], "--exclude", "345: fault", "--out", tmp_path / "job.toml")
    assert "Cannot exclude row 345" in draft.stderr
    assert invoke_cli("run", PENGUINS, *flags, "--out", tmp_path).returncode == 0
    assert (
        sum(
            "excluded" in str(read_results(path.parent)["data"]["left_out"]) for path in tmp_path.glob("*/results.json")
        )
        == 1
    )


@pytest.mark.parametrize("settings", [{"formula": "y ~ g | firm + month"}, {"formula": "y ~ x", "versus": "g | firm"}])
def test_single_level_category_with_absorbed_effects_is_refused(analyze_quickly, make_panel, settings):
    with pytest.raises(InputError, match="'g' does not vary"):
        analyze_quickly(make_panel(0, 8, 5).assign(g="only"), test_size=0.99, **settings)


def test_duplicates_are_found_beside_an_unused_derived_column(analyze_quickly):
    table = make_random_table(0, 50)
    analysis = analyze_quickly(pd.concat([table, table]), formula="y ~ x0", derive={"large": "x1 > 5"})
    assert analysis.results.checks["duplicates"].status == "problem"


@pytest.mark.parametrize("seed", [0, 42])
def test_lambda_is_the_default_if_the_model_fits_every_training_row(analyze_quickly, make_panel, seed):
    ridge = analyze_quickly(make_panel(0, 3, 2), formula="y ~ x | firm + month", seed=seed).results.ridge
    assert ridge.chosen_by == "default"


@pytest.mark.parametrize(
    "recode",
    [
        lambda y: (3 * y).round(),
        lambda y: 100 - (3 * y).round(),
        lambda y: (3 * y + (y.index % 20 == 0)).round(),
        lambda y: pd.qcut(y, 20, labels=[*"ABCDEFGHIJKLMNOPQRST"]).astype(str),
        lambda y: np.where(y > y.median(), "pass", "fail"),
    ],
)
def test_recoded_target_is_no_group_label(analyze_quickly, recode):
    table = make_random_table(1, 700)
    check = analyze_quickly(table.assign(copy=recode(table.y)), formula="y ~ x0").results.checks.get("groups")
    assert check is None or check.subjects == ()


@pytest.mark.parametrize("group_count", [2, 20])
def test_groups_with_disjoint_targets_are_detected(analyze_quickly, group_count):
    table = make_random_table(1, 400)
    codes = np.random.default_rng(0).permutation(group_count)[table.index % group_count]
    table = table.assign(site=[f"site {code}" for code in codes], y=table.y + 100 * codes)
    assert analyze_quickly(table, formula="y ~ x0").results.checks["groups"].subjects == ("site",)


@pytest.mark.parametrize("max_retained_cells", [0, 10_000])
@pytest.mark.parametrize(
    "index", [np.arange(60)[::-1], [f"p{row}" for row in range(60)], pd.date_range("2020", periods=60)]
)
def test_rows_keep_the_index_of_the_source(analyze_quickly, monkeypatch, index, max_retained_cells):
    monkeypatch.setattr("leastwise.runs.analysis.MAX_RETAINED_CELLS", max_retained_cells)
    table = make_random_table(0, 60, level_count=2).set_axis(index)
    table.iloc[3, 0] = np.nan
    rows = analyze_quickly(table, formula="y ~ x0", time="x1", format="json").rows()
    group_rows = analyze_quickly(table, formula="y ~ x0", by="g", format="json")["level 1"].rows()
    assigned = table.assign(observed=rows.observed, in_group=group_rows.observed)
    np.testing.assert_array_equal(assigned.observed, table.y.where(table.x0.notna()))
    np.testing.assert_array_equal(assigned.in_group, assigned.observed.where(table.g == "level 1"))


def test_rows_of_a_file_align_with_its_data_frame(analyze_quickly):
    observed = analyze_quickly(PENGUINS, formula="body_mass_g ~ sex").rows().observed
    assert pd.read_csv(PENGUINS).body_mass_g[observed.index].tolist() == observed.tolist()


def test_total_without_interval_counts_as_predicted(analyze_quickly, tmp_path):
    table = make_random_table(0, 12, numeric_count=14, level_count=3)
    analyze_quickly(table, target="y", ridge_lambda=1, format="json").write(tmp_path / "run")
    table.assign(x0=table.x0.mask(table.index == 0)).to_csv(tmp_path / "new.csv", index=False)
    message = invoke_cli("predict", tmp_path / "run", tmp_path / "new.csv", "--total", "g").stderr
    assert "for 2 of 3 totals" in message
    assert "why the others have no number, and why the interval is missing for 2." in message


def test_time_column_as_category_is_no_trend(analyze_quickly, make_panel):
    table = make_panel(0, 8, 6)
    analysis = analyze_quickly(table, formula="y ~ x + C(month)", time="month", test_size=0)
    assert analysis.predict(table).prediction.notna().all()


def test_suggestion_is_plotted_for_a_model_with_an_offset():
    table = make_random_table(0, 100)
    table["y"] += 3 * (table.x0 - 5) ** 2
    analysis = analyze(table, formula="y ~ x0 + offset(x1)", format="json", sgd_max_iter=1, gd_max_iter=1)
    assert [effect.column for effect in analysis.plot_data.suggested_effects] == ["x0"]
