"""The versions of Leastwise and of its libraries, which it does not import."""

import hashlib
import platform
from functools import cache
from importlib import metadata
from pathlib import Path

from leastwise.version import __version__

LIBRARIES = (
    "numpy", "scipy", "pandas", "pyarrow", "statsmodels", "scikit-learn",
    "formulaic", "matplotlib", "jinja2", "weasyprint",
)  # fmt: skip


@cache
def get_versions() -> dict[str, str]:
    """Return the version of Leastwise, of Python and of each of `LIBRARIES`."""
    runtime = {"leastwise": __version__, "python": platform.python_version()}
    return runtime | {library: metadata.version(library) for library in LIBRARIES}


@cache
def compute_code_hash() -> str:
    """Return the SHA-256 of the package's Python source, which tells two builds of one version apart."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix)
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
