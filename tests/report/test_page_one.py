"""What page one states and counts, and the page limits of both editions."""

import io
import re

import docx
import numpy as np
import openpyxl
import pytest
import statsmodels.formula.api as smf

from effects.test_interactions import PRODUCTS, SALES
from report.reports import extract_text, read_pdf, render_analysis, render_html

ELASTICITIES = {"formula": "log(units) ~ product * log(price)", "focus": "price"}
LONG_NAME = "a very long name of a product that goes on and on "
BRIEF = {
    "edition": "brief",
    "notes": "Prices exclude tax. " * 600,
    "sign_off": [{"role": "Analyst"}, {"role": "Reviewer"}],
}


def read_page_one(analysis, **settings):
    return extract_text(render_html(analysis, **settings).split("</section>")[0])


@pytest.fixture
def overflowing_analysis(analyze_quickly):
    """An analysis whose statements exceed the line limit of page one."""
    table = SALES.assign(
        product=[f"{LONG_NAME}{index % 24}" for index in SALES.index], age=SALES.age.mask(SALES.w < 1.5)
    )
    return analyze_quickly(
        table,
        formula="log(units) ~ product * log(price) + shelf * age + treated * post",
        focus="price,shelf,age,treated",
        scenario=[f"price = price * 1.{index}" for index in range(1, 6)],
        contrast=[f"age + {index} * post" for index in range(1, 6)],
        explain_from="post == 0",
        explain_to="post == 1",
        title=LONG_NAME * 4,
    )


def test_every_product_has_its_elasticity_on_the_page_in_the_terminal_and_in_notebooks(analyze_quickly):
    analysis = analyze_quickly(SALES, **ELASTICITIES)
    expected = [np.polyfit(np.log(rows.price), np.log(rows.units), 1)[0] for _, rows in SALES.groupby("product")]
    for text in (read_page_one(analysis), repr(analysis), extract_text(analysis._repr_html_())):
        rows = re.findall(r"\b([a-h]) +(-\d\.\d+) +-\d\S+ +-\d\S+ +-\d", text.replace("−", "-"))
        assert [product for product, _ in rows] == PRODUCTS
        assert [float(value) for _, value in rows] == pytest.approx(expected, abs=0.005)
    assert "4 of 8 are shown" in read_page_one(analysis)


def test_captions_promise_no_interval_that_is_not_drawn(analyze_quickly):
    page = read_page_one(analyze_quickly(SALES, cluster="product", **ELASTICITIES))
    assert "95%" not in page.partition("Can I")[0] and page.count("No interval can be trusted here") == 2


def test_effects_without_an_interval_are_worded_by_their_evidence(analyze_quickly):
    table = SALES.assign(y=SALES.w, kind=["outlier", "ordinary"] + ["base"] * (len(SALES) - 2))
    table.loc[[0, 1], "y"] = 20, 2.1
    page, oracle = read_page_one(analyze_quickly(table, formula="y ~ kind")), smf.ols("y ~ kind", table).fit()
    p_value = oracle.pvalues["kind[T.ordinary]"]
    assert re.search(rf"not clearly different for ordinary \(\S+; no reliable interval; p = {p_value:.3f}\)", page)
    assert re.search(r"apparently \S+ higher for outlier \(no reliable interval; p < 0.001 may overstate", page)


def test_difference_in_differences_is_a_table_of_means(analyze_quickly):
    page = read_page_one(analyze_quickly(SALES, formula="log(units) ~ post * treated"))
    means = np.exp(np.log(SALES.units).groupby([SALES.treated, SALES.post]).mean())
    rows = re.findall(r"treated = [01] ([\d.]+) ([\d.]+) ", page)
    assert np.array(rows, float).ravel() == pytest.approx(means.to_numpy(), abs=0.5)
    ratio = means[1, 1] / means[1, 0] / (means[0, 1] / means[0, 0])
    assert float(re.search(r"Difference in differences ([\d.]+)", page)[1]) == pytest.approx(100 * (ratio - 1), abs=0.5)


def test_means_of_a_logged_target_are_in_its_own_units(analyze_quickly):
    analysis = analyze_quickly(SALES, formula="log(units) ~ shelf", focus="shelf")
    expected = np.exp(np.log(SALES.units).groupby(SALES.shelf).mean())
    text = extract_text(render_html(analysis))
    for pattern in (r"adjusted means are ([\d.]+) for low", r"95% high low ([\d.]+)"):
        assert float(re.search(pattern, text)[1]) == pytest.approx(expected["low"], abs=0.05)
    assert analysis.figures["means"].chart.value_range == pytest.approx((expected.min(), expected.max()))


def test_randomized_predictor_is_stated_first_and_as_a_cause(analyze_quickly):
    settings = {"formula": "units ~ price + treated", "randomized": "treated"}
    focused = read_page_one(analyze_quickly(SALES, focus="treated", scenario="treated = 1", **settings))
    assert "treated was assigned at random" in focused and "associations" not in focused
    unfocused = read_page_one(analyze_quickly(SALES, **settings))
    assert unfocused.index("where treated is 1") < unfocused.index("in price")
    assert "The others are associations, not causes." in unfocused


@pytest.mark.parametrize("edition", ["full", "brief"])
def test_staggered_treatment_replaces_its_coefficient(analyze_quickly, make_panel, edition):
    panel = make_panel(4, 16, 6, unit_sd=1, period_sd=1)
    panel = panel.assign(treated=(panel.month >= 2 + panel.index // 6 % 5).astype(int))
    page = read_page_one(analyze_quickly(panel, formula="y ~ treated | firm + month", time="month"), edition=edition)
    assert "The answer Once treated switches on" in page and "where treated is 1" not in page


def test_omissions_are_counted_and_cut_table_is_completed_later(overflowing_analysis):
    page, _, rest = render_html(overflowing_analysis).partition("</section>")
    text = extract_text(page)
    assert "2 more contrasts are left out" in text and "2 more scenarios are left out" in text
    assert "Of 24, these 4 are the lowest and the highest" in text
    omitted = text.partition("Not stated here:")[2]
    assert all(
        f"<b>{name}</b>" in page or name in omitted.partition(".")[0]
        for name in overflowing_analysis.results.model.focus
    )
    slopes = re.search(r"Elasticity</th>.*?</table>", rest, re.DOTALL)[0]
    assert slopes.count("<tr>") == 24


def test_glossary_defines_every_linked_term(analyze_quickly):
    for edition in ("full", "brief"):
        html = render_html(analyze_quickly(SALES, **ELASTICITIES), edition=edition)
        assert {"r-squared", "residual", "cross-validation", "elasticity"} <= {
            *re.findall(r'href="#term-([^"]*)"', html)
        }


@pytest.mark.parametrize("paper", ["a4", "letter"])
def test_overflowing_page_one_fits_on_one_page(overflowing_analysis, paper):
    pdf = read_pdf(
        render_analysis(overflowing_analysis, format="pdf", sections="summary", paper=paper).files["report.pdf"]
    )
    assert "Solvers." in pdf.pages[0].extract_text()
    assert sum(len(page.images) for page in pdf.pages[:2]) >= 2


def test_brief_edition_has_two_pages_and_a_complete_workbook(overflowing_analysis):
    files = render_analysis(overflowing_analysis, format="pdf,docx,xlsx", paper="letter", **BRIEF).files
    assert len(read_pdf(files["report.pdf"]).pages) == 2
    paragraphs = docx.Document(io.BytesIO(files["report.docx"])).paragraphs
    headings = [paragraph.text for paragraph in paragraphs if paragraph.style.name == "Heading 1"]
    assert headings[0] == "The answer" and headings[-4:] == [
        "Analyst’s notes",
        "How far to trust it",
        "Sign-off",
        "Glossary",
    ]
    text = " ".join(paragraph.text for paragraph in paragraphs)
    assert "more characters in the full edition" in text and "Solvers" not in text and "Ridge" not in text
    assert openpyxl.load_workbook(io.BytesIO(files["report.xlsx"]))["Risk"].max_row > 10
