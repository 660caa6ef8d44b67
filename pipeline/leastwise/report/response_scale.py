"""The scale on which a difference in the response is stated: its own, percent, or percentage points."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from leastwise.arrays import Floats
from leastwise.results.results import Results
from leastwise.results.transform import compute_percent_changes


@dataclass(frozen=True)
class ResponseScale:
    """Converts differences in the response of `results`."""

    results: Results

    @property
    def unit(self) -> Literal["percent", "points", "target"]:
        """Percent for a logged target, and percentage points for a probability."""
        if math.isfinite(self.results.model.log_base):
            return "percent"
        return "points" if self.results.target and self.results.target.is_probability else "target"

    @np.errstate(over="ignore")
    def convert_values(self, differences: ArrayLike) -> Floats:
        """Return `differences` in `unit`."""
        values = np.asarray(differences, dtype=float)
        if self.unit == "percent":
            return compute_percent_changes(values, self.results.model.log_base)
        return 100 * values if self.unit == "points" else values
