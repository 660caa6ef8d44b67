"""Finds the rows of a block that are blank, repeat the header, or start another table."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from leastwise.arrays import Ints
from leastwise.data.cells.cells import NO_ROWS, Cells
from leastwise.data.sources.layout import VALUE
from leastwise.data.sources.parts import RowError

NULLS = ("NA", "NaN", "NULL", "\\N")  # R, NumPy and databases write an empty row with these.


def find_blank_rows(cells: Sequence[Cells], *, with_nulls: bool) -> Ints:
    """Return the indices of the rows that are blank in all of `cells`. With `with_nulls`, `NULLS` count as blank."""
    rows = np.arange(len(cells[0].raw))
    for column in sorted(cells, key=lambda column: len(column.tokens.text)):  # cheapest columns first
        if len(rows):
            is_blank = column.is_blank.copy()
            if with_nulls and len(column.rows):
                is_blank[column.select_rows(column.tokens.match_names(NULLS))] = True
            rows = rows[is_blank[rows]]
    return rows


def find_header_rows(cells: Sequence[Cells], names: Sequence[str]) -> Ints:
    """Return the indices of the rows that repeat the header `names`, as in concatenated files.

    Raise `RowError` for a header in another order, which would mix up the columns.
    """
    named = [(column, name) for column, name in zip(cells, names, strict=True) if name and not VALUE.fullmatch(name)]
    if 2 * len(named) <= sum(map(bool, names)) or not all(len(column.rows) for column, _ in named):
        return NO_ROWS
    header_names = [name for _, name in named]
    rows = _intersect_rows([column.select_rows(column.tokens.match_names(header_names)) for column, _ in named])
    if not len(rows):
        return NO_ROWS
    ordered_rows = _intersect_rows([column.select_rows(column.tokens.match_names([name])) for column, name in named])
    for row in np.setdiff1d(rows, ordered_rows).tolist():
        if len({column.raw[row].as_py() for column, _ in named}) == len(named):
            raise RowError(row, "repeats the column names in another order. Save each table as a file of its own.")
    return ordered_rows


def find_second_tables(numeric: Sequence[Cells], blank_indices: Ints) -> Ints:
    """Return the indices of new headers: distinct text in `numeric` columns, after a blank row and above numbers."""
    if len(numeric) < 2 or not len(blank_indices):
        return NO_ROWS
    rows: Ints = blank_indices[np.diff(blank_indices, append=-1) != 1] + 1  # after each run of blank rows
    rows = rows[rows + 1 < len(numeric[0].raw)]
    is_text = [np.isin(rows, column.select_rows(column.tokens.is_text)) for column in numeric]
    has_number = np.any([column.is_plain[rows] for column in numeric], axis=0)
    is_followed = np.any([column.is_plain[rows + 1] for column in numeric], axis=0)
    rows = rows[(np.sum(is_text, axis=0) >= 2) & ~has_number & is_followed]
    is_varied = [len({column.raw[row].as_py() for column in numeric} - {None}) > 1 for row in rows.tolist()]
    return np.compress(is_varied, rows)


def _intersect_rows(rows: Sequence[Ints]) -> Ints:
    return reduce(partial(np.intersect1d, assume_unique=True), rows)
