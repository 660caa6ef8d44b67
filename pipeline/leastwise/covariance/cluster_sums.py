"""Sums of scores by cluster, in memory or spilled to disk."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.covariance.clusterings import Clustering
from leastwise.covariance.estimator import ScoreBatch, ScoreDimensions, ScoreScan
from leastwise.engine.level_sums import LevelSums
from leastwise.engine.shuffle import merge_by_partition
from leastwise.engine.summaries import Totals

CLUSTER_SUM_BYTES = 32 * 2**20  # Larger sums are spilled to disk, and added one partition at a time.


@dataclass(frozen=True)
class ClusterSums:
    """Sums scores of these `dimensions` over each cluster of `clustering`."""

    clustering: Clustering
    dimensions: ScoreDimensions

    @property
    def _max_clusters(self) -> float:
        return CLUSTER_SUM_BYTES / (8 * (self.dimensions.score_count + 1))

    @property
    def fits_in_memory(self) -> bool:
        """Whether one array can hold the sums of every cluster."""
        return self.clustering.count <= self._max_clusters

    def summarize_batch(self, batch: ScoreBatch) -> LevelSums | None:
        """Return the score sum of each cluster over `batch`, or None unless the sums fit in memory."""
        if not self.fits_in_memory:
            return None
        return LevelSums.from_rows(self.clustering.count, self.clustering.get_codes(batch.rows), batch.scores.T)

    def iter_partitions(self, scan: ScoreScan) -> Iterator[tuple[Ints, Floats]]:
        """Yield ascending cluster indices with their score sums, a part at a time, from one `scan`."""
        count = self.clustering.count
        partition_count = math.ceil(2 * min(count, self.dimensions.row_count) / self._max_clusters)
        for keys, sums in map(Totals.consolidate, merge_by_partition(scan(self._sum_by_key), partition_count)):
            yield np.rint(keys * count).astype(np.int64), sums

    def _sum_by_key(self, batch: ScoreBatch) -> Totals:
        return Totals.from_values(self.clustering.get_codes(batch.rows) / self.clustering.count, batch.scores)

    def sum_products(self, summary: LevelSums | None, scan: ScoreScan) -> tuple[Floats, int]:
        """Return Σ S S′ over the clusters' score sums S, and the cluster count, from `summary` or else by `scan`."""
        if summary:
            row_counts, sums = summary.consolidate()
            return sums @ sums.T, int(np.count_nonzero(row_counts))
        products, counts = zip(*((sums.T @ sums, len(sums)) for _, sums in self.iter_partitions(scan)), strict=True)
        return np.sum(products, axis=0, dtype=float), sum(counts)
