"""Settings for the intervals of predictions."""

from typing import Literal

from pydantic import Field

from leastwise.settings.fields import StrictModel


class PredictionSettings(StrictModel):
    """The method of the intervals in predict and rows.csv."""

    intervals: Literal["calibrated", "classical"] = Field(
        "calibrated",
        description="Intervals of predictions: calibrated, or classical as in R. In predict, the default is the run's.",
    )
