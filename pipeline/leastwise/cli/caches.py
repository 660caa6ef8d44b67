"""Gives Fontconfig and Matplotlib writable cache directories. Without one, each prints warnings to standard error."""

import atexit
import os
from contextlib import suppress
from pathlib import Path
lazy import tempfile


def configure_cache_directories() -> None:
    """Export writable cache directories, which worker processes inherit. A temporary one replaces an unwritable one."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    matplotlib_cache = Path(os.environ.get("MPLCONFIGDIR") or user_cache / "matplotlib")
    with suppress(OSError):  # A command that requires temporary files reports the error itself.
        if not _make_writable_directory(user_cache / "fontconfig"):
            os.environ["XDG_CACHE_HOME"] = _create_temporary_directory()
        is_writable = _make_writable_directory(matplotlib_cache)
        os.environ["MPLCONFIGDIR"] = str(matplotlib_cache) if is_writable else _create_temporary_directory()


def _make_writable_directory(directory: Path) -> bool:
    """Create `directory`, and return whether it is writable. Without a home directory, "~" is left unexpanded."""
    if directory.is_relative_to("~"):
        return False
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
    return directory.is_dir() and os.access(directory, os.W_OK)


def _create_temporary_directory() -> str:
    directory = tempfile.TemporaryDirectory(prefix="leastwise-cache-", ignore_cleanup_errors=True)
    atexit.register(directory.cleanup)
    return directory.name
