"""One column of one block, split into plain numbers and distinct tokens so that it can be parsed in any style."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leastwise.arrays import Floats, Ints, Mask
from leastwise.data.cells import labels
from leastwise.data.cells.labels import encode_labels, format_number_labels, normalize_cells, normalize_labels
from leastwise.data.cells.numerals import BOOLEAN
from leastwise.data.cells.precision import restore_decimals
from leastwise.data.cells.quantities import UnitConversion
from leastwise.data.cells.style import ParseStyle
from leastwise.data.cells.tokens import Tokens
from leastwise.data.rows import LabelColumn
from leastwise.data.sources import arrow
from leastwise.data.sources.arrow import apply_validity, from_strings, get_string_buffers, take_rows, to_numpy

PLAIN_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
NO_ROWS: Ints = np.zeros(0, np.int64)
NO_TOKENS = LabelColumn(NO_ROWS, from_strings(()))
SWAP_MARKS = bytes.maketrans(b",.", b".,")
PROBE_SIZE = 64  # A failing cast is slow, so it is first tried on this many cells.


@dataclass(frozen=True)
class Cells:
    """The cells of one column of a block, with the plain numbers already parsed and the other text deduplicated."""

    raw: pa.Array  # null in the rows with a configured missing marker
    marker_rows: Ints  # the indices of those rows
    plain: Floats  # typed values, and numbers that need no cleaning; NaN elsewhere
    mark: str  # the decimal mark of those numbers
    rows: Ints  # indices of the remaining non-empty cells
    codes: Ints  # their indices into `tokens`
    tokens: Tokens

    @classmethod
    def from_array(cls, raw: pa.Array, style: ParseStyle) -> Self:
        """Split `raw` into plain numbers and tokens, after setting the markers in `style.missing` to null."""
        marker_rows = _find_markers(raw, style.missing) if style.missing else NO_ROWS
        raw, mark, rows, tokens = arrow.mask_rows(raw, marker_rows), ".", NO_ROWS, NO_TOKENS
        if raw.type == pa.string():
            raw, plain, mark, rows = _split_plain_numbers(raw)
            if len(rows):
                tokens = encode_labels(raw if len(rows) == len(raw) else take_rows(raw, rows))
        elif pa.types.is_temporal(raw.type):
            plain = arrow.to_days(raw)
        else:
            plain = to_numpy(raw if raw.type == pa.float64() else raw.cast(pa.float64(), safe=False), np.nan)
        return cls(raw, marker_rows, plain, mark, rows, tokens.codes, Tokens(tokens.levels, style.points))

    @property
    def is_typed_date(self) -> bool:
        """Whether the source stores the column with a temporal type."""
        return bool(pa.types.is_temporal(self.raw.type))

    def select_rows(self, token_mask: Mask) -> Ints:
        """Return the indices of the rows whose token is selected by `token_mask`."""
        return self.rows[token_mask[self.codes]] if token_mask.any() else NO_ROWS

    def find_quantities(self, style: ParseStyle, *, converted_only: bool = False) -> Mask:
        """Return a mask of the tokens that `style` reads as quantities or, with `converted_only`, rescales."""
        is_selected = np.zeros(len(self.tokens.text), np.bool_)
        for group in self.tokens.select_quantities(style.conversions):
            is_converted = any(style.conversions[unit] != UnitConversion() for unit in group.spelling.units)
            is_selected[group.cells] = is_converted or not converted_only
        return is_selected

    @cached_property
    def is_plain(self) -> Mask:
        """Mask of the cells that are typed values or plain numbers."""
        return ~np.isnan(self.plain)

    @cached_property
    def is_blank(self) -> Mask:
        """Mask of the cells that are null, empty or whitespace. Configured missing markers are not blank."""
        is_blank = ~self.is_plain
        is_blank[self.marker_rows] = False
        if len(self.rows):
            is_blank[self.rows] = self.tokens.is_space[self.codes]
        return is_blank

    @cached_property
    def ambiguous_rows(self) -> Ints:
        """Indices of plain numbers such as 1.234, whose mark could be a thousands separator."""
        if self.raw.type != pa.string() or not self.is_plain.any():
            return NO_ROWS
        offsets, data = get_string_buffers(self.raw)
        rows = np.flatnonzero(data.take(offsets[1:] - 4, mode="clip") == ord(self.mark))
        ends, magnitude = offsets[rows + 1], np.abs(self.plain[rows])
        length = ends - offsets[rows]
        is_digits = (data.take(ends - 2, mode="clip") <= ord("9")) & (data.take(ends - 3, mode="clip") <= ord("9"))
        return rows[(length > 4) & (length <= 8) & (magnitude >= 1) & (magnitude < 1000) & is_digits]

    def to_numbers(self, style: ParseStyle) -> Floats:
        """Parse the cells as numbers, or as days since 1970 if `style.form` is "date". Unparsable cells are NaN."""
        if style.form == "date":
            return self._parse_times(style)
        if self.is_typed_date:
            return np.full(len(self.raw), np.nan)
        values = self._parse_amounts(style)
        return restore_decimals(values) if style.is_single else values

    def to_labels(self, style: ParseStyle) -> LabelColumn:
        """Convert the cells to normalized labels, formatting dates, booleans and numbers according to `style`."""
        if self.is_typed_date or (style.form == "date" and not style.time.keeps_text):
            return labels.format_date_labels(self.to_numbers(style) if style.form == "date" else self.plain)
        if self.raw.type == pa.float64():
            return format_number_labels(restore_decimals(self.plain) if style.is_single else self.plain)
        if style.form == "number" and style.unit == BOOLEAN and self.raw.type != pa.bool_():
            values = self.to_numbers(style)
            return LabelColumn(np.where(np.isnan(values), -1, values != 0), from_strings(["false", "true"]))
        if (style.form == "number" or style.is_code) and self.raw.type == pa.string():
            distinct = encode_labels(self.raw)
            levels = Cells.from_array(distinct.levels, style)._format_number_labels(style)
            return labels.replace_levels(distinct, levels)
        if len(self.rows) < len(self.raw):
            return normalize_labels(encode_labels(self.raw.cast(pa.string())))
        column = LabelColumn(self.codes, self.tokens.text)
        return column if self.tokens.is_normalized else normalize_labels(column)

    @property
    def is_integers(self) -> bool:
        """Whether every cell is empty or a canonical integer of up to 15 digits, so its value determines its label."""
        if self.raw.type != pa.string() or len(self.rows) or not len(self.raw):
            return False
        offsets, data = get_string_buffers(self.raw)
        if (data[:PROBE_SIZE] - np.uint8(ord("0")) > 9).any() or (data - np.uint8(ord("0")) > 9).any():
            return False
        widths = np.diff(offsets)
        return bool(widths.max() <= 15 and not (data[offsets[:-1][widths > 1]] == ord("0")).any())

    def _format_number_labels(self, style: ParseStyle) -> pa.StringArray:
        """Return each cell's text, so that 3.10 differs from 3.1. Formatted numbers such as $1,200 use their value."""
        values, text = self.to_numbers(style), normalize_cells(self.raw)
        with_point = pc.replace_substring(text, ",", ".")
        is_plain = to_numpy(pc.match_substring_regex(with_point, PLAIN_NUMBER)) & _is_filled(text)
        is_plain = to_numpy(apply_validity(with_point, is_plain).cast(pa.float64()), np.nan) == values
        plain = apply_validity(with_point if style.flipped else text, is_plain)
        plain = pc.replace_substring_regex(plain, r"^\+|^-(0[.0]*)$", r"\1")
        if style.is_integral:
            plain = pc.replace_substring_regex(plain, r"^(-?\d+)\.0*$", r"\1")
        numerals = self.tokens.numerals
        is_annotated = (numerals.flagged | numerals.abbreviated) & ~self.find_quantities(style)
        is_formatted = ~is_plain & (np.abs(values) < labels.MAX_EXACT_INTEGER)
        is_formatted[self.select_rows(is_annotated)] = False
        by_value = format_number_labels(np.where(is_formatted, values, np.nan))
        text = arrow.mask_rows(text, self.select_rows(self.tokens.is_marker | self.tokens.is_space))
        return pc.coalesce(plain, take_rows(by_value.levels, by_value.codes), apply_validity(text, _is_filled(text)))

    def _parse_times(self, style: ParseStyle) -> Floats:
        if self.is_typed_date:
            local = self.raw if style.time.is_utc else arrow.to_local_times(self.raw)
            return self.plain if local is self.raw else arrow.to_days(local)
        days = style.time.convert_numbers(self.plain) if self.is_plain.any() else self.plain.copy()
        dates = self.tokens.parse_dates_until(style.latest_year)
        days[self.rows] = style.time.convert_tokens(dates, month_first=style.flipped)[self.codes]
        return days

    def _parse_amounts(self, style: ParseStyle) -> Floats:
        checks_bare = style.needs_unit and self.raw.type != pa.bool_()
        groups_thousands = style.flipped == (self.mark == ".")
        if not (len(self.rows) or groups_thousands or checks_bare):
            return self.plain
        values = self.plain.copy()
        if groups_thousands:
            values[self.ambiguous_rows] = np.rint(values[self.ambiguous_rows] * 1000)
        parsed = self.tokens.numerals.values.select_values(style.flipped)
        has_unit = np.zeros(len(self.tokens.text), np.bool_)
        for unit, indices in self.tokens.numerals.units.items():
            has_unit[indices] = True
            if unit != style.unit:
                parsed[indices] = np.nan
        for group in self.tokens.select_quantities(style.conversions):
            parsed[group.cells] = group.convert_values(style.conversions, decimal_comma=style.flipped)
        values[self.rows] = parsed[self.codes]
        if checks_bare:
            is_off_scale = (values != 0) & (values != (style.unit == BOOLEAN))
            if style.fractions:
                is_off_scale &= np.abs(values) > 1
            is_off_scale[self.select_rows(has_unit)] = False
            values[is_off_scale] = np.nan
        return values


def _split_plain_numbers(text: pa.StringArray) -> tuple[pa.StringArray, Floats, str, Ints]:
    """Return `text` (trimmed if needed), its plain numbers, their decimal mark, and the indices of the other cells."""
    offsets, data = get_string_buffers(text)
    is_filled = _is_filled(text)
    if not is_filled.any():
        return text, np.full(len(text), np.nan), ".", NO_ROWS
    first_cells = data[: 16 * PROBE_SIZE].tobytes()
    if b" " in first_cells and len(get_string_buffers(trimmed := pc.ascii_trim_whitespace(text))[1]) < len(data):
        return _split_plain_numbers(trimmed)
    mark = "," if first_cells.count(b",") > first_cells.count(b".") else "."
    numerals = arrow.from_bytes(offsets, data.tobytes().translate(SWAP_MARKS)) if mark == "," else text
    is_plain = is_filled & (data.take(offsets[1:] - 1, mode="clip") - np.uint8(ord("0")) < 10)  # NA ends in no digit.
    is_plain &= data.take(offsets[:-1], mode="clip") <= ord("9")  # S12 starts with a letter.
    plain = _try_cast(apply_validity(numerals, is_plain))
    if plain is None:
        is_plain = is_filled & to_numpy(pc.match_substring_regex(numerals, PLAIN_NUMBER))
        plain = apply_validity(numerals, is_plain).cast(pa.float64())
    return text, to_numpy(plain, np.nan), mark, np.flatnonzero(is_filled & ~is_plain)


def _is_filled(text: pa.StringArray) -> Mask:
    offsets, _ = get_string_buffers(text)
    is_filled = offsets[1:] > offsets[:-1]
    return is_filled & to_numpy(text.is_valid()) if text.null_count else is_filled


def _try_cast(text: pa.StringArray) -> pa.Array | None:
    try:
        text.slice(0, PROBE_SIZE).cast(pa.float64())
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _find_markers(raw: pa.Array, markers: tuple[str, ...]) -> Ints:
    """Return the indices of the cells that equal one of `markers` as text, as a number or after float32 rounding."""
    is_marker = to_numpy(pc.is_in(normalize_cells(raw.cast(pa.string())), from_strings(markers)))
    numbers = _split_plain_numbers(from_strings(markers))[1]
    numbers = np.append(numbers, numbers[numbers % 1 > 0].astype(np.float32))
    return np.flatnonzero(is_marker | np.isin(Cells.from_array(raw, ParseStyle("number")).plain, numbers))
