"""The model as a forecast of the held-out stretch of time."""

import math
from dataclasses import dataclass
from typing import Literal

from leastwise.results.number import Number

Season = Literal["day", "week", "year"]


@dataclass(frozen=True)
class Forecast:
    """Each error is an RMSE over the held-out times. Only through `target_lag` is a held-out target seen."""

    times: int  # those at which the model can predict every row
    rows_per_time: Number
    design_effect: Number  # how far the errors of rows that share a time move together; 1 where they do not
    model_rmse: Number
    naive_rmse: Number  # of the last training value
    season: Season | None
    seasonal_naive_rmse: Number  # of the last training value at the same point of the season
    trends: tuple[str, ...]  # the model's columns that only count time
    target_lag: int | None = None  # the shortest lag of the target among the predictors
    lagged_naive_rmse: Number = math.nan  # of the target at that lag

    @property
    def averaged(self) -> bool:
        """Whether some times have several rows, so that the errors are those of their means."""
        return self.rows_per_time > 1

    @property
    def errors(self) -> dict[str, float]:
        """Those that are defined. The seasonal forecast goes by its season."""
        errors = {"model": self.model_rmse, "naive": self.naive_rmse, str(self.season): self.seasonal_naive_rmse}
        errors["lagged"] = self.lagged_naive_rmse
        return {name: error for name, error in errors.items() if math.isfinite(error)}

    @property
    def best(self) -> str:
        """A tie goes to the simpler forecast."""
        return min(reversed(self.errors), key=self.errors.__getitem__)
