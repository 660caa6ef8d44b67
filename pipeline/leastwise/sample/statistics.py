"""The first pass over the usable rows: counts, levels, moments and a seeded subsample."""

import ast
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from leastwise.arrays import Floats, hash_to_unit_interval
from leastwise.data.blocks import CleanBlock
from leastwise.data.rows import Rows, hash_labels
from leastwise.design.evaluation import evaluate_expression
from leastwise.design.expressions import get_function_name, iter_unlearned_calls, quote_column
from leastwise.design.matrix import MAX_COLUMNS, evaluate_variable
from leastwise.engine.runner import Runner
from leastwise.engine.summaries import Moments, Totals
from leastwise.errors import InputError
from leastwise.results.model import Variable
from leastwise.sample.derivation import DerivedBlock
from leastwise.sample.plan import SamplePlan
from leastwise.sample.sampling_design import SamplingDesign
from leastwise.sample.usable import POSITION, Cause, attach_indices, get_group_key, screen_rows

EXAMPLE_ROWS = 10
SUBSAMPLE_CELLS = 500_000
SUBSAMPLE_ROWS = (5_000, 50_000)  # minimum and maximum
MAX_TIMES = 2_000_000


def get_subsample_size(column_count: int) -> int:
    """Return the number of rows in the subsample of a design with `column_count` columns."""
    return max(min(SUBSAMPLE_CELLS // (column_count + 2), SUBSAMPLE_ROWS[1]), SUBSAMPLE_ROWS[0], 4 * column_count)


def compute_sort_keys(rows: Rows, seed: int) -> Floats:
    """Return a uniform key for each of `rows`, by `seed`. A subsample is the rows with the lowest keys."""
    return hash_to_unit_interval(rows.row_numbers, seed + 1)


@dataclass(frozen=True)
class Tally:
    """A count of rows, with the numbers of the first few."""

    count: int
    rows: tuple[int, ...]

    def merge(self, other: Self) -> Tally:
        """Return the tally of these rows and of the `other` rows that follow."""
        return Tally(self.count + other.count, (self.rows + other.rows)[:EXAMPLE_ROWS])


@dataclass(frozen=True)
class Periods:
    """Whether the times are in order and, if they are, how many distinct ones there are."""

    first: float
    last: float
    count: int
    ordered: bool

    @classmethod
    def from_times(cls, times: Floats) -> Self | None:
        """Summarize `times`, or return None if there are none."""
        steps = np.diff(times)
        return cls(times[0], times[-1], 1 + int((steps != 0).sum()), bool((steps >= 0).all())) if len(times) else None

    def merge(self, other: Self) -> Periods:
        """Return the summary of these times and of the `other` times that follow."""
        ordered = self.ordered and other.ordered and self.last <= other.first
        return Periods(self.first, other.last, self.count + other.count - int(self.last == other.first), ordered)


@dataclass(frozen=True)
class SampleStatistics:
    """The mergeable statistics of the usable rows, and the causes for which others were left out."""

    counts: tuple[int, ...]  # usable rows in each block
    left_out: dict[Cause, Tally]
    missing: dict[str, int]  # values of each derived column
    moments: dict[str, Moments]
    arguments: dict[tuple[object, str], Moments]  # by variable and call: of center() and scale()
    values: dict[object, Moments]  # by variable: of a transformed target, and of the argument of a basis
    levels: dict[str, dict[str, int]]
    subsamples: tuple[Rows, ...]  # one for each block
    log_weights: float
    groups: dict[str, Totals]  # by grouping, the rows under the hash of each label
    times: Totals | None  # every time, or a seeded sample of them beyond MAX_TIMES
    periods: Periods | None
    expanded_moments: dict[str, Moments]  # `moments` with each row repeated, if it has a frequency weight

    @property
    def rows_used(self) -> int:
        """The number of usable rows."""
        return sum(self.counts)

    @property
    def offsets(self) -> list[int]:
        """The number of usable rows before each block."""
        return list(itertools.accumulate(self.counts, initial=0))[:-1]

    def count_observations(self, design: SamplingDesign) -> int:
        """Return the number of usable rows, each of which counts as often as any frequency weight of `design` says."""
        column = design.frequency_column
        return round(self.rows_used * self.moments[column].mean) if column else self.rows_used

    def draw_subsample(self, size: int, seed: int) -> Rows:
        """Return up to `size` rows, in file order."""
        rows = Rows.concatenate(self.subsamples)
        shifts = np.repeat(self.offsets, [len(sample) for sample in self.subsamples])
        rows = replace(rows, numbers={**rows.numbers, POSITION: rows.numbers[POSITION] + shifts})
        return rows[np.sort(np.argsort(compute_sort_keys(rows, seed))[:size])]


def compute_statistics(
    plan: SamplePlan, blocks: Sequence[CleanBlock], runner: Runner
) -> tuple[SamplePlan, SampleStatistics]:
    """Return `plan` with the means of center() and scale() learned, and the statistics of its rows in `blocks`.

    Each learned mean may leave other rows undefined, so the pass is then repeated.
    """
    sample_size = get_subsample_size(len(plan.specification.designs[0].terms))
    expected = max(1, sum(block.row_count for block in blocks))
    while True:
        summarize = partial(_summarize_block, plan, 1.2 * sample_size / expected, expected)
        statistics = runner.reduce(summarize, blocks, "Surveying")
        is_short = sum(map(len, statistics.subsamples)) < min(sample_size, statistics.rows_used)
        learned = plan.map_variables(partial(_learn_centering, statistics)) if statistics.rows_used else plan
        if learned == plan and not is_short:
            groups = {column: Totals((totals.consolidate(),)) for column, totals in statistics.groups.items()}
            return plan, replace(statistics, groups=groups)
        plan, expected = learned, min(statistics.rows_used, expected * 9 // 10 + 1)


def _summarize_block(plan: SamplePlan, sample_rate: float, expected: int, block: CleanBlock) -> SampleStatistics:
    time, weights = plan.sampling_design.time, plan.sampling_design.weights
    rows = block.read_rows()
    usable, causes = screen_rows(plan, block, rows)
    left_out = {
        cause: Tally(len(indices), tuple(rows.row_numbers[indices[:EXAMPLE_ROWS]].tolist()))
        for cause, indices in causes.items()
    }
    missing = block.count_missing(rows) if isinstance(block, DerivedBlock) else {}
    rows, groups, hashes = rows[usable] if causes else rows, {}, {}
    for column in plan.groupings:
        labels = rows.labels[column]
        keys, sizes = hash_labels(labels.levels, plan.seed), np.bincount(labels.codes, minlength=len(labels.levels))
        present = np.flatnonzero(sizes)
        present = present[np.argsort(keys[present])]
        groups[column], hashes[get_group_key(column)] = Totals(((keys[present], sizes[present]),)), keys[labels.codes]
    rows = attach_indices(plan, rows, 0, hashes)
    levels = {column: labels.count_levels() for column, labels in rows.labels.items()}
    for column, counts in levels.items():
        if len(counts) > MAX_COLUMNS:
            raise InputError(
                f"Column {column!r} has more than the limit of {MAX_COLUMNS:,} levels. "
                f"Absorb it, as in --formula 'y ~ x | {quote_column(column)}', or leave it out."
            )
    frequencies = rows.numbers[str(weights)] if plan.sampling_design.frequency_column else None
    arguments: dict[tuple[object, str], Moments] = {}
    computed: dict[object, Moments] = {}
    responses = {design.response.key for design in plan.specification.designs}
    # One design may have learned a variable that another has not, so they are not merged here.
    for variable in [*(design.response, *design.include_instruments().inputs) for design in plan.specification.designs]:
        if call := next(iter_unlearned_calls(variable), None):
            values = evaluate_expression(call.args[0], variable, rows)
            is_finite = np.isfinite(values)
            arguments[variable.key, ast.unparse(call)] = Moments.from_values(
                values[is_finite], None if frequencies is None else frequencies[is_finite]
            )
        elif variable.kind == "basis" or (variable.key in responses and not variable.is_column):
            computed[variable.key] = Moments.from_values(evaluate_variable(variable, rows))
    keys = compute_sort_keys(rows, plan.seed)
    return SampleStatistics(
        counts=(len(rows),),
        left_out=left_out,
        missing=missing,
        moments={column: Moments.from_values(rows.numbers[column]) for column in plan.numbers},
        arguments=arguments,
        values=computed,
        levels=levels,
        subsamples=(rows[np.flatnonzero(keys < sample_rate)],),
        log_weights=float(np.log(rows.numbers[weights]).sum()) if weights else 0.0,
        groups=groups,
        times=Totals.count_keys(rows.numbers[time][keys * expected < MAX_TIMES]) if time else None,
        periods=Periods.from_times(rows.numbers[time]) if time else None,
        expanded_moments={}
        if frequencies is None
        else {name: Moments.from_values(rows.numbers[name], frequencies) for name in plan.numbers},
    )


def _learn_centering(statistics: SampleStatistics, variable: Variable) -> Variable:
    if not (call := next(iter_unlearned_calls(variable), None)):
        return variable
    moments = statistics.arguments[variable.key, ast.unparse(call)]
    sample_sd = moments.sd * (moments.count / max(1, moments.count - 1)) ** 0.5
    state = (moments.mean, sample_sd if get_function_name(call) == "scale" and sample_sd else 1.0)
    return replace(variable, state=variable.state | {ast.unparse(call): state})
