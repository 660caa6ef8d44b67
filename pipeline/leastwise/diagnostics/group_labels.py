"""Finds the columns, used or not, that could label groups of dependent rows."""

from collections.abc import Collection, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.data.rows import Rows
from leastwise.diagnostics.context import DiagnosticContext
from leastwise.diagnostics.excerpt import sample_excerpt
from leastwise.engine.runner import create_inline_runner
from leastwise.engine.store import Store
from leastwise.sample.derived import find_related_columns

MIN_CODES = 8  # distinct values, for a numeric column to be treated as a group code
NUMERIC_KINDS = ("number", "date")
MAX_COLUMNS = 30
MAX_ROWS = 20_000
SKIP_REASONS = ("index", "constant", "empty", "sparse")  # those that rule out a column as a group label


class GroupLabels(NamedTuple):
    """The group `codes` of `column`, for the subsample's rows at `indices`. Numbers are `ordered`."""

    column: str
    indices: Ints
    codes: Ints
    ordered: bool


def iter_group_labels(context: DiagnosticContext, excluded: Collection[str]) -> Iterator[GroupLabels]:
    """Yield each candidate column that is not `excluded`. Large data uses the subsample's rows among its first rows."""
    names, sample, sampled = _find_candidates(context, excluded), context.sample, context.subsample.batch.rows
    unread = [name for name in names if name not in sampled.numbers]
    numbers = [name for name in unread if context.table.columns[name].kind in NUMERIC_KINDS]
    loaded, indices = sampled, np.arange(len(sampled))
    if unread:
        table = sample_excerpt(context.table, sample, max(MAX_ROWS, sample.statistics.counts[0]), contiguous=True)
        labels = [name for name in unread if name not in numbers]
        with closing(Store()) as store:
            blocks = table.select_columns(numbers, labels, create_inline_runner(store))
            loaded = Rows.concatenate([block.read_rows() for block in blocks])
        _, indices, matches = np.intersect1d(sampled.row_numbers, loaded.row_numbers, return_indices=True)
        loaded = loaded[matches]
    for name in names:
        if name in loaded.labels:
            keys: Floats | Ints = loaded.labels[name].codes
            is_present = keys >= 0
        else:
            keys = loaded.numbers[name] if name in loaded.numbers else sampled.numbers[name][indices]
            if not _is_code_like(keys[is_present := np.isfinite(keys)]):
                continue
        codes = np.unique(keys[is_present], return_inverse=True)[1]
        yield GroupLabels(name, indices[is_present], codes, name not in loaded.labels)


def _find_candidates(context: DiagnosticContext, excluded: Collection[str]) -> list[str]:
    """Return the columns other than `excluded` that have no role, labels before numbers."""
    plan, design = context.model_matrix.plan, context.design
    target = find_related_columns(context.table, (*design.response.columns, *context.settings.all_targets))
    roles = (plan.sampling_design.weights, plan.sampling_design.time, context.settings.by)
    excluded = {*excluded, *design.derived, *target, *filter(None, roles)}
    ranks = {"category": 0, "identifier": 0, "number": 1, "date": 2}
    readings, numbers = context.table.readings, context.sampled_rows.numbers
    kinds = {name: r.column.kind for name, r in readings.items() if r.skip_reason not in SKIP_REASONS}
    eligible = (
        name
        for name, kind in kinds.items()
        if name not in excluded
        and kind in ranks
        and not context.table.get_selection_error(name, as_labels=kind not in NUMERIC_KINDS)
    )
    names = (name for name in eligible if name not in numbers or _is_code_like(numbers[name][:MAX_ROWS], 0.5))
    return sorted(names, key=lambda name: (ranks[kinds[name]], name))[:MAX_COLUMNS]


def _is_code_like(values: Floats | Ints, density: float = 0) -> bool:
    """Return whether `values` are integers that repeat, and fill at least `density` of their range."""
    if not len(values) or (values != np.round(values)).any():
        return False
    return bool(max(MIN_CODES, density * np.ptp(values)) <= len(np.unique(values)) <= len(values) / 1.5)
