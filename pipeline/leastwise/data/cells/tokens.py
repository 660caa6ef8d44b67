"""The distinct cells of a column that are not plain numbers, and their classification."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leastwise.arrays import Mask
from leastwise.data.cells.dates import LATEST_YEAR, ParsedDates, match_date, parse_dates
from leastwise.data.cells.labels import normalize_cells
from leastwise.data.cells.numerals import ParsedNumerals, is_numeral_pattern, parse_numerals
from leastwise.data.cells.patterns import DigitPattern, PatternIndex
from leastwise.data.cells.quantities import Conversions, QuantityTokens, match_quantity, parse_quantities
from leastwise.data.cells.words import CENSORED, NONRESPONSE
from leastwise.data.sources.arrow import from_strings, to_numpy

MARKER = (
    r"^(?i:[-–—?.*_]+|n[./ ]?[ad]\.?|-?nan|nat|null|none|nil|missing|unknown|not (available|applicable)|<na>|\\N"
    r"|\(blank\)|#[a-z/]+(\d?[!?])?|#DIV/\d|#+|Err:\d+|k\. ?A\.|:( ?[a-z]{1,3})?|\[[cuwxz]\]|…)$"
)
BOUND = (
    r"^(?i:[<>≤≥⩽⩾＜＞]=? ?[^<>]*|[\d.,]+ ?[<>≤≥]"
    r"|([lg]t|over|under|above|below|up to|at least|(more|less|fewer) than) \D?\d.*"
    r"|\D?\d[\d.,]* ?(\+( \w+)?|(or|and) (more|less|fewer|over|under|above|below)|以上|以下|未満))$"
    rf"|^[(\[]?{CENSORED}[)\]*]?( ?\(?[<>].*| ?\([\d.,]+\))?$"
    r"|^((?i:nil|zero)|none|NONE)$"  # These mean zero, whereas Python writes None for a null.
)
# A number and letters that are no known unit, flag or suffix, as in 12a and PC 17599
TAGGED = r"^(\D?\d[\d.,]* ?[A-Za-z]{1,2}|[A-Z][A-Z./\d]{0,11} ?-?\d[\d.]*)$"
WORD = r"^(\D?\d[\d.,]* ?)?\pL\D*$"  # alone, or after a number
LIST = r"^\d\d?( ?[,;|] ?\d\d?)+$"  # A multiple-choice answer
CLOCK = r"^(?i:-?\d{1,3}(:\d\d){1,2}([.,]\d+)?( ?[ap]\.?m\.?)?)$"


@dataclass(frozen=True)
class Tokens:
    """Distinct non-plain cells, lazily parsed and classified as numbers, dates, missing markers or text."""

    text: pa.StringArray
    points: bool  # whether 5% is 5

    @cached_property
    def numerals(self) -> ParsedNumerals:
        """The tokens parsed as numbers."""
        return parse_numerals(self._patterns, len(self.text), points=self.points)

    @cached_property
    def quantities(self) -> list[QuantityTokens]:
        """The tokens, other than dates, that parse as quantities."""
        groups = parse_quantities(self._patterns, self.is_number)
        groups = (group.select_tokens(np.flatnonzero(~self.is_date[group.cells])) for group in groups)
        return [group for group in groups if len(group.cells)]

    def select_quantities(self, conversions: Conversions) -> list[QuantityTokens]:
        """Return the quantities whose every unit is in `conversions`."""
        return [group for group in self.quantities if group.is_convertible(conversions)] if conversions else []

    @cached_property
    def dates(self) -> ParsedDates:
        """The tokens parsed as dates, with the default window for two-digit years."""
        return parse_dates(self._patterns, len(self.text), LATEST_YEAR)

    def parse_dates_until(self, latest_year: int) -> ParsedDates:
        """Parse the tokens as dates, with two-digit years in the 100 years up to `latest_year`."""
        return self.dates if latest_year == LATEST_YEAR else parse_dates(self._patterns, len(self.text), latest_year)

    @cached_property
    def is_number(self) -> Mask:
        """Mask of the numbers, excluding yes and no."""
        return self.numerals.values.is_parsed & ~self.numerals.is_yes_no

    @cached_property
    def is_date(self) -> Mask:
        """Mask of the dates, excluding periods such as 2024-Q1."""
        return self.dates.values.is_parsed & ~self.dates.is_period

    @cached_property
    def is_space(self) -> Mask:
        """Mask of the tokens that are only whitespace."""
        return self.match_regex("^$")

    @cached_property
    def is_marker(self) -> Mask:
        """Mask of the missing-value markers, such as NA, ? and #DIV/0!."""
        is_marker = self.match_regex(MARKER)
        return is_marker & ~self.match_regex(BOUND) if is_marker.any() else is_marker  # ND means "not detected".

    @cached_property
    def is_unknown_word(self) -> Mask:
        """Mask of the words, alone or after a number, that are not known to mean missing or censored."""
        return self.match_regex(WORD) & ~self.match_regex(f"{MARKER}|{BOUND}|^{NONRESPONSE}$")

    @cached_property
    def is_text(self) -> Mask:
        """Mask of the tokens that are not numbers, dates, whitespace or markers."""
        return ~(self.is_number | self.is_date | self.is_space | self.is_marker)

    @cached_property
    def is_normalized(self) -> bool:
        """Whether no token has redundant spaces, invisible characters or combining accents."""
        return self._normalized_patterns is self._index.patterns

    def match_regex(self, regex: str) -> Mask:
        """Return a mask of the tokens, other than numbers and dates, whose normalized text matches `regex`.

        Only distinct digit patterns are tested, so `regex` must treat all digits alike.
        """
        if len(self.text) and (is_match := pc.match_substring_regex(self._normalized_patterns, regex)).true_count:
            return np.asarray(to_numpy(is_match)[self._index.codes] & ~(self.is_number | self.is_date))
        return np.zeros(len(self.text), np.bool_)

    def match_names(self, names: Sequence[str]) -> Mask:
        """Return a mask of the tokens that equal one of `names`, ignoring case."""
        return to_numpy(pc.is_in(pc.utf8_lower(normalize_cells(self.text)), pc.utf8_lower(from_strings(names))))

    @cached_property
    def _index(self) -> PatternIndex:
        return PatternIndex.from_tokens(self.text)

    @cached_property
    def _normalized_patterns(self) -> pa.StringArray:
        return normalize_cells(self._index.patterns)

    @cached_property
    def _patterns(self) -> list[DigitPattern]:
        if not len(self.text):
            return []
        grammars = (is_numeral_pattern, match_date, match_quantity)
        return list(self._index.iter_patterns(lambda pattern: any(match(pattern) for match in grammars)))
