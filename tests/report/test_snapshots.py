"""The text of each section of two reports. After a deliberate change, run `make snapshots` and read the diff."""

import os
import re
from html import unescape
from pathlib import Path

import pytest

import leastwise
from report.reports import render_html
from tables import DATA_DIRECTORY

SNAPSHOTS = Path(__file__).parent / "snapshots"
REPORTS = {
    "penguins": ("penguins.csv", {"target": "body_mass_g"}),
    "weekly_sales": ("weekly_sales.csv", {"target": "sales", "time": "week"}),
}
NUMBER = r"[<>−]?\d[\d,]*(\.\d+)?(e−?\d+)?"


def extract_sections(html):
    """Return each section's text by its anchor, with a line for each paragraph or table row."""
    texts = {}
    for section in re.findall(r"<section.*?</section>", html, re.DOTALL):
        name = re.search(r'id="([^"]+)"', section)[1]
        text = re.sub(r'<span class="spot.*?</span></span>', "", " ".join(section.split()))
        text = re.sub(r"</t[dh]>(?!</tr>)", " | ", text)
        text = re.sub(r"</(p|h\d|li|tr|div|caption|figcaption)>|<br>", "\n", text)
        lines = (" ".join(line.split()) for line in unescape(re.sub(r"<[^>]*>", "", text)).splitlines())
        texts[name] = mask_unstable_text(name, "".join(f"{line}\n" for line in lines if line))
    return texts


def mask_unstable_text(section, text):
    """Hide what varies with the machine or a library: versions, and the solvers' steps and rounding errors."""
    if section == "solvers":
        return re.sub(NUMBER, "#", text)
    return re.sub(r"Software\..*?(?=Run at)", "Software. # ", re.sub(rf"{NUMBER}(?= (significant )?digits)", "#", text))


@pytest.mark.parametrize("name", REPORTS)
def test_section_text_matches_snapshot(name, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    file, settings = REPORTS[name]
    actual = extract_sections(render_html(leastwise.analyze(DATA_DIRECTORY / file, format="html", **settings)))
    directory = SNAPSHOTS / name
    if os.environ.get("REFRESH_SNAPSHOTS"):
        directory.mkdir(parents=True, exist_ok=True)
        for path in directory.iterdir():
            path.unlink()
        for section, text in actual.items():
            (directory / f"{section}.txt").write_text(text, encoding="utf-8")
    assert sorted(actual) == sorted(path.stem for path in directory.iterdir())
    for section, text in actual.items():
        assert text == (directory / f"{section}.txt").read_text(encoding="utf-8"), section
