"""External aggregation, for more keys than fit in memory."""

from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np
import pyarrow as pa

from leastwise.engine.store import Block, Store
from leastwise.engine.summaries import Totals, merge_all


def merge_by_partition(totals: Iterable[Totals], partition_count: int) -> Iterator[Totals]:
    """Yield the merged `totals` for each of `partition_count` key ranges. Keys must be uniform on [0, 1)."""
    with closing(Store()) as store:
        stored = [_store_totals(store, total, partition_count) for total in totals]
        for index in range(partition_count):
            yield merge_all(_read_totals(block, *bounds[index : index + 2]) for block, bounds in stored)


def _store_totals(store: Store, total: Totals, partition_count: int) -> tuple[Block, list[int]]:
    """Store a row for each key, and return the block with the row offsets of the partitions."""
    keys, sums = total.consolidate()
    rows = pa.FixedSizeListArray.from_arrays(sums.ravel(), sums.shape[1])
    bounds = np.searchsorted(keys, np.arange(partition_count + 1) / partition_count).tolist()
    return store.add_table(pa.table({"keys": keys, "sums": rows})), bounds


def _read_totals(block: Block, start: int, end: int) -> Totals:
    keys, rows = (column.chunk(0).slice(start, end - start) for column in block.read().columns)
    return Totals(((np.array(keys), np.array(rows.flatten()).reshape(-1, rows.type.list_size)),))
