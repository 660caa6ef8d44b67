"""Divides a run into its reports: one for each group of `by`, or one for each target."""

from collections.abc import Mapping

from leastwise.data.table import Table
from leastwise.engine.runner import Runner
from leastwise.results.runs import ReportKey
from leastwise.sample.strata import split_domains
from leastwise.sample.target_settings import split_targets
from leastwise.settings import Settings

type Parts = Mapping[ReportKey, tuple[Table, Settings]]  # the rows and the settings of each report


def split_run(table: Table, settings: Settings, runner: Runner) -> Parts:
    """Return the reports that `settings` ask for on `table`. A group has its own rows, a target its own settings."""
    if settings.by:
        groups = split_domains(table, settings, runner)
        return {ReportKey(group=label): (rows, settings) for label, rows in groups.items()}
    if settings.has_several_targets:
        return {ReportKey(target=part.model_target): (table, part) for part in split_targets(table, settings)}
    return {ReportKey(): (table, settings)}


def count_unlabeled_rows(parts: Parts) -> int:
    """Return the number of rows that belong to none of the groups in `parts`."""
    table, _ = next(iter(parts.values()))
    return sum(decision.count for decision in table.decisions if decision.kind == "no_group")
