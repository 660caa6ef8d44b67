"""Chooses the `TimeStyle` of a column: whether it holds local times or instants, and what its period codes count."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.data.cells.cells import PROBE_SIZE, Cells
from leastwise.data.cells.periods import FIRST_YEAR, LAST_YEAR, WEEKS, normalize_codes, number_periods
from leastwise.data.cells.style import Form, TypeEvidence
from leastwise.data.cells.times import TimeEvidence, TimeStyle
from leastwise.data.cells.zones import resolve_abbreviations
from leastwise.data.columns.specs import ColumnSpec
from leastwise.data.sources.arrow import to_days, to_local_times
from leastwise.engine.summaries import merge
from leastwise.results.reading import Resolution

MIN_CODE_FRACTION = 0.9  # of a column's cells
MAX_INVALID_FRACTION = 0.2  # of the distinct codes, such as week 0
MIN_UNNAMED_CODES = 6  # Fewer distinct numbers could be valid codes by chance.
RESOLUTION_NAMES: frozendict[Resolution, str] = frozendict(
    {
        "epiweek": "epi.?w(ee)?k|mmwr",
        "week": "week(?!ly)|woche|semaine|semana|周|週|y.?ww?$|(?<![a-z])(y(ea)?r)?(wk|[kc]w)(?![a-z])",
        "quarter": "quart(er|al)(?!ly)|qtr|trimestre|季|y.?q$",
        "half": "half|semest|halbjahr",
        "month": "month(?!ly)|monat|mois|月|yy.?mm|y(ea)?r.?mon?$|(?<![a-z])(ym|mth|mes)(?![a-z])",
    }
)
PERIOD_NAME = re.compile(r"period|(?<![a-z])(date|datum|time)$", re.IGNORECASE)
RESOLUTION_FIX = (
    'Write the first day of each period as a date or, in a job file, set its resolution to "week", "epiweek", '
    '"month", "quarter" or "half", or its type to "number".'
)


class PeriodReading(NamedTuple):
    """The resolution of a column's period codes, and why it is in doubt, if it is."""

    resolution: Resolution
    error: str | None = None


def count_time_evidence(cells: Cells) -> TimeEvidence:
    """Return the evidence that `cells` give about time zones and period codes."""
    if cells.is_typed_date:
        if not getattr(cells.raw.type, "tz", None):
            return TimeEvidence()
        return TimeEvidence(int(cells.is_plain.sum()), int((to_days(to_local_times(cells.raw)) % 1 > 0).sum()))
    evidence = _count_numeric_codes(cells.plain if cells.is_plain.all() else cells.plain[cells.is_plain])
    if not len(cells.rows):
        return evidence
    dates, counts = cells.tokens.dates, np.bincount(cells.codes, minlength=len(cells.tokens.text))
    is_code = ~np.isnan(dates.codes)
    if not (is_code.any() or dates.is_zoned.any()):
        return evidence
    in_tokens = TimeEvidence(
        zoned_count=int(counts[dates.is_zoned].sum()),
        daytime_count=int(counts[dates.values.select_values(second=False) % 1 > 0].sum()),
        abbreviations=frozenset(name for name in dates.zones if "/" not in name),
        code_count=int(counts[is_code].sum()),
        padded_count=int(counts[dates.is_padded].sum()),
        codes=frozenset(np.unique(dates.codes[is_code]).tolist()),
        resolutions=dates.resolutions,
    )
    return merge(evidence, in_tokens)


def _count_numeric_codes(numbers: Floats) -> TimeEvidence:
    for sample in (numbers[:PROBE_SIZE], numbers):
        codes = normalize_codes(sample)
        is_code = (codes % 100 <= 54) & ((codes % 100 > 0) | (sample >= 100_000))  # 2023 is a year.
        is_code &= (codes >= 100 * FIRST_YEAR) & (codes < 100 * LAST_YEAR)
        if 2 * is_code.sum() <= len(sample):
            return TimeEvidence()
    padded_count = int((is_code & (numbers == codes)).sum())
    distinct = frozenset(np.unique(codes[is_code]).tolist())
    return TimeEvidence(code_count=int(is_code.sum()), padded_count=padded_count, codes=distinct)


def infer_period_form(evidence: TypeEvidence, spec: ColumnSpec) -> Form | None:
    """Return the form of a column of period codes, or None if `evidence` and `spec` do not show it to be one."""
    if spec.fixed_kind not in (None, "date") or not (reading := infer_resolution(evidence, spec)):
        return None
    is_requested = spec.is_time or spec.fixed_kind == "date" or spec.settings.resolution
    is_label = reading.resolution in ("quarter", "half", "year") and not evidence.number_count  # 2024-Q1, 2019-20
    return "label" if is_label and not is_requested else "date"


def infer_resolution(evidence: TypeEvidence, spec: ColumnSpec) -> PeriodReading | None:
    """Return what the period codes in `evidence` count, or None if the column of `spec` does not hold such codes.

    Letters in the cells decide, and then the column's name. Otherwise it is the resolution under which most codes are
    consecutive. Bare codes need a sign that they are times: a name, a role, or a step from one year into the next.
    """
    times, reference = evidence.times, spec.reference
    cell_count = evidence.number_count + evidence.date_count + evidence.text_count
    if not times.code_count or times.code_count < MIN_CODE_FRACTION * cell_count or spec.is_target:
        return None
    if fixed := spec.settings.resolution or (reference and reference.resolution):
        return PeriodReading(fixed) if times.resolutions <= {"week" if fixed in WEEKS else fixed} else None
    if len(times.resolutions) > 1 or (reference and not reference.time_basis):
        return None
    codes = np.array(sorted(times.codes))
    is_span = evidence.number_count == 0 and not times.resolutions and len(codes) > 1
    if is_span and not np.isnan(number_periods(codes, "year")).any():
        return PeriodReading("year")
    named = _get_named_resolution(spec.name)
    candidates = _list_candidates(evidence, codes, named, is_time=spec.is_time)
    resolution = max(candidates, key=lambda candidate: _score_resolution(codes, candidate))
    if times.resolutions:
        return PeriodReading(resolution)

    if not _could_be_times(evidence, spec, codes, resolution, is_named=named in candidates):
        return None
    is_iso = evidence.date_count >= MIN_CODE_FRACTION * times.code_count  # 2023-05 is a month unless shown otherwise.
    if is_iso and resolution == "month" and np.count_nonzero(codes % 100 == 13) < 2:
        return PeriodReading(resolution)
    error = _check_codes(codes, resolution, is_named=named in candidates, is_padded=bool(times.padded_count))
    return PeriodReading(resolution, error)


def _get_named_resolution(name: str) -> Resolution | None:
    for resolution, pattern in RESOLUTION_NAMES.items():
        if re.search(pattern, name, re.IGNORECASE):
            return resolution
    return None


def _could_be_times(
    evidence: TypeEvidence, spec: ColumnSpec, codes: Floats, resolution: Resolution, *, is_named: bool
) -> bool:
    """Return whether bare `codes` are periods, and not amounts or keys. `is_named` if the name says `resolution`."""
    periods = number_periods(codes, resolution)
    is_requested = spec.is_time or spec.fixed_kind == "date"
    is_label = spec.is_group or spec.declared.is_category
    if np.isnan(periods).mean() > MAX_INVALID_FRACTION or (is_label and not (is_requested or evidence.date_count)):
        return False
    is_consecutive = np.diff(periods) == 1
    crosses_year = bool((is_consecutive & (np.diff(codes // 100) == 1)).any())
    has_name = is_named or bool(PERIOD_NAME.search(spec.name))
    if evidence.number_count and not evidence.times.padded_count:  # 20232 and 2023.05 are more often amounts.
        return (is_requested or has_name) and (crosses_year or (is_named and not evidence.fractional))
    if len(codes) < MIN_UNNAMED_CODES and not evidence.date_count:
        return is_requested or (has_name and bool(is_consecutive.any()))
    return is_requested or has_name or crosses_year or evidence.date_count > 2 * evidence.text_count


def _list_candidates(
    evidence: TypeEvidence, codes: Floats, named: Resolution | None, *, is_time: bool
) -> tuple[Resolution, ...]:
    """Return the resolutions that `codes` could have, with the one that wins a tie first.

    2024-03 is a month, unless it orders the rows (`is_time`) and no code passes 04, as with quarters.
    """
    weeks = WEEKS[::-1] if named == "epiweek" else WEEKS
    for stated in evidence.times.resolutions:
        return weeks if stated == "week" else (stated,)
    if named in WEEKS and (evidence.times.padded_count or not evidence.number_count or evidence.fractional):
        return weeks
    if named and named not in WEEKS and not np.isnan(number_periods(codes, named)).any():
        return (named,)
    parts = codes % 100
    if evidence.fractional and not (parts % 10).any():  # 2023.1 to 2023.4
        return ("quarter", "half")
    if evidence.date_count and not (is_time and parts.max() <= 4):
        return ("month", *weeks) if np.count_nonzero(np.unique(parts) > 13) else ("month",)
    if parts.max() <= 4:
        return ("month", "quarter", "half") if evidence.times.padded_count else ("quarter", "half")
    return ("month", *weeks)


def _score_resolution(codes: Floats, resolution: Resolution) -> tuple[int, int]:
    """Return how many of the sorted `codes` directly follow another under `resolution`, and how many are valid."""
    periods = number_periods(codes, resolution)
    periods = periods[~np.isnan(periods)]
    return int((np.diff(periods) == 1).sum()), len(periods)


def _check_codes(codes: Floats, resolution: Resolution, *, is_named: bool, is_padded: bool) -> str | None:
    """Return why `codes` may not count periods of `resolution`, or None."""
    parts, invalid = codes % 100, codes[np.isnan(number_periods(codes, resolution))]
    if parts.max() == 13 and not is_named:
        return f"holds period codes that run to 13, which could be weeks or accounting periods. {RESOLUTION_FIX}"
    if len(invalid):
        year, part = divmod(int(invalid[0]), 100)
        calendar = "ISO 8601" if resolution in WEEKS else "the calendar"
        return f"holds period codes, but {calendar} has no {resolution} {part} in {year}. {RESOLUTION_FIX}"
    if not is_named and (resolution == "half" or (resolution == "quarter" and is_padded)):
        return f"holds period codes that run to {parts.max():.0f} in each year, which could be months. {RESOLUTION_FIX}"
    return None


def choose_time_style(evidence: TypeEvidence, spec: ColumnSpec) -> tuple[TimeStyle, str | None]:
    """Return the style of the date column with `evidence` and `spec`, and why it is unusable, if it is.

    Times with a zone are instants, unless all are at local midnight: those are dates.
    """
    times, reference = evidence.times, spec.reference
    if reference and reference.kind == "date":
        style = TimeStyle(is_utc=reference.time_basis != "local", has_calendar=reference.time_basis is not None)
    else:
        style = TimeStyle(is_utc=bool(times.zoned_count and times.daytime_count))
    if reading := infer_resolution(evidence, spec):
        keeps_text = not times.resolutions and not (reading.resolution == "month" and evidence.date_count)
        return replace(style, resolution=reading.resolution, keeps_text=keeps_text), reading.error
    if not (style.is_utc and times.abbreviations):
        return style, None
    offsets = resolve_abbreviations(times.abbreviations)
    if unknown := times.abbreviations - offsets.keys():
        if len(times.abbreviations) == 1:  # Local times in one zone have the order and the intervals of their instants.
            return TimeStyle(), None
        problem = f"has times in {min(unknown)}, which names no single UTC offset, beside other zones."
        return style, f"{problem} Write the offsets, as in 2024-03-25 14:30+05:30."
    return replace(style, zone_offsets=frozendict(offsets)), None
