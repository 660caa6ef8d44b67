"""Decides which rows are usable, and why the others are not."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.data.blocks import CleanBlock
from leastwise.data.rows import Rows
from leastwise.design.expressions import iter_unlearned_calls
from leastwise.design.matrix import evaluate_variable
from leastwise.errors import InputError
from leastwise.results.data import Reason
from leastwise.results.model import Variable
from leastwise.sample.derivation import WHERE
from leastwise.sample.plan import SamplePlan

# Only a row to be predicted can have an unseen level, or levels that no chain of fitted rows links.
Cause = tuple[Reason | Literal["unseen_level", "unconnected_levels"], str | None]

# Columns that the sample adds to the rows, under names that no file can have.
POSITION = "\0position"  # among the usable rows, in file order
CLUSTER = "\0cluster"  # a seeded hash of the cluster's label


def find_non_observations(block: CleanBlock, rows: Rows) -> Iterator[tuple[Cause, Mask]]:
    """Yield each cause for which `rows` of `block` are not observations, with a mask of them."""
    for reason, numbers in block.get_non_data_rows().items():
        yield (reason, None), np.isin(rows.row_numbers, numbers)


def find_unscorable(rows: Rows, variables: Iterable[Variable]) -> Iterator[tuple[Cause, Mask]]:
    """Yield each cause for which `rows` have no value of `variables`, with a mask of them."""
    for column in (*rows.numbers, *rows.labels):
        yield from rows.missing_reasons.get(column, {}).items()
    for column, values in rows.numbers.items():
        if not np.isfinite(values).all():
            yield ("missing", column), np.isnan(values)
            yield ("infinite", column), np.isinf(values)
    for column, labels in rows.labels.items():
        yield ("missing", column), labels.codes < 0
    for variable in variables:
        if variable.kind != "category" and not variable.is_column and not any(iter_unlearned_calls(variable)):
            yield ("undefined", variable.name), ~np.isfinite(evaluate_variable(variable, rows))


def find_unpredictable(rows: Rows, variables: Sequence[Variable]) -> Iterator[tuple[Cause, Mask]]:
    """Yield each cause for which `rows` lack a value or a known level of `variables`, with its mask."""
    yield from find_unscorable(rows, variables)
    for variable in variables:
        if variable.kind == "category":
            indices = rows.labels[variable.columns[0]].get_level_indices(variable.levels)
            yield ("unseen_level", variable.columns[0]), indices < 0


def assign_first_causes(faults: Iterable[tuple[Cause, Mask]], row_count: int) -> tuple[Mask, dict[Cause, Ints]]:
    """Return the mask of the `row_count` rows without `faults`, and the indices of the others by their first cause."""
    usable = np.ones(row_count, dtype=bool)
    causes: dict[Cause, Ints] = {}
    for cause, faulty in faults:
        if len(indices := np.flatnonzero(faulty & usable)):
            causes[cause] = np.union1d(causes[cause], indices) if cause in causes else indices
            usable[indices] = False
    return usable, causes


def screen_rows(plan: SamplePlan, block: CleanBlock, rows: Rows) -> tuple[Mask, dict[Cause, Ints]]:
    """Return the mask of the `rows` of `block` that `plan` can use, and the indices of the others by cause."""

    weights = plan.sampling_design.weights

    def find_faults() -> Iterator[tuple[Cause, Mask]]:
        yield from find_non_observations(block, rows)
        yield from rows.missing_reasons.get(WHERE, {}).items()  # No other cause applies to a filtered row.
        for exclusion in plan.exclusions:
            yield ("excluded", exclusion.reason), np.isin(rows.row_numbers, exclusion.rows)
        yield from find_unscorable(rows, plan.specification.variables)
        if weights:
            yield ("zero_weight", weights), rows.numbers[weights] == 0

    usable, causes = assign_first_causes(find_faults(), len(rows))
    if weights and (negative := rows.row_numbers[usable & (rows.numbers[weights] < 0)]).size:
        raise InputError(f"Row {negative[0]} has a negative weight in {weights!r}. Weights must be 0 or more.")
    frequency_column = plan.sampling_design.frequency_column
    if frequency_column and len(fractional := np.flatnonzero(usable & (rows.numbers[frequency_column] % 1 != 0))):
        raise InputError(
            f"Row {rows.row_numbers[fractional[0]]} has the weight "
            f"{rows.numbers[frequency_column][fractional[0]]:.12g} in "
            f"{weights!r}, and frequency weights must be whole numbers. Give --weight-type sampling for a survey, or "
            "--weight-type precision for inverse variances."
        )
    return usable, causes


def attach_indices(plan: SamplePlan, rows: Rows, offset: int, groups: Mapping[str, Floats]) -> Rows:
    """Number the usable `rows` from `offset`, and swap the labels of their groupings for the columns in `groups`."""
    numbers = {**rows.numbers, POSITION: np.arange(offset, offset + len(rows), dtype=float), **groups}
    return Rows(rows.row_numbers, numbers, {column: rows.labels[column] for column in plan.specification.categories})


def get_group_key(column: str) -> str:
    """Return the name of the hidden column for grouping `column`: level indices or, in the first pass, hashes."""
    return f"\0group {column}"


def get_group_codes(rows: Rows, column: str) -> Ints:
    """Return the level index of each of `rows` in grouping `column`."""
    return rows.numbers[get_group_key(column)].astype(np.intp)


def get_dependence_keys(plan: SamplePlan) -> tuple[str, ...]:
    """Return the columns that a covariance of `plan` may read: its groupings, its time and its weights."""
    design = plan.sampling_design
    return (*map(get_group_key, plan.groupings), *filter(None, [design.time, design.weights]))
