"""Builds the `Risk` and `Ridge` records, in the target's units."""

import math

import numpy as np

from leastwise.arrays import Floats
from leastwise.estimators.fit_summary import compute_log_likelihood
from leastwise.estimators.linear_model import LinearModel
from leastwise.estimators.ols import LinearFit
from leastwise.estimators.qr import QRFactor
from leastwise.estimators.ridge import CrossValidation, PenalizedFit, RidgeTuning
from leastwise.results.estimator import Capability
from leastwise.results.risk import Losses, MeanOnly, Objective, PathPoint, Ridge, Risk, Split
from leastwise.risk.holdout import HoldoutLosses, HoldoutStdErrors, HoldoutSums
from leastwise.risk.learning_curve import compute_learning_curve
from leastwise.risk.losses import EmpiricalSums
from leastwise.sample.model_matrix import ModelMatrix


def summarize_risk(
    model_matrix: ModelMatrix,
    fit: LinearFit,
    ridge: RidgeTuning,
    holdout: HoldoutLosses,
    holdout_sums: HoldoutSums,
    empirical: EmpiricalSums,
    std_errors: HoldoutStdErrors,
) -> Risk:
    """Return the empirical, held-out and cross-validated risks of `fit`, from the sums of the residual pass."""
    factors, unit, n = fit.factors, model_matrix.scaling.unit, model_matrix.row_count
    split = model_matrix.sample.splitter.kind
    holdout_count, holdout_weight = np.float64(factors.holdout.row_count), factors.holdout.weight

    def unscale_mse(scaled: float | Floats) -> float:
        return float(scaled * unit * unit)

    # The folds are scored by least squares, a row at a time, which says nothing of other estimators or of copies.
    is_least_squares = Capability.LEAST_SQUARES in fit.full_sample.capabilities or isinstance(fit, PenalizedFit)
    has_folds = is_least_squares and not (model_matrix.sampling_design.frequency_column and split == "random")
    validation = ridge.validation if has_folds else CrossValidation(0, np.full(1, np.nan), np.full(1, np.nan), math.nan)

    def compute_rss(model: LinearModel, factor: QRFactor) -> np.float64:
        """Return the RSS of `model` on the rows of `factor`. That of a pooled `solution` includes imputed rows."""
        has_matching_rss = is_least_squares or model.solution.is_exact
        return np.float64(
            model.solution.rss if has_matching_rss else factor.compute_mse(model.solution.coefficients) * factor.weight
        )

    rss, training_rss = compute_rss(fit.full_sample, factors.full_sample), compute_rss(fit.training, factors.training)
    holdout_mse, _, holdout_mean_only = holdout.mses
    variance = training_rss / factors.training.row_count
    mean_deviance = (holdout_mse * holdout_weight / variance - holdout_sums.log_weights) / holdout_count
    log_loss = np.log(2 * np.pi * variance) + 2 * np.log(unit) + mean_deviance
    deleted_weight = empirical.deleted_weight if split == "random" and is_least_squares else math.nan
    training_rows, holdout_rows = factors.training.row_count, factors.holdout.row_count
    unseen_rows = n - training_rows - holdout_rows
    effects_only_mse = factors.holdout.compute_mse(factors.training.fit_mean_only())
    return Risk(
        split=Split(split, training_rows, holdout_rows, validation.fold_count, unseen_rows, validation.unseen_rows),
        empirical=Losses(
            squared=unscale_mse(rss / n),
            absolute=float(empirical.losses.absolute / n * unit),
            zero_one=float(empirical.losses.misses / n),
            log=-compute_log_likelihood(model_matrix, fit.full_sample) / fit.full_sample.row_count,
        ),
        miss_tolerance=float(holdout.tolerance * unit),
        training_mse=unscale_mse(training_rss / factors.training.weight),
        holdout=Losses(
            squared=unscale_mse(holdout_mse),
            absolute=float(holdout_sums.losses.absolute / holdout_weight * unit),
            zero_one=float(holdout_sums.losses.misses / holdout_weight),
            log=float(log_loss / 2),
        ),
        holdout_mse=unscale_mse(holdout_mse),
        holdout_mse_std_error=std_errors.mse,
        holdout_r_squared=float(1 - holdout_mse / holdout_mean_only) if holdout_mean_only else math.nan,
        cv_mse=unscale_mse(validation.mse[0]),
        cv_std_error=unscale_mse(validation.std_error[0]),
        loocv_mse=unscale_mse(empirical.deleted_squares / deleted_weight),
        loocv_skipped_rows=empirical.skipped_count,
        mean_only=MeanOnly(
            empirical_mse=unscale_mse(factors.unadjusted.full_sample.sds[-1] ** 2),
            holdout_mse=unscale_mse(holdout_mean_only),
            cv_mse=unscale_mse(validation.mean_only_mse),
            loocv_mse=unscale_mse(empirical.deleted_mean_only / deleted_weight),
        ),
        learning_curve=compute_learning_curve(model_matrix, fit) if is_least_squares else (),
        segments=tuple(holdout.segments.build_records(holdout_sums.segments, unit)),
        effects_only_holdout_mse=unscale_mse(effects_only_mse) if model_matrix.fixed_effects else math.nan,
    )


def summarize_ridge(
    model_matrix: ModelMatrix, fit: LinearFit, ridge: RidgeTuning, std_errors: HoldoutStdErrors
) -> Ridge:
    """Return the record of `ridge`: its path, and its objective and coefficients at the chosen λ."""
    qr, scaling, chosen, penalty = fit.factors.full_sample, model_matrix.scaling, ridge.chosen_index, ridge.ridge_lambda
    norms = ((ridge.full_sample.coefficients * qr.sds[:-1]) ** 2).sum(axis=1)
    ols = ridge.full_sample.least_squares
    ols_mse = ols.rss / model_matrix.row_count if ols else np.nan
    mse = np.where(ridge.lambdas == 0, ols_mse, qr.compute_mse(ridge.full_sample.coefficients))
    holdout = fit.factors.holdout.compute_mse(ridge.training.coefficients)
    in_scaled_units = mse, norms, ridge.validation.mse, ridge.validation.std_error, holdout
    mse, norms, cv, cv_std_error, holdout = (values * scaling.unit * scaling.unit for values in in_scaled_units)
    df = ridge.full_sample.effective_df
    objectives = np.array([mse, penalty * norms, mse + penalty * norms, df, cv, holdout]).T
    path = np.array([ridge.lambdas, mse, ridge.lambdas * norms, df, cv, cv_std_error, holdout]).T
    coefficients, names = scaling.to_original(ridge.full_sample.coefficients[chosen]), model_matrix.names
    # glmnet divides the target by its SD, or without an intercept by its root mean square.
    target_scale = np.hypot(qr.sds[-1], 0 if model_matrix.design.intercept else qr.means[-1])
    mean_weight = model_matrix.sample.mean_weight
    return Ridge(
        **vars(Objective(*objectives[chosen].tolist())),
        ridge_lambda=penalty,
        chosen_by=ridge.chosen_by,
        coefficients={names[column]: float(coefficients[column]) for column in fit.columns},
        ols=Objective(*objectives[0].tolist()),
        holdout_gain=float(holdout[0] - holdout[chosen]),
        holdout_gain_std_error=std_errors.gap_to_ridge,
        sklearn_ridge_alpha=penalty * model_matrix.row_count * mean_weight,  # for unnormalized weights
        sklearn_sgd_alpha=penalty * mean_weight,
        glmnet_lambda=float(penalty * target_scale * scaling.unit),
        path=tuple(PathPoint(*point) for point in path.tolist()),
    )
