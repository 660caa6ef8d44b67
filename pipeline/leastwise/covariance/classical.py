"""The classical covariance of least squares."""

import numpy as np

from leastwise.arrays import Floats
from leastwise.covariance.estimator import ScoreSums
from leastwise.covariance.heteroskedastic import HC3


class Classical(HC3):
    """M = s² X′X. Scores with no such form, as of other losses and of held-out errors, get HC3's meat."""

    def compute_meat(self, summary: ScoreSums) -> Floats:
        """Return s² I, since X is orthonormal in a fit's coordinates, or else HC3's sum in `summary`."""
        variance = self.dimensions.residual_variance
        return super().compute_meat(summary) if variance is None else variance * np.eye(self.dimensions.score_count)
