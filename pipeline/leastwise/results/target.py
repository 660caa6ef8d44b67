"""What kind of values the target takes."""

from dataclasses import dataclass
from typing import Literal

from leastwise.results.number import Number


@dataclass(frozen=True)
class Target:
    """The kind of the response's values, which selects checks and other losses."""

    kind: Literal["continuous", "binary", "count", "few_values"]
    values: tuple[Number, ...] = ()  # rising; only for a binary or few-valued target

    @property
    def is_probability(self) -> bool:
        """Whether it is 0 or 1, so that its mean is the probability of a 1."""
        return self.values == (0, 1)
