"""Finds the rows with the largest positive and negative residuals."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.design.transform import Transform
from leastwise.estimators.linear_model import LinearModel
from leastwise.estimators.residuals import ResidualBatch
from leastwise.prediction.row_table import get_observed_values, unscale_residuals
from leastwise.results.furthest import FurthestRow

ROWS_PER_SIGN = 5


@dataclass(frozen=True)
class ExtremeResiduals:
    """The largest residuals of each sign, in descending order."""

    row_numbers: Ints
    observed: Floats
    residuals: Floats

    @classmethod
    def from_residuals(cls, row_numbers: Ints, observed: Floats, residuals: Floats) -> Self:
        """Select the `ROWS_PER_SIGN` largest `residuals` of each sign, with `row_numbers` and `observed` values."""

        def select_largest(distances: Floats) -> Ints:
            # Distances that differ only by rounding tie, and the earlier row wins.
            rounded = (distances / np.abs(distances).max(initial=1e-300)).astype(np.float32)
            padded = np.r_[rounded, np.zeros(ROWS_PER_SIGN, np.float32)]
            threshold = np.partition(padded, -ROWS_PER_SIGN)[-ROWS_PER_SIGN]
            candidates = np.flatnonzero((rounded >= threshold) & (rounded > 0))
            return candidates[np.lexsort((row_numbers[candidates], -rounded[candidates]))[:ROWS_PER_SIGN]]

        chosen = np.concatenate([select_largest(residuals), select_largest(-residuals)[::-1]])
        return cls(row_numbers[chosen], observed[chosen], residuals[chosen])

    def merge(self, other: Self) -> ExtremeResiduals:
        """Return the extremes of the rows of both `self` and `other`."""
        return self.from_residuals(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))


@dataclass(frozen=True)
class ExtremeResidualSummary:
    """The residual-pass summary of extreme rows. It ranks on the model's scale, so by ratio for a logged target."""

    model: LinearModel

    def __call__(self, rows: ResidualBatch) -> ExtremeResiduals:
        model, batch = self.model, rows.batch
        residuals = unscale_residuals(model, batch, rows.residuals) * ~rows.has_unit_leverage
        return ExtremeResiduals.from_residuals(batch.rows.row_numbers, get_observed_values(model, batch), residuals)

    def build_records(
        self, extremes: ExtremeResiduals, label_rows: Callable[[list[int]], Mapping[int, str]]
    ) -> tuple[FurthestRow, ...]:
        """Return the records of `extremes` in the target's units. `label_rows` maps row numbers to labels."""
        labels = label_rows(extremes.row_numbers.tolist())
        invert = Transform.from_response(self.model.design.response).invert_values
        observed, fitted = invert(extremes.observed).tolist(), invert(extremes.observed - extremes.residuals).tolist()
        return tuple(
            FurthestRow(row, labels.get(row), y, fit, y - fit, y / fit - 1 if min(y, fit) > 0 else np.nan)
            for row, y, fit in zip(extremes.row_numbers.tolist(), observed, fitted, strict=True)
        )
