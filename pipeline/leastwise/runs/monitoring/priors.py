"""What is expected of a period's statistics without a backtest, from the baseline's fit alone."""

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Floats
from leastwise.results.results import Results
from leastwise.runs.monitoring.limits import Prior

CHI_POWER = 2 / 3  # An SD to this power is close to normal (Wilson and Hilferty).
# The least distance of a limit from its center, which also holds with a backtest.
MIN_LEVEL_MARGIN = 0.2  # in residual SDs
MIN_RMSE_MARGIN = 0.07  # on the scale of CHI_POWER; a rise of about 10%
MIN_MEAN_MARGIN = (0.5, 1)  # in SDs of the column, without and with a time column
MIN_SHARE_MARGIN = 0.25  # Cohen's h
# A refit absorbs a change of level unevenly: a seasonal term takes its part all at once, a year later.
ABSORBED_FRACTION = 0.5
# Rows in time have no least sampling error: one period's rows may share their error, and have another spread.
SERIES_RMSE_SCALE = 0.3
SERIES_MEAN_SCALE = 1.5  # The baseline may cover one season only.


@dataclass(frozen=True)
class Priors:
    """The priors of periods with `row_counts`, a column vector, given the `baseline`."""

    baseline: Results
    row_counts: Floats

    @property
    def has_time(self) -> bool:
        """Whether the rows are in time order, so that they may be serially correlated."""
        return self.baseline.model.time is not None

    @property
    def sampling_sd(self) -> Floats:
        """The SD of a period's mean less the baseline's, relative to the SD of one row."""
        if self.has_time:
            return np.ones_like(self.row_counts, float)
        earlier_count = self.baseline.data.rows_used
        cluster_size = earlier_count / (self.baseline.ols.robust.clusters or earlier_count)
        return np.sqrt(np.minimum(1, cluster_size / self.row_counts) + cluster_size / earlier_count)

    @property
    def level(self) -> Prior:
        """The prior of the mean error, in residual SDs."""
        return Prior(0, self.sampling_sd, MIN_LEVEL_MARGIN, ABSORBED_FRACTION)

    @property
    def rmse(self) -> Prior:
        """The prior of the RMSE over the residual SD, to the power CHI_POWER. It allows for heavy tails."""
        variance = 8 / 9 * (1 / np.maximum(4, self.row_counts) + 1 / self.baseline.data.rows_used)  # 4 × the normal one
        return Prior(1, np.maximum(SERIES_RMSE_SCALE * self.has_time, np.sqrt(variance)), MIN_RMSE_MARGIN)

    @property
    def mean(self) -> Prior:
        """The prior of a predictor's mean, standardized by the baseline's rows."""
        return Prior(0, self.sampling_sd * (SERIES_MEAN_SCALE if self.has_time else 1), MIN_MEAN_MARGIN[self.has_time])

    def for_shares(self, angles: Floats | float) -> Prior:
        """Return the prior of 2 arcsin √share, for levels with these `angles` in the baseline."""
        return Prior(angles, self.sampling_sd, np.maximum(MIN_SHARE_MARGIN, 4 / np.sqrt(self.row_counts)))
