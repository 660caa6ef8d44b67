"""The learning curve: training and held-out risk as the training rows grow."""

import itertools

import numpy as np

from leastwise.arrays import Floats
from leastwise.engine.summaries import merge_all
from leastwise.estimators.ols import LinearFit
from leastwise.estimators.qr import QRFactor
from leastwise.estimators.triangular_solve import solve_least_squares
from leastwise.results.risk import LearningPoint
from leastwise.sample.model_matrix import ModelMatrix

POINT_COUNT = 10
MAX_PERMUTATIONS = 9
WORK_BUDGET = 2_000_000  # rows times columns squared, over all permutations


def compute_learning_curve(model_matrix: ModelMatrix, fit: LinearFit) -> tuple[LearningPoint, ...]:
    """Return the training and held-out MSE of `fit` at increasing training sizes.

    Small sizes are medians over permutations of the subsample's training rows. Larger sizes add entire folds.
    """
    factors, kept = fit.factors, fit.full_sample.solution.kept_columns
    if not factors.holdout.row_count or model_matrix.fixed_effects or not len(kept):
        return ()

    def compute_risks(qr: QRFactor) -> Floats:
        """Return both MSEs, or NaN if `qr` lacks a level, since the held-out MSE would depend on the base level."""
        solution = solve_least_squares(qr, kept, model_matrix.scaling.offsets)
        coefficients = solution.coefficients * (np.nan if solution.rank < fit.training.solution.rank else 1)
        mses = np.array([qr.compute_mse(coefficients), factors.holdout.compute_mse(coefficients)])
        return np.asarray(mses * model_matrix.scaling.unit**2)

    sample = model_matrix.training_subsample
    min_size = len(kept) + max(2, len(kept) // 2)
    sizes = np.unique(np.geomspace(min_size, max(min_size, len(sample)), POINT_COUNT).astype(int)[:-1])
    sizes = sizes[sizes < len(sample)]
    rng = np.random.default_rng(model_matrix.plan.seed)
    curves = []
    for _ in range(np.clip(WORK_BUDGET // (1 + sample.size * sample.shape[1]), 1, MAX_PERMUTATIONS)):
        chunks = np.split(sample[rng.permutation(len(sample))], sizes)[:-1]
        prefixes = itertools.accumulate(chunks, _append_rows, initial=QRFactor(0, sample[:0]))
        curves.append([compute_risks(qr) for qr in itertools.islice(prefixes, 1, None)])
    by_size = (np.array([pair for pair in pairs if np.isfinite(pair).all()]) for pairs in zip(*curves, strict=True))
    points = {size: np.median(pairs, axis=0) for size, pairs in zip(sizes.tolist(), by_size, strict=True) if len(pairs)}
    folds = list(factors.folds.values())
    for count in (1, 2, 4):
        if count < len(folds) and sum(fold.row_count for fold in folds[:count]) > len(sample):
            merged = merge_all(folds[:count]).to_triangular()
            points[merged.row_count] = compute_risks(merged)
    points[factors.training.row_count] = compute_risks(factors.training)
    return tuple(LearningPoint(size, *pair.tolist()) for size, pair in points.items() if not np.isnan(pair[0]))


def _append_rows(qr: QRFactor, rows: Floats) -> QRFactor:
    return QRFactor.from_factors([qr, QRFactor(len(rows), rows)]).to_triangular()
