"""Fits one candidate model on the training rows, and cross-validates it there."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.design.transform import Transform
from leastwise.search.candidates import POWERS, Candidates, Power, Product, compute_whitener

TRANSFORMS = frozendict(identity=Transform(), sqrt=Transform(is_root=True), log=Transform(np.e))
MIN_PAST = 0.35  # Forecasts from a smaller fraction of the rows would count too heavily against larger models.


@dataclass(frozen=True)
class Folds:
    """The cross-validation scheme: leave-one-out ("random"), by fold ("cluster") or forward chaining ("time")."""

    kind: Literal["random", "cluster", "time"]
    numbers: Ints

    @cached_property
    def members(self) -> list[Ints]:
        """The row indices of each fold."""
        return [np.flatnonzero(self.numbers == number) for number in np.unique(self.numbers)]

    def compute_errors(self, basis: Floats, target: Floats, residuals: Floats) -> Floats:
        """Return each row's out-of-sample error, or NaN where the other rows cannot predict it."""
        if self.kind == "random":
            complement = 1 - np.einsum("ij,ij->j", basis, basis)
            return residuals / np.where(complement > 1e-4, complement, np.nan)
        errors, identity = np.full(len(target), np.nan), np.eye(len(basis))
        for rows, gram, moments in self._iterate_folds(basis, target):
            inverse, holdout = np.linalg.inv(gram + 1e-10 * identity), basis[:, rows]
            estimable = np.einsum("ij,ij->j", inverse @ holdout, holdout) < 1e4
            errors[rows] = np.where(estimable, target[rows] - moments @ inverse @ holdout, np.nan)
        return errors

    def _iterate_folds(self, basis: Floats, target: Floats) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Yield the rows of each fold, with X′X and X′y of the rows that predict them."""
        parts = [(basis[:, rows], target[rows]) for rows in self.members]
        grams, moments = np.array([x @ x.T for x, _ in parts]), np.array([x @ y for x, y in parts])
        if self.kind == "cluster":
            yield from zip(self.members, grams.sum(axis=0) - grams, moments.sum(axis=0) - moments, strict=True)
            return
        enough = np.cumsum([len(rows) for rows in self.members]) >= MIN_PAST * len(target)
        for i in np.flatnonzero(enough[:-1]):
            yield self.members[i + 1], grams[: i + 1].sum(axis=0), moments[: i + 1].sum(axis=0)


@dataclass(frozen=True)
class CandidateFit:
    """A model fitted on the training rows. Its residuals and errors are times the root of the weights."""

    power: Power  # of the target
    terms: tuple[Product, ...]
    whitener: Floats  # turns its columns into the basis
    basis: Floats  # orthonormal, a row for each column
    coordinates: Floats  # of the transformed target in the basis
    residuals: Floats
    transformed_error: float  # the cross-validated sum of squares, on the scale that was fitted
    squares: Floats  # each scored row's cross-validated squared error, in the target's own units

    @cached_property
    def rss(self) -> float:
        """The residual sum of squares."""
        return float(self.residuals @ self.residuals)

    @cached_property
    def error(self) -> float:
        """The cross-validated sum of squares, in the target's units."""
        return float(self.squares.sum())


class Validator:
    """Cross-validates every candidate on the same rows: those that the requested model can predict."""

    def __init__(self, candidates: Candidates, target: Floats, folds: Folds, requested: tuple[Product, ...]) -> None:
        self.candidates, self.target, self.folds = candidates, target, folds
        basis = self._decompose(requested)[1]
        weighted = target * candidates.root_weights
        self.scored: Mask = np.isfinite(folds.compute_errors(basis, weighted, weighted - basis @ weighted @ basis))

    def fit(self, power: Power, terms: tuple[Product, ...]) -> CandidateFit:
        """Fit and cross-validate `terms` with the target transformed by `power`."""
        roots, transform, scored = self.candidates.root_weights, TRANSFORMS[power], self.scored
        inverse, basis = self._decompose(terms)
        response = POWERS[power](self.target)
        centered = (response - response.mean()) * roots
        coordinates = basis @ centered
        residuals = centered - coordinates @ basis
        errors = self.folds.compute_errors(basis, centered, residuals)[scored]
        errors = np.nan_to_num(errors, nan=1e3 * np.abs(centered).max())
        smearing = float(np.average(transform.compute_smearing_terms(residuals / roots), weights=roots**2))
        expected = transform.predict_mean(response[scored] - errors / roots[scored], smearing)
        squares = ((self.target[scored] - expected) * roots[scored]) ** 2
        return CandidateFit(power, terms, inverse, basis, coordinates, residuals, float(errors @ errors), squares)

    def _decompose(self, terms: tuple[Product, ...]) -> tuple[Floats, Floats]:
        matrix = np.vstack([self.candidates.root_weights, *map(self.candidates.get_columns, terms)])
        inverse = compute_whitener(matrix)
        return inverse, inverse @ matrix
