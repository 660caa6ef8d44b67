"""Fits the comparison models of --versus, and compares each with the headline model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from scipy import special

from leastwise.arrays import Floats
from leastwise.covariance.inference import Inference
from leastwise.estimation import EstimatedModel, estimate_model
from leastwise.estimators.fit_summary import summarize_fit
from leastwise.estimators.hypothesis_tests import compute_f_test
from leastwise.estimators.linear_model import LinearModel
from leastwise.estimators.ols import LinearFit
from leastwise.estimators.robust_scores import estimate_inference
from leastwise.results.model import Design
from leastwise.results.model_comparison import ComparisonModel
from leastwise.results.ols import JointTest
from leastwise.risk.paired_loss import MIN_HOLDOUT_ROWS, PairedLoss, compute_paired_mses
from leastwise.sample.model_matrix import Batch, Encoder, ModelMatrix

NO_TEST = JointTest(0, math.nan, math.nan, math.nan, math.nan)

Nesting = Literal["larger", "smaller", "same", "none"]


@dataclass(frozen=True)
class _Candidate:
    model_matrix: ModelMatrix
    fit: LinearFit
    inference: Inference


def compare_models(
    model_matrix: ModelMatrix, fit: LinearFit, inference: Inference, designs: Mapping[str, Design]
) -> dict[str, ComparisonModel]:
    """Fit each of `designs` on the sample of `model_matrix`, and compare it with the headline `fit`, by formula."""
    if not designs:
        return {}
    headline = _Candidate(model_matrix, fit, inference)
    candidates = [_build_candidate(estimate_model(model_matrix.sample, design)) for design in designs.values()]
    paired = compute_paired_mses(model_matrix, [candidate.fit.training for candidate in (headline, *candidates)])
    records = {}
    (headline_mse, *mses), std_errors = paired.mses.tolist(), paired.difference_std_errors[1:].tolist()
    for formula, candidate, mse, std_error in zip(designs, candidates, mses, std_errors, strict=True):
        ols = summarize_fit(candidate.model_matrix, candidate.fit, candidate.inference)
        nesting, test = _test_nesting(headline, candidate)
        loss = PairedLoss(headline_mse, mse, std_error)
        records[formula] = ComparisonModel(
            design=candidate.model_matrix.design,
            coefficients=ols.coefficients,
            r_squared=ols.r_squared,
            adj_r_squared=ols.adj_r_squared,
            aic=ols.aic,
            bic=ols.bic,
            holdout_rows=paired.row_count,
            holdout_rmse=math.sqrt(mse),
            headline_holdout_rmse=math.sqrt(headline_mse),
            holdout_gain=headline_mse - mse,
            holdout_gain_std_error=std_error,
            predicts=loss.verdict if paired.row_count >= MIN_HOLDOUT_ROWS else "unknown",
            nesting=nesting,
            nested_df=test.df,
            nested_f=test.f_statistic,
            nested_p_value=test.p_value,
            robust_nested_f=test.robust_f_statistic,
            robust_nested_p_value=test.robust_p_value,
        )
    return records


def _build_candidate(estimated: EstimatedModel) -> _Candidate:
    model_matrix, fit = estimated.model_matrix, estimated.fit
    return _Candidate(model_matrix, fit, estimate_inference(model_matrix, fit.full_sample))


def _test_nesting(headline: _Candidate, other: _Candidate) -> tuple[Nesting, JointTest]:
    """Return how `other` is nested with `headline`, by their column spans, and the F-test of the extra columns."""
    designs = headline.model_matrix.design, other.model_matrix.design
    if len({tuple(variable.key for variable in (design.response, *design.offsets)) for design in designs}) > 1:
        return "none", NO_TEST
    if set(designs[0].absorbed) != set(designs[1].absorbed):
        return _test_effects(headline, other)
    small, large = sorted((headline, other), key=lambda candidate: candidate.fit.full_sample.solution.rank)
    restricted, full = small.fit.full_sample, large.fit.full_sample
    products = partial(_compute_cross_products, small.model_matrix.encoder, restricted, full)
    # The singular values are the cosines of the angles between the two spans.
    axes, cosines, _ = np.linalg.svd(large.model_matrix.reduce(products, "Nesting models"))
    if not cosines[-1] > 1 - 1e-8:
        return "none", NO_TEST
    if len(cosines) == len(axes):
        return "same", NO_TEST
    return "larger" if large is other else "smaller", compute_f_test(full, large.inference, axes[:, len(cosines) :])


def _test_effects(headline: _Candidate, other: _Candidate) -> tuple[Nesting, JointTest]:
    """Test absorbed effects by the reduction in RSS. They have no robust test."""
    small, large = sorted((headline, other), key=lambda candidate: -candidate.fit.full_sample.df)
    restricted, full = small.fit.full_sample, large.fit.full_sample
    names = [{*model.names, *model.design.absorbed} for model in (restricted, full)]
    if not (names[0] <= names[1] and restricted.df > full.df):
        return "none", NO_TEST
    df, rss = restricted.df - full.df, restricted.solution.rss * (restricted.scaling.unit / full.scaling.unit) ** 2
    statistic = float((rss - full.solution.rss) / df / full.sigma**2)
    test = JointTest(df, statistic, float(special.fdtrc(df, full.df, statistic)), math.nan, math.nan)
    return "larger" if large is other else "smaller", test


def _compute_cross_products(encoder: Encoder, small: LinearModel, large: LinearModel, batch: Batch) -> Floats:
    small_basis = small.compute_basis(encoder.encode_batch(batch.rows).matrix)
    return np.asarray(np.dot(large.compute_basis(batch.matrix).T, small_basis))
