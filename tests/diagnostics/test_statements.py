"""Reports state what their numbers show, and each rule of benchmarks/statements.py detects a false statement."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from calibration import CHECK_SETTINGS, make_linear_table
from statements import RULES, Report, find_false_statements

import leastwise
from leastwise.diagnostics.constructed_columns import find_constructed_columns
from leastwise.results.diagnostics import Verdict


def make_case(name):
    rng = np.random.default_rng(1)
    table, errors = make_linear_table(rng, 300)
    years, period = rng.integers(1, 40, 300), np.arange(300)
    match name:
        case "season":
            season = table.assign(y=table.y + 6 * np.sin(period / 4), period=period)
            return season, {"formula": "y ~ x0", "time": "period", "search": True}
        case "effects":
            return table, {"formula": "y ~ x0 + x1 | g", "errors": "hc3"}
        case "two-way":
            unit, year = np.divmod(period, 10)
            exposure = unit / 30 + year / 10
            treated = 1 * (exposure + rng.normal(size=300) / 4 > 1.2)
            panel = table.assign(unit=unit, year=year, treated=treated, y=table.y + 9 * treated * exposure**2)
            return panel, {"formula": "y ~ treated + x0 + x1 + x2 | unit + year"}
        case "near exact":
            formula = table.assign(y=20 + table.x0 - table.x1 + errors / 1000)
            return formula, {"target": "y", "ridge_lambda": 0.02}
        case "calibration":
            return pd.DataFrame({"x": period[1:9], "y": period[1:9] + errors[:8] / 50}), {"target": "y"}
        case "square":
            wages = table.assign(years=years, squared=years**2, y=table.y + years / 10 - years**2 / 400)
            return wages, {"formula": "log(y) ~ years + squared + x0"}
        case "plateau":
            x = rng.uniform(0, 10, 300)
            return pd.DataFrame({"x": x, "y": 20 + np.minimum(x, 3) + errors}), {"target": "y"}
        case "missing":
            return table.assign(x2=table.x2.where(period % 3 > 0)), {"target": "y", "focus": "x1"}
        case "random walk":
            walks = pd.DataFrame(rng.normal(size=(300, 2)).cumsum(axis=0), columns=["x", "y"])
            return walks.assign(period=period), {"formula": "y ~ x", "time": "period"}
        case "spurious":
            spurious = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)).cumsum(axis=0), columns=["x", "y"])
            return spurious.assign(period=period), {"formula": "y ~ x", "time": "period"}
        case "levels":
            products = table.assign(g=[f"product {index % 8}" for index in period])
            return products, {"formula": "y ~ g * x0", "focus": "x0"}


@cache
def build_report(name):
    table, settings = make_case(name)
    return Report.from_analysis(leastwise.analyze(table, **CHECK_SETTINGS | settings), table)


def replace_results(report, **fields):
    return replace(report, analysis=replace(report.analysis, results=replace(report.results, **fields)))


def replace_check(report, name, **fields):
    return replace_results(
        report, checks=report.results.checks | {name: replace(report.results.checks[name], **fields)}
    )


def mutate_records(report, rule):
    """Give `report` the faulty record that `rule` needs, beside a faulty sentence."""
    match rule:
        case "concludes_from_half_range":
            revision = replace(report.results.checks["curvature"].revision, conclusion="loses_significance")
            return replace_check(report, "curvature", revision=revision)
        case "calls_calibration_leakage":
            return replace_check(report, "leakage", finding="near_copy")
        case "calls_square_collinear":
            subjects = ("years", "squared")
            return replace_check(report, "collinearity", status="problem", finding="inflated", subjects=subjects)
        case "recommends_useless_model":
            return replace_results(report, summary=replace(report.results.summary, predict=Verdict("with_care", ())))
        case "promises_undrawn_intervals":
            return replace(report, charts=tuple(replace(chart, layers=()) for chart in report.charts))
    return report


# Each rule, a case, and a pattern of the case's markup with its false replacement.
MUTATIONS = [
    ("denies_better_remedy", "season", "The next step under", "Nothing better was found."),
    ("misstates_fixed_effects", "effects", "alone give ", "alone give 1"),
    ("misstates_fixed_effects", "effects", "alone give ", "do most of that. "),
    ("understates_penalty", "near exact", "The L2 penalty leaves", "The fit hardly changes."),
    ("concludes_without_test", "spurious", "Not tested", "Same"),
    ("bends_two_values", "two-way", "The fixed effects alone", "The relation with treated bends."),
    ("concludes_from_half_range", "plateau", "moves from", "changes the conclusion"),
    ("hides_remedy", "missing", "With x2 left out of the model", "Allowing for that"),
    ("hides_remedy", "plateau", "moves from", "changes"),
    ("misreports_leakage", "near exact", "R² &gt;0.999", "R² 0.966"),
    ("calls_calibration_leakage", "calibration", "That is usual for", "x may be the target in another form."),
    ("calls_square_collinear", "square", "^", ""),
    ("recommends_useless_model", "random walk", "^", ""),
    ("omits_prediction_scope", "missing", "of the observed value", ""),
    ("omits_prediction_scope", "missing", "rows like those", ""),
    ("misnames_error", "missing", "median error", "typical error"),
    ("misnames_error", "square", ", against a factor of [0-9.]+ for", ". That is 78% less than"),
    ("prints_percent_exponent", "near exact", "&gt;10,000%", "1.00e11%"),
    ("omits_solver_units", "missing", r"(takes [\d.]+) passes", r"\1"),
    ("omits_solver_units", "missing", "L2 penalty", "penalty"),
    ("omits_levels_uncounted", "levels", "product 3", "a product"),
    ("promises_undrawn_intervals", "levels", "^", ""),
    ("words_evidence_alike", "spurious", r"(?s)<li>.*?</li>", "<li>y is 2 higher (no reliable interval).</li>"),
]


def test_every_rule_has_a_mutation():
    assert {rule for rule, *_ in MUTATIONS} == {rule.__name__ for rule in RULES}


@pytest.mark.parametrize(("rule", "case", "pattern", "replacement"), MUTATIONS)
def test_rule_fires_only_on_the_mutated_report(rule, case, pattern, replacement):
    report = build_report(case)
    markup, count = re.subn(pattern, replacement, report.markup)
    assert count and rule not in find_false_statements(report)
    assert rule in find_false_statements(replace(mutate_records(report, rule), markup=markup))


@pytest.mark.parametrize("case", sorted({case for _, case, *_ in MUTATIONS}))
def test_report_makes_no_false_statement(case):
    assert find_false_statements(build_report(case)) == []


def test_two_valued_predictor_is_not_tested_for_curvature():
    assert build_report("two-way").results.checks["curvature"].facts["predictors"] == 3


def test_flat_half_of_a_curve_moves_the_estimate_but_not_the_conclusion():
    revision = build_report("plateau").results.checks["curvature"].revision
    assert (revision.conclusion, revision.impact) == ("none", "moves")


def test_dropped_control_is_named_with_both_estimates():
    report = build_report("missing")
    [step] = report.results.checks["missing_rows"].revision.changes
    fits = (smf.ols(formula, report.table).fit() for formula in ("y ~ x0 + x1 + x2 + g", "y ~ x0 + x1 + g"))
    before, after = (fit.params["x1"] * (step.end - step.start) for fit in fits)
    assert re.search(rf"With x2 left out of the model, .* from {before:.2f} to {after:.2f}\.", report.first_page)


def test_formula_leak_names_only_its_columns_with_their_r_squared():
    report = build_report("near exact")
    check = report.results.checks["leakage"]
    assert (check.finding, set(check.subjects)) == ("formula", {"x0", "x1"})
    assert check.statistic == pytest.approx(smf.ols("y ~ x0 + x1", report.table).fit().rsquared, rel=1e-12)


def test_calibration_line_is_not_leakage():
    check = build_report("calibration").results.checks["leakage"]
    assert (check.status, check.finding, check.size > 0.999) == ("ok", "sole_predictor", True)


def test_steady_growth_over_the_time_column_is_not_leakage(analyze_quickly):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"t": np.arange(200.0), "x": rng.normal(size=200)})
    table["y"] = table.t + table.x + rng.normal(size=200)
    statuses = [
        analyze_quickly(table, formula="y ~ t + x", **settings).results.checks["leakage"].status
        for settings in ({}, {"time": "t"})
    ]
    assert statuses == ["problem", "ok"]


def test_quadratic_calibration_with_a_stored_square_is_not_leakage(analyze_quickly):
    table = build_report("calibration").table
    assert analyze_quickly(table.assign(squared=table.x**2), target="y").results.checks["leakage"].status == "ok"


def test_stored_square_has_the_collinearity_of_a_formula_square(analyze_quickly):
    report = build_report("square")
    expected = analyze_quickly(report.table, formula="log(y) ~ years + I(years**2) + x0").results.checks["collinearity"]
    actual = report.results.checks["collinearity"]
    assert (actual.status, actual.size) == ("ok", pytest.approx(expected.size, rel=1e-9))


def test_constructed_columns_include_rounded_formulas_but_not_copies():
    a, b, noise = np.random.default_rng(0).uniform(1, 30, (3, 200))
    formulas = {"square": (a**2 / 100).round(2), "cube": a**3, "product": a * b, "log": np.log(b).round(3)}
    copies = {"copy": 2.54 * noise, "rounded": noise.round(1), "noisy_square": noise**2 + 10 * b}
    constructed = find_constructed_columns({"a": a, "b": b, "noise": noise} | formulas | copies)
    assert formulas.keys() <= constructed.keys() and constructed["log"] == ("b",)
    assert not {"noise", *copies} & {*constructed, *(name for names in constructed.values() for name in names)}
