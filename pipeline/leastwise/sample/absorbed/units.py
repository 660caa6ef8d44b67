"""Finds the absorbed factors that identify units, by which the errors are clustered when no setting says otherwise."""

import re
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from leastwise.arrays import is_nested
from leastwise.data.columns.identifiers import is_identifier_name
from leastwise.data.rows import Rows
from leastwise.data.table import Table
from leastwise.engine.runner import Runner
from leastwise.results.derived import find_source_columns
from leastwise.results.model import Design
from leastwise.sample.plan import SamplePlan
from leastwise.sample.statistics import SampleStatistics
from leastwise.sample.usable import get_group_key

PERIOD_NAME = re.compile(
    r"(?<![a-z])(f?year|yr|fy|quarter|qtr|month|week|wk|weekday|day|date|hour|time|period|wave|round|season|t"
    r"|jahr|monat|woche|ann[eé]e|mois|a[nñ]i?o|mes|semana)s?(?![a-z])|年|月|周|季|日期|时间|時間"
)
YEAR_RANGE = (1800, 2200)

Likeness = IntEnum("Likeness", "UNIT POSSIBLE PERIOD")  # A possible period is a unit only for want of a better one.


def find_absorbed_units(
    table: Table, plan: SamplePlan, statistics: SampleStatistics, runner: Runner
) -> tuple[str, ...]:
    """Return the absorbed factors of the headline model that are no periods, the one with most levels first.

    One that holds another is left out. Where two remain, nothing says which is the unit, so both are returned. With a
    time, which is the second clustering, only the first is, and a single series has none.
    """
    design, time = plan.specification.designs[0], plan.sampling_design.time
    if statistics.times and statistics.times.consolidate()[1].max() == 1:
        return ()
    counts = {name: len(statistics.groups[name].consolidate()[0]) for name in design.absorbed}
    ranks = {name: rank_as_period(table, design, name, time, runner) for name, count in counts.items() if count > 1}
    factors = [name for name, rank in ranks.items() if rank == min(ranks.values()) < Likeness.PERIOD]
    factors.sort(key=lambda name: (-counts[name], name))
    if factors[1:]:  # A second factor of two levels would leave no variation to measure.
        factors = _drop_coarser(
            [factors[0], *(name for name in factors[1:] if counts[name] > 2)], statistics.subsamples
        )
    return tuple(factors[: 1 if time else 2])


def rank_as_period(table: Table, design: Design, factor: str, time: str | None, runner: Runner) -> Likeness:
    """Return how like a period `factor` is, from the columns of the file that it is derived from."""
    ranks = {_rank_column(table, name, time, runner) for name in find_source_columns([factor], design.derived)}
    return ranks.pop() if len(ranks) == 1 else Likeness.POSSIBLE


def _rank_column(table: Table, name: str, time: str | None, runner: Runner) -> Likeness:
    """Return whether the column `name` is `time`, holds dates or is named like a period, or else holds only years."""
    kind = table.columns[name].kind
    if name == time or kind == "date":
        return Likeness.PERIOD
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    if PERIOD_NAME.search(words):  # An identifier may be `period_id`, or `day_care_id`.
        return Likeness.POSSIBLE if is_identifier_name(name) else Likeness.PERIOD
    if kind == "number" and not (is_identifier_name(name) or table.get_selection_error(name, as_labels=False)):
        values = table.take_first_block().select_columns([name], [], runner)[0].read_rows().numbers[name]
        if not ((values < YEAR_RANGE[0]) | (values > YEAR_RANGE[1])).any():
            return Likeness.POSSIBLE
    return Likeness.UNIT


def _drop_coarser(factors: list[str], subsamples: Sequence[Rows]) -> list[str]:
    """Return `factors` without those in which an earlier one is nested, over the rows of `subsamples`."""
    hashes = {name: np.concatenate([rows.numbers[get_group_key(name)] for rows in subsamples]) for name in factors}
    codes = [np.unique(hashes[name], return_inverse=True)[1] for name in factors]
    return [name for i, name in enumerate(factors) if not any(is_nested(inner, codes[i]) for inner in codes[:i])]
