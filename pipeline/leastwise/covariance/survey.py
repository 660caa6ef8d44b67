"""The design-based covariance of a sample survey, by Taylor linearization."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.covariance.cluster_sums import ClusterSums
from leastwise.covariance.estimator import CovarianceEstimator, ScoreBatch, ScoreScan, ScoreSums, apply_bread
from leastwise.covariance.inference import Inference
from leastwise.engine.level_sums import LevelSums
from leastwise.sample.usable import get_group_codes


@dataclass(frozen=True, kw_only=True)
class SurveyInference(Inference):
    """Design-based inference. `simple_random` is the covariance without the design, over the mean weight."""

    simple_random: Floats


class Linearization(CovarianceEstimator):
    """M = Σ n / (n - 1) · Σ (S - S̄)(S - S̄)′, over the strata and the score sums S of each one's n PSUs.

    That is R's `svyglm`, for PSUs drawn with replacement. A PSU with no usable row has S = 0. The only PSU of a stratum
    adds S S′, as under `survey.lonely.psu = "adjust"`.
    """

    kind = "survey"

    @cached_property
    def _psu_counts(self) -> Floats:
        return np.array(self.sampling_design.stratum_sizes, dtype=float)

    @cached_property
    def _factors(self) -> Floats:
        return np.asarray(self._psu_counts / np.maximum(self._psu_counts - 1, 1))

    @cached_property
    def _psu_sums(self) -> ClusterSums | None:
        return ClusterSums(self.structures[0].clustering, self.dimensions) if self.structures else None

    @property
    def df(self) -> int:
        """PSUs - strata + 1 - k, as in `svyglm`. Where that leaves none, it is PSUs - strata, as in Stata."""
        dimensions = self.dimensions
        design_df = (*dimensions.cluster_counts, dimensions.row_count)[0] - len(self._psu_counts)
        residual_df = design_df + 1 - (dimensions.row_count - dimensions.cluster_residual_df)
        return residual_df if residual_df > 0 else max(1, design_df)

    def _get_strata(self, batch: ScoreBatch) -> Ints:
        column = self.sampling_design.strata
        return get_group_codes(batch.rows, column) if column else np.zeros(len(batch.rows), np.intp)

    def _inflate_scores(self, batch: ScoreBatch) -> ScoreBatch:
        return ScoreBatch(batch.rows, np.sqrt(self._factors)[self._get_strata(batch), None], batch.scores)

    def summarize_scores(self, batch: ScoreBatch) -> ScoreSums:
        """Return the score sums of `batch` by stratum and by PSU, and Σ s s′ / w over its rows."""
        inflated, weights = self._inflate_scores(batch), batch.rows.numbers[str(self.sampling_design.weights)]
        by_psu = self._psu_sums.summarize_batch(inflated) if self._psu_sums else inflated.scores.T @ inflated.scores
        return {
            "strata": LevelSums.from_rows(len(self._psu_counts), self._get_strata(batch), inflated.scores.T),
            "psus": by_psu,
            "rows": np.dot(batch.scores.T / weights, batch.scores),
        }

    def complete_summary(self, summary: ScoreSums, scan: ScoreScan) -> ScoreSums:
        """Return `summary` with Σ n / (n - 1) · S S′ over the PSUs in place of their sums."""
        if not self._psu_sums:
            return summary
        products, _ = self._psu_sums.sum_products(
            summary["psus"], lambda summarize: scan(partial(self._summarize_inflated, summarize))
        )
        return summary | {"psus": products}

    def _summarize_inflated[S](self, summarize: Callable[[ScoreBatch], S], batch: ScoreBatch) -> S:
        return summarize(self._inflate_scores(batch))

    def compute_meat(self, summary: ScoreSums) -> Floats:
        """Return M from `summary`: the products of the PSUs, less those of the strata's means."""
        totals, counts = summary["strata"].consolidate()[1], self._psu_counts
        return np.asarray(summary["psus"] - (totals * ((counts > 1) / counts)) @ totals.T)

    def compute_inference(self, summary: ScoreSums, bread: Floats | None, coefficients: Floats) -> Inference:
        """Return the inference, with the covariance that a simple random sample of the population would have."""
        row_count, record = self.dimensions.row_count, replace(self.record, strata=len(self._psu_counts))
        simple_random = apply_bread(summary["rows"] * row_count / np.float64(row_count - 1), bread)
        covariance = apply_bread(self.compute_meat(summary), bread)
        return SurveyInference(record, coefficients, covariance, simple_random=simple_random)
