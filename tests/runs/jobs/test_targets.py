import json
import re
import shlex
import tomllib

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from python_calamine import CalamineWorkbook
from statsmodels.stats.multitest import multipletests

import leastwise
from commands import JobHarness, invoke_cli, read_results
from leastwise.report.target_comparison import adjust_holm
from leastwise.runs.archive.manifest import write_manifest
from leastwise.runs.jobs import report_set

TARGETS = ["income", "score, final", "rate"]
TARGET_FLAGS = [flag for name in TARGETS for flag in ("--target", name)]
QUICK_FLAGS = ["--no-search", "--sgd-max-iter", "1", "--gd-max-iter", "1"]


def make_trial(row_count=120):
    """Return a trial with three targets in different units. The first 20 rows lack `rate`."""
    rng = np.random.default_rng(3)
    treated, age, *noise = rng.integers(2, size=200), rng.normal(40, 9, 200), *rng.normal(size=(3, 200))
    table = pd.DataFrame({"treated": treated, "age": age, "income": 3e4 + 3e3 * treated + 900 * age + 8e3 * noise[0]})
    table["score, final"] = 50 + 2 * treated + 0.5 * age + 5 * noise[1]
    table["rate"] = np.where(np.arange(200) < 20, np.nan, 0.2 + 0.002 * age + 0.02 * noise[2])
    return table[:row_count].round(5)


def fit_reference(table, target):
    return smf.ols(f"Q({target!r}) ~ treated + age", table).fit(cov_type="HC3", use_t=True)


def find_target_directories(run):
    return {read_results(path.parent)["settings"]["target"]: path.parent for path in run.glob("*/results.json")}


def make_job(directory, table, extra_toml="", targets=TARGETS):
    job = JobHarness(directory, table, f'features = "treated,age"\nsgd_max_iter = 1\ngd_max_iter = 1\n{extra_toml}')
    job.path.write_text(job.path.read_text().replace('target = "y"', f"target = {json.dumps(targets)}"))
    return job


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr(report_set, "MAX_CELLS_SENT", 0)


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    """A run on three targets in worker processes, beside its data.csv."""
    directory = tmp_path_factory.mktemp("targets")
    make_trial().to_csv(directory / "data.csv", index=False)
    flags = [*TARGET_FLAGS, *QUICK_FLAGS, "--focus", "treated", "--format", "tex,xlsx", "--out", directory / "run"]
    process = invoke_cli("run", directory / "data.csv", *flags)
    assert process.returncode == 0, process.stderr
    return directory / "run"


@pytest.mark.parametrize("seed", range(5))
def test_holm_matches_statsmodels_with_ties_and_missing_values(seed):
    p_values = (np.random.default_rng(seed).random(9) ** 3).round(2)
    adjusted = adjust_holm([np.nan, *p_values])
    assert np.isnan(adjusted[0])
    assert adjusted[1:] == pytest.approx(multipletests(p_values, method="holm")[1], rel=1e-14)


def test_each_target_uses_its_own_rows_and_no_other_target(run_directory):
    directories = find_target_directories(run_directory)
    assert directories.keys() == {*TARGETS}
    for target, directory in directories.items():
        results, expected = read_results(directory), fit_reference(make_trial(), target)
        estimates = {term: row["estimate"] for term, row in results["ols"]["coefficients"].items()}
        assert estimates == pytest.approx(dict(expected.params), rel=1e-9)
        assert results["data"]["rows_used"] == expected.nobs == (100 if target == "rate" else 120)


def test_tables_of_all_targets_have_holm_p_values_and_row_counts(run_directory):
    p_values = [fit_reference(make_trial(), target).pvalues["treated"] for target in TARGETS]
    expected = multipletests(p_values, method="holm")[1]
    table = pd.read_csv(run_directory / "targets.csv").set_index("term")
    assert [*table.loc["treated", "target"]] == TARGETS
    assert [*table.loc["treated", "holm_p_value"]] == pytest.approx(expected, rel=1e-8)
    assert [*table.loc["treated", "target_sd"]] == pytest.approx([*make_trial()[TARGETS].std()], rel=1e-9)
    assert table.loc[["Intercept", "age"], "holm_p_value"].isna().all()

    with CalamineWorkbook.from_path(run_directory / "report.xlsx") as workbook:
        header, *rows = workbook.get_sheet_by_name("Targets", load_merged_cells=False).to_python()
    cells = {(term, statistic): values for term, statistic, *values in rows}
    assert header[2:] == TARGETS
    assert cells["treated", "holm_p_value"] == pytest.approx(expected, rel=1e-8)
    assert cells["", "rows_used"] == [120, 120, 100]

    latex, overview = (run_directory / "coefficients.tex").read_text(), (run_directory / "index.html").read_text()
    assert "Rows used & 120 & & 120 & & 100 &" in latex
    assert f"[{expected[2]:.3f}&]" in latex
    assert f">{expected[2]:.3f}<" in overview
    assert overview.count("<circle") == 3


def test_verify_recomputes_the_run_and_one_target_and_detects_an_edited_table(run_directory, tmp_path):
    data = run_directory.parent / "data.csv"
    assert "targets.csv" in invoke_cli("verify", run_directory, "--data", data).stdout
    assert invoke_cli("verify", run_directory / "rate", "--data", data).returncode == 0
    copy = run_directory.copy(tmp_path / "run")
    (copy / "coefficients.tex").write_text((copy / "coefficients.tex").read_text().replace("& 100 &", "& 120 &"))
    write_manifest(copy)
    process = invoke_cli("verify", copy, "--data", data)
    assert (process.returncode, "coefficients.tex: entry" in process.stdout + process.stderr) == (3, True)


def test_predict_adds_columns_for_each_target(run_directory, tmp_path):
    new = make_trial(130)[120:][["treated", "age"]]
    predictions, totals = leastwise.predict(run_directory, new), leastwise.predict(run_directory, new, total="all")
    assert [*totals["target"]] == TARGETS
    for target, total in zip(TARGETS, totals["total"], strict=True):
        expected = fit_reference(make_trial(), target).predict(new)
        pd.testing.assert_series_equal(predictions[f"{target}_prediction"], expected, check_names=False)
        assert total == pytest.approx(expected.sum())
    assert [*leastwise.predict(run_directory / "rate", new)["prediction"]] == [*predictions["rate_prediction"]]
    changes = leastwise.predict(run_directory, new, scenario="age = age + 1")["income_change"]
    assert [*changes] == pytest.approx([fit_reference(make_trial(), "income").params["age"]] * 10)

    new.to_csv(tmp_path / "new.csv", index=False)
    for _ in range(2):  # The second call replaces the file of the first.
        process = invoke_cli("predict", run_directory, tmp_path / "new.csv", "--out", tmp_path / "out.csv")
        assert "Predicted rate for 10 of 10 rows" in process.stdout


def test_api_applies_a_right_side_to_each_target(analyze_quickly, tmp_path):
    table = make_trial().assign(note="x", doubled=lambda table: 2 * table.age**2)
    with pytest.warns(UserWarning, match="The target 'note' has no analysis"):
        analyses = analyze_quickly(
            table, target=["RATE", "note", "thousands"], derive={"thousands": "income / 1000"},
            formula="~ . - doubled - `score, final`", format="json",
        )  # fmt: skip
    assert ([*analyses], [*analyses.errors]) == (["rate", "thousands"], ["note"])
    assert analyses["thousands"].results.model.formula == "thousands ~ treated + age"
    assert analyses["rate"].results.model.formula == "rate ~ treated + age"
    p_values = [fit_reference(table, target).pvalues["age"] for target in ("rate", "income")]
    actual = analyses.coefficients.xs("age", level="term")["holm_p_value"]
    assert [*actual] == pytest.approx(multipletests(p_values, method="holm")[1], rel=1e-7)
    assert "thousands_prediction" in analyses.predict(table[:3])
    assert "prediction" in analyses["rate"].predict(table[:3])
    assert {"index.html", "targets.csv", "rate/results.json"} <= analyses.write(tmp_path).keys()
    assert "note has no report" in (tmp_path / "index.html").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([*TARGET_FLAGS, "--formula", "income ~ age"], "Start it with ~"),
        ([*TARGET_FLAGS, "--versus", "log(income) ~ age"], "Start it with ~"),
        ([*TARGET_FLAGS, "--by", "treated"], "give one --target in each run"),
        ([*TARGET_FLAGS, "--target", "incme"], "has no column 'incme'"),
        ([*TARGET_FLAGS, "--target", "Income"], "spellings of the same column"),
        ([*TARGET_FLAGS, "--features", "height"], "No target has a report"),
        (["--target", "income,rate"], "give --target once for each"),
    ],
)
def test_bad_target_settings_exit_2_and_name_the_fix(run_directory, tmp_path, in_process, flags, message):
    process = invoke_cli("run", run_directory.parent / "data.csv", *flags, "--format", "json", "--out", tmp_path / "o")
    assert (process.returncode, message in process.stderr) == (2, True), process.stderr


def test_repeated_target_is_a_single_report(tmp_path):
    job = make_job(tmp_path, make_trial(), targets=["income", "income"])
    job.run()
    assert job.results["settings"]["target"] == "income"
    assert "all_targets" not in job.results["settings"]
    assert "target_column" not in (job.latest_directory / "run.json").read_text()


def test_remedy_with_a_formula_runs_after_the_command(tmp_path, in_process):
    table = make_trial().assign(income=lambda table: np.exp(table.income / 1e4))
    table.to_csv(tmp_path / "data.csv", index=False)
    command = ["run", tmp_path / "data.csv", *TARGET_FLAGS, *QUICK_FLAGS, "--format", "json", "--out", tmp_path / "o"]
    invoke_cli(*command)
    (flags,) = {
        *re.findall(r'"next_step": "([^"]*log\(income\)[^"]*)"', (tmp_path / "o/income/results.json").read_text())
    }
    assert invoke_cli(*command, *shlex.split(flags)).returncode == 0
    assert read_results(tmp_path / "o")["model"]["formula"] == "log(income) ~ treated + age"


def test_job_has_a_baseline_and_gates_for_each_target(tmp_path, in_process):
    gates = "keep_data = true\n[gates]\ndefaults = false\nmax_coefficient_drift = 50\nmin_value = { income = 0 }"
    make_job(tmp_path, make_trial(), gates, targets="income").run()
    job = make_job(tmp_path, make_trial(150), gates)
    job.run()
    assert "Nothing has changed" in job.run().stdout
    assert read_results(job.latest_directory / "income")["changes"]["rows"]["new"] == 30
    assert read_results(job.latest_directory / "rate")["changes"] is None

    table = make_trial(160)
    table.loc[155, "income"] = -1
    stderr = job.write_data(table).run(expected_exit_code=3).stderr
    assert ("Target 'income': The gate min_value.income" in stderr, "Target 'rate'" in stderr) == (True, False)
    job.write_data(make_trial(180)).run()
    changes = {name: read_results(job.latest_directory / name)["changes"] for name in ("income", "rate")}
    assert changes["income"]["against"]["name"] == job.run_directories[1].name
    assert changes["rate"]["against"]["name"] == job.run_directories[2].name
    assert "Target 'rate'" in invoke_cli("compare", job.run_directories[1], job.latest_directory).stdout
    assert "The targets are income, score, final and rate." in (job.archive_directory / "index.html").read_text()
    assert invoke_cli("approve", job.run_directories[2], "--name", "Reviewer").returncode == 0
    assert invoke_cli("verify", job.latest_directory, "--recompute").returncode == 0


@pytest.mark.parametrize(
    ("flags", "expected"),
    [([], {"features": ["treated", "age", "site"]}), (["--formula", "~ ."], {"formula": "~ treated + age + site"})],
)
def test_init_pins_every_target_and_the_levels_of_all(tmp_path, in_process, flags, expected):
    table = make_trial().assign(site=["a"] * 20 + ["b", "c"] * 50)  # The rows with a rate lack the site a.
    table.to_csv(tmp_path / "data.csv", index=False)
    path = tmp_path / "job.toml"
    invoke_cli("init", tmp_path / "data.csv", *TARGET_FLAGS, *flags, *QUICK_FLAGS, "--format", "json", "--out", path)
    job = tomllib.loads(path.read_text())
    assert (expected | {"target": TARGETS}).items() <= job.items()
    assert {*TARGETS} <= job["columns"].keys()
    assert invoke_cli("run", path).returncode == 0
    directories = find_target_directories(tmp_path / "reports" / "data" / "latest")
    assert [read_results(directory)["departures"] for directory in directories.values()] == [[], [], []]


def test_query_over_files_serves_every_target_and_predicts_without_them(analyze_quickly, tmp_path):
    (tmp_path / "new").mkdir()
    make_trial().to_csv(tmp_path / "trial.csv", index=False)
    make_trial()[["treated", "age"]].to_csv(tmp_path / "new" / "trial.csv", index=False)
    query = "select treated, age, income, rate from trial"
    analyses = analyze_quickly(tmp_path / "trial.csv", query=query, target=["income", "rate"], format="json")
    predictions = analyses.predict(tmp_path / "new" / "trial.csv")
    for target in analyses:
        expected = fit_reference(make_trial(), target).predict(make_trial())
        assert [*predictions[f"{target}_prediction"]] == pytest.approx([*expected])


def test_staggered_treatment_is_compared_by_its_effect_on_the_treated(analyze_quickly, make_panel, tmp_path):
    panel = make_panel(0, 30, 8, unit_sd=1)
    exposure = (panel.month - 1 - 3 * (panel.index // 8 % 4)).clip(lower=0)  # A quarter of the firms never start.
    panel = panel.assign(treated=(exposure > 0) * 1, y=panel.y + exposure)
    settings = {"formula": "~ treated | firm + month", "time": "month", "format": "tex"}
    analyses = analyze_quickly(panel, target=["y", "x"], **settings)
    effects = [analyze_quickly(panel, target=name, **settings).results.treatment_effect for name in analyses]
    rows = analyses.coefficients.xs("treated", level="term")
    assert [*rows["estimate"]] == pytest.approx([effect.estimate for effect in effects])
    assert abs(rows["estimate"]["y"] - analyses["y"].results.ols.coefficients["treated"].estimate) > 0.3
    expected = multipletests([effect.robust_p_value for effect in effects], method="holm")[1]
    assert [*rows["holm_p_value"]] == pytest.approx(expected)
    paths = analyses.write(tmp_path)
    for name in ("index.html", "coefficients.tex"):
        assert "For y and x, the estimate of treated is the mean effect" in paths[name].read_text()


def test_weak_instrument_is_compared_by_its_anderson_rubin_test(analyze_quickly):
    table = make_trial().assign(z=np.random.default_rng(0).normal(size=120))
    analyses = analyze_quickly(table, target=["income", "rate"], formula="~ age | treated ~ z", errors="hc1")
    reduced_forms = [smf.ols(f"{name} ~ age + z", table).fit(cov_type="HC1", use_t=True) for name in analyses]
    expected = multipletests([fit.pvalues["z"] for fit in reduced_forms], method="holm")[1]
    rows = analyses.coefficients.xs("treated", level="term")
    assert [*rows["basis"]] == ["anderson_rubin"] * 2
    assert [*rows["holm_p_value"]] == pytest.approx(expected, rel=1e-6)


def test_latex_table_gives_each_targets_own_design_note(analyze_quickly, tmp_path):
    table = make_trial().assign(age=lambda table: table.age.mask(table.index % 4 == 0))
    analyses = analyze_quickly(table, target=["income", "rate"], features="treated,age", impute=2, format="tex")
    latex = analyses.write(tmp_path)["coefficients.tex"].read_text()
    for number, analysis in enumerate(analyses.values(), 1):
        own = analysis.render()[0]["coefficients.tex"].decode()
        assert f"({number}) {next(line for line in own.splitlines() if 'imputed' in line)}" in latex
