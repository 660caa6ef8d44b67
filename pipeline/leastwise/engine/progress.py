"""Progress bars for long steps."""

import sys
import threading
from collections.abc import Iterable, Iterator

lazy from tqdm import tqdm

_lock = threading.RLock()


def track_progress[T](items: Iterable[T], label: str, total: int | None = None, *, enabled: bool) -> Iterator[T]:
    """Iterate over `items`, with a progress bar named `label` if `enabled` and standard error is a terminal."""
    if enabled and sys.stderr.isatty():
        tqdm.set_lock(_lock)  # The default, a multiprocessing lock, would start a resource tracker process.
        items = tqdm(items, desc=label, total=total, unit="part", delay=0.5, leave=False)
    return iter(items)
