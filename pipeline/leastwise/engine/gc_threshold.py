"""A garbage collector threshold that speeds up imports and page layout. benchmarks/shortcuts.py measures it."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

ALLOCATIONS_PER_COLLECTION = 1_000_000  # Imports and page layout make many objects and free none.


@contextmanager
def defer_garbage_collection() -> Iterator[None]:
    """Raise the collector's threshold to `ALLOCATIONS_PER_COLLECTION`, and restore it on exit."""
    previous = gc.get_threshold()
    if is_first := previous[0] != ALLOCATIONS_PER_COLLECTION:  # Of overlapping calls, only the first restores it.
        gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    try:
        yield
    finally:
        if is_first:
            gc.set_threshold(*previous)
