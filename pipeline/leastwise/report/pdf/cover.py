"""Puts cover pages before an archival PDF, as an incremental update that keeps it PDF/A-3a and PDF/UA-1."""

import codecs
import io
from datetime import datetime
from typing import Any

from pypdf import PdfReader, PdfWriter
from pypdf.constants import PageLabelStyle
from pypdf.generic import NameObject, NumberObject


def prepend_cover(pdf: bytes, cover: bytes, modified: datetime) -> bytes:
    """Return `pdf`, byte for byte, followed by an update that adds the pages, tags and attachments of `cover`.

    Both come from `render_pdf`, and `cover` has no links. The pages of `pdf` keep their numbers as labels.
    """
    writer, reader = PdfWriter(io.BytesIO(pdf), incremental=True), PdfReader(io.BytesIO(cover))
    _retag_font_subsets(reader)
    for index, page in enumerate(reader.pages):
        writer.insert_page(page, index)
    _merge_structure(writer, reader)
    _merge_attachments(writer, reader)
    writer.set_page_label(0, len(reader.pages) - 1, PageLabelStyle.LOWERCASE_ROMAN)
    writer.set_page_label(len(reader.pages), len(writer.pages) - 1, PageLabelStyle.DECIMAL)
    writer.add_metadata({"/ModDate": f"D:{modified:%Y%m%d%H%M%S}Z"})
    writer.write(output := io.BytesIO())
    return output.getvalue()


def _retag_font_subsets(reader: PdfReader) -> None:
    """Change the six-letter tag of each font in `reader`, whose pages share their resources.

    WeasyPrint tags every subset of a font alike. Subsets in one file need distinct tags, since viewers cache by name.
    """
    resources: Any = reader.pages[0]["/Resources"]
    for font in resources["/Font"].values():
        tag, _, family = font["/BaseFont"][1:].partition("+")
        name, descendant = NameObject(f"/{codecs.encode(tag, 'rot13')}+{family}"), font["/DescendantFonts"][0]
        for entry, key in (
            (font, "/BaseFont"),
            (descendant, "/BaseFont"),
            (descendant["/FontDescriptor"], "/FontName"),
        ):
            entry.get_object()[NameObject(key)] = name


def _merge_structure(writer: PdfWriter, reader: PdfReader) -> None:
    """Copy the structure elements of `reader` to the start of the document in `writer`. pypdf copies only pages."""
    tree: Any = writer.root_object["/StructTreeRoot"]
    cover_tree: Any = reader.root_object["/StructTreeRoot"]
    document, cover_document = tree["/K"][0], cover_tree["/K"][0]
    # Cloning follows /P up to the root of the cover's tree, which is then left unreferenced.
    elements = [element.clone(writer) for element in cover_document["/K"]]
    for element in elements:
        element.get_object()[NameObject("/P")] = document
    document["/K"][:0] = elements

    # The parent tree maps each page's /StructParents key to the elements of its marked content.
    parents, cover_parents = tree["/ParentTree"]["/Nums"], cover_tree["/ParentTree"]["/Nums"]
    first_key = max(parents[::2]) + 1
    for key, page_elements in zip(cover_parents[::2], cover_parents[1::2], strict=True):
        parents.extend([NumberObject(first_key + key), page_elements.clone(writer)])
    for page, cover_page in zip(writer.pages, reader.pages, strict=False):
        page[NameObject("/StructParents")] = NumberObject(first_key + cover_page["/StructParents"])


def _merge_attachments(writer: PdfWriter, reader: PdfReader) -> None:
    """Copy the attachments of `reader` into the sorted name tree and the associated files of `writer`."""
    root: Any = writer.root_object
    names = root["/Names"]["/EmbeddedFiles"]["/Names"]
    entries = list(zip(names[::2], names[1::2], strict=True))
    for attachment in reader.attachment_list:
        specification = attachment.pdf_object.clone(writer)
        entries.append((specification["/UF"], specification.indirect_reference))
        root["/AF"].append(specification.indirect_reference)
    names[:] = [item for entry in sorted(entries, key=lambda entry: entry[0].original_bytes) for item in entry]
