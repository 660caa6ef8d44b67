"""Figures with notebook representations."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leastwise.errors import InputError
from leastwise.report.environment import create_environment
from leastwise.report.figures.chart import Chart
from leastwise.report.figures.draw import render_chart, render_svg
from leastwise.report.images import to_data_url

DISPLAY_PIXELS_PER_POINT = 2


@dataclass(frozen=True)
class Plot:
    """One figure, rendered on demand."""

    chart: Chart

    @property
    def png(self) -> bytes:
        """The figure as a PNG file."""
        return render_chart(self.chart).png

    @property
    def svg(self) -> bytes:
        """The figure as an SVG file."""
        return render_svg(self.chart)

    @property
    def width(self) -> int:
        """The display width in pixels."""
        return self.chart.width * DISPLAY_PIXELS_PER_POINT

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the figure to `path`, which must end in .png or .svg."""
        if (suffix := Path(path).suffix.lower()) not in (".png", ".svg"):
            raise InputError(f"A figure is saved as .png or .svg, not as {os.fspath(path)!r}.")
        Path(path).write_bytes(self.png if suffix == ".png" else self.svg)

    def __repr__(self) -> str:
        return f"<Plot {self.chart.kind}>"

    def _repr_png_(self) -> tuple[bytes, dict[str, Any]]:
        return self.png, {"width": self.width}


class Plots(dict[str, Plot]):
    """Figures by name. A notebook shows them all."""

    def _repr_html_(self) -> str:
        return create_environment().get_template("notebook_figures.html").render(plots=self, address=to_data_url)
