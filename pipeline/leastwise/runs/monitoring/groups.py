"""Signals on the levels of categories and absorbed factors: their presence, their shares and their mean errors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.results.monitoring import Cause, Evidence
from leastwise.results.results import Results
from leastwise.runs.monitoring.limits import MIN_PERIODS, History, Prior
from leastwise.runs.monitoring.period_sums import GroupSums
from leastwise.runs.monitoring.row_rules import compute_poisson_limit
from leastwise.runs.monitoring.signals import PeriodComparison

MIN_EXPECTED_ROWS = 10  # Chance leaves such a level without rows with a probability under 0.00005.
MIN_ERROR_MARGIN = 0.5  # in residual SDs
MAX_SHARE_LEVELS = 50
# The worst of many levels has a heavier tail than t. Its limit is this multiple of the usual one, or of the largest
# excess that the earlier periods have reached twice.
EXCESS_ALLOWANCE = 1.4


@dataclass(frozen=True)
class GroupComparison:
    """One grouping column's sums in the earlier periods of `periods`, followed by the new ones."""

    periods: PeriodComparison
    column: str
    levels: tuple[str, ...]
    sums: GroupSums

    @classmethod
    def list_columns(cls, periods: PeriodComparison, earlier: Ints | None, new: Ints) -> Iterator[GroupComparison]:
        """Yield each column, with its sums at the indices `earlier` and `new`. Stored periods, for None, have none."""
        observations = periods.observations
        assert observations.new
        for column, levels in observations.summarizer.groups.items():
            old, later = (vars(sums.groups[column]).values() for sums in (observations.earlier, observations.new.sums))
            empty = np.zeros((len(periods.earlier), len(levels)))
            pairs = zip(old, later, strict=True)
            stacked = (
                np.vstack([empty if earlier is None else first[earlier], second[new]]) for first, second in pairs
            )
            yield cls(periods, column, levels, GroupSums(*stacked))

    @property
    def _earlier_count(self) -> int:
        return len(self.periods.earlier)

    @cached_property
    def vanished_levels(self) -> list[Evidence]:
        """The levels that the last period lacks, although the earlier rows imply that it should have them."""
        counts, last = self.sums.row_counts, self.periods.new[-1]
        is_present = counts[: self._earlier_count] > 0
        if self.periods.observations.grid and is_present.any(axis=1).sum() > MIN_PERIODS:
            windows = np.lib.stride_tricks.sliding_window_view(is_present, MIN_PERIODS, axis=0).all(axis=-1)
            earlier = np.sort((windows[:-1] & ~is_present[MIN_PERIODS:]).sum(axis=1))[:-1]  # The largest may be real.
            usual = counts[: self._earlier_count][-MIN_PERIODS:].sum(axis=1).min()
            is_missing = windows[-1] & (counts[self._earlier_count :] == 0).all(axis=0)
            is_missing |= windows[-1] & (counts[-1] == 0) & (last.rows > usual / 2)
            levels = [self.levels[index] for index in np.flatnonzero(is_missing)]
            levels = levels if len(levels) > compute_poisson_limit(earlier.mean() if len(earlier) else 0) else []
        else:
            present = {level for level, count in zip(self.levels, counts[-1], strict=True) if count}
            levels = [level for level in self._list_regular_levels(last.rows) if level not in present]
        return [
            self.periods.describe_span("vanished_group", last.start, last.end, column=self.column, level=level)
            for level in levels
        ]

    def _list_regular_levels(self, row_count: float) -> list[str]:
        """Return the baseline's levels that `row_count` rows must have: frequent ones, and a balanced panel's units."""
        shares = get_level_shares(self.periods.baseline, self.column)
        top = max(shares.values(), default=0)
        units = {level for level, share in shares.items() if share == top}
        is_balanced = self.periods.observations.grid and len(units) > max(1, len(shares) / 2)
        regular = {level for level, share in shares.items() if share * row_count >= MIN_EXPECTED_ROWS}
        return sorted((regular | units if is_balanced else regular) - self._get_accepted("vanished_group").keys())

    def _get_accepted(self, cause: Cause) -> dict[str, float]:
        """Return the values of the levels that stood out for `cause` in the baseline, or in a run before it."""
        stored = self.periods.baseline.monitoring
        accepted = (
            item for item in (stored.accepted if stored else ()) if (item.cause, item.column) == (cause, self.column)
        )
        return {item.level: item.observed for item in accepted}

    @cached_property
    def shifted_shares(self) -> list[Evidence]:
        """The levels whose share of a new period's rows is outside its limits."""
        if not 0 < len(get_level_shares(self.periods.baseline, self.column)) <= MAX_SHARE_LEVELS:
            return []
        totals, earlier = (
            self.sums.row_counts.sum(axis=1, keepdims=True),
            get_level_shares(self.periods.baseline, self.column),
        )
        values = 2 * np.arcsin(np.sqrt(self.sums.row_counts / totals))
        center = 2 * np.arcsin(np.sqrt([earlier.get(level, 0) for level in self.levels]))
        prior = self.periods.priors.for_shares(center)
        accepted = 2 * np.arcsin(np.sqrt(self._list_accepted("shifted_share")))
        limits = self.periods.compute_limits(History(values[: self._earlier_count], totals), prior, accepted, 1)
        shares = np.sin(np.clip([values, limits.low, limits.high], 0, np.pi) / 2) ** 2
        return self._describe_levels("shifted_share", limits.measure_excess(values), shares)

    def _list_accepted(self, cause: Cause) -> Floats:
        accepted = self._get_accepted(cause)
        return np.array([accepted.get(level, np.nan) for level in self.levels])

    def _describe_levels(self, cause: Cause, excess: Floats, values: Floats) -> list[Evidence]:
        """Return evidence of each level whose `excess` is over 1 in a new period, the largest first.

        `values` stacks the observed values, the lower limits and the upper limits.
        """
        largest, evidence = excess[self._earlier_count :].max(axis=0), []
        for position in np.argsort(-largest, kind="stable")[: np.count_nonzero(largest > 1)]:
            index, period = self.periods.find_worst(excess[:, position])
            fields = dict(zip(("observed", "low", "high"), values[:, index, position].tolist(), strict=True))
            fields |= {"column": self.column, "level": self.levels[position]}
            evidence.append(self.periods.describe_span(cause, period.start, period.end, **fields))
        return evidence

    def find_shifted_levels(self, fraction: float = 1) -> list[Evidence]:
        """Return the levels whose mean error, less the median level's, passes `fraction` of a limit in a new period."""
        counts = self.sums.scored_counts
        means = self.sums.errors / counts
        values: Floats = means - np.ma.median(np.ma.masked_invalid(means), axis=1, keepdims=True).filled(np.nan)
        accepted = self._list_accepted("shifted_group") / self.periods.sigma
        # A level's errors may be several times as variable as the typical row's.
        noise = np.maximum(self.periods.priors.sampling_sd, 1 / np.sqrt(np.maximum(1, counts)))
        history = History(values[: self._earlier_count], counts)
        limits = self.periods.compute_limits(history, Prior(0, 2 * noise, MIN_ERROR_MARGIN), accepted)
        excess = limits.measure_excess(values)
        earlier = np.sort(np.append(excess[: self._earlier_count].max(axis=1), [0, 0]))
        errors = np.array([values, limits.low, limits.high]) * self.periods.sigma
        return self._describe_levels(
            "shifted_group", excess / fraction / EXCESS_ALLOWANCE / max(1, earlier[-2]), errors
        )


def get_level_shares(results: Results, column: str) -> dict[str, float]:
    """Return the fraction of the rows of `results`, or of their weight, that each level of `column` has."""
    absorbed, summary = results.model.fixed_effects.get(column), results.data.columns.get(column)
    counts = (
        dict(zip(absorbed.effects, absorbed.weights, strict=True)) if absorbed else (summary and summary.levels) or {}
    )
    total = sum(counts.values())
    return {level: count / total for level, count in counts.items()}
