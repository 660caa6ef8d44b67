"""The lasso and the elastic net, by scikit-learn's coordinate descent on the cross-products of each fold."""

from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np
from scipy.linalg import lapack
lazy from sklearn.linear_model import enet_path

from leastwise.arrays import Floats, Ints
from leastwise.estimators.qr import FoldQRFactors, QRFactor
from leastwise.estimators.subsample import iter_cv_splits
from leastwise.results.other_fits import PenaltyComparison
from leastwise.sample.model_matrix import ModelMatrix

L1_RATIOS = frozendict(lasso=1.0, elastic_net=0.5)
ALPHA_FRACTIONS = np.logspace(0, -4, 17)  # of the α at which every coefficient is zero
COLUMNS = (2, 500)  # minimum and maximum, beside the intercept
MAX_SPLITS = 5
SWEEP_CELLS = 1_500_000  # bounds the sweeps at one α, times the square of the columns
TOLERANCE = 1e-6
ROUNDING = 1e-12  # of a mean square: a smaller variance is that of a constant


@dataclass(frozen=True)
class Standardized:
    """A square matrix [X | y] with the variances and correlations of the standardised rows."""

    columns: Ints
    means: Floats  # of all columns
    sds: Floats  # infinite for a constant column
    matrix: Floats

    @classmethod
    def from_gram(cls, gram: Floats, columns: Ints) -> Self:
        """Standardize `columns` of `gram`, the cross-products of [1 | X | y], which coordinate descent uses anyway."""
        means, used = gram[0] / gram[0, 0], [*columns, -1]
        covariance = (gram / gram[0, 0] - np.outer(means, means))[np.ix_(used, used)]
        varies = covariance.diagonal() > 1e-18 + ROUNDING * gram.diagonal()[used] / gram[0, 0]
        sds = np.sqrt(np.where(varies, covariance.diagonal(), np.inf))
        root, order, rank, _ = lapack.dpstrf(covariance / np.outer(sds, sds) * len(used))
        root[rank:] = 0
        return cls(columns, means, sds, np.asfortranarray(np.triu(root)[:, np.argsort(order)]))

    def compute_path(self, l1_ratio: float, alphas: Floats) -> tuple[Floats, bool]:
        """Return scaled coefficients for each α, and whether descent converged at the last."""
        x, y, sweeps = self.matrix[:, :-1], self.matrix[:, -1], max(20, SWEEP_CELLS // len(self.columns) ** 2)
        _, weights, _, iterations = enet_path(
            x, y, l1_ratio=l1_ratio, alphas=alphas, precompute=x.T @ x, Xy=x.T @ y,
            check_input=False, return_n_iter=True, max_iter=sweeps, tol=TOLERANCE,
        )  # fmt: skip
        means, coefficients = self.means, np.zeros((len(alphas), len(self.means) - 1))
        coefficients[:, self.columns] = weights.T * np.nan_to_num(self.sds[-1], posinf=0) / self.sds[:-1]
        coefficients[:, 0] = means[-1] - coefficients @ means[:-1]
        return coefficients, iterations[-1] < sweeps


def fit_penalties(model_matrix: ModelMatrix, factors: FoldQRFactors, kept: Ints) -> dict[str, PenaltyComparison]:
    """Fit each penalty on the `kept` columns, choosing α by cross-validation on the training rows."""
    columns = kept[kept > 0]
    if model_matrix.design.absorbed or not (model_matrix.design.intercept and COLUMNS[0] <= len(columns) <= COLUMNS[1]):
        return {}
    parts = list(factors.folds.values())
    grams = [part.gram for part in parts]
    folds = []
    for fitted, scored in iter_cv_splits(model_matrix, np.arange(len(parts)), MAX_SPLITS):
        gram = np.sum([*compress(grams, fitted)], axis=0)
        folds.append((Standardized.from_gram(gram, columns), QRFactor.from_factors([*compress(parts, scored)])))
    if len(folds) < 2:
        return {}
    training, full_sample = (Standardized.from_gram(qr.gram, columns) for qr in (factors.training, factors.full_sample))
    matrix = training.matrix
    largest = np.abs(matrix[:, -1] @ matrix[:, :-1]).max() / len(matrix)

    def fit_penalty(l1_ratio: float) -> PenaltyComparison:
        alphas = largest / l1_ratio * ALPHA_FRACTIONS
        losses = sum(qr.weight * qr.compute_mse(fitted.compute_path(l1_ratio, alphas)[0]) for fitted, qr in folds)
        alphas = alphas[: np.argmin(losses) + 1]
        on_training, _ = training.compute_path(l1_ratio, alphas)
        on_all, converged = full_sample.compute_path(l1_ratio, alphas)
        estimates, unit = model_matrix.scaling.to_original(on_all[-1]).tolist(), model_matrix.scaling.unit
        coefficients = {model_matrix.names[column]: estimates[column] for column in kept}
        holdout_mse = float(factors.holdout.compute_mse(on_training[-1]) * unit * unit)
        return PenaltyComparison(float(alphas[-1]), l1_ratio, bool(converged), coefficients, holdout_mse)

    return {name: fit_penalty(l1_ratio) for name, l1_ratio in L1_RATIOS.items()} if largest > 0 else {}
