"""Estimators that minimize a loss iteratively on a seeded subsample: their base class, and the robust ones."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
from scipy import special
lazy from statsmodels.regression.quantile_regression import QuantReg
lazy from statsmodels.robust.norms import HuberT
lazy from statsmodels.robust.robust_linear_model import RLM

from leastwise.arrays import Floats, Ints
from leastwise.covariance.estimator import ScoreBatch
from leastwise.estimators import base, linear_model
from leastwise.estimators.base import Estimator, ModelFit
from leastwise.estimators.subsample import fit_rows, get_training_mask, sample_indices
from leastwise.results.estimator import Capability
from leastwise.sample.model_matrix import Batch, ModelMatrix

HUBER_K = 1.345  # 95% as efficient as least squares on normal errors
MAX_MEDIAN_WORK = 60_000_000  # iterations times cells
MAX_ITERATIONS = 100
MAX_WORK = 2_000_000  # rows times the square of the columns
MIN_ROWS, MAX_ROWS = 1_000, 10_000

type Outcome = Literal["converged", "not_converged", "separated"]


def select_fitted_rows(model_matrix: ModelMatrix) -> Ints:
    """Return the indices, in the subsample of `model_matrix`, of the rows that an `MEstimator` fits."""
    row_count = min(max(MAX_WORK // len(model_matrix.names) ** 2, MIN_ROWS), MAX_ROWS)
    return sample_indices(model_matrix, np.ones(len(model_matrix.subsample.rows), dtype=bool), row_count)


@dataclass(frozen=True)
class ResponseScale:
    """A loss sees (y - `origin`) / `unit`, which is an integer if `is_discrete`."""

    origin: float
    unit: float
    is_discrete: bool = False


@dataclass(frozen=True)
class LossMinimum:
    """The minimum of a loss of η = x′b. `curvatures` has each row's ∂²loss/∂η², times its weight."""

    coefficients: Floats
    curvatures: Floats
    compute_scores: Callable[[Floats, Floats], Floats]  # -∂loss/∂η, of weighted residuals and root weights
    compute_losses: Callable[[Floats, Floats], Floats]  # of responses and means
    outcome: Outcome = "converged"


@dataclass(frozen=True)
class MEstimate(base.FittedModel):
    """A fit in the orthonormal coordinates of `least_squares` on the same rows, which are well conditioned.

    `x` holds those rows in these coordinates.
    """

    estimator: MEstimator
    least_squares: linear_model.LinearModel
    x: Floats
    minimum: LossMinimum

    @property
    def capabilities(self) -> frozenset[Capability]:
        """Inference, if the fit converged."""
        return frozenset([Capability.INFERENCE] if self.minimum.outcome == "converged" else [])

    @property
    def coefficients(self) -> Floats:
        """The b of η = x′b."""
        return self.minimum.coefficients

    @cached_property
    def bread(self) -> Floats:
        """(X′ diag(curvatures) X)⁺."""
        hessian = np.nan_to_num(self.x.T * self.minimum.curvatures @ self.x)
        return np.asarray(np.linalg.pinv(hessian, hermitian=True))

    def compute_scores(self, batch: Batch) -> ScoreBatch:
        """Return the scores of `batch`, with the leverages of least squares for every loss."""
        basis, _, leverage, has_unit_leverage = self.least_squares.compute_row_terms(batch)
        scores = self.minimum.compute_scores(self.compute_residuals(batch.matrix), batch.root_weights)
        return ScoreBatch.from_fit(batch.rows, basis, scores / batch.root_weights, leverage, has_unit_leverage)

    def compute_residuals(self, scaled: Floats) -> Floats:
        """Return √w (y - μ) for each row of `scaled`, on the estimator's `response_scale`."""
        x, y, _ = self.estimator.encode_rows(self.least_squares, scaled)
        return np.asarray(scaled[:, 0] * (y - self.compute_means(x)))

    def compute_means(self, x: Floats) -> Floats:
        """Return μ for each row of `x`, which is in the fit's coordinates."""
        return np.asarray(self.estimator.compute_mean(x @ self.coefficients))

    def predict(self, matrix: Floats) -> Floats:
        """Return the mean of each row of `matrix`, in the response's units."""
        scale = self.estimator.response_scale
        return scale.origin + scale.unit * self.compute_means(self.least_squares.evaluate_contrasts(matrix)[1])


@dataclass(frozen=True)
class MEstimator(Estimator):
    """Minimizes a loss of the response on `response_scale`, over the rows of `select_fitted_rows`."""

    loss_power: ClassVar[int] = 0  # of the response's unit, in which the loss is measured
    compute_mean: ClassVar[np.ufunc] = np.positive  # μ of η

    response_scale: ResponseScale

    def compute_slope(self, eta: Floats) -> Floats:
        """Return ∂μ/∂η at each of `eta`."""
        return np.ones_like(eta)

    @abstractmethod
    def minimize_loss(self, x: Floats, y: Floats, weights: Floats) -> LossMinimum:
        """Fit `y` on the columns `x`, with these precision `weights`."""

    def fit_model(self, model_matrix: ModelMatrix) -> ModelFit[MEstimate]:
        """Fit the selected rows of `model_matrix`, and the training rows among them."""
        indices = select_fitted_rows(model_matrix)
        training = indices[get_training_mask(model_matrix)[indices]]
        return ModelFit(self._fit_rows(model_matrix, indices), self._fit_rows(model_matrix, training))

    def encode_rows(self, least_squares: linear_model.LinearModel, scaled: Floats) -> tuple[Floats, Floats, Floats]:
        """Return x in the coordinates of `least_squares`, y on `response_scale`, and the weights, from `scaled`."""
        roots, scaling, scale = scaled[:, 0], least_squares.scaling, self.response_scale
        y = scaled[:, -1] / roots * (scaling.unit / scale.unit) + (scaling.center[-1] - scale.origin) / scale.unit
        x = least_squares.compute_basis(scaled) / roots[:, None]
        return x, np.round(y) + 0.0 if scale.is_discrete else y, roots**2

    def _fit_rows(self, model_matrix: ModelMatrix, indices: Ints) -> MEstimate:
        least_squares = fit_rows(model_matrix, indices)
        x, y, weights = self.encode_rows(least_squares, model_matrix.subsample.matrix[indices])
        try:
            minimum = self.minimize_loss(x, y, weights)
        except ValueError, ZeroDivisionError:  # statsmodels meets weights that are not finite, or a singular matrix
            minimum = LossMinimum(np.full(x.shape[1], np.nan), weights, np.multiply, np.subtract, "not_converged")
        return MEstimate(self, least_squares, x, minimum)


class SquaredLoss(MEstimator):
    """Least squares on the same rows and scale as another `MEstimator`, to compare it with."""

    loss_power = 2

    def minimize_loss(self, x: Floats, y: Floats, weights: Floats) -> LossMinimum:
        """Minimize Σ w (y - x′b)²."""
        return LossMinimum(_solve_least_squares(x, y, weights), weights, np.multiply, lambda y, mean: (y - mean) ** 2)


class Median(MEstimator):
    """Least absolute deviations."""

    loss_power = 1

    def minimize_loss(self, x: Floats, y: Floats, weights: Floats) -> LossMinimum:
        """Minimize Σ √w |y - x′b|. The curvature is Powell's: twice the density at 0, by a uniform kernel."""
        roots, max_iterations = np.sqrt(weights), min(2_000, MAX_MEDIAN_WORK // x.size)
        residuals = roots * (y - x @ _solve_least_squares(x, y, weights))
        unit = np.median(np.abs(residuals - np.median(residuals))) or residuals.std()  # Its tolerances are absolute.
        fit = QuantReg(roots * y / unit, roots[:, None] * x).fit(max_iter=max_iterations, p_tol=3e-3)
        return LossMinimum(
            fit.params * unit,
            weights * (np.abs(fit.resid) < fit.bandwidth) / (fit.bandwidth * unit),
            lambda residuals, roots: np.copysign(roots, residuals),  # also for the rows that the fit passes through
            lambda y, mean: abs(y - mean),
            "converged" if fit.iterations < max_iterations else "not_converged",
        )


class Huber(MEstimator):
    """Squared loss up to `HUBER_K` robust SDs, and linear loss beyond."""

    loss_power = 2

    def minimize_loss(self, x: Floats, y: Floats, weights: Floats) -> LossMinimum:
        """Minimize Huber's loss of √w (y - x′b), doubled so that it is comparable with the MSE."""
        roots = np.sqrt(weights)
        fit = RLM(roots * y, roots[:, None] * x, HuberT(HUBER_K)).fit(maxiter=MAX_ITERATIONS, tol=1e-5)
        threshold = HUBER_K * fit.scale
        return LossMinimum(
            fit.params,
            weights * (np.abs(fit.resid) <= threshold),
            lambda residuals, roots: roots * np.clip(residuals, -threshold, threshold),
            lambda y, mean: 2 * special.huber(threshold, y - mean),
            "converged" if fit.fit_history["iteration"] < MAX_ITERATIONS and fit.scale > 0 else "not_converged",
        )


def _solve_least_squares(x: Floats, y: Floats, weights: Floats) -> Floats:
    return np.linalg.lstsq(x.T * weights @ x, (weights * y) @ x)[0]
