"""Generalized linear models with canonical links: logit and Poisson."""

from abc import abstractmethod

import numpy as np
from scipy import special
lazy from statsmodels.genmod import families
lazy from statsmodels.genmod.generalized_linear_model import GLM

from leastwise.arrays import Floats
from leastwise.estimators.m_estimators import MAX_ITERATIONS, LossMinimum, MEstimator, Outcome

MIN_MEAN = 0.005  # A prediction of least squares is moved this far inside the domain of the loss.


class GeneralizedLinear(MEstimator):
    """Maximum likelihood in the statsmodels family that `family_name` names."""

    family_name: str

    @abstractmethod
    def compute_losses(self, y: Floats, means: Floats) -> Floats:
        """Return the loss of each of `means` as a prediction of `y`."""

    def minimize_loss(self, x: Floats, y: Floats, weights: Floats) -> LossMinimum:
        """Fit by IRLS. Under separation the deviance converges, but a Newton step still moves some η by about 1."""
        fit = GLM(y, x, getattr(families, self.family_name)(), var_weights=weights).fit(maxiter=MAX_ITERATIONS)
        eta = x @ fit.params
        residuals, curvatures = y - self.compute_mean(eta), weights * self.compute_slope(eta)
        step = x @ np.linalg.lstsq(x.T * curvatures @ x, (weights * residuals) @ x, rcond=1e-15)[0]
        is_separated = np.abs(step).max() > 0.1 or np.abs(residuals).max() < 1e-6
        outcome: Outcome = "separated" if is_separated else "converged" if fit.converged else "not_converged"
        return LossMinimum(fit.params, curvatures, np.multiply, self.compute_losses, outcome)


class Logit(GeneralizedLinear):
    """μ = 1 / (1 + exp(-η)), for a response of 0 or 1."""

    family_name = "Binomial"
    compute_mean = special.expit

    def compute_slope(self, eta: Floats) -> Floats:
        """Return μ (1 - μ) at each of `eta`."""
        return np.asarray(special.expit(eta) * special.expit(-eta))

    def compute_losses(self, y: Floats, means: Floats) -> Floats:
        """Return the log loss of the probabilities `means` for `y`."""
        return np.asarray(-np.log(np.clip(np.where(y > 0.5, means, 1 - means), MIN_MEAN, 1)))


class Poisson(GeneralizedLinear):
    """μ = exp(η), for counts."""

    family_name = "Poisson"
    compute_mean = np.exp

    def compute_slope(self, eta: Floats) -> Floats:
        """Return μ at each of `eta`."""
        return np.exp(eta)

    def compute_losses(self, y: Floats, means: Floats) -> Floats:
        """Return the Poisson deviance of `means` for the counts `y`."""
        return np.asarray(2 * special.kl_div(y, np.maximum(means, MIN_MEAN)))
