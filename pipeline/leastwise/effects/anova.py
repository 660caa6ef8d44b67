"""Type II tests, which do not depend on base levels or on the order of the terms."""

from dataclasses import astuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.covariance.inference import Inference
from leastwise.design.matrix import get_term_spans
from leastwise.estimators.hypothesis_tests import compute_f_test
from leastwise.estimators.linear_model import LinearModel
from leastwise.results.effects import TermTest


def compute_type_two_tests(model: LinearModel, inference: Inference) -> dict[str, TermTest]:
    """Test what each term adds to the model without it and without the interactions that contain it."""
    spans = get_term_spans(model.design)
    interactions = [term for term in spans if len(term.variables) > 1]
    tests = {}
    for term, span in spans.items():
        containing = [i for other in interactions if {*term.variables} < {*other.variables} for i in spans[other]]
        axes = _compute_axes(model, [*containing, *span])
        if containing:
            inner = _compute_axes(model, containing)
            axes = axes @ np.linalg.svd(axes.T @ inner)[0][:, inner.shape[1] :]
        tests[term.name] = TermTest(*astuple(compute_f_test(model, inference, axes)))
    return tests


def _compute_axes(model: LinearModel, columns: list[int]) -> Floats:
    """Return orthonormal axes for the part of the fit that is lost without these columns.

    Aliased columns that remain can make up for some of it.
    """
    kept = [column for column in columns if column not in model.aliases]
    axes = model.solution.whitener[kept].T
    others = [relation[kept] * model.scaling.scale[kept] for i, relation in model.aliases.items() if i not in columns]
    if others := [weights / np.linalg.norm(weights) for weights in others if weights.any()]:
        directions, sizes, _ = np.linalg.svd(np.transpose(others))
        axes = axes @ directions[:, np.count_nonzero(sizes > 1e-8) :]
    return np.linalg.qr(axes)[0] if axes.shape[1] > 1 else axes / np.linalg.norm(axes)
