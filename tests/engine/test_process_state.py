import gc
import subprocess
import sys

from leastwise.engine.gc_threshold import defer_garbage_collection
from tables import DATA_DIRECTORY

SCRIPT = """
import gc, sys, warnings
from concurrent.futures import ThreadPoolExecutor
import threadpoolctl
from leastwise import analyze

def get_state():
    limits = {library["filepath"]: library["num_threads"] for library in threadpoolctl.threadpool_info()}
    return sys.stdout, list(warnings.filters), limits

def write_report(seed):
    analyze(sys.argv[1], target="score", seed=seed).write(f"{sys.argv[2]}/{seed}")

threadpoolctl.threadpool_limits(2)
gc.set_threshold(123)
stdout, filters, limits = get_state()
with ThreadPoolExecutor(3) as threads:
    list(threads.map(write_report, range(3)))
assert gc.get_threshold()[0] == 123
assert get_state()[0] is stdout
assert get_state()[1] == filters
assert limits.items() <= get_state()[2].items()
"""


def test_concurrent_reports_restore_process_state(tmp_path):
    command = [sys.executable, "-c", SCRIPT, DATA_DIRECTORY / "study_hours.csv", tmp_path]
    completed = subprocess.run(command, capture_output=True, text=True)
    assert (completed.returncode, completed.stderr) == (0, "")
    assert len(list(tmp_path.glob("*/report.pdf"))) == 3


def test_gc_threshold_restored_when_contexts_exit_out_of_order():
    original, first, second = gc.get_threshold(), defer_garbage_collection(), defer_garbage_collection()
    gc.set_threshold(123)
    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None), second.__exit__(None, None, None)
    actual = gc.get_threshold()[0]
    gc.set_threshold(*original)
    assert actual == 123
