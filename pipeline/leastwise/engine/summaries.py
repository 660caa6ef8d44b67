"""The merge operation on summaries, and the general-purpose summaries."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, cast

import numpy as np
from numpy.typing import NDArray

from leastwise.arrays import Floats


def merge[S](earlier: S, later: S) -> S:
    """Combine the summaries of two adjacent row ranges, `earlier` and `later`.

    None is the identity. An object's own `merge` method takes precedence. Otherwise dataclasses merge by field, dicts
    by key, frozensets by union, and other types with `+`: numbers and arrays sum, and tuples concatenate in row order.
    """
    if earlier is None or later is None:
        return later if earlier is None else earlier
    summary_type: type = type(earlier)
    return cast(S, _get_merge_function(summary_type)(earlier, later))


@functools.cache
def _get_merge_function(summary_type: Any) -> Callable[[Any, Any], Any]:
    if hasattr(summary_type, "merge"):
        return lambda a, b: a.merge(b)
    if dataclasses.is_dataclass(summary_type):
        names = [field.name for field in dataclasses.fields(summary_type)]
        return lambda a, b: type(a)(*[merge(getattr(a, name), getattr(b, name)) for name in names])
    if issubclass(summary_type, dict):
        return lambda a, b: a | {key: merge(a.get(key), value) for key, value in b.items()}
    return operator.or_ if issubclass(summary_type, frozenset) else operator.add


def merge_all[S](summaries: Iterable[S]) -> S:
    """Merge non-empty `summaries` from left to right."""
    return functools.reduce(merge, summaries)


@dataclass(frozen=True)
class Moments:
    """Count, mean, population SD and range, safe from overflow at any scale."""

    count: int = 0
    mean: float = np.nan
    sd: float = np.nan
    low: float = np.nan
    high: float = np.nan

    @classmethod
    def from_values(cls, values: Floats, frequencies: Floats | None = None) -> Self:
        """Return the moments of `values`, each repeated by any `frequencies`.

        Extreme magnitudes are rescaled first, so that the squares stay finite.
        """
        if not len(values):
            return cls()
        low, high = float(values.min()), float(values.max())
        count = len(values) if frequencies is None else round(frequencies.sum())
        if low == high:
            return cls(count, low, 0.0, low, high)
        magnitude = max(-low, high)
        scale = 1.0 if 1e-100 < magnitude < 1e100 else magnitude
        scaled = values if scale == 1 else values / scale
        mean = float(np.average(scaled, weights=frequencies))
        centered = scaled - mean
        sd = (
            float(np.sqrt(np.dot(centered, centered if frequencies is None else centered * frequencies) / count))
            * scale
        )
        return cls(count, mean * scale, sd, low, high)

    def merge(self, other: Self) -> Moments:
        """Pool with `other`: sd² = a sd₁² + b sd₂² + ab δ², for row fractions a and b and the difference δ of means."""
        if not (self.count and other.count):
            return self if self.count else other
        count = self.count + other.count
        a, b, delta = self.count / count, other.count / count, other.mean - self.mean
        sd = np.hypot(np.hypot(self.sd * a**0.5, other.sd * b**0.5), delta * (a * b) ** 0.5)
        return Moments(count, self.mean + delta * b, float(sd), min(self.low, other.low), max(self.high, other.high))


@dataclass(frozen=True)
class Totals:
    """Sums by key. Partial sums are consolidated only when their size has doubled, so merging many stays linear."""

    partials: tuple[tuple[NDArray[Any], NDArray[Any]], ...]

    @classmethod
    def count_keys(cls, keys: NDArray[Any]) -> Self:
        """Return the number of occurrences of each of `keys`."""
        return cls((np.unique(keys, return_counts=True),))

    @classmethod
    def from_values(cls, keys: NDArray[Any], values: NDArray[Any]) -> Self:
        """Return the sums of the rows of `values` by `keys`."""
        return cls((_sum_by_key(keys, [values]),))

    def merge(self, other: Self) -> Totals:
        """Return the sums over the rows of this summary and `other`."""
        joined = Totals(self.partials + other.partials)
        first_size, *other_sizes = (values.size for _, values in joined.partials)
        return Totals((joined.consolidate(),)) if sum(other_sizes) > max(first_size, 50_000) else joined

    def consolidate(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the sorted keys and their sums."""
        if len(self.partials) == 1:
            return self.partials[0]
        keys, values = zip(*self.partials, strict=True)
        return _sum_by_key(np.concatenate(keys), values, "stable")  # The stable sort merges presorted runs.


def _sum_by_key(
    keys: NDArray[Any], values: Sequence[NDArray[Any]], sort_kind: Literal["stable"] | None = None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Sum the rows that share a key. `values` are concatenated one column at a time, to limit memory."""
    order = np.argsort(keys, kind=sort_kind)
    keys, is_new = keys[order], np.ones(len(keys), np.bool_)
    is_new[1:] = keys[1:] != keys[:-1]
    keys = keys[is_new]
    group = np.empty_like(order)
    group[order] = np.cumsum(is_new, dtype=np.int32) - 1
    del order
    sums = np.empty((len(keys), *values[0].shape[1:]), values[0].dtype, order="F")
    for total, *parts in zip(*(np.atleast_2d(array.T) for array in (sums, *values)), strict=True):
        total[:] = np.bincount(group, np.concatenate(parts), len(sums))
    return keys, sums
