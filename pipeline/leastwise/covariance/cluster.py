"""Cluster-robust covariances, over one clustering or two. A clustering may be the blocks of time."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.covariance.cluster_adjustment import ClusterAdjustment
from leastwise.covariance.cluster_inference import Dimension, SatterthwaiteInference, TwoWayInference
from leastwise.covariance.cluster_leverage import ClusterLeverage
from leastwise.covariance.cluster_sums import ClusterSums
from leastwise.covariance.clusterings import Intersections
from leastwise.covariance.estimator import CovarianceEstimator, ScoreBatch, ScoreScan, ScoreSums, apply_bread
from leastwise.covariance.inference import Inference
from leastwise.covariance.short_terms import ShortTermInference, estimate_stationary_meat


class CR2(CovarianceEstimator):
    """M = Σ u u′, where u = X′(I - H)^(-1/2) e over a cluster's rows and its block H of the hat matrix.

    That is Bell and McCaffrey's estimator. Clusters of negligible leverage take CR1's factor instead, and so do scores
    that are not those of a fit's coefficients. Two clusterings give M₁ + [M₂ - M₁₂]₊.
    """

    kind = "cluster"

    @cached_property
    def _sums(self) -> list[ClusterSums]:
        """One for each clustering and, if there are two, one for their intersections."""
        clusterings = [structure.clustering for structure in self.structures]
        clusterings += [Intersections(*clusterings)] if clusterings[1:] else []
        return [ClusterSums(clustering, self.dimensions) for clustering in clusterings]

    @cached_property
    def _adjustments(self) -> list[ClusterAdjustment]:
        return [ClusterAdjustment(structure, self.dimensions) for structure in self.structures if self.fit]

    @property
    def _cluster_counts(self) -> tuple[int, ...]:
        return *self.dimensions.cluster_counts, *filter(None, [self.selection.time_blocks])

    @property
    def df(self) -> int:
        """G - 1, for the larger G. Each contrast has degrees of freedom of its own, which are seldom more."""
        return max(self._cluster_counts) - 1

    @property
    def has_mergeable_sums(self) -> bool:
        """Whether leverages are summed, or the sums of any clustering fit in memory."""
        return bool(self._adjustments) or any(sums.fits_in_memory for sums in self._sums)

    def summarize_scores(self, batch: ScoreBatch) -> ScoreSums:
        """Return the score sums by cluster of `batch`, and what the adjustment needs."""
        return {
            "scores": dict(enumerate(sums.summarize_batch(batch) for sums in self._sums)),
            "rows": dict(enumerate(adjustment.summarize_batch(batch) for adjustment in self._adjustments)),
        }

    def complete_summary(self, summary: ScoreSums, scan: ScoreScan) -> ScoreSums:
        """Return Σ S S′ over the score sums S, the cluster count and the leverage of each clustering."""
        scores = summary.get("scores", {})
        totals = [sums.sum_products(scores.get(index), scan) for index, sums in enumerate(self._sums)]
        counts = [min(count, limit) for (_, count), limit in zip(totals, self._cluster_counts, strict=False)]
        adjustments = enumerate(self._adjustments)
        leverages = [adjustment.compute_leverage(summary["rows"][i], scan, counts[i]) for i, adjustment in adjustments]
        has_short_terms = self.selection.time_blocks and leverages and len(leverages[-1].unit_leverage_rows)
        return {
            "products": [products for products, _ in totals],
            "counts": counts,
            "leverages": leverages,
            "stationary": estimate_stationary_meat(self, self.structures[-1], scan) if has_short_terms else None,
        }

    def compute_cr1_factor(self, cluster_count: int) -> np.float64:
        """Return G / (G - 1) · (n - 1) / (n - k), where G is `cluster_count`."""
        df_factor = (self.dimensions.row_count - 1) / np.float64(self.dimensions.cluster_residual_df)
        return cluster_count / np.float64(cluster_count - 1) * df_factor

    def _compute_one_way_meats(self, summary: ScoreSums) -> list[Floats]:
        meats = []
        for index, count in enumerate(summary["counts"]):
            products, factor = summary["products"][index], self.compute_cr1_factor(count)
            if not self.fit:
                meats.append(products * factor)
                continue
            leverage: ClusterLeverage = summary["leverages"][index]
            others = (products - leverage.sum_score_products(is_adjusted=False)) * factor if leverage.other_count else 0
            meats.append(leverage.sum_score_products(is_adjusted=True) + others)
        return meats

    def compute_meat(self, summary: ScoreSums) -> Floats:
        """Return M from `summary`. M₁ is that of the clustering with more clusters."""
        meats, counts = self._compute_one_way_meats(summary), summary["counts"]
        first = int(np.argmax(counts))
        if len(meats) == 1 or min(counts) < 2:
            return meats[first]
        return meats[first] + clip_eigenvalues(meats[1 - first] - self._compute_intersection_meat(summary))

    def _compute_intersection_meat(self, summary: ScoreSums) -> Floats:
        return np.asarray(summary["products"][-1] * self.dimensions.df_correction)

    def compute_inference(self, summary: ScoreSums, bread: Floats | None, coefficients: Floats) -> Inference:
        """Return the inference with degrees of freedom for each contrast. If no cluster is adjusted, it is CR1."""
        inference = super().compute_inference(summary, bread, coefficients)
        if not self.fit:
            return inference
        record = self.record
        if not any(leverage.parts for leverage in summary["leverages"]):
            record = replace(record, method="cr1", selection_reason="negligible_leverage")
        one_way: list[Inference] = []
        meats = self._compute_one_way_meats(summary)
        for meat, leverage, count in zip(meats, summary["leverages"], summary["counts"], strict=True):
            fields = replace(record, df=count - 1), coefficients, apply_bread(meat, bread), leverage.unit_leverage_rows
            one_way.append(SatterthwaiteInference(*fields, leverage=leverage) if leverage.parts else Inference(*fields))
        if (stationary := summary["stationary"]) and isinstance(blocks := one_way[-1], SatterthwaiteInference):
            one_way[-1] = ShortTermInference.from_blocks(blocks, apply_bread(stationary.meat, bread), stationary.df)
        if len(one_way) == 1:
            return one_way[0]
        first, second = (
            Dimension(part, np.asarray(s.own_axes)) for part, s in zip(one_way, self.structures, strict=True)
        )
        intersections = apply_bread(self._compute_intersection_meat(summary), bread)
        return TwoWayInference(
            record, coefficients, inference.covariance, dimensions=(first, second), intersections=intersections
        )


@dataclass(frozen=True, kw_only=True)
class CR1Inference(Inference):
    """Inference under CR1, beside the `default` one, which decides what is estimable."""

    default: Inference

    def find_inestimable(self, matrix: Floats) -> Mask:
        """Mark the rows of `matrix` that this inference or `default` cannot estimate."""
        return super().find_inestimable(matrix) | self.default.find_inestimable(matrix)


class CR1(CR2):
    """M = G / (G - 1) · (n - 1) / (n - k) · Σ S S′ over the score sums S of G clusters, as in Stata and fixest.

    Two clusterings give M₁ + M₂ - M₁₂, with the smaller G.
    """

    @property
    def df(self) -> int:
        """G - 1, for the smaller G."""
        return min(self._cluster_counts) - 1

    def compute_meat(self, summary: ScoreSums) -> Floats:
        """Return M from `summary`, with any negative eigenvalues of a two-way M set to zero.

        That depends on the basis. For a fit it is that of the coefficients' covariance in original units, as in fixest.
        """
        meat, *others = summary["products"]
        if others:
            axes = self.fit.coefficient_axes if self.fit else np.eye(len(meat))
            meat = meat + others[0] - others[1]
            if np.isfinite(meat).all() and np.linalg.eigvalsh(meat)[0] < 0:
                meat = np.linalg.solve(axes, np.linalg.solve(axes, clip_eigenvalues(axes @ meat @ axes.T)).T)
        return np.asarray(meat * self.compute_cr1_factor(min(summary["counts"])))

    def compute_inference(self, summary: ScoreSums, bread: Floats | None, coefficients: Floats) -> Inference:
        """Return the inference on G - 1 degrees of freedom."""
        default = CR2(self.selection, self.sampling_design, self.dimensions, self.structures, self.fit)
        covariance = apply_bread(self.compute_meat(summary), bread)
        return CR1Inference(
            self.record, coefficients, covariance, default=default.compute_inference(summary, bread, coefficients)
        )


def clip_eigenvalues(matrix: Floats) -> Floats:
    """Return [`matrix`]₊, the symmetric matrix with its negative eigenvalues set to zero."""
    if not np.isfinite(matrix).all():
        return matrix
    values, vectors = np.linalg.eigh(matrix)
    return matrix if values[0] >= 0 else vectors * np.maximum(values, 0) @ vectors.T
