"""Heteroskedasticity-consistent covariances, for independent rows."""

import numpy as np

from leastwise.arrays import Floats
from leastwise.covariance.estimator import CovarianceEstimator, ScoreBatch, ScoreSums
from leastwise.data.rows import Rows
from leastwise.sample.sampling_design import SamplingDesign


def sum_outer_products(scores: Floats, rows: Rows, design: SamplingDesign) -> ScoreSums:
    """Return Σ s s′ over the `scores` s of `rows`, under the key "rows".

    Under a frequency weight w of `design`, s is the sum of w independent scores, which add s s′ / w.
    """
    if design.frequency_column:
        scores = scores / np.sqrt(rows.numbers[design.frequency_column])[:, None]
    return {"rows": np.dot(scores.T, scores)}


class HC1(CovarianceEstimator):
    """M = n / (n - k) · Σ e² x x′, which is Stata's `robust`."""

    def summarize_scores(self, batch: ScoreBatch) -> ScoreSums:
        """Return Σ e² x x′ over `batch`."""
        return sum_outer_products(batch.scores, batch.rows, self.sampling_design)

    def compute_meat(self, summary: ScoreSums) -> Floats:
        """Return the sum in `summary`, times n / (n - k)."""
        return np.asarray(summary["rows"] * self.dimensions.df_correction)


class HC3(CovarianceEstimator):
    """M = Σ (e / (1 - h))² x x′, from each row's leave-one-out residual."""

    def summarize_scores(self, batch: ScoreBatch) -> ScoreSums:
        """Return Σ (e / (1 - h))² x x′ over `batch`."""
        scores = batch.regressors * (batch.residuals / (1 - batch.leverage))
        return sum_outer_products(scores, batch.rows, self.sampling_design)

    def compute_meat(self, summary: ScoreSums) -> Floats:
        """Return the sum in `summary`."""
        return np.asarray(summary["rows"])
