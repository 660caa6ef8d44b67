"""The parse style of a column, and the mergeable evidence from which it is inferred."""

from dataclasses import dataclass, field
from typing import Literal, Self

from leastwise.data.cells.dates import LATEST_YEAR
from leastwise.data.cells.distinct import DistinctValues
from leastwise.data.cells.numerals import BOOLEAN, PERCENT
from leastwise.data.cells.precision import PrecisionEvidence
from leastwise.data.cells.quantities import QuantityEvidence, UnitConversion
from leastwise.data.cells.times import TimeEvidence, TimeStyle

Form = Literal["number", "date", "label"]

MAX_NUMERIC_LEVELS = 12  # Counts or times of day with at most this many distinct values are treated as a category.


@dataclass(frozen=True)
class ParseStyle:
    """The options with which the cells of a column are parsed."""

    form: Form
    flipped: bool = False  # a decimal comma, or the month first
    unit: str = ""  # Numbers in any other unit are unreadable, unless it is in `conversions`.
    conversions: frozendict[str, UnitConversion] = frozendict()  # by written unit
    points: bool = False  # 5% is 5
    missing: tuple[str, ...] = ()  # configured missing-value markers
    fractions: bool = False  # whether 0.2 is allowed among percentages
    latest_year: int = LATEST_YEAR  # the end of the 100-year window for two-digit years
    is_integral: bool = False  # If all numbers are integers, the label of 2007.0 is 2007.
    is_code: bool = False  # Labels are whole numbers, and are formatted like those of a numeric column.
    is_single: bool = False  # The numbers were stored as float32.
    time: TimeStyle = field(default_factory=TimeStyle)

    @property
    def needs_unit(self) -> bool:
        """Whether a number without the unit, other than 0 or a boolean 1, is on a different scale."""
        return self.unit == BOOLEAN or (self.unit == PERCENT and not self.points)


@dataclass(frozen=True, slots=True)
class ReadingCounts:
    """Counts and examples of the cells with only the first reading, only the second, or two different readings."""

    first: int = 0
    second: int = 0
    ambiguous: int = 0
    first_example: str = ""
    second_example: str = ""
    ambiguous_example: str = ""

    def merge(self, other: Self) -> ReadingCounts:
        """Add the counts of `other`, keeping the earliest examples."""
        return ReadingCounts(
            self.first + other.first,
            self.second + other.second,
            self.ambiguous + other.ambiguous,
            self.first_example or other.first_example,
            self.second_example or other.second_example,
            self.ambiguous_example or other.ambiguous_example,
        )

    @property
    def proofs(self) -> tuple[str, ...]:
        """An example cell for each proven reading."""
        return tuple(filter(None, (self.first_example, self.second_example)))

    @property
    def proven(self) -> set[bool]:
        """The values of `ParseStyle.flipped` that some cell proves."""
        return {flipped for flipped, count in ((False, self.first), (True, self.second)) if count}

    @property
    def is_weak(self) -> bool:
        """Whether the unambiguous cells number under 2% of the ambiguous ones, and so could be typing errors."""
        return self.first + self.second < self.ambiguous / 50

    @property
    def is_outnumbered(self) -> bool:
        """Whether the ambiguous cells outnumber the unambiguous ones."""
        return self.first + self.second < self.ambiguous

    @property
    def flipped(self) -> bool | None:
        """The proven value of `ParseStyle.flipped`, or None if neither or both are proven."""
        return bool(self.second) if len(self.proven) == 1 else None


@dataclass(frozen=True, slots=True)
class ListCounts:
    """Counts of the cells that could be answers to a multiple-choice question."""

    certain_count: int = 0  # such as 1;3 and 1,2,3, which are no numbers
    pair_count: int = 0  # such as 1,3, in blocks whose other numbers could all be options too
    half_count: int = 0  # pairs such as 2,5
    descending_count: int = 0  # pairs such as 3,1
    examples: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class TypeEvidence:
    """Cell counts from which a column's type is inferred. Blank cells and missing-value markers do not affect it."""

    number_count: int = 0
    date_count: int = 0
    text_count: int = 0
    marker_count: int = 0
    na_count: int = 0  # markers written NA
    period_count: int = 0  # text that could be a date
    clock_count: int = 0  # text such as 2:35
    bound_count: int = 0  # text such as 5+, <0.1 and BLQ
    word_count: int = 0  # other words, alone or after a number
    tagged: int = 0  # text such as 12a
    partial_examples: frozenset[str] = frozenset()  # of bounds and tagged numbers
    word_examples: frozenset[str] = frozenset()
    annotated: int = 0  # numbers with a flag or a suffix
    suffixes: frozenset[str] = frozenset()
    values: frozenset[float] = frozenset()  # some distinct numbers, from blocks with any of these or with a currency
    lists: ListCounts = ListCounts()
    compact: int = 0  # numbers that could be dates, such as 20240105
    serial_count: int = 0  # spreadsheet serials, such as 45296
    marks: ReadingCounts = ReadingCounts()
    ambiguous_marks: frozenset[str] = frozenset()  # of numbers like 1.234 and 1,234
    orders: ReadingCounts = ReadingCounts()
    swappable: int = 0  # sampled unambiguous dates such as 2024-03-05
    unswappable: int = 0  # sampled unambiguous dates such as 2024-03-25
    units: dict[str, int] = field(default_factory=dict)
    fractional: int = 0  # blocks with a non-integer
    padded: int = 0  # integers with leading zeros
    widths: frozenset[int] = frozenset()  # of integers
    hundreds: int = 0  # such as 950
    round_thousands: int = 0  # such as 1.200; with hundreds, they suggest a thousands separator
    short_ends: frozenset[tuple[int, int]] = frozenset()
    short_years: frozenset[int] = frozenset()
    times: TimeEvidence = field(default_factory=TimeEvidence)
    quantities: QuantityEvidence = field(default_factory=QuantityEvidence)
    precision: PrecisionEvidence = field(default_factory=PrecisionEvidence)
    integers: DistinctValues[float] = field(default_factory=DistinctValues)  # only where they could be codes
    digit_counts: frozenset[int] = frozenset()  # of the smallest and largest of those

    @property
    def cell_count(self) -> int:
        """The number of cells that are neither blank nor missing-value markers."""
        return self.number_count + self.date_count + self.text_count

    @property
    def has_many_values(self) -> bool:
        """Whether there are too many distinct numbers or quantities for a category."""
        return max(len(self.values), len(self.quantities.cells)) > MAX_NUMERIC_LEVELS

    @property
    def is_numeric(self) -> bool:
        """Whether most cells are numbers. Cells like 4K and 2 b could be labels, and count only if they vary enough."""
        bare_count, other_count = self.number_count - self.annotated, self.text_count + self.date_count
        if bare_count > other_count + self.annotated:
            return True
        varies = len(self.values) > MAX_NUMERIC_LEVELS or bool(self.marks.proven and not self.suffix_could_be_unit)
        return bool(self.annotated) and varies and self.number_count > 10 * other_count

    @property
    def suffix_could_be_unit(self) -> bool:
        """Whether every number ends in the same letter, such as the K of both thousands and kelvins."""
        is_single = len(self.suffixes) == 1 and self.suffixes <= set("KMmB")
        return is_single and self.number_count == self.annotated and not self.units

    @property
    def could_be_lists(self) -> bool:
        """Whether some cells list options, and every number could be an option or a pair of them."""
        is_small = max(self.widths, default=0) <= 2 and not (self.units or self.marks.first or self.marks.ambiguous)
        has_lists = bool(self.lists.certain_count or self.lists.pair_count > self.lists.half_count)
        return is_small and self.lists.pair_count == self.marks.second and has_lists

    @property
    def is_padded(self) -> bool:
        """Whether the numbers are zero-padded integer codes, such as postal codes."""
        is_padding_common = len(self.widths) == 1 or self.padded > max(1, self.number_count / 10)
        return bool(self.padded) and is_padding_common and not (self.fractional or self.units)

    @property
    def has_partial_numbers(self) -> bool:
        """Whether more than a few cells among the numbers are like 5+, 12a or BLQ, and so not missing at random."""
        bare_count = self.number_count if self.is_numeric else self.number_count - self.annotated
        is_amounts = bare_count >= max(1, self.text_count - self.bound_count + self.date_count) and not self.is_padded
        return is_amounts and (self.bound_count + self.tagged > max(2, self.number_count / 100) or self.has_words)

    @property
    def has_words(self) -> bool:
        """Whether unknown words are too frequent among the numbers to be slips."""
        return self.word_count >= max(5, self.cell_count / 10)

    @property
    def has_qualified_numbers(self) -> bool:
        """Whether the cells are mostly numbers, of which many do not parse, such as ~12 and 4.1 ± 0.2."""
        count = self.quantities.qualified_count
        is_frequent = min(count, self.text_count) > max(2, self.cell_count / 10)
        if not (is_frequent and 2 * (count + self.number_count) > self.cell_count):
            return False
        return self.is_numeric or (self.has_many_values and not self.quantities.are_bands(count))

    @property
    def could_be_keys(self) -> bool:
        """Whether the partial numbers are mostly keys such as 207a, among integers."""
        return self.tagged > self.bound_count and not self.fractional

    @property
    def mixes_units(self) -> bool:
        """Whether more than one cell, and over 10% of the numbers, have a unit other than the most frequent."""
        return sum(sorted(self.units.values())[:-1]) > max(1, self.number_count / 10)

    def is_equivalent(self, style: ParseStyle, other: ParseStyle) -> bool:
        """Return whether `style` and `other` give the same values for these cells."""
        if style.form != other.form:
            return not (self.number_count or self.date_count or self.text_count or self.marker_count)
        if style.form == "label":
            return style.is_code == other.is_code
        if self.fractional and style.is_single != other.is_single:
            return False
        written_units = {*spelling.units for spelling in self.quantities.counts}
        if any(style.conversions.get(unit) != other.conversions.get(unit) for unit in written_units):
            return False
        if style.time != other.time or (self.short_years and style.latest_year != other.latest_year):
            return False
        counts = self.marks if style.form == "number" else self.orders
        same_unit = style.unit == other.unit or not (self.units or style.needs_unit or other.needs_unit)
        return same_unit and (style.flipped == other.flipped or not counts.ambiguous)
