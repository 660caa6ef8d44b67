"""Blocks of clean rows. Text is converted once and stored; typed columns are read again from their source."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from leastwise.arrays import Floats, Ints
from leastwise.data.cells.cells import NO_ROWS, Cells
from leastwise.data.cells.labels import LabelMapping, format_number_labels, from_dictionary, to_dictionary
from leastwise.data.cells.style import ParseStyle
from leastwise.data.rows import LabelColumn, Rows
from leastwise.data.sources.arrow import combine_chunks, from_numpy, mask_rows, to_numpy
from leastwise.data.sources.parts import Reader
from leastwise.data.sources.text_part import enable_float_parsing
from leastwise.engine.store import Block, Store
from leastwise.results.data import Reason


class Conversion(NamedTuple):
    """The column at `position`, converted in `style` to labels or to numbers."""

    position: int
    style: ParseStyle
    as_labels: bool


class StoredColumn(NamedTuple):
    """The location of a converted column in the store."""

    block: Block
    column_index: int


@dataclass(frozen=True)
class RawBlock:
    """A block of a table's rows with all its columns, before any are selected."""

    reader: Reader
    row_numbers: range | Ints
    left_out: Mapping[Reason, Ints] = field(default_factory=dict)  # row indices within the block
    text: Collection[int] = ()  # the positions of columns that its source holds as text
    float_columns: frozenset[int] = frozenset()  # text columns that parse directly to floats
    integers: frozenset[int] = frozenset()  # text columns whose labels can be derived from their values
    stored: Mapping[Conversion, StoredColumn] = field(default_factory=dict)

    @property
    def non_data_indices(self) -> Ints:
        """The indices within the block of the rows in `left_out`."""
        return np.concatenate([NO_ROWS, *self.left_out.values()])

    def get_row_numbers(self) -> Ints:
        """Return `row_numbers` as an array."""
        rows = self.row_numbers
        return np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows

    def read_observations(self, positions: Sequence[int], floats: Collection[int] = ()) -> list[pa.Array]:
        """Read the raw columns at `positions`, with nulls in non-data rows. `floats` may be parsed as floats."""
        columns, masked = enable_float_parsing(self.reader, floats).read(positions).columns, self.non_data_indices
        return [mask_rows(column, masked) for column in columns]

    def convert_columns(self, conversions: Sequence[Conversion]) -> list[Floats | LabelColumn]:
        """Return a column for each of `conversions`, from the store if it is there and otherwise from the source."""
        unread = [item for item in conversions if item not in self.stored and not self._has_stored_numbers(item)]
        positions = sorted({conversion.position for conversion in unread})
        floats = self.float_columns - {conversion.position for conversion in unread if conversion.as_labels}
        raw = dict(zip(positions, self.read_observations(positions, floats), strict=True)) if positions else {}
        tables: dict[int, pa.Table] = {}

        def load_column(stored: StoredColumn) -> pa.Array:
            if id(stored.block) not in tables:
                tables[id(stored.block)] = stored.block.read()
            return combine_chunks(tables[id(stored.block)].column(stored.column_index))

        def convert_column(conversion: Conversion) -> Floats | LabelColumn:
            if stored := self.stored.get(conversion):
                return from_dictionary(load_column(stored)) if conversion.as_labels else to_numpy(load_column(stored))
            if self._has_stored_numbers(conversion):
                return format_number_labels(to_numpy(load_column(self.stored[conversion._replace(as_labels=False)])))
            cells = Cells.from_array(raw[conversion.position], conversion.style)
            return cells.to_labels(conversion.style) if conversion.as_labels else cells.to_numbers(conversion.style)

        return [convert_column(conversion) for conversion in conversions]

    def _has_stored_numbers(self, labels: Conversion) -> bool:
        """Return whether `labels` can be derived from stored numbers, without parsing again."""
        is_unitless = labels.style.form == "number" and not labels.style.unit
        return is_unitless and labels.position in self.integers and labels._replace(as_labels=False) in self.stored

    def filter_expensive(self, conversions: Sequence[Conversion]) -> list[Conversion]:
        """Return those of `conversions` that are not stored and must parse text or build labels."""
        missing = (conversion for conversion in conversions if conversion not in self.stored)
        return [conversion for conversion in missing if conversion.as_labels or conversion.position in self.text]

    def store_conversions(self, store: Store, conversions: Sequence[Conversion]) -> RawBlock:
        """Return a copy of the block whose expensive `conversions` are saved in `store`."""
        pending = self.filter_expensive(conversions)
        stored = store_columns(store, self.convert_columns(pending))
        return replace(self, stored={**self.stored, **dict(zip(pending, stored, strict=True))})


def store_columns(store: Store, columns: Sequence[Floats | LabelColumn]) -> list[StoredColumn]:
    """Save `columns` in `store` as one block, and return the location of each."""
    if not columns:
        return []
    arrays = [to_dictionary(column) if isinstance(column, LabelColumn) else from_numpy(column) for column in columns]
    block = store.add_table(pa.Table.from_arrays(arrays, [""] * len(arrays)))
    return [StoredColumn(block, index) for index in range(len(arrays))]


@dataclass(frozen=True)
class CleanBlock:
    """A RawBlock with the conversions that produce its selected columns."""

    raw_block: RawBlock
    positions: Mapping[str, int]  # of all the table's columns
    conversions: Sequence[tuple[str, Conversion]]
    renames: Mapping[str, LabelMapping]
    missing_codes: Mapping[str, tuple[float, ...]]

    @property
    def row_count(self) -> int:
        """The number of rows, including those that are not observations."""
        return len(self.raw_block.row_numbers)

    @property
    def row_span(self) -> tuple[int, int]:
        """The first and last row numbers."""
        return int(self.raw_block.row_numbers[0]), int(self.raw_block.row_numbers[-1])

    def read_rows(self) -> Rows:
        """Return every row, in read-only arrays. Those that are not observations are missing in each column."""
        numbers, labels = {}, {}
        columns = self.raw_block.convert_columns([conversion for _, conversion in self.conversions])
        for (name, _), column in zip(self.conversions, columns, strict=True):
            if isinstance(column, LabelColumn):
                labels[name] = self.renames[name].rename_labels(column) if name in self.renames else column
            elif codes := self.missing_codes.get(name):
                numbers[name] = np.where(np.isin(column, codes), np.nan, column)
            else:
                numbers[name] = column
        return Rows(self.raw_block.get_row_numbers(), numbers, labels)

    def get_non_data_rows(self) -> dict[Reason, Ints]:
        """Return the row numbers of blank, total, units and repeated header rows, by reason."""
        row_numbers = self.raw_block.get_row_numbers()
        return {reason: row_numbers[indices] for reason, indices in self.raw_block.left_out.items()}

    def read_cells(self, names: Sequence[str] | None = None) -> pa.Table:
        """Read the columns `names`, or all, as the source has them. Text is parsed again, which is slow."""
        names = list(self.positions if names is None else names)
        return pa.Table.from_arrays(self.raw_block.reader.read([self.positions[name] for name in names]).columns, names)
