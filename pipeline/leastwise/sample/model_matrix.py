"""A design on a sample, and the one way to pass over the rows of its matrix."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.data.rows import Rows
from leastwise.design.matrix import build_matrix, get_column_names, sum_offsets
from leastwise.engine.runner import Runner
from leastwise.engine.summaries import merge_all
from leastwise.errors import InputError
from leastwise.results.model import Design
from leastwise.sample.absorbed.absorption import AbsorptionSums, FixedEffects, find_effects, sum_levels
from leastwise.sample.ordering import UsableBlock
from leastwise.sample.plan import SamplePlan
from leastwise.sample.sample import EstimationSample
from leastwise.sample.sampling_design import SamplingDesign
from leastwise.sample.scaling import Scaling
from leastwise.sample.specification import ModelSpecification
from leastwise.sample.split import Splitter
from leastwise.sample.usable import get_dependence_keys

BATCH_CELLS = 2**20  # Smaller batches spend their time on passing the interpreter's lock between threads.
BATCH_ROWS = (2_048, 65_536)  # minimum and maximum
ABSORBED_NOISE = 1e7  # Effects are found by iteration, so their error is taken to be this many times rounding's.
SINGLE_NOISE = 2.0**23  # It raises 64 rounding units of float64 to one of float32.
MIN_WIDE_COLUMNS = 200  # columns, beyond which summaries are as large as blocks

type Selector = Callable[[Rows], Ints]  # the indices of some of the rows


def get_batch_size(column_count: int) -> int:
    """Return the number of rows in a batch of a matrix with `column_count` columns."""
    return min(max(BATCH_ROWS[0], BATCH_CELLS // column_count), BATCH_ROWS[1])


@dataclass(frozen=True)
class Batch:
    """Some rows of a model matrix, with their folds."""

    rows: Rows
    matrix: Floats  # [1 | X | y], centred, scaled, and times the root of the weights
    folds: Ints  # Beyond the hold-out's number are the held-out rows whose fixed effects training lacks.
    offset: Floats | None  # the part of y that is accounted for ahead of the fit, scaled and not weighted
    keys: tuple[str, ...]  # the columns of `rows` that hold groups and times
    fixed_effects: FixedEffects | None  # `matrix` is less those of the full sample
    frequency_column: str | None = None  # one of `keys`

    @property
    def frequencies(self) -> Floats | float:
        """The number of observations that each row stands for."""
        return self.rows.numbers[self.frequency_column] if self.frequency_column else 1.0

    @property
    def root_weights(self) -> Floats:
        """√w for each row, which is the matrix's column of ones."""
        return self.matrix[:, 0]

    def unscale_response(self, scaled: Floats, scaling: Scaling) -> Floats:
        """Return unweighted `scaled` values of the matrix's y as values of the response, by `scaling`."""
        return scaling.unscale_response(scaled if self.offset is None else scaled + self.offset)

    def take_rows(self, indices: Ints) -> Batch:
        """Return the rows at `indices`. Of their cells it keeps the labels, and the keys that the covariance reads."""
        keys = {name: self.rows.numbers[name] for name in self.keys}
        rows = replace(self.rows, numbers=keys)[indices]
        offset = None if self.offset is None else self.offset[indices]
        matrix = self.matrix.T.take(indices, axis=1).T
        return replace(self, rows=rows, matrix=matrix, folds=self.folds[indices], offset=offset)

    def to_training_view(self) -> Batch:
        """Return the batch as the fit on the training rows sees it: less the fixed effects of those rows alone."""
        if not (fixed := self.fixed_effects) or fixed.training is fixed.full_sample or self.offset is None:
            return self
        change = fixed.full_sample.sum_effects(self.rows) - fixed.training.sum_effects(self.rows)
        change += (fixed.full_sample.means - fixed.training.means)[:, None]
        offset, matrix = self.offset - change[-1], self.matrix.copy("F")
        matrix.T[1:] += change * self.root_weights
        return replace(self, matrix=matrix, offset=offset)


@dataclass(frozen=True)
class Encoder:
    """All that a worker needs to turn rows into a batch."""

    plan: SamplePlan
    design: Design
    scaling: Scaling
    splitter: Splitter
    mean_weight: float
    fixed_effects: FixedEffects | None = None

    def get_weights(self, rows: Rows) -> Floats | None:
        """Return the weights of `rows` as multiples of the mean weight, or None without weights."""
        column = self.plan.sampling_design.weights
        return rows.numbers[column] / self.mean_weight if column else None

    def encode_batch(self, rows: Rows) -> Batch:
        """Return `rows` as a batch: centered, scaled, less offsets and fixed effects, and weighted."""
        matrix = self.scaling.scale_matrix(build_matrix(self.design, rows))
        offset = sum_offsets(self.design, rows) / self.scaling.unit if self.design.offsets else None
        if offset is not None:
            matrix[:, -1] -= offset
        folds = self.splitter.assign_folds(rows)
        if fixed := self.fixed_effects:
            effects = fixed.full_sample.sum_effects(rows)
            effects += fixed.full_sample.means[:, None]
            matrix.T[1:] -= effects
            offset = effects[-1].copy() if offset is None else offset + effects[-1]
            folds = folds + ~fixed.training.has_effects(rows)
        if (weights := self.get_weights(rows)) is not None:
            matrix *= np.sqrt(weights)[:, None]
        keys, frequency_column = get_dependence_keys(self.plan), self.plan.sampling_design.frequency_column
        return Batch(rows, matrix, folds, offset, keys, self.fixed_effects, frequency_column)


@dataclass(frozen=True)
class ModelMatrix:
    """The matrix [1 | X | y] of a design on a sample. It is never held in memory: passes see it in batches."""

    sample: EstimationSample
    encoder: Encoder
    subsample: Batch

    @classmethod
    def from_sample(cls, sample: EstimationSample, design: Design) -> Self:
        """Build the matrix of `design`, which must have learned its levels and be defined on every row of `sample`."""
        matrix = build_matrix(design, sample.subsample)
        matrix[:, -1] -= sum_offsets(design, sample.subsample)
        if not np.isfinite(matrix).all():
            name = (*get_column_names(design), design.response.name)[int(np.isfinite(matrix).all(axis=0).argmin())]
            raise InputError(f"The values of {name!r} are too large to hold. Rescale its columns.")
        scaling = Scaling.from_sample(matrix, design.has_constant)
        encoder = Encoder(sample.plan, design, scaling, sample.splitter, sample.mean_weight)
        if design.absorbed:
            encoder = _absorb_effects(cls(sample, encoder, encoder.encode_batch(sample.subsample[:0])))
        return cls.from_encoder(sample, encoder)

    @classmethod
    def from_encoder(cls, sample: EstimationSample, encoder: Encoder) -> Self:
        """Return the matrix of `sample` under the design and scaling of an existing `encoder`."""
        return cls(sample, encoder, encoder.encode_batch(sample.subsample))

    @property
    def plan(self) -> SamplePlan:
        """The sample's plan."""
        return self.sample.plan

    @property
    def specification(self) -> ModelSpecification:
        """The models that are fitted on the sample."""
        return self.sample.specification

    @property
    def sampling_design(self) -> SamplingDesign:
        """The columns that weight, group and order the rows."""
        return self.sample.sampling_design

    @property
    def design(self) -> Design:
        """The terms of this matrix."""
        return self.encoder.design

    @property
    def scaling(self) -> Scaling:
        """The centering and scaling of its columns."""
        return self.encoder.scaling

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return self.sample.row_count

    @property
    def columns(self) -> Ints:
        """The columns of the matrix that have coefficients."""
        return np.arange(0 if self.design.intercept else 1, len(self.names))

    @property
    def is_wide(self) -> bool:
        """Whether there are too few rows for least squares."""
        return self.row_count <= len(self.columns)

    @property
    def fixed_effects(self) -> FixedEffects | None:
        """The absorbed effects that were subtracted from its columns, if any."""
        return self.encoder.fixed_effects

    @property
    def magnitudes(self) -> Floats:
        """The size of what was taken out of each scaled column, whose rounding error remains in it.

        A column that was stored as float32 has the rounding error of a float64 column `SINGLE_NOISE` times as large.
        """
        effects, columns = self.fixed_effects, self.sample.table.columns
        offsets = np.append(0, effects.full_sample.means) if effects else self.scaling.offsets
        magnitudes = np.append(0, np.hypot(offsets[1:], ABSORBED_NOISE)) if effects else offsets
        is_single = [name in columns and columns[name].single_precision for name in self.names[1:]]
        return np.where([False, *is_single, False], magnitudes + SINGLE_NOISE * (np.abs(offsets) + 1), magnitudes)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each column of [1 | X]."""
        return get_column_names(self.design)

    @property
    def training_subsample(self) -> Floats:
        """The matrix of the subsample's training rows."""
        return self.subsample.to_training_view().matrix[self.subsample.folds < self.sample.splitter.fold_count]

    def select_leading_terms(self, design: Design) -> ModelMatrix:
        """Return the matrix of `design`, whose terms are the first of this one's, without another pass."""
        columns = np.append(np.arange(len(get_column_names(design))), len(self.names))
        scaling = Scaling(self.scaling.center[columns], self.scaling.scale[columns])
        fixed = self.fixed_effects and self.fixed_effects.select_columns(columns[1:] - 1)
        encoder = replace(self.encoder, design=design, scaling=scaling, fixed_effects=fixed)
        return self.from_encoder(self.sample, encoder)

    def drop_rows(self, row_numbers: tuple[int, ...]) -> ModelMatrix:
        """Return the matrix without `row_numbers`, with any fixed effects solved again."""
        sample = self.sample.drop_rows(row_numbers)
        return ModelMatrix.from_sample(sample, self.design) if self.design.absorbed else replace(self, sample=sample)

    def reduce[S](
        self, summarize: Callable[[Batch], S], label: str, *, in_file_order: bool = False, only: Selector | None = None
    ) -> S:
        """Merge `summarize` of all batches, in order. `only` selects the indices of the rows to summarize."""
        work = partial(_summarize_block, self.encoder, self.sample.dropped, only, summarize)
        summary = self.runner.reduce(work, self.sample.file_order if in_file_order else self.sample.blocks, label)
        assert summary is not None, "a model matrix has rows"
        return summary

    def reduce_selected[S](self, summarize: Callable[[Batch], S], label: str, only: Selector) -> S | None:
        """Merge `summarize` of the rows whose indices `only` selects, or return None if it selects none."""
        work = partial(_summarize_block, self.encoder, self.sample.dropped, only, summarize)
        return self.runner.reduce(work, self.sample.blocks, label)

    def map[S](self, summarize: Callable[[Batch], S], label: str) -> Iterator[S]:
        """Yield `summarize` of each block that has rows, where all together would be too large."""
        work = partial(_summarize_block, self.encoder, self.sample.dropped, None, summarize)
        return (summary for summary in self.runner.map(work, self.sample.blocks, label) if summary is not None)

    @property
    def runner(self) -> Runner:
        """The sample's runner, with fewer tasks in flight if the matrix has many columns."""
        return self.sample.runner.limit_concurrency() if len(self.names) > MIN_WIDE_COLUMNS else self.sample.runner


def _absorb_effects(centered: ModelMatrix) -> Encoder:
    """Make the pass that finds the fixed effects. They take the place of the centring."""
    encoder, clusters = centered.encoder, centered.sampling_design.clusters
    sizes = {column: centered.sample.count_levels(column) for column in (*centered.design.absorbed, *clusters)}
    # The sums are not bound to a name here, so that `find_effects` can free them.
    summarize, center = partial(_sum_for_absorption, encoder, sizes), encoder.scaling.offsets[1:]
    fixed = find_effects(centered.reduce(summarize, "Absorbing"), list(sizes), clusters, center)
    return replace(encoder, scaling=replace(encoder.scaling, center=0 * encoder.scaling.center), fixed_effects=fixed)


def _sum_for_absorption(encoder: Encoder, sizes: dict[str, int], batch: Batch) -> AbsorptionSums:
    weights, values = encoder.get_weights(batch.rows), batch.matrix.T[1:]
    values = values if weights is None else values * batch.root_weights
    is_held_out = batch.folds == encoder.splitter.fold_count
    frequencies = batch.rows.numbers[batch.frequency_column] if batch.frequency_column else None
    return sum_levels(encoder.design.absorbed, sizes, batch.rows, values, weights, is_held_out, frequencies)


def _summarize_block[S](
    encoder: Encoder, dropped: Sequence[int], only: Selector | None, summarize: Callable[[Batch], S], block: UsableBlock
) -> S | None:
    rows = block.read_rows(encoder.plan)
    if dropped:
        rows = rows[~np.isin(rows.row_numbers, dropped)]
    if only:
        rows = rows[only(rows)]
    if not len(rows):
        return None
    step = get_batch_size(len(encoder.scaling.scale))
    return merge_all(summarize(encoder.encode_batch(rows[start : start + step])) for start in range(0, len(rows), step))
