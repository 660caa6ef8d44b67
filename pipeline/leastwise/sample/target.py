"""Recognises two-valued, count and few-valued targets."""

import math

import numpy as np

from leastwise.design.matrix import evaluate_variable
from leastwise.results.model import Variable
from leastwise.results.target import Target
from leastwise.sample.sample import EstimationSample

MAX_FEW_VALUES = 7
ROWS_PER_VALUE = 4  # With fewer, the values are few only because the rows are.
MAX_MEDIAN_COUNT = 30  # Beyond this, integer steps are too fine to matter.
COUNT_SDS = 2.5  # Beyond this many SDs, the floor at zero is too far away to matter.


def classify_target(sample: EstimationSample, response: Variable) -> Target:
    """Return the kind of `response`, from its values in the subsample of `sample` and its extremes over all rows."""
    moments = sample.statistics.values.get(response.key) or sample.statistics.moments[response.columns[0]]
    observed = evaluate_variable(response, sample.subsample)
    values, counts = np.unique(np.append(observed, [moments.low, moments.high]), return_counts=True)
    # Only a variable with two values reaches the Bhatia-Davis bound on its variance.
    bound = math.sqrt(abs(moments.mean - moments.low)) * math.sqrt(abs(moments.high - moments.mean))
    if len(values) == 2:
        is_binary = math.isclose(moments.sd, bound, rel_tol=1e-9) and sample.row_count > 2
        return Target("binary", tuple(values.tolist())) if is_binary else Target("continuous")
    has_few_values = len(values) <= min(MAX_FEW_VALUES, len(observed) / ROWS_PER_VALUE)
    is_integer = moments.low >= 0 and bool((values == np.round(values)).all())
    is_small = np.median(observed) <= MAX_MEDIAN_COUNT and moments.mean <= COUNT_SDS * moments.sd
    # A few counts start at zero and thin out at the top, where a rating scale need not.
    thins_out = moments.low == 0 and counts[-1] == counts.min()
    if is_integer and is_small and (thins_out if has_few_values else len(values) < 0.8 * len(observed)):
        return Target("count")
    return Target("few_values", tuple(values.tolist())) if has_few_values else Target("continuous")
