"""Condenses a file for total-row detection into candidate rows and the sums of the rows between them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.data.cells.cells import NO_ROWS, Cells
from leastwise.data.non_data.aggregates import STATISTIC_LABEL, ColumnSums, compute_tolerance

TOTAL = r"(grand |sub[- ]?)?(totals?|totale|totaal)|sum(me|ma)?|gesamt(summe|ergebnis)?|insgesamt|итого|всего"
TOTAL_CJK = r"[合总總小累] ?[计計]|합계"
TOTAL_MENTION = rf"(?i)(^|[^a-zà-я])({TOTAL})($|[^a-zà-я])|{TOTAL_CJK}|^(all|overall)($|[: ])"
MAX_CANDIDATES = 50  # A column with more labelled rows in one block is first tested in aggregate.
FOOTER_ROW_COUNT = 20  # This many final rows are candidates whatever their label.


@dataclass(frozen=True, eq=False)
class Candidate:
    """A row with the label of a total or a statistic, or one of a file's last rows."""

    number: int
    values: Floats
    label: str  # empty if it suggests no summary
    follows_blank: bool  # whether a blank row precedes it
    starts_with_text: bool  # whether it starts with text in a numeric column

    @cached_property
    def sums(self) -> ColumnSums:
        """The column sums of this row alone."""
        return ColumnSums.from_row(self.values)

    @cached_property
    def tolerance(self) -> Floats:
        """The rounding tolerance of each value."""
        return compute_tolerance(self.values)


@dataclass(frozen=True)
class Outline:
    """A sequence of candidate rows and the sums of the rows between them."""

    parts: tuple[ColumnSums | Candidate, ...]  # in file order, without the rows that hold no number

    def shift_rows(self, first_row: int) -> Outline:
        """Return a copy with `first_row` added to the row number of each candidate."""
        parts = (replace(p, number=p.number + first_row) if isinstance(p, Candidate) else p for p in self.parts)
        return Outline(tuple(parts))


def build_outline(cells: Sequence[Cells], columns: Sequence[Floats | None], blank: Ints, *, nears_end: bool) -> Outline:
    """Build the outline of one block of `cells`. With `nears_end`, its last non-blank rows are candidates too.

    `columns` holds the values of the numeric columns, and None for the others. `blank` indexes the blank rows.
    """
    row_count = len(cells[0].raw)
    last_rows: list[int] = []
    if nears_end:
        is_filled = np.any([~column.is_blank[-1000:] for column in cells], axis=0)
        filled = np.flatnonzero(is_filled) + max(0, row_count - 1000)
        last_rows = filled[-FOOTER_ROW_COUNT:].tolist()
    labels = _find_summary_labels(cells, columns, last_rows[0] if last_rows else row_count)
    indices = sorted({*labels, *last_rows})
    missing = np.full(len(indices), np.nan)
    values = np.column_stack([missing if column is None else column[indices] for column in columns])
    text_rows = cells[0].select_rows(cells[0].tokens.is_text) if indices and columns[0] is not None else NO_ROWS
    is_apart, is_odd = (np.isin(np.array(indices, int), rows).tolist() for rows in (blank + 1, text_rows))

    parts: list[ColumnSums | Candidate] = [ColumnSums.from_columns(columns, 0, indices[0] if indices else row_count)]
    for index, (row, end) in enumerate(pairwise([*indices, row_count])):
        parts.append(Candidate(row, values[index], labels.get(row, ""), is_apart[index], is_odd[index]))
        if end > row + 1:
            parts.append(ColumnSums.from_columns(columns, row + 1, end))
    return Outline(tuple(part for part in parts if (part.sums if isinstance(part, Candidate) else part).has_rows))


def _find_summary_labels(cells: Sequence[Cells], columns: Sequence[Floats | None], footer_start: int) -> dict[int, str]:
    """Return summary labels by row. A frequent label is an ordinary level, unless its rows are subtotals."""
    labels: dict[int, str] = {}
    numeric = [values for values in columns if values is not None]
    for pattern, column in product((TOTAL_MENTION, STATISTIC_LABEL), (c for c in cells if len(c.rows))):
        rows = column.select_rows(column.tokens.match_regex(pattern))
        if len(rows) > MAX_CANDIDATES and not any(_are_mostly_subtotals(values, rows) for values in numeric):
            rows = rows[rows >= footer_start] if pattern == TOTAL_MENTION else rows[:0]
        labels |= {row: column.raw[row].as_py().strip() for row in rows.tolist() if row not in labels}
    return labels


def _are_mostly_subtotals(values: Floats, rows: Ints) -> bool:
    """Return whether over 40% of `rows` hold the sum or mean of the `values` between them and a neighbour."""
    rows = rows[:1000]
    values = values[: rows[-1] + 1]
    is_ordinary = np.isfinite(values)
    is_ordinary[rows] = False
    sums, counts = (np.diff(np.cumsum(x)[rows], prepend=0) for x in (np.where(is_ordinary, values, 0), is_ordinary))
    is_mean = np.isclose(values[rows] * counts, sums, 0.005) & (values[rows] % 1 != 0)
    is_sum = np.isclose(values[rows], sums, 0.005)
    is_sum_above = np.isclose(values[rows[:-1]], sums[1:], 0.005)
    match_masks = (is_mean[sums != 0], is_sum[sums != 0], is_sum_above[sums[1:] != 0])
    return any(np.count_nonzero(agrees) > max(2, 0.4 * len(agrees)) for agrees in match_masks)
