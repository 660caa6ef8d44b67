"""The HTML report parsed into paragraphs, tables and figures, so that Word and Excel follow the templates."""

import base64
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import lxml.html

from leastwise.report.text import END_ISOLATE, ISOLATE

# Elements that work only on screen: a link such as "See the evidence" has no target in an export.
SPOT_XPATH = "//*[contains(concat(' ', @class, ' '), ' spot ')]"
SCREEN_ONLY_XPATH = f"//a[@class='see'] | {SPOT_XPATH} | //nav | //footer | //script | //style | //svg"
INLINE_TAGS = {"a", "b", "strong", "em", "i", "code", "span", "sub", "sup", "br", "abbr", "small"}
KIND_BY_CLASS = {"small": "small", "eyebrow": "small", "card": "card"}
PNG_PREFIX = "data:image/png;base64,"


@dataclass(frozen=True)
class TextRun:
    """Text with uniform inline formatting."""

    text: str
    tags: frozenset[str] = frozenset()  # the inline elements around it


@dataclass(frozen=True)
class Paragraph:
    """A block of text runs."""

    runs: tuple[TextRun, ...]
    kind: str  # its tag, "ul" or "ol" in a list, "small" for fine print, or "card" in a compact list

    @property
    def text(self) -> str:
        """The plain text."""
        return "".join(run.text for run in self.runs)


@dataclass(frozen=True)
class TableCell:
    """One table cell."""

    paragraphs: tuple[Paragraph, ...]
    is_numeric: bool
    value: float | None  # at full precision
    width: float  # in a header cell, the column's percentage of the table width

    @property
    def text(self) -> str:
        """The plain text, with one line per paragraph."""
        return "\n".join(paragraph.text for paragraph in self.paragraphs)


@dataclass(frozen=True)
class DocumentTable:
    """A table, as rows of cells."""

    rows: tuple[tuple[TableCell, ...], ...]  # the headings first


@dataclass(frozen=True)
class EmbeddedImage:
    """An embedded PNG with its alternative text."""

    png: bytes
    description: str
    is_logo: bool


type DocumentElement = Paragraph | DocumentTable | EmbeddedImage


def read_sections(html: str) -> dict[str, list[DocumentElement]]:
    """Return the elements of each section of `html`, by anchor. A custom page without sections is all "summary"."""
    root = lxml.html.document_fromstring(html.encode(), lxml.html.HTMLParser(encoding="utf-8", huge_tree=True))
    for element in root.xpath(SCREEN_ONLY_XPATH):
        element.drop_tree()
    sections: dict[str, list[DocumentElement]] = {}
    name = "summary"
    for part in root.xpath("//main/*") or [root.body]:
        name = next(iter(part.xpath("self::section/@id | self::section/h2/@id")), name)
        sections.setdefault(name, []).extend(_parse_elements(part, "p"))
    return sections


def _parse_elements(element: Any, kind: str) -> Iterator[DocumentElement]:
    classes = element.get("class", "").split()
    if element.tag == "img":
        if (url := element.get("src", "")).startswith(PNG_PREFIX):
            png = base64.b64decode(url.removeprefix(PNG_PREFIX))
            yield EmbeddedImage(png, element.get("alt", ""), "logo" in classes)
        return
    if element.tag == "table":
        yield from (child for caption in element.findall("caption") for child in _parse_elements(caption, kind))
        yield _parse_table(element)
        return
    if re.fullmatch(r"h\d|ul|ol|caption|figcaption|pre", element.tag):
        kind = element.tag
    kind = next((KIND_BY_CLASS[name] for name in classes if name in KIND_BY_CLASS), kind)
    children = element.xpath("text() | *")
    for is_inline, nodes in groupby(children, lambda node: isinstance(node, str) or node.tag in INLINE_TAGS):
        if not is_inline:
            yield from (child for node in nodes for child in _parse_elements(node, kind))
        elif runs := _collapse_whitespace(_parse_runs(nodes, frozenset()), kind == "pre" or "formulas" in classes):
            yield Paragraph(runs, kind)


def _parse_runs(nodes: Iterable[Any], tags: frozenset[str]) -> Iterator[TextRun]:
    for node in nodes:
        if isinstance(node, str):
            yield TextRun(node.replace(ISOLATE, "").replace(END_ISOLATE, ""), tags)
        elif node.tag == "br":
            yield TextRun("\n", frozenset({"br"}))
        else:
            yield from _parse_runs(node.xpath("text() | *"), tags | {node.tag})
            if "://" in (url := node.get("href", "")) and url != node.text:
                yield TextRun(f" ({url})", tags)


def _collapse_whitespace(runs: Iterable[TextRun], preformatted: bool) -> tuple[TextRun, ...]:
    """Collapse white space as a browser does."""
    output: list[TextRun] = []
    for run in runs:
        text = run.text if preformatted or "br" in run.tags else re.sub(r"[ \t\n]+", " ", run.text)
        if text := text.lstrip(" ") if not output or output[-1].text[-1] in " \n" else text:
            output.append(replace(run, text=text))
    while output and not output[-1].text.strip():
        output.pop()
    return (*output[:-1], replace(output[-1], text=output[-1].text.rstrip())) if output else ()


def _parse_table(element: Any) -> DocumentTable:
    """Parse a table, omitting columns that hold only inline graphics."""
    rows = [[_parse_cell(cell) for cell in row.xpath("th | td")] for row in element.iter("tr")]
    columns = list(zip(*rows, strict=False))
    is_form = "sign" in element.get("class", "").split() or len(rows) < 2
    nonempty = [column for column in columns if is_form or any(cell.paragraphs for cell in column[1:])]
    return DocumentTable(tuple(zip(*(nonempty or columns), strict=True)))


def _parse_cell(element: Any) -> TableCell:
    paragraphs = tuple(child for child in _parse_elements(element, "p") if isinstance(child, Paragraph))
    value, width = element.get("data-value"), re.search(r"width:([\d.]+)%", element.get("style", ""))
    is_numeric = "n" in element.get("class", "").split()
    return TableCell(paragraphs, is_numeric, float(value) if value else None, float(width[1]) if width else 1)
