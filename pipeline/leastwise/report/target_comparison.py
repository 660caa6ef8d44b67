"""The models of several targets side by side, with Holm's adjustment of their p-values."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from leastwise.report.tidy import build_tidy_table
from leastwise.results.estimator import Capability
from leastwise.results.reported import get_basis, get_reported_coefficients
from leastwise.results.results import Results, sort_by_target


@dataclass(frozen=True)
class TargetEstimate:
    """One term in the model of one target. The interval and the p-values are NaN where its report withholds them."""

    target: str
    estimate: float
    ci_low: float
    ci_high: float
    p_value: float
    target_sd: float
    holm_p_value: float = math.nan

    @property
    def in_target_sds(self) -> tuple[float, float, float]:
        """The estimate and its interval in standard deviations of the target, which puts all targets on one axis."""
        scale = self.target_sd or math.nan
        return self.estimate / scale, self.ci_low / scale, self.ci_high / scale


@dataclass(frozen=True)
class TargetComparison:
    """The `reports` of a run's targets. `families` has each term in focus, adjusted across the targets.

    The coefficients of `reports` are those of `get_reported_coefficients`.
    """

    reports: tuple[Results, ...]
    families: dict[str, dict[str, TargetEstimate]]

    @classmethod
    def from_results(cls, reports: Iterable[Results]) -> Self:
        """Compare `reports`, in the order of their targets. Without a focus, all but the intercept is adjusted."""
        ordered = tuple(
            replace(results, ols=replace(results.ols, coefficients=get_reported_coefficients(results)))
            for results in sort_by_target(reports)
        )
        estimates: dict[str, list[TargetEstimate]] = {}
        for results in ordered:
            for term, estimate in _iter_focus_estimates(results):
                estimates.setdefault(term, []).append(estimate)
        families = {}
        for term, family in estimates.items():
            adjusted = zip(family, adjust_holm([row.p_value for row in family]), strict=True)
            families[term] = {row.target: replace(row, holm_p_value=p_value) for row, p_value in adjusted}
        return cls(ordered, families)

    def get_holm_p_value(self, term: str, results: Results) -> float:
        """Return the adjusted p-value of `term` in the report `results`, or NaN if it has none."""
        estimate = self.families.get(term, {}).get(str(results.key.target))
        return estimate.holm_p_value if estimate else math.nan

    def list_term_rows(self, results: Results) -> list[dict[str, Any]]:
        """Return the rows of coefficients.csv of the report `results`, with `holm_p_value`, `target_sd` and `basis`."""
        rows: list[dict[str, Any]] = build_tidy_table(results, "coefficients").to_pylist()
        target_sd = get_response_sd(results)
        for row in rows:
            p_value = self.get_holm_p_value(row["term"], results)
            row |= {"holm_p_value": None if math.isnan(p_value) else p_value, "target_sd": target_sd}
            row["basis"] = get_basis(results, row["term"])
        return rows


def adjust_holm(p_values: Sequence[float]) -> list[float]:
    """Return Holm's step-down adjustment of `p_values`, which bounds the familywise error rate under any dependence.

    The i-th smallest of m becomes min(1, max over j ≤ i of (m - j + 1) p_j). A NaN stays, and does not count in m.
    """
    values = np.array(p_values, dtype=float)
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    values[order] = np.minimum(1, np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1)))
    return [*map(float, values)]


def get_response_sd(results: Results) -> float:
    """Return the standard deviation of the response of `results` over its rows, also where `improve` transformed it."""
    response, ols = results.model.design.response, results.ols
    if response.is_column and (distribution := results.data.columns[response.columns[0]].distribution):
        return distribution.sd
    return results.residual_sd / math.sqrt(1 - ols.adj_r_squared) if ols.adj_r_squared < 1 else math.nan


def _iter_focus_estimates(results: Results) -> Iterator[tuple[str, TargetEstimate]]:
    if Capability.INFERENCE not in results.capabilities:
        return
    design, focus = results.model.design, {*results.model.focus}
    terms = (term for term in design.terms if not focus or focus.intersection(design.get_term_columns(term)))
    target, target_sd = str(results.key.target), get_response_sd(results)
    for name in (name for term in terms for name in term.names):
        if row := results.ols.coefficients.get(name):
            inference = row.robust_ci_low, row.robust_ci_high, row.robust_p_value
            low, high, p_value = inference if results.summary.errors_trusted else (math.nan,) * 3
            yield name, TargetEstimate(target, row.estimate, low, high, p_value, target_sd)
