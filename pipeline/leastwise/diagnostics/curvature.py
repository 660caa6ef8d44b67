"""Nonlinearity: tests of trial curves added to the model, and Ramsey's RESET."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from leastwise.arrays import Floats
from leastwise.covariance.estimator import ScoreBatch
from leastwise.covariance.passes import build_covariance_estimator, summarize_all_rows
from leastwise.design.expressions import quote_column
from leastwise.design.matrix import evaluate_variable, get_term_spans
from leastwise.diagnostics.codes import Finding as CodeFinding
from leastwise.diagnostics.codes import check_codes
from leastwise.diagnostics.context import DiagnosticContext, cache_in_context
from leastwise.diagnostics.definition import NEEDS_REFITS, PROBLEM_ALPHA, Diagnostic, Evidence, Grade, grade_effect
from leastwise.diagnostics.groups import Finding as GroupFinding
from leastwise.diagnostics.groups import check_groups
from leastwise.diagnostics.policy import get_severity
from leastwise.diagnostics.remedies import edit_formula, propose_transforms, spell_variable
from leastwise.diagnostics.trial_curves import SKEWNESS_LIMIT, TrialCurves, compute_skewness
from leastwise.estimators.linear_model import LinearModel, compute_basis_leverage
from leastwise.estimators.residuals import ResidualBatch
from leastwise.results.diagnostics import Check, Remedy
from leastwise.sample.model_matrix import Batch

CURVE_FRACTIONS = (0.01, 0.05)  # of the residual variance, for a note and for a problem
LARGE_FRACTION = 0.2
ALWAYS_ROBUST_CELLS = 200_000
MAX_ROBUST_TESTS = 21
MAX_CURVES = 5
MAX_CROSSED_TERMS = 6
MAX_CROSSED_COLUMNS = 6  # of one term

Finding = StrEnum("Finding", "STRAIGHT BY_CHANCE UNCERTAIN CURVED")


@dataclass(frozen=True)
class CurvatureEvidence(Evidence):
    """RESET's robust p-value, or the count of `predictors` that were tested."""

    robust_p_value: float | None = None
    predictors: int | None = None


@dataclass(frozen=True)
class CurveTest:
    """The tests of one trial curve. The defaults stand for a curve that cannot be tested."""

    f_statistic: float = math.nan
    p_value: float = math.nan
    robust_p_value: float = math.nan
    fraction: float = math.nan  # of the residual variance that the curve explains, beyond chance
    is_log: bool = False  # whether a logarithm explains nearly all of that

    @property
    def max_p_value(self) -> float:
        """The larger p-value: the F test over-rejects under heteroskedasticity, and the robust test with few rows."""
        return float(np.fmax(self.p_value, self.robust_p_value))


@dataclass(frozen=True)
class AddedCurve:
    """Some trial columns, made orthonormal to the model and to each other."""

    indices: list[int]
    from_trials: Floats
    from_basis: Floats
    gains: Floats  # their coefficients
    is_log: bool

    def compute_f_test(self, fitted: LinearModel) -> CurveTest:
        """Return the F test of adding these columns to `fitted`."""
        count, rss = len(self.gains), fitted.solution.rss
        variance = np.maximum(rss - self.gains @ self.gains, 1e-15 * rss) / (fitted.df - count)
        statistic = float(self.gains @ self.gains / count / variance)
        p_value = float(special.fdtrc(count, fitted.df - count, statistic))
        fraction = max(0.0, float(1 - variance / fitted.sigma**2))
        return CurveTest(statistic, p_value, fraction=fraction, is_log=self.is_log)


class CurveTests(NamedTuple):
    """RESET, and the test of each predictor's trial curves."""

    reset: CurveTest
    by_predictor: dict[str, CurveTest]


@cache_in_context
def measure_curvature(context: DiagnosticContext) -> CurveTests:
    """Test the trial curves of the fitted values and of each predictor.

    A robust test makes a pass, so large data gets one only for a curve that reaches the size for a note.
    """
    fitted, curves = context.model, {}
    trials, sums = context.get_summary(TrialCurves), context.get_sums(TrialCurves)
    for index, key in enumerate((None, *trials.names)):
        indices = [index, trials.count + index] if index < trials.paired else [index]
        projection, gram = sums.with_basis[indices].T, np.diag(sums.with_itself[indices])
        if index < trials.paired:
            gram[0, 1] = gram[1, 0] = sums.with_partner[index]
        norms = np.sqrt(gram.diagonal()) + 1e-100
        residual_gram = gram - projection.T @ projection
        eigenvalues, axes = np.linalg.eigh(residual_gram / np.outer(norms, norms))
        is_new = (eigenvalues > 1e-10) & (norms.max() > 1e-9)  # Within levels, a dummy's curve can be rounding error.
        if 0 < is_new.sum() < fitted.df and fitted.solution.rss:
            axes = axes[:, is_new] / np.sqrt(eigenvalues[is_new]) / norms[:, None]
            gains = sums.with_residuals[indices] @ axes
            first_gain = sums.with_residuals[index] ** 2 / residual_gram[0, 0]
            table = trials.tabulated.get(index)
            is_log = bool(table and table.is_log and first_gain > 0.8 * gains @ gains)
            curves[key] = AddedCurve(indices, axes, projection @ axes, gains, is_log)
    tests = {key: curve.compute_f_test(fitted) for key, curve in curves.items()}

    is_small = context.row_count * fitted.solution.rank <= ALWAYS_ROBUST_CELLS
    ranked = sorted(tests, key=lambda key: (key is not None, -tests[key].fraction))
    if tested := [key for key in ranked if is_small or tests[key].fraction >= CURVE_FRACTIONS[0]][:MAX_ROBUST_TESTS]:
        p_values = _run_robust_tests(context, [curves[key] for key in tested])
        tests |= {key: replace(tests[key], robust_p_value=p) for key, p in zip(tested, p_values, strict=True)}
    return CurveTests(tests.get(None, CurveTest()), {name: test for name, test in tests.items() if name is not None})


def _run_robust_tests(context: DiagnosticContext, curves: list[AddedCurve]) -> list[float]:
    """Make the Wald test of each curve, with the residuals and leverages of the model that includes it."""
    gains, ends = np.concatenate([curve.gains for curve in curves]), np.cumsum([len(curve.gains) for curve in curves])
    estimator = build_covariance_estimator(context.model_matrix, context.solution.rank + 2, len(gains))
    compute_scores = partial(_compute_scores, context.get_summary(TrialCurves), context.model, curves)
    summary = summarize_all_rows(estimator, context.model_matrix, compute_scores, "Testing curves")
    inference = estimator.compute_inference(summary, None, gains)
    return [inference.test_joint_hypothesis(matrix)[1] for matrix in np.split(np.eye(len(gains)), ends[:-1])]


def _compute_scores(trials: TrialCurves, fitted: LinearModel, curves: list[AddedCurve], batch: Batch) -> ScoreBatch:
    rows, terms = ResidualBatch.from_model(fitted, batch), []
    columns = trials.compute_columns(rows)
    for curve in curves:
        added = curve.from_trials.T @ columns[curve.indices] - curve.from_basis.T @ rows.basis.T
        residuals, h = rows.residuals - curve.gains @ added, rows.leverage + compute_basis_leverage(added.T)
        terms += [(column, residuals, h) for column in added]
    regressors, residuals, h = (np.array(values).T for values in zip(*terms, strict=True))
    return ScoreBatch.from_fit(batch.rows, regressors, residuals, h, h > 1 - 1e-8)


def check_curvature(context: DiagnosticContext) -> Check:
    """Check each predictor for nonlinearity.

    The size is the largest fraction of residual variance that a curve explains.
    """
    tests = measure_curvature(context).by_predictor
    if not tests or not context.is_testable:
        return context.skip_check()
    grades = {name: _grade_curve(test, len(tests)) for name, test in tests.items()}
    ranked = sorted(tests, key=lambda x: (grades[x].finding != Finding.CURVED, -round(tests[x].fraction, 9), x))
    ranked.sort(key=lambda name: -get_severity(grades[name].status))
    worst, facts = ranked[0], CurvatureEvidence(predictors=len(tests)).to_facts()
    subjects = [name for name in ranked if grades[name].finding == grades[worst].finding != Finding.STRAIGHT]
    subjects = subjects if grades[worst].finding == Finding.CURVED else subjects[:1]
    test, p_value = tests[worst], min(1.0, tests[worst].max_p_value * len(tests))
    return Check(*grades[worst], test.f_statistic, p_value, test.fraction, tuple(subjects), facts=facts)


def _grade_curve(test: CurveTest, test_count: int = 1) -> Grade:
    """Grade `test` among `test_count` tests.

    Leverage can cost the robust test its power, so a large curve needs only F.
    """
    is_large = test.fraction >= LARGE_FRACTION and test.p_value * test_count < PROBLEM_ALPHA
    p_value = test.max_p_value * test_count
    grade = grade_effect(p_value, test.fraction, CURVE_FRACTIONS, Finding.STRAIGHT, Finding.CURVED)
    return Grade("note", Finding.CURVED) if is_large and grade.finding == Finding.UNCERTAIN else grade


def propose_curves(context: DiagnosticContext, check: Check) -> Iterator[Remedy]:
    """Propose logarithms where they fit nearly as well as a curve, then splines or polynomials, then a log target."""
    design, curved = context.design, context.get_summary(TrialCurves).curved
    grouped, coded = check_groups(context), check_codes(context)
    codes = grouped.subjects if grouped and grouped.finding == GroupFinding.GROUPED else ()
    codes += coded.subjects if coded and coded.finding == CodeFinding.IRREGULAR else ()
    if not (subjects := [name for name in check.subjects if name not in codes]):
        return
    columns = {name: name if name in curved else design.variables[name].columns[0] for name in subjects}
    if df := curved.get(first := subjects[0]):
        wider, dropped = _format_curve(context, first, quote_column(first), 2 * df + 2), {first}
        # This drops the column's terms, so it is not proposed where they include an interaction.
        term_columns = ({*design.get_term_columns(term)} for term in design.terms)
        if all(sources == dropped for sources in term_columns if dropped & sources):
            yield edit_formula(context, "curve", dropped, drop=dropped, add=wider)
    else:
        tests = measure_curvature(context).by_predictor
        linear = {name: columns[name] for name in subjects[:MAX_CURVES] if name not in curved}
        logs = {name: f"log({spell_variable(context, name)})" for name in linear if tests[name].is_log}
        for df, log_swaps in ((4, logs), (2, {})) if check.finding == Finding.CURVED else ((2, logs),):
            swap = {x: _format_curve(context, column, spell_variable(context, x), df) for x, column in linear.items()}
            yield edit_formula(context, "curve", linear.values(), swap=swap | log_swaps)
    if check.finding == Finding.CURVED:
        yield from propose_transforms(context, logs_only=True)


def _format_curve(context: DiagnosticContext, column: str, text: str, df: int) -> str:
    """Return a spline of `text` with `df` if `column` has enough rows and distinct knots, or else a polynomial."""
    counts = np.unique(context.sampled_rows.numbers[column], return_counts=True)[1]
    if context.row_count >= 15 * df and len(counts) > 2 * df and counts.max() < counts.sum() / df:
        return f"ns({text}, df={df})"
    return f"poly({text}, {max(2, min(df * 3 // 4, len(counts) - 1, 8))})"


def check_reset(context: DiagnosticContext) -> Check:
    """Run RESET.

    The statistic matches R's, and the status also needs `robust_p_value`. The size is as for curvature.
    """
    test = measure_curvature(context).reset
    if math.isnan(test.p_value) or not context.is_testable:
        return context.skip_check(test.f_statistic, test.p_value)
    facts = CurvatureEvidence(None if math.isnan(test.robust_p_value) else test.robust_p_value).to_facts()
    return Check(*_grade_curve(test), test.f_statistic, test.p_value, test.fraction, facts=facts)


def propose_functional_forms(context: DiagnosticContext, check: Check) -> Iterator[Remedy]:
    """Propose the first curve, then an interaction and a log target. A skewed target reverses the last two."""
    if (curves := check_curvature(context)).finding == Finding.CURVED:
        yield from itertools.islice(propose_curves(context, curves), 1)
    proposals = [_propose_interaction(context), propose_transforms(context, logs_only=True)]
    is_skewed = compute_skewness(evaluate_variable(context.design.response, context.sampled_rows)) > SKEWNESS_LIMIT
    yield from itertools.chain(*(reversed(proposals) if is_skewed else proposals))


def _propose_interaction(context: DiagnosticContext) -> Iterator[Remedy]:
    """Propose the pair of terms whose fitted components, multiplied, correlate most with the residuals."""
    design, rows = context.design, context.subsample
    matrix, roots, slopes = rows.batch.matrix, rows.batch.root_weights, context.solution.coefficients
    spans = [(term, span) for term, span in get_term_spans(design).items() if 0 < len(span) <= MAX_CROSSED_COLUMNS]
    parts = {term.name: matrix[:, span] @ slopes[span] / roots for term, span in spans if not term.variables[1:]}
    strongest = sorted(parts, key=lambda name: -float(np.float32(parts[name].std())))[:MAX_CROSSED_TERMS]
    present = {frozenset(term.variables) for term in design.terms}

    def compute_gain(pair: tuple[str, ...]) -> float:
        product = math.prod((parts[name] - parts[name].mean() for name in pair), start=roots)
        return float(np.nan_to_num((product @ rows.residuals) ** 2 / (product @ product)))

    if pairs := [pair for pair in itertools.combinations(strongest, 2) if frozenset(pair) not in present]:
        best = max(pairs, key=compute_gain)
        columns = (column for name in best for column in design.variables[name].columns)
        product = ":".join(spell_variable(context, name) for name in best)
        yield edit_formula(context, "interaction", columns, add=product)


def increases_curvature(before: DiagnosticContext, after: DiagnosticContext) -> bool:
    """Return whether the model `after` has a curvature problem that `before` lacks, or one 1.5 times as large."""
    old, new = check_curvature(before), check_curvature(after)
    return new.status == "problem" and (old.status != "problem" or new.size > 1.5 * old.size)


CURVATURE = Diagnostic(check_curvature, Finding, CurvatureEvidence, NEEDS_REFITS, propose_curves, TrialCurves)
RESET = replace(CURVATURE, run=check_reset, propose_remedies=propose_functional_forms)
