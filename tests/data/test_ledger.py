from typing import get_args

import pytest

from leastwise.data.columns.resolution import SkipReason
from leastwise.report.environment import create_environment
from leastwise.results.reading import CleaningCounts, Decision, DecisionKind


@pytest.fixture(scope="module")
def macros():
    return create_environment().get_template("sentences/decisions.html").module


@pytest.fixture(scope="module")
def render_decision(macros):
    return lambda *fields: " ".join(macros.decision(Decision(*fields)).split())


def test_decision_sentences_are_distinct_and_escaped(render_decision):
    cases = [(kind, "v") for kind in get_args(DecisionKind) if kind != "not_predictor"]
    cases += [("not_predictor", reason) for reason in get_args(SkipReason)]
    sentences = {render_decision(kind, "<b>", value, 2, (), ("<i>",)) for kind, value in cases}
    assert len(sentences - {""}) == len(cases)
    assert not any("<" in sentence for sentence in sentences)


def test_decision_sentence_formats_counts_and_rows(render_decision):
    assert render_decision("blank_rows", None, None, 1, (7,)) == "1 blank row was left out. (Row 7.)"
    assert render_decision("blank_rows", None, None, 1200, (7, 9)) == "1,200 blank rows were left out. (Rows 7, 9, ….)"


def test_cleaning_summary_counts_dropped_and_recoded(macros):
    def render_summary(**counts):
        ledger = [Decision(kind, count=count) for kind, count in counts.items()]
        return " ".join(macros.cleaning_summary(CleaningCounts.from_decisions(ledger)).split())

    assert render_summary(blank_rows=3, missing_markers=2) == ""
    assert render_summary(total_rows=1, missing_codes=1200, unreadable=1) == (
        "1 total or heading row was left out. "
        "1,201 cells with missing-value codes or unreadable text were taken as missing."
    )


def test_disclosure_omits_cells_outside_model(read):
    rows = [
        f"secret {n},secret team {n % 2},secret ward {n % 3},{n - 5 or 'secret'},{'ab'[n % 2]},{n - 9 or 'tbc'}"
        for n in range(30)
    ]
    table = read("\n".join(["Secret pay review", "", "name,team,ward,age,grade,pay", *rows])).table
    assert "secret" in repr((table.columns, table.decisions)).lower()
    disclosure = table.redact_records(["pay"], ["grade"], groups=["ward"])
    assert "secret" not in repr(disclosure).lower()
    assert disclosure.columns["grade"].labels == ("a", "b")
    assert [(decision.kind, decision.examples) for decision in disclosure.decisions] == [
        ("title_rows", ()),
        ("unreadable", ("tbc",)),
    ]
