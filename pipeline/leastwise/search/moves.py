"""The single changes that lead from one model to the next, and how much each would lower the RSS."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from leastwise.arrays import Floats
from leastwise.search.candidates import Candidates, FunctionalForm, Product
from leastwise.search.scoring import CandidateFit

MAX_INTERACTIONS = 6
MAX_RESHAPED = 12  # Of more numbers than this, or more pairs, a step looks only at the most promising.
MAX_PAIRS = 40
BINS = 8

# Costs are in units of deviance, n log RSS. Choosing the best of m moves gains about 2 log m by chance.
COLUMN_COST = 3
RESHAPING_COST = 2
IDENTITY_GAIN = 1  # A number reverts to the identity unless its form gains this much.


class StepwiseMove(NamedTuple):
    """Terms to remove and add, with the complexity cost in units of deviance."""

    removed: tuple[Product, ...]
    added: tuple[Product, ...]
    added_columns: int  # that the model grows by
    cost: float

    def apply_to(self, terms: tuple[Product, ...]) -> tuple[Product, ...]:
        """Return `terms` after this move, in canonical order."""
        return tuple(sorted({*terms} - {*self.removed} | {*self.added}, key=lambda term: (len(term), term)))


def list_moves(candidates: Candidates, model: CandidateFit) -> Iterator[StepwiseMove]:
    """Yield the moves that change a functional form of `model`, or add, change or remove an interaction."""

    def move(removed: Sequence[Product], added: Sequence[Product], choice: float) -> StepwiseMove:
        columns = sum(map(candidates.count_columns, added)) - sum(map(candidates.count_columns, removed))
        return StepwiseMove(tuple(removed), tuple(added), columns, choice + COLUMN_COST * columns)

    regressors = candidates.regressors
    mains = [term[0] for term in model.terms if len(term) == 1]
    interactions = {(term[0].regressor, term[1].regressor): term for term in model.terms if len(term) == 2}

    numbers = [index for index, regressor in enumerate(regressors) if regressor.is_open]
    for index in _screen_curvature(candidates, model, numbers):
        old = [term for term in model.terms if any(form.regressor == index for form in term)]
        for form in candidates.list_forms(index):
            if form != mains[index]:
                choice = RESHAPING_COST + math.log(len(numbers)) if form.df >= mains[index].df else 0
                choice = -IDENTITY_GAIN if form == FunctionalForm(index) else choice
                yield move(old, [_replace_form(candidates, term, form) for term in old], choice)

    pairs = [(a, b) for a, b in itertools.combinations(range(len(mains)), 2) if b not in regressors[a].barred]
    choice = 2 * math.log(len(pairs) or 1)
    for pair, term in interactions.items():
        yield move([term], [], -choice / 2)
        yield from (move([term], [other], 0) for other in _list_products(candidates, mains, *pair) if other != term)
    if len(interactions) < MAX_INTERACTIONS:
        for pair in _screen_pairs(candidates, model, mains, [pair for pair in pairs if pair not in interactions]):
            yield from (move([], [term], choice) for term in _list_products(candidates, mains, *pair))


def _list_products(candidates: Candidates, mains: Sequence[FunctionalForm], a: int, b: int) -> list[Product]:
    """List the interactions of `a` and `b`. A category takes a full spline: its linear part would be aliased."""
    first, second = mains[a], mains[b]
    if candidates.regressors[a].is_category or candidates.regressors[b].is_category:
        return [(first, second)]
    return sorted({(first.straight, second.straight), (first, second.straight), (first.straight, second)})


def _replace_form(candidates: Candidates, term: Product, new: FunctionalForm) -> Product:
    use_full = len(term) == 1 or any(candidates.regressors[form.regressor].is_category for form in term)
    replaced = {old: new if use_full or old.df > 1 else new.straight for old in term if old.regressor == new.regressor}
    return tuple(replaced.get(form, form) for form in term)


def _screen_curvature(candidates: Candidates, model: CandidateFit, numbers: list[int]) -> list[int]:
    """Rank by the spread of the residuals' sums over equal bins of each number."""
    if len(numbers) <= MAX_RESHAPED:
        return numbers
    ordered = model.residuals[np.array([candidates.regressors[i].order for i in numbers])]
    sums = np.add.reduceat(ordered, np.arange(BINS) * ordered.shape[1] // BINS, axis=1)
    return [numbers[i] for i in np.argsort(-(sums**2).sum(axis=1), kind="stable")[:MAX_RESHAPED]]


def _screen_pairs(
    candidates: Candidates, model: CandidateFit, mains: Sequence[FunctionalForm], pairs: list[tuple[int, int]]
) -> list[tuple[int, int]]:
    """Rank by what each product z would explain alone, (z′e)² / z′z, beyond what chance gives."""
    if len(pairs) <= MAX_PAIRS:
        return pairs
    blocks = [candidates.get_basis(form.straight) for form in mains]
    x, roots, residuals = np.vstack(blocks), candidates.root_weights, model.residuals
    squares = x * x * roots
    explained = (x * (roots * residuals) @ x.T) ** 2 / (squares @ squares.T + 1e-9) - np.mean(residuals**2)
    starts = np.cumsum([0, *map(len, blocks[:-1])])
    by_pair = np.add.reduceat(np.add.reduceat(explained, starts, axis=0), starts, axis=1)[*np.transpose(pairs)]
    return [pairs[i] for i in np.argsort(-by_pair, kind="stable")[:MAX_PAIRS]]


def compute_rss_reductions(candidates: Candidates, model: CandidateFit, moves: list[StepwiseMove]) -> Iterator[float]:
    """Yield the reduction in RSS from each move, without refitting. One that adds an aliased column gets -∞.

    With U an orthonormal basis of what only the removed terms span, and Z the added columns less their projection on
    the terms that stay, the reduction is e′Z(Z′Z)⁻¹Z′e - ‖U′y‖², e being the residuals without the removed terms.
    """
    ends = itertools.accumulate(map(candidates.count_columns, model.terms), initial=1)
    spans = dict(zip(model.terms, itertools.starmap(range, itertools.pairwise(ends)), strict=True))
    subspaces: dict[tuple[Product, ...], Floats] = {(): np.zeros((0, len(model.basis)))}
    for move in moves:
        if move.removed not in subspaces:
            indices = [index for term in move.removed for index in spans[term]]
            subspaces[move.removed] = np.linalg.qr(model.whitener[:, indices])[0].T
        freed = subspaces[move.removed] @ model.coordinates
        gained = 0.0
        if move.added:
            added = np.concatenate([candidates.get_columns(term) for term in move.added])
            shared = model.basis @ added.T
            regained = subspaces[move.removed] @ shared
            moments = added @ model.residuals + freed @ regained
            gram = added @ added.T - shared.T @ shared + regained.T @ regained
            triangle, solution, failed = lapack.dposv(gram, moments)
            aliased = failed or triangle.diagonal().min() ** 2 < 1e-6 * len(added.T)
            gained = -math.inf if aliased else moments @ solution
        yield gained - float(freed @ freed)
