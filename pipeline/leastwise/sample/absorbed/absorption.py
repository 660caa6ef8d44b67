"""The effects of the absorbed factors in every column of [X | y], found from mergeable sums."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.data.rows import Rows
from leastwise.engine.level_sums import LevelSums
from leastwise.engine.memory import release_unused_memory
from leastwise.sample.absorbed.cross_table import CrossTable, CrossTables
from leastwise.sample.absorbed.equations import SolvedEffects, is_nested_in, solve_effects
from leastwise.sample.usable import get_group_codes


@dataclass(frozen=True)
class Absorption:
    """The effects of `factors` in scaled units. Each factor's effects have a weighted mean of 0."""

    factors: tuple[str, ...]
    means: Floats  # of [X | y]
    solved: SolvedEffects

    @classmethod
    def from_sums(cls, factors: tuple[str, ...], table: CrossTable, sums: list[Floats], center: Floats) -> Self:
        """Solve for the effects from the cross-`table` and the level `sums` of the columns less `center`."""
        solved, means = solve_effects(table, sums), center.copy()
        for effects, weights in zip(solved.effects, solved.weights, strict=True):
            mean = means + effects @ weights / weights.sum() - means  # as much of it as `means` can take exactly
            effects -= mean[:, None]
            means += mean
        # A row's effects are looked up together, so they are contiguous.
        return cls(factors, means, replace(solved, effects=list(map(np.asfortranarray, solved.effects))))

    @property
    def rank(self) -> int:
        """The degrees of freedom that the effects use."""
        return self.solved.rank

    @cached_property
    def group_count(self) -> int:
        """The number of connected groups. Effects can be compared only within one."""
        largest = self.solved.essential[0]
        return len(np.unique(self.solved.groups[largest][self.solved.weights[largest] > 0]))

    @property
    def is_exact(self) -> bool:
        """Whether the leverages are exact."""
        return len(self.solved.essential) == 1 or self.solved.exact_leverage is not None

    def _get_codes(self, rows: Rows) -> list[Ints]:
        return [get_group_codes(rows, factor) for factor in self.factors]

    def sum_effects(self, rows: Rows) -> Floats:
        """Return the sum of the effects of each of `rows`, with a row for each column of [X | y]."""
        solved, codes = self.solved, self._get_codes(rows)
        first, *others = (solved.effects[index].T.take(codes[index], axis=0) for index in solved.essential)
        for effects in others:
            first += effects
        return first.T

    def has_effects(self, rows: Rows) -> Mask:
        """Mark the `rows` whose levels all have effects, in one connected group."""
        solved, codes = self.solved, self._get_codes(rows)
        observed = [known[levels] for known, levels in zip(self._observed_levels, codes, strict=True)]
        covered = np.logical_and.reduce(observed)
        if self.group_count > 1:
            first, *others = (solved.groups[index][codes[index]] for index in solved.essential)
            covered &= np.logical_and.reduce([first == other for other in others])
        return np.asarray(covered)

    @cached_property
    def _observed_levels(self) -> list[Mask]:
        return [weights > 0 for weights in self.solved.weights]

    def compute_leverage(self, rows: Rows) -> Floats:
        """Return the effects' part of each leverage, for a weight of 1.

        Unless it is exact, it is Σ 1/W - (factors - 1)/n over the row's levels, as in a balanced panel.
        """
        solved, codes = self.solved, self._get_codes(rows)
        if solved.exact_leverage:
            return solved.exact_leverage(codes)
        overlap = (len(solved.essential) - 1) / self._total_weight
        return np.asarray(sum(1 / solved.weights[index][codes[index]] for index in solved.essential) - overlap)

    def compute_total_leverage(self, totals: Sequence[Floats]) -> float:
        """Return the effects' part of the leverage of a sum of rows, whose dummies sum to `totals`, by factor."""
        solved = self.solved
        if solved.exact_leverage:
            return solved.exact_leverage.compute_total(totals, solved.weights)
        overlap = (len(solved.essential) - 1) * totals[solved.essential[0]].sum() ** 2 / self._total_weight
        return float(sum(totals[index] ** 2 @ (1 / solved.weights[index]) for index in solved.essential) - overlap)

    @cached_property
    def _total_weight(self) -> float:
        return float(self.solved.weights[0].sum())


@dataclass(frozen=True)
class AbsorptionCounts:
    """What the small-sample factors count, as fixest does: without singletons."""

    row_count: int
    clusters: tuple[int, ...]
    parameters: int  # for clustered errors: 1, and the other levels of each factor that is nested in no cluster
    level_rows: tuple[Floats, ...]  # for each factor, with the singletons


@dataclass(frozen=True)
class FixedEffects:
    """The effects fitted on the full sample and on the training rows, with the full sample's counts."""

    full_sample: Absorption
    training: Absorption
    counts: AbsorptionCounts

    def select_columns(self, columns: Ints) -> FixedEffects:
        """Return the effects in these `columns` of [X | y]."""

        def select(absorption: Absorption) -> Absorption:
            effects = [np.asfortranarray(values[columns]) for values in absorption.solved.effects]
            return Absorption(
                absorption.factors, absorption.means[columns], replace(absorption.solved, effects=effects)
            )

        full_sample = select(self.full_sample)
        return FixedEffects(
            full_sample, full_sample if self.training is self.full_sample else select(self.training), self.counts
        )


@dataclass(frozen=True)
class AbsorptionSums:
    """The mergeable sums from which the effects are solved."""

    levels: dict[str, LevelSums]  # by factor; a level's held-out rows count as a level of their own
    cells: CrossTables  # of the factors, the other clusters, and whether a row is held out


def sum_levels(
    factors: Sequence[str],
    sizes: dict[str, int],
    rows: Rows,
    values: Floats,
    weights: Floats | None,
    holdout: Mask,
    frequencies: Floats | None = None,
) -> AbsorptionSums:
    """Sum `rows`, of which `holdout` marks the held-out ones.

    `values` has a row for each column of [X | y], times `weights`. `sizes` lists `factors` first. Each row counts as
    often as any `frequencies` say.
    """
    codes = {column: get_group_codes(rows, column) for column in sizes}
    keys = ((name, codes[name] + sizes[name] * holdout) for name in factors)
    levels = {name: LevelSums.from_rows(2 * sizes[name], indices, values) for name, indices in keys}
    compact: tuple[Ints, ...] = (*(indices.astype(np.int32) for indices in codes.values()), holdout.view(np.int8))
    return AbsorptionSums(levels, CrossTables((CrossTable((*sizes.values(), 2), compact, frequencies, weights),)))


def find_effects(sums: AbsorptionSums, groupings: list[str], clusters: Sequence[str], center: Floats) -> FixedEffects:
    """Solve `sums` of the columns less `center`. `groupings` name its table's axes, with `clusters` among them."""
    factors, table = tuple(sums.levels), sums.cells.to_table()
    halves = [np.hsplit(by_level.consolidate()[1], 2) for by_level in sums.levels.values()]  # training, held out
    del sums
    release_unused_memory()  # The parts of the table were as large as it is.
    counts = _count_parameters(table, len(factors), [groupings.index(column) for column in clusters])
    full_sample = Absorption.from_sums(factors, table, [training + held_out for training, held_out in halves], center)
    if not table.codes[-1].any():
        return FixedEffects(full_sample, full_sample, counts)
    table = table.select_cells(table.codes[-1] == 0, len(factors))
    return FixedEffects(full_sample, Absorption.from_sums(factors, table, [half[0] for half in halves], center), counts)


def _count_parameters(table: CrossTable, factors: int, clusters: list[int]) -> AbsorptionCounts:
    level_rows = tuple(table.sum_margin(factor, table.rows) for factor in range(factors))
    kept = table.drop_singletons(factors) if any((rows == 1).any() for rows in level_rows) else table
    levels = [
        int(np.count_nonzero(level_rows[axis] if kept is table and axis < factors else kept.sum_margin(axis, None)))
        for axis in range(len(table.shape) - 1)
    ]
    free = [axis for axis in range(factors) if not any(axis == i or is_nested_in(kept, axis, i) for i in clusters)]
    row_count = len(kept) if kept.rows is None else int(kept.rows.sum())
    parameter_count = 1 + sum(levels[axis] - 1 for axis in free)
    return AbsorptionCounts(row_count, tuple(levels[axis] for axis in clusters), parameter_count, level_rows)
