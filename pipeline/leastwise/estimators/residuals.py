"""Per-row residual statistics, and the single pass that feeds them to any number of independent summaries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from leastwise.arrays import EPSILON, Floats, Mask
from leastwise.covariance.estimator import ScoreBatch
from leastwise.estimators.linear_model import LinearModel
from leastwise.results.estimator import Capability
from leastwise.sample.model_matrix import Batch, ModelMatrix


@dataclass(frozen=True)
class ResidualBatch:
    """The residual statistics of a batch, in scaled units. `basis` and `residuals` are multiplied by √w."""

    batch: Batch
    basis: Floats
    fitted: Floats
    residuals: Floats  # e
    leverage: Floats  # h
    has_unit_leverage: Mask  # h = 1: the row alone determines a coefficient
    standardized: Floats  # r = e / (s √(1 - h))
    studentized: Floats  # the same, with s from the fit without the row
    cooks_distance: Floats  # r² h / (k (1 - h))

    @property
    def scores(self) -> ScoreBatch:
        """The model's scores on these rows."""
        return ScoreBatch.from_fit(self.batch.rows, self.basis, self.residuals, self.leverage, self.has_unit_leverage)

    @classmethod
    def from_model(cls, model: LinearModel, batch: Batch) -> Self:
        """Return the statistics of the rows of `batch` under `model`."""
        basis, residuals, h, has_unit_leverage = model.compute_row_terms(batch)
        r = residuals / (model.sigma * np.sqrt(1 - h))
        if Capability.LEVERAGE not in model.capabilities:
            r *= np.sqrt(model.get_precisions(batch.root_weights**2)) / batch.root_weights
        r[has_unit_leverage] = np.nan
        squared = r**2
        # If the other rows fit perfectly, the floor keeps the studentized residual finite.
        variance_ratio = np.maximum(model.df - squared, EPSILON * model.df) / (model.df - 1 or np.nan)
        fitted = (batch.matrix[:, -1] - residuals) / batch.root_weights
        studentized = r / np.sqrt(variance_ratio)
        cooks_distance = squared * h / ((1 - h) * (model.row_count - model.df))
        return cls(batch, basis, fitted, residuals, h, has_unit_leverage, r, studentized, cooks_distance)


type RowSummary[S] = Callable[[ResidualBatch], S]  # It must be picklable, and its results mergeable.


@dataclass(frozen=True)
class ResidualSums:
    """The output of the residual pass: `sums[summary]` is the value of `summary` merged over all rows."""

    summaries: Sequence[RowSummary[Any]]
    merged: dict[int, Any]

    def __getitem__[S](self, summary: RowSummary[S]) -> S:
        value: S = self.merged[next(index for index, candidate in enumerate(self.summaries) if candidate is summary)]
        return value


def run_residual_pass(model_matrix: ModelMatrix, model: LinearModel, *summaries: RowSummary[Any]) -> ResidualSums:
    """Apply all `summaries` to the residuals of `model`, in one pass over `model_matrix`."""
    merged = model_matrix.reduce(partial(_summarize_batch, model, summaries), "Checking residuals")
    return ResidualSums(summaries, merged)


def _summarize_batch(model: LinearModel, summaries: Sequence[RowSummary[Any]], batch: Batch) -> dict[int, Any]:
    residuals = ResidualBatch.from_model(model, batch)
    return {index: summary(residuals) for index, summary in enumerate(summaries)}
