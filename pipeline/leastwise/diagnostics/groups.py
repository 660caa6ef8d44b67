"""Intraclass correlation of the residuals by any label column, which indicates unmodeled panel structure."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from scipy import special

from leastwise.arrays import Floats, Ints, is_nested
from leastwise.design.expressions import quote_column
from leastwise.design.matrix import evaluate_variable, get_term_spans
from leastwise.diagnostics.context import DiagnosticContext, cache_in_context
from leastwise.diagnostics.definition import NEEDS_LEVERAGE, NOTE_ALPHA, PROBLEM_ALPHA, Diagnostic, Evidence
from leastwise.diagnostics.group_labels import iter_group_labels
from leastwise.diagnostics.leakage import is_recoded_target
from leastwise.diagnostics.policy import FindingPolicy, get_severity
from leastwise.diagnostics.remedies import build_cluster_remedy, edit_formula
from leastwise.diagnostics.within_levels import get_focus_columns, pair_neighbors
from leastwise.results.diagnostics import Check, CheckStatus, Remedy
from leastwise.sample.absorbed.units import find_absorbed_units
from leastwise.sample.usable import get_group_codes

CORRELATIONS = (0.05, 0.2)  # within groups, for a note and for a problem
MIN_SHOCK_CORRELATION = 0.01  # of a period: it has many rows, so this already biases the standard errors
ERROR_RATIOS = (1.25, 1.5)  # of clustered errors to those in use, for a note and for a problem
MIN_SCORE_CORRELATION = 0.12  # lag-1, at which standard errors are an eighth too small
MAX_DUMMIES = 14  # Fewer groups are offered as a term, unless a predictor is constant within them.
MAX_PERIODS = 100

Finding = StrEnum("Finding", "NONE GROUPED OMITTED SHARED_SHOCKS WITHIN_ABSORBED LASTING BETWEEN_CLUSTERS")


@dataclass(frozen=True)
class GroupEvidence(Evidence):
    """The count of `groups`, or else the count of `columns` tested."""

    groups: float | None = None
    columns: float | None = None


class Grouping(NamedTuple):
    """A one-way analysis of variance of the residuals."""

    column: str
    groups: int
    f_statistic: float
    p_value: float
    correlation: float  # intraclass
    design_effect: float  # 1 + (rows in a group - 1) × correlation
    holds_predictor: bool = False  # A focus column is constant within each group, so their dummies would absorb it.

    @property
    def needs_clustering(self) -> bool:
        """Whether the groups call for clustered errors, rather than for a term in the model."""
        return self.holds_predictor or self.groups > MAX_DUMMIES


@cache_in_context
def check_groups(context: DiagnosticContext) -> Check | None:
    """Test for dependence within groups. The statistic is F, and the size is the intraclass correlation.

    Without clusters, it tests each column that could label groups. With clusters, it tests coarser ones and periods.
    """
    if not context.is_testable:
        return None
    test_clusters = _test_coarser_labels if context.sampling_design.cluster else _test_absorbed_levels
    results = [_test_labels(context), test_clusters(context)]
    return max(filter(None, results), key=lambda check: get_severity(check.status), default=None)


def _test_labels(context: DiagnosticContext) -> Check | None:
    time, cluster = context.sampling_design.time, context.sampling_design.cluster
    if not (groupings := list(_analyze_periods(context) if cluster else _analyze_columns(context))):
        return None

    def get_status(grouping: Grouping) -> CheckStatus:
        p_value = grouping.p_value * len(groupings)
        if grouping.column == time:
            has_shocks = p_value < NOTE_ALPHA and grouping.correlation >= MIN_SHOCK_CORRELATION
            is_problem = has_shocks and p_value < PROBLEM_ALPHA and _varies_by_period(context)
            return "problem" if is_problem else "note" if has_shocks else "ok"
        if p_value < PROBLEM_ALPHA and grouping.correlation >= CORRELATIONS[1] and grouping.needs_clustering:
            return "problem"
        # A numeric predictor is treated as a group code only at the status "problem".
        threshold = math.inf if grouping.column in context.design.predictors else CORRELATIONS[0]
        return "note" if p_value < NOTE_ALPHA / 4 and grouping.correlation >= threshold else "ok"

    def get_rank(grouping: Grouping) -> tuple[int, bool, float, str]:
        """Prefer the coarser of nested labels, and an unused column to a predictor, which may only be a proxy."""
        unused = grouping.column not in context.design.predictors
        size = grouping.design_effect if unused else grouping.correlation
        return get_severity(get_status(grouping)), unused, round(size, 6), grouping.column

    worst = max(groupings, key=get_rank)
    if get_status(worst) == "ok":
        return Check("ok", Finding.NONE, facts=GroupEvidence(columns=len(groupings)).to_facts())
    finding = Finding.GROUPED if worst.needs_clustering else Finding.OMITTED
    finding = Finding.SHARED_SHOCKS if worst.column == time else finding
    p_value, facts = worst.p_value * len(groupings), GroupEvidence(float(worst.groups)).to_facts()
    return Check(get_status(worst), finding, worst.f_statistic, p_value, worst.correlation, (worst.column,), (), facts)


def _analyze_periods(context: DiagnosticContext) -> Iterator[Grouping]:
    """Yield the analysis by period, unless the covariance allows for shared shocks, as it does without --cluster."""
    time, period_count, fit = context.sampling_design.time, context.sampling_design.period_count, context.subsample
    is_modeled = time in context.model_matrix.plan.groupings or context.inference.record.time_blocks
    if time and not is_modeled and period_count <= min(MAX_PERIODS, context.sample.row_count / 2):
        codes = np.unique(fit.batch.rows.numbers[time], return_inverse=True)[1]
        df_ratio = context.model.df / context.model.row_count if context.model_matrix.fixed_effects else 1
        yield from filter(None, [_run_anova(time, codes, fit.residuals, ordered=False, df_ratio=df_ratio)])


def _varies_by_period(context: DiagnosticContext) -> bool:
    """Return whether a focus predictor differs significantly between periods, which confounds it with their shocks."""
    design, batch, time = context.design, context.subsample.batch, str(context.sampling_design.time)
    codes = np.unique(batch.rows.numbers[time], return_inverse=True)[1]
    spans = get_term_spans(design)
    focus_terms = (term for term in spans if context.concerns_focus(design.get_term_columns(term)))
    columns = (batch.matrix[:, index] / batch.root_weights for term in focus_terms for index in spans[term])
    return any(anova.p_value < NOTE_ALPHA for x in columns if (anova := _run_anova(time, codes, x, ordered=False)))


def _analyze_columns(context: DiagnosticContext) -> Iterator[Grouping]:
    """Yield the analysis by each column that could label groups, and that has no effects in the model."""
    design, fit, rows = context.design, context.subsample, context.subsample.batch.rows
    target = evaluate_variable(design.response, rows)
    columns = {**{name: labels.codes for name, labels in rows.labels.items()}, **rows.numbers}
    modeled = {*context.model_matrix.specification.categories, *design.absorbed}
    for name, indices, codes, ordered in iter_group_labels(context, modeled):
        grouping = _run_anova(name, codes, fit.residuals[indices], ordered=ordered)
        if grouping and not is_recoded_target(codes, target[indices], ordered=ordered):
            focus = (columns[other][indices] for other in (context.focus or design.predictors) if other != name)
            yield grouping._replace(holds_predictor=not ordered and any(_is_coarser(x, codes) for x in focus))


def _test_coarser_labels(context: DiagnosticContext) -> Check | None:
    """Test for dependence between clusters that share a label, as when the states of firms were treated.

    The size is the ratio of the errors clustered by that label to those by the clusters. It needs every row.
    """
    fit, checks = context.subsample, []
    if len(fit.residuals) < context.row_count:
        return None
    clusters = get_group_codes(fit.batch.rows, str(context.sampling_design.cluster))
    for name, indices, codes, _ in iter_group_labels(context, {*context.sampling_design.clusters}):
        if _is_coarser(codes, inner := np.unique(clusters[indices], return_inverse=True)[1]):
            outer, facts = codes[np.unique(inner, return_index=True)[1]], GroupEvidence(codes.max() + 1.0).to_facts()
            for scores in _compute_slope_weights(context)[:, indices] * fit.residuals[indices]:
                sums = np.bincount(inner, scores)
                reported = np.bincount(outer, sums**2)
                graded = _grade_excess(np.bincount(outer, sums) ** 2 - reported, reported, Finding.BETWEEN_CLUSTERS)
                checks += [replace(check, subjects=(name,), facts=facts) for check in graded]
    return max(checks, key=lambda check: (get_severity(check.status), check.size), default=None)


def _is_coarser(values: Floats | Ints, codes: Ints) -> bool:
    """Return whether `values` are constant within the groups of `codes`, and are shared by some of those groups."""
    return is_nested(codes, values) and 1 < len(np.unique(values)) <= int(codes.max())


def _run_anova(column: str, codes: Ints, residuals: Floats, *, ordered: bool, df_ratio: float = 1) -> Grouping | None:
    """Return the one-way ANOVA of the normal scores of `residuals` by `codes`. Ranks limit the effect of outliers.

    An omitted numeric predictor shifts the means smoothly, so the variance between `ordered` groups is von Neumann's,
    from successive differences. `df_ratio` is the fraction of the degrees of freedom that fixed effects leave.
    """
    sizes = np.bincount(codes)
    n, group_count = len(codes), len(sizes)
    if group_count < 2 or n - group_count < max(10, n / 20):
        return None
    values = np.round(residuals / (np.abs(residuals).max() or 1), 9)
    ascending = np.sort(values)
    midranks = (np.searchsorted(ascending, values) + np.searchsorted(ascending, values, "right")) / 2
    scores = special.ndtri(midranks / n)
    means = np.bincount(codes, scores) / sizes
    within = np.sum((scores - means[codes]) ** 2) / (n - group_count) / df_ratio
    between, df = sizes @ (means - scores.mean()) ** 2 / (group_count - 1), group_count - 1.0
    if ordered:
        differences = np.diff(means) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1])
        between, df = min(between, differences.mean(), np.median(differences) / special.chdtri(1, 0.5)), df * 2 / 3
    mean_size = (n - sizes @ sizes / n) / (group_count - 1)
    correlation = max(0.0, float((between - within) / (between + (mean_size - 1) * within)))
    statistic = float(between / max(within, 1e-12))
    p_value = float(special.fdtrc(df, n - group_count, statistic))
    design_effect = float(1 + (sizes @ sizes / n - 1) * correlation)
    return Grouping(column, group_count, statistic, p_value, correlation, design_effect)


@cache_in_context
def _compute_slope_weights(context: DiagnosticContext) -> Floats:
    """Return the weight of each subsample row (columns) in each focus slope (rows)."""
    return np.asarray(context.model.coefficient_axes[list(get_focus_columns(context))] @ context.subsample.basis.T)


def _test_absorbed_levels(context: DiagnosticContext) -> Check | None:
    """Test for dependence within absorbed units that the settings leave unclustered. Their residual means are zero.

    The size is the ratio of clustered to reported errors (WITHIN_ABSORBED) or the lag-1 correlation (LASTING).
    """
    checks, runner = [], context.sample.runner
    for factor in find_absorbed_units(context.table, context.model_matrix.plan, context.sample.statistics, runner):
        codes = np.unique(get_group_codes(context.subsample.batch.rows, factor), return_inverse=True)[1]
        facts = GroupEvidence(float(context.sample.count_levels(factor))).to_facts()
        for test in (_test_clustering, _test_serial_correlation):
            checks += [replace(check, subjects=(factor,), facts=facts) for check in test(context, codes)]
    return max(checks, key=lambda check: (get_severity(check.status), check.size), default=None)


def _test_clustering(context: DiagnosticContext, codes: Ints) -> Iterator[Check]:
    """Compare errors clustered on `codes` with the reported ones. Cross-products are scaled by the sampling rate."""
    fit = context.subsample
    shrinkage = np.where(fit.has_unit_leverage, np.inf, 1 - fit.leverage)
    sampling_rate = len(fit.residuals) / context.row_count
    for scores in _compute_slope_weights(context) * fit.residuals:
        squares, reported = np.bincount(codes, scores**2), np.bincount(codes, (scores / shrinkage) ** 2)
        excess = squares + (np.bincount(codes, scores) ** 2 - squares) / sampling_rate - reported
        yield from _grade_excess(excess, reported, Finding.WITHIN_ABSORBED)


def _grade_excess(excess: Floats, reported: Floats, finding: str) -> Iterator[Check]:
    """Yield `finding` if each group's `excess` over its part of the `reported` variance is large and significant."""
    ratio, z = math.sqrt(max(0.0, float(1 + excess.sum() / reported.sum()))), excess.sum() / np.linalg.norm(excess)
    if ratio >= ERROR_RATIOS[0] and (p_value := float(special.ndtr(-z))) < 0.05:
        status: CheckStatus = "problem" if ratio >= ERROR_RATIOS[1] and p_value < NOTE_ALPHA else "note"
        yield Check(status, finding, math.nan, p_value, ratio)


def _test_serial_correlation(context: DiagnosticContext, codes: Ints) -> Iterator[Check]:
    """Test for serial correlation within `codes`, which biases a standard error if its predictor is also correlated."""
    (earlier, later), rows = pair_neighbors(context, codes), context.subsample.batch.rows
    numeric = (rows.numbers[name] for name in context.design.predictors if name in rows.numbers)
    keys = (evaluate_variable(context.design.response, rows), *(x for x in numeric if (x % 1).any()))
    # Sorting by the target, or by a continuous predictor with a nonlinear effect, also correlates neighbors.
    is_sorted = ((x[later] >= x[earlier]).all() or (x[later] <= x[earlier]).all() for x in keys)
    if context.sampling_design.time or any(is_sorted):
        return
    other_counts = np.bincount(codes)[codes[earlier]] * context.row_count / len(codes) - 1

    def correlate_neighbors(values: Floats) -> tuple[float, float]:
        """Return the correlation and its z, less the -1 / (T - 1) that taking out a level's mean causes."""
        squares = (values[earlier] ** 2 + values[later] ** 2) / 2
        products = values[earlier] * values[later] + squares / other_counts
        return float(products.sum() / squares.sum()), float(products.sum() / np.linalg.norm(products))

    correlation, z = correlate_neighbors(context.subsample.residuals)
    weights = _compute_slope_weights(context)
    score_correlation = max((correlation * correlate_neighbors(slope)[0] for slope in weights), default=0)
    if score_correlation >= MIN_SCORE_CORRELATION and (p_value := float(special.ndtr(-z))) < NOTE_ALPHA:
        status: CheckStatus = "problem" if p_value < PROBLEM_ALPHA else "note"
        yield Check(status, Finding.LASTING, math.nan, p_value, min(correlation, 1))


def propose_remedies(context: DiagnosticContext, check: Check) -> Iterator[Remedy]:
    """Propose clustering on the column of `check` or, for periods or too few groups, its fixed effects or dummies."""
    design, (column,) = context.design, check.subjects
    # A main effect is replaced by its fixed effects. A column in an interaction is kept.
    is_crossed = any(column in design.get_term_columns(term) for term in design.terms if term.variables[1:])
    main_effects = [] if is_crossed else [column]
    if check.finding in (Finding.GROUPED, Finding.WITHIN_ABSORBED, Finding.LASTING, Finding.BETWEEN_CLUSTERS):
        if column in design.predictors and not is_crossed and column not in context.focus:
            absorbed = edit_formula(context, "absorb", [column], drop=[column], absorb=[column])
            yield replace(absorbed, settings=build_cluster_remedy(context, column).settings | absorbed.settings)
        yield build_cluster_remedy(context, column)
    elif column == context.sampling_design.time:
        if column not in context.focus:
            yield edit_formula(context, "period_effects", [column], drop=main_effects, absorb=[column])
    elif column not in design.predictors:
        term, is_label = quote_column(column), context.table.columns[column].kind not in ("number", "date")
        yield edit_formula(context, "add", [column], add=term if is_label else f"C({term})")


def _get_policy(context: DiagnosticContext, check: Check) -> FindingPolicy:
    """Invalidate the standard errors for clear dependence, unless the conclusions survive a correction for it."""
    if check.status != "problem" or check.finding == Finding.OMITTED:
        return FindingPolicy()
    if check.revision:
        is_invalid = check.revision.conclusion in ("loses_significance", "changes_sign")
    else:  # The effect of the dependence could not be measured.
        is_invalid = check.finding in (Finding.SHARED_SHOCKS, Finding.LASTING)
    return FindingPolicy(invalidates_errors=is_invalid)


CHECK = Diagnostic(check_groups, Finding, GroupEvidence, NEEDS_LEVERAGE, propose_remedies, override_policy=_get_policy)
