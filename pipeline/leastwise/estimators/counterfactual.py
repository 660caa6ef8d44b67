"""Imputes the untreated outcome of each treated row, from the model fitted on the untreated rows alone.

A mean effect is then Σ v y over all rows. Its variance is Σ S², over each cluster's S = Σ v e (Borusyak, Jaravel and
Spiess). A treated row's e is its effect less the mean in its cell: its cohort and event time or, where that has one
cluster, its event time, or else all treated rows. As in CR2, e is inflated for the mean that was taken out of it, and
the degrees of freedom are Satterthwaite's.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.covariance.clusterings import Clustering
from leastwise.data.rows import Rows
from leastwise.engine.level_sums import LevelSums
from leastwise.engine.shuffle import merge_by_partition
from leastwise.engine.summaries import Totals
from leastwise.estimators.adoption import Adoption, EventIndex
from leastwise.estimators.linear_model import LinearModel
from leastwise.estimators.ols import fit_factor
from leastwise.estimators.qr import compute_fold_factors
from leastwise.sample.absorbed.absorption import Absorption, AbsorptionSums, sum_levels
from leastwise.sample.absorbed.equations import solve_effects
from leastwise.sample.model_matrix import Batch, ModelMatrix
from leastwise.sample.sample import EstimationSample
from leastwise.sample.split import Splitter

EVENT_TIME = "\0event time"
MAX_EVENT_BINS = 30  # Longer spans of event times are divided into bins of equal width.
MAX_CELLS = 4_000_000  # of the sums by level or by cluster that are in memory at once


class ImputedRows(NamedTuple):
    """A batch under the untreated fit. `is_imputed` marks the treated rows that it can predict."""

    is_untreated: Mask
    is_imputed: Mask
    weights: Floats
    residuals: Floats  # not weighted; for a treated row, its effect
    basis: Floats  # likewise
    cohorts: Ints
    bins: Ints  # 0 for an untreated row


@dataclass(frozen=True)
class Counterfactual:
    """The fit of the untreated rows, and the cells of all rows. It is sent to workers.

    The cells are the untreated rows of each period, then each cohort's event bins, the bins, and all treated rows.
    """

    model: LinearModel
    event_index: EventIndex
    clusters: Clustering

    @cached_property
    def _cohort_starts(self) -> Floats:
        return np.unique(self.event_index.starts[np.isfinite(self.event_index.starts)])

    @property
    def bin_width(self) -> int:
        """The number of event times in a bin."""
        return math.ceil(float(self.event_index.periods.count - self._cohort_starts[0]) / MAX_EVENT_BINS)

    @property
    def bin_count(self) -> int:
        """The number of event bins."""
        return math.ceil(float(self.event_index.periods.count - self._cohort_starts[0]) / self.bin_width)

    @property
    def bin_cells(self) -> Ints:
        """The cell of each event bin."""
        return self.event_index.periods.count + len(self._cohort_starts) * self.bin_count + np.arange(self.bin_count)

    @property
    def cell_count(self) -> int:
        """The number of cells."""
        return int(self.bin_cells[-1]) + 2

    def impute_rows(self, batch: Batch) -> ImputedRows:
        """Return the rows of `batch`, whose folds are 0 if untreated, 1 if treated, and 2 if they also lack effects."""
        matrix, roots, model = batch.to_training_view().matrix, batch.root_weights, self.model
        starts = self.event_index.starts[self.event_index.units.get_codes(batch.rows)]
        return ImputedRows(
            is_untreated=batch.folds == 0,
            is_imputed=(batch.folds == 1) & model.can_predict(matrix),
            weights=roots**2,
            residuals=model.compute_residuals(matrix) / roots,
            basis=model.compute_basis(matrix) / roots[:, None],
            cohorts=np.searchsorted(self._cohort_starts, starts),
            bins=(np.maximum(0, batch.rows.numbers[EVENT_TIME]) // self.bin_width).astype(np.intp),
        )

    def get_cohort_cells(self, rows: ImputedRows) -> Ints:
        """Return the cell of the cohort and bin of each of `rows`, which is arbitrary for a unit that never starts."""
        return self.event_index.periods.count + rows.cohorts * self.bin_count + rows.bins

    def list_memberships(self, batch: Batch, rows: ImputedRows) -> tuple[Ints, Ints]:
        """Return a row index and a cell for each cell that one of the `rows` of `batch` is in."""
        untreated, imputed = np.flatnonzero(rows.is_untreated), np.flatnonzero(rows.is_imputed)
        periods, cohorts = (
            self.event_index.periods.get_codes(batch.rows)[untreated],
            self.get_cohort_cells(rows)[imputed],
        )
        cells = periods, cohorts, self.bin_cells[rows.bins[imputed]], np.full(len(imputed), self.cell_count - 1)
        return np.concatenate([untreated, *[imputed] * 3]), np.concatenate(cells)

    def find_parent_cells(self) -> Ints:
        """Return the next coarser cell of each cell. An untreated one, and the last, is its own."""
        periods, last = np.arange(self.event_index.periods.count), np.full(self.bin_count + 1, self.cell_count - 1)
        return np.concatenate([periods, np.tile(self.bin_cells, len(self._cohort_starts)), last])


@dataclass(frozen=True)
class CounterfactualSums:
    """The rows' weights and effects by cell, their counts by unit, and the coordinates of each event bin."""

    cells: LevelSums
    units: LevelSums  # untreated rows, and imputed rows
    treated_periods: LevelSums
    coordinates: LevelSums


@dataclass(frozen=True)
class MeanEffects:
    """The mean effect of each event bin and, last, of all treated rows, in scaled units."""

    counterfactual: Counterfactual
    sums: CounterfactualSums
    row_counts: Floats
    estimates: Floats
    std_errors: Floats
    df: Floats


def estimate_mean_effects(sample: EstimationSample, adoption: Adoption, clusters: Clustering) -> MeanEffects | None:
    """Return the effects of `adoption` on `sample`, with errors by `clusters`, or None if no row can be imputed."""
    design = sample.specification.designs[0]
    design = replace(design, terms=tuple(term for term in design.terms if term != adoption.term))
    timed = sample.map_rows(partial(add_event_times, adoption.event_index))
    # The untreated rows take the role of the training rows, and the treated ones that of the hold-out.
    model_matrix = ModelMatrix.from_sample(
        replace(timed, splitter=Splitter("time", 1, EVENT_TIME, cutoffs=np.zeros(1))), design
    )
    model = fit_factor(model_matrix, compute_fold_factors(model_matrix).training, model_matrix.columns)
    counterfactual = Counterfactual(model, adoption.event_index, clusters)
    sums = model_matrix.reduce(partial(_summarize_batch, counterfactual), "Imputing outcomes")
    row_counts, (weights, totals) = sums.cells.consolidate()
    if not row_counts[-1]:
        return None
    means, inflation = totals / weights, _compute_inflation(model_matrix, counterfactual, weights)
    cells = np.append(counterfactual.bin_cells, -1)
    coordinates = sums.coordinates.consolidate()[1].T
    membership = np.vstack([np.eye(counterfactual.bin_count), np.ones(counterfactual.bin_count)])
    references, parents = np.arange(len(weights)), counterfactual.find_parent_cells()
    for _ in range(2):
        references = np.where(np.isfinite(inflation[references]), references, parents[references])
    level_count = max(clusters.count, sum(map(sample.count_levels, design.absorbed)))
    chunks = np.array_split(membership, min(len(cells), math.ceil(len(cells) * level_count / MAX_CELLS)))
    scorers = (
        _Scorer(
            counterfactual,
            chunk,
            chunk @ coordinates,
            _solve_level_weights(model_matrix, counterfactual, chunk),
            means[references],
            inflation[references],
        )
        for chunk in chunks
    )
    variances, df = np.hstack([scorer.estimate_variances(model_matrix) for scorer in scorers])
    std_errors = np.where(np.isfinite(inflation[cells]), np.sqrt(variances) / weights[cells], np.nan)
    return MeanEffects(counterfactual, sums, row_counts[cells], means[cells], std_errors, df)


def add_event_times(event_index: EventIndex, rows: Rows) -> Rows:
    """Return `rows` with their event times by `event_index`, in the column `EVENT_TIME`."""
    return replace(rows, numbers={**rows.numbers, EVENT_TIME: event_index.get_event_times(rows)})


def _summarize_batch(counterfactual: Counterfactual, batch: Batch) -> CounterfactualSums:
    rows, event_index = counterfactual.impute_rows(batch), counterfactual.event_index
    (indices, cells), imputed = counterfactual.list_memberships(batch, rows), rows.is_imputed
    by_unit, treated = 1.0 * np.array([rows.is_untreated, imputed]), 1.0 * ~rows.is_untreated[None]
    return CounterfactualSums(
        LevelSums.from_rows(
            counterfactual.cell_count, cells, np.array([rows.weights, rows.weights * rows.residuals])[:, indices]
        ),
        LevelSums.from_rows(event_index.units.count, event_index.units.get_codes(batch.rows), by_unit),
        LevelSums.from_rows(event_index.periods.count, event_index.periods.get_codes(batch.rows), treated),
        LevelSums.from_rows(
            counterfactual.bin_count, rows.bins[imputed], rows.basis[imputed].T * rows.weights[imputed]
        ),
    )


def _sum_by_key(
    model_matrix: ModelMatrix, summarize: Callable[[Batch], Totals], cell_count: float
) -> Iterator[tuple[Floats, Floats]]:
    """Yield the keys and sums of `summarize` over all rows, a part of their `cell_count` values at a time."""
    totals = model_matrix.map(summarize, "Summing clusters")
    return map(Totals.consolidate, merge_by_partition(totals, math.ceil(cell_count / MAX_CELLS)))


def _compute_inflation(model_matrix: ModelMatrix, counterfactual: Counterfactual, weights: Floats) -> Floats:
    """Return the factor by which centering shrinks the variance of each cell, or NaN if it has only one cluster.

    For equally variable clusters with fractions s of a cell's `weights`, it is H / (H - 2 Σ s³ + H²), H being Σ s².
    """
    count = counterfactual.cell_count
    cluster_counts, squares, cubes = np.zeros((3, count))
    for keys, sums in _sum_by_key(
        model_matrix, partial(_sum_cluster_weights, counterfactual), 4 * model_matrix.row_count
    ):
        cells = np.rint(keys * (count * counterfactual.clusters.count)).astype(np.int64) % count
        fractions = sums[:, 0] / weights[cells]
        for power, total in ((0, cluster_counts), (2, squares), (3, cubes)):
            total += np.bincount(cells, fractions**power, count)
    return np.where(cluster_counts > 1, squares / (squares - 2 * cubes + squares**2), np.nan)


def _sum_cluster_weights(counterfactual: Counterfactual, batch: Batch) -> Totals:
    rows, clusters, count = counterfactual.impute_rows(batch), counterfactual.clusters, counterfactual.cell_count
    indices, cells = counterfactual.list_memberships(batch, rows)
    keys = (clusters.get_codes(batch.rows)[indices] * count + cells) / (count * clusters.count)
    return Totals.from_values(keys, rows.weights[indices, None])


def _solve_level_weights(
    model_matrix: ModelMatrix, counterfactual: Counterfactual, membership: Floats
) -> Absorption | None:
    """Return (D₀′W D₀)⁻¹ D₁′w for the dummies D of the absorbed effects, and the bins in each row of `membership`.

    Its sum over an untreated row's levels is the part that the row has, through those effects, in the imputed outcomes.
    """
    if not (factors := model_matrix.design.absorbed):
        return None
    sizes = {factor: model_matrix.sample.count_levels(factor) for factor in factors}
    sums = model_matrix.reduce(partial(_sum_level_weights, counterfactual, sizes, membership), "Weighting controls")
    table = sums.cells.to_table()
    treated = [np.hsplit(levels.consolidate()[1], 2)[1] for levels in sums.levels.values()]
    solved = solve_effects(table.select_cells(table.codes[-1] == 0, len(factors)), treated)
    return Absorption(
        factors, np.zeros(len(membership)), replace(solved, effects=list(map(np.asfortranarray, solved.effects)))
    )


def _sum_level_weights(
    counterfactual: Counterfactual, sizes: dict[str, int], membership: Floats, batch: Batch
) -> AbsorptionSums:
    rows = counterfactual.impute_rows(batch)
    values = membership[:, rows.bins] * (rows.weights * rows.is_imputed)
    return sum_levels(list(sizes), sizes, batch.rows, values, rows.weights, ~rows.is_untreated)


@dataclass(frozen=True)
class _Scorer:
    """Scores the rows for the total effect of the bins in each row of `membership`."""

    counterfactual: Counterfactual
    membership: Floats
    coordinates: Floats  # summed over those bins' rows
    level_weights: Absorption | None
    centers: Floats  # by cell, as is `inflation`
    inflation: Floats

    def __call__(self, batch: Batch) -> Totals:
        """Return Σ v e by cluster, then Σ v² over the rows whose e shows their error, that inflated, and all Σ v²."""
        rows, periods = (
            self.counterfactual.impute_rows(batch),
            self.counterfactual.event_index.periods.get_codes(batch.rows),
        )
        controls = rows.basis @ self.coordinates.T
        if self.level_weights:
            controls += self.level_weights.sum_effects(batch.rows).T
        v = np.where(rows.is_untreated[:, None], -controls, self.membership.T[rows.bins] * rows.is_imputed[:, None])
        v *= rows.weights[:, None]
        cohorts, times = self.counterfactual.get_cohort_cells(rows), batch.rows.numbers[EVENT_TIME]
        is_measured = np.isfinite(self.inflation[np.where(rows.is_imputed, cohorts, periods)])
        # A unit's untreated residuals sum to zero, so they share one factor: the largest before its start.
        by_period = np.fmax.accumulate(self.inflation[: self.counterfactual.event_index.periods.count])
        untreated = by_period[np.minimum(periods - times, len(by_period)).astype(np.intp) - 1]
        inflation = np.where(
            is_measured, np.nan_to_num(np.where(rows.is_imputed, self.inflation[cohorts], untreated)), 0
        )
        errors = (rows.residuals - np.where(rows.is_imputed, self.centers[cohorts], 0)) * np.sqrt(inflation)
        # The error of a unit's earlier rows is measured in its treated ones, and so shares their degrees of freedom.
        df_cost = np.where(np.isfinite(times), np.fmax(self.inflation[cohorts], inflation), inflation)
        squares = v**2 / np.reshape(batch.frequencies, (-1, 1))
        columns = (
            v * errors[:, None],
            squares * is_measured[:, None],
            squares * (df_cost * is_measured)[:, None],
            squares,
        )
        clusters = self.counterfactual.clusters
        return Totals.from_values(clusters.get_codes(batch.rows) / clusters.count, np.hstack(columns))

    def estimate_variances(self, model_matrix: ModelMatrix) -> Floats:
        """Return a row of the totals' variances, and a row of their degrees of freedom.

        A period's only untreated cluster has no residual, so it is taken to be as variable as the others.
        """
        totals, cluster_count = np.zeros((4, len(self.membership))), self.counterfactual.clusters.count
        for _, sums in _sum_by_key(model_matrix, self, totals.size * cluster_count):
            scores, measured, inflated, squares = np.hsplit(sums, 4)
            totals += [part.sum(axis=0) for part in (scores**2, measured, measured * inflated, squares)]
        variances, measured_total, df_squares, total = totals
        return np.array(
            [variances * total / measured_total, np.clip(measured_total**2 / df_squares, 1, cluster_count - 1)]
        )
