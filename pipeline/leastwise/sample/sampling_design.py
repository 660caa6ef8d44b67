"""How the rows were sampled, and so how they may depend on each other."""

from collections.abc import Mapping
from dataclasses import dataclass

from leastwise.results.derived import Calendar, Derived
from leastwise.settings.study import WeightType


@dataclass(frozen=True)
class SamplingDesign:
    """The columns that weight, group and order the rows. From `period_count` on, fields describe the sample."""

    weights: str | None = None
    clusters: tuple[str, ...] = ()  # at most two
    time: str | None = None
    unit: str | None = None
    weight_type: WeightType = "precision"
    strata: str | None = None
    derived: Mapping[str, Derived] = frozendict()  # the columns among these that the file lacks
    period_count: int = 0
    has_tied_times: bool = False
    calendar: Calendar | None = None  # None where each distinct time counts as the next period
    stratum_sizes: tuple[int, ...] = ()  # the PSUs in each stratum of a survey, by level index
    single_psu_strata: tuple[str, ...] = ()  # the first few

    @property
    def frequency_column(self) -> str | None:
        """The column of the weights, if they are frequencies."""
        return self.weights if self.weight_type == "frequency" else None

    @property
    def cluster(self) -> str | None:
        """The first cluster column, by which the rows are also split."""
        return self.clusters[0] if self.clusters else None
