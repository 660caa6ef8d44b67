"""The manual's pages, and the switch that rewrites their generated parts."""

import difflib
import os
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS_DIRECTORY = ROOT / "docs"


def assert_page_is_current(path, expected, mask=str):
    """Assert that `path` holds `expected`, after `mask` is applied to both. REFRESH_SNAPSHOTS rewrites a stale page."""
    actual = path.read_text(encoding="utf-8")
    lines = difflib.unified_diff(mask(actual).splitlines(), mask(expected).splitlines(), lineterm="")
    difference = "\n".join(lines)
    if difference and os.environ.get("REFRESH_SNAPSHOTS"):
        path.write_text(expected, encoding="utf-8")
    else:
        assert not difference, f"{path.name} is out of date, so run `make docs`:\n{difference}"
