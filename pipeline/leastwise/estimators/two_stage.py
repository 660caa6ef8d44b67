"""Two-stage least squares, from the QR factors of the regressors, the instruments and the response together."""

from dataclasses import dataclass, field, replace

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.design.matrix import get_term_spans
from leastwise.errors import InputError
from leastwise.estimators.base import Estimator
from leastwise.estimators.linear_model import LinearModel
from leastwise.estimators.ols import LinearFit, build_linear_model, restrict_holdout
from leastwise.estimators.qr import FoldQRFactors, QRFactor, compute_fold_factors
from leastwise.estimators.triangular_solve import solve_least_squares
from leastwise.sample.model_matrix import Batch, Encoder, ModelMatrix


@dataclass(frozen=True, kw_only=True)
class TwoStageModel(LinearModel):
    """A model whose `solution` has the R of the projected regressors X̂, and the RSS of the structural residuals.

    The scores are X̂′e, where e = y - X b. X̂ R⁻¹ = Z `projection`, for the `joint` matrix Z of all columns.
    """

    joint: Encoder = field(repr=False)
    projection: Floats

    def compute_score_basis(self, batch: Batch) -> Floats:
        """Return X̂ R⁻¹ for the rows of `batch`."""
        return np.asarray((self.projection.T @ self.joint.encode_batch(batch.rows).matrix.T).T)


@dataclass(frozen=True)
class TwoStageFit(LinearFit):
    """The two-stage fits, with the `joint` matrix [1 | X | excluded instruments | y] and its full-sample factor."""

    joint: ModelMatrix
    joint_factor: QRFactor
    endogenous: Ints  # the columns of `joint`, which the model's own matrix shares
    instruments: Ints  # the independent columns of `joint` that are exogenous, with the excluded ones last


@dataclass(frozen=True)
class TwoStageLeastSquares(Estimator):
    """Minimizes ‖P (y - X b)‖², where P projects on the exogenous columns of the `joint` matrix."""

    joint: ModelMatrix

    def fit_model(self, model_matrix: ModelMatrix) -> TwoStageFit:
        """Fit `model_matrix`, whose columns are the first of `joint`. Raise `InputError` if it is not identified."""
        joint_factors, width = compute_fold_factors(self.joint), len(model_matrix.names)
        factors = _select_columns(joint_factors, [*range(width), -1])
        columns = solve_least_squares(factors.full_sample, model_matrix.columns, model_matrix.magnitudes).kept_columns
        endogenous = _list_endogenous_columns(model_matrix)
        instruments = self._find_instruments(joint_factors.full_sample, endogenous)
        model = self._fit_factor(model_matrix, joint_factors.full_sample, factors.full_sample, instruments, columns)
        _require_identification(model, columns, endogenous, [self.joint.names[i] for i in instruments if i >= width])
        training = model
        if factors.training.row_count < factors.full_sample.row_count:
            training_instruments = self._find_instruments(joint_factors.training, endogenous)
            training = self._fit_factor(
                model_matrix, joint_factors.training, factors.training, training_instruments, columns
            )
            factors = restrict_holdout(model_matrix, factors, training)
        endogenous = np.intersect1d(endogenous, columns)
        return TwoStageFit(
            model, training, factors, columns, self.joint, joint_factors.full_sample, endogenous, instruments
        )

    def _find_instruments(self, factor: QRFactor, endogenous: Ints) -> Ints:
        return solve_least_squares(
            factor, np.setdiff1d(self.joint.columns, endogenous), self.joint.magnitudes
        ).kept_columns

    def _fit_factor(
        self, model_matrix: ModelMatrix, joint_factor: QRFactor, factor: QRFactor, instruments: Ints, columns: Ints
    ) -> TwoStageModel:
        """Fit `columns` on the rows of `joint_factor`, whose own columns give `factor`, with these `instruments`."""
        whitener = solve_least_squares(joint_factor, instruments, self.joint.magnitudes).whitener
        basis = joint_factor.matrix @ whitener
        projected = basis.T @ joint_factor.matrix[:, [*range(len(model_matrix.names)), -1]]
        triangle = QRFactor(factor.row_count, projected).to_triangular()
        solution = solve_least_squares(triangle, columns, model_matrix.magnitudes)
        least_squares = solve_least_squares(factor, solution.kept_columns, model_matrix.magnitudes)
        rss = 0.0 if least_squares.is_exact else float(factor.compute_mse(solution.coefficients) * factor.weight)
        # The relations among aliased columns are those of X itself.
        model = build_linear_model(model_matrix, factor, least_squares, model_matrix.columns)
        solution = replace(solution, rss=rss, is_exact=least_squares.is_exact)
        return TwoStageModel.from_model(
            model,
            solution=solution,
            estimator="2sls",
            joint=self.joint.encoder,
            projection=whitener @ (projected @ solution.whitener),
            response_squares=float(model.total_squares),
        )


def _select_columns(factors: FoldQRFactors, columns: list[int]) -> FoldQRFactors:
    def select(factor: QRFactor) -> QRFactor:
        return QRFactor(factor.row_count, factor.matrix[:, columns]).to_triangular()

    folds = {index: select(factor) for index, factor in factors.folds.items()}
    holdout, training, full_sample = map(select, (factors.holdout, factors.training, factors.full_sample))
    return FoldQRFactors(folds, holdout, training, full_sample, factors.response)


def _list_endogenous_columns(model_matrix: ModelMatrix) -> Ints:
    design = model_matrix.design
    assert design.instruments
    spans = (span for term, span in get_term_spans(design).items() if term.name in design.instruments.endogenous)
    return np.array([*span for span in spans], dtype=np.intp)


def _require_identification(model: LinearModel, columns: Ints, endogenous: Ints, excluded: list[str]) -> None:
    """Raise `InputError` unless `model` has all `columns`, among them some `endogenous` ones, from those `excluded`."""
    names = [model.names[column] for column in np.intersect1d(endogenous, columns)]
    if not names:
        raise InputError(
            "The exogenous terms or the fixed effects determine every endogenous column, so there is nothing to "
            "instrument. Take it out of the other parts of the formula, or absorb fewer factors."
        )
    if len(excluded) < len(names):
        raise InputError(
            f"Too few instruments: the endogenous columns number {len(names)} ({', '.join(names[:5])}), and the "
            f"instruments that add to the exogenous terms number {len(excluded)}. Add instruments after the second ~, "
            "or move a column before the bar to treat it as exogenous."
        )
    if model.solution.rank < len(columns):
        missing = model.names[np.setdiff1d(columns, model.solution.kept_columns)[0]]
        raise InputError(
            f"The instruments predict nothing of {missing!r} beyond the other terms, so its effect is not identified. "
            "Add an instrument that is related to it."
        )
    if model.df < 1:
        raise InputError("Too few rows for the fixed effects and slopes. Absorb fewer factors, or add rows.")
