"""Mergeable summaries of a converted column: its counts, its range, and the cells that the ledger cites."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leastwise.arrays import Floats, Ints
from leastwise.data.cells.cells import NO_ROWS, Cells
from leastwise.data.cells.labels import LabelCounts
from leastwise.data.cells.missing_codes import is_possible_code, unscale_percent
from leastwise.data.cells.style import ParseStyle
from leastwise.data.rows import LabelColumn
from leastwise.data.sources.arrow import take_rows, to_numpy
from leastwise.data.sources.names import shorten_text
from leastwise.results.reading import MAX_EXAMPLES, Decision, DecisionKind, Extent


@dataclass(frozen=True, slots=True)
class RowNote:
    """A set of rows: their count, the first few row numbers, and a few distinct cells."""

    count: int = 0
    rows: tuple[int, ...] = ()
    examples: tuple[str, ...] = ()

    @classmethod
    def from_rows(cls, rows: Ints, cells: pa.Array | None = None) -> Self:
        """Summarize the indices `rows`, with examples from `cells` if given."""
        examples = []
        if cells is not None and len(rows):
            examples = take_rows(cells, rows[:200]).unique()[:MAX_EXAMPLES].cast(pa.string()).to_pylist()
        return cls(len(rows), tuple(rows[:MAX_EXAMPLES].tolist()), tuple(map(shorten_text, examples)))

    def merge(self, other: Self) -> RowNote:
        """Append `other`, which covers later rows."""
        examples = tuple(dict.fromkeys(self.examples + other.examples))[:MAX_EXAMPLES]
        return RowNote(self.count + other.count, (self.rows + other.rows)[:MAX_EXAMPLES], examples)

    def shift_rows(self, first_row: int) -> RowNote:
        """Return a copy with `first_row` added to each row number."""
        return replace(self, rows=tuple(row + first_row for row in self.rows))

    def to_decisions(self, kind: DecisionKind, column: str | None = None, value: str | None = None) -> list[Decision]:
        """Return a ledger decision with `kind`, `column` and `value` for these rows, or none if there are no rows."""
        return [Decision(kind, column, value, self.count, self.rows, self.examples)] if self.count else []


@dataclass(frozen=True, slots=True)
class ValueSummary:
    """Counts, ranges and notable cells of a converted column."""

    value_count: int = 0
    distinct_count: int = 0  # summed over blocks; for numbers, only on request
    increase_count: int = 0  # increases between consecutive numbers, on request
    extent: Extent | None = None  # of the finite numbers, apart from `codes`
    codes: dict[float, RowNote] = field(default_factory=dict)  # possible missing-value codes at either end of a block
    abbreviated: Extent | None = None  # of the magnitudes of numbers such as 4.2K
    unabbreviated: Extent | None = None  # of the magnitudes of the other numbers
    with_unit: Extent | None = None  # of the magnitudes of numbers such as 450 g
    without_unit: Extent | None = None  # of the magnitudes of the plain numbers beside them, other than zero
    labels: LabelCounts | None = None
    character_count: int = 0
    space_count: int = 0
    notes: dict[DecisionKind, RowNote] = field(default_factory=dict)

    def shift_rows(self, first_row: int) -> ValueSummary:
        """Return a copy with `first_row` added to each row number."""
        notes = {kind: note.shift_rows(first_row) for kind, note in self.notes.items()}
        codes = {code: note.shift_rows(first_row) for code, note in self.codes.items()}
        return replace(self, notes=notes, codes=codes) if notes or codes else self


def summarize_numbers(
    cells: Cells, raw: pa.Array, values: Floats, style: ParseStyle, listed: Collection[float], *, count_distinct: bool
) -> ValueSummary:
    """Summarize `values`, parsed from `cells` in `style`, with examples from `raw`.

    Extremes that are conventional codes or in `listed` are kept out of the extent. `count_distinct` also counts
    distinct values and increases.
    """
    is_missing = np.isnan(values)
    present = values[~is_missing] if is_missing.any() else values
    rows_by_kind: dict[DecisionKind, Ints] = {}
    with_unit = without_unit = None
    if len(present) < len(values):
        rows_by_kind["missing_markers"] = np.union1d(cells.marker_rows, cells.select_rows(cells.tokens.is_marker))
        is_missing[rows_by_kind["missing_markers"]] = False
        rows_by_kind["unreadable"] = np.flatnonzero(is_missing & ~cells.is_blank)
    if style.form == "number" and len(cells.rows):
        numerals = cells.tokens.numerals
        is_quantity, is_converted = cells.find_quantities(style), cells.find_quantities(style, converted_only=True)
        kinds: tuple[DecisionKind, ...] = ("formatted_numbers", "converted", "flags", "magnitudes")
        is_formatted = numerals.formatted | (is_quantity & ~is_converted)
        masks = (is_formatted, is_converted, numerals.flagged & ~is_quantity, numerals.abbreviated & ~is_quantity)
        for kind, rows in zip(kinds, map(cells.select_rows, masks), strict=True):
            rows_by_kind[kind] = rows[~is_missing[rows]]
        with_unit = _compute_extent(np.abs(values[cells.select_rows(is_quantity)]))
    if style.conversions:
        without_unit = _compute_extent(np.abs(values[cells.is_plain & (values != 0)]))

    def is_code(value: float) -> bool:
        written = unscale_percent(value, style)
        return value in listed or written in listed or is_possible_code(written, style)

    extent, codes = _compute_extent(present), dict[float, RowNote]()
    while extent and (ends := [end for end in {extent.low, extent.high} if is_code(end)]):
        codes |= {code: RowNote.from_rows(np.flatnonzero(values == code), raw) for code in ends}
        extent = _compute_extent(present[~np.isin(present, list(codes))])
    abbreviated, in_full = None, extent and Extent(0, max(-extent.low, extent.high))
    if len(rows := rows_by_kind.get("magnitudes", NO_ROWS)):
        abbreviated, in_full = _compute_extent(np.abs(values[rows])), _compute_extent(np.abs(np.delete(values, rows)))
    return ValueSummary(
        value_count=len(present),
        distinct_count=len(np.unique(present)) if count_distinct else 0,
        increase_count=int(np.count_nonzero(present[1:] > present[:-1])) if count_distinct else 0,
        extent=extent,
        codes=codes,
        abbreviated=abbreviated,
        unabbreviated=in_full,
        with_unit=with_unit,
        without_unit=without_unit,
        notes={kind: RowNote.from_rows(rows, raw) for kind, rows in rows_by_kind.items() if len(rows)},
    )


def _compute_extent(values: Floats) -> Extent | None:
    if not len(values):
        return None
    low, high = float(values.min()), float(values.max())
    is_finite = math.isfinite(low) and math.isfinite(high)
    return Extent(low, high) if is_finite else _compute_extent(values[np.isfinite(values)])


def summarize_labels(cells: Cells, raw: pa.Array, labels: LabelColumn) -> ValueSummary:
    """Summarize `labels`, converted from `cells`, with examples from `raw`."""
    counts = np.bincount(labels.codes + 1, minlength=len(labels.levels) + 1)[1:]
    return ValueSummary(
        value_count=int(counts.sum()),
        distinct_count=len(counts),
        labels=LabelCounts.from_counts(labels.levels, counts),
        character_count=int(counts @ to_numpy(pc.utf8_length(labels.levels))),
        space_count=int(counts @ to_numpy(pc.count_substring(labels.levels, " "))),
        notes={"missing_markers": RowNote.from_rows(cells.marker_rows, raw)} if len(cells.marker_rows) else {},
    )
