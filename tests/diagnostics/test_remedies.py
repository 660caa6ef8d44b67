"""Every next step runs as printed and reproduces the outcome that its remedy reports."""

import shlex

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from calibration import CHECK_BY_FAULT, make_ar1_errors, make_fault_case, make_linear_table
from consistency import apply_flags
from sklearn.model_selection import train_test_split

from commands import JobHarness, invoke_cli, read_results
from leastwise.diagnostics import remedy_evaluation


@pytest.fixture
def fit_table(analyze_quickly):
    """A function that returns the results for `table`, with y as the default target."""
    return lambda table, **settings: analyze_quickly(table, **{"target": "y"} | settings).results


def make_faulty_table(kind, row_count=300, seed=1):
    """Return a table of `row_count` rows with the injected fault `kind`, and its settings."""
    return make_fault_case(kind, np.random.default_rng(seed), row_count)


@pytest.mark.parametrize(
    "kind",
    [
        *("curve", "S-curve", "log of a skewed predictor", "missing interaction", "leakage", "outlier"),
        *("influential row", "logarithm of the target", "unused firm", "unused firm code", "random walk"),
    ],
)
def test_next_step_resolves_fault_with_reported_outcome(kind, fit_table):
    table, settings = make_faulty_table(kind)
    check = fit_table(table, **settings).checks[CHECK_BY_FAULT[kind]]
    remedied = fit_table(table, **apply_flags(settings, check.next_step))
    status = remedied.checks[CHECK_BY_FAULT[kind]].status if CHECK_BY_FAULT[kind] in remedied.checks else "ok"
    assert status == check.remedy.outcome.status == "ok"
    if check.remedy.kind in ("curve", "interaction", "drop"):
        assert check.remedy.outcome.holdout_rmse_after == pytest.approx(remedied.risk.holdout_mse**0.5, rel=1e-9)


def test_log_remedy_is_evaluated_in_original_units(fit_table):
    table, _ = make_linear_table(np.random.default_rng(0), 400)
    table["y"] = np.exp((table.y - 20) / 3)
    check = fit_table(table).checks["breusch_pagan"]
    training, holdout = train_test_split(table, test_size=0.3, random_state=42)
    fit = smf.ols("np.log(y) ~ x0 + x1 + x2 + g", training).fit()
    residuals = holdout.y - np.exp(fit.predict(holdout)) * np.exp(fit.resid).mean()
    assert check.next_step == "--formula 'log(y) ~ x0 + x1 + x2 + g'"
    assert check.remedy.outcome.holdout_rmse_after == pytest.approx(np.sqrt(np.mean(residuals**2)), rel=1e-9)


def test_power_law_remedy_logs_target_and_predictor(fit_table):
    rng = np.random.default_rng(0)
    body = rng.lognormal(0, 1.2, 2000)
    table = pd.DataFrame({"body": body, "y": body**0.75 * rng.lognormal(0, 0.3, 2000)})
    assert fit_table(table).checks["breusch_pagan"].next_step == "--formula 'log(y) ~ log(body)'"


def test_revision_matches_independent_refit(fit_table):
    table, _ = make_faulty_table("influential row")
    revision = fit_table(table).checks["influence"].remedy.outcome.revision
    (change,) = revision.changes
    old, new = (smf.ols("y ~ x0 + x1 + x2 + g", rows).fit(cov_type="HC3") for rows in (table, table.drop(7)))
    step = change.end - change.start
    assert change.column == "x0"
    assert (revision.before, revision.after) == pytest.approx((old.params.x0 * step, new.params.x0 * step))
    assert revision.shift == pytest.approx((new.params.x0 - old.params.x0) / min(old.bse.x0, new.bse.x0))


@pytest.mark.parametrize(
    "flags",
    [
        ["--features", "x0,x1,x2"],
        ["--formula", "y ~ x1 + log(x0 + 9) + offset(x2) + g", "--focus", "g"],
        ["--formula", "y ~ x0 + x1 | g"],
        ["--where", "g != 'a' & x0 < 2", "--errors", "hc1"],
        ["--versus", "y ~ x0", "--no-intercept"],
    ],
)
def test_next_step_runs_when_appended_to_command(flags, tmp_path):
    make_faulty_table("curve", 600)[0].to_csv(tmp_path / "data.csv", index=False)
    command = ["run", tmp_path / "data.csv", "--target", "y", "--format", "json", "--no-search"]
    command += ["--out", tmp_path / "out"]
    assert invoke_cli(*command, *flags).returncode == 0
    before = read_results(tmp_path / "out")
    process = invoke_cli(*command, *flags, *shlex.split(before["checks"]["curvature"]["next_step"]))
    assert process.returncode == 0, process.stderr
    after, expected = read_results(tmp_path / "out"), before["checks"]["curvature"]["remedy"]["outcome"]
    assert after["checks"]["curvature"]["status"] == expected["status"]
    assert after["risk"]["holdout_mse"] ** 0.5 == pytest.approx(expected["holdout_rmse_after"])


def test_next_step_keeps_job_exclusions_and_replaces_features(tmp_path):
    table, _ = make_faulty_table("outlier")
    table["y"] += 0.4 * table.x1**2
    table.loc[7, "y"] += 9
    job = JobHarness(
        tmp_path, table, 'features = ["x0", "x1", "x2", "g"]\nexclude = [{rows = [3], reason = "test run"}]'
    )
    job.run()
    job.run(
        *(
            argument
            for name in ("outliers", "curvature")
            for argument in shlex.split(job.results["checks"][name]["next_step"])
        )
    )
    assert sorted(row for group in job.results["data"]["left_out"] for row in group["rows"]) == [3, 8]
    assert job.results["checks"]["curvature"]["status"] == "ok"


def test_cluster_remedy_resets_covariance_type(fit_table):
    table, settings = make_faulty_table("unused firm")
    check = fit_table(table, **settings, errors="hc1").checks["groups"]
    assert check.next_step == "--errors= --cluster firm"
    assert fit_table(table, **apply_flags(settings | {"errors": "hc1"}, check.next_step)).ols.robust.kind == "cluster"


def test_next_step_preserves_contrast_terms(fit_table):
    table, _ = make_faulty_table("curve")
    check = fit_table(table, formula="y ~ x0 + x1 + x2 + g", contrast="x1 - x0").checks["curvature"]
    assert check.status == "problem"
    assert "ns(x1" not in (check.next_step or "")


def test_remedy_never_drops_focus_or_confounder(fit_table):
    table, _ = make_faulty_table("collinearity")
    assert set(fit_table(table, focus="x1").checks["collinearity"].remedy.columns) <= {"x0", "x3"}
    table["y"] += 3 * table.x3
    assert fit_table(table, focus="x0").checks["collinearity"].remedy is None
    assert fit_table(make_faulty_table("leakage")[0], focus="x3").checks["leakage"].remedy is None


def test_existing_trend_is_not_suggested(fit_table):
    rng = np.random.default_rng(0)
    table, noise = make_linear_table(rng, 200)
    table = table.assign(t=np.arange(200), month=np.arange(200), y=table.y - noise + make_ar1_errors(rng, 200, 0.5))
    check = fit_table(table, time="month").checks["durbin_watson"]
    assert check.remedies_tried and (check.remedy is None or check.remedy.kind != "trend")


def test_dropping_mostly_missing_predictor_reports_outcome(fit_table):
    table, _ = make_linear_table(np.random.default_rng(0), 400)
    table["extra"] = np.where(np.arange(400) % 3, np.random.default_rng(1).normal(size=400), np.nan)
    results = fit_table(table, focus="x0")
    outcome = results.checks["missing_rows"].remedy.outcome
    (change,) = outcome.revision.changes
    slope = smf.ols("y ~ x0 + x1 + x2 + g", table).fit().params.x0
    assert (outcome.rows_before, outcome.rows_after, outcome.status) == (266, 400, "ok")
    assert outcome.revision.after == pytest.approx(slope * (change.end - change.start))
    assert (results.summary.interpret.answer, results.summary.interpret.withstood) == ("yes", ("missing_rows",))


def test_nonlinear_control_affects_verdict_only_if_estimate_changes(fit_table):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 600))
    for treated, answer in ((rng.random(600) < 0.5, "yes"), (np.abs(x) + rng.normal(size=600) / 3 > 1, "no")):
        table = pd.DataFrame({"x": x, "treated": 1 * treated, "y": x**2 + noise + 2 * treated * (answer == "yes")})
        results = fit_table(table, focus="treated")
        assert (results.checks["curvature"].status, results.summary.interpret.answer) == ("problem", answer)
        assert ("curvature" in results.summary.interpret.withstood) == (answer == "yes")


def test_large_table_remedies_use_subsample_within_trial_limit(monkeypatch, fit_table):
    sizes, fit = [], remedy_evaluation.estimate_model

    def record_size(sample, *arguments):
        sizes.append(sample.row_count)
        return fit(sample, *arguments)

    monkeypatch.setattr(remedy_evaluation, "estimate_model", record_size)
    table, settings = make_faulty_table("unused firm", 60_000)
    checks = fit_table(table.assign(y=table.y + table.x1**2), **settings).checks
    assert all(checks[name].remedy.outcome.sampled for name in ("curvature", "groups"))
    assert max(sizes) < 1.1 * remedy_evaluation.ROWS[1] and len(sizes) <= remedy_evaluation.MAX_TRIALS + 2
