"""Selects the clusters whose leverage CR2 computes, and gathers their rows."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.covariance.cluster_leverage import ClusterLeverage, ClusterRows
from leastwise.covariance.estimator import ScoreBatch, ScoreDimensions, ScoreScan
from leastwise.covariance.structure import ClusterStructure
from leastwise.engine.level_sums import LevelSums
from leastwise.engine.summaries import merge_all
from leastwise.sample.absorbed.basis import EffectBasis

# A cluster of leverage h inflates its score by at most 1 / √(1 - h), and leaves at least 1 / h - 1 degrees of freedom.
# At this h, those together widen a 95% interval by 0.9%.
NEGLIGIBLE_LEVERAGE = 0.005
MAX_CLUSTERS_ALWAYS_ADJUSTED = 2_000
MAX_CELLS = 10_000_000  # of the adjusted clusters' rows or Gram matrices
MAX_EFFECT_OPERATIONS = 1e10  # to include the columns of absorbed effects: about a second


@dataclass(frozen=True)
class ClusterAdjustment:
    """Finds the `ClusterLeverage` of `structure`, from scores whose regressors are a fit's orthonormal coordinates."""

    structure: ClusterStructure
    dimensions: ScoreDimensions

    @property
    def adjusts_all(self) -> bool:
        """Whether every cluster is adjusted, in the first pass. If not, that pass sums the clusters' leverages."""
        count, width = self.structure.clustering.count, self.dimensions.score_count
        is_few = count <= max(MAX_CLUSTERS_ALWAYS_ADJUSTED, width / NEGLIGIBLE_LEVERAGE)
        return is_few and min(self.dimensions.row_count, count * width) * width <= MAX_CELLS

    @cached_property
    def effect_basis(self) -> EffectBasis | None:
        """The basis of the crossed effects, unless it is too large, so that their mean leverage stands in for it."""
        if not (self.adjusts_all and (basis := self.structure.effect_basis)):
            return None
        row_count, count = self.dimensions.row_count, self.structure.clustering.count
        width = self.dimensions.score_count + basis.column_count
        rank = min(width, row_count / count)
        operations = row_count * width * rank + 10 * count * rank**3
        return basis if row_count * width <= MAX_CELLS and operations <= MAX_EFFECT_OPERATIONS else None

    def summarize_batch(self, batch: ScoreBatch) -> ClusterRows | LevelSums:
        """Return the rows of `batch` by cluster if `adjusts_all`, and otherwise the sum of its leverages by cluster."""
        clustering, regressors = self.structure.clustering, np.asarray(batch.regressors)
        codes = clustering.get_codes(batch.rows)
        if not self.adjusts_all:
            return LevelSums.from_rows(clustering.count, codes, np.einsum("ij,ij->i", regressors, regressors)[None])
        effects = [self.effect_basis.build_matrix(batch.rows)] if self.effect_basis else []
        return ClusterRows.from_rows(clustering.count, codes, np.hstack([regressors, *effects, batch.residuals]))

    def compute_leverage(self, summary: ClusterRows | LevelSums, scan: ScoreScan, count: int) -> ClusterLeverage:
        """Return the leverage of the `count` clusters in `summary`. A `scan` gathers those that need adjusting."""
        width = self.dimensions.score_count
        effect_leverage = np.zeros(self.structure.clustering.count)
        effect_leverage += 0 if self.effect_basis else self.structure.effect_leverage
        if isinstance(summary, LevelSums):
            row_counts, (leverages,) = summary.consolidate()
            selected = np.flatnonzero(leverages > NEGLIGIBLE_LEVERAGE)
            selected = selected[np.argsort(-leverages[selected], kind="stable")]
            cells = np.minimum(row_counts[selected].cumsum(), width * np.arange(1, len(selected) + 1)) * width
            if not len(selected := np.sort(selected[: np.searchsorted(cells, MAX_CELLS) + 1])):
                return ClusterLeverage((), width, count)
            summary, effect_leverage = merge_all(scan(partial(self._gather_rows, selected))), effect_leverage[selected]
        return ClusterLeverage.from_rows(summary, width, count, effect_leverage)

    def _gather_rows(self, selected: Ints, batch: ScoreBatch) -> ClusterRows:
        codes = self.structure.clustering.get_codes(batch.rows)
        is_selected = np.isin(codes, selected)
        rows: Floats = np.hstack([np.asarray(batch.regressors)[is_selected], batch.residuals[is_selected]])
        return ClusterRows.from_rows(len(selected), np.searchsorted(selected, codes[is_selected]), rows)
