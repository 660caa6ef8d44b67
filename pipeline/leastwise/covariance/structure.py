"""How a model's terms and absorbed effects lie in a clustering."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from leastwise.arrays import Floats, Ints, is_nested
from leastwise.covariance.clusterings import Clustering
from leastwise.data.rows import Rows
from leastwise.design.matrix import get_term_spans
from leastwise.sample.absorbed.basis import EffectBasis
from leastwise.sample.model_matrix import ModelMatrix
from leastwise.sample.usable import get_group_codes


class FitCoordinates(NamedTuple):
    """The orthonormal coordinates Q of a fit, with X = QR for the design's `kept_columns`."""

    kept_columns: Ints
    r_factor: Floats
    coefficient_axes: Floats  # from coordinates to the coefficients in original units


@dataclass(frozen=True)
class ClusterStructure:
    """A clustering, with the absorbed effects that cross its clusters. Those nested in them change no CR2 error.

    Attributes
    ----------
    effect_basis : A basis of the crossed effects, where they were solved directly.
    effect_leverage : Their mean leverage in each cluster. For a panel's periods, that is its fraction of the weight.
    own_axes : Orthonormal axes of the contrasts that may do without this clustering, where there is another.
    """

    clustering: Clustering
    effect_basis: EffectBasis | None = None
    effect_leverage: Floats | float = 0.0
    own_axes: Floats | None = None

    @classmethod
    def from_fit(cls, clustering: Clustering, model_matrix: ModelMatrix, fit: FitCoordinates) -> Self:
        """Describe `fit` of `model_matrix` in `clustering`. The subsample shows which factors are nested in it."""
        rows = model_matrix.sample.subsample
        clusters = clustering.get_codes(rows)
        own_axes = _find_own_axes(model_matrix, fit, rows, clusters)
        if not model_matrix.fixed_effects:
            return cls(clustering, own_axes=own_axes)
        absorption = model_matrix.fixed_effects.full_sample
        solved, factors = absorption.solved, absorption.factors
        nested = [index for index in solved.essential if is_nested(get_group_codes(rows, factors[index]), clusters)]
        if nested == solved.essential:
            return cls(clustering, own_axes=own_axes)
        nested_rank = max((int(np.count_nonzero(solved.weights[index])) for index in nested), default=0)
        weights = np.bincount(clusters, model_matrix.encoder.get_weights(rows), clustering.count)
        excess = (absorption.rank - nested_rank) / (
            model_matrix.sample.observation_count - nested_rank
        ) - 1 / clustering.count
        leverage = weights / weights.sum() + max(0, excess)
        basis = EffectBasis(absorption, solved.essential[0] not in nested, model_matrix.encoder.get_weights)
        return cls(clustering, basis if absorption.is_exact else None, leverage, own_axes)


def _find_own_axes(model_matrix: ModelMatrix, fit: FitCoordinates, rows: Rows, clusters: Ints) -> Floats:
    """Return orthonormal axes of the terms of any category that is nested in `clusters`, and of their margins."""
    design, spans = model_matrix.design, get_term_spans(model_matrix.design)
    categories = {name: variable.columns[0] for name, variable in design.variables.items() if variable.levels}
    nested = {name for name, column in categories.items() if is_nested(rows.labels[column].codes, clusters)}
    own_terms = [set(term.variables) for term in spans if not nested.isdisjoint(term.variables)]
    columns = [
        index for term, span in spans.items() if any(own >= set(term.variables) for own in own_terms) for index in span
    ]
    return np.linalg.qr(fit.r_factor[:, np.isin(fit.kept_columns, [0, *columns] if columns else [])])[0].T
