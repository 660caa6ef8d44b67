"""Assigns each row to a training fold or to the hold-out, as a pure function of the row."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from leastwise.arrays import Floats, Ints, hash_to_unit_interval, is_nested
from leastwise.data.rows import Rows
from leastwise.engine.summaries import Totals
from leastwise.errors import InputError
from leastwise.sample.plan import SamplePlan
from leastwise.sample.statistics import SampleStatistics
from leastwise.sample.usable import CLUSTER, POSITION, get_group_codes
from leastwise.settings import Settings

MAX_PERMUTED_ROWS = 1_000_000

type SplitKind = Literal["random", "cluster", "time"]


@dataclass(frozen=True)
class Splitter:
    """Training folds are numbered from 0, and the number `fold_count` is the hold-out."""

    kind: SplitKind
    fold_count: int
    key: str
    seed: int = 0
    cutoffs: Floats | None = None  # the lowest key of each fold but the first
    table: Ints | None = None  # the fold of each position

    def assign_folds(self, rows: Rows) -> Ints:
        """Return the fold of each of `rows`."""
        keys = rows.numbers[self.key]
        if self.table is not None:
            return self.table[keys.astype(np.intp)]
        if self.kind == "random":
            keys = hash_to_unit_interval(keys.astype(np.int64), self.seed)
        assert self.cutoffs is not None
        return np.asarray((keys >= self.cutoffs[:, None]).sum(axis=0, dtype=np.int8))


def make_splitter(
    plan: SamplePlan, statistics: SampleStatistics, subsample: Rows, settings: Settings, min_rows: int
) -> Splitter:
    """Split the rows by time, by cluster or at random, into the training folds and the hold-out of `settings`.

    Nothing is held out where fewer than `min_rows` rows would remain.
    """
    time, cluster = plan.sampling_design.time, plan.sampling_design.cluster
    row_count, folds = statistics.rows_used, settings.folds
    training_count = row_count - math.ceil(settings.test_size * row_count)
    test_size = settings.test_size if training_count >= max(1, min_rows) else 0
    absorbed = [get_group_codes(subsample, column) for column in plan.specification.absorbed]
    if time and statistics.times and not _has_period_factor(absorbed, subsample.numbers[time]):
        # The first span of time is only ever trained on, so there is one more than the folds scored.
        return _split_by_key("time", time, statistics.times, test_size, folds + 1)
    if cluster and not _has_nested_factor(absorbed, subsample):
        return _split_by_key("cluster", cluster, statistics.groups[cluster], test_size, folds)
    if plan.sampling_design.frequency_column:
        test_size = 0  # Holding out a row would hold out all its copies. Leave-one-out scores them one at a time.
    if row_count > MAX_PERMUTED_ROWS:
        return Splitter("random", folds, POSITION, plan.seed, cutoffs=np.linspace(0, 1 - test_size, folds + 1)[1:])
    # These are the rows of scikit-learn's train_test_split, and then of its KFold on the training rows.
    training = np.random.RandomState(plan.seed).permutation(row_count)[math.ceil(test_size * row_count) :]
    folds = min(folds, len(training))
    table = np.full(row_count, folds, dtype=np.int8)
    for fold, members in enumerate(np.array_split(training, folds)):
        table[members] = fold
    return Splitter("random", folds, POSITION, table=table)


def _has_nested_factor(absorbed: list[Ints], rows: Rows) -> bool:
    """Return whether a factor is nested in the clusters. The model then cannot predict a new one."""
    factors = [*absorbed, *(labels.codes for labels in rows.labels.values())]
    return any(is_nested(codes, rows.numbers[CLUSTER]) for codes in factors)


def _has_period_factor(absorbed: list[Ints], times: Floats) -> bool:
    """Return whether most of the latest tenth of rows fall in spans of time that have absorbed effects."""
    if not absorbed:
        return False
    periods, late = np.unique(times, return_inverse=True)[1], times >= np.quantile(times, 0.9)
    early = times < np.quantile(times, 0.7)
    return any(is_nested(periods, codes) and np.isin(codes[late], codes[early]).mean() < 0.5 for codes in absorbed)


def _split_by_key(kind: SplitKind, column: str, totals: Totals, test_size: float, folds: int) -> Splitter:
    """Cut the sorted keys into near-equal parts, never between two rows with the same key."""
    keys, counts = totals.consolidate()
    if len(keys) < 2:
        raise InputError(f"The {kind} column {column!r} has a single value. Name another column, or drop --{kind}.")
    before = np.cumsum(counts) - counts

    def find_nearest(rows: float, end: int) -> int:
        return 1 + int(np.abs(before[1:end] - rows).argmin())

    end = find_nearest((1 - test_size) * counts.sum(), len(keys)) if test_size else len(keys)
    boundaries = np.linspace(0, counts[:end].sum(), folds + 1)[1:-1]
    starts = list(range(1, end)) if end <= folds else sorted({find_nearest(boundary, end) for boundary in boundaries})
    cutoffs = np.append(keys, np.inf)[[*starts, end]]
    return Splitter(kind, len(starts) + 1, CLUSTER if kind == "cluster" else column, cutoffs=cutoffs)
