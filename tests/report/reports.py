"""Small analyses for the report's tests, and readers of the rendered output."""

import io
import os
import re
import shutil
from dataclasses import replace
from functools import cache
from html import unescape

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

import leastwise
from leastwise.report.render import render_report
from leastwise.settings import Settings
from tables import DATA_DIRECTORY


def make_table(rows=120, seed=1):
    """Return a frame of `rows` rows in which y is linear in x, z and the category g."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.uniform(1, 9, rows), "z": rng.normal(size=rows), "g": rng.choice(list("abc"), rows)})
    return frame.assign(y=20 + 2 * frame.x - 3 * frame.z + (frame.g == "b") + rng.normal(size=rows))


@cache
def analyze_penguins():
    return leastwise.analyze(DATA_DIRECTORY / "penguins.csv", target="body_mass_g")


@cache
def analyze_small_table():
    return leastwise.analyze(make_table(), target="y")


def replace_settings(analysis, **settings):
    """Return `analysis` with `settings` that affect only the report, without refitting."""
    return replace(analysis, settings=Settings.parse(analysis.settings.model_dump(exclude_unset=True) | settings))


def render_analysis(analysis, data_files=(), **settings):
    return render_report(
        analysis.results, analysis.plot_data, replace_settings(analysis, **settings).settings, data_files
    )


def render_html(analysis, **settings):
    return render_analysis(analysis, format="html", **settings).files["report.html"].decode()


def extract_text(html):
    """Return the visible text of `html`, with whitespace collapsed."""
    body = re.sub(r"<(style|script).*?</\1>", "", html, flags=re.DOTALL)
    block_markup = re.sub(r"</?(b|a|span|code|sup)\b[^>]*>", "", body)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", block_markup)).split())


def read_pdf(content):
    return PdfReader(io.BytesIO(content))


def find_program(name, variable):
    """Return the path in the environment `variable`, or of `name` on PATH. Otherwise skip the test, or fail in CI."""
    if not (path := os.environ.get(variable) or shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH, and {variable} is not set")
    return path
