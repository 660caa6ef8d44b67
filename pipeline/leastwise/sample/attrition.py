"""Summarizes which rows and columns a sample uses, and how the rows that it left out differ."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import pyarrow as pa

from leastwise.arrays import Floats, Ints
from leastwise.data.blocks import CleanBlock
from leastwise.data.table import Table
from leastwise.engine.summaries import Moments
from leastwise.results import data
from leastwise.results.derived import find_source_columns
from leastwise.sample.derivation import WHERE, ColumnRead, DerivedBlock
from leastwise.sample.derived import get_derived_columns
from leastwise.sample.frequencies import expand_rows
from leastwise.sample.plan import SamplePlan
from leastwise.sample.sample import EstimationSample
from leastwise.sample.usable import Cause, screen_rows
from leastwise.settings import Settings

HISTOGRAM_BINS = 16
MIN_EFFECT_SIZE = 0.3  # SDs
MIN_Z = 3.5


def summarize_attrition(sample: EstimationSample) -> data.DataSummary:
    """Return the record of the rows and columns of `sample`: roles, distributions, exclusions and decisions."""
    table, plan, statistics, by = sample.table, sample.plan, sample.statistics, sample.settings.by
    sampling_design, designs = plan.sampling_design, plan.specification.designs
    block = sample.clean_blocks[0]
    steps = block.derivation.derived if isinstance(block, DerivedBlock) else {}
    where = steps.pop(WHERE, None)
    sources = [read.column for read in _find_sources(sample, {*plan.numbers, *plan.labels})]
    roles: dict[str | None, data.ColumnRole] = {}
    roles |= dict.fromkeys(find_source_columns(where.columns if where else (), steps), "filter")
    roles |= dict.fromkeys(sample.imputer.auxiliary_columns if sample.imputer else (), "auxiliary")
    roles |= dict.fromkeys(sources, "source")
    roles |= {table.row_label: "row_label", sampling_design.unit: "unit", table.find_column(by) if by else None: "by"}
    roles |= dict.fromkeys(plan.specification.absorbed, "absorbed")
    roles[sampling_design.weights] = "weights"
    roles |= dict.fromkeys(find_source_columns(sampling_design.clusters, sampling_design.derived), "cluster")
    roles |= dict.fromkeys(sampling_design.clusters, "cluster")
    roles[sampling_design.strata] = "strata"
    roles[sampling_design.time] = "time"
    roles |= dict.fromkeys(designs[0].include_instruments().predictors, "instrument")
    roles |= {column: "target" for design in designs for column in design.response.columns}
    roles |= {column: "predictor" for design in designs for column in design.predictors}
    categories = [(v.columns[0], v.levels) for v in plan.specification.variables if v.kind == "category"]
    levels = {column: {level: statistics.levels[column][level] for level in order} for column, order in categories}
    moments = statistics.expanded_moments or statistics.moments
    values = expand_rows(sample.subsample, sampling_design.frequency_column).numbers
    distributions = {column: _summarize_distribution(moments[column], values[column]) for column in moments}
    tallies = sorted(statistics.left_out.items(), key=lambda item: (-item[1].count, item[1].rows))
    left_out = [data.LeftOut(cast(data.Reason, reason), subject, t.count, t.rows) for (reason, subject), t in tallies]
    groups = {*list_named_columns(table, plan, sample.settings), *sources, *([table.find_column(by)] if by else [])}
    terms = _find_sources(sample, {*plan.numbers, *plan.specification.categories})
    numbers, labels = ({read.column for read in terms if read.as_labels == as_labels} for as_labels in (False, True))
    disclosed = table.redact_records({*plan.numbers, *numbers}, {*plan.specification.categories, *labels}, groups)
    hidden = get_derived_columns(table).keys() - statistics.missing.keys()
    columns = {name: column for name, column in disclosed.columns.items() if name not in hidden}
    columns |= {name: replace(columns[name], missing=count) for name, count in statistics.missing.items()}
    return data.DataSummary(
        rows_read=table.rows_read,
        rows_used=statistics.rows_used,
        sample_rows=len(sample.subsample),
        left_out=tuple(left_out),
        left_out_differs=_find_attrition_gaps(sample),
        columns={
            name: data.ColumnSummary(column, roles.get(name, "unused"), distributions.get(name), levels.get(name))
            for name, column in columns.items()
        },
        decisions=disclosed.decisions + plan.decisions,
        query_tables={name: dict(records) for name, records in table.query_tables.items()},
        where=where,
        derived=steps,
        calendar=block.calendar if isinstance(block, DerivedBlock) else None,
    )


def list_named_columns(table: Table, plan: SamplePlan, settings: Settings) -> list[str]:
    """Return the columns that `plan` reads, apart from a detected unit, whose cells no output may disclose."""
    named = {*map(table.find_column, filter(None, (settings.unit, *settings.clusters)))}
    named |= {*plan.specification.categories, *plan.specification.absorbed}
    return [*plan.numbers, *(name for name in plan.labels if name in named or name != plan.sampling_design.unit)]


def _find_sources(sample: EstimationSample, columns: Collection[str]) -> tuple[ColumnRead, ...]:
    """Return the file's columns from which the derived ones among `columns` are computed."""
    block = sample.clean_blocks[0]
    return block.derivation.restrict_columns(columns).sources if isinstance(block, DerivedBlock) else ()


def _summarize_distribution(moments: Moments, values: Floats) -> data.Distribution:
    ordered = np.sort(values)
    quantiles = np.interp(np.linspace(0, len(ordered) - 1, 21), np.arange(len(ordered)), ordered)
    edges = np.linspace(moments.low, moments.high, HISTOGRAM_BINS + 1)[1:-1]
    fractions = np.diff(np.searchsorted(ordered, edges), prepend=0, append=len(ordered)) / len(ordered)
    sd = moments.sd * math.sqrt(moments.count / (moments.count - 1))
    ventiles = (moments.low, *quantiles[1:-1].tolist(), moments.high)
    return data.Distribution(moments.mean, sd, moments.low, moments.high, ventiles, tuple(fractions.tolist()))


def _find_incomplete_blocks(sample: EstimationSample) -> list[CleanBlock]:
    pairs = zip(sample.clean_blocks, sample.statistics.counts, strict=True)
    return [block for block, used_count in pairs if used_count < block.row_count]


@dataclass(frozen=True)
class _AttritionSums:
    moments: dict[str, Moments]
    levels: dict[str, dict[str, int]]


def _summarize_lost_rows(plan: SamplePlan, block: CleanBlock) -> _AttritionSums:
    rows = block.read_rows()
    causes = screen_rows(plan, block, rows)[1]
    lost = [indices for (reason, _), indices in causes.items() if reason not in data.LOSSLESS_REASONS]
    rows = rows[np.concatenate(lost)] if lost else rows[:0]
    moments = {column: Moments.from_values(values[np.isfinite(values)]) for column, values in rows.numbers.items()}
    return _AttritionSums(moments, {name: rows.labels[name].count_levels() for name in plan.specification.categories})


def _find_attrition_gaps(sample: EstimationSample) -> tuple[data.AttritionGap, ...]:
    """Compare the rows left out with the rows used, wherever the former have a value."""
    if all(reason in data.LOSSLESS_REASONS for reason, _ in sample.statistics.left_out):
        return ()
    blocks = _find_incomplete_blocks(sample)
    lost = sample.runner.reduce(partial(_summarize_lost_rows, sample.plan), blocks, "Comparing left-out rows")
    statistics, gaps = sample.statistics, []

    def add_gap(column: str, level: str | None, used: float, sd: float, left_out: float, count: int) -> None:
        gap = (left_out - used) / sd if sd else 0.0
        if count >= 5 and abs(gap) >= max(MIN_EFFECT_SIZE, MIN_Z * math.sqrt(1 / count + 1 / statistics.rows_used)):
            gaps.append(data.AttritionGap(column, level, used, left_out, gap))

    for column, moments in lost.moments.items():
        kept = statistics.moments[column]
        add_gap(column, None, kept.mean, kept.sd, moments.mean, moments.count)
    for column, counts in lost.levels.items():
        total = sum(counts.values())
        for level in sorted(level for level, count in counts.items() if count >= 5):
            used = statistics.levels[column].get(level, 0)
            pooled = (used + counts[level]) / (statistics.rows_used + total)
            sd = math.sqrt(pooled * (1 - pooled))
            add_gap(column, level, used / statistics.rows_used, sd, counts[level] / total, total)
    return tuple(sorted(gaps, key=lambda gap: -abs(gap.effect_size))[:5])


def describe_causes(causes: dict[Cause, Ints], row_count: int) -> pa.Array:
    """Return the description of the cause of each of `row_count` rows, or null. `causes` holds row indices."""
    codes = np.full(row_count, -1)
    for code, indices in enumerate(causes.values()):
        codes[indices] = code
    descriptions = [reason.replace("_", " ") + (f": {subject}" if subject else "") for reason, subject in causes]
    return pa.array(descriptions, pa.string()).take(pa.array(codes, mask=codes < 0))


def list_left_out_rows(table: Table, sample: EstimationSample) -> Iterator[pa.Table]:
    """Yield the row number, reason and model cells of each row that `sample` left out, unless blank or filtered."""
    named = list_named_columns(table, sample.plan, sample.settings)
    used = {*named, table.row_label, *(read.column for read in _find_sources(sample, named))}
    stored = table.columns.keys() - get_derived_columns(table).keys()
    work = partial(_read_left_out_cells, sample.plan, [name for name in table.columns if name in used & stored])
    return sample.runner.map(work, _find_incomplete_blocks(sample), "Listing left-out rows")


def _read_left_out_cells(plan: SamplePlan, columns: list[str], block: CleanBlock) -> pa.Table:
    rows = block.read_rows()
    usable, causes = screen_rows(plan, block, rows)
    is_listed = ~usable
    for reason in data.UNLISTED_REASONS:
        is_listed[causes.pop((reason, None), [])] = False
    blank = pa.table([pa.nulls(len(rows), pa.string())] * len(columns), columns)
    cells = (block.read_cells(columns) if is_listed.any() else blank).add_column(0, "row", pa.array(rows.row_numbers))
    return cells.add_column(1, "reason", describe_causes(causes, len(rows))).filter(is_listed)


def read_row_labels(sample: EstimationSample, row_numbers: Sequence[int]) -> dict[int, str]:
    """Return the cell of the row label column of `sample` for each of `row_numbers` that has one."""
    if (column := sample.table.row_label) is None:
        return {}
    spans = [(block, *block.row_span) for block in sample.clean_blocks]
    blocks = [block for block, first, last in spans if any(first <= row <= last for row in row_numbers)]
    return sample.runner.reduce(partial(_read_labels, column, row_numbers), blocks, "Naming rows") if blocks else {}


def _read_labels(column: str, row_numbers: Sequence[int], block: CleanBlock) -> dict[int, str]:
    numbers = block.read_rows().row_numbers
    indices = np.flatnonzero(np.isin(numbers, row_numbers))
    labels = block.read_cells([column]).column(0).take(indices).cast(pa.string()).to_pylist()
    return {row: label for row, label in zip(numbers[indices].tolist(), labels, strict=True) if label is not None}
