"""The legend, grid, ticks and axis labels. Margins are computed from the measured text."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from leastwise.arrays import Floats
from leastwise.report.figures.canvas import Box, Canvas
from leastwise.report.figures.chart import Chart, Curve, Intervals, Layer, Ribbon, Rule, Scatter
from leastwise.report.figures.scale import Scale
from leastwise.report.figures.style import GRAY, GRID_COLOR, TEXT_COLOR

BOTTOM, MARGIN, LINE_HEIGHT, SWATCH = 24, 4, 9.5, 13


@dataclass(frozen=True)
class Frame:
    """The plot area `box`, with the scales that map data into it."""

    x: Scale
    y: Scale
    box: Box

    def map_x(self, values: ArrayLike) -> Floats:
        """Return the canvas x coordinates of `values`."""
        return self.box[0] + self.x.normalize_values(values) * (self.box[2] - self.box[0])

    def map_y(self, values: ArrayLike) -> Floats:
        """Return the canvas y coordinates of `values`. Categories run downward."""
        fraction = self.y.normalize_values(values)
        return self.box[1] + (1 - fraction if self.y.axis.categories else fraction) * (self.box[3] - self.box[1])


def draw_frame(canvas: Canvas, chart: Chart, x: Scale, y: Scale) -> Frame:
    """Draw the legend, grid, ticks and labels of `chart` for the scales `x` and `y`, and return the plot area."""
    y_ticks = {value: canvas.truncate_text(label, 0.45 * chart.width) for value, label in y.compute_ticks(5).items()}
    left = max(map(canvas.measure_text, y_ticks.values()), default=0) + (17 if chart.y.label else 6)
    right = chart.width - MARGIN
    top = chart.height - MARGIN - _draw_legend(canvas, chart, min(left, 40))
    frame = Frame(x, y, (left, BOTTOM, right, top))

    for value, label in y_ticks.items():
        height = float(frame.map_y(value))
        canvas.draw_line([left, right], [height, height], GRID_COLOR, 0.5)
        canvas.draw_text(left - 3.5, height, label, TEXT_COLOR if chart.y.categories else GRAY, align=1)
    _draw_x_ticks(canvas, frame, chart.width)
    canvas.draw_line([left, right], [BOTTOM, BOTTOM], GRAY, 0.5)

    x_label = canvas.truncate_text(chart.x.label, chart.width - MARGIN - 14)
    canvas.draw_text(min((left + right) / 2, right - canvas.measure_text(x_label) / 2), 5.5, x_label, align=0.5)
    if y_label := canvas.truncate_text(chart.y.label, chart.height - MARGIN - 12):
        highest_center = chart.height - MARGIN - canvas.measure_text(y_label) / 2
        canvas.draw_vertical_text(5, min((BOTTOM + top) / 2, highest_center), y_label)
    return frame


def _draw_x_ticks(canvas: Canvas, frame: Frame, width: float) -> None:
    next_free_x = 0.0
    for value, label in frame.x.compute_ticks(max(4, round((frame.box[2] - frame.box[0]) / 36))).items():
        x, half_width = float(frame.map_x(value)), canvas.measure_text(label) / 2
        canvas.draw_line([x, x], [BOTTOM, frame.box[3]], GRID_COLOR, 0.5)
        center = min(x, width - half_width)
        if center - half_width >= next_free_x and x - center < half_width / 2:
            canvas.draw_line([x, x], [BOTTOM, BOTTOM - 2], GRAY, 0.5)
            canvas.draw_text(center, BOTTOM - 7, label, GRAY, align=0.5)
            next_free_x = center + half_width + 4


def _draw_legend(canvas: Canvas, chart: Chart, left: float) -> float:
    """Draw the legend above the plot area, where it hides no data, and return its height."""
    entries = [(layer, layer.label) for layer in chart.layers if not isinstance(layer, Scatter) and layer.label]
    max_width = chart.width - MARGIN - left
    x, line_count = left, 1
    for layer, full_label in entries:
        label = canvas.truncate_text(full_label, max_width / (2 if len(entries) > 3 else 1) - SWATCH - 8)
        width = SWATCH + canvas.measure_text(label)
        if x + width > left + max_width:
            x, line_count = left, line_count + 1
        y = chart.height - (line_count - 0.45) * LINE_HEIGHT
        _draw_swatch(canvas, layer, x + np.array([0, SWATCH - 3]), y)
        canvas.draw_text(x + SWATCH, y, label)
        x += width + 7
    return line_count * LINE_HEIGHT if entries else 0


def _draw_swatch(canvas: Canvas, layer: Layer, ends: Floats, y: float) -> None:
    match layer:
        case Intervals() | Curve(width=0):
            canvas.draw_dots([ends.mean()], [y], layer.color, 2)
        case Curve():
            canvas.draw_line(ends, [y, y], layer.color, layer.width, layer.dashes)
        case Rule():
            canvas.draw_line(ends, [y, y], GRAY, 0.7, layer.dashes)
        case Ribbon():
            canvas.fill_polygon(ends[[0, 1, 1, 0]], [y - 2.5, y - 2.5, y + 2.5, y + 2.5], layer.color, layer.opacity)
