"""Worker processes, for work that holds the GIL: the layout of the PDF, and the reports of groups and targets.

A report uses at most one worker, since it takes some hundreds of megabytes. A worker runs any picklable function, keeps
its imports between calls, and never outlives its parent. Results do not depend on whether one is used.

Workers are driven over their standard streams, because the standard executors break these guarantees. Each was tried
with one worker, from a script without a `__main__` guard (Python 3.15, joblib 1.6):

- `concurrent.futures.ProcessPoolExecutor` runs the script again in the worker, and raises `BrokenProcessPool`. Its
  `fork` start method avoids that, but is unsafe in a process with threads.
- loky's worker keeps running after its parent is killed. When it is ended, the resource tracker prints a warning about
  leaked semaphores. loky also starts two tracker processes, so its children take 1.3 processor seconds and 105 MB to
  start, against 0.05 s and 17 MB here.

Neither can pass an argument to a running call, which `Argument.DEFERRED` does to overlap layout with drawing.
"""

import _thread
import atexit
import gc
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

from leastwise.engine.cores import get_core_count
from leastwise.engine.gc_threshold import ALLOCATIONS_PER_COLLECTION

BOOTSTRAP_CODE = "import sys; sys.path[:] = sys.argv[1:]; from leastwise.engine.worker import main; main()"
GRACE_SECONDS = 2  # for an interrupted call to remove its temporary files


class Argument(Enum):
    """A placeholder among the arguments of a call. The worker replaces it with a function that waits for its value."""

    DEFERRED = "deferred"


class WorkerDiedError(Exception):
    """The worker process ended without a response."""


class Worker:
    """A handle on a worker process. A call is two requests, the function and its deferred value, and one response."""

    def __init__(self) -> None:
        command, pipe = [sys.executable, "-c", BOOTSTRAP_CODE, *filter(None, sys.path)], subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
        assert self.process.stdin and self.process.stdout
        self._requests, self._responses = self.process.stdin, self.process.stdout

    def submit(self, function: Callable[..., Any], *arguments: Any, needs_response: bool = True) -> None:
        """Start `function(*arguments)` in the worker, with this process's working directory and environment."""
        self._send((Path.cwd(), dict(os.environ), function, arguments, needs_response))

    def get_result(self, deferred: Any = None, meanwhile: Callable[[], object] = lambda: None) -> Any:
        """Send the `deferred` value, call `meanwhile`, then return the call's result or raise its exception."""
        self._send(deferred)
        meanwhile()
        try:
            result, error = pickle.load(self._responses)
        except EOFError, ValueError, pickle.UnpicklingError:
            raise WorkerDiedError from None
        if error:
            raise error
        return result

    def stop(self, timeout: float = GRACE_SECONDS) -> None:
        """Interrupt the worker, and kill it if it has not exited after `timeout` seconds."""
        with suppress(OSError):
            self._requests.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout)
        self.process.kill()
        self.process.wait()
        self._responses.close()

    def _send(self, message: object) -> None:
        payload = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        with suppress(OSError, ValueError):  # A dead worker is detected when its response is read.
            pickle.dump(payload, self._requests)
            self._requests.flush()


_idle_workers: dict[int, Worker] = {}  # by the owner's process ID, since a fork inherits this
_worker_contexts = ExitStack()  # in a worker: closed when it exits
_worker_slot = threading.Lock()  # held while the report's worker exists


def start_worker(*initializers: Callable[[], object]) -> None:
    """Start the worker if there is a second core, and have it call `initializers` asynchronously."""
    if get_core_count() > 1 and _worker_slot.acquire(blocking=False):
        with suppress(OSError):
            worker = Worker()
            for initializer in initializers:
                worker.submit(initializer, needs_response=False)
            _idle_workers[os.getpid()] = worker


@atexit.register
def stop_worker() -> None:
    """Kill the idle worker, if there is one."""
    if worker := _idle_workers.pop(os.getpid(), None):
        worker.stop(timeout=0)
        _worker_slot.release()


@contextmanager
def delegate_call[R](function: Callable[..., R], *arguments: Any) -> Iterator[Callable[..., R]]:
    """Start `function(*arguments)` in the worker, and yield a function that waits for the result.

    That function takes the value for `Argument.DEFERRED`, and a callback `meanwhile` to run before it blocks. If the
    worker is busy, dead or not started, it makes the call in this process.
    """
    worker, is_idle = _idle_workers.pop(os.getpid(), None), False

    def get_result(deferred: Any = None, meanwhile: Callable[[], object] = lambda: None) -> R:
        nonlocal is_idle
        if worker:
            with suppress(WorkerDiedError):
                response: R = worker.get_result(deferred, meanwhile)
                is_idle = True
                return response
        return _call_function(function, arguments, lambda: deferred)

    try:
        if worker:
            worker.submit(function, *arguments)
        yield get_result
    finally:
        if worker and is_idle:
            _idle_workers[os.getpid()] = worker
        elif worker:
            worker.stop()
            _worker_slot.release()


def map_in_processes[T, R](
    function: Callable[[T], R],
    tasks: Sequence[T],
    on_death: Callable[[T], R],
    process_count: int,
    context: Callable[[], AbstractContextManager[object]] = ExitStack,
) -> list[R]:
    """Return `function(task)` for `tasks`, in any order, using `process_count` processes that include this one.

    A worker that dies loses only its current task, whose result is `on_death(task)`. Each worker enters `context()`
    once, for all its tasks.
    """

    def create_worker() -> Worker:
        worker = Worker()
        worker.submit(_enter_context, context, needs_response=False)
        return worker

    stop_worker()
    pending, workers = deque(tasks), [create_worker() for _ in range(process_count - 1)]

    def take_tasks() -> Iterator[T]:
        with suppress(IndexError):
            while True:
                yield pending.popleft()

    def run_in_worker(index: int, task: T) -> R:
        try:
            workers[index].submit(function, task)
            result: R = workers[index].get_result()
        except WorkerDiedError:
            workers[index].stop()
            workers[index] = create_worker() if pending else workers[index]
            return on_death(task)
        return result

    def drain_tasks(index: int) -> list[R]:
        return [run_in_worker(index, task) for task in take_tasks()]

    with ThreadPoolExecutor(len(workers)) as threads:
        futures = [threads.submit(drain_tasks, index) for index in range(len(workers))]
        for future in futures:
            future.add_done_callback(lambda _: pending.clear())
        try:
            return [*map(function, take_tasks()), *(result for future in futures for result in future.result())]
        finally:
            pending.clear()
            for index, future in enumerate(futures):
                while wait([future], 0).not_done:  # The thread may be just replacing its worker.
                    workers[index].stop()
                workers[index].stop()


def _enter_context(context: Callable[[], AbstractContextManager[object]]) -> None:
    _worker_contexts.enter_context(context())


def main() -> None:
    """Run the worker's request loop. The end of standard input interrupts it, as Ctrl-C would."""
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Library output must not corrupt the responses.
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    try:
        threading.Thread(target=_read_requests, args=[requests], daemon=True).start()
        with _worker_contexts:
            while True:
                responses.write(_handle_request(requests))
                responses.flush()
    finally:
        os._exit(0)


def _read_requests(requests: queue.SimpleQueue[bytes]) -> None:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    _thread.interrupt_main()
    requests.put(b"")  # wakes a worker that is waiting
    time.sleep(GRACE_SECONDS)
    os._exit(1)


def _handle_request(requests: queue.SimpleQueue[bytes]) -> bytes:
    directory, environment, function, arguments, needs_response = pickle.loads(requests.get())
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    deferred = cache(lambda: pickle.loads(requests.get()))
    try:
        response: tuple[Any, Exception | None] = _call_function(function, arguments, deferred), None
    except Exception as error:
        error.add_note(f"In the worker process:\n{traceback.format_exc()}")
        response = None, error
    if not needs_response:
        return b""
    deferred()  # consumes the value, if the function did not
    return pickle.dumps(response, pickle.HIGHEST_PROTOCOL)


def _call_function[R](function: Callable[..., R], arguments: Sequence[Any], deferred: Callable[[], Any]) -> R:
    return function(*(deferred if argument is Argument.DEFERRED else argument for argument in arguments))
