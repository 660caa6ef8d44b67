"""The cache key of a run: a hash of everything that can change a report. It imports no numerical library."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from leastwise.report.paths import TEMPLATES
from leastwise.results.software import compute_code_hash, get_versions
from leastwise.runs.archive.manifest import MANIFEST, hash_file
from leastwise.settings import Settings

FONT_DIRS = ("/usr/share/fonts", "/usr/local/share/fonts", "/Library/Fonts", "~/.fonts", "~/.local/share/fonts")


def hash_setup(settings: Settings, baseline: Path | None) -> str:
    """Return the SHA-256 of `settings`, the software, templates, logo, fonts and the pinned `baseline`."""
    fonts = map(os.path.expanduser, FONT_DIRS)  # Unlike Path.expanduser, it needs no home directory.
    font_names = sorted(name for root in fonts for _, _, names in os.walk(root) for name in names if name[0] != ".")
    software = [get_versions(), os.environ.get("SOURCE_DATE_EPOCH"), compute_code_hash(), _hash_templates(TEMPLATES)]
    templates = settings.templates and _hash_templates(settings.templates)
    files = [path and _try_hash_file(path) for path in (settings.logo, baseline and baseline / MANIFEST)]
    return hash_json([settings.to_record(), *software, templates, *files, font_names])


def hash_json(value: Any) -> str:
    """Return the SHA-256 of `value`, serialized as JSON."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _try_hash_file(path: Path) -> str | None:
    try:
        return hash_file(path) if path.is_file() else None
    except OSError:
        return None  # The code that reads the file reports the error.


def _hash_templates(directory: Path) -> list[tuple[str, str | None]]:
    """Return the path and hash of each file in `directory`, skipping hidden files and job archives."""
    hashes = []
    for parent, subdirs, names in os.walk(directory, followlinks=True):
        is_job = Path(parent, "latest", MANIFEST).exists()
        subdirs[:] = [] if is_job else [name for name in subdirs if not name.startswith((".", "__pycache__"))]
        paths = [Path(parent, name) for name in names if name[0] != "." and not is_job]
        hashes += [(path.relative_to(directory).as_posix(), _try_hash_file(path)) for path in paths]
    return sorted(hashes)
