"""Settings for parsing cells and columns."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from leastwise.settings.fields import Listed, NoFlag, StrictModel, to_string_list


class ColumnSettings(StrictModel):
    """Overrides and display names for one column."""

    type: Literal["number", "category", "date", "identifier"] | None = Field(
        None, description="Overrides the detected type. As numbers, yes and no are 1 and 0."
    )
    decimal: Literal[".", ","] | None = Field(None, description="Decimal mark.")
    thousands: bool = Field(True, exclude_if=bool, description="If false, a cell like 53,200 stops the run.")
    date_order: Literal["day-first", "month-first"] | None = Field(None, description="How to read 01/02/2024.")
    latest_year: int | None = Field(
        None,
        ge=1100,
        le=9999,
        exclude_if=lambda year: year is None,
        description="The latest year that two digits can mean.",
    )
    resolution: Literal["week", "epiweek", "month", "quarter", "half", "year"] | None = Field(
        None, exclude_if=lambda resolution: resolution is None, description="The period of codes such as 202305."
    )
    percent: Literal["fraction", "points"] | None = Field(None, description="Whether 5% is 0.05 or 5.")
    written_unit: str | None = Field(
        None,
        exclude_if=lambda unit: unit is None,
        description="The unit that cells are converted to, and that of bare numbers. Empty for none.",
    )
    missing: Annotated[tuple[str, ...], BeforeValidator(to_string_list)] | None = Field(
        None, description="Values that mean missing. They replace the usual codes, or a category's usual markers."
    )
    merge_labels: Literal["rare", "all", "none"] = Field(
        "rare", description="Which variants in case or spacing become one level."
    )
    levels: tuple[str, ...] | None = Field(None, description="A category's levels, in order.")
    base: str | None = Field(None, coerce_numbers_to_str=True, description="The reference level.")
    label: str | None = Field(None, description="The column's name in the report.")
    unit: str | None = Field(None, description="The unit that the report prints.")


def _parse_missing_codes(value: Any) -> Any:
    return () if value == "none" else [value] if isinstance(value, int | float) else value


class CleaningSettings(StrictModel):
    """Parsing options for the whole table, and per-column overrides."""

    keep_totals: bool = Field(False, description="Treat rows that look like totals as observations.")
    decimal: Literal[".", ","] | None = Field(None, description="Decimal mark. Default: detected.")
    date_order: Literal["day-first", "month-first"] | None = Field(None, description="How to read 01/02/2024.")
    missing_codes: Annotated[Listed[float], BeforeValidator(_parse_missing_codes)] | None = Field(
        None,
        description="Numbers that mean missing when they lie outside a column's other values, or 'none'. "
        "Default: conventional codes such as -999.",
    )
    label: str | None = Field(None, description="Name rows in the report by this column. Default: by number.")
    columns: Annotated[dict[str, ColumnSettings], NoFlag] = Field(
        default_factory=dict, description="Overrides and display names, by column."
    )
