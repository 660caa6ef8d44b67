import io
import pickle

import numpy as np
import pytest
from PIL import Image

from leastwise.report.figures.canvas import Canvas
from leastwise.report.figures.chart import Axis, Chart, Curve, Intervals, Ribbon, Scatter
from leastwise.report.figures.draw import render_chart
from leastwise.report.figures.scale import Scale
from leastwise.report.figures.style import BLUE
from leastwise.results.plot_data import Mark, ScatterData


def read_pixels(picture):
    return np.asarray(Image.open(io.BytesIO(picture.png)).convert("RGB")).astype(int)


def make_scatter(data, label="x"):
    return Chart("test", Axis(label), Axis("y"), (Scatter(data),))


POINTS = ScatterData(np.arange(3.0), np.arange(3.0))


@pytest.mark.parametrize(
    ("axis", "values", "labels"),
    [
        (Axis(), [-1, 1], ["−1.0", "−0.5", "0", "0.5", "1.0"]),
        (Axis(), [0, 40_000], ["0", "10,000", "20,000", "30,000", "40,000"]),
        (Axis(integer=True), [2007, 2009], ["2007", "2008", "2009"]),
        (Axis(), [1e-30, 3e-30], ["1.0e−30", "1.5e−30", "2.0e−30", "2.5e−30", "3.0e−30"]),
        (Axis(log=True), [0, 1, 1000], ["1", "10", "100", "1,000"]),
        (Axis(dates=True), [18262, 19400], ["2020", "2021", "2022", "2023"]),
        (Axis(categories=("a", "b")), [], ["a", "b"]),
    ],
)
def test_tick_labels(axis, values, labels):
    assert list(Scale.from_data(axis, [values]).compute_ticks(5).values()) == labels


def test_tick_labels_distinct_for_timestamps():
    labels = list(Scale.from_data(Axis(), [[1.7172e12, 1.71728e12]]).compute_ticks(5).values())
    assert len(set(labels)) == len(labels) > 2


def test_density_scatter_shows_single_outlier():
    x, y, counts = np.array([0.0, 100.0]), np.array([0.0, 50.0]), np.array([1_000_000, 1])
    image = read_pixels(render_chart(make_scatter(ScatterData(x, y, counts, (0.4, 0.2)))))
    top_right = image[: len(image) // 4, -image.shape[1] // 4 :]
    assert (top_right[..., 2] - top_right[..., 0] > 25).any()


def test_marker_position_outside_sample_range():
    picture = render_chart(make_scatter(ScatterData(POINTS.x, POINTS.y, marks=(Mark(7, 30.0, -20.0),), sampled=True)))
    (marker,) = picture.markers
    height, width, _ = read_pixels(picture).shape
    red, _, blue = read_pixels(picture)[round(marker.top / 100 * height), round(marker.left / 100 * width)]
    assert marker.row == 7 and marker.left > 80 and marker.top > 60
    assert blue > red + 80


@pytest.mark.parametrize("values", [[], [5.0, 5.0], [np.nan, np.inf], [-1e300, 1e300], [1e-300, 2e-300]])
@pytest.mark.parametrize("log", [False, True])
def test_png_is_opaque_for_degenerate_values(values, log):
    v = np.array(values)
    layers = (Scatter(ScatterData(v, v)), Curve(v, v, label="_a"), Ribbon(v, v, v), Intervals(v, v, v, v))
    image = Image.open(io.BytesIO(render_chart(Chart("test", Axis("x", log), Axis("y", log), layers)).png))
    assert (image.mode, image.convert("RGBA").getpixel((0, 0))) == ("P", (255, 255, 255, 255))


def test_labels_not_parsed_as_mathtext():
    canvas = Canvas(100, 100, BLUE)
    assert canvas.measure_text(r"$\frac{a}$ b $") > canvas.measure_text(r"\frac{a} b")


def test_truncate_text_keeps_both_ends():
    canvas = Canvas(100, 100, BLUE)
    truncated = canvas.truncate_text("spending on " + "very " * 30 + "many things in 2021", 90)
    assert truncated.startswith("spending") and truncated.endswith("2021") and canvas.measure_text(truncated) <= 90


def test_font_fallback_and_missing_glyph_codes():
    assert render_chart(make_scatter(POINTS, "العمر")).missing_characters == frozenset()
    unknown = render_chart(make_scatter(POINTS, "a\u0378"))
    assert unknown.missing_characters == {"\u0378"}
    assert unknown.png == render_chart(make_scatter(POINTS, "a[U+0378]")).png


def test_chart_and_image_pickle_round_trip():
    chart = make_scatter(POINTS)
    assert pickle.loads(pickle.dumps(render_chart(pickle.loads(pickle.dumps(chart))))) == render_chart(chart)
