"""The effect of an adopted treatment: its mean, its course over event time, and a test of parallel trends before it."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.covariance.clusterings import ColumnClusters
from leastwise.covariance.inference import TTestResults, compute_t_tests
from leastwise.data.rows import Rows
from leastwise.engine.summaries import Totals
from leastwise.errors import InputError
from leastwise.estimators.adoption import Adoption, EventIndex
from leastwise.estimators.counterfactual import estimate_mean_effects
from leastwise.estimators.ols import OrdinaryLeastSquares
from leastwise.estimators.panel_axes import PanelAxis
from leastwise.estimators.robust_scores import estimate_inference
from leastwise.results.model import Term, Variable
from leastwise.results.treatment import EventEffect, OmittedLevels, TreatmentEffect, TreatmentEstimate
from leastwise.sample.model_matrix import Batch, ModelMatrix
from leastwise.sample.sample import EstimationSample
from leastwise.sample.sampling_design import SamplingDesign
from leastwise.sample.split import Splitter
from leastwise.sample.usable import POSITION, get_group_key
from leastwise.settings.study import WeightType

LEADS = tuple(f"\0lead {count}" for count in range(1, 6))  # as many as Borusyak, Jaravel and Spiess test by default
MAX_LISTED_LEVELS = 5


def estimate_treatment_effect(sample: EstimationSample, adoption: Adoption) -> TreatmentEffect | None:
    """Return the effect of `adoption` on `sample`, or None if no treated row has untreated ones to compare with.

    The errors are clustered by unit, or by the first cluster column of `sample` if the unit is none of them.
    """
    unit, columns = adoption.units.column, sample.sampling_design.clusters
    cluster = unit if unit in columns or not columns else columns[0]
    clusters = adoption.event_index.units if cluster == unit else ColumnClusters(cluster, sample.count_levels(cluster))
    if not (means := estimate_mean_effects(sample, adoption, clusters)):
        return None
    model, width = means.counterfactual.model, means.counterfactual.bin_width
    unit_size, period_count = model.scaling.unit, adoption.event_index.periods.count
    tests = compute_t_tests(means.estimates * unit_size, means.std_errors * unit_size, means.df, model.confidence)
    *by_bin, overall = _build_estimates(tests, means.row_counts)
    starts = adoption.event_index.starts
    untreated_rows, imputed_rows = means.sums.units.consolidate()[1]
    last = int(period_count - 1 - starts[imputed_rows > 0].min())
    effects = [
        EventEffect(**vars(estimate), first=index * width, last=min(last, (index + 1) * width - 1))
        for index, estimate in enumerate(by_bin)
        if estimate.rows
    ]
    placebos, p_value, tested_count = _test_pretrends(sample, adoption, cluster, int(untreated_rows.sum()))
    period_rows, (treated_rows,) = means.sums.treated_periods.consolidate()
    return TreatmentEffect(
        **vars(overall),
        term=adoption.term.names[0],
        treated_value=adoption.treated_value,
        columns=sample.specification.designs[0].get_term_columns(adoption.term),
        unit=unit,
        period=adoption.periods.column,
        cluster=cluster,
        is_staggered=adoption.is_staggered,
        starts=len(np.unique(starts[np.isfinite(starts) & (untreated_rows > 0)])),
        treated_units=int(np.count_nonzero(imputed_rows)),
        never_treated_units=int(np.isinf(starts).sum()),
        always_treated_units=_list_levels(adoption.units, untreated_rows == 0),
        periods_without_controls=_list_levels(adoption.periods, (period_rows > 0) & (treated_rows == period_rows)),
        rows_left_out=int(treated_rows.sum()) - overall.rows,
        by_event_time={str(effect.first): effect for effect in (*placebos, *effects)},
        pretrend_p_value=p_value,
        pretrend_periods=tested_count,
    )


def _build_estimates(tests: TTestResults, row_counts: Floats) -> list[TreatmentEstimate]:
    df = np.where(np.isfinite(tests.std_errors), tests.df, np.nan)
    table = np.column_stack([tests.estimates, tests.std_errors, df, tests.p_values, tests.low, tests.high]).tolist()
    return [TreatmentEstimate(*row, rows=int(count)) for row, count in zip(table, row_counts, strict=True)]  # type: ignore[misc]


def _list_levels(axis: PanelAxis, mask: Mask) -> OmittedLevels:
    """Count the levels of `axis` in `mask`. Units are listed by label, and periods in time order."""
    labels = axis.labels.filter(mask)
    labels = labels.sort() if isinstance(axis.clustering, ColumnClusters) else labels
    return OmittedLevels(len(labels), tuple(labels[:MAX_LISTED_LEVELS].to_pylist()))


def _test_pretrends(
    sample: EstimationSample, adoption: Adoption, cluster: str, row_count: int
) -> tuple[list[EventEffect], float, int]:
    """Return the placebo effects, the p-value of their joint test, and the number of periods in that test.

    The `row_count` untreated rows are fitted with a dummy for each of the last periods before a start, with CR2 errors
    by `cluster`. Treated rows play no part, so effects that differ cannot pass for a trend.
    """
    design = sample.specification.designs[0]
    terms = (
        *(term for term in design.terms if term != adoption.term),
        *(Term((name,), names=(name,)) for name in LEADS),
    )
    variables = design.variables | {name: Variable(name, "number", (name,)) for name in LEADS}
    model_matrix = ModelMatrix.from_sample(
        _select_untreated(sample, adoption, cluster, row_count), replace(design, terms=terms, variables=variables)
    )
    try:
        model = OrdinaryLeastSquares().fit_model(model_matrix).full_sample
    except InputError:  # No lead can be estimated.
        return [], math.nan, 0
    first = len(model.names) - len(LEADS)
    columns = model.solution.kept_columns[model.solution.kept_columns >= first]
    if not len(columns) or model.solution.is_exact:
        return [], math.nan, 0
    inference, axes = estimate_inference(model_matrix, model), model.coefficient_axes[columns]
    tests = inference.test_contrasts(axes, model.confidence, scale=model.scaling.units[columns])
    row_counts = model_matrix.reduce(_count_leads, "Counting rows")[columns - first]
    estimates = zip((first - 1 - columns).tolist(), _build_estimates(tests, row_counts), strict=True)
    placebos = [EventEffect(**vars(estimate), first=time, last=time) for time, estimate in estimates][::-1]
    # Few treated clusters cannot support a test of many leads, so the earliest are dropped until they can.
    p_values = ((inference.test_joint_hypothesis(axes[:count])[1], count) for count in range(len(axes), 0, -1))
    return placebos, *next(((p, count) for p, count in p_values if math.isfinite(p)), (math.nan, 0))


def _count_leads(batch: Batch) -> Floats:
    return np.array([batch.rows.numbers[name].sum() for name in LEADS])


def _select_untreated(sample: EstimationSample, adoption: Adoption, cluster: str, row_count: int) -> EstimationSample:
    """Return the `row_count` untreated rows of `sample` with their leads, clustered by `cluster` and with no split."""
    unit, design = adoption.units.column, sample.sampling_design
    untreated = sample.map_rows(partial(_add_leads, adoption.event_index, unit))
    groups = {unit: Totals.count_keys(np.arange(adoption.event_index.units.count))} | sample.statistics.groups
    weight_type: WeightType = "frequency" if design.frequency_column else "precision"
    return replace(
        untreated,
        settings=sample.settings.model_copy(update={"errors": "cr2", "newey_west_lags": None}),
        plan=replace(sample.plan, sampling_design=SamplingDesign(design.weights, (cluster,), weight_type=weight_type)),
        statistics=replace(sample.statistics, counts=(row_count,), groups=groups),
        splitter=Splitter("time", 1, POSITION, cutoffs=np.array([np.inf])),
    )


def _add_leads(event_index: EventIndex, unit: str, rows: Rows) -> Rows:
    times = event_index.get_event_times(rows)
    leads = {name: 1.0 * (times == -count) for count, name in enumerate(LEADS, 1)}
    return replace(
        rows, numbers={get_group_key(unit): 1.0 * event_index.units.get_codes(rows), **rows.numbers, **leads}
    )[times < 0]
