"""A few thousand rows of a table, held in memory, for fits whose cost must not grow with the data."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Ints, hash_to_unit_interval
from leastwise.data.blocks import Conversion, RawBlock
from leastwise.data.rows import LabelColumn
from leastwise.data.table import Table
from leastwise.engine.runner import Runner
from leastwise.sample.sample import EstimationSample

MAX_BLOCKS = 4


@dataclass(frozen=True)
class RawBlockExcerpt(RawBlock):
    """The rows of `source` at `indices`. Each column is fetched once, through `runner`."""

    _: KW_ONLY
    source: RawBlock
    indices: Ints
    runner: Runner
    fetched: dict[Conversion, Floats | LabelColumn] = field(default_factory=dict)

    def convert_columns(self, conversions: Sequence[Conversion]) -> list[Floats | LabelColumn]:
        if missing := [conversion for conversion in conversions if conversion not in self.fetched]:
            (columns,) = self.runner.map(partial(_take_rows, missing, self.indices), [self.source], "Sampling")
            self.fetched.update(zip(missing, columns, strict=True))
        return [self.fetched[conversion] for conversion in conversions]

    def filter_expensive(self, conversions: Sequence[Conversion]) -> list[Conversion]:
        return []


def _take_rows(conversions: Sequence[Conversion], indices: Ints, source: RawBlock) -> list[Floats | LabelColumn]:
    return [column[indices] for column in source.convert_columns(conversions)]


def sample_excerpt(table: Table, sample: EstimationSample, row_count: int, *, contiguous: bool) -> Table:
    """Return about `row_count` usable rows of `table`, or all of small data, with the unusable rows among them.

    They are drawn from a few blocks across the file. A `contiguous` excerpt, for dependent rows, is the first rows.
    Its blocks wait for `sample.runner`, whose own tasks would deadlock on them, so read it with an inline runner.
    """
    counts = sample.statistics.counts
    blocks = [(block.raw_block, used) for block, used in zip(sample.clean_blocks, counts, strict=True) if used]
    if sample.row_count > row_count:
        count = min(len(blocks), max(MAX_BLOCKS, -(-row_count * len(blocks) // sample.row_count)))
        blocks = [blocks[i if contiguous else (2 * i + 1) * len(blocks) // (2 * count)] for i in range(count)]
    excerpts, runner, remaining = [], replace(sample.runner, progress=False), row_count
    for raw_block, used in blocks:
        numbers = raw_block.get_row_numbers()
        if contiguous:
            kept, remaining = np.arange(len(numbers)) < remaining / used * len(numbers), remaining - used
        else:
            kept = hash_to_unit_interval(numbers, sample.plan.seed + 1) < row_count / sum(n for _, n in blocks)
        for excluded in raw_block.left_out.values():
            kept[excluded] = False
        if len(indices := np.flatnonzero(kept)):
            sampled = partial(RawBlockExcerpt, text=raw_block.text, source=raw_block, runner=runner)
            excerpts.append(sampled(raw_block.reader, numbers[indices], indices=indices))
    return replace(table, raw_blocks=tuple(excerpts))
