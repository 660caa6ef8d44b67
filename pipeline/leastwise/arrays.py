"""Array types, and the seeded hash behind every sample and split."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)


def hash_to_unit_interval(keys: Ints, seed: int) -> Floats:
    """Map 64-bit `keys` to [0, 1) with SplitMix64. The same key and `seed` give the same number on any platform."""
    mixed = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64((seed + 1) * 0xD1342543DE82EF95 % 2**64)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(multiplier)
    mixed ^= mixed >> np.uint64(31)
    return (mixed >> np.uint64(11)).view(np.int64) * 2.0**-53


def is_nested(inner: Ints, outer: Floats | Ints) -> bool:
    """Return whether each level of `inner`, coded from 0, lies within a single level of `outer`."""
    outer_by_inner = np.empty(inner.max(initial=0) + 1, outer.dtype)
    outer_by_inner[inner] = outer
    return bool((outer_by_inner[inner] == outer).all())
