"""The one selector that names the covariance method."""

from typing import Literal

from leastwise.report.message import Message
from leastwise.results.results import Results

type WordingPart = Literal["name", "note", "intervals", "definition", "df", "meat"]


def select_wording(results: Results, part: WordingPart) -> Message:
    """Return `part` of the wording of `results.ols.robust.method`. The estimator must have inference."""
    robust = results.ols.robust
    counts = {"one_way": robust.clusters, "two_way": robust.second_clusters, "blocks": robust.time_blocks}
    present = [name for name, count in counts.items() if count]
    layout = "panel" if present == ["one_way", "blocks"] else present[-1] if present else None
    # Without a request for CR1, it stands in for CR2, and two clusterings are combined as for CR2.
    is_substitute = robust.selection_reason == "negligible_leverage"
    return Message(f"covariance.{robust.method}", part=part, robust=robust, layout=layout, is_substitute=is_substitute)
