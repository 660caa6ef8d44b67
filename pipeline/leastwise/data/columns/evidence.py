"""Counts the type evidence in the cells of one column of a block."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leastwise.arrays import Floats, Ints, Mask
from leastwise.data.cells.cells import PROBE_SIZE, Cells
from leastwise.data.cells.dates import LAST_SERIAL, extract_day_and_month, parse_compact_dates, parse_numeric_dates
from leastwise.data.cells.distinct import MAX_DISTINCT, DistinctValues
from leastwise.data.cells.labels import encode_labels
from leastwise.data.cells.numerals import BOOLEAN
from leastwise.data.cells.patterns import DualParse
from leastwise.data.cells.precision import count_precision
from leastwise.data.cells.quantities import PRIMES, QuantityEvidence, Spelling
from leastwise.data.cells.style import MAX_NUMERIC_LEVELS, ListCounts, ReadingCounts, TypeEvidence
from leastwise.data.cells.tokens import BOUND, CLOCK, LIST, TAGGED, Tokens
from leastwise.data.cells.words import NUMBER_FIRST, QUALIFIED
from leastwise.data.columns.identifiers import MIN_KEY_DIGITS
from leastwise.data.columns.times import count_time_evidence
from leastwise.data.sources.arrow import get_string_buffers, take_rows
from leastwise.data.sources.names import shorten_text
from leastwise.engine.summaries import merge

NO_DATE = (0, 99_999_999)  # missing-value codes among dates such as 20240105


def count_evidence(cells: Cells, *, could_be_code: bool, is_measurement: bool) -> TypeEvidence:
    """Return the evidence that `cells` give about their column's type and conventions.

    Distinct integers are listed only if the column's name or declaration says that it `could_be_code`. If its name
    says that it `is_measurement`, or most cells are numbers, text that starts with a number resembles a quantity.
    """
    plain = cells.plain if cells.is_plain.all() else cells.plain[cells.is_plain]
    if cells.is_typed_date:
        evidence = replace(_count_swappable(plain), date_count=len(plain))
    elif cells.raw.type == pa.bool_():
        evidence = TypeEvidence(number_count=len(plain), units={BOOLEAN: len(plain)})
    else:
        evidence = _count_plain(cells, plain) if len(plain) else TypeEvidence()
    if len(cells.rows):
        expects_amounts = is_measurement or (2 * len(plain) > len(cells.plain) and not could_be_code)
        evidence = merge(evidence, _count_words(cells, expects_amounts=expects_amounts))
    if evidence.marks.second and not evidence.marks.first:
        evidence = replace(evidence, lists=merge(evidence.lists, _count_pairs(cells.raw)))
    if evidence.number_count and not (evidence.fractional or evidence.units):
        evidence = _list_integers(cells, plain, evidence, could_be_code=could_be_code)
    return replace(evidence, times=count_time_evidence(cells))


def _list_integers(cells: Cells, plain: Floats, evidence: TypeEvidence, *, could_be_code: bool) -> TypeEvidence:
    if not could_be_code:
        is_long = len(plain) and plain[:PROBE_SIZE].min() >= 10 ** (MIN_KEY_DIGITS - 1)
        return replace(evidence, digit_counts=_count_digits(plain) if is_long else frozenset({0}))
    values = np.append(plain, cells.tokens.numerals.values.select_values(second=False)[cells.tokens.is_number])
    probe = np.unique(values[:: 1 + len(values) // 1000])
    distinct = probe if len(probe) > MAX_DISTINCT else np.unique(values)
    integers = DistinctValues.from_values(distinct[: MAX_DISTINCT + 1].tolist())
    return replace(evidence, integers=integers, digit_counts=_count_digits(values))


def _count_digits(integers: Floats) -> frozenset[int]:
    return frozenset(len(f"{abs(end):.0f}") for end in (integers.min(), integers.max()))


def _count_plain(cells: Cells, plain: Floats) -> TypeEvidence:
    is_integral = bool((plain[:64] == np.rint(plain[:64])).all() and (plain == np.rint(plain)).all())
    probe, compact, serials = plain[:PROBE_SIZE], 0, 0
    if is_integral and not np.isnan(parse_compact_dates(probe)).all():
        compact = int(np.count_nonzero(~np.isnan(parse_compact_dates(plain)) | np.isin(plain, NO_DATE)))
    if 20_000 < probe.min() < 60_000 or probe[0] == LAST_SERIAL:
        serials = int(np.count_nonzero(((plain > 20_000) & (plain < 60_000)) | (plain == LAST_SERIAL)))
    evidence = TypeEvidence(len(plain), compact=compact, serial_count=serials, fractional=int(not is_integral))
    evidence = evidence if is_integral else replace(evidence, precision=count_precision(plain))
    if cells.raw.type != pa.string():
        return evidence
    marks = _count_plain_readings(cells)
    evidence = replace(evidence, marks=marks, ambiguous_marks=frozenset(cells.mark if marks.ambiguous else ""))
    if marks.first or marks.second:
        return evidence
    offsets, data = get_string_buffers(cells.raw)
    starts, widths = offsets[:-1][cells.is_plain], np.diff(offsets)[cells.is_plain]
    return replace(
        evidence,
        padded=int(np.count_nonzero((data[starts] == ord("0")) & (widths > 1))),
        widths=frozenset(np.flatnonzero(np.bincount(widths)).tolist()),
        hundreds=int(np.count_nonzero((widths == 3) & (plain >= 100))),
        round_thousands=int(np.count_nonzero(data[offsets[cells.ambiguous_rows + 1] - 1] == ord("0"))),
    )


def _count_plain_readings(cells: Cells) -> ReadingCounts:
    ambiguous = cells.ambiguous_rows
    is_proof = cells.plain[: len(ambiguous) + 64] % 1 > 0
    is_proof[ambiguous[ambiguous < len(is_proof)]] = False
    proof_count = _count_marks(cells) - len(ambiguous)
    proof, example = _get_example(cells.raw, is_proof.nonzero()[0]), _get_example(cells.raw, ambiguous)
    if cells.mark == ".":
        return ReadingCounts(proof_count, 0, len(ambiguous), proof, "", example)
    return ReadingCounts(0, proof_count, len(ambiguous), "", proof, example)


def _count_marks(cells: Cells) -> int:
    """Count the decimal marks in plain numbers: those in all the text, less those in other cells."""
    offsets, data = get_string_buffers(cells.raw)
    count = int(np.count_nonzero(data == ord(cells.mark)))
    if not len(cells.rows) and not cells.raw.null_count:
        return count
    others = np.flatnonzero(~cells.is_plain)
    lengths = offsets[others + 1] - offsets[others]
    in_others = np.repeat(offsets[others + 1] - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
    return count - int(np.count_nonzero(data[in_others] == ord(cells.mark)))


def _count_words(cells: Cells, *, expects_amounts: bool) -> TypeEvidence:
    tokens = cells.tokens
    counts = np.bincount(cells.codes, minlength=len(tokens.text))
    numbers, dates = _merge_readings(tokens), tokens.dates.values

    def count_cells(selection: Mask | Ints) -> int:
        return int(counts[selection].sum())

    def get_examples(selection: Mask) -> frozenset[str]:
        return frozenset({_get_example(tokens.text, np.flatnonzero(selection))} - {""})

    def count_readings(readings: DualParse) -> ReadingCounts:
        has_first, has_second = ~np.isnan(readings.first), ~np.isnan(readings.second)
        sides = (has_first & ~has_second, has_second & ~has_first, readings.is_ambiguous)
        examples = (_get_example(tokens.text, np.flatnonzero(side)) for side in sides)
        first, second, ambiguous = map(count_cells, sides)
        return ReadingCounts(first, second, ambiguous, *examples)

    units = {unit: count_cells(rows[tokens.is_number[rows]]) for unit, rows in tokens.numerals.units.items()}
    is_bound, is_tagged, is_list, is_clock = map(tokens.match_regex, (BOUND, TAGGED, LIST, CLOCK))
    is_tagged &= ~is_bound
    is_qualified = tokens.match_regex(f"^({QUALIFIED})$")
    if expects_amounts:
        is_qualified |= tokens.match_regex(f"^{NUMBER_FIRST}$") & ~(is_clock | is_bound | is_tagged | is_list)
    is_annotated = (tokens.numerals.flagged | tokens.numerals.abbreviated) & tokens.is_number
    is_ambiguous = numbers.is_ambiguous
    has_comma = np.abs(numbers.first[is_ambiguous]) > np.abs(numbers.second[is_ambiguous])
    evidence = TypeEvidence()
    if tokens.is_date.any():
        serials = parse_numeric_dates(cells.plain[cells.is_plain])
        evidence = _count_swappable(np.append(dates.first[dates.first == dates.second], serials))
    values: Floats = np.zeros(0)
    has_numbers = cells.is_plain.any() or tokens.is_number.any() or tokens.quantities
    is_word = tokens.is_unknown_word if has_numbers or len(counts) <= MAX_NUMERIC_LEVELS else np.zeros_like(is_bound)
    if units.keys() - {BOOLEAN} or (is_bound | is_tagged | is_annotated | is_word | is_qualified).any():
        values = np.append(cells.plain[cells.is_plain], numbers.select_values(second=False)[tokens.is_number])
    return replace(
        evidence,
        number_count=count_cells(tokens.is_number),
        date_count=count_cells(tokens.is_date),
        text_count=count_cells(tokens.is_text),
        marker_count=count_cells(tokens.is_marker),
        na_count=count_cells(tokens.match_regex("^NA$")),
        period_count=count_cells(tokens.dates.is_period & dates.is_parsed),
        clock_count=count_cells(is_clock),
        bound_count=count_cells(is_bound),
        tagged=count_cells(is_tagged),
        word_count=count_cells(is_word),
        partial_examples=get_examples(is_bound | is_tagged),
        word_examples=get_examples(is_word),
        quantities=_count_quantities(cells, counts, np.flatnonzero(is_qualified)),
        annotated=count_cells(is_annotated),
        suffixes=frozenset(tokens.numerals.suffixes),
        lists=ListCounts(certain_count=count_cells(is_list), examples=get_examples(is_list)),
        values=frozenset(np.unique(values)[: MAX_NUMERIC_LEVELS + 1].tolist()),
        marks=count_readings(numbers),
        ambiguous_marks=frozenset("," if comma else "." for comma in np.unique(has_comma)),
        orders=count_readings(dates),
        units={unit: count for unit, count in units.items() if count},
        fractional=int((tokens.numerals.values.select_values(second=False) % 1 > 0).any()),
        round_thousands=count_cells(is_ambiguous & (np.maximum(numbers.first, numbers.second) % 10 == 0)),
        short_ends=tokens.dates.short_ends,
        short_years=tokens.dates.short_years,
    )


def _merge_readings(tokens: Tokens) -> DualParse:
    """Return both readings of each token's number. For a quantity, that is its last term, which has any decimals."""
    readings = DualParse(tokens.numerals.values.first.copy(), tokens.numerals.values.second.copy())
    for group in tokens.quantities:
        if group.has_marks and not group.spelling.is_numeral:
            last_term = group.parse_terms()[-1]
            readings.first[group.cells], readings.second[group.cells] = last_term.first, last_term.second
    return readings


def _count_quantities(cells: Cells, counts: Ints, qualified: Ints) -> QuantityEvidence:
    """Count the quantities in `cells`, given the row `counts` of their tokens and the `qualified` indices."""
    tokens, by_spelling, seconds_count = cells.tokens, Counter[Spelling](), 0
    if not tokens.quantities and not len(qualified):
        return QuantityEvidence()
    for group in tokens.quantities:
        by_spelling[group.spelling] += int(counts[group.cells].sum())
        if group.spelling.units == PRIMES:
            seconds_count += int(counts[group.cells[group.parse_terms()[-1].first > 12]].sum())
    indices = np.unique(np.concatenate([qualified, *(group.cells for group in tokens.quantities)]))
    return QuantityEvidence(
        dict(by_spelling),
        DistinctValues.from_values(take_rows(tokens.text, indices[: MAX_DISTINCT + 1]).to_pylist()),
        decimal_count=sum(int(counts[group.cells].sum()) for group in tokens.quantities if group.has_marks),
        zero_count=int(np.count_nonzero(cells.plain == 0)),
        qualified_count=int(counts[qualified].sum()),
        seconds_count=seconds_count,
    )


def _count_swappable(days: Floats) -> TypeEvidence:
    sample = days[:: 1 + len(days) // 1000]
    day, month = extract_day_and_month(sample[~np.isnan(sample)])
    return TypeEvidence(swappable=int(((day <= 12) & (day != month)).sum()), unswappable=int((day > 12).sum()))


def _count_pairs(text: pa.StringArray) -> ListCounts:
    """Count the cells like 1,3, unless a number in the block is neither an option nor a list of them."""
    could_be_options = r"^\D*$|^ *(0|[1-9]\d?( ?[,;|] ?[1-9]\d?)*) *$"
    if any(pc.match_substring_regex(cells, could_be_options).false_count for cells in (text[:PROBE_SIZE], text)):
        return ListCounts()
    pair_count = half_count = descending_count = 0
    examples = []
    for cell, count in encode_labels(text).count_levels().items():
        if (match := re.fullmatch(r"(\d+),(\d+)", cell.strip())) and match[1] != match[2]:
            pair_count += count
            half_count += count * (match[2] == "5")
            descending_count += count * (int(match[1]) > int(match[2]))
            examples.append(match[0])
    return ListCounts(0, pair_count, half_count, descending_count, frozenset(sorted(examples)[:1]))


def _get_example(text: pa.StringArray, rows: Ints) -> str:
    return shorten_text(text[int(rows[0])].as_py()) if len(rows) else ""
