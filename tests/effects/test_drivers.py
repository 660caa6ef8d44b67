"""Importance, decomposition and scenarios, against statsmodels and against their defining properties."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import leastwise
from commands import JobHarness, invoke_cli
from leastwise import InputError
from leastwise.effects import importance
from leastwise.sample import model_matrix

SIDES = {"explain_from": "week < 10", "explain_to": "week >= 20"}
FORMULAS = [
    "y ~ price + ad + shelf",
    "y ~ price * shelf + ns(ad, df=3)",
    "log(y) ~ log(price) * ad * shelf",
    "y ~ price * shelf + ad | shop + week",
    "y ~ shelf:price + offset(ad) | shop",
    "y ~ price + ad - 1",
    "y ~ price + shelf + cents",
    "y ~ shelf + price - 1",
]


def make_sales(seed, shop_count=12, week_count=30):
    """Return a panel of sales in which the price, the advertising and the shelf drift over the weeks."""
    rng = np.random.default_rng(seed)
    shop, week = np.divmod(np.arange(shop_count * week_count), week_count)
    price, ad = 10 + week / 15 + rng.normal(size=len(shop)), rng.uniform(0, 4, len(shop)) + week / 30
    shelf = np.array(["low", "mid", "top"])[np.digitize(rng.normal(week / 30), [0, 1])]
    y = 60 - price * (2 + (shelf == "top")) + 1.5 * ad + 14 * (shelf == "top") + rng.normal(size=len(shop))
    columns = {
        "shop": [f"s{index}" for index in shop],
        "week": week,
        "price": price,
        "cents": 100 * price,
        "ad": ad,
        "shelf": shelf,
    }
    return pd.DataFrame(columns | {"y": y, "w": rng.uniform(1, 3, len(shop))})


@pytest.fixture
def fit(analyze_quickly):
    """A function that returns the results of `formula` on `table`."""
    return lambda table, formula, **settings: analyze_quickly(table, formula=formula, format="json", **settings).results


def test_importance_averages_all_orders_of_entry(fit):
    table, terms = (
        make_sales(1),
        {"price": {"price"}, "ad": {"ad"}, "shelf": {"shelf"}, "price:shelf": {"price", "shelf"}},
    )

    def compute_r_squared(names):
        formula = " + ".join(["1", *(term for term, inputs in terms.items() if inputs <= set(names))])
        return smf.wls(f"y ~ {formula}", table, weights=table.w).fit().rsquared

    expected = dict.fromkeys(["price", "ad", "shelf"], 0)
    for order in itertools.permutations(expected):
        for index, name in enumerate(order):
            expected[name] += (compute_r_squared(order[: index + 1]) - compute_r_squared(order[:index])) / 6
    results = fit(table, "y ~ price * shelf + ad", weights="w")
    assert results.importance == pytest.approx(expected)
    stated = [effect.column for effect in results.summary.effects if not effect.across]
    assert list(dict.fromkeys(stated)) == sorted({*stated}, key=expected.get, reverse=True)


def test_sampled_orders_approach_exact_shares(fit, monkeypatch):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(300, 9)) + rng.normal(size=(300, 1))
    table = pd.DataFrame(x).add_prefix("x").assign(y=x @ rng.normal(size=9) + rng.normal(size=300), copy=x[:, 0])
    exact = fit(table, "y ~ .").importance
    monkeypatch.setattr(importance, "MAX_EXACT_PREDICTORS", 0)
    assert fit(table, "y ~ .").importance == pytest.approx(exact, abs=0.005)
    assert exact["copy"] == pytest.approx(exact["x0"])


@pytest.mark.parametrize(("seed", "formula"), list(enumerate(FORMULAS)))
def test_parts_add_up_under_any_base_level_and_column_order(seed, formula, fit, monkeypatch):
    monkeypatch.setattr(model_matrix, "BATCH_ROWS", (50, 50))
    table = make_sales(seed).sample(frac=0.9, random_state=seed)
    settings = SIDES | {"weights": "w" if seed % 2 else None}
    first = fit(table, formula, **settings)
    response, _, right = formula.partition(" ~ ")
    terms, bar, absorbed = right.partition(" | ")
    reordered = f"{response} ~ {' + '.join(terms.split(' + ')[::-1])}{bar}{absorbed}"
    second = fit(table[table.columns[::-1]], reordered, columns={"shelf": {"base": "top"}}, **settings)

    values, weights = np.log(table.y) if "log(y)" in formula else table.y, table.w ** (seed % 2)
    start, end = (np.average(values[rows], weights=weights[rows]) for rows in (table.week < 10, table.week >= 20))
    parts, other_parts = (
        {frozenset(name.split(":")): part.estimate for name, part in results.decomposition.contributions.items()}
        for results in (first, second)
    )
    assert sum(parts.values()) + first.decomposition.unexplained == pytest.approx(end - start)
    assert sum(first.importance.values()) == pytest.approx(first.ols.r_squared)
    assert (other_parts, second.importance) == (pytest.approx(parts), pytest.approx(first.importance))
    residuals = leastwise.analyze(table, formula=formula, weights=settings["weights"], format="json").rows().residual
    start, end = (np.average(residuals[rows], weights=weights[rows]) for rows in (table.week < 10, table.week >= 20))
    assert first.decomposition.unexplained == pytest.approx(end - start, abs=1e-9)


def test_gap_is_adjusted_by_the_predictor_that_defines_it(analyze_quickly):
    table = make_sales(3).assign(late=lambda df: np.where(df.week < 15, "no", "yes"))
    sides = {"explain_from": 'late == "no"', "explain_to": 'late == "yes"'}
    analysis = analyze_quickly(table, formula="log(y) ~ late + price + ad", cluster="shop", format="xlsx", **sides)
    decomposition, term = analysis.results.decomposition, analysis.results.ols.coefficients["late[T.yes]"]
    assert (decomposition.groups, decomposition.unexplained) == (("late",), 0)
    assert decomposition.adjusted.robust_p_value == pytest.approx(term.robust_p_value)
    assert f"{100 * np.expm1(decomposition.change):.3g}%".replace("-", "−") in repr(analysis)
    assert analysis.table("decomposition").estimate["(adjusted)"] == pytest.approx(term.estimate)


@pytest.mark.parametrize(
    ("scenario", "changes"),
    [
        ("price = price * 1.1", {"price": lambda df: df.price * 1.1}),
        ("shelf = 'TOP'; ad = 2", {"shelf": "top", "ad": 2.0}),
        ("ad = ad + 1; price = price - ad / 4", {"ad": lambda df: df.ad + 1, "price": lambda df: df.price - df.ad / 4}),
    ],
)
def test_scenario_of_logged_target_matches_delta_method(scenario, changes, fit):
    table = make_sales(4)
    changed, formula = table.assign(**changes), "log(y) ~ log(price) * shelf + ad"
    oracle = smf.ols(formula.replace("log", "np.log"), table).fit(cov_type="HC3")
    before, after = (
        smf.ols("y ~ np.log(price) * shelf + ad", pd.concat([table, rows])).exog[len(table) :]
        for rows in (table, changed)
    )

    def compute_changes(coefficients):
        return (np.exp(after @ coefficients) - np.exp(before @ coefficients)) * np.exp(oracle.resid).mean()

    steps = 1e-6 * np.eye(len(oracle.params))
    gradient = [(compute_changes(oracle.params + h) - compute_changes(oracle.params - h)).mean() / 2e-6 for h in steps]
    actual, expected = (
        fit(table, formula, scenario=scenario, focus="shelf").scenarios[scenario],
        compute_changes(oracle.params),
    )
    assert (actual.estimate, actual.total) == pytest.approx((expected.mean(), expected.sum()))
    assert actual.robust_std_error == pytest.approx((gradient @ oracle.cov_params() @ gradient) ** 0.5)
    assert actual.by["shelf"]["mid"].estimate == pytest.approx(expected[table.shelf == "mid"].mean())
    is_inside = changed.price.between(table.price.min(), table.price.max()) & (changed.ad <= table.ad.max())
    assert actual.rows_outside == (~is_inside).sum()


def test_scenario_reaches_lags_and_derived_columns(fit):
    table = make_sales(5).sample(frac=1, random_state=1)
    settings = {"time": "week", "derive": {"spend": "2 * ad"}, "scenario": "ad = ad + 1", "where": "week != 7"}
    results = fit(table, "y ~ spend + lag(ad) + price | shop", **settings)
    slopes = [term.estimate for term in results.ols.coefficients.values()]
    assert results.scenarios["ad = ad + 1"].estimate == pytest.approx(2 * slopes[0] + slopes[1])


def test_stored_run_gives_the_scenario_of_its_report(tmp_path, analyze_quickly):
    table, scenario = make_sales(6), "price = price * 1.1"
    analysis = analyze_quickly(
        table, formula="log(y) ~ price + ad", scenario=scenario, cluster="shop", lang="zh", format="html"
    )
    analysis.write(tmp_path / "run")
    expected, new = analysis.results.scenarios[scenario], table.drop(columns="y")
    total = leastwise.predict(tmp_path / "run", new, scenario=scenario, total="all").iloc[0]
    assert (total.estimate, total.robust_std_error) == pytest.approx((expected.estimate, expected.robust_std_error))
    rows, edited = analysis.predict(new, scenario=scenario), analysis.predict(new.assign(price=new.price * 1.1))
    assert rows.pi_high.tolist() == pytest.approx(edited.pi_high.tolist())
    assert rows.change.sum() == pytest.approx(expected.total)
    new.to_csv(tmp_path / "new.csv", index=False)
    process = invoke_cli("predict", tmp_path / "run", tmp_path / "new.csv", "--scenario", scenario, "--total", "all")
    assert (process.returncode, process.stdout.splitlines()[1].startswith((scenario, f'"{scenario}'))) == (0, True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scenario": "w = 1"}, "no predictor of the model. Add it"),
        ({"scenario": "y = 1"}, "no predictor of the model"),
        ({"scenario": "shop = 's1'"}, "absorbed effects of 'shop'"),
        ({"scenario": "price * 1.1"}, "Write a column, = and its new value"),
        ({"scenario": "price *= 1.1"}, "Write a column, = and its new value"),
        ({"scenario": "price = 10%"}, "as a plain number"),
        ({"scenario": "shelf = 'tip'"}, "no row has.*'top'"),
        ({"scenario": "price = price - 10"}, r"'log\(price\)' is missing or undefined in row"),
        ({"explain_from": "week < 3"}, "both --explain-from and --explain-to"),
        (SIDES | {"explain_to": "week > 99"}, "selects none of the rows"),
        (SIDES | {"explain_to": "shelf == 'tip'"}, "No row has the label 'tip'"),
        (SIDES | {"explain_to": "week + 1"}, "not true or false"),
    ],
)
def test_unanswerable_question_names_the_fix(settings, message, fit):
    with pytest.raises(InputError, match=message):
        fit(make_sales(7), "y ~ log(price) + shelf | shop", **settings)


@pytest.mark.parametrize("has_dates", [False, True])
def test_job_explains_its_new_periods_against_as_many_before(has_dates, tmp_path):
    table = make_sales(8)[["shop", "week", "price", "ad", "y"]]
    dated = table.assign(week=pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * table.week, "D")) if has_dates else table
    settings = 'time = "week"\nfeatures = ["price", "ad"]\n[gates]\ndefaults = false'
    job = JobHarness(tmp_path, dated[table.week < 26], settings, format="html")
    job.run()
    assert job.results["decomposition"] is None
    job.write_data(dated).run()
    expected = table.y[table.week >= 26].mean() - table.y[table.week.between(22, 25)].mean()
    assert job.results["decomposition"]["change"] == pytest.approx(expected)
    assert "Why it changed" in (job.latest_directory / "report.html").read_text()
    assert invoke_cli("verify", job.latest_directory, "--data", job.data_path).returncode == 0


def test_importance_does_not_depend_on_how_the_intercept_is_coded(fit):
    usual, dummies = (fit(make_sales(9), f"y ~ shelf + price + ad{end}").importance for end in ("", " - 1"))
    assert dummies["shelf"] / dummies["price"] == pytest.approx(usual["shelf"] / usual["price"])


@pytest.mark.parametrize(("column", "restriction"), [("half", ""), ("late", " and shelf == 'mid'")])
def test_adjusted_gap_includes_the_group_under_any_conditions(column, restriction, fit):
    table = make_sales(10).assign(late=lambda df: 1 * (df.week >= 15), half=lambda df: 1 * (df.week >= 15))
    sides = {"explain_from": f"{column} == 0{restriction}", "explain_to": f"{column} == 1{restriction}"}
    results = fit(table.assign(y=table.y + 5 * table.late), "y ~ late + price * shelf + ad", **sides)
    decomposition = results.decomposition
    assert decomposition.groups == ("late",)
    assert decomposition.adjusted.estimate == pytest.approx(
        results.ols.coefficients["late"].estimate + decomposition.unexplained
    )
    assert decomposition.adjusted.robust_std_error == pytest.approx(decomposition.adjusted.std_error, rel=0.1)


@pytest.mark.parametrize(
    ("scenario", "term", "step"),
    [
        ("day = 2024-01-31", "day", 15.5),
        ('day = "2024-01-31"', "day", 15.5),
        ("day = day + 7", "day", 7),
        ("flag = true", "flag", 0.5),
    ],
)
def test_scenario_takes_dates_and_truth_values(scenario, term, step, fit):
    table = make_sales(11).assign(day=lambda df: pd.Timestamp("2024-01-01") + pd.to_timedelta(df.week, "D"))
    results = fit(table.assign(flag=table.index % 2), "y ~ day + flag", scenario=scenario)
    assert results.scenarios[scenario].estimate == pytest.approx(step * results.ols.coefficients[term].estimate)
