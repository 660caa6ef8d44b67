"""Scores new rows with a stored model."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
lazy import pandas as pd

from leastwise.arrays import Floats, Ints, Mask
from leastwise.data.blocks import CleanBlock
from leastwise.data.query.tables import matches_tables
from leastwise.data.read import read_table
from leastwise.data.rows import Rows, hash_labels
from leastwise.data.sources.files import find_hashable_files
from leastwise.data.sources.names import match_names
from leastwise.data.table import Table
from leastwise.design.expressions import get_log_base
from leastwise.design.matrix import build_matrix, evaluate_variable, list_input_columns, sum_offsets
from leastwise.design.transform import Transform
from leastwise.engine.runner import Runner
from leastwise.errors import InputError
from leastwise.estimators.linear_model import LinearModel, compute_basis_leverage
from leastwise.estimators.serialization import restore_model, to_column_vector
from leastwise.prediction.intervals import INTERVAL_COLUMNS, Intervals
from leastwise.prediction.trends import reset_trend_values
from leastwise.results.model import Design
from leastwise.results.results import Results
from leastwise.sample import usable
from leastwise.sample.attrition import describe_causes
from leastwise.sample.derived import add_stored_columns
from leastwise.sample.model_matrix import get_batch_size
from leastwise.sample.usable import Cause, get_group_codes, get_group_key
from leastwise.settings import Settings

ModelName = Literal["ols", "ridge"]
LAYOUT_SETTINGS = ("sheet", "encoding", "separator", "quotes", "header_row")


@dataclass(frozen=True)
class Scorer:
    """Scores rows, under the training file's column names, with the model of `results` that `model_name` selects."""

    results: Results
    model_name: ModelName = "ols"

    @cached_property
    def model(self) -> LinearModel:
        """The `LinearModel` restored from `results`."""
        return restore_model(self.results)

    @cached_property
    def intervals(self) -> Intervals:
        """The intervals of `model`, by the method that `results` select."""
        return Intervals.from_results(self.results, self.model)

    @cached_property
    def smearing(self) -> float:
        """The stored smearing estimate, or that of normal errors for a run of format 1, which has none."""
        if math.isfinite(stored := self.results.model.smearing):
            return stored
        base, sd = Transform.from_response(self.model.design.response).base, self.results.residual_sd
        variance = sd * sd
        return float(np.exp(variance * math.log(base) ** 2 / 2)) if base else variance

    @cached_property
    def _levels(self) -> dict[str, tuple[Floats, Ints]]:
        """For each absorbed factor, the sorted hashes of its levels, and the level index of each hash."""
        levels: dict[str, tuple[Floats, Ints]] = {}
        for column, stored in self.results.model.fixed_effects.items():
            hashes = hash_labels(pa.array(list(stored.effects), pa.string()), 0)
            order = np.argsort(hashes)
            levels[column] = hashes[order], order
        return levels

    def add_level_indices(self, rows: Rows) -> Rows:
        """Return `rows` with each row's level index in every absorbed factor, or -1 for an unseen level."""
        numbers = dict(rows.numbers)
        for column, (known, order) in self._levels.items():
            labels = rows.labels[column]
            hashes = hash_labels(labels.levels, 0)
            index = np.minimum(np.searchsorted(known, hashes), len(known) - 1)
            level_indices = np.where(known[index] == hashes, order[index], -1.0)
            numbers[get_group_key(column)] = np.append(level_indices, -1.0)[labels.codes]
        return replace(rows, numbers=numbers)

    def find_faults(self, rows: Rows) -> Iterator[tuple[Cause, Mask]]:
        """Yield each cause that prevents scoring, with its mask. `rows` must come from `add_level_indices`."""
        yield from usable.find_unpredictable(rows, self.results.model.design.inputs)
        if absorption := self.model.absorption:
            yield from ((("unseen_level", column), get_group_codes(rows, column) < 0) for column in absorption.factors)
            yield ("unconnected_levels", None), ~absorption.has_effects(rows)

    def score_rows(self, rows: Rows, weights: Floats) -> dict[str, Floats | Mask]:
        """Score fault-free `rows`, which have these `weights`."""
        model = self.model
        matrix, shift = model.build_adjusted_matrix(rows)
        prediction, basis = model.evaluate_contrasts(matrix)
        h = model.compute_leverage(rows, basis)
        if self.model_name == "ridge":
            ridge = to_column_vector(model.design, self.results.ridge.coefficients)
            center = model.center * bool(model.absorption)  # The effects replace the intercept.
            prediction = (matrix - center) @ ridge + center[-1]
        prediction += shift
        scores: dict[str, Floats | Mask] = {"prediction": prediction}
        if self.model_name == "ridge":
            scores |= dict.fromkeys(INTERVAL_COLUMNS, np.full(len(rows), np.nan))
        else:
            scores |= self.intervals.compute_limits(rows, prediction, basis, h, weights / model.mean_weight)
        scores["expected"] = self._compute_expected(rows, prediction)
        if base := get_log_base(model.design.response):
            for name, suffix in (("prediction", "median"), ("pi_low", "pi_low"), ("pi_high", "pi_high")):
                scores[f"{model.design.response.columns[0]}_{suffix}"] = base ** scores[name]
        return scores | {"extrapolation": self._flag_extrapolation(rows, matrix, h)}

    def _compute_expected(self, rows: Rows, prediction: Floats) -> Floats:
        """Return the conditional mean in the target's units, with the penalty and limits of an adopted suggestion."""
        design, suggestion = self.model.design, self.results.suggestion
        if suggestion and suggestion.adopted and suggestion.ridge_lambda > 0:
            prediction = _predict_linear(design, self.results.ridge.coefficients, rows)
        expected = Transform.from_response(design.response).predict_mean(prediction, self.smearing)
        if limits := suggestion and suggestion.limits:
            linear = _predict_linear(limits.design, limits.coefficients, rows)
            return np.clip(expected, np.minimum(limits.low, linear), np.maximum(limits.high, linear))
        return expected

    def _flag_extrapolation(self, rows: Rows, matrix: Floats, h: Floats) -> Mask:
        """Flag `rows` with a value outside its training range, or a leverage `h` above that of every training row.

        A row that only continues a trend is evaluated at the trend's mean or maximum instead.
        """
        results = self.results
        if results.forecast and results.forecast.trends:
            centered, rows = reset_trend_values(results, rows, "mean"), reset_trend_values(results, rows, "maximum")
            matrices = (build_matrix(self.model.design, moved) for moved in (centered, rows))
            h = np.minimum(*(compute_basis_leverage(self.model.evaluate_contrasts(moved)[1]) for moved in matrices))
        is_comparable = results.model.weights is None and not results.absorbed
        is_outside = (h > results.influence.max_leverage * (1 + 1e-6)) & is_comparable
        for column, values in rows.numbers.items():
            if column in results.data.columns and (bounds := results.data.columns[column].distribution):
                is_outside |= (values < bounds.minimum) | (values > bounds.maximum)
        return is_outside | self.model.find_alias_violations(matrix).any(axis=1)


def _predict_linear(design: Design, coefficients: Mapping[str, float], rows: Rows) -> Floats:
    predicted: Floats = build_matrix(design, rows)[:, :-1] @ to_column_vector(design, coefficients)[:-1]
    return predicted + sum_offsets(design, rows)


@dataclass(frozen=True)
class BlockScorer:
    """A `Scorer`, with a map from each training column that it reads to that column's name in the new table."""

    scorer: Scorer
    number_names: dict[str, str]
    label_names: dict[str, str]
    weights: str | None
    target_names: dict[str, str]  # empty unless the new file has the target

    @classmethod
    def from_results(cls, results: Results, table: Table, model_name: ModelName) -> Self:
        """Match the columns that `model_name` of `results` reads to those of `table`, or raise `InputError`."""
        if model_name not in ("ols", "ridge"):
            raise InputError(f"The model must be 'ols' or 'ridge', not {model_name!r}.")
        variables, weights = results.model.design.inputs, results.model.weights
        numbers = {name: table.find_column(name) for name in list_input_columns(variables, as_labels=False)}
        labels = {name: table.find_column(name) for name in list_input_columns(variables, as_labels=True)}
        if model_name == "ridge" and not results.model.knows_column_effects:
            raise InputError("This run has too many fixed effects to keep ridge's as well. Use --model ols.")
        labels |= {name: table.find_column(name) for name in results.model.fixed_effects}
        weights = table.find_column(weights) if weights and match_names(weights, list(table.columns)) else None
        required = results.model.design.response.columns
        targets = {name: table.find_column(name) for name in required if match_names(name, list(table.columns))}
        target_names = targets if targets.keys() == {*required} else {}
        return cls(Scorer(results, model_name), numbers, labels, weights, target_names)

    @property
    def numeric_columns(self) -> list[str]:
        """The numeric columns to read from the new table."""
        columns = [*self.number_names.values(), *self.target_names.values(), *filter(None, [self.weights])]
        return list(dict.fromkeys(columns))

    @property
    def label_columns(self) -> list[str]:
        """The categorical columns to read from the new table."""
        return list(self.label_names.values())

    def __call__(self, block: CleanBlock) -> pa.Table:
        rows = block.read_rows()
        return append_to_cells(block, self.score_rows(rows, usable.find_non_observations(block, rows)))

    def screen_rows(
        self, source: Rows, faults: Iterable[tuple[Cause, Mask]]
    ) -> tuple[Rows, Floats, Mask, dict[Cause, Ints]]:
        """Return `source` under the model's names, its weights, the scorable rows, and the others by first cause."""
        scorer = self.scorer
        numbers = {name: source.numbers[column] for name, column in self.number_names.items()}
        labels = {name: source.labels[column] for name, column in self.label_names.items()}
        rows = scorer.add_level_indices(Rows(source.row_numbers, numbers, labels, source.missing_reasons))
        # A row without a positive weight gets the mean training weight.
        row_weights = source.numbers[self.weights] if self.weights else np.zeros(len(rows))
        weights = np.where(row_weights > 0, row_weights, scorer.results.model.mean_weight)
        return rows, weights, *usable.assign_first_causes([*faults, *scorer.find_faults(rows)], len(rows))

    def score_rows(self, source: Rows, faults: Iterable[tuple[Cause, Mask]]) -> pa.Table:
        """Return the added columns for each row of `source`: its scores or, given `faults`, why it has none."""
        scorer, (rows, weights, is_usable, causes) = self.scorer, self.screen_rows(source, faults)
        indices, batch_size = np.flatnonzero(is_usable), get_batch_size(len(scorer.model.names) + 1)
        batches: list[Ints] = np.split(indices, range(batch_size, len(indices), batch_size))
        scored = [scorer.score_rows(rows[batch], weights[batch]) for batch in batches]
        scatter = pa.array(np.cumsum(is_usable) - 1, mask=~is_usable)
        joined = ((name, np.concatenate([scores[name] for scores in scored])) for name in scored[0])
        added = {name: pa.array(values, from_pandas=True).take(scatter) for name, values in joined}
        if self.target_names:
            observed = {name: source.numbers[column] for name, column in self.target_names.items()}
            targets = Rows(source.row_numbers, observed, {})
            residuals = evaluate_variable(scorer.model.design.response, targets) - added["prediction"].to_numpy(False)
            added["residual"] = pa.array(residuals, mask=~np.isfinite(residuals))
        return pa.table(added | {"reason": describe_causes(causes, len(rows))})


def append_to_cells(block: CleanBlock, added: pa.Table) -> pa.Table:
    """Return the cells of `block` followed by the `added` columns. A conflicting input name gets the suffix _input."""
    cells = block.read_cells()
    names = [f"{name}_input" if name in added.column_names else name for name in cells.column_names]
    return pa.Table.from_arrays([*cells.columns, *added.columns], [*names, *added.column_names])


def read_new_table(results: Results, frame: object, settings: Settings, runner: Runner) -> Table:
    """Read new rows with the training file's settings in `results`, or by detection if their layout differs.

    Files that are named as the tables of the run's query go through that query, unless `settings` has its own.
    """
    readings = {
        name: replace(column.reading, labels=column.reading.labels or tuple(column.levels or ()))
        for name, column in results.data.columns.items()
    }
    keys = [key for key in ("columns", *LAYOUT_SETTINGS) if key in results.settings]
    stored = Settings.parse({key: results.settings[key] for key in keys})
    settings = settings.model_copy(update={"columns": stored.columns | settings.columns})
    tables = results.data.query_tables
    uses_stored_query = settings.query is None and matches_tables(settings, tables)
    query = results.settings["query"] if uses_stored_query else settings.query or None
    settings = settings.model_copy(update={"query": query})
    if tables and settings.query:  # The query may name the target, which new files need not have.
        settings = settings.select_target(results.model.design.response.columns[0], results.all_targets)
    layout = {key: getattr(stored, key) for key in {*LAYOUT_SETTINGS} - settings.model_fields_set}
    inherited = settings.model_copy(update=layout)
    if inherited != settings and find_hashable_files(settings):
        with suppress(InputError):
            return add_stored_columns(read_table(frame, inherited, runner, readings, tables), results)
    return add_stored_columns(read_table(frame, settings, runner, readings, tables), results)


def to_frame(tables: Iterable[pa.Table], source: Any) -> pd.DataFrame:
    """Concatenate the scored `tables`, under the index of `source` if that is a DataFrame."""
    scored = pd.concat([table.to_pandas() for table in tables], ignore_index=True)
    if isinstance(source, pd.DataFrame) and len(source) == len(scored):
        scored.index = source.index
    return scored
