"""The type of a column: what its cells mean, and hence the form in which they are parsed."""

import re
from dataclasses import dataclass
from enum import StrEnum, auto

from leastwise.data.cells.style import Form, TypeEvidence
from leastwise.data.columns.identifiers import classify_codes
from leastwise.data.columns.specs import ColumnSpec
from leastwise.data.columns.times import infer_period_form
from leastwise.data.columns.unit_selection import ColumnUnit, choose_unit, count_as_numbers

DATE_NAME = re.compile(  # Excludes "sales to date".
    r"(?i:(?<!to[ _-])(?<![a-z])(date|datum|fecha|timestamp)$|^date[ _]|^(created|updated)([ _](at|on))?$)"
    r"|(?i:^(day|week|month|period)([ _](of|start|end)(ing)?)?$)|[a-z](?<!To)Date$|日期"
)


class Meaning(StrEnum):
    """What the cells of a column stand for."""

    TIME = auto()
    QUANTITY = auto()  # numbers, with or without a unit
    CENSORED = auto()  # quantities, of which more than a few are only bounds or words
    BANDS = auto()  # a few quantities that are on no one scale, such as "under 1 year" and "2 years"
    CODE = auto()  # whole numbers that name a few groups
    SUBJECT = auto()  # codes of repeatedly measured units, whose dummies would absorb every effect between units
    IDENTIFIER = auto()  # whole numbers that name rows or many groups
    LABEL = auto()


@dataclass(frozen=True)
class ColumnType:
    """The inferred type of a column. A type in the settings or the reference file overrides only its `form`."""

    meaning: Meaning
    form: Form
    evidence: TypeEvidence  # with the quantities that `unit` converts counted as numbers
    unit: ColumnUnit | None = None


def infer_column_type(evidence: TypeEvidence, spec: ColumnSpec) -> ColumnType:
    """Infer a column's type from `evidence` on its cells, and from its name, role and declarations in `spec`."""
    if form := _infer_time_form(evidence, spec):
        return ColumnType(Meaning.TIME, form, evidence)
    unit = choose_unit(evidence, spec)
    evidence = count_as_numbers(evidence, unit)
    meaning = _infer_meaning(evidence, spec, unit)
    if meaning == Meaning.LABEL:
        is_label = not (spec.is_target and evidence.is_numeric)
    elif meaning == Meaning.CENSORED:
        is_label = (evidence.could_be_keys or not evidence.has_many_values) and not spec.is_target
    else:
        is_label = meaning in (Meaning.BANDS, Meaning.CODE, Meaning.SUBJECT) and not spec.is_target
    return ColumnType(meaning, "label" if is_label else "number", evidence, unit)


def _infer_time_form(evidence: TypeEvidence, spec: ColumnSpec) -> Form | None:
    """Return the form of a column of times or periods, or None if it holds none."""
    if period_form := infer_period_form(evidence, spec):
        return period_form
    period_count = evidence.period_count if spec.is_time or spec.fixed_kind == "date" else 0
    date_count, text_count = evidence.date_count + period_count, evidence.text_count - period_count
    if date_count > 2 * text_count and date_count >= evidence.number_count:
        return "date"
    if spec.fixed_kind == "date" or DATE_NAME.search(spec.name):
        date_like_count = evidence.compact + evidence.serial_count
    else:
        date_like_count = evidence.compact if evidence.compact >= 5 else 0
    return "date" if date_like_count == evidence.number_count and evidence.is_numeric and not spec.is_target else None


def _infer_meaning(evidence: TypeEvidence, spec: ColumnSpec, unit: ColumnUnit | None) -> Meaning:
    if spec.declared.is_category or (spec.is_group and evidence.text_count):
        return Meaning.LABEL
    code = classify_codes(evidence, spec)
    if evidence.has_partial_numbers:
        return Meaning.LABEL if code else Meaning.CENSORED
    is_off_scale = evidence.mixes_units or bool(unit and unit.error)
    if unit and not evidence.has_many_values and evidence.quantities.is_majority(evidence.cell_count):
        is_off_scale |= unit.is_approximate or evidence.text_count > evidence.number_count / 10
    if is_off_scale:
        return Meaning.QUANTITY if evidence.has_many_values else Meaning.BANDS
    if evidence.has_qualified_numbers:
        return Meaning.QUANTITY if evidence.has_many_values else Meaning.BANDS
    if not evidence.is_numeric:
        return Meaning.LABEL
    return Meaning.CODE if evidence.is_padded else Meaning(code or Meaning.QUANTITY)
