"""Data for scatter plots. Large data is counted in the cells of an unbounded grid, so every row is represented."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from leastwise.arrays import Floats, Ints
from leastwise.engine.summaries import Totals
from leastwise.estimators.ols import LinearFit
from leastwise.estimators.residuals import ResidualBatch
from leastwise.sample.model_matrix import Encoder, ModelMatrix

MAX_POINTS = 5_000
CELLS = (120, 72)  # over the subsample's range, in x and y
QUANTILE_STEP = 0.01
MARGIN = 16  # cells around that range
WINDOW = (CELLS[0] + 2 * MARGIN, CELLS[1] + 2 * MARGIN)

Points = tuple[Floats, Floats]


def get_sole_column(encoder: Encoder) -> str | None:
    """Return the numeric column of the design in `encoder` if it is the only column, and otherwise None."""
    variables = encoder.design.variables.values()
    columns = {column for variable in variables for column in variable.columns}
    is_single = len(columns) == 1 and not (encoder.design.offsets or encoder.design.absorbed)
    return columns.pop() if is_single and all(v.kind != "category" for v in variables) else None


def compute_coordinates(encoder: Encoder, rows: ResidualBatch) -> dict[str, Points]:
    """Return the x and y of `rows` in each scatter plot, by name."""
    scaling, batch, numbers = encoder.scaling, rows.batch, rows.batch.rows.numbers
    fitted = batch.unscale_response(rows.fitted, scaling)
    observed = batch.unscale_response(batch.matrix[:, -1] / batch.root_weights, scaling)
    is_weighted = encoder.plan.sampling_design.weight_type == "precision"
    residuals = rows.residuals * scaling.unit / (1 if is_weighted else batch.root_weights)
    points = {
        "observed": (fitted, observed),
        "residuals": (fitted, residuals),
        "scale_location": (fitted, np.sqrt(np.abs(rows.standardized))),
        "leverage": (rows.leverage, rows.standardized),
    }
    if encoder.plan.sampling_design.time:
        points["over_time"] = numbers[encoder.plan.sampling_design.time], residuals
    if (column := get_sole_column(encoder)) is not None:
        points["fitted_line"] = numbers[column], observed
    return points


def select_finite(x: Floats, y: Floats) -> Points:
    """Return the pairs of `x` and `y` that are both finite."""
    is_finite = np.isfinite(x) & np.isfinite(y)
    return (x, y) if is_finite.all() else (x[is_finite], y[is_finite])


@dataclass(frozen=True)
class CellCounts:
    """Row counts of the cells inside and outside the window."""

    inside: Ints  # for every cell of the window, where nearly all rows fall
    outside: Totals | None


@dataclass(frozen=True)
class Grid:
    """An unbounded grid, given by its `origin` and the size of a `cell`."""

    origin: tuple[float, float]
    cell: tuple[float, float]

    @classmethod
    def from_points(cls, x: Floats, y: Floats) -> Self:
        """Return the grid that divides the range of `x` and `y` into CELLS."""
        if not len(x):
            return cls((0.0, 0.0), (1.0, 1.0))
        spans = (max(float(np.ptp(values)), 1e-9 * float(np.abs(values).max())) or 1.0 for values in (x, y))
        return cls((float(x.min()), float(y.min())), (next(spans) / CELLS[0], next(spans) / CELLS[1]))

    def count_points(self, x: Floats, y: Floats) -> CellCounts:
        """Count the points (`x`, `y`) in each cell."""
        x_index = np.rint((x - self.origin[0]) * (1 / self.cell[0]) + MARGIN)
        y_index = np.rint((y - self.origin[1]) * (1 / self.cell[1]) + MARGIN)
        is_inside = (x_index >= 0) & (x_index < WINDOW[0]) & (y_index >= 0) & (y_index < WINDOW[1])
        indices, outside = x_index * WINDOW[1] + y_index, None
        if not is_inside.all():
            indices = indices[is_inside]
            outside = Totals.count_keys(_encode_cells(*select_finite(x_index[~is_inside], y_index[~is_inside])))
        return CellCounts(np.bincount(indices.astype(np.intp), minlength=math.prod(WINDOW)), outside)

    def get_centers(self, counts: CellCounts) -> tuple[Floats, Floats, Ints]:
        """Return the x and y of the center of each nonempty cell in `counts`, and its count."""
        indices = np.flatnonzero(counts.inside)
        inside = Totals.from_values(_encode_cells(*np.unravel_index(indices, WINDOW)), counts.inside[indices])
        keys, row_counts = (inside.merge(counts.outside) if counts.outside else inside).consolidate()
        x_index, y_index = keys.real - MARGIN, keys.imag - MARGIN
        return self.origin[0] + x_index * self.cell[0], self.origin[1] + y_index * self.cell[1], row_counts


def _encode_cells(x_index: Floats | Ints, y_index: Floats | Ints) -> NDArray[np.complex128]:
    return np.asarray(x_index + 1j * y_index)


@dataclass(frozen=True)
class ScatterSums:
    """The block summary of `ScatterGrids`."""

    cells: dict[str, CellCounts]
    studentized: Totals  # rows in each QUANTILE_STEP


@dataclass(frozen=True)
class ScatterGrids:
    """Counts the rows in the cells of each scatter. Small data needs no grids: its sample is every row."""

    encoder: Encoder
    grids: dict[str, Grid]

    @classmethod
    def from_fit(cls, model_matrix: ModelMatrix, fit: LinearFit) -> Self:
        """Fit the grids to the subsample's points under `fit`."""
        if model_matrix.row_count <= MAX_POINTS:
            return cls(model_matrix.encoder, {})
        rows = ResidualBatch.from_model(fit.full_sample, model_matrix.subsample)
        points = compute_coordinates(model_matrix.encoder, rows)
        return cls(model_matrix.encoder, {name: Grid.from_points(*select_finite(*xy)) for name, xy in points.items()})

    def __call__(self, rows: ResidualBatch) -> ScatterSums | None:
        if not self.grids:
            return None
        points = compute_coordinates(self.encoder, rows)
        steps = np.rint(rows.studentized * (1 / QUANTILE_STEP)).astype(np.float32)  # float32 sorts in half the time
        cells = {name: grid.count_points(*points[name]) for name, grid in self.grids.items()}
        return ScatterSums(cells, Totals.count_keys(steps[np.isfinite(steps)]))
