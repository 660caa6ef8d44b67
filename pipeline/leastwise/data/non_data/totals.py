"""Detects total rows and other summary rows.

A candidate must hold a statistic of neighbouring rows. It is dropped only if the probability of a chance match, times
a factor for each layout signal, is at most `MAX_CHANCE`.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, takewhile

import numpy as np

from leastwise.data.non_data.aggregates import MEAN, SD, SUM, ColumnSums, Statistic, estimate_chance, find_statistic
from leastwise.data.non_data.outline import TOTAL, TOTAL_CJK, TOTAL_MENTION, Candidate, Outline
from leastwise.engine.summaries import merge, merge_all

type Parts = Sequence[ColumnSums | Candidate]

MAX_CHANCE = 1e-4
LAYOUT_FACTORS = frozendict(  # A sum counts as a signal because observations are seldom so extreme.
    sum=0.1, at_boundary=0.1, follows_blank=0.1, text_start=1e-3, multiple=1e-3, no_label=100, family_mismatch=10
)
MAX_NESTED_GROUPS = 60  # by a total of subtotals, other than the whole file's


@dataclass(frozen=True)
class Match:
    """A statistic of some rows that a candidate holds, and the probability of that by chance."""

    statistic: Statistic
    rows: ColumnSums
    chance: float


@dataclass(frozen=True)
class SummaryRows:
    """The result of total-row detection: the row numbers to drop, and the candidates that are kept or unresolved."""

    dropped: list[int]
    kept: list[Candidate]  # although labelled as summaries
    unresolved: list[Candidate]


def find_totals(outline: Outline, *, needs_label: bool) -> SummaryRows:
    """Find the summary rows of `outline`, first below their observations and then above them.

    With `needs_label`, only labelled rows can be dropped.
    """
    with np.errstate(all="ignore"):
        below, unproven = _search_summaries(outline.parts, needs_label)
        remaining = [part for part in outline.parts if not (isinstance(part, Candidate) and part in below)]
        summaries = below | _search_summaries(remaining[::-1], needs_label=True)[0]
        suspects = [*_iter_suspects(outline.parts, summaries)]
    others = [row for row in _filter_candidates(outline.parts) if row.label and row not in summaries]
    kept = [row for row in others if _is_total_label(row.label) or (row in unproven and row is outline.parts[-1])]
    return SummaryRows(sorted(row.number for row in summaries), kept, sorted({*suspects}, key=lambda row: row.number))


def _search_summaries(parts: Parts, needs_label: bool) -> tuple[dict[Candidate, Match], set[Candidate]]:
    """Return the proven summaries, and the rows that match without proof, which are then treated as observations."""
    unproven: set[Candidate] = set()
    while True:
        matches = _match_candidates(parts, unproven, needs_label)
        if not (weak := _find_unproven(parts, matches)):
            return matches, unproven
        unproven |= weak


def _match_candidates(parts: Parts, excluded: Collection[Candidate], needs_label: bool) -> dict[Candidate, Match]:
    """Compare each candidate with the whole file, and with the groups of observations that end at it."""
    overall = with_levels = None
    for part in parts:
        label = part.label if isinstance(part, Candidate) else ""
        overall = overall if label else merge(overall, _get_sums(part))
        with_levels = with_levels if _mentions_total(label) else merge(with_levels, _get_sums(part))
    matches: dict[Candidate, Match] = {}
    groups: list[ColumnSums] = []  # each ended by a summary
    above = group = since_label = None
    used: set[tuple[str, Statistic, np.floating]] = set()  # Adjacent rows do not repeat a summary.
    for part in parts:
        match = None
        if isinstance(part, Candidate) and part not in excluded and (part.label or not needs_label):
            nested = () if group else accumulate(groups[: -MAX_NESTED_GROUPS - 1 : -1], merge)
            spans = (group, since_label, *nested, above, overall, with_levels) if part.label else (above,)
            options = _iter_matches(part, dict.fromkeys(filter(None, spans)))
            match = next((m for m in options if (part.label, m.statistic, m.rows.counts.sum()) not in used), None)
        if match and isinstance(part, Candidate):
            matches[part] = match
            used.add((part.label, match.statistic, match.rows.counts.sum()))
            groups += [group] if group else []
            group = since_label = None
        else:
            above, group, used = merge(above, _get_sums(part)), merge(group, _get_sums(part)), set()
            since_label = None if isinstance(part, Candidate) and part.label else merge(since_label, _get_sums(part))
    return matches


def _iter_matches(row: Candidate, spans: Collection[ColumnSums]) -> Iterator[Match]:
    named = None if _mentions_total(row.label) else find_statistic(row.label)
    for statistic in [named] if named else [SUM, MEAN] if row.label else [SUM, MEAN, SD]:
        for sums in spans:
            chance = estimate_chance(row.values, row.tolerance, statistic, sums, exactly=not row.label)
            if chance is None or not (row.label or (chance < 0.02 and sums.counts.max() >= 5)):
                continue
            # The centre point of an experiment is a mean, and so is a row whose gaps were filled with means.
            is_center = not row.label or np.isclose(row.values, (sums.low + sums.high) / 2).any()
            could_be_observed = statistic is MEAN and is_center and not (row.follows_blank or row.starts_with_text)
            yield Match(statistic, sums, 1.0 if could_be_observed else chance)


def _find_unproven(parts: Parts, matches: dict[Candidate, Match]) -> set[Candidate]:
    """Return the `matches` that could be chance. Adjacent matches, and rows of one family, are evaluated jointly."""
    log_chance: dict[str | int, float] = defaultdict(float)  # by family, in base 10
    log_factor: dict[str | int, float] = defaultdict(lambda: math.inf)  # the smallest of each family
    for is_match, adjacent in groupby(parts, matches.__contains__):
        run = _filter_candidates(adjacent)
        chance = np.log10([matches[row].chance for row in run] if is_match else LAYOUT_FACTORS["family_mismatch"]).sum()
        factor = math.log10(_compute_layout_factor(run, matches, parts)) if is_match else math.inf
        for family in map(_get_family, run):
            log_chance[family] += chance
            log_factor[family] = min(log_factor[family], factor)
    proven = {family for family in log_chance if log_chance[family] + log_factor[family] <= math.log10(MAX_CHANCE)}
    return {row for row in matches if _get_family(row) not in proven}


def _compute_layout_factor(run: Sequence[Candidate], matches: dict[Candidate, Match], parts: Parts) -> float:
    checked = {matches[row].statistic for row in run if matches[row].statistic.formulas}
    is_labeled, is_last = any(row.label for row in run), run[-1] is parts[-1]
    signals = {
        "sum": SUM in checked,
        "at_boundary": is_last or run[0] is parts[0],
        "follows_blank": run[0].follows_blank,
        "text_start": run[0].starts_with_text,
        "multiple": len(checked) > 1,
        "no_label": not is_labeled,
    }
    factor = math.prod(LAYOUT_FACTORS[name] for name in signals if signals[name])
    return factor if checked and (is_labeled or is_last) else math.inf


def _iter_suspects(parts: Parts, summaries: Collection[Candidate]) -> Iterator[Candidate]:
    """Yield the rows that are positioned like summaries, although their values do not prove it."""
    others = [row for row in _filter_candidates(parts) if row not in summaries]
    failed, proven = Counter(map(_get_family, others)), Counter(map(_get_family, summaries))
    yield from (row for row in others if proven[_get_family(row)] > failed[_get_family(row)])  # a stale subtotal

    footer = _filter_candidates(takewhile(lambda part: isinstance(part, Candidate), parts[:0:-1]))[::-1]
    start = max((index for index, row in enumerate(footer) if row.follows_blank), default=0)
    is_apart = any(row.follows_blank and (row.label or row in summaries) for row in footer[start : start + 1])
    follows_summary = False
    for row in footer[start:]:
        is_named = bool(row.label) and failed[_get_family(row)] == 1
        if row not in summaries and is_named + follows_summary + (is_apart or row.starts_with_text) > 1:
            yield row
        follows_summary |= row in summaries

    above = [_get_sums(part) for part in parts[:-1] if part not in summaries]
    for last in (row for row in footer[-1:] if above and row not in summaries):
        if _is_nearly_total(last, merge_all(above), is_unique=failed[_get_family(last)] == 1):
            yield last


def _is_nearly_total(row: Candidate, above: ColumnSums, *, is_unique: bool) -> bool:
    is_near = (row.values > above.high) & (np.abs(row.values / above.sums - 1) < 0.3) & (above.counts >= 3)
    exact_count = np.count_nonzero(is_near & (np.abs(row.values - above.sums) <= row.tolerance) & (above.counts >= 5))
    near_count, cell_count = np.count_nonzero(is_near), float(row.sums.counts.sum())
    if not _mentions_total(row.label):
        return bool(exact_count >= max(2, cell_count / 2))
    is_specific = near_count > 1 or cell_count < np.count_nonzero(above.counts)
    return bool(exact_count or (is_unique and 2 * near_count > cell_count and is_specific))


def _filter_candidates(parts: Iterable[ColumnSums | Candidate]) -> list[Candidate]:
    return [part for part in parts if isinstance(part, Candidate)]


def _get_sums(part: ColumnSums | Candidate) -> ColumnSums:
    return part.sums if isinstance(part, Candidate) else part


def _get_family(row: Candidate) -> str | int:
    """Return the key of rows that are evaluated jointly: one label, or any mention of a total, as in "North Total"."""
    return "" if _mentions_total(row.label) and not _is_total_label(row.label) else row.label or row.number


def _mentions_total(label: str) -> bool:
    return bool(re.search(TOTAL_MENTION, label))


def _is_total_label(label: str) -> bool:
    return bool(re.fullmatch(rf"(?i)\W*({TOTAL}|{TOTAL_CJK})\W*", label))
