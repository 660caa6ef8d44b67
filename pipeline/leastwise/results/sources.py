"""What opening a source can decide."""

from typing import Literal

SourceDecisionKind = Literal[
    "encoding",
    "separator",
    "fixed_width",
    "sheet",
    "merged_cells",
    "hidden_rows",
    "uncalculated",
    "value_labels",
    "value_codes",
    "partition",
    "renamed",
    "files",
    "column_order",
    "title_rows",
    "note_rows",
    "no_header",
    "query_table",
    "query_unused",
    "query_utc",
    "query_result",
]
