"""Shapley (LMG) shares of R², by predictor, from the triangular factor of the fit."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.design.matrix import INTERCEPT, get_term_spans
from leastwise.estimators.ols import LinearFit

MAX_EXACT_PREDICTORS = 12
MAX_OPERATIONS = 4e9  # about a tenth of a second
ORDER_COUNTS = (16, 1_000)  # minimum and maximum
CHUNK_CELLS = 2**20
JITTER = 1e-11  # on the diagonal, so that a column which earlier ones span adds nothing


def compute_importance(fit: LinearFit, r_squared: float, seed: int) -> dict[str, float]:
    """Return each predictor's gain in R², averaged over the orders in which they can enter, the largest first.

    A term enters with the last of its predictors. Absorbed effects enter first, under the names of their factors, so
    that the shares add up to `r_squared`. With many predictors, the orders are a sample drawn with `seed`.
    """
    model = fit.full_sample
    design, rss = model.design, model.solution.rss
    names = sorted({name for term in design.terms if term.names for name in design.get_term_columns(term)})
    if not (names and math.isfinite(r_squared)):
        return {}
    spans = ((design.get_term_columns(term), span) for term, span in get_term_spans(design).items())
    inputs = [[names.index(name) for name in columns] for columns, span in spans for _ in span]
    members = np.array(list(itertools.zip_longest(*inputs, fillvalue=len(names)))).T
    has_full_dummies = not design.has_constant and any(
        term.full == term.variables[:1] == term.variables for term in design.terms
    )
    gram = _build_gram(fit, is_centered=design.intercept or has_full_dummies)
    order_count = int(np.clip(MAX_OPERATIONS / (len(gram) ** 3 + 500 * len(gram) ** 2), *ORDER_COUNTS))
    if len(names) <= MAX_EXACT_PREDICTORS and math.comb(len(names), len(names) // 2) <= 4 * order_count:
        gains = _average_all_orders(gram, members, len(names))
    else:
        orders = np.random.default_rng(seed).random((order_count // 2, len(names))).argsort(axis=1)
        orders = np.vstack([orders, orders[:, ::-1]])
        gains = np.bincount(orders.ravel(), _compute_gains(gram, members, orders).ravel())
    explained, first = r_squared, " + ".join(design.absorbed) or INTERCEPT * has_full_dummies
    if design.absorbed:  # The predictors explain only the variance that the effects leave.
        total = fit.factors.unadjusted.full_sample.sds[-1] ** 2 * fit.factors.full_sample.row_count
        explained = float(r_squared - (1 - (rss + model.explained_squares) / total))
    elif has_full_dummies:  # They stand for an intercept, and R² counts what that explains.
        centered = fit.factors.full_sample.sds[-1] ** 2 * fit.factors.full_sample.weight
        explained = float((centered - rss) / (rss + model.explained_squares))
    shares = dict(zip(names, (gains * explained / (gains.sum() or 1)).tolist(), strict=True))
    if first:  # A single absorbed factor may also be in an interaction.
        shares[first] = shares.get(first, 0) + r_squared - explained
    return dict(sorted(shares.items(), key=lambda item: -round(item[1], 12)))


def _build_gram(fit: LinearFit, *, is_centered: bool) -> Floats:
    """Return the Gram matrix of [X | y], about its means if `is_centered`, with a unit diagonal."""
    model, matrix = fit.full_sample, fit.factors.full_sample.matrix
    ones, columns = matrix[:, :1], matrix[:, 1:]
    columns = columns - ones @ (ones.T @ columns) / (ones.T @ ones) if is_centered else columns.copy()
    # A column that is constant, or that effects absorb, holds only rounding error.
    columns[:, [index - 1 for index, relation in model.aliases.items() if np.count_nonzero(relation[1:]) == 1]] = 0
    norms = np.linalg.norm(columns, axis=0)
    columns /= np.where(norms > 0, norms, 1)
    return np.asarray(columns.T @ columns + np.diag(np.append(np.full(len(norms) - 1, JITTER), 1)))


def _compute_gains(gram: Floats, members: Ints, orders: Ints) -> Floats:
    """Return the gain in R² at each step of each of `orders`. `members` has the predictors of each column."""
    ranks = np.column_stack([orders.argsort(axis=1), np.zeros(len(orders), int)])  # The last entry pads `members`.
    gains, step = np.zeros(orders.shape), max(1, CHUNK_CELLS // gram.size)
    for start in range(0, len(orders), step):
        entries = ranks[start : start + step, members].max(axis=2)
        columns = np.column_stack([entries.argsort(axis=1, kind="stable"), np.full(len(entries), len(members))])
        factors = np.linalg.cholesky(gram[columns[:, :, None], columns[:, None, :]])
        indices = start + np.arange(len(entries))[:, None], np.sort(entries, axis=1)
        np.add.at(gains, indices, factors[:, -1, :-1] ** 2)
    return gains


def _average_all_orders(gram: Floats, members: Ints, count: int) -> Floats:
    """Return the exact Shapley values of `count` predictors, from the R² of every subset."""
    orders = np.array(list(_iter_covering_orders(count)))
    values = np.zeros(2**count)
    values[(1 << orders).cumsum(axis=1)] = _compute_gains(gram, members, orders).cumsum(axis=1)
    subsets, bits = np.arange(2**count), 1 << np.arange(count)[:, None]
    weights = np.array([*(1 / (count * math.comb(count - 1, size)) for size in range(count)), 0])
    return np.asarray((values[subsets | bits] - values) @ weights[np.bitwise_count(subsets)])


def _iter_covering_orders(count: int) -> Iterator[list[int]]:
    """Yield the fewest orders of `count` items such that every subset starts one: de Bruijn's symmetric chains."""
    chains: list[tuple[list[int], list[int]]] = [([], [])]  # the smallest subset, and the items that extend it
    for item in range(count):
        longer = [(first, [*steps, item]) for first, steps in chains]
        chains = longer + [([*first, item], steps[:-1]) for first, steps in chains if steps]
    for first, steps in chains:
        yield [*dict.fromkeys([*first, *steps, *range(count)])]
