"""Fits each proposed remedy, and measures its effect on the check, the hold-out error and the estimates."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastwise.data.table import Table
from leastwise.diagnostics.context import DiagnosticContext
from leastwise.diagnostics.curvature import increases_curvature
from leastwise.diagnostics.definition import Diagnostic
from leastwise.diagnostics.excerpt import sample_excerpt
from leastwise.diagnostics.influence import refit_without_influential_rows
from leastwise.diagnostics.policy import FindingPolicy, get_severity
from leastwise.diagnostics.remedies import apply_remedy, format_flags
from leastwise.diagnostics.sensitivity import IMPACTS, revise_estimates
from leastwise.effects.contrasts import Contrasts
from leastwise.effects.predictors import find_predictors
from leastwise.effects.questions import Questions
from leastwise.engine.runner import Runner, create_inline_runner
from leastwise.engine.store import Store
from leastwise.errors import InputError
from leastwise.estimation import estimate_model, prepare_sample
from leastwise.estimators.ols import OrdinaryLeastSquares
from leastwise.results.diagnostics import Check, CheckStatus, Outcome, Remedy, Revision
from leastwise.results.model import Design
from leastwise.risk.paired_loss import PairedLoss, compute_paired_mses
from leastwise.sample.imputation import require_imputable
from leastwise.sample.plan import SamplePlan, make_plan
from leastwise.sample.sample import EstimationSample
from leastwise.settings import Settings

MAX_TRIALS = 10
MAX_WORK = 4e8  # rows × columns², over all trials
CELLS = 100_000
ROWS = (2_000, 10_000)  # minimum and maximum
ROWS_PER_COLUMN = 10
SMALL_GAIN, LARGE_GAIN = 0.02, 0.05  # fractions of the hold-out RMSE
SHAPE_REMEDIES = ("curve", "category", "interaction", "add")
DEPENDENCE_REMEDIES = ("trend", "season", "lag", "cluster", "absorb", "time")


class HoldoutComparison(PairedLoss):
    """Held-out MSEs before and after a remedy."""

    @property
    def gain(self) -> float:
        """The fractional reduction in RMSE."""
        return 1 - math.sqrt(self.after / self.before) if self.before > 0 else math.nan

    @property
    def is_better(self) -> bool:
        return self.gain >= SMALL_GAIN and self.before - self.after > self.std_error

    @property
    def is_worse(self) -> bool:
        return self.gain <= -LARGE_GAIN or (self.gain <= -SMALL_GAIN and self.after - self.before > self.std_error)


class Trial(NamedTuple):
    """The models before and after a remedy, with the changes in hold-out error and in the estimates."""

    before: DiagnosticContext  # the requested model, on the trial's rows
    after: DiagnosticContext
    errors: HoldoutComparison
    revision: Revision | None


class _Attempt(NamedTuple):
    """A trial with its result for one check."""

    remedy: Remedy
    trial: Trial
    status: CheckStatus
    improves: bool


@dataclass
class RemedyEvaluator:
    """Evaluates the remedies of one run within a fixed work budget.

    Checks that propose the same remedy share its fit.
    """

    context: DiagnosticContext
    store: Store
    cache: dict[str, Trial | None] = field(default_factory=dict)
    baselines: dict[bool, tuple[Table, DiagnosticContext]] = field(default_factory=dict)

    def select_remedy(
        self, check: Check, diagnostic: Diagnostic, policy: FindingPolicy, advised: Iterable[Remedy]
    ) -> Check:
        """Return `check` with its most helpful remedy under `policy`, and its impact. The search stops at "ok".

        The remedies `advised` for other checks are tried before those of `diagnostic`, as this fault may be a symptom.
        """
        assert diagnostic.propose_remedies
        remedies = diagnostic.propose_remedies(self.context, check)
        shared = {format_flags(remedy): remedy for remedy in advised}
        attempts, helpful = list[_Attempt](), list[_Attempt]()
        for remedy in itertools.chain(shared.values(), (r for r in remedies if format_flags(r) not in shared)):
            if trial := self._get_trial(remedy):
                attempts.append(attempt := self._rerun_check(check, diagnostic, remedy, trial))
                is_eligible = attempt.improves or format_flags(remedy) not in shared
                if is_eligible and _is_helpful(policy, remedy, trial, attempt.improves):
                    helpful.append(attempt)
                    if attempt.status == "ok":
                        break

        def get_rank(attempt: _Attempt) -> tuple[bool, int, float]:
            """Rank a lagged target last for a note, since it changes the meaning of the estimates."""
            last_resort = attempt.remedy.kind == "lag" and check.status != "problem"
            return last_resort, get_severity(attempt.status), -float(np.nan_to_num(attempt.trial.errors.gain))

        best = min(helpful, key=get_rank, default=None)
        # A curve that predicts worse, or an exclusion that exposes new outliers, still measures the impact.
        proposed = (attempt for attempt in attempts if format_flags(attempt.remedy) not in shared)
        informative = (
            a for a in proposed if a.remedy.kind in (policy.impact_remedy, *(SHAPE_REMEDIES if a.improves else ()))
        )
        source = best or (next(informative, None) if check.impact is None else None)
        revision = source.trial.revision if source and source.remedy.kind != "lag" else None
        if source and revision and (not check.impact or IMPACTS.index(revision.impact) > IMPACTS.index(check.impact)):
            check = replace(check, impact=revision.impact, revision=revision, revised_by=source.remedy)
        check = replace(check, remedies_tried=len(attempts))
        if not best:
            return check
        before, after, errors, revision = best.trial
        rmses, is_sampled = (math.sqrt(errors.before), math.sqrt(errors.after)), before is not self.context
        outcome = Outcome(
            best.status,
            before.row_count,
            after.row_count + after.sample.imputed_row_count,
            is_sampled,
            *rmses,
            revision,
        )
        flags = format_flags(best.remedy, self.context.settings)
        return replace(check, remedy=replace(best.remedy, outcome=outcome), next_step=flags or None)

    def _rerun_check(self, check: Check, diagnostic: Diagnostic, remedy: Remedy, trial: Trial) -> _Attempt:
        """Return the attempt with the status of `check` after `remedy`, and whether that counts as an improvement."""
        old = check if trial.before is self.context else diagnostic.run(trial.before)
        old_status, status = (result.status if result else "ok" for result in (old, diagnostic.run(trial.after)))
        if remedy.kind == "time":  # The correlation remains in time order, where the standard errors allow for it.
            return _Attempt(remedy, trial, status, get_severity(status) > 0)
        old_severity = min(get_severity(old_status), get_severity(check.status))
        return _Attempt(remedy, trial, status, status != "not_checked" and get_severity(status) < old_severity)

    def _get_trial(self, remedy: Remedy) -> Trial | None:
        if remedy.kind == "exclude":
            return self._exclusion
        if remedy.kind == "ridge":
            ridge = self.context.evaluation.ridge
            gap = HoldoutComparison(ridge.ols.holdout_mse, ridge.holdout_mse, ridge.holdout_gain_std_error)
            return Trial(self.context, self.context, gap, None)
        work = min(self._rows, self.context.row_count) * len(self.context.model_matrix.names) ** 2
        if (key := format_flags(remedy)) not in self.cache and len(self.cache) < min(MAX_TRIALS, MAX_WORK // work):
            try:
                self.cache[key] = self._impute_trial(remedy) if remedy.kind == "impute" else self._fit_trial(remedy)
            except InputError:  # The user's run would raise it too.
                self.cache[key] = None
        return self.cache.get(key)

    @cached_property
    def _exclusion(self) -> Trial | None:
        """The refit on all but the flagged rows, with the same split. An excerpt might not contain those rows."""
        context, refit = self.context, refit_without_influential_rows(self.context)
        if not refit:
            return None
        holdout, errors = refit.fit.factors.holdout, HoldoutComparison()
        if holdout.row_count and context.design.response.is_column and not context.model_matrix.fixed_effects:
            mses = (holdout.compute_mse(side.fit.training.solution.coefficients) for side in (context, refit))
            errors = HoldoutComparison(*(float(mse * context.model_matrix.scaling.unit**2) for mse in mses))
        elif holdout.row_count and context.row_count <= self._rows:
            errors = _compare_holdout_errors(context, refit)
        return Trial(context, refit, errors, next(iter(revise_estimates(context, refit, context.sampled_rows)), None))

    def _impute_trial(self, remedy: Remedy) -> Trial:
        """Fit the requested model with imputed rows, which have no observed error to compare."""
        context, settings = self.context, apply_remedy(remedy, self.context.settings)
        Questions.require_least_squares(settings, ["imputation"])
        require_imputable(context.table, context.design, len(context.design.predictors), context.sample.runner)
        table, before = self._get_baseline(contiguous=False)
        after = self._build_context(table, settings, self._plan)
        return Trial(
            before, after, HoldoutComparison(), next(iter(revise_estimates(before, after, before.sampled_rows)), None)
        )

    def _fit_trial(self, remedy: Remedy) -> Trial:
        is_dependent = self.context.data.calendar or self.context.model_matrix.fixed_effects
        table, before = self._get_baseline(remedy.kind in DEPENDENCE_REMEDIES or bool(is_dependent))
        settings = apply_remedy(remedy, self.context.settings)
        plan, requested = self._build_plan(remedy, settings, table), self._plan.specification.designs[0]
        # With both designs in the plan, the rows are those that both can use, and they share one split.
        shared = self._build_context(table, settings, plan.replace_designs(*plan.specification.designs, requested))
        loses_rows = shared.row_count < before.row_count
        if loses_rows and remedy.kind != "lag":
            raise InputError("The remedy drops rows that the requested model uses.")
        may_gain_rows = remedy.kind == "drop" and self.context.data.rows_lost
        after = self._build_context(table, settings, plan) if may_gain_rows else shared
        for expression in settings.contrast:
            predictors = find_predictors(after.design, after.data.columns)
            Contrasts(after.model, after.inference, predictors).evaluate_expression(expression)
        errors = HoldoutComparison()
        if remedy.kind not in ("cluster", "time", "absorb", "period_effects") and shared.fit.factors.holdout.row_count:
            resplit = loses_rows or shared.sample.splitter.kind != before.sample.splitter.kind
            baseline = _fit_design(shared.sample, shared.model_matrix.specification.designs[-1]) if resplit else before
            errors = _compare_holdout_errors(baseline, shared)
        revision = next(iter(revise_estimates(before, after, shared.sampled_rows)), None)
        if plan.specification.focus and not revision and after.model.aliases.keys() - before.model.aliases.keys():
            raise InputError("The remedy aliases a focus predictor.")
        return Trial(before, after, errors, revision)

    @cached_property
    def _plan(self) -> SamplePlan:
        """The run's plan without base levels, which an excerpt may lack and no measurement here depends on."""
        return self.context.model_matrix.plan.map_variables(lambda variable: replace(variable, levels=()))

    def _build_plan(self, remedy: Remedy, settings: Settings, table: Table) -> SamplePlan:
        """Build the plan as a new run would: without the columns that this run's formulas derive."""
        derived = {name for design in self._plan.specification.designs for name in design.derived}
        source = replace(table, readings={name: r for name, r in table.readings.items() if name not in derived})
        plan = make_plan(source, settings.model_copy(update={"exclude": ()}), self._runner)
        if not {"cluster", "time"} & remedy.settings.keys() and self.context.row_count > self._rows:
            # An excerpt may not show the unit of a panel.
            return self._plan.replace_designs(*plan.specification.designs)
        designs = (self._plan if settings.improve and "formula" not in remedy.settings else plan).specification.designs
        return replace(plan.replace_designs(*designs), exclusions=self._plan.exclusions)

    @property
    def _runner(self) -> Runner:
        return create_inline_runner(self.store)

    @property
    def _rows(self) -> int:
        columns = len(self.context.model_matrix.names)
        return max(min(CELLS // columns, ROWS[1]), ROWS[0], ROWS_PER_COLUMN * columns)

    def _get_baseline(self, contiguous: bool) -> tuple[Table, DiagnosticContext]:
        context, is_small = self.context, self.context.row_count <= self._rows
        if (contiguous := contiguous and not is_small) not in self.baselines:
            table = sample_excerpt(context.table, context.sample, self._rows, contiguous=contiguous)
            baseline = context if is_small else self._build_context(table, context.settings, self._plan)
            self.baselines[contiguous] = table, baseline
        return self.baselines[contiguous]

    def _build_context(self, table: Table, settings: Settings, plan: SamplePlan) -> DiagnosticContext:
        return _fit_design(prepare_sample(table, settings, self._runner, plan))


def _fit_design(sample: EstimationSample, design: Design | None = None) -> DiagnosticContext:
    estimated = estimate_model(sample, design, OrdinaryLeastSquares())
    return DiagnosticContext(estimated.model_matrix, estimated.fit)


def _compare_holdout_errors(before: DiagnosticContext, after: DiagnosticContext) -> HoldoutComparison:
    """Compare the training fits of `before` and `after` on the held-out rows of `after`."""
    paired = compute_paired_mses(after.model_matrix, [before.fit.training, after.fit.training])
    return HoldoutComparison(float(paired.mses[0]), float(paired.mses[1]), float(paired.difference_std_errors[1]))


def _is_helpful(policy: FindingPolicy, remedy: Remedy, trial: Trial, improves: bool) -> bool:
    """Return whether `remedy` improves its check's status or the hold-out error, without making that error worse."""
    errors, holds = trial.errors, not trial.revision or trial.revision.impact == "holds"
    match remedy.kind, policy.remedy_goal:
        case "transform", _ if increases_curvature(trial.before, trial.after):
            return False
        case "drop", "remove_leak":  # The lower error before it was due to the leak.
            return improves
        case "drop", "recover_rows":
            return trial.after.row_count > trial.before.row_count and (improves or not errors.is_worse)
        case "drop", _:  # A predictor whose removal shifts the other estimates is a confounder.
            return improves and holds and not errors.is_worse
        case "fewer_predictors", _:
            return errors.is_better and (holds or not trial.before.focus)
        case _ if policy.is_uncertain:
            return errors.is_better
        case "transform", goal if goal != "improve_fit":  # The model search reports a lower error by itself.
            return improves and not errors.is_worse
    return (improves or errors.is_better) and not errors.is_worse
