"""When a run was made, from what, and with which libraries."""

from datetime import UTC, datetime

from leastwise.results.reading import Input
from leastwise.results.results import Provenance
from leastwise.results.software import compute_code_hash, get_versions
from leastwise.settings import get_source_date


def record_provenance(inputs: tuple[Input, ...]) -> Provenance:
    """Return the provenance of a run on `inputs` that is made now, or at SOURCE_DATE_EPOCH."""
    created = get_source_date() or datetime.now(UTC)
    return Provenance(created.strftime("%Y-%m-%dT%H:%M:%SZ"), inputs, get_versions(), compute_code_hash())
