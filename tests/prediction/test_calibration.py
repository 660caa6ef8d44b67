"""Calibrated intervals: their coverage on fresh rows, their limits, and their confidence intervals against oracles."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import leastwise
from commands import invoke_cli
from leastwise.errors import InputError
from leastwise.prediction.error_model import PREDICTION, ErrorSample, evaluate_error_model, fit_error_model
from leastwise.prediction.intervals import INTERVAL_COLUMNS
from tables import make_design_table, make_random_table

STORED = Path(__file__).parents[1] / "runs" / "archive" / "stored"
LIMITS = list(INTERVAL_COLUMNS)


def analyze(table, formula="y ~ x", **settings):
    return leastwise.analyze(table, formula=formula, format="json", search=False, **settings)


def make_skewed_table(seed, row_count):
    """Return positive values whose right-skewed errors are proportional to their mean."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0.2, 10, row_count)
    return pd.DataFrame({"x": x, "y": 3 * x * rng.gamma(4, 1 / 4, row_count)})


def compute_coverage_by_fifth(scored):
    return scored.y.between(scored.pi_low, scored.pi_high).groupby(pd.qcut(scored.prediction, 5, labels=False)).mean()


@pytest.mark.parametrize("confidence", [0.8, 0.95])
def test_intervals_follow_spread_and_skew(confidence):
    analysis, new_rows = analyze(make_skewed_table(0, 3000), confidence=confidence), make_skewed_table(1, 20_000)
    calibrated, classical = (analysis.predict(new_rows, intervals=name) for name in ("calibrated", "classical"))
    assert compute_coverage_by_fifth(calibrated).to_numpy() == pytest.approx(confidence, abs=0.04)
    assert compute_coverage_by_fifth(classical).min() < confidence - 0.1
    tail_rates = [(calibrated.y < calibrated.pi_low).mean(), (calibrated.y > calibrated.pi_high).mean()]
    assert tail_rates == pytest.approx([(1 - confidence) / 2] * 2, rel=0.35)
    assert calibrated.pi_low.min() >= 0 > classical.pi_low.min()


def test_scale_keeps_growing_beyond_fitted_range():
    analysis, new_rows = analyze(make_skewed_table(2, 3000).query("x < 6")), make_skewed_table(3, 9000).query("x > 8")
    scored = analysis.predict(new_rows)
    assert scored.y.between(scored.pi_low, scored.pi_high).mean() > 0.92


def test_intervals_follow_missed_curve_and_contain_prediction():
    x = np.random.default_rng(4).uniform(-2, 2, 6000)
    table = pd.DataFrame({"x": x, "y": 4 * x + x**2 + np.random.default_rng(5).normal(0, 0.3, len(x))})
    analysis = analyze(table[:1000])
    calibrated, classical = (analysis.predict(table[1000:], intervals=name) for name in ("calibrated", "classical"))
    assert compute_coverage_by_fifth(calibrated).min() > 0.92
    assert calibrated.prediction.between(calibrated.pi_low, calibrated.pi_high).all()
    assert (calibrated.pi_high - calibrated.pi_low).mean() < 0.5 * (classical.pi_high - classical.pi_low).mean()


@pytest.mark.parametrize("row_count", [30, 60, 300])
def test_normal_errors_keep_coverage_and_classical_width(row_count):
    rng, coverages, width_ratios = np.random.default_rng(row_count), [], []
    for _ in range(300):
        errors, variables = rng.normal(size=row_count), {PREDICTION: rng.normal(size=row_count)}
        sample = ErrorSample(errors, np.ones(row_count), variables, np.arange(row_count) % 10)
        model = fit_error_model(sample, 0.95, row_count)
        bias, scale = evaluate_error_model(model, {PREDICTION: rng.normal(size=200)})
        coverages.append(np.mean(stats.norm.cdf(bias + model.high * scale) - stats.norm.cdf(bias + model.low * scale)))
        classical_width = 2 * stats.t.ppf(0.975, row_count) * np.sqrt(np.mean(errors**2))
        width_ratios.append((model.high - model.low) * scale.mean() / classical_width)
    assert np.mean(coverages) == pytest.approx(0.95, abs=0.007)
    assert np.mean(width_ratios) < 1.05


@pytest.mark.parametrize(
    ("formula", "factor", "expected"),
    [
        ("y ~ x", 1, (0, 1)),
        ("y ~ x", 100, (0, 100)),
        ("sqrt(y) ~ x", 100, (0, 10)),
        ("y ~ x", -7, (None, 0)),
        ("y ~ x", 30, (0, None)),  # It stays far under 100, so that is no limit.
        ("log(y) ~ x", 1, (None, 0)),
    ],
)
def test_limits_stay_within_support(formula, factor, expected):
    rng = np.random.default_rng(6)
    x = rng.uniform(-3, 3, 500)
    table = pd.DataFrame({"x": x, "y": factor / (1 + np.exp(-x - rng.normal(size=len(x))))})
    scored = analyze(table, formula).predict(pd.DataFrame({"x": np.linspace(-40, 40, 81)}))
    for actual, limit in zip((scored.pi_low.min(), scored.pi_high.max()), expected, strict=True):
        assert actual == limit if limit is not None else abs(actual) > max(abs(factor) * 4, 5)
    assert (scored.pi_low < scored.pi_high).all()


def test_limits_of_rating_stay_within_its_scale():
    rng = np.random.default_rng(7)
    x = rng.normal(size=400)
    rows = analyze(pd.DataFrame({"x": x, "y": np.clip(np.round(3 + x + rng.normal(size=400)), 1, 5)})).rows()
    assert (rows.pi_low.min(), rows.pi_high.max()) == (1, 5)


@pytest.mark.parametrize("exponent", [0, -0.5], ids=["uninformative", "precision"])
def test_coverage_holds_at_low_and_high_weights(exponent):
    rng = np.random.default_rng(8)
    x, weights = rng.normal(size=12_000), rng.lognormal(size=12_000)
    table = pd.DataFrame({"x": x, "w": weights, "y": x + rng.normal(size=len(x)) * weights**exponent})
    scored = analyze(table[:2000], weights="w").predict(table[2000:])
    by_weight = scored.y.between(scored.pi_low, scored.pi_high).groupby(pd.qcut(weights[2000:], 3, labels=False))
    assert by_weight.mean().to_numpy() == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize(
    ("settings", "covariance"),
    [({}, {"cov_type": "HC3"}), ({"cluster": "firm", "errors": "cr1"}, {"cov_type": "cluster", "use_t": True})],
    ids=["hc3", "cr1"],
)
def test_confidence_limits_use_reported_covariance(settings, covariance):
    table, formula = make_design_table(9, 300).dropna(), "y ~ x0 + x1 + g"
    options = {"cov_kwds": {"groups": table.firm.factorize()[0]}} if settings else {}
    fit = smf.wls(formula, table, weights=table.w).fit(**{"use_t": True} | covariance, **options)
    scored = analyze(table, formula, weights="w", **settings).predict(table)
    np.testing.assert_allclose(scored[["ci_low", "ci_high"]], fit.t_test(fit.model.exog).conf_int(), rtol=1e-8)


@pytest.mark.parametrize("formula", ["y ~ x + firm", "y ~ x | firm"])
def test_confidence_limits_have_variance_of_level_nested_in_clusters(formula, make_panel):
    table = make_panel(10, 25, 12, unit_sd=1.0)
    at_means = table.groupby("firm", as_index=False).x.mean()
    analysis = analyze(table, formula, cluster="firm")
    scored = analysis.predict(at_means)
    std_errors = (scored.ci_high - scored.prediction) / stats.t.ppf(0.975, analysis.results.ols.robust.df)
    assert std_errors.to_numpy() == pytest.approx(12**-0.5, rel=0.15)


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("log(y) ~ x0 + g + offset(0.01 * x1)", {"weights": "w"}),
        ("y ~ x0 + x1", {"cluster": "firm"}),
        ("y ~ g", {"weights": "w"}),
        ("y ~ 1", {}),
        ("y ~ x0 + x1 | g", {"time": "day"}),
        ("y ~ x0 | firm + day", {"weights": "w"}),
        ("y ~ x0 | day + firm + g", {"intervals": "classical"}),
    ],
    ids=str,
)
def test_stored_run_predicts_limits_of_row_table(formula, settings, tmp_path):
    table = make_design_table(11, 900).dropna().assign(y=lambda t: np.exp(t.y / 3), day=lambda t: t.day // 4)
    analysis = analyze(table, formula, **settings)
    analysis.write(tmp_path)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # The verdict does not matter here.
        scored = leastwise.predict(tmp_path, table)
    np.testing.assert_allclose(scored[LIMITS], analysis.rows()[LIMITS], rtol=1e-7, atol=1e-9)


def test_predict_follows_run_unless_intervals_are_given(tmp_path):
    table = make_skewed_table(12, 200)
    table.to_csv(tmp_path / "new.csv", index=False)
    calibrated = analyze(table).predict(table)
    analyze(table, intervals="classical").write(tmp_path / "run")
    classical = smf.ols("y ~ x", table).fit().get_prediction(table).summary_frame().obs_ci_lower
    for flags, expected in (([], classical), (["--intervals", "calibrated"], calibrated.pi_low)):
        invoke_cli("predict", tmp_path / "run", tmp_path / "new.csv", "--out", tmp_path / "out.csv", *flags)
        np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv").pi_low, expected, rtol=1e-9)


@pytest.mark.filterwarnings("ignore:This run")
@pytest.mark.parametrize("name", ["v1", "v2", "absorbed_of_0.2.0"])
def test_released_formats_stay_classical(name):
    arguments = STORED / name / "run", STORED / name / "data.csv"
    scored = leastwise.predict(*arguments)
    pd.testing.assert_frame_equal(scored, leastwise.predict(*arguments, intervals="classical"))
    np.testing.assert_allclose(scored.pi_high - scored.prediction, scored.prediction - scored.pi_low)
    with pytest.raises(InputError, match="predates calibrated intervals"):
        leastwise.predict(*arguments, intervals="calibrated")


@pytest.mark.parametrize("row_count", [3, 4, 8, 21])
@pytest.mark.parametrize("settings", [{}, {"time": "day"}, {"cluster": "pair"}], ids=str)
def test_few_rows_get_finite_prediction_limits(row_count, settings):
    table = make_random_table(13, row_count, 1).assign(day=np.arange(row_count), pair=np.arange(row_count) // 2)
    rows = analyze(table, "y ~ x0", **settings).rows()
    assert ((rows.pi_low < rows.fitted) & (rows.fitted < rows.pi_high) & np.isfinite(rows.pi_high)).all()


def test_intervals_widen_for_drifting_errors():
    rng, days = np.random.default_rng(14), np.arange(400)
    x = rng.normal(size=400)
    table = pd.DataFrame({"day": days, "x": x, "y": x + np.cumsum(rng.normal(0, 0.3, 400)) - days / 40})
    ordered, unordered = (analyze(table, "y ~ x", **settings).rows() for settings in ({"time": "day"}, {}))
    assert (ordered.fitted - ordered.pi_low).mean() > 1.15 * (unordered.fitted - unordered.pi_low).mean()


@pytest.mark.parametrize("has_labels", [True, False])
def test_total_interval_coverage_with_new_clusters(has_labels, make_panel, tmp_path):
    table = make_panel(15, 3300, 8, unit_sd=1.0, slope=1.0).assign(batch=lambda t: t.index // 24)
    analyze(table[:2400], cluster="firm").write(tmp_path)
    new_rows = table[2400:] if has_labels else table[2400:].drop(columns="firm")
    totals = leastwise.predict(tmp_path, new_rows, total="batch")
    actual = pd.Series(new_rows.groupby("batch").y.sum().to_numpy())
    assert actual.between(totals.pi_low, totals.pi_high).mean() == pytest.approx(0.95, abs=0.025)


@pytest.mark.filterwarnings("ignore:This run")
@pytest.mark.parametrize("autocorrelation", [0.0, 0.6])
def test_row_and_total_coverage_with_absorbed_units(autocorrelation, make_panel, tmp_path):
    table = make_panel(16, 500, 20, unit_sd=1.0, slope=1.0, autocorrelation=autocorrelation)
    analyze(table.query("month < 15"), "y ~ x | firm", time="month").write(tmp_path)
    new_rows = table.query("month >= 15")
    rows, totals = leastwise.predict(tmp_path, new_rows), leastwise.predict(tmp_path, new_rows, total="firm")
    actual = pd.Series(new_rows.groupby("firm", sort=False).y.sum().to_numpy())
    assert rows.y.between(rows.pi_low, rows.pi_high).mean() == pytest.approx(0.95, abs=0.02)
    assert actual.between(totals.pi_low, totals.pi_high).mean() == pytest.approx(0.95, abs=0.03)
