"""The rows that lie furthest above and below the model."""

from dataclasses import dataclass

from leastwise.results.number import Number


@dataclass(frozen=True)
class FurthestRow:
    """In the target's own units, also where the model is of its logarithm or root."""

    row: int
    label: str | None
    observed: Number
    fitted: Number
    residual: Number
    share: Number  # residual / fitted; undefined unless both values are positive
