"""A job's `latest` entry, in each form that copying the job can give it.

It is written as a symbolic link. A copy that follows links makes it a directory. Git with core.symlinks=false, and some
unzip programs, make it a file that contains the link's target. Other archivers leave an empty directory, or nothing.
"""

import re
import shutil
from pathlib import Path

from leastwise.results.runs import RUN_NAME
from leastwise.runs.archive.journal import Journal
from leastwise.runs.archive.manifest import MANIFEST
from leastwise.runs.archive.run_directory import LATEST


def read_link_target(latest: Path) -> str | None:
    """Return the run name in `latest`, if that is a symbolic link or a file that contains a link's target."""
    if latest.is_symlink():
        return latest.readlink().name
    match = re.fullmatch(rb"(%b)/?\s*" % RUN_NAME.encode(), latest.read_bytes()) if latest.is_file() else None
    return match[1].decode() if match else None


def is_dropped_link(latest: Path) -> bool:
    """Return whether `latest` is absent or an empty directory, as an archiver without symbolic links leaves it."""
    return not latest.is_symlink() and (not any(latest.iterdir()) if latest.is_dir() else not latest.exists())


def resolve_latest(path: Path) -> Path:
    """Return `path` with the run's name in place of a `latest` component that is neither a link nor a copy."""
    for latest in (path, *path.parents):
        if latest.name == LATEST and latest.parent.is_dir() and not latest.is_symlink():
            runs = Journal.from_directory(latest.parent).runs if is_dropped_link(latest) else ()
            if name := read_link_target(latest) or max(runs, default=None):
                return latest.with_name(name) / path.relative_to(latest)
    return path


def stage_latest(run: Path, name: str, staging: Path) -> None:
    """Create `latest` in `staging`: a link to `name`, or a copy of `run` on a file system without symbolic links."""
    try:
        (staging / LATEST).symlink_to(name, target_is_directory=True)
    except OSError:
        shutil.copytree(run, staging / LATEST)


def publish_latest(directory: Path, staging: Path) -> None:
    """Move `latest` from `staging` to the job `directory`. Only the replacement of a link by a link is atomic."""
    latest, staged = directory / LATEST, staging / LATEST
    is_replaceable = not latest.is_dir() or (latest / MANIFEST).exists() or is_dropped_link(latest)
    if latest.exists(follow_symlinks=False) and is_replaceable and not (latest.is_symlink() and staged.is_symlink()):
        latest.rename(staging / "replaced")
    staged.replace(latest)
