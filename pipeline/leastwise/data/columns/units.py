"""Looks up written units, and the conversions between them, in Pint. It is imported only for a column of quantities."""

import functools
import re
import threading
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

lazy import pint

from leastwise.data.cells.quantities import UnitConversion

# The abbreviations that Pint lacks or reads otherwise (to it, ML is a megaliter and C a coulomb), and those that are
# units even when joined to an integer. The column's other units select among several meanings.
ABBREVIATIONS = frozendict({
    "m": "meter minute month", "'": "foot minute arcminute", '"': "inch second arcsecond", "oz": "ounce fluid_ounce",
    "s": "second", "h": "hour", "d": "day", "w": "week", "wk": "week", "wks": "week", "mo": "month", "mos": "month",
    "mth": "month", "mths": "month", "y": "year", "ms": "millisecond", "min": "minute", "hr": "hour",
    "g": "gram", "gm": "gram", "gr": "gram", "mg": "milligram", "kg": "kilogram", "kilo": "kilogram",
    "kilos": "kilogram", "lb": "pound", "lbs": "pound", "t": "metric_ton", "l": "liter", "ltr": "liter",
    "ml": "milliliter", "fl oz": "fluid_ounce", "mm": "millimeter", "cm": "centimeter", "km": "kilometer",
    "sqft": "foot**2", "sqm": "meter**2", "kmh": "kph", "mpg": "mile/gallon", "kwh": "kWh", "V": "volt", "W": "watt",
    "C": "degC", "F": "degF", "deg c": "degC", "deg f": "degF", "degrees c": "degC", "degrees f": "degF",
    "B": "byte", "kb": "kilobyte", "mb": "megabyte", "gb": "gigabyte", "tb": "terabyte",
})  # fmt: skip
RARE_ABBREVIATIONS = frozendict(st="stone")  # never a unit by themselves: 21st
REGIONAL_UNITS = frozenset({"gallon", "quart", "pint", "ton"})  # The US and imperial units differ by over 10%.
CALENDAR_UNITS = frozenset({"month", "year"})
DURATION = frozenset({("second", 1)})

type Dimension = frozenset[tuple[str, Any]]  # the exponent of each base unit

_LOCK = threading.Lock()  # A registry defines prefixed units as it meets them.


class Unit(NamedTuple):
    """A unit, with its size and origin in the base units of its dimension."""

    name: str
    dimension: Dimension
    scale: Fraction = Fraction(1)
    offset: Fraction = Fraction(0)

    def convert_to(self, target: Unit) -> UnitConversion:
        """Return the conversion of values in this unit to `target`, which has the same dimension."""
        return UnitConversion(self.scale / target.scale, (self.offset - target.offset) / target.scale)


def is_abbreviation(word: str) -> bool:
    """Return whether `word` is a unit even when it is joined to an integer. A single letter must match in case."""
    return word in ABBREVIATIONS or (len(word) > 1 and word.lower() in ABBREVIATIONS)


@functools.cache
def find_units(word: str) -> tuple[Unit, ...]:
    """Return the units that `word` can stand for, the most usual first."""
    known = ABBREVIATIONS | RARE_ABBREVIATIONS
    if names := known.get(word) or known.get(word.lower()):
        return tuple(filter(None, map(_load_unit, names.split())))
    if not re.fullmatch(r"°|°?\w+([ /]\w+)*", word):
        return ()
    unit = _load_unit(word) or _load_unit(word.lower())
    return (unit,) if unit else ()


def _load_unit(expression: str) -> Unit | None:
    # Pint raises TypeError for a logarithmic unit, and ValueError for a word that is a number, such as nan.
    with _LOCK, suppress(pint.PintError, TypeError, ValueError):
        registry = _load_registry()
        unit = registry.parse_units(expression)
        zero, one = (registry.Quantity(Fraction(value), unit).to_root_units() for value in (0, 1))
        name = " ".join(name for name, _ in registry.Quantity(1, unit).unit_items())
        return Unit(name, frozenset(one.unit_items()), Fraction(one.m - zero.m), Fraction(zero.m))
    return None


@functools.cache
def _load_registry() -> Any:
    return pint.UnitRegistry(non_int_type=Fraction)
