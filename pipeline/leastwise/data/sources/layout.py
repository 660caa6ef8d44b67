"""Finds the header among the titles, group names and units at the top of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise

from leastwise.data.sources.names import fold_words, normalize_text
from leastwise.errors import InputError
from leastwise.results.reading import Decision

HEAD_ROWS = 600  # The header is sought among this many rows.
MAX_BOX_ROWS = 20  # A box of details or summaries above the table has fewer rows of values.
MIN_NOTE_ROWS = 3

VALUE = re.compile(r"[-+−(]*\s?[$€£¥￥₹]?\s?[-+−(]*[.,]?\d[\d\s.,:/'’+\-TZeE．，]*[%$€£)\s-]*|(?i:true|false|-?inf)")
PLACEHOLDER = re.compile(r"[-–—?.*]*|n/?a|n\.a\.|nan|null|none|missing|#[\w/]+[!?]?", re.IGNORECASE)
RULE = re.compile(r"[-=+|:_ ]*[-=_]{2}[-=+|:_ ]*")
UNIT = re.compile(r"[(\[（].*[)\]）]|units?:?|[%$€£¥]|°.|[kcmµ]?[gmlsW][²³23]?(/\w+)?|kWh|USD|EUR|GBP|years|days|min")


@dataclass(frozen=True)
class Header:
    """The column names of a table, where its body starts, and the decisions made in finding them."""

    names: tuple[str, ...]
    start: int  # the first row under the header
    units_rows: int
    decisions: tuple[Decision, ...]
    has_required: bool  # whether it names a column that the settings require, above numeric data
    end: int | None = None  # the first row of the notes under a short table, if it has any


@dataclass(frozen=True)
class HeadRow:
    """One of the first rows of a table, with its cells classified as values or words."""

    index: int
    raw: Sequence[str]

    @cached_property
    def cells(self) -> tuple[str, ...]:
        """The cells, with normalized whitespace."""
        return tuple(map(normalize_text, self.raw))

    @cached_property
    def filled(self) -> set[int]:
        """The positions of the non-empty cells."""
        return {position for position, cell in enumerate(self.cells) if cell}

    @cached_property
    def values(self) -> set[int]:
        """The positions of the cells that look like a number, date or boolean."""
        return {position for position in self.filled if VALUE.fullmatch(self.cells[position])}

    @cached_property
    def words(self) -> set[int]:
        """The positions of the non-empty cells that are neither values nor missing-value placeholders."""
        return {position for position in self.filled - self.values if not PLACEHOLDER.fullmatch(self.cells[position])}

    @cached_property
    def is_unit_like(self) -> bool:
        """Whether most of the non-empty cells are units of measurement."""
        return 2 * sum(bool(UNIT.fullmatch(cell)) for cell in self.cells) > len(self.filled)

    def count_required(self, required: Collection[str]) -> int:
        """Return how many of the folded names in `required` occur in the row."""
        return len({fold_words(cell) for cell in self.cells if cell}.intersection(required))


@dataclass(frozen=True)
class DataColumns:
    """The columns that the rows of data usually fill, and those that they fill with values."""

    used: set[int]
    numeric: set[int]

    @classmethod
    def from_rows(cls, lines: Sequence[HeadRow]) -> DataColumns:
        """Estimate the columns from a sample of the second half of `lines`."""
        wide = [line for line in lines if len(line.raw) - line.raw.count("") > 1] or lines
        rows = wide[len(wide) // 2 :: len(wide) // 40 + 1]
        filled = Counter(position for row in rows for position in row.filled)
        values = Counter(position for row in rows for position in row.values)
        words = Counter(position for row in rows for position in row.words)
        used = {position for position, count in filled.items() if 2 * count >= len(rows)} or set(filled)
        return cls(used, {position for position in used if values[position] > words[position]})

    def is_spanned_by(self, line: HeadRow) -> bool:
        """Return whether `line` fills more than half of the used columns."""
        return 2 * len(line.filled & self.used) > len(self.used)

    def is_data(self, line: HeadRow) -> bool:
        """Return whether `line` spans the used columns and is not a heading."""
        return self.is_spanned_by(line) and not self.is_heading(line)

    def is_heading(self, line: HeadRow) -> bool:
        """Return whether `line` has more words than values in the numeric columns."""
        return len(line.words & self.numeric) > len(line.values & self.numeric)


def find_header(
    name: str, rows: Sequence[Sequence[str]], header: int | None, required: Collection[str], *, is_complete: bool
) -> Header:
    """Find the header among the first `rows` of the table `name`, which are all its rows if `is_complete`.

    `header` fixes its index, or is -1 for no header. `required` holds the folded names of columns that must exist.
    """
    lines = [HeadRow(index, row) for index, row in enumerate(rows) if any(map(normalize_text, row))]
    if not lines:
        raise InputError(f"{name} is empty. Export the data again.")
    if header is None:
        header = find_names(rows, required)
    end = find_notes(rows, header) if is_complete and header is not None and header >= 0 else None
    notes = [line for line in lines if end and line.index >= end]
    lines = lines[: len(lines) - len(notes)]
    body = DataColumns.from_rows([line for line in lines if header is not None and line.index > header] or lines)
    if header is None:
        header = _guess_header_index(lines, body, required)
    if header < 0:
        start = next((line.index for line in lines if body.is_spanned_by(line)), 0)
        decisions = (*_record_title_rows(lines, start), Decision("no_header"))
        return Header(("",) * max(len(line.raw) for line in lines), start, 0, decisions, False)

    by_index = {line.index: line for line in lines}
    if header not in by_index:
        raise InputError(f"{name} has no column names on that line. Check header_row, which counts lines from 1.")
    header_row, unit_rows = by_index[header], 0
    while unit_rows < 2 and (row := by_index.get(header + unit_rows + 1)) and _is_units_row(row, header_row, body):
        unit_rows += 1
    names, titles = _complete_names(header_row, by_index.get(header - 1)), _record_title_rows(lines, header)
    decisions = (*titles, Decision("note_rows", count=len(notes))) if notes else titles
    has_required = bool(body.numeric and header_row.count_required(required))
    return Header(names, header + 1, unit_rows, decisions, has_required, end)


def find_notes(rows: Sequence[Sequence[str]], header: int) -> int | None:
    """Return the index in `rows` at which the notes under the table with `header` start, or None if there are none.

    Notes follow the last line that has the shape of the first rows. They start with a word and are mostly words.
    Fewer than `MIN_NOTE_ROWS` stay in the body, as rows with missing cells.
    """
    lines = (HeadRow(index, rows[index]) for index in range(header + 1, len(rows)))
    if not (first_rows := list(islice((line for line in lines if line.values), 3))):
        return None
    numeric = set.intersection(*(line.values for line in first_rows[:2])) or first_rows[0].values
    field_count, name_count = len(first_rows[0].raw), sum(map(bool, rows[header]))

    def is_row(line: HeadRow, *, adjoins_table: bool) -> bool:
        first, has_width = min(line.filled), len(line.raw) == field_count
        is_prose = first in line.words and 2 * len(line.values) <= len(line.filled)
        is_full = has_width and 2 * len(line.filled) > name_count
        has_values, has_words = bool(line.values & numeric), bool(line.words & numeric)
        if not is_prose or (is_full and first not in numeric):  # Its numeric cells may be words, such as BLQ.
            return True
        if not adjoins_table:
            return has_width and has_values and not has_words
        return has_width and has_values if has_words else has_width or has_values

    end, notes = len(rows), list[HeadRow]()
    for line in (HeadRow(index, rows[index]) for index in range(len(rows) - 1, first_rows[0].index, -1)):
        if line.filled:
            if is_row(line, adjoins_table=False):
                break
            notes.append(line)
        end = line.index
    while notes and notes[-1].index == end and is_row(notes[-1], adjoins_table=True):
        end = notes.pop().index + 1
    return end if len(notes) >= MIN_NOTE_ROWS else None


@dataclass
class HeaderCandidate:
    """A row that names required columns."""

    index: int
    names: frozenset[str]  # all its cells, folded
    positions: list[int]  # of the required columns
    follows_gap: bool
    values: int = 0  # rows that have a value under one of them, down to the next candidate

    def is_box_above(self, later: HeaderCandidate) -> bool:
        """Return whether this heads a look-up box or summary above `later`, not a table whose header repeats."""
        if self.names == later.names:
            return later.follows_gap and self.values == 1 and later.values > 4
        return later.values > 2 * self.values


def find_names(rows: Sequence[Sequence[str]], required: Collection[str]) -> int | None:
    """Return the index in `rows` of the row that has values under `required` names, or None."""
    headings: list[HeaderCandidate] = []
    for index, row in enumerate(rows if required else ()):
        last = headings[-1] if headings else None
        if last and any(VALUE.fullmatch(row[i].strip()) for i in last.positions if i < len(row)):
            last.values += 1
            if last.values >= (MAX_BOX_ROWS if len(headings) == 1 else 2 * MAX_BOX_ROWS):
                break
            continue
        names = [fold_words(cell) if len(cell) < 500 else "" for cell in row]
        positions = [i for i, name in enumerate(names) if name in required]
        if positions and not (last and len(set(names) & set(required)) < len(last.names & set(required))):
            follows_gap = index > 0 and sum(map(bool, map(str.strip, rows[index - 1]))) < 2
            headings.append(HeaderCandidate(index, frozenset(filter(None, names)), positions, follows_gap))
    filled = [heading for heading in headings if heading.values]
    for i, heading in enumerate(filled):
        if heading.values >= MAX_BOX_ROWS or not any(map(heading.is_box_above, filled[i + 1 :])):
            is_title = len(heading.names) == 1 and any(sum(map(bool, row)) > 2 for row in rows[heading.index :][:5])
            return None if is_title else heading.index
    return None


def _guess_header_index(lines: Sequence[HeadRow], body: DataColumns, required: Collection[str]) -> int:
    """Return the index of the row above the data that names most `required` columns or is most like a header, or -1."""
    above = lines[: _count_above_data(lines, body) + 1]
    candidates: dict[tuple[str, ...], HeadRow] = {}
    for line in above:
        if body.is_spanned_by(line) or line.count_required(required):
            candidates.setdefault(line.cells, line)  # The first of a repeated header
    starts_section = {later.index for earlier, later in pairwise(above) if later.index > earlier.index + 1}

    def score_row(line: HeadRow) -> tuple[int, ...]:
        is_first_data = line is above[-1] and len(above) > 1
        return (
            line.count_required(required) * (len(line.filled) > 1 or len(body.used) < 3),
            body.is_heading(line) and not line.is_unit_like and not line.cells[min(line.filled)].endswith(":"),
            not is_first_data or not line.values,
            len({line.cells[position] for position in line.filled}),
            line.index in starts_section and line.index,
            -line.index,
        )

    best = max(candidates.values(), key=score_row, default=lines[0])
    is_named = best.count_required(required) or body.is_heading(best) or not body.numeric or _is_progression(best)
    return best.index if is_named else -1


def _count_above_data(lines: Sequence[HeadRow], body: DataColumns) -> int:
    """Count the `lines` above the first run of data. A run that a gap and a new heading follow is export metadata."""
    limit = min(len(lines), HEAD_ROWS // 2)
    first = next((i for i in range(limit) if all(map(body.is_data, lines[i : i + 3]))), limit - 1)
    earlier = {line.cells for line in lines[:first]}
    for i in range(first + 1, min(first + 20, len(lines) - 1)):
        line = lines[i]
        is_new_heading = body.is_spanned_by(line) and body.is_heading(line) and line.cells not in earlier
        if is_new_heading and len(lines) > 2 * i - first and (line.index > lines[i - 1].index + 1 or not first):
            return i + _count_above_data(lines[i:], body)
    return first


def _is_progression(line: HeadRow) -> bool:
    """Return whether the values of `line` rise in equal steps, as years or wavelengths in a header do."""
    numbers = [int(cell) for cell in line.cells if cell.isdecimal() and len(cell) < 10]
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    return len(numbers) == len(line.values) > 2 and len(steps) == 1 and steps.pop() > 0


def _is_units_row(line: HeadRow, header: HeadRow, body: DataColumns) -> bool:
    if line.cells == header.cells:
        return False
    if RULE.fullmatch(" ".join(line.cells)):
        return True
    has_only_units = all(UNIT.fullmatch(line.cells[position]) for position in line.values)
    if line.is_unit_like and line.filled & body.numeric and has_only_units:
        return bool(line.words)
    return not line.values and len({line.cells[position] for position in line.words & body.numeric}) > 1


def _complete_names(header: HeadRow, groups: HeadRow | None) -> tuple[str, ...]:
    """Return the names in `header`. The row of `groups` above it qualifies repeated names and replaces blank ones."""
    if groups is None or len(groups.filled) < 2:
        return header.cells
    repeats, group, names = Counter(header.cells), "", []
    for position, name in enumerate(header.cells):
        cell = groups.cells[position] if position in groups.filled else ""
        group = cell or group
        names.append(cell if not name else f"{group} {name}".strip() if repeats[name] > 1 else name)
    return tuple(names)


def _record_title_rows(lines: Sequence[HeadRow], end: int) -> tuple[Decision, ...]:
    """Record only the count of `lines` above the index `end`: a report does not quote cells from outside the model."""
    count = sum(line.index < end for line in lines)
    return (Decision("title_rows", count=count),) if count else ()
