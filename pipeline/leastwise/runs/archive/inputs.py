"""The paths and the age of a run's input files."""

import time
from contextlib import suppress
from pathlib import Path

from leastwise.data.sources.files import find_hashable_files
from leastwise.errors import InputError
from leastwise.settings import Settings

SECONDS_PER_DAY = 86_400


def list_input_files(settings: Settings) -> tuple[Path, ...]:
    """Return the paths of the source in `settings`, or none if it is not a file or cannot be found."""
    with suppress(InputError):
        return find_hashable_files(settings) or ()
    return ()


def get_input_age_days(settings: Settings, data_since: float | None = None) -> float:
    """Return the days since the newest input file was modified or, for other sources, since the time `data_since`."""
    modified = max((path.stat().st_mtime for path in list_input_files(settings)), default=data_since)
    return max(0, time.time() - modified) / SECONDS_PER_DAY if modified is not None else 0
