import pytest

from leastwise import InputError
from leastwise.engine import cores


@pytest.mark.parametrize(
    ("available", "budget", "threads", "processes"),
    [(1, "", 1, 1), (2, "", 2, 2), (32, "", 4, 2), (32, "2.5", 19, 6), (8, "64", 8, 8), (8, "0.2", 1, 1)],
)
def test_thread_and_process_counts_follow_cores_and_budget(monkeypatch, available, budget, threads, processes):
    monkeypatch.setattr(cores, "get_core_count", lambda: available)
    monkeypatch.setenv(cores.MEMORY_BUDGET_VARIABLE, budget)
    assert (cores.get_thread_count(), cores.get_process_count()) == (threads, processes)


def test_non_numeric_memory_budget_is_rejected(monkeypatch):
    monkeypatch.setenv(cores.MEMORY_BUDGET_VARIABLE, "4GB")
    with pytest.raises(InputError, match="LEASTWISE_MEMORY_GB is '4GB'"):
        cores.get_thread_count()
