"""The change in the mean and in the total of a model's predictions, when some of its inputs are assigned new values."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.data.blocks import CleanBlock
from leastwise.data.rows import Rows
from leastwise.design.transform import Transform
from leastwise.effects.contrasts import Contrasts
from leastwise.engine.summaries import merge_all
from leastwise.errors import InputError
from leastwise.estimators.linear_model import LinearModel
from leastwise.results.data import ColumnSummary
from leastwise.results.drivers import ScenarioEffect, ScenarioResult
from leastwise.results.effects import Contrast
from leastwise.results.model import Model
from leastwise.sample.assignments import Assignments
from leastwise.sample.model_matrix import get_batch_size
from leastwise.sample.ordering import UsableBlock
from leastwise.sample.plan import SamplePlan
from leastwise.sample.sample import EstimationSample
from leastwise.sample.usable import assign_first_causes, find_unpredictable

type Estimator = Callable[[Floats, Floats], list[Contrast]]  # of gradients as matrix rows, and of their estimates


@dataclass(frozen=True)
class ScenarioSums:
    """Sums for all rows, and then for each level in focus. Where there are two planes, the first is for the mean."""

    counts: Floats  # rows, rows outside the data, weights, and weighted predictions before the change
    changes: Floats
    gradients: Floats  # of the changes, as rows of the model's matrix


@dataclass(frozen=True)
class ScenarioEvaluator:
    """Compares the predictions of `model` before and after `assignments`, in the target's own units."""

    model: LinearModel
    assignments: Assignments
    smearing: float
    ranges: dict[str, tuple[float, float]]  # of the changed inputs, in the data
    focus_levels: dict[str, tuple[str, ...]]
    has_count_weights: bool  # A row counts in a total as often as its weight says.

    @classmethod
    def from_model(
        cls, model: LinearModel, record: Model, columns: Mapping[str, ColumnSummary], assignments: Assignments
    ) -> Self:
        """Return the evaluator of `assignments` for `model`, which has this `record` and was fitted on `columns`."""
        distributions = ((name, columns[name].distribution) for name in assignments.numbers if name in columns)
        ranges = {name: (values.minimum, values.maximum) for name, values in distributions if values}
        categories = (variable for variable in model.design.variables.values() if variable.levels)
        levels = {
            variable.columns[0]: variable.levels for variable in categories if variable.columns[0] in record.focus
        }
        return cls(model, assignments, record.smearing, ranges, levels, record.weight_type != "precision")

    def sum_block(self, rows: Rows, weights: Floats, block: CleanBlock) -> ScenarioSums | None:
        """Return the sums over `rows` with `weights`. `block` has their stand-in columns, among those of other rows."""
        values = block.read_rows()
        changed = self.assignments.apply_values(rows, values[np.searchsorted(values.row_numbers, rows.row_numbers)])
        self._require_defined(changed)
        step = get_batch_size(len(self.model.names) + 1)
        batches = [slice(start, start + step) for start in range(0, len(rows), step)]
        return merge_all([None, *(self._sum_batch(rows[batch], changed[batch], weights[batch]) for batch in batches)])

    def _require_defined(self, changed: Rows) -> None:
        causes = assign_first_causes(find_unpredictable(changed, self.model.design.inputs), len(changed))[1]
        for (reason, name), indices in causes.items():
            fault = "has a level that the model has not seen" if reason == "unseen_level" else "is missing or undefined"
            raise InputError(
                f"Under the scenario {self.assignments.text!r}, {name!r} {fault} in row "
                f"{changed.row_numbers[indices[0]]}. Keep its values valid, for example with maximum() or ifelse()."
            )

    def _sum_batch(self, rows: Rows, changed: Rows, weights: Floats) -> ScenarioSums:
        (before, before_gradient), (after, after_gradient) = self._predict_means(rows), self._predict_means(changed)
        is_outside = np.zeros(len(rows), dtype=bool)
        for name, (low, high) in self.ranges.items():
            values = changed.numbers[name]
            is_outside |= ((values < low) | (values > high)) & (values != rows.numbers[name])
        members: list[Mask] = [np.ones((1, len(rows)), dtype=bool)]
        for name, levels in self.focus_levels.items():
            members.append(rows.labels[name].get_level_indices(levels) == np.arange(len(levels))[:, None])
        groups = np.vstack(members).astype(float)
        units = weights if self.has_count_weights else np.ones(len(rows))
        planes = np.array([groups * weights, groups * units])
        counts = groups @ np.column_stack([units, units * is_outside, weights, weights * before])
        return ScenarioSums(counts, planes @ (after - before), planes @ (after_gradient - before_gradient))

    def _predict_means(self, rows: Rows) -> tuple[Floats, Floats]:
        """Return the expected target of each of `rows`, and its gradient: the matrix row times the mean's slope."""
        matrix, shift = self.model.build_adjusted_matrix(rows)
        predictions, transform = self.model.predict(matrix) + shift, Transform.from_response(self.model.design.response)
        matrix[:, -1] = 0
        slopes = transform.compute_mean_slopes(predictions, self.smearing)
        return transform.predict_mean(predictions, self.smearing), matrix * slopes[:, None]

    def build_scenario(self, sums: ScenarioSums, estimate: Estimator) -> ScenarioResult:
        """Return the record of `sums`, with the delta-method intervals that `estimate` gives."""
        weights = np.where(sums.counts[:, 2] > 0, sums.counts[:, 2], np.nan)
        means = estimate(sums.gradients[0] / weights[:, None], sums.changes[0] / weights)
        totals = estimate(sums.gradients[1], sums.changes[1])
        effects: Iterator[ScenarioEffect] = (
            ScenarioEffect(
                **vars(mean),
                rows=round(row_count),
                rows_outside=round(outside_count),
                mean_before=before / (weight or np.nan),
                total=total.estimate,
                total_robust_ci_low=total.robust_ci_low,
                total_robust_ci_high=total.robust_ci_high,
            )
            for mean, total, (row_count, outside_count, weight, before) in zip(
                means, totals, sums.counts.tolist(), strict=True
            )
        )
        overall = next(effects)
        by = {name: dict(zip(levels, effects, strict=False)) for name, levels in self.focus_levels.items()}
        response = self.model.design.response
        target = response.name if Transform.from_response(response).is_identity else response.columns[0]
        return ScenarioResult(
            **vars(overall), target=target, by=by, columns=(*self.assignments.numbers, *self.assignments.labels)
        )


def estimate_scenario(sample: EstimationSample, contrasts: Contrasts, evaluator: ScenarioEvaluator) -> ScenarioResult:
    """Return the scenario of `evaluator` over the rows of `sample`, with the intervals of `contrasts`."""
    assignments = evaluator.assignments
    blocks = sample.select_derived(assignments.derived, [*assignments.numbers.values()], [*assignments.labels.values()])
    pairs = list(zip(sample.file_order, blocks, strict=True))
    sums = sample.runner.reduce(
        partial(_sum_usable_block, evaluator, sample.plan, sample.dropped), pairs, "Applying a scenario"
    )
    assert sums, "a sample has rows"
    return evaluator.build_scenario(sums, lambda gradients, values: contrasts.estimate_rows(gradients, values=values))


def _sum_usable_block(
    evaluator: ScenarioEvaluator, plan: SamplePlan, dropped: tuple[int, ...], blocks: tuple[UsableBlock, CleanBlock]
) -> ScenarioSums | None:
    rows, column = blocks[0].read_rows(plan), plan.sampling_design.weights
    rows = rows[~np.isin(rows.row_numbers, dropped)] if dropped else rows
    return evaluator.sum_block(rows, rows.numbers[column] if column else np.ones(len(rows)), blocks[1])
