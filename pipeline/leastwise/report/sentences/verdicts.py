"""Selectors for page one's reasons for the two verdicts."""

from collections.abc import Iterator

from leastwise.report.message import Message
from leastwise.report.sentences.findings import select_headline
from leastwise.report.sentences.remedies import select_condition, select_revision
from leastwise.report.view import View


def select_prediction_reason(view: View) -> list[Message]:
    """Return the headline of the first fault behind the verdict on prediction, and of any segment that is off."""
    verdict = view.results.summary.predict
    names = view.get_flagged_checks(verdict)
    has_scope = verdict.answer == "with_care" and "segments" in names[1:]
    return [select_headline(view, name) for name in names[:1] + ["segments"] * has_scope]


def select_interpretation_reason(view: View) -> Iterator[Message]:
    """Yield the first fault behind the verdict on interpretation, or else the first withstood, and its impact."""
    results, verdict = view.results, view.results.summary.interpret
    flagged = view.get_flagged_checks(verdict)
    if not (name := next(iter([*flagged, *verdict.withstood]), None)):
        yield Message("verdicts.no_fault", scope="answer" if results.model.focus else "estimates")
        return
    check = results.checks[name]
    yield select_headline(view, name)
    if check.revision and check.impact != "elsewhere" and (check.revision.impact != "holds" or not flagged):
        yield from select_revision(view, check.revision, select_condition(name, check))
    elif not flagged:
        yield Message("verdicts.withstood", variant="controls" if check.impact == "elsewhere" else name)
