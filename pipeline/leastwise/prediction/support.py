"""The range of values that a response can take, which bounds its calibrated prediction intervals."""

import math

import numpy as np
from scipy import special

from leastwise.arrays import Floats
from leastwise.design.transform import Transform
from leastwise.sample.model_matrix import ModelMatrix
from leastwise.sample.target import classify_target

PERCENT = 100.0
MIN_EXPECTED_ROWS = 3.0  # beyond a limit. If it were no limit, all would stay within it with a probability of 5%.


def find_support(model_matrix: ModelMatrix, fitted: Floats, sd: float) -> tuple[float, float]:
    """Return the limits of the narrowest conventional scale that holds every row's target, in the response's units.

    The scales are the range of a few values, 0 to 1, 0 to 100, and either sign. Many quantities stay under a limit by
    chance. So 1 must be within 2 `sd` of a row, and 100 be reached, or be passed by `fitted` ± `sd`.
    """
    sample, response = model_matrix.sample, model_matrix.design.response
    transform = Transform.from_response(response)
    moments = sample.statistics.values.get(response.key) or sample.statistics.moments[response.columns[0]]
    if classify_target(sample, response).values:
        return moments.low, moments.high
    zero, one, percent = transform.apply_values(np.array([0, 1, PERCENT])).tolist()
    if moments.low < zero:
        return -math.inf, zero if moments.high <= zero else math.inf
    if moments.high <= one <= moments.high + 2 * sd:
        return zero, one
    is_reached = moments.high == percent or special.ndtr((fitted - percent) / sd).sum() >= MIN_EXPECTED_ROWS
    return zero, percent if moments.high <= percent and is_reached else math.inf
