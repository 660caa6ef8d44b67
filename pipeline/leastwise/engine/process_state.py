"""Process-wide library settings that a run changes and must restore."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

from leastwise.engine.gc_threshold import defer_garbage_collection

_lock = threading.Lock()
_exit_stacks: list[ExitStack] = []  # an entry for each run in progress


@contextmanager
def override_process_state() -> Iterator[None]:
    """Limit BLAS to one thread and reduce garbage collection. On exit, restore both and the warning filters.

    Concurrent runs may overlap in any order, so the first to start saves the state and the last to end restores it.
    """
    with _lock:
        stack = ExitStack()
        if not _exit_stacks:
            stack.enter_context(warnings.catch_warnings())
            stack.enter_context(threadpool_limits(1))
            stack.enter_context(defer_garbage_collection())
        _exit_stacks.append(stack)
    try:
        yield
    finally:
        with _lock:
            _exit_stacks.pop().close()
