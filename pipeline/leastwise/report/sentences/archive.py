"""Selects the sentences on drift, exclusions and gates, which templates/sentences/archive.html words."""

from collections.abc import Collection

from leastwise.report.message import Message
from leastwise.report.numbers import is_finite
from leastwise.results.changes import Changes, ColumnChange, FollowedExclusion, RowTurnover
from leastwise.results.gates import Gate

MAX_GROUP_NOTICES = 8  # groups whose failed gates a page lists


def select_turnover(rows: RowTurnover) -> Message:
    """State how many `rows` were added and dropped, and whether that is exact."""
    if rows.recognised == "unknown":
        return Message("archive.row_counts", rows=rows)
    if rows.recognised == "sampled":
        return Message("archive.sampled_turnover" if rows.new or rows.dropped else "archive.same_sample", rows=rows)
    return Message("archive.exact_turnover" if rows.new or rows.dropped else "archive.same_rows", rows=rows)


def select_column_change(change: ColumnChange, column: str, values: str) -> Message:
    """Describe `change` by its kind, with the formatted `column` and `values`."""
    return Message(f"archive.column_{change.kind}", change=change, column=column, values=values)


def select_new_rows_error(changes: Changes) -> Message | None:
    """State the earlier model's RMSE on the new rows of `changes`, or why there is none."""
    if not changes.new_rows_error:
        key = "archive.error_unavailable" if changes.rows.new else "archive.no_new_rows"
        return None if changes.model == "other_target" else Message(key)
    key = "archive.error_on_unmatched_rows" if changes.rows.recognised == "unknown" else "archive.error_on_new_rows"
    return Message(key, error=changes.new_rows_error, row_count=changes.new_rows_scored)


def select_exclusion(exclusion: FollowedExclusion) -> Message:
    """State whether the row of `exclusion` moved, was removed or never matched."""
    if exclusion.now is not None:
        return Message("archive.row_moved", exclusion=exclusion)
    return Message("archive.row_unmatched" if exclusion.was is None else "archive.row_removed", exclusion=exclusion)


def select_gate_violation(name: str, gate: Gate, **parameters: str) -> Message:
    """State why `gate` failed. `parameters` are its formatted title, value, limit and obstacle."""
    if not is_finite(gate.value):
        return Message("archive.gate_not_evaluated", **parameters)
    return Message("archive.gate_under_limit" if name.startswith("min_") else "archive.gate_over_limit", **parameters)


def select_report_file(files: Collection[str]) -> str:
    """Return the one of a report's `files` to link to: HTML, else PDF, else JSON."""
    return next((name for name in ("report.html", "report.pdf") if name in files), "results.json")
