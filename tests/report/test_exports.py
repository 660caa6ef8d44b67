"""Each export format, read back with an independent reader."""

import csv
import datetime
import io
import json
import re
import subprocess
import warnings
import zipfile
from functools import cache
from typing import get_args
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pypdf import PdfReader

import leastwise
from commands import invoke_cli
from leastwise.errors import InputError
from leastwise.report.exports import worksheet
from leastwise.report.exports.html_elements import DocumentTable, read_sections
from leastwise.report.exports.table_file import write_table
from leastwise.report.render import WRITERS
from leastwise.settings.report import OUTPUTS, Format
from report.reports import (
    DATA_DIRECTORY,
    analyze_penguins,
    extract_text,
    find_program,
    make_table,
    render_analysis,
    render_html,
)

WORD, SVG = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}", "{http://www.w3.org/2000/svg}"
EXPORTS = "xlsx,docx,tex,svg"
FORMULA, MARKUP, RICH, COMMAND = "=1+1", "<b>&amp;</b>", "<r><t>x</t></r>", r"[1]\input{x}$%#_^~&--"


@cache
def render_penguins():
    return render_analysis(analyze_penguins(), format=EXPORTS).files


@cache
def render_special_characters():
    frame = make_table().rename(columns={"x": FORMULA, "z": RICH, "y": MARKUP}).replace({"g": {"b": "b\x07"}})
    frame[COMMAND] = np.random.default_rng(2).normal(size=len(frame))
    return render_analysis(leastwise.analyze(frame, target=MARKUP, title=FORMULA, format="json"), format=EXPORTS).files


def load_workbook(content):
    return openpyxl.load_workbook(io.BytesIO(content))


def read_records(sheet):
    names, *rows = sheet.values
    return [dict(zip(names, row, strict=True)) for row in rows]


def read_word_body(content):
    return ElementTree.fromstring(zipfile.ZipFile(io.BytesIO(content)).read("word/document.xml"))


def get_word_text(element):
    return "".join(text.text or "" for text in element.iter(f"{WORD}t"))


def test_every_format_has_a_writer():
    assert set(WRITERS) == set(OUTPUTS) == set(get_args(Format))


def test_xlsx_values_match_results_json():
    book, results = load_workbook(render_penguins()["report.xlsx"]), json.loads(render_penguins()["results.json"])
    assert {"Summary", "Coefficients", "Models", "Checks", "Solvers", "Ledger"} <= set(book.sheetnames)
    stored = {
        "Coefficients": results["ols"]["coefficients"].values(),
        "Checks": results["checks"].values(),
        "Solvers": results["solvers"],
    }
    for name, expected in stored.items():
        for row, record in zip(read_records(book[name]), expected, strict=True):
            numbers = {key: value for key, value in record.items() if isinstance(value, float | int)}
            assert numbers and {key: row[key] for key in numbers} == pytest.approx(numbers, rel=1e-14, abs=0)
    assert read_records(book["Models"])[0]["holdout_rmse"] == pytest.approx(results["risk"]["holdout_mse"] ** 0.5)
    assert {row[0]: row[1] for row in book["Summary"].values}["r_squared"] == pytest.approx(results["ols"]["r_squared"])
    assert {row[0]: row[1] for row in book["Ledger"].values}["No value of sex"] == 9
    html = extract_text(render_html(analyze_penguins()))
    assert all(row["sentence"] in html for row in read_records(book["Checks"]))


def test_exports_identify_reported_p_value():
    render_penguins()["coefficients.csv"].seek(0)
    lines = list(csv.DictReader(io.StringIO(render_penguins()["coefficients.csv"].read().decode())))
    sheet = load_workbook(render_penguins()["report.xlsx"])["Coefficients"]
    for rows in (lines, read_records(sheet)):
        assert list(rows[0]).index("reported_p_value") < list(rows[0]).index("p_value")
        assert all(row["reported_p_value"] == row["robust_p_value"] != row["p_value"] for row in rows)
        assert {row["reported_errors"] for row in rows} == {"hc3"}
    assert [cell.value for cell in sheet[1]][:4] == ["term", "estimate", "robust_std_error", "reported_p_value"]
    assert {cell.value for cell in sheet[1]} == set(lines[0])
    assert "Classical" in next(cell for cell in sheet[1] if cell.value == "p_value").comment.text
    assert b"HC3 standard errors, on which the report rests" in render_penguins()["coefficients.tex"]


def test_docx_headings_tables_and_figures_match_html():
    body, html = read_word_body(render_penguins()["report.docx"]), render_html(analyze_penguins())
    headings = [
        get_word_text(p) for p in body.iter(f"{WORD}p") if p.find(f".//{WORD}pStyle[@{WORD}val='Heading1']") is not None
    ]
    assert headings == [extract_text(heading) for heading in re.findall(r"<h2.*?</h2>", html)]
    assert len(list(body.iter(f"{WORD}tbl"))) == html.count("<table")
    described = [element.get("descr") for element in body.iter() if element.tag.endswith("}docPr")]
    assert len(described) == html.count("<figure") and all(described)

    rows = [[get_word_text(cell) for cell in row.iter(f"{WORD}tc")] for row in body.iter(f"{WORD}tr")]
    start = next(index for index, row in enumerate(rows) if row[:2] == ["Term", "Estimate"]) + 1
    for row, term in zip(rows[start:], analyze_penguins().results.ols.coefficients.values(), strict=False):
        assert float(row[1].replace(",", "")) == pytest.approx(term.estimate, abs=term.std_error / 100)


def compile_latex(content, directory):
    (directory / "coefficients.tex").write_bytes(content)
    source = r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}\input{coefficients}\end{document}"
    (directory / "paper.tex").write_text(source)
    subprocess.run(
        [find_program("pdflatex", "PDFLATEX"), "-halt-on-error", "paper"],
        cwd=directory,
        check=True,
        capture_output=True,
    )
    return PdfReader(directory / "paper.pdf").pages[0].extract_text()


def test_latex_estimates_and_robust_std_errors(tmp_path):
    text = compile_latex(render_penguins()["coefficients.tex"], tmp_path).replace("−", "-").replace(",", "")
    pairs = re.findall(r"(-? ?[\d.]+)[ ∗*]*\n\(([\d.]+) ?\)", text.partition("Rows used")[0])
    for (estimate, error), term in zip(pairs, analyze_penguins().results.ols.coefficients.values(), strict=True):
        assert float(estimate.replace(" ", "")) == pytest.approx(term.estimate, abs=term.robust_std_error / 100)
        assert float(error) == pytest.approx(term.robust_std_error, rel=5e-3)


def test_svg_count_and_point_coordinates():
    figures = {
        name: ElementTree.fromstring(content) for name, content in render_penguins().items() if name.endswith(".svg")
    }
    assert len(figures) == render_html(analyze_penguins()).count("<figure")
    scatter, svg = analyze_penguins().plot_data.observed, figures["figures/observed.svg"]
    points = np.array([(float(dot.get("cx")), float(dot.get("cy"))) for dot in max(svg.iter(f"{SVG}g"), key=len)])
    assert (
        np.corrcoef(points[:, 0], scatter.x)[0, 1] > 0.99999 and np.corrcoef(points[:, 1], scatter.y)[0, 1] < -0.99999
    )
    assert "Observed body_mass_g" in [text.text for text in svg.iter(f"{SVG}text")]


def test_exports_escape_user_text(tmp_path):
    files = render_special_characters()
    cells = [cell for sheet in load_workbook(files["report.xlsx"]) for row in sheet.rows for cell in row]
    assert {FORMULA, RICH, COMMAND} <= {cell.value for cell in cells}
    assert "f" not in {cell.data_type for cell in cells}
    assert {FORMULA, RICH, MARKUP, COMMAND} <= set(
        map(get_word_text, read_word_body(files["report.docx"]).iter(f"{WORD}tc"))
    )
    texts = {text.text for text in ElementTree.fromstring(files["figures/coefficients.svg"]).iter(f"{SVG}text")}
    assert {FORMULA, RICH, COMMAND} <= texts
    assert "input{x}$%#" in compile_latex(files["coefficients.tex"], tmp_path).replace(" ", "")


def test_exports_are_deterministic_and_verified(tmp_path):
    assert all(
        content == render_penguins()[name]
        for name, content in render_analysis(analyze_penguins(), format=EXPORTS).files.items()
        if isinstance(content, bytes)
    )
    invoke_cli(
        "run", DATA_DIRECTORY / "study_hours.csv", "--target", "score", "--format", f"{EXPORTS},rows", "--out", tmp_path
    )
    checksums = json.loads((tmp_path / "manifest.json").read_text())["sha256"]
    assert {"report.xlsx", "report.docx", "coefficients.tex", "rows.csv", "figures/observed.svg"} <= set(checksums)
    assert invoke_cli("verify", tmp_path).returncode == 0
    (tmp_path / "figures" / "observed.svg").write_text("<svg/>")
    assert invoke_cli("verify", tmp_path).returncode == 3


BLOCKS = [
    pa.table(
        {
            "n": ["1", ""],
            "x": [1, 2],
            "zip": ["01234", "5"],
            "note": [FORMULA, None],
            "day": [datetime.date(2020, 1, 2)] * 2,
        }
    ),
    pa.table({"n": ["3"], "x": [0.5], "zip": [7], "note": [RICH], "day": [datetime.date(2021, 3, 4)]}),
]


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_write_table_unifies_block_types(suffix):
    write_table(BLOCKS, file := io.BytesIO(), suffix)
    if suffix == ".xlsx":
        rows = read_records(load_workbook(file.getvalue()).active)
    else:
        rows = pl.read_parquet(file.getvalue()).to_dicts()
    assert [row["n"] for row in rows] == [1, None, 3]
    assert [row["x"] for row in rows] == [1, 2, 0.5]
    assert [row["zip"] for row in rows] == ["01234", "5", "7"]
    assert [row["note"] for row in rows] == [FORMULA, None, RICH]
    assert rows[2]["day"].timetuple()[:3] == (2021, 3, 4)


@pytest.mark.parametrize("cells", [np.zeros(worksheet.MAX_ROWS), ["x" * 40_000]], ids=["rows", "characters"])
def test_write_table_rejects_data_over_excel_limits(cells):
    with pytest.raises(InputError, match=r"(?i)holds.*csv"):
        write_table([pa.table({"a": cells})], io.BytesIO(), ".xlsx")


def test_exports_include_comparison_models_and_effects(tmp_path):
    analysis = leastwise.analyze(
        make_table(), formula="y ~ x + g", versus=["y ~ x + z + g"], focus="g", contrast=["2 * x"], format="json"
    )
    files, results = render_analysis(analysis, format=EXPORTS).files, analysis.results
    book, comparison = load_workbook(files["report.xlsx"]), results.models["y ~ x + z + g"]
    assert [row["r_squared"] for row in read_records(book["Models"])] == pytest.approx(
        [results.ols.r_squared, comparison.r_squared]
    )
    assert [row["estimate"] for row in read_records(book["Rivals"])] == pytest.approx(
        [term.estimate for term in comparison.coefficients.values()]
    )
    assert {row["level"]: row["estimate"] for row in read_records(book["Means"])} == pytest.approx(
        {level: mean.estimate for level, mean in results.means["g"].items()}
    )
    assert [len(read_records(book[name])) for name in ("Anova", "Pairs", "Contrasts")] == [2, 3, 1]
    assert len(list(read_word_body(files["report.docx"]).iter(f"{WORD}tbl"))) == render_html(analysis).count("<table")
    text = compile_latex(files["coefficients.tex"], tmp_path)
    assert re.search(rf"{results.ols.r_squared:.3f} +{comparison.r_squared:.3f}", text)


def test_comparison_table_numeric_cells_and_reported_p_value():
    analysis = leastwise.analyze(make_table(), formula="y ~ x", versus=["y ~ x + z", "y ~ g"], format="json")
    larger = analysis.results.models["y ~ x + z"]
    estimates, tests = (
        element for element in read_sections(render_html(analysis))["models"] if isinstance(element, DocumentTable)
    )
    z = next(row for row in estimates.rows if row[0].text == "z")
    assert [cell.value for cell in z[1:5]] == [
        None,
        None,
        larger.coefficients["z"].estimate,
        larger.coefficients["z"].robust_std_error,
    ]
    assert [row[2].text for row in tests.rows[1:]] == ["1", "–"]
    row = analysis.models.loc["y ~ x + z"]
    assert row.reported_p_value == larger.robust_nested_p_value != row.nested_p_value
    assert analysis.table("fit").empirical_risk[0] == analysis.results.risk.empirical.squared


def test_latex_notes_state_model_specification(tmp_path):
    frame = make_table(300).assign(shop=np.arange(300) % 30, w=np.arange(300) % 4 + 1)
    frame = frame.rename(columns={"x": "ΔCO₂ ≥ 5", "z": (long := "the answer to a long question " * 3 + "end")})
    terms = f"`ΔCO₂ ≥ 5` + `{long}`"
    analysis = leastwise.analyze(
        frame,
        formula=f"log(y) ~ {terms} | shop",
        versus=[f"y ~ {terms}"],
        cluster="shop",
        weights="w",
        where="w > 1",
        format="json",
    )
    text = " ".join(compile_latex(render_analysis(analysis, format="tex").files["coefficients.tex"], tmp_path).split())
    assert "Overfull" not in (tmp_path / "paper.log").read_text(errors="replace")
    for phrase in ("log(y) y", "of shop Yes No", "clusters are by shop", "weighted by w", "own units", "where: w"):
        assert phrase in text


def test_xlsx_truncates_formula_over_cell_limit():
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(30, 330))).add_prefix("question" * 13)
    analysis = leastwise.analyze(frame.assign(y=frame.sum(axis=1)), target="y", ridge_lambda=1, format="json")
    formula = read_records(load_workbook(render_analysis(analysis, format="xlsx").files["report.xlsx"])["Models"])[0][
        "formula"
    ]
    assert len(formula) == worksheet.MAX_CHARACTERS and formula.endswith(worksheet.TRUNCATION_NOTE)


def test_docx_page_numbers_language_and_link_removal():
    package = zipfile.ZipFile(io.BytesIO(render_penguins()["report.docx"]))
    assert (
        ElementTree.fromstring(package.read("word/footer1.xml")).find(f".//{WORD}fldSimple").get(f"{WORD}instr")
        == "PAGE"
    )
    assert "the\u00a0evidence." in render_html(analyze_penguins())
    assert "the\u00a0evidence." not in get_word_text(read_word_body(render_penguins()["report.docx"]))
    assert ElementTree.fromstring(package.read("word/styles.xml")).find(f".//{WORD}lang").get(f"{WORD}val") == "en-GB"


def test_ridge_total_gives_reason_for_missing_interval(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(30, 40))).add_prefix("x")
    frame = frame.assign(y=frame.sum(axis=1), day=pd.date_range("2024-01-01", periods=30))
    leastwise.analyze(frame, target="y", time="day", ridge_lambda=1, format="json").write(tmp_path)
    with warnings.catch_warnings(action="ignore"):  # that the run is unfit to predict with
        total, rows = (leastwise.predict(tmp_path, frame, total=period) for period in ("all", None))
    assert total.total[0] == pytest.approx(rows.expected.sum()) and "ridge" in total.reason[0]


def test_report_notes_level_only_in_holdout():
    frame = make_table().assign(day=pd.date_range("2024-01-01", periods=120))
    frame.loc[110:, "g"] = "late"
    text = extract_text(render_html(leastwise.analyze(frame, formula="y ~ x + g", time="day", format="json")))
    assert "for 26 held-out times. Times with a level that no training row has are left out" in text
    assert "determine only 4 of the model’s 5 coefficients" in text


def test_report_states_effective_df_for_any_penalty():
    small, large = (
        extract_text(
            render_html(leastwise.analyze(make_table(), formula="y ~ x + z", ridge_lambda=penalty, format="json"))
        )
        for penalty in (1e-4, 1)
    )
    assert "leaves 3.00 effective coefficients of 3" in small and "fit hardly changes" not in small
    assert "leaves 2.00 effective coefficients of 3" in large
