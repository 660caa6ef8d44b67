"""Measures the dependence between the errors of rows that share a cluster, a unit or an absorbed level."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.data.rows import Rows
from leastwise.results.calibration import ClusterCorrelation
from leastwise.sample.absorbed.absorption import Absorption
from leastwise.sample.sampling_design import SamplingDesign
from leastwise.sample.usable import get_group_codes

MAX_SERIAL_CORRELATION = 0.9


def sum_autocorrelations(phi: float, count: float | Floats) -> Floats:
    """Return 2 Σ (1 - k/n) φᵏ over the lags k of n = `count` terms: what AR(1) at `phi` adds to a design effect."""
    return np.asarray(2 * phi / (1 - phi) * (1 - (1 - np.power(phi, count)) / (count * (1 - phi))))


def compute_excess_leverage(absorption: Absorption, design_effects: Mapping[str, float], rows: Rows) -> Floats:
    """Return Σ (D - 1) / W over the levels of `rows`: what `design_effects` D add to the variance of their effects."""
    weights = {absorption.factors[index]: absorption.solved.weights[index] for index in absorption.solved.essential}
    return np.asarray(sum((design_effects[name] - 1) / weights[name][get_group_codes(rows, name)] for name in weights))


@dataclass(frozen=True)
class ErrorDependence:
    """The dependence between the weighted `residuals` of `rows`, a random subset of the `row_count` fitted rows."""

    design: SamplingDesign
    rows: Rows
    residuals: Floats
    row_count: int

    @cached_property
    def clusters(self) -> dict[str, ClusterCorrelation]:
        """The correlation within each cluster column."""
        codes = {column: self._get_codes(column) for column in self.design.clusters}
        return {
            column: ClusterCorrelation(
                self._correlate_pairs(levels), self._correlate_neighbors(levels), self._get_size(levels)
            )
            for column, levels in codes.items()
        }

    def compute_level_design_effect(self, column: str) -> float:
        """Return the variance of the mean error of a level of `column`, over s² / n for its n rows."""
        codes, design = self._get_codes(column), self.design
        if not (design.clusters or design.time) or (size := self._get_size(codes)) <= 1:
            return 1.0
        serial = 1 + float(sum_autocorrelations(self._correlate_neighbors(codes), size))
        design_effect = serial * (size - 1) / (size - serial)  # s² lacks the variance of the levels' means.
        for name, cluster in self.clusters.items():
            cells = np.unique(codes * (self._get_codes(name).max() + 1) + self._get_codes(name), return_inverse=True)[1]
            design_effect += cluster.correlation * (self._get_size(cells) - 1)
        return design_effect

    def compute_variance_design_effect(self, row_count: int) -> float:
        """Return the design effect of the mean squared error of `row_count` rows: 1 + Σ ρ² over a row's partners."""
        partners = sum(cluster.correlation**2 * (cluster.size - 1) for cluster in self.clusters.values())
        if time := self.design.time:
            periods = np.unique(self.rows.numbers[time], return_inverse=True)[1]
            size, sums = self._get_size(periods), np.bincount(periods, self.residuals)
            common = self._correlate_pairs(periods) if size > 1 else 1.0
            phi = float(np.nan_to_num(sums[1:] @ sums[:-1] / (sums @ sums)))
            partners += common**2 * (size * (1 + phi**2) / (1 - phi**2) - 1)
        return 1 + row_count / self.row_count * partners

    def _get_codes(self, column: str) -> Ints:
        return np.unique(get_group_codes(self.rows, column), return_inverse=True)[1]

    def _get_size(self, codes: Ints) -> float:
        """Return the mean over all rows of the row count of their level in `codes`, estimated from the subsample."""
        counts = np.bincount(codes).astype(float)
        return float(1 + counts @ (counts - 1) / len(codes) * (self.row_count - 1) / max(len(codes) - 1, 1))

    def _correlate_pairs(self, codes: Ints) -> float:
        """Return the mean correlation, from 0 to 1, between the rows that share a level in `codes`."""
        counts, sums = np.bincount(codes).astype(float), np.bincount(codes, self.residuals)
        squares, pair_count = self.residuals @ self.residuals, counts @ (counts - 1)
        if not pair_count * squares > 0:
            return 0.0
        return float(np.clip((sums @ sums - squares) / pair_count / (squares / len(codes)), 0, 1))

    def _correlate_neighbors(self, codes: Ints) -> float:
        """Return the lag-1 autocorrelation about the mean of each level in `codes`, in time order or file order."""
        time, counts = self.design.time, np.bincount(codes)
        times = self.rows.numbers[time] if time else np.arange(len(codes))
        order = np.lexsort((times, codes))
        centered = (self.residuals - (np.bincount(codes, self.residuals) / counts)[codes])[order]
        earlier = np.flatnonzero(np.diff(codes[order]) == 0)
        first, second = centered[earlier], centered[earlier + 1]
        if not (norm := math.sqrt((first @ first) * (second @ second))) > 0:
            return 0.0
        centering_bias = np.count_nonzero(counts > 1) / len(earlier)  # -1 / (n - 1) for independent errors
        return float(np.clip(first @ second / norm + centering_bias, 0, MAX_SERIAL_CORRELATION))
