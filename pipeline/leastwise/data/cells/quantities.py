"""Parses tokens as quantities: sums of terms, each a number with a unit, such as 820 g, 2¾ in or 1h 20m.

The grammar knows no unit. What a unit means depends on its column, whose parse style supplies the conversions.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.data.cells.distinct import MAX_DISTINCT, DistinctValues
from leastwise.data.cells.numerals import CURRENCY, NUMERAL, parse_digits
from leastwise.data.cells.patterns import DigitPattern, DualParse
from leastwise.data.cells.precision import round_to_digits

VULGAR = "¼-¾⅐-⅞"
FRACTION = rf"(?:(?P<whole>9+)[ -]?)??(?:(?P<vulgar>[{VULGAR}])|(?<!9)(?P<numerator>99?)[/⁄](?P<denominator>99?))"
DECIMAL = r"(?:9+|(?=[.,]9))(?:[.,]9+|[' ]999(?!9))*(?:[eE][-+]9+)?"
NAME = rf"(?:(?:sq|square|cu|cubic|fl|deg|degrees)\.? )?[^\W\d_²³¹{VULGAR}]+[²³]?\.?"
UNIT = rf"(?:° ?|/ ?|per )?{NAME}(?:(?:/| per ){NAME})*(?:(?: (?!or |and )[a-z]+){{1,2}}$)?|''|['\"′″”°℃℉㎡‰]"
TERM = re.compile(
    rf"(?P<number>{FRACTION}|{DECIMAL})(?P<space> ?)(?P<unit>{UNIT})?(?:,? (?:and )?|(?::|(?<=['′t])-)(?=9))?"
)
QUANTITY = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])?(?P<currency>{CURRENCY})? ?(?P<terms>[.,]?[9{VULGAR}].*?)(?(open)\))"
    r"(?: ?[*†‡]+| ?\[\w+\])?"  # A footnote mark
)
SHORTHANDS: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (  # These give each number its unit.
    (r"^P(?=T|9+D)(9+D)?T?([9.HMS]*)$", lambda match: f"{match[1] or ''}{match[2]}".lower()),  # PT4M7S
    (r"(?<=[dys]),? (99?):(99):(99(?:\.9+)?)$", r" \1h \2min \3s"),  # 2 days, 03:04:05
    (r"(?<=[dys,]) (99?):(99)$", r" \1h \2min"),  # 2d 03:04
    (r"(?<=9)( ?h ?99)$", r"\1min"),
    (r"(?<=9)( ?(?:'|′|ft) ?-?99?(?:\.9)?)$", r'\1"'),
    (rf"(?<=9) ?(?:{CURRENCY})? ?\(?((?i:CR|DR))\)?$", r" \1"),
    (r"^(?i:(CR|DR))\.? ?(.*9)$", r"\2 \1"),
)
POWER = re.compile(r"(?<=[ 9/])(?:[kcm]?m|ft|in)\^?9$")  # as in 85 m2
SUPERSCRIPTS = frozendict({2: "²", 3: "³"})
RANGE = re.compile(r"(-?\d[\d.,]*+)(?:[^\d:/+(×]{1,14}?[a-z] (?=-)|[^\d:/+(×]{1,14})(-?\d[\d.,]*)")
MIN_RANGE_FRACTION = 0.7  # Other bands are open-ended or change their unit.
PRIMES = ("'", '"')  # feet and inches, or minutes and seconds
MAX_LENGTH = 60
RULER_DENOMINATORS = (2, 3, 4, 8, 16, 32, 64)
# Ordinals, times of day, and letters that are joined to an integer, as in 12a and 4WD
TAG = re.compile(r"9+(?:st|nd|rd|th|[A-Z]+|[a-fh-z])|[9.]+ ?(?i:[ap]m)")
# Units that also parse as a magnitude or as status flags
FLAG_LIKE_UNIT = r"[-+.,9]+ (?:m|s|secs?|cc|bps|pcs|psf)"


class UnitConversion(NamedTuple):
    """The map from a written unit to a column's unit: `scale` × value + `offset`."""

    scale: Fraction = Fraction(1)
    offset: Fraction = Fraction(0)


type Conversions = Mapping[str, UnitConversion]  # by written unit


class Spelling(NamedTuple):
    """The form of some quantities."""

    units: tuple[str, ...]  # of each term; "" for a fraction without one
    is_ambiguous: bool  # whether they could as well be something else: 12a, 5m, 7/10
    is_numeral: bool = False  # whether they also parse as numbers with a magnitude or a flag


@dataclass(frozen=True, slots=True)
class QuantityEvidence:
    """Counts of the cells that parse as quantities, or that resemble one."""

    counts: dict[Spelling, int] = field(default_factory=dict)
    cells: DistinctValues[str] = field(default_factory=DistinctValues)
    decimal_count: int = 0  # with a decimal or thousands mark
    zero_count: int = 0  # plain zeros beside them, which need no unit
    qualified_count: int = 0  # such as ~12 and 4.1 ± 0.2
    seconds_count: int = 0  # such as 4'26", whose last term is too large for inches

    def is_majority(self, cell_count: int) -> bool:
        """Return whether more than half of `cell_count` cells are quantities or zeros."""
        return 2 * (sum(self.counts.values()) + self.zero_count) > cell_count

    def are_bands(self, cell_count: int) -> bool:
        """Return whether the distinct cells are mostly ranges, which are disjoint or recur among `cell_count` cells."""
        matches = filter(None, map(RANGE.search, self.cells.values))
        pairs = (tuple(map(_parse_limit, match.groups())) for match in matches)
        ranges = sorted((low, high) for low, high in pairs if low < high)
        if len(ranges) <= MIN_RANGE_FRACTION * len(self.cells):
            return False
        are_disjoint = all(earlier[1] <= later[0] for earlier, later in pairwise(ranges))
        return are_disjoint or len(self.cells) <= min(MAX_DISTINCT, cell_count / 2)


def _parse_limit(text: str) -> float:
    """Return the limit of a range in `text`, in which a mark before three digits groups thousands."""
    return float(".".join(re.findall(r"-?\d+", re.sub(r"[.,](?=\d{3}(?!\d))", "", text))[:2]))


@dataclass(frozen=True)
class QuantityTokens:
    """The tokens of one digit pattern, as quantities with one spelling."""

    cells: Ints
    spelling: Spelling
    sign: int
    numbers: tuple[DigitPattern, ...]  # of each term

    @property
    def has_marks(self) -> bool:
        """Whether the last number has a decimal or thousands mark."""
        return bool(re.search("[.,]", self.numbers[-1].text))

    def is_convertible(self, conversions: Conversions) -> bool:
        """Return whether `conversions` has the unit of every term."""
        return all(unit in conversions for unit in self.spelling.units)

    def select_tokens(self, indices: Ints) -> QuantityTokens:
        """Return the tokens at `indices` within these."""
        numbers = tuple(DigitPattern(term.text, term.cells[indices], term.digits[indices]) for term in self.numbers)
        return replace(self, cells=self.cells[indices], numbers=numbers)

    def parse_terms(self) -> list[DualParse]:
        """Return the number in each term, with a decimal point and with a decimal comma."""
        return [_parse_number(number) for number in self.numbers]

    def convert_values(self, conversions: Conversions, *, decimal_comma: bool) -> Floats:
        """Return the values in the column's unit, rounded so that 1.1 kg is exactly 1100 g."""
        total, terms = np.zeros(len(self.cells)), [conversions[unit] for unit in self.spelling.units]
        for number, (scale, offset) in zip(self.parse_terms(), terms, strict=True):
            total += self.sign * number.select_values(decimal_comma) * float(scale) + float(offset)
        return total if terms == [UnitConversion()] else round_to_digits(total, 15)


class _Term(NamedTuple):
    number: str
    unit: str


class _Match(NamedTuple):
    sign: int
    terms: tuple[_Term, ...]
    has_power: bool  # whether the last digit is the exponent of the unit


@lru_cache(maxsize=4096)
def match_quantity(pattern: str) -> _Match | None:
    """Split the digit `pattern` into its sign and terms, or return None if it is no quantity."""
    if len(pattern) > MAX_LENGTH or not re.search(f"[9{VULGAR}]", pattern):
        return None
    for shorthand, replacement in SHORTHANDS:
        pattern = re.sub(shorthand, replacement, pattern)
    if not (match := QUANTITY.fullmatch(pattern)):
        return None
    has_power = bool(POWER.search(match["terms"]))
    text = match["terms"][:-1].removesuffix("^") if has_power else match["terms"]
    terms, start = list[_Term](), 0
    while start < len(text) and (term := TERM.match(text, start)):
        unit = normalize_unit(term["unit"] or "")
        if not unit and (terms or term.end() < len(text) or not (term["vulgar"] or term["numerator"])):
            return None
        terms.append(_Term(term["number"], f"{match['currency'] or ''} {unit}".strip()))
        start = term.end()
    if len({term.unit for term in terms}) < len(terms):  # 5 ft-6 ft is a range, and no sum.
        return None
    is_negative = match["sign"] == "-" or match["open"]
    return _Match(-1 if is_negative else 1, tuple(terms), has_power) if start == len(text) else None


def normalize_unit(unit: str) -> str:
    """Return one spelling for the variants of `unit` that differ in typography, or in number for periods and pounds."""
    symbols = {"℃": "°C", "℉": "°F", "㎡": "m²", "′": "'", "″": '"', "”": '"', "''": '"'}
    plain = symbols.get(unit) or unit.replace(".", "").replace("° ", "°").replace("/ ", "/")
    return re.sub(r"^(lb|hr|sec|hour|day|week|month|year|yr)$", r"\1s", plain)


def parse_quantities(patterns: Iterable[DigitPattern], is_number: Mask) -> Iterator[QuantityTokens]:
    """Yield the tokens of those `patterns` that are quantities. `is_number` marks the tokens that are numerals."""
    for pattern in patterns:
        if not (match := match_quantity(pattern.text)):
            continue
        ends = np.cumsum([term.number.count("9") for term in match.terms])
        digits = np.split(pattern.digits, ends, axis=1)
        numbers = tuple(DigitPattern(term.number, pattern.cells, digits[i]) for i, term in enumerate(match.terms))
        units = tuple(term.unit for term in match.terms)
        is_numeral = bool(is_number[pattern.cells].any())
        is_ambiguous = bool(TAG.fullmatch(pattern.text)) or (
            is_numeral and not re.fullmatch(FLAG_LIKE_UNIT, pattern.text)
        )
        tokens = QuantityTokens(pattern.cells, Spelling(units, is_ambiguous, is_numeral), match.sign, numbers)
        if match.has_power:
            for power, superscript in SUPERSCRIPTS.items():
                raised = tokens.select_tokens(np.flatnonzero(pattern.digits[:, -1] == ord(str(power))))
                yield replace(raised, spelling=Spelling((*units[:-1], units[-1] + superscript), is_ambiguous=False))
        elif ratio := re.fullmatch(r"(?P<numerator>9+)/(?P<denominator>9+)", pattern.text):
            numerator, denominator = (pattern.extract_field(ratio, name) for name in ("numerator", "denominator"))
            is_ruler = (numerator < denominator) & np.isin(denominator, RULER_DENOMINATORS)
            yield tokens.select_tokens(np.flatnonzero(is_ruler))
            yield replace(tokens.select_tokens(np.flatnonzero(~is_ruler)), spelling=Spelling(units, is_ambiguous=True))
        else:
            yield tokens


def _parse_number(pattern: DigitPattern) -> DualParse:
    if fraction := re.fullmatch(FRACTION, pattern.text):
        whole, numerator, denominator = (
            pattern.extract_field(fraction, name) for name in ("whole", "numerator", "denominator")
        )
        if fraction["vulgar"]:
            values = whole + unicodedata.numeric(fraction["vulgar"])
        else:
            values = (whole * denominator + numerator) / np.where(denominator, denominator, np.nan)
        return DualParse(values, values)
    match = NUMERAL.fullmatch(pattern.text)
    assert match
    return DualParse(
        *(np.broadcast_to(parse_digits(pattern, match, mark, "+", 0), len(pattern.cells)) for mark in ".,")
    )
