"""Splits the change in the response's mean between two sets of rows into contributions and an unexplained part.

An interaction's factors are centered on the midpoint of their means in the two sets. Each predictor then gets its
effect at the others' means, and the interaction only what their association adds, whatever the base levels.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.covariance.estimator import ScoreBatch
from leastwise.covariance.passes import build_covariance_estimator, summarize_all_rows
from leastwise.data.rows import Rows
from leastwise.design.matrix import encode_variable, evaluate_variable, get_term_spans
from leastwise.effects.contrasts import Contrasts, compute_contrasts
from leastwise.errors import InputError, suggest_name
from leastwise.estimators.absorbed_effects import compute_net_effects
from leastwise.estimators.linear_model import LinearModel
from leastwise.results.derived import Derived, find_source_columns
from leastwise.results.drivers import Decomposition, Endpoint
from leastwise.results.effects import Contrast
from leastwise.results.model import Design, Term
from leastwise.sample.model_matrix import Batch, ModelMatrix
from leastwise.sample.row_sets import RowMask
from leastwise.sample.usable import get_group_codes

ROUNDING_ERROR = 1e-8


@dataclass(frozen=True)
class _SetSums:
    """Weighted sums over one set of rows."""

    row_count: int
    weight: float
    response: float
    scaled: Floats  # of the batch's matrix
    moments: dict[Term, Floats]  # of the outer product of [1 | columns] of each of a term's variables
    constants: dict[str, float]  # of each offset, and of the effects of each absorbed factor
    values: dict[str, frozenset[object]]  # some distinct values of each predictor: one only if it has no other


def decompose_change(model_matrix: ModelMatrix, contrasts: Contrasts, start: Derived, end: Derived) -> Decomposition:
    """Decompose the change from the rows of `model_matrix` that meet `start` to those that meet `end`."""
    model, masks = contrasts.model, [RowMask.from_condition(model_matrix.sample, side) for side in (start, end)]
    first, second = (_sum_set(model_matrix, model, mask, side) for mask, side in zip(masks, (start, end), strict=True))
    rows = _list_changes(model, first, second)
    constants = {
        name: second.constants[name] / second.weight - total / first.weight for name, total in first.constants.items()
    }
    names = [*dict.fromkeys([*rows, *constants])]
    matrix = np.zeros((len(names), len(model.names) + 1))
    matrix[: len(rows)] += np.reshape([*rows.values()], (len(rows), matrix.shape[1]))
    values = model.predict(matrix) + [constants.get(name, 0) for name in names]
    # Each row is now estimable, but for columns that effects absorb, which contribute through those effects.
    contrasts = replace(contrasts, model=replace(model, aliases={}))
    contributions = dict(zip(names, contrasts.estimate_rows(matrix, values=values), strict=True))
    contributions |= {name: _drop_errors(contributions[name]) for name in model.design.absorbed if name in constants}

    means = [side.response / side.weight for side in (first, second)]
    unexplained = means[1] - means[0] - float(values.sum())
    unexplained = unexplained if abs(unexplained) > ROUNDING_ERROR * model.scaling.unit else 0.0
    # Two of these mark a group: the conditions name it, it has one value in each set, the sets have equal residuals.
    named = {*find_source_columns([*start.columns, *end.columns], model.design.derived)}
    fixed = {
        name
        for name, before in first.values.items()
        if len(before) == len(second.values[name] - before) == 1 == len(second.values[name])
    }
    votes = (
        (named >= {*find_source_columns([name], model.design.derived)}) + (name in fixed) + (not unexplained)
        for name in names
    )
    is_group = np.array([[False] * len(names), [count >= 2 for count in votes]], dtype=bool)
    groups, totals = tuple(itertools.compress(names, is_group[1])), unexplained + is_group @ values
    if unexplained:
        test, adjusted = _test_unexplained(model_matrix, model, masks, (first, second), is_group @ matrix, totals)
    else:
        test, adjusted = contrasts.estimate_rows(is_group @ matrix, values=totals)
    adjusted = adjusted if set(groups).isdisjoint(model.design.absorbed) else _drop_errors(adjusted)
    ranked = dict(sorted(contributions.items(), key=lambda item: (-float(np.float32(abs(item[1].estimate))), item[0])))
    ends = Endpoint(start.text, first.row_count, means[0]), Endpoint(end.text, second.row_count, means[1])
    return Decomposition(*ends, means[1] - means[0], ranked, unexplained, test, adjusted, groups)


def _list_changes(model: LinearModel, first: _SetSums, second: _SetSums) -> dict[str, Floats]:
    """Return the change in the matrix's mean row from `first` to `second`, by predictor and interaction.

    Parts whose columns are exactly collinear are joined, since the fit cannot tell them apart.
    """
    rows: dict[str, Floats] = defaultdict(lambda: np.zeros(len(model.names) + 1))
    relations = [np.flatnonzero(relation[1:]) + 1 for relation in model.aliases.values()]
    void = {int(columns[0]) for columns in relations if len(columns) == 1}  # constant, or absorbed
    for term, span in get_term_spans(model.design).items():
        moments = (side.moments[term] / side.weight for side in (first, second))
        for name, change in _split_term(model.design, term, *moments) if set(span) - void else ():
            rows[name][span] += change
    for columns in (columns for columns in relations if len(columns) > 1):
        if len(joined := sorted(name for name, row in rows.items() if row[columns].any())) > 1:
            rows[" + ".join(joined)] = np.sum([rows.pop(name) for name in joined], axis=0)
    return dict(rows)


def _drop_errors(contrast: Contrast) -> Contrast:
    return Contrast(contrast.estimate, *[math.nan] * (len(vars(contrast)) - 1))


def _sum_set(model_matrix: ModelMatrix, model: LinearModel, mask: RowMask, condition: Derived) -> _SetSums:
    """Return the sums over the rows in `mask`, or raise `InputError` if `condition` selects no row that is used."""
    effects = compute_net_effects(model) if model.absorption else []
    summarize, only = partial(_sum_batch, model, effects), partial(_select_rows, mask)
    if sums := model_matrix.reduce_selected(summarize, "Averaging", only):
        return sums
    labels = [label for name in condition.columns for label in model_matrix.sample.table.columns[name].labels]
    hint = "".join(
        f"No row has the label {label!r}. {suggest_name(label, labels)} " for label in condition.unmatched[:1]
    )
    raise InputError(
        f"The condition {condition.text[:200]} selects none of the rows used. {hint}"
        "Check --explain-from and --explain-to against the file's values, and against any --where."
    )


def _select_rows(mask: RowMask, rows: Rows) -> Ints:
    return np.flatnonzero(mask.contains_rows(rows))


def _sum_batch(model: LinearModel, effects: list[Floats], batch: Batch) -> _SetSums:
    design, rows, weights = model.design, batch.rows, batch.root_weights**2
    moments = {}
    for term in design.terms:
        encoded = (encode_variable(design.variables[name], name in term.full, rows) for name in term.variables)
        *others, last = (np.vstack([np.ones(len(rows)), columns]) for columns in encoded)
        moments[term] = reduce(lambda product, columns: product[..., None, :] * columns, others, weights) @ last.T
    constants: dict[str, float] = defaultdict(float)
    for offset in design.offsets:
        constants[":".join(offset.columns)] += weights @ evaluate_variable(offset, rows)
    for index in model.absorption.solved.essential if model.absorption else ():
        constants[design.absorbed[index]] += weights @ effects[index][get_group_codes(rows, design.absorbed[index])]
    response = float(weights @ evaluate_variable(design.response, rows))
    values: dict[str, frozenset[object]] = {}
    for name in design.predictors:
        labels, numbers = rows.labels.get(name), rows.numbers.get(name, weights)
        values[name] = frozenset(labels.count_levels() if labels else (numbers.min(), numbers.max()))
    scaled = batch.root_weights @ batch.matrix
    return _SetSums(len(rows), float(weights.sum()), response, scaled, moments, dict(constants), values)


def _split_term(design: Design, term: Term, first: Floats, second: Floats) -> Iterator[tuple[str, Floats]]:
    """Yield the part of the change in the means of `term`, from `first` to `second`, for each set of its variables."""
    axes, change = range(first.ndim), second - first
    centers = [np.moveaxis(first + second, axis, -1)[(0,) * (first.ndim - 1)][1:] / 2 for axis in axes]
    for axis, center in enumerate(centers):
        moved = np.moveaxis(change, axis, -1)
        moved[..., 1:] -= moved[..., :1] * center
    change[np.abs(change) < 1e-12 * (np.abs(first) + np.abs(second))] = 0  # the rounding error of equal moments
    for is_member in filter(any, itertools.product((False, True), repeat=first.ndim)):
        part = change[tuple(slice(1, None) if flag else slice(1) for flag in is_member)]
        for axis in (axis for axis in axes if not is_member[axis]):
            part = part * centers[axis].reshape(-1, *[1] * (first.ndim - 1 - axis))
        members = itertools.compress(term.variables, is_member)
        columns = {column for name in members for column in design.variables[name].columns}
        yield ":".join(column for column in design.predictors if column in columns), part.ravel(order="F")


def _test_unexplained(
    model_matrix: ModelMatrix,
    model: LinearModel,
    masks: list[RowMask],
    sums: tuple[_SetSums, _SetSums],
    rows: Floats,
    values: Floats,
) -> list[Contrast]:
    """Test `values`, each of which is d′e + l′b: the difference between two mean residuals, plus one of `rows` l.

    With l in coordinates c, the scores are (d - Q Q′d + Q c) e. The residuals keep the difference, and d keeps its part
    in any absorbed effects. Both make the interval conservative.
    """
    weights = np.array([-1 / sums[0].weight, 1 / sums[1].weight])
    fitted = model.compute_basis(weights[None] @ np.array([side.scaled for side in sums]))
    added = model.evaluate_contrasts(rows)[1]
    estimator = build_covariance_estimator(model_matrix, model.solution.rank, len(rows))
    compute_scores = partial(_compute_scores, model, masks, weights, added - fitted)
    inference = estimator.compute_inference(
        summarize_all_rows(estimator, model_matrix, compute_scores, "Averaging"), None, values
    )
    robust = inference.test_contrasts(np.eye(len(rows)), model.confidence, estimates=values, scale=model.scaling.unit)
    variances = np.maximum(0, np.abs(weights).sum() - np.sum(fitted**2)) + np.sum(added**2, axis=1)
    return compute_contrasts(model, np.sqrt(variances), robust)


def _compute_scores(
    model: LinearModel, masks: list[RowMask], weights: Floats, coordinates: Floats, batch: Batch
) -> ScoreBatch:
    basis, residuals, leverage, is_exact = model.compute_row_terms(batch)
    differences = weights @ np.array([mask.contains_rows(batch.rows) for mask in masks]) * batch.root_weights
    return ScoreBatch.from_fit(batch.rows, differences[:, None] + basis @ coordinates.T, residuals, leverage, is_exact)
