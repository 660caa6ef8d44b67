import pickle
import re
import subprocess
import sys

import pytest
from PIL import Image

import leastwise
from leastwise.errors import InputError
from leastwise.report.document import build_figures, render_notebook_summary, render_terminal_summary
from report.reports import (
    analyze_penguins,
    analyze_small_table,
    extract_text,
    make_table,
    read_pdf,
    render_analysis,
    render_html,
    replace_settings,
)

MARKUP = '<img src=x onerror="alert(1)">{{ 7*7 }}'


def test_settings_apply_title_author_accent_labels_and_sign_off(tmp_path):
    Image.new("CMYK", (2000, 500)).save(tmp_path / "logo.jpg")
    settings = {
        "title": "Yield trial",
        "author": "Field team",
        "accent": "#6b2d7a",
        "logo": tmp_path / "logo.jpg",
        "columns": {"Y": {"label": "Yield", "unit": "kg"}, "x": {"label": "Rain", "unit": "mm"}},
        "sign_off": [{"role": "Reviewer"}],
    }
    html = render_html(analyze_small_table(), **settings)
    for expected in ("Yield trial", "Field team", "higher for each increase of 1 mm in Rain", "Date Reviewer"):
        assert expected in extract_text(html)
    assert "color: #6b2d7a" in html and '<img class="logo" src="data:image/png' in html
    observed = build_figures(
        analyze_small_table().results,
        analyze_small_table().plot_data,
        replace_settings(analyze_small_table(), **settings).settings,
    )[0]
    assert (observed.y.label, observed.accent) == ("Observed Yield (kg)", "#6b2d7a")


def test_notes_render_markdown_without_html_or_images():
    html = render_html(
        analyze_small_table(), notes="# Scope\n\n**Firm** <script>x</script> ![a](logo.png) [b](javascript:x)"
    )
    assert "<h3>Scope</h3>" in html and "<strong>Firm</strong> &lt;script&gt;" in html
    assert 'src="logo.png"' not in html and 'href="javascript' not in html


def test_template_directory_overrides_one_block(tmp_path):
    (tmp_path / "report.html").write_text(
        '{% extends "leastwise/report.html" %}'
        "{% block methods %}<p>Ours, on {{ results.data.rows_used }}.</p>{% endblock %}"
    )
    text = extract_text(render_html(analyze_small_table(), templates=tmp_path))
    assert "Methods Ours, on 120. Provenance" in text and "Can I predict with it?" in text


@pytest.mark.parametrize("invalid_source", ["{{ nothing.here }}", "{% if %}", '{% include "absent.html" %}'])
def test_override_error_reports_file_and_line(tmp_path, invalid_source):
    (tmp_path / "sections").mkdir()
    (tmp_path / "sections" / "methods.html").write_text(f"\n{invalid_source}")
    with pytest.raises(InputError, match=r"methods\.html, line 2"):
        render_html(analyze_small_table(), templates=tmp_path)


@pytest.mark.parametrize(("key", "message"), [("logo", "Cannot read the logo"), ("templates", "does not exist")])
def test_missing_logo_or_template_directory_raises_input_error(tmp_path, key, message):
    with pytest.raises(InputError, match=message):
        render_html(analyze_small_table(), **{key: tmp_path / "absent"})


def test_user_text_is_escaped():
    frame = (
        make_table().replace({"g": {"b": f"{MARKUP}\x1b[31m"}}).rename(columns={"x": f"x{MARKUP}", "y": f"$y${MARKUP}"})
    )
    frame.iloc[0, 0] = None
    settings = {
        "title": f"</style>{MARKUP}",
        "columns": {"z": {"label": "z\x1b[31m\x07"}},
        "author": MARKUP,
        "exclude": [f"2: {MARKUP}"],
        "sign_off": [{"role": MARKUP}],
    }
    analysis = leastwise.analyze(frame, target=frame.columns[-1], **settings)
    html, terminal = render_html(analysis), render_terminal_summary(analysis.results, analysis.settings)
    for page in (html, render_notebook_summary(analysis.results, analysis.settings)):
        assert "<img src=x" not in page and 'onerror="' not in page and "&amp;lt;" not in page
        assert f"x{MARKUP}" in extract_text(page)
    assert html.count("</style>") == 1
    assert MARKUP in terminal and "[U+0007]" in terminal
    assert not {"\x1b", "\x07"} & set(html + terminal)


@pytest.mark.parametrize(("formats", "names"), [("json", []), ("html", ["report.html"]), ("pdf", ["report.pdf"])])
def test_render_report_writes_only_requested_formats(formats, names):
    assert set(render_analysis(analyze_small_table(), format=formats).files) == {
        *names,
        "results.json",
        *["coefficients.csv"] * len(names),
    }


def test_summaries_and_chart_list_import_no_heavy_library():
    script = (
        "import pickle, sys; from leastwise.report import document; r, e, s = pickle.load(sys.stdin.buffer);"
        "document.render_terminal_summary(r, s); document.render_notebook_summary(r, s);"
        "pickle.dumps(document.build_figures(r, e, s));"
        "print({'matplotlib', 'weasyprint', 'scipy', 'pandas'} & set(sys.modules))"
    )
    payload = pickle.dumps(
        (analyze_small_table().results, analyze_small_table().plot_data, analyze_small_table().settings)
    )
    assert subprocess.run([sys.executable, "-c", script], input=payload, capture_output=True).stdout.strip() == b"set()"


@pytest.mark.parametrize("sections", [["coefficients", "methods"], ["summary"]])
def test_section_selection_leaves_no_dangling_link(sections):
    html = render_html(analyze_penguins(), sections=sections, notes="Mine.")
    assert set(re.findall(r'<h2 id="(\w+)"', html)) == {"notes", *sections} - {"summary"}
    assert set(re.findall(r'href="#([^"]+)"', html)) <= set(re.findall(r' id="([^"]+)"', html))
    assert "Collinearity" in extract_text(html)


def test_summary_only_pdf_has_one_page():
    assert (
        len(read_pdf(render_analysis(analyze_penguins(), sections="summary", format="pdf").files["report.pdf"]).pages)
        == 1
    )


def test_html_links_to_sibling_files(tmp_path):
    paths = replace_settings(analyze_penguins(), format="html,xlsx,svg").write(tmp_path)
    links = re.findall(r'href="\./([^"]+)"', paths["report.html"].read_text())
    assert set(links) == {"report.xlsx", "figures/", "results.json", "coefficients.csv", "left_out_rows.csv"}
    assert all((tmp_path / link).exists() for link in links)
