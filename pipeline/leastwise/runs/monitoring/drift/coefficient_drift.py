"""Coefficient drift between two runs, in standard errors of the difference."""

import numpy as np
from scipy import special

from leastwise.arrays import Floats
from leastwise.design.matrix import INTERCEPT
from leastwise.results.changes import CoefficientChange, RowTurnover
from leastwise.results.estimator import Capability
from leastwise.results.model import Variable
from leastwise.results.results import Results
from leastwise.runs.monitoring.drift.new_rows import NewRowSums
from leastwise.runs.monitoring.drift.stored_fit import StoredFit

FAMILY_ALPHA = 0.03  # shared among the coefficients
TERM_ALPHA = 0.002  # enough to detect a drift of five standard errors
MIN_SAMPLED_ROWS = 200
EDGE_LEVERAGE = 3  # the leverage of a row at either end of a trend, relative to the mean
MIN_INFORMATION = 0.25  # of the variance of the difference that typical new rows would give a coefficient
MIN_VARIANCE = 1e-10  # relative to the coefficient's variance; a smaller difference is rounding error


def has_same_terms(before: Results, after: Results) -> bool:
    """Return whether the models agree in intercept, terms, kinds, weights, effects, offsets and instruments."""

    def get_signature(results: Results) -> object:
        design = results.model.design
        kinds = {name: variable.kind for name, variable in design.variables.items()}
        terms, offsets = {term.name for term in design.terms}, {offset.key for offset in design.offsets}
        instruments = design.instruments and {term.name for term in design.instruments.terms}
        return design.intercept, terms, kinds, results.model.weights, {*design.absorbed}, offsets, instruments

    return get_signature(before) == get_signature(after)


def find_comparable_terms(before: Results, after: Results) -> list[str]:
    """Return the shared terms, except those whose meaning changed with a base level, a mean, knots or an alias."""

    def get_coding(variable: Variable) -> object:
        return variable.levels[:1], variable.state

    old, design = before.model.design.variables, after.model.design
    recoded = {name for name, variable in design.variables.items() if get_coding(variable) != get_coding(old[name])}
    affected = [set(term.variables) for term in design.terms if recoded & set(term.variables)]
    lost = {*term.names for term in design.terms if any(set(term.variables) <= names for names in affected)}
    lost |= {INTERCEPT} if any(names <= recoded for names in affected) else set()
    for first, second in ((before, after), (after, before)):  # These absorb the effect of an aliased column.
        lost |= {*basis for name, basis in first.model.aliases.items() if name in second.ols.coefficients}
    return [term for term in after.ols.coefficients if term in before.ols.coefficients and term not in lost]


def can_test_drift(before: Results) -> bool:
    """Return whether the standard errors of `before` support a test of coefficient drift."""
    return before.summary.errors_trusted or (Capability.INFERENCE in before.capabilities and before.ols.perfect_fit)


def measure_drift(
    before: StoredFit, after: StoredFit, terms: list[str], turnover: RowTurnover, new_rows: NewRowSums | None
) -> tuple[CoefficientChange, ...]:
    """Return the change in each of `terms` in standard errors of the difference: alarms first, then by size.

    The variance allows for the rows that the fits share, from `turnover` and `new_rows`.
    """
    if not terms:
        return ()
    old, new = before.get_indices(terms), after.get_indices(terms)
    # Everything is in units of the earlier fit, with the later one's weights on the same scale.
    weight_scale = (before.results.model.mean_weight / after.results.model.mean_weight) ** 0.5
    ratio = (after.unit_std_errors[new] * weight_scale / before.unit_std_errors[old]) ** 2
    later = ratio * (after.term_sigmas[new] / weight_scale / before.term_sigmas[old]) ** 2
    if turnover.new == turnover.after:
        variance = 1 + later
        df = variance**2 / (np.divide(1, before.results.ols.robust.df) + later**2 / after.results.ols.robust.df)
    else:  # A structural break would inflate the later fit's noise and mask itself, so only the earlier is used.
        variance = np.maximum(MIN_VARIANCE, 1 + ratio - 2 * _estimate_covariance(ratio, turnover, new_rows))
        df = before.results.ols.robust.df

    estimates = [np.array([fit.results.ols.coefficients[term].estimate for term in terms]) for fit in (before, after)]
    std_errors = before.unit_std_errors[old] * before.term_sigmas[old] * np.sqrt(variance)
    t_values = (estimates[1] - estimates[0]) / std_errors
    alpha = min(TERM_ALPHA, FAMILY_ALPHA / len(terms))
    # If the new rows hardly inform a term, such as a holiday that they lack, it only follows the other terms' moves.
    damping = np.sqrt(np.minimum(1, variance / max(MIN_VARIANCE, MIN_INFORMATION * turnover.new / turnover.after)))
    alarms = (2 * special.stdtr(df, -np.abs(t_values) * damping) < alpha) & can_test_drift(before.results)
    moves = map(CoefficientChange, terms, *(column.tolist() for column in (*estimates, t_values, alarms)), strict=True)
    return tuple(sorted(moves, key=lambda move: (not move.alarm, -abs(np.nan_to_num(move.std_errors)))))


def _estimate_covariance(ratio: Floats, turnover: RowTurnover, new_rows: NewRowSums | None) -> Floats:
    """Return the covariance of the two estimates, where their variances are 1 and `ratio`."""
    nested: Floats = np.minimum(1, ratio)  # exact when one run has all the rows of the other
    if not (turnover.new and turnover.dropped):
        return nested
    is_measured = new_rows and (turnover.recognised == "exactly" or new_rows.rows >= MIN_SAMPLED_ROWS)
    if is_measured and new_rows and new_rows.influence is not None and np.isfinite(new_rows.influence).all():
        return np.asarray(np.minimum(nested, 1 - new_rows.influence * np.sqrt(ratio) * turnover.new / new_rows.rows))
    replaced = min(turnover.new / turnover.after, turnover.dropped / turnover.before)
    return nested * max(0, 1 - EDGE_LEVERAGE * replaced)
