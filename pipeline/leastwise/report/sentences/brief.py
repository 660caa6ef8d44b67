"""Selectors for the brief edition: the analyst's notes as far as they fit, and the caveats that matter."""

import math
import textwrap
from typing import NamedTuple

from leastwise.report.message import Message
from leastwise.report.sentences.findings import select_headline
from leastwise.report.tables import measure_text
from leastwise.report.view import View

LINE_WIDTH = 110  # in characters
SHARED_LINES = 42  # for the answer, the failed gates, the notes and the sign-off
GATE_LINES, SIGNATORY_LINES, MIN_NOTE_LINES = 3, 2, 6
MAX_FAULTS = 4


class Notes(NamedTuple):
    """The Markdown to print, and the sentence that counts what was cut from it."""

    source: str
    omission: Message | None = None


def select_notes(view: View) -> Notes:
    """Return the analyst's notes. The brief edition cuts them where they would pass its second page."""
    source = view.settings.notes or ""
    if view.settings.edition == "full":
        return Notes(source)
    used = view.answer.other_line_count + sum(statement.line_count for statement in view.answer.statements)
    used += GATE_LINES * sum(gate.status == "failed" for gate in view.results.gates.values())
    remaining: float = max(MIN_NOTE_LINES, SHARED_LINES - used - SIGNATORY_LINES * len(view.settings.sign_off))
    kept = ""
    for line in source.splitlines(keepends=True):
        width = measure_text(line.strip())
        if (line_count := math.ceil(width / LINE_WIDTH) + line.startswith("#") or 0.5) > remaining and width:
            length = int(max(0, remaining) * LINE_WIDTH * len(line) / width)
            kept += "".join(textwrap.wrap(line, length)[:1]) + "…" if length >= LINE_WIDTH else ""
            return Notes(kept, Message("brief.cut_notes", count=len(source.strip()) - len(kept.strip())))
        kept, remaining = kept + line, remaining - line_count
    return Notes(source)


def select_faults(view: View) -> list[Message]:
    """Return the checks behind the verdicts or with a problem, except those that the verdicts state."""
    verdicts = [
        view.get_flagged_checks(verdict) for verdict in (view.results.summary.interpret, view.results.summary.predict)
    ]
    problems = [name for name, check in view.results.checks.items() if check.status == "problem"]
    stated = {*names[:1] for names in verdicts} | {
        *(() if verdicts[0] else view.results.summary.interpret.withstood[:1])
    }
    names = [name for name in dict.fromkeys([*verdicts[0], *verdicts[1], *problems]) if name not in stated]
    omitted = [Message("brief.more_faults", count=len(names) - MAX_FAULTS)] * (len(names) > MAX_FAULTS)
    return [select_headline(view, name) for name in names[:MAX_FAULTS]] + omitted
