"""Orders the levels of a label column, and canonicalizes the labels of a numeric column."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping

from leastwise.data.cells.cells import Cells
from leastwise.data.cells.labels import MAX_EXACT_INTEGER
from leastwise.data.cells.style import ParseStyle
from leastwise.data.sources.arrow import from_strings
from leastwise.results.reading import Column


def sort_levels(column: Column, levels: Collection[str]) -> list[str]:
    """Sort `levels` in the order that `column` declares, or else numbers by value and other labels alphabetically."""
    ranks: dict[str, float] = {level: rank for rank, level in enumerate(column.levels)}
    if not ranks and column.kind == "number":
        ranks = _parse_values(levels)

    def get_sort_key(level: str) -> tuple[float, str, str]:
        return ranks.get(level, math.inf), unicodedata.normalize("NFKD", level).casefold(), level

    return sorted(levels, key=get_sort_key)


def sort_numbers(labels: Collection[str]) -> tuple[str, ...]:
    """Sort `labels` by value, with those that are no numbers last."""
    values = _parse_values(labels)
    return tuple(sorted(labels, key=lambda label: (values.get(label, math.inf), label)))


def canonicalize_numbers(counts: Mapping[str, int], known_levels: Collection[str]) -> dict[str, str]:
    """Return the canonical spelling of each numeric label in `counts`.

    1.0 becomes 1, unless a label such as 3.10 shows that trailing zeros are significant. An absent member of
    `known_levels` replaces the only new label with its value, since spreadsheets add and drop such zeros.
    """
    keeps_zeros = any(re.search(r"\.\d*[1-9]0+$", label) for label in counts)
    spellings, canonical = {}, dict[str, str]()
    for label in sorted(counts, key=lambda label: (label not in known_levels, -counts[label], label)):
        short = label if keeps_zeros else re.sub(r"^(-?\d+)\.0*$", r"\1", label)
        spellings[label] = canonical.setdefault(short, label if label in known_levels else short)

    present = set(spellings.values())
    new, absent = (_index_unique_values(labels) for labels in (present - {*known_levels}, {*known_levels} - present))
    matched = {label: absent[value] for value, label in new.items() if value in absent}
    return {label: matched.get(spelling, spelling) for label, spelling in spellings.items()}


def _index_unique_values(labels: Collection[str]) -> dict[float, str]:
    values = _parse_values(labels)
    counts = Counter(values.values())
    return {value: label for label, value in values.items() if counts[value] == 1 and abs(value) < MAX_EXACT_INTEGER}


def _parse_values(labels: Collection[str]) -> dict[str, float]:
    """Return the number that each label stands for, if any."""
    style = ParseStyle("number", is_single=True)  # Formats 1 and 2 stored float32 levels in their widened form.
    numbers = Cells.from_array(from_strings(labels), style).to_numbers(style).tolist()
    return {label: number for label, number in zip(labels, numbers, strict=True) if not math.isnan(number)}
