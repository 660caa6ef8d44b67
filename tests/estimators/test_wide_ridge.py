"""Ridge as the only estimator, on data with more columns than rows."""

import json

import jsonschema
import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, train_test_split
from sklearn.preprocessing import StandardScaler

from commands import JobHarness, invoke_cli
from leastwise import InputError, analyze, predict
from leastwise.results.schema import build_results_schema
from report.reports import extract_text, read_pdf, render_analysis
from tables import make_random_table

TABLE = make_random_table(0, 40, 90)
X = TABLE.drop(columns="y")


def fit_sklearn_ridge(rows, penalty):
    scaler = StandardScaler().fit(rows[X.columns])
    fit = Ridge(alpha=penalty * len(rows)).fit(scaler.transform(rows[X.columns]), rows.y)
    return lambda new: fit.predict(scaler.transform(new[X.columns]))


@pytest.mark.parametrize("penalty", [0.3, "cv"])
def test_wide_ridge_matches_scikit_learn(penalty):
    analysis = analyze(TABLE, target="y", ridge_lambda=penalty)
    risk, chosen = analysis.results.risk, analysis.results.ridge.ridge_lambda
    scored, (training, holdout) = analysis.predict(X), train_test_split(TABLE, test_size=0.3, random_state=42)
    assert (
        scored.prediction.tolist() == pytest.approx(fit_sklearn_ridge(TABLE, chosen)(X)) and scored.pi_low.isna().all()
    )
    assert risk.empirical.absolute == pytest.approx((TABLE.y - scored.prediction).abs().mean(), abs=1e-9)
    assert risk.holdout_mse == pytest.approx(((holdout.y - fit_sklearn_ridge(training, chosen)(holdout)) ** 2).mean())
    residuals = [
        training.y.iloc[b] - fit_sklearn_ridge(training.iloc[a], chosen)(training.iloc[b])
        for a, b in KFold(10).split(training)
    ]
    assert risk.cv_mse == pytest.approx((np.concatenate(residuals) ** 2).mean())


def test_report_explains_missing_ols_inference():
    analysis = analyze(TABLE, target="y", ridge_lambda="cv")
    files = render_analysis(analysis, format="html,pdf,xlsx,docx,svg").files
    stored = json.loads(files["results.json"])
    jsonschema.validate(stored, build_results_schema())
    assert (stored["estimator"], stored["summary"]["interpret"]["answer"]) == ("ridge", "no")
    for term, coefficient in stored["ols"]["coefficients"].items():
        assert coefficient.pop("estimate") == stored["ridge"]["coefficients"][term]
        assert set(coefficient.values()) == {None}
    assert "least squares has no single answer" in extract_text(files["report.html"].decode())
    assert "cannot tell their effects apart" in " ".join(read_pdf(files["report.pdf"]).pages[0].extract_text().split())


def test_wide_ridge_job_supports_rerun_predict_and_verify(tmp_path):
    job = JobHarness(tmp_path, TABLE[:30], 'lambda = "cv"')
    job.run()
    job.write_data(TABLE).run()
    assert job.results["changes"]["rows"]["new"] == 10
    assert predict(job.latest_directory, X).prediction.tolist() == pytest.approx(
        fit_sklearn_ridge(TABLE, job.results["ridge"]["lambda"])(X)
    )
    assert invoke_cli("verify", job.latest_directory, "--data", job.data_path).returncode == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [({}, "--lambda cv"), ({"ridge_lambda": 0}, "--lambda cv"), ({"ridge_lambda": 1, "focus": "x1"}, "--focus needs")],
)
def test_settings_that_require_ols_are_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        analyze(TABLE, target="y", **settings)
