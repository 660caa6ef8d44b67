"""Thread and process counts: one per core, limited by the memory budget."""

import os

from leastwise.errors import InputError

MEMORY_BUDGET_VARIABLE = "LEASTWISE_MEMORY_GB"
# Memory for the libraries and the store, for each thread's block and scratch arrays, and for a whole process.
BASE_GB, THREAD_GB, PROCESS_GB = 0.6, 0.1, 0.4


def get_core_count() -> int:
    """Return the number of cores that this process may run on."""
    return os.process_cpu_count() or 1


def get_thread_count() -> int:
    """Return the number of threads that the cores and the memory budget allow, at least 1."""
    return max(1, min(get_core_count(), round((_read_budget_gb() - BASE_GB) / THREAD_GB)))


def get_process_count() -> int:
    """Return the number of processes that the cores and the memory budget allow, at least 1."""
    return max(1, min(get_core_count(), int(_read_budget_gb() / PROCESS_GB)))


def _read_budget_gb() -> float:
    text = os.environ.get(MEMORY_BUDGET_VARIABLE) or "1"
    if not text.replace(".", "", 1).isdecimal():
        raise InputError(f"{MEMORY_BUDGET_VARIABLE} is {text!r}. Set it to a number of gigabytes, such as 4.")
    return float(text)
