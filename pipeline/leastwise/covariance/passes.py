"""Applies the selected covariance estimator to the rows of a model matrix."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.covariance.clusterings import Clustering, ColumnClusters, PeriodClusters, TimeBlocks
from leastwise.covariance.estimator import (
    CovarianceEstimator,
    CovarianceSelection,
    ScoreBatch,
    ScoreDimensions,
    ScoreScan,
    ScoreSums,
)
from leastwise.covariance.selection import COVARIANCE_ESTIMATORS, select_covariance
from leastwise.covariance.structure import ClusterStructure, FitCoordinates
from leastwise.sample.model_matrix import Batch, ModelMatrix
from leastwise.sample.periods import count_periods

type ScoreFunction = Callable[[Batch], ScoreBatch]  # It must be picklable.


def build_covariance_estimator(
    model_matrix: ModelMatrix,
    rank: int,
    score_count: int,
    *,
    fit: FitCoordinates | None = None,
    residual_variance: float | None = None,
) -> CovarianceEstimator:
    """Return the estimator that `select_covariance` chooses for `model_matrix`.

    `rank` counts the coefficients beside any absorbed effects. `fit` is given for the scores of its coefficients, and
    not for those of losses or checks. The other parameters are those of `ScoreDimensions`.
    """
    sample, design, effects = model_matrix.sample, model_matrix.sampling_design, model_matrix.fixed_effects
    level_counts = tuple(map(sample.count_levels, design.clusters))
    row_count = effects.counts.row_count if effects else sample.observation_count
    dimensions = ScoreDimensions(
        row_count=row_count,
        residual_df=sample.observation_count - rank - (effects.full_sample.rank if effects else 0),
        cluster_residual_df=row_count - rank - (effects.counts.parameters if effects else 0),
        cluster_counts=tuple(effects.counts.clusters) if effects else level_counts,
        score_count=score_count,
        residual_variance=residual_variance,
    )
    selection = select_covariance(sample.settings, design, for_coefficients=fit is not None)
    clusterings = [
        *map(ColumnClusters, design.clusters, level_counts, strict=True),
        *_list_time_clusterings(model_matrix, selection),
    ]
    structures = [ClusterStructure.from_fit(c, model_matrix, fit) if fit else ClusterStructure(c) for c in clusterings]
    if structures[1:] and selection.time_blocks:  # Where the model fits the mean of each block, the units suffice.
        structures[1] = replace(structures[1], own_axes=np.eye(score_count))
    return COVARIANCE_ESTIMATORS[selection.method](selection, design, dimensions, tuple(structures), fit)


def _list_time_clusterings(model_matrix: ModelMatrix, selection: CovarianceSelection) -> list[Clustering]:
    """Return the time blocks of `selection`, or the periods within each unit that its lags run over, if either."""
    design, totals = model_matrix.sampling_design, model_matrix.sample.statistics.times
    if not (design.time and totals):
        return []
    times = totals.consolidate()[0]
    if selection.time_blocks:
        return [TimeBlocks.from_times(design.time, times, selection.time_blocks)]
    if selection.lags is None or not design.clusters:
        return []
    steps = np.rint(np.diff(count_periods(times, design.calendar))) if design.calendar else np.ones(len(times) - 1)
    return [
        PeriodClusters(design.time, times, np.append(0, np.fmax(1, steps).cumsum()).astype(np.int64), selection.lags)
    ]


def make_score_scan(model_matrix: ModelMatrix, compute_scores: ScoreFunction) -> ScoreScan:
    """Return the scan of `model_matrix` that `complete_summary` takes, in which `compute_scores` scores each batch."""
    return lambda summarize: model_matrix.map(partial(_summarize, summarize, compute_scores), "Summing clusters")


def summarize_all_rows(
    estimator: CovarianceEstimator, model_matrix: ModelMatrix, compute_scores: ScoreFunction, label: str
) -> ScoreSums:
    """Return the complete summary of `estimator` from a pass over `model_matrix`, shown in progress as `label`."""
    summarize = partial(_summarize, estimator.summarize_scores, compute_scores)
    summary = model_matrix.reduce(summarize, label) if estimator.has_mergeable_sums else {}
    return estimator.complete_summary(summary, make_score_scan(model_matrix, compute_scores))


def summarize_in_memory(estimator: CovarianceEstimator, batch: ScoreBatch) -> ScoreSums:
    """Return the complete summary of `estimator` for `batch` alone, whose rows may be in any order."""
    if time := estimator.sampling_design.time:
        order = np.argsort(batch.rows.numbers[time], kind="stable")
        regressors, leverage = (
            x[order] if isinstance(x, np.ndarray) else x for x in (batch.regressors, batch.leverage)
        )
        batch = ScoreBatch(batch.rows[order], regressors, batch.residuals[order], leverage)
    return estimator.complete_summary(estimator.summarize_scores(batch), lambda summarize: [summarize(batch)])


def _summarize[S](summarize: Callable[[ScoreBatch], S], compute_scores: ScoreFunction, batch: Batch) -> S:
    return summarize(compute_scores(batch))
