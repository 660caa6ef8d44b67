"""Monitors one group of `by` against the others: groups that have gone, and a group whose rows have stopped."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastwise.data.blocks import CleanBlock
from leastwise.data.table import Table
from leastwise.engine.runner import Runner
from leastwise.engine.summaries import Moments
from leastwise.report.numbers import format_date
from leastwise.results.monitoring import Evidence, Monitoring, Signal
from leastwise.results.results import Results
from leastwise.settings import Settings

GATE = "max_vanished_groups"


@dataclass(frozen=True)
class SiblingGroups:
    """The `column` that defines the groups, the last time in any of them, and the baseline's groups without rows."""

    column: str
    last_time: float = math.nan
    lost: tuple[str, ...] = ()

    @classmethod
    def from_table(cls, table: Table, column: str, settings: Settings, runner: Runner) -> Self:
        """Find the last time in `table`, if a gate of `settings` needs it and the time is a column of the file."""
        if settings.gates.max_vanished_groups is None or not settings.time or settings.time in settings.derive:
            return cls(column)
        blocks = table.select_columns([table.find_column(settings.time)], [], runner)
        return cls(column, runner.reduce(_summarize_times, blocks, "Finding the last time").high)


def _summarize_times(block: CleanBlock) -> Moments:
    (times,) = block.read_rows().numbers.values()
    return Moments.from_values(times[np.isfinite(times)])


def monitor_siblings(
    monitoring: Monitoring, results: Results, baseline: Results | None, siblings: SiblingGroups
) -> Monitoring:
    """Return `monitoring` of the group in `results`, with the vanished groups among its `siblings` added.

    The group itself has vanished if it was up to date in `baseline`, and only the others have later times since.
    """
    time = results.data.columns[results.model.time].distribution if results.model.time else None
    monitoring = replace(monitoring, is_stale=bool(time and time.maximum < siblings.last_time))
    evidence = [Evidence("vanished_group", siblings.column, label) for label in siblings.lost]
    if time and monitoring.is_stale and baseline and baseline.monitoring and not baseline.monitoring.is_stale:
        earlier = baseline.data.columns.get(str(results.model.time))
        if earlier and earlier.distribution and earlier.distribution.maximum >= time.maximum:
            last = format_date(time.maximum) if earlier.reading.kind == "date" else f"{time.maximum:.10g}"
            evidence.append(Evidence("stopped_group", siblings.column, str(results.group), last, last))
    if not evidence:
        return monitoring
    group_signal = monitoring.signals.get(GATE, Signal(0, True))
    signal = Signal(group_signal.observed + len(evidence), False, (*evidence, *group_signal.evidence))
    return replace(monitoring, signals=monitoring.signals | {GATE: signal})
