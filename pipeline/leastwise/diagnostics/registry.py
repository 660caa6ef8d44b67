"""The table of checks and their policies. docs/checks.md describes how to add a check."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from leastwise.diagnostics import (
    autocorrelation,
    bounds,
    clusters,
    codes,
    collinearity,
    coverage,
    curvature,
    duplicates,
    groups,
    heteroskedasticity,
    influence,
    instruments,
    leakage,
    normality,
    prediction,
    pretrends,
    sample_size,
    segments,
    within_levels,
)
from leastwise.diagnostics.context import DiagnosticContext
from leastwise.diagnostics.definition import Diagnostic, Inconclusive
from leastwise.diagnostics.policy import FindingPolicy
from leastwise.results.diagnostics import Check

INVALID_ERRORS = FindingPolicy(invalidates_errors=True)
ASSUMPTION_POLICY = FindingPolicy("none", "decides", is_decisive=True)
MISSING_ROWS_POLICY = FindingPolicy("none", "qualifies", remedy_order=5, remedy_goal="recover_rows")
LEAKAGE_POLICY = FindingPolicy("decides", "decides", is_root_cause=True, remedy_order=1, remedy_goal="remove_leak")

type Overrides = Mapping[str, FindingPolicy]

CURVED: Overrides = frozendict({curvature.Finding.CURVED: FindingPolicy(remedy_goal="improve_fit")})
UNIT_ROOT: Overrides = {autocorrelation.Finding.NEAR_UNIT_ROOT: replace(INVALID_ERRORS, predict="qualifies")}
BORDERLINE: Overrides = {influence.Finding.BORDERLINE: FindingPolicy(is_borderline=True)}
UNESTIMATED: Overrides = {collinearity.Finding.UNESTIMATED: FindingPolicy(interpret="vetoes")}
SHORT_PANEL: Overrides = {within_levels.Finding.SHORT_PANEL: INVALID_ERRORS}
GAIN_OVERRIDES: Overrides = {
    prediction.GainFinding.NO_GAIN: FindingPolicy(predict="vetoes"),
    prediction.GainFinding.UNCONFIRMED: FindingPolicy(predict="withholds"),
}
CLUSTER_OVERRIDES: Overrides = {
    clusters.Finding.UNKNOWN_UNIT: INVALID_ERRORS,
    clusters.Finding.CR1_NARROW: FindingPolicy(biases_errors=True, is_decisive=True),
    clusters.Finding.CR1_WIDE: FindingPolicy(biases_errors=True, is_decisive=True),
}


class Entry(NamedTuple):
    """A check, its default `policy`, and the `overrides` of that policy by finding."""

    diagnostic: Diagnostic
    policy: FindingPolicy
    overrides: Overrides = frozendict()

    def get_policy(self, finding: str) -> FindingPolicy:
        """Return the policy of `finding`, without the fields that depend on the fit."""
        shared = FindingPolicy(is_uncertain=finding == Inconclusive.UNCERTAIN)
        return self.policy.apply_override(shared).apply_override(self.overrides.get(finding, FindingPolicy()))

    def resolve_policy(self, context: DiagnosticContext, check: Check) -> FindingPolicy:
        """Return the policy of `check`, with the fields that depend on the fit in `context`."""
        policy, override_policy = self.get_policy(check.finding), self.diagnostic.override_policy
        return policy.apply_override(override_policy(context, check)) if override_policy else policy


CHECKS = frozendict(
    weak_instruments=Entry(instruments.STRENGTH, ASSUMPTION_POLICY),
    over_identification=Entry(instruments.AGREEMENT, ASSUMPTION_POLICY),
    pretrends=Entry(pretrends.CHECK, ASSUMPTION_POLICY),
    codes=Entry(codes.CHECK, FindingPolicy(interpret="decides", is_decisive=True, remedy_order=3.5)),
    curvature=Entry(curvature.CURVATURE, FindingPolicy(interpret="decides", remedy_order=4), CURVED),
    reset=Entry(curvature.RESET, FindingPolicy(interpret="as_problem"), CURVED),
    breusch_pagan=Entry(heteroskedasticity.CHECK, FindingPolicy(is_symptom=True)),
    shapiro=Entry(normality.CHECK, FindingPolicy(is_symptom=True)),
    durbin_watson=Entry(autocorrelation.CHECK, FindingPolicy(interpret="decides", remedy_order=6), UNIT_ROOT),
    groups=Entry(groups.CHECK, FindingPolicy("none", "decides", biases_errors=True, remedy_order=2)),
    outliers=Entry(influence.OUTLIERS, FindingPolicy(interpret="as_problem", is_symptom=True, impact_remedy="exclude")),
    influence=Entry(influence.INFLUENCE, FindingPolicy(interpret="decides"), BORDERLINE),
    collinearity=Entry(collinearity.CHECK, FindingPolicy("none", "qualifies"), UNESTIMATED),
    sample_size=Entry(sample_size.SAMPLE_SIZE, FindingPolicy("as_problem", "decides")),
    clusters=Entry(clusters.CHECK, FindingPolicy("none", "decides"), CLUSTER_OVERRIDES),
    lagged_target=Entry(within_levels.CHECK, FindingPolicy("none", "decides"), SHORT_PANEL),
    duplicates=Entry(duplicates.CHECK, FindingPolicy("as_problem", "decides")),
    missing_rows=Entry(sample_size.MISSING_ROWS, MISSING_ROWS_POLICY),
    leakage=Entry(leakage.CHECK, LEAKAGE_POLICY),
    overfitting=Entry(prediction.OVERFITTING, FindingPolicy("decides", "none")),
    beats_mean=Entry(prediction.BEATS_MEAN, FindingPolicy("decides", "none", required_to_predict=True), GAIN_OVERRIDES),
    segments=Entry(segments.CHECK, FindingPolicy("qualifies", "none")),
    coverage=Entry(coverage.CHECK, FindingPolicy("qualifies", is_symptom=True)),
    bounds=Entry(bounds.CHECK, FindingPolicy("qualifies", "none")),
)
