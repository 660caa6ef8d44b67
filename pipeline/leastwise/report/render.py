"""The writer of each format that `settings/report.py` declares."""

import json
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import IO

import pyarrow as pa

from leastwise.engine.process_state import override_process_state
from leastwise.engine.spool import Spool
from leastwise.engine.worker import Argument, delegate_call
from leastwise.errors import explain_temp_file_errors
from leastwise.report.contents import DataFiles, WriterContext
from leastwise.report.csv import write_csv
from leastwise.report.document import render_document
from leastwise.report.exports.latex import render_latex_table
from leastwise.report.pdf.archival import Attachment, PdfResources, render_pdf
from leastwise.report.redaction import serialize_redacted
from leastwise.report.tidy import build_tidy_table
from leastwise.report.typeface import INSTALL_FONTS, format_code_point
from leastwise.report.view import View
from leastwise.results.plot_data import PlotData
from leastwise.results.results import Results
from leastwise.settings import Settings
from leastwise.settings.report import OUTPUTS, Format
lazy from leastwise.report.exports import excel, word
lazy from leastwise.report.figures import draw

Content = bytes | IO[bytes]
Writer = Callable[[WriterContext], Content | dict[str, bytes]]  # a file, or the files of a directory


@dataclass(frozen=True)
class Report:
    """The rendered `files` by relative path, and `notices` to print for the user."""

    files: dict[str, Content]
    notices: tuple[str, ...] = ()


def _write_pdf(contents: WriterContext) -> bytes:
    """Lay out the pages in the worker process, while this one draws the figures and then renders the HTML."""
    results, charts = contents.results, list(contents.charts.values())
    pages = render_document(results, contents.print_settings, charts, None)
    created = View(results, contents.print_settings).created
    with delegate_call(render_pdf, pages, [chart.pixels for chart in charts], created, Argument.DEFERRED) as finish:
        enclosures = PdfResources([picture.png for picture in contents.pictures], _list_attachments(contents))
        pdf = finish(enclosures, meanwhile=lambda: "html" in contents.settings.format and contents.html)
    contents.missing_glyphs.update(pdf.missing)
    for url in pdf.refused[:1]:
        contents.notices.append(f"A template asks for {url!r}, but a report loads nothing from outside itself.")
    return pdf.content


def _list_attachments(contents: WriterContext) -> list[Attachment]:
    settings = json.dumps(contents.results.settings, indent=1).encode()
    results = serialize_redacted(contents.results, contents.settings, contents.json)
    records = [Attachment("results.json", results, "Data"), Attachment("settings.json", settings, "Supplement")]
    renames = {file.name: f"data-{file.name}" for file in records}
    return records + [Attachment(renames.get(name, name), data, "Source") for name, data in contents.data_files]


def spool_csv(tables: Iterable[pa.Table]) -> IO[bytes]:
    """Return a temporary file that holds `tables` as one CSV."""
    file = Spool()
    with explain_temp_file_errors():
        write_csv(tables, file)
    return file


WRITERS: dict[Format, Writer] = {
    "pdf": _write_pdf,  # first, so that the figures are drawn while it is laid out
    "html": lambda contents: contents.html.encode(),
    "docx": lambda contents: word.render_docx(contents),
    "xlsx": lambda contents: excel.render_workbook(contents),
    "tex": render_latex_table,
    "svg": lambda contents: {f"{name}.svg": draw.render_svg(chart) for name, chart in contents.charts.items()},
    "rows": lambda contents: spool_csv(contents.rows),
    "json": lambda contents: contents.json,
}


def render_report(
    results: Results,
    plot_data: PlotData,
    settings: Settings,
    data_files: DataFiles = (),
    rows: Iterable[pa.Table] = (),
    sibling_files: Collection[str] = (),
) -> Report:
    """Return results.json and the files of `settings.format`. The HTML also links to the files in `sibling_files`."""
    writers = {OUTPUTS[name].name: WRITERS[name] for name in sorted({*settings.format, "json"}, key=[*WRITERS].index)}
    if len(writers) > 1:
        writers["coefficients.csv"] = lambda _: spool_csv([build_tidy_table(results, "coefficients")])
    linked_files = [name for name in writers if name != OUTPUTS["html"].name]
    contents = WriterContext(results, plot_data, settings, data_files, rows, (*linked_files, *sibling_files))
    files: dict[str, Content] = {}
    with override_process_state():
        for name, writer in writers.items():
            output = writer(contents)
            parts = output if isinstance(output, dict) else {"": output}
            files |= {name + part: content for part, content in parts.items()}
    if missing := sorted(contents.missing_glyphs):
        examples = " ".join(map(format_code_point, missing[:3]))
        problem = f"No font has {len(missing)} of the characters in this report, so figures and PDF show codes such as"
        contents.notices.append(f"{problem} {examples}. Install a font that has them. {INSTALL_FONTS}")
    return Report(files, tuple(contents.notices))
