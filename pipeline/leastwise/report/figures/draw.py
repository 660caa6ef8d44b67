"""Rendering of one chart to PNG or SVG."""

import numpy as np
from numpy.typing import ArrayLike

from leastwise.report.figures.canvas import Box, Canvas
from leastwise.report.figures.chart import Bars, Chart, Curve, Intervals, Layer, RenderedChart, Ribbon, Rule, Scatter
from leastwise.report.figures.frame import Frame, draw_frame
from leastwise.report.figures.scale import Scale
from leastwise.report.figures.style import ACCENT, GRAY, ORANGE, TEXT_COLOR
from leastwise.results.plot_data import ScatterData

SHADE_COUNT = 12
MAX_LABELED_MARKS = 6
MARK_TEXT_SIZE = 6.5


def render_chart(chart: Chart) -> RenderedChart:
    """Rasterize `chart`. A wide chart without marked rows also gets a half-width version."""
    canvas = Canvas(chart.width, chart.height, chart.accent)
    markers = tuple(chart.create_marker(row, x, y) for row, (x, y) in _draw_chart(canvas, chart).items())
    narrow_png = render_chart(chart.to_half_width()).png if chart.is_wide and not markers else None
    return RenderedChart(canvas.to_png(), markers, frozenset(canvas.missing_characters), narrow_png)


def render_svg(chart: Chart) -> bytes:
    """Return `chart` as an SVG file."""
    canvas = Canvas(chart.width, chart.height, chart.accent, " / ".join(filter(None, (chart.y.label, chart.x.label))))
    _draw_chart(canvas, chart)
    return canvas.to_svg()


def _draw_chart(canvas: Canvas, chart: Chart) -> dict[int, tuple[float, float]]:
    """Draw `chart` on `canvas`, and return the canvas coordinates of each marked row."""
    extents = [_get_extent(layer) for layer in chart.layers]
    x = Scale.from_data(chart.x, [*x_values for x_values, _ in extents])
    y = Scale.from_data(chart.y, [*y_values for _, y_values in extents])
    frame = draw_frame(canvas, chart, x, y)
    canvas.clip = frame.box
    for layer in chart.layers:
        _draw_layer(canvas, frame, layer)
    canvas.clip = None
    return _draw_marks(canvas, frame, chart.scatter_data) if chart.scatter_data else {}


def _get_extent(layer: Layer) -> tuple[list[ArrayLike], list[ArrayLike]]:
    """Return the x and y values that the axis limits must include."""
    match layer:
        case Scatter(scatter):
            return [scatter.x, [mark.x for mark in scatter.marks]], [scatter.y, [mark.y for mark in scatter.marks]]
        case Curve():
            return ([], []) if layer.is_guide else ([layer.x], [layer.y])
        case Ribbon():
            return [layer.x], [layer.low, layer.high]
        case Rule():
            return ([layer.position], []) if layer.vertical else ([], [layer.position])
        case Intervals():
            return [layer.estimates, layer.low, layer.high], []
        case Bars():
            return [layer.starts, layer.ends], []


def _draw_layer(canvas: Canvas, frame: Frame, layer: Layer) -> None:
    left, bottom, right, top = frame.box
    match layer:
        case Scatter(scatter):
            _draw_scatter(canvas, frame, scatter)
        case Curve():
            x, y = frame.map_x(layer.x), frame.map_y(layer.y)
            canvas.draw_line(x, y, layer.color, layer.width, layer.dashes)
            if layer.dots:
                canvas.draw_dots(x, y, layer.color, 1.4 if layer.width else 2.4)
        case Ribbon():
            finite = np.isfinite(layer.low) & np.isfinite(layer.high)
            x, low, high = frame.map_x(layer.x[finite]), frame.map_y(layer.low[finite]), frame.map_y(layer.high[finite])
            canvas.fill_polygon(np.r_[x, x[::-1]], np.r_[low, high[::-1]], layer.color, layer.opacity)
        case Rule(vertical=True):
            canvas.draw_line(frame.map_x([layer.position] * 2), [bottom, top], GRAY, 0.7, layer.dashes)
        case Rule():
            canvas.draw_line([left, right], frame.map_y([layer.position] * 2), GRAY, 0.7, layer.dashes)
        case Intervals():
            y = frame.map_y(layer.positions)
            for height, start, end in zip(y, frame.map_x(layer.low), frame.map_x(layer.high), strict=True):
                canvas.draw_line([start, end], [height, height], layer.color, 1.1)
            canvas.draw_dots(frame.map_x(layer.estimates), y, layer.color, 2)
        case Bars():
            for position, ends in zip(layer.positions, np.column_stack([layer.starts, layer.ends]), strict=True):
                corners = frame.map_y(position + np.array([-0.35, -0.35, 0.35, 0.35]))
                canvas.fill_polygon(frame.map_x(ends[[0, 1, 1, 0]]), corners, layer.color, 0.7)


def _draw_scatter(canvas: Canvas, frame: Frame, scatter: ScatterData) -> None:
    x, y = frame.map_x(scatter.x), frame.map_y(scatter.y)
    if scatter.counts is None or scatter.cell is None or not len(x):
        radius, opacity = (2.0, 0.85) if len(x) <= 60 else (1.45, 0.55) if len(x) <= 600 else (1.0, 0.35)
        canvas.draw_dots(x, y, ACCENT, radius, opacity)
    else:
        width = float(frame.map_x(scatter.x[0] + scatter.cell[0]) - x[0])
        height = float(frame.map_y(scatter.y[0] + scatter.cell[1]) - y[0])
        size = (min(max(width, 1), 6) + 0.3, min(max(height, 1), 6) + 0.3)  # one row stays visible; no seams
        shades = np.rint(SHADE_COUNT * np.log(scatter.counts) / np.log(scatter.counts.max(initial=2)))
        for shade in np.unique(shades):
            canvas.draw_tiles(x[shades == shade], y[shades == shade], ACCENT, size, 0.25 + 0.75 * shade / SHADE_COUNT)
    if scatter.trend:
        canvas.draw_line(frame.map_x(scatter.trend.x), frame.map_y(scatter.trend.y), ORANGE, 1.2)


def _draw_marks(canvas: Canvas, frame: Frame, scatter: ScatterData) -> dict[int, tuple[float, float]]:
    """Circle the marked rows, label the first few where nothing overlaps, and return the positions by row."""
    marks = [mark for mark in scatter.marks if np.isfinite([mark.x, mark.y]).all()]
    positions = {mark.row: (float(frame.map_x(mark.x)), float(frame.map_y(mark.y))) for mark in marks}
    occupied: list[Box] = [(x - 3, y - 3, x + 3, y + 3) for x, y in positions.values()]
    for rank, (row, (x, y)) in enumerate(positions.items()):
        canvas.draw_rings([x], [y], ORANGE, 2.7)
        canvas.draw_dots([x], [y], ACCENT, 1)
        if rank >= MAX_LABELED_MARKS:
            continue
        width = canvas.measure_text(str(row), MARK_TEXT_SIZE)
        for start in (x + 4, x - 4 - width):
            box = (start, y - 3, start + width, y + 3)
            if frame.box[0] < start < frame.box[2] - width and not any(_has_overlap(box, other) for other in occupied):
                canvas.fill_polygon([start, box[2], box[2], start], [y - 3, y - 3, y + 3, y + 3], "#ffffff", 0.75)
                canvas.draw_text(start, y, str(row), TEXT_COLOR, size=MARK_TEXT_SIZE)
                occupied.append(box)
                break
    return positions


def _has_overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
