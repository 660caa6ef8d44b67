"""Sums over the rows that an earlier run did not see: measured on the rows, or inferred from the two runs' totals."""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.data.rows import Rows
from leastwise.results.changes import RowTurnover
from leastwise.results.data import Distribution
from leastwise.results.results import Results
from leastwise.runs.monitoring.drift.row_hashes import RowDiff
from leastwise.runs.monitoring.drift.stored_fit import StoredFit
from leastwise.sample.model_matrix import Batch, ModelMatrix
from leastwise.sample.usable import assign_first_causes


@dataclass(frozen=True)
class ErrorSums:
    """Sums of the earlier model's prediction errors, in units of its sigma."""

    rows: float
    squares: float
    expected_squares: float


@dataclass(frozen=True)
class NewRowSums:
    """Sums over the new rows."""

    rows: float
    errors: ErrorSums | None
    numbers: dict[str, float]  # of z-scores by the earlier run
    levels: dict[str, dict[str, float]]
    influence: Floats | None = None  # for each term, the sum of products of the rows' influence on the two fits
    effective_rows: float = 0  # the effective row count of inferred sums, which are noisier; 0 for measured sums

    @property
    def efficiency(self) -> float:
        """The effective row count as a fraction of the actual one."""
        return self.effective_rows / self.rows if self.effective_rows else 1


def get_shared_numbers(before: Results, after: Results) -> dict[str, Distribution]:
    """Return the distribution in `before` of each varying numeric column that `after` also has, except time."""
    shared = {name for name, column in after.data.columns.items() if column.distribution}
    columns = [(name, column) for name, column in before.data.columns.items() if column.reading.kind == "number"]
    numbers = {name: column.distribution for name, column in columns if name in shared and column.role != "time"}
    return {name: distribution for name, distribution in numbers.items() if distribution and distribution.sd > 0}


def get_shared_levels(before: Results, after: Results) -> dict[str, dict[str, int]]:
    """Return the level counts in `before` of each categorical column that `after` also has."""
    old, new = before.data.columns, after.data.columns
    return {name: column.levels for name, column in old.items() if column.levels and name in new and new[name].levels}


@dataclass(frozen=True)
class _NewRowSummarizer:
    before: StoredFit | None
    after: StoredFit
    diff: RowDiff
    terms: list[str]
    numbers: dict[str, Distribution]
    categories: list[str]
    level_codes: dict[str, Floats]  # maps the absorbed levels to their codes in `before`

    def find_new_indices(self, rows: Rows) -> Ints:
        return np.flatnonzero(self.diff.weigh_rows(rows))

    def summarize_batch(self, batch: Batch) -> NewRowSums:
        rows, counts = batch.rows, self.diff.weigh_rows(batch.rows)
        scores = {name: (rows.numbers[name] - earlier.mean) / earlier.sd for name, earlier in self.numbers.items()}
        numbers = {name: float(counts @ values) for name, values in scores.items()}
        levels = {}
        for name in self.categories:
            labels = rows.labels[name]
            totals = np.bincount(labels.codes, counts, len(labels.levels)).tolist()
            levels[name] = {level: n for level, n in zip(labels.levels.to_pylist(), totals, strict=True) if n}
        sums = NewRowSums(float(counts.sum()), None, numbers, levels)
        if self.before is None:
            return sums
        recoded = self.before.recode_levels(rows, self.level_codes)
        projection = self.before.project_rows(recoded)
        scored = assign_first_causes(self.before.find_faults(recoded), len(rows))[0] & np.isfinite(projection.residuals)
        weights, squares = counts[scored], projection.residuals[scored] ** 2
        parts = (squares**0, squares, 1 + projection.leverage[scored])
        sums = replace(sums, errors=ErrorSums(*(float(weights @ part) for part in parts)))
        if not self.terms:
            return sums
        products = self.before.compute_influence(projection.basis, self.terms)
        products *= self.after.compute_influence(self.after.project_rows(rows).basis, self.terms)
        return replace(sums, influence=counts @ products)


def measure_new_rows(
    before: StoredFit, after: StoredFit, terms: list[str], diff: RowDiff, model_matrix: ModelMatrix
) -> NewRowSums | None:
    """Sum over the rows of `model_matrix` that `diff` marks as new, in one pass. Return None if there are none."""
    turnover, pair = diff.turnover, (before.results, after.results)
    if diff.hashes is not None and not len(diff.hashes):
        return None
    # Fixed effects are re-estimated from the remaining rows, so a row's influence on the earlier fit is not valid.
    has_influence = 0 < turnover.dropped < turnover.before and not model_matrix.design.absorbed
    scorer = before if before.can_score(model_matrix.sample) else None
    level_codes = before.map_level_codes(model_matrix.sample) if scorer else {}
    numbers, categories = get_shared_numbers(*pair), [*get_shared_levels(*pair)]
    terms = terms if has_influence else []
    summarizer = _NewRowSummarizer(scorer, after, diff, terms, numbers, categories, level_codes)
    row_filter = None if diff.hashes is None else summarizer.find_new_indices
    return model_matrix.reduce(summarizer.summarize_batch, "Comparing", only=row_filter)


def infer_new_rows(before: StoredFit, after: StoredFit, turnover: RowTurnover, is_scorable: bool) -> NewRowSums | None:
    """Subtract the shared rows' contribution from the totals of `after`, or return None if no row is new.

    This is exact unless only some of the earlier rows were dropped. Errors need `is_scorable`: that the design of
    `after` can express the model of `before`. Totals do not separate absorbed effects, so those have no errors.
    """
    if not turnover.new:
        return None
    old, new, shared = before.results, after.results, turnover.after - turnover.new
    fraction = shared / turnover.before
    errors = None
    unseen = _count_unseen_rows(old, new)
    if is_scorable and before.terms and unseen < turnover.new and not old.model.design.absorbed:
        squares, free_count = after.sum_squared_errors(before)
        squares *= (after.sigma / before.sigma) ** 2 * new.model.mean_weight / old.model.mean_weight
        squares -= fraction * before.sum_squared_errors(before)[0]
        scored, mean_leverage = turnover.new - unseen, len(before.terms) / max(1, old.ols.df_residual - 1)
        # The rows of an unseen level remain in the sum with their deviations from its own mean.
        squares *= scored / max(scored, turnover.new - free_count)
        errors = ErrorSums(scored, max(0, squares), scored * (1 + mean_leverage))

    means = {name: column.distribution.mean for name, column in new.data.columns.items() if column.distribution}
    shared_numbers = get_shared_numbers(old, new).items()
    numbers = {name: turnover.after * (means[name] - earlier.mean) / earlier.sd for name, earlier in shared_numbers}
    levels = {}
    for name, old_counts in get_shared_levels(old, new).items():
        counts = new.data.columns[name].levels or {}
        levels[name] = {level: max(0, n - fraction * old_counts.get(level, 0)) for level, n in counts.items()}
    effective_rows = turnover.new**2 / (turnover.new + turnover.dropped * fraction)
    return NewRowSums(turnover.new, errors, numbers, levels, effective_rows=effective_rows)


def _count_unseen_rows(before: Results, after: Results) -> int:
    """Return the number of rows of `after` with a level that `before` lacks, counting a row once for each column."""
    later = {
        name: (after.data.columns[name].levels or {}, seen) for name, seen in get_shared_levels(before, after).items()
    }
    return sum(count for counts, seen in later.values() for level, count in counts.items() if level not in seen)
