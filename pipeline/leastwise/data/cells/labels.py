"""Converts cells to dictionary-encoded labels, and renames and counts them."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leastwise.arrays import Floats, Ints
from leastwise.data.cells.patterns import transform_matches
from leastwise.data.rows import LabelColumn
from leastwise.data.sources.arrow import apply_validity, from_numpy, from_strings, take_rows, to_numpy
from leastwise.data.sources.names import normalize_text

UNNORMALIZED = (  # Redundant or non-ASCII spaces, invisible characters, and combining marks
    r"^ | $|  |[\x00-\x1f\x7f-\xa0\xad\x{300}-\x{36f}\x{1100}-\x{11ff}\x{2000}-\x{200f}\x{2028}-\x{202f}"
    r"\x{205f}\x{2060}\x{3000}\x{3099}\x{309a}\x{feff}]"
)
MAX_EXACT_INTEGER = 2**53


def encode_labels(text: pa.StringArray) -> LabelColumn:
    """Dictionary-encode `text`. Null cells get the code -1."""
    return from_dictionary(text.dictionary_encode())


def from_dictionary(encoded: pa.DictionaryArray) -> LabelColumn:
    """Convert `encoded` to labels. The levels are copied so that a sampled row does not keep its block in memory."""
    return LabelColumn(to_numpy(encoded.indices, -1), pa.concat_arrays([encoded.dictionary]))


def to_dictionary(labels: LabelColumn) -> pa.DictionaryArray:
    """Convert `labels` to an Arrow dictionary array, with null for missing."""
    codes = from_numpy(labels.codes.astype(np.int32, copy=False), labels.codes >= 0)
    return pa.DictionaryArray.from_arrays(codes, labels.levels, safe=False)


def normalize_cells(text: pa.StringArray) -> pa.StringArray:
    """Return `text` with normalized whitespace, without invisible characters, and in Unicode NFC."""
    return transform_matches(text, UNNORMALIZED, lambda cell: unicodedata.normalize("NFC", normalize_text(cell)))


def normalize_labels(labels: LabelColumn) -> LabelColumn:
    """Merge `labels` that differ only in whitespace or Unicode composition. An empty label becomes missing."""
    normalized = normalize_cells(labels.levels)
    is_filled = to_numpy(pc.binary_length(normalized)) > 0
    is_unchanged = normalized is labels.levels and is_filled.all()
    return labels if is_unchanged else replace_levels(labels, apply_validity(normalized, is_filled))


def format_number_labels(values: Floats) -> LabelColumn:
    """Convert `values` to labels in their shortest form, so that 2007.0 is "2007". NaN is missing."""
    is_present = ~np.isnan(values)
    encoded = from_numpy(values + 0.0, is_present).dictionary_encode()  # Adding zero clears the sign of -0.
    distinct = to_numpy(encoded.dictionary)
    is_integer = (distinct == np.rint(distinct)) & (np.abs(distinct) < MAX_EXACT_INTEGER)
    integers = from_numpy(np.where(is_integer, distinct, 0).astype(np.int64), is_integer)
    levels = pc.coalesce(integers.cast(pa.string()), encoded.dictionary.cast(pa.string()))
    return LabelColumn(to_numpy(encoded.indices, -1), levels)


def format_date_labels(days: Floats) -> LabelColumn:
    """Convert `days` since 1970-01-01 to ISO labels, omitting a midnight time. NaN is missing."""
    is_present = ~np.isnan(days)
    milliseconds = np.rint(np.where(is_present, days, 0) * 86_400_000).astype(np.int64)
    encoded = from_numpy(milliseconds, is_present).dictionary_encode()
    text = encoded.dictionary.cast(pa.timestamp("ms")).cast(pa.string())
    return LabelColumn(to_numpy(encoded.indices, -1), pc.replace_substring_regex(text, r"( 00:00:00)?\.000$", ""))


def replace_levels(labels: LabelColumn, levels: pa.StringArray) -> LabelColumn:
    """Replace the levels of `labels` by `levels` (null for missing), and merge those that become equal."""
    merged = encode_labels(levels)
    return LabelColumn(np.append(merged.codes, np.int32(-1))[labels.codes], merged.levels)


@dataclass(frozen=True)
class LabelMapping:
    """A replacement of the labels in `old` by those in `new`, where null means missing."""

    old: pa.StringArray
    new: pa.StringArray

    @classmethod
    def from_dict(cls, renames: Mapping[str, str | None]) -> Self:
        """Build from `renames`, which maps each old label to its new label or to None for missing."""
        is_label = np.array([new is not None for new in renames.values()], np.bool_)
        return cls(from_strings(renames), apply_validity(from_strings(new or "" for new in renames.values()), is_label))

    def rename_labels(self, labels: LabelColumn) -> LabelColumn:
        """Return `labels` with the replacements applied."""
        indices = pc.index_in(labels.levels, self.old)
        if indices.null_count == len(indices):
            return labels
        return replace_levels(labels, pc.if_else(indices.is_valid(), self.new.take(indices), labels.levels))


@dataclass(frozen=True)
class LabelCounts:
    """Row counts by label. Beyond `MAX_LEVELS` only the most frequent are kept, which still include any marker."""

    levels: pa.StringArray
    counts: Ints
    is_complete: bool

    MAX_LEVELS = 10_000

    @classmethod
    def from_counts(cls, levels: pa.StringArray, counts: Ints, is_complete: bool = True) -> LabelCounts:
        """Build from `levels` and their `counts`. Beyond `MAX_LEVELS`, keep the most frequent `MAX_LEVELS` / 10."""
        if len(levels) <= cls.MAX_LEVELS:
            return cls(levels, counts, is_complete)
        top_indices = np.argsort(-counts, kind="stable")[: cls.MAX_LEVELS // 10]
        return cls(take_rows(levels, top_indices), counts[top_indices], False)

    @classmethod
    def from_labels(cls, labels: LabelColumn) -> LabelCounts:
        """Count the rows of each level of `labels`."""
        return cls.from_counts(labels.levels, np.bincount(labels.codes + 1, minlength=len(labels.levels) + 1)[1:])

    def merge(self, other: Self) -> LabelCounts:
        """Return the summed counts of `self` and `other`."""
        joined = encode_labels(pa.concat_arrays([self.levels, other.levels]))
        counts = np.bincount(joined.codes, np.concatenate([self.counts, other.counts]), len(joined.levels))
        return self.from_counts(joined.levels, counts.astype(np.int64), self.is_complete and other.is_complete)

    def to_dict(self) -> dict[str, int]:
        """Return the row count of each label."""
        return dict(zip(self.levels.to_pylist(), self.counts.tolist(), strict=True))
