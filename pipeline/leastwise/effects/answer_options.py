"""Resolves the settings `at` and `randomized` against the predictors of a model."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np

from leastwise.data.rows import Rows
from leastwise.data.table import Table
from leastwise.design.matrix import evaluate_variable, match_levels
from leastwise.effects.predictors import Value, has_constant_effect
from leastwise.errors import InputError, suggest_name
from leastwise.results.derived import find_source_columns
from leastwise.results.model import Design
from leastwise.sample.sample import EstimationSample

MAX_VALUES = 20  # of one column
EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class AnswerOptions:
    """The values of each moderator that `at` names, and the predictors that were assigned at random."""

    at: dict[str, tuple[Value, ...]]
    randomized: tuple[str, ...]

    @classmethod
    def from_sample(cls, sample: EstimationSample) -> Self:
        """Resolve the settings of `sample` for its headline model, or raise `InputError`."""
        settings, table, design = sample.settings, sample.table, sample.specification.designs[0]
        at: dict[str, tuple[Value, ...]] = {}
        for text in settings.at:
            name, _, values = text.partition("=")
            column = _find_moderator(table, design, name.strip().strip("`"))
            at[column] = tuple(dict.fromkeys((*at.get(column, ()), *_parse_values(table, design, column, values))))
            if len(at[column]) > MAX_VALUES:
                raise InputError(f"--at gives {len(at[column])} values of {column!r}. Give at most {MAX_VALUES}.")
        return cls(at, _find_randomized(table, design, settings.randomized))


def _find_predictor(table: Table, design: Design, name: str) -> str:
    """Return the column that `name` means: as the formula spells it, or else as the table does."""
    spelled = {key.replace(" ", ""): item.columns[0] for key, item in design.variables.items() if not item.columns[1:]}
    return spelled.get(name.replace(" ", "")) or table.find_column(name)


def _find_moderator(table: Table, design: Design, name: str) -> str:
    """Return the predictor `name`, which must be part of an interaction or of a curve."""
    column = _find_predictor(table, design, name)
    if column not in design.predictors:
        raise InputError(f"--at names {column!r}, which is not a predictor. {suggest_name(column, design.predictors)}")
    interacts = any(column in columns and columns[1:] for columns in map(design.get_term_columns, design.terms))
    numbers = [item for item in design.variables.values() if column in item.columns and not item.levels]
    if not interacts and has_constant_effect(numbers):
        raise InputError(
            f"--at names {column!r}, which is in no interaction or curve, so no slope depends on it. "
            f"Add a term such as 'x * {column}' to the formula."
        )
    return column


def _parse_values(table: Table, design: Design, column: str, text: str) -> list[Value]:
    """Return the levels, numbers or dates of `column` that `text` lists."""
    variables = [variable for variable in design.variables.values() if column in variable.columns]
    items = [item.strip().strip("'\"") for item in text.split(",") if item.strip()]
    if levels := next((variable.levels for variable in variables if variable.levels), ()):
        labels = [text.strip()] if text.strip() in levels else items  # A level may hold a comma.
        return [_parse_level(column, label, levels) for label in labels]
    numbers = [_parse_number(column, item, is_date=table.columns[column].kind == "date") for item in items]
    rows = Rows(np.arange(len(numbers)), {column: np.array(numbers)}, {})
    for variable in (variable for variable in variables if variable.columns == (column,)):
        with np.errstate(all="ignore"):
            is_defined = np.isfinite(evaluate_variable(variable, rows))
        if not is_defined.all():
            raise InputError(
                f"--at sets {column!r} to {items[is_defined.argmin()]}, where {variable.name} is undefined."
            )
    return [*numbers]


def _parse_level(column: str, label: str, levels: tuple[str, ...]) -> str:
    if len(matches := match_levels(label, levels)) != 1:
        raise InputError(f"--at sets {column!r} to {label!r}, which no row used has. {suggest_name(label, levels)}")
    return matches[0]


def _parse_number(column: str, text: str, *, is_date: bool) -> float:
    try:
        number = float((date.fromisoformat(text) - EPOCH).days if is_date else text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        expected = "a date such as 2024-03-31" if is_date else "a number"
        raise InputError(f"--at sets {column!r} to {text!r}, which is not {expected}.")
    return number


def _find_randomized(table: Table, design: Design, names: Iterable[str]) -> tuple[str, ...]:
    """Return the predictors in `names`, with those that are derived from them alone."""
    columns = [_find_predictor(table, design, name) for name in names]
    sources = {name: set(find_source_columns([name], design.derived)) for name in design.predictors}
    randomized = tuple(name for name in design.predictors if name in columns or sources[name] <= {*columns})
    for column in columns:
        if not any(column in (name, *sources[name]) for name in randomized):
            raise InputError(
                f"--randomized names {column!r}, which is not a predictor. Add it to the model. "
                f"{suggest_name(column, design.predictors)}"
            )
    return randomized
