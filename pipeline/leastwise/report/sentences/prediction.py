"""Selectors for the prediction verdict and the headline metrics of page one, the terminal and notebooks."""

import math

from leastwise.report.message import Message, select_all
from leastwise.report.view import View

MAX_ROUNDING_NOISE = 1e-7  # the RMSE of a perfect fit, relative to the mean-only model's
MAX_LOG_ERROR = 300  # prevents overflow


def select_error_metric(view: View, rmse: float) -> Message:
    """Return `rmse` in the target's unit or, for a logarithmic target, as a factor."""
    if math.isfinite(view.results.model.log_base):
        return Message("prediction.factor_metric", factor=_to_factor(view, rmse))
    is_noise = view.results.ols.perfect_fit and rmse < MAX_ROUNDING_NOISE * view.estimates[0].mean_only_rmse
    return Message("prediction.zero_metric" if is_noise else "prediction.unit_metric", rmse=rmse)


def _to_factor(view: View, log_error: float) -> float:
    return math.pow(view.results.model.log_base, min(log_error, MAX_LOG_ERROR))


def select_fit_metric(view: View) -> Message:
    """Return the R² that suits the model or, without inference, the number of coefficients."""
    overall = "r_squared_metric" if view.results.model.design.intercept else "uncentered_r_squared_metric"
    r_squared = "within_r_squared_metric" if view.results.absorbed else overall
    return Message(f"prediction.{r_squared if view.has_inference else 'coefficient_count_metric'}")


def select_prediction(view: View) -> list[Message]:
    """Return the explanation of the prediction verdict: the error on unseen rows, and the rows for which it holds."""
    results, estimate = view.results, view.estimates[0]
    split, accuracy, verdict = results.risk.split, results.risk.accuracy, results.summary.predict
    if estimate.kind == "empirical":
        return [Message("prediction.unseen_holdout" if split.unseen_holdout_rows else "prediction.no_holdout")]
    if results.ols.perfect_fit:
        return [Message("prediction.exact_prediction")]
    is_latest = estimate.kind == "holdout" and split.kind == "time" and not split.unseen_holdout_rows
    test = Message(f"prediction.{'latest_rows' if is_latest else 'holdout' if estimate.kind == 'holdout' else 'cv'}")
    rmse, is_factor = _select_rmse(view, estimate.rmse), math.isfinite(results.model.log_base)
    gain = "no_gain" if not estimate.has_gain else "factor_gain" if is_factor else "gain"
    effects_rmse = math.sqrt(results.risk.effects_only_holdout_mse)
    has_range = accuracy and verdict.answer in ("yes", "with_care") and "segments" not in verdict.checks
    conditions = {
        "median_error" if accuracy else "rmse": True,
        f"rmse_{gain}" if accuracy else gain: math.isfinite(estimate.rmse_reduction),
        "effects_only": view.predictors and estimate.kind == "holdout" and math.isfinite(effects_rmse),
        "known_levels_only": results.absorbed,
        "unseen_levels": split.unseen_holdout_rows,
        "prediction_grounds" if view.has_inference else "unchecked_residuals": True,
        "tested_range": has_range,
        "arithmetic_means": has_range and is_factor,
    }
    rmses = {"rmse": rmse, "mean_rmse": _select_rmse(view, estimate.mean_only_rmse)}
    rmses["effects_rmse"] = _select_rmse(view, effects_rmse)
    median = accuracy and select_amount(accuracy.median_error, accuracy.median_relative_error)
    return select_all("prediction", conditions, test=test, median=median, reduction=estimate.rmse_reduction, **rmses)


def _select_rmse(view: View, rmse: float) -> Message:
    """Return `rmse` as a phrase: in the target's unit, as a factor, or on the scale of the transformed target."""
    if view.is_target_column:
        return select_error_metric(view, rmse)
    scale = "factor" if math.isfinite(view.results.model.log_base) else "transformed"
    return Message(f"prediction.{scale}_size", rmse=rmse, factor=_to_factor(view, rmse))


def select_amount(error: float, relative_error: float = math.nan) -> Message:
    """Return `error` in the target's unit, with `relative_error` in percent if that is defined."""
    key = "amount_and_percent" if math.isfinite(relative_error) else "amount"
    return Message(f"prediction.{key}", error=error, fraction=relative_error)
