"""Settings that filter rows and derive columns."""

from datetime import date
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from leastwise.settings.fields import Listed, NoFlag, Repeated, StrictModel


def _parse_exclusion(value: Any) -> Any:
    """Parse `value` if it has the flag's form, ``3,17: reason``."""
    if not isinstance(value, str):
        return value
    rows, _, reason = value.partition(":")
    return {"rows": rows, "reason": reason.strip()}


class Exclusion(StrictModel):
    """Rows to exclude, by number or by cell values, with the reason."""

    rows: Listed[Annotated[int, Field(ge=1)]] = Field((), description="Row numbers, from 1 under the header.")
    reason: str = Field(min_length=1, description="Why the rows are left out. The report prints it.")
    # The matches become row numbers before the model is specified.
    match: dict[str, str | int | float | date] = Field(
        default_factory=dict,
        exclude_if=lambda match: not match,
        description="Cell values, by column, that identify the rows at any position.",
    )

    @model_validator(mode="after")
    def _require_rows_or_match(self) -> Self:
        if not (self.rows or self.match):
            raise ValueError("an exclusion needs rows, or cells to match")
        return self


class RowSettings(StrictModel):
    """The row filter, derived columns and exclusions."""

    where: str | None = Field(
        None, description="Keep the rows on which this holds, such as 'status == \"Active\" & age >= 18'."
    )
    derive: Annotated[dict[str, str], NoFlag] = Field(
        default_factory=dict, description="Table of new columns, each with its expression."
    )
    exclude: Repeated[Annotated[Exclusion, BeforeValidator(_parse_exclusion)]] = Field(
        (), description="Rows to leave out, as '3,17: reason'. May be repeated."
    )
