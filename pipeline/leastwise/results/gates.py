"""The verdict of one gate."""

from dataclasses import dataclass
from math import nan
from typing import Literal

from leastwise.results.monitoring import Evidence
from leastwise.results.number import Number

Obstacle = Literal[
    # There is nothing to compare, so the gate is not checked.
    "first_run",
    "no_new_rows",
    "not_applicable",
    # The gate cannot be judged, so it fails.
    "baseline_lost",
    "other_target",
    "other_terms",
    "not_comparable",
    "no_holdout",
    "check_not_made",
    "not_in_model",
    "too_few_periods",
    "not_measured",
]


@dataclass(frozen=True)
class Gate:
    """One gate's status, with the value that was compared with its limit."""

    status: Literal["passed", "inconclusive", "failed", "not_checked"]  # Only format 2 has inconclusive, a pass.
    limit: Number = nan
    value: Number = nan  # equal to `observed`; before format 3, less an allowance for sampling error
    subjects: tuple[str, ...] = ()  # the terms, columns or checks at fault
    observed: Number = nan
    obstacle: Obstacle | None = None  # why there is no value
    is_ordinary: bool = False  # It passed although `observed` is over the limit, as the job varies that much.
    evidence: tuple[Evidence, ...] = ()  # of a failure


def get_failed_gates(gates: dict[str, Gate]) -> dict[str, Gate]:
    """Return those of `gates` that failed, by name."""
    return {name: gate for name, gate in gates.items() if gate.status == "failed"}
