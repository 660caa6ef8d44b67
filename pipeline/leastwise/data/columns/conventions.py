"""Resolves what a single cell leaves ambiguous: the decimal mark, and the order of day and month.

There is no majority vote. If one cell proves a second convention, every ambiguous cell could follow either.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from leastwise.data.cells.style import ReadingCounts, TypeEvidence
from leastwise.data.columns.specs import ColumnSpec


class FlipSettings(NamedTuple):
    """The value of `flipped` from the column's setting, the file's setting and the reference file, or None if unset."""

    column: bool | None
    file: bool | None
    reference: bool | None

    @classmethod
    def from_decimal(cls, spec: ColumnSpec) -> FlipSettings:
        """Return whether each setting in `spec` specifies a decimal comma."""
        marks = (spec.settings.decimal, spec.decimal, spec.reference and spec.reference.decimal)
        return cls(*(mark == "," if mark else None for mark in marks))

    @classmethod
    def from_date_order(cls, spec: ColumnSpec) -> FlipSettings:
        """Return whether each setting in `spec` specifies month-first dates."""
        orders = (spec.settings.date_order, spec.date_order, spec.reference and spec.reference.date_order)
        return cls(*(order == "month-first" if order else None for order in orders))

    def has_conflict(self, counts: ReadingCounts) -> bool:
        """Return whether `counts` and the column's setting together show both conventions."""
        return len((counts.proven | {self.column}) - {None}) > 1


type _ColumnReadings = tuple[ReadingCounts, FlipSettings]


@dataclass(frozen=True)
class Convention:
    """What all the columns of a file show about the decimal mark, or about the order of day and month."""

    flipped: bool | None = None  # None if none shows it, or they differ
    is_mixed: bool = False  # whether one column shows both, as when rows from elsewhere are pasted in
    is_firm: bool = False  # whether `flipped` rests on more than a minority of a column's cells

    @classmethod
    def from_columns(cls, columns: Iterable[_ColumnReadings], weak: Iterable[ReadingCounts] = ()) -> Convention:
        """Infer the convention of `columns`. `weak` and mostly ambiguous columns count only if no other shows it."""
        firm, others, is_mixed = set[bool | None](), {counts.flipped for counts in weak}, False
        for counts, configured in columns:
            is_mixed |= configured.has_conflict(counts)
            if counts.flipped is not None and not counts.is_weak:
                (others if counts.is_outnumbered else firm).add(counts.flipped)
        candidates = set(firm or others)
        return cls(candidates.pop() if len(candidates) == 1 else None, is_mixed, len(firm) == 1)


class Resolution(NamedTuple):
    """A column's decimal mark or date order, or the error that explains why it is ambiguous."""

    flipped: bool | None = None  # None if nothing shows which
    error: str | None = None
    is_assumed: bool = False


def resolve_decimal_mark(evidence: TypeEvidence, spec: ColumnSpec, convention: Convention) -> Resolution:
    """Resolve a column's decimal mark from its `evidence`, its `spec` and the file's `convention`."""
    counts, configured, marks = evidence.marks, FlipSettings.from_decimal(spec), evidence.ambiguous_marks
    if counts.second and counts.is_outnumbered and not convention.is_firm and spec.separator == ",":
        convention = replace(convention, flipped=configured.reference or False)  # A few cells do not overrule it.
    flipped, is_disputed = _resolve_flip(counts, configured, convention)
    if not counts.ambiguous:
        return Resolution(flipped)
    ambiguous = counts.ambiguous_example
    if configured.has_conflict(counts):
        if marks == {spec.decimal}:  # Each cell is then read by its own mark.
            return Resolution(configured.file)
        fix = f", or use --decimal {min(marks)} if none groups thousands" if len(marks) == 1 else ""
        return Resolution(
            error=f"{_describe_conflict(counts, f'the decimal mark {spec.settings.decimal!r}')}, so {ambiguous!r} "
            f"could have decimals or thousands. Write all its numbers with one decimal mark{fix}."
        )

    is_assumed = flipped is None and _is_usually_point(evidence, spec)
    flipped = False if is_assumed else flipped
    groups_thousands = marks != {"," if flipped else "."}
    is_risky = groups_thousands and (convention.is_mixed or len(marks) > 1)
    if is_risky and flipped != configured.file:
        return Resolution(
            error=f"holds numbers like {ambiguous!r}, and the file may mix decimal points and decimal commas. Write "
            "all numbers with one decimal mark or, if the other only groups thousands here, name it with --decimal."
        )
    if flipped is not None and not is_disputed:
        return Resolution(flipped, is_assumed=is_assumed)
    return Resolution(
        error=f"holds numbers like {ambiguous!r}, where the mark could be a decimal or could group thousands."
        f"{_describe_proof(counts)} Name the decimal mark with --decimal . or --decimal ,"
    )


def resolve_date_order(evidence: TypeEvidence, spec: ColumnSpec, convention: Convention) -> Resolution:
    """Resolve a column's date order from its `evidence`, its `spec` and the file's `convention`."""
    counts, configured = evidence.orders, FlipSettings.from_date_order(spec)
    ambiguous = counts.ambiguous_example
    if counts.ambiguous and configured.has_conflict(counts):
        return Resolution(
            error=f"{_describe_conflict(counts, str(spec.settings.date_order))}, so {ambiguous!r} could have the day "
            "or the month first. Write all its dates in one order, such as 2024-03-25."
        )
    if counts.proven and not counts.ambiguous and evidence.swappable and not evidence.unswappable:
        return Resolution(
            error=f"holds text like {counts.proofs[0]!r} for days after the 12th, and another form for the others. A "
            "spreadsheet has probably converted those, and swapped day and month. Import the column again as text, or "
            "correct the dates and write them all in one form."
        )
    if all(value is None for value in configured) and _year_could_lead(evidence):
        return Resolution(
            error=f"holds dates like {counts.first_example or ambiguous!r}, where the year could come first. "
            "Write the years in full, or use --date-order day-first if it comes last."
        )
    flipped, is_disputed = _resolve_flip(counts, configured, convention)
    if not counts.ambiguous:
        return Resolution(flipped)
    is_assumed = flipped is None and bool(re.match(r"\D*\d+\.", ambiguous))  # Dates with dots put the day first.
    flipped = False if is_assumed else flipped
    if flipped is not None and not is_disputed and (flipped == configured.file or not convention.is_mixed):
        return Resolution(flipped, is_assumed=is_assumed)
    mixed = " Another column has both orders." if convention.is_mixed else _describe_proof(counts)
    return Resolution(
        error=f"holds dates like {ambiguous!r}, which could have the day or the month first."
        f"{mixed} Choose with --date-order day-first or --date-order month-first."
    )


def _resolve_flip(counts: ReadingCounts, configured: FlipSettings, convention: Convention) -> tuple[bool | None, bool]:
    """Return `flipped`, or None if undetermined, and whether the rest of the file contradicts weak evidence."""
    if configured.column is not None:
        return configured.column, False
    if counts.flipped is not None and not (counts.is_outnumbered and convention.flipped == (not counts.flipped)):
        return counts.flipped, False
    if configured.file is not None:
        return configured.file, False
    candidates = {counts.flipped, configured.reference, convention.flipped} - {None}
    return (None, True) if len(candidates) > 1 else (next(iter(candidates), None), False)


def _is_usually_point(evidence: TypeEvidence, spec: ColumnSpec) -> bool:
    looks_grouped = evidence.hundreds and evidence.round_thousands
    if "." in evidence.ambiguous_marks:
        return spec.separator not in (";", None) and not looks_grouped and "€" not in evidence.units
    return spec.separator == "," or bool(looks_grouped or evidence.units.keys() & set("$£¥"))


def _describe_conflict(counts: ReadingCounts, setting: str) -> str:
    holds = f"holds {' and '.join(map(repr, counts.proofs))}"
    return holds if len(counts.proven) > 1 else f"is set to {setting}, but {holds}"


def _describe_proof(counts: ReadingCounts) -> str:
    return f" It also holds {counts.proofs[0]!r}." if counts.proofs else ""


def _year_could_lead(evidence: TypeEvidence) -> bool:
    """Return whether, in dates such as 24/01/05, the last number varies like a day and the first like a year."""
    firsts, lasts = ({ends[side] for ends in evidence.short_ends} for side in (0, 1))
    if not firsts or evidence.orders.second or not all(1 <= last <= 31 for last in lasts):
        return False
    return len(lasts) > len(firsts) and 13 <= min(firsts) <= max(firsts) < min(min(firsts) + 8, 30)
