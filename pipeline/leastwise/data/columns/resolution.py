"""Resolves how each column is parsed, whether it is a default predictor, and its ledger decisions."""

from dataclasses import dataclass, replace
from typing import Literal

from leastwise.data.blocks import Conversion
from leastwise.data.cells.dates import LATEST_YEAR
from leastwise.data.cells.labels import LabelMapping
from leastwise.data.cells.numerals import BOOLEAN, MAGNITUDES, PERCENT
from leastwise.data.cells.style import MAX_NUMERIC_LEVELS, ParseStyle, TypeEvidence
from leastwise.data.columns.column_types import Meaning
from leastwise.data.columns.identifiers import classify_integers, classify_labels
from leastwise.data.columns.levels import sort_numbers
from leastwise.data.columns.outlying_codes import resolve_codes
from leastwise.data.columns.specs import ColumnSpec
from leastwise.data.columns.spellings import MISSING_LABELS, resolve_spellings
from leastwise.data.columns.style_selection import FORMS, ChosenStyle
from leastwise.data.columns.unit_selection import count_as_numbers
from leastwise.data.columns.values import RowNote, ValueSummary
from leastwise.data.sources.layout import VALUE
from leastwise.data.sources.names import shorten_text
from leastwise.results.reading import MAX_EXAMPLES, Column, DateOrder, DecimalMark, Decision, Percent

SkipReason = Literal["index", "identifier", "code", "date", "text", "empty", "clock", "sparse", "constant"]

MAX_STORED_LABELS = 5000
MAX_GAP = 3  # the largest ratio between two sets of numbers in one unit
NULLS = {"NA", "NaN", "nan", "NULL", "null", "None", "\\N", "<NA>"}  # Programs write these for a blank.
MAX_MISSING_FRACTION = {"number": 0.8, "category": 0.5}  # The largest missing fraction of a default predictor
CLOCK_ERROR = (
    "holds durations or times of day, such as {!r}, and each would become a term of its own. Convert them to numbers "
    'in one unit, such as minutes, or set the type to "category" in a job file.'
)


@dataclass(frozen=True)
class ResolvedColumn:
    """A column's description, its parse options, and the restrictions on its use."""

    column: Column
    index: int
    style: ParseStyle
    renames: LabelMapping | None
    skip_reason: SkipReason | None  # why it is not a default predictor
    error: str | None  # why its values cannot be used at all
    numeric_error: str | None  # why they cannot be used as numbers
    known_levels: tuple[str, ...] = ()  # of numbers used as labels, from a job or an earlier file

    def get_conversion(self, *, as_labels: bool) -> Conversion:
        """Return the conversion of this column to labels if `as_labels` is true, and otherwise to numbers."""
        is_recast = self.style.form == "label" and not as_labels
        return Conversion(self.index, replace(self.style, form="number") if is_recast else self.style, as_labels)


@dataclass(frozen=True)
class ColumnProfile:
    """The merged scan results of one column over all blocks."""

    index: int
    header: str
    spec: ColumnSpec
    evidence: TypeEvidence
    choice: ChosenStyle
    summary: ValueSummary
    row_count: int  # observations only


def resolve_column(profile: ColumnProfile, *, na_is_missing: bool) -> tuple[ResolvedColumn, list[Decision]]:
    """Return the resolved column of `profile` and its ledger decisions.

    `na_is_missing` says that the file's numeric columns use NA as a missing-value marker.
    """
    profile = replace(profile, evidence=count_as_numbers(profile.evidence, profile.choice.inferred.unit))
    spec, evidence, declared = profile.spec, profile.evidence, profile.spec.declared
    is_label = profile.choice.style.form == "label"
    resolved, decisions = _resolve_labels(profile, na_is_missing) if is_label else _resolve_numbers(profile)
    levels = declared.levels or resolved.column.levels
    resolved = replace(resolved, column=replace(resolved.column, label=declared.label, levels=levels))
    if declared.unusable:  # An error even for a default predictor, because the column only appears empty.
        resolved = replace(resolved, error=declared.unusable, skip_reason=None)
    elif declared.is_index and resolved.skip_reason in (None, "date"):
        resolved = replace(resolved, skip_reason="identifier")
    has_cells = evidence.number_count or evidence.date_count or evidence.text_count
    if spec.settings.type and has_cells and profile.choice.inferred.form != FORMS[spec.settings.type]:
        decisions.insert(0, Decision("type_set", spec.name, spec.settings.type))
    return resolved, decisions


def get_skip_reason(column: Column, row_count: int, *, varies: bool) -> SkipReason | None:
    """Return why `column`, with `row_count` rows, is no default predictor, or None. `varies` is false if constant."""
    if column.missing == row_count or column.kind == "empty":
        return "empty"
    if column.kind in ("identifier", "date", "text"):
        return column.kind
    if column.missing > MAX_MISSING_FRACTION[column.kind] * row_count:
        return "sparse"
    return None if varies else "constant"


def _resolve_labels(profile: ColumnProfile, na_is_missing: bool) -> tuple[ResolvedColumn, list[Decision]]:
    spec, summary, evidence, meaning = profile.spec, profile.summary, profile.evidence, profile.choice.inferred.meaning
    counts = summary.labels.to_dict() if summary.labels else {}
    is_complete = not summary.labels or summary.labels.is_complete
    countable = counts if is_complete else {label: counts[label] for label in MISSING_LABELS if label in counts}
    spellings = resolve_spellings(spec, countable, na_is_missing=na_is_missing)
    present_count = summary.value_count - (sum(countable.values()) - sum(spellings.counts.values()))

    level_count = len(spellings.counts) if is_complete else None
    inferred_kind = classify_labels(summary, present_count, level_count, profile.row_count)
    is_declared = spec.declared.levels or (spec.declared.is_category and evidence.is_numeric)
    kind = spec.fixed_kind or ("category" if is_declared and present_count else inferred_kind)
    is_shown = spec.is_named or (spec.is_candidate and kind == "category")  # Other columns' labels stay private.
    labels = tuple(sorted(spellings.counts)) if is_shown and len(counts) <= MAX_STORED_LABELS else ()
    column = Column(spec.name, kind, profile.row_count - present_count, labels=labels)
    column = replace(column, levels=sort_numbers(labels)) if profile.choice.style.is_code else column

    decisions = _list_marker_decisions(profile)
    decisions += [decision for decision in spellings.decisions if is_shown or decision.kind == "missing_markers"]
    if profile.choice.holds_lists:
        decisions.append(Decision("codes", spec.name, "lists", examples=(min(evidence.lists.examples),)))
    elif (meaning == Meaning.CODE or (meaning == Meaning.SUBJECT and spec.is_named)) and not spec.fixed_kind:
        decisions.append(Decision("codes", spec.name, None if evidence.is_padded else "groups", len(spellings.counts)))
    elif meaning == Meaning.BANDS and not spec.fixed_kind:
        decisions.append(Decision("codes", spec.name, "bands", examples=tuple(map(shorten_text, sorted(counts)[:2]))))
    skip_reason = get_skip_reason(column, profile.row_count, varies=not is_complete or len(spellings.counts) > 1)
    error = None
    if meaning == Meaning.SUBJECT and not spec.fixed_kind:
        skip_reason = skip_reason or "code"
    if meaning == Meaning.BANDS and kind != "category" and not spec.fixed_kind:
        skip_reason, error = None, profile.choice.error
    if not (spec.fixed_kind or spec.is_group or spec.is_time or spec.declared.is_category):
        is_many = len(evidence.values) < len(counts) - MAX_NUMERIC_LEVELS  # counting the blocks with no partial number
        is_keys = evidence.could_be_keys and kind == "category"
        if meaning == Meaning.CENSORED and is_many and not is_keys:
            error = profile.choice.error
            skip_reason = skip_reason if evidence.could_be_keys else None
        elif meaning == Meaning.CENSORED:
            example = min(evidence.partial_examples or evidence.word_examples)
            decisions.append(Decision("codes", spec.name, "bounds", examples=(example,)))
        elif 2 * evidence.clock_count > present_count and len(counts) > MAX_NUMERIC_LEVELS:
            example = max(counts, key=lambda label: (":" in label, counts[label]))
            skip_reason, error = "clock", CLOCK_ERROR.format(example)
    numeric_error = None if spec.reference else _explain_non_numeric(profile, spellings.counts or counts, present_count)
    renames = LabelMapping.from_dict(spellings.renames) if spellings.renames else None
    resolved = ResolvedColumn(column, profile.index, profile.choice.style, renames, skip_reason, error, numeric_error)
    return resolved, decisions


def _list_marker_decisions(profile: ColumnProfile) -> list[Decision]:
    """Return the decision on the cells that are marked as missing, by their value labels if those mark them."""
    markers, labels = profile.summary.notes.get("missing_markers", RowNote()), profile.spec.nonresponse_labels
    if not labels:
        return markers.to_decisions("missing_markers", profile.spec.name)
    examples = tuple(shorten_text(f"{code:g} = {label}") for code, label in labels.items())
    return replace(markers, examples=examples[:MAX_EXAMPLES]).to_decisions("nonresponse", profile.spec.name)


def _explain_non_numeric(profile: ColumnProfile, counts: dict[str, int], present_count: int) -> str | None:
    if not present_count:
        return "has no values. Choose another column."
    if profile.evidence.is_numeric:
        return profile.choice.error
    by_frequency = sorted(counts, key=counts.__getitem__, reverse=True)
    examples = tuple(shorten_text(label) for label in by_frequency[:100] if not VALUE.fullmatch(label))
    if {label.lower() for label in counts} <= {"yes", "no"}:
        yes = next((label for label in by_frequency if label.lower() == "yes"), "yes")
        name = profile.spec.name if profile.spec.name.isidentifier() else f"`{profile.spec.name}`"
        fix = f""", or use --formula 'I({name} == "{yes}") ~ .'""" if profile.spec.is_target else "."
        advice = 'To count them as 1 and 0, set its type to "number" in a job file'
        return f"is not numeric: it holds yes and no. {advice}{fix}"
    number_count = profile.evidence.number_count
    return _describe_unparsed(RowNote(present_count - number_count, (), examples), number_count, "numbers")


def _resolve_numbers(profile: ColumnProfile) -> tuple[ResolvedColumn, list[Decision]]:
    spec, style = profile.spec, profile.choice.style
    codes = resolve_codes(profile.summary, spec, style)
    profile, summary = replace(profile, summary=codes.summary), codes.summary
    column = replace(_describe_numbers(profile), extent=summary.extent, missing_codes=codes.missing)
    unreadable, markers = (summary.notes.get(kind, RowNote()) for kind in ("unreadable", "missing_markers"))
    unparsed = unreadable if set(markers.examples) <= NULLS else unreadable.merge(markers)
    numeric_error = codes.error
    if unparsed.count > summary.value_count and (spec.is_target or not summary.value_count) and not spec.reference:
        numeric_error = _describe_unparsed(unparsed, summary.value_count, f"{column.kind}s")

    varies = bool(summary.extent and summary.extent.low < summary.extent.high)
    skip_reason = get_skip_reason(column, profile.row_count, varies=varies)
    if style.form == "number" and not profile.evidence.fractional:
        skip_reason = classify_integers(profile.header, summary, has_header=spec.has_header) or skip_reason
    if profile.choice.inferred.meaning == Meaning.IDENTIFIER:
        skip_reason = skip_reason or "code"
    elif profile.choice.error and style.form == "number" and profile.evidence.text_count > summary.value_count:
        skip_reason, numeric_error = None, profile.choice.error  # It only appears sparse, as its cells do not parse.
    error = profile.choice.error or _check_scale(profile)

    list_decisions = _list_date_decisions if style.form == "date" else _list_number_decisions
    decisions = [] if profile.choice.error else list_decisions(profile, column)
    decisions += _list_marker_decisions(profile)
    if profile.choice.inferred.meaning == Meaning.IDENTIFIER and spec.is_named and not spec.fixed_kind:
        decisions.append(Decision("codes", spec.name, "amounts"))
    decisions += codes.note.to_decisions("missing_codes", spec.name)
    decisions += unreadable.to_decisions("unreadable", spec.name, column.kind)
    if style.form == "number":  # Its labels are the raw cell text, so numeric errors do not affect them.
        error, numeric_error = None, error or numeric_error
    configured_levels = (*(spec.settings.levels or ()), *filter(None, [spec.settings.base]))
    levels = spec.reference.labels if spec.reference else configured_levels
    return ResolvedColumn(column, profile.index, style, None, skip_reason, error, numeric_error, levels), decisions


def _check_scale(profile: ColumnProfile) -> str | None:
    reference, summary, extent = profile.spec.reference, profile.summary, profile.summary.extent
    groups_thousands = profile.evidence.ambiguous_marks - {"," if profile.choice.style.flipped else "."}
    if groups_thousands and not profile.spec.settings.thousands:
        return (
            f"is set to thousands = false, but has {min(groups_thousands)!r} before three digits. If that is its "
            f'decimal mark now, set decimal = "{min(groups_thousands)}" for it in the job file. If it groups '
            "thousands, remove thousands = false."
        )
    if reference:
        if reference.percent == "fraction" and not profile.choice.style.unit and extent and extent.high > 1:
            return f"holds {extent.high:g}, but the model was fitted on percentages. Write 5% as 5% or as 0.05."
        if groups_thousands and not profile.spec.decimal and reference.extent and extent:
            trained, new = (max(-bounds.low, bounds.high) for bounds in (reference.extent, extent))
            if 10 * trained < new:
                return (
                    f"holds numbers like {profile.evidence.marks.ambiguous_example!r}, which as thousands lie far "
                    "beyond those that the model was fitted on. Name the decimal mark with --decimal . or --decimal ,"
                )
        return None
    # Bare numbers take the unit of the others only if the two sets adjoin: 1.8 beside 450 g is not in grams.
    unit, with_unit, bare = profile.choice.inferred.unit, summary.with_unit, summary.without_unit
    is_assumed = unit and unit.name and not (unit.is_declared or unit.is_sign)
    if (
        is_assumed
        and with_unit
        and bare
        and (MAX_GAP * bare.high < with_unit.low or MAX_GAP * with_unit.high < bare.low)
    ):
        return (
            f"has numbers in {profile.choice.style.unit}, and others with no unit on another scale. Name the unit of "
            "those as its written_unit in a job file, or write a unit in every cell."
        )
    # Abbreviated values should adjoin the unabbreviated range: 300K beside 290 is not 300,000.
    has_one_suffix = len({MAGNITUDES[suffix] for suffix in profile.evidence.suffixes}) == 1
    abbreviated, in_full = summary.abbreviated, summary.unabbreviated
    if has_one_suffix and abbreviated and in_full and 0 < 100 * in_full.high < abbreviated.low:
        return (
            f"holds {summary.notes['magnitudes'].examples[0]!r} beside numbers up to {in_full.high:g}, so the "
            "letter could be a magnitude, a unit or part of a label. Write those cells in full, or set its type to "
            '"category" in a job file.'
        )
    return None


def _describe_numbers(profile: ColumnProfile) -> Column:
    name, style, is_shown = profile.spec.name, profile.choice.style, profile.choice.is_determined
    missing = profile.row_count - profile.summary.value_count
    if style.form == "date":
        order: DateOrder = "month-first" if style.flipped else "day-first"
        years = profile.evidence.short_years
        has_future = any(profile.spec.this_year < 2000 + year <= LATEST_YEAR for year in years)
        latest = style.latest_year if years and (style.latest_year != LATEST_YEAR or has_future) else None
        column = Column(name, "date", missing, date_order=order if is_shown else None, latest_year=latest)
        return replace(column, time_basis="instant" if style.time.is_utc else "local", resolution=style.time.resolution)
    mark: DecimalMark = "," if style.flipped else "."
    scale: Percent = "points" if style.points else "fraction"
    percent = scale if style.unit == PERCENT else None
    unit = (profile.choice.inferred.unit and profile.choice.inferred.unit.name) or style.unit or None
    column = Column(name, "number", missing, mark if is_shown else None, unit=unit, percent=percent)
    column = replace(column, single_precision=style.is_single)
    return replace(column, time_basis="duration") if profile.spec.declared.is_duration else column


def _list_date_decisions(profile: ColumnProfile, column: Column) -> list[Decision]:
    name, orders = column.name, profile.evidence.orders
    decisions = [Decision("dates", name, "instant" if column.time_basis == "instant" else column.resolution)]
    if len(orders.proven) > 1:
        decisions.append(Decision("mixed_dates", name, examples=orders.proofs))
    elif column.date_order and (orders.ambiguous or orders.flipped == profile.choice.style.flipped):
        example = orders.ambiguous_example or orders.proofs[0]
        decisions.append(Decision("date_order", name, column.date_order, examples=(example,)))
    if column.latest_year:
        decisions.append(Decision("short_years", name, str(column.latest_year)))
    return decisions


def _list_number_decisions(profile: ColumnProfile, column: Column) -> list[Decision]:
    name, style, summary, marks = column.name, profile.choice.style, profile.summary, profile.evidence.marks
    decisions = [Decision("dates", name, "duration")] if column.time_basis == "duration" else []
    if marks.first and marks.second:
        decisions.append(Decision("mixed_decimals", name, examples=marks.proofs))
    elif marks.second:
        decisions.append(Decision("decimal_comma", name))
    is_ordinary = not (style.flipped or profile.choice.is_assumed) and "." in marks.ambiguous_example
    if marks.ambiguous and marks.flipped is None and not is_ordinary:
        decisions.append(Decision("decimal_assumed", name, column.decimal, examples=(marks.ambiguous_example,)))
    formatted = replace(summary.notes.get("formatted_numbers", RowNote()), rows=())
    decisions += formatted.to_decisions("formatted_numbers", name)
    if style.unit in profile.evidence.units or (style.unit == BOOLEAN and summary.value_count):
        kinds = {BOOLEAN: Decision("booleans", name), PERCENT: Decision("percent", name, column.percent)}
        decisions.append(kinds.get(style.unit, Decision("unit", name, style.unit)))
    if (unit := profile.choice.inferred.unit) and unit.name:
        converted = replace(summary.notes.get("converted", RowNote()), rows=())
        conversions = converted.to_decisions("signs" if unit.is_sign else "converted", name, unit.name)
        decisions += conversions or ([] if unit.is_sign else [Decision("unit", name, unit.name)])
    for kind in ("flags", "magnitudes"):
        decisions += summary.notes.get(kind, RowNote()).to_decisions(kind, name)
    return decisions


def _describe_unparsed(unparsed: RowNote, parsed_count: int, form: str) -> str:
    examples = f", such as {', '.join(map(repr, unparsed.examples[:3]))}" if unparsed.examples else ""
    return (
        f"is not numeric: {unparsed.count:,} of its {unparsed.count + parsed_count:,} filled cells cannot be read as "
        f"{form}{examples}. Correct them, or choose another column."
    )
