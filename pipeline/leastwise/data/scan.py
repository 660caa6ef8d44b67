"""The pass that parses each block, converts it in the style that its own cells suggest, and reports its evidence."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from leastwise.arrays import Floats, Ints
from leastwise.data.blocks import RawBlock, StoredColumn, store_columns
from leastwise.data.cells.cells import Cells
from leastwise.data.cells.labels import LabelCounts
from leastwise.data.cells.style import ParseStyle, TypeEvidence
from leastwise.data.columns.evidence import count_evidence
from leastwise.data.columns.identifiers import could_be_code, is_identifier_name
from leastwise.data.columns.specs import ColumnSpec
from leastwise.data.columns.style_selection import FileConventions, choose_style
from leastwise.data.columns.unit_selection import is_measurement_name
from leastwise.data.columns.values import ValueSummary, summarize_labels, summarize_numbers
from leastwise.data.non_data.blank_rows import find_blank_rows, find_header_rows, find_second_tables
from leastwise.data.non_data.outline import Outline, build_outline
from leastwise.data.rows import LabelColumn
from leastwise.data.sources.arrow import mask_rows
from leastwise.data.sources.parts import Reader
from leastwise.data.sources.text_part import enable_float_parsing
from leastwise.engine.store import Store

type StyleMap = Mapping[int, ParseStyle | None]  # by column position


@dataclass(frozen=True, slots=True)
class ColumnScan:
    """The result of converting one column of one block in `style`."""

    evidence: TypeEvidence
    style: ParseStyle
    summary: ValueSummary
    stored: StoredColumn | None = None


@dataclass(frozen=True)
class BlockScan:
    """The result of scanning one block. The sets hold column positions."""

    row_count: int
    columns: tuple[ColumnScan, ...]
    text: frozenset[int]  # columns that the source holds as text
    plain: frozenset[int]  # columns that the parser could have read as floats
    float_columns: frozenset[int]  # columns that it did read as floats
    integers: frozenset[int]  # columns whose labels can be derived from their values
    rows: Mapping[str, Ints]  # indices of rows that are not observations or are malformed, by kind
    outline: Outline


@dataclass(frozen=True)
class ScanTask:
    """One block to scan, with its location in its file."""

    reader: Reader
    starts_file: bool
    units_rows: int
    is_near_end: bool  # The foot of a file may begin in its last block but one.
    float_columns: frozenset[int] = frozenset()  # text columns that may be parsed as floats


@dataclass(frozen=True)
class Scanner:
    """Scans blocks whose columns have the header `names`, and saves converted text columns in `store`, if any."""

    names: tuple[str, ...]  # as the header has them
    specs: tuple[ColumnSpec, ...]
    store: Store | None

    def scan_block(self, task: ScanTask) -> BlockScan:
        """Parse the block of `task`, find its non-data rows, and convert each column in the style that it suggests."""
        raw = enable_float_parsing(task.reader, task.float_columns).read(range(len(self.specs)))
        columns = dict(enumerate(raw.columns))
        cells = self._parse_cells(columns)
        with_nulls = all(spec.separator and not spec.reference for spec in self.specs)  # Otherwise NA may be a level.
        blank_rows, header_rows = find_blank_rows(cells, with_nulls=with_nulls), find_header_rows(cells, self.names)
        rows = {"blank": blank_rows, "units": np.arange(task.units_rows), "header": header_rows}
        if len(masked_rows := np.union1d(rows["units"], header_rows)):
            columns = {i: mask_rows(column, masked_rows) for i, column in columns.items()}
            cells = self._parse_cells(columns)

        floats = frozenset(i for i in task.float_columns if columns[i].type == pa.float64())
        scans, values = self._convert_columns(columns, cells, {}, floats)
        by_form = zip(values, (scan.style.form for scan in scans), strict=True)
        numbers = [array if isinstance(array, np.ndarray) and form == "number" else None for array, form in by_form]
        numeric = [column for column, array in zip(cells, numbers, strict=True) if array is not None]
        is_regular = not len(header_rows) and not any(len(raw.flaws.get(k, ())) for k in ("short", "long", "broken"))
        text = floats | {i for i, column in columns.items() if column.type == pa.string()}
        plain = frozenset(i for i, col in enumerate(cells) if is_regular and col.mark == "." and not len(col.rows))
        integers = frozenset(i for i, column in enumerate(cells) if self.specs[i].is_named and column.is_integers)
        rows |= {"second_table": find_second_tables(numeric, blank_rows), **raw.flaws}
        outline = build_outline(cells, numbers, blank_rows, nears_end=task.is_near_end)
        return BlockScan(raw.row_count, tuple(scans), text, plain, floats, integers, rows, outline)

    def rescan_block(self, task: tuple[RawBlock, StyleMap]) -> dict[int, ColumnScan]:
        """Rescan the block in `task` with its styles, given by column position. None infers a style from the cells."""
        raw_block, styles = task
        columns = dict(zip(styles, raw_block.read_observations(list(styles)), strict=True))
        return dict(zip(styles, self._convert_columns(columns, self._parse_cells(columns), styles)[0], strict=True))

    def _parse_cells(self, columns: Mapping[int, pa.Array]) -> list[Cells]:
        return [Cells.from_array(column, self.specs[position].style) for position, column in columns.items()]

    def _convert_columns(
        self, columns: Mapping[int, pa.Array], cells: Sequence[Cells], styles: StyleMap, floats: Collection[int] = ()
    ) -> tuple[list[ColumnScan], list[Floats | LabelColumn]]:
        specs = [self.specs[position] for position in columns]
        evidence = [
            count_evidence(column, could_be_code=could_be_code(spec), is_measurement=is_measurement_name(spec.name))
            for column, spec in zip(cells, specs, strict=True)
        ]
        conventions = FileConventions.from_columns(zip(evidence, specs, strict=True))
        scans: list[ColumnScan] = []
        values, to_store = [], []
        for (position, raw), spec, column, counts in zip(columns.items(), specs, cells, evidence, strict=True):
            style = styles.get(position) or choose_style(counts, spec, conventions).style
            converted = column.to_labels(style) if style.form == "label" else column.to_numbers(style)
            if isinstance(converted, LabelColumn):
                summary = summarize_labels(column, raw, converted)
            else:
                is_key = not counts.fractional and is_identifier_name(self.names[position])
                codes = (*spec.listed_codes, *spec.labeled_codes)
                summary = summarize_numbers(column, raw, converted, style, codes, count_distinct=is_key)
            could_predict = style.form != "label" or summary.distinct_count <= LabelCounts.MAX_LEVELS
            is_text = raw.type == pa.string() or position in floats
            if is_text and (spec.is_named or (spec.is_candidate and could_predict)):
                to_store.append(len(scans))
            scans.append(ColumnScan(counts, style, summary))
            values.append(converted)
        if self.store:
            stored_columns = store_columns(self.store, [values[index] for index in to_store])
            for index, stored in zip(to_store, stored_columns, strict=True):
                scans[index] = replace(scans[index], stored=stored)
        return scans, values
