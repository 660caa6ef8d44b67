"""Settings for the question that a report answers."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from leastwise.settings.fields import Listed, Repeatable, Repeated, StrictModel, drop_repeats, to_string_list

MAX_SCENARIOS = 50


def _split_assignments(value: Any) -> list[str]:
    """Return one ``COLUMN=VALUES`` for each column in `value`: a mapping, or texts in which ";" joins several."""
    if isinstance(value, Mapping):
        return [f"{column}={','.join(to_string_list(values))}" for column, values in value.items()]
    return [part.strip() for text in to_string_list(value) for part in text.split(";") if part.strip()]


def _require_assignments(texts: tuple[str, ...]) -> tuple[str, ...]:
    for text in texts:
        column, _, values = text.partition("=")
        if not (column.strip() and values.strip(", ")):
            raise ValueError(f"{text!r} is not a column with its values. Write it as 'age=30,50'")
    return texts


class AnswerSettings(StrictModel):
    """The effects of interest, where they are evaluated, and which are causal by design."""

    focus: Listed[str] = Field((), description="Predictors that the question is about, as A,B. The rest are controls.")
    contrast: Repeated[str] = Field((), description="Linear combination of terms to estimate. May be repeated.")
    explain_from: str | None = Field(None, description="Rows to explain the change from, as a condition like --where.")
    explain_to: str | None = Field(None, description="Rows to explain the change in the target's mean to.")
    scenario: Annotated[Repeated[str], AfterValidator(drop_repeats)] = Field(
        (),
        max_length=MAX_SCENARIOS,
        description="What-if, such as 'price = price * 1.1; promo = 1'. May be repeated.",
    )
    at: Annotated[
        tuple[str, ...], BeforeValidator(_split_assignments), AfterValidator(_require_assignments), Repeatable
    ] = Field((), description="Where to evaluate the slopes of an interaction, as 'age=30,50'. May be repeated.")
    randomized: Listed[str] = Field((), description="Predictors that were assigned at random, as A,B.")

    @model_validator(mode="after")
    def _validate_decomposition(self) -> Self:
        if bool(self.explain_from) != bool(self.explain_to):
            raise ValueError("a change has two ends, so give both --explain-from and --explain-to")
        return self
