import json
import os
import re
import subprocess
import sys
import tempfile
from datetime import datetime
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import leastwise
from leastwise.errors import MachineError
from leastwise.report.document import build_figures
from leastwise.report.figures.draw import render_chart
from leastwise.report.pdf import archival
from leastwise.report.pdf.archival import render_pdf
from report.reports import (
    DATA_DIRECTORY,
    analyze_penguins,
    analyze_small_table,
    find_program,
    make_table,
    read_pdf,
    render_analysis,
)

UNASSIGNED = "\u0378"  # no font has it
NOTES = (
    "##### Deep heading\n\n*Soft*, [a **bold** `link`](https://example.org)\n\n"
    "1. one\n   - two\n\n|a|b|\n|-|-|\n|1|2|\n\n    code\n\n---"
)


@cache
def render_penguins():
    return render_analysis(analyze_penguins(), format="pdf")


@cache
def analyze_unusual_names():
    frame = make_table().rename(columns={"x": f"x{UNASSIGNED}\uf0e0", "z": "العمر 😀", "y": "房价"})
    frame["store"] = [f"store {row % 35}" for row in range(len(frame))]
    return leastwise.analyze(frame, target="房价")


def test_verapdf_accepts_both_standards(tmp_path):
    verapdf = find_program("verapdf", "VERAPDF")
    Image.new("RGBA", (90, 30), (20, 90, 160, 128)).save(tmp_path / "logo.png")
    appearance = {
        "logo": tmp_path / "logo.png",
        "notes": NOTES,
        "sign_off": [{"role": "Analyst"}],
        "author": "A & B\x01",
    }
    reports = [
        render_analysis(analyze_penguins(), format="pdf", edition="brief", **appearance),
        render_penguins(),
        render_analysis(
            analyze_unusual_names(), [("数据.csv", b"x,y\n")], format="pdf", lang="zh", paper="letter", **appearance
        ),
    ]
    paths = [tmp_path / f"{index}.pdf" for index in range(len(reports))]
    for path, report in zip(paths, reports, strict=True):
        path.write_bytes(report.files["report.pdf"])
    for standard in ("3a", "ua1"):
        command = [verapdf, "--flavour", standard, "--format", "text", "--verbose", *paths]
        output = subprocess.run(command, capture_output=True, text=True).stdout
        assert output.count("PASS") == len(paths), output


def test_contents_and_bookmarks_page_numbers():
    pdf = read_pdf(render_penguins().files["report.pdf"])
    texts = [page.extract_text() for page in pdf.pages]
    pages = {
        entry.title: pdf.get_destination_page_number(entry) for entry in pdf.outline if not isinstance(entry, list)
    }
    for title in ("Data and cleaning", "Coefficients", "Risk", "Solvers", "Diagnostics", "Methods", "Provenance"):
        assert re.search(rf"{title}[ .]+{pages[title] + 1}(?!\d)", texts[0])
        assert title in texts[pages[title]]
    assert pages["Data and cleaning"] == 1
    assert all("A linear model of body_mass_g" in text for text in texts)


def test_results_and_settings_are_embedded_and_data_only_on_request():
    attachments = read_pdf(render_penguins().files["report.pdf"]).attachments
    assert sorted(attachments) == ["results.json", "settings.json"]
    assert attachments["results.json"] == [analyze_penguins().results.to_json()]
    assert json.loads(attachments["settings.json"][0]) == analyze_penguins().results.settings
    with_data = read_pdf(
        render_analysis(analyze_small_table(), [("a.csv", b"x,y\n")], format="pdf", paper="letter").files["report.pdf"]
    )
    assert with_data.attachments["a.csv"] == [b"x,y\n"]
    assert list(with_data.pages[0].mediabox) == [0, 0, 612, 792]


def test_embedded_figure_pixels_equal_png(tmp_path):
    charts = build_figures(analyze_penguins().results, analyze_penguins().plot_data, analyze_penguins().settings)
    chart = next(chart for chart in charts if chart.kind == "importance")
    (tmp_path / "figure.png").write_bytes(render_chart(chart).png)
    embedded = read_pdf(render_penguins().files["report.pdf"]).pages[0].images[0].image
    assert np.array_equal(embedded.convert("RGB"), Image.open(tmp_path / "figure.png").convert("RGB"))


def test_missing_glyph_is_shown_as_code_point():
    report = render_analysis(analyze_unusual_names(), format="pdf")
    assert "x[U+0378][U+F0E0]" in read_pdf(report.files["report.pdf"]).pages[1].extract_text()
    assert "[U+0378]" in report.notices[0] and "apt-get install" in report.notices[0]
    assert render_penguins().notices == ()


def test_template_cannot_load_local_file(tmp_path):
    (tmp_path / "extra.css").write_text("h1::after { content: 'LOADED' }")
    link = f'<link rel="stylesheet" href="{(tmp_path / "extra.css").as_uri()}">'
    (tmp_path / "report.html").write_text(
        '{% extends "base.html" %}{% block body %}' + link + "<h1>A</h1>{% endblock %}"
    )
    report = render_analysis(analyze_small_table(), format="pdf", templates=tmp_path)
    assert read_pdf(report.files["report.pdf"]).pages[0].extract_text().split()[0] == "A"
    assert "extra.css" in report.notices[0]


def test_layout_reports_full_temporary_disk(monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", raise_disk_full)
    with pytest.raises(MachineError, match=r"No space left.*TMPDIR"):
        render_pdf("<style>@font-face { font-family: a; src: url(font:bold) }</style>", (), datetime.now(), list)


def test_missing_pango_gives_the_install_command(tmp_path):
    (tmp_path / "weasyprint.py").write_text("raise OSError('cannot load library libpango-1.0-0')")
    command = [
        sys.executable,
        "-m",
        "leastwise",
        "run",
        DATA_DIRECTORY / "study_hours.csv",
        "--target",
        "score",
        "--out",
        "out",
    ]
    pdf, html = (  # -m puts the working directory first on the import path.
        subprocess.run([*command, "--format", name], cwd=tmp_path, capture_output=True, text=True)
        for name in ("pdf", "html")
    )
    assert (pdf.returncode, html.returncode) == (MachineError.exit_code, 0)
    assert re.fullmatch(r"Error: .*install .*pango.*\n", pdf.stderr)
    assert (tmp_path / "out" / "report.html").exists()


def test_xmp_metadata_is_uncompressed():
    assert b'pdfuaid:part="1"' in render_penguins().files["report.pdf"]


def test_two_runs_give_identical_bytes_and_no_paths(tmp_path):
    script = "import sys, leastwise; leastwise.analyze(sys.argv[1], target='score').write(sys.argv[2])"
    runs = [
        subprocess.Popen(
            [sys.executable, "-c", script, DATA_DIRECTORY / "study_hours.csv", tmp_path / seed],
            env=os.environ | {"SOURCE_DATE_EPOCH": "1700000000", "PYTHONHASHSEED": seed, "TZ": zone},
        )
        for seed, zone in (("1", "UTC"), ("2", "Asia/Tokyo"))
    ]
    assert [run.wait() for run in runs] == [0, 0]
    for name in ("report.html", "report.pdf", "results.json"):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "2" / name).read_bytes()
    html = (tmp_path / "1" / "report.html").read_text()
    assert "2023-11-14" in html and "Time (ms)" not in html and str(DATA_DIRECTORY) not in html


def test_penguins_report_has_at_most_ten_pages():
    assert len(read_pdf(render_penguins().files["report.pdf"]).pages) <= 10


def test_shared_fonts_change_no_byte_and_are_removed_with_their_context(tmp_path, monkeypatch):
    def render(text):
        html = f"<html lang=en><title>a</title><style>{font_face}</style><p style='font-family: Report'>{text}"
        return archival.render_pdf(html, (), datetime(2020, 1, 1), lambda: archival.PdfResources((), ())).content

    font_face = "@font-face { font-family: Report; src: url(font:regular); }"
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    expected = render("second")
    with archival.share_fonts():
        render("first")
        assert render("second") == expected
        assert len([*tmp_path.iterdir()]) == 1
    assert not [*tmp_path.iterdir()]
