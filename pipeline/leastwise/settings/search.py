"""Settings for the model search."""

from pydantic import Field

from leastwise.settings.fields import StrictModel


class SearchSettings(StrictModel):
    """Whether a better formula is searched for, and whether it becomes the headline model."""

    improve: bool = Field(False, description="Make the suggested model, if there is one, the headline model.")
    search: bool = Field(True, description="Look for a better formula, and fit other penalties and losses.")
