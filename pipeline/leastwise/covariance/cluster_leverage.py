"""The leverage of whole clusters, from which CR2's residual adjustment and degrees of freedom follow.

Q is an orthonormal basis of the model's columns, with the k coordinates of the slopes first and those of any absorbed
effects after them. A cluster's block of the hat matrix is Q_g Q_g′. Its eigenvectors U turn the cluster's rows into at
most as many rows W = U′Q_g as Q has columns, and CR2 divides each residual z = U′e by √(1 - λ), λ being its eigenvalue.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from leastwise.arrays import Floats, Ints

UNIT_LEVERAGE_TOLERANCE = 1e-8
MIN_CONCENTRATION = 0.05  # as of 20 equal clusters
MAX_CONCENTRATED_AXES = 30
CHUNK_CELLS = 2**22
MAX_PAIR_OPERATIONS = 5e10  # Beyond this, the covariances between clusters are left out of the degrees of freedom.


def iter_equal_sizes(codes: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Yield the clusters in `codes` that have each row count, with a row of row indices for each of them."""
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes > 0]):
        clusters = np.flatnonzero(sizes == size)
        yield clusters, order[starts[clusters, None] + np.arange(size)]


@dataclass(frozen=True)
class ClusterRows:
    """The rows [Q | e] of `count` clusters. They are kept until their Gram matrices by cluster are smaller."""

    count: int
    grams: Floats | None
    pending: tuple[tuple[Ints, Floats], ...]  # cluster indices, and their rows

    @classmethod
    def from_rows(cls, count: int, codes: Ints, rows: Floats) -> ClusterRows:
        """Return the summary of `rows`, whose clusters are `codes`."""
        return cls(count, None, ((codes, rows),))._flush_if_due()

    def merge(self, other: Self) -> ClusterRows:
        """Return the summary of these rows and of `other`."""
        grams = [grams for grams in (self.grams, other.grams) if grams is not None]
        total = sum(grams[1:], grams[0]) if grams else None
        return ClusterRows(self.count, total, self.pending + other.pending)._flush_if_due()

    def _flush_if_due(self) -> ClusterRows:
        is_due = self.pending and sum(len(rows) for _, rows in self.pending) >= self.count * self.pending[0][1].shape[1]
        return ClusterRows(self.count, self._compute_grams(), ()) if is_due else self

    def _iter_pending(self) -> Iterator[tuple[Ints, Floats]]:
        if self.pending:
            codes, rows = map(np.concatenate, zip(*self.pending, strict=True))
            yield from ((clusters, rows[indices]) for clusters, indices in iter_equal_sizes(codes))

    def _compute_grams(self) -> Floats:
        grams = np.zeros((self.count, *[self.pending[0][1].shape[1]] * 2)) if self.grams is None else self.grams.copy()
        for clusters, rows in self._iter_pending():
            grams[clusters] += rows.mT @ rows
        return grams

    def diagonalize(self) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Yield the indices of some clusters at a time, with the eigenvalues λ and the rows [W | z] of each."""
        if self.grams is not None:
            grams = self._compute_grams()
            yield (present := np.flatnonzero(grams.any(axis=(1, 2)))), *_diagonalize_grams(grams[present])
            return
        for clusters, rows in self._iter_pending():
            if rows.shape[1] >= rows.shape[2]:
                yield clusters, *_diagonalize_grams(rows.mT @ rows)
            else:
                leverages, vectors = np.linalg.eigh(rows[..., :-1] @ rows[..., :-1].mT)
                yield clusters, leverages, vectors.mT @ rows


def _diagonalize_grams(grams: Floats) -> tuple[Floats, Floats]:
    leverages, vectors = np.linalg.eigh(grams[:, :-1, :-1])
    roots = np.sqrt(np.maximum(leverages, 1e-30))[..., None]
    return leverages, np.concatenate([vectors.mT * roots, vectors.mT @ grams[:, :-1, -1:] / roots], axis=2)


class Eigenrows(NamedTuple):
    """W, z and 1 / √(1 - λ) for some clusters, which the first axis indexes. The last is 0 where λ is 1."""

    rows: Floats
    residuals: Floats
    inflation: Floats


@dataclass(frozen=True)
class ClusterLeverage:
    """The eigenrows of the clusters that CR2 adjusts, and the count of the others, whose leverage is small."""

    parts: Sequence[Eigenrows]
    slope_count: int  # k
    other_count: int

    @classmethod
    def from_rows(cls, summary: ClusterRows, slope_count: int, cluster_count: int, effect_leverage: Floats) -> Self:
        """Diagonalize `summary`, which holds some of `cluster_count` clusters.

        Each cluster's `effect_leverage` is added to its λ, for absorbed effects that are not among the columns of Q.
        That is exact in a balanced panel. Elsewhere it is approximate, so a λ within that error of 1 counts as 1.
        """
        parts = []
        for clusters, leverages, rows in summary.diagonalize():
            added = effect_leverage[clusters, None]
            remainder = 1 - added - leverages
            is_unit = remainder <= UNIT_LEVERAGE_TOLERANCE + np.clip(added, 0, np.abs(1 - added) / 4)
            parts.append(Eigenrows(rows[..., :-1], rows[..., -1], np.where(is_unit, np.inf, remainder) ** -0.5))
        return cls(parts, slope_count, max(0, cluster_count - sum(len(part.rows) for part in parts)))

    @property
    def adjusted_count(self) -> int:
        """The number of clusters in `parts`."""
        return sum(len(part.rows) for part in self.parts)

    def sum_score_products(self, *, is_adjusted: bool) -> Floats:
        """Return Σ u u′, where u is a cluster's score sum W′z or, if `is_adjusted`, W′(z / √(1 - λ))."""
        total = np.zeros((self.slope_count,) * 2)
        for rows, residuals, inflation in self.parts:
            weights = residuals * inflation if is_adjusted else residuals
            scores = np.vecmat(weights, rows[..., : self.slope_count])
            total += scores.T @ scores
        return total

    @cached_property
    def unit_leverage_rows(self) -> Floats:
        """The slope coordinates of the eigenrows with λ = 1, in which a cluster is fitted exactly."""
        rows = (part.rows[part.inflation == 0, : self.slope_count] for part in self.parts)
        return np.vstack([np.empty((0, self.slope_count)), *rows])

    def find_concentrated_axes(self) -> Floats:
        """Return the leading eigenvectors of Σ λ W′W, along which a few clusters hold most of the leverage."""
        total = np.zeros((self.slope_count,) * 2)
        for rows, _, inflation in self.parts:
            weighted = rows[..., : self.slope_count] * (np.linalg.norm(rows, axis=2) * (inflation > 0))[..., None]
            total += np.tensordot(weighted, weighted, ((0, 1), (0, 1)))
        values, vectors = np.linalg.eigh(total)
        return np.asarray(vectors.T[values > MIN_CONCENTRATION][-MAX_CONCENTRATED_AXES:])

    def compute_df(self, hypotheses: Floats) -> Floats:
        """Return the degrees of freedom η of each of `hypotheses`, which holds q orthonormal contrasts.

        Under independent errors of equal variance, their CR2 covariance has the total variance of a Wishart matrix
        with η = q (q + 1) / Σ (tr(Ω²) + tr(Ω)²), over the covariances Ω between the adjusted scores of all pairs of
        clusters (Pustejovsky and Tipton). For q = 1 this is Satterthwaite's 1 / Σ Ω².
        """
        contrast_count, cluster_count = hypotheses.shape[1], self.adjusted_count
        width = self.parts[0].rows.shape[2]
        side = contrast_count * min(cluster_count, width)
        operations = max(self.slope_count, contrast_count**2) * cluster_count * width * min(cluster_count, width)
        has_pairs = operations <= MAX_PAIR_OPERATIONS and side**2 <= 4 * CHUNK_CELLS
        step = max(1, CHUNK_CELLS // max(contrast_count * cluster_count * width, side**2))
        chunks = (hypotheses[start : start + step] for start in range(0, len(hypotheses), step))
        variances = np.concatenate([np.empty(0), *(self._sum_variances(chunk, has_pairs) for chunk in chunks)])
        max_df = cluster_count + self.other_count - (not has_pairs)
        return np.asarray(np.clip(contrast_count * (contrast_count + 1) / variances, 1, max_df))

    def _sum_variances(self, hypotheses: Floats, has_pairs: bool) -> Floats:
        """Return Σ (tr(Ω²) + tr(Ω)²). The unadjusted clusters are taken to share their part of it equally."""
        count, size, _ = hypotheses.shape
        total, remainder, projections = np.zeros(count), np.tile(np.eye(size), (count, 1, 1)), []
        for rows, _, inflation in self.parts:
            weights = (rows[..., : self.slope_count] @ hypotheses.reshape(count * size, -1).T).mT
            own = weights.reshape(len(rows), count, size, -1)
            total += _sum_traces(own @ own.mT if size <= own.shape[-1] else own.mT @ own).sum(axis=0)
            if self.other_count:
                remainder -= np.einsum("gcsr,gctr->cst", own, own, optimize=True)
            projections += [(weights * inflation[:, None]) @ rows] if has_pairs else []
        if self.other_count:
            total += _sum_traces(remainder) / self.other_count
        if has_pairs:
            total += _sum_pair_traces(np.concatenate(projections).reshape(self.adjusted_count, count, size, -1))
        return np.asarray(total)


def _sum_traces(matrices: Floats) -> Floats:
    """Return tr(Ω²) + tr(Ω)² for each square matrix Ω on the last two axes of `matrices`."""
    return np.asarray(np.einsum("...st,...ts->...", matrices, matrices) + np.linalg.trace(matrices) ** 2)


def _sum_pair_traces(projections: Floats) -> Floats:
    """Return Σ (tr(Ω²) + tr(Ω)²) over Ω = B_g B_h′ for g ≠ h, where `projections[g, i]` is B_g for hypothesis i.

    The sum runs over pairs of clusters or over pairs of columns of Q, whichever are fewer.
    """
    cluster_count, count, size, width = projections.shape
    stacked = projections.swapaxes(0, 1)
    if cluster_count <= width:
        rows = stacked.reshape(count, -1, width)
        pairs = (rows @ rows.mT).reshape(count, cluster_count, size, cluster_count, size).swapaxes(2, 3)
        return np.asarray((_sum_traces(pairs) * (1 - np.eye(cluster_count))).sum(axis=(1, 2)))
    rows = stacked.reshape(count, cluster_count, -1)
    products = (rows.mT @ rows).reshape(count, size, width, size, width)
    total = (products * (products + products.swapaxes(1, 3))).sum(axis=(1, 2, 3, 4))
    return np.asarray(np.maximum(0, total - _sum_traces(stacked @ stacked.mT).sum(axis=1)))
