"""The effect of a treatment that units adopt for good, estimated by imputation."""

from dataclasses import dataclass

from leastwise.results.number import Number


@dataclass(frozen=True)
class TreatmentEstimate:
    """The mean of observed minus untreated outcomes over some `rows`, with its cluster-robust inference."""

    estimate: Number
    robust_std_error: Number  # undefined where one cluster has all the treated rows
    robust_df: Number
    robust_p_value: Number
    robust_ci_low: Number
    robust_ci_high: Number
    rows: int


@dataclass(frozen=True)
class EventEffect(TreatmentEstimate):
    """The estimate from the periods `first` to `last` after a unit's start, which is 0.

    Before the start, it is a placebo: the gap of those untreated rows, beyond that of the unit's earlier ones.
    """

    first: int
    last: int


@dataclass(frozen=True)
class OmittedLevels:
    """The `count` of units or periods whose treated rows have no untreated ones to compare with, and the first few."""

    count: int
    first: tuple[Number | str, ...]


@dataclass(frozen=True)
class TreatmentEffect(TreatmentEstimate):
    """The mean effect of the 0/1 coefficient `term` on the treated rows (Borusyak, Jaravel and Spiess; Gardner)."""

    term: str
    treated_value: int  # 1, or 0 where the term switches from 1 to 0, so that its coefficient has the opposite sign
    columns: tuple[str, ...]  # that the term reads
    unit: str
    period: str
    cluster: str
    is_staggered: bool  # False with one common start
    starts: int  # distinct periods in which a unit starts
    treated_units: int  # with rows in the estimate
    never_treated_units: int
    always_treated_units: OmittedLevels
    periods_without_controls: OmittedLevels
    rows_left_out: int  # treated rows, for those two reasons or for a level that no untreated row has
    by_event_time: dict[str, EventEffect]  # by `first`, in time order
    pretrend_p_value: Number  # that the placebos of the last `pretrend_periods` before the start are all zero
    pretrend_periods: int

    @property
    def sign(self) -> int:
        """The change in the term when a unit starts: 1 or -1."""
        return 2 * self.treated_value - 1

    @property
    def placebos(self) -> list[EventEffect]:
        """The estimates before the start."""
        return [effect for effect in self.by_event_time.values() if effect.first < 0]

    @property
    def effects(self) -> list[EventEffect]:
        """The estimates from the start on."""
        return [effect for effect in self.by_event_time.values() if effect.first >= 0]
