"""Lays out the PDF, as one file that conforms to both PDF/A-3a and PDF/UA-1."""

import gc
import io
import itertools
import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

lazy import weasyprint

from leastwise.errors import MachineError, explain_temp_file_errors
from leastwise.report.paths import TEMPLATES
from leastwise.report.typeface import replace_with_code_points
lazy from leastwise.report.pdf.compression import compress_streams
lazy from leastwise.report.pdf.resources import Fetcher, Fonts, PalettePng

INSTALL_PANGO = frozendict(
    darwin="brew install pango",
    win32="pacman -S mingw-w64-x86_64-pango (in MSYS2)",
    linux="sudo apt-get install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0",
)
# WeasyPrint breaks a last line after its first word when only such a space overflows.
TRAILING_SPACE = re.compile(r"[ \n]+(?=</(?:p|li|td|figcaption)>)")
PAGE_LIMIT = re.compile(r'<div id="(page-limit-(\d+))"></div>')  # What precedes it must fit on that many pages.
MAX_DENSITY = 5  # of the classes in styles/print.css
MINIMAL_HTML = '<html lang=en><title>a</title><p><a href="#a" id=a>a</a>'
RDF_ROOT = b'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">%b</rdf:RDF>'

_layout_lock = threading.Lock()  # Pango and Fontconfig share state between documents.
_document_counter = itertools.count()
_font_scope: ContextVar[Callable[[], Fonts] | None] = ContextVar("font_scope", default=None)  # set by `share_fonts`

type PixelSizes = Sequence[tuple[int, int]]


@dataclass(frozen=True)
class Attachment:
    """A file to embed in the PDF."""

    name: str
    content: bytes
    relationship: str  # to the document, in PDF/A-3's terms: Data, Source or Supplement


@dataclass(frozen=True)
class PdfResources:
    """The figures and attachments, which are needed only after the pages are laid out."""

    pngs: Sequence[bytes]
    attachments: Sequence[Attachment]


@dataclass(frozen=True)
class Pdf:
    """A finished PDF, with what it could not render or load."""

    content: bytes
    missing: frozenset[str]  # characters that no font has, which are shown as code points
    refused: tuple[str, ...]  # URLs that a template requested


@contextmanager
def share_fonts() -> Iterator[Callable[[], Fonts]]:
    """Yield a function that returns the font configuration of every PDF that this thread lays out in the context.

    Loading and matching the fonts is a tenth of a layout. Their temporary files last until the outermost context ends.
    """
    with ExitStack() as stack:
        get_fonts = _font_scope.get() or cache(lambda: stack.enter_context(closing(Fonts())))
        with _font_scope.set(get_fonts):
            yield get_fonts


def warm_up_layout() -> None:
    """Lay out a minimal document, which loads the libraries and fonts."""
    _write_pdf(MINIMAL_HTML, (), datetime.now(), lambda: PdfResources((), [Attachment("a.json", b"1", "Data")]))


def render_pdf(html: str, sizes: PixelSizes, created: datetime, get_resources: Callable[[], PdfResources]) -> Pdf:
    """Convert `html` to a PDF dated `created`.

    `html` refers to the figures as ``figure:0``, ``figure:1``, ..., and `sizes` are their sizes in pixels.
    `get_resources` may block, and is first called after the layout.
    """
    html = TRAILING_SPACE.sub("", html)
    with _layout_lock, explain_temp_file_errors():  # WeasyPrint copies its fonts there.
        if next(_document_counter):
            # The previous document's boxes form a cycle of some tens of megabytes, in a young generation.
            gc.collect(1)
        pdf = _write_pdf(html, sizes, created, get_resources)
        if pdf.missing:  # A missing-glyph box would be unreadable, and would violate both standards.
            escaped = _write_pdf(replace_with_code_points(html, pdf.missing), sizes, created, get_resources)
            return Pdf(escaped.content, pdf.missing, pdf.refused)
    return pdf


def _write_pdf(html: str, sizes: PixelSizes, created: datetime, get_resources: Callable[[], PdfResources]) -> Pdf:
    try:
        fetcher = Fetcher()  # The first use imports WeasyPrint, which loads Pango.
    except OSError as error:
        command = INSTALL_PANGO.get(sys.platform, INSTALL_PANGO["linux"])
        raise MachineError(f"A PDF needs Pango. Install it with: {command}. Or use --format html.") from error
    images = {f"figure:{i}": PalettePng(i, size, lambda: get_resources().pngs) for i, size in enumerate(sizes)}
    options = {"pdf_variant": "pdf/a-3a", "output_intent": "srgb", "cache": images}

    def iterate_attachments() -> Iterator[Any]:  # a generator, so that pages are painted before it blocks
        for file in sorted(get_resources().attachments, key=lambda file: file.name):
            metadata = {"name": file.name, "description": file.name, "created": created, "modified": created}
            yield weasyprint.Attachment(file_obj=io.BytesIO(file.content), relationship=file.relationship, **metadata)

    with share_fonts() as get_fonts:
        document = _render_within_page_limit(
            html, lambda text: weasyprint.HTML(string=text, url_fetcher=fetcher).render(get_fonts(), **options)
        )
        document.metadata.xmp_metadata.append(RDF_ROOT % (TEMPLATES / "pdf_ua.xmp").read_bytes())  # declares PDF/UA
        content = document.write_pdf(finisher=compress_streams, attachments=iterate_attachments(), **options)
    missing = frozenset(chr(code_point) for font in document.fonts.values() for code_point in font.missing)
    return Pdf(content, missing, tuple(fetcher.refused))


def _render_within_page_limit(html: str, render: Callable[[str], Any]) -> Any:
    """Return the document that `render` makes of `html`, at the lowest density that keeps within any page limit."""
    document, limit = render(html), PAGE_LIMIT.search(html)

    def is_within_limit(trial: Any) -> bool:
        return not limit or any(limit[1] in page.anchors for page in trial.pages[: int(limit[2])])

    def set_density(text: str, density: int) -> str:
        return text.replace("<body>", f'<body class="density-{density}">', 1)

    if not limit or is_within_limit(document):
        return document
    limited = html[: limit.end()]
    fitting = (level for level in range(1, MAX_DENSITY) if is_within_limit(render(set_density(limited, level))))
    return render(set_density(html, next(fitting, MAX_DENSITY)))
