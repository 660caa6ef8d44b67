"""Chooses a column's parse style from its evidence, the settings and the conventions of the other columns."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from leastwise.data.cells.dates import LATEST_YEAR
from leastwise.data.cells.numerals import BOOLEAN, MAGNITUDES, PERCENT
from leastwise.data.cells.style import Form, ParseStyle, TypeEvidence
from leastwise.data.cells.words import CENSORED
from leastwise.data.columns.column_types import ColumnType, Meaning, infer_column_type
from leastwise.data.columns.conventions import Convention, FlipSettings, resolve_date_order, resolve_decimal_mark
from leastwise.data.columns.specs import ColumnSpec
from leastwise.data.columns.times import choose_time_style
from leastwise.data.columns.unit_selection import is_sign_pair
from leastwise.data.sources.names import shorten_text

FORMS = frozendict[str, Form](number="number", date="date", category="label", identifier="label", text="label")
BIRTH_NAME = re.compile(
    r"birth|(?<![a-z])(d\.?o\.?b|born|bday)(?![a-z])|geb[uo]|naissance|nacimiento|nasc|出生|生日", re.IGNORECASE
)
CENTURY_ERROR = (
    "has two-digit years that could be in the past or in the future. Write the years in full, or set the column's "
    "latest_year in a job file to the last year that it could hold."
)
LIST_ERROR = (
    "holds cells like {!r}, which could list several choices or have a decimal comma. For choices, use C() in a "
    'formula or set its type to "category" in a job file. For numbers, use --decimal ,'
)


@dataclass(frozen=True)
class FileConventions:
    """The decimal mark and the date order that the columns of a file show."""

    decimal: Convention
    date_order: Convention

    @classmethod
    def from_columns(cls, columns: Iterable[tuple[TypeEvidence, ColumnSpec]]) -> FileConventions:
        """Infer the conventions from the evidence and specification of each of `columns`."""
        marks, orders, weak = [], [], []
        for evidence, spec in columns:
            form = infer_column_type(evidence, spec).form
            # Cells such as "1,2" may be lists or a few typing errors, which do not show the file's locale.
            is_few = spec.separator == "," and 0 < evidence.marks.second < evidence.number_count / 2
            if form == "number" and not (evidence.could_be_lists or (is_few and not evidence.marks.first)):
                marks.append((evidence.marks, FlipSettings.from_decimal(spec)))
            elif form == "number" and spec.separator == ";" and evidence.marks.second:
                weak.append(evidence.marks)
            if form == "date":
                orders.append((evidence.orders, FlipSettings.from_date_order(spec)))
        return cls(Convention.from_columns(marks, weak), Convention.from_columns(orders))


@dataclass(frozen=True)
class ChosenStyle:
    """A column's parse style, how it was determined, and any error that prevents its use."""

    style: ParseStyle
    inferred: ColumnType
    is_determined: bool = False  # whether a decimal mark or date order was determined
    is_assumed: bool = False  # whether it was only assumed from convention
    error: str | None = None  # why the column is unusable, as the predicate of a sentence
    holds_lists: bool = False


def choose_style(evidence: TypeEvidence, spec: ColumnSpec, conventions: FileConventions) -> ChosenStyle:
    """Choose a column's style from its `evidence`, its `spec` and the file's `conventions`."""
    inferred = infer_column_type(evidence, spec)
    evidence, form = inferred.evidence, FORMS[spec.fixed_kind] if spec.fixed_kind else inferred.form
    if form == "date":
        order, year = resolve_date_order(evidence, spec, conventions.date_order), resolve_latest_year(evidence, spec)
        time, time_error = choose_time_style(evidence, spec)
        style = replace(spec.style, form=form, flipped=bool(order.flipped), latest_year=year or LATEST_YEAR, time=time)
        error = order.error or time_error or (None if year else CENTURY_ERROR)
        return ChosenStyle(style, inferred, order.flipped is not None, order.is_assumed, error)

    mark = resolve_decimal_mark(evidence, spec, conventions.decimal)
    holds_lists, unit = _holds_lists(evidence, spec, conventions.decimal), inferred.unit
    style = replace(
        spec.style,
        form="label" if holds_lists and not spec.fixed_kind else form,
        flipped=bool(mark.flipped) and holds_lists is False,
        unit=unit.name if unit and unit.name and not unit.is_sign else _choose_symbol(evidence, spec),
        conversions=unit.conversions if unit else frozendict(),
        is_integral=not evidence.fractional,
        is_code=inferred.meaning in (Meaning.CODE, Meaning.SUBJECT) and not evidence.is_padded,
        is_single=evidence.precision.is_single,
    )
    list_error = None if holds_lists is False else LIST_ERROR.format(min(evidence.lists.examples))
    unit_error = unit.error if unit else None
    error = list_error or mark.error or unit_error or _check_symbol(evidence, spec, style)
    error = error or _check_partial_numbers(evidence, spec) or _check_labeled_bounds(spec)
    return ChosenStyle(style, inferred, mark.flipped is not None, mark.is_assumed, error, bool(holds_lists))


def resolve_latest_year(evidence: TypeEvidence, spec: ColumnSpec) -> int | None:
    """Return the end of the 100-year window for the two-digit years in `evidence`, or None if it is ambiguous.

    A setting in `spec` takes precedence. Birth dates are in the past. Other future years join the range they adjoin.
    """
    if configured := spec.settings.latest_year or (spec.reference and spec.reference.latest_year):
        return configured
    this_year, years = spec.this_year, [2000 + digits for digits in evidence.short_years]
    future_years = [year for year in years if this_year < year <= LATEST_YEAR]
    if not future_years:
        return LATEST_YEAR
    recent = [year for year in years if year <= this_year]
    if BIRTH_NAME.search(spec.name):  # Years such as 20 to 45 may be one range, a century ago.
        return None if recent and min(future_years) - max(recent) <= 3 and min(recent) > this_year - 20 else this_year
    old_years = [year for year in years if year > LATEST_YEAR]  # as 2069 to 2099, for 1969 to 1999
    adjoins_now = min(future_years) - this_year <= 5
    adjoins_old = min(old_years, default=LATEST_YEAR + 1) - max(future_years) <= 10
    if adjoins_now and not adjoins_old and (recent or max(future_years) - this_year <= 10):
        return LATEST_YEAR
    return this_year if old_years and adjoins_old and not adjoins_now else None


def _holds_lists(evidence: TypeEvidence, spec: ColumnSpec, convention: Convention) -> bool | None:
    """Return whether cells such as 1,3 are multiple-choice lists, or None if they could equally be decimals."""
    lists, configured = evidence.lists, FlipSettings.from_decimal(spec)
    if not evidence.could_be_lists or any(configured):
        return False
    has_points = convention.flipped is False or configured.column is False or configured.file is False
    is_common = lists.certain_count + lists.pair_count > max(1, evidence.number_count / 20)
    if is_common and (lists.certain_count or (has_points and not lists.descending_count)):
        return True
    has_no_decimals = convention.flipped is None and spec.separator != ";"
    looks_listed = has_no_decimals and not lists.descending_count and 1 < lists.pair_count < evidence.number_count
    return None if lists.pair_count and (has_points or looks_listed) else False


def _choose_symbol(evidence: TypeEvidence, spec: ColumnSpec) -> str:
    """Return the reference file's symbol, or the most frequent. One that rescales must outnumber the bare numbers."""
    reference_unit = spec.reference.unit if spec.reference else None
    if reference_unit and (reference_unit in evidence.units or (reference_unit == BOOLEAN and evidence.text_count)):
        return reference_unit
    if not evidence.number_count and (reference_unit == BOOLEAN if spec.reference else spec.settings.type == "number"):
        return BOOLEAN  # Yes and no
    unit = max(sorted(evidence.units), key=evidence.units.__getitem__, default="")
    bare_count = evidence.number_count - sum(evidence.units.values())
    is_outnumbered = unit == PERCENT and not spec.style.points and evidence.units[unit] < bare_count
    return "" if is_outnumbered or (unit == BOOLEAN and evidence.units[unit] < bare_count) else unit


def _check_symbol(evidence: TypeEvidence, spec: ColumnSpec, style: ParseStyle) -> str | None:
    if evidence.suffix_could_be_unit and not spec.fixed_kind:
        (letter,) = evidence.suffixes
        return (
            f"has {letter} after every number, which could be a magnitude or a unit. Remove it or, to read 2{letter} "
            f'as {2 * 10 ** MAGNITUDES[letter]:,}, set the type to "number" in a job file.'
        )
    if evidence.mixes_units:
        main_unit, other, *_ = sorted(evidence.units, key=evidence.units.__getitem__, reverse=True)
        return f"mixes numbers in {main_unit} and in {other}. Convert them to one unit."
    reference_unit = spec.reference.unit if spec.reference and spec.reference.unit != BOOLEAN else None
    if reference_unit and not is_sign_pair(reference_unit) and style.unit not in ("", BOOLEAN, reference_unit):
        return f"is in {style.unit}, but the model was fitted on numbers in {reference_unit}. Convert it."
    was_bare = spec.reference and spec.reference.kind == "number" and not spec.reference.unit
    if was_bare and style.unit == PERCENT and not (style.points or spec.settings.percent):
        return "holds percentages, but the model was fitted on bare numbers. Write 5% as 5 or as 0.05, as it was then."
    return None


def _check_labeled_bounds(spec: ColumnSpec) -> str | None:
    labels = {code: label for code, label in spec.declared.value_labels.items() if re.fullmatch(CENSORED, label)}
    if not labels or spec.fixed_kind or spec.settings.missing is not None:
        return None
    return (
        f"has the code {min(labels):g} for {labels[min(labels)]!r}, which is only a bound. In a job file, set "
        f"missing = [{min(labels):g}] to leave those rows out, which may bias the fit, or missing = [] to keep it."
    )


def _check_partial_numbers(evidence: TypeEvidence, spec: ColumnSpec) -> str | None:
    if spec.fixed_kind:
        return None
    if evidence.has_qualified_numbers:
        return (
            f"holds numbers with more than a unit, such as {shorten_text(evidence.quantities.cells.values[-1])!r}. "
            'Write them as plain numbers, or set its type to "category" or "identifier" in a job file.'
        )
    if not evidence.has_partial_numbers:
        return None
    problem = "has unknown letters beside a number" if evidence.tagged > evidence.bound_count else "gives only a bound"
    cell_count = evidence.bound_count + evidence.tagged
    if evidence.has_words and evidence.word_count > cell_count:
        return (
            f"has an unknown word, as in {min(evidence.word_examples)!r}, in "
            f"{evidence.word_count:,} cells. If it stands for a high or low value, leaving those rows out would bias "
            "the fit: replace it with a number. If it means missing, list it under missing for the column in a job "
            'file, or set the type to "number".'
        )
    example = min(evidence.partial_examples)
    return (
        f"{problem}, such as {example!r}, in {cell_count:,} cells. Leaving those rows out would bias the fit. Replace "
        'them with numbers, or set the type in a job file: "category", or "number" to leave the rows out anyway.'
    )
