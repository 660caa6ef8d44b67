import shutil

import numpy as np
import pandas as pd
import pytest

import leastwise
from commands import JobHarness, invoke_cli, read_results, spawn_cli
from leastwise.runs.jobs import report_set
from tables import make_random_table

TABLE = make_random_table(0, 600)
RMSE_GATES = {"max_rmse_increase": 0, "max_new_rows_rmse_increase": 0}


def get_statuses(table, gates, **settings):
    verdicts = leastwise.analyze(table, target="y", gates=gates, search=False, **settings).results.gates
    return {name: gate.status for name, gate in verdicts.items()}


def scale_errors(scale, rows):
    """Return `rows` of TABLE with the errors multiplied by `scale`."""
    errors = TABLE.y - leastwise.analyze(TABLE, target="y").predict(TABLE).prediction
    return TABLE.assign(y=TABLE.y + (scale - 1) * errors)[rows]


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    directory = tmp_path_factory.mktemp("baseline")
    leastwise.analyze(TABLE[:300], target="y", format="json").write(directory)
    return directory


@pytest.mark.parametrize(
    ("gate", "loose", "tight"),
    [
        ("min_rows", 540, 541),
        ("max_left_out_share", 0.1, 0.09),
        ("max_holdout_rmse", 1.3, 0.7),
        ("min_holdout_r_squared", 0.3, 0.95),
        ("checks", ["leakage"], ["leakage", "collinearity"]),
    ],
)
def test_gate_passes_within_limit_and_fails_beyond(gate, loose, tight):
    table = TABLE.assign(x1=TABLE.x1.where(TABLE.index >= 60), twin=TABLE.x0 + 0.01 * TABLE.x0[::-1].to_numpy())
    assert get_statuses(table, {gate: loose}) == {gate: "passed"}
    assert get_statuses(table, {gate: tight}) == {gate: "failed"}


def test_unmeasurable_gate_fails_and_first_run_is_not_checked():
    gates = {"max_holdout_rmse": 9, "max_rmse_increase": 0, "max_coefficient_drift": 0}
    assert list(get_statuses(TABLE, gates, test_size=0).values()) == ["failed", "not_checked", "not_checked"]


@pytest.mark.parametrize(("scale", "status"), [(0.3, "passed"), (2, "failed")])
def test_rmse_gates_are_one_sided(baseline, scale, status):
    verdicts = get_statuses(scale_errors(scale, slice(300, 600)), RMSE_GATES, baseline=baseline)
    assert verdicts == dict.fromkeys(RMSE_GATES, status)


def test_drift_gate_fails_only_on_significant_drift(baseline):
    later, gate = TABLE[300:], "max_coefficient_drift"
    assert get_statuses(later, {gate: 0}, baseline=baseline) == {gate: "passed"}
    assert get_statuses(later, {gate: 3}, baseline=baseline) == {gate: "passed"}
    drifted = later.assign(y=later.y + 0.5 * (later.x0 - 5))
    assert get_statuses(drifted, {gate: 4}, baseline=baseline) == {gate: "failed"}
    assert get_statuses(drifted, {gate: 40}, baseline=baseline) == {gate: "passed"}


def test_drift_gate_with_untrusted_std_errors(tmp_path):
    walks = np.random.default_rng(0).normal(0.2, 1, (2, 600)).cumsum(axis=1)  # a spurious regression
    table, gate = TABLE.assign(week=np.arange(600), x1=walks[0], y=TABLE.x0 + walks[1]), "max_coefficient_drift"
    settings = {"features": ["x0", "x1"], "time": "week"}
    earlier = leastwise.analyze(table[:300], target="y", format="json", search=False, **settings)
    earlier.write(tmp_path)
    assert not earlier.results.summary.errors_trusted
    drifted = table.assign(y=table.y + 5 * table.x0)[300:]
    assert get_statuses(drifted, {gate: 10}, baseline=tmp_path, **settings) == {gate: "failed"}
    assert get_statuses(table[:310], {gate: 10}, baseline=tmp_path, **settings) == {gate: "passed"}


def test_checks_gate_rejects_unknown_check():
    with pytest.raises(leastwise.InputError, match="Did you mean 'leakage'"):
        get_statuses(TABLE, {"checks": ["leak"]})


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_failed_gate_is_archived_reported_and_exits_3(tmp_path, lang):
    gates = "[gates]\nmin_rows = 999\nmax_holdout_rmse = 1\nmax_rmse_increase = 1"
    job = JobHarness(tmp_path, TABLE, f'lang = "{lang}"\ntest_size = 0\n{gates}', format="html")
    assert "The gate max_holdout_rmse failed" in job.run(expected_exit_code=3).stderr
    page_one = (
        (job.latest_directory / "report.html").read_text().partition('id="summary"')[2].partition("</section>")[0]
    )
    assert all(text in page_one for text in ("min_rows", "999", "max_holdout_rmse"))
    assert "min_rows" in (job.archive_directory / "index.html").read_text()


def run_gates(table, gates, **settings):
    return leastwise.analyze(table, target="y", gates=gates, search=False, **settings).results.gates


@pytest.mark.parametrize(("scale", "exit_code"), [(1.8, 0), (9, 3)])
def test_user_limit_fails_only_beyond_ordinary_variation(tmp_path, scale, exit_code):
    job = JobHarness(tmp_path, TABLE[:300], "[gates]\ndefaults = false\nmax_new_rows_rmse_increase = 0.2")
    job.run()
    job.write_data(pd.concat([TABLE[:300], scale_errors(scale, slice(300, 305))])).run(expected_exit_code=exit_code)
    error, gate = job.results["changes"]["new_rows_error"], job.results["gates"]["max_new_rows_rmse_increase"]
    assert gate["observed"] == error["after"] / error["before"] - 1 > 0.2
    assert gate["is_ordinary"] == (exit_code == 0)


class TestBaseline:
    @pytest.fixture
    def job(self, tmp_path):
        """A job with one passed run, followed by a failed one."""
        job = JobHarness(tmp_path, TABLE[:200], "[gates]\nmax_new_rows_rmse_increase = 0.2\nmax_coefficient_drift = 4")
        job.run()
        job.write_data(TABLE.assign(y=TABLE.y + 3 * TABLE.x0)[200:400]).run(expected_exit_code=3)
        return job

    def test_failed_run_is_not_a_baseline(self, job):
        assert spawn_cli("run", job.path, "--title", "Another").returncode == 3
        job.write_data(TABLE[400:]).run()
        reference = job.results["changes"]["against"]
        assert (reference["name"], reference["rejected"]) == (job.run_directories[0].name, 2)

    def test_baseline_persists_across_failed_runs(self, job):
        for _ in range(11):
            job.run("--force", expected_exit_code=3)
        assert job.results["changes"]["against"]["name"] == job.run_directories[0].name

    def test_approved_run_becomes_baseline(self, job):
        assert spawn_cli("approve", job.latest_directory, "--name", "Reviewer", "--note", "New prices").returncode == 0
        assert "Reviewer approved that run" in job.run().stdout
        job.write_data(TABLE.assign(y=TABLE.y + 3 * TABLE.x0)[400:]).run()
        assert job.results["changes"]["against"]["name"] == job.run_directories[1].name

    def test_approving_earlier_run_reevaluates_latest(self, job):
        job.run("--title", "Another", expected_exit_code=3)
        assert invoke_cli("approve", job.run_directories[1], "--name", "Reviewer").returncode == 0
        job.run("--title", "Another")
        assert len(job.run_directories) == 4

    def test_missing_baseline_fails_gates(self, job):
        shutil.rmtree(job.run_directories[0])
        assert "damaged, missing" in job.run("--force", expected_exit_code=3).stderr
        assert {gate["obstacle"] for gate in job.results["gates"].values()} == {"baseline_lost"}
        assert invoke_cli("verify", job.latest_directory, "--data", job.data_path).returncode == 0


def test_baseline_is_per_group(tmp_path, monkeypatch):
    monkeypatch.setattr(report_set, "MAX_CELLS_SENT", 0)
    table = TABLE.assign(part=["a", "b"] * 300)
    job = JobHarness(tmp_path, table[:200], 'by = "part"\n[gates]\ndefaults = false\nmax_coefficient_drift = 4')
    job.run()
    job.write_data(table.assign(y=table.y + 3 * table.x0 * (table.part == "b"))[200:400]).run(expected_exit_code=3)
    job.write_data(table[400:]).run()
    reference = [read_results(job.latest_directory / group)["changes"]["against"]["name"] for group in "ab"]
    assert reference == [job.run_directories[1].name, job.run_directories[0].name]


def test_unevaluable_gate_records_obstacle(baseline):
    def get_outcome(table, gate, limit, **settings):
        (verdict,) = run_gates(table, {gate: limit}, baseline=baseline, **settings).values()
        return verdict.status, verdict.obstacle

    assert get_outcome(TABLE, "max_coefficient_drift", 4, features="x0") == ("failed", "other_terms")
    assert get_outcome(TABLE, "max_new_rows_rmse_increase", 1, features="x0") == ("failed", "not_comparable")
    assert get_outcome(TABLE, "max_rmse_increase", 1, formula="I(2 * y) ~ x0") == ("failed", "other_target")
    assert get_outcome(TABLE, "checks", ["beats_mean", "coverage"], test_size=0) == ("failed", "check_not_made")
    assert get_outcome(TABLE, "min_value", {"x1": -99}, features="x0") == ("failed", "not_in_model")
    assert get_outcome(TABLE[:300], "max_new_rows_rmse_increase", 0) == ("not_checked", "no_new_rows")


def test_min_and_max_value_gates():
    low, high = TABLE.x0.min(), TABLE.x0.max()
    assert set(get_statuses(TABLE, {"min_value": {"X0": low}, "max_value": {"x0": high}}).values()) == {"passed"}
    verdicts = run_gates(TABLE, {"min_value": {"x0": low + 0.01}, "max_value": {"x0": high - 0.01}})
    assert [(gate.status, gate.observed) for gate in verdicts.values()] == [("failed", low), ("failed", high)]


@pytest.mark.parametrize(
    ("gate", "change"),
    [
        ("max_new_levels", lambda frame: frame.assign(g=frame.g.where(frame.index % 9 > 0, "new"))),
        ("max_lost_levels", lambda frame: frame[frame.g != "level 2"]),
        ("max_changed_units", lambda frame: frame.assign(x0=frame.x0.astype(str) + " kg")),
        ("max_shifted_columns", lambda frame: frame.assign(x0=2.2 * frame.x0)),
    ],
)
def test_column_change_fails_matching_gate(tmp_path, gate, change):
    table = make_random_table(0, 400, level_count=3)
    gates = dict.fromkeys(("max_new_levels", "max_lost_levels", "max_changed_units", "max_shifted_columns"), 0)
    leastwise.analyze(table[:200], target="y", format="json", search=False).write(tmp_path)
    assert set(get_statuses(table[200:], gates, baseline=tmp_path).values()) == {"passed"}
    assert get_statuses(change(table[200:]), gates, baseline=tmp_path)[gate] == "failed"


def test_first_run_gate_uses_pinned_levels():
    pins = {"g": {"levels": ["level 0", "level 1"]}}
    assert get_statuses(make_random_table(0, level_count=3), {"max_new_levels": 0}, columns=pins) == {
        "max_new_levels": "failed"
    }


@pytest.mark.parametrize(("period", "fraction"), [(None, 1 / 2), ("day", 1 / 2), ("week", 5 / 14), ("month", 19 / 62)])
def test_incomplete_last_period_fails_gate(period, fraction):
    days = np.repeat(pd.date_range("2024-01-01", "2024-04-10"), 2)[:-1]  # two rows a day, up to a Wednesday
    gates = {"min_last_period_share": 0.8, "period": period}
    (gate,) = run_gates(TABLE[: len(days)].assign(day=days).sample(frac=1, random_state=0), gates, time="day").values()
    assert (gate.status, gate.observed) == ("failed", pytest.approx(fraction))


def test_ridge_job_fails_gates_that_need_inference(tmp_path):
    job = JobHarness(
        tmp_path, make_random_table(0, 30, 40), 'lambda = "cv"\n[gates]\nmax_coefficient_drift = 4', format="html"
    )
    job.run()
    for rows in (35, 200):
        job.write_data(make_random_table(rows, rows, 40)).run(expected_exit_code=3)
        assert job.results["gates"]["max_coefficient_drift"]["obstacle"] == "not_comparable"
        assert invoke_cli("verify", job.latest_directory, "--data", job.data_path).returncode == 0
    assert read_results(job.run_directories[1])["estimator"] == "ridge"
    assert (
        invoke_cli("compare", job.run_directories[2], job.run_directories[0]).returncode
        == invoke_cli("predict", job.run_directories[0], job.data_path).returncode
        == 0
    )
