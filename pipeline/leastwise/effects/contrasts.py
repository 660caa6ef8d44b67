"""Estimates linear combinations of a model's coefficients, from expressions or from synthetic rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.covariance.inference import Inference, TTestResults, compute_t_tests
from leastwise.design.combinations import parse_combination
from leastwise.design.matrix import build_matrix, get_term_spans
from leastwise.effects.predictors import Predictor, Scenario, make_rows
from leastwise.errors import InputError
from leastwise.estimators.linear_model import LinearModel, compute_basis_leverage
from leastwise.estimators.serialization import to_column_vector
from leastwise.results.effects import Contrast


@dataclass(frozen=True)
class Contrasts:
    """Estimates and tests linear combinations of the coefficients of `model`."""

    model: LinearModel
    inference: Inference
    predictors: dict[str, Predictor]

    def build_scenario_matrix(self, scenarios: Sequence[Scenario]) -> Floats:
        """Return the unscaled model matrix of `scenarios`, with a zero response column."""
        matrix = build_matrix(self.model.design, make_rows(self.predictors, scenarios))
        matrix[:, -1] = 0
        return matrix

    def test_differences(
        self, gaps: Floats, changed: Sequence[Sequence[str]], comparisons: Ints
    ) -> tuple[list[Contrast], Floats]:
        """Test differences between rows, each in some `changed` columns, and return them with their coordinates.

        One is undefined if no kept column registers it, or if it breaks the relation of an aliased term in those
        columns, as an empty cell does.
        """
        model, (estimates, basis) = self.model, self.model.evaluate_contrasts(gaps)
        estimates[~gaps[:, model.solution.kept_columns].any(axis=1)] = np.nan
        for aliased, broken in zip(model.aliases, model.find_alias_violations(gaps).T, strict=True):
            term = next(term for term, span in get_term_spans(model.design).items() if aliased in span)
            term_inputs = set(model.design.get_term_columns(term))
            estimates[broken & np.array([not term_inputs.isdisjoint(columns) for columns in changed])] = np.nan
        robust = self._compute_tests(estimates, basis, comparisons)
        return compute_contrasts(model, np.sqrt(compute_basis_leverage(basis)), robust, comparisons), basis

    def predict_scenarios(self, scenarios: Sequence[Scenario]) -> tuple[TTestResults, Floats]:
        """Return the predictions with their tests, and their leverages."""
        matrix = self.build_scenario_matrix(scenarios)
        estimates, basis = self.model.evaluate_contrasts(matrix)
        return self._compute_tests(estimates, basis), compute_basis_leverage(basis)

    def estimate_rows(
        self, matrix: Floats, comparisons: int = 1, constant: float = 0, *, values: Floats | None = None
    ) -> list[Contrast]:
        """Estimate l′b + constant for each row l. It is undefined where it would depend on which column was aliased.

        Nonlinear `values` may stand in for l′b. The rows are then their gradients.
        """
        model, (estimates, basis) = self.model, self.model.evaluate_contrasts(matrix)
        undefined = np.where(model.find_alias_violations(matrix).any(axis=1), np.nan, 0)
        estimates, basis = (estimates if values is None else values) + constant + undefined, basis + undefined[:, None]
        robust = self._compute_tests(estimates, basis, comparisons)
        return compute_contrasts(model, np.sqrt(compute_basis_leverage(basis)), robust, comparisons)

    def evaluate_expression(self, expression: str) -> Contrast:
        """Estimate the --contrast `expression`. Raise `InputError` if it is not estimable."""
        model = self.model
        combination = parse_combination(expression, model.names[0 if model.design.intercept else 1 :])
        row = to_column_vector(model.design, combination.weights)[None]
        if aliased := [model.names[i] for i in compress(model.aliases, model.find_alias_violations(row)[0])]:
            raise InputError(
                f"The contrast {expression!r} cannot be estimated, since {aliased[0]!r} is an exact combination of "
                "other terms. Take one of them out of the model."
            )
        return self.estimate_rows(row, constant=combination.constant)[0]

    def _compute_tests(self, estimates: Floats, basis: Floats, comparisons: int | Ints = 1) -> TTestResults:
        confidence, unit = self.model.confidence, self.model.scaling.unit
        return self.inference.test_contrasts(
            basis, confidence, estimates=estimates, scale=unit, comparisons=comparisons
        )


def compute_contrasts(
    model: LinearModel, norms: Floats, robust: TTestResults, comparisons: int | Ints = 1
) -> list[Contrast]:
    """Return the `robust` tests beside the classical ones of `model`, whose standard errors are s times `norms`."""
    std_errors = model.sigma * norms * model.scaling.unit
    classical = compute_t_tests(robust.estimates, std_errors, model.df, model.confidence, comparisons)
    columns = [*(tests.std_errors, tests.p_values, tests.low, tests.high) for tests in (classical, robust)]
    return [Contrast(*fields) for fields in np.column_stack([robust.estimates, *columns]).tolist()]
