"""Adjusted means, as Stata's margins gives them, and their pairwise differences."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from leastwise.arrays import Floats
from leastwise.data.rows import LabelColumn
from leastwise.design.matrix import build_matrix, get_term_spans, sum_offsets
from leastwise.effects.contrasts import Contrasts
from leastwise.effects.predictors import Scenario
from leastwise.results.effects import Contrast
from leastwise.results.model import Design
from leastwise.sample.model_matrix import Batch, ModelMatrix

MAX_LEVELS_PAIRED = 50  # Beyond this, each level is set against the first alone.


@dataclass(frozen=True)
class AdjustedMeans:
    """The adjusted mean of each level, and their pairwise differences."""

    means: dict[str, Contrast]
    pairs: dict[tuple[str, str], Contrast]  # by the later level and the earlier one
    cells: dict[str, Scenario]  # for each level: the column's value, and those of the factors that it is nested in

    @property
    def named_pairs(self) -> dict[str, Contrast]:
        """The differences, keyed by "later - earlier"."""
        return {f"{later} - {earlier}": pair for (later, earlier), pair in self.pairs.items()}


def compute_adjusted_means(model_matrix: ModelMatrix, contrasts: Contrasts, column: str) -> AdjustedMeans:
    """Return the weighted mean prediction over the rows used, with `column` set to each level in turn.

    A nested factor is set together with the factors that contain it, and is compared only within them. Factors that
    are nested in `column` take the levels that occur in it, in proportion to their weights.
    """
    ancestors, descendants = model_matrix.design.find_nesting(column)
    if ancestors or descendants:
        cells, rows = _compute_nested_rows(model_matrix, contrasts, [*ancestors, column], descendants)
    else:
        cells = {level: {column: level} for level in contrasts.predictors[column].levels}
        rows = compute_mean_rows(model_matrix, contrasts, [*cells.values()])
    levels, pairs = list(cells), _list_pairs([[cell[name] for name in ancestors] for cell in cells.values()])
    offset, rows[:, -1] = float(rows[0, -1]), 0
    gaps = np.reshape([rows[later] - rows[earlier] for earlier, later in pairs], (-1, rows.shape[1]))
    means = dict(zip(levels, contrasts.estimate_rows(rows, constant=offset), strict=True))
    keys = [(levels[later], levels[earlier]) for earlier, later in pairs]
    return AdjustedMeans(means, dict(zip(keys, contrasts.estimate_rows(gaps, len(pairs) or 1), strict=True)), cells)


def _list_pairs(parents: Sequence[object]) -> list[tuple[int, int]]:
    """Return the pairs of indices to compare: those within each run of equal `parents`."""
    pairs: list[tuple[int, int]] = []
    for _, group in itertools.groupby(range(len(parents)), parents.__getitem__):
        first, *others = indices = list(group)
        is_many = len(parents) > MAX_LEVELS_PAIRED
        pairs += [(first, other) for other in others] if is_many else itertools.combinations(indices, 2)
    return pairs


def compute_mean_rows(model_matrix: ModelMatrix, contrasts: Contrasts, scenarios: Sequence[Scenario]) -> Floats:
    """Return the mean row of the matrix under each of `scenarios`, with the mean offset in place of y.

    All `scenarios` set the same columns.
    """
    design, spans, columns = model_matrix.design, get_term_spans(model_matrix.design), scenarios[0].keys()
    terms = [term for term in design.terms if columns & design.get_term_columns(term)]
    mixed = replace(design, terms=tuple(term for term in terms if design.get_term_columns(term) - columns))
    sums = model_matrix.reduce(partial(_sum_rows, design, mixed, scenarios), "Averaging")
    rows = np.tile(sums.observed / sums.observed[0], (len(scenarios), 1))
    indices = [i for term in terms for i in spans[term]]
    rows[:, indices] = contrasts.build_scenario_matrix(scenarios)[:, indices]
    if mixed.terms:
        rows[:, [i for term in mixed.terms for i in spans[term]]] = sums.by_scenario[:, 1:-1] / sums.observed[0]
    return np.asarray(rows)


def _compute_nested_rows(
    model_matrix: ModelMatrix, contrasts: Contrasts, path: Sequence[str], descendants: Sequence[str]
) -> tuple[dict[str, Scenario], Floats]:
    """Return each combination of `path` that occurs, by label, and its mean row, averaged over `descendants`.

    The label is the level of the last column of `path` or, if that is ambiguous, all levels, as in "north / 2".
    """
    levels = {name: tuple(contrasts.predictors[name].levels) for name in (*path, *descendants)}
    weights = dict(sorted(model_matrix.reduce(partial(_sum_cell_weights, levels), "Counting cells").items()))
    cells = [[names[code] for names, code in zip(levels.values(), codes, strict=True)] for codes in weights]
    rows = compute_mean_rows(model_matrix, contrasts, [dict(zip(levels, cell, strict=True)) for cell in cells])
    members: dict[tuple[str, ...], list[int]] = {}
    for index, cell in enumerate(cells):
        members.setdefault(tuple(cell[: len(path)]), []).append(index)
    is_unique = len({key[-1] for key in members}) == len(members)
    cell_weights = np.array([*weights.values()])
    means = [np.average(rows[indices], axis=0, weights=cell_weights[indices]) for indices in members.values()]
    labels = {key: key[-1] if is_unique else " / ".join(key) for key in members}
    return {label: dict(zip(path, key, strict=True)) for key, label in labels.items()}, np.array(means)


def _sum_cell_weights(levels: dict[str, tuple[str, ...]], batch: Batch) -> dict[tuple[int, ...], float]:
    """Return the weight of each combination of indices into `levels` that `batch` has."""
    codes = np.column_stack([batch.rows.labels[name].get_level_indices(names) for name, names in levels.items()])
    cells, inverse = np.unique(codes, axis=0, return_inverse=True)
    weights = np.bincount(inverse.ravel(), batch.root_weights**2)
    return dict(zip(map(tuple, cells.tolist()), weights.tolist(), strict=True))


@dataclass(frozen=True)
class _RowSums:
    observed: Floats
    by_scenario: Floats  # of the terms in which a column that is set meets one that is not


def _sum_rows(design: Design, mixed: Design, scenarios: Sequence[Scenario], batch: Batch) -> _RowSums:
    rows, weights = batch.rows, batch.root_weights**2
    observed = weights @ build_matrix(design, rows)
    observed[-1] = weights @ sum_offsets(design, rows)
    by_scenario = []
    for scenario in scenarios if mixed.terms else ():
        numbers, labels = {**rows.numbers}, {**rows.labels}
        for column, value in scenario.items():
            if isinstance(value, str):
                labels[column] = LabelColumn(np.zeros(len(rows), np.intp), pa.array([value], pa.string()))
            else:
                numbers[column] = np.full(len(rows), value)
        by_scenario.append(weights @ build_matrix(mixed, replace(rows, numbers=numbers, labels=labels)))
    return _RowSums(observed, np.array(by_scenario))
