"""Models the bias, scale and tails of out-of-sample errors, as normalized conformal prediction does.

Bias and log scale are additive, piecewise-linear functions, fitted by ridge and by ridge-penalized gamma regression.
Each is an average over penalties, weighted by cross-validated likelihood against "no bias" and "a constant scale".
The tail quantiles are those of the errors over their out-of-fold scale, shrunk toward Student's t.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from leastwise.arrays import Floats, Ints
from leastwise.covariance.inference import compute_critical_t
from leastwise.results.calibration import ErrorCurve, ErrorModel

PREDICTION, LOG_WEIGHT = "(prediction)", "(log weight)"
PREDICTION_KNOTS, OTHER_KNOTS = 7, 5
KNOT_TAIL = 0.01  # the fraction of rows beyond each outer knot
# Ridge penalties, in rows, on the curve of the prediction and on the other curves.
PENALTIES = ((1, 1), (1, 10), (3, 50), (10, 300), (1, 1e9), (10, 1e9))
BIAS_PENALTY_RATIO = 0.1
# Prior log odds in favor of no bias, of a constant scale, and of normal tails.
BIAS_LOG_ODDS, SCALE_LOG_ODDS, TAIL_LOG_ODDS = 4.0, 0.0, 0.0
ABSOLUTE_DISPERSION = math.pi / 2 - 1  # the variance of |u| over its squared mean, for normal u
RATIO_LIMITS = (0.05, 8.0)  # of |error| to its scale in the gamma regression, which limit any one row's influence
SCORING_STEPS = 8
SCALE_DF_COST = 0.5  # the fraction of the t quantile's degrees of freedom that a fitted scale curve takes
PRIOR_TAIL_ROWS = 2.5  # Student's t counts for as much as this many errors in each tail.
MIN_CURVE_ROWS = 20
NEGLIGIBLE_CHANGE = 0.005  # of the scale, under which a curve is not kept


@dataclass(frozen=True)
class ErrorSample:
    """Out-of-sample errors, with an entry for each row in every array."""

    errors: Floats  # in the response's units, divided by the factor by which estimation inflates their SD
    root_weights: Floats
    variables: Mapping[str, Floats]  # `PREDICTION` first
    folds: Ints  # Dependent rows share a fold.
    design_effect: float = 1.0  # rows for each independent squared error


class _Fit(NamedTuple):
    coefficients: Floats
    out_of_fold: Floats


@dataclass(frozen=True)
class _Smoother:
    """Ridge regression on a cosine basis over each variable's knots. Its rows are sorted by fold."""

    knots: list[Floats]
    basis: Floats  # a constant, and then each variable's columns
    folds: list[slice]
    grams: Floats  # of the rows outside each fold, and last of all rows
    penalties: Floats  # a diagonal for each of `PENALTIES`

    @classmethod
    def from_variables(cls, variables: list[Floats], folds: Ints) -> Self:
        knots = [_place_knots(x, OTHER_KNOTS if index else PREDICTION_KNOTS) for index, x in enumerate(variables)]
        columns = [
            np.interp(x, points, cosine)
            for x, points in zip(variables, knots, strict=True)
            for cosine in _build_cosine_basis(len(points)).T
        ]
        basis = np.column_stack([np.ones(len(folds)), *columns])
        starts = np.unique(folds, return_index=True)[1]
        slices = list(map(slice, starts, [*starts[1:], len(folds)], strict=True))
        grams = np.array([*(basis[rows].T @ basis[rows] for rows in slices), np.zeros(2 * basis.shape[1:])])
        frequencies = np.concatenate([[0], *(np.arange(1, len(points)) for points in knots)])
        is_other = np.arange(len(frequencies)) >= len(knots[0])
        penalties = np.array(PENALTIES)[:, is_other.astype(int)] * frequencies**2
        return cls(knots, basis, slices, grams.sum(axis=0) - grams, penalties)

    def fit_bias(self, errors: Floats) -> list[_Fit]:
        """Return the ridge regression of `errors` at each penalty."""
        return [self._cross_validate(errors, BIAS_PENALTY_RATIO * penalty) for penalty in self.penalties]

    def fit_log_scale(self, sizes: Floats) -> list[_Fit]:
        """Return the gamma regression of `sizes`, whose mean is 1, at each penalty.

        With a log link, Fisher scoring has constant weights. A fold's fit is one step from that on all rows.
        """
        fits = []
        for penalty in self.penalties:
            inverse, log_scale = np.linalg.inv(self.grams[-1] + np.diag(penalty)), np.zeros(len(sizes))
            for _ in range(SCORING_STEPS):
                working = log_scale + np.clip(sizes * np.exp(-log_scale), *RATIO_LIMITS) - 1
                log_scale = self.basis @ (inverse @ (working @ self.basis))
            fits.append(self._cross_validate(working, penalty))
        return fits

    def _cross_validate(self, response: Floats, penalty: Floats) -> _Fit:
        sums = np.array([*(response[rows] @ self.basis[rows] for rows in self.folds), np.zeros(len(penalty))])
        solutions = np.linalg.solve(self.grams + np.diag(penalty), (sums.sum(axis=0) - sums)[..., None])[..., 0]
        predictions = [self.basis[rows] @ solution for rows, solution in zip(self.folds, solutions, strict=False)]
        return _Fit(solutions[-1], np.concatenate(predictions))

    def tabulate_curves(self, coefficients: Floats) -> list[Floats]:
        """Return each variable's curve at its knots, for `coefficients`. The first curve includes the constant."""
        constant, *parts = np.split(coefficients, np.cumsum([1, *(len(points) - 1 for points in self.knots[:-1])]))
        first, *others = (_build_cosine_basis(len(part) + 1) @ part for part in parts)
        return [first + constant, *others]


def _place_knots(values: Floats, knot_count: int) -> Floats:
    """Return at most `knot_count` distinct quantiles of `values`. A rare dummy has its two values."""
    tolerance = 1e-7 * np.ptp(values) + 1e-12 * np.abs(values).max()  # Equal predictions can differ by rounding.
    knots = np.quantile(values, np.linspace(KNOT_TAIL, 1 - KNOT_TAIL, knot_count), method="nearest")
    if np.ptp(knots) <= tolerance:
        knots = np.array([values.min(), values.max()])
    return np.asarray(knots[np.diff(knots, prepend=-np.inf) > tolerance])


def _build_cosine_basis(knot_count: int) -> Floats:
    """Return a row for each knot, with a straight line and then cosines of rising frequency."""
    positions = np.linspace(0, 1, knot_count)[:, None]
    frequencies = np.arange(1, knot_count)
    return np.where(frequencies == 1, 1.2 * (1 - 2 * positions), np.cos(np.pi * positions * frequencies))


def _compute_fit_weights(gains: list[float], log_odds: float) -> Floats:
    """Return the posterior probability of each fit, whose log-likelihood exceeds that of zero by its entry in `gains`.

    Zero has the prior `log_odds` against all fits together, and the remaining probability.
    """
    return np.asarray(special.softmax([log_odds + math.log(len(gains)), *gains])[1:])


def _average_fits(fits: list[_Fit], weights: Floats) -> _Fit:
    return _Fit(*(weights @ np.array(part) for part in zip(*fits, strict=True)))


def fit_error_model(sample: ErrorSample, confidence: float, df: float, *, has_bias: bool = True) -> ErrorModel:
    """Return the model of the errors in `sample`, for intervals at `confidence`. They must not all be zero.

    `df` is the fit's residual degrees of freedom. Without `has_bias`, only the scale and the tails are modelled.
    """
    order = np.argsort(sample.folds, kind="stable")
    roots, unit = sample.root_weights[order], np.abs(sample.errors * sample.root_weights).mean()
    errors, effective_count = sample.errors[order] / unit, len(order) / sample.design_effect
    curves = {PREDICTION: ErrorCurve((0.0,), (0.0,), (math.log(unit),))}
    standardized, df = errors * roots, min(df, effective_count)
    if len(order) >= MIN_CURVE_ROWS and np.ptp(sample.folds):
        smoother = _Smoother.from_variables([x[order] for x in sample.variables.values()], sample.folds[order])
        precision = effective_count / ABSOLUTE_DISPERSION
        bias = _Fit(np.zeros(smoother.basis.shape[1]), np.zeros(len(order)))
        if has_bias:
            fits = smoother.fit_bias(errors)
            losses = [np.abs((errors - fit.out_of_fold) * roots).mean() for fit in fits]
            bias = _average_fits(
                fits, _compute_fit_weights([-precision * float(np.log(loss)) for loss in losses], BIAS_LOG_ODDS)
            )
        centered = (errors - bias.out_of_fold) * roots
        sizes = np.abs(centered) / (mean_size := np.abs(centered).mean())
        fits = smoother.fit_log_scale(sizes)
        losses = [np.mean(fit.out_of_fold + sizes * np.exp(-fit.out_of_fold)) for fit in fits]
        weights = _compute_fit_weights([precision * (1 - float(loss)) for loss in losses], SCALE_LOG_ODDS)
        scale, df = _average_fits(fits, weights), df * (1 - SCALE_DF_COST * float(weights.sum()))
        standardized = centered / mean_size * np.exp(-scale.out_of_fold)
        scale.coefficients[0] += math.log(unit * mean_size)
        tables = smoother.knots, *map(smoother.tabulate_curves, (bias.coefficients * unit, scale.coefficients))
        smallest_scale = unit * mean_size * np.exp(scale.out_of_fold.min())
        curves = {
            name: ErrorCurve(*(tuple(values.tolist()) for values in (knots, shifts, log_scales)))
            for name, knots, shifts, log_scales in zip(sample.variables, *tables, strict=True)
            if name == PREDICTION or np.abs([shifts / smallest_scale, log_scales]).max() > NEGLIGIBLE_CHANGE
        }
        curves[PREDICTION] = _extend_curve(curves[PREDICTION])
    sd = math.sqrt(np.mean(standardized**2))
    low, high = sd * _estimate_quantiles(standardized / sd, effective_count, confidence, df)
    return ErrorModel(curves, float(low), float(high), sd)


def _extend_curve(curve: ErrorCurve) -> ErrorCurve:
    """Return `curve` with a knot one range beyond each end, up to which a scale that rises outward keeps its slope."""
    knots, log_scale, middle = np.array(curve.knots), np.array(curve.log_scale), len(curve.knots) // 2
    if len(knots) < 3:
        return curve
    ends, width = [0, -1], knots[-1] - knots[0]
    growth = -np.expm1(log_scale[middle] - log_scale[ends]) * width / np.abs(knots[ends] - knots[middle])
    first, last = (log_scale[ends] + np.log1p(np.maximum(growth, 0))).tolist()
    outer = (knots[ends] + [-width, width]).tolist()
    bias = (curve.bias[0], *curve.bias, curve.bias[-1])
    return ErrorCurve((outer[0], *curve.knots, outer[1]), bias, (first, *curve.log_scale, last))


def _estimate_quantiles(errors: Floats, effective_count: float, confidence: float, df: float) -> Floats:
    """Return the two tail quantiles of `errors`, whose mean square is 1, shrunk toward those of t with `df`.

    The sample's weight grows with the rows in a tail, and with the Jarque-Bera evidence against normal errors.
    """
    tail = (1 - confidence) / 2
    empirical = np.quantile(errors, [tail, 1 - tail], method="weibull")  # the ranks of conformal prediction
    evidence = effective_count * (np.mean(errors**3) ** 2 / 12 + (np.mean(errors**4) - 3) ** 2 / 48)
    weight = special.expit(evidence - TAIL_LOG_ODDS) / (1 + PRIOR_TAIL_ROWS / (tail * effective_count))
    return np.asarray(weight * empirical + (1 - weight) * compute_critical_t(df, confidence) * np.array([-1, 1]))


def evaluate_error_model(model: ErrorModel, variables: Mapping[str, Floats]) -> tuple[Floats, Floats]:
    """Return the bias and the scale of the error of each row of `variables`."""
    bias, log_scale = np.zeros((2, len(variables[PREDICTION])))
    for name, curve in model.curves.items():
        bias += np.interp(variables[name], curve.knots, curve.bias)
        log_scale += np.interp(variables[name], curve.knots, curve.log_scale)
    return bias, np.exp(log_scale)
