"""The per-row statistics of rows.csv, as tables in file order."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import compress, repeat

import numpy as np
import pyarrow as pa

from leastwise.arrays import Floats
from leastwise.data.blocks import CleanBlock
from leastwise.design.matrix import evaluate_variable
from leastwise.engine.store import Block, InMemoryBlock
from leastwise.estimators.linear_model import LinearModel
from leastwise.estimators.residuals import ResidualBatch
from leastwise.prediction.intervals import Intervals
from leastwise.results.estimator import Capability
from leastwise.sample.model_matrix import Batch, ModelMatrix


def get_observed_values(model: LinearModel, batch: Batch) -> Floats:
    """Return the response of `model` for each row of `batch`, in original units."""
    return evaluate_variable(model.design.response, batch.rows)


def unscale_residuals(model: LinearModel, batch: Batch, scaled: Floats) -> Floats:
    """Convert the `scaled`, weighted residuals of `batch` to the units of the response of `model`."""
    return scaled / batch.root_weights * model.scaling.unit


def iter_row_tables(model_matrix: ModelMatrix, intervals: Intervals, label: str | None) -> Iterator[pa.Table]:
    """Yield a table for each batch of `model_matrix`. With `label`, that column's cell follows the row number.

    A narrow file's blocks have millions of rows, so the tables are buffered in the store until they are yielded.
    """
    sample, runner = model_matrix.sample, model_matrix.sample.runner
    store = runner.store.add_table if runner.store else InMemoryBlock
    tabulate = partial(_tabulate_batch, intervals, sample.splitter.fold_count, store)
    dropped = np.diff(
        np.searchsorted(
            sorted(sample.dropped), [0, *(block.row_span[1] for block in sample.clean_blocks)], side="right"
        )
    )
    blocks = list(compress(sample.clean_blocks, sample.statistics.counts - dropped))
    labels = runner.map(partial(_read_labels, label), blocks, "Naming rows") if label else repeat(None)
    in_file_order = replace(model_matrix, sample=replace(sample, blocks=sample.file_order))
    for batches, names in zip(in_file_order.map(tabulate, "Listing rows"), labels, strict=False):
        for batch in batches:
            yield batch.read() if names is None else _join_labels(batch.read(), names)


def _tabulate_batch(
    intervals: Intervals, holdout: int, store: Callable[[pa.Table], Block], batch: Batch
) -> tuple[Block]:
    """Tabulate `batch`, with the `intervals` that a new row like each would get."""
    model, roots = intervals.model, batch.root_weights
    fit, observed = ResidualBatch.from_model(model, batch), get_observed_values(model, batch)
    residuals = unscale_residuals(model, batch, fit.residuals)
    fitted = observed - residuals
    basis, leverage = fit.basis / roots[:, None], fit.leverage / roots**2
    influence = {"leverage": fit.leverage, "studentized": fit.studentized, "cooks_distance": fit.cooks_distance}
    if Capability.LEVERAGE not in model.capabilities:  # The scores' coordinates may not be the row's own.
        basis, influence = (
            model.compute_basis(batch.matrix) / roots[:, None],
            dict.fromkeys(influence, np.full(len(roots), np.nan)),
        )
        leverage = model.compute_leverage(batch.rows, basis)
    columns = {
        "row": batch.rows.row_numbers,
        "observed": observed,
        "fitted": fitted,
        "residual": residuals,
        **influence,
        **intervals.compute_limits(batch.rows, fitted, basis, leverage, roots**2),
        "fold": pa.array([*map(str, range(1, holdout + 1)), "holdout"]).take(np.minimum(batch.folds, holdout)),
    }
    return (store(pa.table(columns)),)


def _read_labels(column: str, block: CleanBlock) -> pa.Table:
    labels = block.read_cells([column]).column(0).cast(pa.string())
    return pa.table({"row": block.read_rows().row_numbers, "label": labels})


def _join_labels(rows: pa.Table, labels: pa.Table) -> pa.Table:
    indices = np.searchsorted(labels["row"].to_numpy(), rows["row"].to_numpy())
    return rows.add_column(1, "label", labels["label"].take(indices))
