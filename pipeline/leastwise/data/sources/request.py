"""What the loaders need to know about a run."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from leastwise.data.sources.names import fold_words
from leastwise.engine.progress import track_progress
from leastwise.engine.runner import Runner
from leastwise.engine.store import Store
from leastwise.results.reading import Column
from leastwise.settings import Settings


@dataclass(frozen=True)
class ReadRequest:
    """The settings, store and column requirements that a loader receives."""

    settings: Settings
    store: Store | None
    required: frozenset[str]  # Folded names of columns that must exist. They help to find the sheet and the header.
    kinds: Mapping[str, str]  # The types that some columns must have, by their folded names
    references: Mapping[str, Column]  # The columns of an earlier table, by their folded names
    progress: bool
    file_count: int = 1

    def track_progress[T](self, parts: Iterable[T], label: str) -> Iterator[T]:
        """Iterate over `parts`, with a progress bar titled `label` if progress is shown."""
        return track_progress(parts, label, enabled=self.progress)


def list_named_columns(settings: Settings) -> list[str]:
    """Return the source columns that `settings` name. A formula contributes all its identifiers, columns or not."""
    groups = (settings.strata, *settings.clusters, settings.unit, settings.by)
    roles = (*settings.targets, settings.weights, *groups, settings.time)
    conditions = settings.where, settings.explain_from, settings.explain_to
    formulas = filter(None, (settings.formula, *conditions, *settings.versus, *settings.derive.values()))
    named = [*filter(None, roles), *(settings.features or ()), *(name for f in formulas for name in _extract_names(f))]
    return [name for name in named if name not in settings.derive]


def _extract_names(formula: str) -> list[str]:
    """Return the identifiers in `formula` that are neither function names nor quoted labels."""
    tokens = re.findall(r"""`([^`]+)`|"[^"]*"|'[^']*'|((?!\d)\w[\w.]*)\b(?!\()""", formula)
    return [quoted or bare for quoted, bare in tokens if quoted or bare]


def make_request(settings: Settings, runner: Runner, like: Mapping[str, Column]) -> ReadRequest:
    """Build the request for `settings` and `runner`. `like` has the columns of an earlier table, whose types apply."""
    required = frozenset(map(fold_words, [*list_named_columns(settings), *like, *settings.rename]))
    response = _extract_names((settings.formula or "").partition("~")[0])
    numbers = filter(None, (*settings.targets, settings.weights, *response))
    kinds: dict[str, str] = dict.fromkeys(numbers, "number") | {name: column.kind for name, column in like.items()}
    kinds |= {name: column.type for name, column in settings.columns.items() if column.type}
    kinds |= {old: kinds[new] for old, new in settings.rename.items() if new in kinds}
    folded = {fold_words(name): kind for name, kind in kinds.items()}
    named = {**like, **{old: like[new] for old, new in settings.rename.items() if new in like}}
    references = {fold_words(name): column for name, column in named.items()}
    progress = runner.progress and runner.store is not None
    return ReadRequest(settings, runner.store, required, folded, references, progress)
