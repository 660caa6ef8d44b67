"""A mergeable set of distinct values, of bounded size."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

MAX_DISTINCT = 100


@dataclass(frozen=True, slots=True)
class DistinctValues[T: (str, float)]:
    """The smallest distinct values, in ascending order. More than `MAX_DISTINCT` of them means that some are absent."""

    values: tuple[T, ...] = ()

    @classmethod
    def from_values(cls, values: Iterable[T]) -> Self:
        """Keep the smallest `MAX_DISTINCT` + 1 distinct `values`."""
        return cls(tuple(sorted(set(values))[: MAX_DISTINCT + 1]))

    def merge(self, other: Self) -> Self:
        """Return the union with `other`."""
        return self.from_values(self.values + other.values) if other.values else self

    def __len__(self) -> int:
        return len(self.values)
