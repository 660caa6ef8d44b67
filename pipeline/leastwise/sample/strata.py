"""Counts the primary sampling units (PSUs) of a survey's strata, over all rows of the design."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
import pyarrow as pa

from leastwise.arrays import Floats
from leastwise.data.blocks import CleanBlock
from leastwise.data.groups import split_table
from leastwise.data.rows import LabelColumn, hash_labels
from leastwise.data.table import Table
from leastwise.engine.runner import Runner
from leastwise.engine.summaries import Totals
from leastwise.results.derived import Derived
from leastwise.sample.derived import add_named_columns
from leastwise.sample.sampling_design import SamplingDesign
from leastwise.settings import Settings

MAX_LISTED_STRATA = 5


def nest_psus(design: SamplingDesign) -> SamplingDesign:
    """Return `design` with a derived cluster for each pair of a stratum and a PSU, whose labels may repeat in each."""
    if not (design.strata and design.cluster):
        return design
    name, keys = f"{design.cluster} in {design.strata}", (design.strata, design.cluster)
    return replace(
        design, clusters=(name,), derived={name: Derived(name, "category", keys, "interaction(_0, _1)", keys)}
    )


def count_psus(table: Table, design: SamplingDesign, runner: Runner) -> dict[str, int]:
    """Return the number of PSUs of `design` in `table`, by the label of their stratum, which is empty if there is none.

    A row counts if it has a weight, a stratum and a PSU, even if a filter drops it or the model cannot use it.
    """
    blocks = table.select_columns([str(design.weights)], list(filter(None, (design.strata, design.cluster))), runner)
    sums = runner.reduce(partial(_summarize_block, design), blocks, "Counting PSUs")
    row_counts, psus = sums.row_counts, sums.psus
    if not psus:
        return row_counts
    hashes, counts = np.unique(psus.consolidate()[0].real, return_counts=True)
    indices = np.searchsorted(hashes, hash_labels(pa.array(row_counts, pa.string()), 0))
    return dict(zip(row_counts, counts[indices].tolist(), strict=True))


@dataclass(frozen=True)
class _StratumSums:
    row_counts: dict[str, int]  # by stratum
    psus: Totals | None  # keyed by the hash of a stratum, plus i times that of a PSU


def _summarize_block(design: SamplingDesign, block: CleanBlock) -> _StratumSums:
    rows = block.read_rows()
    strata = rows.labels[design.strata] if design.strata else LabelColumn(np.zeros(len(rows), np.intp), pa.array([""]))
    columns = [strata, *([rows.labels[design.cluster]] if design.cluster else [])]
    is_counted = np.logical_and.reduce(
        [rows.numbers[str(design.weights)] >= 0, *(column.codes >= 0 for column in columns)]
    )
    hashes = [hash_labels(column.levels, 0)[column.codes[is_counted]] for column in columns]
    return _StratumSums(
        strata[is_counted].count_levels(), Totals.count_keys(hashes[0] + 1j * hashes[1]) if design.cluster else None
    )


def add_stratum_sizes(
    design: SamplingDesign, psu_counts: Mapping[str, int], hashes: Mapping[str, Floats], seed: int
) -> SamplingDesign:
    """Return `design` with the `psu_counts` of its sample's strata. `hashes` has their labels' under `seed`."""
    labels = sorted(psu_counts)
    keys = hash_labels(pa.array(labels, pa.string()), seed)
    present = list(
        compress(zip(keys.tolist(), labels, strict=True), np.isin(keys, hashes.get(design.strata or "", keys)))
    )
    singles = tuple(label for _, label in present if psu_counts[label] == 1)[:MAX_LISTED_STRATA]
    return replace(
        design, stratum_sizes=tuple(psu_counts[label] for _, label in sorted(present)), single_psu_strata=singles
    )


def split_domains(table: Table, settings: Settings, runner: Runner) -> dict[str, Table]:
    """Split `table` by `settings.by`. Each group of a survey is a domain, and keeps the PSU counts of the whole."""
    groups = split_table(table, table.find_column(str(settings.by)), runner)
    if not settings.has_survey_errors:
        return groups
    table = add_named_columns(table, settings)
    weights, strata = (name and table.find_column(name) for name in (settings.weights, settings.strata))
    design = SamplingDesign(weights, tuple(map(table.find_column, settings.clusters)), strata=strata)
    psu_counts = count_psus(table, design, runner)
    return {label: replace(group, psu_counts=psu_counts) for label, group in groups.items()}
