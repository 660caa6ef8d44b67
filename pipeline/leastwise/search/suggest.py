"""Searches the training rows for a better model, and judges the winner once, on the hold-out."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from leastwise.design.formula import format_formula
from leastwise.design.matrix import build_matrix, evaluate_variable, sum_offsets
from leastwise.design.transform import Transform
from leastwise.estimators.ols import LinearFit
from leastwise.estimators.subsample import SmearedModel, get_training_mask, sample_indices
from leastwise.results.data import DataSummary
from leastwise.results.estimator import Capability
from leastwise.results.model import Design
from leastwise.results.reading import Column
from leastwise.results.suggestion import (
    MIN_SAVING,
    ExpectedLimits,
    Search,
    SearchObstacle,
    SuggestedEffect,
    Suggestion,
    Unconfirmed,
)
from leastwise.risk.paired_loss import PairedLoss
from leastwise.sample.model_matrix import ModelMatrix
from leastwise.sample.prepare import learn_design
from leastwise.search.designs import find_regressors, list_refinements, list_target_powers, revise_design
from leastwise.search.effects import compare_effects
from leastwise.search.scoring import Folds
from leastwise.search.shrinkage import MIN_GAIN, choose_shrinkage, fit_penalized
from leastwise.search.stepwise import SearchResult, search_models
from leastwise.settings import Settings

MAX_ROWS = 3_000
MAX_COLUMNS = 250
MIN_SPARE_ROWS = 12  # training rows beyond the coefficients
MIN_CONFIRMING_ROWS = 8
MIN_ABSOLUTE_SAVING = 0.02
MAX_RMSE_LOSS = 0.15
STRONG_EVIDENCE = 15


@dataclass(frozen=True)
class SearchOutput:
    """The search record and, if a model was confirmed, its suggestion, design and effect curves."""

    search: Search | None  # None where the settings turn it off
    suggestion: Suggestion | None = None
    design: Design | None = None
    effects: tuple[SuggestedEffect, ...] = ()

    def apply_penalty(self, settings: Settings) -> Settings:
        """Return `settings` with the `ridge_lambda` of an adopted suggestion, if it has one."""
        penalty = self.suggestion.ridge_lambda if self.suggestion and self.suggestion.adopted else 0
        return settings.model_copy(update={"ridge_lambda": penalty}) if penalty > 0 else settings


def suggest_model(
    model_matrix: ModelMatrix,
    fit: LinearFit,
    data: DataSummary,
    columns: Mapping[str, Column],
    settings: Settings,
    nominal: Collection[str] = (),
) -> SearchOutput:
    """Search the training rows for a better formula or penalty than `fit`, and confirm it on the hold-out.

    The `nominal` columns hold codes, so they get no curve and no interaction.
    """
    if not (settings.search or settings.improve) or Capability.REFITS not in fit.full_sample.capabilities:
        return SearchOutput(None)
    if obstacle := _find_obstacle(model_matrix, fit):
        return SearchOutput(Search(obstacle))
    result, record = _search_training_rows(model_matrix, fit, columns, nominal)
    winner, revised, penalty = result.winner, model_matrix, 0.0
    if winner:
        sample, design = model_matrix.sample, revise_design(model_matrix.design, winner)
        revised = ModelMatrix.from_sample(sample, learn_design(design, sample.statistics, columns, sample.plan))
    if settings.ridge_lambda in (None, "cv"):
        penalty, error = plain = choose_shrinkage(model_matrix)
        if winner:
            penalty, error = choose_shrinkage(revised)
        # Where least squares has too few rows, a new formula may lead by chance. It must also beat the penalty alone.
        if plain.ridge_lambda and not error < (1 - MIN_GAIN) * plain.error:
            winner, revised, penalty = None, model_matrix, plain.ridge_lambda
    if not (winner or penalty):
        return SearchOutput(record)

    training = get_training_mask(model_matrix)
    requested = SmearedModel.from_subsample(model_matrix, training)
    suggested = fit_penalized(revised, training, penalty)
    row_count, squared, absolute = _score_holdout(model_matrix, requested, suggested)
    judged_by = _confirm_winner(squared, absolute, result.evidence if winner else 0)
    if not judged_by or row_count < MIN_CONFIRMING_ROWS:
        unconfirmed = Unconfirmed(format_formula(revised.design), math.sqrt(squared.after), math.sqrt(squared.before))
        return SearchOutput(replace(record, outcome="not_confirmed", unconfirmed=unconfirmed))
    response = model_matrix.design.response
    suggestion = Suggestion(
        formula=format_formula(revised.design),
        target=response.name if Transform.from_response(response).is_identity else response.columns[0],
        asked_formula=format_formula(model_matrix.design),
        refinements=tuple(list_refinements(model_matrix.design, winner)) if winner else (),
        coefficients=suggested.model.solution.rank,
        asked_coefficients=requested.model.solution.rank,
        holdout_rows=row_count,
        holdout_rmse=math.sqrt(squared.after),
        asked_holdout_rmse=math.sqrt(squared.before),
        holdout_gain=squared.before - squared.after,
        holdout_gain_std_error=squared.std_error,
        holdout_mae=absolute.after,
        asked_holdout_mae=absolute.before,
        judged_by=judged_by,
        is_clear=(squared if judged_by == "rmse" else absolute).verdict == "better",
        adopted=settings.improve,
        ridge_lambda=penalty or math.nan,
        limits=_get_limits(model_matrix, fit) if settings.improve else None,
    )
    all_rows, effects = np.ones_like(training), []
    if winner and not settings.improve:
        requested = SmearedModel.from_subsample(model_matrix, all_rows)
        effects = compare_effects(requested, fit_penalized(revised, all_rows, penalty), data)
    return SearchOutput(replace(record, outcome="found"), suggestion, revised.design, tuple(effects))


def _find_obstacle(model_matrix: ModelMatrix, fit: LinearFit) -> SearchObstacle | None:
    design, training = model_matrix.design, get_training_mask(model_matrix)
    obstacles: dict[SearchObstacle, bool] = {
        "absorbed": bool(design.absorbed),
        "no_predictors": not design.terms,
        "no_intercept": not design.intercept,
        "perfect_fit": fit.full_sample.solution.is_exact,
        "too_wide": len(model_matrix.names) > MAX_COLUMNS,
        "too_few_rows": int(training.sum()) < len(model_matrix.names) + MIN_SPARE_ROWS
        or 0 < int((~training).sum()) < MIN_CONFIRMING_ROWS,
        "no_holdout": bool(training.all()),
    }
    return next((name for name, holds in obstacles.items() if holds), None)


def _search_training_rows(
    model_matrix: ModelMatrix, fit: LinearFit, columns: Mapping[str, Column], nominal: Collection[str]
) -> tuple[SearchResult, Search]:
    batch, training = model_matrix.subsample, get_training_mask(model_matrix)
    indices, matrix = sample_indices(model_matrix, training, MAX_ROWS), build_matrix(model_matrix.design, batch.rows)
    matrix[:, list(fit.full_sample.aliases)] = 0  # An aliased copy of a number would stand in the way of its curves.
    target = (matrix[:, -1] - sum_offsets(model_matrix.design, batch.rows))[indices]
    regressors = find_regressors(model_matrix, matrix, indices, columns, nominal)
    powers = list_target_powers(model_matrix) if len(np.unique(target)) > 2 else ("identity",)
    folds = Folds(model_matrix.sample.splitter.kind, batch.folds[indices])
    result = search_models(regressors, target, powers, batch.root_weights[indices], folds)
    sampled = len(indices) < training.sum() or len(training) < model_matrix.row_count
    return result, Search("nothing_better", result.model_count, len(indices), bool(sampled))


def _score_holdout(
    model_matrix: ModelMatrix, requested: SmearedModel, suggested: SmearedModel
) -> tuple[int, PairedLoss, PairedLoss]:
    """Count the held-out rows that both models can predict, and compare their squared and absolute errors there."""
    holdout, response = ~get_training_mask(model_matrix), model_matrix.design.response
    rows, weights = model_matrix.subsample.rows[holdout], model_matrix.subsample.root_weights[holdout] ** 2
    observed = Transform.from_response(response).invert_values(evaluate_variable(response, rows))
    errors = np.abs([observed - model.predict_mean(rows) for model in (requested, suggested)])
    scored = ~np.isnan(errors[0] + errors[1])
    compare = partial(PairedLoss.from_losses, model_matrix, rows[scored], weights[scored])
    return int(scored.sum()), compare(*errors[:, scored] ** 2), compare(*errors[:, scored])


def _confirm_winner(squared: PairedLoss, absolute: PairedLoss, evidence: float) -> Literal["rmse", "mae"] | None:
    """Return the hold-out metric that confirms the winner, or None.

    Under heteroskedasticity a few rows dominate the RMSE, so with strong `evidence` the winner may also pass by
    MAE if its RMSE is not clearly worse.
    """
    if squared.after < squared.before * (1 - MIN_SAVING) ** 2:
        return "rmse"
    tied = squared.verdict != "worse" and squared.after < squared.before * (1 + MAX_RMSE_LOSS) ** 2
    lowers_mae = absolute.after < absolute.before * (1 - MIN_ABSOLUTE_SAVING)
    return "mae" if tied and evidence > STRONG_EVIDENCE and lowers_mae else None


def _get_limits(model_matrix: ModelMatrix, fit: LinearFit) -> ExpectedLimits | None:
    """Return the bounds on expected values. A time series has none, since its extrapolation was validated."""
    design = model_matrix.design
    if model_matrix.sampling_design.time or not design.response.is_column:
        return None
    moments = model_matrix.sample.statistics.moments[design.response.columns[0]]
    coefficients = dict(zip(model_matrix.names, fit.full_sample.estimates.tolist(), strict=True))
    return ExpectedLimits(moments.low, moments.high, design, coefficients)
