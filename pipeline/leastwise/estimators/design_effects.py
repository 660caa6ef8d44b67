"""Summarizes a survey's design, and its effect on the variance of each coefficient."""

from leastwise.covariance.inference import Inference, compute_variances
from leastwise.covariance.pooled import PooledInference
from leastwise.covariance.survey import SurveyInference
from leastwise.estimators.linear_model import LinearModel
from leastwise.results.survey import Survey
from leastwise.sample.sample import EstimationSample


def summarize_survey(sample: EstimationSample, model: LinearModel, inference: Inference | None) -> Survey | None:
    """Return the `Survey` record of `model` on `sample`, or None unless its `inference` is design-based."""
    design, kept, row_count = sample.sampling_design, model.solution.kept_columns, sample.statistics.rows_used
    axes = model.coefficient_axes[kept]
    if isinstance(inference, PooledInference):  # The design's cost is that in the first imputation.
        axes, inference = axes @ inference.maps[0], inference.parts[0]
    if not isinstance(inference, SurveyInference):
        return None
    simple_random = compute_variances(axes, inference.simple_random) * sample.mean_weight
    effects = inference.estimate_errors(axes)[0] ** 2 / simple_random
    return Survey(
        strata_column=design.strata,
        strata=len(design.stratum_sizes),
        psus=inference.record.clusters or row_count,
        design_psus=sum(design.stratum_sizes),
        single_psu_strata=design.stratum_sizes.count(1),
        first_single_psu_strata=design.single_psu_strata,
        population=sample.mean_weight * row_count,
        design_effects={model.names[column]: effect for column, effect in zip(kept, effects.tolist(), strict=True)},
    )
