"""Finds the values in which two `results.json` differ by more than rounding error."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

RELATIVE_TOLERANCE = 1e-8
# The absolute tolerance, as a fraction of the value's scale, for values near zero.
SCALE_TOLERANCE = 1e-11
DIMENSIONLESS = ("t_value", "standardized", "r_squared", "adj_r_squared", "size", "effect_size", "studentized", "shift")
# Solver timings and rounding-error measures depend on the machine.
SOLVER_KEYS = ("seconds", "digits", "predicted_digits", "gradient_norm", "std_errors_off")
IGNORED_KEYS = (*SOLVER_KEYS, "schema_version", "provenance", "settings")
ITERATION_KEYS = ("iterations", "passes")  # In conjugate gradients, these depend on rounding error.
ABSENT = object()

type KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Difference:
    """A stored and a recomputed value that differ at `path`. A missing one is ABSENT."""

    path: KeyPath
    stored: Any
    recomputed: Any
    scale: float = 0

    @property
    def is_solver_error(self) -> bool:
        """Whether two fixed effects differ by at most RELATIVE_TOLERANCE of the largest, as two solvers' do."""
        is_effect = self.path[:2] == ("model", "fixed_effects") and type(self.stored) is type(self.recomputed) is float
        return is_effect and abs(self.stored - self.recomputed) <= RELATIVE_TOLERANCE * self.scale

    def matches_path(self, patterns: Iterable[str]) -> bool:
        """Return whether the path is a prefix or extension of one of `patterns`, such as ``ols.*.ci_low|ci_high``."""
        aligned = (zip(pattern.split("."), self.path, strict=False) for pattern in patterns)
        return any(all(part == "*" or key in part.split("|") for part, key in pairs) for pairs in aligned)

    def __str__(self) -> str:
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.path).removeprefix(".")
        return f"{path} is {_format_value(self.stored)} in the run, and {_format_value(self.recomputed)} from the data"


def find_differences(stored: Any, recomputed: Any, path: KeyPath = (), scale: float = 0) -> Iterator[Difference]:
    """Yield the differences between the JSON values `stored` and `recomputed`, which lie at `path`.

    Numbers a and b agree if |a - b| ≤ RELATIVE_TOLERANCE · |b| + SCALE_TOLERANCE · `scale`.
    """
    if stored == recomputed:  # A fast path, which matters with many fixed effects.
        return
    is_float = isinstance(stored, float) and isinstance(recomputed, float)
    if isinstance(stored, dict) and isinstance(recomputed, dict):
        # At any other path, a key of the same name is a user's column.
        skipped: tuple[str, ...] = IGNORED_KEYS if path[:1] in ((), ("solvers",)) and len(path) <= 2 else ()
        skipped += ITERATION_KEYS if recomputed.get("name") == "conjugate_gradient" and skipped else ()
        largest = _get_max_abs(recomputed.values()) if path[:2] == ("model", "fixed_effects") else 0
        for key in stored | recomputed:
            if key not in skipped:
                pair = stored.get(key, ABSENT), recomputed.get(key, ABSENT)
                yield from find_differences(*pair, (*path, key), largest or _get_scale(key, recomputed))
    elif isinstance(stored, list) and isinstance(recomputed, list) and len(stored) == len(recomputed):
        largest = _get_max_abs(recomputed)
        for index, pair in enumerate(zip(stored, recomputed, strict=True)):
            yield from find_differences(*pair, (*path, index), largest)
    elif not (is_float and abs(stored - recomputed) <= RELATIVE_TOLERANCE * abs(recomputed) + SCALE_TOLERANCE * scale):
        yield Difference(path, stored, recomputed, scale)


def _get_max_abs(values: Iterable[Any]) -> float:
    return max((abs(value) for value in values if isinstance(value, float)), default=0)


def _get_scale(key: str, record: dict[str, Any]) -> float:
    scale_key = {"estimate": "std_error", "mean": "sd", "bias": "rmse"}.get(key)
    scale = record.get(scale_key) if scale_key else key in DIMENSIONLESS
    return abs(scale) if isinstance(scale, int | float) else 0


def _format_value(value: Any) -> str:
    if isinstance(value, list | dict):
        return f"{len(value):,} entries"
    return "(nothing)" if value is ABSENT else repr(value)
