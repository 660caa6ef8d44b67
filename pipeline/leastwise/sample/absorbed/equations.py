"""Solves D′WD a = D′W z for the effects a, D being the dummies of all factors.

The largest factor's block is diagonal, and is eliminated. With C its cross-table with the rest and B theirs, that
leaves S = B - C′ W₁⁻¹ C, which is inverted when it is small, and solved by `sparse_solve` otherwise.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
lazy from scipy import sparse

from leastwise.arrays import Floats, Ints, is_nested
from leastwise.sample.absorbed.cross_table import CrossTable, find_connected_groups
from leastwise.sample.absorbed.sparse_solve import ReducedSystem

MAX_DENSE_CELLS = 4_000_000  # of C
MAX_DENSE_LEVELS = 1_000  # of S


type PairTables = dict[tuple[int, int], Any]  # sparse cross-tables, for each pair of the essential factors in order


@dataclass(frozen=True)
class ExactLeverage:
    """h = 1/W₁ + (d - c)′ S⁺ (d - c), d being a row's dummies of the other factors and c their mean in its level."""

    largest: int
    starts: dict[int, int]  # of each other factor's dummies
    diagonal: Floats  # 1/W₁ + c′S⁺c
    across: Floats  # c′S⁺
    inverse: Floats  # S⁺
    rank: int  # of S
    tables: PairTables

    @classmethod
    def from_tables(cls, essential: Sequence[int], weights: Sequence[Floats], tables: PairTables) -> Self:
        """Invert S for the `essential` factors, the largest first, from their level `weights` and their `tables`."""
        (largest, *others), (cross, block) = essential, _assemble_blocks(essential, weights, tables)
        inverse = _invert_weights(weights[largest])
        means = cross.toarray() * inverse[:, None]
        pseudo, rank = _compute_pseudo_inverse(block.toarray() - cross.T @ means, block.diagonal())
        across = means @ pseudo
        starts = zip(others, itertools.accumulate((len(weights[factor]) for factor in others), initial=0), strict=False)
        return cls(largest, dict(starts), inverse + (across * means).sum(axis=1), across, pseudo, rank, tables)

    def compute_total(self, totals: Sequence[Floats], weights: Sequence[Floats]) -> float:
        """Return the leverage of a sum of rows, whose dummies sum to `totals`, given the level `weights` by factor."""
        shares = totals[self.largest] * _invert_weights(weights[self.largest])
        centered = np.concatenate([totals[other] - shares @ self.tables[self.largest, other] for other in self.starts])
        return float(shares @ totals[self.largest] + centered @ self.inverse @ centered)

    def __call__(self, codes: Sequence[Ints]) -> Floats:
        level, dummies = codes[self.largest], [codes[factor] + start for factor, start in self.starts.items()]
        pairs = sum(self.inverse[a, b] for a, b in itertools.product(dummies, repeat=2))
        return np.asarray(self.diagonal[level] - 2 * sum(self.across[level, dummy] for dummy in dummies) + pairs)


@dataclass(frozen=True)
class SolvedEffects:
    """The solution for all factors, with the structure that it revealed."""

    effects: list[Floats]  # for each factor, a row of effects for each column
    weights: list[Floats]  # for each factor, by level
    essential: list[int]  # the factors that no other is nested in; the rest add nothing
    groups: list[Ints]  # for each factor, the connected group of each level
    rank: int
    exact_leverage: ExactLeverage | None


def solve_effects(table: CrossTable, sums: Sequence[Floats]) -> SolvedEffects:
    """Solve for the effects of the factors of `table`. `sums` holds D′W z for each, with a row for each column z."""

    weights = [table.sum_margin(factor, table.mass) for factor in range(len(sums))]
    present = [int(np.count_nonzero(values)) for values in weights]
    essential = _find_essential_factors(table, present)
    largest, *others = essential
    effects = [np.zeros_like(values) for values in sums]
    groups: list[Ints] = [np.zeros(len(values), np.int32) for values in weights]
    inverse = _invert_weights(weights[largest])
    effects[largest] = sums[largest] * inverse
    if not others:
        return SolvedEffects(effects, weights, essential, groups, present[largest], None)

    tables = {pair: table.to_sparse(*pair) for pair in itertools.combinations(essential, 2)}
    cross, block = _assemble_blocks(essential, weights, tables)
    is_dense = cross.shape[0] * cross.shape[1] <= MAX_DENSE_CELLS and cross.shape[1] <= MAX_DENSE_LEVELS
    exact = ExactLeverage.from_tables(essential, weights, tables) if is_dense else None
    del tables
    right = np.hstack([sums[factor] for factor in others]).T - cross.T @ effects[largest].T
    ends = list(itertools.accumulate((table.shape[factor] for factor in others), initial=0))
    count, groups[largest], linked = find_connected_groups(cross, block.diagonal() > 0)

    if exact:
        solution, rank = exact.inverse @ right, exact.rank + present[largest]
    else:
        solution = ReducedSystem(cross, inverse, block).solve_columns(right, ends, float(weights[largest].sum()))
        rank = sum(present[factor] for factor in essential) - len(others) * count
    effects[largest] -= (cross @ solution).T * inverse
    for factor, (start, end) in zip(others, itertools.pairwise(ends), strict=True):
        effects[factor], groups[factor] = np.ascontiguousarray(solution[start:end].T), linked[start:end]
    return SolvedEffects(effects, weights, essential, groups, rank, exact)


def _invert_weights(weights: Floats) -> Floats:
    return np.divide(1, weights, out=np.zeros_like(weights), where=weights > 0)


def _assemble_blocks(essential: Sequence[int], weights: Sequence[Floats], tables: PairTables) -> tuple[Any, Any]:
    """Return C and B of the `essential` factors, from their level `weights` and their `tables`."""
    largest, *others = essential

    def get_block(a: int, b: int) -> Any:
        return sparse.diags_array(weights[a]) if a == b else tables[a, b] if (a, b) in tables else tables[b, a].T

    crosses = [tables[largest, factor] for factor in others]
    block = sparse.block_array([[get_block(a, b) for b in others] for a in others], format="csr")
    return crosses[0] if len(others) == 1 else sparse.hstack(crosses, "csr"), block


def _find_essential_factors(table: CrossTable, present: Sequence[int]) -> list[int]:
    """Return the factors, the largest first, without those that a larger one is nested in."""
    kept: list[int] = []
    for factor in sorted(range(len(present)), key=lambda factor: -present[factor]):
        if not any(is_nested_in(table, other, factor) for other in kept):
            kept.append(factor)
    return kept


def is_nested_in(table: CrossTable, inner: int, outer: int) -> bool:
    """Return whether each level of axis `inner` of `table` lies in one of `outer`. The first rows often refute it."""
    return all(is_nested(table.codes[inner][:rows], table.codes[outer][:rows]) for rows in (50_000, None))


def _compute_pseudo_inverse(matrix: Floats, sizes: Floats) -> tuple[Floats, int]:
    scale = np.where(sizes > 0, sizes, 1) ** -0.5
    values, vectors = np.linalg.eigh(matrix * np.outer(scale, scale))
    kept = values > 1e-10
    axes = vectors[:, kept] * scale[:, None]
    return axes / values[kept] @ axes.T, int(kept.sum())
