"""Solves the reduced equations S x = b of `equations` where S is too large to invert.

Conjugate gradients take a few dozen iterations if the levels are well linked, but about one for each level if they are
linked in a chain. A sparse factorization has the opposite costs: it fills in where the levels are well linked. So the
iteration runs until it has cost as much as a factorization would, and then continues with that as its preconditioner.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.csgraph import reverse_cuthill_mckee
lazy from scipy.sparse.linalg import LinearOperator, cg, splu

from leastwise.arrays import EPSILON, Floats, Ints
from leastwise.errors import InputError
from leastwise.sample.absorbed.cross_table import find_connected_groups

TOLERANCE = 1e-11  # of a column's spread
MAX_ITERATIONS = 20_000
TRIAL_ITERATIONS = 30  # cost about as much as forming and ordering a block of S
MIN_BLOCK_LEVELS = 100  # Fewer levels cannot add more iterations than their number.
MAX_FACTOR_ENTRIES = 8_000_000  # or as many as C has, if that is more
MIN_SHIFT = 1e-10  # is added to the unit diagonal of a block, which is singular
STRIP_LEVELS = 50_000  # of C that are squared at a time, to spare memory
STRIP_COUNT = 16  # in which a block of S is formed, so that a dense one is abandoned early


@dataclass(frozen=True)
class OrderedBlock:
    """The rows and columns `levels` of S + `shift` I, ordered so that factoring takes at most `operation_count`."""

    levels: Ints
    matrix: Any
    shift: float
    operation_count: float

    @cached_property
    def _factorization(self) -> Any:
        return splu(self.matrix.tocsc(), "NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def apply_pseudo_inverse(self, residuals: Floats) -> Floats:
        """Return F S F `residuals`, F being the inverse of `matrix`.

        F alone would magnify the rounding error in the null space of S, and the iteration would diverge.
        """
        once = self._factorization.solve(residuals)
        return np.asarray(once - self.shift * self._factorization.solve(once))


class ReducedSystem:
    """S = B - C′ W₁⁻¹ C scaled to a unit diagonal, from C as `cross`, W₁⁻¹ as `inverse` and B as `block`."""

    def __init__(self, cross: Any, inverse: Floats, block: Any) -> None:
        self._cross, self._inverse, self._block = cross, inverse, block
        strips = (slice(start, start + STRIP_LEVELS) for start in range(0, len(inverse), STRIP_LEVELS))
        diagonal = block.diagonal() - sum(cross[strip].power(2).T @ inverse[strip] for strip in strips)
        self._scale = np.where(diagonal > 1e-10 * block.diagonal(), diagonal, np.inf) ** -0.5
        # Where most levels meet only one or two others, as workers do firms, S is sparser than C.
        sizes = np.diff(cross.indptr).astype(float)
        is_sparse = sizes @ sizes < 4 * cross.nnz
        self._explicit = block - cross.T @ (sparse.diags_array(inverse) @ cross) if is_sparse else None

    def solve_columns(self, right: Floats, factor_ends: Sequence[int], total_weight: float) -> Floats:
        """Solve for each column of `right`. `factor_ends` has 0, then the end of each factor's levels in S."""
        scale, tolerance = self._scale[:, None], TOLERANCE * total_weight**0.5
        operator = LinearOperator((right.size, right.size), self._multiply, dtype=float)
        entry_count = 2 * self._cross.nnz + self._block.nnz if self._explicit is None else self._explicit.nnz
        solution, factored = np.zeros(right.size), list[OrderedBlock]()

        def precondition(flat: Floats) -> Floats:
            residuals = flat.reshape(right.shape)
            result = residuals.copy()
            for block in factored:
                result[block.levels] = block.apply_pseudo_inverse(residuals[block.levels])
            return result.ravel()

        def try_iterations(count: float) -> bool:
            nonlocal solution
            preconditioner = LinearOperator(operator.shape, precondition, dtype=float) if factored else None
            limits = {"rtol": 0, "atol": tolerance, "maxiter": min(int(count), MAX_ITERATIONS)}
            solution, has_failed = cg(operator, np.ravel(right * scale), solution, M=preconditioner, **limits)
            return not has_failed

        blocks = filter(None, map(self._order_block, _iter_candidate_levels(factor_ends)))
        while not (has_converged := try_iterations(TRIAL_ITERATIONS)) and (block := next(blocks, None)):
            break_even = block.operation_count / (entry_count * right.shape[1])
            if has_converged := break_even > 2 * TRIAL_ITERATIONS and try_iterations(break_even - TRIAL_ITERATIONS):
                break
            factored[:] = [*(other for other in factored if other.levels[0] not in block.levels), block]
        if not (has_converged or try_iterations(MAX_ITERATIONS)):
            raise InputError(
                f"The fixed effects did not converge in {MAX_ITERATIONS:,} iterations: too few rows link the levels of "
                "one factor through those of another. Absorb fewer factors, or keep the largest well-connected group."
            )
        columns = solution.reshape(right.shape)
        for span in itertools.starmap(slice, itertools.pairwise(factor_ends)) if factored else ():
            columns[span] -= self._project_on_groups(columns[span], span)
        return np.asarray(columns * scale)

    def _project_on_groups(self, columns: Floats, span: slice) -> Floats:
        """Return the part of `columns` that shifts all effects of a connected group of the factor at `span` alike.

        The equations do not determine it. Plain iteration leaves it at zero, but a factorization adds rounding error.
        """
        scale = self._scale[span]
        groups = find_connected_groups(self._cross[:, span], scale > 0)[2]
        entries = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
        shifts = sparse.csr_array((entries, (np.arange(len(groups)), groups)))
        squares = np.bincount(groups, entries**2)[:, None]
        return np.asarray(shifts @ (shifts.T @ columns / np.where(squares > 0, squares, 1)))

    def _multiply(self, flat: Floats) -> Floats:
        cross, scale = self._cross, self._scale[:, None]
        x = flat.reshape(len(scale), -1) * scale
        if self._explicit is not None:
            return np.ravel(self._explicit @ x * scale)
        return np.ravel((self._block @ x - cross.T @ (self._inverse[:, None] * (cross @ x))) * scale)

    def _order_block(self, span: slice) -> OrderedBlock | None:
        """Return the block of S for the levels in `span`, or None if its factor could be too large.

        The fill-in stays between each row's first entry and the diagonal, so those widths bound the entries of the
        factor, and their squares its operations. The reverse Cuthill-McKee order makes them small.
        """
        max_entries, scaling = max(MAX_FACTOR_ENTRIES, self._cross.nnz), sparse.diags_array(self._scale[span])
        cross, block = self._cross[:, span] @ scaling, (scaling @ self._block[span, span] @ scaling).tocsr()
        weighted, strips, step = (
            (cross.T @ sparse.diags_array(self._inverse)).tocsr(),
            [],
            -(-cross.shape[1] // STRIP_COUNT),
        )
        for start in range(0, cross.shape[1], step):
            strips.append(block[start : start + step] - weighted[start : start + step] @ cross)
            if sum(strip.nnz for strip in strips) > 2 * max_entries:
                return None
        # The shift exceeds the rounding error of the subtraction, so that the block is positive definite.
        shift = max(MIN_SHIFT, 64 * EPSILON * block.diagonal().max())
        matrix = sparse.vstack(strips, "csr") + shift * sparse.eye_array(cross.shape[1], format="csr")
        order = reverse_cuthill_mckee(matrix, symmetric_mode=True)
        matrix = matrix[order][:, order]
        widths = np.arange(1.0, len(order) + 1) - np.minimum.reduceat(matrix.indices, matrix.indptr[:-1])
        return None if widths.sum() > max_entries else OrderedBlock(span.start + order, matrix, shift, widths @ widths)


def _iter_candidate_levels(factor_ends: Sequence[int]) -> Iterator[slice]:
    """Yield the levels of each factor alone, then those of the two largest factors together, the three, and so on."""
    spans = [slice(start, end) for start, end in itertools.pairwise(factor_ends) if end - start >= MIN_BLOCK_LEVELS]
    yield from spans
    yield from (slice(0, span.stop) for span in spans[1:])
