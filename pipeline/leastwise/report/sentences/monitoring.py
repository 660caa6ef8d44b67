"""Selects the sentences on observed against expected and on a gate's evidence, for sentences/monitoring.html."""

from leastwise.report.message import Message, select_first
from leastwise.results.changes import ColumnChange
from leastwise.results.gates import Gate
from leastwise.results.monitoring import Evidence, Monitoring, Total

MAX_STATED_EVIDENCE = 3  # for each gate
# The likely cause, by the cause of the last evidence. The other causes state it themselves.
ADVICE = frozendict(
    total="level_advice",
    spread="spread_advice",
    few_rows="few_rows_advice",
    shifted_mean="shift_advice",
    shifted_share="share_advice",
    vanished_group="vanished_advice",
    stopped_group="vanished_advice",
    shifted_group="group_advice",
)


def select_span(span: Evidence | Total) -> Message:
    """Name the times of `span`, or the new rows if it has none."""
    key = "new_rows" if not span.first else "one_time" if span.first == span.last else "time_range"
    return Message(f"monitoring.{key}", first=span.first, last=span.last)


def select_outcome(monitoring: Monitoring) -> Message | None:
    """State whether the total of `monitoring`, or else one of its new periods, is outside its limits."""
    total = monitoring.total
    assert total
    count = sum(period.is_outside for period in monitoring.periods if period.is_new)
    conditions = {
        "too_low": total.observed < total.low and total.expected > 0,
        "too_high": total.observed > total.high and total.expected > 0,
        "outside_limits": not total.low <= total.observed <= total.high,
        "period_outside": count,
        "within_limits": True,
    }
    return select_first("monitoring", conditions, size=abs(total.relative_difference), count=count)


def select_evidence(item: Evidence) -> Message:
    """Describe `item` by its cause. The template adds its formatted times, column, level and rows."""
    if item.cause in ("new_levels", "lost_levels", "type", "unit", "converted"):
        return Message("monitoring.column_change", change=ColumnChange(item.column, item.cause, item.labels))
    if item.cause == "left_out_rows" and item.labels in (("missing",), ("undefined",)):
        return Message(f"monitoring.{item.labels[0]}_values", item=item)
    return Message(f"monitoring.{item.cause}", item=item)


def select_stated_evidence(gate: Gate) -> tuple[Evidence, ...]:
    """Return the evidence of `gate` to state. A failure that follows from a changed predictor needs only one item."""
    if gate.evidence and gate.evidence[-1].cause == "changed_predictor":
        return gate.evidence[0], gate.evidence[-1]
    return gate.evidence[:MAX_STATED_EVIDENCE]


def select_advice(gate: Gate) -> Message | None:
    """State the likely cause of the failure of `gate`, unless its evidence does."""
    key = ADVICE.get(gate.evidence[-1].cause) if gate.evidence else None
    return Message(f"monitoring.{key}") if key else None
