"""Runs the checks of `registry.CHECKS`, and evaluates their remedies."""

import math
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from typing import Any

from leastwise.diagnostics.context import CheckSummary, DiagnosticContext
from leastwise.diagnostics.definition import Diagnostic
from leastwise.diagnostics.duplicates import RowHashes
from leastwise.diagnostics.policy import get_severity
from leastwise.diagnostics.registry import CHECKS
from leastwise.diagnostics.remedy_evaluation import RemedyEvaluator
from leastwise.diagnostics.scatter import ScatterGrids
from leastwise.diagnostics.verdicts import reduce_verdicts
from leastwise.engine.store import Store
from leastwise.estimators.ols import LinearFit
from leastwise.results.diagnostics import Check, Verdicts
from leastwise.results.estimator import Capability, find_limiting_design
from leastwise.sample.model_matrix import ModelMatrix

# The remedies that a symptom tries first
SHARED_REMEDIES = ("curve", "category", "interaction", "transform", "trend", "season", "add")


# The checks whose evidence is in the report's tables of risks and of rows, which describe only the headline model
TABULATED_CHECKS = ("outliers", "influence", "overfitting", "coverage")


def build_row_summaries(model_matrix: ModelMatrix, fit: LinearFit) -> list[CheckSummary[Any]]:
    """Return the summaries that the checks, the figures and the archive need from the residual pass of `fit`."""
    supported = (e.diagnostic for e in CHECKS.values() if e.diagnostic.requires <= fit.full_sample.capabilities)
    types = dict.fromkeys(filter(None, (diagnostic.summary for diagnostic in supported)))
    summary_types: list[type[CheckSummary[Any]]] = [*types, ScatterGrids, RowHashes]
    return [summary_type.from_fit(model_matrix, fit) for summary_type in summary_types]


def run_checks(context: DiagnosticContext, selected: Iterable[str] = CHECKS) -> dict[str, Check]:
    """Run each `selected` check that the model in `context` supports, then fit remedies within the work budget."""
    checks = {
        name: replace(check, finding=str(check.finding))
        for name in selected
        if (check := _run_check(context, CHECKS[name].diagnostic))
    }
    if Capability.REFITS not in context.model.capabilities:
        return checks
    policies = {name: CHECKS[name].resolve_policy(context, c) for name, c in checks.items() if get_severity(c.status)}
    names = [name for name, policy in policies.items() if policy.suppresses_remedies] or policies
    with closing(Store()) as store:
        evaluator = RemedyEvaluator(context, store)
        for name in sorted(names, key=lambda name: (policies[name].is_uncertain, policies[name].remedy_order)):
            diagnostic, policy = CHECKS[name].diagnostic, policies[name]
            if diagnostic.propose_remedies and (not policy.is_uncertain or policy.remedy_order < math.inf):
                shared = [c.remedy for c in checks.values() if c.remedy and c.remedy.kind in SHARED_REMEDIES]
                advised = shared if policy.is_symptom else ()
                checks[name] = evaluator.select_remedy(checks[name], diagnostic, policy, advised)
    return checks


def check_complete_rows(
    context: DiagnosticContext, checks: dict[str, Check], complete_case: DiagnosticContext
) -> tuple[dict[str, Check], Verdicts]:
    """Run those `checks` of the pooled model in `context` that imputation rules out on the `complete_case` fit instead.

    Return all checks, and the verdicts that rest on them.
    """
    names = [name for name, check in checks.items() if check.finding == "imputation" and name not in TABULATED_CHECKS]
    added = run_checks(complete_case, names)
    checks = {name: added.get(name, check) for name, check in checks.items() if name in added or name not in names}
    policies = {
        name: CHECKS[name].resolve_policy(complete_case if name in added else context, check)
        for name, check in checks.items()
    }
    return checks, reduce_verdicts(checks, policies, is_exact_fit=context.solution.is_exact)


def _run_check(context: DiagnosticContext, diagnostic: Diagnostic) -> Check | None:
    """Run `diagnostic` if the model in `context` supports it. A study design that rules it out is its finding."""
    model = context.model
    if diagnostic.requires <= model.capabilities:
        return diagnostic.run(context)
    design = find_limiting_design(model.study_designs, diagnostic.requires)
    return Check("not_checked", design) if design and Capability.INFERENCE in model.capabilities else None
