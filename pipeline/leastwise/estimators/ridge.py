"""The ridge path of a QR factor, and its cross-validation, in scaled units."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.estimators.base import Estimator
from leastwise.estimators.linear_model import LinearModel
from leastwise.estimators.ols import LinearFit, build_linear_model, factor_estimable_rows
from leastwise.estimators.qr import FoldQRFactors, QRFactor, compute_fold_factors
from leastwise.estimators.ridge_solve import solve_ridge
from leastwise.estimators.triangular_solve import Solution, estimate_rounding_noise, solve_least_squares
from leastwise.sample.model_matrix import ModelMatrix

GRID = np.append(0, 10.0 ** (np.arange(-30, 16) / 5))
EXTENDED_GRID = np.append(0, 10.0 ** (np.arange(-70, 31) / 5))  # reported on the side where an edge of GRID is best
DEFAULT_LAMBDA = 0.1
MIN_WIDE_TRAINING_ROWS = 10  # if only ridge is fitted; OLS needs twice as many rows as coefficients

LambdaSource = Literal["user", "cv", "one_se", "default"]
type TrainingSet = tuple[int, QRFactor]  # a fold's index, and the factor that its model is trained on


@dataclass(frozen=True)
class RidgePath:
    """The ridge solutions over a grid of λ."""

    coefficients: Floats  # a row for each λ
    effective_df: Floats
    least_squares: Solution | None  # None with fewer rows than columns


def compute_ridge_path(qr: QRFactor, columns: Ints, offsets: Floats, lambdas: Floats) -> RidgePath:
    """Minimize RSS/n + λ‖w‖² on the triangular `qr` for each of `lambdas`, where w is for the standardized `columns`.

    `offsets` are the columns' magnitudes before centering, which determine their rounding noise.
    """
    sds, noise = qr.sds, estimate_rounding_noise(qr, offsets)
    varies = sds[columns] * np.sqrt(qr.weight) > noise[columns]
    # A constant column has no SD and so no penalty. The first one is the intercept, and the others repeat it.
    free, penalized = columns[~varies & (noise[columns] > 0)][:1], columns[varies]
    r = qr.factor_columns(np.append(free, penalized))
    free_count, height = len(free), min(qr.row_count, len(r) - 1)
    rows = r[free_count:height]
    slopes, traces = solve_ridge(rows[:, free_count:-1] / sds[penalized], rows[:, -1], qr.weight * lambdas)
    coefficients = np.zeros((len(lambdas), len(offsets) - 1))
    coefficients[:, penalized] = slopes / sds[penalized]
    if free_count:
        coefficients[:, free[0]] = (r[0, -1] - coefficients[:, penalized] @ r[0, 1:-1]) / r[0, 0]
    effective_df = free_count + traces
    if qr.row_count < len(columns):
        coefficients[lambdas == 0] = effective_df[lambdas == 0] = np.nan
        return RidgePath(coefficients, effective_df, None)
    ols = solve_least_squares(qr, columns, offsets)
    coefficients[lambdas == 0], effective_df[lambdas == 0] = ols.coefficients, ols.rank
    return RidgePath(coefficients, effective_df, ols)


@dataclass(frozen=True)
class CrossValidation:
    """The cross-validated MSE of each λ and of the mean-only model."""

    fold_count: int
    mse: Floats  # for each λ, pooled over the folds
    std_error: Floats
    mean_only_mse: float
    unseen_rows: int = 0


@dataclass(frozen=True)
class RidgeTuning:
    """The full-sample and training ridge paths, their cross-validation, and the index of the chosen λ."""

    lambdas: Floats
    chosen_index: int
    chosen_by: LambdaSource
    full_sample: RidgePath
    training: RidgePath
    validation: CrossValidation

    @property
    def ridge_lambda(self) -> float:
        """The chosen λ."""
        return float(self.lambdas[self.chosen_index])

    def standardize_slopes(self, model_matrix: ModelMatrix, qr: QRFactor, columns: Ints) -> dict[str, Floats]:
        """Return the slope of each of `columns` at every λ, standardized by the SDs of the full-sample factor `qr`."""
        sds, slopes = qr.sds, self.full_sample.coefficients
        return {model_matrix.names[i]: slopes[:, i] * sds[i] / sds[-1] for i in columns.tolist() if i}


def tune_ridge(
    model_matrix: ModelMatrix, factors: FoldQRFactors, columns: Ints, ridge_lambda: float | Literal["cv"] | None
) -> RidgeTuning:
    """Fit and cross-validate the ridge path of `columns`, and choose λ unless `ridge_lambda` is a number."""
    fixed_lambda = None if ridge_lambda == "cv" else ridge_lambda
    lambdas = EXTENDED_GRID if fixed_lambda is None else np.union1d(GRID, [fixed_lambda])
    path = partial(compute_ridge_path, columns=columns, offsets=model_matrix.magnitudes, lambdas=lambdas)
    runner, training_sets = model_matrix.runner, _iter_training_sets(model_matrix, factors, len(columns))
    fits = runner.map(partial(_fit_fold, path), training_sets, "Cross-validating")
    validation = _cross_validate(model_matrix, factors, fits, columns, len(lambdas))
    if fixed_lambda is None:
        mask = _select_lambdas(validation.mse)
        validation = replace(validation, mse=validation.mse[mask], std_error=validation.std_error[mask])
        lambdas = lambdas[mask]
        path = partial(path, lambdas=lambdas)
    samples = [factors.full_sample, factors.training] if factors.holdout.row_count else [factors.full_sample]
    paths = list(runner.map(path, samples, "Ridge"))
    return RidgeTuning(lambdas, *_choose_lambda(lambdas, validation, fixed_lambda), paths[0], paths[-1], validation)


@dataclass(frozen=True)
class PenalizedFit(LinearFit):
    """The fits of ridge at the chosen λ, with the path that it was chosen from."""

    ridge: RidgeTuning


@dataclass(frozen=True)
class RidgeEstimator(Estimator):
    """Minimizes RSS/n + λ‖w‖², where `ridge_lambda` is λ, or is "cv" or None to cross-validate it."""

    ridge_lambda: float | Literal["cv"] | None

    def fit_model(self, model_matrix: ModelMatrix) -> PenalizedFit:
        """Fit all rows of `model_matrix` and its training rows, which may be fewer than its columns."""
        factors, columns = compute_fold_factors(model_matrix), model_matrix.columns
        ridge = tune_ridge(model_matrix, factors, columns, self.ridge_lambda)

        def build_model(qr: QRFactor, path: RidgePath) -> LinearModel:
            coefficients = path.coefficients[ridge.chosen_index]
            solution = Solution.from_coefficients(coefficients, float(qr.compute_mse(coefficients) * qr.weight))
            return replace(build_linear_model(model_matrix, qr, solution, solution.kept_columns), estimator="ridge")

        model = build_model(factors.full_sample, ridge.full_sample)
        training = build_model(factors.training, ridge.training)
        return PenalizedFit(model, training, factors, columns, ridge)


def _select_lambdas(mse: Floats) -> Mask:
    """Return a mask of `GRID`, extended if `mse` is least at an edge, or 1% higher at the least λ > 0 than at 0."""
    on_grid = np.isin(EXTENDED_GRID, GRID)
    grid_mse = mse[on_grid]
    best = 0 if np.isnan(grid_mse).all() else int(np.nanargmin(grid_mse))
    if best == len(GRID) - 1:
        return np.asarray(on_grid | np.greater(EXTENDED_GRID, GRID[-1]))
    extends_down = best == 1 or (not best and grid_mse[1] > 1.01 * grid_mse[0] > 1e-20)
    return np.asarray(on_grid | np.less(EXTENDED_GRID, GRID[1])) if extends_down else on_grid


def _iter_training_sets(model_matrix: ModelMatrix, factors: FoldQRFactors, width: int) -> Iterator[TrainingSet]:
    """Yield each fold's index, and the factor of the rows that its model is trained on."""
    min_rows = 2 * width if width < model_matrix.row_count else MIN_WIDE_TRAINING_ROWS
    is_time_split = model_matrix.sample.splitter.kind == "time"
    return _iter_expanding_windows(factors, min_rows) if is_time_split else _iter_fold_complements(factors)


def _iter_fold_complements(factors: FoldQRFactors) -> Iterator[TrainingSet]:
    folds = list(factors.folds.values())
    if len(folds) > 1:
        before = [None, *itertools.accumulate(folds[:-1], QRFactor.merge)]
        after = [*reversed(list(itertools.accumulate(folds[:0:-1], QRFactor.merge))), None]
        for earlier, fold, later in zip(before, factors.folds, after, strict=True):
            yield fold, QRFactor.from_factors([part for part in (earlier, later) if part])


def _iter_expanding_windows(factors: FoldQRFactors, min_rows: int) -> Iterator[TrainingSet]:
    """Yield each fold with the factor of all earlier folds, once these have `min_rows` rows."""
    windows = itertools.accumulate(factors.folds.values(), QRFactor.merge)
    for fold, window in zip(list(factors.folds)[1:], windows, strict=False):
        if window.row_count >= min_rows:
            yield fold, window


@dataclass(frozen=True)
class FoldFit:
    """The ridge path fitted on one fold's training rows."""

    coefficients: Floats  # a row for each λ, then that of the mean-only model
    deficient: tuple[QRFactor, Solution] | None  # their factor and OLS solution, if they lack a level


def _fit_fold(path: partial[RidgePath], split: TrainingSet) -> tuple[int, FoldFit]:
    training, width = split[1].to_triangular(), len(path.keywords["columns"])
    result = path(training)
    deficient = (training, result.least_squares) if result.least_squares and result.least_squares.rank < width else None
    return split[0], FoldFit(np.vstack([result.coefficients, training.fit_mean_only()]), deficient)


def _cross_validate(
    model_matrix: ModelMatrix,
    factors: FoldQRFactors,
    fits: Iterable[tuple[int, FoldFit]],
    columns: Ints,
    path_length: int,
) -> CrossValidation:
    absorbed_rank = model_matrix.fixed_effects.training.rank if model_matrix.fixed_effects else 0
    if absorbed_rank and absorbed_rank + len(columns) >= factors.training.row_count:
        return _pool_folds([], path_length)  # The effects and slopes fit every training row, so each error is zero.
    paths, models = {}, {}
    for fold, fit in fits:
        paths[fold] = fit.coefficients
        if fit.deficient:  # Only its aliases are needed, and the triangles of all folds would take much memory.
            model = build_linear_model(model_matrix, *fit.deficient, columns)
            models[fold] = replace(model, solution=Solution.from_coefficients(model.solution.coefficients, np.nan))
    test_sets = factors.folds | (factor_estimable_rows(model_matrix, models) if models else {})
    # The fixed effects use every training fold, so inflate by generalized cross-validation's (1 - K/n)⁻².
    inflation, response = (1 - absorbed_rank / factors.training.row_count) ** -2, factors.response
    means = dict(_iter_training_sets(model_matrix, response, len(columns))) if response else {}
    scores: list[tuple[float, Floats]] = []
    for fold, coefficients in paths.items():
        if test_sets[fold].row_count:
            mses = test_sets[fold].compute_mse(coefficients) * inflation
            if response:
                mses[-1] = response.folds[fold].compute_mse(means[fold].fit_mean_only())
            scores.append((float(test_sets[fold].weight), mses))
    unseen_rows = sum(factors.folds[fold].row_count - test_sets[fold].row_count for fold in paths)
    return replace(_pool_folds(scores, path_length), unseen_rows=unseen_rows)


def _pool_folds(scores: list[tuple[float, Floats]], path_length: int) -> CrossValidation:
    """Return the weighted mean of `scores`, which holds each fold's weight and MSEs, with its standard error."""
    if len(scores) < 2:
        return CrossValidation(0, np.full(path_length, np.nan), np.full(path_length, np.nan), np.nan)
    weights, mses = (np.array(values) for values in zip(*scores, strict=True))
    fractions = weights / weights.sum()
    mse = fractions @ mses
    std_error = np.sqrt(fractions**2 @ (mses - mse) ** 2 * len(scores) / (len(scores) - 1))
    return CrossValidation(len(scores), mse[:-1], std_error[:-1], float(mse[-1]))


def _choose_lambda(lambdas: Floats, validation: CrossValidation, fixed: float | None) -> tuple[int, LambdaSource]:
    if fixed is not None:
        return int(np.searchsorted(lambdas, fixed)), "user"
    if not validation.fold_count:
        return int(np.abs(lambdas - DEFAULT_LAMBDA).argmin()), "default"
    # Differences within rounding error are ties, which the smallest λ wins.
    best = int(np.argmax(validation.mse <= np.nanmin(validation.mse) * (1 + 1e-12)))
    if best:
        return best, "cv"
    within = np.flatnonzero(validation.mse <= validation.mse[0] + validation.std_error[0])
    return max(1, int(within.max(initial=0))), "one_se"
