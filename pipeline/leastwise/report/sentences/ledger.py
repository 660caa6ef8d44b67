"""The selector for entries of the cleaning ledger."""

from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

from leastwise.report.message import Message
from leastwise.results.data import DataSummary
from leastwise.results.reading import Decision, Resolution
from leastwise.results.sources import SourceDecisionKind

MAX_NOTICES = 4
UNUSED_COLUMN_REASONS = ("index", "identifier", "code", "date", "clock", "text", "empty", "sparse")
# The macro for each (kind, value) that has its own sentence. Otherwise, the macro is named after the kind.
VARIANTS = frozendict({
    ("separator", "\t"): "tab_separator", ("separator", " "): "space_separator",
    ("merged_cells", "across"): "merged_columns", ("percent", "points"): "percent_points",
    ("unreadable", "date"): "unreadable_date", ("date_order", "day-first"): "day_first",
    ("codes", "lists"): "list_codes", ("codes", "bounds"): "bound_codes", ("labels_merged", ""): "other_labels_merged",
    ("codes", "groups"): "group_codes", ("codes", "bands"): "band_codes", ("codes", "amounts"): "codes_as_amounts",
    ("type_set", "number"): "number_type_set", ("type_set", "date"): "date_type_set",
    ("dates", "instant"): "instants", ("dates", "duration"): "durations",
    **{("dates", resolution): f"{resolution}_codes" for resolution in get_args(Resolution)},
    **{("not_predictor", reason): f"{reason}_column" for reason in UNUSED_COLUMN_REASONS},
})  # fmt: skip


def select_column_notices(data: DataSummary) -> list[Decision]:
    """Return the decisions for page one: those that read a model's column, or left one out, other than as written."""
    used = {name for name, column in data.columns.items() if column.role in ("target", "predictor")}

    def is_notable(decision: Decision) -> bool:
        if decision.kind == "not_predictor":
            return decision.value in ("code", "clock")
        return decision.kind in ("converted", "signs", "codes") and decision.column in used

    notable = sorted(filter(is_notable, data.decisions), key=lambda decision: decision.kind != "not_predictor")
    notices = (replace(decision, examples=decision.examples[:2], source=None) for decision in notable)
    return list(dict.fromkeys(notices))[:MAX_NOTICES]  # The files of a query repeat their join keys.


def select_decision(decision: Decision) -> Iterator[Message]:
    """Yield the sentence for `decision`, after its file and before its row numbers if it has those."""
    topic = "sources" if decision.kind in get_args(SourceDecisionKind) else "decisions"
    key = f"{topic}.{VARIANTS.get((decision.kind, decision.value or ''), decision.kind)}"
    examples = Message("decisions.quoted", texts=decision.examples)
    if decision.source:
        yield Message("sources.file_name", value=decision.source)
    yield Message(key, column=decision.column, value=decision.value, count=decision.count, examples=examples)
    if decision.rows:
        rows = ", ".join(map(str, decision.rows)) + (", …" if decision.count > len(decision.rows) else "")
        yield Message("decisions.row_numbers", count=len(decision.rows), rows=rows)
