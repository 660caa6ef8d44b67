"""Connects to a Dask cluster, whose workers run the same functions as the local threads."""

from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from importlib import metadata

lazy import distributed

from leastwise.errors import InputError, MachineError
from leastwise.version import __version__

CONNECT_TIMEOUT = 3  # seconds
WORKER_TIMEOUT = 30


@contextmanager
def connect_to_scheduler(address: str) -> Iterator[tuple[Executor, int]]:
    """Yield an executor for the scheduler at `address`, and its thread count. Dask retries a lost worker's tasks."""
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except ImportError:
        raise MachineError("--scheduler needs Dask. Install Leastwise with its dask extra: '.[dask]'.") from None
    except ValueError:
        raise InputError(f"{address!r} is not a scheduler's address. Write it as tcp://HOST:PORT.") from None
    except OSError:
        raise MachineError(f"Cannot reach the Dask scheduler at {address}. Check the address and the server.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT)
        except TimeoutError:
            raise MachineError(f"The Dask scheduler at {address} has no workers. Run `dask worker`.") from None
        for worker, version in client.run(metadata.version, "leastwise", on_error="return").items():
            if version != __version__:
                raise MachineError(f"The Dask worker at {worker} lacks Leastwise {__version__}. Install it there.")
        try:
            yield client.get_executor(pure=False), sum(client.nthreads().values())
        except (distributed.KilledWorker, CancelledError) as error:
            raise MachineError(f"The Dask cluster at {address} lost its scheduler or its workers: {error!r}") from None
