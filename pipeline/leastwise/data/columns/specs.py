"""Collects the settings, source metadata and reference column of each column."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from leastwise.data.cells.style import ParseStyle
from leastwise.data.cells.words import NONRESPONSE
from leastwise.data.sources.arrow import format_value
from leastwise.data.sources.names import deduplicate_names, fold_words, match_names
from leastwise.data.sources.parts import ColumnMetadata, Source
from leastwise.data.sources.request import list_named_columns
from leastwise.errors import InputError, suggest_name
from leastwise.results.reading import Column, DateOrder, DecimalMark, Kind
from leastwise.settings import Settings
from leastwise.settings.cleaning import ColumnSettings

SCALE_ENDS = (0, 1, 10, 100)
PERCENT_NAME = re.compile(r"pct|percent|%|prozent|百分", re.IGNORECASE)


@dataclass(frozen=True)
class ColumnSpec:
    """The information about a column that is available before its cells are scanned."""

    name: str
    settings: ColumnSettings
    reference: Column | None  # the same column in the reference (training) file
    decimal: DecimalMark | None  # settings for the whole file
    date_order: DateOrder | None
    missing_codes: tuple[float, ...] | None
    excluded_rows: frozenset[int]
    this_year: int
    separator: str | None  # None unless the source is a text table
    has_header: bool
    declared: ColumnMetadata  # by its source
    is_target: bool
    is_group: bool
    is_time: bool
    is_named: bool  # as a predictor, or in any other role
    is_candidate: bool  # for the default predictors

    @property
    def fixed_kind(self) -> Kind | None:
        """The type fixed by the settings or by the reference column, if any."""
        reference_kind = self.reference.kind if self.reference else None
        return self.settings.type or (None if reference_kind == "empty" else reference_kind)

    @property
    def listed_codes(self) -> tuple[float, ...]:
        """The missing-value codes from the settings and from the reference column."""
        return (*(self.missing_codes or ()), *(self.reference.missing_codes if self.reference else ()))

    @property
    def labeled_codes(self) -> tuple[float, ...]:
        """The codes whose value label holds no number, apart from those that often end a rating scale."""
        labels = self.declared.value_labels
        return tuple(code for code in labels if code not in SCALE_ENDS and not re.search(r"\d", labels[code]))

    @cached_property
    def nonresponse_labels(self) -> dict[float, str]:
        """The codes whose value label, such as "Refused", means missing, unless the settings keep every number."""
        if () in (self.settings.missing, self.missing_codes):
            return {}
        labels = self.declared.value_labels
        return {code: label for code, label in labels.items() if re.fullmatch(NONRESPONSE, label)}

    @cached_property
    def style(self) -> ParseStyle:
        """The parse options that do not depend on evidence."""
        percent = self.settings.percent or (self.reference and self.reference.percent)
        points = percent == "points" if percent else bool(PERCENT_NAME.search(self.name))
        fractions = bool(self.reference and self.reference.percent == "fraction")
        missing = (*(self.settings.missing or ()), *map(format_value, self.nonresponse_labels))
        return ParseStyle("label", points=points, missing=missing, fractions=fractions)


def build_column_specs(source: Source, settings: Settings, like: Mapping[str, Column] | None) -> tuple[ColumnSpec, ...]:
    """Return a specification of each column of `source`, from `settings` and the reference columns in `like`.

    Raise `InputError` if `like` is None and `settings.columns` names an unknown column.
    """
    table = source.tables[0]
    names = deduplicate_names(table.names)
    for key in settings.columns:
        if like is None and not match_names(key, [*names, *table.names, *settings.derive]):
            raise InputError(
                f"The settings describe a column {key!r} that {source.name} lacks. {suggest_name(key, names)} "
                f'If it was renamed, map it back under [rename] in the job file, as "new name" = "{key}".'
            )
    configured, references = _key_by_column_name(settings.columns, names), _key_by_column_name(like or {}, names)
    # A name may hold commas or be quoted in a formula, so any mention of it counts.
    formulas = (settings.formula or "", settings.where or "", *settings.derive.values(), *settings.versus)
    mentions = fold_words(",".join([*list_named_columns(settings), *formulas]))
    has_dot = re.search(r"(?<![\w`])\.(?!\w)", " ".join([settings.formula or "", *settings.versus]))
    uses_all = like is None and (bool(has_dot) or (not settings.formula and settings.features is None))
    target_names = settings.targets or filter(None, [(settings.formula or "").partition("~")[0].strip(" `")])
    targets = [match for name in target_names for match in match_names(name, names)]
    times = match_names(settings.time, names) if settings.time else []
    group_names = filter(None, (settings.by, settings.unit, settings.strata, *settings.clusters))
    groups = [match for name in group_names for match in match_names(name, names)]
    separators = {table.separator for table in source.tables}
    excluded_rows = frozenset(row for exclusion in settings.exclude for row in exclusion.rows)
    defaults = ColumnSettings()
    return tuple(
        ColumnSpec(
            name,
            configured.get(name, defaults),
            references.get(name),
            settings.decimal,
            settings.date_order,
            settings.missing_codes,
            excluded_rows,
            date.today().year,
            ";" if ";" in separators else table.separator,
            has_header=any(table.names),
            declared=source.get_metadata(name),
            is_target=name in targets,
            is_group=name in groups,
            is_time=name in times,
            is_named=name in references or fold_words(name) in mentions,
            is_candidate=uses_all,
        )
        for name in names
    )


def _key_by_column_name[T](values: Mapping[str, T], names: tuple[str, ...]) -> dict[str, T]:
    inexact = {key: match_names(key, names) for key in values if key not in names}
    return {columns[0]: values[key] for key, columns in inexact.items() if len(columns) == 1} | dict(values)
