"""Directory names that are unique and cannot escape their parent, on any file system."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from leastwise.runs.archive.workspace import guard_writes

PLAIN = re.compile(r"\w([\w .-]{0,58}\w)?")
RESERVED = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?|.*\.(json|html|pdf|csv|bin|tex|xlsx)")


def sanitize_name(name: str, *, is_unique: bool = True) -> str:
    """Return `name` if it is a portable directory name and `is_unique`, or else its words with a hash suffix."""
    return name if is_unique and PLAIN.fullmatch(name) and not RESERVED.fullmatch(name) else _add_hash_suffix(name)


def name_group_dirs(labels: Collection[str]) -> dict[str, str]:
    """Return a unique directory name for each of `labels`. Labels equal after case folding get a hash suffix."""
    counts = Counter(map(_fold_name, labels))
    return {label: sanitize_name(label, is_unique=counts[_fold_name(label)] == 1) for label in labels}


def find_group_dir(run: Path, label: str) -> Path | None:
    """Return the directory of the group or target `label` in `run`, or None."""
    names = {path.name for path in run.iterdir()}
    return next((run / name for name in (_add_hash_suffix(label), label) if name in names), None)


def get_job_dir(archive: Path, name: str) -> Path:
    """Return the directory of the job `name` in `archive`, with a hash suffix if another differs only in case."""
    with guard_writes(archive):
        existing = {path.name for path in archive.iterdir()} if archive.is_dir() else set()
    is_free = name in existing or _fold_name(name) not in map(_fold_name, existing)
    return archive / sanitize_name(name, is_unique=is_free and _add_hash_suffix(name) not in existing)


def _fold_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _add_hash_suffix(name: str) -> str:
    """Return the words of `name`, a tilde and a hash. PLAIN excludes the tilde, so this collides with no plain name."""
    words = "-".join(re.findall(r"\w+", name))[:40] or "_"
    return f"{words}~{hashlib.sha256(name.encode(errors='backslashreplace')).hexdigest()[:10]}"
