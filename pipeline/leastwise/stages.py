"""The analysis, stage by stage. Start reading here."""

import math
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from leastwise.covariance.inference import Inference
from leastwise.data.table import Table
from leastwise.diagnostics import normality
from leastwise.diagnostics.checks import build_row_summaries, check_complete_rows, run_checks
from leastwise.diagnostics.codes import list_nominal_columns
from leastwise.diagnostics.collinearity import measure_collinearity
from leastwise.diagnostics.context import DiagnosticContext
from leastwise.diagnostics.coverage import measure_coverage
from leastwise.diagnostics.duplicates import Hashes, RowHashes
from leastwise.diagnostics.holdout_errors import measure_accuracy
from leastwise.diagnostics.influence import describe_influence
from leastwise.diagnostics.plot_data import gather_plot_data
from leastwise.diagnostics.policy import get_severity
from leastwise.diagnostics.verdicts import compute_verdicts
from leastwise.effects.anova import compute_type_two_tests
from leastwise.effects.contrasts import Contrasts
from leastwise.effects.importance import compute_importance
from leastwise.effects.means import compute_adjusted_means
from leastwise.effects.predictors import find_predictors
from leastwise.effects.questions import Questions
from leastwise.effects.stated import StatedEffects, select_stated_effects
from leastwise.effects.summary import build_summary
from leastwise.engine.runner import Runner
from leastwise.estimation import EstimatedModel, estimate_study, prepare_sample
from leastwise.estimators.absorbed_effects import require_within_variation, summarize_absorbed_effects
from leastwise.estimators.design_effects import summarize_survey
from leastwise.estimators.ols import LinearFit
from leastwise.estimators.residuals import RowSummary
from leastwise.prediction.calibration import Calibrator
from leastwise.results.data import DataSummary
from leastwise.results.diagnostics import Check, Influence, Verdicts
from leastwise.results.estimator import Capability
from leastwise.results.plot_data import PlotData
from leastwise.results.provenance import record_provenance
from leastwise.results.results import SCHEMA_VERSION, Results
from leastwise.risk.evaluation import derive_risk_verdicts, evaluate_fit
from leastwise.risk.extreme_residuals import ExtremeResidualSummary
from leastwise.risk.forecast import TimeSeriesSummary
from leastwise.risk.model_comparison import compare_models
from leastwise.sample.attrition import read_row_labels, summarize_attrition
from leastwise.sample.model_matrix import ModelMatrix
from leastwise.search.other_losses import fit_other_losses
from leastwise.search.penalties import fit_penalties
from leastwise.search.suggest import SearchOutput, suggest_model
from leastwise.settings import Settings
from leastwise.solvers.benchmark import get_empty_benchmark, start_solver_benchmark

NO_SEARCH = SearchOutput(None)
NO_INFLUENCE = Influence(math.nan, math.nan, None, math.nan, 0, (), None)


@dataclass(frozen=True)
class Diagnosis:
    """A model's `context`, the search for a better one, its checks by name, and the verdicts that rest on them."""

    context: DiagnosticContext
    search: SearchOutput
    checks: dict[str, Check]
    verdicts: Verdicts


@dataclass(frozen=True)
class PipelineOutput:
    """The results of a run, with what its figures, its exports and its comparison with an earlier run need."""

    results: Results
    plot_data: PlotData
    fit: LinearFit
    inference: Inference | None
    model_matrix: ModelMatrix  # usable while the runner is open
    row_hashes: tuple[Hashes, ...]


def run_stages(table: Table, settings: Settings, runner: Runner) -> PipelineOutput:
    """Analyze `table` as `settings` ask, with the passes over its rows on `runner`."""
    sample = prepare_sample(table, settings, runner)
    Questions.from_sample(sample)  # A mistyped question stops the run before the fit.
    data = summarize_attrition(sample)
    estimated = estimate_study(sample)
    require_within_variation(estimated.fit.full_sample)
    diagnosis = run_diagnostics(estimated, data=data)
    nominal = list_nominal_columns(diagnosis.checks.get("codes"))
    search = suggest_model(estimated.model_matrix, estimated.fit, data, sample.table.columns, settings, nominal)
    if not (settings.improve and search.design):
        return build_results(replace(diagnosis, search=search))
    plan = sample.plan.replace_designs(search.design, *sample.specification.designs[1:])
    estimated = estimate_study(prepare_sample(sample.table, settings, runner, plan))
    return build_results(run_diagnostics(estimated, search, data))


def run_diagnostics(
    estimated: EstimatedModel, search: SearchOutput = NO_SEARCH, data: DataSummary | None = None
) -> Diagnosis:
    """Measure the risks and residuals of `estimated`, and run each check that its capabilities allow.

    An adopted model of `search` brings its penalty. `data` is the summary of the rows, if that is already known.
    """
    model_matrix, fit, sample = estimated.model_matrix, estimated.fit, estimated.model_matrix.sample
    data = data or summarize_attrition(sample)
    summaries: list[RowSummary[Any] | None] = [RowHashes.from_fit(model_matrix, fit)]
    if Capability.INFERENCE in fit.full_sample.capabilities:
        over_time = TimeSeriesSummary.from_model(model_matrix, fit.training, data)
        summaries = [ExtremeResidualSummary(fit.full_sample), over_time, *build_row_summaries(model_matrix, fit)]
    evaluation = evaluate_fit(model_matrix, fit, search.apply_penalty(sample.settings), *filter(None, summaries))
    context = DiagnosticContext(model_matrix, fit, evaluation, data, evidence=estimated.evidence)
    checks = run_checks(context)
    if complete := estimated.complete_case:
        return Diagnosis(
            context,
            search,
            *check_complete_rows(context, checks, DiagnosticContext(complete.model_matrix, complete.fit)),
        )
    verdicts = compute_verdicts(context, checks) if checks else derive_risk_verdicts(evaluation.risk)
    return Diagnosis(context, search, checks, verdicts)


def build_results(diagnosis: Diagnosis) -> PipelineOutput:
    """Compare the solvers, and assemble the results of `diagnosis`, with each section that applies."""
    context, search = diagnosis.context, diagnosis.search
    model_matrix, fit, evaluation, settings = context.model_matrix, context.fit, context.evaluation, context.settings
    has_inference, ridge = Capability.INFERENCE in context.model.capabilities, evaluation.ridge
    benchmark = start_solver_benchmark(
        model_matrix, fit.factors, fit.columns, ridge.ridge_lambda, settings, ridge_only=not has_inference
    )
    is_solved = Capability.LEAST_SQUARES in context.model.capabilities or not has_inference
    with benchmark if is_solved else nullcontext(get_empty_benchmark) as finish_benchmark:
        sections = (_build_inference_sections if has_inference else _build_ridge_sections)(diagnosis)
        provenance = record_provenance(context.table.inputs)
        solvers, traces = finish_benchmark()
    results = sections.complete_results(
        schema_version=SCHEMA_VERSION,
        provenance=provenance,
        settings=settings.to_record(),
        summary=build_summary(sections.effects, ridge, evaluation.risk.split.holdout_rows, solvers, diagnosis.verdicts),
        data=context.data,
        estimator=context.model.estimator,
        ols=evaluation.ols,
        ridge=ridge,
        race=solvers.race,
        solvers=solvers.runs,
        checks=diagnosis.checks,
        study_designs=context.model.study_designs,
        survey=summarize_survey(context.sample, context.model, evaluation.inference),
        **vars(context.evidence),
        target=context.target,
        search=search.search,
        suggestion=search.suggestion,
    )
    plot_data = replace(sections.plot_data, solvers=traces, suggested_effects=search.effects)
    return PipelineOutput(results, plot_data, fit, evaluation.inference, model_matrix, context.get_sums(RowHashes))


class _Sections(NamedTuple):
    """What depends on the model's capabilities. `complete_results` takes the fields that every model has."""

    complete_results: partial[Results]
    plot_data: PlotData
    effects: StatedEffects = StatedEffects()


def _build_ridge_sections(diagnosis: Diagnosis) -> _Sections:
    context = diagnosis.context
    tuning, fit = context.evaluation.ridge_tuning, context.fit
    path = tuning.standardize_slopes(context.model_matrix, fit.factors.full_sample, fit.columns)
    complete_results = partial(
        Results, risk=context.risk, model=context.evaluation.model, influence=NO_INFLUENCE, vif={}
    )
    return _Sections(complete_results, PlotData(path))


def _build_inference_sections(diagnosis: Diagnosis) -> _Sections:
    context, checks, errors_trusted = diagnosis.context, diagnosis.checks, diagnosis.verdicts.errors_trusted
    model_matrix, fit, inference, settings = context.model_matrix, context.fit, context.inference, context.settings
    specification, sums, is_searched = model_matrix.specification, context.evaluation.sums, diagnosis.search.search
    questions = Questions.from_sample(model_matrix.sample).drop_columns(context.evidence.answered_columns)
    predictors = find_predictors(context.design, context.data.columns, questions.options.at)
    contrasts = Contrasts(context.model, inference, predictors)
    categories = [name for name in specification.focus if contrasts.predictors[name].levels]
    means = {name: compute_adjusted_means(model_matrix, contrasts, name) for name in categories}
    comparison_designs = dict(zip(settings.versus, specification.designs[1:], strict=True))
    get_labels, extremes = partial(read_row_labels, model_matrix.sample), context.get_summary(ExtremeResidualSummary)
    over_time = next((summary for summary in sums.summaries if isinstance(summary, TimeSeriesSummary)), None)
    forecast, series = over_time.build_records(model_matrix, sums[over_time]) if over_time else (None, None)
    outliers = checks["shapiro"].finding == normality.Finding.HEAVY_TAILS or get_severity(checks["outliers"].status) > 0
    losses = fit_other_losses(model_matrix, context.target, outliers, contrasts, errors_trusted) if is_searched else {}
    coverage, calibration = measure_coverage(context), Calibrator(model_matrix, fit).calibrate_intervals(inference)
    is_least_squares, has_leverage = (
        item in context.model.capabilities for item in (Capability.LEAST_SQUARES, Capability.LEVERAGE)
    )
    importance = compute_importance(fit, context.evaluation.ols.r_squared, settings.seed) if is_least_squares else {}
    risk = replace(context.risk, interval_coverage=coverage.rate, coverage_by_fifth=coverage.fifths)
    complete_results = partial(
        Results,
        importance=importance,
        decomposition=questions.decompose_change(model_matrix, contrasts),
        scenarios=questions.estimate_scenarios(model_matrix.sample, contrasts, context.evaluation.model),
        risk=replace(risk, accuracy=measure_accuracy(context)),
        model=replace(context.evaluation.model, calibration=calibration),
        anova=compute_type_two_tests(context.model, inference),
        means={name: adjusted.means for name, adjusted in means.items()},
        pairs={name: adjusted.named_pairs for name, adjusted in means.items()},
        contrasts={expression: contrasts.evaluate_expression(expression) for expression in settings.contrast},
        models=compare_models(model_matrix, fit, inference, comparison_designs),
        absorbed=summarize_absorbed_effects(model_matrix, context.model),
        influence=describe_influence(context, get_labels) if has_leverage else NO_INFLUENCE,
        vif=measure_collinearity(context).gvif if is_least_squares else {},
        furthest=extremes.build_records(sums[extremes], get_labels),
        forecast=forecast,
        penalties=fit_penalties(model_matrix, fit.factors, fit.columns) if is_searched else {},
        loss_rivals=losses,
    )
    effects = select_stated_effects(
        model_matrix, contrasts, means, importance, questions.options.randomized, errors_trusted
    )
    effects = effects.drop_columns(context.evidence.answered_columns)
    return _Sections(complete_results, replace(gather_plot_data(context, contrasts), series=series), effects)
