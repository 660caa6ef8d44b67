"""report.docx: the HTML report's text, tables and figures, in Word's own styles."""

import io
import zipfile
from collections.abc import Iterable
from typing import Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement, parse_xml
from docx.oxml.ns import qn
from docx.shared import Mm, Pt, RGBColor
from PIL import Image

from leastwise.report.contents import WriterContext
from leastwise.report.environment import create_environment
from leastwise.report.exports import html_elements
from leastwise.report.exports.html_elements import DocumentElement, DocumentTable, EmbeddedImage, Paragraph, TextRun
from leastwise.report.figures.chart import PIXELS_PER_POINT
from leastwise.report.figures.style import BLUE, GRAY, TEXT_COLOR
from leastwise.report.text import format_inline
from leastwise.report.view import View

PAPER_SIZES = {"a4": (Mm(210), Mm(297)), "letter": (Pt(612), Pt(792))}
MARGIN, LOGO_HEIGHT = Mm(18), Pt(36)
LANGUAGES = {qn("w:val"): "en-GB", qn("w:eastAsia"): "zh-CN"}  # for spelling, fonts and line breaks, by script
MAX_UNSPLIT_ROWS = 9  # a table this short stays on one page
FIGURE_SCALE = 1.25  # so that a figure's text is about the size of its caption
BRIEF_FIGURE_SCALE = 0.95
BRIEF_FONT_SIZES = {"Normal": 9.5, "No Spacing": 9.5, "Title": 16, "Heading 1": 11.5, "Heading 2": 10}
BRIEF_FONT_SIZES |= {"Caption": 8.5, "Fine Print": 8, "Table Text": 8}
HEADING_STYLES = {"h1": "Title", "h2": "Heading 1", "h3": "Heading 2", "caption": "Caption"}
LIST_STYLES = {"ul": "List Bullet", "ol": "List Number", "card": "No Spacing"}
STYLES = HEADING_STYLES | LIST_STYLES | {"figcaption": "Fine Print", "small": "Fine Print"}
FONT_FLAGS = {"b": "bold", "strong": "bold", "i": "italic", "em": "italic", "sub": "subscript", "sup": "superscript"}
FONT_BY_TAG = {tag: (flag, True) for tag, flag in FONT_FLAGS.items()} | {"code": ("name", "Courier New")}


def render_docx(contents: WriterContext) -> bytes:
    """Return report.docx, converted from `contents.html`."""
    settings, document = contents.settings, docx.Document()
    page = document.sections[0]
    page.page_width, page.page_height = PAPER_SIZES[settings.paper]
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = MARGIN
    is_brief = settings.edition == "brief"
    _set_styles(document.styles, settings.accent or BLUE, is_brief=is_brief)
    document.styles.element.xpath("w:docDefaults//w:lang")[0].attrib.update(LANGUAGES)
    footer = page.footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.RIGHT
    footer._p.append(OxmlElement("w:fldSimple", {qn("w:instr"): "PAGE"}))
    elements = [*section for section in html_elements.read_sections(contents.html).values()]
    page_width = PAPER_SIZES[settings.paper][0] - 2 * MARGIN
    figures = [
        element for element in elements if is_brief and isinstance(element, EmbeddedImage) and not element.is_logo
    ]
    for element in elements:
        if element not in figures:
            _add_element(document, element, page_width)
        elif element is figures[0]:  # The brief edition sets its figures side by side, above their captions.
            _add_images(document, figures, page_width // len(figures), BRIEF_FIGURE_SCALE)

    properties = document.core_properties
    titles = (element.text for element in elements if isinstance(element, Paragraph) and element.kind == "h1")
    properties.title, properties.author = format_inline(next(titles, "")), format_inline(settings.author or "")
    properties.comments = ""
    properties.created = properties.modified = View(contents.results, settings).created
    file = io.BytesIO()
    document.save(file)
    return _strip_timestamps(file)


def _set_styles(styles: Any, accent: str, *, is_brief: bool) -> None:
    styles.element.append(parse_xml(create_environment().get_template("word_table.xml").render()))
    for name in ("Fine Print", "Table Text"):
        styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = styles["Normal"]
    for name, size, color, space_after in (
        ("Normal", 10.5, TEXT_COLOR, 6),
        ("No Spacing", 10.5, TEXT_COLOR, 1),
        ("Title", 22, TEXT_COLOR, 6),
        ("Heading 1", 15, accent, 4),
        ("Heading 2", 12, TEXT_COLOR, 3),
        ("Caption", 9.5, TEXT_COLOR, 3),
        ("Fine Print", 9, GRAY, 8),
        ("Table Text", 8, TEXT_COLOR, 1),
    ):
        font, layout = styles[name].font, styles[name].paragraph_format
        if is_brief:
            size, space_after, layout.space_before = (
                BRIEF_FONT_SIZES[name],
                space_after // 2,
                Pt(6 * ("Heading" in name)),
            )
        font.name, font.size, font.color.rgb = "Calibri", Pt(size), RGBColor.from_string(color[1:].upper())
        layout.space_after, layout.line_spacing = Pt(space_after), 1
    styles["Caption"].paragraph_format.keep_with_next = True


def _add_element(document: Any, element: DocumentElement, page_width: int) -> None:
    match element:
        case Paragraph():
            _add_runs(document.add_paragraph(style=STYLES.get(element.kind)), element.runs)
        case DocumentTable():
            _add_table(document, element, page_width)
        case EmbeddedImage():
            _add_images(document, [element], page_width, FIGURE_SCALE)


def _add_images(document: Any, images: Iterable[EmbeddedImage], max_width: int, scale: float) -> None:
    """Add one paragraph with `images`, each at `scale` times its natural size, or else `max_width` wide."""
    paragraph = document.add_paragraph()
    paragraph.paragraph_format.keep_with_next = True
    for image in images:
        file = io.BytesIO(image.png)
        width = min(max_width, Pt(scale * Image.open(file).width / PIXELS_PER_POINT))
        paragraph.add_run().add_picture(file, **{"height": LOGO_HEIGHT} if image.is_logo else {"width": width})
        paragraph._p.xpath(".//wp:docPr")[-1].set("descr", image.description)  # python-docx has no API for it


def _add_table(document: Any, element: DocumentTable, page_width: int) -> None:
    headings, style = element.rows[0], document.styles["Table Text"]
    table = document.add_table(0, len(headings), "Report Table")
    table.autofit = False
    for column, heading in zip(table.columns, headings, strict=True):
        column.width = round(page_width * heading.width / sum(other.width for other in headings))
    for cells in element.rows:
        row = table.add_row()
        keep_with_next = cells is headings or (len(element.rows) <= MAX_UNSPLIT_ROWS and cells is not element.rows[-1])
        row._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader" if cells is headings else "w:cantSplit"))
        for target, cell in zip(row.cells, cells, strict=True):
            for index, text in enumerate(cell.paragraphs or [Paragraph((), "p")]):
                paragraph = target.add_paragraph() if index else target.paragraphs[0]
                paragraph._p.style = style.style_id  # Setting it by name searches every style, for every cell.
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT if cell.is_numeric else None
                paragraph.paragraph_format.keep_with_next = keep_with_next or None
                _add_runs(paragraph, text.runs)
    document.add_paragraph(style=style)


def _add_runs(paragraph: Any, text_runs: Iterable[TextRun]) -> None:
    for text_run in text_runs:
        run = paragraph.add_run(text_run.text)
        for tag, (attribute, value) in FONT_BY_TAG.items():
            if tag in text_run.tags:
                setattr(run.font, attribute, value)


def _strip_timestamps(file: io.BytesIO) -> bytes:
    """Drop the timestamps from the ZIP entries of `file`, so that the same report has the same bytes."""
    output = io.BytesIO()
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(output, "w") as target:
        for name in source.namelist():
            target.writestr(zipfile.ZipInfo(name), source.read(name), zipfile.ZIP_DEFLATED)
    return output.getvalue()
