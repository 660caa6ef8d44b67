"""Sets of rows that a condition selects, held as one bit for each row of the file."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from leastwise.arrays import Ints, Mask
from leastwise.data.blocks import CleanBlock
from leastwise.data.rows import Rows
from leastwise.results.derived import Derived
from leastwise.sample.sample import EstimationSample

CONDITION = "\0condition"


@dataclass(frozen=True)
class RowMask:
    """A bit for each row number."""

    bits: NDArray[np.uint8]

    @classmethod
    def from_condition(cls, sample: EstimationSample, condition: Derived) -> Self:
        """Mark the rows of the table of `sample` where `condition` is true. This makes a pass."""
        blocks = sample.select_derived({CONDITION: condition}, [CONDITION], [])
        last_row = max(block.row_numbers[-1] for block in sample.table.raw_blocks if len(block.row_numbers))
        bits = np.zeros(last_row // 8 + 1, np.uint8)
        for numbers in sample.runner.map(_find_true_rows, blocks, "Selecting rows"):
            np.bitwise_or.at(bits, numbers >> 3, (1 << (numbers & 7)).astype(np.uint8))
        return cls(bits)

    def contains_rows(self, rows: Rows) -> Mask:
        """Return whether each of `rows` is marked."""
        return np.asarray(self.bits[rows.row_numbers >> 3] >> (rows.row_numbers & 7) & 1 == 1)


def _find_true_rows(block: CleanBlock) -> Ints:
    rows = block.read_rows()
    return rows.row_numbers[np.abs(rows.numbers[CONDITION]) > 0]
