"""Tests a two-stage fit's instruments, by regressing combinations of the endogenous columns and the response on them.

Each such reduced form is a least-squares fit on the same regressors, so the run's own covariance applies to it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg, special

from leastwise.arrays import Floats
from leastwise.covariance.estimator import CovarianceEstimator, ScoreBatch, ScoreSums
from leastwise.covariance.inference import Inference
from leastwise.covariance.passes import build_covariance_estimator, make_score_scan
from leastwise.estimators.anderson_rubin import AndersonRubin
from leastwise.estimators.fit_summary import summarize_coefficients
from leastwise.estimators.linear_model import LinearModel
from leastwise.estimators.ols import LinearFit, fit_factor
from leastwise.estimators.robust_scores import estimate_inference
from leastwise.estimators.two_stage import TwoStageFit
from leastwise.results.instruments import FirstStage, FirstStageTerm, InstrumentSummary, Interval, OverIdentification
from leastwise.results.model import Design
from leastwise.sample.model_matrix import Batch, ModelMatrix

TOLERATED_BIAS, WEAK_TEST_LEVEL = 0.1, 0.05  # Montiel Olea and Pflueger's usual choices


@dataclass(frozen=True)
class _ReducedForms:
    """Regressions of combinations of the joint matrix's columns on the instruments, which are those of `model`."""

    fit: TwoStageFit
    model: LinearModel

    @property
    def excluded_axes(self) -> Floats:
        """Orthonormal rows, in the coordinates of `model`, that span what the excluded instruments add."""
        return np.eye(self.model.solution.rank)[self.fit.instruments >= len(self.fit.full_sample.names)]

    def compute_coordinates(self, combinations: Floats) -> Floats:
        """Return the fitted coordinates of `combinations`, whose last axis has a weight for each joint column."""
        matrix = self.fit.joint_factor.matrix
        return np.asarray(combinations @ matrix.T @ (matrix @ self.model.solution.whitener))

    def to_residual_weights(self, combinations: Floats) -> Floats:
        """Return the weights of the joint columns in the residuals of `combinations`."""
        return np.asarray(combinations - self.compute_coordinates(combinations) @ self.model.solution.whitener.T)

    def compute_variance(self, combination: Floats) -> float:
        """Return the residual variance s² of `combination`."""
        return float(
            np.sum((self.fit.joint_factor.matrix @ self.to_residual_weights(combination)) ** 2) / self.model.df
        )

    def estimate_inferences(self, combinations: Floats) -> list[Inference]:
        """Return the inference on the regression of each row of `combinations`, from one pass over the rows."""
        joint, model, rank = self.fit.joint, self.model, self.model.solution.rank
        shared = build_covariance_estimator(joint, rank, rank, fit=model.fit_coordinates)
        dimensions = (replace(shared.dimensions, residual_variance=self.compute_variance(row)) for row in combinations)
        estimators = [replace(shared, dimensions=item) for item in dimensions]
        weights, inferences = self.to_residual_weights(combinations), []
        sums = joint.reduce(partial(_summarize_batch, model, weights, estimators), "Testing instruments")
        for index, (estimator, row) in enumerate(zip(estimators, combinations, strict=True)):
            summary = estimator.complete_summary(
                sums[index], make_score_scan(joint, partial(_compute_scores, model, weights[index]))
            )
            inferences.append(estimator.compute_inference(summary, None, self.compute_coordinates(row)))
        return inferences


def _compute_scores(model: LinearModel, weights: Floats, batch: Batch) -> ScoreBatch:
    basis, _, leverage, is_exact = model.compute_row_terms(batch)
    return ScoreBatch.from_fit(batch.rows, basis, batch.matrix @ weights, leverage, is_exact)


def _summarize_batch(
    model: LinearModel, weights: Floats, estimators: Sequence[CovarianceEstimator], batch: Batch
) -> dict[int, ScoreSums]:
    basis, _, leverage, is_exact = model.compute_row_terms(batch)
    scores = (ScoreBatch.from_fit(batch.rows, basis, row, leverage, is_exact) for row in weights @ batch.matrix.T)
    return dict(enumerate(estimator.summarize_scores(part) for estimator, part in zip(estimators, scores, strict=True)))


def summarize_instruments(model_matrix: ModelMatrix, fit: TwoStageFit) -> InstrumentSummary:
    """Return the first stages of `fit` on `model_matrix`, its over-identification test, and least squares beside it.

    With several endogenous columns, each is taken net of the others, by two-stage least squares (Sanderson and
    Windmeijer). Its Anderson-Rubin set then holds as long as those others are strongly identified.
    """
    model, width, count = fit.full_sample, len(fit.joint.names) + 1, len(fit.endogenous)
    forms = _ReducedForms(fit, fit_factor(fit.joint, fit.joint_factor, fit.instruments))
    columns, structural = np.eye(width)[fit.endogenous], np.eye(width)[-1]
    structural[: len(model.names)] = -model.solution.coefficients
    strengths = forms.compute_coordinates(columns) @ forms.excluded_axes.T
    # Row j is column j less its projection on the others, scaled so that a unit shift is one classical standard error.
    inverse = np.linalg.inv(np.linalg.qr(strengths.T, mode="r"))
    inverse = inverse @ inverse.T
    steps = float(model.sigma or 1) * np.sqrt(inverse.diagonal())
    conditional = (inverse / inverse.diagonal()[:, None] * steps[:, None]) @ columns
    structural_inference, *inferences = forms.estimate_inferences(
        np.vstack([structural, conditional, structural + conditional, *columns[: count * (count > 1)]])
    )
    stages = {}
    for index, column in enumerate(fit.endogenous.tolist()):
        axes = linalg.null_space(np.delete(strengths, index, axis=0)).T @ forms.excluded_axes
        column_inference, sum_inference = inferences[index], inferences[count + index]
        raw_inference, scale = (inferences[2 * count + index], 1.0) if count > 1 else (column_inference, 1 / steps[0])
        explained, variance = (
            float(np.sum((axes @ column_inference.coefficients) ** 2)),
            forms.compute_variance(conditional[index]),
        )
        effective_f, critical_f = _test_strength(axes @ column_inference.covariance @ axes.T, explained)
        unit = steps[index] * model.scaling.units[column]
        confidence_set, p_value = _invert_test(
            model, column, axes, (structural_inference, column_inference, sum_inference), unit
        )
        stages[model.names[column]] = FirstStage(
            columns=_find_predictors(model.design, model.names[column]),
            coefficients=_summarize_first_stage(forms, raw_inference, scale * model.scaling.scale[column]),
            partial_r_squared=explained / (explained + variance * forms.model.df),
            f_statistic=float(explained / len(axes) / np.float64(variance)),
            robust_f_statistic=column_inference.compute_wald_test(axes).statistic,
            effective_f=effective_f,
            critical_f=critical_f,
            anderson_rubin=confidence_set,
            anderson_rubin_p_value=p_value,
        )
    surplus_axes = linalg.null_space(strengths).T @ forms.excluded_axes
    over_identification = (
        OverIdentification(len(surplus_axes), *structural_inference.test_joint_hypothesis(surplus_axes))
        if len(surplus_axes)
        else None
    )
    least_squares = fit_factor(model_matrix, fit.factors.full_sample, model_matrix.columns)
    ols_fit = LinearFit(least_squares, least_squares, fit.factors, fit.columns)
    coefficients = summarize_coefficients(model_matrix, ols_fit, estimate_inference(model_matrix, least_squares))
    return InstrumentSummary(stages, over_identification, coefficients)


def _find_predictors(design: Design, name: str) -> tuple[str, ...]:
    term = next(term for term in design.terms if name in term.names)
    return tuple(column for column in design.get_term_columns(term) if column in design.endogenous_columns)


def _summarize_first_stage(forms: _ReducedForms, inference: Inference, unit: float) -> dict[str, FirstStageTerm]:
    """Return the excluded instruments' coefficients under `inference`, for a response whose scaled unit is `unit`."""
    model, excluded = forms.model, forms.fit.instruments[-len(forms.excluded_axes) :]
    scale = unit / model.scaling.scale[excluded]
    tests = inference.test_contrasts(model.coefficient_axes[excluded], model.confidence, scale=scale)
    rows = np.column_stack([tests.estimates, tests.std_errors, tests.p_values]).tolist()
    return {model.names[column]: FirstStageTerm(*row) for column, row in zip(excluded, rows, strict=True)}


def _test_strength(covariance: Floats, explained: float) -> tuple[float, float]:
    """Return the effective F of a first stage with this `covariance` and `explained` sum of squares, and its limit.

    The limit is the simplified one of Montiel Olea and Pflueger, which is 23.1 for a single instrument.
    """
    if not (np.isfinite(covariance).all() and (trace := np.trace(covariance)) > 0):
        return math.nan, math.nan
    values, ratio = np.linalg.eigvalsh(covariance / trace), 1 / TOLERATED_BIAS
    df = (1 + 2 * ratio) / (values @ values + 2 * ratio * values[-1])
    return float(explained / trace), float(special.chndtrix(1 - WEAK_TEST_LEVEL, df, ratio * df) / df)


def _invert_test(
    model: LinearModel, column: int, axes: Floats, inferences: Sequence[Inference], unit: float
) -> tuple[tuple[Interval, ...], float]:
    """Return the Anderson-Rubin set of the coefficient of `column` in `model`, and the p-value of zero.

    `inferences` are on the reduced forms of the residuals, of their change for a shift of `unit`, and of the sum of
    both. The instruments are tested along `axes`. Without a test, the set is unbounded.
    """
    constant, quadratic, total = (axes @ inference.covariance @ axes.T for inference in inferences)
    mean, slope = (axes @ inference.coefficients for inference in inferences[:2])
    test = AndersonRubin(mean, slope, (constant, total - constant - quadratic, quadratic))
    # The covariance's own test of any nonzero coefficients gives its degrees of freedom and small-sample factor.
    reference_test = replace(inferences[0], coefficients=axes.sum(axis=0)).compute_wald_test(axes)
    if not math.isfinite(reference_test.statistic):
        return (Interval(math.nan, math.nan),), math.nan
    factor, estimate = (
        reference_test.statistic / np.linalg.solve(constant, np.ones(len(axes))).sum(),
        model.estimates[column],
    )
    shifts = test.find_accepted_shifts(special.fdtri(len(axes), reference_test.df, model.confidence) / factor)
    ends = np.nan_to_num(estimate + unit * np.reshape(shifts, (-1, 2)), posinf=np.nan, neginf=np.nan)
    p_value = special.fdtrc(len(axes), reference_test.df, factor * test.compute_statistic(-estimate / unit))
    return tuple(Interval(*pair) for pair in ends.tolist()), float(p_value)
