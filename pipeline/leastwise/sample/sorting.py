"""Sorts blocks of rows in bounded memory, by way of the store."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Ints
from leastwise.data.rows import Rows
from leastwise.engine.runner import Runner
from leastwise.engine.store import Block

SAMPLED_KEYS = 128  # from each block, to find where to cut

type KeyFunction = Callable[[Rows], np.ndarray]


def sort_rows[B](
    read: Callable[[B], Rows], blocks: Iterable[B], keys: KeyFunction, runner: Runner, cuts: np.ndarray | None = None
) -> list[Block]:
    """Return the rows that `read` gives for `blocks`, in order of `keys`, in blocks that begin at `cuts`.

    Without `cuts`, they are about as large as before. Complex keys sort by real part, and then by imaginary part.
    """
    store = runner.store
    assert store, "Dask does not move rows between workers"

    def store_sorted(rows: Rows) -> tuple[Block, np.ndarray]:
        unsorted = keys(rows)
        order = np.argsort(unsorted, kind="stable")
        return store.add_table(rows[order].to_arrow()), unsorted[order[:: len(rows) // SAMPLED_KEYS + 1]]

    runs, sampled = zip(*runner.map(lambda block: store_sorted(read(block)), blocks, "Sorting"), strict=True)
    if cuts is None:
        sample = np.sort(np.concatenate(sampled))
        cuts = sample[np.arange(1, len(runs)) * len(sample) // len(runs)] if len(sample) else sample
    if len(runs) == 1 and not len(cuts):
        return list(runs)

    def find_bounds(run: Block) -> Ints:
        rows = Rows.from_arrow(run.read())
        return np.array([0, *np.searchsorted(keys(rows), cuts), len(rows)])

    def gather_range(bounds: Sequence[Ints], index: int) -> Block:
        spans = [(run, *ends[index : index + 2]) for run, ends in zip(runs, bounds, strict=True)]
        parts = [copy_rows(*span) for span in [span for span in spans if span[1] < span[2]] or spans[:1]]
        return store_sorted(Rows.concatenate(parts))[0]

    bounds = list(runner.map(find_bounds, runs, "Sorting"))
    return list(runner.map(partial(gather_range, bounds), range(len(cuts) + 1), "Sorting"))


def copy_rows(stored: Block, start: int, end: int | None = None) -> Rows:
    """Copy rows `start` to `end` of `stored` with only the labels that they use, so that the block can be freed."""
    table = stored.read()[start:end]
    rows = Rows.from_arrow(table)[np.arange(len(table))]
    return replace(rows, labels={name: labels.drop_unused_levels() for name, labels in rows.labels.items()})
