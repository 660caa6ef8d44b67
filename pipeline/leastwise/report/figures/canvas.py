"""Lines, dots and text on a matplotlib renderer, in points from the bottom left.

A chart drawn this way costs a fraction of one made from `Figure` and `Axes`: see benchmarks/shortcuts.py.
"""

import io
from functools import lru_cache
from typing import Any, cast

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Bbox
from numpy.typing import ArrayLike
from PIL import Image

from leastwise.report.figures.chart import PIXELS_PER_POINT
from leastwise.report.figures.fonts import select_font
from leastwise.report.figures.style import ACCENT, TEXT_COLOR
from leastwise.report.figures.svg import SvgRenderer

TEXT_SIZE = 7.5
Box = tuple[float, float, float, float]  # left, bottom, right, top


class Canvas:
    """A drawing surface for a PNG or, if `svg_title` is given, an SVG."""

    def __init__(self, width: int, height: int, accent: str, svg_title: str | None = None) -> None:
        self.pixels = (width * PIXELS_PER_POINT, height * PIXELS_PER_POINT)
        self.missing_characters: set[str] = set()
        self.clip: Box | None = None
        self._accent = accent
        self._agg = cast(Any, RendererAgg)(*self.pixels, 72 * PIXELS_PER_POINT)
        self._renderer = self._agg if svg_title is None else SvgRenderer(*self.pixels, svg_title, self._agg)
        self._to_pixels = Affine2D().scale(PIXELS_PER_POINT)
        np.asarray(self._agg.buffer_rgba()).fill(255)

    def draw_line(self, x: ArrayLike, y: ArrayLike, color: str, width: float, dashes: tuple[float, ...] = ()) -> None:
        """Draw a polyline through the points (`x`, `y`). NaN leaves a gap."""
        gc = self._create_gc(color, width)
        if dashes:
            gc.set_dashes(0, dashes)
        self._renderer.draw_path(gc, _build_path(x, y), self._to_pixels)

    def fill_polygon(self, x: ArrayLike, y: ArrayLike, color: str, opacity: float) -> None:
        """Fill the polygon with vertices (`x`, `y`)."""
        face = self._to_rgba(color, opacity)
        self._renderer.draw_path(self._create_gc(color, 0), _build_path(x, y), self._to_pixels, face)

    def draw_dots(self, x: ArrayLike, y: ArrayLike, color: str, radius: float, opacity: float = 1) -> None:
        """Draw a filled circle of `radius` at each point."""
        face = self._to_rgba(color, opacity)
        self._draw_markers(Path.unit_circle(), (radius, radius), _build_path(x, y), self._create_gc(color, 0), face)

    def draw_rings(self, x: ArrayLike, y: ArrayLike, color: str, radius: float) -> None:
        """Draw an unfilled circle of `radius` at each point."""
        self._draw_markers(Path.unit_circle(), (radius, radius), _build_path(x, y), self._create_gc(color, 0.7), None)

    def draw_tiles(self, x: ArrayLike, y: ArrayLike, color: str, size: tuple[float, float], opacity: float) -> None:
        """Draw an opaque rectangle of `size` at each point, in `color` blended with white at `opacity`."""
        square = Path([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5)], closed=True)
        tint = tuple(1 - opacity * (1 - channel) for channel in self._to_rgba(color))
        self._draw_markers(square, size, _build_path(x, y), self._create_gc(color, 0), tint)

    def draw_text(
        self, x: float, y: float, text: str, color: str = TEXT_COLOR, align: float = 0, size: float = TEXT_SIZE
    ) -> None:
        """Draw `text` centered vertically on `y`. `align` is the fraction of its width that lies left of `x`."""
        self._draw_glyphs(x - (align and align * self.measure_text(text, size)), y - 0.33 * size, text, color, size, 0)

    def draw_vertical_text(self, x: float, y: float, text: str) -> None:
        """Draw `text` rotated by 90°, centered on (`x`, `y`)."""
        self._draw_glyphs(x + 0.33 * TEXT_SIZE, y - self.measure_text(text) / 2, text, TEXT_COLOR, TEXT_SIZE, 90)

    def measure_text(self, text: str, size: float = TEXT_SIZE) -> float:
        """Return the width of `text` in points, at the font size `size`."""
        return _measure_text(text, size)

    def truncate_text(self, text: str, max_width: float) -> str:
        """Elide the middle of `text` until it fits `max_width`: long names often differ only at their ends."""
        displayed, length = text, len(text)
        while length > 2 and (width := self.measure_text(displayed)) > max_width:
            length = max(2, min(length - 1, int(length * max_width / width)))
            displayed = f"{text[: length - length // 2].rstrip()}…{text[-(length // 2) :].lstrip()}"
        return displayed

    def to_svg(self) -> bytes:
        """Return the SVG file. The canvas must have been created with `svg_title`."""
        return self._renderer.to_bytes()

    def to_png(self) -> bytes:
        """Return an opaque PNG with a palette of 256 colors."""
        image = Image.frombuffer("RGBX", self.pixels, self._agg.buffer_rgba(), "raw", "RGBX", 0, 1)
        indexed = image.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE)
        palette = np.reshape(indexed.getpalette() or [], (-1, 3))
        palette[palette.min(axis=1) >= 250] = 255  # quantization turns the white background slightly gray
        indexed.putpalette(palette.ravel().tolist())
        file = io.BytesIO()
        indexed.save(file, "PNG", compress_level=3, bits=8)
        return file.getvalue()

    def _draw_glyphs(self, x: float, y: float, text: str, color: str, size: float, angle: int) -> None:
        displayed, font, missing = select_font(text, size)
        self.missing_characters |= missing
        left, top = x * PIXELS_PER_POINT, self.pixels[1] - y * PIXELS_PER_POINT
        self._renderer.draw_text(self._create_gc(color, 0), left, top, displayed, font, angle)

    def _draw_markers(self, marker: Path, size: tuple[float, float], centers: Path, gc: Any, face: Any) -> None:
        scale = Affine2D().scale(*size).scale(PIXELS_PER_POINT)
        self._renderer.draw_markers(gc, marker, scale, centers, self._to_pixels, face)

    def _create_gc(self, color: str, width: float) -> Any:
        gc = self._renderer.new_gc()
        gc.set_foreground(self._to_rgba(color), isRGBA=True)
        gc.set_linewidth(width)
        if self.clip:
            gc.set_clip_rectangle(Bbox.from_extents(*(edge * PIXELS_PER_POINT for edge in self.clip)))
        return gc

    def _to_rgba(self, color: str, opacity: float = 1) -> tuple[float, float, float, float]:
        return to_rgba(self._accent if color == ACCENT else color, opacity)


@lru_cache(maxsize=4096)  # Most labels recur, in a report's other charts and in a run's other reports.
def _measure_text(text: str, size: float) -> float:
    displayed, font, _ = select_font(text, size)
    renderer = cast(Any, RendererAgg)(1, 1, 72 * PIXELS_PER_POINT)
    return float(renderer.get_text_width_height_descent(displayed, font, False)[0]) / PIXELS_PER_POINT


def _build_path(x: ArrayLike, y: ArrayLike) -> Path:
    return Path(np.column_stack([x, y]))
