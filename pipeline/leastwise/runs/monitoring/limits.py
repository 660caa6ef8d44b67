"""Control limits of per-period statistics, from the one-step forecast errors of their own history.

Every array has a row for each period and a column for each statistic. NaN is a missing value.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from leastwise.arrays import Floats, Mask

TAIL_PROBABILITY = 0.001  # on each side, shared among the columns and the new periods
MIN_PERIODS = 6  # With fewer forecast errors, the prior applies.
SCALE_PERIODS = 36  # the latest forecast errors, from which the scale is estimated
SMOOTHING = 0.5  # Its forecast variance is 4/3 of the optimum both for white noise and for a random walk.
JUMP_THRESHOLD = 2.5  # in robust SDs of the forecast error
CLIP_THRESHOLD = 3
NORMAL_QUARTILE = 1.15  # the upper quartile of |z|
SEASONAL_ADVANTAGE = 0.9  # The seasonal forecast is selected if its scale is under this fraction of the plain one's.


@dataclass(frozen=True)
class Prior:
    """The `center` and `scale` that apply without a history, and the least distance of a limit from its center."""

    center: Floats | float
    scale: Floats | float
    min_margin: Floats | float = 0
    relative_margin: float = 0  # of the forecast's distance from `center`; it is added in quadrature

    def compute_margin(self, tail_probability: float) -> Floats:
        """Return the distance from `center` that a normal value exceeds with `tail_probability`, or `min_margin`."""
        return np.asarray(np.maximum(-special.ndtri(tail_probability) * self.scale, self.min_margin))


@dataclass(frozen=True)
class Limits:
    """The expected value and the limits of each period: the earlier ones, followed by the new ones."""

    center: Floats
    low: Floats
    high: Floats
    has_history: Mask  # by column

    def measure_excess(self, values: Floats) -> Floats:
        """Return the distance of `values` from the center as a multiple of the limit's distance, or 0 for NaN."""
        distance = values - self.center
        return np.asarray(np.nan_to_num(distance / (np.where(distance > 0, self.high, self.low) - self.center)))


@dataclass(frozen=True)
class History:
    """The earlier values of some statistics, and the sample sizes of the earlier and the new periods."""

    values: Floats
    sizes: Floats  # one row for each earlier period, then for each new one

    @property
    def new_count(self) -> int:
        """The number of new periods."""
        return len(self.sizes) - len(self.values)

    @property
    def size_ratios(self) -> Floats:
        """The mean size of the earlier periods over the size of each period."""
        sizes = np.where(np.isfinite(self.values), self.sizes[: len(self.values)], np.nan)
        return np.asarray(_compute_mean(sizes) / np.maximum(1, self.sizes))

    @property
    def tail_probability(self) -> float:
        """The probability of exceeding one limit of one column in one new period."""
        return TAIL_PROBABILITY / max(1, self.values.shape[1] * self.new_count)


@dataclass(frozen=True)
class _Forecast:
    """Forecasts of the earlier periods and the new ones. `alternative` is the level before a jump, or `center`."""

    center: Floats
    alternative: Floats
    errors: Floats  # of the earlier periods, from the nearer of the two
    is_reset: Mask  # by column: the level rests on the last period alone

    @classmethod
    def from_values(cls, values: Floats, new_count: int) -> Self:
        """Smooth `values` exponentially. A jump resets the level, since every earlier period has been accepted."""
        threshold = JUMP_THRESHOLD * _estimate_robust_sd(np.diff(values, axis=0)[-SCALE_PERIODS:]) * (2 / 3) ** 0.5
        shape = len(values) + new_count, values.shape[1]
        centers, alternatives, errors = np.empty(shape), np.empty(shape), np.empty(values.shape)
        level = alternative = np.full(shape[1], np.nan)
        for index, value in enumerate(values):
            centers[index], alternatives[index] = level, alternative
            nearer = np.where(np.abs(value - alternative) < np.abs(value - level), alternative, level)
            errors[index] = error = value - nearer
            is_jump = np.abs(error) > threshold
            smoothed = np.where(is_jump | np.isnan(level), value, nearer + SMOOTHING * error)
            level = np.where(np.isnan(value), level, smoothed)
            alternative = np.where(np.isnan(value), alternative, np.where(is_jump, nearer, level))
        centers[len(values) :], alternatives[len(values) :] = level, alternative
        return cls(centers, alternatives, errors, level != alternative)

    @property
    def scale(self) -> Floats:
        """The winsorized root mean square of the latest errors."""
        errors = np.abs(self.errors[-SCALE_PERIODS:])
        return _compute_rms(np.minimum(errors, CLIP_THRESHOLD * _estimate_robust_sd(errors)))

    @property
    def df(self) -> Floats:
        """The number of errors behind `scale`."""
        return np.asarray(np.isfinite(self.errors[-SCALE_PERIODS:]).sum(axis=0), float)


def compute_series_limits(history: History, prior: Prior, seasons: Floats, *, recurrences: int = 2) -> Limits:
    """Return limits for periods in time order, around a forecast from the recent level and the season.

    `seasons[i, j]` is the weight of the earlier period j among those at the same point of the season as period i.
    An error that the history has reached `recurrences` times is within the limits.
    """
    values, count = history.values, len(history.values)
    plain = _Forecast.from_values(values, history.new_count)
    baseline = _average_seasons(seasons, values)
    seasonal = _Forecast.from_values(values - baseline[:count], history.new_count)
    is_seasonal = (seasonal.df >= MIN_PERIODS) & (seasonal.scale < SEASONAL_ADVANTAGE * plain.scale)
    is_seasonal &= np.isfinite(baseline[count:]).all(axis=0)
    center = np.where(is_seasonal, seasonal.center + baseline, plain.center)
    alternative = np.where(is_seasonal, seasonal.alternative + baseline, plain.alternative)
    errors = np.where(is_seasonal, seasonal.errors, plain.errors)
    forecast = _Forecast(center, alternative, errors, np.where(is_seasonal, seasonal.is_reset, plain.is_reset))

    # A plain forecast repeats the error of the last season, and a seasonal one reverses it.
    echo = center + np.nan_to_num(_average_seasons(seasons, errors)) * np.where(is_seasonal, -1, 1)
    horizon = np.maximum(0, np.arange(len(center)) - count)[:, None]
    is_reset = forecast.is_reset & (np.arange(len(center)) >= count)[:, None]
    # The error of a stationary series stops growing with the horizon.
    recent = np.where(is_seasonal, values - baseline[:count], values)[-SCALE_PERIODS:]
    max_growth = np.fmax(0, 4 / 3 * (_compute_rms(recent - _compute_mean(recent)) / forecast.scale) ** 2 - 1)
    growth = np.minimum(horizon * SMOOTHING**2, max_growth) + is_reset * SMOOTHING
    variance = np.maximum(1, history.size_ratios) * (1 + growth)
    margin = _compute_margin(forecast.scale, forecast.df, errors[-SCALE_PERIODS:], history, recurrences)
    margin = np.hypot(margin * np.sqrt(variance), prior.relative_margin * (center - prior.center))
    margin = np.maximum(margin, prior.min_margin)
    echo = np.where(np.abs(echo - center) > margin / 2, echo, center)
    candidates = np.array([center, alternative, echo])
    low, high = candidates.min(axis=0) - margin, candidates.max(axis=0) + margin
    return _apply_prior(Limits(center, low, high, forecast.df >= MIN_PERIODS), prior, history)


def compute_batch_limits(history: History, prior: Prior, accepted: Floats, fitted_rows: float) -> Limits:
    """Return limits for independent batches, around their mean, which is estimated from `fitted_rows` rows.

    They are extended around the `accepted` values, those of the baseline's own new rows, where these stand out.
    """
    center = _compute_mean(history.values)
    errors, counts = history.values - center, np.isfinite(history.values).sum(axis=0)
    margin = _compute_margin(_compute_rms(errors) * np.sqrt(counts / (counts - 1)), counts - 1.0, errors, history, 2)
    margin = margin * np.sqrt(history.size_ratios * (1 + history.sizes / fitted_rows))
    margin = np.maximum(margin, prior.min_margin)
    offset = np.nan_to_num(accepted - center) * (np.arange(len(margin)) >= len(errors))[:, None]
    offset *= np.abs(offset) > margin / 2
    low = center + np.where(offset < 0, offset - margin * 2**0.5, -margin)
    high = center + np.where(offset > 0, offset + margin * 2**0.5, margin)
    center = center + offset * (np.abs(offset) > margin)
    return _apply_prior(Limits(center, low, high, counts > MIN_PERIODS), prior, history)


def _compute_margin(scale: Floats, df: Floats, errors: Floats, history: History, recurrences: int) -> Floats:
    """Return the t limit of `scale`, or the largest magnitude that `errors` have reached `recurrences` times."""
    magnitudes = np.sort(np.vstack([np.zeros((recurrences, errors.shape[1])), np.nan_to_num(np.abs(errors))]), axis=0)
    return np.asarray(np.fmax(-special.stdtrit(df, history.tail_probability) * scale, magnitudes[-recurrences]))


def _apply_prior(limits: Limits, prior: Prior, history: History) -> Limits:
    """Replace the limits of the columns without a history: by `prior` in the new periods, and by NaN before them."""
    is_new = (np.arange(len(history.sizes)) >= len(history.values))[:, None]
    center = np.where(is_new, prior.center, np.nan)
    margin = prior.compute_margin(history.tail_probability)
    fields = {"center": center, "low": center - margin, "high": center + margin}
    merged = {name: np.where(limits.has_history, getattr(limits, name), values) for name, values in fields.items()}
    return replace(limits, **merged)


def _average_seasons(seasons: Floats, values: Floats) -> Floats:
    weights = seasons @ np.isfinite(values)
    return np.asarray(seasons @ np.nan_to_num(values) / np.where(weights >= 0.5, weights, np.nan))


def _compute_mean(values: Floats) -> Floats:
    return np.asarray(np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0))


def _compute_rms(values: Floats) -> Floats:
    return np.sqrt(_compute_mean(values**2))


def _estimate_robust_sd(values: Floats) -> Floats:
    """Return the SD of normal values with the same upper quartile of magnitude as each column of `values`."""
    magnitudes = np.sort(np.vstack([np.abs(values), np.full((1, values.shape[1]), np.nan)]), axis=0)
    indices = np.isfinite(magnitudes).sum(axis=0) * 3 // 4
    return np.asarray(magnitudes[indices, np.arange(values.shape[1])] / NORMAL_QUARTILE)
