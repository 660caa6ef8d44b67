"""Applies scenarios to new rows, with a stored run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leastwise.arrays import Floats, Mask
from leastwise.covariance.inference import compute_t_tests
from leastwise.data.blocks import CleanBlock
from leastwise.data.rows import Rows
from leastwise.data.table import Table
from leastwise.effects.contrasts import compute_contrasts
from leastwise.effects.scenarios import ScenarioEvaluator, ScenarioSums
from leastwise.engine.runner import Runner
from leastwise.errors import InputError
from leastwise.estimators.linear_model import compute_basis_leverage
from leastwise.prediction.scoring import BlockScorer, Scorer
from leastwise.report.tidy import iter_scenario_rows, to_arrow_table
from leastwise.results.effects import Contrast
from leastwise.results.estimator import Capability
from leastwise.results.results import Results
from leastwise.sample.assignments import Assignments
from leastwise.sample.derived import extend_table
from leastwise.sample.usable import Cause, find_non_observations


@dataclass(frozen=True)
class ScenarioScorer(BlockScorer):
    """Scores rows under `assignments`, beside their scores by `baseline` as they are."""

    baseline: BlockScorer
    assignments: Assignments

    @classmethod
    def from_baseline(cls, baseline: BlockScorer, table: Table, text: str) -> ScenarioScorer:
        """Return the scorer of the scenario `text`. It reads `table` extended by its `assignments.derived`."""
        assignments = Assignments.from_text(text, table, baseline.scorer.model.design)
        numbers, labels = baseline.number_names | assignments.numbers, baseline.label_names | assignments.labels
        return cls(baseline.scorer, numbers, labels, baseline.weights, {}, baseline, assignments)

    @property
    def numeric_columns(self) -> list[str]:
        """The numeric columns to read, with and without the assignments."""
        return [*dict.fromkeys([*super().numeric_columns, *self.baseline.numeric_columns])]

    @property
    def label_columns(self) -> list[str]:
        """The categorical columns to read, with and without the assignments."""
        return [*dict.fromkeys([*super().label_columns, *self.baseline.label_columns])]

    def score_rows(self, source: Rows, faults: Iterable[tuple[Cause, Mask]]) -> pa.Table:
        """Return the scores of `source` under the scenario, with its text and the `change` in `expected`."""
        faults = list(faults)
        scores, before = super().score_rows(source, faults), self.baseline.score_rows(source, faults)["expected"]
        scores = scores.add_column(scores.num_columns - 1, "change", pc.subtract(scores["expected"], before))
        return scores.add_column(0, "scenario", pa.repeat(self.assignments.text, len(scores)))


def compute_scenarios(results: Results, table: Table, texts: Sequence[str], runner: Runner) -> pa.Table:
    """Return a row for each scenario in `texts`, and for each level in focus, over the scorable rows of `table`."""
    if Capability.INFERENCE not in results.capabilities:
        raise InputError("A scenario needs least squares, and only ridge could be fitted. Drop --scenario.")
    block_scorer, scenarios = BlockScorer.from_results(results, table, "ols"), {}
    scorer, record = block_scorer.scorer, replace(results.model, smearing=block_scorer.scorer.smearing)
    blocks = table.select_columns(block_scorer.numeric_columns, block_scorer.label_columns, runner)
    for text in texts:
        assignments = Assignments.from_text(text, table, results.model.design)
        evaluator = ScenarioEvaluator.from_model(scorer.model, record, results.data.columns, assignments)
        columns = [*assignments.numbers.values()], [*assignments.labels.values()]
        pairs = zip(blocks, extend_table(table, assignments.derived).select_columns(*columns, runner), strict=True)
        if not (sums := runner.reduce(partial(_sum_block, block_scorer, evaluator), [*pairs], "Applying a scenario")):
            raise InputError(f"No row of {table.name} can be predicted. Run predict without --scenario to see why.")
        scenarios[text] = evaluator.build_scenario(sums, partial(_estimate_changes, scorer))
    unscored_count = table.rows_read - scenarios[texts[0]].rows
    rows = iter_scenario_rows(scenarios)
    return to_arrow_table(
        [row | {"unscored_rows": unscored_count if row["level"] is None else None, "reason": None} for row in rows]
    )


def _sum_block(
    scorer: BlockScorer, evaluator: ScenarioEvaluator, blocks: tuple[CleanBlock, CleanBlock]
) -> ScenarioSums | None:
    source = blocks[0].read_rows()
    rows, weights, is_usable, _ = scorer.screen_rows(source, find_non_observations(blocks[0], source))
    return evaluator.sum_block(rows[is_usable], weights[is_usable], blocks[1])


def _estimate_changes(scorer: Scorer, gradients: Floats, values: Floats) -> list[Contrast]:
    """Return `values` with intervals from the stored covariance, unless they involve a slope that has no interval."""
    model, intervals, terms = scorer.model, scorer.intervals, scorer.results.ols.coefficients
    basis = model.evaluate_contrasts(gradients)[1]
    values, leverage = (
        np.where(model.find_alias_violations(gradients).any(axis=1), np.nan, values),
        compute_basis_leverage(basis),
    )
    withheld = [
        i for i, name in enumerate(model.names) if i and name in terms and np.isnan(terms[name].robust_std_error)
    ]
    std_errors = np.where(
        gradients[:, withheld].any(axis=1), np.nan, intervals.sd * np.sqrt(intervals.compute_slope_variance(basis))
    )
    robust = compute_t_tests(values, std_errors, intervals.compute_df(basis, leverage), model.confidence)
    return compute_contrasts(model, np.sqrt(leverage), robust)
