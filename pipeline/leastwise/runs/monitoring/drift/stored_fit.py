"""A stored model in its orthonormal coordinates, from which its sampling errors follow."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats
from leastwise.data.rows import LabelColumn, Rows
from leastwise.design.matrix import INTERCEPT, list_input_columns
from leastwise.design.transform import Transform
from leastwise.estimators.serialization import to_column_vector
from leastwise.prediction.scoring import Scorer
from leastwise.results.estimator import Capability
from leastwise.sample.sample import EstimationSample
from leastwise.sample.usable import get_group_codes, get_group_key

MIN_RELATIVE_SIGMA = 1e-8  # relative to the target's SD; applies to a perfect fit


@dataclass(frozen=True)
class Projection:
    """Weighted rows in the orthonormal coordinates of a stored fit."""

    residuals: Floats  # in units of the fit's sigma
    basis: Floats
    leverage: Floats


class StoredFit(Scorer):
    """A stored model with its sampling errors. Variances are for a row of the model's mean weight."""

    @cached_property
    def terms(self) -> list[str]:
        """The names of the coefficients that have standard errors."""
        return list(self.results.ols.coefficients) if Capability.INFERENCE in self.results.capabilities else []

    @cached_property
    def sigma(self) -> float:
        """The residual SD, bounded below by rounding error."""
        target_sd = self.results.risk.mean_only.empirical_mse**0.5
        return float(np.fmax(self.model.residual_sd * self.model.scaling.unit, MIN_RELATIVE_SIGMA * target_sd))

    @property
    def smearing(self) -> float:
        """The smearing estimate, or that of errors of 0 for a run of format 1, which has none."""
        stored = self.results.model.smearing
        return stored if np.isfinite(stored) else float(bool(Transform.from_response(self.model.design.response).base))

    @cached_property
    def _axes(self) -> Floats:
        return (self.model.coefficient_axes / self.model.scaling.scale[:-1, None])[self.model.solution.kept_columns]

    @cached_property
    def unit_std_errors(self) -> Floats:
        """The classical standard errors for a `sigma` of 1."""
        return np.asarray(np.abs(np.hypot.reduce(self._axes, axis=1)))

    @cached_property
    def term_sigmas(self) -> Floats:
        """For each term, the `sigma` that implies its standard error: the robust one, where that is clearly larger.

        A robust standard error is noisy, and far too small when it rests on few rows. Both raise false alarms.
        """
        ols, row_count = self.results.ols, self.results.data.rows_used
        if ols.perfect_fit:
            return np.full(len(self.terms), self.sigma)
        robust = np.array([term.robust_std_error for term in ols.coefficients.values()]) / self.unit_std_errors
        tolerance = 2 / row_count**0.5 if ols.robust.assumes_independence else 0.0
        if ols.robust.method == "hc3":  # HC3 overstates the variance by about row_count / df.
            robust *= (ols.df_residual / row_count) ** 0.5
        classical = self.sigma * float(np.sqrt(self.model.typical_precision))
        return np.where(robust < classical * (1 + tolerance), classical, robust)

    def can_score(self, sample: EstimationSample) -> bool:
        """Return whether `sample` has every column that this model reads."""
        model, rows = self.results.model, sample.subsample
        variables = (model.design.response, *model.design.inputs)
        numbers = {*list_input_columns(variables, as_labels=False), *filter(None, [model.weights])}
        has_labels = set(list_input_columns(variables, as_labels=True)) <= set(rows.labels)
        has_groups = set(model.design.absorbed) <= set(sample.level_names)
        return bool(self.terms) and numbers <= set(rows.numbers) and has_labels and has_groups

    def map_level_codes(self, sample: EstimationSample) -> dict[str, Floats]:
        """For each absorbed factor, return this model's code for each level of `sample`, or -1."""
        levels = {name: sample.level_names[name] for name in self.results.model.design.absorbed}
        labels = {name: LabelColumn(np.arange(len(names)), names) for name, names in levels.items()}
        numbers = self.add_level_indices(Rows(np.arange(0), {}, labels)).numbers
        return {name: numbers[get_group_key(name)] for name in levels}

    def recode_levels(self, rows: Rows, level_codes: dict[str, Floats]) -> Rows:
        """Return `rows` of a later sample with this model's codes, by the `level_codes` from `map_level_codes`."""
        groups = {get_group_key(name): codes[get_group_codes(rows, name)] for name, codes in level_codes.items()}
        return replace(rows, numbers={**rows.numbers, **groups})

    def get_weights(self, rows: Rows) -> Floats:
        """Return the weights of `rows` as multiples of this model's mean weight."""
        model = self.results.model
        return rows.numbers[model.weights] / model.mean_weight if model.weights else np.ones(len(rows))

    def project_rows(self, rows: Rows) -> Projection:
        """Return the scaled residuals, orthonormal coordinates and leverage of `rows`."""
        matrix, weights = self.model.build_adjusted_matrix(rows)[0], self.get_weights(rows)
        predictions, basis = self.model.evaluate_contrasts(matrix)
        basis *= np.sqrt(weights)[:, None]
        residuals = (matrix[:, -1] - predictions) * np.sqrt(weights) / self.sigma
        return Projection(residuals, basis, self.model.compute_leverage(rows, basis, weights))

    def compute_influence(self, basis: Floats, terms: list[str]) -> Floats:
        """Return how far an error of one `sigma` in each row of `basis` moves each of `terms`, in standard errors."""
        indices = self.get_indices(terms)
        return np.asarray(basis @ (self._axes[indices] / self.unit_std_errors[indices, None]).T)

    def get_indices(self, terms: list[str]) -> list[int]:
        """Return the index of each of `terms` among the coefficients."""
        indices = {term: index for index, term in enumerate(self.terms)}
        return [indices[term] for term in terms]

    def sum_squared_errors(self, other: StoredFit) -> tuple[float, int]:
        """Return the sum of squared errors, in `sigma`², of the coefficients of `other` on this fit's rows.

        The levels that `other` has not seen get their least-squares coefficients, whose number is also returned.
        """
        model, estimates = self.model, dict(zip(other.model.names, other.model.estimates.tolist(), strict=True))
        known = {name: estimates[name] for name in model.names if name in estimates}
        offsets = model.scaling.to_scaled(to_column_vector(model.design, known)[:-1]) - model.solution.coefficients
        origin, kept = model.scaling.to_scaled(np.zeros(len(model.names))), model.solution.kept_columns
        directions = np.reshape(
            [model.scaling.to_scaled(row) - origin for row in self._list_unseen_directions(other)], (-1, len(origin))
        )
        excess, free = model.solution.r_factor @ offsets[kept], model.solution.r_factor @ directions.T[kept]
        excess = (excess - free @ np.linalg.lstsq(free, excess)[0]) * (model.scaling.unit / self.sigma)
        return model.df * (not model.solution.is_exact) + float(excess @ excess), len(directions)

    def _list_unseen_directions(self, other: StoredFit) -> Iterator[Floats]:
        """Yield the changes of the coefficients that move only the predictions of a level that `other` has not seen."""
        design, names = self.model.design, np.array(self.model.names)
        earlier = other.model.design.variables
        for term in design.terms:
            for name, parts in zip(term.names, term.parts, strict=False):  # Format 1 has no parts.
                if any(
                    earlier[key].levels and part not in earlier[key].levels
                    for key, part in zip(term.variables, parts, strict=True)
                ):
                    yield 1.0 * (names == name)
            levels = design.variables[term.variables[0]].levels
            if len(term.variables) == 1 and levels and not term.full and levels[0] not in earlier[term.name].levels:
                yield 1.0 * (names == INTERCEPT) - np.isin(names, term.names)
