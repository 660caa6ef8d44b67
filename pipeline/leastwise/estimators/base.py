"""The interfaces of an estimator and of the models that it fits."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from leastwise.arrays import Floats
from leastwise.covariance.estimator import ScoreBatch
from leastwise.results.estimator import Capability
from leastwise.sample.model_matrix import Batch, ModelMatrix


class FittedModel(ABC):
    """A model fitted on some rows. A `matrix` is [1 | X | y] in original units, and `scaled` is a batch's matrix."""

    @property
    @abstractmethod
    def capabilities(self) -> frozenset[Capability]:
        """What checks and sections may ask of it. `bread` and `compute_scores` need `Capability.INFERENCE`."""

    @property
    @abstractmethod
    def coefficients(self) -> Floats:
        """The estimates, in the coordinates of `bread` and `compute_scores`."""

    @property
    @abstractmethod
    def bread(self) -> Floats | None:
        """The inverse Hessian of the loss, or None where that is the identity."""

    @abstractmethod
    def compute_scores(self, batch: Batch) -> ScoreBatch:
        """Return the negative gradient of the loss of each row of `batch`."""

    @abstractmethod
    def compute_residuals(self, scaled: Floats) -> Floats:
        """Return the response minus its fitted mean for each row of `scaled`, times the root of the row's weight."""

    @abstractmethod
    def predict(self, matrix: Floats) -> Floats:
        """Return the fitted mean of each row of `matrix`, in the response's units."""


@dataclass(frozen=True)
class ModelFit[M: FittedModel]:
    """An estimator's model of the full sample, and its model of the training rows, which the hold-out scores."""

    full_sample: M
    training: M


class Estimator(ABC):
    """A method of fitting a model. Its fields are its options."""

    @abstractmethod
    def fit_model(self, model_matrix: ModelMatrix) -> ModelFit[FittedModel]:
        """Fit the last column of `model_matrix` on the others, or raise `InputError` if there is nothing to fit."""
