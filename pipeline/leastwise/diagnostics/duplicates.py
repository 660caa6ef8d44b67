"""Duplicate rows, compared with the count expected by chance."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from leastwise.arrays import Floats, Ints
from leastwise.data.rows import Rows, hash_labels
from leastwise.data.table import find_row_label_column
from leastwise.diagnostics.context import DiagnosticContext
from leastwise.diagnostics.definition import NEEDS_INFERENCE, Diagnostic, Evidence
from leastwise.diagnostics.remedies import build_cluster_remedy
from leastwise.estimators.ols import LinearFit
from leastwise.estimators.residuals import ResidualBatch
from leastwise.results.diagnostics import Check, CheckStatus, Remedy
from leastwise.sample.derived import get_derived_columns
from leastwise.sample.model_matrix import ModelMatrix
from leastwise.sample.ordering import FileOrderBlock
from leastwise.sample.plan import SamplePlan
from leastwise.sample.usable import CLUSTER, get_group_key

DUPLICATE_FRACTIONS = (0.005, 0.1)
MAX_COMPARED = 2_000  # repeated rows whose other cells are read
MAX_HASHES = 500_000  # Beyond this, rows are sampled by their hash, which keeps or drops all copies together.

Hashes = NDArray[np.uint64]

Finding = StrEnum("Finding", "NONE BY_CHANCE FEW TOLD_APART CLUSTERED DUPLICATED")


@dataclass(frozen=True)
class DuplicateEvidence(Evidence):
    """The `count` of repeated rows, and 1 if it is estimated from a sample."""

    count: int
    sampled: float


def get_hashed_columns(plan: SamplePlan) -> list[str]:
    """Return the columns of `plan` that the stored row hashes cover."""
    clusters = [CLUSTER] if plan.sampling_design.cluster else []
    return list(dict.fromkeys([*plan.numbers, *plan.specification.categories, *clusters]))


def hash_rows(rows: Rows, columns: list[str]) -> Hashes:
    """Hash the values of `columns` in each row. Stored runs hold these hashes, so they must never change."""
    hashes = np.zeros(len(rows), np.uint64)
    for column in columns:
        labels = rows.labels.get(column)
        values: Floats = rows.numbers[column] if labels is None else hash_labels(labels.levels, 0)[labels.codes]
        hashes ^= values.view(np.uint64)
        hashes ^= hashes >> np.uint64(32)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes


def sample_hashes(hashes: Hashes, row_count: int) -> Hashes:
    """Return the `hashes` under a threshold that keeps about MAX_HASHES of `row_count` rows."""
    return hashes if row_count <= MAX_HASHES else hashes[hashes < 2**64 * MAX_HASHES // row_count]


@dataclass(frozen=True)
class RowHashes:
    """Hashes `columns` in each row, and samples the hashes."""

    columns: list[str]
    rows: int

    @classmethod
    def from_fit(cls, model_matrix: ModelMatrix, fit: LinearFit) -> Self:
        """Select the columns that the model uses."""
        return cls(get_hashed_columns(model_matrix.plan), model_matrix.row_count)

    def __call__(self, rows: ResidualBatch) -> tuple[Hashes, ...]:
        return (sample_hashes(hash_rows(rows.batch.rows, self.columns), self.rows),)


class GroupedHashes(RowHashes):
    """Also hashes any absorbed factors and second cluster, whose codes are valid only within one run."""

    @classmethod
    def from_fit(cls, model_matrix: ModelMatrix, fit: LinearFit) -> Self:
        columns = _get_used_columns(model_matrix.plan)
        return cls(columns if columns != get_hashed_columns(model_matrix.plan) else [], model_matrix.row_count)

    def __call__(self, rows: ResidualBatch) -> tuple[Hashes, ...]:
        return super().__call__(rows) if self.columns else ()


def _get_used_columns(plan: SamplePlan) -> list[str]:
    factors = (get_group_key(column) for column in plan.groupings if column != plan.sampling_design.cluster)
    return [*get_hashed_columns(plan), *factors]


def _compute_tie_rate(model_matrix: ModelMatrix, columns: list[str]) -> float:
    """Return the chance that two rows agree in all of `columns`."""
    counts = np.unique(hash_rows(model_matrix.subsample.rows, columns), return_counts=True)[1].astype(float)
    return float(counts @ (counts - 1) / (counts.sum() * (counts.sum() - 1)))


def _exceeds_chance(context: DiagnosticContext, fraction: float, group_sizes: Ints) -> bool:
    """Return whether `fraction` exceeds the rate of independent rows.

    `group_sizes` are those of the sets of equal rows.
    """
    model_matrix, target = context.model_matrix, list(context.design.response.columns)
    predictors = [column for column in _get_used_columns(model_matrix.plan) if column not in target]
    pairs_per_row = (model_matrix.row_count - 1) / 2
    # With few predictor values, a price list can give equal targets. Copying gives groups of equal size.
    tie_rate = math.prod(_compute_tie_rate(model_matrix, [column]) for column in predictors)
    is_discrete = pairs_per_row * tie_rate >= fraction / 3
    if is_discrete and np.bincount(group_sizes).max() < 0.8 * len(group_sizes):
        return False
    # Given equal predictors, the tie rate of the target grows by SD(y) / σ.
    sigma = context.model.sigma
    sd_ratio = max(1.0, float(context.fit.factors.full_sample.sds[-1] / sigma)) if sigma else math.inf
    target_ties = min(1.0, _compute_tie_rate(model_matrix, target) * sd_ratio) if sigma else 1.0
    expected = min(1.0, pairs_per_row * _compute_tie_rate(model_matrix, predictors) * target_ties) * context.row_count
    return fraction * model_matrix.row_count > 3 * expected + 3 * math.sqrt(expected)


type _Repeat = tuple[int, tuple[str, ...]]  # a row's hash, and its cells in the columns that the model does not use


def _read_repeats(plan: SamplePlan, repeated: Hashes, columns: list[str], block: FileOrderBlock) -> tuple[_Repeat, ...]:
    rows = block.read_rows(plan)
    hashes = hash_rows(rows, _get_used_columns(plan))
    if not len(indices := np.flatnonzero(np.isin(hashes, repeated))[: 2 * MAX_COMPARED]):
        return ()
    row_indices = np.searchsorted(block.block.raw_block.get_row_numbers(), rows.row_numbers[indices])
    cells = block.block.read_cells(columns).take(row_indices)
    texts = zip(*(map(str, column.to_pylist()) for column in cells.columns), strict=True)
    return tuple(zip(hashes[indices].tolist(), texts, strict=True))


def _compare_unused_columns(context: DiagnosticContext, repeated: Hashes) -> tuple[float, tuple[str, ...]]:
    """Return the fraction of `repeated` rows that match in the unused columns, and the most distinguishing one."""
    plan, sample = context.model_matrix.plan, context.sample
    file_columns = sample.table.columns.keys() - get_derived_columns(sample.table).keys()
    if not (columns := sorted(file_columns - {*plan.numbers, *plan.labels})):
        return 1.0, ()
    read_block = partial(_read_repeats, plan, repeated, columns)
    rows = sample.runner.reduce(read_block, sample.file_order, "Comparing repeated rows")
    best = max(range(len(columns)), key=lambda index: len({(row_hash, cells[index]) for row_hash, cells in rows}))
    return (len(rows) - len(set(rows))) / max(1, len(rows) - len({row_hash for row_hash, _ in rows})), (columns[best],)


def check_duplicates(context: DiagnosticContext) -> Check:
    """Check for rows that are equal in every column of the file.

    The size is the fraction that repeat an earlier row.
    """
    batches = context.get_sums(GroupedHashes) or context.get_sums(RowHashes)
    hashes, counts = np.unique(np.concatenate(batches), return_counts=True)
    fraction = float(1 - len(counts) / counts.sum()) if len(counts) else 0.0

    def build_check(status: CheckStatus, finding: Finding, fraction: float, subjects: tuple[str, ...] = ()) -> Check:
        facts = DuplicateEvidence(round(fraction * context.row_count), float(context.row_count > MAX_HASHES)).to_facts()
        return Check(status, finding, fraction, size=fraction, subjects=subjects, facts=facts)

    if not fraction or not _exceeds_chance(context, fraction, counts[counts > 1]):
        return build_check("ok", Finding.BY_CHANCE if fraction else Finding.NONE, fraction)
    if fraction < DUPLICATE_FRACTIONS[0]:
        return build_check("ok", Finding.FEW, fraction)
    if context.sampling_design.cluster:
        return build_check("ok", Finding.CLUSTERED, fraction)
    repeated = np.flatnonzero(counts > 1)
    compared = repeated[np.cumsum(counts[repeated]) - counts[repeated] < MAX_COMPARED]
    copy_rate, subjects = _compare_unused_columns(context, hashes[compared])
    if fraction * copy_rate < DUPLICATE_FRACTIONS[0]:
        return build_check("ok", Finding.TOLD_APART, fraction, subjects)
    fraction *= copy_rate
    return build_check("problem" if fraction >= DUPLICATE_FRACTIONS[1] else "note", Finding.DUPLICATED, fraction)


def propose_remedies(context: DiagnosticContext, check: Check) -> Iterator[Remedy]:
    """Propose clustering on the identifier column."""
    if label := find_row_label_column(context.table):
        yield build_cluster_remedy(context, label)


CHECK = Diagnostic(check_duplicates, Finding, DuplicateEvidence, NEEDS_INFERENCE, propose_remedies, GroupedHashes)
