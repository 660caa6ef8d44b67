"""Divides the settings of a run on several targets into those of one model each."""

from leastwise.data.table import Table
from leastwise.errors import InputError
from leastwise.sample.derived import add_named_columns
from leastwise.settings import Settings


def split_targets(table: Table, settings: Settings) -> list[Settings]:
    """Return the settings of each target, spelled as in `table`, or only `settings` if they describe a single model."""
    if not settings.has_several_targets:
        return [settings]
    targets = tuple(map(add_named_columns(table, settings).find_column, settings.targets))
    if repeated := next((name for name in targets if targets.count(name) > 1), None):
        raise InputError(f"Two targets are spellings of the same column, {repeated!r}. Remove one.")
    return [settings.select_target(target, targets) for target in targets]
