"""The archival PDF, laid out by WeasyPrint."""

from collections.abc import Collection

from leastwise.engine import worker
from leastwise.report.pdf.archival import warm_up_layout


def start_layout_worker(formats: Collection[str]) -> None:
    """Start a worker process that loads WeasyPrint during the analysis, if `formats` includes the PDF."""
    if "pdf" in formats:
        worker.start_worker(warm_up_layout)
