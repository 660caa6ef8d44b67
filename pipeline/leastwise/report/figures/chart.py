"""A figure as plain data: two axes and their layers. Sizes are in points."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.report.figures.style import ACCENT, BLUE, SOLID
from leastwise.results.plot_data import ScatterData

PIXELS_PER_POINT = 4
HALF_WIDTH, FULL_WIDTH, HEIGHT = 240, 494, 146


@dataclass(frozen=True)
class Axis:
    """The label, transformation and optional fixed `limits` of one axis."""

    label: str = ""
    log: bool = False
    log_base: float | None = None  # values are logarithms to this base, and ticks show their powers
    dates: bool = False  # values are days since 1970
    integer: bool = False  # ticks fall on integers
    categories: tuple[str, ...] | None = None  # at 0, 1, ...; on the y axis they run downwards
    limits: tuple[float | None, float | None] = (None, None)


@dataclass(frozen=True)
class Scatter:
    """A layer of points, or of density cells."""

    data: ScatterData


@dataclass(frozen=True)
class Curve:
    """A polyline, with a dot at each vertex if `dots`. A `width` of 0 draws only the dots."""

    x: Floats
    y: Floats
    color: str = ACCENT
    dashes: tuple[float, ...] = SOLID
    label: str | None = None
    width: float = 1.2
    dots: bool = False
    is_guide: bool = False  # excluded from the axis limits


@dataclass(frozen=True)
class Ribbon:
    """The filled area between `low` and `high`."""

    x: Floats
    low: Floats
    high: Floats
    color: str = ACCENT
    opacity: float = 0.16
    label: str | None = None


@dataclass(frozen=True)
class Rule:
    """A horizontal or vertical line across the whole plot area."""

    position: float
    vertical: bool = False
    label: str | None = None
    dashes: tuple[float, ...] = SOLID


@dataclass(frozen=True)
class Intervals:
    """Estimates with their intervals, for the categories of the y axis."""

    positions: Floats
    estimates: Floats
    low: Floats
    high: Floats
    color: str = ACCENT
    label: str | None = None


@dataclass(frozen=True)
class Bars:
    """Horizontal bars from `starts` to `ends`, for the categories of the y axis."""

    positions: Floats
    starts: Floats
    ends: Floats
    color: str = ACCENT
    label: None = None


Layer = Scatter | Curve | Ribbon | Rule | Intervals | Bars


@dataclass(frozen=True)
class Chart:
    """The description of one figure, independent of the output format."""

    kind: str  # the key of its caption
    x: Axis
    y: Axis
    layers: tuple[Layer, ...]
    subjects: tuple[str, ...] = ()  # the columns or terms that the caption names
    width: int = HALF_WIDTH
    height: int = HEIGHT
    accent: str = BLUE

    @property
    def is_wide(self) -> bool:
        """Whether the chart spans the page."""
        return self.width == FULL_WIDTH

    @property
    def value_range(self) -> tuple[float, float]:
        """The minimum and maximum of the curves and estimates, ignoring NaN."""
        curves = [layer.y for layer in self.layers if isinstance(layer, Curve)]
        estimates = [layer.estimates for layer in self.layers if isinstance(layer, Intervals)]
        values = np.concatenate(curves + estimates)
        return float(np.fmin.reduce(values)), float(np.fmax.reduce(values))

    @property
    def interval_counts(self) -> tuple[int, int]:
        """How many estimates and curves are drawn with an interval, and how many there are."""
        has_intervals = [bool(np.isfinite(layer.low).any()) for layer in self.layers if isinstance(layer, Ribbon)]
        for layer in self.layers:
            if isinstance(layer, Intervals):
                has_intervals += np.isfinite(layer.low[np.isfinite(layer.estimates)]).tolist()
        return sum(has_intervals), len(has_intervals)

    @property
    def pixels(self) -> tuple[int, int]:
        """The width and height in pixels."""
        return self.width * PIXELS_PER_POINT, self.height * PIXELS_PER_POINT

    @property
    def scatter_data(self) -> ScatterData | None:
        """The data of the first scatter layer, if there is one."""
        return next((layer.data for layer in self.layers if isinstance(layer, Scatter)), None)

    def to_half_width(self) -> Chart:
        """Return a copy that is `HALF_WIDTH` wide."""
        return replace(self, width=HALF_WIDTH)

    def create_marker(self, row: int, x: float, y: float) -> RowMarker:
        """Return the marker for `row` at (`x`, `y`), in points from the bottom left."""
        return RowMarker(row, 100 * x / self.width, 100 - 100 * y / self.height)


@dataclass(frozen=True)
class RowMarker:
    """The position of a marked row, in percent of the image from its top left."""

    row: int
    left: float
    top: float


@dataclass(frozen=True)
class RenderedChart:
    """A rasterized chart."""

    png: bytes  # opaque, with a palette
    markers: tuple[RowMarker, ...]
    missing_characters: frozenset[str]  # characters that no font has
    narrow_png: bytes | None = None  # a wide chart at half its width, for phones


@dataclass(frozen=True)
class ChartLabels:
    """The text of figures, from the templates and the user's column labels."""

    text: Mapping[str, str]
    column: Callable[[str], str]
    term: Callable[[str], str]
    driver: Callable[[str], str]  # formats a key of the importance or of the contributions
    value: Callable[[str, float | str], str]  # formats a value of a column
    number: Callable[[float, int], str]  # formats to a number of significant digits
