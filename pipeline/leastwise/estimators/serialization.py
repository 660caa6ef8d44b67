"""Converts a `LinearModel` to and from its record in results.json."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.expressions import get_log_base
from leastwise.design.formula import format_formula
from leastwise.design.matrix import get_column_names
from leastwise.estimators.absorbed_effects import restore_effects, serialize_cross_tables, serialize_effects
from leastwise.estimators.linear_model import LinearModel
from leastwise.estimators.triangular_solve import Solution, invert_triangular
from leastwise.results.estimator import Capability
from leastwise.results.model import Design, Model
from leastwise.results.results import Results
from leastwise.sample.sample import EstimationSample
from leastwise.sample.scaling import Scaling


def serialize_model(model: LinearModel, sample: EstimationSample, smearing: float) -> Model:
    """Return the `Model` record of `model`, which was fitted on `sample` and has this `smearing` estimate."""
    kept, names, plan = model.solution.kept_columns, model.names, sample.plan
    return Model(
        formula=format_formula(model.design),
        target=model.design.response.name,
        design=model.design,
        weights=plan.sampling_design.weights,
        mean_weight=model.mean_weight,
        weight_type=plan.sampling_design.weight_type,
        cluster=plan.sampling_design.cluster,
        time=plan.sampling_design.time,
        centre=tuple(model.scaling.center[kept].tolist()),
        scale=tuple(model.scaling.scale[kept].tolist()),
        triangle=pack_triangle(model.solution.r_factor * get_axis_signs(model)[:, None]),
        focus=plan.specification.focus,
        second_cluster=(*plan.sampling_design.clusters, None, None)[1],
        unit=plan.sampling_design.unit,
        log_base=get_log_base(model.design.response) or np.nan,
        fixed_effects=serialize_effects(model, sample.level_names),
        cross_tables=serialize_cross_tables(model, sample.level_names),
        means=tuple(model.center[1:].tolist()) if model.absorption else (),
        smearing=smearing,
        aliases={names[aliased]: _name_relation(model, aliased) for aliased in model.aliases},
    )


def get_axis_signs(model: LinearModel) -> Floats:
    """Return the signs that convert the coordinates of `model` to the stored ones, where R has a positive diagonal."""
    return np.sign(model.solution.r_factor.diagonal())


def pack_triangle(matrix: Floats) -> tuple[tuple[float, ...], ...]:
    """Return each row of the square `matrix` from the diagonal on."""
    return tuple(tuple(row[index:].tolist()) for index, row in enumerate(matrix))


def unpack_triangle(rows: tuple[tuple[float, ...], ...]) -> Floats:
    """Return the upper-triangular matrix of the `rows` of `pack_triangle`."""
    return np.array([(0.0,) * (len(rows) - len(row)) + row for row in rows])


def _name_relation(model: LinearModel, aliased: int) -> dict[str, float]:
    relation = model.aliases[aliased]
    return {model.names[column]: float(relation[column]) for column in np.flatnonzero(relation) if column != aliased}


def restore_model(results: Results) -> LinearModel:
    """Return the `LinearModel` that `results` stores."""
    stored, ols, n = results.model, results.ols, results.data.rows_used
    design, indices = stored.design, {name: index for index, name in enumerate(get_column_names(stored.design))}
    if Capability.INFERENCE not in results.capabilities:
        scaling = Scaling(np.zeros(len(indices) + 1), np.ones(len(indices) + 1))
        solution = Solution.from_coefficients(to_column_vector(design, results.ridge.coefficients)[:-1], np.nan)
        return LinearModel(design, scaling, solution, n, {}, stored.mean_weight, ols.confidence, None, "ridge")
    n = round(n * stored.mean_weight) if stored.weight_type == "frequency" else n
    kept = np.array([indices[term] for term in ols.coefficients])
    center, scale = np.zeros(len(indices) + 1), np.ones(len(indices) + 1)
    center[kept], scale[kept], scale[-1] = stored.centre, stored.scale, ols.sigma or 1  # so that σ² cannot overflow
    scaling = Scaling(center, scale)
    triangle = unpack_triangle(stored.triangle)
    estimates = to_column_vector(design, {term: coefficient.estimate for term, coefficient in ols.coefficients.items()})
    rss = 0.0 if ols.perfect_fit else ols.df_residual / stored.mean_weight
    coefficients = scaling.to_scaled(estimates[:-1])
    solution = Solution(kept, triangle, invert_triangular(triangle), coefficients, rss, ols.perfect_fit)
    relations = stored.aliases if stored.knows_column_effects else {}
    aliases = {indices[name]: to_column_vector(design, {**terms, name: -1.0}) for name, terms in relations.items()}
    absorption = restore_effects(stored, estimates[1:-1], scale[1:], n - len(kept) - ols.df_residual)
    model = LinearModel(design, scaling, solution, n, aliases, stored.mean_weight, ols.confidence, absorption)
    return replace(model, estimator=results.estimator, study_designs=results.study_designs)


def to_column_vector(design: Design, by_term: Mapping[str, float]) -> Floats:
    """Return the value in `by_term` of each column of [1 | X | y] of `design`, or 0 if it has none."""
    return np.array([*(by_term.get(name, 0.0) for name in get_column_names(design)), 0.0])
