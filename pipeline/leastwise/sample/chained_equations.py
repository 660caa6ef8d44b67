"""Chooses a donor row for each missing value, by chained equations with predictive mean matching.

scikit-learn runs the chain. Its matrix holds references to cells, column × row count + row, and not their values, so
that one chain serves numbers and categories, and every imputed value is one that its column really has.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Self

import numpy as np
from scipy.spatial import KDTree
from sklearn.impute import IterativeImputer

from leastwise.arrays import Floats, Ints

ITERATION_COUNT = 10
DONOR_COUNT = 5  # the nearest rows, of which one is drawn
MAX_PRODUCT_WIDTH = 100
RIDGE = 1e-5  # as a fraction of each feature's sum of squares, for collinear features
TIE_NOISE = 1e-7  # in SDs of a column, so that rows with equal predictions get different donors


class MeanMatcher:
    """A scikit-learn regressor that predicts a reference to a donor, near in its predicted value.

    A Bayesian bootstrap of the observed rows gives both the regression and the donors, which carries the uncertainty
    of each into the imputations. `encodings` has the standardized features of each column, a row for each row.
    `products` are the columns of each interaction of the analysis, whose response is column 0.
    """

    def __init__(
        self, encodings: Sequence[Floats], products: Sequence[frozenset[int]], rng: np.random.Generator
    ) -> None:
        self.encodings, self.products, self.rng = encodings, products, rng

    def __sklearn_clone__(self) -> Self:
        return self  # The chain uses each fit at once, so the encodings need no copy.

    def fit(self, references: Floats, target: Floats) -> Self:
        """Regress the cells that `target` refers to on those of the other columns, in `references`."""
        self.column, rows = int(target[0]) // len(self.encodings[0]), self._to_rows(target)
        features, weights = self._build_features(references), self.rng.exponential(size=len(rows))
        weighted = features.T * weights
        gram = weighted @ features
        gram += np.diag(RIDGE * (gram.diagonal() + 1))
        self.coefficients = np.linalg.solve(gram, weighted @ self.encodings[self.column][rows])
        drawn = self.rng.choice(len(rows), len(rows), p=weights / weights.sum())
        self.donors, self.tree = target[drawn], KDTree(self._predict_means(features[drawn]))
        return self

    def predict(self, references: Floats, return_std: bool = True) -> tuple[Floats, Floats]:
        """Return a donor for each row of `references`, and an SD of zero, with which the chain takes it as it is."""
        count = min(DONOR_COUNT, len(self.donors))
        nearest = self.tree.query(self._predict_means(self._build_features(references)), range(1, count + 1))[1]
        chosen = nearest[np.arange(len(nearest)), self.rng.integers(count, size=len(nearest))]
        return self.donors[chosen], np.zeros(len(chosen))

    def _to_rows(self, references: Floats) -> Ints:
        return references.astype(np.int64) % len(self.encodings[0])

    def _predict_means(self, features: Floats) -> Floats:
        means = features @ self.coefficients
        return np.asarray(means + TIE_NOISE * self.rng.standard_normal(means.shape))

    def _build_features(self, references: Floats) -> Floats:
        """Return the other columns' features. An interaction of the imputed column has the response in its place."""
        columns = [column for column in range(len(self.encodings)) if column != self.column]
        parts = {
            column: self.encodings[column][rows]
            for column, rows in zip(columns, self._to_rows(references).T, strict=True)
        }
        products = ({0 if column == self.column else column for column in product} for product in self.products)
        factors = ([parts[column] for column in sorted(product)] for product in products)
        encodable = (items for items in factors if math.prod(item.shape[1] for item in items) <= MAX_PRODUCT_WIDTH)
        return np.hstack(
            [np.ones((len(references), 1)), *parts.values(), *(reduce(_multiply_columns, items) for items in encodable)]
        )


def _multiply_columns(first: Floats, second: Floats) -> Floats:
    return (first[:, :, None] * second[:, None]).reshape(len(first), -1)


def draw_donors(encodings: Sequence[Floats], products: Sequence[frozenset[int]], rng: np.random.Generator) -> Ints:
    """Return, by row and column, the row whose value each cell takes: its own, unless it is NaN in `encodings`."""
    row_count = len(encodings[0])
    is_missing = np.column_stack([np.isnan(encoding[:, 0]) for encoding in encodings])
    references = np.where(is_missing, np.nan, np.arange(is_missing.size).reshape(-1, row_count).T)
    chain = IterativeImputer(
        MeanMatcher(encodings, products, rng),
        sample_posterior=True,
        max_iter=ITERATION_COUNT if is_missing.any(axis=0).sum() > 1 else 1,
        initial_strategy="most_frequent",
        skip_complete=True,
        random_state=0,
    )
    return np.asarray(chain.fit_transform(references).astype(np.int64) % row_count)
