"""Settings for the report's formats, content and appearance."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, get_args

from pydantic import Field

from leastwise.settings.fields import Listed, NoFlag, StrictModel

Format = Literal["html", "pdf", "json", "xlsx", "docx", "tex", "svg", "rows"]


class OutputFormat(NamedTuple):
    """The properties of an output format. Its writer is listed in report/render.py."""

    name: str  # of a file or, with a trailing slash, of a directory
    # Any release reproduces "numbers", only the same software reproduces "words", and "pictures" are not compared.
    content_kind: Literal["numbers", "words", "pictures"]
    needs_least_squares: bool = False


OUTPUTS: frozendict[Format, OutputFormat] = frozendict(
    {
        "html": OutputFormat("report.html", "words"),
        "pdf": OutputFormat("report.pdf", "pictures"),
        "json": OutputFormat("results.json", "numbers"),
        "xlsx": OutputFormat("report.xlsx", "words"),
        "docx": OutputFormat("report.docx", "words"),
        "tex": OutputFormat("coefficients.tex", "words", needs_least_squares=True),
        "svg": OutputFormat("figures/", "pictures"),
        "rows": OutputFormat("rows.csv", "numbers", needs_least_squares=True),
    }
)
Section = Literal[
    "summary",
    "changes",
    "data",
    "design",
    "drivers",
    "coefficients",
    "models",
    "suggestion",
    "risk",
    "forecast",
    "solvers",
    "diagnostics",
    "influence",
    "methods",
    "provenance",
]
# Any other section, such as the notes or the sign-off, is enabled by its own setting.
PARENT_SECTIONS = frozendict(appendix="coefficients")
BRIEF_SECTIONS = ("summary", "notes", "caveats", "sign-off", "glossary")


class Signatory(StrictModel):
    """One line of the sign-off section."""

    role: str = Field(description="The signer's role, such as Reviewer.")
    name: str = Field("", description="The signer's name. Default: left blank.")


class ReportSettings(StrictModel):
    """The report's formats, sections, language and branding."""

    format: Listed[Format] = Field(
        ("html", "pdf"), min_length=1, description=f"Any of {','.join(get_args(Format))}. The JSON is always written."
    )
    sections: Listed[Section] | None = Field(
        None, description=f"The sections after page one, of {', '.join(get_args(Section)[1:])}. Default: all."
    )
    edition: Literal["full", "brief"] = Field(
        "full", description="The whole report, or at most two pages for a reader who is not an analyst."
    )
    lang: Literal["en", "zh"] = Field("en", description="Language of the report.")
    paper: Literal["a4", "letter"] = Field("a4", description="Page size of the PDF.")
    title: str | None = Field(None, description="Title of the report.")
    author: str | None = Field(None, description="Author of the report.")
    embed_data: bool = Field(False, description="Embed the raw data in the PDF.")
    logo: Annotated[Path | None, NoFlag] = Field(None, description="A PNG, JPEG or SVG file.")
    accent: Annotated[str | None, NoFlag] = Field(
        None,
        pattern=r"^#[0-9a-fA-F]{6}$",
        description="A dark colour for headings, links and figures, such as #6b2d7a.",
    )
    notes: Annotated[str | None, NoFlag] = Field(
        None, description="The analyst's notes, in Markdown with tables. Raw HTML stays text, and images are off."
    )
    sign_off: Annotated[tuple[Signatory, ...], NoFlag] = Field((), description="List of lines to sign.")
    templates: Annotated[Path | None, NoFlag] = Field(None, description="Directory of your own templates.")

    def select_sections(self, available: Iterable[str]) -> list[str]:
        """Return the `available` section names that the edition has, and that `sections` does not exclude."""
        if self.edition == "brief":
            return [name for name in available if name in BRIEF_SECTIONS]
        excluded = {*get_args(Section)} - {"summary", *self.sections} if self.sections is not None else set()
        return [name for name in available if PARENT_SECTIONS.get(name, name) not in excluded]
