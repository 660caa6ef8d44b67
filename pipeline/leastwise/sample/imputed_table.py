"""A table in which some cells take their values from donor rows."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.data.blocks import Conversion, RawBlock
from leastwise.data.rows import LabelColumn
from leastwise.data.table import Table

type Donors = Mapping[str, tuple[Ints, Ints]]  # by column: ascending row indices in the table, and their donors'


@dataclass(frozen=True)
class ColumnCache:
    """The whole columns of `table`, each of which is converted once for all imputations."""

    table: Table
    columns: dict[Conversion, Floats | LabelColumn] = field(default_factory=dict)

    def get_column(self, conversion: Conversion) -> Floats | LabelColumn:
        """Return the column of `conversion` over all rows."""
        if conversion not in self.columns:
            parts = [block.convert_columns([conversion])[0] for block in self.table.raw_blocks]
            labels = [part for part in parts if isinstance(part, LabelColumn)]
            numbers = [part for part in parts if isinstance(part, np.ndarray)]
            self.columns[conversion] = LabelColumn.concatenate(labels) if labels else np.concatenate(numbers)
        return self.columns[conversion]

    def fill_table(self, donors: Donors) -> Table:
        """Return the table with the cells of `donors` filled. Whatever is derived from them follows."""
        by_position = {self.table.readings[name].index: pair for name, pair in donors.items()}
        blocks, start = [], 0
        for block in self.table.raw_blocks:
            fields = block.reader, block.row_numbers, block.left_out, block.text
            blocks.append(_FilledBlock(*fields, cache=self, start=start, donors=by_position))
            start += len(block.row_numbers)
        return replace(self.table, raw_blocks=tuple(blocks))


@dataclass(frozen=True)
class _FilledBlock(RawBlock):
    """The rows of the table of `cache` from the index `start` on, with `donors` by column position."""

    _: KW_ONLY
    cache: ColumnCache
    start: int
    donors: Mapping[int, tuple[Ints, Ints]]

    def convert_columns(self, conversions: Sequence[Conversion]) -> list[Floats | LabelColumn]:
        return [self.cache.get_column(item)[self._get_indices(item.position)] for item in conversions]

    def filter_expensive(self, conversions: Sequence[Conversion]) -> list[Conversion]:
        return []

    def _get_indices(self, position: int) -> Ints:
        indices = self.start + np.arange(len(self.row_numbers))
        if position in self.donors:
            missing, donors = self.donors[position]
            span = slice(*np.searchsorted(missing, [self.start, self.start + len(indices)]))
            indices[missing[span] - self.start] = donors[span]
        return indices
