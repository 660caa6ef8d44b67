"""Fingerprints each excluded row by its content, so that the exclusion follows the row when the file changes."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter, ValidationError

from leastwise.arrays import Mask
from leastwise.data.blocks import CleanBlock
from leastwise.data.cells.labels import MAX_EXACT_INTEGER
from leastwise.data.rows import Rows
from leastwise.data.table import Table
from leastwise.engine.runner import Runner
from leastwise.errors import InputError
from leastwise.estimation import plan_sample
from leastwise.results.changes import FollowedExclusion
from leastwise.runs.archive.history import History
from leastwise.runs.archive.run_directory import FINGERPRINTS, LEFT_OUT
from leastwise.sample.attrition import list_named_columns
from leastwise.sample.derived import find_file_columns
from leastwise.sample.target_settings import split_targets
from leastwise.settings import Settings
from leastwise.settings.rows import Exclusion

type RowContent = Mapping[str, str | float]  # by column: a number, a label, an ISO 8601 date, or "" if missing

EPOCH, DAY = datetime(1970, 1, 1, tzinfo=UTC), timedelta(days=1)


@dataclass(frozen=True)
class RowFingerprint:
    """The content of an excluded row when the job first excluded it."""

    row: int
    reason: str
    content: RowContent
    copies: int = 1  # the number of rows with that content
    rank: int = 0  # this row's index among them

    def find_row(self, matches: Sequence[int]) -> tuple[int, ...]:
        """Return this row's current number among `matches`, or nothing if it is gone. Raise if that is ambiguous."""
        if not matches:
            return ()
        if all(value == "" for value in self.content.values()):  # A malformed row. Others like it are unusable anyway.
            return (self.row,) if self.row in matches else ()
        if len(matches) == self.copies:
            return (matches[self.rank],)
        if self.row in matches:
            return (self.row,)
        raise InputError(
            f"The job excludes what was row {self.row:,} ({self.reason}), but the rows have moved, and it cannot be "
            f"told from others with the same values (row {', '.join(map(str, matches[:5]))}). In its [[exclude]], "
            'replace `rows` with a key, such as match = { order = "A17" }, or give its new number with a new reason.'
        )


def resolve_exclusions(
    table: Table, settings: Settings, runner: Runner, known: Sequence[RowFingerprint] | None = None
) -> tuple[Settings, tuple[FollowedExclusion, ...], tuple[RowFingerprint, ...]]:
    """Return settings that exclude by current row numbers, the exclusions that moved, and the fingerprints to store.

    `known` holds the fingerprints of the job's earlier runs. If it is None, row numbers are used as given.
    """
    if not any(known is not None or entry.match for entry in settings.exclude):
        _require_rows(table, (row for entry in settings.exclude for row in entry.rows))
        return settings, (), tuple(known or ())
    fingerprints = {(fingerprint.row, fingerprint.reason): fingerprint for fingerprint in known or ()}
    if known is not None:
        numbered = {(row, entry.reason) for entry in settings.exclude if not entry.match for row in entry.rows}
        added = fingerprint_rows(table, settings, runner, numbered - fingerprints.keys())
        fingerprints |= {(entry.row, entry.reason): entry for entry in added}

    requests: list[RowFingerprint | Exclusion] = []
    for entry in settings.exclude:
        if entry.match and entry.rows[1:]:
            raise InputError(f"The exclusion {entry.reason!r} has a `match`, which is one row. Remove its `rows`.")
        if entry.match:
            content = _get_match_content(entry)
            requests.append(RowFingerprint(entry.rows[0], entry.reason, content) if entry.rows else entry)
        else:  # A row that the file lacks has no fingerprint, and is refused below.
            for row in entry.rows:
                requests.append(fingerprints.get((row, entry.reason)) or Exclusion(rows=(row,), reason=entry.reason))
    contents = [entry.content if isinstance(entry, RowFingerprint) else _get_match_content(entry) for entry in requests]

    by_reason: dict[str, list[int]] = {}
    moved = []
    for request, matches in zip(requests, find_rows(table, contents, runner), strict=True):
        old_row = request.row if isinstance(request, RowFingerprint) else next(iter(request.rows), None)
        rows = request.find_row(matches) if isinstance(request, RowFingerprint) else request.rows or matches
        by_reason.setdefault(request.reason, []).extend(rows)
        if not rows or old_row not in (None, *rows):
            moved.append(FollowedExclusion(request.reason, old_row, rows[0] if rows else None))
    exclude = tuple(Exclusion(rows=tuple(rows), reason=reason) for reason, rows in by_reason.items() if rows)
    _require_rows(table, (row for entry in exclude for row in entry.rows))
    return settings.model_copy(update={"exclude": exclude}), tuple(moved), tuple(fingerprints.values())


def _require_rows(table: Table, row_numbers: Iterable[int]) -> None:
    """Raise `InputError` if one of `row_numbers` is beyond `table`, the whole source: a group keeps its row numbers."""
    if (row := max(row_numbers, default=0)) > table.rows_read:
        raise InputError(f"Cannot exclude row {row}: {table.name} has fewer rows than that.")


def fingerprint_rows(
    table: Table, settings: Settings, runner: Runner, excluded: Iterable[tuple[int, str]]
) -> list[RowFingerprint]:
    """Fingerprint the `excluded` (row, reason) pairs by the model's columns. Others, such as an index, may change."""
    if not (excluded := sorted(excluded)):
        return []
    blocks = _select_blocks(table, list_model_columns(table, settings, runner), runner)
    _require_rows(table, row_numbers := [row for row, _ in excluded])
    blocks = [block for block in blocks if any(block.row_span[0] <= row <= block.row_span[1] for row in row_numbers)]
    read_rows = partial(_read_rows, _get_date_columns(table), row_numbers)
    contents = runner.reduce(read_rows, blocks, "Reading exclusions") if blocks else {}
    present = [(row, reason) for row, reason in excluded if row in contents]
    pairs = zip(present, find_rows(table, [contents[row] for row, _ in present], runner), strict=True)
    return [RowFingerprint(row, reason, contents[row], len(rows), rows.index(row)) for (row, reason), rows in pairs]


def list_model_columns(table: Table, settings: Settings, runner: Runner) -> list[str]:
    """Return the source columns of `table` that the model of any target reads."""
    columns: list[str] = []
    for model_settings in split_targets(table, settings):
        extended, plan = plan_sample(table, model_settings.model_copy(update={"exclude": ()}), runner)
        by = [extended.find_column(settings.by)] if settings.by else []
        columns += find_file_columns(extended, [*list_named_columns(extended, plan, settings), *by])
    return [*dict.fromkeys(columns)]


def find_rows(table: Table, contents: Sequence[RowContent], runner: Runner) -> list[tuple[int, ...]]:
    """Return the numbers of the rows that match each of `contents`. An empty content matches none."""
    try:
        resolved = [{table.find_column(column): value for column, value in content.items()} for content in contents]
    except InputError as error:
        raise InputError(f"An excluded row cannot be found again. {error}") from None
    if not (columns := [*dict.fromkeys(column for content in resolved for column in content)]):
        return [()] * len(resolved)
    blocks = _select_blocks(table, columns, runner)
    matches = runner.reduce(partial(_match_rows, _get_date_columns(table), resolved), blocks, "Finding exclusions")
    return [matches.get(index, ()) for index in range(len(resolved))]


def _get_match_content(exclusion: Exclusion) -> RowContent:
    return {column: value if isinstance(value, float) else str(value) for column, value in exclusion.match.items()}


def _get_date_columns(table: Table) -> frozenset[str]:
    return frozenset(name for name, column in table.columns.items() if column.kind == "date")


def _select_blocks(table: Table, columns: Sequence[str], runner: Runner) -> Sequence[CleanBlock]:
    numbers = [name for name in columns if table.columns[name].kind in ("number", "date")]
    return table.select_columns(numbers, [name for name in columns if name not in numbers], runner)


def _read_rows(dates: frozenset[str], row_numbers: Sequence[int], block: CleanBlock) -> dict[int, RowContent]:
    def read_cells(row: Rows) -> Iterator[tuple[str, str | float]]:
        for name, (value,) in row.numbers.items():
            if not math.isfinite(value):
                yield name, "" if math.isnan(value) else str(value)
            else:
                moment = EPOCH + value * DAY if name in dates else None
                yield name, re.sub(r"(T00:00:00)?\+00:00", "", moment.isoformat()) if moment else float(value)
        yield from ((name, next(iter(labels.count_levels()), "")) for name, labels in row.labels.items())

    rows = block.read_rows()
    indices = np.flatnonzero(np.isin(rows.row_numbers, row_numbers))
    return {int(rows.row_numbers[index]): dict(read_cells(rows[index : index + 1])) for index in indices}


def _match_rows(dates: frozenset[str], contents: Sequence[RowContent], block: CleanBlock) -> dict[int, tuple[int, ...]]:
    """Return the matching row numbers by index in `contents`. A cell matches by its parsed value or its raw text."""
    all_rows = block.read_rows()
    texts = block.read_cells([*all_rows.numbers, *all_rows.labels])

    def match_column(rows: Rows, cells: pa.Table, column: str, values: Sequence[str | float]) -> Mask:
        strings = [value for value in values if isinstance(value, str)]
        if column in rows.labels:
            labels = rows.labels[column]
            mask = (labels.get_level_indices(tuple(map(str, values))) >= 0) | (labels.codes < 0) & ("" in strings)
        else:
            numbers, targets = rows.numbers[column], [_parse_number(value, is_date=column in dates) for value in values]
            numbers = np.round(numbers, 8) if column in dates else numbers  # days, to about a millisecond
            mask = np.isin(numbers, targets) | np.isnan(numbers) & ("" in strings)
        if strings:
            raw = pc.utf8_trim_whitespace(cells[column].cast(pa.string()))
            mask |= pc.is_in(raw, pa.array([string.strip() for string in strings])).to_numpy()
        return np.asarray(mask)

    # One vectorized pass over all rows leaves the few candidates.
    candidates = np.zeros(len(all_rows), bool)
    for columns in {tuple(content) for content in contents if content}:
        group = [content for content in contents if tuple(content) == columns]
        column_masks = [match_column(all_rows, texts, name, [content[name] for content in group]) for name in columns]
        candidates |= np.all(column_masks, axis=0)
    rows, cells = all_rows[candidates], texts.filter(candidates)

    def match_content(content: RowContent) -> tuple[int, ...]:
        mask = np.all([match_column(rows, cells, name, [value]) for name, value in content.items()], axis=0)
        return tuple(rows.row_numbers[mask].tolist())

    return {index: match_content(content) for index, content in enumerate(contents) if content and len(rows)}


def _parse_number(value: str | float, *, is_date: bool) -> float:
    with suppress(ValueError, TypeError):
        if is_date:
            moment = datetime.fromisoformat(str(value))
            return float(np.round((moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) / DAY, 8))
        if not (str(value).isdigit() and int(value) > MAX_EXACT_INTEGER):  # A long key is only matched as text.
            return float(value)
    return math.nan


def serialize_fingerprints(fingerprints: Sequence[RowFingerprint]) -> bytes:
    """Serialize `fingerprints` for the run directory."""
    return TypeAdapter(Sequence[RowFingerprint]).dump_json(fingerprints, indent=1) + b"\n"


def read_fingerprints(run: Path) -> list[RowFingerprint]:
    """Return the fingerprints stored in the directory `run`, if any."""
    path = run / FINGERPRINTS
    try:
        return TypeAdapter(list[RowFingerprint]).validate_json(path.read_bytes()) if path.exists() else []
    except OSError, ValidationError:
        raise InputError(f"{path} cannot be read, so the excluded rows cannot be found again.") from None


def load_archive_fingerprints(
    history: History, table: Table, settings: Settings, runner: Runner
) -> list[RowFingerprint]:
    """Return the fingerprints of the latest intact run in `history`, which include all earlier ones.

    Runs of 0.1.0 stored none, so theirs are rebuilt from their lists of left-out rows.
    """
    latest = next(history.iter_intact_runs(), None)
    if latest and (latest[1].name or not settings.exclude):
        return read_fingerprints(latest[0])
    columns, fingerprints = list_model_columns(table, settings, runner) if latest else [], {}
    for run, _ in history.iter_intact_runs():  # The oldest comes last and takes precedence: rows may have moved since.
        for path in (*run.glob(LEFT_OUT), *run.glob(f"*/{LEFT_OUT}")):
            with path.open(encoding="utf-8", newline="") as file:
                lines = csv.reader(file)
                _, _, *names = next(lines)
                for row, cause, *cells in lines:
                    if (reason := cause.removeprefix("excluded: ")) != cause:
                        unescaped = (re.sub(r"^'(?=\s*[-=+@])", "", cell) for cell in cells)
                        content = {name: cell for name, cell in zip(names, unescaped, strict=True) if name in columns}
                        fingerprints[row, reason] = RowFingerprint(int(row), reason, content)
    return [*fingerprints.values()]
