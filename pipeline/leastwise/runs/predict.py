"""Scores new rows with a stored run, by their group's model or every target's, and warns if the run is unreliable."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pandas as pd

from leastwise.data.blocks import CleanBlock
from leastwise.data.groups import split_table
from leastwise.data.sources.names import match_names
from leastwise.data.table import Table
from leastwise.engine.runner import Runner, open_runner
from leastwise.errors import InputError
from leastwise.prediction.intervals import apply_interval_setting
from leastwise.prediction.period_totals import compute_period_totals
from leastwise.prediction.scoring import BlockScorer, ModelName, append_to_cells, read_new_table, to_frame
from leastwise.results.gates import get_failed_gates
from leastwise.results.results import Results, sort_by_target
from leastwise.runs.archive.history import locate_run
from leastwise.runs.archive.journal import Journal
from leastwise.runs.archive.latest import resolve_latest
from leastwise.runs.archive.manifest import find_damage, read_manifest
from leastwise.runs.archive.run_directory import list_group_dirs, read_results
from leastwise.runs.predict_scenarios import ScenarioScorer, compute_scenarios
from leastwise.sample.derived import add_stored_columns, extend_table
from leastwise.sample.usable import find_non_observations
from leastwise.settings import Settings, split_source

type Models = Sequence[Results]  # one for each group or target of a run
type Combiner = Callable[[dict[str, BlockScorer]], Callable[[CleanBlock], pa.Table]]  # takes scorers by label
type Options = dict[str, Any]  # settings for reading the new rows

MAX_LISTED_GROUPS = 5
NO_MODEL = "other group: there is no model for this {}"


def read_models(run: Path) -> list[Results]:
    """Return the results in the directory `run`, or those of each of its groups or targets."""
    return sort_by_target(read_results(run / name) for name in list_group_dirs(run)) or [read_results(run)]


def names_whole_run(run: Path, models: Models) -> bool:
    """Return False if `run`, whose results are `models`, names the report of one target of several."""
    return models[0].key.target is None or bool(list_group_dirs(run))


def collect_prediction_warnings(run: Path, models: Models) -> list[str]:
    """Return a warning if `run` is damaged, and if any of its `models` failed a gate or is unfit for prediction."""
    directory = run.resolve() if run.is_dir() else run.resolve().parent
    located = locate_run(directory) or (locate_run(directory.parent) if models[0].key.label is not None else None)
    approvals = Journal.from_directory(located[0]).approvals.get(located[1], []) if located else []

    def describe_models(subset: Models) -> str:
        groups = [repr(model.key.label) for model in subset if model.key.label is not None]
        more = f" and {len(groups) - MAX_LISTED_GROUPS} more" if groups[MAX_LISTED_GROUPS:] else ""
        return f"The model of {', '.join(groups[:MAX_LISTED_GROUPS])}{more}" if groups else "This run"

    messages = []
    if read_manifest(directory) and (damage := find_damage(directory)):
        messages.append(f"This run is damaged: {damage[0]}.")
    if failed := [model for model in models if get_failed_gates(model.gates)]:
        gates = ", ".join(dict.fromkeys(name for model in failed for name in get_failed_gates(model.gates)))
        verdict = f"{approvals[-1].name} approved it all the same" if approvals else "Nobody has approved it"
        messages.append(f"{describe_models(failed)} failed a gate ({gates}). {verdict}.")
    if unfit := [model for model in models if model.summary.predict.answer == "no"]:
        checks = ", ".join(dict.fromkeys(name for model in unfit for name in model.summary.predict.checks))
        messages.append(f"{describe_models(unfit)} is not fit to predict with. See the checks in its report: {checks}.")
    return messages


@dataclass(frozen=True)
class GroupScorer:
    """Scores each row of a block with the model of its group."""

    by: str
    scorers: dict[str, BlockScorer]

    def __call__(self, block: CleanBlock) -> pa.Table:
        rows = block.read_rows()
        faults, labels = [*find_non_observations(block, rows)], rows.labels[self.by]
        groups = labels.get_level_indices(tuple(self.scorers))
        order, scorers = np.argsort(groups, kind="stable"), list(self.scorers.values())
        parts = []
        for group, indices in enumerate(np.split(order, np.searchsorted(groups[order], range(len(scorers)))), -1):
            group_faults = [(cause, mask[indices]) for cause, mask in faults]
            if group < 0:  # Any model can produce the empty columns of unscored rows.
                group_faults.append((("missing", self.by), labels.codes[indices] < 0))
                group_faults.append((("excluded", None), groups[indices] < 0))
                parts.append(self._explain_unscored(scorers[0].score_rows(rows[indices], group_faults)))
            elif len(indices):
                parts.append(scorers[group].score_rows(rows[indices], group_faults))
        return append_to_cells(block, pa.concat_tables(parts, promote_options="permissive").take(np.argsort(order)))

    def _explain_unscored(self, scores: pa.Table) -> pa.Table:
        single = f"other group: the model is for {self.by} {next(iter(self.scorers))}"
        reason = single if len(self.scorers) == 1 else NO_MODEL.format(self.by)
        reasons = pc.if_else(pc.equal(scores["reason"], "excluded"), reason, scores["reason"])
        return scores.set_column(scores.schema.get_field_index("reason"), "reason", reasons)


@dataclass(frozen=True)
class TargetScorer:
    """Scores each row of a block with the model of every target. An added column starts with its target's name."""

    scorers: dict[str, BlockScorer]

    def __call__(self, block: CleanBlock) -> pa.Table:
        rows = block.read_rows()
        faults, columns = [*find_non_observations(block, rows)], dict[str, pa.ChunkedArray]()
        for target, scorer in self.scorers.items():
            scores = scorer.score_rows(rows, faults)
            columns |= {
                name if name == "scenario" else f"{target}_{name}": scores[name] for name in scores.column_names
            }
        return append_to_cells(block, pa.table(columns))


def score_rows(
    models: Models,
    frame: object,
    settings: Settings,
    estimator: ModelName,
    total: str | None,
    runner: Runner,
    *,
    is_whole_run: bool = True,
) -> Iterator[pa.Table]:
    """Yield every new row in order, with its scores or the reason that it has none, or the totals by period `total`.

    Rows without the group column belong to the single group whose directory was named. Without `is_whole_run`, all do,
    and the columns of one target of several keep their plain names.
    """
    if total and estimator != "ols":
        raise InputError("A total has an interval, and ridge has none. Drop --total, or --model.")
    if settings.scenario and total not in (None, "all"):
        raise InputError(
            "A scenario is totalled over all rows. Give --total all, or drop --total for each row's change."
        )
    models = [apply_interval_setting(model, settings) for model in models]
    renamed = models[0].settings.get("rename", {}) | settings.rename
    table = read_new_table(models[0], frame, settings.model_copy(update={"rename": renamed}), runner)
    table = reduce(add_stored_columns, models[1:], table)
    by = models[0].settings["by"]
    is_grouped = is_whole_run and models[0].group is not None and (models[1:] or match_names(by, list(table.columns)))
    try:
        by = table.find_column(by) if is_grouped else None
    except InputError as error:
        raise InputError(f"{error} It chooses each row's model: add it, or name the directory of one group.") from None
    by_target = is_whole_run and models[0].key.target is not None
    if not total:
        texts: Sequence[str | None] = settings.scenario or [None]
        combine: Combiner = partial(GroupScorer, by) if by else TargetScorer if by_target else _get_only_scorer
        return chain.from_iterable([_score_table(models, table, combine, estimator, text, runner) for text in texts])

    def compute_totals(model: Results, rows: Table) -> pa.Table:
        if settings.scenario:
            return compute_scenarios(model, rows, settings.scenario, runner)
        return compute_period_totals(model, rows, total, runner)

    if by:
        return iter([_compute_group_totals(models, table, by, compute_totals, runner)])
    if by_target:
        return iter([_stack_totals("target", {model.key.target: compute_totals(model, table) for model in models})])
    return iter([compute_totals(models[0], table)])


def _get_only_scorer(scorers: dict[str, BlockScorer]) -> BlockScorer:
    return next(iter(scorers.values()))


def _score_table(
    models: Models, table: Table, combine: Combiner, estimator: ModelName, scenario: str | None, runner: Runner
) -> Iterator[pa.Table]:
    """Yield the rows of `table` with their scores, under any `scenario`. `combine` joins the scorers of `models`."""
    scorers = {str(model.key.label): BlockScorer.from_results(model, table, estimator) for model in models}
    for group, baseline in scorers.items() if scenario is not None else ():
        scorers[group] = changed = ScenarioScorer.from_baseline(baseline, table, str(scenario))
        table = extend_table(table, changed.assignments.derived)
    numbers = [*scorer.numeric_columns for scorer in scorers.values()]
    score_block = combine(scorers)
    by = [score_block.by] if isinstance(score_block, GroupScorer) else []
    labels = [*by, *(name for scorer in scorers.values() for name in scorer.label_columns)]
    return runner.map(score_block, table.select_columns(numbers, labels, runner), "Predicting")


def _compute_group_totals(
    models: Models, table: Table, by: str, compute_totals: Callable[[Results, Table], pa.Table], runner: Runner
) -> pa.Table:
    """Return each group's totals, or the reason that it has none."""
    by_group = {model.group: model for model in models}
    parts: dict[str | None, pa.Table] = {}
    for label, rows in split_table(table, by, runner).items():
        part = pa.table({"rows": [rows.rows_read], "reason": [NO_MODEL.format(by)]})
        if model := by_group.get(label):
            part = compute_totals(model, add_stored_columns(rows, model))
        parts[label] = part
    return _stack_totals("group", parts)


def _stack_totals(column: str, totals: dict[str | None, pa.Table]) -> pa.Table:
    """Return `totals` as one table, with their keys in a first `column`."""
    parts = (part.add_column(0, column, pa.repeat(label, len(part))) for label, part in totals.items())
    return pa.concat_tables(sorted(parts, key=lambda part: -part.num_columns), promote_options="permissive")


def predict_rows(
    models: Models, new: Any, estimator: ModelName, total: str | None, reading: Options, *, is_whole_run: bool = True
) -> pd.DataFrame:
    """Score the path or table `new`, read with the settings in `reading`, and return a data frame."""
    frame, settings = split_source(new, reading)
    with open_runner(settings.scheduler) as runner:
        return to_frame(
            score_rows(models, frame, settings, estimator, total, runner, is_whole_run=is_whole_run),
            None if total else new,
        )


def predict_run(run: Path, new: Any, estimator: ModelName, total: str | None, reading: Options) -> pd.DataFrame:
    """Score `new` with the stored `run`, after issuing its warnings."""
    run = resolve_latest(run)
    models = read_models(run)
    for message in collect_prediction_warnings(run, models):
        warnings.warn(message, stacklevel=3)
    return predict_rows(models, new, estimator, total, reading, is_whole_run=names_whole_run(run, models))
