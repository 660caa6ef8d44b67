"""Monitors one run: builds its periods, and collects the signal of each gate that rests on them."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from leastwise.arrays import Ints
from leastwise.results.changes import RowTurnover
from leastwise.results.monitoring import Evidence, Monitoring, Period, Signal, Total
from leastwise.results.results import Results
from leastwise.runs.monitoring.drift.row_hashes import RowDiff
from leastwise.runs.monitoring.grid import MAX_EARLIER_PERIODS
from leastwise.runs.monitoring.groups import GroupComparison
from leastwise.runs.monitoring.limits import MIN_PERIODS, SCALE_PERIODS
from leastwise.runs.monitoring.observations import NewRows, Observations
from leastwise.runs.monitoring.period_sums import ErrorSums, RowSet
from leastwise.runs.monitoring.row_rules import compute_poisson_limit
from leastwise.runs.monitoring.signals import PeriodComparison

MIN_SPREAD_ROWS = 4
OUTLIER_MULTIPLE = 2  # of the largest earlier error
MIN_STORED_LENGTH = 0.6  # of the new period; shorter stored periods are not comparable with it
ACCEPTED_FRACTION = 0.4  # of a limit; a level beyond it might pass the limit next time
MAX_EVIDENCE = 20  # for each gate
# A change in a predictor also changes the prediction errors, which these gates measure.
ERROR_GATES = ("max_total_difference", "max_spread_increase", "max_shifted_groups", "max_new_rows_rmse_increase")


def monitor_run(
    observations: Observations, results: Results, baseline: Results | None, diff: RowDiff | None
) -> Monitoring:
    """Judge the `observations` of the run with `results` against `baseline`, from which its rows differ by `diff`."""
    grid, new_rows, stored = observations.grid, observations.new, _get_stored(results, baseline)
    earlier_indices = np.flatnonzero(observations.earlier.row_counts)
    earlier = _build_periods(observations, observations.earlier, earlier_indices, is_new=False)
    new_indices = np.flatnonzero(new_rows.sums.row_counts[:-1]) if new_rows else np.arange(0)
    new = _build_periods(observations, new_rows.sums, new_indices, is_new=True) if new_rows else []
    carried = _select_stored(stored, grid.length) if grid and stored else []
    is_carried = _count_scored(carried) > _count_scored(earlier)
    comparison = PeriodComparison(observations, baseline or results, carried if is_carried else earlier, new)
    monitoring = replace(stored, signals={}) if stored and not new else _build_record(comparison)
    if not (baseline and diff):
        return monitoring

    signals = {
        "max_missing_share": _measure_missing(comparison, results, diff.turnover),
        "max_missing_periods": comparison.measure_gaps() or _measure_truncation(comparison, results),
    }
    if new_rows:
        signals["max_spread_increase"] = comparison.measure_spread(new_rows)
        signals["max_impossible_rows"] = _count_impossible(comparison, new_rows)
        signals["max_repeated_rows"] = _count_repeats(comparison, new_rows)
    if new:
        groups = list(GroupComparison.list_columns(comparison, None if is_carried else earlier_indices, new_indices))
        signals |= _judge_periods(comparison, groups, results)
        monitoring = replace(monitoring, accepted=_list_accepted(groups, stored))
    measured = {name: signal for name, signal in signals.items() if signal}
    return replace(monitoring, signals=_attribute_errors(measured, observations.summarizer.predictors))


def _attribute_errors(signals: dict[str, Signal], predictors: Collection[str]) -> dict[str, Signal]:
    """Return `signals`, with the first of `predictors` that is out of its limits as the likely cause of ERROR_GATES."""
    evidence = [*signal.evidence for name, signal in signals.items() if name not in ERROR_GATES]
    columns = (item.column for item in evidence if item.cause in ("out_of_range", "zeros", "shifted_mean"))
    if not (column := next((column for column in columns if column in predictors), None)):
        return signals
    cause = Evidence("changed_predictor", labels=(column,))
    return signals | {
        name: replace(signal, evidence=(*signal.evidence, cause))
        for name, signal in signals.items()
        if name in ERROR_GATES and not signal.is_ordinary
    }


def _get_stored(results: Results, baseline: Results | None) -> Monitoring | None:
    """Return the monitoring of `baseline`, if it has the response and the time of `results`."""
    keys = {(run.model.design.response.key, run.model.time) for run in (results, baseline) if run}
    return baseline.monitoring if baseline and len(keys) == 1 else None


def _judge_periods(
    comparison: PeriodComparison, groups: list[GroupComparison], results: Results
) -> dict[str, Signal | None]:
    """Return the signals that need a new period, by gate."""
    shares = [*group.shifted_shares[:1] for group in groups]
    total = comparison.measure_total()
    return {
        "max_total_difference": total,
        "max_shifted_columns": _count_evidence([*comparison.measure_shifts(), *shares]),
        "max_vanished_groups": _count_evidence([*group.vanished_levels for group in groups]),
        "max_shifted_groups": _count_evidence([*group.find_shifted_levels() for group in groups]),
        "max_new_rows_rmse_increase": _measure_rmse(comparison, total),
        "max_rmse_increase": _measure_holdout_variation(comparison, results),
    }


def _list_accepted(groups: list[GroupComparison], stored: Monitoring | None) -> tuple[Evidence, ...]:
    """Return the levels that stood out in `stored` or do in `groups`, each with its latest evidence."""
    evidence = list(stored.accepted if stored else ())
    for group in groups:
        evidence += group.vanished_levels
        if not group.periods.observations.grid:  # Batches have no order, so their history shows no lasting change.
            evidence += group.shifted_shares + group.find_shifted_levels(ACCEPTED_FRACTION)
    return tuple({(item.cause, item.column, item.level): item for item in evidence}.values())


def _measure_truncation(comparison: PeriodComparison, results: Results) -> Signal | None:
    """Return the number of times by which `results` end before the baseline did, or None if they do not."""
    grid, time = comparison.observations.grid, results.model.time
    if not (grid and time and time == comparison.baseline.model.time):
        return None
    ranges = filter(None, (run.data.columns[time].distribution for run in (results, comparison.baseline)))
    last, earlier_last = grid.axis.to_coordinates(np.array([column.maximum for column in ranges])).tolist()
    count = max(1, round((earlier_last - last) / grid.axis.step))
    return (
        Signal(count, False, (comparison.describe_span("truncated", last, earlier_last),))
        if last < earlier_last
        else None
    )


def _build_periods(observations: Observations, sums: ErrorSums, indices: Ints, *, is_new: bool) -> list[Period]:
    """Return the periods at `indices` of `sums`."""
    grid, times, summarizer = observations.grid, observations.times, observations.summarizer
    periods = []
    for index in indices:
        sampled, scored = sums.row_counts[index], sums.scored_counts[index]
        mean, mean_square = sums.errors[index] / scored, sums.squares[index] / scored
        spread = (
            np.sqrt(np.maximum(0, mean_square - mean**2) * scored / (scored - 1))
            if scored >= MIN_SPREAD_ROWS
            else np.nan
        )
        start = end = rows_per_time = gap = math.nan
        if grid and times:
            position = index + is_new * grid.earlier_count
            start, end, gap = times.first[position], times.last[position], times.longest_gap[position]
            rows_per_time = times.row_counts[position] / times.time_counts[position]
            if is_new and index == indices[0]:  # The file may begin after the baseline's last time.
                gap = np.fmax(gap, start - grid.cutoff)
        columns = zip(summarizer.predictors.items(), sums.scores[index] / sampled, strict=True)
        means = {name: float(column.mean + column.sd * score) for (name, column), score in columns}
        totals = (
            sums.observed[index],
            sums.predicted[index],
            np.sqrt(mean_square) * summarizer.sigma,
            spread * summarizer.sigma,
        )
        values = map(float, (start, end, sampled, scored, *totals, rows_per_time, gap))
        periods.append(Period(*values, means, is_new))  # type: ignore[arg-type, call-arg]
    return periods


def _select_stored(stored: Monitoring, length: float) -> list[Period]:
    """Return the periods of `stored` as earlier ones, if they are comparable with a new period of `length`."""
    is_comparable = stored.period_length >= MIN_STORED_LENGTH * length
    return [replace(period, is_new=False) for period in stored.periods[-MAX_EARLIER_PERIODS:] if is_comparable]


def _count_scored(periods: Sequence[Period]) -> tuple[int, int]:
    """Return the numbers of `periods` with errors and in all, up to the count that is enough for their limits."""
    enough = SCALE_PERIODS // 3
    return min(enough, sum(period.scored_rows > 0 for period in periods)), min(enough, len(periods))


def _build_record(comparison: PeriodComparison) -> Monitoring:
    grid, periods = comparison.observations.grid, comparison.controlled_periods if comparison.periods else []
    has_history = bool(periods) and comparison.level_limits.has_history[0]
    total = None
    if scored := [period for period in periods if period.is_new and period.scored_rows]:
        span = comparison.describe_span("total", scored[0].start, scored[-1].end)
        fields = ("scored_rows", "observed", "predicted", "expected", "low", "high")
        row_count, *sums = (math.fsum(getattr(period, name) for period in scored) for name in fields)
        total = Total(span.first, span.last, round(row_count), *sums)
    basis = "model" if not has_history else "periods" if grid else "batches"
    length, has_dates = (grid.length, grid.axis.has_dates) if grid else (math.nan, False)
    return Monitoring(basis, comparison.target, tuple(periods), length, has_dates, total)  # type: ignore[arg-type]


def _count_evidence(evidence: list[Evidence]) -> Signal:
    return Signal(len(evidence), not evidence, tuple(evidence[:MAX_EVIDENCE]))


def _measure_rmse(comparison: PeriodComparison, total: Signal | None) -> Signal:
    """Return the largest multiple of its upper limit that the RMSE or, from `total`, the mean error has reached."""
    values, limits = comparison.rmse_limits
    index, period = comparison.find_worst(np.nan_to_num(values / limits.high))
    level_ratio = float(comparison.level_excess[len(comparison.earlier) :].max())
    ratio = max(float(np.nan_to_num(values / limits.high)[index, 0]), level_ratio)
    if total and not total.is_ordinary:
        return Signal(ratio, False, total.evidence)
    fields = {"observed": period.rmse, "low": float(limits.center[index, 0]), "high": float(limits.high[index, 0])}
    return Signal(
        ratio,
        ratio <= 1,
        (comparison.describe_span("spread", period.start, period.end, column=comparison.response_name, **fields),),
    )


def _measure_holdout_variation(comparison: PeriodComparison, results: Results) -> Signal | None:
    """Return the factor by which two RMSEs on as many rows as the hold-out of `results` ordinarily differ at most."""
    limits, period = comparison.rmse_limits[1], comparison.new[0]
    ratio = (limits.high / limits.center)[len(comparison.earlier), 0]
    row_count = results.risk.split.holdout_rows or results.data.rows_used
    return Signal(ratio ** math.sqrt(2 * period.rows / row_count), True) if limits.has_history[0] else None


def _measure_missing(comparison: PeriodComparison, results: Results, turnover: RowTurnover) -> Signal | None:
    """Return the fraction of the new rows that are absent, or left out beyond the baseline's rate."""
    before, after = comparison.baseline.data, results.data
    kept_fraction = 1 - turnover.dropped / turnover.before
    lost = max(0, after.rows_lost - round(before.rows_lost * kept_fraction))
    signals = [signal] if (signal := comparison.measure_missing_rows()) else []
    if lost:
        reason = max(
            after.lost,
            key=lambda group: group.count - sum(old.count for old in before.lost if old.subject == group.subject),
        )
        # In a rolling window, the rows that were left out before need not leave in proportion.
        ordinary = (turnover.new + lost) * 2 * before.lost_fraction + before.rows_lost * (1 - kept_fraction > 0) * min(
            1, 2 * (1 - kept_fraction)
        )
        evidence = Evidence("left_out_rows", reason.subject or "", count=lost, labels=(reason.reason,))
        is_ordinary = lost <= compute_poisson_limit(ordinary) or reason.reason == "excluded"
        signals.append(Signal(lost / (turnover.new + lost), is_ordinary, (evidence,)))
    if unusual := [signal for signal in signals if not signal.is_ordinary]:
        causes = tuple(item for signal in unusual for item in signal.evidence)
        return Signal(max(signal.observed for signal in unusual), False, causes)
    return max(signals, key=lambda signal: signal.observed, default=Signal(0, True) if turnover.new else None)


def _count_impossible(comparison: PeriodComparison, new_rows: NewRows) -> Signal:
    """Count the rows outside the possible range or with unusual zeros in the worst column, or else an outlier."""
    evidence = list(_find_out_of_range(comparison, new_rows))
    columns = {item.column for item in evidence}
    evidence += [item for item in _find_unusual_zeros(comparison, new_rows) if item.column not in columns]
    evidence = evidence or list(_find_outlier(comparison, new_rows))
    return Signal(max((item.count for item in evidence), default=0), not evidence, tuple(evidence[:MAX_EVIDENCE]))


def _find_out_of_range(comparison: PeriodComparison, new_rows: NewRows) -> Iterator[Evidence]:
    for name, rows in new_rows.out_of_range.items():
        if rows.count and (earlier := comparison.baseline.data.columns[name].distribution):
            yield comparison.describe_rows(
                "out_of_range", rows, column=name, observed=rows.value, low=earlier.minimum, high=earlier.maximum
            )


def _find_unusual_zeros(comparison: PeriodComparison, new_rows: NewRows) -> Iterator[Evidence]:
    """Yield each predictor with more zeros than the Poisson limit of its highest rate in an earlier period."""
    earlier, row_count = comparison.observations.earlier, new_rows.sums.row_counts.sum()
    rates = (earlier.zero_counts / earlier.row_counts[:, None])[earlier.row_counts > 0]
    rows_per_time = float(np.nanmax([1.0, *(period.rows_per_time for period in comparison.new)]))
    for index, (name, column) in enumerate(comparison.observations.summarizer.predictors.items()):
        is_in_range = column.minimum <= 0 <= column.maximum
        if is_in_range and len(rates) < MIN_PERIODS:
            continue
        # The rows at one time may share a value, such as the weather, so a possible value counts once for each time.
        cluster_size = rows_per_time if is_in_range else 1
        rate = max(float(rates[:, index].max(initial=0)), cluster_size / comparison.baseline.data.rows_used)
        rows = new_rows.predictor_zeros[name]
        if rows.count > cluster_size * max(1.0, compute_poisson_limit(float(rate * row_count / cluster_size))):
            yield comparison.describe_rows("zeros", rows, column=name)


def _find_outlier(comparison: PeriodComparison, new_rows: NewRows) -> Iterator[Evidence]:
    """Yield the row with the largest error if that is extreme, or all zeros of the target if it is one of them."""
    sums, error = new_rows.sums, new_rows.sums.largest_error
    # The other rows' RMSE keeps a fault of the whole period from being reported as one row's.
    others = np.sqrt(np.fmax(0, sums.squares.sum() - error.magnitude**2) / max(1, int(sums.scored_counts.sum()) - 1))
    limit = OUTLIER_MULTIPLE * comparison.largest_residual * max(1.0, float(others) / 2)
    if not (sums.scored_counts.sum() > 1 and error.magnitude > limit):
        return
    if error.observed == 0:
        yield comparison.describe_rows("zeros", new_rows.target_zeros, column=comparison.target)
    else:
        row = RowSet(1, (error.row,), error.time, error.time)
        yield comparison.describe_rows(
            "outlier", row, column=comparison.target, observed=float(error.observed), low=float(error.predicted)
        )


def _count_repeats(comparison: PeriodComparison, new_rows: NewRows) -> Signal:
    """Count the new rows that copy another row or, in a series with one row for each time, repeat its time."""
    repeats = comparison.observations.repeats
    if not repeats.is_ordinary:
        evidence = comparison.describe_rows("repeated_rows", replace(new_rows.repeated_rows, count=repeats.count))
        return Signal(repeats.count, False, (evidence,))
    is_unique = len(comparison.earlier) > MIN_PERIODS and all(
        period.rows_per_time == 1 for period in comparison.earlier
    )
    if is_unique and not comparison.observations.is_tied and (rows := new_rows.repeated_times).count:
        return Signal(rows.count, False, (comparison.describe_rows("repeated_times", rows),))
    return Signal(repeats.count, True)
