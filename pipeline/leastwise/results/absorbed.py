"""What the absorbed fixed effects are like. They are in the response's units, from their weighted mean."""

from dataclasses import dataclass

from leastwise.results.number import Number


@dataclass(frozen=True)
class LevelEffect:
    """One level's absorbed effect, and its row count."""

    level: str
    effect: Number
    rows: int


@dataclass(frozen=True)
class AbsorbedFactor:
    """The distribution of one factor's effects, with its extreme levels and its singletons."""

    column: str
    levels: int
    redundant: bool  # Another factor is nested in it, and carries its effects.
    sd: Number  # over the rows
    minimum: Number  # This and what follows are of the largest connected group, without its singletons.
    maximum: Number
    histogram: tuple[Number, ...]  # shares of levels in equal bins from minimum to maximum
    lowest: tuple[LevelEffect, ...]
    highest: tuple[LevelEffect, ...]
    singletons: int  # levels of one row
    first_singletons: tuple[str, ...]


@dataclass(frozen=True)
class Absorbed:
    """All absorbed factors, and what they cost in degrees of freedom."""

    factors: tuple[AbsorbedFactor, ...]
    parameters: int  # the degrees of freedom that the effects use
    singleton_rows: int  # that their own effects fit exactly, so that they say nothing of the slopes
    connected_groups: int
    terms: tuple[str, ...]  # that do not vary within the effects, and so have no estimate
    exact_leverage: bool
