"""Recognizes float32 numbers by their values, whatever type the source gave them, and restores their decimals."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from leastwise.arrays import Floats
from leastwise.data.sources.arrow import from_numpy, to_numpy

PROBE_SIZE = 64
MIN_LONG_DECIMALS = 8  # About one decimal of 8 digits in three is the shortest form of a float32 by chance.
POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # Higher powers are inexact.


@dataclass(frozen=True, slots=True)
class PrecisionEvidence:
    """Counts of the blocks whose numbers prove single precision, and of those that rule it out."""

    single_count: int = 0
    double_count: int = 0

    @property
    def is_single(self) -> bool:
        """Whether the numbers were stored as float32."""
        return bool(self.single_count and not self.double_count)


def count_precision(values: Floats) -> PrecisionEvidence:
    """Return the evidence of one block of `values`, not all integers.

    A float32 arrives either widened, as 0.20000000298023224, or printed in its shortest form, as 0.33333334. Short
    binary fractions such as 0.25 and short decimals such as 0.2 prove nothing.
    """
    probe = values[:PROBE_SIZE]
    if (_narrow(probe) == probe).all() and ((narrow := _narrow(values)) == values).all():
        uses_last_bits = (narrow.view(np.uint32) & 0xF > 0) & (values != np.rint(values))
        return PrecisionEvidence(single_count=int(uses_last_bits.any()))
    long_decimals = np.unique(probe[round_to_digits(probe, 7) != probe])
    if not len(long_decimals):
        return PrecisionEvidence()
    printed = to_numpy(from_numpy(_narrow(long_decimals)).cast(pa.string()).cast(pa.float64()))
    if (printed != long_decimals).any():
        return PrecisionEvidence(double_count=1)
    return PrecisionEvidence(single_count=int(len(long_decimals) >= MIN_LONG_DECIMALS))


def restore_decimals(values: Floats) -> Floats:
    """Replace each widened float32 in `values` by the decimal of up to 7 digits that rounds to it, if there is one."""
    restored, decimals = values, _count_decimals(values, 7)
    for dropped in (0, 1):  # The shorter decimal takes precedence.
        scale = POWERS_OF_TEN.take(decimals - dropped, mode="clip")
        rounded = np.rint(values * scale) / scale
        restored = np.where(_narrow(rounded) == values, rounded, restored)
    return restored


def round_to_digits(values: Floats, digits: int) -> Floats:
    """Round the decimals of `values` to `digits` significant digits. Values too small to round exactly are kept."""
    decimals = _count_decimals(values, digits)
    scale = POWERS_OF_TEN.take(decimals, mode="clip")
    return np.where(decimals < len(POWERS_OF_TEN), np.rint(values * scale) / scale, values)


def _count_decimals(values: Floats, digits: int) -> np.typing.NDArray[np.intp]:
    magnitudes = np.fmin(np.fmax(np.abs(values), 1e-300), 1e300)  # NaN becomes 1e-300.
    return np.asarray(digits - 1 - np.floor(np.log10(magnitudes)), np.intp)


def _narrow(values: Floats) -> np.typing.NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)
