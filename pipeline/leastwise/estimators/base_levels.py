"""Makes a declared base level the reference of an interaction whose full set of levels is collinear with the rest."""

from dataclasses import replace

import numpy as np

from leastwise.design.matrix import drop_base_level, get_column_names
from leastwise.estimators.ols import LinearFit
from leastwise.estimators.triangular_solve import solve_least_squares
from leastwise.results.model import Design
from leastwise.sample.model_matrix import ModelMatrix

NO_BASE_EXPRESSIONS = ("_0", "C(_0)")


def apply_declared_bases(model_matrix: ModelMatrix, fit: LinearFit) -> Design | None:
    """Return the design of `model_matrix` without the base levels' columns that `fit` shows to be redundant, if any.

    ``treated:C(year, base=2018)`` is coded with every year, because ``treated`` is no term. If fixed effects or other
    terms span ``treated``, one year is aliased, and that would be the last. The column space does not change.
    """
    design, model, sample = model_matrix.design, fit.full_sample, model_matrix.sample
    if not (model.aliases and any(term.full for term in design.terms)):
        return None
    pinned = {sample.table.find_column(name) for name, rule in sample.settings.columns.items() if rule.base is not None}
    categories = (variable for variable in design.variables.values() if variable.kind == "category")
    declared = {v.name for v in categories if v.expression not in NO_BASE_EXPRESSIONS or v.columns[0] in pinned}

    def compute_rank(candidate: Design) -> int:
        is_kept = np.isin(model_matrix.names, get_column_names(candidate))
        columns = model_matrix.columns[is_kept[model_matrix.columns]]
        return solve_least_squares(fit.factors.full_sample, columns, model_matrix.magnitudes).rank

    terms = list(design.terms)
    for index, term in enumerate(design.terms):
        for name in term.full if term.variables[1:] and declared & {*term.variables} else ():
            candidate = [*terms[:index], drop_base_level(design, terms[index], name), *terms[index + 1 :]]
            if candidate[index].names and compute_rank(replace(design, terms=tuple(candidate))) == model.solution.rank:
                terms = candidate
    return None if tuple(terms) == design.terms else replace(design, terms=tuple(terms))
