"""Columns that are computed from others."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from leastwise.results.number import Number
from leastwise.results.reading import Column

Grain = Literal[
    "year", "quarter", "month", "week", "week_of_52", "week_of_53", "day", "business_day", "sunday_to_thursday",
    "time", "local_time", "number", "yyyyq", "yyyymm", "yyyyww",
]  # fmt: skip


@dataclass(frozen=True)
class Derived:
    """A named column, a filter, or a part of a formula such as ``lag(price, 1)`` that stands as a column of its own."""

    text: str  # the expression as a formula spells it
    kind: Literal["number", "category", "date"]
    columns: tuple[str, ...]  # of the file or derived, which the expression calls _0, _1, ...
    expression: str
    current: tuple[str, ...]  # those of `columns` that it reads in the row itself, not only in earlier periods
    reach: int = 0  # how many periods its own lags look back
    levels: tuple[str, ...] = ()  # in their order, where they have one
    unmatched: tuple[str, ...] = ()  # labels that it names, and that no row has

    @property
    def simple_call(self) -> tuple[str, int] | None:
        """The function and the periods, where it is just f(column) or f(column, periods)."""
        match ast.parse(self.expression, mode="eval").body:
            case ast.Call(func=ast.Name(id=function), args=[ast.Name()] | [ast.Name(), ast.Constant()]):
                return function, self.reach
        return None

    def to_column(self, name: str, missing: int = 0) -> Column:
        """Return how this column is read, under `name` and with `missing` missing values."""
        return Column(name, self.kind, missing, labels=self.levels, levels=self.levels)


@dataclass(frozen=True)
class Calendar:
    """What a lag of 1 means: `step` times the `grain` earlier in `time`, for the same `unit`."""

    time: str
    unit: str | None
    grain: Grain
    step: Number


def find_source_columns(names: Iterable[str], derived: Mapping[str, Derived], *, current: bool = False) -> list[str]:
    """Return `names` with each of the `derived` columns replaced by its inputs. With `current`, lags are omitted."""
    visited: dict[str, None] = {}
    pending = list(names)
    for name in pending:
        if name not in visited:
            visited[name] = None
            if name in derived:
                pending += derived[name].current if current else derived[name].columns
    return [name for name in visited if name not in derived]
