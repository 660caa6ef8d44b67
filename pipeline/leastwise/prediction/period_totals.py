"""The predicted total of each period, with its intervals.

Row intervals are not additive: the rows share the coefficients' error, while their residuals partly cancel.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leastwise.arrays import Floats, Ints, Mask
from leastwise.data.blocks import CleanBlock
from leastwise.data.rows import Rows, hash_labels
from leastwise.data.sources.names import match_names
from leastwise.data.table import Table
from leastwise.design.matrix import evaluate_variable
from leastwise.design.transform import Transform
from leastwise.engine.runner import Runner
from leastwise.engine.summaries import Totals
from leastwise.errors import InputError
from leastwise.prediction.scoring import BlockScorer, Scorer
from leastwise.prediction.total_intervals import PeriodSums, TotalIntervals
from leastwise.results.model import Variable
from leastwise.results.results import Results
from leastwise.sample.usable import assign_first_causes, find_non_observations, get_group_key

CALENDAR_UNITS = ("day", "week", "month", "quarter", "year")
MAX_PERIODS = 10_000

type Columns = dict[str, Floats]


class GradientScorer(Scorer):
    """Adds each row's gradient and error variance, by the delta method for a transformed target."""

    def score_rows(self, rows: Rows, weights: Floats) -> dict[str, Floats | Mask]:
        """Return the terms of `PeriodSums` for `rows` with `weights`, and their absorbed levels."""
        model, scores, sd = self.model, super().score_rows(rows, weights), self.intervals.sd
        predictions, weights = np.asarray(scores["prediction"], float), weights / model.mean_weight
        bias, row_sd = self.intervals.describe_errors(rows, predictions, weights)
        transform, variance = (
            Transform.from_response(model.design.response),
            (row_sd / sd if sd else 1) ** 2 / model.get_precisions(weights),
        )
        slope: Floats = np.ones(len(rows))
        if transform.base:
            log_variance = (math.log(transform.base) * sd) ** 2
            slope = math.log(transform.base) * (scores["expected"] + transform.shift)
            variance = np.expm1(log_variance * variance) / log_variance if log_variance else variance
        elif transform.is_root:
            slope = 2.0 * np.abs(predictions)
        basis = model.evaluate_contrasts(model.build_adjusted_matrix(rows)[0])[1] * slope[:, None]
        columns = {name: scores[name] for name in ("expected", "extrapolation")}
        columns |= {"bias": slope * bias, "noise": slope**2 * variance, "slope": slope}
        columns |= {key: rows.numbers[key] for key in map(get_group_key, self.results.model.fixed_effects)}
        return columns | {f"gradient {index}": column for index, column in enumerate(basis.T)}


def compute_period_totals(results: Results, table: Table, period: str, runner: Runner) -> pa.Table:
    """Return a row of `SCHEMA` for each period of `table`, in order of first appearance.

    `period` is a column, one of `CALENDAR_UNITS` for the time column of `results`, or "all". Only if `table` has the
    target are there the columns of `OBSERVED_FIELDS`.
    """
    scorer = replace(BlockScorer.from_results(results, table, "ols"), scorer=GradientScorer(results))
    numbers, labels, column = scorer.numeric_columns, scorer.label_columns, None
    if period in CALENDAR_UNITS and period not in table.columns:
        time = results.model.time
        if not time or results.data.columns[time].reading.kind != "date":
            raise InputError(f"A total for each {period} needs a run with dates in --time. Name a column, or 'all'.")
        numbers = [*numbers, column := table.find_column(time)]
    elif period != "all" or period in table.columns:
        labels, period = [*labels, column := table.find_column(period)], "label"
    present = [name for name in results.model.cluster_correlations if match_names(name, list(table.columns))]
    clusters = {name: table.find_column(name) for name in present}
    labels = [*labels, *clusters.values()]
    blocks = table.select_columns(list(dict.fromkeys(numbers)), list(dict.fromkeys(labels)), runner)
    sums = runner.reduce(partial(_sum_block, scorer, period, column, clusters), blocks, "Predicting")
    _check_period_count(len(sums))
    records = [{"period": name, **_summarize_period(scorer.scorer, totals)} for name, totals in sums.items()]
    totals = pa.Table.from_pylist(records, SCHEMA)
    return totals if scorer.target_names else totals.drop_columns(list(OBSERVED_FIELDS))


def evaluate_target(response: Variable, rows: Rows) -> Floats:
    """Return the observed values of `rows` in the units of a total: the column under a log or root, else `response`."""
    is_identity = Transform.from_response(response).is_identity
    return evaluate_variable(response, rows) if is_identity else rows.numbers[response.columns[0]]


_COUNT_FIELDS = dict.fromkeys(("rows", "extrapolated_rows"), pa.int64())
_TOTAL_FIELDS = dict.fromkeys(("total", "ci_low", "ci_high", "pi_low", "pi_high"), pa.float64())
OBSERVED_FIELDS = dict.fromkeys(("observed", "difference"), pa.float64())
SCHEMA = pa.schema({"period": pa.string(), **_COUNT_FIELDS, **_TOTAL_FIELDS, **OBSERVED_FIELDS, "reason": pa.string()})


def _check_period_count(period_count: int) -> None:
    if period_count > MAX_PERIODS:
        raise InputError(f"There are more than {MAX_PERIODS:,} periods to total. Choose longer ones.")


def _label_periods(rows: Rows, period: str, column: str | None) -> pa.Array:
    if column is None:
        return pa.repeat("all", len(rows))
    if period == "label":
        labels = rows.labels[column]
        return labels.levels.take(pa.array(labels.codes, mask=labels.codes < 0))
    days = pa.array(np.floor(rows.numbers[column]), from_pandas=True).cast(pa.int32()).cast(pa.date32())
    return pc.floor_temporal(days, unit=period).cast(pa.string())  # its first day; a week begins on Monday


def _sum_block(
    scorer: BlockScorer, period: str, column: str | None, clusters: dict[str, str], block: CleanBlock
) -> dict[str | None, PeriodSums]:
    """Return the sums of `block` by period. `clusters` maps the run's cluster columns to those of the new table."""
    rows = block.read_rows()
    faults = list(find_non_observations(block, rows))
    scores = replace(scorer, target_names={}).score_rows(rows, faults).drop_columns("reason")
    terms = {name: scores[name].cast(pa.float64()).to_numpy() for name in scores.column_names}
    targets = Rows(rows.row_numbers, {name: rows.numbers[source] for name, source in scorer.target_names.items()}, {})
    response = scorer.scorer.model.design.response
    terms["observed"] = evaluate_target(response, targets) if scorer.target_names else np.full(len(rows), np.nan)
    levels = {name: terms[get_group_key(name)] for name in scorer.scorer.results.model.fixed_effects}
    cluster_keys = {name: _hash_clusters(rows, source) for name, source in clusters.items()}
    periods = pa.table({"period": _label_periods(rows, period, column), "index": np.arange(len(rows))})
    periods = periods.filter(assign_first_causes(faults, len(rows))[0]).group_by("period", use_threads=False)
    groups = periods.aggregate([("index", "list"), ("index", "min")]).sort_by("index_min")
    _check_period_count(len(groups))
    members = zip(groups["period"].to_pylist(), groups["index_list"], strict=True)
    return {name: _sum_rows(terms, levels, cluster_keys, indices.values.to_numpy()) for name, indices in members}


def _sum_rows(terms: Columns, levels: Columns, clusters: Columns, indices: Ints) -> PeriodSums:
    """Sum the `terms` of `GradientScorer` at `indices`, overall and by the keys in `levels` and in `clusters`."""
    scored = indices[~np.isnan(terms["expected"][indices])]
    sums = {name: float(values[scored].sum()) for name, values in terms.items()}
    slopes, variances = terms["slope"][scored], terms["noise"][scored]
    spreads = np.column_stack([np.ones(len(scored)), np.sqrt(variances), variances])
    return PeriodSums(
        row_count=len(indices),
        unscored_count=len(indices) - len(scored),
        extrapolated_count=int(sums["extrapolation"]),
        total=sums["expected"],
        observed=float(terms["observed"][indices].sum()),
        bias=sums["bias"],
        noise=sums["noise"],
        gradient=np.array([value for name, value in sums.items() if name.startswith("gradient")]),
        levels={name: Totals.from_values(keys[scored], slopes) for name, keys in levels.items()},
        clusters={name: Totals.from_values(keys[scored], spreads) for name, keys in clusters.items()},
    )


def _hash_clusters(rows: Rows, column: str) -> Floats:
    """Return a key for the cluster of each of `rows` in `column`. Rows without one share a key."""
    labels = rows.labels[column]
    return np.asarray(np.append(hash_labels(labels.levels, 0), -1.0)[labels.codes])


def _summarize_period(scorer: Scorer, sums: PeriodSums) -> dict[str, object]:
    """Return the row of `sums`, under the model of `scorer`."""
    record: dict[str, object] = {"rows": sums.row_count, "extrapolated_rows": sums.extrapolated_count}
    if math.isfinite(sums.observed):
        record |= {"observed": sums.observed, "difference": None if sums.unscored_count else sums.observed - sums.total}
    if sums.unscored_count:
        reason = f"{sums.unscored_count:,} of its rows cannot be predicted. Predict the rows to see why"
        return record | {"reason": reason}
    record["total"] = sums.total
    intervals = TotalIntervals(scorer.results, scorer.intervals)
    if obstacle := intervals.explain_absence():
        return record | {"reason": obstacle}
    return record | intervals.compute_limits(sums)
