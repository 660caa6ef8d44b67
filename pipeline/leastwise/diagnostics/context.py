"""The fitted model that a check examines, and its cached measurements."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property, wraps
from typing import Any, Protocol, Self, cast

import numpy as np

from leastwise.arrays import Floats
from leastwise.covariance.inference import Inference
from leastwise.data.rows import Rows
from leastwise.data.table import Table
from leastwise.estimators.linear_model import LinearModel
from leastwise.estimators.ols import LinearFit
from leastwise.estimators.residuals import ResidualBatch, ResidualSums, run_residual_pass
from leastwise.estimators.robust_scores import RobustScores
from leastwise.estimators.triangular_solve import Solution
from leastwise.results.data import DataSummary
from leastwise.results.design_evidence import DesignEvidence
from leastwise.results.diagnostics import Check
from leastwise.results.model import Design
from leastwise.results.risk import Risk
from leastwise.results.target import Target
from leastwise.risk.evaluation import FitEvaluation, evaluate_fit
from leastwise.sample.attrition import summarize_attrition
from leastwise.sample.model_matrix import ModelMatrix
from leastwise.sample.sample import EstimationSample
from leastwise.sample.sampling_design import SamplingDesign
from leastwise.sample.target import classify_target
from leastwise.settings import Settings

MIN_DF = 5

SkipReason = StrEnum(
    "SkipReason", "PERFECT_FIT TOO_FEW_ROWS NOTHING_TO_TEST PERIODS_FITTED NO_HOLDOUT TWO_VALUES FEW_VALUES"
)


class CheckSummary[S](Protocol):
    """A check's block summary, computed in the residual pass."""

    @classmethod
    def from_fit(cls, model_matrix: ModelMatrix, fit: LinearFit) -> Self: ...

    def __call__(self, rows: ResidualBatch) -> S: ...


@dataclass(frozen=True)
class DiagnosticContext:
    """A fitted model with its measurements. The evaluation and the attrition are computed on demand if not given."""

    model_matrix: ModelMatrix
    fit: LinearFit
    prior_evaluation: FitEvaluation | None = None
    prior_data: DataSummary | None = None
    summary_types: tuple[type[CheckSummary[Any]], ...] = ()  # computed in the first pass, without `prior_evaluation`
    evidence: DesignEvidence = field(default_factory=DesignEvidence)
    cache: dict[object, Any] = field(default_factory=dict, init=False)

    @property
    def settings(self) -> Settings:
        """The settings of the run."""
        return self.sample.settings

    @property
    def sample(self) -> EstimationSample:
        """The estimation sample."""
        return self.model_matrix.sample

    @property
    def row_count(self) -> int:
        """The number of rows in the model matrix."""
        return self.model_matrix.row_count

    @property
    def table(self) -> Table:
        """The source table."""
        return self.sample.table

    @property
    def sampling_design(self) -> SamplingDesign:
        """The columns that weight, group and order the rows."""
        return self.model_matrix.sampling_design

    @property
    def model(self) -> LinearModel:
        """The model fitted to the full sample."""
        return self.fit.full_sample

    @property
    def design(self) -> Design:
        """The terms and variables of the model."""
        return self.model_matrix.design

    @property
    def solution(self) -> Solution:
        """The least-squares solution of `model`."""
        return self.model.solution

    @property
    def focus(self) -> tuple[str, ...]:
        """The names of the focus predictors."""
        return self.model_matrix.specification.focus

    @property
    def sampled_rows(self) -> Rows:
        """The rows of the subsample, including any in `sample.dropped`."""
        return self.model_matrix.subsample.rows

    @property
    def risk(self) -> Risk:
        """The risk estimates of `evaluation`."""
        return self.evaluation.risk

    @cached_property
    def evaluation(self) -> FitEvaluation:
        """`prior_evaluation`, or else a new evaluation of `fit`."""
        return self.prior_evaluation or evaluate_fit(self.model_matrix, self.fit, self.settings)

    @cached_property
    def data(self) -> DataSummary:
        """`prior_data`, or else a new summary of the attrition."""
        return self.prior_data or summarize_attrition(self.model_matrix.sample)

    @cached_property
    def target(self) -> Target:
        """The classification of the response."""
        return classify_target(self.model_matrix.sample, self.model_matrix.design.response)

    @cached_property
    def inference(self) -> Inference:
        """The inference of `prior_evaluation`, or else one computed from the residual pass."""
        if self.prior_evaluation and self.prior_evaluation.inference:
            return self.prior_evaluation.inference
        if self.fit.inference:
            return self.fit.inference
        scores = self.get_summary(RobustScores)
        return scores.compute_inference(self.model_matrix, self._passes[0][scores])

    @cached_property
    def subsample(self) -> ResidualBatch:
        """The residuals of the subsample, without the rows in `sample.dropped`."""
        batch, dropped = self.model_matrix.subsample, self.sample.dropped
        if dropped:
            batch = self.model_matrix.encoder.encode_batch(batch.rows[~np.isin(batch.rows.row_numbers, dropped)])
        return ResidualBatch.from_model(self.model, batch)

    @cached_property
    def _passes(self) -> list[ResidualSums]:
        if self.prior_evaluation:
            return [self.prior_evaluation.sums]
        summaries = (summary_type.from_fit(self.model_matrix, self.fit) for summary_type in self.summary_types)
        scores = RobustScores.from_model(self.model_matrix, self.model)
        return [run_residual_pass(self.model_matrix, self.model, scores, *summaries)]

    def get_summary[T](self, summary_type: type[T]) -> T:
        """Return the instance of `summary_type` that the residual pass used."""
        return next(summary for summary in self._get_pass(summary_type).summaries if type(summary) is summary_type)

    def get_sums[T](self, summary_type: type[CheckSummary[T]]) -> T:
        """Return the merged output of `summary_type` over all rows. This makes a pass if none has included it."""
        return self._get_pass(summary_type)[self.get_summary(summary_type)]

    def _get_pass(self, summary_type: Any) -> ResidualSums:
        for sums in self._passes:
            if summary_type in map(type, sums.summaries):
                return sums
        summary = summary_type.from_fit(self.model_matrix, self.fit)
        self._passes.append(run_residual_pass(self.model_matrix, self.model, summary))
        return self._passes[-1]

    @property
    def is_testable(self) -> bool:
        """Whether the fit is inexact and has at least MIN_DF residual degrees of freedom."""
        return self.model.df >= MIN_DF and not self.model.solution.is_exact

    def skip_check(self, statistic: float = math.nan, p_value: float = math.nan) -> Check:
        """Return a "not_checked" result with its reason, and with `statistic` and `p_value` unless the fit is exact."""
        if self.model.solution.is_exact:
            return Check("not_checked", SkipReason.PERFECT_FIT)
        reason = SkipReason.NOTHING_TO_TEST if self.is_testable else SkipReason.TOO_FEW_ROWS
        return Check("not_checked", reason, statistic, p_value)

    def concerns_focus(self, columns: Iterable[str]) -> bool:
        """Return whether any of `columns` is a focus predictor. Without a focus, every column is."""
        return not self.focus or not set(columns).isdisjoint(self.focus)


def rescale_residuals(rows: ResidualBatch) -> Floats:
    """Return the residuals e of `rows` or, with fixed effects, e / √(1 - h), which is NaN for singletons."""
    if not rows.batch.fixed_effects:
        return rows.residuals
    return np.where(rows.has_unit_leverage, np.nan, rows.residuals / np.sqrt(1 - rows.leverage))


def cache_in_context[T](measure: Callable[[DiagnosticContext], T]) -> Callable[[DiagnosticContext], T]:
    """Cache `measure` in its context, for a statistic that several checks or figures share."""

    @wraps(measure)
    def wrapper(context: DiagnosticContext) -> T:
        if measure not in context.cache:
            context.cache[measure] = measure(context)
        return cast(T, context.cache[measure])

    return wrapper
