"""Out-of-sample checks: overfitting, and the gain over the mean."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from scipy import special

from leastwise.diagnostics.collinearity import compute_r_squared, measure_collinearity
from leastwise.diagnostics.context import DiagnosticContext, SkipReason
from leastwise.diagnostics.definition import NEEDS_INFERENCE, NEEDS_LEAST_SQUARES, NOTE_ALPHA, Diagnostic, Evidence
from leastwise.diagnostics.holdout_errors import compute_z_scores, predict_subsample
from leastwise.diagnostics.policy import get_severity
from leastwise.diagnostics.remedies import propose_drop
from leastwise.results.diagnostics import Check, Remedy
from leastwise.results.risk import MIN_MSE_GAIN

ERROR_RATIOS = (1.25, 2.0)  # out-of-sample over in-sample MSE, for a note and for a problem
R_SQUARED_GAPS = (0.05, 0.25)
GAINS = (0.05, MIN_MSE_GAIN)  # fractions of the mean-only MSE, under which the gain is slight, and none
RIDGE_RATIO = 0.64  # of the OLS MSE, under which ridge is far better: an RMSE 20% lower
UNTESTED_FRACTION = 0.2  # of the hold-out, with levels that training lacks
MAX_PREDICTORS_KEPT = 8  # predictors in a simpler model
UNSTEADY = 2.25  # between two estimates of the MSE: a ratio of 1.5 in RMSE

OverfitFinding = StrEnum("OverfitFinding", "NONE BY_CHANCE UNCERTAIN OVERFIT SHIFTED RIDGE_BETTER UNSTEADY")
GainFinding = StrEnum(
    "GainFinding", "GAIN SLIGHT_GAIN UNCERTAIN NO_GAIN PARTLY_TESTED DISAGREE UNCONFIRMED MEDIAN_BETTER"
)


@dataclass(frozen=True)
class OverfitEvidence(Evidence):
    """In-sample and out-of-sample MSE, with the RMSEs behind RIDGE_BETTER or UNSTEADY."""

    fitted_mse: float
    unseen_mse: float
    ols_rmse: float | None = None
    ridge_rmse: float | None = None
    holdout_rmse: float | None = None
    unseen_rmse: float | None = None


@dataclass(frozen=True)
class GainEvidence(Evidence):
    """Out-of-sample MSEs of the model and of the mean, with the two gains behind DISAGREE or UNCONFIRMED.

    For MEDIAN_BETTER, the training median is closer than the model to `median_closer` of the held-out rows.
    """

    unseen_mse: float
    mean_only_mse: float
    holdout_gain: float | None = None
    cv_gain: float | None = None
    median_closer: float | None = None


class OutOfSampleError(NamedTuple):
    """The MSEs of the model and of the mean, by one estimator of the risk."""

    mse: float
    mean_only: float

    @property
    def gain(self) -> float:
        """The fraction of the mean-only MSE that the model removes, or NaN if that MSE is not positive."""
        return 1 - self.mse / self.mean_only if self.mean_only > 0 else math.nan


def _select_risk_estimate(context: DiagnosticContext) -> OutOfSampleError:
    """Return the lowest-variance estimate of the expected risk that the split allows."""
    risk, mean = context.risk, context.risk.mean_only
    cv, holdout = OutOfSampleError(risk.cv_mse, mean.cv_mse), OutOfSampleError(risk.holdout_mse, mean.holdout_mse)
    preferred = (holdout, cv) if risk.split.kind == "time" else (cv, holdout)
    ranked = [OutOfSampleError(risk.loocv_mse, mean.loocv_mse), *preferred]
    return next((error for error in ranked if math.isfinite(error.gain)), OutOfSampleError(math.nan, math.nan))


def check_overfitting(context: DiagnosticContext) -> Check:
    """Check for overfitting. The statistic and size are the ratio of out-of-sample to in-sample MSE."""
    risk, test_mse, ridge = context.risk, _select_risk_estimate(context).mse, context.evaluation.ridge
    if context.solution.is_exact:
        return context.skip_check()
    if context.row_count < 8 or not all(0 < mse < math.inf for mse in (test_mse, risk.empirical.squared)):
        return Check("not_checked", SkipReason.TOO_FEW_ROWS)
    is_time_split = risk.split.kind == "time" and risk.split.holdout_rows > 0
    train_mse = risk.training_mse if is_time_split and risk.training_mse else risk.empirical.squared
    ratio, gap = test_mse / train_mse, (test_mse - train_mse) / risk.mean_only.empirical_mse
    noise = 0.0 if risk.split.kind == "random" else risk.holdout_mse_std_error if is_time_split else risk.cv_std_error
    evidence = OverfitEvidence(train_mse, test_mse)
    check = Check("ok", OverfitFinding.NONE, ratio, size=ratio, facts=evidence.to_facts())
    if ratio >= ERROR_RATIOS[1] or (ratio >= ERROR_RATIOS[0] and gap >= R_SQUARED_GAPS[0]):
        is_problem = ratio >= ERROR_RATIOS[1] and gap >= R_SQUARED_GAPS[1] and test_mse - train_mse >= 3 * noise
        # With many rows per coefficient, the cause is a distribution shift between periods or clusters.
        is_shifted = risk.split.kind != "random" and context.row_count >= 20 * context.solution.rank
        if not test_mse - train_mse < 2 * noise:
            finding = OverfitFinding.SHIFTED if is_shifted else OverfitFinding.OVERFIT
            check = replace(check, status="problem" if is_problem else "note", finding=finding)
        elif ratio >= ERROR_RATIOS[1]:
            check = replace(check, status="note", finding=OverfitFinding.UNCERTAIN)
        else:
            check = replace(check, finding=OverfitFinding.BY_CHANCE)
    if ridge.holdout_mse <= RIDGE_RATIO * ridge.ols.holdout_mse and not ridge.cv_mse > RIDGE_RATIO * ridge.ols.cv_mse:
        evidence = replace(evidence, ols_rmse=math.sqrt(ridge.ols.holdout_mse), ridge_rmse=math.sqrt(ridge.holdout_mse))
        status = max(check.status, "note", key=get_severity)
        return replace(check, status=status, finding=OverfitFinding.RIDGE_BETTER, facts=evidence.to_facts())
    if check.status == "ok" and max(risk.holdout_mse / test_mse, test_mse / risk.holdout_mse) >= UNSTEADY:
        evidence = replace(evidence, holdout_rmse=math.sqrt(risk.holdout_mse), unseen_rmse=math.sqrt(test_mse))
        return replace(check, status="note", finding=OverfitFinding.UNSTEADY, facts=evidence.to_facts())
    return check


def check_gain(context: DiagnosticContext) -> Check:
    """Compare the model with the mean.

    The statistic and size are the fraction of the mean's out-of-sample MSE removed.
    """
    risk, ols, error = context.risk, context.evaluation.ols, _select_risk_estimate(context)
    if not ols.df_model or not math.isfinite(gain := error.gain):
        return Check("not_checked", SkipReason.TOO_FEW_ROWS if ols.df_model else SkipReason.NOTHING_TO_TEST)
    p_value = math.nan if context.model_matrix.fixed_effects else ols.f_p_value  # That test leaves out fixed effects.
    check = Check("ok", GainFinding.GAIN, gain, p_value, gain, facts=GainEvidence(*error).to_facts())
    holdout_gain = OutOfSampleError(risk.holdout_mse, risk.mean_only.holdout_mse).gain
    cv_gain = OutOfSampleError(risk.cv_mse, risk.mean_only.cv_mse).gain if risk.split.kind == "time" else gain
    if gain < GAINS[1]:
        # A problem needs an upper confidence bound on R² under 0.1, or a clear loss on the hold-out.
        explained = max(0, 1 - (context.model.sigma / context.fit.factors.full_sample.sds[-1]) ** 2)
        r2_bound = (math.sqrt(explained) + 2 / math.sqrt(context.model.df)) ** 2
        loss, noise = risk.holdout_mse - risk.mean_only.holdout_mse, context.evaluation.holdout_std_errors.gap_to_mean
        is_certain = r2_bound < 0.1 or (risk.split.holdout_rows >= 30 and loss > 3 * noise)
        check = replace(check, status="problem" if is_certain else "note", finding=GainFinding.NO_GAIN)
    elif gain < GAINS[0] or p_value > 0.05:
        finding = GainFinding.SLIGHT_GAIN if gain < GAINS[0] else GainFinding.UNCERTAIN
        check = replace(check, status="note", finding=finding)
    facts = GainEvidence(*error, holdout_gain, cv_gain).to_facts()
    if holdout_gain < GAINS[1] <= gain:
        return replace(check, status="note", finding=GainFinding.UNCONFIRMED, facts=facts)
    if check.status != "problem" and cv_gain < GAINS[1] and holdout_gain >= GAINS[0]:
        return replace(check, status="note", finding=GainFinding.DISAGREE, facts=facts)
    untested = risk.split.unseen_holdout_rows
    if check.status == "ok" and untested > UNTESTED_FRACTION * (untested + risk.split.holdout_rows):
        return replace(check, status="note", finding=GainFinding.PARTLY_TESTED)
    if check.status == "ok" and (fraction := _compare_with_median(context)):
        facts = GainEvidence(*error, median_closer=fraction).to_facts()
        return replace(check, status="note", finding=GainFinding.MEDIAN_BETTER, facts=facts)
    return check


def _compare_with_median(context: DiagnosticContext) -> float | None:
    """Return the fraction of held-out rows to which the training median is closer, if a sign test puts it over half.

    With a skewed target, a few large values can account for the whole gain in squared error.
    """
    if context.target.kind == "binary" or not (rows := predict_subsample(context)):
        return None
    holdout, training = rows.select_holdout(), ~rows.is_held_out
    median = np.quantile(rows.observed[training], 0.5, weights=rows.weights[training], method="inverted_cdf")
    is_closer = np.abs(holdout.observed - median) < np.abs(holdout.errors)
    z_score = compute_z_scores(context, holdout, np.ones((len(is_closer), 1), bool), is_closer - 0.5)[0]
    return float(np.average(is_closer, weights=holdout.weights)) if special.ndtr(-z_score) < NOTE_ALPHA else None


def propose_simpler_models(context: DiagnosticContext, check: Check) -> Iterator[Remedy]:
    """Propose ridge, and then the few predictors with the highest R² on the training rows."""
    if check.finding == OverfitFinding.SHIFTED or not context.fit.factors.holdout.row_count:
        return
    if context.design.response.is_column:
        yield Remedy("ridge", {})
    training, families = context.fit.factors.training.matrix, measure_collinearity(context).families
    scores = {f: round(compute_r_squared(training, f.columns) / len(f.columns), 9) for f in families}
    ranked = sorted(families, key=lambda family: (-scores[family], family.name))
    kept_count = min(len(ranked) // 2, MAX_PREDICTORS_KEPT)
    weakest = [family for family in ranked[kept_count:] if set(family.sources).isdisjoint(context.focus)]
    yield from propose_drop(context, [column for family in weakest for column in family.sources], "fewer_predictors")


OVERFITTING = Diagnostic(
    check_overfitting, OverfitFinding, OverfitEvidence, NEEDS_LEAST_SQUARES, propose_simpler_models
)
BEATS_MEAN = Diagnostic(check_gain, GainFinding, GainEvidence, NEEDS_INFERENCE)
