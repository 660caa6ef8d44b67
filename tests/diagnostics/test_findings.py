"""Every finding in the checks' enums has a policy and its own wording."""

from dataclasses import fields, replace
from functools import cache

import pytest
from jinja2 import UndefinedError

from leastwise.diagnostics.context import SkipReason
from leastwise.diagnostics.definition import Inconclusive
from leastwise.diagnostics.registry import CHECKS
from leastwise.report.document import load_macros, render_template
from leastwise.results.diagnostics import Check, Verdict
from report.reports import analyze_small_table, extract_text

# Findings that share their sentences with another finding of the same check.
SYNONYMS = {"lagged_target": ("short_panel",)}


def build_results(name, finding, status="note"):
    facts = {field.name: 2.0 for field in fields(CHECKS[name].diagnostic.evidence)}
    check = Check(status, str(finding), 3.0, 0.01, 0.4, ("x", "z"), (4, 9), facts)
    summary = replace(analyze_small_table().results.summary, predict=Verdict("with_care", (name,)))
    return replace(analyze_small_table().results, checks={name: check}, summary=summary)


@cache
def render_check(name, finding, status="note"):
    return extract_text(
        render_template(
            "sections/diagnostics.html",
            build_results(name, finding, status),
            analyze_small_table().settings,
            figures=[],
        )
    )


@pytest.mark.parametrize("name", CHECKS)
def test_each_finding_has_distinct_wording(name):
    findings = CHECKS[name].diagnostic.findings
    texts = {render_check(name, finding) for finding in findings}
    assert len(texts) == len(findings) - len(SYNONYMS.get(name, ()))


@pytest.mark.parametrize("name", CHECKS)
def test_each_finding_has_a_headline(name):
    for finding in CHECKS[name].diagnostic.findings:
        assert load_macros(
            "sentences/verdicts.html", build_results(name, finding), analyze_small_table().settings
        ).prediction_grounds()


def test_each_skip_reason_has_distinct_wording():
    assert len({render_check("shapiro", reason, "not_checked") for reason in SkipReason}) == len(SkipReason)


@pytest.mark.parametrize("name", CHECKS)
def test_unworded_finding_raises(name):
    with pytest.raises(UndefinedError, match="unworded"):
        render_check(name, "unworded")


@pytest.mark.parametrize("name", CHECKS)
def test_policy_overrides_use_the_enum_of_their_check(name):
    entry = CHECKS[name]
    assert all(isinstance(finding, entry.diagnostic.findings) for finding in entry.overrides)
    for finding in entry.diagnostic.findings:
        assert entry.get_policy(finding).is_uncertain == (finding == Inconclusive.UNCERTAIN)


def test_results_store_declared_findings_and_facts_as_plain_values():
    for name, check in analyze_small_table().results.checks.items():
        diagnostic = CHECKS[name].diagnostic
        assert type(check.finding) is str and check.finding in diagnostic.findings
        assert check.facts.keys() <= {field.name for field in fields(diagnostic.evidence)}
