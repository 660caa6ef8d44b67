"""Fits, cross-validates and compares models on the subsample, with no pass over the rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.data.rows import Rows
from leastwise.design.matrix import build_matrix, sum_offsets
from leastwise.design.transform import Transform
from leastwise.estimators.linear_model import LinearModel
from leastwise.estimators.ols import fit_factor
from leastwise.estimators.qr import QRFactor
from leastwise.sample.model_matrix import ModelMatrix
from leastwise.sample.statistics import compute_sort_keys


def get_training_mask(model_matrix: ModelMatrix) -> Mask:
    """Return a mask of the training rows in the subsample of `model_matrix`."""
    return np.asarray(model_matrix.subsample.folds < model_matrix.sample.splitter.fold_count)


def sample_indices(model_matrix: ModelMatrix, mask: Mask, max_count: int) -> Ints:
    """Return the indices, in file order, of a seeded choice of at most `max_count` subsample rows in `mask`."""
    indices = np.flatnonzero(mask)
    if len(indices) > max_count:
        keys = compute_sort_keys(model_matrix.subsample.rows, model_matrix.plan.seed)[indices]
        indices = np.sort(indices[np.argpartition(keys, max_count)[:max_count]])
    return indices


def factor_rows(model_matrix: ModelMatrix, selection: Mask | Ints) -> QRFactor:
    """Return the triangular QR factor of the subsample rows in `selection`."""
    matrix = model_matrix.subsample.matrix[selection]
    return QRFactor(len(matrix), matrix).to_triangular()


def fit_rows(model_matrix: ModelMatrix, selection: Mask | Ints) -> LinearModel:
    """Return the least-squares fit on the subsample rows in `selection`."""
    return fit_factor(model_matrix, factor_rows(model_matrix, selection), model_matrix.columns)


def iter_cv_splits(model_matrix: ModelMatrix, folds: Ints, limit: int) -> Iterator[tuple[Mask, Mask]]:
    """Yield training and test masks for at most `limit` cross-validation splits of the rows with these `folds`."""
    fold_ids, ranks = np.unique(folds, return_inverse=True)
    if model_matrix.sample.splitter.kind == "time":
        yield from ((ranks < rank, ranks == rank) for rank in range(max(1, len(fold_ids) - limit), len(fold_ids)))
    elif len(fold_ids) > 1:
        yield from ((ranks % limit != rank, ranks % limit == rank) for rank in range(min(limit, len(fold_ids))))


@dataclass(frozen=True)
class SmearedModel:
    """A model with its smearing estimate, which together give the conditional mean in the target's units."""

    model: LinearModel
    smearing: float

    @classmethod
    def from_subsample(cls, model_matrix: ModelMatrix, mask: Mask) -> Self:
        """Fit the model and its smearing estimate on the subsample rows in `mask`."""
        model, matrix = fit_rows(model_matrix, mask), model_matrix.subsample.matrix[mask]
        residuals = model.compute_residuals(matrix) / matrix[:, 0] * model_matrix.scaling.unit
        smeared = Transform.from_response(model_matrix.design.response).compute_smearing_terms(residuals)
        return cls(model, float(np.average(smeared, weights=matrix[:, 0] ** 2)))

    def replace_coefficients(self, scaled: Floats) -> Self:
        """Return a copy with the `scaled` coefficients."""
        return replace(self, model=replace(self.model, solution=replace(self.model.solution, coefficients=scaled)))

    def predict_mean(self, rows: Rows) -> Floats:
        """Return the conditional mean of each of `rows`, or NaN if it is not estimable, as for an unseen level."""
        design = self.model.design
        matrix = build_matrix(design, rows)
        predicted = self.model.predict(matrix) + sum_offsets(design, rows)
        expected = Transform.from_response(design.response).predict_mean(predicted, self.smearing)
        return np.where(self.model.find_alias_violations(matrix).any(axis=1), np.nan, expected)
