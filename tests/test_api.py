"""Tables and figures in Python."""

import io
import pickle
from xml.etree import ElementTree

import pytest
from PIL import Image

from leastwise import InputError
from report.reports import analyze_penguins


def test_data_frames_match_results_json():
    analysis, stored = analyze_penguins(), analyze_penguins().to_dict()
    for term, fields in stored["ols"]["coefficients"].items():
        expected = {name: value for name, value in fields.items() if value is not None}
        assert analysis.coefficients.loc[term, list(expected)].to_dict() == expected
    assert analysis.checks.status.to_dict() == {name: check["status"] for name, check in stored["checks"].items()}
    assert list(analysis.solvers.empirical_risk) == [run["empirical_risk"] for run in stored["solvers"]]
    assert analysis.models.r_squared.to_dict() == {stored["model"]["formula"]: stored["ols"]["r_squared"]}
    with pytest.raises(InputError, match="Did you mean 'checks'"):
        analysis.table("check")


def test_figures_display_and_save(tmp_path):
    figures = analyze_penguins().figures
    png, metadata = figures["residuals"]._repr_png_()
    assert Image.open(io.BytesIO(png)).width == 2 * metadata["width"]
    assert figures._repr_html_().count("<img") == len(figures) > 10
    figures["partial_2"].save(tmp_path / "a.svg")
    assert ElementTree.parse(tmp_path / "a.svg").getroot().tag.endswith("svg")
    with pytest.raises(InputError, match=r"\.png or \.svg"):
        figures["partial"].save(tmp_path / "a.jpg")


def test_analysis_pickle_round_trip():
    assert pickle.loads(pickle.dumps(analyze_penguins())).rows().equals(analyze_penguins().rows())
