"""Reads a source into a table.

Each block is parsed once and converted on its own evidence. The merged evidence then determines which rows are totals
and the style of each column, and only the blocks that were converted in another style are scanned again.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import numpy as np

from leastwise.data.blocks import Conversion, RawBlock
from leastwise.data.cells.cells import NO_ROWS
from leastwise.data.columns.file_consistency import FileEvidence, check_file_consistency, merge_file_evidence
from leastwise.data.columns.resolution import ColumnProfile, ResolvedColumn, resolve_column
from leastwise.data.columns.specs import build_column_specs
from leastwise.data.columns.style_selection import FileConventions, choose_style
from leastwise.data.columns.values import RowNote
from leastwise.data.non_data.outline import Candidate
from leastwise.data.non_data.totals import find_totals
from leastwise.data.numeric_fast_path import has_decimal_point, scan_blocks
from leastwise.data.query.tables import is_file_query
from leastwise.data.scan import BlockScan, ColumnScan, Scanner, ScanTask, StyleMap
from leastwise.data.sources.parts import RowError, Source
from leastwise.data.sources.sources import open_source
from leastwise.data.table import Table
from leastwise.engine.runner import Runner
from leastwise.engine.summaries import merge, merge_all
from leastwise.errors import InputError
from leastwise.results.data import Reason
from leastwise.results.reading import MAX_EXAMPLES, Column, Decision, DecisionKind, QueryTables
from leastwise.settings import Settings
lazy from leastwise.data.query.read import QueryReader

ROW_DECISIONS: frozendict[Reason, DecisionKind] = frozendict(
    {"blank": "blank_rows", "units": "units_rows", "header": "header_rows", "total": "total_rows"}
)
FLAW_DECISIONS = frozendict[str, DecisionKind](short="short_rows", broken="broken_rows", line_breaks="line_breaks")
type StyleSelector = Callable[[ScannedBlock], StyleMap]
FLAW_MESSAGES = frozendict(
    long="has more fields than the header. Put quotes around any cell that holds the separator, "
    "give the line of the header with --header-row if it lies further down",
    second_table="starts a second table under the first. Move that table to a file or sheet of its own",
)


@dataclass
class ScannedBlock:
    """A RawBlock with its scan. `table_index` is its index in `Source.tables`; a rescan updates `columns`.

    `first_row` is the number of its first row, counted from 1 under the header.
    """

    table_index: int
    raw_block: RawBlock
    scan: BlockScan
    columns: list[ColumnScan]
    first_row: int


def read_table(
    source: object,
    settings: Settings,
    runner: Runner,
    like: Mapping[str, Column] | None = None,
    like_tables: QueryTables = frozendict(),
) -> Table:
    """Read the data frame `source`, or `settings.source` if it is None.

    `like` has the columns of an earlier table and, if that was the result of a query, `like_tables` those of its files.
    """
    if source is None and is_file_query(settings):
        return QueryReader(settings, runner, clean_source, like, like_tables).read_table()
    return clean_source(open_source(source, settings, runner, like), settings, runner, like)


def clean_source(opened: Source, settings: Settings, runner: Runner, like: Mapping[str, Column] | None) -> Table:
    """Find the non-data rows of `opened`, and type its columns. `like` has the columns of an earlier table."""
    scanner = Scanner(opened.tables[0].names, build_column_specs(opened, settings, like), runner.store)
    blocks = list(_scan_source(opened, scanner, settings, runner))
    if like is None and not settings.keep_totals:
        _reject_lookup_box(blocks, opened, settings)
    kept_totals = [] if settings.keep_totals else _mark_totals(blocks, opened, settings, is_new=like is not None)
    row_count = sum(block.scan.row_count - len(block.raw_block.non_data_indices) for block in blocks)
    if not row_count:
        raise InputError(f"{opened.name} has a header but no rows of data. Export the data again.")
    all_columns = dict.fromkeys(range(len(scanner.specs)))
    _rescan_blocks(blocks, lambda block: all_columns if "total" in block.raw_block.left_out else {}, scanner, runner)

    profiles = _profile_columns(blocks, opened, scanner, runner, row_count)
    na_is_missing = any(profile.evidence.na_count and profile.choice.style.form != "label" for profile in profiles)
    readings: dict[str, ResolvedColumn] = {}
    decisions = [*opened.decisions, *_collect_name_decisions(profiles), *_collect_row_decisions(blocks), *kept_totals]
    for profile in profiles:
        if profile.header or profile.summary.value_count:  # Trailing separators leave unnamed, empty columns.
            readings[profile.spec.name], column_decisions = resolve_column(profile, na_is_missing=na_is_missing)
            decisions += column_decisions
    raw_blocks = tuple(_attach_stored_columns(block, readings) for block in blocks)
    table = Table(opened.name, opened.inputs(), tuple(decisions), readings, raw_blocks)
    return replace(table, row_label=table.find_column(settings.label)) if settings.label else table


def _scan_source(source: Source, scanner: Scanner, settings: Settings, runner: Runner) -> Iterator[ScannedBlock]:
    tasks = []
    for table in source.tables:
        for index, part in enumerate(table.parts):
            tasks.append(ScanTask(part, not index, 0 if index else table.units_rows, index >= len(table.parts) - 2))
    scans = scan_blocks(tasks, scanner, runner)
    excluded = [*exclusion.rows for exclusion in settings.exclude]
    first_row = 1
    for table_index, table in enumerate(source.tables):
        row_offset = first_row - 1
        for part in table.parts:
            try:
                scan = next(scans)
                for flaw, message in FLAW_MESSAGES.items():
                    for row in np.setdiff1d(scan.rows.get(flaw, NO_ROWS) + first_row, excluded)[:1].tolist():
                        advice = f"or leave the row out with --exclude '{row}: reason'."
                        raise RowError(row - first_row, f"{message}, {advice}")
            except RowError as error:
                index, message = error.args
                row = first_row - row_offset + index
                raise InputError(f"Row {row:,} under the header of {table.name} {message}") from None
            left_out = {reason: rows for reason in ROW_DECISIONS if len(rows := scan.rows.get(reason, NO_ROWS))}
            if row_numbers := range(first_row, first_row + scan.row_count):
                raw_block = RawBlock(part, row_numbers, left_out, scan.text, scan.float_columns, scan.integers)
                yield ScannedBlock(table_index, raw_block, scan, list(scan.columns), first_row)
            first_row += scan.row_count


def _group_by_file(blocks: Sequence[ScannedBlock]) -> dict[int, list[ScannedBlock]]:
    return {index: list(group) for index, group in groupby(blocks, lambda block: block.table_index)}


def _reject_lookup_box(blocks: Sequence[ScannedBlock], source: Source, settings: Settings) -> None:
    """Raise InputError if the header occurs twice with a single row under one copy, which may be a look-up box."""
    excluded = {*exclusion.rows for exclusion in settings.exclude}
    for file_blocks in _group_by_file(blocks).values():
        headers = [*(block.scan.rows["header"] + block.first_row) for block in file_blocks]
        if len(headers) != 1:
            continue
        above, below = list[int](), list[int]()  # the first few observations of each block
        for block in file_blocks:
            rows = np.delete(block.raw_block.row_numbers, block.raw_block.non_data_indices)
            above += rows[rows < headers[0]][:MAX_EXAMPLES].tolist()
            below += rows[rows > headers[0]][:MAX_EXAMPLES].tolist()
        box, table = sorted((above, below), key=len)
        if len(box) == 1 and len(table) >= MAX_EXAMPLES and box[0] not in excluded:
            problem = "is alone under its own copy of the header, as in a look-up box."
            advice = f"Leave it out with --exclude '{box[0]}: look-up box', or keep it with --keep-totals."
            raise InputError(f"Row {box[0]:,} of {source.name} {problem} {advice}")


def _mark_totals(blocks: Sequence[ScannedBlock], source: Source, settings: Settings, *, is_new: bool) -> list[Decision]:
    """Mark the total rows of each file, and return a decision on the rows that are labeled as totals but kept.

    With `is_new` (rows to predict), scoring an extra row is harmless, so a doubtful row is kept.
    """
    kept: list[int] = []
    excluded_rows = {*exclusion.rows for exclusion in settings.exclude}
    excluded_labels = {value for rule in settings.exclude for value in rule.match.values() if isinstance(value, str)}

    def drop_excluded(rows: Sequence[Candidate]) -> list[int]:
        return [row.number for row in rows if row.number not in excluded_rows and row.label not in excluded_labels]

    for file_blocks in _group_by_file(blocks).values():
        outline = merge_all(block.scan.outline.shift_rows(block.first_row) for block in file_blocks)
        totals = find_totals(outline, needs_label=is_new)
        if not is_new and (doubtful := drop_excluded(totals.unresolved)):
            rows = ",".join(map(str, doubtful[:20]))
            problem = "looks like a total or summary, but its numbers do not prove it."
            advice = f"Leave it out with --exclude '{rows}: summary', or keep all such rows with --keep-totals."
            raise InputError(f"Row {doubtful[0]:,} of {source.name} {problem} {advice}")
        kept += drop_excluded(totals.kept)
        dropped = np.array(totals.dropped, np.int64)
        for block in file_blocks:
            offsets = dropped - block.first_row
            if len(indices := offsets[(offsets >= 0) & (offsets < block.scan.row_count)]):
                block.raw_block = replace(block.raw_block, left_out={**block.raw_block.left_out, "total": indices})
    return RowNote(len(kept), tuple(kept[:MAX_EXAMPLES])).to_decisions("total_kept")


def _rescan_blocks(blocks: Sequence[ScannedBlock], get_styles: StyleSelector, scanner: Scanner, runner: Runner) -> None:
    pending = [(block, styles) for block in blocks if (styles := get_styles(block))]
    rescans = runner.map(scanner.rescan_block, [(block.raw_block, styles) for block, styles in pending], "Cleaning")
    for (block, _), columns in zip(pending, rescans, strict=True):
        for position, column in columns.items():
            block.columns[position] = column
        block.raw_block = replace(block.raw_block, float_columns=block.raw_block.float_columns.difference(columns))


def _profile_columns(
    blocks: Sequence[ScannedBlock], source: Source, scanner: Scanner, runner: Runner, row_count: int
) -> list[ColumnProfile]:
    """Choose each column's style from the merged evidence, and rescan the blocks that used an incompatible style."""
    specs = scanner.specs
    floats = {*block.raw_block.float_columns for block in blocks}
    disputed = {i for i in floats if not has_decimal_point(merge_all(block.columns[i].evidence for block in blocks))}
    rescan = partial(_rescan_blocks, blocks, scanner=scanner, runner=runner)
    rescan(lambda block: dict.fromkeys(sorted(block.raw_block.float_columns & disputed)))
    files = []
    for table_index, file_blocks in _group_by_file(blocks).items():
        table, by_column = source.tables[table_index], zip(*(block.columns for block in file_blocks), strict=True)
        file_evidence = [merge_all(scan.evidence for scan in scans) for scans in by_column]
        files.append(FileEvidence(table.name, table.separator, file_evidence, specs))
    evidence = [merge_all(file.evidence[i] for file in files) for i in range(len(specs))]
    deciding = [(merge_file_evidence([file.evidence[i] for file in files]), spec) for i, spec in enumerate(specs)]
    conventions = FileConventions.from_columns(deciding)
    choices = check_file_consistency(files, [choose_style(counts, spec, conventions) for counts, spec in deciding])

    def get_corrections(block: ScannedBlock) -> StyleMap:
        pairs = enumerate(zip(block.columns, (choice.style for choice in choices), strict=True))
        return {i: style for i, (scan, style) in pairs if not scan.evidence.is_equivalent(scan.style, style)}

    rescan(get_corrections)
    profiles = []
    for i, spec in enumerate(specs):
        summary = merge_all(block.columns[i].summary.shift_rows(block.first_row) for block in blocks)
        profiles.append(ColumnProfile(i, scanner.names[i], spec, evidence[i], choices[i], summary, row_count))
    return profiles


def _attach_stored_columns(block: ScannedBlock, readings: Mapping[str, ResolvedColumn]) -> RawBlock:
    stored = {}
    for reading in readings.values():
        scan = block.columns[reading.index]
        if scan.stored and scan.style.form == reading.style.form:
            stored[Conversion(reading.index, reading.style, scan.style.form == "label")] = scan.stored
    return replace(block.raw_block, stored=stored)


def _collect_name_decisions(profiles: Sequence[ColumnProfile]) -> list[Decision]:
    renamed: dict[str, list[str]] = {}
    for profile in profiles:
        if profile.header != profile.spec.name and (profile.header or profile.summary.value_count):
            renamed.setdefault(profile.header, []).append(profile.spec.name)
    unnamed = renamed.pop("", [])
    decisions = [Decision("unnamed_column", name) for name in unnamed if len(unnamed) < len(profiles)]
    for header, names in renamed.items():
        decisions += [Decision("duplicate_name", value=header, count=len(names), examples=tuple(names[:MAX_EXAMPLES]))]
    return decisions


def _collect_row_decisions(blocks: Sequence[ScannedBlock]) -> list[Decision]:
    notes: dict[DecisionKind, RowNote] = {}
    for block in blocks:
        by_kind = {kind: block.scan.rows.get(flaw, NO_ROWS) for flaw, kind in FLAW_DECISIONS.items()}
        by_kind |= {ROW_DECISIONS[reason]: rows for reason, rows in block.raw_block.left_out.items()}
        notes = merge(notes, {kind: RowNote.from_rows(rows + block.first_row) for kind, rows in by_kind.items()})
    return [*note.to_decisions(kind) for kind, note in notes.items()]
