"""Numbers the levels of clusters and absorbed factors, in the order of their labels' hashes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.data.rows import LabelColumn, Rows, hash_labels
from leastwise.sample.plan import SamplePlan
from leastwise.sample.usable import CLUSTER, get_group_key


@dataclass(frozen=True)
class GroupIndex:
    """The sorted label hashes of each grouping. A level's index is its position among them."""

    plan: SamplePlan
    hashes: dict[str, Floats]  # by grouping, sorted

    def index_levels(self, column: str, labels: LabelColumn) -> Ints:
        """Return the index of each level of a block's `labels` of `column` that is in use."""
        return self._find_indices(column, hash_labels(labels.levels, self.plan.seed))

    def build_columns(self, codes: Mapping[str, Ints]) -> dict[str, Floats]:
        """Return the hidden columns of rows whose level indices, by grouping, are `codes`."""
        columns = {get_group_key(column): values.astype(float) for column, values in codes.items()}
        cluster = self.plan.sampling_design.cluster
        return columns | ({CLUSTER: self.hashes[cluster].take(codes[cluster])} if cluster else {})

    def index_rows(self, rows: Rows) -> Rows:
        """Return `rows` with the hashes of their groups replaced by level indices."""
        codes = {column: self._find_indices(column, rows.numbers[get_group_key(column)]) for column in self.hashes}
        return replace(rows, numbers={**rows.numbers, **self.build_columns(codes)})

    def _find_indices(self, column: str, hashes: Floats) -> Ints:
        order, numbers = np.argsort(hashes), np.empty(len(hashes), np.int32)
        numbers[order] = np.searchsorted(self.hashes[column], hashes[order])  # Sorted keys are found far faster.
        return numbers
