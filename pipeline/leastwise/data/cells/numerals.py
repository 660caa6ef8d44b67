"""Parses formatted numbers: 1.234,5, ($1,200), 12%, 3 kg, 4.2K, 8.9 p, TRUE."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from leastwise.arrays import Floats, Ints, Mask
from leastwise.data.cells.patterns import DigitPattern, DualParse
from leastwise.data.sources.arrow import from_bytes, to_numpy

PERCENT, BOOLEAN = "%", "true/false"
CURRENCY = (
    r"(?:US|[ACNRS]|AU|CA|HK|NZ|NT|MX)?\$|[€£¥₹₩₽₺₪₫₱₦฿元円]|kr\.?|zł|Kč|Rs\.?|Fr\."
    r"|USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|INR|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR|HKD|SGD|KRW"
)
MAGNITUDES = frozendict(  # Suffixes, and their powers of ten
    dict.fromkeys(("k", "K", "thousand"), 3)
    | dict.fromkeys(("m", "M", "MM", "mn", "Mn", "million"), 6)
    | dict.fromkeys(("b", "B", "bn", "Bn", "billion"), 9)
    | {"万": 4, "亿": 8}
)
FLAG = (  # Status flags of statistical offices, and footnote marks
    r"(?: (?!bn)[bcdefnprsuz]{1,3})+| [EPR]| ?\((?:[a-z]{1,3}|[EPR])\)"
    r"|(?: ?\[(?:[A-Za-z]{1,3}|(?:[Nn]ote )?99?)\])+| ?[*†‡ᵖʳᵉᴱ]{1,3}"
)
NUMERAL = re.compile(
    rf"'?(?P<open>\()? ?(?P<sign>[-+])? ?(?P<before>{CURRENCY}|%)? ?(?P<late_sign>[-+(])? ?"
    r"(?P<body>[.,]?9(?:[9.,' ]*9)?\.?)"
    rf"(?:(?P<exponent>[eE][-+]?9{{1,4}})| ?(?P<suffix>{'|'.join(MAGNITUDES)}))?? ?(?P<early_close>\))? ?"
    rf"(?P<after>{CURRENCY}|%)? ?(?P<close>[-)])?(?P<flag>{FLAG})?"
)
CONSTANTS = frozendict(true=1.0, false=0.0, yes=1.0, no=0.0) | {
    f"{sign}{word}": -np.inf if sign == "-" else np.inf for sign in ("", "+", "-") for word in ("inf", "infinity", "∞")
}
ACCOUNTING_ZERO = re.compile(rf"(?P<before>{CURRENCY}) ?-|- ?(?P<after>{CURRENCY})")


@dataclass(frozen=True)
class ParsedNumerals:
    """Tokens parsed as numbers. The first reading uses a decimal point, and the second a decimal comma."""

    values: DualParse
    units: dict[str, Ints]  # token indices by unit
    suffixes: dict[str, Ints]  # token indices by magnitude suffix
    flagged: Mask
    formatted: Mask  # with no flag or suffix, but more than digits, a sign and a decimal mark
    is_yes_no: Mask  # yes and no, which are labels unless numbers are requested

    @property
    def abbreviated(self) -> Mask:
        """Mask of the tokens with a magnitude suffix."""
        is_abbreviated = np.zeros(len(self.flagged), np.bool_)
        for cells in self.suffixes.values():
            is_abbreviated[cells] = True
        return is_abbreviated


def is_numeral_pattern(pattern: str) -> bool:
    """Return whether the digit `pattern` matches a number, a named constant or an accounting zero."""
    return pattern.lower() in CONSTANTS or bool(NUMERAL.fullmatch(pattern) or ACCOUNTING_ZERO.fullmatch(pattern))


def parse_numerals(patterns: Iterable[DigitPattern], token_count: int, *, points: bool) -> ParsedNumerals:
    """Parse the `token_count` tokens in `patterns` as numbers. 5% is 5 if `points` is true, and otherwise 0.05."""
    values = DualParse.create_empty(token_count)
    flagged, formatted, is_yes_no = np.zeros((3, token_count), np.bool_)
    units: dict[str, list[Ints]] = {}
    suffixes: dict[str, list[Ints]] = {}
    for pattern in patterns:
        cells, word, unit = pattern.cells, pattern.text.lower(), ""
        if word in CONSTANTS:
            values.first[cells] = values.second[cells] = CONSTANTS[word]
            unit, is_yes_no[cells] = BOOLEAN if np.isfinite(CONSTANTS[word]) else "", word in ("yes", "no")
        elif zero := ACCOUNTING_ZERO.fullmatch(pattern.text):
            values.first[cells] = values.second[cells] = 0.0
            unit, formatted[cells] = zero["before"] or zero["after"], True
        elif (match := NUMERAL.fullmatch(pattern.text)) and (sign := _get_sign(match)):
            unit, suffix = _get_unit(match), _get_suffix(match)
            if suffix == "b" and not unit:  # 3b is a label.
                continue
            power = MAGNITUDES.get(suffix, 0) - (2 if unit == PERCENT and not points else 0)
            values.first[cells] = parse_digits(pattern, match, ".", sign, power)
            values.second[cells] = parse_digits(pattern, match, ",", sign, power)
            if suffix:
                suffixes.setdefault(suffix, []).append(cells)
            elif match["flag"]:
                flagged[cells] = True
            else:
                formatted[cells] = not re.fullmatch(r"[-+]?9*[.,]?9*([eE][-+]?9+)?", pattern.text)
        if unit:
            units.setdefault(unit, []).append(cells)
    by_unit, by_suffix = ({key: np.concatenate(group[key]) for key in group} for group in (units, suffixes))
    return ParsedNumerals(values, by_unit, by_suffix, flagged, formatted, is_yes_no)


def _get_suffix(match: re.Match[str]) -> str:
    """Return the magnitude suffix of `match`. In $5 b, the letter is no flag."""
    return match["suffix"] or ("b" if match["before"] and match["flag"] == " b" else "")


def _get_sign(match: re.Match[str]) -> str | None:
    marks = "".join(match[name] or "" for name in ("open", "sign", "late_sign", "early_close", "close"))
    return {"": "+", "+": "+", "-": "-", "()": "-"}.get(marks)


def _get_unit(match: re.Match[str]) -> str:
    unit = match["before"] or match["after"] or ""
    return {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£"}.get(unit, unit)


def parse_digits(pattern: DigitPattern, match: re.Match[str], mark: str, sign: str, power: int) -> Floats | float:
    """Rewrite the cells, times 10^power, as plain decimals, so that one correctly rounded parser reads every form."""
    integer_part, _, fraction = match["body"].partition(mark)
    is_grouped = re.fullmatch(r"9{1,3}([.,' ])999(\1(?:999))*|9{1,2}(,99)+,999", integer_part)
    if (integer_part.strip("9") and not is_grouped) or not re.fullmatch(r"9*|(999 )+9{1,3}", fraction):
        return np.nan
    point = 2 + integer_part.count("9") + power
    digits = ("00" + "9" * match["body"].count("9")).ljust(point, "0")
    template = f"{sign}{digits[:point]}.{digits[point:]}{match['exponent'] or ''}".encode()
    text = np.tile(np.frombuffer(template, np.uint8), (len(pattern.cells), 1))
    text[:, text[0] == ord("9")] = pattern.digits[:, : template.count(b"9")]  # A footnote's digits come last.
    values = to_numpy(from_bytes(np.arange(len(text) + 1) * len(template), text).cast(pa.float64()))
    return np.where(pattern.digits[:, 0] == ord("0"), np.nan, values) if is_grouped else values  # 0.125 is not 125.
