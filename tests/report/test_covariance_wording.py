"""Tests that the report and the LaTeX table name the covariance method that was used."""

from dataclasses import replace
from functools import cache
from typing import get_args

import numpy as np
import pytest

import leastwise
from leastwise.covariance.selection import COVARIANCE_ESTIMATORS
from leastwise.report.document import load_macros
from leastwise.report.sentences.covariance import WordingPart, select_wording
from report.reports import analyze_small_table, extract_text, make_table, render_analysis
from tables import DATA_DIRECTORY


@cache
def analyze_panel(formula, *columns, **settings):
    panel = make_table(400).assign(
        firm=np.repeat(list("abcdefghijklmnopqrst"), 20), year=np.tile(range(2000, 2020), 20)
    )
    return leastwise.analyze(
        panel[["x", "y", "year", *columns]], formula=formula, time="year", search=False, **settings
    )


def render_texts(analysis, lang):
    """Return the text of the HTML's coefficients and methods, and the LaTeX table."""
    files = render_analysis(analysis, format="html,tex", sections="coefficients,methods", lang=lang).files
    return extract_text(files["report.html"].decode().split("</section>", 1)[1]), files["coefficients.tex"].decode()


@pytest.mark.parametrize("method", COVARIANCE_ESTIMATORS)
@pytest.mark.parametrize("part", get_args(WordingPart.__value__))
def test_covariance_method_has_wording(method, part):
    results = analyze_small_table().results
    robust = replace(results.ols.robust, method=method, cluster_columns=("g", "z"), clusters=3, lags=2)
    message = select_wording(replace(results, ols=replace(results.ols, robust=robust)), part)
    macro = getattr(load_macros("sentences/covariance.html", results, analyze_small_table().settings), method)
    assert macro(*(message.parameters[name] for name in macro.arguments)).strip() or part == "note"


@pytest.mark.parametrize(
    ("lang", "note", "sentence"),
    [
        ("en", "by firm, and by 4 blocks of time", "shocks that the units share within each of 4 blocks"),
        ("zh", "按 firm 以及 4 个时间区块聚类", "4 个时间区块的每一个之内受到共同冲击"),
    ],
)
def test_panel_wording_includes_common_shocks(lang, note, sentence):
    analysis = analyze_panel("y ~ x | firm", "firm")
    text, latex = render_texts(analysis, lang)
    assert analysis.results.ols.robust.method == "cr2"
    assert "CR2" in latex and note in latex
    assert sentence in text and "Satterthwaite" in text


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_driscoll_kraay_is_not_named_newey_west(lang):
    analysis = analyze_panel("y ~ x", newey_west_lags=2)
    text, latex = render_texts(analysis, lang)
    assert analysis.results.ols.robust.method == "driscoll_kraay"
    assert text.count("Driscoll-Kraay") == 2 and "Driscoll-Kraay" in latex
    assert "Newey-West" not in text + latex


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_serial_correlation_finding_and_csv_name_driscoll_kraay(lang):
    analysis = leastwise.analyze(
        DATA_DIRECTORY / "weekly_sales.csv", target="sales", time="week", errors="driscoll-kraay", search=False
    )
    assert analysis.results.checks["durbin_watson"].status != "ok"
    files = render_analysis(analysis, format="html", sections="diagnostics", lang=lang).files
    text = extract_text(files["report.html"].decode())
    assert "Driscoll-Kraay" in text and "Newey-West" not in text
    assert set(analysis.table("coefficients").reported_errors) == {"driscoll_kraay"}
