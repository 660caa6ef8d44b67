"""Converts the cleaned columns of a file to SQL types."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leastwise.arrays import Floats, Ints
from leastwise.data.blocks import CleanBlock
from leastwise.data.cells.labels import MAX_EXACT_INTEGER
from leastwise.data.cells.numerals import BOOLEAN
from leastwise.data.cells.times import MICROSECONDS_PER_DAY
from leastwise.data.columns.resolution import ResolvedColumn
from leastwise.data.rows import LabelColumn, Rows
from leastwise.data.sources.arrow import from_numpy, take_rows, to_numpy
from leastwise.data.sources.names import deduplicate_names
from leastwise.data.table import LOCAL, Table
from leastwise.engine.runner import Runner

INSTANT = pa.timestamp("us", "UTC")
CANONICAL_INTEGER = r"^(0|-?[1-9]\d{0,17})$"  # It fits in 64 bits, and prints as it is written.
PROBE_SIZE = 16


@dataclass(frozen=True)
class TypedTable:
    """The observations of a cleaned file, with the SQL type of each column that a query needs."""

    blocks: tuple[CleanBlock, ...]
    dtypes: Mapping[str, pa.DataType]
    label_names: Collection[str]  # the columns that are taken from their text
    null_names: Collection[str]  # the columns that cannot be read, and are passed as NULL
    offsets: Collection[tuple[int, int]]  # instants with their UTC offsets, in microseconds
    absent_names: Sequence[str] = ()  # numeric columns that the file lacks, and that are added as NULL

    @classmethod
    def from_table(cls, table: Table, names: Sequence[str], null_names: Collection[str], runner: Runner) -> Self:
        """Type the columns `names` of `table`, of which `null_names` stay empty. Raise InputError on a faulty one."""
        readings = {name: table.readings[name] for name in names if name not in null_names}
        labels = [name for name in readings if _keeps_text(readings[name]) or _has_long_integers(table, name, runner)]
        numbers = [name for name in readings if name not in labels]
        instants = [name for name in numbers if readings[name].style.time.is_utc]
        # Text is valid in SQL even if no model can use it, as with times of day.
        text = {name: replace(readings[name], error=None) for name in labels if readings[name].style.form == "label"}
        table = replace(table, readings={**table.readings, **text})
        blocks = table.select_columns([*numbers, *(LOCAL + name for name in instants)], labels, runner)

        non_integral, offsets = set[str](), set[tuple[int, int]]()
        for block_names, block_offsets in runner.map(lambda block: _inspect_block(block, instants), blocks, "Typing"):
            non_integral |= block_names
            offsets |= block_offsets
        dtypes = {
            name: _select_dtype(table.readings[name], keeps_text=name in labels, is_integral=name not in non_integral)
            for name in names
        }
        return cls(blocks, dtypes, labels, null_names, offsets)

    def iter_blocks(self, runner: Runner) -> Iterator[pa.Table]:
        """Yield the rows in file order, without blank, total and heading rows."""
        return runner.limit_concurrency().map(self._convert_block, self.blocks, "Loading")

    def _convert_block(self, block: CleanBlock) -> pa.Table:
        rows, non_data = block.read_rows(), block.raw_block.non_data_indices
        rows = rows[np.delete(np.arange(len(rows)), non_data)] if len(non_data) else rows
        arrays = [self._convert_column(name, rows) for name in self.dtypes]
        folded = [name.lower() for name in self.dtypes]  # SQL ignores case, so y and Y become y (1) and Y (2).
        triples = zip(self.dtypes, folded, deduplicate_names(folded), strict=True)
        names = [name + unique.removeprefix(key) for name, key, unique in triples]
        arrays += [pa.nulls(len(rows), pa.float64()) for _ in self.absent_names]
        return pa.Table.from_arrays(arrays, [*names, *self.absent_names])

    def _convert_column(self, name: str, rows: Rows) -> pa.Array:
        dtype = self.dtypes[name]
        if name in self.null_names:
            return pa.nulls(len(rows), dtype)
        if name in self.label_names:
            return take_rows(rows.labels[name].levels.cast(dtype), rows.labels[name].codes)
        values = rows.numbers[name]
        is_valid = np.isfinite(values) if pa.types.is_temporal(dtype) else ~np.isnan(values)
        if pa.types.is_timestamp(dtype):
            return from_numpy(_to_microseconds(np.where(is_valid, values, 0)), is_valid).cast(dtype)
        array = from_numpy(values, is_valid)
        return (array.cast(pa.int32()) if dtype == pa.date32() else array).cast(dtype)


def get_read_error(reading: ResolvedColumn) -> str | None:
    """Return why the column of `reading` cannot be converted for a query, or None."""
    if reading.style.form == "label":
        return None
    return reading.error or (None if _keeps_text(reading) else reading.numeric_error)


def find_time_zone(offsets: Collection[tuple[int, int]], candidates: Collection[str]) -> str | None:
    """Return one of the zones `candidates` that has all `offsets`, which are (instant, UTC offset) pairs, or None."""
    instants, expected = np.array(sorted(offsets), np.int64).reshape(-1, 2).T.copy()

    def has_offsets(zone: str, step: int) -> bool:
        try:
            local = pc.local_timestamp(from_numpy(instants[::step]).cast(pa.timestamp("us", zone)))
        except pa.ArrowInvalid:  # Arrow's zone database lacks it.
            return False
        return bool((to_numpy(local.cast(pa.int64())) - instants[::step] == expected[::step]).all())

    fixed_first = sorted(candidates, key=lambda zone: (zone != "UTC", not zone.startswith("Etc/"), zone))
    steps = (len(instants) // PROBE_SIZE + 1, 1)
    return next((zone for zone in fixed_first if all(has_offsets(zone, step) for step in steps)), None)


def _keeps_text(reading: ResolvedColumn) -> bool:
    """Return whether a column holds labels, period codes or numeric keys, whose every digit must survive."""
    style = reading.style
    if style.form != "number":
        return style.form == "label" or style.time.keeps_text
    return style.is_integral and not style.unit and reading.skip_reason in ("identifier", "code", "index")


def _has_long_integers(table: Table, name: str, runner: Runner) -> bool:
    """Return whether the column `name` is written as integers, of which some have more digits than a float holds."""
    extent = table.columns[name].extent
    if not extent or max(-extent.low, extent.high) < MAX_EXACT_INTEGER or get_read_error(table.readings[name]):
        return False
    blocks = table.select_columns([], [name], runner)
    return all(runner.map(lambda block: _matches_all(block.read_rows().labels[name], r"^-?\d+$"), blocks, "Typing"))


def _select_dtype(reading: ResolvedColumn, *, keeps_text: bool, is_integral: bool) -> pa.DataType:
    """Return the type of a column. `is_integral` says that it has only whole numbers, days or canonical integers."""
    style = reading.style
    if keeps_text:
        is_numeric = style.form != "label" or style.is_code
        return pa.int64() if is_numeric and is_integral else pa.string()
    if style.form == "date":
        return INSTANT if style.time.is_utc else pa.date32() if is_integral else pa.timestamp("us")
    return pa.bool_() if style.unit == BOOLEAN else pa.int64() if is_integral else pa.float64()


def _inspect_block(block: CleanBlock, instants: Sequence[str]) -> tuple[set[str], set[tuple[int, int]]]:
    """Return the columns of `block` that are not integral, and the UTC offsets in its columns `instants`."""
    rows = block.read_rows()
    non_integral = {name for name, labels in rows.labels.items() if not _matches_all(labels, CANONICAL_INTEGER)}
    for name, values in rows.numbers.items():
        if ((np.abs(values) > MAX_EXACT_INTEGER) | (np.floor(values) < values)).any():
            non_integral.add(name)
    return non_integral, {*_sample_offsets(rows.numbers[name], rows.numbers[LOCAL + name]) for name in instants}


def _matches_all(labels: LabelColumn, pattern: str) -> bool:
    return bool(to_numpy(pc.match_substring_regex(labels.levels, pattern)).all())


def _sample_offsets(utc_days: Floats, local_days: Floats) -> Iterator[tuple[int, int]]:
    """Yield the first and the last instant of each day and UTC offset, with that offset, in microseconds."""
    is_valid = np.isfinite(utc_days)
    instants = _to_microseconds(utc_days[is_valid])
    offsets = np.rint((local_days - utc_days)[is_valid] * 86_400).astype(np.int64) * 10**6
    for offset in np.unique(offsets).tolist():
        ordered = np.sort(instants[offsets == offset])
        starts = np.flatnonzero(np.diff(ordered // MICROSECONDS_PER_DAY)) + 1
        yield from ((instant, offset) for instant in ordered[np.r_[0, starts - 1, starts, -1]].tolist())


def _to_microseconds(days: Floats) -> Ints:
    whole, fraction = np.divmod(days, 1)
    return whole.astype(np.int64) * MICROSECONDS_PER_DAY + np.rint(fraction * MICROSECONDS_PER_DAY).astype(np.int64)
