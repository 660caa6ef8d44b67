"""A matplotlib renderer for SVG files whose text can be edited and searched.

matplotlib's own draws letters as outlines and gives its elements random ids, unless settings for the whole process
are changed.
"""

from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_hex
from matplotlib.path import Path

from leastwise.report.figures.chart import PIXELS_PER_POINT
from leastwise.report.typeface import FAMILY

COMMANDS = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C", Path.CLOSEPOLY: "Z"}


class SvgRenderer(RendererBase):
    """As in Agg, coordinates are pixels: from the bottom for paths, and from the top for text."""

    def __init__(self, width: int, height: int, title: str, text_renderer: RendererBase) -> None:
        super().__init__()
        self._height, self._text_renderer = height, text_renderer
        self._root = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "viewBox": f"0 0 {width} {height}"})
        self._root.attrib |= {"width": f"{width / PIXELS_PER_POINT:g}pt", "height": f"{height / PIXELS_PER_POINT:g}pt"}
        self._root.attrib |= {"font-family": f"'{FAMILY}', 'Source Sans 3', Calibri, sans-serif", "role": "img"}
        self._root.set("stroke-linejoin", "round")
        SubElement(self._root, "title").text = title
        SubElement(self._root, "rect", width=str(width), height=str(height), fill="#ffffff")

    def draw_path(self, gc: Any, path: Any, transform: Any, rgbFace: Any = None) -> None:
        """Add `path` as a path element."""
        segments = []
        for points, command in path.iter_segments(transform, simplify=False):
            pairs = () if command == Path.CLOSEPOLY else points.reshape(-1, 2)
            segments.append(COMMANDS[command] + " ".join(f"{x:.1f} {self._height - y:.1f}" for x, y in pairs))
        SubElement(self._add_group(gc, rgbFace), "path", d="".join(segments))

    def draw_markers(
        self, gc: Any, marker_path: Any, marker_trans: Any, path: Any, trans: Any, rgbFace: Any = None
    ) -> None:
        """Add a circle or rect element at each vertex of `path`. No other marker is supported."""
        group, (width, height) = self._add_group(gc, rgbFace), marker_path.get_extents(marker_trans).size
        for (x, y), _ in path.iter_segments(trans, simplify=False):
            if Path.CURVE4 in marker_path.codes:
                shape, sizes = "circle", {"cx": x, "cy": self._height - y, "r": width / 2}
            else:
                shape = "rect"
                sizes = {"x": x - width / 2, "y": self._height - y - height / 2, "width": width, "height": height}
            SubElement(group, shape, {name: f"{size:.1f}" for name, size in sizes.items()})

    def draw_text(
        self, gc: Any, x: float, y: float, s: str, prop: Any, angle: float, ismath: Any = False, mtext: Any = None
    ) -> None:
        """Add `s` as a text element, which keeps its measured length in any font."""
        length = self._text_renderer.get_text_width_height_descent(s, prop, False)[0]
        text = SubElement(self._root, "text", transform=f"translate({x:.1f} {y:.1f}) rotate({-angle})")
        text.attrib |= {"font-size": f"{prop.get_size() * PIXELS_PER_POINT:g}", "fill": to_hex(gc.get_rgb())}
        text.attrib |= {"textLength": f"{length:.1f}", "lengthAdjust": "spacingAndGlyphs"}
        text.text = s

    def to_bytes(self) -> bytes:
        """Return the SVG file."""
        return bytes(tostring(self._root, "utf-8", xml_declaration=True))

    def _add_group(self, gc: Any, face: Any) -> Element:
        style = {"fill": "none"} if face is None else {"fill": to_hex(face), "fill-opacity": f"{face[3]:g}"}
        if width := gc.get_linewidth():
            style |= {"stroke": to_hex(gc.get_rgb()), "stroke-width": f"{width * PIXELS_PER_POINT:g}"}
        if dashes := gc.get_dashes()[1]:
            style["stroke-dasharray"] = " ".join(f"{dash * PIXELS_PER_POINT:g}" for dash in dashes)
        if box := gc.get_clip_rectangle():
            sizes = {"x": box.x0, "y": self._height - box.y1, "width": box.width, "height": box.height}
            name = "plot-" + "-".join(f"{size:.0f}" for size in sizes.values())  # Figures may be pasted into one page.
            if self._root.find(f"clipPath[@id='{name}']") is None:
                clip_path = SubElement(self._root, "clipPath", id=name)
                SubElement(clip_path, "rect", {key: f"{size:.1f}" for key, size in sizes.items()})
            style["clip-path"] = f"url(#{name})"
        return SubElement(self._root, "g", style)
