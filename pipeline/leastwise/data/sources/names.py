"""Column names: how they are shown, compared and made unique."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\xad\u200b\u200e\u200f\u2060\ufeff]")


def normalize_text(text: str) -> str:
    """Strip `text`, collapse its whitespace and remove its invisible characters."""
    return " ".join(INVISIBLE.sub("", text).split())


def fold_name(name: str) -> str:
    """Return a comparison key for `name` that ignores case, whitespace runs and Unicode compatibility forms."""
    return normalize_text(unicodedata.normalize("NFKC", name)).casefold()


def fold_words(name: str) -> str:
    """Return the key of `fold_name` without word separators, so that floor_m2 equals Floor M2."""
    return re.sub(r"[ _]|(?<=\w)[-.](?=\w)", "", fold_name(name))


def match_names(name: str, known: Iterable[str]) -> list[str]:
    """Return the names in `known` that equal `name` under the strictest normalization that matches any."""
    names = list(known)
    if name in names:
        return [name]
    for key in (normalize_text, fold_name, fold_words):
        target = key(name)
        if candidates := [other for other in names if key(other) == target]:
            return candidates
    return []


def deduplicate_names(names: Sequence[str]) -> tuple[str, ...]:
    """Return `names` with blank ones replaced by `column_N`, and repeated ones numbered."""
    totals, occurrences, taken = Counter(names), Counter[str](), set(names)
    unique = []
    for position, name in enumerate(names, 1):
        occurrences[name] += 1
        if not name or totals[name] > 1:
            name = f"{name} ({occurrences[name]})" if name else f"column_{position}"
            while name in taken:
                name += "_"
            taken.add(name)
        unique.append(name)
    return tuple(unique)


def shorten_text(text: str, width: int = 40) -> str:
    """Normalize `text` and truncate it to `width` characters, for a message or the ledger."""
    normalized = normalize_text(text[: 4 * width])
    return normalized if len(normalized) <= width else f"{normalized[: width - 1]}…"


def split_words(name: str) -> str:
    """Return the words of `name` in lowercase, with one space between them, as in "store id" for storeID."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[^\w#]+|_+", " ", name).lower().split())
