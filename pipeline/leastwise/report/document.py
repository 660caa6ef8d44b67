"""Renders the templates for one run."""

import re
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from leastwise.errors import InputError
from leastwise.report.environment import create_environment, load_translations
from leastwise.report.figures.catalog import list_charts
from leastwise.report.figures.chart import Chart, ChartLabels, RenderedChart, RowMarker
from leastwise.report.figures.style import BLUE
from leastwise.report.images import DeferredImages, load_logo_url
from leastwise.report.names import DisplayNames
from leastwise.report.numbers import format_compact
from leastwise.report.view import View
from leastwise.results.plot_data import PlotData
from leastwise.results.results import Results
from leastwise.settings import Settings

SPACE_AFTER_FULL_WIDTH_STOP = re.compile(r"。 +")  # Chinese has no space between sentences.
ANCHOR_LINK = re.compile(r'<a(?P<see> class="see")? href="#(?P<anchor>[^"]+)">(?P<text>.*?)</a>', re.DOTALL)

type Pictures = Sequence[RenderedChart]


@dataclass(frozen=True)
class Figure:
    """A chart with the `url` of its image, its tooltips, and the image for narrow screens."""

    chart: Chart
    url: str
    markers: tuple[RowMarker, ...] = ()
    narrow_url: str | None = None

    @classmethod
    def from_picture(cls, images: DeferredImages, chart: Chart, picture: RenderedChart) -> Figure:
        """Return a figure whose URLs stand for `picture`, which is added to `images`."""
        narrow_url = images.add_image(picture.narrow_png) if picture.narrow_png else None
        return cls(chart, images.add_image(picture.png), picture.markers, narrow_url)


def build_figures(results: Results, plot_data: PlotData, settings: Settings) -> tuple[Chart, ...]:
    """Return the charts that apply to `results`, with labels in `settings.lang`."""
    names = _create_names(results, settings)
    labels = load_macros("sentences/figure_labels.txt", results, settings)
    formatters = names.format_with_unit, names.format_term, names.format_driver, names.format_value, format_compact
    wording = ChartLabels(labels.text, *formatters)
    with np.errstate(all="ignore"):  # An undefined point is a gap in its figure.
        return list_charts(results, plot_data, wording, settings.accent or BLUE)


def render_document(
    results: Results, settings: Settings, charts: Iterable[Chart], pictures: Pictures | None, files: Sequence[str] = ()
) -> str:
    """Return report.html, or without `pictures` the print document from which the PDF is laid out."""
    references = (Figure(chart, f"figure:{index}") for index, chart in enumerate(charts))
    images = DeferredImages()
    figures = list(map(partial(Figure.from_picture, images), charts, pictures, strict=True) if pictures else references)
    logo = load_logo_url(settings.logo) if settings.logo else None
    medium = "print" if pictures is None else "screen"
    html = render_template("report.html", results, settings, figures=figures, logo=logo, files=files, medium=medium)
    return images.embed_images(_remove_dangling_links(html))


def render_terminal_summary(results: Results, settings: Settings) -> str:
    """Return the plain-text summary that the command prints."""
    return render_template("terminal.txt", results, settings, medium="terminal").strip()


def render_notebook_summary(results: Results, settings: Settings) -> str:
    """Return the HTML fragment that a notebook displays."""
    return render_template("notebook.html", results, settings, medium="notebook")


def _remove_dangling_links(html: str) -> str:
    """Replace each link to a missing anchor by its text, or delete it if it has the class `see`."""
    anchors = set(re.findall(r' id="([^"]*)"', html))
    return ANCHOR_LINK.sub(lambda tag: tag[0] if tag["anchor"] in anchors else "" if tag["see"] else tag["text"], html)


def load_macros(template: str, results: Results, settings: Settings) -> Any:
    """Return `template` as a module, with its macros and variables."""
    with _report_override_errors(settings):
        return _create_run_environment(results, settings).get_template(template).module


def render_template(template: str, results: Results, settings: Settings, **values: Any) -> str:
    """Render `template` with the run's globals and `values`."""
    env = _create_run_environment(results, settings)
    env.globals.update(values)
    with _report_override_errors(settings):
        return SPACE_AFTER_FULL_WIDTH_STOP.sub("。", env.get_template(template).render())


def _create_run_environment(results: Results, settings: Settings) -> jinja2.Environment:
    """Return an environment in which the run's values are globals, so that imported macros see them."""
    env = create_environment(settings.lang, settings.templates)
    env.globals.update(results=results, settings=settings, view=View(results, settings))
    env.globals.update(names=_create_names(results, settings), accent=settings.accent or BLUE)
    return env


def _create_names(results: Results, settings: Settings) -> DisplayNames:
    return DisplayNames(results, settings.columns, load_translations(settings.lang).gettext)


@contextmanager
def _report_override_errors(settings: Settings) -> Iterator[None]:
    """Convert an exception in a file under `settings.templates` to an `InputError` with its file and line."""
    directory = settings.templates
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        overrides = [frame for frame in frames if directory and Path(frame.filename).is_relative_to(directory)]
        if not overrides:
            raise
        raise InputError(f"The template {overrides[-1].filename}, line {overrides[-1].lineno}: {error}") from error
