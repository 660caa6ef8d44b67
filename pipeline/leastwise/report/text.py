"""Escapes user-supplied text, and renders Markdown."""

import re
import unicodedata
from typing import Any

from markupsafe import Markup
lazy from markdown_it import MarkdownIt

from leastwise.report.typeface import format_code_point

# Controls, direction overrides, surrogates, private use and non-characters can control a terminal or break PDF/A.
UNSAFE = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\ud800-\uf8ff\ufdd0-\ufdef\ufeff\ufffe\uffff\U000f0000-\U0010ffff]"
)
ISOLATE, END_ISOLATE = "\u2068", "\u2069"


def escape_unsafe_characters(value: Any) -> Any:
    """Return `value` with `UNSAFE` characters as code points. Jinja applies it to every printed expression."""
    if isinstance(value, str) and UNSAFE.search(value):
        return type(value)(UNSAFE.sub(lambda match: format_code_point(match[0]), value))
    return value


def format_inline(text: str, max_length: int = 120) -> str:
    """Return `text` on one line, elided in the middle to `max_length`, and isolated if it is right-to-left."""
    line = " ".join(escape_unsafe_characters(text).replace(ISOLATE, "").replace(END_ISOLATE, "").split())
    if len(line) > max_length:
        line = f"{line[: max_length * 2 // 3].rstrip()}…{line[-(max_length // 3 - 1) :].lstrip()}"
    is_rtl = not line.isascii() and any(unicodedata.bidirectional(character) in ("R", "AL") for character in line)
    return f"{ISOLATE}{line}{END_ISOLATE}" if is_rtl else line


def render_markdown(source: str) -> Markup:
    """Return the Markdown `source` as HTML, without raw HTML or images, and with every heading as h3."""
    parser = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
    tokens = parser.parse(source)
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = "h3"
        in_link = False
        for child in token.children or ():  # WeasyPrint mistags emphasis and code inside a link, which breaks PDF/UA
            in_link = child.type == "link_open" or (in_link and child.type != "link_close")
            if in_link and child.type != "link_open":
                child.type, child.content = "text", child.content or " " * child.type.endswith("break")
    return Markup(parser.renderer.render(tokens, parser.options, {}))
