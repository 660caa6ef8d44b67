"""An orthonormal basis of the absorbed effects, for the leverage of whole clusters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats
from leastwise.data.rows import Rows
from leastwise.sample.absorbed.absorption import Absorption
from leastwise.sample.usable import get_group_codes


@dataclass(frozen=True)
class EffectBasis:
    """The dummies of the largest factor, if `has_largest`, and those of the others net of it, made orthonormal.

    `absorption` must have exact leverages.
    """

    absorption: Absorption
    has_largest: bool
    get_weights: Callable[[Rows], Floats | None]

    @property
    def _largest_weights(self) -> Floats:
        return self.absorption.solved.weights[self.absorption.solved.essential[0]]

    @property
    def _other_rank(self) -> int:
        return self.absorption.rank - int(np.count_nonzero(self._largest_weights))

    @property
    def column_count(self) -> int:
        """The number of columns."""
        return self._other_rank + self.has_largest * len(self._largest_weights)

    @cached_property
    def _tables(self) -> tuple[Floats, Floats]:
        """Return S^(-1/2) by dummy, and its mean in each level of the largest factor. See `ExactLeverage`."""
        leverage = self.absorption.solved.exact_leverage
        assert leverage
        values, vectors = (array[..., -self._other_rank :] for array in np.linalg.eigh(leverage.inverse))
        return vectors * np.sqrt(values), leverage.across @ (vectors / np.sqrt(values))

    def build_matrix(self, rows: Rows) -> Floats:
        """Return the coordinates of `rows`, times the roots of their weights."""
        solved, factors = self.absorption.solved, self.absorption.factors
        levels = get_group_codes(rows, factors[solved.essential[0]])
        matrix = np.zeros((len(rows), self.column_count))
        if solved.exact_leverage and self._other_rank:
            by_dummy, means = self._tables
            starts = solved.exact_leverage.starts.items()
            others = sum(by_dummy[get_group_codes(rows, factors[factor]) + start] for factor, start in starts)
            matrix[:, : self._other_rank] = others - means[levels]
        if self.has_largest:
            matrix[np.arange(len(rows)), self._other_rank + levels] = self._largest_weights[levels] ** -0.5
        weights = self.get_weights(rows)
        return matrix if weights is None else matrix * np.sqrt(weights)[:, None]
