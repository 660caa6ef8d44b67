"""The fitted linear model, whether just estimated or restored from results.json."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from leastwise.arrays import EPSILON, Floats, Mask
from leastwise.covariance.estimator import ScoreBatch
from leastwise.covariance.structure import FitCoordinates
from leastwise.data.rows import Rows
from leastwise.design.matrix import build_matrix, get_column_names, sum_offsets
from leastwise.estimators import base
from leastwise.estimators.triangular_solve import Solution
from leastwise.results.estimator import Capability, EstimatorName, StudyDesign, get_capabilities
from leastwise.results.model import Design
from leastwise.sample.absorbed.absorption import Absorption
from leastwise.sample.model_matrix import Batch
from leastwise.sample.scaling import Scaling

PANEL_WIDTH = 128  # columns in each matrix product of `LinearModel.compute_basis`


@dataclass(frozen=True)
class LinearModel(base.FittedModel):
    """A linear model. A `matrix` argument is [1 | X | y] in original units, and a `scaled` one is in scaled units."""

    design: Design
    scaling: Scaling
    solution: Solution
    row_count: int  # with each row counted as often as any frequency weight says
    aliases: dict[int, Floats]  # for each aliased column, the v with matrix @ v = 0 on the rows fitted
    mean_weight: float
    confidence: float  # the level of its intervals; its tests are at 1 - confidence
    absorption: Absorption | None = None
    estimator: EstimatorName = "ols"
    study_designs: tuple[StudyDesign, ...] = ()
    response_squares: float | None = None  # the total sum of squares, where the residuals are not orthogonal to the fit

    @classmethod
    def from_model(cls, model: LinearModel, **changes: Any) -> Self:
        """Return `model` as an instance of this class, with `changes` to its fields."""
        return cls(**{item.name: getattr(model, item.name) for item in fields(model)} | changes)

    @property
    def capabilities(self) -> frozenset[Capability]:
        """The capabilities of its estimator under its study designs."""
        return get_capabilities(self.estimator, self.study_designs)

    def get_precisions(self, weights: Floats) -> Floats:
        """Return `sigma`² over the error variance of observations with `weights`, as multiples of the mean weight."""
        if "frequency_weights" in self.study_designs:
            return np.full_like(weights, 1 / self.mean_weight)
        return np.ones_like(weights) if "sampling_weights" in self.study_designs else weights

    @property
    def typical_precision(self) -> float:
        """The precision, as in `get_precisions`, of an observation of mean weight."""
        return float(self.get_precisions(np.ones(1))[0])

    @property
    def residual_sd(self) -> np.float64:
        """The SD of a typical observation's error, in scaled units."""
        return np.float64(self.sigma) / math.sqrt(self.typical_precision)

    @property
    def coefficients(self) -> Floats:
        """R b, in orthonormal coordinates. A penalized fit has no such basis, and gives the scaled b."""
        return self.solution.coordinates if self.solution.rank else self.solution.coefficients

    @property
    def bread(self) -> None:
        """The identity, in orthonormal coordinates."""
        return None

    def compute_scores(self, batch: Batch) -> ScoreBatch:
        """Return q e for each row of `batch`, from its coordinates q and its residual e."""
        return ScoreBatch.from_fit(batch.rows, *self.compute_row_terms(batch))

    def compute_score_basis(self, batch: Batch) -> Floats:
        """Return the coordinates by which the estimating equations weight the residual of each row of `batch`."""
        return self.compute_basis(batch.matrix)

    def compute_row_terms(self, batch: Batch) -> tuple[Floats, Floats, Floats, Mask]:
        """Return the coordinates, residuals and leverages of the rows of `batch`, and which have leverage 1.

        Under frequency weights, a leverage is that of one of the row's copies.
        """
        basis = self.compute_score_basis(batch)
        h = self.compute_leverage(batch.rows, basis, batch.root_weights**2 if self.absorption else 1)
        h = np.minimum(h / batch.frequencies, 1)
        residuals = self.compute_residuals(batch.matrix) * (not self.solution.is_exact)
        return basis, residuals, h, h > 1 - self.leverage_error

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the columns of [1 | X]."""
        return get_column_names(self.design)

    @property
    def df(self) -> int:
        """The residual degrees of freedom, net of absorbed effects."""
        return self.row_count - self.solution.rank - (self.absorption.rank if self.absorption else 0)

    def compute_df(self, matrix: Floats) -> Floats | int:
        """Return the degrees of freedom of the classical test of each row of `matrix`, in orthonormal coordinates."""
        return self.df

    @cached_property
    def center(self) -> Floats:
        """The origin of each column of [1 | X | y], in original units."""
        return np.append(0, self.absorption.means) * self.scaling.scale if self.absorption else self.scaling.center

    @property
    def sigma(self) -> np.float64:
        """√(RSS / df) in scaled units, for a row of mean weight."""
        return np.sqrt(np.float64(self.solution.rss) / self.df) if self.df > 0 else np.float64(np.nan)

    @property
    def estimates(self) -> Floats:
        """The coefficients in original units."""
        return self.scaling.to_original(self.solution.coefficients)

    @property
    def r_squared(self) -> float:
        """R², which is the within R² where effects are absorbed."""
        explained = self.explained_squares if self.response_squares is None else self.total_squares - self.solution.rss
        return float(explained / self.total_squares)

    @property
    def total_squares(self) -> np.float64:
        """The sum of squares of the response, about its mean or, without an intercept, about zero."""
        return (
            self.explained_squares + self.solution.rss
            if self.response_squares is None
            else np.float64(self.response_squares)
        )

    @property
    def explained_squares(self) -> np.float64:
        """The explained sum of squares, about the mean or, without an intercept, about zero."""
        return np.float64(np.sum(self.solution.coordinates[int(self.design.intercept) :] ** 2))

    @cached_property
    def coefficient_axes(self) -> Floats:
        """The map from orthonormal coordinates to coefficients, including the uncentered intercept."""
        axes = self.solution.whitener[:-1].copy()
        axes[0] -= self.scaling.offsets[:-1] @ axes
        return axes

    @property
    def fit_coordinates(self) -> FitCoordinates:
        """What a cluster-robust covariance needs to know of the orthonormal coordinates."""
        kept, axes = self.solution.kept_columns, self.coefficient_axes * self.scaling.units[:, None]
        return FitCoordinates(kept, self.solution.r_factor, axes[kept])

    @cached_property
    def leverage_error(self) -> float:
        """A bound on the rounding error of a leverage."""
        growth = np.abs(self.solution.r_inverse).T @ np.linalg.norm(self.solution.r_factor, axis=0)
        return max(1e-12, 16 * EPSILON * float(growth.max(initial=0)))

    def compute_residuals(self, scaled: Floats) -> Floats:
        """Return √w (y - x′b) for each row of `scaled`, in scaled units."""
        return np.asarray(scaled @ np.append(-self.solution.coefficients, 1))

    def compute_basis(self, scaled: Floats) -> Floats:
        """Return x R⁻¹ for each row x of `scaled`: its coordinates, which are orthonormal over the fitted rows."""
        kept, whitener = self.solution.kept_columns, self.solution.whitener
        basis = np.empty((len(kept), len(scaled)))
        for start in range(0, len(kept), PANEL_WIDTH):  # R⁻¹ is triangular, so a panel needs no later column.
            panel, stop = slice(start, start + PANEL_WIDTH), kept[: start + PANEL_WIDTH].max() + 1
            np.matmul(whitener[:stop, panel].T, scaled.T[:stop], out=basis[panel])
        return basis.T

    def build_adjusted_matrix(self, rows: Rows) -> tuple[Floats, Floats]:
        """Return the matrix of `rows` net of offsets and fixed effects, and what these add to each prediction."""
        matrix, shift = build_matrix(self.design, rows), sum_offsets(self.design, rows)
        matrix[:, -1] -= shift
        if self.absorption:
            effects = self.absorption.sum_effects(rows).T * self.scaling.scale[1:]
            within = matrix[:, 1:] - effects
            rounding_error = (matrix[:, 1:] - within - effects)[:, :-1]  # from a column far from zero
            shift += effects[:, -1] + rounding_error @ self.estimates[1:]
            matrix[:, 1:] = within
        return matrix, shift

    def compute_leverage(self, rows: Rows, basis: Floats, weights: Floats | float = 1) -> Floats:
        """Return the leverage of `rows` with coordinates `basis`, plus the fixed effects' leverage times `weights`."""
        leverage = compute_basis_leverage(basis)
        return leverage + self.absorption.compute_leverage(rows) * weights if self.absorption else leverage

    def predict(self, matrix: Floats) -> Floats:
        """Return l′b for each row l of `matrix`."""
        ones = matrix[:, 0]
        centered = matrix[:, :-1] - np.outer(ones, self.center[:-1])
        return np.asarray(centered @ (self.solution.coefficients * self.scaling.units) + ones * self.center[-1])

    def evaluate_contrasts(self, matrix: Floats) -> tuple[Floats, Floats]:
        """Return l′b for each row l of `matrix`, and the coordinates l R⁻¹ that determine its standard error.

        A data row gives its prediction, and a difference of two rows gives the difference of their predictions.
        """
        return self.predict(matrix), self.compute_basis((matrix - matrix[:, :1] * self.center) / self.scaling.scale)

    def find_alias_violations(self, matrix: Floats) -> Mask:
        """Return a mask, by row of `matrix` and aliased column, of violations of the fitted rows' linear relations.

        Such a row is not estimable: it has an unseen level, for example, or lies in an empty cell of an interaction.
        """
        if not self.aliases:
            return np.zeros((len(matrix), 0), dtype=bool)
        relations = np.reshape(list(self.aliases.values()), (-1, matrix.shape[1])).T
        magnitudes = np.abs(matrix) + np.abs(matrix[:, :1]) * self.scaling.scale
        return np.asarray(np.abs(matrix @ relations) > 1e-6 * (magnitudes @ np.abs(relations)))

    def can_predict(self, scaled: Floats) -> Mask:
        """Return a mask of the rows of `scaled` that are estimable."""
        if not self.aliases:
            return np.ones(len(scaled), dtype=bool)
        matrix = scaled * self.scaling.scale + scaled[:, :1] * self.center
        return np.asarray(~self.find_alias_violations(matrix).any(axis=1))


def compute_basis_leverage(basis: Floats) -> Floats:
    """Return h = x′(X′X)⁻¹x = ‖x R⁻¹‖² for each row x R⁻¹ of `basis`."""
    return np.einsum("ij,ij->i", basis, basis)
