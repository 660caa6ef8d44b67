"""Selects the rows and columns of the imputation model, and draws completed tables from it."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.data.rows import LabelColumn, Rows
from leastwise.data.table import Table, select_default_predictors
from leastwise.design.expressions import iter_unlearned_calls
from leastwise.design.matrix import evaluate_variable
from leastwise.engine.runner import Runner
from leastwise.errors import InputError
from leastwise.results.model import Design
from leastwise.sample.derived import find_file_columns, get_derived_columns
from leastwise.sample.imputed_table import ColumnCache, Donors
from leastwise.sample.plan import SamplePlan
from leastwise.sample.usable import screen_rows
from leastwise.settings import Settings
lazy from leastwise.sample.chained_equations import draw_donors

MAX_ROWS = 1_000_000
MAX_CELLS = 20_000_000  # of the columns that are read, and of the features of the model's own columns
MAX_AUXILIARY_FEATURES = 30
ROWS_PER_AUXILIARY_FEATURE = 10
MIN_COMPLETE_ROWS = 5


@dataclass(frozen=True)
class Imputer:
    """The imputation model of a table. Its rows are those that lack nothing but values of the model's columns."""

    cache: ColumnCache
    plan: SamplePlan
    indices: Ints  # of its rows in the table
    rows: Rows
    model: Mapping[str, Floats]  # the features of each of the model's columns, the response's first; NaN if missing
    candidates: Mapping[str, Floats]  # likewise, of the other columns

    @classmethod
    def from_table(cls, table: Table, plan: SamplePlan, settings: Settings, runner: Runner) -> Self | None:
        """Read the imputation model of `plan` from `table`, or return None if no value of the model is missing."""
        design, sampling_design = plan.specification.designs[0], plan.sampling_design
        columns = list(
            dict.fromkeys(
                find_file_columns(table, [*variable.columns for variable in (design.response, *design.inputs)])
            )
        )
        require_imputable(table, design, len(columns), runner)
        fixed_numbers, fixed_labels = (
            list(filter(None, (sampling_design.weights, sampling_design.time))),
            plan.groupings,
        )
        reserved = find_file_columns(
            table, [*fixed_numbers, *fixed_labels, *filter(None, (sampling_design.unit, table.row_label))]
        )
        reserved += [*columns, *get_derived_columns(table), *([table.find_column(settings.by)] if settings.by else [])]
        others = select_default_predictors(table, reserved)[0][: MAX_CELLS // table.rows_read - len(columns)]
        names = [*columns, *others]
        labels = [
            n for n in names if n in plan.specification.categories or table.columns[n].kind not in ("number", "date")
        ]
        labels += [name for name in others if table.get_selection_error(name, as_labels=name in labels)]
        labels = [name for name in labels if name in columns or not table.get_selection_error(name, as_labels=True)]
        numbers = [
            n for n in names if n not in labels and (n in columns or not table.get_selection_error(n, as_labels=False))
        ]
        parts, masks = [], []
        for block in table.select_columns([*numbers, *fixed_numbers], [*labels, *fixed_labels], runner):
            parts.append(rows := block.read_rows())
            fixed = replace(
                rows,
                numbers={n: rows.numbers[n] for n in fixed_numbers},
                labels={n: rows.labels[n] for n in fixed_labels},
            )
            masks.append(screen_rows(plan.replace_designs(), block, fixed)[0])
        rows, is_usable = Rows.concatenate(parts), np.concatenate(masks)
        values = {name: _evaluate_column(design, name, rows) for name in columns if name in numbers}
        for name, features in values.items():  # An infinite value, or one outside a logarithm's domain, is not missing.
            is_usable &= np.isnan(rows.numbers[name]) | np.isfinite(features).all(axis=1)
        rows = rows[is_usable]
        _require_size(
            len(rows), sum(len(rows.labels[n].count_levels()) if n in labels else values[n].shape[1] for n in columns)
        )
        model = {
            name: _encode_labels(rows.labels[name]) if name in labels else _standardize(values[name][is_usable])
            for name in columns
        }
        candidates = {name: _standardize(rows.numbers[name][:, None]) for name in others if name in numbers}
        encodable = (
            name
            for name in others
            if name in labels and len(rows.labels[name].count_levels()) <= MAX_AUXILIARY_FEATURES
        )
        candidates |= {name: _encode_labels(rows.labels[name]) for name in encodable}
        imputer = cls(ColumnCache(table), plan, np.flatnonzero(is_usable), rows, model, candidates)
        if imputer.is_complete.all():
            return None
        imputer._require_overlap([name for name in columns if name in labels])
        return imputer

    def _require_overlap(self, categories: Sequence[str]) -> None:
        """Raise `InputError` unless complete rows relate the columns, and observed values cover `categories`."""
        if (count := int(self.is_complete.sum())) < MIN_COMPLETE_ROWS:
            name = max(self.missing_counts, key=self.missing_counts.__getitem__)
            raise InputError(
                f"Only {count} rows are complete, and --impute needs {MIN_COMPLETE_ROWS} to learn how the columns go "
                f"together. Take {name!r}, which lacks the most values, out of the model."
            )
        for category, name in itertools.product(categories, self.missing_counts):
            labels = self.rows.labels[category]
            if (
                unseen := labels.count_levels().keys()
                - labels[np.isfinite(self.model[name][:, 0])].count_levels().keys()
            ):
                raise InputError(
                    f"No row where {category!r} is {min(unseen)!r} has a value of {name!r}, so imputing it would "
                    f"invent that level's effect. Leave those rows out with --where, or take {name!r} out of the model."
                )

    @cached_property
    def is_complete(self) -> Mask:
        """Marks the rows that have every column of the model."""
        return np.asarray(~np.logical_or.reduce([np.isnan(features[:, 0]) for features in self.model.values()]))

    @property
    def missing_counts(self) -> dict[str, int]:
        """The number of missing values in each column of the model that has any."""
        counts = {name: int(np.isnan(features[:, 0]).sum()) for name, features in self.model.items()}
        return {name: count for name, count in counts.items() if count}

    @cached_property
    def auxiliary_columns(self) -> tuple[str, ...]:
        """The other columns that inform the imputations of all rows."""
        return self._select_auxiliary(np.ones(len(self.rows), bool))

    @cached_property
    def first_donors(self) -> Donors:
        """The donors of imputation 0."""
        return self._draw_donors(0, np.ones(len(self.rows), bool), self.auxiliary_columns)

    def draw_table(self, index: int) -> Table:
        """Return the table as imputation number `index` completes it."""
        all_rows = np.ones(len(self.rows), bool)
        return self.cache.fill_table(
            self._draw_donors(index, all_rows, self.auxiliary_columns) if index else self.first_donors
        )

    def draw_training_table(self, index: int, row_numbers: Ints) -> Table:
        """Return a completed table in which the rows with `row_numbers` were imputed from each other alone."""
        mask = np.isin(self.rows.row_numbers, row_numbers)
        donors = {name: (missing, drawn.copy()) for name, (missing, drawn) in self.first_donors.items()}
        for name, (missing, drawn) in self._draw_donors(index, mask, self._select_auxiliary(mask)).items():
            donors[name][1][np.searchsorted(donors[name][0], missing)] = drawn
        return self.cache.fill_table(donors)

    def _draw_donors(self, index: int, mask: Mask, auxiliary: Sequence[str]) -> Donors:
        """Impute the rows in `mask`, with the random numbers of imputation `index` and these `auxiliary` columns."""
        model, design = (
            {name: features[mask] for name, features in self.model.items()},
            self.plan.specification.designs[0],
        )
        if empty := [name for name, features in model.items() if np.isnan(features[:, 0]).all()]:
            raise InputError(
                f"No training row has a value of {empty[0]!r}. Give --test-size 0, or take it out of the model."
            )
        sources = ({*find_file_columns(self.cache.table, design.get_term_columns(term))} for term in design.terms)
        products = dict.fromkeys(frozenset(map([*model].index, columns)) for columns in sources if len(columns) > 1)
        encodings = [
            *model.values(),
            *(self.candidates[name][mask] for name in auxiliary),
            self._encode_sampling_design(mask),
        ]
        drawn = draw_donors(
            encodings,
            [product for product in products if 0 not in product],
            np.random.default_rng([self.plan.seed, index]),
        )
        indices, donors = self.indices[mask], {}
        for (name, features), rows in zip(model.items(), drawn.T, strict=False):
            if (is_missing := np.isnan(features[:, 0])).any():
                donors[name] = indices[is_missing], indices[rows[is_missing]]
        return donors

    def _encode_sampling_design(self, mask: Mask) -> Floats:
        """Return features of the rows in `mask`: their weight, their time, and the means of their cluster's others."""
        sampling_design, rows = self.plan.sampling_design, self.rows[mask]
        features = [
            np.zeros(len(rows)),
            *([np.log(rows.numbers[sampling_design.weights])] if sampling_design.weights else []),
        ]
        features += [rows.numbers[sampling_design.time]] if sampling_design.time else []
        for codes in (rows.labels[column].codes for column in self.plan.groupings):
            for values in (encoding[mask, 0] for encoding in self.model.values()):
                sums, counts = (
                    np.bincount(codes, addends)[codes] - addends
                    for addends in (np.nan_to_num(values), 1.0 * np.isfinite(values))
                )
                features.append(sums / np.maximum(counts, 1))
        return _standardize(np.column_stack(features))

    def _select_auxiliary(self, mask: Mask) -> tuple[str, ...]:
        """Return the candidates that best predict an incomplete column, or its absence, in the rows of `mask`."""
        incomplete = np.hstack([self.model[name][mask] for name in self.missing_counts])
        targets = np.nan_to_num(_standardize(np.hstack([incomplete, np.isnan(incomplete)])))
        is_incomplete, strengths = ~self.is_complete[mask], {}
        for name, features in self.candidates.items():
            if 2 * np.isfinite(features[mask][is_incomplete, 0]).sum() > is_incomplete.sum():
                strengths[name] = float(np.abs(np.nan_to_num(_standardize(features[mask])).T @ targets).max())
        selected: list[str] = []
        budget = min(MAX_AUXILIARY_FEATURES, int(self.is_complete[mask].sum()) // ROWS_PER_AUXILIARY_FEATURE)
        for name in sorted(filter(strengths.get, strengths), key=lambda name: -round(strengths[name], 6)):
            if (width := self.candidates[name].shape[1]) <= budget:
                selected, budget = [*selected, name], budget - width
        return tuple(selected)


def require_imputable(table: Table, design: Design, column_count: int, runner: Runner) -> None:
    """Raise `InputError` if `table` is too large to impute, or if the imputation model cannot represent `design`."""
    if runner.store is None:
        raise InputError("--impute holds the model's columns in memory. Run it without --scheduler.")
    _require_size(table.rows_read, column_count)
    if design.absorbed:
        raise InputError(
            f"--impute cannot absorb fixed effects. Write them as dummies, such as C({design.absorbed[0]})."
        )
    if design.instruments or any(column.reach for column in design.derived.values()):
        feature = "instruments" if design.instruments else "lags"
        raise InputError(f"The imputation model does not allow for {feature}, and would bias the fit. Drop --impute.")


def _require_size(row_count: int, column_count: int) -> None:
    if row_count > MAX_ROWS or row_count * column_count > MAX_CELLS:
        raise InputError(
            f"--impute takes up to {MAX_ROWS:,} rows and {MAX_CELLS:,} cells, and this model has {row_count:,} rows of "
            f"{column_count:,} columns. Drop --impute, or give it a sample of the rows or fewer predictors."
        )


def _evaluate_column(design: Design, column: str, rows: Rows) -> Floats:
    """Return each form in which `design` has the numeric `column` alone, such as its logarithm, or else its values.

    Imputing on the analysis's own scale keeps the two models compatible. A square approximates a basis.
    """
    variables = [
        v for v in (design.response, *design.inputs) if v.columns == (column,) and not any(iter_unlearned_calls(v))
    ]
    forms = [evaluate_variable(variable, rows) for variable in variables] or [rows.numbers[column]]
    forms += [form**2 for form, variable in zip(forms, variables, strict=False) if variable.kind == "basis"]
    return np.where(np.isnan(rows.numbers[column]), np.nan, forms).T


def _encode_labels(column: LabelColumn) -> Floats:
    """Return a standardized dummy for each level of `column` but the first in sorted order."""
    levels = tuple(sorted(column.count_levels()))
    indices = column.get_level_indices(levels)[:, None]
    return _standardize(np.where(indices < 0, np.nan, indices == np.arange(1, max(2, len(levels)))))


def _standardize(values: Floats) -> Floats:
    """Center and scale each column of `values` over its finite entries. The others become NaN."""
    is_finite = np.isfinite(values)
    counts = np.maximum(1, is_finite.sum(axis=0))
    centered = np.where(is_finite, values - np.where(is_finite, values, 0).sum(axis=0) / counts, 0)
    sds = np.maximum(np.sqrt((centered**2).sum(axis=0) / counts), 1e-300)
    return np.asarray(np.where(is_finite, centered / sds, np.nan))
