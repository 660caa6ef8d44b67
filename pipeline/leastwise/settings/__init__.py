"""The one validated settings model, which flags, job files and the Python API all fill.

A field with a description is listed in docs/settings.md and, unless it is marked `NoFlag`, is a command-line flag.
"""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, ValidationError, model_validator

from leastwise.errors import InputError, suggest_name
from leastwise.settings.answer import AnswerSettings
from leastwise.settings.cleaning import CleaningSettings, ColumnSettings
from leastwise.settings.fields import StrictModel
from leastwise.settings.inference import InferenceSettings
from leastwise.settings.model import ModelSettings, RiskSettings
from leastwise.settings.prediction import PredictionSettings
from leastwise.settings.report import ReportSettings, Signatory
from leastwise.settings.rows import Exclusion, RowSettings
from leastwise.settings.runs import Gates, RunSettings
from leastwise.settings.search import SearchSettings
from leastwise.settings.solvers import SolverSettings
from leastwise.settings.sources import SourceSettings
from leastwise.settings.study import StudySettings

NESTED_MODELS: frozendict[str, type[StrictModel]] = frozendict(
    gates=Gates, columns=ColumnSettings, exclude=Exclusion, sign_off=Signatory
)


class Settings(
    RunSettings,
    ReportSettings,
    CleaningSettings,
    SourceSettings,
    SolverSettings,
    SearchSettings,
    PredictionSettings,
    RiskSettings,
    RowSettings,
    AnswerSettings,
    InferenceSettings,
    StudySettings,
    ModelSettings,
):
    """All settings. Fields, and therefore flags, are ordered from the last base class to the first."""

    model_config = ConfigDict(validate_by_name=True)

    @model_validator(mode="before")
    @classmethod
    def _clear_blanks(cls, values: Any) -> Any:
        """Drop blank `values`, which cancel an earlier flag that would conflict with a later one."""
        if not isinstance(values, dict):
            return values
        clearable = ("errors", "features") if values.get("formula") else ("errors",)
        return {key: value for key, value in values.items() if not (key in clearable and value == "")}

    @model_validator(mode="after")
    def _validate_model_choice(self) -> Self:
        if self.formula and self.features:
            raise ValueError("give either features or a formula, not both")
        if self.improve and self.contrast:
            raise ValueError("a contrast names terms that improve may change, so give the suggested formula instead")
        return self

    @model_validator(mode="after")
    def _validate_survey_errors(self) -> Self:
        is_requested = self.errors not in (None, "survey") or self.newey_west_lags is not None
        if self.errors == "survey" and self.weight_type != "sampling":
            raise ValueError("survey errors need sampling weights, so give --weights and --weight-type sampling")
        if self.weight_type == "sampling" and (self.errors == "classical" or (is_requested and self.strata)):
            lacking = "strata" if self.strata else "sampling weights"
            raise ValueError(f"only survey errors allow for {lacking}, so drop --errors and --newey-west-lags")
        if self.has_survey_errors and self.clusters[1:]:
            raise ValueError("a survey's errors rest on its first stage, so give --cluster only the column of the PSUs")
        return self

    @property
    def has_survey_errors(self) -> bool:
        """Whether the covariance is design-based: the weights are sampling weights, and no other is requested."""
        return self.weight_type == "sampling" and self.errors in (None, "survey") and self.newey_west_lags is None

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        """Validate `values`, and raise the first validation error as an `InputError` that names the setting."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            detail = error.errors()[0]
            key = ".".join(str(part) for part in detail["loc"] if isinstance(part, str))
            if detail["type"] == "extra_forbidden":
                model = NESTED_MODELS.get(str(detail["loc"][0]), cls) if len(detail["loc"]) > 1 else cls
                known_keys = [field.alias or name for name, field in model.model_fields.items()]
                suggestion = suggest_name(str(detail["loc"][-1]), known_keys)
                raise InputError(f"Unknown setting {key!r}. {suggestion}") from None
            reason = detail["msg"].removeprefix("Value error, ")
            raise InputError(f"Bad setting{f' {key!r}' if key else 's'}: {reason[0].lower()}{reason[1:]}.") from None

    def to_record(self) -> dict[str, Any]:
        """Return the settings as results store them, without directories, addresses or secrets."""
        private = {"source", "out", "archive", "baseline", "scheduler"}
        values = self.model_dump(mode="json", by_alias=True, exclude=private)
        return values | {key: Path(values[key]).name for key in ("logo", "templates") if values[key]}


def split_source(source: Any, values: dict[str, Any]) -> tuple[Any, Settings]:
    """Return `source` if it is an in-memory table, else None, and the settings from `values` and any source path."""
    is_location = isinstance(source, str | os.PathLike | list | tuple)
    return None if is_location else source, Settings.parse({"source": source} | values if is_location else values)


def get_source_date() -> datetime | None:
    """Return the time in SOURCE_DATE_EPOCH, which requests reproducible output, or None if it is unset."""
    if not (epoch := os.environ.get("SOURCE_DATE_EPOCH")):
        return None
    try:
        return datetime.fromtimestamp(int(epoch), UTC)
    except ValueError, OverflowError, OSError:
        raise InputError(f"SOURCE_DATE_EPOCH must be whole seconds since 1970, not {epoch!r}.") from None
