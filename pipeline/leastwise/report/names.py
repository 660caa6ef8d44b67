"""Display names of columns and terms."""

import re
from collections.abc import Callable, Mapping

from leastwise.report import numbers
from leastwise.report.text import format_inline
from leastwise.results.results import Results
from leastwise.settings.cleaning import ColumnSettings

# By function and periods (2 means 2 or more). sentences/figure_labels.txt lists them for translation.
PHRASES = frozendict({
    ("lag", 1): "the previous %(column)s",
    ("lag", 2): "%(column)s %(n)s periods earlier",
    ("diff", 1): "the change in %(column)s",
    ("diff", 2): "the change in %(column)s over %(n)s periods",
    ("year", 0): "the year of %(column)s",
    ("quarter", 0): "the quarter of %(column)s",
    ("month", 0): "the month of %(column)s",
    ("week", 0): "the week of %(column)s",
    ("weekday", 0): "the weekday of %(column)s",
})  # fmt: skip


class DisplayNames:
    """Display names: the labels and units in `columns`, or else the names in the source."""

    def __init__(self, results: Results, columns: Mapping[str, ColumnSettings], gettext: Callable[[str], str]) -> None:
        self._results = results
        self._gettext = gettext
        normalized = {name.strip().casefold(): column for name, column in columns.items()}
        matched = {name: columns.get(name) or normalized.get(name.strip().casefold()) for name in results.data.columns}
        self._columns = {name: column for name, column in matched.items() if column}
        designs = [*(model.design for model in results.models.values()), results.model.design]
        self._terms = {name: term for design in designs for term in design.terms for name in (term.name, *term.names)}
        variables = (item for design in designs for item in design.variables.items())
        self._bases = {name for name, variable in variables if variable.kind == "basis"}

    def format_column(self, name: str) -> str:
        """Return the display name of `name`: a phrase for a lag, difference or date part, no I(), and × for pairs."""
        if name not in self._results.data.columns and (arithmetic := re.fullmatch(r"I\((.*)\)", name)):
            return format_inline(arithmetic[1])
        derived = self._results.data.derived.get(name)
        if derived and re.fullmatch(r"interaction\([^()]*\)", name) and name not in self._columns:
            return " × ".join(map(self.format_column, derived.columns))
        call = derived.simple_call if derived and derived.text == name and name not in self._columns else None
        if derived and call and (phrase := PHRASES.get((call[0], min(call[1], 2)))):
            return self._gettext(phrase) % {"column": self.format_column(derived.columns[0]), "n": call[1]}
        return self._get_label(name)

    def _get_label(self, name: str) -> str:
        summary = self._results.data.columns.get(name)
        label = name in self._columns and self._columns[name].label
        return format_inline(label or (summary and summary.reading.label) or name)

    @property
    def target(self) -> str:
        """The target column, also where the model takes its logarithm."""
        model = self._results.model
        return model.design.response.columns[0] if numbers.is_finite(model.log_base) else model.target

    def get_unit(self, name: str) -> str:
        """Return the unit that is set for the column `name` or that it was converted to, or an empty string."""
        decisions = self._results.data.decisions
        converted = (entry.value for entry in decisions if entry.kind == "converted" and entry.column == name)
        return format_inline((name in self._columns and self._columns[name].unit) or next(converted, None) or "")

    def get_unit_suffix(self, name: str) -> str:
        """Return the unit of the column `name` after a no-break space, or an empty string."""
        return f"\u00a0{unit}" if (unit := self.get_unit(name)) else ""

    def format_with_unit(self, name: str) -> str:
        """Return the display name of the column `name`, with any unit in parentheses."""
        return f"{self.format_column(name)} ({unit})" if (unit := self.get_unit(name)) else self.format_column(name)

    def is_date(self, name: str) -> bool:
        """Return whether `name` is a column of dates."""
        summary = self._results.data.columns.get(name)
        return summary is not None and summary.reading.kind == "date"

    def format_value(self, column: str, value: float | str) -> str:
        """Format a `value` of `column`: a level, a date, or a number with its unit."""
        if isinstance(value, str):
            return format_inline(value)
        if self.is_date(column):
            return numbers.format_date(value)
        return numbers.format_cell_value(value) + self.get_unit_suffix(column)

    def format_driver(self, key: str) -> str:
        """Return the name of a share or a contribution: a column, an interaction of some, or absorbed factors."""
        columns = self._results.data.columns
        for separator, joiner in ((":", " × "), (" + ", " + ")):
            if key not in columns and {*(parts := key.split(separator))} <= columns.keys():
                return joiner.join(map(self.format_column, parts))
        return self.format_column(key)

    def format_term(self, name: str) -> str:
        """Return the display name of the term `name`: ``species[T.Gentoo]:age`` becomes ``species: Gentoo × age``."""
        term = self._terms.get(name)
        if term is None:
            return self._gettext("Intercept") if name == "Intercept" else self.format_column(name)
        if name != term.name and not term.parts:  # A run of format 1 has only the name.
            return format_inline(name)
        column_parts = term.parts[term.names.index(name)] if name != term.name else (None,) * len(term.variables)
        parts = zip(term.variables, column_parts, strict=True)
        return " × ".join(self._format_part(variable, part) for variable, part in parts)

    def _format_part(self, variable: str, part: str | None) -> str:
        label = self._get_label(variable)
        if part is None:
            return label
        return f"{label} [{part}]" if variable in self._bases else f"{label}: {format_inline(part)}"
