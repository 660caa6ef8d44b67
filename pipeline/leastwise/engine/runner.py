"""Maps functions over blocks, in a fixed order, on local threads or a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from threading import Event
from typing import Any

import numpy as np

from leastwise.engine.cores import get_thread_count
from leastwise.engine.memory import raise_mmap_threshold, release_unused_memory
from leastwise.engine.process_state import override_process_state
from leastwise.engine.progress import track_progress
from leastwise.engine.store import Store
from leastwise.engine.summaries import merge_all
lazy from leastwise.engine.dask_executor import connect_to_scheduler

LIMITED_IN_FLIGHT = 3
MIN_TASKS = 64
BLOCKS_PER_TASK = 32  # A task merges its own blocks, which reduces network traffic and client work on Dask.


@dataclass(frozen=True)
class Runner:
    """An ordered, bounded map over `executor`.

    `store` is None on Dask, where each block is read again from its source and functions must be picklable.
    """

    executor: Executor
    max_in_flight: int  # tasks that are queued, running or awaiting collection
    store: Store | None
    progress: bool = False
    cancellation: Event | None = None  # set to cancel long local tasks

    def map[B, S](
        self, function: Callable[[B], S], items: Iterable[B], label: str, total: int | None = None
    ) -> Iterator[S]:
        """Yield `function(item)` for `items` in order. `label` and `total` are for the progress bar."""
        total = len(items) if isinstance(items, Sequence) else total
        return track_progress(self._map_in_order(function, items), label, total, enabled=self.progress)

    def reduce[B, S](self, summarize: Callable[[B], S], blocks: Sequence[B], label: str) -> S:
        """Merge `summarize(block)` over non-empty `blocks`, in a grouping that depends only on their count."""
        size = min(BLOCKS_PER_TASK, max(1, len(blocks) // MIN_TASKS))
        groups = [blocks[start : start + size] for start in range(0, len(blocks), size)]
        return merge_all(self.map(partial(_summarize_blocks, summarize), groups, label))

    def limit_concurrency(self) -> Runner:
        """Return a runner with at most `LIMITED_IN_FLIGHT` local tasks in flight, for tasks that need much memory."""
        return replace(self, max_in_flight=min(self.max_in_flight, LIMITED_IN_FLIGHT)) if self.store else self

    def _map_in_order[B, S](self, function: Callable[[B], S], items: Iterable[B]) -> Iterator[S]:
        futures: deque[Future[S]] = deque()
        try:
            for item in items:
                futures.append(self.executor.submit(_call_ignoring_float_errors, function, item))
                if len(futures) >= self.max_in_flight:
                    yield futures.popleft().result()
            while futures:
                yield futures.popleft().result()
        finally:
            for future in futures:
                future.cancel()
            release_unused_memory()


class _InlineExecutor(Executor):
    def submit(self, work: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(work(*arguments, **options))
        return future


def create_inline_runner(store: Store) -> Runner:
    """Return a runner that runs each task in the calling thread, so that its tasks can wait for another runner."""
    return Runner(_InlineExecutor(), 1, store)


def _summarize_blocks[B, S](summarize: Callable[[B], S], blocks: Sequence[B]) -> S:
    return merge_all(map(summarize, blocks))


def _call_ignoring_float_errors[B, S](function: Callable[[B], S], item: B) -> S:
    with np.errstate(all="ignore"):  # Undefined values are expected, and are handled where they arise.
        return function(item)


@contextmanager
def open_runner(scheduler: str | None = None, *, progress: bool = False) -> Iterator[Runner]:
    """Yield a runner on the Dask `scheduler`, or on local threads if it is None.

    BLAS is limited to one thread: blocks provide the parallelism, and the order of summation stays fixed.
    """
    raise_mmap_threshold()
    with ExitStack() as stack:
        stack.enter_context(override_process_state())
        stack.enter_context(np.errstate(all="ignore"))
        if scheduler:
            executor, worker_count = stack.enter_context(connect_to_scheduler(scheduler))
            yield Runner(executor, worker_count + 2, None, progress)
        else:
            store, worker_count, cancellation = Store(), get_thread_count(), Event()
            stack.callback(store.close)
            executor = stack.enter_context(ThreadPoolExecutor(worker_count))
            stack.callback(cancellation.set)
            yield Runner(executor, worker_count + 2, store, progress, cancellation)
