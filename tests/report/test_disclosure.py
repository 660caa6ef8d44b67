"""No output holds a cell that the report does not show, or that the user did not ask for."""

import io
import json
import re
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from pypdf.generic import StreamObject

from commands import invoke_cli
from leastwise.runs.archive.manifest import write_manifest

NAME = re.compile(r"Zed\d{3}")
QUICK_FLAGS = ("--no-search", "--gd-max-iter", 1, "--sgd-max-iter", 1)


def make_staff_table(person_count, year_count=1):
    rng, row_count = np.random.default_rng(3), person_count * year_count
    people, years = np.divmod(np.arange(row_count), year_count)
    tenure = rng.uniform(0, 30, row_count).round(1)
    salary = (50_000 + 900 * tenure + 4_000 * rng.standard_t(3, row_count)).round(2)
    names = [f"Zed{person:03}" for person in people]
    return pd.DataFrame({"name": names, "year": 2010 + years, "tenure": tenure, "salary": salary})


def run_report(directory, table, *flags):
    table.to_csv(directory / "staff.csv", index=False)
    process = invoke_cli("run", directory / "staff.csv", "--out", directory / "out", *QUICK_FLAGS, *flags)
    assert process.returncode == 0, process.stderr
    return directory / "out"


def dump_pdf_objects(path):
    """Return every object of the PDF as text, with its streams decompressed."""
    reader = PdfReader(path)
    objects = (reader.get_object(number) for number in range(1, reader.trailer["/Size"]))
    return " ".join(f"{item} {item.get_data() if isinstance(item, StreamObject) else ''}" for item in objects)


def read_printed_text(path):
    return " ".join(page.extract_text() for page in PdfReader(path).pages)


def assert_pdf_verifies(out, tmp_path):
    shutil.copy(out / "report.pdf", tmp_path / "alone.pdf")
    for target in (out, tmp_path / "alone.pdf"):
        process = invoke_cli("verify", target, "--data", tmp_path / "staff.csv")
        assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.parametrize("sections", ["summary", "data,coefficients,risk,diagnostics,provenance"])
def test_documents_without_influence_section_name_no_row(tmp_path, sections):
    flags = ("--formula", "salary ~ tenure", "--label", "name", "--format", "html,pdf,docx,xlsx,svg,tex")
    out = run_report(tmp_path, make_staff_table(120), *flags, "--sections", sections)
    results = json.loads((out / "results.json").read_bytes())
    salaries = [str(row["observed"]) for row in results["furthest"][1:4]]
    assert NAME.search(json.dumps(results))
    texts = {path.name: path.read_text() for path in (out / "report.html", *out.glob("figures/*"))}
    texts["pdf"] = dump_pdf_objects(out / "report.pdf")
    assert "schema_version" in texts["pdf"]
    for name in ("report.docx", "report.xlsx"):
        with zipfile.ZipFile(out / name) as archive:
            texts[name] = str([archive.read(member) for member in archive.namelist()])
    assert [name for name, text in texts.items() if NAME.search(text)] == []
    assert sum(salary in texts["pdf"] for salary in salaries) <= 1  # One may coincide with a quantile.
    assert_pdf_verifies(out, tmp_path)


@pytest.mark.parametrize(
    ("year_count", "flags"),
    [(1, ("--formula", "salary ~ tenure", "--label", "name")), (3, ("--formula", "salary ~ tenure | name"))],
)
def test_full_pdf_embeds_only_names_that_it_prints(tmp_path, year_count, flags):
    out = run_report(tmp_path, make_staff_table(60, year_count), *flags, "--format", "pdf")
    embedded = PdfReader(out / "report.pdf").attachments["results.json"][0].decode()
    assert set(NAME.findall(embedded)) == set(NAME.findall(read_printed_text(out / "report.pdf"))) != set()
    assert_pdf_verifies(out, tmp_path)


def test_summary_pdf_holds_no_absorbed_level_or_example_cell(tmp_path):
    table = make_staff_table(40, 3).iloc[2:].astype({"salary": object})
    table.loc[5, "salary"] = "$77,123.45"
    out = run_report(tmp_path, table, "--formula", "salary ~ tenure | name", "--sections", "summary", "--format", "pdf")
    assert "77,123.45" in (out / "results.json").read_text()
    objects = dump_pdf_objects(out / "report.pdf")
    assert not NAME.search(objects)
    assert "77,123.45" not in objects
    (tmp_path / "copy.json").write_bytes(PdfReader(out / "report.pdf").attachments["results.json"][0])
    assert "omits the absorbed effects" in invoke_cli("predict", tmp_path / "copy.json", tmp_path / "staff.csv").stderr


def test_redacted_pdf_detects_edits_to_withheld_rows_and_to_the_data(tmp_path):
    table = make_staff_table(50)
    out = run_report(tmp_path, table, "--formula", "salary ~ tenure", "--sections", "summary", "--format", "pdf")
    table.assign(salary=table.salary + 1).to_csv(tmp_path / "other.csv", index=False)
    assert "Intercept.estimate" in invoke_cli("verify", out / "report.pdf", "--data", tmp_path / "other.csv").stdout
    (out / "results.json").write_text((out / "results.json").read_text().replace('"label": null', '"label": "x"', 1))
    write_manifest(out)
    assert "not the one embedded" in invoke_cli("verify", out).stdout


@pytest.mark.parametrize("formula", ["salary ~ tenure", "salary ~ lag(tenure)"])
@pytest.mark.parametrize(("settings", "is_named"), [({}, False), ({"unit": "name"}, True), ({"cluster": "name"}, True)])
def test_unit_is_disclosed_only_if_named(analyze_quickly, formula, settings, is_named):
    table = make_staff_table(20, 6)
    table.loc[8, "salary"], table.loc[20, "name"] = np.nan, "zed003"
    analysis = analyze_quickly(table, formula=formula, time="year", format="html,rows", **settings)
    assert analysis.results.data.columns["name"].role in ("unit", "cluster")
    files = analysis.render()[0]
    for content in files.values():
        if not isinstance(content, bytes):
            content.seek(0)
    contents = {name: content if isinstance(content, bytes) else content.read() for name, content in files.items()}
    assert ("name" in pd.read_csv(io.BytesIO(contents["left_out_rows.csv"]))) == is_named
    assert any(re.search(rb"[Zz]ed\d{3}\b", content) for content in contents.values()) == is_named
