"""The table of covariance estimators, and the one place that chooses among them."""

import math

from leastwise.covariance.classical import Classical
from leastwise.covariance.cluster import CR1, CR2
from leastwise.covariance.estimator import CovarianceEstimator, CovarianceSelection
from leastwise.covariance.hac import DriscollKraay, NeweyWest
from leastwise.covariance.heteroskedastic import HC1, HC3
from leastwise.covariance.survey import Linearization
from leastwise.errors import InputError
from leastwise.results.ols import SelectionReason
from leastwise.sample.sampling_design import SamplingDesign
from leastwise.settings import Settings
from leastwise.settings.inference import CLUSTER_ERRORS, LAG_ERRORS

# By `ols.robust.method`. The `errors` setting spells it with a hyphen. templates/sentences/covariance.html words it.
COVARIANCE_ESTIMATORS: frozendict[str, type[CovarianceEstimator]] = frozendict(
    hc3=HC3,
    hc1=HC1,
    classical=Classical,
    cr2=CR2,
    cr1=CR1,
    newey_west=NeweyWest,
    driscoll_kraay=DriscollKraay,
    survey=Linearization,
)
MIN_SERIES_BLOCKS = 3  # Two blocks leave one degree of freedom at most.
MIN_PANEL_BLOCKS = 4  # With fewer, shared shocks too often look small by chance.


def validate_errors_setting(settings: Settings) -> None:
    """Raise `InputError` unless `settings.errors` is unset or names an estimator."""
    names = [name.replace("_", "-") for name in COVARIANCE_ESTIMATORS]
    if settings.errors not in (None, *names):
        raise InputError(f"The setting 'errors' is {settings.errors!r}. It must be one of {', '.join(names)}.")


def select_covariance(
    settings: Settings, sampling_design: SamplingDesign, *, for_coefficients: bool = True
) -> CovarianceSelection:
    """Return the method that `settings` request or, failing that, the one that `sampling_design` calls for.

    `for_coefficients` is False for the scores of losses and checks. Held-out rows span too few of the coefficients'
    long blocks of time, so those scores take short blocks, or lags.
    """
    errors, clusters, period_count = settings.errors, sampling_design.clusters, sampling_design.period_count
    lags = math.floor(4 * (period_count / 100) ** (2 / 9))  # Newey and West's rule of thumb
    if settings.has_survey_errors:
        return CovarianceSelection("survey", "errors_setting" if errors else "sampling_weights")
    if settings.newey_west_lags is not None:
        return _select_lags(errors, sampling_design, "lags_setting", settings.newey_west_lags)
    if errors in LAG_ERRORS:
        return _select_lags(errors, sampling_design, "errors_setting", lags)
    if errors and errors not in CLUSTER_ERRORS:
        return CovarianceSelection(errors.replace("-", "_"), "errors_setting")
    if not (clusters or sampling_design.time):
        if errors:
            raise InputError(f"The errors {errors!r} need clusters. Name their column with --cluster.")
        return CovarianceSelection("hc3", "independent_rows")
    if not (clusters or for_coefficients):
        return _select_lags(None, sampling_design, "time_order", lags)

    reason: SelectionReason = "cluster_setting" if settings.cluster else "panel_units" if clusters else "time_order"
    block_count = None
    if sampling_design.time and not (settings.cluster or clusters[1:] or (clusters and errors == "cr1")):
        block_count = count_time_blocks(period_count) if for_coefficients else period_count // (lags + 1)
        block_count = min(period_count, max(block_count, MIN_PANEL_BLOCKS if clusters else MIN_SERIES_BLOCKS))
    return CovarianceSelection(errors or "cr2", "errors_setting" if errors else reason, time_blocks=block_count)


def count_time_blocks(period_count: int) -> int:
    """Return ⌊0.4 T^(2/3)⌋ + 1 for T = `period_count`: the degrees of freedom of Lazarus and others, plus 1."""
    return int(0.4 * period_count ** (2 / 3)) + 1


def _select_lags(errors: str | None, design: SamplingDesign, reason: SelectionReason, lags: int) -> CovarianceSelection:
    """Select Newey-West errors or, where rows share their times and `errors` names neither, Driscoll-Kraay errors."""
    if lags >= max(design.period_count, 2):
        raise InputError(f"There are only {design.period_count} periods. Set --newey-west-lags below that.")
    if errors == "newey-west" and design.has_tied_times and not design.clusters:
        raise InputError(
            f"Several rows share a value of {design.time!r}, and Newey-West errors follow one series at a time. "
            "Name the column of the series with --unit, or give --errors driscoll-kraay."
        )
    is_pooled = errors == "driscoll-kraay" or (design.has_tied_times and errors != "newey-west")
    return CovarianceSelection("driscoll_kraay" if is_pooled else "newey_west", reason, lags, errors == "hc1")
