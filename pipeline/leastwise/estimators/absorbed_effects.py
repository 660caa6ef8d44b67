"""Summarizes, serializes and restores the absorbed fixed effects of a linear model."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy from scipy import sparse

from leastwise.arrays import Floats
from leastwise.data.sources.arrow import to_numpy
from leastwise.errors import InputError
from leastwise.estimators.linear_model import LinearModel
from leastwise.estimators.triangular_solve import ZERO_EFFECT_TOLERANCE
from leastwise.results.absorbed import Absorbed, AbsorbedFactor, LevelEffect
from leastwise.results.model import Model, StoredCrossTable, StoredEffects
from leastwise.sample.absorbed.absorption import Absorption
from leastwise.sample.absorbed.equations import ExactLeverage, SolvedEffects
from leastwise.sample.model_matrix import ModelMatrix

MAX_COLUMN_EFFECTS = 100_000  # Beyond this, the slopes' variance adds little to an interval.
MAX_STORED_CELLS = 200_000  # of the cross-tables
MAX_LISTED_LEVELS = 5
BIN_COUNT = 24


def compute_net_effects(model: LinearModel) -> list[Floats]:
    """Return each absorbed factor's effects on the response of `model`, a = a(y) - a(X) b, in original units."""
    assert model.absorption
    weights = np.append(-model.solution.coefficients[1:], 1) * model.scaling.unit
    return [weights @ effects for effects in model.absorption.solved.effects]


def require_within_variation(model: LinearModel) -> None:
    """Raise `InputError` if the fixed effects of `model` absorb all variation of its response."""
    tolerance = ZERO_EFFECT_TOLERANCE**2 * model.row_count
    if model.absorption and model.solution.is_exact and model.explained_squares < tolerance:
        raise InputError(
            f"The target {model.design.response.name!r} does not vary within {' and '.join(model.design.absorbed)}, "
            "so the fixed effects leave nothing to explain. Take them out of the formula."
        )


def summarize_absorbed_effects(model_matrix: ModelMatrix, model: LinearModel) -> Absorbed | None:
    """Return the `Absorbed` record of `model`, or None if `model_matrix` has no fixed effects."""
    if not (fixed_effects := model_matrix.fixed_effects):
        return None
    absorption, factors, first = fixed_effects.full_sample, [], fixed_effects.full_sample.solved.essential[0]
    level_rows = fixed_effects.counts.level_rows[first]
    largest = np.bincount(absorption.solved.groups[first], level_rows * (level_rows > 1)).argmax()
    for index, (column, effects) in enumerate(zip(absorption.factors, compute_net_effects(model), strict=True)):
        row_counts = fixed_effects.counts.level_rows[index]
        names, weights = model_matrix.sample.level_names[column], absorption.solved.weights[index]
        # A singleton's effect is one row's noise, and effects are comparable only within a connected group.
        is_comparable = (absorption.solved.groups[index] == largest) | (index not in absorption.solved.essential)
        ranked = np.flatnonzero((row_counts > 1) & is_comparable)
        ranked = ranked[np.argsort(effects[ranked], kind="stable")]
        limit = min(MAX_LISTED_LEVELS, len(ranked) // 2)
        extremes = [*ranked[:limit].tolist(), *ranked[::-1][:limit].tolist()]
        listed = tuple(LevelEffect(names[i].as_py(), float(effects[i]), int(row_counts[i])) for i in extremes)
        values = effects[ranked] if len(ranked) else effects
        low, high = float(values.min()), float(values.max())
        bins = np.digitize(values, np.linspace(low, high, BIN_COUNT + 1)[1:-1])
        singletons = names.take(np.flatnonzero(row_counts == 1)).to_pylist()
        factor = AbsorbedFactor(
            column=column,
            levels=len(effects),
            redundant=index not in absorption.solved.essential,
            sd=float(np.sqrt(weights @ (effects / model.scaling.unit) ** 2 / weights.sum()) * model.scaling.unit),
            minimum=low,
            maximum=high,
            histogram=tuple((np.bincount(bins, minlength=BIN_COUNT) / len(values)).tolist()),
            lowest=listed[:limit],
            highest=listed[limit:],
            singletons=len(singletons),
            first_singletons=tuple(sorted(singletons)[:MAX_LISTED_LEVELS]),
        )
        factors.append(factor)
    terms = tuple(model.names[i] for i, relation in model.aliases.items() if np.count_nonzero(relation[1:]) == 1)
    singleton_rows = model.row_count - fixed_effects.counts.row_count
    return Absorbed(tuple(factors), absorption.rank, singleton_rows, absorption.group_count, terms, absorption.is_exact)


def serialize_effects(model: LinearModel, level_names: Mapping[str, pa.StringArray]) -> dict[str, StoredEffects]:
    """Return the effects of each essential factor of `model`, sorted by its labels in `level_names`."""
    if not (absorption := model.absorption):
        return {}
    solved, stored = absorption.solved, {}
    is_small = sum(effects.size for effects in solved.effects) <= MAX_COLUMN_EFFECTS
    for index, (column, net) in enumerate(zip(absorption.factors, compute_net_effects(model), strict=True)):
        if index in solved.essential:
            order = pc.sort_indices(level_names[column])
            labels, order = level_names[column].take(order).to_pylist(), to_numpy(order.cast(pa.int64()))
            columns = solved.effects[index][:-1, order] * model.scaling.scale[1:-1, None] if is_small else ()
            stored[column] = StoredEffects(
                effects=dict(zip(labels, net[order].tolist(), strict=True)),
                weights=tuple(solved.weights[index][order].tolist()),
                groups=tuple(solved.groups[index][order].tolist()) if absorption.group_count > 1 else (),
                column_effects={name: tuple(row.tolist()) for name, row in zip(model.names[1:], columns, strict=False)},
            )
    return stored


def serialize_cross_tables(
    model: LinearModel, level_names: Mapping[str, pa.StringArray]
) -> tuple[StoredCrossTable, ...]:
    """Return the cross-tables behind the exact leverages of `model`, in the level order of `serialize_effects`.

    There are none if they are too large, or if they are balanced, so that the approximate leverages are exact.
    """
    if not (model.absorption and (exact := model.absorption.solved.exact_leverage)):
        return ()
    tables, factors, stored = exact.tables, model.absorption.factors, []
    is_balanced = all(table.nnz == np.prod(table.shape) and not np.ptp(table.data) for table in tables.values())
    if is_balanced or sum(table.nnz for table in tables.values()) > MAX_STORED_CELLS:
        return ()
    for (a, b), table in tables.items():
        first, second = (to_numpy(pc.sort_indices(level_names[factors[i]]).cast(pa.int64())) for i in (a, b))
        weights = table.toarray()[np.ix_(first, second)].ravel()
        cells = np.flatnonzero(weights)
        stored.append(StoredCrossTable((factors[a], factors[b]), tuple(cells.tolist()), tuple(weights[cells].tolist())))
    return tuple(stored)


def _restore_leverage(stored: Model, weights: list[Floats]) -> ExactLeverage | None:
    """Return the exact leverage of the cross-tables of `stored`, if it has any, given its level `weights`."""
    factors, tables = list(stored.fixed_effects), {}
    for table in stored.cross_tables:
        a, b = map(factors.index, table.factors)
        shape = len(weights[a]), len(weights[b])
        tables[a, b] = sparse.csr_array((table.weights, np.unravel_index(table.cells, shape)), shape=shape)
    essential = list(dict.fromkeys(factor for pair in tables for factor in pair))
    return ExactLeverage.from_tables(essential, weights, tables) if tables else None


def restore_effects(stored: Model, estimates: Floats, scale: Floats, rank: int) -> Absorption | None:
    """Return the `Absorption` of `stored`, whose effects have `rank` parameters, or None if it has no fixed effects.

    `estimates` has an entry for each column of X, and `scale` for each column of [X | y].
    """
    if not stored.fixed_effects:
        return None
    factors, effects = list(stored.fixed_effects.values()), []
    for factor in factors:
        columns = np.array(list(factor.column_effects.values()) or np.zeros((len(estimates), len(factor.effects))))
        response = np.array(list(factor.effects.values())) + estimates @ columns
        effects.append((np.column_stack([columns.T, response]) / scale).T)
    weights = [np.array(factor.weights) for factor in factors]
    groups = [np.array(factor.groups or [0] * len(factor.weights)) for factor in factors]
    solved = SolvedEffects(
        effects, weights, list(range(len(factors))), groups, rank, _restore_leverage(stored, weights)
    )
    return Absorption(tuple(stored.fixed_effects), np.array(stored.means) / scale, solved)
