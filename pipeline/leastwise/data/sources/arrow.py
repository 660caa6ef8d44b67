"""Converts data to and from Arrow. These functions avoid pyarrow's own converters, which import pandas."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import accumulate
from typing import Any
from zoneinfo import ZoneInfoNotFoundError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from leastwise.arrays import Ints, Mask
from leastwise.errors import InputError

TICKS_PER_DAY = frozendict(s=86_400, ms=86_400 * 10**3, us=86_400 * 10**6, ns=86_400 * 10**9)
DTYPES = frozendict({pa.float64(): np.float64, pa.int64(): np.int64, pa.int32(): np.int32, pa.uint8(): np.uint8})


def to_numpy(array: pa.Array, null: float = 0) -> NDArray[Any]:
    """Return a view of a numeric or boolean `array`, or a copy with its nulls replaced by `null` if it has any."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8())).view(np.bool_)
    values: NDArray[Any] = np.frombuffer(array.buffers()[1] or b"", DTYPES[array.type], array.offset + len(array))
    values = values[array.offset :]
    return np.where(to_numpy(array.is_valid()), values, null) if array.null_count else values


def from_numpy(values: NDArray[Any], valid: Mask | None = None) -> pa.Array:
    """Wrap `values` as an Arrow array, with nulls where `valid` is false."""
    validity = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    data = np.packbits(values, bitorder="little") if values.dtype == np.bool_ else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, pa.py_buffer(data)])


def get_string_buffers(text: pa.StringArray) -> tuple[Ints, NDArray[np.uint8]]:
    """Return the offsets of the cells of `text`, from 0, and their concatenated UTF-8 bytes."""
    _, ends, data = text.buffers()
    offsets = np.frombuffer(ends, np.int32, len(text) + 1, 4 * text.offset)
    return offsets - offsets[0], np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]


def from_bytes(offsets: Ints, data: bytes | NDArray[np.uint8]) -> pa.StringArray:
    """Build a string array from the `offsets` and UTF-8 `data` that `get_string_buffers` returns."""
    ends = pa.py_buffer(offsets.astype(np.int32, copy=False))
    return pa.StringArray.from_buffers(len(offsets) - 1, ends, pa.py_buffer(data))


def from_strings(values: Iterable[str]) -> pa.StringArray:
    """Build a string array from `values`. Lone surrogates become `?`."""
    encoded = [value.encode(errors="replace") for value in values]
    return from_bytes(np.array([0, *accumulate(map(len, encoded))]), b"".join(encoded))


def take_rows(array: pa.Array, rows: Ints) -> pa.Array:
    """Return the elements of `array` at the indices `rows`. A negative index gives null."""
    return array.take(from_numpy(rows, rows >= 0))


def combine_chunks(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return `column` as one contiguous array, without copying if it has a single chunk."""
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def normalize_type(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Cast `column` to float64, int64, bool, date32, timestamp or string. Durations become days."""
    array, dtype, types = combine_chunks(column), column.type, pa.types
    if dtype in (pa.float64(), pa.string(), pa.bool_(), pa.date32()) or types.is_timestamp(dtype):
        return array
    if types.is_dictionary(dtype):
        return normalize_type(array.dictionary).take(array.indices)
    if types.is_integer(dtype):
        fits = dtype != pa.uint64() or (pc.max(array).as_py() or 0) < 2**63
        return array.cast(pa.int64() if fits else pa.string())
    if types.is_floating(dtype):
        return array.cast(pa.float64())
    if types.is_decimal(dtype):
        return _convert_decimals(array)
    if types.is_date(dtype):
        return array.cast(pa.date32(), safe=False)
    if types.is_duration(dtype):
        return from_numpy(to_days(array))
    try:
        return array.cast(pa.string())
    except pa.ArrowException:  # Lists, bytes and the like
        return pa.array([None if value is None else str(value) for value in array.to_pylist()], pa.string())


def _convert_decimals(array: pa.Array) -> pa.Array:
    """Cast decimals to floats through text, which rounds correctly. Integers from 2**53 up stay exact, as strings."""
    numbers = array.cast(pa.string()).cast(pa.float64())
    if np.abs(to_numpy(numbers)).max(initial=0) >= 2**53:
        with suppress(pa.ArrowInvalid):
            return array.cast(pa.decimal256(76, 0)).cast(pa.string())
    return numbers


def to_days(array: pa.Array) -> NDArray[np.float64]:
    """Return the durations in `array` in days, or its dates and times in days since 1970-01-01. Null becomes NaN."""
    times = array.cast(pa.timestamp("s")) if pa.types.is_date(array.type) else array
    days, ticks = np.divmod(to_numpy(times.cast(pa.int64())), TICKS_PER_DAY[times.type.unit])
    return np.asarray(np.where(to_numpy(array.is_valid()), days + ticks / TICKS_PER_DAY[times.type.unit], np.nan))


def to_local_times(array: pa.Array) -> pa.Array:
    """Return the wall-clock times of `array` in its own time zone, or `array` if it has none."""
    if (zone := getattr(array.type, "tz", None)) in (None, "UTC"):
        return array
    try:  # Arrow's own kernel applies no daylight saving time after 2037.
        return pa.array(array.to_pandas().dt.tz_localize(None), from_pandas=True)
    except pa.ArrowException, ZoneInfoNotFoundError:
        raise InputError(f"The time zone {zone!r} is not in the IANA database. Update the tzdata package.") from None


def from_python(values: Sequence[Any]) -> pa.Array:
    """Build a column from Python `values`. Mixed types become text that parses back to the same values."""
    types = set(map(type, values)) - {type(None)}
    if types <= {int, float} or (len(types) == 1 and types <= {str, bool, date}):
        with suppress(pa.ArrowException, OverflowError, UnicodeError):  # Such as integers too long for a float
            return normalize_type(pa.array(values, from_pandas=True))
    if types == {datetime} and not any(value and value.tzinfo for value in values):
        return _format_naive_times(pa.array(values, pa.timestamp("us")))
    return from_strings(map(format_value, values))


def _format_naive_times(times: pa.Array) -> pa.StringArray:
    """Return the text that `format_value` gives for each of `times`, which have no zone."""
    text = pc.replace_substring(times.cast(pa.string()), " 00:00:00.000000", "")
    return pc.replace_substring(text, ".000000", "").fill_null("")


def format_value(value: object) -> str:
    """Format `value` as text that parses unambiguously. None and NaN become the empty string."""
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, timedelta):
        value = value / timedelta(days=1)
    if isinstance(value, Decimal) and value.is_finite() and value == int(value):
        return str(int(value))
    if isinstance(value, (float, Decimal, np.floating)):
        number = float(value)
        return "" if math.isnan(number) else pad_decimals(repr(number).removesuffix(".0"))
    return "" if value is None else str(value)


def pad_decimals(number: str) -> str:
    """Append 0 to a `number` with three decimals: the point in 1.234 could separate thousands, but not in 1.2340."""
    return f"{number}0" if number[-4:-3] == "." else number


def get_expanded_size(column: pa.Array) -> int:
    """Return the size of `column` in bytes after `normalize_type` has expanded its dictionary or string views."""
    if pa.types.is_dictionary(column.type) and (texts := normalize_type(column.dictionary)).type == pa.string():
        return int(pc.sum(pc.binary_length(texts).take(column.indices)).as_py() or 0) + 4 * len(column)
    if column.type == pa.string_view() and len(column):  # Each view of 16 bytes starts with its text's length.
        views = np.frombuffer(column.buffers()[1], np.int32, 4 * len(column), 16 * column.offset)
        return int(views[::4].sum(dtype=np.int64)) + 4 * len(column)
    return int(column.nbytes)


def hash_table(names: Sequence[str], blocks: Iterable[Sequence[pa.Array]]) -> str:
    """Return the SHA-256 of a table's `names` and the values in its `blocks`, independent of the memory layout."""
    columns = [(hashlib.sha256(name.encode(errors="replace")), hashlib.sha256()) for name in names]
    for block in blocks:
        for (values, lengths), array in zip(columns, block, strict=True):
            if array.type == pa.float64():
                values.update(to_numpy(array, np.nan).data)
            else:
                offsets, data = get_string_buffers(array.cast(pa.string()))
                values.update(data.data)
                lengths.update(np.diff(offsets).data)
    return hashlib.sha256(b"".join(part.digest() for column in columns for part in column)).hexdigest()


def apply_validity(array: pa.Array, valid: Mask) -> pa.Array:
    """Return `array` with nulls where the mask `valid` is false, without copying its values."""
    validity = np.packbits(np.concatenate([np.zeros(array.offset, np.bool_), valid]), bitorder="little")
    buffers = [pa.py_buffer(validity), *array.buffers()[1:]]
    return pa.Array.from_buffers(array.type, len(array), buffers, offset=array.offset)


def mask_rows(array: pa.Array, rows: Ints) -> pa.Array:
    """Return `array` with nulls at the indices `rows`."""
    if not len(rows):
        return array
    valid = to_numpy(array.is_valid()).copy()
    valid[rows] = False
    return apply_validity(array, valid)
