"""Every relative link in the project's Markdown leads to a file, and to a heading if it has an anchor."""

import re
from urllib.parse import unquote, urlsplit

import pytest
from lxml import html
from markdown_it import MarkdownIt

from docs.pages import DOCS_DIRECTORY, ROOT

MANUAL_PAGES = sorted(DOCS_DIRECTORY.rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "data" / "README.md", *MANUAL_PAGES]


def parse_page(path):
    return html.fromstring(MarkdownIt().enable("table").render(path.read_text(encoding="utf-8")))


def list_anchors(path):
    """Return the anchors that GitHub gives to the headings of `path`."""
    headings = (heading.text_content().lower() for heading in parse_page(path).xpath("//h1|//h2|//h3|//h4"))
    return {re.sub(r"[^\w\- ]", "", heading).replace(" ", "-") for heading in headings}


def list_links(path):
    """Return the target and the anchor of each relative link in `path`."""
    urls = map(urlsplit, parse_page(path).xpath("//@href|//@src"))
    return [((path.parent / unquote(url.path or path.name)).resolve(), url.fragment) for url in urls if not url.scheme]


def find_broken_links(path):
    return [
        (target.name, anchor)
        for target, anchor in list_links(path)
        if not target.exists() or (anchor and anchor not in list_anchors(target))
    ]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_and_anchors_resolve(path):
    assert find_broken_links(path) == []


def test_missing_file_and_anchor_are_detected(tmp_path):
    (path := tmp_path / "page.md").write_text("# A `b.c`\n\n[1](#a-bc) [2](#other) [3](lost.md)\n")
    assert find_broken_links(path) == [("page.md", "other"), ("lost.md", "")]


def test_readme_links_to_every_page():
    assert set(MANUAL_PAGES) <= {target for target, _ in list_links(ROOT / "README.md")}
