"""The reduction of checks to verdicts, without a fit. Expected values follow the tables in docs/checks.md."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from leastwise.diagnostics.checks import run_checks
from leastwise.diagnostics.policy import FindingPolicy
from leastwise.diagnostics.registry import CHECKS
from leastwise.diagnostics.verdicts import reduce_verdicts
from leastwise.results.diagnostics import Check, Revision, Step, Verdict, Verdicts
from leastwise.results.ols import CovarianceRecord

YES = Verdict("yes", ())
REVISION = Revision((Step("x", 0, 1),), 1.0, 2.0, 3.0, 0.01, 0.01, "none", False, "moves")


def build_check(status, finding, impact=None):
    return Check(status, finding, impact=impact, revision=replace(REVISION, impact=impact) if impact else None)


def reduce_checks(is_exact_fit=False, **checks):
    policies = {name: CHECKS[name].get_policy(check.finding) for name, check in checks.items()}
    return reduce_verdicts(checks, policies, is_exact_fit=is_exact_fit)


def test_checks_without_faults_give_yes():
    verdicts = reduce_checks(curvature=Check("ok", "straight"), shapiro=Check("not_checked", "two_values"))
    assert verdicts == Verdicts(YES, YES, True)


@pytest.mark.parametrize(
    ("role", "on_note", "on_problem"),
    [
        ("vetoes", "no", "no"),
        ("decides", "with_care", "no"),
        ("qualifies", "with_care", "with_care"),
        ("as_problem", "yes", "with_care"),
        ("none", "yes", "yes"),
    ],
)
def test_role_sets_both_answers_without_a_measured_impact(role, on_note, on_problem):
    for status, expected in (("note", on_note), ("problem", on_problem)):
        verdicts = reduce_verdicts(
            {"new": Check(status, "any")}, {"new": FindingPolicy(role, role)}, is_exact_fit=False
        )
        assert (verdicts.predict.answer, verdicts.interpret.answer) == (expected, expected)


@pytest.mark.parametrize(
    ("name", "status", "finding", "expected"),
    [
        ("curvature", "problem", "curved", "yes yes with_care no no"),
        ("curvature", "note", "curved", "yes yes with_care with_care with_care"),
        ("groups", "problem", "grouped", "with_care with_care with_care no no"),
        ("reset", "problem", "curved", "yes yes with_care with_care with_care"),
        ("shapiro", "problem", "skewed", "yes yes with_care with_care yes"),
        ("clusters", "note", "cr1_wide", "with_care with_care with_care with_care with_care"),
        ("clusters", "problem", "unknown_unit", "no no no no no"),
        ("collinearity", "problem", "unestimated", "no no no no no"),
        ("leakage", "problem", "near_copy", "no no no no no"),
        ("leakage", "note", "near_copy", "with_care with_care with_care with_care with_care"),
        ("overfitting", "problem", "overfit", "yes yes yes yes yes"),
    ],
)
def test_impact_moderates_the_interpretation(name, status, finding, expected):
    checks = (build_check(status, finding, impact) for impact in ("elsewhere", "holds", "moves", "overturns", None))
    assert [reduce_checks(**{name: check}).interpret.answer for check in checks] == expected.split()


def test_withstood_lists_only_faults_that_have_a_role():
    verdicts = reduce_checks(
        shapiro=build_check("problem", "skewed", "holds"), curvature=build_check("problem", "curved", "holds")
    )
    assert verdicts == Verdicts(YES, Verdict("yes", (), ("curvature",)), True)


def test_checks_are_ordered_by_answer_and_then_by_rank():
    verdicts = reduce_checks(
        curvature=Check("note", "uncertain"),
        outliers=Check("problem", "outliers"),
        missing_rows=Check("note", "many"),
        collinearity=Check("problem", "inflated"),
        influence=build_check("note", "changes_conclusions", "overturns"),
        clusters=Check("note", "cr1_wide"),
        leakage=Check("note", "formula"),
        sample_size=Check("problem", "few_rows"),
    )
    expected = "sample_size leakage clusters influence collinearity missing_rows outliers curvature"
    assert verdicts.interpret == Verdict("no", tuple(expected.split()))
    assert verdicts.predict == Verdict("with_care", ("leakage", "sample_size"))


def test_no_gain_vetoes_prediction_as_a_note():
    assert reduce_checks(beats_mean=Check("note", "no_gain")).predict == Verdict("no", ("beats_mean",))
    assert reduce_checks(beats_mean=Check("note", "slight_gain")).predict == Verdict("with_care", ("beats_mean",))


def test_unconfirmed_gain_makes_prediction_unknown_unless_no():
    unconfirmed = Check("note", "unconfirmed")
    assert reduce_checks(beats_mean=unconfirmed).predict == Verdict("unknown", ("beats_mean",))
    assert reduce_checks(beats_mean=unconfirmed, leakage=Check("problem", "near_copy")).predict.answer == "no"


def test_skipped_required_check_makes_prediction_unknown_unless_no():
    skipped = Check("not_checked", "too_few_rows")
    verdicts = reduce_checks(bounds=Check("note", "outside"), beats_mean=skipped)
    assert verdicts.predict == Verdict("unknown", ("beats_mean", "bounds"))
    assert reduce_checks(leakage=Check("problem", "near_copy"), beats_mean=skipped).predict == Verdict(
        "no", ("leakage",)
    )


def test_exact_fit_makes_interpretation_unknown_unless_no():
    assert reduce_checks(is_exact_fit=True) == Verdicts(YES, Verdict("unknown", ()), False)
    assert reduce_checks(is_exact_fit=True, leakage=Check("problem", "near_copy")).interpret.answer == "no"


def test_only_listed_findings_invalidate_the_errors():
    actual = {
        str(finding)
        for name, entry in CHECKS.items()
        for finding in entry.diagnostic.findings
        if not reduce_checks(**{name: Check("problem", finding)}).errors_trusted
    }
    assert actual == {"unknown_unit", "near_unit_root", "short_panel"}


@pytest.mark.parametrize(
    ("status", "df", "expected"), [("note", 39, "decides"), ("note", 40, "none"), ("problem", 40, "decides")]
)
def test_sample_size_policy_with_ample_degrees_of_freedom(status, df, expected):
    context = SimpleNamespace(model=SimpleNamespace(df=df))
    assert CHECKS["sample_size"].resolve_policy(context, Check(status, "few_rows")).interpret == expected


@pytest.mark.parametrize(("method", "expected"), [("classical", True), ("hc3", False)])
def test_heteroskedasticity_biases_only_classical_errors(method, expected):
    errors = CovarianceRecord(method=method, selection_reason="errors_setting", kind=method, df=100)
    context = SimpleNamespace(inference=SimpleNamespace(record=errors))
    assert CHECKS["breusch_pagan"].resolve_policy(context, Check("note", "grows")).biases_errors == expected


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        (Check("problem", "grouped"), False),
        (Check("problem", "lasting"), True),
        (Check("note", "lasting"), False),
        (Check("problem", "lasting", revision=REVISION), False),
        (Check("problem", "grouped", revision=replace(REVISION, conclusion="loses_significance")), True),
        (Check("problem", "omitted", revision=replace(REVISION, conclusion="changes_sign")), False),
    ],
)
def test_group_dependence_invalidates_errors_unless_conclusions_survive(check, expected):
    assert CHECKS["groups"].resolve_policy(None, check).invalidates_errors == expected


def test_checks_are_skipped_without_their_capabilities():
    assert run_checks(SimpleNamespace(model=SimpleNamespace(capabilities=frozenset(), study_designs=()))) == {}
