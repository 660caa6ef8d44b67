"""Fits a model to each imputation of a table, and pools the fits into one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.covariance.inference import compute_variances
from leastwise.covariance.pooled import PooledInference, compute_between_covariance, compute_pooled_df
from leastwise.data.table import Table
from leastwise.errors import InputError
from leastwise.estimators.linear_model import LinearModel
from leastwise.estimators.ols import LinearFit, OrdinaryLeastSquares, fit_factor, restrict_holdout
from leastwise.estimators.qr import compute_fold_factors
from leastwise.estimators.robust_scores import estimate_inference
from leastwise.estimators.triangular_solve import invert_triangular
from leastwise.sample.model_matrix import Batch, ModelMatrix
from leastwise.sample.prepare import select_sample

MAX_TRAINING_IMPUTATIONS = 5  # Their mean only predicts the hold-out, and needs no variance.


@dataclass(frozen=True, kw_only=True)
class PooledModel(LinearModel):
    """The mean of `count` fits. Its R is such that s² (R′R)⁻¹ is Rubin's total of their classical covariances."""

    count: int
    between: Floats  # the part of that total which imputing adds, over s², in orthonormal coordinates

    @classmethod
    def from_models(cls, models: Sequence[LinearModel]) -> PooledModel:
        """Pool `models`, which have one design and one scaling."""
        first, solutions = models[0], [model.solution for model in models]
        kept, r_factor = first.solution.kept_columns, first.solution.r_factor
        if differing := {*np.setxor1d(kept, solution.kept_columns).tolist() for solution in solutions}:
            raise InputError(
                f"Only some imputations can estimate {first.names[min(differing)]!r}, since too few rows have its "
                "combination of values. Merge rare levels, or take the term out of the model."
            )
        coefficients = np.array([solution.coefficients for solution in solutions])
        rss = float(np.mean([solution.rss for solution in solutions]))
        maps = [r_factor @ solution.r_inverse for solution in solutions]
        fractions = [solution.rss / rss if rss else 1 for solution in solutions]
        within = np.mean([fraction * axes @ axes.T for fraction, axes in zip(fractions, maps, strict=True)], axis=0)
        between = compute_between_covariance(coefficients[:, kept] @ r_factor.T) * (first.df / rss if rss else 0)
        whitener = np.linalg.cholesky(np.linalg.inv(within + between), upper=True)
        r_factor = whitener @ r_factor
        solution = replace(
            first.solution,
            r_factor=r_factor,
            r_inverse=invert_triangular(r_factor),
            coefficients=coefficients.mean(axis=0),
            rss=rss,
            is_exact=not rss,
        )
        response_squares = float(np.mean([model.total_squares for model in models]))
        between = whitener @ between @ whitener.T
        return cls.from_model(
            first, solution=solution, response_squares=response_squares, count=len(models), between=between
        )

    def compute_df(self, matrix: Floats) -> Floats:
        """Return Barnard and Rubin's degrees of freedom for the classical test of each row of `matrix`."""
        return compute_pooled_df(
            compute_variances(matrix, self.between) / np.vecdot(matrix, matrix), self.count, self.df
        )


def pool_imputations(first: ModelMatrix) -> tuple[ModelMatrix, LinearFit]:
    """Return the complete rows of `first`, the matrix of imputation 0, and the fit pooled over all imputations.

    The training fit is pooled over imputations that saw no held-out row, and only complete rows are scored.
    """
    sample, imputer = first.sample, first.sample.imputer
    assert imputer and sample.settings.impute

    def build_imputed_matrix(table: Table) -> ModelMatrix:
        completed = select_sample(table, sample.plan, sample.settings, sample.runner)
        encoder = replace(first.encoder, splitter=completed.splitter)
        return ModelMatrix.from_encoder(replace(completed, imputer=imputer), encoder)

    models, inferences = [], []
    for index in range(sample.settings.impute):
        model_matrix = build_imputed_matrix(imputer.draw_table(index)) if index else first
        models.append(OrdinaryLeastSquares().fit_model(model_matrix).full_sample)
        inferences.append(estimate_inference(model_matrix, models[-1]))
    model = PooledModel.from_models(models)
    maps = [model.solution.r_factor @ part.solution.r_inverse for part in models]
    columns, fold = model.solution.kept_columns, sample.splitter.fold_count
    complete = _select_complete_rows(first, imputer.rows.row_numbers[~imputer.is_complete])
    factors = compute_fold_factors(complete)
    training: LinearModel = model
    row_numbers = np.concatenate(first.reduce(partial(_list_training_rows, fold), "Splitting"))
    if len(row_numbers) < first.row_count:
        count = min(len(models), MAX_TRAINING_IMPUTATIONS)
        matrices = (
            build_imputed_matrix(imputer.draw_training_table(len(models) + i, row_numbers)) for i in range(count)
        )
        fits = [fit_factor(matrix, compute_fold_factors(matrix).training, columns) for matrix in matrices]
        fits = [fit for fit in fits if fit.aliases.keys() == fits[0].aliases.keys()]
        coefficients = np.mean([fit.solution.coefficients for fit in fits], axis=0)
        training = replace(fits[0], solution=replace(fits[0].solution, coefficients=coefficients))
        factors = restrict_holdout(complete, factors, training)
    return complete, LinearFit(
        model, training, factors, columns, inference=PooledInference.from_parts(inferences, maps)
    )


def _select_complete_rows(model_matrix: ModelMatrix, incomplete: Ints) -> ModelMatrix:
    """Return `model_matrix` without the rows numbered `incomplete`, with the same split."""
    sample = model_matrix.sample
    dropped = model_matrix.reduce(partial(_list_present_rows, incomplete), "Counting rows")
    subsample = sample.subsample[~np.isin(sample.subsample.row_numbers, incomplete)]
    sample = replace(sample.drop_rows(dropped), subsample=subsample)
    return ModelMatrix.from_encoder(sample, model_matrix.encoder)


def _list_present_rows(row_numbers: Ints, batch: Batch) -> tuple[int, ...]:
    return tuple(np.intersect1d(row_numbers, batch.rows.row_numbers).tolist())


def _list_training_rows(holdout_fold: int, batch: Batch) -> tuple[Ints, ...]:
    return (batch.rows.row_numbers[batch.folds < holdout_fold],)
