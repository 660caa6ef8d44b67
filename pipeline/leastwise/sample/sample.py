"""The rows that every model of a run is fitted on, in order, with their split."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from leastwise.data.blocks import CleanBlock
from leastwise.data.rows import Rows
from leastwise.data.table import Table
from leastwise.engine.runner import Runner
from leastwise.results.derived import Derived
from leastwise.results.estimator import StudyDesign
from leastwise.sample.derived import extend_table
from leastwise.sample.imputation import Imputer
from leastwise.sample.ordering import MappedBlock, UsableBlock
from leastwise.sample.plan import SamplePlan
from leastwise.sample.sampling_design import SamplingDesign
from leastwise.sample.specification import ModelSpecification
from leastwise.sample.split import Splitter
from leastwise.sample.statistics import SampleStatistics
from leastwise.settings import Settings
from leastwise.settings.inference import CLUSTER_ERRORS


@dataclass(frozen=True)
class EstimationSample:
    """The rows of `table` that `plan` can use, with their split. It can be read for as long as `runner` is open."""

    table: Table
    settings: Settings
    plan: SamplePlan
    statistics: SampleStatistics
    splitter: Splitter
    subsample: Rows  # seeded and in memory, in file order; every row of small data
    clean_blocks: tuple[CleanBlock, ...]
    file_order: tuple[UsableBlock, ...]
    blocks: tuple[UsableBlock, ...]  # in time order, where there is one
    runner: Runner
    level_names: dict[str, pa.StringArray] = field(default_factory=dict)  # of each absorbed factor, by number
    dropped: tuple[int, ...] = ()  # row numbers
    imputer: Imputer | None = None  # if `table` is one of its imputations
    is_staggered: bool = False  # Its units adopt a treatment at different times.

    @property
    def specification(self) -> ModelSpecification:
        """The models that are fitted on it."""
        return self.plan.specification

    @property
    def sampling_design(self) -> SamplingDesign:
        """The columns that weight, group and order its rows."""
        return self.plan.sampling_design

    @property
    def row_count(self) -> int:
        """The number of rows, without the dropped ones."""
        return self.statistics.rows_used - len(self.dropped)

    @property
    def observation_count(self) -> int:
        """The n of inference: `row_count`, with each row counted as often as any frequency weight says."""
        return self.statistics.count_observations(self.sampling_design) - len(self.dropped)

    @property
    def imputed_row_count(self) -> int:
        """The number of rows with an imputed value."""
        return int(np.count_nonzero(~self.imputer.is_complete)) if self.imputer else 0

    @property
    def study_designs(self) -> tuple[StudyDesign, ...]:
        """The designs that limit what a fit on it supports, the most limiting first."""
        weight_type = self.sampling_design.weight_type
        applies: dict[StudyDesign, object] = {
            "instruments": self.specification.designs[0].instruments,
            "imputation": self.imputer,
            "staggered_treatment": self.is_staggered,
            "sampling_weights": weight_type == "sampling",
            "frequency_weights": weight_type == "frequency",
        }
        return tuple(name for name in applies if applies[name])

    @property
    def mean_weight(self) -> float:
        """The mean of the weights, or 1 without weights."""
        return self.statistics.moments[self.sampling_design.weights].mean if self.sampling_design.weights else 1.0

    @property
    def unknown_unit(self) -> Literal["likely", "possible"] | None:
        """Whether rows that share their times may come from persistent units, which the covariance does not allow for.

        It is likely where the periods' row counts vary less than chance would make them.
        """
        design = self.sampling_design
        is_described = (
            design.unit or design.clusters or design.strata or self.settings.errors not in (None, *CLUSTER_ERRORS)
        )
        if not self.statistics.times or is_described or design.period_count > self.row_count / 2:
            return None
        counts = self.statistics.times.consolidate()[1]
        return "likely" if counts.var() < 0.6 * counts.mean() else "possible"

    def count_levels(self, column: str) -> int:
        """Return the number of levels of grouping `column`."""
        return len(self.statistics.groups[column].consolidate()[0])

    def select_derived(
        self, derived: Mapping[str, Derived], numbers: Sequence[str], labels: Sequence[str]
    ) -> tuple[CleanBlock, ...]:
        """Return a block for each of `file_order`, with the columns `numbers` and `labels`, which may be `derived`."""
        table = replace(
            extend_table(self.table, derived), time=self.sampling_design.time, unit=self.sampling_design.unit
        )
        return table.select_columns(numbers, labels, self.runner)

    def map_rows(self, function: Callable[[Rows], Rows]) -> EstimationSample:
        """Return the sample whose rows pass through `function`, which must be picklable. Its statistics stay."""
        blocks, file_order = (
            tuple(MappedBlock(block, self.plan, function) for block in order)
            for order in (self.blocks, self.file_order)
        )
        return replace(self, subsample=function(self.subsample), blocks=blocks, file_order=file_order)

    def drop_rows(self, row_numbers: tuple[int, ...]) -> EstimationSample:
        """Return the sample with `row_numbers` dropped, and with the same split."""
        return replace(self, dropped=row_numbers)
