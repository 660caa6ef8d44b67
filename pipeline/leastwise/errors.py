"""The errors that users see. Each message names the cause and the fix."""

import difflib
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

NOT_PASSED_EXIT_CODE = 3  # the exit code for a failed gate, or a run that is not verified


class LeastwiseError(Exception):
    """The base of every expected failure."""

    exit_code = 1


class MachineError(LeastwiseError):
    """The machine lacks something: a library, disk space or a server."""


class InputError(LeastwiseError, ValueError):
    """The data or the settings are bad."""

    exit_code = 2


@contextmanager
def explain_temp_file_errors() -> Iterator[None]:
    """Convert an `OSError` from writing temporary files into a `MachineError`."""
    try:
        yield
    except OSError as error:
        raise MachineError(
            f"Cannot write temporary data in {tempfile.gettempdir()}: {error.strerror or error}. "
            "Free some space, or set TMPDIR to a larger disk."
        ) from None


def suggest_name(word: str, candidates: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `candidates` to `word`, or else lists up to 12 of them."""
    by_casefold = {name.casefold(): name for name in candidates}
    if matches := difflib.get_close_matches(word.casefold(), by_casefold, n=1):
        return f"Did you mean {by_casefold[matches[0]]!r}?"
    names = list(by_casefold.values())
    return f"Choose from: {', '.join(map(repr, names[:12]))}{', …' if len(names) > 12 else '.'}"
