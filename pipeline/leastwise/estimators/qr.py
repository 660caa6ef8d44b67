"""Tall-skinny QR: for each fold, the R factor of [1 | X | y]."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.linalg import lapack

from leastwise.arrays import Floats, Ints
from leastwise.engine.summaries import merge_all
from leastwise.sample.model_matrix import Batch, ModelMatrix

MAX_BUFFERED_CELLS = 2**15  # Rows are buffered up to this size, and three times the width, before factoring.
MIN_STRUCTURED_WIDTH = 128  # From this width, it pays to look for a triangle at the top of a matrix.
REFLECTOR_BLOCK_SIZE = 32


def compute_r_factor(matrix: Floats) -> Floats:
    """Return the square R of the QR decomposition of `matrix`, padded with zero rows if necessary."""
    height, width = matrix.shape
    triangle, rows = matrix[:width], matrix[width:]
    if MIN_STRUCTURED_WIDTH <= width <= height <= 2 * width and not np.tril(triangle, -1).any():
        # This routine holds the GIL, so it pays only while the triangle is most of the matrix.
        return np.asarray(lapack.dtpqrt(0, REFLECTOR_BLOCK_SIZE, triangle, rows)[0] if len(rows) else triangle)
    # NumPy's QR holds the GIL below 500 columns, which would serialize the threads.
    r = np.triu(lapack.dgeqrf(matrix, lwork=64 * width)[0][:width]) if height else matrix
    return r if height >= width else np.vstack([r, np.zeros((width - height, width))])


@dataclass(frozen=True)
class QRFactor:
    """A `matrix` with the same Gram matrix as the `row_count` rows that it summarizes. It need not be triangular."""

    row_count: int
    matrix: Floats

    @classmethod
    def from_matrix(cls, row_count: int, matrix: Floats) -> Self:
        """Return a factor of `matrix`, which summarizes `row_count` rows. Only a large, tall one is decomposed."""
        is_large = matrix.size > MAX_BUFFERED_CELLS and len(matrix) > 3 * matrix.shape[1]
        return cls(row_count, compute_r_factor(matrix) if is_large else matrix)

    @classmethod
    def from_factors(cls, factors: Sequence[QRFactor]) -> Self:
        """Stack `factors` vertically, without decomposing them."""
        return cls(sum(factor.row_count for factor in factors), np.hstack([factor.matrix.T for factor in factors]).T)

    def merge(self, other: Self) -> QRFactor:
        """Return the factor of the rows of both `self` and `other`."""
        joined = QRFactor.from_factors([self, other])
        return QRFactor.from_matrix(joined.row_count, joined.matrix)

    def to_triangular(self) -> QRFactor:
        """Return the equivalent square upper-triangular factor."""
        return QRFactor(self.row_count, compute_r_factor(self.matrix))

    def factor_columns(self, columns: Ints) -> Floats:
        """Return the R of `columns` and the last column. The factor must be triangular."""
        selected, width = np.append(columns, len(self.matrix) - 1), len(self.matrix)
        if np.array_equal(selected, np.arange(width)):
            return self.matrix
        if self.row_count < width or len(selected) < MIN_STRUCTURED_WIDTH:
            return compute_r_factor(self.matrix[:, selected])
        # The rows of the selected columns are a triangle, so that only the others need to be eliminated.
        return compute_r_factor(self.matrix[np.append(selected, np.setdiff1d(range(width), selected))][:, selected])

    @property
    def gram(self) -> Floats:
        """The Gram matrix of [1 | X | y]."""
        return np.asarray(self.matrix.T @ self.matrix)

    @property
    def weight(self) -> np.float64:
        """The sum of the rows' weights."""
        return np.float64(float(self.matrix[:, 0] @ self.matrix[:, 0]))

    @property
    def means(self) -> Floats:
        """The weighted mean of each column."""
        return np.asarray(self.matrix[:, 0] @ self.matrix / self.weight)

    @property
    def sds(self) -> Floats:
        """The population SD of each column. The factor must be triangular."""
        return np.asarray(np.linalg.norm(self.matrix[1:], axis=0) / np.sqrt(self.weight))

    def fit_mean_only(self) -> Floats:
        """Return the coefficients of the model that always predicts the mean."""
        return np.append(self.means[-1], np.zeros(self.matrix.shape[1] - 2))

    def compute_mse(self, coefficients: Floats) -> Floats:
        """Return the weighted mean squared error of `coefficients`: one vector, or each row of a matrix."""
        residuals = coefficients @ self.matrix[:, :-1].T - self.matrix[:, -1]
        mse: Floats = (residuals**2).sum(axis=-1) / self.weight
        return mse


@dataclass(frozen=True)
class FoldQRFactors:
    """The QR factors of each fold, the hold-out, the training rows and the full sample."""

    folds: dict[int, QRFactor]  # the training folds that have rows
    holdout: QRFactor
    training: QRFactor  # triangular
    full_sample: QRFactor  # triangular
    # The factors of [1 | y] for the unadjusted y, if an offset or fixed effects were subtracted from it.
    response: FoldQRFactors | None = None

    @property
    def unadjusted(self) -> FoldQRFactors:
        """The factors of the unadjusted response, for the mean-only model."""
        return self.response or self


@dataclass(frozen=True)
class _FactorSums:
    by_fold: dict[int, QRFactor]
    full_sample: QRFactor | None  # only if its fixed effects differ from the folds'
    response: dict[int, QRFactor] | None


def compute_fold_factors(model_matrix: ModelMatrix) -> FoldQRFactors:
    """Return the QR factors of `model_matrix`, from one pass over its rows."""
    sums = model_matrix.reduce(partial(_summarize_batch, model_matrix.sample.splitter.fold_count + 2), "Fitting")
    response = _assemble_factors(sums.response) if sums.response else None
    factors = replace(_assemble_factors(sums.by_fold), response=response)
    return replace(factors, full_sample=sums.full_sample.to_triangular()) if sums.full_sample else factors


def _assemble_factors(sums: dict[int, QRFactor]) -> FoldQRFactors:
    *folds, holdout, unscored = (r.to_triangular() if len(r.matrix) > r.matrix.shape[1] else r for r in sums.values())
    training = merge_all(folds).to_triangular()
    # With fewer rows than columns, factor only once, so that R has no more nonzero rows than the data.
    parts = folds if training.row_count < len(training.matrix) else [training]
    merged = merge_all([*parts, holdout, unscored]).to_triangular()
    return FoldQRFactors({index: fold for index, fold in enumerate(folds) if fold.row_count}, holdout, training, merged)


def _summarize_batch(fold_count: int, batch: Batch) -> _FactorSums:
    trained, response = batch.to_training_view(), None
    if batch.offset is not None:
        roots = batch.root_weights
        unadjusted = np.array([roots, batch.matrix[:, -1] + batch.offset * roots]).T
        response = _factor_by_fold(fold_count, batch.folds, unadjusted)
    full_sample = None if trained is batch else QRFactor.from_matrix(len(batch.rows), batch.matrix)
    return _FactorSums(_factor_by_fold(fold_count, batch.folds, trained.matrix), full_sample, response)


def _factor_by_fold(fold_count: int, folds: Ints, matrix: Floats) -> dict[int, QRFactor]:
    grouped = matrix.T.take(np.argsort(folds, kind="stable"), axis=1).T
    spans = itertools.pairwise(np.cumsum(np.bincount(folds + 1, minlength=fold_count + 1)).tolist())
    return {fold: QRFactor.from_matrix(end - start, grouped[start:end]) for fold, (start, end) in enumerate(spans)}
