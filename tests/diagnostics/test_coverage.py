"""The coverage check, overall and by fifth of the prediction."""

import numpy as np
import pandas as pd
import pytest

import leastwise


def analyze(table, formula="y ~ x", **settings):
    return leastwise.analyze(table, formula=formula, search=False, **{"format": "json"} | settings)


@pytest.fixture(scope="module")
def funnel():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 2000)
    return pd.DataFrame({"x": x, "y": 5 * x - 20 + x * rng.normal(size=len(x))})


@pytest.mark.parametrize("intervals", ["calibrated", "classical"])
def test_fifths_match_separate_run_on_training_rows(funnel, intervals):
    analysis = analyze(funnel, intervals=intervals)
    is_holdout = (analysis.rows().fold == "holdout").to_numpy()
    scored = analyze(funnel[~is_holdout], intervals=intervals).predict(funnel[is_holdout])
    is_covered = scored.y.between(scored.pi_low, scored.pi_high)
    expected = is_covered.groupby(pd.qcut(scored.prediction, 5, labels=False)).sum()
    tolerance = 0 if intervals == "classical" else 2  # The separate run calibrates on other folds.
    risk = analysis.results.risk
    assert [fifth.covered for fifth in risk.coverage_by_fifth] == pytest.approx(expected.tolist(), abs=tolerance)
    assert risk.interval_coverage == sum(fifth.covered for fifth in risk.coverage_by_fifth) / is_holdout.sum()


@pytest.mark.parametrize(
    ("intervals", "finding", "sentence"),
    [("classical", "uneven", "In the highest fifth"), ("calibrated", "covers", "calibrated to follow it")],
)
def test_finding_and_wording_follow_method(funnel, intervals, finding, sentence, tmp_path):
    analysis = analyze(funnel, intervals=intervals, format="html")
    html = " ".join(analysis.write(tmp_path)["report.html"].read_text().split())
    assert analysis.results.checks["coverage"].finding == finding
    assert sentence in html and "Coverage by fifth of the prediction." in html
    assert ("These are classical" in html) == (intervals == "classical")


def test_held_out_rows_do_not_calibrate_their_check(funnel):
    is_holdout = (analyze(funnel).rows().fold == "holdout").to_numpy()
    noisier = funnel.assign(y=funnel.y + is_holdout * np.random.default_rng(1).normal(0, 6, len(funnel)))
    check = analyze(noisier).results.checks["coverage"]
    assert (check.status, check.finding) == ("problem", "too_narrow")


def test_equal_predictions_in_sorted_file_raise_no_finding():
    rng = np.random.default_rng(2)
    groups = rng.choice(["a", "b"], 3000, p=[0.95, 0.05])
    table = pd.DataFrame({"g": groups, "y": (groups == "b") + rng.normal(size=3000)}).sort_values("y")
    assert analyze(table, "y ~ g").results.checks["coverage"].finding == "covers"
