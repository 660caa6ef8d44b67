"""What each departure from the plain use of a library saves, in processor seconds, on the penguins' report.

Run `python benchmarks/shortcuts.py`. A shortcut that stops paying should go.
"""

import io
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from functools import partial
from pathlib import Path

lazy from matplotlib.figure import Figure

import leastwise
from leastwise.report.document import build_figures, render_document
from leastwise.report.figures.chart import PIXELS_PER_POINT, Curve, Intervals, Ribbon, Rule, Scatter
from leastwise.report.figures.draw import render_chart
from leastwise.report.images import to_data_url
from leastwise.report.pdf.archival import PdfResources, render_pdf

PENGUINS = Path(__file__).parents[1] / "data" / "penguins.csv"
REPEATS = 3
COMMAND = """
import gc, os
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # one process, so that all its time is counted
{change}
from leastwise.cli import main
main()
"""
DISABLING_CODE = {
    "`gc.set_threshold`": "gc.set_threshold = lambda *_: None",
    "`gc.freeze`": "gc.freeze = lambda: None",
    "streams compressed once": "import leastwise.report.pdf.compression as s; s.compress_streams = lambda *_: None",
}


def measure_cpu_seconds(function, repeats=REPEATS):
    """Return the minimum processor time of `repeats` calls of `function`, including child processes."""

    def read_cpu_clock():
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def measure_once():
        start = read_cpu_clock()
        function()
        return read_cpu_clock() - start

    return min(measure_once() for _ in range(repeats))


def make_python_call(script, *arguments):
    """Return a function that runs `script` with `arguments` in a new interpreter."""
    return partial(subprocess.run, [sys.executable, "-c", script, *arguments], check=True)


def measure_interleaved(*functions):
    """Return the median processor time of each of `functions`, interleaved so that small differences are measurable."""
    rounds = [[measure_cpu_seconds(function, 1) for function in functions] for _ in range(3 * REPEATS)]
    return [statistics.median(timings) for timings in zip(*rounds, strict=True)]


def draw_with_axes(chart):
    """Draw the layers of `chart` on matplotlib's `Axes`, without marked rows, font fallback or the palette."""
    figure = Figure((chart.width / 72, chart.height / 72), 72 * PIXELS_PER_POINT, layout="constrained")
    axes = figure.add_subplot(xlabel=chart.x.label, ylabel=chart.y.label)
    axes.set(xscale="log" if chart.x.log else "linear", yscale="log" if chart.y.log else "linear")
    if chart.y.categories:
        axes.set_yticks(range(len(chart.y.categories)), chart.y.categories)
    for layer in chart.layers:
        match layer:
            case Scatter(points):
                axes.plot(points.x, points.y, ".")
            case Curve():
                axes.plot(layer.x, layer.y, label=layer.label)
            case Ribbon():
                axes.fill_between(layer.x, layer.low, layer.high, label=layer.label)
            case Rule():
                (axes.axvline if layer.vertical else axes.axhline)(layer.position, label=layer.label)
            case Intervals():
                axes.hlines(layer.positions, layer.low, layer.high, label=layer.label)
    if axes.get_legend_handles_labels()[1]:
        axes.legend(loc="upper left", fontsize=6).set_in_layout(False)
    axes.grid()
    figure.savefig(io.BytesIO(), format="png", pil_kwargs={"compress_level": 3})


def main():
    """Print the table of shortcuts in Markdown."""

    def print_row(name, with_shortcut, without_shortcut):
        print(f"| {name} | {with_shortcut:.2f} | {without_shortcut:.2f} |", flush=True)

    analysis = leastwise.analyze(PENGUINS, target="body_mass_g", format="json")
    charts = build_figures(analysis.results, analysis.plot_data, analysis.settings)
    print("| Shortcut | With it | Without |\n|---|--:|--:|")
    print_row(
        f"Drawing {len(charts)} figures without `Axes`",
        measure_cpu_seconds(lambda: [render_chart(chart) for chart in charts]),
        measure_cpu_seconds(lambda: [draw_with_axes(chart) for chart in charts]),
    )
    renderer = "import matplotlib.backends.backend_agg, matplotlib.ticker"
    print_row(
        "Importing matplotlib without `Figure`",
        *measure_interleaved(make_python_call(renderer), make_python_call(f"{renderer}, matplotlib.figure")),
    )

    html, pngs = (
        render_document(analysis.results, analysis.settings, charts, None),
        [render_chart(chart).png for chart in charts],
    )
    embedded = html
    for index, png in enumerate(pngs):
        embedded = embedded.replace(f'"figure:{index}"', f'"{to_data_url(png)}"')
    sizes, now = [chart.pixels for chart in charts], datetime.now()
    print_row(
        "Laying out the PDF with `PalettePng`",
        measure_cpu_seconds(lambda: render_pdf(html, sizes, now, lambda: PdfResources(pngs, ()))),
        measure_cpu_seconds(lambda: render_pdf(embedded, (), now, lambda: PdfResources((), ()))),
    )

    with tempfile.TemporaryDirectory() as directory:
        arguments = ["run", PENGUINS, "--target", "body_mass_g", "--out", directory, "--quiet"]
        for name, change in DISABLING_CODE.items():
            calls = [make_python_call(COMMAND.format(change=code), *arguments) for code in ("", change)]
            print_row(f"The command, with {name}", *measure_interleaved(*calls))


if __name__ == "__main__":
    main()
