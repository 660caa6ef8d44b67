"""Groups tokens by digit pattern: the token with every digit replaced by 9.

A million amounts or dates have only a few patterns. A grammar therefore parses each pattern once, in Python, and the
digits of all its tokens are processed together as a matrix.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from leastwise.arrays import Floats, Ints, Mask
from leastwise.data.sources.arrow import from_bytes, from_strings, get_string_buffers, take_rows, to_numpy
from leastwise.data.sources.names import normalize_text

MAX_PATTERNS, MAX_MISSES = 5000, 300  # Frequent patterns are parsed first. Only free text reaches these limits.
MAX_PATTERN_LENGTH = 400
TO_NINES = bytes.maketrans(b"012345678", b"9" * 9)
TO_HALF_WIDTH = frozendict({c: c - 0xFEE0 for c in range(0xFF01, 0xFF5F)}) | str.maketrans("−–—‐‒’￥", "-----'¥")


@dataclass(frozen=True)
class DigitPattern:
    """One digit pattern, with the indices and the digits of the tokens that have it."""

    text: str  # normalized, in half-width characters
    cells: Ints
    digits: NDArray[np.uint8]  # a row of ASCII digits for each cell

    def extract_field(self, match: re.Match[str], name: str) -> Ints:
        """Return each token's integer in the group `name` of `match`, or zeros if the group is absent."""
        start, end = (self.text.count("9", 0, max(offset, 0)) for offset in match.span(name))
        values = np.zeros(len(self.cells), np.int64)
        for digits in self.digits.T[start:end]:
            values *= 10
            values += digits - ord("0")
        return values


@dataclass(frozen=True)
class DualParse:
    """Two parses of each token, NaN where one fails: decimal point or comma, or day-first or month-first."""

    first: Floats
    second: Floats

    @classmethod
    def create_empty(cls, size: int) -> Self:
        """Return `size` NaN values for both readings."""
        return cls(np.full(size, np.nan), np.full(size, np.nan))

    @property
    def is_parsed(self) -> Mask:
        """Mask of the tokens with at least one reading."""
        return ~(np.isnan(self.first) & np.isnan(self.second))

    @property
    def is_ambiguous(self) -> Mask:
        """Mask of the tokens whose two readings differ."""
        return (self.first < self.second) | (self.first > self.second)

    def select_values(self, second: bool) -> Floats:
        """Return the second reading if `second` is true, else the first. Where it is NaN, use the other."""
        preferred, other = (self.second, self.first) if second else (self.first, self.second)
        return np.where(np.isnan(preferred), other, preferred)


@dataclass(frozen=True)
class PatternIndex:
    """The distinct digit patterns of an array of tokens."""

    tokens: pa.StringArray  # with ASCII digits
    patterns: pa.StringArray
    codes: Ints  # each token's index into `patterns`

    @classmethod
    def from_tokens(cls, tokens: pa.StringArray) -> Self:
        """Index `tokens` by digit pattern, after converting their digits to ASCII."""
        offsets, data = get_string_buffers(tokens)
        if data.max(initial=0) > 127:
            tokens = transform_matches(tokens, "[０-９٠-٩۰-۹०-९]", _to_ascii_digits)
            offsets, data = get_string_buffers(tokens)
        encoded = from_bytes(offsets, data.tobytes().translate(TO_NINES)).dictionary_encode()
        return cls(tokens, encoded.dictionary, to_numpy(encoded.indices))

    def iter_patterns(self, is_parsable: Callable[[str], object]) -> Iterator[DigitPattern]:
        """Yield the patterns that `is_parsable` accepts, most frequent first, up to `MAX_MISSES` rejections."""
        counts = np.bincount(self.codes)
        top_codes, miss_count, accepted = np.argsort(-counts, kind="stable")[:MAX_PATTERNS], 0, []
        for code, raw in zip(top_codes, take_rows(self.patterns, top_codes).to_pylist(), strict=True):
            text = normalize_text(raw[:MAX_PATTERN_LENGTH].translate(TO_HALF_WIDTH))
            if len(raw) <= MAX_PATTERN_LENGTH and text.count("9") == raw.count("9") and is_parsable(text):
                accepted.append((code, raw, text))
            elif (miss_count := miss_count + 1) > MAX_MISSES:
                break
        if not accepted:
            return
        offsets, data = get_string_buffers(self.tokens)
        ends, order = np.cumsum(counts), np.argsort(self.codes.astype(np.min_scalar_type(len(counts))), kind="stable")
        for code, raw, text in accepted:
            cells = order[ends[code] - counts[code] : ends[code]]
            digit_offsets = np.flatnonzero(np.frombuffer(raw.encode(), np.uint8) == ord("9")).astype(np.int32)
            yield DigitPattern(text, cells, data.take(digit_offsets[:, None] + offsets.take(cells)).T)


def transform_matches(tokens: pa.StringArray, pattern: str, transform: Callable[[str], str]) -> pa.StringArray:
    """Apply `transform` to the `tokens` that match the regex `pattern`. Return the same array if none does."""
    is_match = pc.match_substring_regex(tokens, pattern)
    if not is_match.true_count:
        return tokens
    return pc.replace_with_mask(tokens, is_match, from_strings(map(transform, tokens.filter(is_match).to_pylist())))


def _to_ascii_digits(text: str) -> str:
    return "".join(str(unicodedata.decimal(character, character)) for character in text)
