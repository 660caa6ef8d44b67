"""The HTML pages, in Chromium and in Firefox."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from selenium.webdriver import ActionChains, Keys

import leastwise
from commands import JobHarness
from leastwise.results.gates import Gate
from leastwise.runs.archive.pages import HistoryRow
from report.browsers import BROWSERS, open_browser
from report.reports import analyze_penguins, make_table, render_html

TABLE = "#coefficient-table"
FILTER = f"section:has({TABLE}) input"
GROUPS = [f"Regional distribution centre of the {side} division, wholesale and retail" for side in ("north", "south")]


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    with open_browser(request.param) as browser:
        yield browser


@pytest.fixture(scope="module")
def penguins_page(tmp_path_factory):
    path = tmp_path_factory.mktemp("penguins") / "report.html"
    path.write_text(render_html(analyze_penguins()), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def wide_analysis():
    stores = make_table(300).assign(store=[f"store {row % 45}" for row in range(300)])
    return leastwise.analyze(stores, target="y", search=False)


@pytest.fixture(scope="module")
def wide_page(wide_analysis, tmp_path_factory):
    path = tmp_path_factory.mktemp("wide") / "report.html"
    path.write_text(render_html(wide_analysis), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def grouped_job(tmp_path_factory):
    table = pd.concat(make_table(60, seed).drop(columns="g").assign(site=name) for seed, name in enumerate(GROUPS))
    job = JobHarness(tmp_path_factory.mktemp("groups"), table, 'by = "site"', format="html")
    job.run()
    return job


def get_visible_terms(browser):
    return browser.get_texts(f"section:has({TABLE}) .scroll:has({TABLE}) td:first-child")


def sort_terms(coefficients, attribute):
    """Return the displayed names of `coefficients` in ascending order of `attribute`."""
    names = sorted(coefficients, key=lambda name: getattr(coefficients[name], attribute))
    return [name.replace("[T.", ": ").rstrip("]") for name in names]


def type_filter(browser, text, selector=FILTER):
    field = browser.scroll_to(browser.find_element(selector))
    field.send_keys(Keys.CONTROL, "a")
    field.send_keys(text or Keys.DELETE)


def take_screenshot(browser, element):
    return Image.open(io.BytesIO(browser.scroll_to(element).screenshot_as_png))


def test_page_loads_all_figures_without_requests_or_errors(browser, penguins_page):
    events, script = [], browser.driver.script
    script.add_console_message_handler(events.append)
    script.add_javascript_error_handler(events.append)
    preload_id = script.pin("""() => {
        window.violations = [];
        addEventListener("securitypolicyviolation", event => violations.push(event.blockedURI));
    }""")
    browser.open_page(penguins_page)
    script.unpin(preload_id)
    resources = browser.evaluate("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert [url for url in resources if not url.startswith("data:")] == []
    assert browser.evaluate("return violations") == []
    loaded_count = browser.evaluate("return [...document.images].filter(img => img.naturalWidth && img.alt).length")
    assert loaded_count == len(browser.find_elements("figure")) > 10
    assert events == []
    assert penguins_page.stat().st_size < 2_000_000


def test_table_sorts_by_value(browser, penguins_page):
    browser.open_page(penguins_page)
    expected = sort_terms(analyze_penguins().results.ols.coefficients, "estimate")
    heading = browser.find_heading(TABLE, "Estimate")
    heading.click()
    assert get_visible_terms(browser) == expected
    heading.send_keys(Keys.ENTER)
    assert get_visible_terms(browser) == expected[::-1]
    browser.find_heading(TABLE, "Std. effect").click()
    assert get_visible_terms(browser)[-1] == "Intercept"  # undefined for the intercept


def test_bounded_p_values_sort_by_unrounded_value(browser, penguins_page):
    browser.open_page(penguins_page)
    browser.find_heading(TABLE, "Robust p").click()
    assert get_visible_terms(browser) == sort_terms(analyze_penguins().results.ols.coefficients, "robust_p_value")


def test_sort_covers_terms_that_were_not_displayed(browser, wide_page, wide_analysis):
    browser.open_page(wide_page)
    expected = sort_terms(wide_analysis.results.ols.coefficients, "estimate")
    assert len(get_visible_terms(browser)) < len(expected)
    browser.find_heading(TABLE, "Estimate").click()
    assert get_visible_terms(browser) == expected


def test_filter_keeps_sort_and_columns(browser, wide_page, wide_analysis):
    browser.open_page(wide_page)
    headings = browser.get_texts(f"{TABLE} th")
    browser.find_heading(TABLE, "Estimate").click()
    type_filter(browser, "STORE 1")
    expected = [term for term in sort_terms(wide_analysis.results.ols.coefficients, "estimate") if "store 1" in term]
    assert browser.get_texts(f".scroll:has({TABLE}) th") == headings
    assert get_visible_terms(browser) == expected
    assert len(browser.get_texts(f"{TABLE} td")) == len(headings) * len(expected)


def test_filter_searches_appendix_and_counts_matches(browser, wide_page):
    browser.open_page(wide_page)
    all_terms, leading_terms = browser.get_texts("#all-coefficients td:first-child"), get_visible_terms(browser)
    status = browser.find_element(f"section:has({TABLE}) [role=status]")
    omitted_term = next(term for term in reversed(all_terms) if term not in leading_terms)
    type_filter(browser, omitted_term)
    assert omitted_term in (matches := get_visible_terms(browser))
    assert status.text == f"Rows shown: {len(matches)} of {len(all_terms)}."
    type_filter(browser, "no such term")
    assert status.text == "No row matches the filter."
    type_filter(browser, "")
    assert (get_visible_terms(browser), status.text) == (leading_terms, "")


@pytest.mark.parametrize("is_cached", [True, False])
def test_filter_text_agrees_with_rows_after_back(browser, penguins_page, wide_page, is_cached):
    browser.open_page(penguins_page)
    all_terms = get_visible_terms(browser)
    type_filter(browser, "island")
    if not is_cached:
        browser.evaluate("addEventListener('unload', () => {})")  # This keeps a page out of the back-forward cache.
    browser.driver.get(wide_page.as_uri())
    browser.driver.back()
    field = browser.find_element(FILTER)
    browser.wait_until(
        lambda: get_visible_terms(browser) == [term for term in all_terms if field.get_property("value") in term]
    )


def test_copied_table_pastes_as_numbers(browser, penguins_page):
    browser.open_page(penguins_page)
    browser.select_contents(f"{TABLE} tbody")
    rows = [row[1:] for row in browser.copy_selection()]
    numbers = [[float(cell.replace(",", "")) for cell in row if cell.strip() != "–"] for row in rows]
    assert all(cell.isascii() for row in rows for cell in row if cell.strip() != "–")
    for row, term in zip(numbers, analyze_penguins().results.ols.coefficients.values(), strict=True):
        assert row[0] == pytest.approx(term.estimate, rel=1e-2)
        assert term.robust_p_value > 0.001 or pytest.approx(term.robust_p_value, rel=1e-5, abs=0) in row
    browser.wait_until(lambda: "<0.001" in browser.get_texts(f"{TABLE} td"))


def test_drag_from_heading_selects_table_without_sorting(browser, penguins_page):
    browser.open_page(penguins_page)
    terms, heading = get_visible_terms(browser), browser.find_heading(TABLE, "Term")
    last_cell = browser.find_element(f"{TABLE} tbody tr:nth-child(3) td:last-child")
    start_offset = 2 - int(heading.size["width"] / 2)
    actions = ActionChains(browser.driver).move_to_element_with_offset(heading, start_offset, 0).click_and_hold()
    actions.move_by_offset(20, 20).move_to_element(last_cell).release().perform()
    assert [row[0].strip() for row in browser.copy_selection()] == ["Term", *terms[:3]]
    assert get_visible_terms(browser) == terms


def test_decimal_points_are_aligned(browser, penguins_page):
    browser.open_page(penguins_page)
    script = """return arguments[0].map(cell => {
        const range = new Range(), text = cell.firstChild;
        range.setStart(text, 0);
        range.setEnd(text, text.data.split(".")[0].length);
        return range.getBoundingClientRect().right;
    })"""
    offsets = browser.evaluate(script, browser.find_elements(f"{TABLE} td:nth-child(2)"))
    assert max(offsets) - min(offsets) < 2


def test_narrow_viewport_fits_figures_and_pins_row_names(browser, wide_page):
    browser.open_page(wide_page, width=390)
    assert browser.evaluate("return [...document.images].every(image => image.getBoundingClientRect().right <= 390)")
    container, first_cell = browser.find_element(f".scroll:has({TABLE})"), browser.find_element(f"{TABLE} td")

    def measure_edge_shade():
        return np.median(np.asarray(take_screenshot(browser, container).convert("L"))[:, -2])

    browser.evaluate("arguments[0].style.scrollbarWidth = 'none'", container)
    initial_shade, name_offset = measure_edge_shade(), browser.get_bounds(first_cell)["x"]
    browser.evaluate("arguments[0].scrollLeft = 10000", container)
    assert initial_shade < 200 < 235 < measure_edge_shade()
    assert browser.get_bounds(first_cell)["x"] == pytest.approx(name_offset, abs=0.1)


def test_narrow_viewport_has_no_horizontal_overflow(browser, penguins_page):
    browser.open_page(penguins_page, width=360)
    assert browser.evaluate("return document.documentElement.scrollWidth") <= 360
    first, second = map(browser.get_bounds, browser.find_elements(".verdict"))
    assert second["top"] > first["bottom"]


def test_verdict_link_scrolls_to_evidence(browser, penguins_page):
    browser.open_page(penguins_page)
    link = browser.scroll_to(browser.find_elements(".verdict a")[-1])
    link.click()
    top = browser.get_bounds(browser.find_element(link.get_dom_attribute("href")))["top"]
    assert browser.get_bounds(browser.find_element("nav"))["bottom"] <= top < 200


@pytest.mark.parametrize("name", BROWSERS)
def test_tooltip_names_row_without_javascript(name, penguins_page):
    with open_browser(name, has_javascript=False) as browser:
        browser.open_page(penguins_page)
        assert not browser.find_elements("input")  # The script would have added filters.
        spot, tooltip = (browser.find_elements(f"[data-kind=leverage] .spot{child}")[-1] for child in ("", " span"))
        pixels = take_screenshot(browser, spot).convert("RGB").getcolors(1000)
        assert any(red > blue + 80 for _, (red, _, blue) in pixels)  # the orange ring lies under it
        assert not tooltip.is_displayed()
        ActionChains(browser.driver).move_to_element(spot).perform()
        assert f"Row {analyze_penguins().results.influence.max_cooks_row}" in tooltip.text


@pytest.fixture(scope="module")
def history_page(tmp_path_factory):
    """The history of five runs, whose alarms, gates and verdicts are replaced by values in no order."""
    job = JobHarness(tmp_path_factory.mktemp("history"), make_table(40))
    alarm_counts, answers = (10, 0, None, 2, 0), ("no", "yes", "unknown", "with_care", "yes")
    gates = [{"min_rows": Gate(status)} for status in ("failed", "passed", "not_checked", "passed", "failed")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(HistoryRow, "alarm_count", property(lambda row: alarm_counts[row.number - 1]))
        patch.setattr(HistoryRow, "gates", property(lambda row: gates[row.number - 1]))
        patch.setattr(HistoryRow, "get_worst_answer", lambda row, _: answers[row.number - 1])
        for _ in answers:
            job.run("--force")
    return job.archive_directory / "index.html"


@pytest.mark.parametrize(
    ("heading", "expected"),
    [
        ("Alarms", ["0", "0", "2", "10", "–"]),
        ("Gates", ["Passed", "Passed", "Failed", "Failed", "Not checked"]),
        ("Predict", ["Yes", "Yes", "With care", "No", "Cannot tell"]),
    ],
)
def test_history_sorts_by_count_and_severity(browser, history_page, heading, expected):
    browser.open_page(history_page)
    browser.find_heading(".sortable", heading).click()
    texts = browser.get_texts(f".sortable td:nth-child({browser.get_texts('.sortable th').index(heading) + 1})")
    assert [text.splitlines()[0].split("\N{NO-BREAK SPACE}")[-1] for text in texts] == expected


def test_overview_pastes_negative_numbers(browser, grouped_job):
    browser.open_page(grouped_job.latest_directory / "index.html")
    browser.select_contents(".sketches > :last-child tbody")
    rows = browser.copy_selection()
    assert [row[0].strip() for row in rows] == GROUPS
    for row in rows:
        estimate, low, high = map(float, row[1:4])
        assert -4 < low < estimate < high < -2  # The true coefficient of z is -3.


@pytest.mark.parametrize("width", [390, 1280])
def test_long_group_names_are_whole_and_inside_their_cells(browser, grouped_job, width):
    browser.open_page(grouped_job.latest_directory / "index.html", width)
    script = """return [...document.querySelectorAll("td a")].map(link => {
        const cell = link.closest("td").getBoundingClientRect();
        return [...link.getClientRects()].every(line => line.right <= cell.right && line.bottom <= cell.bottom + 1);
    })"""
    assert set(browser.evaluate(script)) == {True}
    assert set(browser.get_texts("td a")) == set(GROUPS)
    assert browser.evaluate("return document.documentElement.scrollWidth") <= width


def test_sticky_bar_links_to_history_from_end_of_report(browser, grouped_job):
    browser.open_page(next(grouped_job.run_directories[0].glob("*/report.html")), width=390)
    browser.evaluate("scrollTo(0, document.body.scrollHeight)")
    link = browser.find_element("nav a[href='../../index.html']")
    bounds = browser.get_bounds(link)
    assert 0 <= bounds["top"] < 10
    assert bounds["right"] < 390
    link.click()
    browser.wait_until(lambda: browser.driver.current_url == (grouped_job.archive_directory / "index.html").as_uri())
