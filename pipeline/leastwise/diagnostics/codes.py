"""Numeric predictors that may be nominal codes: the lack-of-fit test of a slope against one effect for each value."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from leastwise.arrays import Floats, Ints
from leastwise.diagnostics.context import DiagnosticContext, cache_in_context
from leastwise.diagnostics.definition import NEEDS_REFITS, Diagnostic, Evidence, grade_effect
from leastwise.diagnostics.remedies import edit_formula, spell_variable
from leastwise.results.diagnostics import Check, Remedy
from leastwise.sample.usable import CLUSTER

FRACTIONS = (0.02, 0.1)  # of the residual variance, for a note and for a problem
MAX_LEVELS = 30
MIN_ROWS_PER_LEVEL = 3
MIN_SMOOTH_LEVELS = 7  # With fewer, a curve cannot be told from an effect for each value.
MAX_SMOOTH_FRACTION = 0.8  # If a low-degree polynomial explains more of the lack of fit, it is curvature.

Finding = StrEnum("Finding", "ORDERED IRREGULAR")


@dataclass(frozen=True)
class CodeEvidence(Evidence):
    """The count of distinct values of the first subject."""

    levels: int


class LackOfFit(NamedTuple):
    """The test of one predictor's dummies, added to the model."""

    level_count: int
    f_statistic: float = np.nan
    p_value: float = np.nan
    fraction: float = 0.0  # of the residual variance, beyond chance; zero if a smooth curve explains it


@cache_in_context
def check_codes(context: DiagnosticContext) -> Check | None:
    """Check the predictors that hold a few whole numbers for effects that follow neither a line nor a smooth curve.

    The statistic is F, and the size is the fraction of the residual variance that an effect for each value explains.
    """
    if not context.is_testable:
        return None
    tests = {name: _test_lack_of_fit(context, levels) for name, levels in _iter_candidates(context)}
    if not tests:
        return None
    tests = {name: test._replace(p_value=np.minimum(test.p_value * len(tests), 1)) for name, test in tests.items()}
    grades = {
        x: grade_effect(t.p_value, t.fraction, FRACTIONS, Finding.ORDERED, Finding.IRREGULAR) for x, t in tests.items()
    }
    ranked = sorted(tests, key=lambda name: (-round(tests[name].fraction, 9), name))
    subjects = [name for name in ranked if grades[name].finding == Finding.IRREGULAR]
    test = tests[(subjects or ranked)[0]]
    facts = CodeEvidence(test.level_count).to_facts()
    check = Check(
        "ok", Finding.ORDERED, test.f_statistic, float(test.p_value), test.fraction, tuple(ranked), facts=facts
    )
    if not subjects:
        return check
    return replace(check, status=grades[subjects[0]].status, finding=Finding.IRREGULAR, subjects=tuple(subjects))


def _iter_candidates(context: DiagnosticContext) -> Iterator[tuple[str, Ints]]:
    """Yield each column of a few whole numbers that has only a slope, with the level of each subsample row."""
    design, rows = context.design, context.subsample.batch.rows
    transformed = {*variable.columns for variable in design.variables.values() if not variable.is_column}
    for name in (term.variables[0] for term in design.terms if len(term.variables) == 1):
        is_slope = design.variables[name].kind == "number" and design.variables[name].is_column
        if not is_slope or name in transformed or name == context.sampling_design.time:
            continue
        if ((values := rows.numbers[name]) == np.rint(values)).all():
            distinct, levels = np.unique(values, return_inverse=True)
            if 3 <= len(distinct) <= min(MAX_LEVELS, len(values) / MIN_ROWS_PER_LEVEL):
                yield name, levels


def _test_lack_of_fit(context: DiagnosticContext, levels: Ints) -> LackOfFit:
    """Test the dummies of `levels` on the subsample. The p-value is the larger of F's and a robust score test's."""
    fit, level_count = context.subsample, int(levels.max()) + 1
    dummies = _build_indicators(levels, fit.batch.root_weights)
    basis, residuals = _refit_subsample(context)
    projection, sizes = (dummies.T @ basis).T, (dummies.T @ dummies).diagonal()
    gram, scores = np.diag(sizes) - projection.T @ projection, dummies.T @ residuals
    gain, df = _compute_quadratic_form(gram, scores, sizes.max())
    rss, model_df = float(residuals @ residuals), context.model.df * len(levels) / context.row_count
    if not 0 < df < model_df or not rss:
        return LackOfFit(level_count)
    variance = max(rss - gain, 1e-15 * rss) / (model_df - df)
    statistic, fraction = gain / df / variance, max(0.0, 1 - variance * model_df / rss)
    test = LackOfFit(level_count, statistic, float(special.fdtrc(df, model_df - df, statistic)), fraction)
    if fraction < FRACTIONS[0]:
        return test
    curves = np.polynomial.legendre.legvander(np.linspace(-1, 1, level_count), min(3, (level_count - 1) // 3))
    smooth_gain, _ = _compute_quadratic_form(curves.T @ gram @ curves, curves.T @ scores, sizes.max())
    if level_count >= MIN_SMOOTH_LEVELS and smooth_gain - variance > MAX_SMOOTH_FRACTION * (gain - df * variance):
        return test._replace(fraction=0.0)
    row_scores = (dummies.toarray() - basis @ projection) * residuals[:, None]
    if context.sampling_design.cluster:
        clusters = np.unique(fit.batch.rows.numbers[CLUSTER], return_inverse=True)[1]
        row_scores = _build_indicators(clusters, np.ones(len(clusters))).T @ row_scores
    score_statistic, _ = _compute_quadratic_form(row_scores.T @ row_scores, scores, variance * sizes.max())
    return test._replace(p_value=max(test.p_value, float(special.chdtrc(df, score_statistic))))


@cache_in_context
def _refit_subsample(context: DiagnosticContext) -> tuple[Floats, Floats]:
    """Return a basis of the model that is orthonormal on the subsample, and the residuals from it."""
    fit = context.subsample
    eigenvalues, axes = np.linalg.eigh(fit.basis.T @ fit.basis)
    is_kept = eigenvalues > 1e-9 * eigenvalues.max()
    basis = fit.basis @ (axes[:, is_kept] / np.sqrt(eigenvalues[is_kept]))
    return basis, fit.residuals - basis @ (fit.residuals @ basis)


def _build_indicators(levels: Ints, values: Floats) -> sparse.csr_array:
    return sparse.csr_array((values, levels, np.arange(len(levels) + 1)))


def _compute_quadratic_form(matrix: Floats, vector: Floats, scale: float) -> tuple[float, int]:
    """Return v′M⁺v and the rank of `matrix`, whose eigenvalues count if they exceed 10⁻⁹ × `scale`."""
    eigenvalues, axes = np.linalg.eigh(matrix)
    is_kept = eigenvalues > 1e-9 * scale
    return float(np.sum((vector @ axes[:, is_kept]) ** 2 / eigenvalues[is_kept])), int(is_kept.sum())


def list_nominal_columns(check: Check | None) -> tuple[str, ...]:
    """Return the predictors that `check` finds to be codes."""
    return check.subjects if check and check.finding == Finding.IRREGULAR else ()


def propose_categories(context: DiagnosticContext, check: Check) -> Iterator[Remedy]:
    """Propose C(x) for each subject of `check`."""
    swap = {name: f"C({spell_variable(context, name)})" for name in check.subjects}
    yield edit_formula(context, "category", check.subjects, swap=swap)


CHECK = Diagnostic(check_codes, Finding, CodeEvidence, NEEDS_REFITS, propose_categories)
