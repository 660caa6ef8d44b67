"""A job's default decomposition: its new periods, against as many before them."""

import numpy as np

from leastwise.design.evaluation import MS_PER_DAY
from leastwise.design.expressions import quote_column
from leastwise.effects.contrasts import Contrasts
from leastwise.effects.decomposition import decompose_change
from leastwise.results.drivers import Decomposition
from leastwise.results.estimator import Capability
from leastwise.results.results import Results
from leastwise.sample.derived import parse_condition
from leastwise.sample.sample import EstimationSample
from leastwise.stages import PipelineOutput


def select_recent_periods(sample: EstimationSample, baseline: Results) -> tuple[str, ...]:
    """Return conditions for the times of `sample` after those of `baseline`, preceded by one for as many before them.

    There are none without a time, or unless the sample has both earlier and later times.
    """
    time, totals = sample.sampling_design.time, sample.statistics.times
    summary = baseline.data.columns.get(time or "")
    if not (time and totals and summary and summary.distribution):
        return ()
    times = totals.consolidate()[0]
    earlier_count = int(np.searchsorted(times, summary.distribution.maximum, side="right"))
    if not 0 < earlier_count < len(times):
        return ()
    bounds = times[[max(0, 2 * earlier_count - len(times)), earlier_count]]
    start, boundary = (np.format_float_positional(value, trim="-") for value in bounds)
    if sample.table.columns[time].kind == "date":
        moments = np.rint(bounds * MS_PER_DAY).astype("M8[ms]").astype("M8[s]" if (times % 1).any() else "M8[D]")
        start, boundary = (f'"{moment}"' for moment in moments)
    column = quote_column(time)
    return f"{start} <= {column} < {boundary}", f"{column} >= {boundary}"


def decompose_periods(output: PipelineOutput, conditions: tuple[str, ...]) -> Decomposition | None:
    """Return the decomposition that `output` has, or else the one between `conditions`, if there are any."""
    results = output.results
    is_supported = Capability.LEAST_SQUARES in results.capabilities and not results.design_evidence.answered_columns
    if results.decomposition or not (conditions and output.inference and is_supported):
        return results.decomposition
    start, end = (parse_condition(output.model_matrix.sample.table, text, "period") for text in conditions)
    return decompose_change(output.model_matrix, Contrasts(output.fit.full_sample, output.inference, {}), start, end)
