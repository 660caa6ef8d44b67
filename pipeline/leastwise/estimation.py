"""The first two stages, which a run, a remedy's trial and a job draft share: prepare a sample, and estimate a model."""

from dataclasses import dataclass, field, replace

from leastwise.covariance.pooled import PooledInference
from leastwise.covariance.selection import validate_errors_setting
from leastwise.data.table import Table
from leastwise.engine.runner import Runner
from leastwise.errors import InputError
from leastwise.estimators.adoption import find_adoption
from leastwise.estimators.base_levels import apply_declared_bases
from leastwise.estimators.event_study import estimate_treatment_effect
from leastwise.estimators.first_stage import summarize_instruments
from leastwise.estimators.fit_summary import summarize_coefficients
from leastwise.estimators.ols import LinearFit, OrdinaryLeastSquares
from leastwise.estimators.pooling import pool_imputations
from leastwise.estimators.ridge import RidgeEstimator
from leastwise.estimators.robust_scores import estimate_inference
from leastwise.estimators.two_stage import TwoStageFit, TwoStageLeastSquares
from leastwise.results.design_evidence import DesignEvidence
from leastwise.results.imputation import Imputation
from leastwise.results.model import Design
from leastwise.sample.derived import add_model_columns, add_named_columns, extend_table
from leastwise.sample.imputation import Imputer
from leastwise.sample.model_matrix import ModelMatrix
from leastwise.sample.plan import SamplePlan, make_plan
from leastwise.sample.prepare import select_sample
from leastwise.sample.sample import EstimationSample
from leastwise.settings import Settings


@dataclass(frozen=True)
class EstimatedModel:
    """A design's matrix on a sample, and its fit, with any `evidence` of the study's design."""

    model_matrix: ModelMatrix
    fit: LinearFit
    evidence: DesignEvidence = field(default_factory=DesignEvidence)
    complete_case: EstimatedModel | None = None  # of an imputed sample: the fit that a run without imputation gives


def plan_sample(
    table: Table, settings: Settings, runner: Runner, plan: SamplePlan | None = None
) -> tuple[Table, SamplePlan]:
    """Return `table` with its derived columns, and `plan` or, if that is None, the one that `settings` ask for."""
    validate_errors_setting(settings)
    if plan is None:
        table = add_named_columns(table, settings)
        plan = make_plan(table, settings, runner)
    design = plan.sampling_design
    table = extend_table(table, design.derived) if design.derived else table
    return add_model_columns(table, settings, plan.specification.designs, design.time, design.unit), plan


def prepare_sample(
    table: Table, settings: Settings, runner: Runner, plan: SamplePlan | None = None
) -> EstimationSample:
    """Select, order and split the rows of `table` that every design can use. `plan` is as for `plan_sample`.

    If `settings` ask for missing values to be imputed, the rows are those of the first imputation.
    """
    table, plan = plan_sample(table, settings, runner, plan)
    imputer = Imputer.from_table(table, plan, settings, runner) if settings.impute else None
    return replace(select_sample(imputer.draw_table(0) if imputer else table, plan, settings, runner), imputer=imputer)


def estimate_model(
    sample: EstimationSample, design: Design | None = None, estimator: OrdinaryLeastSquares | None = None
) -> EstimatedModel:
    """Fit `design`, by default the headline one, on `sample`.

    A design with instruments takes two-stage least squares. Otherwise the default `estimator` is least squares or,
    where there are no more rows than columns, ridge. The fits of an imputed `sample` are pooled.
    """
    design = design or sample.specification.designs[0]
    model_matrix = ModelMatrix.from_sample(sample, design.include_instruments())
    if design.instruments:
        structural = model_matrix.select_leading_terms(design)
        return EstimatedModel(structural, TwoStageLeastSquares(model_matrix).fit_model(structural))
    default = RidgeEstimator(sample.settings.ridge_lambda) if model_matrix.is_wide else OrdinaryLeastSquares()
    fit = (estimator or default).fit_model(model_matrix)
    if recoded := apply_declared_bases(model_matrix, fit):
        designs = (recoded if other is model_matrix.design else other for other in sample.specification.designs)
        return estimate_model(replace(sample, plan=sample.plan.replace_designs(*designs)), recoded, estimator)
    return EstimatedModel(*pool_imputations(model_matrix)) if sample.imputer else EstimatedModel(model_matrix, fit)


def estimate_study(sample: EstimationSample) -> EstimatedModel:
    """Fit the headline model of `sample`, and estimate what the study's design adds to it."""
    adoption = find_adoption(sample)
    effect = estimate_treatment_effect(sample, adoption) if adoption else None
    if effect and effect.is_staggered:
        if sample.imputer:
            raise InputError(
                f"Units adopt {effect.term!r} at different times, which --impute does not allow for. Drop it."
            )
        specification = replace(sample.specification, focus=sample.specification.focus or effect.columns)
        sample = replace(sample, plan=replace(sample.plan, specification=specification), is_staggered=True)
    estimated = estimate_model(sample)
    model_matrix, fit = estimated.model_matrix, estimated.fit
    complete_case = _estimate_complete_case(sample.imputer, sample) if sample.imputer else None
    evidence = DesignEvidence(
        instruments=summarize_instruments(model_matrix, fit) if isinstance(fit, TwoStageFit) else None,
        treatment_effect=None if sample.imputer else effect,
        imputation=_summarize_imputation(estimated, complete_case) if sample.imputer else None,
    )
    return replace(estimated, evidence=evidence, complete_case=complete_case)


def _estimate_complete_case(imputer: Imputer, sample: EstimationSample) -> EstimatedModel | None:
    """Fit the complete rows of `imputer` with the settings of `sample`, or return None if they are too few."""
    settings = sample.settings.model_copy(update={"impute": None})
    try:
        original = select_sample(imputer.cache.table, imputer.plan, settings, sample.runner)
        return estimate_model(original, estimator=OrdinaryLeastSquares())
    except InputError:
        return None


def _summarize_imputation(pooled: EstimatedModel, complete_case: EstimatedModel | None) -> Imputation:
    """Return the record of the `pooled` fit, beside that of the `complete_case`."""
    model_matrix, model, inference = pooled.model_matrix, pooled.fit.full_sample, pooled.fit.inference
    imputer, kept, coefficients = model_matrix.sample.imputer, model.solution.kept_columns, {}
    assert imputer and isinstance(inference, PooledInference)
    if complete_case:
        complete_inference = estimate_inference(complete_case.model_matrix, complete_case.fit.full_sample)
        coefficients = summarize_coefficients(complete_case.model_matrix, complete_case.fit, complete_inference)
    fractions = inference.compute_missing_information(model.coefficient_axes[kept]).tolist()
    return Imputation(
        count=len(inference.parts),
        complete_rows=model_matrix.row_count,
        imputed_cells=imputer.missing_counts,
        auxiliary_columns=imputer.auxiliary_columns,
        missing_information={model.names[column]: fraction for column, fraction in zip(kept, fractions, strict=True)},
        complete_case=coefficients,
    )
