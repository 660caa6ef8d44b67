"""Trial columns: two curves for the fitted values (RESET) and two for each numeric predictor."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.design.matrix import evaluate_variable, get_term_spans
from leastwise.estimators.ols import LinearFit
from leastwise.estimators.residuals import ResidualBatch
from leastwise.results.model import Variable
from leastwise.sample.model_matrix import ModelMatrix

CLIP = 2.5  # SDs. A predictor is clipped to these, so that a few extreme rows cannot determine its test.
MAX_PAIRED = 100  # Beyond this many predictors, each gets only its first curve.
SKEWNESS_LIMIT = 1.0
QUANTILE_LEVELS = np.linspace(0, 1, 257)


@dataclass(frozen=True)
class FittedScale:
    """The mean and SD of the fitted values. Without an intercept, centering would change what their powers span."""

    center: float
    spread: float

    @classmethod
    def from_fit(cls, fit: LinearFit) -> Self:
        """Compute the scale from the R factor of `fit`."""
        factor, intercept = fit.factors.full_sample, fit.full_sample.design.intercept
        fitted = factor.matrix[int(intercept) :, :-1] @ fit.full_sample.solution.coefficients / np.sqrt(factor.weight)
        spread = float(np.linalg.norm(fitted))
        return cls(float(factor.means[-1] * intercept), spread if spread > 1e-12 else np.inf)

    def standardize(self, rows: ResidualBatch) -> Floats:
        """Return the standardized fitted values of `rows`."""
        return (rows.fitted - self.center) / self.spread


@dataclass(frozen=True)
class TabulatedCurves:
    """Two curves in place of the square and the cube, tabulated at a variable's quantiles."""

    variable: Variable
    knots: Floats
    curves: Floats
    is_log: bool = False
    model_df: int = 0  # its count of coefficients in the model

    @classmethod
    def from_skewed(cls, variable: Variable, sample: Floats) -> Self:
        """Tabulate a logarithm and a square over `sample`.

        The logarithm resolves the dense end, which centered powers do not.
        """
        knots = np.unique(np.quantile(sample, QUANTILE_LEVELS))
        middle = len(knots) // 2
        is_log = bool(knots[0] > 0 and sample.mean() > np.median(sample))
        distances = np.abs(knots - knots[0 if sample.mean() > np.median(sample) else -1])
        logs = np.log(knots) if is_log else np.log(distances + distances[middle] / 10 + distances.max() * 1e-9)
        return cls(variable, knots, np.array([logs - logs[middle], (distances / distances.max()) ** 2]), is_log)

    @classmethod
    def from_curved(cls, variable: Variable, sample: Floats, model_df: int) -> Self:
        """Tabulate cosines of the ranks of `sample`, at the two frequencies above `model_df`."""
        knots, first = np.unique(np.quantile(sample, QUANTILE_LEVELS), return_index=True)
        curves = np.cos(np.pi * np.outer([model_df + 1, model_df + 2], QUANTILE_LEVELS[first]))
        return cls(variable, knots, curves, model_df=model_df)


@dataclass(frozen=True)
class TrialSums:
    """The inner products of each trial column."""

    with_basis: Floats
    with_residuals: Floats
    with_itself: Floats
    with_partner: Floats


@dataclass(frozen=True)
class WithinGroups:
    """Takes fixed effects out of a trial curve f without a pass, as f(x) - f(x̄) less its mean.

    x̄ is the part of x that the effects explain. What this leaves of them only makes the tests conservative.
    """

    variables: tuple[Variable, ...]
    scales: Floats  # of their columns in the matrix
    means: Floats


@dataclass(frozen=True)
class TrialCurves:
    """The first curve of the fitted values and of each predictor, then the second."""

    names: tuple[str, ...]  # a variable that enters as a straight line, or a column that enters as a curve
    columns: Ints
    means: Floats
    sds: Floats
    tabulated: dict[int, TabulatedCurves]  # by index, where 0 is the fitted values
    fitted: FittedScale
    weighted: bool
    within: WithinGroups | None = None

    @classmethod
    def from_fit(cls, model_matrix: ModelMatrix, fit: LinearFit) -> Self:
        """Select the trial curves of each numeric predictor in `fit`."""
        design, factor, sds = model_matrix.design, fit.factors.full_sample, fit.factors.full_sample.sds
        # An aliased column is tested too, since which one is aliased depends on their order.
        fitted = fit.full_sample.solution.kept_columns if model_matrix.fixed_effects else range(len(model_matrix.names))
        tested = {int(column) for column in fitted if sds[column] > 1e-9}
        by_source: dict[tuple[str, ...], list[tuple[Variable, int]]] = {}
        for term, span in get_term_spans(design).items():
            variable = design.variables[term.variables[0]]
            if len(term.variables) == 1 and variable.kind != "category" and not tested.isdisjoint(span):
                by_source.setdefault(variable.columns, []).extend((variable, i) for i in span if i in tested)
        if model_matrix.fixed_effects:  # The matrix holds no x̄ for a column that already enters as a curve.
            by_source = {key: xs for key, xs in by_source.items() if len(xs) == 1 and xs[0][0].kind != "basis"}
        names: list[str] = []
        columns, tabulated = [], {}
        for sources, [(variable, column), *others] in by_source.items():
            is_curved = others or variable.kind == "basis"
            variable = Variable(sources[0], "number", sources[:1]) if is_curved else variable
            values = evaluate_variable(variable, model_matrix.subsample.rows)
            if not ((values.min() < values) & (values < values.max())).any():  # A line fits any two values.
                continue
            index = len(names) + 1
            if is_curved:
                tabulated[index] = TabulatedCurves.from_curved(variable, values, 1 + len(others))
            elif abs(compute_skewness(values)) > SKEWNESS_LIMIT:
                tabulated[index] = TabulatedCurves.from_skewed(variable, values)
            names.append(variable.name)
            columns.append(column)
        tabulated = {index: table for index, table in tabulated.items() if len(table.knots) > 1}
        indices, weighted = np.array(columns, dtype=int), bool(model_matrix.sampling_design.weights)
        means, scale = factor.means[columns], FittedScale.from_fit(fit)
        curves = cls(tuple(names), indices, means, sds[columns], tabulated, scale, weighted)
        return curves.remove_fixed_effects(model_matrix, fit) if model_matrix.fixed_effects else curves

    def remove_fixed_effects(self, model_matrix: ModelMatrix, fit: LinearFit) -> Self:
        """Return these curves with the fixed effects of `fit` removed, as `WithinGroups` describes."""
        variables, batch = tuple(model_matrix.design.variables[name] for name in self.names), model_matrix.subsample
        raw = np.reshape([evaluate_variable(variable, batch.rows) for variable in variables], (-1, len(batch.rows)))
        within = WithinGroups(variables, model_matrix.scaling.scale[self.columns], np.zeros(self.count + self.paired))
        sds = raw.std(axis=1)
        curves = replace(self, means=raw.mean(axis=1), sds=np.where(sds > 0, sds, 1), within=within)
        columns = curves.compute_columns(ResidualBatch.from_model(fit.full_sample, batch))
        means = columns @ batch.root_weights / (batch.root_weights**2).sum()
        return replace(curves, within=replace(within, means=means))

    @property
    def count(self) -> int:
        """The number of variables with trial curves, including the fitted values."""
        return 1 + len(self.columns)

    @property
    def curved(self) -> dict[str, int]:
        """The columns that already enter as curves, and with how many coefficients."""
        return {self.names[index - 1]: curves.model_df for index, curves in self.tabulated.items() if curves.model_df}

    @property
    def paired(self) -> int:
        """The number of variables that also get a second curve."""
        return self.count if len(self.columns) <= MAX_PAIRED else 1

    def compute_columns(self, rows: ResidualBatch) -> Floats:
        """Return the trial columns for `rows`, one in each row of the array."""
        batch = rows.batch
        source = batch.matrix.T[_to_slice(self.columns)]
        source = source / batch.root_weights if self.weighted else source
        values = {index: evaluate_variable(curves.variable, batch.rows) for index, curves in self.tabulated.items()}
        if within := self.within:
            raw = np.reshape([evaluate_variable(variable, batch.rows) for variable in within.variables], source.shape)
            between = raw - source * within.scales[:, None]
            trials = self._evaluate_curves(raw, self.fitted.standardize(rows), values)
            trials -= self._evaluate_curves(between, 0, {index: between[index - 1] for index in values})
            trials -= within.means[:, None]
        else:
            trials = self._evaluate_curves(source, self.fitted.standardize(rows), values)
        if self.weighted:
            trials *= batch.root_weights
        return trials

    def _evaluate_curves(self, source: Floats, fitted: Floats | float, values: dict[int, Floats]) -> Floats:
        trials = np.empty((2 * self.count, source.shape[1]))
        squares, x = np.split(trials, 2)
        np.subtract(source, self.means[:, None], out=x[1:])
        x[1:] *= 1 / self.sds[:, None]
        np.clip(x[1:], -CLIP, CLIP, out=x[1:])
        x[0] = fitted
        np.square(x, out=squares)
        x[: self.paired] *= squares[: self.paired]
        trials = trials[: self.count + self.paired]
        for index, tabulated in self.tabulated.items():
            # As one complex curve, the two share the search for each value's knot, which is most of the cost.
            curves = np.interp(values[index], tabulated.knots, tabulated.curves[0] + 1j * tabulated.curves[1])
            for trial, curve in zip(trials[index :: self.count], (curves.real, curves.imag), strict=False):
                trial[:] = curve
        return trials

    def __call__(self, rows: ResidualBatch) -> TrialSums:
        trials = self.compute_columns(rows)
        first, second = trials[: self.paired], trials[self.count :]
        # Unlike @ and vecdot, np.dot lets other threads run even when its result is small.
        pairs = (np.fromiter(map(np.dot, *pair, strict=False), float) for pair in ((trials, trials), (first, second)))
        return TrialSums(np.dot(rows.basis.T, trials.T).T, np.dot(trials, rows.residuals), *pairs)


def _to_slice(indices: Ints) -> Ints | slice:
    """Return `indices` as a slice if they are consecutive, which avoids a copy."""
    return slice(indices[0], indices[-1] + 1) if len(indices) and (np.diff(indices) == 1).all() else indices


def compute_skewness(values: Floats) -> float:
    """Return the sample skewness of `values`, m₃ / m₂^1.5."""
    centered = values - values.mean()
    centered /= np.abs(centered).max()
    return float((centered * centered) @ centered / len(values) / centered.std() ** 3)
