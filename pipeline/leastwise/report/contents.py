"""The input of every output writer."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from leastwise.report.document import build_figures, render_document
from leastwise.report.environment import load_translations
from leastwise.report.figures.chart import Chart, RenderedChart
from leastwise.report.typeface import INSTALL_FONTS
from leastwise.results.plot_data import PlotData
from leastwise.results.results import Results
from leastwise.settings import Settings
lazy from leastwise.report.figures import draw, fonts

DataFiles = Sequence[tuple[str, bytes]]


@dataclass(frozen=True)
class WriterContext:
    """The results of a run, and the rendered parts that writers share. Each part is computed at first use."""

    results: Results
    plot_data: PlotData
    settings: Settings
    data_files: DataFiles = ()  # to embed in the PDF
    rows: Iterable[pa.Table] = ()  # the fitted value and residual of each row
    linked_files: Sequence[str] = ()  # that report.html links to
    notices: list[str] = field(default_factory=list)  # for the user
    missing_glyphs: set[str] = field(default_factory=set)  # characters that no font has

    @cached_property
    def print_settings(self) -> Settings:
        """The settings for figures and the PDF: in English, if no font can show `settings.lang`."""
        lang = self.settings.lang
        if lang == "en" or all(map(fonts.find_font_family, load_translations(lang).gettext("Summary"))):
            return self.settings
        notice = f"No font can show the report's language, so figures and PDF are in English. {INSTALL_FONTS}"
        self.notices.append(notice)
        return self.settings.model_copy(update={"lang": "en"})

    @cached_property
    def charts(self) -> dict[str, Chart]:
        """The charts by name: the kind, with a number from the second chart of a kind on."""
        charts = build_figures(self.results, self.plot_data, self.print_settings)
        numbers = {chart.kind: itertools.count(1) for chart in charts}
        return {f"{chart.kind}_{next(numbers[chart.kind])}".removesuffix("_1"): chart for chart in charts}

    @cached_property
    def pictures(self) -> list[RenderedChart]:
        """The rasterized charts. It records their missing glyphs."""
        pictures = [draw.render_chart(chart) for chart in self.charts.values()]
        self.missing_glyphs.update(*(picture.missing_characters for picture in pictures))
        return pictures

    @cached_property
    def html(self) -> str:
        """The text of report.html."""
        return render_document(self.results, self.settings, self.charts.values(), self.pictures, self.linked_files)

    @cached_property
    def json(self) -> bytes:
        """The content of results.json."""
        return self.results.to_json()
