"""Tests that the selected sentences match the model."""

import re
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd
import pytest

import leastwise
from leastwise.report.document import render_notebook_summary, render_template, render_terminal_summary
from leastwise.results.diagnostics import Check, Outcome, Remedy, RemedyKind, Revision, Step
from report.reports import DATA_DIRECTORY, analyze_penguins, analyze_small_table, extract_text, make_table, render_html

DAYS = pd.date_range("2021-01-01", periods=120)
DIVERGENT_SETTINGS = {
    "target": "score",
    "test_size": 0,
    "gd_columns": "raw",
    "gd_start": "1,1",
    "gd_learning_rate": 0.011,
}
WIDE = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 41))).add_prefix("c")

# Each case: the source, its settings, the required patterns and the forbidden patterns.
CASES = {
    "logs": (
        make_table(),
        {"formula": "log(y) ~ log(x) + z"},
        [r"elasticity of y .+ y is [\d.]+% higher for each 10% increase in x", r"a factor of 1\.\d+"],
        [],
    ),
    "lower": (
        make_table(),
        {"target": "y"},
        [r"y is [23]\.\d+ lower for each increase of 1 in z \(95% interval 2\.\d+ to 3\.\d+\)"],
        [],
    ),
    "interaction": (
        make_table(),
        {"formula": "y ~ x * g"},
        ["increase of 1 in x runs from", "x × g: b", "Effect of x"],
        [],
    ),
    "curve": (
        make_table(),
        {"formula": "y ~ poly(x, 2) + z"},
        [r"where x is \S+ rather than", "cannot be read alone"],
        [],
    ),
    "no intercept": (
        make_table(),
        {"target": "y", "no_intercept": True},
        ["R², uncentred", "RSS/Σy²"],
        ["R² on the rows"],
    ),
    "mean only": (
        make_table(),
        {"formula": "y ~ 1"},
        ["by its mean alone", "no coefficients to penalise"],
        ["What drives it"],
    ),
    "perfect": (
        make_table().assign(y=lambda frame: frame.x - frame.z),
        {"target": "y"},
        ["exact formula"],
        ["95% interval -?\\d", "Robust SE", "Q-Q"],
    ),
    "weights": (make_table(), {"target": "y", "weights": "x"}, ["weighted by x", "square root of its weight"], []),
    "few clusters": (
        make_table(),
        {"target": "y", "cluster": "g"},
        ["its precision is itself uncertain", "CR2"],
        ["no reliable interval", "HC3"],
    ),
    "time": (
        make_table().assign(day=DAYS),
        {"target": "y", "time": "day"},
        ["On the latest 36 rows", "Residuals over time"],
        ["HC3"],
    ),
    "aliased": (make_table().assign(twice=lambda frame: 2 * frame.x), {"target": "y"}, ["have no estimate: twice"], []),
    "singleton level": (
        make_table().assign(g=["rare"] + ["a"] * 119),
        {"target": "y"},
        ["has no robust error", "leverage 1"],
        [],
    ),
    "one residual df": (make_table(3), {"formula": "y ~ x"}, ["too few rows for this check"], []),
    "high attrition": (
        make_table().assign(z=lambda frame: frame.z.where(frame.x < 6)),
        {"target": "y"},
        ["x averages .* in the rows left out"],
        [],
    ),
    "diverged": (
        DATA_DIRECTORY / "study_hours.csv",
        DIVERGENT_SETTINGS,
        ["descent diverged", "0.011 is too large", "No rows were held out"],
        ["on held-out rows"],
    ),
    "wide": (WIDE, {"target": "c0"}, ["30 leading terms of 41", "All 41 coefficients"], []),
    "large": (make_table(30_000), {"target": "y"}, ["Darker cells hold more rows", "Drawn from a sample"], []),
}


@pytest.mark.parametrize(("source", "settings", "required", "forbidden"), CASES.values(), ids=CASES)
def test_report_text_matches_model(source, settings, required, forbidden):
    analysis = leastwise.analyze(source, **settings)
    html = render_html(analysis)
    text = extract_text(html)
    assert [pattern for pattern in required if not re.search(pattern, text)] == []
    assert [pattern for pattern in [*forbidden, r"\b(nan|inf|None)\b", r"%\("] if re.search(pattern, text)] == []
    assert set(re.findall(r'href="#([^"]*)"', html)) <= set(re.findall(r' id="([^"]*)"', html))


def test_summary_states_headline_results():
    results = analyze_penguins().results
    page = extract_text(render_html(analyze_penguins()).split("</section>")[0])
    rmse, mean_only = results.risk.holdout_mse**0.5, results.risk.mean_only.holdout_mse**0.5
    assert "from 7 predictors, on 333 rows of penguins.csv" in page
    assert f"{rmse:.0f} RMSE, held-out rows {mean_only:.0f} RMSE of guessing the mean" in page
    gentoo = results.ols.coefficients["species[T.Gentoo]"].estimate
    assert f"{round(gentoo, -1):.0f} higher for Gentoo" in page


def render_diagnostics(name, check):
    results = replace(analyze_small_table().results, checks={name: check})
    return extract_text(
        render_template("sections/diagnostics.html", results, analyze_small_table().settings, figures=[])
    )


@pytest.mark.parametrize("kind", get_args(RemedyKind))
def test_remedy_is_rendered_with_outcome(kind):
    revision = Revision((Step("x", 1, 5),), 2.0, 3.5, 2.5, 0.3, 0.001, "gains_significance", False, "overturns")
    remedy = Remedy(kind, {}, ("x",), Outcome("ok", 120, 120, False, 4.5, 3.25, revision))
    text = render_diagnostics("reset", Check("problem", "curved", size=0.2, next_step="--flag", remedy=remedy))
    assert re.search(r"Next step: \w.+ --flag Held-out RMSE goes from 4.50 to 3.25\.", text)
    assert "x at 5 rather than 1 moves from 2.00 to 3.50, by 2.5 standard errors. It becomes clear of zero." in text


@pytest.mark.parametrize("reason", ["perfect_fit", "too_few_rows", "no_holdout", "nothing_to_test"])
def test_unchecked_status_is_distinct_from_ok(reason):
    text = render_diagnostics("coverage", Check("not_checked", reason))
    assert re.search(r"– Not checked \w.+\. This says nothing either way", text)
    assert "✓" not in text


def test_terminal_and_notebook_summaries_state_both_verdicts():
    results, settings = analyze_penguins().results, analyze_penguins().settings
    terminal = render_terminal_summary(results, settings)
    assert "Predict: Yes." in terminal and "Interpret: Yes." in terminal
    assert "<" not in terminal and len(terminal.splitlines()) <= 25
    notebook = render_notebook_summary(results, settings)
    assert "Can I predict with it? ✓ Yes" in extract_text(notebook) and "species: Gentoo" in notebook
    assert "<style" not in notebook and "href" not in notebook
