"""Selects the notes under the tables of several targets, which templates/sentences/targets.html words."""

from collections.abc import Iterator, Sequence

from leastwise.report.message import Message
from leastwise.results.reported import get_basis
from leastwise.results.results import Results


def select_basis_notes(reports: Sequence[Results]) -> Iterator[Message]:
    """Yield a note on each term whose entry is not the plain coefficient, with the targets of `reports` concerned."""
    targets: dict[tuple[str, str], list[str]] = {}
    for results in reports:
        for term in results.ols.coefficients:
            if (basis := get_basis(results, term)) != "coefficient":
                targets.setdefault((basis, term), []).append(str(results.key.target))
    cluster = next((results.treatment_effect.cluster for results in reports if results.treatment_effect), None)
    for (basis_name, term), names in targets.items():
        yield Message(f"targets.{basis_name}", term=term, targets=names, cluster=cluster)
