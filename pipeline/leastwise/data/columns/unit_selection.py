"""Chooses the unit of a column of quantities, and the conversion of each unit that its cells are written in."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

from leastwise.data.cells.numerals import BOOLEAN, CURRENCY, PERCENT
from leastwise.data.cells.quantities import Spelling, UnitConversion, normalize_unit
from leastwise.data.cells.style import TypeEvidence
from leastwise.data.columns.specs import ColumnSpec
from leastwise.data.columns.units import (
    CALENDAR_UNITS,
    DURATION,
    REGIONAL_UNITS,
    Dimension,
    Unit,
    find_units,
    is_abbreviation,
)
from leastwise.data.sources.names import split_words

SIGN_PAIRS = ("CR/DR", "CR/DB", "CREDIT/DEBIT", "C/D", "H/S", "N/S", "E/W", "AD/BC", "CE/BCE")  # positive/negative
DURATION_UNIT = "days"  # as for the durations of typed sources
MAX_UNITS = 12  # More distinct words after numbers are no units.
MAX_UNKNOWN_UNITS = 4
PERIOD_NAME = re.compile(r"second|hour|day|week|month|year")  # In "sleep last week", the week is no unit.
MEASUREMENT_NAME = re.compile(
    r"(.* )?(height|ht|weight|wt|mass|length|width|depth|thickness|diameter|distance|age|gest(ation)?|ga|duration"
    r"|pace|speed|volume|dose|price|cost|salary|wage|amount|balance|concentration|temp(erature)?|pressure|bp|odds)"
    r"( (in )?([kcm]?[glm]|ft|in|lbs?|oz|s|sec|min|h|days|weeks|years|usd|eur))*"
)
AS_LABELS = 'or set its type to "category" in a job file.'


@dataclass(frozen=True)
class ColumnUnit:
    """The unit of a column, and the conversions to it."""

    name: str = ""
    conversions: frozendict[str, UnitConversion] = frozendict()  # by written unit
    error: str | None = None  # why the cells cannot be converted, as the predicate of a sentence
    is_approximate: bool = False  # whether periods of no fixed length are converted
    is_sign: bool = False  # whether `name` is a pair of sign suffixes
    is_declared: bool = False  # whether the header, the settings or the reference file state it


def choose_unit(evidence: TypeEvidence, spec: ColumnSpec) -> ColumnUnit | None:
    """Return the unit of the column with `evidence` and `spec`, or None unless its cells are quantities."""
    counts = evidence.quantities.counts
    words = _count_words(counts)
    text_count = sum(count for spelling, count in counts.items() if not spelling.is_numeral)
    is_numeric = 2 * (evidence.number_count + evidence.bound_count + text_count) > evidence.cell_count
    if not words or len(words) > MAX_UNITS or not (is_numeric or spec.fixed_kind == "number"):
        return None
    return _choose_signs(evidence, spec, words) or _choose_measure(evidence, spec, words)


def is_measurement_name(name: str) -> bool:
    """Return whether `name` ends in a measured property, with or without a unit, as in height_ft_in."""
    return bool(MEASUREMENT_NAME.fullmatch(split_words(name)))


def count_as_numbers(evidence: TypeEvidence, unit: ColumnUnit | None) -> TypeEvidence:
    """Return `evidence` with the quantities that `unit` converts counted as ordinary numbers."""
    if not unit:
        return evidence
    converted = _select_convertible(evidence.quantities.counts, unit.conversions)
    text_count = sum(count for spelling, count in converted.items() if not spelling.is_numeral)
    single_count = sum(
        n for (units, _, is_numeral), n in converted.items() if not (units[1:] or is_numeral) and units[0]
    )
    annotated = max(0, evidence.annotated - (sum(converted.values()) - text_count))
    return replace(
        evidence,
        number_count=evidence.number_count + text_count,
        text_count=evidence.text_count - text_count,
        tagged=max(0, evidence.tagged - text_count),
        word_count=max(0, evidence.word_count - single_count),
        annotated=annotated,
        suffixes=evidence.suffixes.difference(unit.conversions),
        fractional=1,
    )


def is_sign_pair(unit: str) -> bool:
    """Return whether `unit` names a positive and a negative suffix, in either order of those in `SIGN_PAIRS`."""
    return any(set(pair.split("/")) == set(unit.split("/")) for pair in SIGN_PAIRS)


def _count_words(counts: Mapping[Spelling, int]) -> Counter[str]:
    """Count the cells that have each written unit, the most frequent first."""
    words = Counter[str]()
    for spelling, count in counts.items():
        words.update(dict.fromkeys(spelling.units, count))
    return Counter(dict(sorted(words.items(), key=lambda item: (-item[1], item[0]))))


def _select_convertible(counts: Mapping[Spelling, int], words: Collection[str]) -> dict[Spelling, int]:
    return {spelling: count for spelling, count in counts.items() if all(word in words for word in spelling.units)}


def _count_bare(evidence: TypeEvidence) -> int:
    """Count the numbers other than zero that have no unit."""
    quantities = evidence.quantities
    numeral_count = sum(count for spelling, count in quantities.counts.items() if spelling.is_numeral)
    return evidence.number_count - numeral_count - quantities.zero_count + _count_words(quantities.counts)[""]


def _get_pinned_unit(spec: ColumnSpec) -> str:
    """Return the unit that the reference file or the settings give the column, unless it is no word."""
    unit = (spec.reference and spec.reference.unit) or spec.settings.written_unit or ""
    return "" if unit in (PERCENT, BOOLEAN) or re.fullmatch(CURRENCY, unit) else unit


def _choose_signs(evidence: TypeEvidence, spec: ColumnSpec, words: Counter[str]) -> ColumnUnit | None:
    """Return the conversions of sign suffixes, as in 12.50 DR and 40.7°N, if `words` are such a pair."""
    matches = {word: re.fullmatch(rf"(?:({CURRENCY}) )?°?(.*)", word) for word in words}
    suffixes = {word: match[2].upper() for word, match in matches.items() if match}
    currencies = {match[1] for match in matches.values() if match} - {None}
    present, pinned = set(suffixes.values()), _get_pinned_unit(spec).upper()
    is_amounts = evidence.quantities.decimal_count or evidence.has_many_values
    is_spaced = any(not spelling.is_ambiguous for spelling in evidence.quantities.counts)
    for pair in SIGN_PAIRS if len(currencies) < 2 else ():
        sides = pair.split("/")
        is_pinned = sorted(pinned.split("/")) == sorted(sides)
        # A single letter shows a sign only beside its opposite: 5 N is a force, and 12C a seat.
        is_shown = len(present) == 2 and (is_spaced or evidence.quantities.decimal_count) if len(pair) == 3 else True
        if not (present <= set(sides) and (is_pinned or (is_shown and is_amounts))):
            continue
        name = pinned if is_pinned else pair
        signs = {word: UnitConversion(Fraction(1 if suffixes[word] == name.split("/")[0] else -1)) for word in words}
        is_doubtful = not is_pinned and pair.startswith("CR") and present == {sides[0]} and _count_bare(evidence) > 0
        error = (
            f"has {sides[0]} after some numbers and nothing after others, so {sides[0]} could be either sign. In a job "
            f'file, set its written_unit to "{sides[1]}/{sides[0]}" if {sides[0]} is negative, or else to "{pair}".'
        )
        return ColumnUnit(name, frozendict(signs), error if is_doubtful else None, is_sign=True)
    return None


def _choose_measure(evidence: TypeEvidence, spec: ColumnSpec, words: Counter[str]) -> ColumnUnit | None:
    counts, pinned = evidence.quantities.counts, _get_pinned_unit(spec)
    certain = _count_words({spelling: count for spelling, count in counts.items() if not spelling.is_ambiguous})
    has_fractions = bool(words[""]) and (2 * certain[""] >= words[""] or spec.fixed_kind == "number")
    fractions = frozendict({"": UnitConversion()} if has_fractions else {})
    eligible = [word for word in words if word and (word in certain or is_abbreviation(word) or word == pinned)]
    if not eligible:
        return ColumnUnit(conversions=fractions) if fractions else None

    meanings = {word: find_units(word) or (_define_unit(word),) for word in eligible}
    declared = {pinned: find_units(pinned)[:1] or (_define_unit(pinned),)} if pinned else _find_header_units(spec.name)
    preferred = [*(unit.dimension for unit in units) for units in (*declared.values(), *meanings.values())]
    if evidence.quantities.seconds_count > evidence.cell_count / 4:
        preferred.insert(0, DURATION)

    def select_units(dimension: Dimension) -> dict[str, Unit]:
        return _select_meanings(meanings, dimension, [*units for units in declared.values()])

    dimension = max(preferred, key=lambda key: sum(_select_convertible(counts, {"", *select_units(key)}).values()))
    units = select_units(dimension)
    target = next(((word, unit) for word in declared for unit in declared[word] if unit.dimension == dimension), None)
    converted = _select_convertible(counts, {*units, *fractions})
    if not units or not ((pinned and target) or _is_unit_shown(evidence, converted, is_declared=bool(target))):
        return ColumnUnit(conversions=fractions) if fractions else _reject_compounds(evidence, words)

    name, unit = target or _choose_written_unit(converted, units)
    conversions = fractions | {word: written.convert_to(unit) for word, written in units.items()}
    scales = {written.name: word for word, written in units.items()}
    is_converted = len({unit.name, *scales}) > 1
    others = _count_words({s: n for s, n in counts.items() if s not in converted and not s.is_ambiguous})
    others.update(evidence.units)
    other = next((word for word, _ in others.most_common() if word not in conversions), None)
    error = None
    if pinned and not target:
        error = f"is in {name}, which cannot be converted to {pinned}. Write it in {pinned}."
        error = error if spec.reference else None  # A job reports the change of unit.
    elif other is not None and others[other] > max(1, evidence.cell_count / 100):
        error = (
            f"mixes numbers in {next(iter(units))} and in {other or 'no unit'}. Convert them to one unit, {AS_LABELS}"
        )
    elif is_converted and (regional := REGIONAL_UNITS & {unit.name, *scales}):
        error = f"needs a conversion of {min(regional)}s, which could be US or imperial. Write it in one unit."
    elif is_converted and not target and _count_bare(evidence) > 0:
        error = (
            f"has numbers in {' and in '.join(scales.values())}, and others with no unit. Name the unit of those in a "
            f'job file, as written_unit = "{next(iter(units))}", or write a unit in every cell.'
        )
    is_approximate = is_converted and not CALENDAR_UNITS.isdisjoint(scales)
    return ColumnUnit(name, conversions, error, is_approximate, is_declared=bool(target))


def _define_unit(word: str) -> Unit:
    """Return a unit that Pint lacks, such as rooms. It converts only to its own singular or plural."""
    name = word.lower().removesuffix("s")
    return Unit(name, frozenset({(f"[{name}]", 1)}))


def _find_header_units(header: str) -> dict[str, tuple[Unit, ...]]:
    """Return the units that `header` may state, as in weight_kg, Glucose (mg/dL) or hours worked."""
    return {unit: find_units(unit) for unit in map(normalize_unit, _iter_header_words(header))}


def _iter_header_words(header: str) -> Iterator[str]:
    yield from re.findall(r"[(\[](?:in )?([^()\[\]]+)[)\]]", header)
    words = re.findall(r"°?[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", header))
    words = words[: words.index("per")] if "per" in words else words
    if len(words) > 2:
        yield "/".join(words[-2:])
    for index, word in reversed(list(enumerate(words))):
        is_last = 0 < index == len(words) - 1 and (len(word) > 1 or is_abbreviation(word) or word in "cf")
        if (is_last and not PERIOD_NAME.fullmatch(word.lower())) or re.fullmatch(r"\w{3,}s", word):
            yield word.upper() if word in ("c", "f") else word.replace("2", "²").replace("3", "³")


def _select_meanings(
    meanings: Mapping[str, tuple[Unit, ...]], dimension: Dimension, declared: Collection[Unit]
) -> dict[str, Unit]:
    """Return the unit of `dimension` for each word in `meanings` that has one. Beside years, m is a month."""
    options = {word: [unit for unit in units if unit.dimension == dimension] for word, units in meanings.items()}
    usual = [*declared, *(units[0] for units in options.values() if units)]
    is_calendar = any(unit.name in CALENDAR_UNITS for unit in usual)
    return {word: units[-1 if is_calendar else 0] for word, units in options.items() if units}


def _is_unit_shown(evidence: TypeEvidence, converted: Mapping[Spelling, int], *, is_declared: bool) -> bool:
    """Return whether the cells in `converted` are quantities, and not labels or numbers with a flag or magnitude."""
    quantities, word = evidence.quantities, next(filter(None, _count_words(converted)), None)
    is_majority = 2 * sum(converted.values()) > evidence.cell_count
    if word is None:
        return False
    if not find_units(word):  # Any word is a unit if it follows most numbers: 3 rooms, but not 3 Series or 2019 Fall.
        word_count, has_decimals = (
            len(_count_words(quantities.counts)),
            4 * quantities.decimal_count > evidence.cell_count,
        )
        if word.islower() and is_majority:
            return len(quantities.cells) > 2
        is_sole = is_majority and (word_count == 1 or not word.istitle())
        return evidence.has_many_values and (is_sole or (has_decimals and word_count <= MAX_UNKNOWN_UNITS))
    if all(spelling.is_ambiguous for spelling in converted):
        is_magnitude = all(spelling.is_numeral for spelling in converted)
        return (
            (is_majority or not is_magnitude)
            if is_declared
            else is_majority and evidence.has_many_values and not is_magnitude
        )
    return is_declared or is_majority or len(word) > 1 or is_abbreviation(word)  # A laboratory's 0.5 U is a bound.


def _reject_compounds(evidence: TypeEvidence, words: Counter[str]) -> ColumnUnit | None:
    """Return an error if most cells are sums of a few units that cannot be converted, such as 5 Std 48 Min."""
    counts = evidence.quantities.counts
    compound_count = sum(count for spelling, count in counts.items() if spelling.units[1:])
    if 2 * compound_count <= evidence.cell_count or len(words) > MAX_UNKNOWN_UNITS:
        return None
    if evidence.quantities.are_bands(compound_count):  # 15 to 19 years
        return None
    return ColumnUnit(error=f"has numbers in {' and '.join(words)} within one cell. Write one number each, {AS_LABELS}")


def _choose_written_unit(converted: Mapping[Spelling, int], units: Mapping[str, Unit]) -> tuple[str, Unit]:
    """Return the most frequent of `units`, or the smallest part of a compound. Mixed durations count days."""
    parts = {word for spelling in converted if spelling.units[1:] for word in spelling.units}
    word = min(sorted(parts), key=lambda part: units[part].scale) if parts else next(iter(units))
    unit, names = units[word], {unit.name for unit in units.values()}
    if unit.dimension == DURATION and len(names) > 1 and not names <= CALENDAR_UNITS:
        return DURATION_UNIT, find_units(DURATION_UNIT)[0]
    is_usual_meaning = word not in "'\"" and (unit,) == (find_units(word)[:1] or (unit,))
    return (word if is_usual_meaning else unit.name), unit
