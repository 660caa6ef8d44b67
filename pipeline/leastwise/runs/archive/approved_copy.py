"""The approved copy of a report's PDF: its bytes, then an update with a cover page and a record of the approval."""

import hashlib
import io
import logging
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter
lazy from pypdf import PdfReader
lazy from pypdf.errors import PyPdfError

from leastwise.results.runs import Event, ReportRecord
from leastwise.runs.archive.manifest import read_manifest
from leastwise.runs.archive.run_directory import PDF, read_results
lazy from leastwise.report.environment import create_environment, load_translations
lazy from leastwise.report.pdf.archival import Attachment, Pdf, PdfResources, render_pdf
lazy from leastwise.report.pdf.cover import prepend_cover
lazy from leastwise.report.typeface import INSTALL_FONTS
lazy from leastwise.runs.archive.pages import format_gate
lazy from leastwise.settings import Settings

ATTACHMENT = "leastwise-approval.json"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ApprovalRecord:
    """What a copy states about its approval. A signature covers it, and through `manifest` every file of the run."""

    run: str
    manifest: str
    name: str
    time: str
    note: str
    certificate: str  # the SHA-256 of the signer's, or "" if the copy is not signed
    report_sha256: str
    report_size: int  # bytes

    @classmethod
    def from_event(cls, event: Event, report: bytes) -> Self:
        """Return the record of the approval `event`, for a copy of the PDF `report`."""
        digest = hashlib.sha256(report).hexdigest()
        return cls(
            event.run, event.manifest, event.name, event.time, event.note, event.certificate, digest, len(report)
        )


def list_report_pdfs(run: Path) -> dict[str, str]:
    """Return the SHA-256 of each PDF in the manifest of `run`, by relative path."""
    return {path: digest for path, digest in (read_manifest(run) or {}).items() if Path(path).name == PDF}


def read_approval_record(pdf: bytes) -> ApprovalRecord | None:
    """Return the record in `pdf`, or None if it has no readable one. Signed copies of Leastwise 0.2.0 have none."""
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        return TypeAdapter(ApprovalRecord).validate_json(PdfReader(io.BytesIO(pdf)).attachments[ATTACHMENT][0])
    except PyPdfError, LookupError, ValueError, TypeError, AttributeError:
        return None


def render_approved_copy(path: Path, report: ReportRecord, event: Event, subject: str | None) -> bytes:
    """Return the approved copy of `report`'s PDF at `path`. `subject` names the signer's certificate, if any."""
    pdf, stored = path.read_bytes(), read_results(path.parent).settings
    record = ApprovalRecord.from_event(event, pdf)
    metadata = PdfReader(io.BytesIO(pdf)).metadata
    title = metadata and metadata.title
    settings = Settings.parse(
        {"title": title} | {key: stored[key] for key in ("lang", "accent", "paper") if key in stored}
    )
    cover = _render_cover(settings, report, record, subject)
    if cover.missing:
        log.warning("No font has %d of the characters of the approval. %s", len(cover.missing), INSTALL_FONTS)
    if not cover.missing.isdisjoint(load_translations(settings.lang).gettext("Summary")):
        cover = _render_cover(settings.model_copy(update={"lang": "en"}), report, record, subject)
    return prepend_cover(pdf, cover.content, datetime.fromisoformat(event.time))


def _render_cover(settings: Settings, report: ReportRecord, record: ApprovalRecord, subject: str | None) -> Pdf:
    env = create_environment(settings.lang)
    env.globals.update(medium="print", settings=settings, accent=settings.accent or env.globals["accent"])
    failures = [format_gate(settings, report, name, gate) for name, gate in report.failed_gates.items()]
    html = env.get_template("approval.html").render(approval=record, report=report, failures=failures, subject=subject)
    attachment = Attachment(ATTACHMENT, TypeAdapter(ApprovalRecord).dump_json(record, indent=1), "Supplement")
    return render_pdf(html, (), datetime.fromisoformat(record.time), lambda: PdfResources((), [attachment]))
