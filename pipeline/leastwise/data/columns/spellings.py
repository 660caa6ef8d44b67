"""Decides which labels of a column mean missing, and which are variant spellings of one level."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from leastwise.data.columns.specs import ColumnSpec
from leastwise.data.sources.names import shorten_text
from leastwise.results.reading import MAX_EXAMPLES, Decision

MISSING_LABELS = (
    *("NA", "N/A", "n/a", "N.A.", "n.a.", "NaN", "nan", "NaT", "<NA>", "NULL", "null", "\\N", "?"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
)
UPPERCASE_WORDS = {"YES", "NO", "TRUE", "FALSE", "MALE", "LOW", "MED", "MID", "HIGH", "ON", "OFF", "OK", "PASS", "FAIL"}
MAX_FRACTION = 0.25  # A variant has at most this fraction of the canonical spelling's rows,
LARGE_COUNT, MAX_LARGE_FRACTION = 50, 0.01  # and from this many rows on, at most this fraction.
SHORT_ANSWERS = ({"m", "f"}, {"y", "n"}, {"t", "f"})


@dataclass(frozen=True)
class Spellings:
    """The renames of a label column, the resulting level counts, and their ledger decisions."""

    renames: dict[str, str | None]  # None is missing
    counts: dict[str, int]  # of the levels that remain
    decisions: tuple[Decision, ...]


def resolve_spellings(spec: ColumnSpec, counts: Mapping[str, int], *, na_is_missing: bool) -> Spellings:
    """Find the missing-value markers and variant spellings among the label `counts` of the column `spec`.

    Levels from the reference file and those that the source declares are not markers.
    `na_is_missing` says that numeric columns use NA.
    """
    column, settings, decisions = spec.name, spec.settings, []
    known = spec.reference.labels if spec.reference else ()
    markers = set(MISSING_LABELS if settings.missing is None else ()).difference(known, spec.declared.levels)
    if "NA" in counts and "NA" in markers and not (na_is_missing or known) and _are_codes(counts.keys() - markers):
        markers.remove("NA")
        decisions.append(Decision("na_label", column, count=counts["NA"]))
    if used_markers := sorted(markers.intersection(counts)):
        marker_count = sum(counts[marker] for marker in used_markers)
        examples = tuple(used_markers[:MAX_EXAMPLES])
        decisions.append(Decision("missing_markers", column, count=marker_count, examples=examples))

    levels = {label: count for label, count in counts.items() if label not in markers}
    if settings.merge_labels == "none":
        merges = {}
    elif known:
        merges = _match_known(levels, known)
    else:
        merges = _merge_variants(levels, merge_all=settings.merge_labels == "all")
    variants: dict[str, list[str]] = {}
    for variant, level in merges.items():
        variants.setdefault(level, []).append(variant)
        levels[level] = levels.get(level, 0) + levels.pop(variant)
    for level, spellings in sorted(variants.items())[: 4 * MAX_EXAMPLES]:
        row_count = sum(counts[variant] for variant in spellings)
        examples = tuple(map(shorten_text, spellings[:MAX_EXAMPLES]))
        decisions.append(Decision("labels_merged", column, shorten_text(level), row_count, examples=examples))
    unlisted = sorted(variants)[4 * MAX_EXAMPLES :]
    if other_count := sum(counts[variant] for level in unlisted for variant in variants[level]):
        decisions.append(Decision("labels_merged", column, count=other_count))
    for similar in [group for group in _group_labels(levels, _normalize_loose) if len(group) > 1][:MAX_EXAMPLES]:
        decisions.append(Decision("labels_similar", column, examples=tuple(map(shorten_text, similar[:MAX_EXAMPLES]))))
    return Spellings({**dict.fromkeys(markers), **merges}, levels, tuple(decisions))


def _are_codes(labels: set[str]) -> bool:
    codes = [label for label in labels if re.fullmatch(r"[A-Z]{2,5}", label)]
    return len(codes) >= 0.75 * len(labels) and not UPPERCASE_WORDS.issuperset(codes)


def _normalize_strict(label: str) -> str:
    """Normalize the Unicode form of `label` and drop an integer's .0, but keep 10² distinct from 102."""
    marked = re.sub(r"(?<=\d)(?=[²³¹¼-¾⁰-₉⅐-⅞])", "^", label)
    compatible = unicodedata.normalize("NFKC", marked).replace("’", "'")
    return re.sub(r"^(-?\d+)\.0+$", r"\1", compatible)


def _fold_case(label: str) -> str:
    return _normalize_strict(label).casefold().removesuffix(".").removesuffix("。")


def _normalize_loose(label: str) -> str:
    """Also ignore case, a final period, and spaces other than those between digits."""
    return re.sub(r"(?<!\d) | (?!\d)", "", _fold_case(label))


def _is_spacing_variant(first: str, second: str) -> bool:
    """Return true for 10mg and 10 mg. A space between letters is significant, as in "no table"."""
    compact = {re.sub(r"(?<![^\W\d]) | (?![^\W\d])", "", label) for label in (first, second)}
    return len(compact) == 1 and _only_adds_spaces(first, second)


def _only_adds_spaces(first: str, second: str) -> bool:
    """Return true for NewYork and New York, and false for Ann Eames and Anne Ames."""
    shorter, longer = sorted((first, second), key=len)
    return bool(re.fullmatch(" ?".join(map(re.escape, shorter)), longer))


def _group_labels(counts: Mapping[str, int], key: Callable[[str], str]) -> Iterable[list[str]]:
    """Group the labels in `counts` by `key`, with the most frequent first in each group."""
    groups: dict[str, list[str]] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], len(label.encode()), label)):
        groups.setdefault(key(label), []).append(label)
    return groups.values()


def _merge_variants(counts: Mapping[str, int], *, merge_all: bool) -> dict[str, str]:
    merges = {other: canonical for canonical, *others in _group_labels(counts, _normalize_strict) for other in others}
    merged = dict(counts)
    for other, canonical in merges.items():
        merged[canonical] += merged.pop(other)
    groups = list(_group_labels(merged, _normalize_loose))
    recased = {group[0] for group in groups if _differs_in_case(group)}
    file_order = {label: index for index, label in enumerate(merged)}
    are_abbreviations = len(recased) == len(groups) > 2 and all(_is_regular_case(label) for label in merged)
    for group in groups:
        can_merge = len(groups) > 1 and (are_abbreviations or not _is_case_significant(group, merged))
        # Another source recases several labels or uses capitals, whereas Polish and polish differ in meaning.
        is_recased = can_merge and group[0] in recased and (len(recased) > 1 or any(map(str.isupper, group)))
        is_dominant = all(_is_rare(merged[other], merged[group[0]]) for other in group[1:])
        canonical = _choose_spelling(group, file_order) if is_recased and not is_dominant else group[0]
        for other in (label for label in group if label != canonical):
            is_variant = is_recased or (can_merge and _is_rare(merged[other], merged[canonical]))
            is_variant = is_variant and _only_adds_spaces(_fold_case(canonical), _fold_case(other))
            if merge_all or is_variant or _is_spacing_variant(canonical, other):
                merges[other] = canonical
    return {other: merges.get(canonical, canonical) for other, canonical in merges.items()}


def _differs_in_case(spellings: Collection[str]) -> bool:
    return len(set(map(_fold_case, spellings))) < len({label.removesuffix(".") for label in spellings})


def _is_regular_case(label: str) -> bool:
    return len(label) > 1 and label in (label.lower(), label.upper(), label.title())


def _choose_spelling(spellings: Collection[str], file_order: Mapping[str, int]) -> str:
    """Return the first of `spellings` in `file_order`, preferring one in mixed case."""
    return min(spellings, key=lambda label: (label.isupper() or label.islower(), file_order[label]))


def _is_rare(count: int, canonical_count: int) -> bool:
    max_fraction = MAX_FRACTION if count < LARGE_COUNT else MAX_LARGE_FRACTION
    return count <= max_fraction * canonical_count or count == 1 < canonical_count


def _is_case_significant(spellings: Collection[str], levels: Collection[str]) -> bool:
    """Return whether `spellings` are case-sensitive codes, such as Aa and aa or a0Bx7 and a0bX7, and not words.

    A spelling with a final period is a typing error, and is ignored.
    """
    codes = {_normalize_strict(label) for label in spellings if not label.endswith((".", "。"))}
    has_letters = any(map(str.isalpha, "".join(codes)))
    if len(codes) == 1 or not has_letters or any(code.upper() in UPPERCASE_WORDS for code in codes):
        return False
    if len(levels) < 10 and set(map(_normalize_loose, levels)) in SHORT_ANSWERS:
        return False
    irregular = [code for code in codes if code not in (code.lower(), code.upper(), code.title())]
    is_key = any(len(code) <= 4 or re.fullmatch(r"\w*\d\w*", code) for code in irregular)
    return is_key or any(len(code) <= 2 for code in codes)


def _match_known(counts: Mapping[str, int], known: tuple[str, ...]) -> dict[str, str]:
    """Map each new label to the only `known` level that it resembles. A spreadsheet may have turned 007 into 7."""
    merges: dict[str, str] = {}
    unknown = counts.keys() - set(known)
    for key in (_normalize_strict, _normalize_loose, lambda text: re.sub(r"^0+(?=\d+$)", "", _normalize_strict(text))):
        unique = {key(group[0]): group[0] for group in _group_labels(dict.fromkeys(known, 1), key) if len(group) == 1}
        merges = {label: unique[key(label)] for label in sorted(unknown) if key(label) in unique} | merges
    return {label: level for label, level in merges.items() if not _is_case_significant([label, level], known)}
