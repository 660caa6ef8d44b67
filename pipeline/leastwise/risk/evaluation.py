"""Evaluates a fit's coefficients and risks, without diagnostics."""

import math
from dataclasses import dataclass, replace
from typing import Any

from leastwise.covariance.inference import Inference
from leastwise.estimators.fit_summary import summarize_fit
from leastwise.estimators.ols import LinearFit
from leastwise.estimators.residuals import ResidualSums, RowSummary, run_residual_pass
from leastwise.estimators.ridge import PenalizedFit, RidgeTuning, tune_ridge
from leastwise.estimators.robust_scores import RobustScores
from leastwise.estimators.serialization import serialize_model
from leastwise.results.diagnostics import Verdict, Verdicts
from leastwise.results.estimator import Capability
from leastwise.results.model import Model
from leastwise.results.ols import Ols
from leastwise.results.risk import Ridge, Risk
from leastwise.risk.holdout import HoldoutLosses, HoldoutStdErrors
from leastwise.risk.losses import EmpiricalLosses
from leastwise.risk.records import summarize_ridge, summarize_risk
from leastwise.sample.model_matrix import ModelMatrix
from leastwise.settings import Settings

MIN_GAIN = 0.05  # of the mean-only error


@dataclass(frozen=True)
class FitEvaluation:
    """The records of one fit, and the intermediate values that checks and figures reuse."""

    ols: Ols
    risk: Risk
    ridge: Ridge
    model: Model
    ridge_tuning: RidgeTuning
    inference: Inference | None  # None without `Capability.INFERENCE`
    holdout_std_errors: HoldoutStdErrors
    sums: ResidualSums


def evaluate_fit(
    model_matrix: ModelMatrix, fit: LinearFit, settings: Settings, *summaries: RowSummary[Any]
) -> FitEvaluation:
    """Evaluate `fit` on `model_matrix`. The extra `summaries` share its residual pass, and are returned in `sums`."""
    model, scores = fit.full_sample, None
    if isinstance(fit, PenalizedFit):
        ridge_fit = fit.ridge
    else:
        ridge_fit = tune_ridge(model_matrix, fit.factors, fit.columns, settings.ridge_lambda)
    if Capability.INFERENCE in model.capabilities and not fit.inference:
        scores = RobustScores.from_model(model_matrix, model)
    losses = EmpiricalLosses.from_fit(fit, settings.miss_tolerance)
    holdout = HoldoutLosses.from_fit(model_matrix, fit, ridge_fit, losses.tolerance)
    sums = run_residual_pass(model_matrix, model, losses, holdout, *filter(None, [scores]), *summaries)
    inference = scores.compute_inference(model_matrix, sums[scores]) if scores else fit.inference
    std_errors = holdout.compute_std_errors(model_matrix, fit, sums[holdout])
    ridge = summarize_ridge(model_matrix, fit, ridge_fit, std_errors)
    risk = summarize_risk(model_matrix, fit, ridge_fit, holdout, sums[holdout], sums[losses], std_errors)
    if isinstance(fit, PenalizedFit):  # The headline risks are ridge's, and there is no unpenalized fit to gain on.
        ridge = replace(ridge, holdout_gain_std_error=math.nan)
        cv_std_error = ridge.path[ridge_fit.chosen_index].cv_std_error
        risk = replace(risk, cv_mse=ridge.cv_mse, cv_std_error=cv_std_error, loocv_mse=math.nan)
    if inference:
        ols = summarize_fit(model_matrix, fit, inference)
    else:
        ols = Ols.from_estimates(ridge.coefficients, model.confidence)
    stored = serialize_model(model, model_matrix.sample, float(sums[losses].smeared / model_matrix.row_count))
    return FitEvaluation(ols, risk, ridge, stored, ridge_fit, inference, std_errors, sums)


def derive_risk_verdicts(risk: Risk) -> Verdicts:
    """Return the verdicts where no check applies: predict "with_care" if every estimate in `risk` beats the mean's."""
    estimates = [(risk.holdout_mse, risk.mean_only.holdout_mse), (risk.cv_mse, risk.mean_only.cv_mse)]
    gains = [1 - mse / mean_only >= MIN_GAIN for mse, mean_only in estimates if mean_only > 0 and math.isfinite(mse)]
    predict = Verdict("unknown" if not gains else "with_care" if all(gains) else "no", ())
    return Verdicts(predict, Verdict("no", ()), False)
