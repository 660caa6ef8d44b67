"""Refreshes the translation catalogs from the templates: ``python -m leastwise.report.catalog``."""

from pathlib import Path

from babel.messages import Catalog, pofile
from babel.messages.extract import extract_from_dir

from leastwise.report.paths import TEMPLATES

EXTRACTORS = [(f"**.{suffix}", "jinja2.ext:babel_extract") for suffix in ("html", "txt", "tex")]
OPTIONS = {"trimmed": "true", "newstyle_gettext": "true", "silent": "false"}


def extract_catalog() -> Catalog:
    """Return the catalog of every translatable string in the templates."""
    catalog = Catalog()
    for file, _, message, _, _ in extract_from_dir(TEMPLATES, EXTRACTORS, {"**": OPTIONS}):
        texts = tuple(filter(None, message)) if isinstance(message, tuple) else (message,)
        catalog.add(texts if len(texts) > 1 else texts[0], locations=[(file, 0)])
    return catalog


def update_catalog(path: Path) -> None:
    """Add new messages to the .po file at `path`, with empty translations, and drop unused ones."""
    with path.open("rb") as file:
        catalog = pofile.read_po(file)
    catalog.update(extract_catalog(), no_fuzzy_matching=True, update_creation_date=False)
    with path.open("wb") as file:
        pofile.write_po(file, catalog, width=0, no_location=True, ignore_obsolete=True)


if __name__ == "__main__":
    for po_file in (TEMPLATES / "locale").glob("*.po"):
        update_catalog(po_file)
