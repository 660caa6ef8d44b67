"""The units and the periods among the factors of a model, with the periods in time order."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from leastwise.arrays import Floats
from leastwise.covariance.clusterings import Clustering, ColumnClusters, LevelClusters, OrderedClusters, TimeBlocks
from leastwise.data.blocks import CleanBlock
from leastwise.data.columns.levels import sort_levels
from leastwise.results.derived import find_source_columns
from leastwise.sample.absorbed.units import Likeness, rank_as_period
from leastwise.sample.derived import get_derived_columns
from leastwise.sample.sample import EstimationSample


@dataclass(frozen=True)
class PanelAxis:
    """The units or the periods of a panel: their `column`, the index of each row, and the label of each index."""

    column: str
    clustering: Clustering
    labels: pa.Array

    @classmethod
    def from_factor(cls, sample: EstimationSample, column: str) -> Self:
        """Return the levels of `column`, which the headline model of `sample` absorbs or codes by dummies."""
        if column in sample.specification.designs[0].absorbed:
            return cls(column, ColumnClusters(column, sample.count_levels(column)), sample.level_names[column])
        levels = tuple(sorted(sample.statistics.levels[column]))
        return cls(column, LevelClusters(column, levels), pa.array(levels, pa.string()))

    def order_levels(self, keys: Floats) -> PanelAxis:
        """Return the axis in the order of `keys`, which has one for each level. Equal keys share an index."""
        _, first, ranks = np.unique(keys, return_index=True, return_inverse=True)
        return PanelAxis(self.column, OrderedClusters(self.clustering, ranks), self.labels.take(first))


def _find_period_source(sample: EstimationSample, factor: str) -> str:
    """Return `factor` or, if it crosses several columns as ``region^year`` does, the one that is most like a period."""
    sources = find_source_columns([factor], get_derived_columns(sample.table))
    return max(sources, key=partial(_rank_column, sample)) if sources[1:] else factor


def _rank_column(sample: EstimationSample, column: str) -> Likeness:
    design, time = sample.specification.designs[0], sample.sampling_design.time
    return rank_as_period(sample.table, design, column, time, sample.runner)


def rank_factor(sample: EstimationSample, factor: str) -> Likeness:
    """Return how like a period `factor` is in `sample`, or the likeliest of the columns that it crosses."""
    return _rank_column(sample, _find_period_source(sample, factor))


def find_period_factor(sample: EstimationSample, ranks: Mapping[str, Likeness]) -> str | None:
    """Return the factor among `ranks` that holds the periods: the likeliest, and then the one with fewest levels.

    Without a time column, any numeric factor can.
    """
    columns, has_time = sample.table.columns, sample.sampling_design.time
    candidates = (
        name for name in ranks if ranks[name] > Likeness.UNIT or (columns[name].kind == "number" and not has_time)
    )
    return min(
        candidates, key=lambda name: (-ranks[name], len(PanelAxis.from_factor(sample, name).labels)), default=None
    )


def iter_period_orders(sample: EstimationSample, factor: str, treated: Floats) -> Iterator[tuple[PanelAxis, bool]]:
    """Yield the periods of `factor` in each order that may be that of time, and whether it certainly is.

    A time column, numbers and dates have one order. Labels are tried by their text, by their first row, and then by
    the mean of `treated`, which has a value for each row of the subsample.
    """
    if (time := sample.sampling_design.time) and sample.statistics.times:
        times = sample.statistics.times.consolidate()[0]
        yield PanelAxis(time, TimeBlocks(time, times[1:]), pa.array(times)), True
        return
    axis, source = PanelAxis.from_factor(sample, factor), _find_period_source(sample, factor)
    labels, column = axis.labels.to_pylist(), sample.table.columns[source]
    if column.kind in ("number", "date") and not sample.table.get_selection_error(source, as_labels=False):
        blocks = sample.table.select_columns([source], [factor], sample.runner)
        times_by_label = dict(sample.runner.reduce(partial(_pair_times, factor, source), blocks, "Ordering periods"))
        yield axis.order_levels(np.array([times_by_label.get(label, np.inf) for label in labels])), True
        return
    in_order = sort_levels(column, labels) if column.levels else sorted(labels, key=_pad_digits)
    indices = {label: index for index, label in enumerate(in_order)}
    by_text, codes = np.array([indices[label] for label in labels]), axis.clustering.get_codes(sample.subsample)
    first_rows = np.full(len(labels), len(codes))
    np.minimum.at(first_rows, codes, np.arange(len(codes)))
    fractions = np.bincount(codes, treated, len(labels)) / np.bincount(codes, minlength=len(labels))
    for keys in (by_text, first_rows, fractions):
        yield axis.order_levels(1.0 * np.lexsort((by_text, keys)).argsort()), False


def _pad_digits(label: str) -> str:
    """Return a sort key for `label` under which "wave 9" precedes "wave 10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), label.casefold())


def _pair_times(factor: str, source: str, block: CleanBlock) -> frozenset[tuple[str, float]]:
    rows = block.read_rows()
    rows = rows[(rows.labels[factor].codes >= 0) & np.isfinite(rows.numbers[source])]
    codes, first = np.unique(rows.labels[factor].codes, return_index=True)
    labels = rows.labels[factor].levels.take(codes).to_pylist()
    return frozenset(zip(labels, rows.numbers[source][first].tolist(), strict=True))
