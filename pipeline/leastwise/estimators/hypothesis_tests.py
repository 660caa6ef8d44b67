"""Tests of a linear model's coefficients, singly and jointly."""

import math

from scipy import special

from leastwise.arrays import Floats
from leastwise.covariance.inference import Inference, TTestResults
from leastwise.estimators.linear_model import LinearModel
from leastwise.results.ols import JointTest


def compute_coefficient_tests(model: LinearModel, inference: Inference, estimates: Floats) -> TTestResults:
    """Test each of the `estimates` of `model` by `inference`. One whose error is inestimable has NaN."""
    axes, units = model.coefficient_axes, model.scaling.units
    return inference.test_contrasts(axes, model.confidence, estimates=estimates, scale=units)


def compute_f_test(model: LinearModel, inference: Inference, axes: Floats) -> JointTest:
    """Test that the fit is zero along the orthonormal columns `axes`, classically and by `inference`."""
    estimates, count = model.coefficients @ axes, axes.shape[1]
    statistic = float(estimates @ estimates / count / model.sigma**2) if model.solution.rss and count else math.nan
    robust_test = inference.test_joint_hypothesis(axes.T, is_orthonormal=True) if count else (math.nan, math.nan)
    return JointTest(count, statistic, float(special.fdtrc(count, model.df, statistic)), *robust_test)
