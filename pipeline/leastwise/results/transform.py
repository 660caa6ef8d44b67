"""The inverse of a response transform, which restores the units of the target."""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats


@dataclass(frozen=True)
class ResponseTransform:
    """The response is log_b(y + shift), √y, or y itself."""

    base: float | None = None
    shift: float = 0
    is_root: bool = False

    @property
    def is_identity(self) -> bool:
        """Whether the response needs no back-transformation."""
        return not (self.base or self.is_root)

    def invert_values(self, values: Floats) -> Floats:
        """Apply the inverse transform to `values`. Negative square roots give 0."""
        if self.base:
            return self.base**values - self.shift
        return np.square(np.maximum(values, 0)) if self.is_root else values


def compute_percent_changes(differences: Floats, base: float) -> Floats:
    """Return the percentage change in a value whose logarithm to `base` changes by each of `differences`."""
    return np.asarray(100 * np.expm1(differences * math.log(base)))
