"""Refits the model with other loss functions and compares their marginal effects with least squares."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import Literal, NamedTuple, get_args

import numpy as np
import pyarrow as pa

from leastwise.arrays import Floats, Mask
from leastwise.covariance.inference import Inference, compute_t_tests
from leastwise.covariance.passes import build_covariance_estimator, summarize_in_memory
from leastwise.data.rows import LabelColumn, Rows
from leastwise.design.matrix import build_matrix, get_term_spans
from leastwise.effects.contrasts import Contrasts
from leastwise.effects.predictors import Predictor
from leastwise.estimators import m_estimators
from leastwise.estimators.base import ModelFit
from leastwise.estimators.glm import Logit, Poisson
from leastwise.estimators.m_estimators import MEstimate, MEstimator, ResponseScale, SquaredLoss, select_fitted_rows
from leastwise.estimators.subsample import get_training_mask
from leastwise.results.estimator import Capability
from leastwise.results.other_fits import LossComparison, LossName, MarginalEffect
from leastwise.results.target import Target
from leastwise.risk.paired_loss import MIN_HOLDOUT_ROWS, PairedLoss
from leastwise.sample.model_matrix import ModelMatrix

# Each estimator, and what calls for it: the residuals, or the kind of target.
LOSSES: frozendict[LossName, tuple[type[MEstimator], Literal["outliers", "binary", "count"]]] = frozendict(
    {
        "median": (m_estimators.Median, "outliers"),
        "huber": (m_estimators.Huber, "outliers"),
        "logit": (Logit, "binary"),
        "poisson": (Poisson, "count"),
    }
)
MAX_COLUMNS = 100
MAX_EFFECTS = 40
STEP = 1e-5  # SDs, for a slope
LARGE_SHIFT = 0.25
EffectChange = Literal["sign", "significance", "size", "none"]
CHANGE_ORDER = get_args(EffectChange)


def select_losses(model_matrix: ModelMatrix, target: Target, has_outliers: bool) -> tuple[LossName, ...]:
    """Return the losses that the kind of `target` or `has_outliers` indicates."""
    design = model_matrix.design
    if design.absorbed or not design.terms or len(model_matrix.names) > MAX_COLUMNS:
        return ()
    is_discrete = target.kind in ("binary", "count") and not design.offsets
    reason = target.kind if is_discrete else "outliers" if has_outliers else None
    return tuple(name for name, (_, trigger) in LOSSES.items() if trigger == reason)


def fit_other_losses(
    model_matrix: ModelMatrix, target: Target, has_outliers: bool, contrasts: Contrasts, errors_trusted: bool
) -> dict[LossName, LossComparison]:
    """Fit each selected loss and compare it with least squares. P-values are NaN unless `errors_trusted`."""
    if not (names := select_losses(model_matrix, target, has_outliers)):
        return {}
    predictors = [contrasts.predictors[name] for name in model_matrix.specification.focus or contrasts.predictors]
    skipped = contrasts.inference.find_inestimable(contrasts.model.coefficient_axes)
    scale = ResponseScale(float(model_matrix.scaling.center[-1]), float(model_matrix.scaling.unit))
    if target.kind in ("binary", "count") and not model_matrix.design.offsets:
        low, high = target.values or (0, 1)
        scale = ResponseScale(low, high - low, is_discrete=True)
    with warnings.catch_warnings(action="ignore"):  # What they warn of is reported as an outcome.
        refits = Refits(model_matrix, SquaredLoss(scale).fit_model(model_matrix), predictors, skipped, errors_trusted)
        return {name: refits.compare_fit(LOSSES[name][0](scale)) for name in names}


class Counterfactual(NamedTuple):
    """A change in one predictor, `size` units long: the scaled design columns that read it, before and after."""

    column: str
    start: float | str | None
    end: float | str | None
    size: float
    columns: list[int]
    before: Floats
    after: Floats


@dataclass
class Refits:
    """Compares the fits of other losses with `baseline`, the fit of squared loss on the same rows."""

    model_matrix: ModelMatrix
    baseline: ModelFit[MEstimate]
    predictors: list[Predictor]
    skipped: Mask  # design columns whose standard errors cannot be estimated
    errors_trusted: bool

    def __post_init__(self) -> None:
        self.indices = select_fitted_rows(self.model_matrix)
        self.rows = self.model_matrix.subsample.rows[self.indices]
        self.model = self.baseline.full_sample.least_squares
        rank, weighted = self.model.solution.rank, self.model_matrix.subsample.matrix[self.indices]
        self.covariance = build_covariance_estimator(self.model_matrix, rank, rank, fit=self.model.fit_coordinates)
        self.matrix = np.asfortranarray(weighted / weighted[:, :1])  # scaled, and not weighted

    @cached_property
    def shifts(self) -> list[Counterfactual]:
        """The first `MAX_EFFECTS` counterfactuals of the predictors."""
        return list(islice(chain.from_iterable(map(self._list_shifts, self.predictors)), MAX_EFFECTS))

    def compare_fit(self, estimator: MEstimator) -> LossComparison:
        """Fit `estimator` and return its marginal effects and hold-out loss beside those of the baseline."""
        fit, row_count = estimator.fit_model(self.model_matrix), len(self.indices)
        outcome, sampled = fit.full_sample.minimum.outcome, row_count < self.model_matrix.row_count
        if Capability.INFERENCE not in fit.full_sample.capabilities:
            return LossComparison(outcome, row_count, sampled)
        effects = sorted(self._estimate_effects(fit.full_sample), key=lambda effect: CHANGE_ORDER.index(effect.change))
        loss = self._score_holdout(fit.training)
        scale = float(np.float64(estimator.response_scale.unit) ** estimator.loss_power)
        after, before = loss.after * scale, loss.before * scale
        omitted_count = sum(max(1, len(predictor.levels) - 1) for predictor in self.predictors) - len(effects)
        return LossComparison(outcome, row_count, sampled, tuple(effects), after, before, loss.verdict, omitted_count)

    def _score_holdout(self, training: MEstimate) -> PairedLoss:
        holdout, batch = self.indices[~get_training_mask(self.model_matrix)[self.indices]], self.model_matrix.subsample
        holdout = holdout[training.least_squares.can_predict(batch.matrix[holdout])]
        if len(holdout) < MIN_HOLDOUT_ROWS or training.minimum.outcome == "not_converged":
            return PairedLoss()
        x, y, weights = training.estimator.encode_rows(training.least_squares, batch.matrix[holdout])
        fits = self.baseline.training, training
        losses = (training.minimum.compute_losses(y, fit.compute_means(x)) for fit in fits)
        return PairedLoss.from_losses(self.model_matrix, batch.rows[holdout], weights, *losses)

    def _estimate_effects(self, other: MEstimate) -> Iterator[MarginalEffect]:
        """Average marginal effects, with standard errors by the delta method from sandwich covariances."""
        whitener, confidence = self.model.solution.whitener, self.model_matrix.specification.confidence
        max_df = len(self.indices) - self.model.solution.rank
        weights = self.model_matrix.subsample.root_weights[self.indices] ** 2
        fractions = weights / weights.sum()
        fits = [(fit, self._compute_inference(fit)) for fit in (self.baseline.full_sample, other)]
        for shift in self.shifts:
            estimates, errors = [], []
            for fit, inference in fits:
                coefficients = whitener @ fit.coefficients
                fixed = self.matrix @ coefficients - self.matrix[:, shift.columns] @ coefficients[shift.columns]
                before, after = (fixed + side @ coefficients[shift.columns] for side in (shift.before, shift.after))
                falling, rising = (fractions * fit.estimator.compute_slope(side) for side in (before, after))
                gradient = (rising - falling) @ self.matrix
                gradient[shift.columns] = rising @ shift.after - falling @ shift.before
                estimates.append(fractions @ (fit.estimator.compute_mean(after) - fit.estimator.compute_mean(before)))
                errors.append(inference.estimate_errors(gradient[None] @ whitener))
            scale = other.estimator.response_scale.unit / shift.size
            std_errors, df = np.hstack(errors)
            if np.isnan(std_errors).any():
                continue
            tests = compute_t_tests(np.array(estimates) * scale, std_errors * scale, np.minimum(df, max_df), confidence)
            p_values = tests.p_values if self.errors_trusted else np.full(2, np.nan)
            baseline, refit = zip(tests.estimates.tolist(), tests.std_errors.tolist(), p_values.tolist(), strict=True)
            change = _classify_change(tests.estimates, tests.std_errors[0], p_values, 1 - confidence)
            yield MarginalEffect(shift.column, shift.start, shift.end, *refit, *baseline, change)

    def _compute_inference(self, fit: MEstimate) -> Inference:
        batch = self.model_matrix.subsample.take_rows(self.indices)
        summary = summarize_in_memory(self.covariance, fit.compute_scores(batch))
        return self.covariance.compute_inference(summary, fit.bread, fit.coefficients)

    def _list_shifts(self, predictor: Predictor) -> Iterator[Counterfactual]:
        """Yield the counterfactuals of `predictor`, except inestimable ones and slopes at a step."""
        name, design, scaling = predictor.name, self.model_matrix.design, self.model_matrix.scaling
        spans = {term: span for term, span in get_term_spans(design).items() if name in design.get_term_columns(term)}
        part, indices = replace(design, terms=tuple(spans)), [column for span in spans.values() for column in span]

        def encode(value: float | str | Floats) -> Floats:
            matrix = build_matrix(part, _replace_column(self.rows, name, value))[:, 1:-1]
            return (matrix - scaling.center[indices]) / scaling.scale[indices]

        shifts: Iterable[Counterfactual]
        if values := list(predictor.levels) or predictor.two_values:
            base = encode(values[0])
            shifts = (Counterfactual(name, values[0], value, 1, indices, base, encode(value)) for value in values[1:])
        else:
            x = self.rows.numbers[name]
            step = STEP * (float(x.std()) or 1)
            shifts = [Counterfactual(name, None, None, 2 * step, indices, encode(x - step), encode(x + step))]
        for shift in shifts:
            delta, gap = shift.after - shift.before, np.zeros(self.matrix.shape)
            gap[:, indices] = delta
            estimable = self.model.can_predict(gap).all() and not delta[:, self.skipped[indices]].any()
            if estimable and 0 < np.abs(delta).max() < (np.inf if values else 0.1):
                yield shift


def _replace_column(rows: Rows, column: str, value: float | str | Floats) -> Rows:
    if isinstance(value, str):
        return replace(rows, labels={**rows.labels, column: LabelColumn(np.zeros(len(rows), int), pa.array([value]))})
    return replace(rows, numbers={**rows.numbers, column: np.zeros(len(rows)) + value})


def _classify_change(estimates: Floats, std_error: float, p_values: Floats, level: float) -> EffectChange:
    """Classify the change from least squares (index 0) to the other fit (1). Without p-values only size counts.

    P-values on either side of `level` count only if the estimate moves too, or both are far from `level`.
    """
    shift, significant = abs(estimates[1] - estimates[0]), p_values < level
    if shift > std_error and significant.any() and estimates[0] * estimates[1] < 0:
        return "sign"
    are_far_apart = p_values.min() < level / 10 < 2 * level < p_values.max()
    if significant[0] != significant[1] and (shift > std_error or are_far_apart):
        return "significance"
    large = shift > max(2 * std_error, LARGE_SHIFT * abs(estimates[0]))
    return "size" if large and not (p_values >= level).any() else "none"
