"""The coefficient table and the goodness-of-fit statistics, by the conventions of R's lm()."""

import math

import numpy as np
from scipy import special

from leastwise.covariance.inference import Inference, compute_t_tests
from leastwise.design.matrix import get_term_spans
from leastwise.estimators.hypothesis_tests import compute_coefficient_tests, compute_f_test
from leastwise.estimators.linear_model import LinearModel
from leastwise.estimators.ols import LinearFit
from leastwise.estimators.refinement import refine_coefficients
from leastwise.results.estimator import Capability
from leastwise.results.ols import Coefficient, Ols
from leastwise.sample.model_matrix import ModelMatrix


def summarize_fit(model_matrix: ModelMatrix, fit: LinearFit, inference: Inference) -> Ols:
    """Return the `Ols` record of the full-sample `fit` of `model_matrix`, with robust tests from `inference`."""
    model, intercept = fit.full_sample, model_matrix.design.intercept
    solution, n, unit = model.solution, model.row_count, model.scaling.unit
    df_model = solution.rank - intercept
    f_statistic = model.explained_squares / df_model / model.sigma**2
    tss = model.total_squares
    if model_matrix.fixed_effects:
        tss = fit.factors.unadjusted.full_sample.sds[-1] ** 2 * model_matrix.row_count
    empty_terms = [term.name for term in model.design.terms if not term.names]
    has_likelihood = Capability.LEAST_SQUARES in model.capabilities and "sampling_weights" not in model.study_designs
    likelihood = compute_log_likelihood(model_matrix, model) if has_likelihood else math.nan
    parameter_count = n - model.df + 1
    return Ols(
        coefficients=summarize_coefficients(model_matrix, fit, inference),
        aliased=(*(model.names[column] for column in model.aliases), *empty_terms),
        joint_tests={
            term.name: compute_f_test(model, inference, np.linalg.qr(solution.whitener[columns].T)[0])
            for term, span in get_term_spans(model_matrix.design).items()
            if len(span) > 1 and len(columns := np.intersect1d(span, solution.kept_columns)) > 1
        },
        robust=inference.record,
        perfect_fit=solution.is_exact,
        df_model=df_model,
        df_residual=model.df,
        r_squared=float(1 - solution.rss / tss) if model_matrix.fixed_effects else model.r_squared,
        within_r_squared=model.r_squared if model_matrix.fixed_effects else math.nan,
        adj_r_squared=float(1 - solution.rss / tss * (n - model_matrix.design.has_constant) / model.df),
        sigma=float(model.sigma * unit * math.sqrt(model.mean_weight)),
        f_statistic=float(f_statistic) if np.isfinite(f_statistic) else math.nan,
        f_p_value=math.nan if solution.is_exact else float(special.fdtrc(df_model, model.df, f_statistic)),
        aic=2 * parameter_count - 2 * likelihood,
        bic=math.log(n) * parameter_count - 2 * likelihood,
        log_likelihood=likelihood,
        confidence=model.confidence,
    )


def compute_log_likelihood(model_matrix: ModelMatrix, model: LinearModel) -> float:
    """Return the Gaussian log-likelihood of `model`, with variance RSS / n, or NaN for a perfect fit."""
    n, rss = model.row_count, model.solution.rss
    log_variance = np.log(rss / n) + 2 * np.log(model.scaling.unit) + math.log(model.mean_weight)
    log_weights = model_matrix.sample.statistics.log_weights
    if model_matrix.sampling_design.weight_type != "precision":
        log_weights = n * math.log(model.mean_weight * model.typical_precision)
    return float(log_weights - n * (math.log(2 * math.pi) + 1 + log_variance)) / 2 if rss else math.nan


def summarize_coefficients(model_matrix: ModelMatrix, fit: LinearFit, inference: Inference) -> dict[str, Coefficient]:
    """Return the coefficients of the full-sample `fit` of `model_matrix`, with robust tests from `inference`."""
    model, sds, units = fit.full_sample, fit.factors.full_sample.sds, model_matrix.scaling.units
    is_least_squares = Capability.LEAST_SQUARES in model.capabilities
    estimates = refine_coefficients(model_matrix, model.solution) if is_least_squares else model.estimates
    std_errors = model.sigma * np.linalg.norm(model.coefficient_axes, axis=1) * units
    classical = compute_t_tests(estimates, std_errors, model.compute_df(model.coefficient_axes), model.confidence)
    robust = compute_coefficient_tests(model, inference, estimates)
    to_standardized = np.append(np.nan, sds[1:-1] / sds[-1] / units[1:])
    fields = {
        "estimate": estimates,
        "std_error": classical.std_errors,
        "t_value": classical.t_values,
        "p_value": classical.p_values,
        "ci_low": classical.low,
        "ci_high": classical.high,
        "robust_std_error": robust.std_errors,
        "robust_p_value": robust.p_values,
        "robust_ci_low": robust.low,
        "robust_ci_high": robust.high,
        "robust_df": robust.df,
        "standardized": estimates * to_standardized,
        "standardized_ci_low": robust.low * to_standardized,
        "standardized_ci_high": robust.high * to_standardized,
    }
    records = {i: {name: float(values[i]) for name, values in fields.items()} for i in model.solution.kept_columns}
    return {model.names[column]: Coefficient(**record) for column, record in records.items()}
