"""Measures a run's rows by period: the earlier ones by a backtest, and the new ones with the baseline's model."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.arrays import Floats, Ints, Mask, hash_to_unit_interval
from leastwise.data.rows import Rows
from leastwise.diagnostics.duplicates import hash_rows
from leastwise.engine.summaries import merge_all
from leastwise.estimators.linear_model import LinearModel
from leastwise.prediction.period_totals import evaluate_target
from leastwise.results.data import Distribution
from leastwise.results.derived import find_source_columns
from leastwise.results.estimator import Capability
from leastwise.results.results import Results
from leastwise.runs.monitoring.backtest import MAX_SCORED_PERIODS, compute_backtest_errors
from leastwise.runs.monitoring.drift.row_hashes import RowDiff
from leastwise.runs.monitoring.drift.stored_fit import StoredFit
from leastwise.runs.monitoring.grid import PeriodGrid, TimeAxis
from leastwise.runs.monitoring.period_sums import ErrorSummarizer, ErrorSums, RowSet, ScoredRows, TimeSums
from leastwise.runs.monitoring.row_rules import Repeats, compute_possible_range
from leastwise.sample.model_matrix import ModelMatrix, get_batch_size
from leastwise.sample.ordering import FileOrderBlock, UsableBlock
from leastwise.sample.plan import SamplePlan
from leastwise.sample.sample import EstimationSample
from leastwise.sample.usable import CLUSTER, assign_first_causes, get_group_codes

MAX_GROUP_LEVELS = 5_000
MIN_BATCH_COUNT = 24
MAX_CHANGE_RATE = 0.25  # of successive rows, in a category that marks spans of time


@dataclass(frozen=True)
class NewRows:
    """The sums of the new periods, followed by one entry for revised rows: new ones at earlier times."""

    sums: ErrorSums
    out_of_range: dict[str, RowSet]
    target_zeros: RowSet
    predictor_zeros: dict[str, RowSet]
    repeated_rows: RowSet
    repeated_times: RowSet


@dataclass(frozen=True)
class Observations:
    """All that the signals are computed from. Without a time column, `grid` and `times` are None."""

    summarizer: ErrorSummarizer
    grid: PeriodGrid | None
    times: TimeSums | None  # of the earlier periods and the new ones
    earlier: ErrorSums
    new: NewRows | None
    repeats: Repeats
    is_tied: bool  # Some earlier rows share a time.


@dataclass(frozen=True)
class _RowClassifier:
    """Assigns rows to periods. Without `diff` there is no baseline, and every row is an earlier one."""

    time: str | None
    grid: PeriodGrid | None
    diff: RowDiff | None

    def get_times(self, rows: Rows) -> Floats:
        if self.grid and self.time:
            return self.grid.axis.to_coordinates(rows.numbers[self.time])
        return np.full(len(rows), np.nan)

    def classify_rows(self, rows: Rows) -> tuple[Ints, Floats]:
        """Return the period of each of `rows`, and how far the row counts as new, as in `RowDiff.weigh_rows`."""
        fractions = self.diff.weigh_rows(rows) if self.diff else np.zeros(len(rows))
        if not self.grid:
            return np.zeros(len(rows), dtype=np.intp), fractions
        periods = self.grid.assign_periods(self.get_times(rows))
        is_matched = bool(self.diff and self.diff.turnover.recognised != "unknown")
        return periods, np.where(periods >= self.grid.earlier_count, 1, fractions * is_matched)


@dataclass(frozen=True)
class _BlockSums:
    times: TimeSums | None
    new: NewRows | None


@dataclass(frozen=True)
class _BlockObserver:
    plan: SamplePlan
    classifier: _RowClassifier
    summarizer: ErrorSummarizer
    baseline: StoredFit | None  # None if it cannot score these rows
    level_codes: dict[str, Floats]
    ranges: dict[str, tuple[float, float]]
    repeats: Repeats

    def __call__(self, block: UsableBlock) -> _BlockSums:
        rows, grid = block.read_rows(self.plan), self.classifier.grid
        (periods, fractions), times = self.classifier.classify_rows(rows), self.classifier.get_times(rows)
        time_sums = TimeSums.from_times(times, periods, len(grid.edges)) if grid else None
        if grid:
            periods = np.where(periods < grid.earlier_count, grid.new_count, periods - grid.earlier_count)
        is_repeat = np.diff(times, prepend=np.nan) == 0
        is_repeat |= np.roll(is_repeat & (fractions == 0), -1)  # A new row may precede the earlier row that it repeats.
        indices = np.flatnonzero(fractions)
        step = get_batch_size(len(self.baseline.model.names) if self.baseline else 1)
        parts = [indices[start : start + step] for start in range(0, len(indices), step)]
        batches = (self._score_rows(rows[part], times[part], periods[part], fractions[part]) for part in parts)
        sums = map(self._summarize_new, batches, (is_repeat[part] for part in parts), strict=True)
        return _BlockSums(time_sums, merge_all(sums) if parts else None)

    def _score_rows(self, rows: Rows, times: Floats, periods: Ints, fractions: Floats) -> ScoredRows:
        errors = np.full(len(rows), np.nan)
        weights: Floats = np.ones(len(rows))
        if baseline := self.baseline:
            recoded, weights = baseline.recode_levels(rows, self.level_codes), baseline.get_weights(rows)
            residuals = baseline.project_rows(recoded).residuals * baseline.sigma / np.sqrt(weights)
            errors = np.where(assign_first_causes(baseline.find_faults(recoded), len(rows))[0], residuals, np.nan)
        return ScoredRows(rows, errors, weights, times, periods, fractions)

    def _summarize_new(self, scored: ScoredRows, is_repeat: Mask) -> NewRows:
        rows, times, grid = scored.rows, scored.times, self.classifier.grid
        sums = self.summarizer.summarize_rows(scored, 1 + (grid.new_count if grid else 1))

        def select_rows(mask: Mask, values: Floats | None = None) -> RowSet:
            return RowSet.from_indices(np.flatnonzero(mask), rows, times, values)

        columns = ((name, rows.numbers[name], *bounds) for name, bounds in self.ranges.items())
        outside = {name: select_rows((values < low) | (values > high), values) for name, values, low, high in columns}
        target_zeros = select_rows(evaluate_target(self.summarizer.response, rows) == 0)
        predictor_zeros = {name: select_rows(rows.numbers[name] == 0) for name in self.summarizer.predictors}
        is_copy = np.isin(hash_rows(rows, list(self.repeats.columns)), self.repeats.hashes)
        return NewRows(sums, outside, target_zeros, predictor_zeros, select_rows(is_copy), select_rows(is_repeat))


def observe_run(
    model_matrix: ModelMatrix,
    after: StoredFit,
    model: LinearModel,
    before: StoredFit | None,
    diff: RowDiff | None,
    repeats: Repeats,
) -> Observations:
    """Backtest `model` on the earlier rows of `model_matrix`, and score the rows that `diff` marks with `before`.

    `after` is the run's own stored fit. `before` and `diff` are None on a first run.
    """
    sample, time, reference = model_matrix.sample, model_matrix.sampling_design.time, before or after
    classifier = _RowClassifier(time, _build_grid(model_matrix, after.results, before) if time else None, diff)
    time_columns = _find_time_columns(model_matrix, after.results)
    summarizer = _build_summarizer(model_matrix, after.results, reference, time_columns, has_baseline=bool(before))
    earlier, is_tied = _run_backtest(model_matrix, model, classifier, summarizer, time_columns)
    if not (time or diff):
        return Observations(summarizer, None, None, earlier, None, repeats, is_tied)

    has_same_target = reference.results.model.design.response == model_matrix.design.response
    scorer = before if before and has_same_target and before.can_score(sample) else None
    codes = scorer.map_level_codes(sample) if scorer else {}
    for column in codes.keys() & time_columns:
        codes[column] = _carry_effect_forward(model_matrix, reference.results, column, codes[column])
    ranges = {}
    if diff:
        earlier_count, new_count = diff.turnover.before, min(diff.turnover.new, diff.turnover.after)
        numbers = _select_numbers(model_matrix, reference.results, time_columns)
        ranges = {name: compute_possible_range(column, earlier_count, new_count) for name, column in numbers.items()}
    observer = _BlockObserver(sample.plan, classifier, summarizer, scorer, codes, ranges, repeats)
    sums = sample.runner.reduce(observer, sample.blocks, "Monitoring")
    return Observations(summarizer, classifier.grid, sums.times, earlier, sums.new, repeats, is_tied)


def _build_grid(model_matrix: ModelMatrix, results: Results, before: StoredFit | None) -> PeriodGrid:
    """Return periods in which the times after the baseline's last are new."""
    time = str(results.model.time)
    earlier = before.results if before and before.results.model.time == time else results
    bounds = [column.distribution for run in (results, earlier) if (column := run.data.columns[time])]
    assert bounds[0] and bounds[1]
    extremes = np.array([bounds[0].minimum, bounds[1].maximum, bounds[0].maximum])
    times = np.append(model_matrix.subsample.rows.numbers[time], extremes)
    axis = TimeAxis.from_times(times, is_date=results.data.columns[time].reading.kind == "date")
    first, cutoff, last = axis.to_coordinates(extremes).tolist()
    cutoff = min(cutoff, last)
    cadence = earlier.monitoring.period_length if earlier.monitoring else math.nan
    return PeriodGrid.from_range(axis, min(first, cutoff), cutoff, last, cadence)


def _find_time_columns(model_matrix: ModelMatrix, results: Results) -> set[str]:
    """Return the time, its trends and derived columns, and the categories that have one level at each time."""
    if not (time := results.model.time):
        return set()
    rows, derived = model_matrix.subsample.rows, results.data.derived
    columns = {time, *(results.forecast.trends if results.forecast else ())}
    columns |= {name for name in derived if set(find_source_columns([name], derived)) <= columns}
    codes = {name: labels.codes for name, labels in rows.labels.items()}
    codes |= {name: get_group_codes(rows, name) for name in model_matrix.design.absorbed}
    _, first_indices, ranks = np.unique(rows.numbers[time], return_index=True, return_inverse=True)
    if len(first_indices) == len(rows):  # Without ties that is true of any column, so its levels must form long spans.
        change_counts = {name: np.count_nonzero(np.diff(values[first_indices])) for name, values in codes.items()}
        return columns | {name for name, count in change_counts.items() if count < MAX_CHANGE_RATE * len(rows)}
    return columns | {name for name, values in codes.items() if (values == values[first_indices][ranks]).all()}


def _select_numbers(model_matrix: ModelMatrix, reference: Results, time_columns: set[str]) -> dict[str, Distribution]:
    """Return the distribution in `reference` of each varying numeric column of the model, except `time_columns`."""
    names = (name for name in model_matrix.plan.numbers if name in reference.data.columns and name not in time_columns)
    columns = {name: reference.data.columns[name] for name in names}
    numbers = {name: column.distribution for name, column in columns.items() if column.reading.kind == "number"}
    return {name: distribution for name, distribution in numbers.items() if distribution and distribution.sd > 0}


def _build_summarizer(
    model_matrix: ModelMatrix, results: Results, reference: StoredFit, time_columns: set[str], *, has_baseline: bool
) -> ErrorSummarizer:
    design, derived = model_matrix.design, results.data.derived
    scale = reference if reference.results.model.design.response == design.response else StoredFit(results)
    targets = set(find_source_columns(design.response.columns, derived))
    numbers = _select_numbers(model_matrix, reference.results, time_columns)
    # A lag of the target follows the target, which has its own gates.
    predictors = {
        name: column for name, column in numbers.items() if not targets & {*find_source_columns([name], derived)}
    }
    groups = {variable.columns[0]: variable.levels for variable in design.variables.values() if variable.levels}
    names = {name: model_matrix.sample.level_names[name] for name in design.absorbed}
    groups |= {name: tuple(levels.to_pylist()) for name, levels in names.items() if len(levels) <= MAX_GROUP_LEVELS}
    unit = model_matrix.sampling_design.unit
    if has_baseline and unit and unit in model_matrix.plan.groupings and unit not in (*groups, *names):
        groups |= _read_unit_levels(model_matrix.sample, unit)
    groups = {name: levels for name, levels in groups.items() if name not in time_columns}
    return ErrorSummarizer(design.response, scale.sigma, scale.smearing, predictors, groups)


def _read_unit_levels(sample: EstimationSample, unit: str) -> dict[str, tuple[str, ...]]:
    """Return the labels of a panel's `unit`, of which a sample keeps only the codes, unless they are too many."""
    if sample.count_levels(unit) > MAX_GROUP_LEVELS:
        return {}
    pairs = sample.runner.reduce(partial(_pair_labels, sample.plan, unit), sample.file_order, "Naming units")
    return {unit: tuple(label for _, label in sorted(dict(sorted(pairs)).items()))}


def _pair_labels(plan: SamplePlan, unit: str, block: FileOrderBlock) -> frozenset[tuple[int, str]]:
    labels = block.read_usable(plan).labels[unit].drop_unused_levels()
    return frozenset(zip(block.index.index_levels(unit, labels).tolist(), labels.levels.to_pylist(), strict=False))


def _run_backtest(
    model_matrix: ModelMatrix,
    model: LinearModel,
    classifier: _RowClassifier,
    summarizer: ErrorSummarizer,
    time_columns: set[str],
) -> tuple[ErrorSums, bool]:
    """Return the sums of the earlier periods or batches of the subsample, and whether any of its times are tied."""
    subsample, grid = model_matrix.subsample, classifier.grid
    (periods, fractions), times = classifier.classify_rows(subsample.rows), classifier.get_times(subsample.rows)
    indices = np.flatnonzero(fractions < 1)
    indices = indices[np.argsort(times[indices], kind="stable")]
    rows, times, batch = subsample.rows[indices], times[indices], subsample.take_rows(indices)
    periods = periods[indices] if grid else _assign_batches(model_matrix, rows, classifier.diff)
    errors = np.full(len(rows), np.nan)
    if Capability.LEAST_SQUARES not in model.capabilities and model.solution.rank:
        errors = model.compute_residuals(batch.matrix) / batch.root_weights * model.scaling.unit  # No refit is like it.
    elif len(rows) and model.solution.rank:
        factors = [(get_group_codes(rows, name), name in time_columns) for name in model_matrix.design.absorbed]
        errors = compute_backtest_errors(model, batch, periods, factors, is_ordered=bool(grid))
    kept, count = np.flatnonzero(periods >= 0), grid.earlier_count if grid else int(periods.max(initial=-1)) + 1
    weights = batch.root_weights[kept] ** 2
    scored = ScoredRows(rows[kept], errors[kept], weights, times[kept], periods[kept], 1 - fractions[indices][kept])
    return summarizer.summarize_rows(scored, count), bool((np.diff(times) == 0).any())


def _assign_batches(model_matrix: ModelMatrix, rows: Rows, diff: RowDiff | None) -> Ints:
    """Return a random batch for each of `rows`, or -1. Batches keep clusters whole, and match the new rows in size."""
    design = model_matrix.sampling_design
    is_clustered = design.cluster and design.cluster not in model_matrix.design.absorbed
    keys = rows.numbers[CLUSTER] if is_clustered else hash_to_unit_interval(rows.row_numbers, model_matrix.plan.seed)
    distinct, ranks = np.unique(keys, return_inverse=True)
    new_count = diff.turnover.new if diff else 0
    count = min(len(distinct), max(MIN_BATCH_COUNT, len(rows) // new_count if new_count else 0))
    batches = ranks * count // max(1, len(distinct))
    return np.where(batches < MAX_SCORED_PERIODS, batches, -1)


def _carry_effect_forward(model_matrix: ModelMatrix, earlier: Results, column: str, codes: Floats) -> Floats:
    """Return `codes` with each unseen span of time mapped to the latest seen one, or else to the most typical."""
    rows = model_matrix.subsample.rows
    known = codes[get_group_codes(rows, column)[np.argsort(rows.numbers[str(model_matrix.sampling_design.time)])]]
    known = known[known >= 0]
    typical = np.abs([*earlier.model.fixed_effects[column].effects.values()]).argmin()
    return np.where(codes < 0, known[-1] if len(known) else typical, codes)
