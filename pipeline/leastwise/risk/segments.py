"""Held-out error by level of each category, and by quintile of the predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.estimators.linear_model import LinearModel
from leastwise.results.model import Variable
from leastwise.results.risk import Segment
from leastwise.sample.model_matrix import Batch, ModelMatrix

MAX_LEVELS = 60
MAX_CATEGORIES = 4

SegmentSums = dict[str | None, Floats]  # by category, or None for the quintiles: Σ1, Σw, Σwe and Σwe² of each level


@dataclass(frozen=True)
class Segments:
    """The partitions of the held-out rows: by level of each of `categories`, and by quintile of the predictions."""

    categories: dict[str, Variable]
    quintiles: Floats

    @classmethod
    def from_model(cls, model_matrix: ModelMatrix, training: LinearModel) -> Self:
        """Choose the categories of `model_matrix`, and the quintiles of `training` predictions on its subsample."""
        categories = [(name, v) for name, v in model_matrix.design.variables.items() if 1 < len(v.levels) <= MAX_LEVELS]
        rows = model_matrix.subsample.to_training_view()
        predictions = _recover_predictions(rows, training.compute_residuals(rows.matrix))
        return cls(dict(categories[:MAX_CATEGORIES]), compute_cut_points(predictions, [0.2, 0.4, 0.6, 0.8]))

    def summarize_batch(self, holdout: Batch, residuals: Floats) -> SegmentSums:
        """Return the sums of the weighted `residuals` of `holdout` in each segment."""
        roots = holdout.root_weights

        def sum_by_level(levels: Ints, level_count: int) -> Floats:
            terms = (np.ones(len(roots)), roots**2, residuals * roots, residuals**2)
            return np.array([np.bincount(levels, term, level_count) for term in terms], dtype=float).T

        quintiles = np.searchsorted(self.quintiles, _recover_predictions(holdout, residuals))
        sums: SegmentSums = {None: sum_by_level(quintiles, 5)}
        for name, variable in self.categories.items():
            levels = holdout.rows.labels[variable.columns[0]].get_level_indices(variable.levels)
            sums[name] = sum_by_level(levels, len(variable.levels))
        return sums

    def build_records(self, sums: SegmentSums, unit: float) -> Iterator[Segment]:
        """Yield the RMSE and mean error of each nonempty segment in `sums`, multiplied by `unit`."""
        for name, table in sums.items():
            levels = "12345" if name is None else self.categories[name].levels
            for level, (count, weight, residuals, squares) in zip(levels, table, strict=True):
                if count:
                    rmse, bias = float(np.sqrt(squares / weight) * unit), float(residuals / weight * unit)
                    yield Segment(name, level, int(count), rmse, bias)


def _recover_predictions(batch: Batch, residuals: Floats) -> Floats:
    return (batch.matrix[:, -1] - residuals) / batch.root_weights + (0 if batch.offset is None else batch.offset)


def compute_cut_points(values: Floats, probabilities: list[float]) -> Floats:
    """Return cut points just above the quantiles of `values` at `probabilities`, so that rounding cannot split ties."""
    return np.asarray(np.quantile(values, probabilities) + 1e-9 * np.ptp(values) + 1e-12)
