"""Settings for the data source."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from leastwise.settings.fields import NoFlag, StrictModel, to_string_list


class SourceSettings(StrictModel):
    """The location of the data, and its encoding and layout."""

    source: Annotated[tuple[str, ...], BeforeValidator(to_string_list), NoFlag] = Field(
        (), description="A path, a pattern, a list of them, or a database URL."
    )
    source_env: str | None = Field(None, description="Environment variable that holds the database URL.")
    query: str | None = Field(None, description="SQL query on a database, or on files, each a table named by its stem.")
    sheet: str | None = Field(None, coerce_numbers_to_str=True, description="Sheet of a workbook, by name or number.")
    encoding: str | None = Field(None, description="Text encoding, as a Python codec. Default: detected.")
    separator: str | None = Field(None, description="One ASCII character, tab or space. Default: detected.")
    quotes: bool = Field(True, description="Let double quotes enclose a field.")
    rename: Annotated[dict[str, str], NoFlag] = Field(
        default_factory=dict, description="Table from a column's name in the source to its name in the job."
    )
    header_row: int | None = Field(None, ge=0, description="Line of the column names, 0 for none. Default: detected.")
