"""Decides whether a conventional code, such as -999, means missing in its column.

The criterion is its distance from the other values, as a multiple of their range. A near code is a value, a far code is
missing, and one in between is an error if the column is used.
"""

import math
import re
from dataclasses import dataclass, replace
from typing import Literal

from leastwise.data.cells.missing_codes import format_code, is_possible_code, is_sentinel, unscale_percent
from leastwise.data.cells.numerals import CURRENCY
from leastwise.data.cells.style import ParseStyle
from leastwise.data.columns.specs import ColumnSpec
from leastwise.data.columns.values import RowNote, ValueSummary
from leastwise.engine.summaries import merge
from leastwise.results.reading import MAX_EXAMPLES, Extent

type _Meaning = Literal["value", "missing", "either"]
PRICE_NAME = re.compile(r"price|cost|(?<![a-z])(fee|fare|rent)|amount|preis|prix|precio|价", re.IGNORECASE)


@dataclass(frozen=True)
class ResolvedCodes:
    """The codes that mean missing in a column, their rows, and an error if a code is ambiguous."""

    summary: ValueSummary  # without the codes that are missing
    missing: tuple[float, ...]
    note: RowNote
    error: str | None


def resolve_codes(summary: ValueSummary, spec: ColumnSpec, style: ParseStyle) -> ResolvedCodes:
    """Classify the codes in `summary`, given the column's `spec` and `style`.

    They are processed from the nearest outward, since a code that is a value widens the range for the next.
    """
    extent, missing, error = summary.extent, [], None
    trained = spec.reference.extent if spec.reference else None
    is_configured = spec.settings.missing is not None or spec.missing_codes is not None or spec.reference is not None
    has_no_codes = () in (spec.settings.missing, spec.missing_codes)
    for code in sorted(summary.codes, key=lambda code: (_compute_gap(code, summary.extent), abs(code))):
        known, note, written = merge(extent, trained), summary.codes[code], unscale_percent(code, style)
        others = known and Extent(unscale_percent(known.low, style), unscale_percent(known.high, style))
        adjacent = [other for other in summary.codes if abs(unscale_percent(other, style) - written) <= 2]
        count = sum(summary.codes[other].count for other in adjacent)
        if {code, written} & {*spec.listed_codes} and _compute_gap(written, others) > 0:
            meaning = "missing"
        elif written in spec.labeled_codes and not is_possible_code(written, style):
            meaning = "value"
        else:  # 98 is counted with 99.
            meaning = "value" if has_no_codes else _classify_code(written, count, others, spec.name, style)
        is_apart = _compute_gap(written, others) > 1 or bool(others and written < 0 <= others.low < others.high - 2)
        if meaning == "value" and written in spec.declared.value_labels and is_apart:
            meaning = "either"  # Its label sets it apart from the other numbers.
        if meaning == "missing":
            missing.append(code)
            continue
        is_excluded = note.count == len(note.rows) and spec.excluded_rows.issuperset(note.rows)
        if meaning == "either" and not (is_configured or is_excluded):
            error = error or _describe_ambiguity(written, note, others, style)
        extent = merge(extent, Extent(code, code))

    notes = [summary.codes[code] for code in missing]
    examples = (_format_code(unscale_percent(code, style), summary.codes[code], style) for code in missing)
    rows = sorted(row for note in notes for row in note.rows)
    missing_count = sum(note.count for note in notes)
    missing_note = RowNote(missing_count, tuple(rows[:MAX_EXAMPLES]), tuple(dict.fromkeys(examples))[:MAX_EXAMPLES])
    summary = replace(summary, value_count=summary.value_count - missing_note.count, extent=extent)
    return ResolvedCodes(summary, tuple(missing), missing_note, error)


def _classify_code(code: float, count: int, others: Extent | None, name: str, style: ParseStyle) -> _Meaning:
    is_certain, is_date = is_sentinel(code, style), style.form == "date"
    if others is None:
        return "missing" if is_certain or (code <= -999 and not is_date) else "value"
    gap, span = _compute_gap(code, others), others.high - others.low
    if is_date:
        near, far = (0.25 * span,) * 2 if is_certain else ((0.25 if count > 1 else 1) * span, 3 * span)
    elif -10 < code < 0:
        near, far = span if span and count > 1 and others.low >= -1 else math.inf, math.inf
    elif code < 0 <= others.low and (code <= -99 or count > 1):  # No other value is negative.
        near = far = 0
    elif -99 < code < 0 and count == 1:
        near, far = 3 * span or math.inf, math.inf
    elif code < 0 or is_certain:
        near = 0.25 * (max(others.high, 0) - min(others.low, 0))
        far = near if is_certain else 3 * span
    else:
        near, far = _compute_upper_limits(code, count, others, name, style)
    return "value" if gap <= near else "missing" if gap > far else "either"


def _compute_upper_limits(code: float, count: int, others: Extent, name: str, style: ParseStyle) -> tuple[float, float]:
    """Return the gaps up to which a code such as 999 is a value, and beyond which it is missing.

    Real values have long upper tails, and prices end in nines.
    """
    span, magnitude = others.high - others.low, max(others.high, -others.low)
    is_short = code < 1000
    if code < others.low or (is_short and not span):
        return math.inf, math.inf
    ends_in_nines = all(format_code(end).endswith("9") for end in (others.low, others.high))
    is_price = ends_in_nines or PRICE_NAME.search(name) or re.fullmatch(CURRENCY, style.unit)
    near = max((2 if is_short else 1) * magnitude, 7 * span if ends_in_nines or (code < 100 and count == 1) else 0)
    could_be_real = not span or (code < 100 and count == 1)
    return near, math.inf if could_be_real else (50 if is_price else 7) * span


def _compute_gap(code: float, others: Extent | None) -> float:
    return max(others.low - code, code - others.high, 0) if others else math.inf


def _format_code(code: float, note: RowNote, style: ParseStyle) -> str:
    return note.examples[0] if style.form == "date" else format_code(code)


def _describe_ambiguity(code: float, note: RowNote, others: Extent | None, style: ParseStyle) -> str:
    text = _format_code(code, note, style)
    location = f"row {note.rows[0]:,}" + (f" and {note.count - 1:,} more" if note.count > 1 else "")
    context, fix = "its other values", f'set missing = ["{text}"] for the column in a job file'
    if others and style.form == "number":
        context, fix = f"{context} ({others.low:g} to {others.high:g})", f"use --missing-codes {text}"
    return (
        f"holds {text} in {location}, well outside {context}. If that is a code for missing, {fix}. If it is real, use "
        "--missing-codes none, or set missing = [] for the column in a job file."
    )
