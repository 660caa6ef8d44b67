"""The suggestion as a user meets it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split

import leastwise
import search as benchmark
from leastwise.errors import InputError
from tables import DATA_DIRECTORY, get_coefficient_field, make_random_table


def analyze(table, **settings):
    return leastwise.analyze(table, **benchmark.SEARCH_SETTINGS | settings)


def make_growth_table(rows=300, seed=0):
    """log y is linear, with a slope that depends on the group."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.normal(size=rows), "g": rng.choice(["a", "b"], rows)})
    slope = np.where(table.g == "a", 0.2, 0.7)
    return table.assign(y=np.exp(2 + slope * table.x + 0.3 * table.z + rng.normal(0, 0.15, rows)))


@pytest.fixture(scope="module")
def improved():
    return analyze(make_growth_table(), target="y", improve=True, format="html")


def test_suggestion_metrics_match_holdout(improved):
    suggestion, (training, holdout) = (
        improved.results.suggestion,
        train_test_split(make_growth_table(), test_size=0.3, random_state=42),
    )
    assert suggestion.formula == "log(y) ~ x + z + g + x:g"
    logged, plain = smf.ols("np.log(y) ~ x * g + z", training).fit(), smf.ols("y ~ x + g + z", training).fit()
    suggested, requested = (
        (holdout.y - np.exp(logged.predict(holdout)) * np.exp(logged.resid).mean()) ** 2,
        (holdout.y - plain.predict(holdout)) ** 2,
    )
    assert suggestion.holdout_rmse == pytest.approx(suggested.mean() ** 0.5)
    assert suggestion.asked_holdout_rmse == pytest.approx(requested.mean() ** 0.5)
    assert suggestion.holdout_gain_std_error == pytest.approx((requested - suggested).std(ddof=0) / len(holdout) ** 0.5)


def test_only_improve_replaces_and_labels_main_model(improved):
    plain = analyze(make_growth_table(), target="y", format="html")
    assert plain.results.model.formula == "y ~ x + z + g"
    assert improved.results.model.formula == plain.results.suggestion.formula
    pages = [bytes(item.render()[0]["report.html"]).decode() for item in (plain, improved)]
    assert ["after selection" in page for page in pages] == [False, True]
    assert 'data-kind="suggested_effect"' in pages[0]


def test_expected_value_is_smeared_and_bounded(improved, tmp_path):
    table, new = make_growth_table(), pd.DataFrame({"x": [0.5, 6, 300], "z": 0.0, "g": "b"})
    logged, plain = smf.ols("np.log(y) ~ x * g + z", table).fit(), smf.ols("y ~ x + g + z", table).fit()
    smeared = np.exp(logged.predict(new)[0]) * np.exp(logged.resid).mean()
    improved.write(tmp_path)
    scored = leastwise.predict(tmp_path, new)
    assert scored.expected.tolist() == pytest.approx([smeared, table.y.max(), plain.predict(new)[2]])
    assert scored.prediction.tolist() == pytest.approx(logged.predict(new).tolist())


def test_search_ignores_holdout_targets():
    table = make_growth_table()
    holdout = train_test_split(table, test_size=0.3, random_state=42)[1].index
    misled = table.assign(y=table.y.mask(table.index.isin(holdout), table.y * np.exp(0.3 * np.sin(3 * table.z))))
    first, second = (benchmark.run_search(item, target="y").suggestion for item in (table, misled))
    assert first.formula == second.formula
    assert first.holdout_rmse < second.holdout_rmse


def test_unconfirmed_winner_is_not_suggested():
    table = make_random_table(0, 300)
    training = table.index.isin(train_test_split(table, test_size=0.3, random_state=42)[0].index)
    results = analyze(
        table.assign(y=table.y + training * (table.x0 - 5) * (table.x1 - 5)), target="y", improve=True
    ).results
    assert (results.search.outcome, results.suggestion) == ("not_confirmed", None)
    assert results.model.formula == "y ~ x0 + x1 + x2"
    assert "x0:x1" in results.search.unconfirmed.formula


def test_suggested_formula_reproduces_fit():
    rng = np.random.default_rng(3)
    x, size = rng.uniform(0, 6, 400), rng.lognormal(0, 1, 400)
    table = pd.DataFrame({"time (s)": x, "size": size, "w": rng.uniform(1, 3, 400), "idle": rng.normal(size=400)})
    table["net y"] = 3 * np.sin(2 * x) + 2 * np.log(size) + rng.normal(0, 0.5, 400)
    adopted = analyze(table, target="net y", weights="w", focus="idle", improve=True).results
    pasted = analyze(table, formula=adopted.suggestion.formula, weights="w", search=False).results
    assert "ns(`time (s)`, df=" in pasted.model.formula
    assert {"log(size)", "idle"} <= pasted.ols.coefficients.keys()
    assert get_coefficient_field(pasted, "estimate").tolist() == get_coefficient_field(adopted, "estimate").tolist()
    assert pasted.risk.holdout_mse == pytest.approx(adopted.suggestion.holdout_rmse**2)
    assert pasted.search is None


def test_tied_predictor_gets_explicit_knots():
    rng = np.random.default_rng(0)
    x = rng.choice([0, 0, 0, 0, 0, 0, 1, 2, 4, 8], 300)
    table = pd.DataFrame({"x": x, "y": np.where(x == 2, 3, 0) + rng.normal(size=300)})
    suggestion = benchmark.run_search(table, target="y").suggestion
    assert suggestion.formula.startswith("y ~ ns(x, knots=[")
    pasted = analyze(table, formula=suggestion.formula).results
    assert pasted.risk.holdout_mse == pytest.approx(suggestion.holdout_rmse**2)


def test_spline_is_selected_despite_aliased_copy():
    table = make_random_table(0, 300).assign(copy=lambda df: 2 * df.x0, y=lambda df: df.y + 2 * np.sin(df.x0))
    assert "ns(x0, df=" in benchmark.run_search(table, target="y").suggestion.formula


def test_mae_confirmation_is_reported():
    analysis = analyze(benchmark.PROCESSES["log scale"].draw_tables(20)[0], target="y")
    suggestion = analysis.results.suggestion
    assert suggestion.formula == "log(y) ~ x0 + x1 + x2 + treated"
    assert suggestion.holdout_rmse > suggestion.asked_holdout_rmse
    assert suggestion.holdout_mae < suggestion.asked_holdout_mae
    assert f"{suggestion.holdout_rmse:.3f} and {suggestion.asked_holdout_rmse:.3f}" in " ".join(repr(analysis).split())


def test_requested_terms_are_preserved():
    table = make_growth_table().assign(y=lambda df: df.y * np.exp(df.z**2 / 4))
    suggestion = benchmark.run_search(table, formula="log(y) ~ x * g + z").suggestion
    assert suggestion.formula.startswith("log(y) ~ x + g + ns(z, df=")
    assert suggestion.formula.endswith(" + x:g")


def test_ridge_penalty_is_adopted_with_few_rows_per_column():
    table = pd.read_csv(DATA_DIRECTORY / "gas_sensors.csv")
    target = table.columns[-1]
    analysis = analyze(table, target=target, improve=True)
    suggestion, x = analysis.results.suggestion, table.drop(columns=target)
    assert suggestion.formula == suggestion.asked_formula
    z = (x - x.mean()) / x.std(ddof=0)
    ridge = Ridge(alpha=len(z) * suggestion.ridge_lambda).fit(z, table[target]).predict(z)
    inside = (table[target].min() < ridge) & (ridge < table[target].max())
    assert analysis.predict(x).expected[inside].tolist() == pytest.approx(ridge[inside])


@pytest.mark.parametrize(
    ("table", "settings", "outcome"),
    [
        (make_growth_table(), {"test_size": 0}, "no_holdout"),
        (make_growth_table(20), {}, "too_few_rows"),
        (make_growth_table(), {"no_intercept": True}, "no_intercept"),
        (make_growth_table().assign(y=lambda df: df.x + df.z), {}, "perfect_fit"),
    ],
)
def test_skipped_search_reports_obstacle(table, settings, outcome):
    results = analyze(table, target="y", improve=True, **settings).results
    assert (results.search.outcome, results.suggestion) == (outcome, None)


def test_contrast_with_improve_is_rejected():
    with pytest.raises(InputError, match="give the suggested formula"):
        analyze(make_growth_table(), target="y", improve=True, contrast="x - z")


def test_false_suggestion_rate_on_linear_data():
    linear = [process for process in benchmark.PROCESSES.values() if not process.true_effect]
    assert np.mean([benchmark.measure_recovery(process, 20)[0] for process in linear]) <= 0.05


def test_planted_forms_are_recovered():
    assert (
        np.mean(
            [
                benchmark.measure_recovery(benchmark.PROCESSES[name], 15)[0]
                for name in ("curve", "interaction", "log scale")
            ]
        )
        >= 0.9
    )
